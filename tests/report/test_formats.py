import io
import re
import shutil
import subprocess
from html import escape, unescape

import pandas as pd
import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len

from cate_sweep.errors import InputError
from cate_sweep.report import summarize
from cate_sweep.space.published import Published
from cate_sweep.store.format import METRICS
from tests.report.sweeps import ABLATION, AWKWARD, SIX_TASKS, made_up

NUMBER = re.compile(r"[+-]?\d+\.\d+(?: ± \d+\.\d+)?")


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    paper = Published(source="[b]A & B", study="=1+1", scores={"*theirs*": {"<script>": 0.5}})
    studies = {"=1+1": {"variant": ["full", *AWKWARD, "Müller", "脑电", "\x1b[2J\n"]}}
    sweep = made_up(studies, AWKWARD[:4], name="<script>", published=[paper])
    return summarize(sweep.write(tmp_path_factory.mktemp("awkward")))


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    grid = {"lr": [0.000123456789, 0.0005], "noise_cap": [0.01, 0.05], "fusion_ratio": [0.25, 0.5]}
    sweep = made_up(ABLATION | {"grid": grid}, SIX_TASKS, n_subjects=12)
    sweep.trials = sweep.trials.sample(frac=0.98, random_state=0)
    return sweep.write(tmp_path_factory.mktemp("wide"))


@pytest.mark.parametrize("metrics", [["accuracy"], METRICS[:5]])
@pytest.mark.parametrize(("detail", "decimals"), [(False, 1), (True, 2)])
def test_any_terminal_gets_every_number_whole(wide, metrics, detail, decimals):
    summary = summarize(wide, metrics, study="grid", detail=detail)
    numbers = set(NUMBER.findall(summary.render("markdown")))
    rows = summary.frame.itertuples()
    assert {f"{100 * row.mean:.{decimals}f} ± {100 * row.sd:.{decimals}f}" for row in rows} <= numbers
    for width in 60, 80, 200:
        text = summary.render("table", width)
        assert max(map(cell_len, text.splitlines())) <= width
        assert set(NUMBER.findall(re.sub(" ?± ?", " ± ", text))) == numbers


def test_names_stay_text_in_a_terminal(awkward):
    text = awkward.render()
    assert all(name in text for name in AWKWARD) and "\x1b" not in text + awkward.render("csv")
    assert max(map(cell_len, text.splitlines())) <= 80


def test_names_stay_text_in_markdown(awkward):
    html = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(awkward.render("markdown"))
    cells = re.findall(r"<td[^>]*>([^<]*)</td>", html)
    assert {*AWKWARD, "*theirs*"} <= set(map(unescape, cells)) and "<script>" not in html


def test_names_stay_text_in_a_notebook(awkward):
    html = awkward._repr_html_()
    assert all(escape(name, quote=False) in html for name in AWKWARD) and "<script>" not in html


def test_csv_is_the_frame_with_formulas_disarmed(awkward):
    table = pd.read_csv(io.StringIO(awkward.render("csv")))
    assert " ".join(table.columns[:10]) == "study config task n_subjects mean sd ci_low ci_high delta p_holm"
    assert set(table["study"]) == {"'=1+1"} and list(table["task"].unique()) == ["<script>", "a_b%&", "[red]", "'=1+1"]
    pd.testing.assert_frame_equal(table.loc[:, "n_subjects":"p_holm"], awkward.frame.loc[:, "n_subjects":"p_holm"])


def test_an_unknown_format_is_explained(awkward):
    with pytest.raises(InputError, match="Did you mean 'latex'"):
        awkward.render("tex")


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex and pdftotext")
@pytest.mark.parametrize("columns", ["onecolumn", "twocolumn"])
def test_latex_fits_an_article_and_keeps_names(awkward, wide, tmp_path, columns):
    summaries = awkward, summarize(wide), summarize(wide, METRICS[:2], "grid", detail=True)
    body = "\\clearpage".join(
        each.render("latex") for each in (*summaries, summarize(wide, study="grid", by="subject"))
    )
    source = (
        f"\\documentclass[{columns}]{{article}}\\usepackage{{booktabs}}\\begin{{document}}\n{body}\\end{{document}}"
    )
    (tmp_path / "paper.tex").write_text(source, encoding="utf-8")
    run = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, input=b"")
    assert run.returncode == 0, run.stdout[-2000:]
    assert b"Float too large" not in run.stdout and b"Overfull" not in run.stdout
    text = subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], cwd=tmp_path, encoding="utf-8")
    assert all(name in text for name in ("<script>", "b%&", "[red]", "=1+1", "*theirs*", "U+8111"))
