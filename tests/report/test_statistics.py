import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cate_sweep.report.statistics import describe, holm, picked_on_others, sign_flip_p, smallest_p


def scipy_p(differences, **options):
    return stats.permutation_test((differences,), np.mean, permutation_type="samples", **options).pvalue


def test_intervals_are_scipys():
    scores = np.random.default_rng(0).random((6, 9))
    scores[np.triu_indices(6, 3, 9)] = np.nan
    for row, ours in zip(scores, describe(pd.DataFrame(scores)).itertuples(), strict=True):
        row = row[~np.isnan(row)]
        assert (ours.n, ours.mean, ours.sd) == pytest.approx((len(row), row.mean(), row.std(ddof=1)))
        assert (ours.ci_low, ours.ci_high) == pytest.approx(tuple(stats.ttest_1samp(row, 0).confidence_interval()))


@pytest.mark.parametrize("n", [2, 3, 7, 12, 16])
def test_exact_p_is_scipys(n):
    differences = np.random.default_rng(n).normal(0.02, 0.05, (2, n))
    assert sign_flip_p(differences) == pytest.approx([scipy_p(row, n_resamples=np.inf) for row in differences])


def test_rounding_breaks_no_tie_and_gaps_are_skipped():
    rng = np.random.default_rng(0)
    ours, base = rng.integers(20, 26, (2, 70, 9)).astype(float)
    ours[rng.random(ours.shape) < 0.2] = np.nan
    whole = [row[~np.isnan(row)] for row in ours - base]  # in integers, which tie exactly
    assert sign_flip_p(ours / 37 - base / 37) == pytest.approx([scipy_p(row) for row in whole])


def test_sampled_p_is_near_scipys_and_never_zero():
    differences = np.random.default_rng(1).normal(0.015, 0.05, 40)
    assert sign_flip_p(differences[None])[0] == pytest.approx(scipy_p(differences, n_resamples=50_000, rng=0), abs=0.01)
    for n in 5, 16, 40:
        assert sign_flip_p(np.ones((1, n)))[0] == smallest_p(n) > 0


def test_fewer_than_two_pairs_give_no_p():
    assert np.isnan(sign_flip_p(np.array([[0.1, np.nan], [np.nan, np.nan]]))).all()


def test_holm_on_a_worked_example():
    corrected = holm(np.array([0.04, np.nan, 0.01, 0.03, 0.005, 0.9, 0.6]))
    assert corrected == pytest.approx([0.12, np.nan, 0.05, 0.12, 0.03, 1, 1], nan_ok=True)


@pytest.mark.parametrize("n_subjects", [15, 24])
def test_null_studies_raise_a_false_alarm_one_time_in_twenty(n_subjects):
    scores = np.random.default_rng(0).normal(0.6, 0.05, (1500, 4, n_subjects))
    p = sign_flip_p((scores[:, 1:] - scores[:, :1]).reshape(-1, n_subjects)).reshape(-1, 3)
    assert 0.04 < np.mean(p < 0.05) < 0.06
    assert 0.03 < np.mean([holm(study).min() < 0.05 for study in p]) < 0.06


def test_picking_on_others_equals_a_plain_loop():
    scores = np.random.default_rng(0).random((5, 7))
    picks = [np.delete(scores, subject, axis=1).mean(axis=1).argmax() for subject in range(7)]
    assert picked_on_others(scores) == pytest.approx(scores[picks, range(7)].mean())


def test_ties_do_not_favour_the_first_config():
    scores = np.array([[1.0, 0.5, 0.5], [0.0, 0.5, 0.5]])
    assert picked_on_others(scores) == picked_on_others(scores[::-1]) == pytest.approx(0.5)


def test_picking_on_others_has_none_of_the_winners_optimism():
    sweeps = np.random.default_rng(0).normal(0.6, 0.1, (1000, 20, 15))
    assert sweeps.mean(axis=2).max(axis=1).mean() > 0.64
    assert np.mean([picked_on_others(scores) for scores in sweeps]) == pytest.approx(0.6, abs=0.004)
