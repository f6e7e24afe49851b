"""EEGNet, the shallow ConvNet and EEG Conformer against their literal forms, and against braindecode's."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from cate_sweep.engine.model import Shape
from cate_sweep.engine.rng import PresampledRng
from cate_sweep.errors import InputError
from cate_sweep.methods import find_method
from cate_sweep.methods.backbones.pooling import AveragePool
from cate_sweep.methods.method import Context
from tests.methods.literal_networks import LITERAL

SHORTEST = {"eegnet": 27, "shallow_convnet": 99, "eeg_conformer": 99}
OTHER_SIZES = {
    "eegnet": {"filters": 3, "spatial_filters": 3, "kernel_size": 33, "separable_size": 5},
    "shallow_convnet": {"filters": 5, "kernel_size": 12, "pool_size": 35, "pool_stride": 8},
    "eeg_conformer": {"d_model": 12, "heads": 2, "depth": 2, "kernel_size": 1, "pool_size": 6, "pool_stride": 9},
}
BRAINDECODE = {"eegnet": "EEGNet", "shallow_convnet": "ShallowFBCSPNet", "eeg_conformer": "EEGConformer"}
WEIGHTS = {"eegnet": 3_444, "shallow_convnet": 46_084, "eeg_conformer": 789_572}

every_network = pytest.mark.parametrize("name", LITERAL)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def build(name, sample, n_classes=3, **params):
    (stage,) = find_method(name)(**params).stages(Context(has_source=False, has_domains=False))
    return stage.build(Shape(sample, n_classes), seed=0).double()


def in_their_order(tensors):
    """The product projects queries, keys and values with one layer, and the others with three, the keys first."""
    for name, tensor in tensors.items():
        if name.endswith("project.weight"):
            weights, biases = tensor.chunk(3), tensors[name.replace("weight", "bias")].chunk(3)
            yield from (each[part] for part in (1, 0, 2) for each in (weights, biases))
        elif not name.endswith("project.bias"):
            yield tensor


def share_weights(ours, theirs):
    """Gives both the same weights, none at its neutral first value, and a first spatial filter beyond the max-norm."""
    with torch.no_grad():
        for weight in ours.parameters():
            weight.add_(0.05 * torch.randn_like(weight))
        ours.backbone[0].spatial.weight[0].add_(1.5)
    for mine, other in zip(in_their_order(ours.state_dict()), theirs.state_dict().values(), strict=True):
        other.copy_(mine.reshape_as(other))


def drifting(*size):
    """Far from white and from zero mean, so that the edges and the lags matter."""
    return 3 + 0.3 * torch.randn(*size, dtype=torch.float64).cumsum(-1)


def assert_alike(ours, theirs, sample, tolerance):
    """Compares outputs, gradients and running statistics over two batches with equal dropout masks, then evaluation."""

    def close(mine, other):
        torch.testing.assert_close(mine.reshape_as(other), other, rtol=tolerance, atol=tolerance)

    share_weights(ours, theirs)
    for size in 3, 2:
        x, pools, logits = drifting(size, *sample), (torch.rand(10**6, dtype=torch.float64),) * 2, []
        for model in ours, theirs:
            with PresampledRng(pools):
                logits.append(model.train()(x))
            F.cross_entropy(logits[-1], torch.arange(size)).backward()
        close(*logits)
    gradients = {name: weight.grad for name, weight in ours.named_parameters()}
    for mine, other in zip(in_their_order(gradients), theirs.parameters(), strict=True):
        close(mine, other.grad)
    for mine, other in zip(in_their_order(ours.state_dict()), theirs.state_dict().values(), strict=True):
        close(mine, other)
    close(ours.eval()(x), theirs.eval()(x))


@every_network
@pytest.mark.parametrize("case", ["usual", "shortest", "other sizes"])
def test_outputs_gradients_and_running_statistics_are_the_literal_ones(name, case):
    sample = {"usual": (5, 500), "shortest": (1, SHORTEST[name]), "other sizes": (3, 257)}[case]
    sizes = OTHER_SIZES[name] if case == "other sizes" else {}
    assert_alike(build(name, sample, **sizes), LITERAL[name](*sample, 3, **sizes).double(), sample, 1e-9)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@every_network
@pytest.mark.parametrize("sample", [(22, 1000), (3, 500), (4, 115)], ids=str)
def test_outputs_gradients_and_running_statistics_are_braindecodes(name, sample):
    network = getattr(pytest.importorskip("braindecode.models"), BRAINDECODE[name])
    # Its attention draws masks that cannot be shared. The other two networks keep their dropout.
    without = {"drop_prob": 0, "att_drop_prob": 0} if name == "eeg_conformer" else {}
    theirs = network(n_chans=sample[0], n_times=sample[1], n_outputs=3, **without).double()
    ours = build(name, sample, **{"dropout": 0} if without else {})
    for module in ours.modules() if without else ():
        if hasattr(module, "rate"):
            module.forward = lambda x: x  # so that the classifier's masks come from the same draws
    assert_alike(ours, theirs, sample, 1e-6 if name == "eegnet" else 1e-9)  # `renorm` adds 1e-7 to a norm


@pytest.mark.parametrize(("name", "weights"), WEIGHTS.items())
def test_at_the_size_of_bci_iv_2a_it_has_braindecodes_number_of_weights(name, weights):
    assert sum(weight.numel() for weight in build(name, (22, 1000), 4).parameters()) == weights


@every_network
@pytest.mark.parametrize("nuisance", ["none", "offset", "mains"])
def test_folding_holds_in_float32_on_unfiltered_microvolts(name, nuisance):
    mains = torch.sin(2 * torch.pi * 50 / 250 * torch.arange(200))
    x = 10 * torch.randn(4, 3, 200) + {"none": 0, "offset": 5000, "mains": 1000 * mains}[nuisance]
    layer = build(name, (3, 200)).backbone[0]
    truth = layer(x.double())
    torch.testing.assert_close(layer.float()(x).double(), truth, rtol=1e-3, atol=1e-3)


def test_pooling_is_pytorchs_for_any_sizes():
    for size, stride, surplus in torch.randint(1, 13, (100, 3)).tolist():
        x, pool = torch.randn(2, 3, size + 3 * (surplus - 1)), AveragePool(size, stride)
        torch.testing.assert_close(pool(x), truth := nn.AvgPool1d(size, stride)(x))
        assert pool.count(x.shape[-1]) == truth.shape[-1]


@pytest.mark.parametrize(
    ("name", "sizes", "least"),
    [*((name, {}, least) for name, least in SHORTEST.items()), ("eegnet", OTHER_SIZES["eegnet"], 32)],
)
def test_a_window_is_refused_just_where_the_literal_network_fails(name, sizes, least):
    assert build(name, (2, least), **sizes)(drifting(2, 2, least)).shape == (2, 3)
    with pytest.raises(RuntimeError, match="too small"):
        LITERAL[name](2, least - 1, 3, **sizes)
    with pytest.raises(InputError, match=f"{least - 1} samples is too short: {name} needs at least {least}.*longer"):
        build(name, (2, least - 1), **sizes)
