"""The paragraph for a paper's methods section, made from what the trials recorded."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from cate_sweep.report import wording
from cate_sweep.report.pipeline import preprocessing_sentences, training_sentences
from cate_sweep.report.statistics import EXACT_UP_TO, N_PATTERNS
from cate_sweep.report.sweep import Study, Sweep, reported_epochs, search_unit
from cate_sweep.report.wording import alternatives, listed
from cate_sweep.store import Results
from cate_sweep.text import counted

_SCALINGS = {"zscore": "z-scored", "minmax": "min-max scaled", "none": "left unscaled"}
_FITS = {"train": "the training data only", "recording": "each whole recording, which includes the test data"}
_SAMPLERS = {"random": "a random search", "tpe": "a search with a tree-structured Parzen estimator"}


def methods_paragraph(results: Results, sweep: Sweep) -> str:
    """Returns sentences on the design, the preparation of the data, the choices made on validation and the analysis."""
    trials = reported_epochs(results.trials(), sweep.manifest)
    if trials.empty:
        return "No trial has finished yet."
    sentences = [
        *_design(trials, sweep),
        *preprocessing_sentences(trials, sweep),
        *_preparation(trials, sweep),
        *training_sentences(sweep),
        *_selection(trials, sweep),
        *_analysis(trials, sweep),
    ]
    return " ".join(sentences)


def _values(trials: pd.DataFrame, column: str) -> list[Any]:
    """Returns a column's distinct values, sorted. It has none if no trial has that column."""
    return sorted(trials[column].dropna().unique()) if column in trials else []


def _say(trials: pd.DataFrame, column: str, sentence: str, phrases: Mapping[Any, str] | None = None) -> Iterator[str]:
    """Yields the sentence with the column's values, or their phrases, in place of {}. Without values, nothing."""
    values = [(phrases or {}).get(value, str(value).removesuffix(".0")) for value in _values(trials, column)]
    if len(values) > 1:
        if phrases:  # which are long, and may hold an "or" of their own
            values = [f"({number}) {value}" for number, value in enumerate(values, start=1)]
        sentence = f"Depending on the trial, {sentence[0].lower()}{sentence[1:]}"
    if values:
        text = sentence.format(" or ".join(values) if phrases else alternatives(values))
        yield text[0].upper() + text[1:]


def _design(trials: pd.DataFrame, sweep: Sweep) -> Iterator[str]:
    """Yields the sentences on the methods, tasks and protocol, and on how many trials gave scores."""
    if sweep.simulated:
        yield "The data were simulated, and the scores say nothing about real EEG."
    subjects = trials.groupby("task")["subject"].nunique()
    tasks = [
        f"{task.name} ({counted(subjects[task.name], 'test subject')}; {', '.join(task.classes)})"
        for task in sweep.manifest.tasks
        if task.name in subjects
    ]
    methods, protocol = listed(map(sweep.names.method, _values(trials, "method")), most=None), sweep.manifest.protocol
    yield f"We evaluated {methods} under the {protocol} protocol on {listed(tasks, most=None)}."
    if sweep.protocol.description:
        yield sweep.protocol.description
    for parameter, sentence in sweep.protocol.sentences.items():
        if (own := f"protocol.{parameter}") in trials:  # some method has a parameter of that name, such as `shuffle`
            trials = trials.assign(**{parameter: trials[own].where(trials[own].notna(), trials[parameter])})
        if isinstance(sentence, str):
            yield from _say(trials, parameter, sentence)
        else:
            yield from _say(trials, parameter, "{}.", sentence)
    repeats = [
        f"{name}{'s' if len(values) > 1 else ''} {listed(str(value).removesuffix('.0') for value in values)}"
        for name in ("session", "seed")
        if (values := _values(trials, name))
    ]
    planned = pd.concat(each.trials if each.search is None else each.search for each in sweep.studies)["trial_id"]
    ok, diverged = ((trials["status"] == status).sum() for status in ("ok", "diverged"))
    yield (
        f"Of {counted(planned.nunique(), 'planned trial')} ({'; '.join(repeats)}), {ok:,} gave scores"
        + (f" and {diverged:,} diverged and were given the lowest possible score." if diverged else ".")
    )


def _preparation(trials: pd.DataFrame, sweep: Sweep) -> Iterator[str]:
    """Yields the sentences on cut recordings, shuffled labels, scaling, and the use of the tested subject's data."""
    if cut := trials["cut_in_recording"].eq(True).sum():
        yield f"In {counted(cut, 'trial')}, a recording or a stretch of one class lay on two sides of the split."
    if any(study.shuffled for study in sweep.studies):
        yield (
            "To measure chance, the training and validation labels were permuted by clip, recording or subject,"
            " whichever was the largest unit with one label."
        )
    yield from _say(trials, "scaling", "The models' inputs were {}.", _SCALINGS)
    if "scaling" in trials:
        yield from _say(trials[trials["scaling"] != "none"], "scaling_fit", "The scaling was fitted on {}.", _FITS)
    yield from _say(trials, "target_access", "Training used {}.", wording.TARGET_ACCESS)


def _selection(trials: pd.DataFrame, sweep: Sweep) -> Iterator[str]:
    """Yields the sentences on the validation data, and on how epochs and configs were chosen."""
    if shares := [f"{100 * share:g}%" for share in _values(trials, "validation") if share]:
        units = " or ".join(_values(trials, "validation_split")) or "clips"
        where = "In some trials, about" if trials["validation"].eq(0).any() else "About"
        yield f"{where} {' or '.join(shares)} of the training {units} were held out for validation."
    yield from _say(trials, "epoch_selection", "The scores come from {}.", wording.EPOCH_SELECTION)
    metrics = {metric: wording.metric_name(metric, capital=False) for metric in _values(trials, "validation_metric")}
    yield from _say(trials, "validation_metric", "The validation score was {}.", metrics)
    samplers = {study.name: study.sampler for study in sweep.manifest.studies}
    for study in sweep.studies:
        if study.search is not None:
            yield from _search(study, _SAMPLERS.get(samplers[study.name], samplers[study.name]), sweep)


def _search(study: Study, sampler: str, sweep: Sweep) -> Iterator[str]:
    """Yields the sentences on a search: its budget, its ranges and any halving."""
    budget, factor = study.settings.get("budget"), study.settings.get("halving")
    size = f"had a budget of {counted(budget, 'config')}" if budget else f"tried {counted(study.n_tried, 'config')}"
    if next(each for each in sweep.manifest.studies if each.name == study.name).chose_apart:
        size += " for each fold" if search_unit(study.trials) == "fold" else " for each tested subject"
    elif len(sweep.tasks) > 1:
        size += " for each task"
    yield f"In the study {study.name}, {sampler} {size}, and only its choice on validation data is reported."
    if ranges := study.settings.get("ranges"):
        yield f"It searched {listed((_range(study, name, **own) for name, own in ranges.items()), most=None)}."
    if factor:
        yield f"Successive halving kept 1 in {factor} configs at each rung, and trained them {factor} times as long."


def _range(study: Study, parameter: str, choice: list[Any] | None = None, **ends: list[float]) -> str:
    """Returns a searched parameter with its range, such as "lr (0.0001 to 0.01 on a log scale)"."""
    if choice:
        values = (Path(str(value)).name if parameter == "method" else value for value in choice)
        span = " or ".join(study.names.value(parameter, value) for value in values)
    else:
        ((kind, (low, high)),) = ends.items()
        span = f"{low:g} to {high:g}" + (" on a log scale" if kind == "log" else "")
    return f"{study.names.parameter(parameter)} ({span})"


def _analysis(trials: pd.DataFrame, sweep: Sweep) -> Iterator[str]:
    """Yields the sentences on the statistics, the hardware and the software versions."""
    yield (
        "Folds, seeds and sessions were averaged within each subject; we report the mean, the standard deviation"
        " (n − 1) and a 95% t interval over subjects, cut off at the metric's range."
    )
    if sweep.pools:
        yield f"On {listed(sweep.pools)}, where a subject had one label, predictions were also pooled over subjects."
    if any(not study.base.empty and study.base_labels != study.labels for study in sweep.studies):
        exact = trials.groupby("task")["subject"].nunique().max() <= EXACT_UP_TO
        patterns = "exact" if exact else f"{N_PATTERNS:,} sign patterns beyond {EXACT_UP_TO} subjects"
        yield (
            f"Each config was compared with the base config by a two-sided paired permutation test ({patterns}),"
            " with Holm's correction over the configs and tasks of its study."
        )
    yield from _say(trials, "device", "Models were trained on {}.")
    yield from _say(trials, "compute_dtype", "Matrix products were in {}.")
    versions = {f"{name} {number}" for text in _values(trials, "versions") for name, number in json.loads(text).items()}
    if versions:
        yield f"Software: {listed(sorted(versions), most=None)}."
