"""Finds out whether a user's network adapts to the batch that it predicts, and so to the test set."""

from collections.abc import Hashable

import torch
from torch.nn.parameter import is_lazy

from cate_sweep.engine.generators import preserved_generators, seed_generators
from cate_sweep.engine.tracing import muted
from cate_sweep.estimators import is_estimator
from cate_sweep.methods import BUILT_IN
from cate_sweep.planning.trials import StageRun

_known: dict[Hashable, bool] = {}


def adapts_to_its_batch(stage_run: StageRun) -> bool:
    """Whether a network's scores for one sample change with the others, as under BatchNorm without running statistics.

    It is False for an estimator, which can only be checked once it is fitted.
    """
    if stage_run.method_name in BUILT_IN or is_estimator(stage_run.stage):
        return False
    if (key := (stage_run.stage.network, stage_run.shape)) not in _known:
        with muted(), preserved_generators(), torch.no_grad():
            usual, shifted = (_first_scores(stage_run, shift) for shift in (0, 1))
        _known[key] = not torch.allclose(usual, shifted, rtol=1e-4, atol=1e-6, equal_nan=True)
    return _known[key]


def _first_scores(stage_run: StageRun, shift: float) -> torch.Tensor:
    """Returns a new model's scores for the first of four made-up samples, after the other three were changed."""
    seed_generators(0)
    x = torch.randn(4, *stage_run.shape.sample)
    x[1:] += shift * (1 + torch.randn_like(x[1:]))
    model = stage_run.stage.build(stage_run.shape, seed=0).float().eval()
    for weight in model.parameters():
        if not (is_lazy(weight) or weight.any()):  # Until it is trained, a layer of zeros hides those before it.
            weight.copy_(0.1 * torch.rand(weight.shape))
    return model(x)[0]
