from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from rnncast.evaluation.significance import adjust_p_values_hochberg, compare_with_best


def make_errors(shifts, series_count=30):
    noise = np.random.default_rng(1).normal(size=(series_count, len(shifts)))
    return pd.DataFrame(noise + shifts, columns=list("abcd")[: len(shifts)])


def test_hochberg_equals_statsmodels():
    p_values = np.array([0.04, 0.001, 0.7, 0.03, 0.04, 0.012])
    expected = multipletests(p_values, method="simes-hochberg")[1]
    np.testing.assert_allclose(adjust_p_values_hochberg(p_values), expected)


def test_multiple_models_use_friedman_and_hochberg_tests():
    table = make_errors([1, 0, 0.2, 2])
    ranks = (table.to_numpy().argsort().argsort() + 1).mean(axis=0)
    statistic = 12 * 30 / (4 * 5) * ((ranks - 2.5) ** 2).sum()
    best = ranks.argmin()
    z = (np.delete(ranks, best) - ranks[best]) / np.sqrt(4 * 5 / (6 * 30))

    result = compare_with_best(table)
    assert result.best_model == "abcd"[best]
    assert result.p_value == pytest.approx(stats.chi2.sf(statistic, 3))
    expected = multipletests(2 * stats.norm.sf(z), method="simes-hochberg")[1]
    np.testing.assert_allclose(result.adjusted_p_values.dropna(), expected)


def test_two_models_use_the_exact_signed_rank_test():
    table = make_errors([0, 1], series_count=9)
    differences = (table["a"] - table["b"]).to_numpy()
    ranks = np.abs(differences).argsort().argsort() + 1
    null_statistics = np.abs(np.array(list(product([-1, 1], repeat=9))) @ ranks)
    expected = np.mean(null_statistics >= abs(np.sign(differences) @ ranks))
    assert compare_with_best(table).p_value == pytest.approx(expected)


@pytest.mark.parametrize("models", ["ab", "abc"])
def test_identical_models_have_p_value_one(models):
    result = compare_with_best(pd.DataFrame({name: [1.0, 2, 3] for name in models}))
    assert result.p_value == 1
    assert (result.adjusted_p_values.dropna() == 1).all()


def test_single_complete_series_has_no_p_value():
    result = compare_with_best(pd.DataFrame({"a": [2, np.nan], "b": [1, 5]}))
    assert result.best_model == "b"
    assert np.isnan(result.p_value)
