"""Decides which figures each study gets, and saves them."""

from collections.abc import Iterator
from pathlib import Path

from cate_sweep.report.figures import canvas, models, scores, search
from cate_sweep.report.figures.canvas import Drawing, Saved
from cate_sweep.report.summary import Summary
from cate_sweep.report.sweep import Study, Sweep
from cate_sweep.report.wording import CUT_WARNING, SIMULATED
from cate_sweep.store import Results


def draw_all(results: Results, summary: Summary, folder: Path) -> list[list[Saved]]:
    """Saves each study's figures into the folder, in place of an earlier report's, and returns them by study."""
    sweep = summary.sweep
    # Confusion matrices and t-SNE compare variants; along a swept number they would all look alike.
    featured = [study.name for study in sweep.studies if _has_variants(study)] or [sweep.studies[0].name]
    with canvas.style():
        saved = [
            [
                canvas.save(drawing, folder, f"{number:02}-{study.name}", _warnings(sweep, study))
                for drawing in _draw(results, summary, study, study.name in featured)
            ]
            for number, study in enumerate(sweep.studies, start=1)
        ]
    canvas.remove_others(folder, {figure.name for figures in saved for figure in figures})
    return saved


def _warnings(sweep: Sweep, study: Study) -> list[str]:
    """Returns what must stand in every figure of a study, since a figure is often shown without its caption."""
    applies = {SIMULATED: sweep.simulated, CUT_WARNING: study.trials["cut_in_recording"].any()}
    return [warning for warning in applies if applies[warning]]


def _has_variants(study: Study) -> bool:
    """Returns whether a study is a grid that sweeps names, such as methods, and not only numbers."""
    return study.search is None and not all(map(study.is_numeric, study.parameters))


def _draw(results: Results, summary: Summary, study: Study, featured: bool) -> Iterator[Drawing]:
    """Yields a study's figures. Only a `featured` study or a search gets confusion matrices and t-SNE maps."""
    if study.search is not None:
        yield from search.importance(study)
        yield from search.validation_scores(study)
    if not study.trials["accuracy"].count():
        return
    comparison = summary.comparisons[study.name][0]
    if comparison.cells["mean"].count():  # a metric may be undefined on every test set
        yield from scores.effects(study, comparison)
        if study.search is None:
            yield from scores.curves(study, comparison)
            yield from scores.heat_maps(study, comparison)
    yield from models.learning_curves(results, study)
    if featured or study.search is not None:
        labels = study.labels if _has_variants(study) else study.base_labels or study.labels[:1]
        yield from models.confusions(results, summary.sweep, study, labels)
        yield from models.embeddings(results, summary.sweep, study, labels)
