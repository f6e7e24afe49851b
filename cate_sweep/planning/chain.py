"""Turns a config into stages, and those into the stage runs and the trial of one split and seed."""

from collections.abc import Iterator

from cate_sweep.engine.pack import ComputeDtype
from cate_sweep.errors import InputError, Mismatch
from cate_sweep.estimators import is_estimator
from cate_sweep.hashing import digest
from cate_sweep.methods import BUILT_IN, place_of
from cate_sweep.methods.method import Context
from cate_sweep.planning import identity
from cate_sweep.planning.calibration import calibration_stage
from cate_sweep.planning.config import Config
from cate_sweep.planning.pretrained import PretrainedWeights
from cate_sweep.planning.trials import StageRun, Trial, shape_of
from cate_sweep.protocols.split import Split
from cate_sweep.space import Task


def context_of(split: Split) -> Context:
    """Returns what a split offers to a method beside its labelled training data."""
    return Context(has_source=split.source is not None, has_domains=len(split.trained.train_part) > 1)


class StageChain:
    """The stages of one config. Creating it raises `InputError` if they need more than the context offers."""

    def __init__(self, config: Config, context: Context, pretrained: PretrainedWeights | None = None) -> None:
        self._pretrained = pretrained or PretrainedWeights()
        self.config, name = config, config.method_name
        self._config_key = identity.config_key(config)
        try:
            self.stages = list(config.method.stages(context))
            self._keys = [identity.stage_key(stage, config.method) for stage in self.stages]
        except Mismatch as error:
            raise Mismatch(f"{name} {error}", name, config.method.signal) from None
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        except Exception as error:
            place = place_of(error, name.rpartition(":")[0]) or f"{name}: "
            raise InputError(f"{place}{type(error).__name__}: {error}. Correct its stages().") from error
        if problem := next(self._problems(), None):
            raise InputError(f"{name} {problem}")
        self._check_context(context)

    def _problems(self) -> Iterator[str]:
        """Yields each reason why the stages cannot run, as the end of a sentence that starts with the method."""
        if not self.stages or not self.stages[-1].sees_labels:
            yield "must end with a stage on the labelled training data, or on the labelled source."
        if len({stage.name for stage in self.stages}) < len(self.stages):
            yield "has two stages of one name. Rename one."
        if any(stage.patience for stage in self.stages[:-1]):
            yield "has 'patience' in an early stage, but only the last one is validated. Remove it there."
        for stage in self.stages:
            if stage.augments and self.config.method.signal != "raw":
                yield f"reads features, but the augmentations of its '{stage.name}' stage are for raw EEG. Remove them."
            if stage.by_domain and stage.data != "train":
                yield f"has by_domain in its '{stage.name}' stage, which reads the source. Remove by_domain there."

    def _check_context(self, context: Context) -> None:
        """Raises `Mismatch` if a stage needs a source or several subjects, and the split has none."""
        name = self.config.method_name
        for stage in self.stages:
            if "source" in (stage.data, stage.companion) and not context.has_source:
                need = f"a source corpus for its '{stage.name}' stage. Add a second dataset as the task's 'source'."
            elif stage.by_domain and not context.has_domains:
                need = "several subjects to train on, but here a model trains on one."
            else:
                continue
            raise Mismatch(f"{name} needs {need}", name, self.config.method.signal)

    def _check_options(self, split: Split) -> None:
        """Raises `InputError` for a training option that cannot work on this split."""
        name = self.config.method_name
        if self.stages[-1].patience and not split.trained.validation_part:
            raise InputError(
                f"{name}: 'patience' needs validation data. Add validation: 0.2 to params, or remove 'patience'."
            )
        for shift in (stage.time_shift for stage in self.stages if stage.time_shift):
            rate, n_times = split.view.corpus.rate or 1, split.view.shape[-1]
            if not 0 < round(shift * rate) < n_times:
                raise InputError(
                    f"{name}: time_shift is in seconds, and must lie between one time point ({1 / rate:g}) "
                    f"and a window's length ({n_times / rate:g}), not at {shift:g}."
                )

    def trial(self, task: Task, split: Split, seed: int, dtype: ComputeDtype, known: dict[str, StageRun]) -> Trial:
        """Returns the trial of one split and seed. It reuses the stage runs in `known`, and adds its new ones there.

        Unscaled inputs train in float32 in place of bfloat16, and estimators in float64. Raises `InputError` for a
        training option that cannot work on the split.
        """
        self._check_options(split)
        if dtype == "bfloat16" and split.view.scaling == "none":
            dtype = "float32"  # bfloat16 would round away small changes to large inputs
        if is_estimator(self.stages[-1]):
            dtype = "float64"
            if split.calibration:
                raise InputError(
                    f"{self.config.method_name} is fitted in one step, so it cannot be fine-tuned. "
                    "Remove 'calibration_clips' from its study, or set it to 0."
                )
        steps = [(stage, key, split.trained) for stage, key in zip(self.stages, self._keys, strict=True)]
        if split.calibration:
            stage = calibration_stage(self.stages[-1], split.calibration)
            steps.append((stage, digest(stage.name, stage.epochs, stage.lr), split))  # its parent's id covers the rest
        parent = None
        for place, (stage, key, data) in enumerate(steps, start=1):
            is_last = place >= len(self.stages)  # a calibration's base is tested too: it is the point at 0 clips
            if self.config.method_name not in BUILT_IN and place <= len(self.stages):
                key = digest(key, self._pretrained.hash_of(stage, shape_of(stage, data)))
            id = identity.stage_run_id(parent.id if parent else None, key, stage, data, seed, dtype, is_last)
            if id not in known:
                known[id] = StageRun(id, stage, data, seed, dtype, parent, is_last, self.config.method_name)
            parent = known[id]
        assert parent
        return Trial(identity.trial_id(parent.id, self._config_key, task, split), task, self.config, parent, split)
