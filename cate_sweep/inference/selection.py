"""Finds the stored trial that a user means, and rebuilds its config and its split."""

import shlex
from dataclasses import replace

import pyarrow.compute as pc

from cate_sweep.data.custom.reader import UserReader
from cate_sweep.data.sessions import parse_session
from cate_sweep.errors import InputError, suggest
from cate_sweep.inference.first_release import as_first_released
from cate_sweep.planning.builder import TrialBuilder
from cate_sweep.planning.config import schema_of
from cate_sweep.planning.trials import Trial
from cate_sweep.preprocessing.parameters import Preprocessing
from cate_sweep.report.sweep import Sweep
from cate_sweep.source_code import is_trusted
from cate_sweep.source_code.consent import was_run
from cate_sweep.space import Space
from cate_sweep.store import Results
from cate_sweep.store.format import SPACE_FILE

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
        if key == "config" and value not in known.values:
            value = _label_shown_as(value, results, set(known))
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


def _label_shown_as(name: str, results: Results, labels: set[str]) -> str:
    """Returns the one of these labels that tables show under this name, or else the name."""
    found = {
        label
        for study in Sweep.load(results).studies
        for label in labels.intersection(study.titles)
        if name in (study.titles[label], study.titles[label].removeprefix(f"{study.heading}="), study.short(label))
    }
    return found.pop() if len(found) == 1 else name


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
    if not method:
        _check_method_is_trusted(results, name)
    _check_readers_are_trusted(results, space)
    config = schema_of(name, space).parse(name, space.params | swept, SPACE_FILE)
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


def _check_method_is_trusted(results: Results, name: str) -> None:
    """Raises `InputError` if a folder, which may be a stranger's, names a method that this user has never run."""
    if not is_trusted(name):
        raise InputError(
            f"{results.folder} names a method that you have not run on this machine, so it is run only if you name it. "
            f"If you trust that code, add --method {shlex.quote(name)}"
        )


def _check_readers_are_trusted(results: Results, space: Space) -> None:
    """Raises `InputError` if a folder's data would be read by code that this user has never run.

    The message names all such code that `data check` runs, which includes unused datasets and the first method.
    """
    readers = {name: each.code for name, each in space.datasets.items() if isinstance(each, UserReader)}
    unknown = {name: str(file) for name, (file, reader) in readers.items() if not was_run(file, reader)}
    if unknown.keys() & space.dataset_names:
        code = [*unknown.values(), *(name for name in space.method[:1] if not is_trusted(name))]
        raise InputError(
            f"{results.folder} reads its data with code that you have not run on this machine. If you trust "
            f"{' and '.join(dict.fromkeys(code))}, first run: "
            f"cate-sweep data check {shlex.quote(str(results.folder / SPACE_FILE))}"
        )
