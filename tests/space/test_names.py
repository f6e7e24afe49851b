import pytest

from cate_sweep.cli.listing import list_parameters
from cate_sweep.errors import InputError
from cate_sweep.space import load_space
from cate_sweep.space.names import Names
from tests.support import cli, plan_of, toy_space

METHODS = ["eegnet", "more.py:Tangent", "a.py:Net", "b.py:Net"]


@pytest.mark.parametrize(
    ("given", "values", "name"),
    [
        ({}, {"method": "more.py:Tangent"}, "Tangent"),
        ({}, {"method": "a.py:Net", "lr": 0.01}, "Net in a.py, lr=0.01"),
        ({"models/a.py:Net": "Ours"}, {"method": "a.py:Net"}, "Ours"),
        ({"Tangent": "TS + LR"}, {"method": "more.py:Tangent"}, "TS + LR"),
        ({"method=eegnet": "EEGNet"}, {"method": "eegnet"}, "EEGNet"),
        ({"no_nerm": "w/o NERM"}, {"variant": "no_nerm", "lr": 0.01}, "w/o NERM, lr=0.01"),
        ({"lr": "Rate", "lr=1e-3": "Slow"}, {"lr": 0.01}, "Rate=0.01"),
        ({"lr": "Rate", "lr=1e-3": "Slow"}, {"lr": 0.001}, "Slow"),
        ({"lowpass=30, highpass=8": "Mu, beta"}, {"highpass": 8.0, "lowpass": 30.0, "lr": 1}, "Mu, beta, lr=1"),
        ({"channels=[C3, C4]": "Motor"}, {"channels": ["C3", "C4"]}, "Motor"),
    ],
)
def test_a_config_takes_its_most_specific_name(given, values, name):
    assert Names(given, METHODS).config(values) == name


def test_a_name_for_nothing_gets_a_hint(tmp_path, caplog):
    plan_of(toy_space(tmp_path, studies={"s": {"variant": ["full", "no_nerm"]}}, names={"nonerm": "A", "cate": "B"}))
    (warning,) = [message for message in caplog.messages if message.startswith("names")]
    assert "'nonerm' is not in this sweep. Did you mean 'no_nerm'" in warning


def test_numbers_and_switches_may_be_named_and_be_names(tmp_path):
    space = load_space(toy_space(tmp_path, names={16: "Narrow", True: "On", "eegnet": 2018, None: "Off"}))
    assert Names(space.names, []).config({"notch": None}) == "Off"
    assert Names(space.names, []).config({"lowpass": 16.0, "shuffle": True, "method": "eegnet"}) == "Narrow, On, 2018"


def test_an_accent_is_joined_to_its_letter(tmp_path):
    assert load_space(toy_space(tmp_path, names={"cate": "Mu\u0308ller"})).names == {"cate": "Müller"}


@pytest.mark.parametrize(
    "keys", [{"method": {"EEGNet": "eegnet"}}, {"studies": {"s": {"Without NERM": {"variant": "no_nerm"}}}}]
)
def test_other_ways_to_name_things_lead_to_names(tmp_path, keys):
    with pytest.raises(InputError, match="names: "):
        plan_of(toy_space(tmp_path, **keys))


def test_the_list_of_methods_parts_each_name_from_its_default():
    lines = [line.split() for line in list_parameters("jcfa").splitlines()]
    assert ["pretrain_contrast_weight", "0.2"] in lines


def test_no_name_steers_the_terminal(tmp_path):
    tasks = [{"source": "origin", "target": "toy", "name": "a\x1b[2J"}]
    done = cli("run", toy_space(tmp_path, tasks=tasks, names={"b\x1b[2J": "B"}), "--dry-run", cwd=tmp_path)
    assert "a\\x1b[2J" in done.stdout and "b\\x1b[2J" in done.stderr
