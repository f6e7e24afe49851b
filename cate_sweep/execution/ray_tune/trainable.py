"""The function that Tune runs on a worker for each pack."""

import io
import traceback
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

from ray import tune

from cate_sweep.execution.ray_tune.shipping import receive

MESSAGES = "messages"  # A Tune result holds the worker's messages under this key.

_MOST_PRINTED = 2**20  # At most this many printed characters are kept between two reports.


def train_pack(config: dict[str, Any], mailbox: Any) -> None:
    """Trains the job that waits in the mailbox, and reports each message with what the models have printed."""
    for messages in _batches_of_messages(mailbox, config["job_id"]):
        tune.report({MESSAGES: Opaque(messages)})


def _batches_of_messages(mailbox: Any, job_id: str) -> Iterator[list]:
    """Fetches a job and trains it. Yields each message in a list, after a `Printed` if the models printed anything."""
    # These import PyTorch. Doing that only now lets Tune start the other workers meanwhile.
    from cate_sweep.execution.messages import Failed, Printed
    from cate_sweep.execution.worker import work

    try:
        job = receive(mailbox, job_id)
    except Exception:
        yield [Failed(traceback.format_exc())]
        return
    output = _Output()
    with redirect_stdout(output), redirect_stderr(output):
        for message in work(job):
            text = output.take()
            yield [Printed(text), message] if text else [message]


class _Output(io.StringIO):
    """Collects printed text up to a limit, so that a model that prints in every step cannot fill the memory."""

    def write(self, text: str) -> int:
        if self.tell() < _MOST_PRINTED:
            super().write(text)
        return len(text)

    def take(self) -> str:
        """Returns the text since the last call."""
        text = self.getvalue()
        self.seek(0)
        self.truncate()
        return text if len(text) < _MOST_PRINTED else f"{text}\n[The rest of this output was left out.]\n"


class Opaque:
    """Keeps Tune from flattening and copying its content."""

    def __init__(self, content: object) -> None:
        self.content = content

    def __deepcopy__(self, memo: dict) -> Opaque:
        return self
