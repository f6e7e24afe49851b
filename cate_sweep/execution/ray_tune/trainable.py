"""What Tune calls on a worker. PyTorch is imported only once a job arrives, so that workers start together."""

import traceback
from typing import Any

from ray import tune

from cate_sweep.execution.ray_tune.shipping import receive

NEWS = "news"


def train_pack(config: dict[str, Any], mailbox: Any) -> None:
    """Reports progress, and then the results or an error's text. The worker outlives an error."""
    import torch

    from cate_sweep.execution.job import work

    try:
        for news in work(receive(mailbox, config["ticket"])):
            tune.report({NEWS: _Sealed(news)})
        return
    except Exception:
        error = traceback.format_exc()
    tune.report({NEWS: _Sealed(error)})
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()  # raises after a device's own error, and so ends a worker that would fail every pack
        torch.cuda.empty_cache()


class _Sealed:
    """Keeps Tune from flattening and copying what is inside."""

    def __init__(self, content: object) -> None:
        self.content = content

    def __deepcopy__(self, memo: dict) -> "_Sealed":
        return self
