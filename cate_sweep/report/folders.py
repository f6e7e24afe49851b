"""Joins the sweeps of several folders into one study, once it is clear that their subjects' scores are pairs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from cate_sweep.errors import InputError
from cate_sweep.report.pooling import Pool
from cate_sweep.report.sweep import Study, Sweep, distinct
from cate_sweep.report.wording import listed
from cate_sweep.space.names import Names
from cate_sweep.store import Results
from cate_sweep.store.manifest import TaskManifest

_APART = "Summarize each folder on its own."
_SUBJECT = ["task", "subject"]


@dataclass(frozen=True)
class Folder:
    """One of the sweeps to compare. `sweep` holds only the studies that take part."""

    name: str
    results: Results
    sweep: Sweep

    @cached_property
    def trials(self) -> pd.DataFrame:
        """The trials of its configs, with their `name` in the table. A config of several studies is there once."""
        frames, seen = [], set()
        for study in self.sweep.studies:
            for label, own in study.trials.groupby("config", sort=False):
                ids = frozenset(own["trial_id"].fillna(study.name))  # a search has none until it has chosen
                if ids not in seen:
                    seen.add(ids)
                    key = f"{self.name}: {study.name}: {label}"
                    title = study.titles[label] if study.search is None else study.names.get(study.name)
                    title = title or f"chosen by {study.name}"
                    frames.append(own.assign(config=key, name=f"{self.name}: {title}"))
        return pd.concat(frames)


def join_folders(folders: Sequence[Folder]) -> Sweep:
    """Returns one sweep with one study, of all the folders' configs. The first folder's base config is its base.

    Raises an InputError unless the folders test the same classes of the same data, on the same clips of each subject.
    """
    first = folders[0]
    if len({folder.sweep.simulated for folder in folders}) > 1:
        simulated = listed(folder.name for folder in folders if folder.sweep.simulated)
        raise InputError(f"Only {simulated} ran on simulated data, which cannot be compared with real EEG. {_APART}")
    tasks = _shared_tasks(folders)
    frames = [
        _renamed(folder.trials, {own[place].name: name for name, own in tasks.items()})
        for place, folder in enumerate(folders)
    ]
    notes = {name: list(_check_task(name, folders, own, frames)) for name, own in tasks.items()}

    trials = pd.concat(frames, ignore_index=True)
    candidates = frames[0].sort_values(["shuffled_labels", "base"], ascending=[True, False], kind="stable")
    # Folds and seeds need not match between folders, so a subject that lacks any trial is left out as a whole.
    trials = trials.assign(
        base=trials["config"] == candidates["config"].iloc[0], slot=trials.groupby(_SUBJECT).ngroup()
    )
    titles = distinct(dict(zip(trials["config"], trials["name"], strict=True)))
    study = Study(
        "comparison", {label: {} for label in titles}, trials, None, trials[trials["base"]], titles, Names({}, [])
    )

    manifests = [
        own[0].model_copy(update={"notes": [*notes[name], *_task_notes(folders, own)]}) for name, own in tasks.items()
    ]
    manifests[0].notes[:0] = _unshared_tasks(folders, tasks)
    changes = {
        "name": listed(folder.name for folder in folders),
        "protocol": listed(dict.fromkeys(folder.sweep.manifest.protocol for folder in folders)),
        "tasks": manifests,
        "published": [],
    }
    pools = {name: pool for name, own in tasks.items() if (pool := _joined_pool(folders, own))}
    method_notes = pd.concat([folder.sweep.method_notes for folder in folders]).drop_duplicates()
    manifest = first.sweep.manifest.model_copy(update=changes)
    return replace(first.sweep, manifest=manifest, studies=[study], controls=[], pools=pools, method_notes=method_notes)


def _shared_tasks(folders: Sequence[Folder]) -> dict[str, list[TaskManifest]]:
    """Returns each folder's version of the tasks that all of them have. Lone tasks match whatever they are called."""
    tasks = [{task.name: task for task in folder.sweep.manifest.tasks} for folder in folders]
    if all(len(own) == 1 for own in tasks):
        return {next(iter(tasks[0])): [task for own in tasks for task in own.values()]}
    shared = {name: [own[name] for own in tasks] for name in tasks[0] if all(name in own for own in tasks)}
    if not shared:
        found = "; ".join(f"{folder.name} has {listed(own)}" for folder, own in zip(folders, tasks, strict=True))
        raise InputError(f"No task is in every folder: {found}. Give matching tasks one 'name', and run them again.")
    return shared


def _unshared_tasks(folders: Sequence[Folder], shared: dict[str, list[TaskManifest]]) -> list[str]:
    """Returns a note on the tasks that are left out, if there are any."""
    used = {task.name for own in shared.values() for task in own}
    others = dict.fromkeys(name for folder in folders for name in folder.sweep.tasks if name not in used)
    return [f"Tasks that are not in every folder are left out: {listed(others)}."] if others else []


def _renamed(trials: pd.DataFrame, names: dict[str, str]) -> pd.DataFrame:
    """Returns the trials of these tasks, under the tasks' new names."""
    return trials.assign(task=trials["task"].map(names)).dropna(subset="task")


def _task_notes(folders: Sequence[Folder], tasks: list[TaskManifest]) -> Iterator[str]:
    """Yields the notes on each folder's task, after the folder's name unless all folders have the note."""
    for folder, task in zip(folders, tasks, strict=True):
        yield from (
            note if all(note in each.notes for each in tasks) else f"{folder.name}: {note}" for note in task.notes
        )


def _check_task(
    name: str, folders: Sequence[Folder], tasks: list[TaskManifest], frames: list[pd.DataFrame]
) -> Iterator[str]:
    """Raises an InputError unless the folders' scores on a task pair, and yields notes on what still differs."""
    frames = [frame[frame["task"] == name] for frame in frames]
    first, *others = zip(folders, tasks, frames, strict=True)
    for folder, task, frame in others:
        both = f"{first[0].name} and {folder.name}"
        if task.classes != first[1].classes:  # their order decides which class average precision is of, in a tie
            classes = f"[{', '.join(first[1].classes)}] and [{', '.join(task.classes)}]"
            raise InputError(f"{both} have different classes on {name}: {classes}. {_APART}")
        datasets = _dataset(first[0], first[1]), _dataset(folder, task)
        if not _fingerprints(first[0], first[2]) & _fingerprints(folder, frame):
            if None in datasets:
                yield f"{both} do not both record where their data came from. Check that {name} is the same dataset."
            elif datasets[0] != datasets[1]:
                raise InputError(f"{both} read {name} from different datasets, so their subjects do not pair. {_APART}")

    subjects = [set(frame["subject"]) for frame in frames]
    if not (shared := set.intersection(*subjects)):
        raise InputError(f"No subject of {name} is tested in every folder. {_APART}")
    if lacking := sorted(set.union(*subjects) - shared):
        yield f"On {name}, subjects that are not in every folder are left out: {listed(lacking)}."

    tested = pd.concat(_tested(folder, frame) for folder, frame in zip(folders, frames, strict=True))
    for subject, own in tested[tested["subject"].isin(shared)].groupby("subject"):
        if len(different := own.drop_duplicates("clips")) > 1:
            raise InputError(
                f"'{different['name'].iloc[0]}' and '{different['name'].iloc[1]}' test subject {subject} of {name} on"
                f" different clips or labels, so their scores do not pair. {_APART} If only one study differs, name"
                " another with --study."
            )
    if tested.groupby("subject")["n_windows"].nunique().gt(1).any():
        yield f"On {name}, the configs are tested on the same clips, but not on the same windows of them."


def _dataset(folder: Folder, task: TaskManifest) -> Any:
    """Returns where a task's target comes from, or None if the folder does not record that."""
    if not (space := folder.sweep.manifest.space):
        return None
    entry = space["datasets"].get(task.target, {"built-in": task.target})
    return {key: value for key, value in entry.items() if key not in ("clip", "window")}


def _fingerprints(folder: Folder, trials: pd.DataFrame) -> set[str]:
    """Returns the hashes of these trials' data. One that two folders share shows that they read the same files."""
    table = folder.results.table("trials", ["data_fingerprint"], trials["trial_id"].dropna())
    return set(table["data_fingerprint"].drop_null().to_pylist())


def _tested(folder: Folder, trials: pd.DataFrame) -> pd.DataFrame:
    """Returns the test clips and the number of test windows of each config and subject whose trials all have scores."""
    trials = trials[trials["status"].eq("ok").groupby([trials["config"], trials["subject"]]).transform("all")]
    clip = ["session", "clip", "label"]
    predictions = folder.results.table("predictions", [*clip, "window"], trials["trial_id"]).to_pandas()
    row = ["config", "name", "subject"]
    windows = predictions.merge(trials[["trial_id", *row]]).drop_duplicates([*row, *clip, "window"])
    windows["clips"] = pd.util.hash_pandas_object(windows[clip].astype(str), index=False)
    return windows.groupby(row, sort=False).agg(clips=("clips", frozenset), n_windows=("window", "size")).reset_index()


def _joined_pool(folders: Sequence[Folder], tasks: list[TaskManifest]) -> Pool | None:
    """Returns the folders' predictions as one pool, or None unless the task's subjects have one label each."""
    pools = [pool for each, task in zip(folders, tasks, strict=True) if (pool := each.sweep.pools.get(task.name))]
    return Pool.joined(pools) if pools else None
