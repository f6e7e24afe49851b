"""A sweep's results as numbers and as tables."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import pandas as pd

from cate_sweep.errors import InputError, suggest
from cate_sweep.report.comparison import compare
from cate_sweep.report.document import Document, Section
from cate_sweep.report.formats import csv, html, latex, markdown, terminal
from cate_sweep.report.notes import study_notes
from cate_sweep.report.sweep import Sweep
from cate_sweep.report.tables import study_tables
from cate_sweep.report.wording import SIMULATED, printable
from cate_sweep.store import Results
from cate_sweep.store.format import METRICS

FORMATS = ("table", "markdown", "latex", "csv")


class Summary:
    """A sweep's statistics, as `summarize` returns them. It prints as tables, also in a notebook.

    Attributes:
        frame: The numbers, as the rows of the CSV format.
        notes: The sentences under each study's tables.
    """

    def __init__(self, sweep: Sweep, metrics: Sequence[str]) -> None:
        self.sweep = sweep
        self.comparisons = {
            study.name: [compare(sweep, study, metric) for metric in metrics] for study in sweep.studies
        }

    @cached_property
    def frame(self) -> pd.DataFrame:
        """A row per (study, config, task) and metric, with scores from 0 to 1."""
        studies = {name: pd.concat(each.cells for each in metrics) for name, metrics in self.comparisons.items()}
        return pd.concat(studies, names=["study"]).reorder_levels(["study", "config", "task"]).reset_index()

    @cached_property
    def notes(self) -> dict[str, list[str]]:
        """By study, what a reader must know before trusting its numbers."""
        return {
            study.name: list(dict.fromkeys(study_notes(self.sweep, study, self.comparisons[study.name])))
            for study in self.sweep.studies
        }

    @cached_property
    def document(self) -> Document:
        """The tables and notes as text. Notes that hold for every study are gathered at the end."""
        first, *others = self.notes.values()
        common = [note for note in first if others and all(note in notes for notes in others)]
        sections = [
            Section(
                f"Study: {study.name}",
                study_tables(self.sweep, study, self.comparisons[study.name]),
                [note for note in self.notes[study.name] if note not in common],
            )
            for study in self.sweep.studies
        ]
        manifest = self.sweep.manifest
        warning = f": {SIMULATED}, which says nothing about real EEG" if self.sweep.simulated else ""
        return Document(f"{manifest.name} ({manifest.protocol}){warning}", sections, common)

    def render(self, format: str = "table", width: int = 80) -> str:
        """Returns the summary as text. Raises an InputError for an unknown format.

        Args:
            format: "table", "markdown", "latex" or "csv".
            width: The most characters in a line of the "table" format.
        """
        match format:
            case "table":
                return terminal.render(self.document, width)
            case "markdown":
                return markdown.render(self.document)
            case "latex":
                return latex.render(self.document)
            case "csv":
                return csv.render(self.frame)
        raise InputError(f"There is no format '{format}'. {suggest(format, FORMATS)}")

    def caveats(self) -> str:
        """Returns the notes alone, one on each line, each after its study's name."""
        return "".join(printable(f"{study}: {note}") + "\n" for study, notes in self.notes.items() for note in notes)

    def __repr__(self) -> str:
        return self.render()

    def _repr_html_(self) -> str:
        return html.render("notebook.html", document=self.document)


def summarize(results: Results, metrics: str | Sequence[str] = ("accuracy",), study: str | None = None) -> Summary:
    """Computes each config's mean, interval and paired test over subjects.

    Returns a `Summary`. Raises an InputError for an unknown metric or study.

    Args:
        results: The sweep, which may still be running.
        metrics: One metric's name, or several.
        study: The one study to summarize. By default, all.

    Example:
        summary = summarize(Results("results/ablation"), ["accuracy", "f1"])
        print(summary.render("latex"))
    """
    metrics = list(dict.fromkeys([metrics] if isinstance(metrics, str) else metrics))
    for metric in metrics or [""]:
        if metric not in METRICS:
            raise InputError(f"There is no metric '{metric}' to summarize. {suggest(metric, METRICS)}")
    names = [each.name for each in results.plan.manifest.studies]
    if study is not None and study not in names:
        raise InputError(f"{results.folder} has no study '{study}'. {suggest(study, names)}")
    sweep = Sweep.load(results)
    return Summary(replace(sweep, studies=[each for each in sweep.studies if study in (None, each.name)]), metrics)
