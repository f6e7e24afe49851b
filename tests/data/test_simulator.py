import numpy as np
import pytest
from scipy.io import loadmat, savemat
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cate_sweep.data import BUILT_IN, simulate
from cate_sweep.data.seed.releases import RELEASES
from cate_sweep.errors import InputError
from cate_sweep.preprocessing import load


def test_the_tables_add_up_to_the_published_totals():
    totals = {name: [sum(windows) for windows in release.windows] for name, release in RELEASES.items()}
    assert totals == {"seed": [3394] * 3, "seed-iv": [851, 832, 822], "seed-v": [681, 541, 601]}


def test_full_size_has_the_real_counts_and_variances(tmp_path):
    simulate(tmp_path, ["seed-iv"])
    corpus = load("seed-iv", root=tmp_path, sessions=[1])
    assert corpus.x.shape == (15 * 851, 62, 5)
    np.testing.assert_allclose(corpus.x.mean(axis=(0, 1)), [24.1, 21.9, 21.0, 19.7, 18.3], atol=0.3)
    clips = np.split(corpus.x, np.flatnonzero(corpus.window == 0)[1:])
    means = np.reshape([clip.mean(axis=0) for clip in clips], (15, 24, -1))
    variances = np.mean([clip.var(axis=0) for clip in clips]), means.var(1).mean(), means.mean(1).var(0).mean()
    np.testing.assert_allclose(variances, [0.0011, 0.32, 1.71], rtol=0.3)


@pytest.mark.parametrize("name", BUILT_IN)
def test_scores_lie_between_chance_and_perfect(demo, name):
    corpus = load(name, root=demo)
    x, scores = corpus.x.reshape(len(corpus.x), -1), []
    for subject in corpus.subjects:
        rows = (corpus.subject == subject) & (corpus.window == 0)
        test = rows & (corpus.clip % 3 == 0)
        model = make_pipeline(StandardScaler(), LogisticRegression()).fit(x[rows & ~test], corpus.label[rows & ~test])
        scores.append(model.score(x[test], corpus.label[test]))
    assert 1 / len(corpus.classes) + 0.1 < np.mean(scores) < 0.97


@pytest.mark.parametrize("name", BUILT_IN)
def test_copies_stay_marked(copy_of, name):
    assert load(name, root=copy_of(name), sessions=[1]).simulated


def test_the_seed_decides_the_data(demo, tmp_path):
    for seed in (0, 1):
        simulate(tmp_path, ["seed-v"], small=True, seed=seed)
        assert np.array_equal(load("seed-v", root=tmp_path).x, load("seed-v", root=demo).x) == (seed == 0)


def test_real_files_are_neither_overwritten_nor_mixed_in(copy_of):
    root = copy_of("seed")
    real = min(root.rglob("1_*.mat"))
    savemat(real, {key: value for key, value in loadmat(real).items() if key.startswith("de_")})
    content = real.read_bytes()
    with pytest.raises(InputError, match=f"{real.name} is not simulated"):
        simulate(root, ["seed"], small=True)
    assert real.read_bytes() == content
    with pytest.raises(InputError, match=f"is simulated, but .*{real.name} is not"):
        load("seed", root=root)
