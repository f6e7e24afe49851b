import base64
import re
from html import unescape
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from cate_sweep import metrics
from cate_sweep.report import summarize, write_report
from cate_sweep.report.figures import models, scores, search
from cate_sweep.report.paragraph import methods_paragraph
from tests.report.sweeps import AWKWARD, CLASSES, made_up

GRID = {"grid": {"lr": [0.01, 0.0001, 0.0005], "variant": ["no_nerm", "full"]}}
SEARCH = {"tune": {"lr": [1e-4, 1e-3, 1e-2, 1e-1], "mask_prob": [0.1, 0.2, 0.3], "variant": ["full", "no_nerm"]}}


def first_study(sweep, folder):
    results = sweep.write(folder)
    summary = summarize(results)
    study = summary.sweep.studies[0]
    return results, summary.sweep, study, summary.comparisons[study.name][0]


def words(svg):
    return {element.text for element in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")}


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    studies = {"../<b>": {"lr": [0.0005, 0.01], "variant": ["full", AWKWARD[4]]}}
    sweep = made_up(studies, AWKWARD[:1], 4, classes=[*AWKWARD[4:6], "\x07"], name="<script>", simulated=True)
    folder = tmp_path_factory.mktemp("awkward") / "sweep"
    (folder / "report-figures").mkdir(parents=True)
    for name in "01-old-effects.svg", "mine.svg":
        (folder / "report-figures" / name).touch()
    return write_report(sweep.with_details(n_test=9).write(folder, merge=True))


def test_the_report_needs_no_other_file_and_runs_nothing(awkward):
    page = awkward.read_text(encoding="utf-8")
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert not re.search(r"<script|<b>|url\(|@import", page)
    assert "<script>" in unescape(page) and "We evaluated cate" in page


def test_every_figure_is_also_a_file_and_says_simulated(awkward):
    folder = awkward.parent / "report-figures"
    kinds = ["effects", "curve-1-lr", "heat-map-1", "learning-curves", "confusion", "tsne"]
    expected = {f"01-b-{kind}.{extension}" for kind in kinds for extension in ("svg", "pdf")}
    assert {path.name for path in folder.iterdir()} == expected | {"mine.svg"}
    embedded = map(base64.b64decode, re.findall(r'base64,([^"]*)"', awkward.read_text(encoding="utf-8")))
    for kind, svg in zip(kinds, embedded, strict=True):
        assert svg == (folder / f"01-b-{kind}.svg").read_bytes() and "SIMULATED DATA" in words(svg)
        assert (folder / f"01-b-{kind}.pdf").read_bytes().startswith(b"%PDF")
    assert {"<script>", *AWKWARD[4:6]} <= words((folder / "01-b-tsne.svg").read_bytes())


@pytest.mark.parametrize("state", ["empty", "diverged", "one trial", "no details"])
def test_a_sweep_with_little_to_show_still_gets_a_report(tmp_path, state):
    sweep = made_up({"grid": {"lr": [0.0005, 0.01]}} if state == "no details" else GRID | SEARCH, ["a->b", "b->a"], 2)
    if state != "no details":
        sweep.trials = sweep.trials[: int(state != "empty")].assign(status="diverged" if state == "diverged" else "ok")
        sweep.as_search("tune", finished=False).with_details(n_test=9)
    page = write_report(sweep.write(tmp_path)).read_text(encoding="utf-8")
    assert ("<img" in page) == (state in ("one trial", "no details")) and "<table" in page


def test_effects_plot_each_subjects_difference(tmp_path):
    sweep = made_up()
    *_, study, comparison = first_study(sweep, tmp_path)
    (axes,) = next(scores.effects(study, comparison)).figure.axes
    table = 100 * sweep.trials.pivot(index="subject", columns="variant", values="accuracy")
    points, _, means = axes.collections
    for row, tick in enumerate(axes.get_yticklabels()):
        expected = table[tick.get_text()] - table["full"]
        assert sorted(x for x, y in points.get_offsets() if round(y) == row) == pytest.approx(sorted(expected))
        assert list(means.get_offsets()[row]) == pytest.approx([expected.mean(), row])
    assert row == 2


def test_curves_and_heat_maps_put_each_mean_at_its_values(tmp_path):
    sweep = made_up(GRID)
    *_, study, comparison = first_study(sweep, tmp_path)
    means = 100 * sweep.trials.pivot_table("accuracy", "lr", "variant")

    figure = next(scores.curves(study, comparison)).figure
    *lines, chance = figure.axes[0].lines
    assert len(lines) == 2 and chance.get_ydata() == pytest.approx([100 / 3] * 2)
    for line, name in zip(lines, figure.legends[0].get_texts(), strict=True):
        expected = means[name.get_text().removeprefix("variant=")]
        assert line.get_xydata() == pytest.approx(expected.reset_index().to_numpy())

    axes = next(scores.heat_maps(study, comparison)).figure.axes[0]
    rows, columns = ([tick.get_text() for tick in ticks] for ticks in (axes.get_yticklabels(), axes.get_xticklabels()))
    assert axes.collections[0].get_array().data == pytest.approx(means.loc[map(float, rows), columns].to_numpy())


def test_confusion_rows_are_true_classes(tmp_path):
    sweep = made_up({"base": {}}).with_details()
    results, loaded, study, _ = first_study(sweep, tmp_path)
    (axes,) = next(models.confusions(results, loaded, study, ["base"])).figure.axes
    predictions = sweep.details["predictions"]
    expected = 100 * pd.crosstab(predictions["label"], predictions["predicted"], normalize="index")
    assert axes.collections[0].get_array().data == pytest.approx(expected.loc[CLASSES, CLASSES].to_numpy())


def test_learning_curves_leave_out_diverged_trials(tmp_path):
    sweep = made_up({"base": {}})
    sweep.trials.loc[0, "status"] = "diverged"
    epochs = sweep.with_details().details["epochs"]
    results, _, study, _ = first_study(sweep, tmp_path)
    curves = {axes.get_title(): axes.lines[0] for axes in next(models.learning_curves(results, study)).figure.axes}
    assert list(curves) == ["pretrain: loss", "finetune: loss", "finetune: training accuracy (%)"]
    kept = epochs[(epochs["trial_id"] != sweep.trials["trial_id"][0]) & (epochs["stage"] == "finetune")]
    assert curves["finetune: loss"].get_ydata() == pytest.approx(kept.groupby("epoch")["loss"].mean().to_numpy())


def test_a_collapsed_model_still_has_a_map(tmp_path):
    sweep = made_up({"base": {}}).with_details(n_test=9)
    sweep.details["embeddings"]["embedding"] = [np.ones(4)] * 9
    results, loaded, study, _ = first_study(sweep, tmp_path)
    (axes,) = next(models.embeddings(results, loaded, study, ["base"])).figure.axes
    assert [line.get_xydata().tolist() for line in axes.lines] == [[[0, 0]] * 3] * 3


def test_importance_follows_validation_and_not_test_scores(tmp_path):
    sweep = made_up(SEARCH)
    sweep.trials["validation_accuracy"] += 0.05 * np.log10(sweep.trials["lr"])
    sweep.trials["accuracy"] += sweep.trials["mask_prob"] - 0.2
    # As in a search per subject, no config has every subject.
    sweep.trials = sweep.trials.sample(frac=0.4, random_state=0)
    *_, study, _ = first_study(sweep.as_search("tune", finished=False), tmp_path)
    (axes,) = next(search.importance(study)).figure.axes
    shares = {tick.get_text(): bar.get_width() for tick, bar in zip(axes.get_yticklabels(), axes.patches, strict=True)}
    assert shares["lr"] > 85 and sum(shares.values()) == pytest.approx(100)
    assert [axes.get_title() for axes in next(search.validation_scores(study)).figure.axes] == list(SEARCH["tune"])


def test_the_methods_paragraph_says_what_the_trials_recorded(tmp_path):
    sweep = made_up(tasks=["b"], n_subjects=20, sessions=(None,), seeds=(0, 1), protocol="leave-one-subject-out")
    sweep.trials = sweep.trials.drop(columns="split").assign(
        scaling="minmax", scaling_fit="recording", validation=0.2, validation_split="subjects", sample="clip"
    )
    sweep.trials.loc[0, ["status", "epoch_selection"]] = "diverged", "validation"
    results, loaded, *_ = first_study(sweep, tmp_path)
    text = methods_paragraph(results, loaded)
    for fact in (
        "b (20 test subjects; negative, neutral, positive)",
        "160 planned trials (seeds 0 and 1), 159 gave scores and 1 diverged",
        "min-max scaled",
        "includes the test data",
        "20% of the training subjects",
        "Depending on the trial, the scores come from (1) the last epoch or (2) the epoch with the best validation",
        "32,768 sign patterns",
        "torch 2.13.0",
    ):
        assert fact in text
    assert "last third" not in text and "simulated" not in text


def test_a_calibrated_score_is_not_said_to_come_from_the_best_validation_epoch(tmp_path):
    sweep = made_up({"curve": {"calibration_clips": [1, 2, 4]}}, ["b"], protocol="leave-one-subject-out")
    sweep.trials["epoch_selection"] = "validation"
    results, loaded, *_ = first_study(sweep, tmp_path)
    text, truth = methods_paragraph(results, loaded), "The scores come from the last epoch of calibration, which began"
    assert truth in text and "first 1, 2 or 4 clips" in text
    assert any(note.startswith(truth) for note in summarize(results, detail=True).notes["curve"])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_config_that_guesses_one_class_is_told_from_one_that_guesses_at_random(tmp_path, n_classes):
    sweep, y = made_up(classes=CLASSES[:n_classes]), np.repeat(range(n_classes), [12, 6, 6][:n_classes])
    unrelated = np.arange(len(y)) % n_classes  # whose kappa is exactly 0 too
    for variant, guesses in {"full": y, "no_nerm": 0 * y, "no_wtrm": unrelated, "no_pretrain": 0 * y + 1}.items():
        found = metrics.scores(y, np.eye(n_classes)[guesses])
        for name in "accuracy", "balanced_accuracy", "precision", "kappa":
            sweep.trials.loc[sweep.trials["variant"] == variant, name] = found[name]
    (note,) = (note for note in summarize(sweep.write(tmp_path)).notes["components"] if "same class" in note)
    assert "(variant=no_nerm and variant=no_pretrain)" in note
