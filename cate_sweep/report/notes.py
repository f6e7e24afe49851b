"""What a reader must know before trusting a study's tables."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from cate_sweep.protocols import PROTOCOLS
from cate_sweep.report import wording
from cate_sweep.report.comparison import Comparison
from cate_sweep.report.statistics import ALPHA, smallest_p
from cate_sweep.report.sweep import Study, Sweep
from cate_sweep.report.wording import listed, metric_name
from cate_sweep.text import counted

_MOST_ALIKE = 6  # At most this many notes of one kind are shown.


def study_notes(sweep: Sweep, study: Study, comparisons: Sequence[Comparison], detail: bool) -> list[str]:
    """Returns a study's notes, as sentences. Without `detail`, it leaves out those that only say what is usual."""
    notes = [
        *_progress(study),
        *(note for comparison in comparisons for note in _gaps(sweep, study, comparison)),
        *_base(study),
        *_power(comparisons[0]),
        *_one_class_guesses(sweep, study),
        *_few(list(_shared_trials(study))),
        *_few(list(_ineffective_parameters(sweep, study))),
        *_method_notes(sweep, study),
        *_cuts(study),
        *_shuffling(study),
        *_pooling(sweep, study),
        *(note for task in sweep.manifest.tasks for note in task.notes),
        *_channels(study),
        *_protocol_caveats(study),
        *(wording.METRIC_NOTES[each.metric] for each in comparisons if each.metric in wording.METRIC_NOTES),
    ]
    access = _kinds(study, "target_access", "Training used", wording.TARGET_ACCESS)
    epochs = _kinds(study, "epoch_selection", "The scores come from", wording.EPOCH_SELECTION)
    if not detail:
        return notes + [note for kind, note in access.items() if "unlabelled-test" in kind or len(access) > 1]
    if study.base_is_first:
        notes.append(
            "The base config is the study's first, because the config of 'params' has no score on this test data."
        )
    return [*notes, *access.values(), *epochs.values()]


def _few(notes: list[str]) -> list[str]:
    """Returns the first six of these similar notes, and then a count of any others."""
    rest = len(notes) - _MOST_ALIKE
    return notes if rest <= 0 else [*notes[:_MOST_ALIKE], f"The same holds for {counted(rest, 'more set')} of configs."]


def _progress(study: Study) -> Iterator[str]:
    """Says how far a search has come, and how many trials have not run or have diverged."""
    status = study.trials["status"]
    if study.search is not None:
        tried = f"The search has tried {counted(study.n_tried, 'config')}"
        chosen = study.search["config"][study.search["chosen"]].unique()
        if len(chosen) > 1:
            yield f"{tried}, and chose on validation data. The score combines its {len(chosen)} different choices."
        elif len(chosen):
            yield f"{tried}, and chose {study.names.config(study.configs[chosen[0]])} on validation data."
        else:
            yield f"{tried}."
        if study.trials["trial_id"].isna().any():
            yield "The search has not finished: where it has chosen nothing yet, there is no score."
        status = status[study.trials["trial_id"].notna()]
    if waiting := status.isna().sum():
        yield f"Unfinished: no result yet for {waiting:,} of {counted(len(status), 'planned trial')}."
    if diverged := (status == "diverged").sum():
        yield (
            f"{counted(diverged, 'trial')} diverged. Such a trial counts as the lowest possible score, so that a"
            " config gains nothing by diverging on hard subjects."
        )


def _gaps(sweep: Sweep, study: Study, comparison: Comparison) -> Iterator[str]:
    """Says how many finished trials a metric's means leave out, and why."""
    trials, cells = study.trials, comparison.cells
    is_undefined = (
        (trials["status"] == "ok") & trials[comparison.metric].isna() & ~trials["task"].isin(list(sweep.pools))
    )
    if undefined := is_undefined.sum():
        name = metric_name(comparison.metric)
        yield f"{name} is undefined for the test set of {counted(undefined, 'trial')}, which its means leave out."
    if (unmatched := (cells["n_ok"] - cells["n_scored"]).sum() - undefined) > 0:
        yield (
            f"The means leave out {counted(unmatched, 'finished trial')} that another config lacks, so that all rows"
            " cover the same subjects."
        )


def _base(study: Study) -> Iterator[str]:
    """Says which the base config is, unless it lies in this study."""
    if not (study.base.empty or study.base_labels):
        first = study.base.iloc[0]
        yield f"The base config is {first['name']}, in the study {first['study']}."
        if lacking := (study.base["status"] != "ok").sum():
            yield f"The base config has no score for {lacking:,} of its {counted(len(study.base), 'trial')}."


def _power(comparison: Comparison) -> Iterator[str]:
    """Says when there are too few subjects for any finding."""
    tests = comparison.cells.dropna(subset="p_holm")
    if comparison.cells["n_subjects"].max() == 1:
        yield "One subject gives no standard deviation, interval or test."
    elif len(tests) and len(tests) * smallest_p(n := int(tests["n_paired"].max())) >= ALPHA:
        yield f"With only {n} subjects for this many tests, no difference can reach p < {ALPHA}."


def _one_class_guesses(sweep: Sweep, study: Study) -> Iterator[str]:
    """Names the configs that gave all test samples the same class in most of their trials.

    The stored scores show that without a look at any prediction: kappa is 0, and since each of the other classes has
    a precision and a recall of 0, the macro precision is the accuracy times the balanced accuracy.
    """
    is_real = ~study.trials["shuffled_labels"] & ~study.trials["task"].isin(list(sweep.pools))
    trials = study.trials[is_real].dropna(subset="kappa")
    expected = trials["accuracy"] * trials["balanced_accuracy"]
    trials = trials.assign(constant=np.isclose(trials["kappa"], 0) & np.isclose(trials["precision"], expected))
    shares = trials.groupby("config", sort=False)["constant"].mean()
    if labels := list(shares.index[shares > 0.5]):
        yield (
            f"Most trials gave every test sample the same class ({_named(study, labels)}). Such a model may need"
            " more epochs, another learning rate, or class_weight: balanced."
        )


def _shared_trials(study: Study) -> Iterator[str]:
    """Names the configs that have the very same trials."""
    trials = study.trials.dropna(subset="trial_id")  # a search has none until it has chosen
    sharing = trials["config"].isin(trials["config"][trials["trial_id"].duplicated(keep=False)].unique())
    alike = defaultdict(list)
    for label, ids in trials[sharing].groupby("config", sort=False)["trial_id"]:
        alike[frozenset(ids.tolist())].append(label)
    for labels in alike.values():
        if len(labels) > 1:
            yield f"{_named(study, labels)} are equivalent configs: they share their trials."


def _ineffective_parameters(sweep: Sweep, study: Study) -> Iterator[str]:
    """Names the configs that differ only in a parameter which, as their method noted, had no effect."""
    if study.search is not None:
        return
    trials, notes = study.trials, sweep.method_notes
    for (parameter, reason), ids in notes[notes["parameter"].isin(study.parameters)].groupby(["parameter", "text"]):
        is_idle = trials["trial_id"].isin(ids["trial_id"]).groupby([trials["task"], trials["config"]], sort=False).all()
        idle_values, titles = defaultdict(list), study.titles_without([parameter])
        for task, label in is_idle.index[is_idle]:
            if parameter in (values := study.configs[label]):
                idle_values[task, titles[label]].append(values[parameter])
        tasks = defaultdict(list)
        for (task, others), same in idle_values.items():
            if len(same) > 1:
                tasks[f"{listed(same)} (with {others})" if others else listed(same)].append(task)
        for which, where in tasks.items():
            yield f"{parameter} {which} were equivalent on {_where(where, trials)}: {reason}."


def _method_notes(sweep: Sweep, study: Study) -> list[str]:
    """Returns the sentences that methods recorded about this study's trials, with the configs where not all did."""
    notes = sweep.method_notes[sweep.method_notes["parameter"].isna()]
    if notes.empty:
        return []
    configs = notes.merge(study.trials[["trial_id", "config"]]).groupby("text", sort=False)["config"].unique()
    return _few(
        [text if len(own) == len(study.labels) else f"{_named(study, own)}: {text}" for text, own in configs.items()]
    )


def _named(study: Study, labels: Iterable[str], most: int = 8) -> str:
    """Returns configs as a phrase, by the names that the tables give them."""
    return listed((study.titles[label] for label in labels), most)


def _where(tasks: Sequence[str], trials: pd.DataFrame) -> str:
    """Returns the tasks as a phrase, which is "every task" if the trials have several and these are all of them."""
    return "every task" if len(tasks) == trials["task"].nunique() > 1 else listed(tasks)


def _cuts(study: Study) -> Iterator[str]:
    """Warns of the tasks on which a split was made inside a recording, or inside a stretch of one class."""
    if tasks := list(study.trials["task"][study.trials["cut_in_recording"]].unique()):
        yield (
            f"On {_where(tasks, study.trials)}, the split was cut inside a recording, or inside a stretch of one class."
            " A model can then score highly by recognising that recording, even where there is only noise."
        )


def _shuffling(study: Study) -> Iterator[str]:
    """Explains the scores of configs with shuffled labels, if the study has any."""
    if study.shuffled:
        yield (
            "Measured chance is the score after training on shuffled labels. It shows what a model gets without"
            " learning anything about the classes."
        )


def _pooling(sweep: Sweep, study: Study) -> Iterator[str]:
    """Explains how metrics are pooled on any tasks where each subject has one label."""
    if sweep.pools:
        yield (
            f"On {_where(list(sweep.pools), study.trials)}, each subject has only one label. Accuracy is a mean over"
            " subjects. Other metrics are computed on all subjects' windows together, and their tests are approximate."
        )


def _channels(study: Study) -> Iterator[str]:
    """Names the configs of a task that read different numbers of channels, unless that is what the study sweeps."""
    counts = study.trials[["task", "config", "n_channels"]].dropna().drop_duplicates()
    for task, own in counts.groupby("task", sort=False):
        if own["n_channels"].nunique() > 1 and "channels" not in study.parameters:
            kinds = [f"{n:.0f} for {_named(study, labels, 4)}" for n, labels in own.groupby("n_channels")["config"]]
            yield f"On {task}, the configs read different numbers of channels: {'; '.join(kinds)}."


def _protocol_caveats(study: Study) -> Iterator[str]:
    """Yields a protocol's warning for each parameter value that has one and that the study uses."""
    for protocol in PROTOCOLS.values():  # a comparison of folders may hold several
        for parameter in study.trials.columns.intersection(list(protocol.caveats)):
            caveats = protocol.caveats[parameter]
            yield from (caveats[value] for value in study.trials[parameter].dropna().unique() if value in caveats)


def _kinds(study: Study, column: str, opening: str, phrases: dict[str, str]) -> dict[str, str]:
    """Returns a sentence for each value of a column. It names the configs where they differ in that value."""
    kinds = study.trials[[column, "config"]].dropna().drop_duplicates().groupby(column)["config"]
    return {
        kind: f"{opening} {phrases.get(kind, kind)}" + (f" ({_named(study, labels)})." if len(kinds) > 1 else ".")
        for kind, labels in kinds
    }
