"""A user's plain `nn.Module` as a method: from a file, a package or Python, through to an exported model."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from torch import nn

from cate_sweep import InputError, Results, dry_run, export, predict, run
from cate_sweep.engine.pack import Options
from cate_sweep.execution.local import train_locally
from cate_sweep.methods import find_method
from cate_sweep.planning.plan import Plan
from cate_sweep.space import load_space
from tests.support import cli, train

ZOO = Path(__file__).with_name("zoo.py")
PARAMS = {"epochs": 6, "batch_size": 8, "lr": 0.02}


def clips(n_times=20, seed=0):
    """Two sessions in which the class is the sign of a bump on the first channel."""
    y = np.arange(48) % 2
    x = np.random.default_rng(seed).normal(0, 5, (48, 3, n_times))
    x[:, 0, -n_times // 4 :] += 40 * (2 * y[:, None] - 1)
    return {"x": x, "y": y, "subject": np.ones(48, int), "session": 1 + np.arange(48) // 24}


@pytest.fixture
def space(tmp_path):
    def make(method, n_times=20, sfreq=20.0, ch_names=("C3", "Cz", "C4"), **params):
        np.savez(path := tmp_path / f"{sfreq}{ch_names[0]}.npz", **clips(n_times), sfreq=sfreq, ch_names=ch_names)
        return {
            "name": "own",
            "protocol": "cross-session",
            "datasets": {"mine": {"arrays": str(path)}},
            "tasks": [{"target": "mine", "train_sessions": [1], "test_sessions": [2]}],
            "method": method,
            "compute_dtype": "float32",
            "params": PARAMS | params,
        }

    return make


def trial_of(space):
    (trial,) = Plan(load_space(space), "float32").trials.values()
    return trial


def through_the_command(space, folder):
    (folder / "space.yaml").write_text(yaml.safe_dump(space))
    done = cli("run", folder / "space.yaml", "--out", folder / "out")
    assert done.returncode == 0, done.stderr
    return Results(folder / "out").trials().set_index("method"), done.stderr


def test_every_kind_of_module_trains_through_the_command_and_is_exported(space, tmp_path):
    names = ["Lstm", "Gru", "Transformer", "MaxNorm", "channel_dropout", "OnlyForward"]
    trials, said = through_the_command(
        space([f"{ZOO}:{name}" for name in names], dropout=0.1) | {"seeds": [0, 1]}, tmp_path
    )
    assert set(trials.index) == {f"zoo.py:{name}" for name in names} and trials.accuracy.min() > 0.85
    assert [said.count(f"{name} takes the plain step") for name in names] == [1, 1, 1, 1, 1, 0]
    assert said.count("OnlyForward passed the stacking check") == 1
    for name in "Lstm", "MaxNorm", "OnlyForward":
        model = export(tmp_path / "out", tmp_path / name, trial=trials.trial_id[f"zoo.py:{name}"].iloc[0])
        predicted = predict(model, clips(seed=1)["x"], method=f"{ZOO}:{name}").predicted
        assert (predicted.astype(int) == clips()["y"]).mean() > 0.85


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_braindecodes_models_train_through_the_command(space, tmp_path):
    pytest.importorskip("braindecode.models")
    names = [f"braindecode.models:{name}" for name in ("EEGConformer", "ATCNet", "CTNet", "EEGNet", "ShallowFBCSPNet")]
    trials, _ = through_the_command(space(names, n_times=1000, sfreq=250.0, epochs=8, lr=1e-3), tmp_path)
    assert set(trials.index) == set(names) and (trials.status == "ok").all()
    epochs = Results(tmp_path / "out").epochs().groupby("trial_id").loss
    assert (epochs.last() < epochs.first()).all()
    model = export(tmp_path / "out", tmp_path / "model", trial=trials.trial_id[names[1]])
    assert len(predict(model, clips(1000)["x"], method=names[1])) == 48


SCRIPT = """
import cate_sweep, torch, yaml
from torch import nn

HIDDEN = 8
torch.save(torch.ones(2), "bias.pt")

class Net(nn.Module):
    def __init__(self, n_chans, n_outputs):
        super().__init__()
        self.rnn, self.out = nn.GRU(n_chans, HIDDEN, batch_first=True), nn.Linear(HIDDEN, n_outputs)
        self.out.bias.data = torch.load("bias.pt")

    def forward(self, x):
        return self.out(self.rnn(x.mT)[0].mean(1))

space = yaml.safe_load(open("space.yaml")) | {"method": Net, "seeds": [0, 1]}
rows = [cate_sweep.run(space, out=each, executor=each).trials().sort_values("seed") for each in ("ray", "local")]
assert rows[0].auroc.tolist() == rows[1].auroc.tolist() and rows[0].trial_id.tolist() == rows[1].trial_id.tolist()
cate_sweep.export("ray", "model", seed=0)
"""


@pytest.mark.slow
def test_a_class_without_a_file_reaches_rays_workers_and_finds_its_weights_there(space, tmp_path):
    (tmp_path / "space.yaml").write_text(yaml.safe_dump(space("linear")))
    done = subprocess.run(
        [sys.executable, "-"], input=SCRIPT, cwd=tmp_path, text=True, capture_output=True, timeout=300
    )
    assert done.returncode == 0, done.stderr


NOTEBOOK = """
from torch import nn
GAIN = 1.0
def scaled(x):
    return GAIN * x
class Net(nn.Linear):
    def __init__(self, n_chans, n_times, n_outputs):
        super().__init__(n_chans * n_times, n_outputs)
    def forward(self, x):
        return super().forward(scaled(x).flatten(1))
"""


def test_a_notebooks_class_is_known_by_its_code_and_by_the_globals_that_it_reads(space, tmp_path):
    def define(text, cell=None):
        exec(text, cell := cell or {"__name__": "__main__"})
        return cell

    cell = define(NOTEBOOK)
    first = trial_of(space(cell["Net"])).id
    assert trial_of(space(define("\n# a comment\n" + NOTEBOOK)["Net"])).id == first
    results = run(space(cell["Net"]), out=tmp_path / "out")
    assert results.trials()[["trial_id", "method"]].values.tolist() == [[first, "__main__:Net"]]
    model = export(results, tmp_path / "model")
    assert (predict(model, clips()["x"], method=cell["Net"]).predicted.astype(int) == clips()["y"]).all()

    edits = "GAIN = 2.0", "def scaled(x): return GAIN * x.tanh()"
    assert len({first, *(trial_of(space(define(edit, cell)["Net"])).id for edit in edits)}) == 3
    with pytest.raises(InputError, match="another version"):
        predict(model, clips()["x"], method=cell["Net"])
    with pytest.raises(InputError, match="both called"):
        dry_run(space([cell["Net"], define(NOTEBOOK)["Net"]]))


def test_a_package_counts_by_its_version_or_if_it_can_be_edited_by_its_files(space, tmp_path, monkeypatch):
    def id_of(folder, text):
        (tmp_path / folder / "nets").mkdir(parents=True)
        (tmp_path / folder / "nets" / "__init__.py").write_text(text)
        (tmp_path / folder / "nets" / "zoo.py").write_text(ZOO.read_text())
        monkeypatch.syspath_prepend(tmp_path / folder)
        try:
            return trial_of(space("nets.zoo:OnlyForward")).id
        finally:
            del sys.modules["nets"], sys.modules["nets.zoo"]

    installed = [id_of(f"{place}/site-packages", f"__version__ = '{version}'") for place, version in enumerate("112")]
    editable = [id_of(f"source{place}", f"__version__, gain = '1', {gain}") for place, gain in enumerate("112")]
    assert installed[0] == installed[1] != installed[2] and editable[0] == editable[1] != editable[2]


PRETRAINED = """
from pathlib import Path
import torch
from torch import nn

class Net(nn.Sequential):
    def __init__(self, n_chans, n_outputs):
        super().__init__(nn.Conv1d(n_chans, 4, 5), nn.ELU(), nn.Conv1d(4, 4, 5))
        self.load_state_dict(torch.load(Path(__file__).with_name("body.pt")))
        self[0].requires_grad_(False)
        self.extend([nn.Flatten(), nn.LazyLinear(n_outputs)])
"""


@pytest.mark.parametrize("is_plain", [False, True])
def test_pretrained_weights_are_frozen_in_part_and_count_in_the_id(space, tmp_path, is_plain):
    (tmp_path / "net.py").write_text(PRETRAINED)
    body, own = nn.Sequential(nn.Conv1d(3, 4, 5), nn.ELU(), nn.Conv1d(4, 4, 5)), space(f"{tmp_path}/net.py:Net")
    with pytest.raises(InputError, match=r"net\.py, line 9: FileNotFoundError"):
        dry_run(own, out=tmp_path / "out")
    torch.save(body.state_dict(), tmp_path / "body.pt")
    trial = trial_of(own)
    weights = train_locally([trial.last], Options(plain=is_plain))[0].weights
    assert (weights["module.0.weight"] == body[0].weight.detach().numpy()).all()
    assert 0 < np.abs(weights["module.2.weight"] - body[2].weight.detach().numpy()).max() < 1
    assert trial_of(own).id == trial.id
    body[2].bias.data[0] += 1e-4
    torch.save(body.state_dict(), tmp_path / "body.pt")
    assert trial_of(own).id != trial.id


class Told(nn.Linear):
    def __init__(self, n_outputs, sfreq, chs_info, width, *, lr=1, n_channels=2, kernel=(1, 2), act=nn.ELU, **rest):
        super().__init__(60, n_outputs)
        self.told = sfreq, [each["ch_name"] for each in chs_info], chs_info[0]["loc"][0] < 0, width, lr, kernel, rest


def test_a_constructor_is_told_about_the_data_and_its_other_arguments_are_parameters(space):
    trial = trial_of(space(Told, width=[3], own_lr=0.5, kernel=[3, 4]))
    told = trial.last.stage.build(trial.last.shape, 0).module.told
    assert told == (20.0, ["C3", "Cz", "C4"], True, [3], 0.5, (3, 4), {}) and trial.last.stage.lr == PARAMS["lr"]
    assert "own_n_channels" in trial.config.values and "act" not in trial.config.values
    defaults = find_method(f"{ZOO}:Lstm")()
    assert (defaults.epochs, defaults.batch_size, defaults.lr, defaults.weight_decay) == (100, 64, 1e-3, 0)


def test_the_rate_the_channels_and_the_class_count_in_the_id(space):
    spaces = [space(f"{ZOO}:Lstm"), space(f"{ZOO}:Lstm", sfreq=40.0), space(f"{ZOO}:Lstm", ch_names=("F3", "Cz", "C4"))]
    spaces += [space(f"{ZOO}:Gru"), space(f"{ZOO}:Lstm", hidden=4)]
    assert len({trial_of(each).last.id for each in spaces}) == len(spaces)
    assert trial_of(space(f"{ZOO}:Lstm", hidden=8)).id == trial_of(spaces[0]).id


def test_a_module_reads_features_if_asked(space):
    trial = trial_of(space(f"{ZOO}:OnlyForward", n_times=200, sfreq=200.0, signal="features"))
    assert trial.last.shape.sample == (3, 5) and train(trial.last).probabilities.shape == (24, 2)


class Pair(nn.Linear):
    def __init__(self, n_outputs):
        super().__init__(20, n_outputs)

    def forward(self, x):
        return super().forward(x), x


@pytest.mark.parametrize(
    ("method", "params", "message"),
    [
        (f"{ZOO}:Transfomer", {}, "Did you mean 'Transformer'"),
        ("no_such_package.models:Net", {}, "no_such_package.models cannot be imported"),
        (nn.Linear(2, 2), {}, "already built"),
        (Told, {}, "'width' is missing"),
        (Pair, {}, "must give 2 scores a sample, but gave a tuple"),
        (f"{ZOO}:Lstm", {"hidden": -1}, r"zoo\.py, line \d+: ValueError"),
        (f"{ZOO}:Lstm", {"patience": 3}, "needs validation data"),
        (f"{ZOO}:Lstm", {"time_shift": 5}, "in seconds"),
        (f"{ZOO}:Lstm", {"input_noise": 0.1, "signal": "features"}, "changes raw EEG"),
    ],
)
def test_a_mistake_is_named_before_training(space, tmp_path, method, params, message):
    with pytest.raises(InputError, match=message):
        run(space(method, **params), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
