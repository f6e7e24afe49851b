"""The ids of stage runs and trials. An id changes whenever the result can, and stays where it cannot.

Values that equal their defaults are left out, so a new option does not change the ids of those who do not use it.
That is safe because a parameter acts only through the stages and the data, which an id covers in full.
"""

from dataclasses import MISSING, Field, fields

from cate_sweep.engine.pack import ComputeDtype
from cate_sweep.engine.stage import Stage
from cate_sweep.hashing import digest
from cate_sweep.methods.method import Method
from cate_sweep.methods.registry import user_code_hash, user_files
from cate_sweep.planning.config import Config
from cate_sweep.planning.trials import source_of
from cate_sweep.protocols import PROTOCOLS
from cate_sweep.protocols.split import Split
from cate_sweep.source_code import code_hash
from cate_sweep.space import Task

# Raise this with any change outside `methods/` that can move a result: to the engine, a default of `Stage`, scaling
# or the metrics. Every trial then gets a new id. `tests/planning/test_pins.py` fails when it is time to.
ENGINE_REVISION = 1


def stage_key(stage: Stage, method: Method) -> str:
    """Identifies what a stage computes: its values, the code of its model, and the revisions around that code."""
    values = {field.name: getattr(stage, field.name) for field in fields(stage)}
    changed = {field.name: values[field.name] for field in fields(stage) if values[field.name] != _default(field)}
    changed["model"] = code_hash(stage.model)
    return digest(ENGINE_REVISION, method.revision, user_code_hash(type(method)), changed)


def stage_run_id(
    parent: str | None, key: str, stage: Stage, split: Split, seed: int, dtype: ComputeDtype, is_last: bool
) -> str:
    """Identifies one stage run, from its parent's id, its `stage_key`, and the data that the stage reads.

    A stage that reads only the source therefore has the same id for all tested subjects, and is trained once.
    """
    data: dict[str, object] = {}
    if source := source_of(stage, split):
        data["source"] = source.fingerprint
    if stage.data == "train" or stage.companion == "test" or is_last:
        data |= {"target": split.fingerprint, "keep_best": split.keep_best}
    if not split.view.bands:
        data["sfreq"] = split.view.corpus.rate  # a model can read it. The fingerprints have the channels' names
    return digest(parent, key, data, seed, dtype, is_last)


def config_key(config: Config) -> str:
    """Identifies a config by its method, its protocol and the parameters that differ from their defaults."""
    method, protocol = type(config.method), type(config.protocol)
    method_name = method.__name__ if user_files(method) else config.method_name  # a user's file may be renamed
    protocol_name = next((name for name, each in PROTOCOLS.items() if each is protocol), protocol.__name__)
    changed = {part: values.model_dump(mode="json", exclude_defaults=True) for part, values in config.parts.items()}
    return digest(method_name, protocol_name, {part: values for part, values in changed.items() if values})


def trial_id(last_stage_run: str, key: str, task: Task, split: Split) -> str:
    """Identifies one row of results. Trials that train alike share their stage runs, but each has its own row."""
    place = split.subject, split.session, split.fold
    return digest(last_stage_run, key, task.source, task.target, place, split.classes)


def _default(field: Field) -> object:
    """Returns the default of a dataclass's field, or `MISSING`, which equals no value."""
    return field.default if field.default_factory is MISSING else field.default_factory()
