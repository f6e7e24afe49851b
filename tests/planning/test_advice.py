"""Whatever a refusal of a method, a protocol or a task advises, following it to the letter ends in a plan."""

import json
import re
from itertools import product

import pytest
import yaml

from cate_sweep import InputError
from cate_sweep.planning.plan import Plan
from cate_sweep.protocols import PROTOCOLS
from cate_sweep.space import load_space
from tests.support import toy_table

SEARCH = {"best": {"search": "random", "budget": 1, "ranges": {"batch_size": {"choice": [8]}}}}
METHODS = {
    "plain": {"method": "linear"},
    "source": {"method": "cate", "params": {"pretrain_epochs": 1}},
    "subjects": {"method": "mmd"},
    "either": {"method": "dann"},
    "source's labels": {"method": "dgcnn", "studies": {"where": {"train_on": ["target", "source"]}}},
    "test samples": {"method": "e2stn"},
    "several": {"method": ["linear", "mmd", "cate"]},
    "raw": {"method": "csp_lda"},
    "patience": {"method": "linear", "params": {"patience": 2}},
    "search": {"method": "mmd", "studies": SEARCH},
    "folds": {"method": "mmd", "params": {"folds": 2}},
    "calibration": {"method": "linear", "params": {"calibration_clips": 1}},
}
TASKS = {"alone": {}, "source": {"source": "origin"}, "sessions": {"train_sessions": [1], "test_sessions": [2]}}


def table(subjects, sessions=1, seed=0, second_class="clip % 2 == 0"):
    rows = toy_table(subjects, sessions, clips=12, windows=2, seed=seed)
    return rows.assign(label=rows.eval(second_class).map({False: "a", True: "b"}))


DATA = {
    "rich": lambda: table(4, sessions=2),
    "origin": lambda: table(2, sessions=2, seed=1),
    "one subject": lambda: table(1),
    "two subjects": lambda: table(2),
    "patients": lambda: table(6, second_class="subject > 's3'"),
    "two patients": lambda: table(2, second_class="subject == 's2'"),
    "blocks": lambda: table(2, second_class="clip > 6"),
    "one subject's blocks": lambda: table(1, second_class="clip > 6"),
    "no clips": lambda: table(1).drop(columns="clip"),
    "a class a session": lambda: table(3, sessions=2, second_class="session == 2"),
}
SHAPES = [*product(["alone", "source"], sorted(DATA.keys() - {"origin"})), *product(["sessions"], ["rich", "blocks"])]
ASKS_FOR_DATA = (
    "Add subjects|Record each class|If there were several|Add a 'clip' column|Test on more|Choose other sessions"
    "|only the other subjects|If other subjects have both|has no session|no subject has all"
)


def edited(document, protocol=None, methods=(), params=None, without=(), task=None, data=None):
    """Returns the search space after a user's edit."""
    document = json.loads(json.dumps(document))
    names = document["method"] if isinstance(document["method"], list) else [document["method"]]
    document["method"] = list(dict.fromkeys(dict(methods).get(name, name) for name in names))
    document["protocol"] = protocol or document["protocol"]
    document["params"] = document.get("params", {}) | (params or {})
    document["tasks"][0] |= task or {}
    document["datasets"]["toy"] |= data or {}
    for place, name in product(
        [document["params"], *document["tasks"], *document.get("studies", {}).values()], without
    ):
        place.pop(name, None)
    return document


def quoted(text):
    return re.findall(r"'(\w+)'", text)


def offered_changes(document, message):
    """Yields the search space after each change in a message's list."""
    for line in re.findall(r"\n  - (.*)", message):
        protocol, removed = re.search(r"set protocol: ([\w-]+)", line), re.search("remove .*", line)
        params = re.search("add (.*) to params", line)
        yield edited(
            document,
            protocol and protocol[1],
            re.findall(r"replace the method (\w+) with (\w+)", line),
            params and yaml.safe_load(params[1].replace(" and ", "\n")),
            quoted(removed[0]) if removed else (),
        )


def other_advice(document, message):
    """Yields the search space after each remedy in a message's first line. More data is taken to be at hand."""
    text = message.partition("\n")[0]
    for name, value in re.findall(r"[Aa]dd (\w+): (\S+) to params", text):
        yield edited(document, params={name: yaml.safe_load(value)})
    for rule in re.findall(r"clips: (\w+)", text):
        yield edited(document, data={"clips": rule})
    for names in re.findall(r"[Rr]emove ('\w+'(?: and '\w+')*)", text):
        yield edited(document, without=quoted(names))
    if names := re.search("takes no (.*) Remove (it|them)", text) or re.search("(.*) is no parameter.*[Rr]emove", text):
        yield edited(document, without=quoted(names[1]))
    if method := re.search(r"Choose a method .* such as (\w+)", text):
        yield document | {"method": method[1]}
    if "Add a second dataset" in text:
        yield edited(document, task={"source": "origin"})
    if re.search(ASKS_FOR_DATA, text):
        rich = {"features": document["datasets"]["origin"]["features"].replace("origin", "rich")}
        yield document | {"datasets": document["datasets"] | {"toy": rich}}


@pytest.fixture(scope="module")
def refusal(tmp_path_factory):
    """Gives a function that returns the message with which a search space is refused, or None."""
    known = {}

    def refusal(document):
        if (key := json.dumps(document, sort_keys=True)) not in known:
            try:
                known[key] = Plan(load_space(document), "float32") and None
            except InputError as error:
                known[key] = str(error)
        return known[key]

    return refusal


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    folder = tmp_path_factory.mktemp("advice")
    for name, make in DATA.items():
        make().to_csv(folder / name, index=False)

    def space(method, protocol, task, data):
        datasets = {"toy": {"features": str(folder / data)}, "origin": {"features": str(folder / "origin")}}
        tasks = [{"target": "toy"} | TASKS[task]]
        return {"name": "toy", "protocol": protocol, "datasets": datasets, "tasks": tasks} | METHODS[method]

    return space


def follow(document, refusal, seen=()):
    """Checks that a listed change is accepted at once, and that all other advice gets there without a circle."""
    if (message := refusal(document)) is None:
        return
    story = "\n\n".join([*seen, message, str(document)])
    assert message not in seen, story
    changes, remedies = list(offered_changes(document, message)), list(other_advice(document, message))
    assert changes or remedies, story
    for changed in changes:
        assert refusal(changed) is None, story
    for changed in remedies:
        follow(changed, refusal, (*seen, message))


@pytest.mark.parametrize(
    ("case", "offered"),
    [
        (("source", "cross-corpus", "alone", "one subject"), ["within-session; replace the method cate with linear"]),
        (("subjects", "within-session", "alone", "rich"), ["cross-subject", "leave-one-subject-out", "mmd with"]),
        (("subjects", "leave-one-subject-out", "alone", "one subject"), ["within-session; replace the method mmd"]),
        (("search", "leave-one-subject-out", "alone", "one subject"), []),
        (("patience", "leave-one-subject-out", "alone", "two subjects"), ["validation_split: clips"]),
        (("plain", "within-session", "alone", "two patients"), []),
    ],
)
def test_two_refusals_never_point_at_each_other(space, refusal, case, offered):
    lines = re.findall(r"\n  - (.*)", refusal(space(*case)))
    assert len(lines) == len(offered) and all(words in line for words, line in zip(offered, lines, strict=True))
    follow(space(*case), refusal)


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_all_advice_ends_in_a_plan(space, refusal, method):
    for protocol, (task, data) in product(PROTOCOLS, SHAPES):
        follow(space(method, protocol, task, data), refusal)
