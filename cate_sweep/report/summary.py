"""A sweep's results as numbers and as tables."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from os.path import commonpath
from pathlib import Path
from typing import Any

import pandas as pd

from cate_sweep.errors import InputError, suggest
from cate_sweep.report.chosen import Choice, choices
from cate_sweep.report.comparison import compare
from cate_sweep.report.document import Document, Section
from cate_sweep.report.folders import Folder, join_folders
from cate_sweep.report.formats import csv, html, latex, markdown, terminal
from cate_sweep.report.notes import study_notes
from cate_sweep.report.subjects import subject_scores
from cate_sweep.report.sweep import Sweep
from cate_sweep.report.tables import study_tables
from cate_sweep.report.wording import SIMULATED, printable
from cate_sweep.store import Results
from cate_sweep.store.format import METRICS

FORMATS = ("table", "markdown", "latex", "html", "csv", "yaml")

Source = Results | str | Path


class Summary:
    """A sweep's statistics, as `summarize` returns them. It prints as tables, also in a notebook.

    Attributes:
        frame: The numbers, as the rows of the CSV format.
        notes: All the sentences on each study, of which the short tables show those that matter most.
        chosen: The search spaces that run what the searches chose.
    """

    def __init__(self, sweep: Sweep, metrics: Sequence[str], detail: bool = False, by_subject: bool = False) -> None:
        self.sweep, self._detail, self._by_subject = sweep, detail, by_subject
        self.comparisons = {
            study.name: [compare(sweep, study, metric) for metric in metrics] for study in sweep.studies
        }

    @cached_property
    def frame(self) -> pd.DataFrame:
        """A row per (study, config, task) and metric, or for each subject of those, with scores from 0 to 1."""
        frames = [
            (subject_scores(study, each) if self._by_subject else each.cells.reset_index()).assign(study=study.name)
            for study in self.sweep.studies
            for each in self.comparisons[study.name]
        ]
        frame, first = pd.concat(frames, ignore_index=True), ["study", "config", "task"]
        return frame[[*first, *frame.columns.drop(first)]]

    @cached_property
    def notes(self) -> dict[str, list[str]]:
        """By study, what a reader must know before trusting its numbers."""
        return self._notes(detail=True)

    @property
    def chosen(self) -> list[dict[str, Any]]:
        """For each finished search and task, a search space for `run` with only the config chosen on validation."""
        return [choice.space for choice in self._choices()]

    @cached_property
    def document(self) -> Document:
        """The tables and notes as text. Notes that hold for every study are gathered at the end."""
        notes = self._notes(self._detail)
        first, *others = notes.values()
        common = [note for note in first if others and all(note in own for own in others)]
        sections = [
            Section(
                f"Study: {study.name}",
                study_tables(self.sweep, study, self.comparisons[study.name], self._detail, self._by_subject),
                [note for note in notes[study.name] if note not in common],
                [choice.as_yaml() for choice in choices(self.sweep, study)],
            )
            for study in self.sweep.studies
        ]
        manifest = self.sweep.manifest
        warning = f": {SIMULATED}, which says nothing about real EEG" if self.sweep.simulated else ""
        return Document(f"{manifest.name} ({manifest.protocol}){warning}", sections, common, self.sweep.simulated)

    def render(self, format: str = "table", width: int = 80) -> str:
        """Returns the summary as text. Raises an InputError for an unknown format.

        Args:
            format: "table", "markdown", "latex", "html", "csv", or "yaml" for only the configs that searches chose.
            width: The most characters in a line of the "table" format.
        """
        match format:
            case "table":
                return terminal.render(self.document, width)
            case "markdown":
                return markdown.render(self.document)
            case "latex":
                return latex.render(self.document)
            case "html":
                return html.render("page.html", document=self.document)
            case "csv":
                return csv.render(self.frame)
            case "yaml":
                return self._chosen_as_yaml()
        raise InputError(f"There is no format '{format}'. {suggest(format, FORMATS)}")

    def caveats(self) -> str:
        """Returns the notes alone, one on each line, each after its study's name."""
        return "".join(printable(f"{study}: {note}") + "\n" for study, notes in self.notes.items() for note in notes)

    def _notes(self, detail: bool) -> dict[str, list[str]]:
        return {
            study.name: list(dict.fromkeys(study_notes(self.sweep, study, self.comparisons[study.name], detail)))
            for study in self.sweep.studies
        }

    def _choices(self) -> list[Choice]:
        return [choice for study in self.sweep.studies for choice in choices(self.sweep, study)]

    def _chosen_as_yaml(self) -> str:
        """Returns a YAML document for each choice. Raises an InputError if there is none."""
        if found := self._choices():
            return "---\n".join(choice.as_yaml() for choice in found)
        if any(study.search is not None for study in self.sweep.studies):
            raise InputError(f"{self.sweep.manifest.name} has stored no choice yet. Run the sweep again to finish it.")
        raise InputError(
            "Only a search chooses a config, on validation data; the best row of a grid is picked on test scores."
            " Name one folder whose study has 'search' and 'ranges'."
        )

    def __repr__(self) -> str:
        return self.render()

    def _repr_html_(self) -> str:
        return html.render("notebook.html", document=self.document)


def summarize(
    results: Source | Sequence[Source],
    metrics: str | Sequence[str] = ("accuracy",),
    study: str | None = None,
    *,
    detail: bool = False,
    by: str | None = None,
) -> Summary:
    """Computes each config's mean, interval and paired test over subjects.

    Returns a `Summary`. Raises an InputError for an unknown metric or study, or for sweeps whose scores do not pair.

    Args:
        results: The sweep or its folder, which may still be running. Several are compared with the first.
        metrics: One metric's name, or several.
        study: The one study to summarize. By default, all.
        detail: Whether to show the tables of intervals, p-values and trials too, and every note.
        by: "subject" gives each subject a row.

    Example:
        summary = summarize(Results("results/ablation"), ["accuracy", "f1"])
        print(summary.render("latex"))
    """
    metrics = list(dict.fromkeys([metrics] if isinstance(metrics, str) else metrics))
    for metric in metrics or [""]:
        if metric not in METRICS:
            raise InputError(f"There is no metric '{metric}' to summarize. {suggest(metric, METRICS)}")
    if by not in (None, "subject"):
        raise InputError(f"There is no table by '{by}'. {suggest(by, ['subject'])}")
    sources = [results] if isinstance(results, Source) else results
    opened = [each if isinstance(each, Results) else Results(each) for each in sources]
    if not opened:
        raise InputError("There is nothing to summarize. Name a sweep's folder.")
    paths = [each.folder.resolve() for each in opened]
    if len(set(paths)) < len(paths):
        raise InputError("A sweep's folder is named twice. Name each once.")
    if len(opened) == 1:
        return Summary(_load(opened[0], study), metrics, detail, by == "subject")
    names = [path.name for path in paths]
    if len(set(names)) < len(names):
        common = commonpath([path.parent for path in paths])
        names = [str(path.relative_to(common)) for path in paths]
    folders = [Folder(name, each, _load(each, study)) for name, each in zip(names, opened, strict=True)]
    return Summary(join_folders(folders), metrics, detail, by == "subject")


def _load(results: Results, study: str | None) -> Sweep:
    """Reads a sweep with all its studies, or with only one. Raises an InputError if it has no such study."""
    names = [each.name for each in results.plan.manifest.studies]
    if study is not None and study not in names:
        raise InputError(f"{results.folder} has no study '{study}'. {suggest(study, names)}")
    sweep = Sweep.load(results)
    return replace(sweep, studies=[each for each in sweep.studies if study in (None, each.name)])
