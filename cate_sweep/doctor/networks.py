"""A few steps of each kind of built-in network on noise, compared with the same steps run plainly on the CPU."""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from cate_sweep.engine.model import Shape
from cate_sweep.engine.pack import Data, Member, Options, Outcome
from cate_sweep.engine.stage import Stage
from cate_sweep.engine.training import Trainer
from cate_sweep.estimators import is_estimator
from cate_sweep.execution.worker import numerical_settings
from cate_sweep.methods import BUILT_IN, find_method
from cate_sweep.methods.method import Context

_OTHER_BACKBONES = [{"backbone": "resnet18", "width_factor": 0.125}, {"backbone": "dbn", "width_factor": 0.125}]
_SAMPLES = {"features": (32, 5), "raw": (4, 256)}
_BATCH_SIZE, _STEPS = 8, 4  # a GPU records the third step, and replays the fourth

# For each dtype: the largest error of the loss, and the smallest cosine between the two changes of the weights.
_TOLERANCES = {"float32": (0.01, 0.95), "bfloat16": (0.1, 0.5)}


class Disagreement(Exception):
    """A device has trained a network to other numbers than the CPU."""


@dataclass(frozen=True, eq=False)
class Network:
    """One stage of a built-in method, shortened to a few steps, with noise to train on."""

    name: str
    member: Member

    @cached_property
    def reference(self) -> Outcome:
        """The network's outcome on the CPU in float32, neither stacked nor compiled."""
        return _train(self.member, Options())[0]

    def change_of_weights(self, outcome: Outcome) -> np.ndarray:
        """Returns how far training has moved each parameter, as one vector of unit length."""
        assert outcome.weights is not None
        start = self.member.stage.build(self.member.data.shape, seed=0).named_parameters()
        change = np.concatenate([(outcome.weights[name] - weight.detach().numpy()).ravel() for name, weight in start])
        return change / np.linalg.norm(change)


@cache
def example_networks() -> list[Network]:
    """Returns each distinct network of the built-in methods, the simplest first."""
    methods = [(name, find_method(name)()) for name in sorted(BUILT_IN, key=lambda name: name != "linear")]
    methods += [(str(params["backbone"]), find_method("erm").parse(params, "doctor")) for params in _OTHER_BACKBONES]
    networks = {}
    for name, method in methods:
        for stage in method.stages(Context(has_source=True, has_domains=True)):
            short = replace(stage, epochs=1, batch_size=_BATCH_SIZE, lr=1e-4)
            if not is_estimator(stage) and short.network not in networks:
                networks[short.network] = Network(f"{name} ({stage.name})", _member(short, _SAMPLES[method.signal]))
    return list(networks.values())


def compare_with_cpu(network: Network, options: Options) -> list[str]:
    """Trains a network with these options, and returns the engine's notices. Raises `Disagreement` if it differs."""
    try:
        outcome, notices = _train(network.member, options)
    except Exception as error:
        error.add_note(f"(in {network.name})")
        raise
    loss, expected = outcome.history["loss"][0], network.reference.history["loss"][0]
    cosine = network.change_of_weights(outcome) @ network.change_of_weights(network.reference)
    largest_error, smallest_cosine = _TOLERANCES[options.compute_dtype]
    if not (abs(loss - expected) <= largest_error * max(abs(expected), 1) and cosine >= smallest_cosine):
        raise Disagreement(
            f"{network.name} trains differently than a plain step on the CPU: its loss is {loss:.4g} against "
            f"{expected:.4g}, and the changes of its weights have a cosine of {cosine:.2f}"
        )
    return notices


def _member(stage: Stage, sample: tuple[int, ...]) -> Member:
    """Returns a pack member for the stage, with a few batches of two-class noise whose samples have this shape."""
    domains = (_STEPS * _BATCH_SIZE,) * (2 if stage.by_domain else 1)
    x, other = np.random.default_rng(0).normal(size=(2, sum(domains), *sample)).astype(np.float32)
    return Member(stage, Data(Shape(sample, 2, len(domains)), x, np.arange(len(x)) % 2, domains, other))


def _train(member: Member, options: Options) -> tuple[Outcome, list[str]]:
    """Trains a member, as two copies if stacked, and returns its outcome and the engine's notices."""
    with numerical_settings(threads=1):
        trainer = Trainer([member] * (2 if options.stacked else 1), 0, options)
        list(trainer.run())
        return trainer.outcomes()[-1], trainer.notices
