"""Configs that place their windows differently are split alike, so that no search sees a test clip."""

from collections import defaultdict

import numpy as np
import pytest

from cate_sweep import InputError, export, run, summarize
from cate_sweep.planning.plan import Plan
from cate_sweep.space import load_space
from tests.data.files import noise, raw_of, write_fif

CUES = [(1 + 2 * place, label) for place, label in enumerate("abbababaabbaabababba")]  # in 41 s
RANGES = {
    "tmin": {"uniform": [-1.5, 0]},
    "tmax": {"uniform": [1, 3.5]},
    "window": {"choice": [0.5, 1]},
    "baseline": {"choice": [None, [-1.5, 0]]},
}
PROTOCOLS = {
    "folds": {"protocol": "within-session"},
    "last third": {"protocol": "cross-corpus", "tasks": [{"source": "other", "target": "mine"}]},
}


def space(folder, studies, cues=(*CUES, (15.6, "BAD_move", 0.2)), **keys):
    (data := folder / "my data").mkdir()
    write_fif(data / "1_raw.fif", raw_of(noise(times=4100), annotations=cues))
    (data / "r.csv").write_text("file,subject\n1_raw.fif,1")
    dataset = {"recordings": str(data / "r.csv"), "events": ["a", "b"], "clip": [0, 1], "window": 0.5}
    return {
        "name": "a",
        "protocol": "within-session",
        "method": "linear",
        "compute_dtype": "float32",
        "datasets": {"mine": dataset, "other": dataset},
        "tasks": [{"target": "mine"}],
        "params": {"validation": 0.25, "epochs": 1},
        "studies": studies,
    } | keys


def search(ranges):
    return {"s": {"search": "random", "budget": 8, "ranges": ranges}}


def hundredths(trial, rows):
    """The samples that these rows' clips cover, worked out from the cues and not from the corpus's own times."""
    timing = trial.config.preprocessing
    tmin, tmax = timing.tmin or 0, timing.tmax or 1
    tmax -= (tmax - tmin) % (timing.window or 0.5)
    onsets = [CUES[clip - 1][0] for clip in set(trial.split.view.corpus.clip[rows])]
    return {at for onset in onsets for at in range(round((onset + tmin) * 100) + 3, round((onset + tmax) * 100) - 3)}


@pytest.mark.parametrize(("name", "protocol"), [*((name, "folds") for name in RANGES), ("tmax", "last third")])
def test_no_candidate_of_a_search_sees_what_another_is_tested_on(tmp_path, name, protocol):
    plan = Plan(load_space(space(tmp_path, search({name: RANGES[name]}), **PROTOCOLS[protocol])), "float32")
    by_fold = defaultdict(list)
    for trial in plan.trials.values():
        by_fold[trial.split.fold].append(trial)
    for trials in by_fold.values():
        assert len(trials) == (8 if "uniform" in RANGES[name] else 2)
        assert len({frozenset(each.split.view.corpus.clip[each.split.test]) for each in trials}) == 1
        seen = [hundredths(each, np.concatenate(each.split.parts[:2])) for each in trials]
        assert set().union(*seen).isdisjoint(set().union(*(hundredths(each, each.split.test) for each in trials)))


def test_a_grid_tests_its_configs_on_the_same_clips_and_says_so_without_folders(tmp_path):
    results = run(space(tmp_path, {"g": {"tmax": [1, 2.5]}}, params={"folds": 2, "epochs": 1}), out=tmp_path / "out")
    rows = results.predictions().merge(results.trials()[["trial_id", "tmax", "fold"]])
    clips = rows.groupby(["fold", "tmax"])["clip"].agg(set).unstack()
    assert clips[1].tolist() == clips[2.5].tolist() and set().union(*clips[1]) == set(range(1, 20))
    notes = summarize(results).caveats()
    assert "only the 19 clips" in notes and "g: 1_raw.fif: left out 1 of 20 clips" in notes
    assert tmp_path.name not in notes
    assert export(results, tmp_path / "model.safetensors", config="tmax=1", fold=2).exists()


def test_a_search_may_not_move_the_cut_in_a_single_clip(tmp_path):
    document = space(tmp_path, search({"tmax": {"uniform": [15, 19]}}), [(1, "a"), (21, "b")])
    document["params"] |= {"allow_cut_in_recording": True, "tmax": 19}
    with pytest.raises(InputError, match="only clip is cut"):
        Plan(load_space(document), "float32")


def test_a_search_may_not_choose_which_clips_to_drop():
    document = {"name": "a", "protocol": "within-session", "method": "linear", "tasks": [{"target": "bci-iv-2a"}]}
    with pytest.raises(InputError, match="'drop_flagged' changes the labels or the clips"):
        Plan(load_space(document | {"studies": search({"drop_flagged": {"choice": [False, True]}})}), "float32")
