"""What a reader must know before trusting a study's tables."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import pandas as pd

from cate_sweep.report import wording
from cate_sweep.report.comparison import Comparison
from cate_sweep.report.statistics import ALPHA, smallest_p
from cate_sweep.report.sweep import Study, Sweep
from cate_sweep.report.wording import counted, listed, metric_name

_MOST_ALIKE = 6  # notes of one kind


def study_notes(sweep: Sweep, study: Study, comparisons: Sequence[Comparison]) -> list[str]:
    return [
        *_progress(study),
        *(note for comparison in comparisons for note in _gaps(comparison)),
        *_base(sweep, study),
        *_power(comparisons[0]),
        *_few(list(_shared_trials(study))),
        *_few(list(_idle_caps(study))),
        *_cuts(study),
        *_padding(study),
        *_kinds(study, "target_access", "Of the target, the method saw", wording.TARGET_ACCESS),
        *_kinds(study, "epoch_selection", "Scores are those of", wording.EPOCH_SELECTION),
    ]


def _few(notes: list[str]) -> list[str]:
    rest = len(notes) - _MOST_ALIKE
    return notes if rest <= 0 else [*notes[:_MOST_ALIKE], f"The same holds for {counted(rest, 'more set')} of configs."]


def _progress(study: Study) -> Iterator[str]:
    status = study.trials["status"]
    if study.search is not None:
        tried = study.search.dropna(subset="status")["config"].nunique()
        yield f"The search has tried {counted(tried, 'config')}. Only those chosen on validation show a test score."
        if study.trials["trial_id"].isna().any():
            yield "The search has not finished: where it has chosen nothing yet, there is no score."
        status = status[study.trials["trial_id"].notna()]
    if waiting := status.isna().sum():
        yield f"Unfinished: no result yet for {waiting:,} of {counted(len(status), 'planned trial')}."
    if diverged := (status == "diverged").sum():
        yield f"{counted(diverged, 'trial')} diverged. Means leave out such trials, which may flatter their configs."


def _gaps(comparison: Comparison) -> Iterator[str]:
    cells, name = comparison.cells, metric_name(comparison.metric)
    if undefined := (cells["n_ok"] - cells["n_scored"]).sum():
        yield f"{name} is undefined for the test set of {counted(undefined, 'trial')}, which its means leave out."
    n_configs = cells.groupby("task").size()
    if tasks := [task for task, worth in comparison.tuning.items() if worth.n_configs < n_configs[task]]:
        yield f"On {listed(tasks)}, the best config is picked among those that have a score for every subject."


def _base(sweep: Sweep, study: Study) -> Iterator[str]:
    if sweep.base.empty:
        if len(study.labels) > 1:
            yield "No differences are shown, because no study holds the base config (the values of 'params')."
    elif not study.base_labels:
        first = sweep.base.iloc[0]
        yield f"The base config is {first['config']}, in the study {first['study']}."
        if lacking := (sweep.base["status"] != "ok").sum():
            yield f"The base config has no score for {lacking:,} of its {counted(len(sweep.base), 'trial')}."


def _power(comparison: Comparison) -> Iterator[str]:
    tests = comparison.cells.dropna(subset="p_holm")
    if comparison.cells["n_subjects"].max() == 1:
        yield "One subject gives no standard deviation, interval or test."
    elif len(tests) and len(tests) * smallest_p(n := int(tests["n_paired"].max())) >= ALPHA:
        yield f"With {n} subjects and {counted(len(tests), 'test')}, no difference can reach p < {ALPHA}."


def _shared_trials(study: Study) -> Iterator[str]:
    trials = study.trials
    sharing = trials["config"].isin(trials["config"][trials["trial_id"].duplicated(keep=False)].unique())
    alike = defaultdict(list)
    for label, ids in trials[sharing].groupby("config", sort=False)["trial_id"]:
        alike[frozenset(ids.tolist())].append(label)
    for labels in alike.values():
        if len(labels) > 1:
            yield f"{listed(labels)} are the same experiment: they share their trials."


def _idle_caps(study: Study) -> Iterator[str]:
    """Configs that differ only in a noise cap that never bound."""
    if "noise_cap" not in study.parameters or study.search is not None:
        return
    trials = study.trials
    idle = (trials["noise_cap_bound"] == 0) & (trials["variant"] != "no_nerm")
    idle = idle.groupby([trials["task"], trials["config"]], sort=False).all()
    caps = defaultdict(list)
    for task, label in idle.index[idle]:
        if "noise_cap" in (values := study.configs[label]):
            caps[task, study.setting(label, without=["noise_cap"])].append(values["noise_cap"])
    tasks = defaultdict(list)
    for (task, others), same in caps.items():
        if len(same) > 1:
            tasks[listed(same) + (f" (with {others})" if others else "")].append(task)
    for which, where in tasks.items():
        yield f"noise_cap {which} were the same experiment on {_where(where, trials)}: the cap never bound."


def _where(tasks: Sequence[str], trials: pd.DataFrame) -> str:
    return "every task" if len(tasks) == trials["task"].nunique() > 1 else listed(tasks)


def _cuts(study: Study) -> Iterator[str]:
    if tasks := list(study.trials["task"][study.trials["cut_in_recording"].eq(True)].unique()):
        yield (
            f"On {_where(tasks, study.trials)}, the split was cut inside a recording: one clip gave both training and"
            " test windows. Slow drift can then pass for skill, so these scores may be optimistic."
        )


def _padding(study: Study) -> Iterator[str]:
    if study.trials["clip_crop"].eq("own").any():
        yield "With clip_crop=own, a clip's padding shows its length, which can give its class away."


def _kinds(study: Study, column: str, opening: str, phrases: dict[str, str]) -> Iterator[str]:
    """A sentence for each value of a column, which names the configs where they differ."""
    kinds = study.trials[[column, "config"]].dropna().drop_duplicates().groupby(column)["config"]
    for kind, labels in kinds:
        yield f"{opening} {phrases.get(kind, kind)}{f' ({listed(labels)})' if len(kinds) > 1 else ''}."
