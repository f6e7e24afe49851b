"""Finds the stored trial that a user means, and rebuilds its config and its split."""

from dataclasses import replace
from pathlib import Path

import pyarrow.compute as pc

from cate_sweep.data.sessions import parse_session
from cate_sweep.errors import InputError, suggest
from cate_sweep.inference.first_release import as_first_released
from cate_sweep.planning.builder import TrialBuilder
from cate_sweep.planning.config import schema_of
from cate_sweep.planning.trials import Trial
from cate_sweep.preprocessing.parameters import Preprocessing
from cate_sweep.space import Space
from cate_sweep.store import Results

_KEYS = ["study", "config", "task", "subject", "session", "fold", "seed", "trial"]


def select_trial(results: Results, selection: dict[str, str]) -> str:
    """Returns the id of the one trial that has the selected values. For a search, its chosen config is the default.

    Raises `InputError`, with the choices, if no trial or several match.
    """
    members = results.plan.members.to_pandas(integer_object_nulls=True).rename(columns={"trial_id": "trial"})
    members = members.reindex(columns=[*_KEYS, "chosen"])  # version 0.1.0 had no folds
    for key, value in selection.items():
        if key == "session":
            value = str(parse_session(value))
        known = members[key].map(str)
        if value not in known.values:
            raise InputError(
                f"{results.folder} has no such trial with {key} '{value}'. {suggest(value, known.unique())}"
            )
        members = members[known == value]
    if members["chosen"].any() and members["study"].nunique() == 1 and "config" not in selection:
        members = members[members["chosen"]]  # naming a search means the config that it chose
    if members["trial"].nunique() > 1:
        key = next(key for key in _KEYS if members[key].nunique() > 1)
        choices = ", ".join(f"'{value}'" for value in members[key].unique()[:30])
        raise InputError(f"{members['trial'].nunique():,} trials match. Add --{key}, one of: {choices}.")
    return members["trial"].iloc[0]


def rebuild_trial(results: Results, space: Space, trial_id: str, method: str | None) -> Trial:
    """Plans one stored trial again. Its id differs from `trial_id` if the data or the code has changed since.

    Args:
        results: The sweep.
        space: The search space that the sweep ran.
        trial_id: The stored trial.
        method: A user's method, to run in place of the file that the search space names.
    """
    manifest, members = results.plan.manifest, results.plan.members
    member = members.filter(pc.equal(members["trial_id"], trial_id)).to_pylist()[0]
    study = next(each for each in manifest.studies if each.name == member["study"])
    swept = study.configs[member["config"]]
    name = method or (space.method_named(swept["method"]) if "method" in swept else space.method[0])
    if not method and Path(name).resolve().is_relative_to((results.folder / "code").resolve()):
        raise InputError(f"{name} is stored with the results, and is run only if you name it with --method.")
    config = schema_of(name, space).parse(name, space.params | swept, "sweep.yaml")
    if manifest.engine_revision == 0:
        config = replace(config, protocol=as_first_released(config.protocol))
    timings = [Preprocessing(**timing) for timing in manifest.timings]
    builder = TrialBuilder(space, "float32" if space.compute_dtype == "auto" else space.compute_dtype, timings)
    for task in space.tasks:
        if task.title == member["task"]:
            builder.add(task, config)
    for trial in builder.trials.values():
        if all(str(member.get(key)) == str(value) for key, value in trial.coordinates.items()):
            return trial
    raise InputError(f"The data has changed since {results.folder} ran. Run the sweep again.")
