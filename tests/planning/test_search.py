import math
from pathlib import Path

import numpy as np
import pytest

from cate_sweep.planning.search import Searcher
from cate_sweep.space.studies import Search
from tests.support import TINY, plan_of, toy_space, toy_table, train

RANGES = {"lr": {"log": [1e-5, 1]}, "dropout": {"uniform": [0, 0.9]}, "d_hidden": {"integer": [2, 64]}}


def quality(values):
    return -abs(math.log10(values["lr"]) + 3) - 4 * abs(values["dropout"] - 0.2) - abs(values["d_hidden"] - 40) / 20


def play(search):
    searcher, asked = Searcher(search), []
    while searcher.candidates:
        asked.append(searcher.candidates)
        searcher.tell([quality(candidate.values) for candidate in asked[-1]])
    return asked, searcher.best


def test_tpe_beats_random_search_at_equal_budget():
    def best(kind):
        return np.array(
            [quality(play(Search(search=kind, ranges=RANGES, budget=64, seed=seed))[1].values) for seed in range(10)]
        )

    tpe, random = best("tpe"), best("random")
    assert tpe.mean() > random.mean() and (tpe > random).sum() >= 7


def test_halving_trains_the_best_longer():
    asked, winner = play(Search(search="tpe", ranges=RANGES, budget=11, per_round=9, halving=3))
    assert [(len(each), each[0].share) for each in asked] == [(9, 1 / 9), (3, 1 / 3), (1, 1), (2, 1)]
    assert [each.values for each in asked[1]] == sorted((each.values for each in asked[0]), key=quality)[:-4:-1]
    assert winner.values == max((each.values for each in asked[2] + asked[3]), key=quality)


def searched(folder, table, **keys):
    study = {"search": "tpe", "budget": 6, "per_round": 2, "ranges": {"lr": {"log": [1e-4, 0.1]}}}
    space = {"studies": {"s": study}, "params": TINY | {"variant": "no_pretrain", "validation": 0.25}} | keys
    plan, scores = plan_of(toy_space(folder, table, **space)), {}
    new = list(plan.trials.values())
    while new:
        scores |= {trial.id: train(trial.last).columns["validation_accuracy"] for trial in new}
        new = plan.advance(scores)
    return plan, scores


def suggestions(plan, subject):
    members = plan.stored().members.to_pandas()
    return members[members.subject == subject][["config", "chosen"]].values.tolist()


@pytest.mark.parametrize(
    ("tested", "keys"),
    [("clip > 4", {}), ("subject == 's1'", {"protocol": "leave-one-subject-out", "tasks": [{"target": "toy"}]})],
)
def test_test_labels_change_no_suggestion(tmp_path, tested, keys):
    table = toy_table(signal=0.5)
    swapped = table.assign(label=table.label.mask(table.eval(tested), table.label.map({"a": "b", "b": "a"})))
    plain, other = (searched(tmp_path / name, each, **keys)[0] for name, each in (("a", table), ("b", swapped)))
    assert suggestions(plain, "s1") == suggestions(other, "s1")
    assert [chosen for _, chosen in suggestions(plain, "s1")].count(True) == 1


def test_a_resumed_search_asks_only_for_what_is_missing(tmp_path):
    whole, scores = searched(tmp_path, toy_table())
    resumed, kept = plan_of(tmp_path / "space.yaml"), dict(list(scores.items())[:8])
    resumed.advance(kept)
    assert list(resumed.trials) == list(whole.trials)[:12] and resumed.is_searching
    resumed.advance(scores)
    assert resumed.stored() == whole.stored()


def test_a_search_goes_on_past_values_that_do_not_go_together(tmp_path, caplog):
    study = {"search": "random", "budget": 12, "per_round": 4, "ranges": {"width": {"integer": [2, 8]}}}
    example = (Path(__file__).parents[2] / "search_spaces" / "my_method.py").read_text()
    (tmp_path / "even.py").write_text(example.replace("nn.Linear(width,", "nn.Linear(width // 2 * 2,"))
    keys = {"method": "even.py:MyMethod", "params": {"validation": 0.25, "epochs": 1}, "studies": {"s": study}}
    plan, _ = searched(tmp_path, toy_table(), **keys)
    assert not plan.is_searching and "Left out width=" in caplog.text
    assert all(trial.config.method.width % 2 == 0 for trial in plan.trials.values())
