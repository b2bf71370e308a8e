"""The components of the covariate regression against independent oracles."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rnncast.data.ragged import Ragged
from rnncast.transforms.covariates.combination_weights import fit_combination_weights
from rnncast.transforms.covariates.prewhitening import PrewhiteningFilter, prewhiten
from rnncast.transforms.covariates.solver import (
    EmpiricalBayesSolver,
    PriorPrecisions,
    RegressionProblem,
    solve_hierarchical_regression,
)
from rnncast.transforms.covariates.target_transform import TargetTransform


def build_problem(features, target, lengths, local_indices=(), group_indices=()):
    ragged = Ragged(np.array(lengths))
    return RegressionProblem(
        features=features.astype(np.float32),
        target=target.astype(np.float32),
        is_usable=np.ones(len(target), bool),
        ragged=ragged,
        term_indices=np.arange(len(features)),
        sparsity_prior_strengths=np.ones(len(features)),
        local_feature_indices=np.array(local_indices, int),
        group_indices=group_indices,
        time_block_indices=ragged.step_indices // 20,
    )


def test_hierarchical_solution_equals_ridge_regression_with_a_column_per_random_effect():
    rng, series = np.random.default_rng(0), np.repeat(range(6), 30)
    groups, features, target = np.arange(6) % 2, rng.normal(size=(3, 180)), rng.normal(size=180)
    problem = build_problem(features, target, [30] * 6, [0, 2], [groups])
    priors = PriorPrecisions(np.array([1.0, 2, 3]), [np.full(3, 40.0)], np.array([9.0, 1, 20]))
    solver = EmpiricalBayesSolver(problem, np.ones(180))
    solution = solver.run_iterations(60, np.ones((3, 3)), priors)

    columns = [*features]
    columns += [row * (groups[series] == group) for group in range(2) for row in features[[0, 2]]]
    columns += [row * (series == index) for index in range(6) for row in features[[0, 2]]]
    columns, precisions = np.array(columns), [1, 2, 3, *[40] * 4, *[9, 20] * 6]
    expected = np.linalg.solve(columns @ columns.T + np.diag(precisions), columns @ target)
    levels = solution.global_coefficients, *solution.group_effects, solution.local_effects
    np.testing.assert_allclose(np.concatenate(levels, axis=None), expected, atol=1e-5)
    np.testing.assert_allclose(solution.residuals, target - expected @ columns, atol=1e-4)


def test_real_effect_is_kept_with_its_standard_error_and_noise_is_pruned():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(20, 2000))
    problem = build_problem(features, features[0] / 2 + rng.normal(size=2000), [2000])
    solution = solve_hierarchical_regression(problem)
    assert solution.global_coefficients[0] == pytest.approx(0.5, abs=0.06)
    assert np.sqrt(solution.covariance[0, 0]) == pytest.approx(2000**-0.5, rel=0.2)
    assert np.sum(np.abs(solution.global_coefficients[1:]) > 0.005) <= 1


def test_spurious_correlation_of_autocorrelated_series_is_pruned():
    rng, false_positive_count = np.random.default_rng(0), 0
    for _ in range(20):
        feature, target = (
            np.convolve(rng.normal(size=1009), np.ones(10), "valid") for _ in range(2)
        )
        solution = solve_hierarchical_regression(build_problem(feature[None], target, [1000]))
        false_positive_count += abs(solution.global_coefficients[0]) > 0.01
    assert false_positive_count <= 3


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 25), min_size=1, max_size=4), st.integers(1, 4), st.floats(0, 3))
def test_prewhitening_subtracts_the_exponential_mean_of_earlier_values(
    lengths, period, prior_count
):
    rng, ragged = np.random.default_rng(sum(lengths)), Ragged(np.array(lengths))
    values, is_present = rng.normal(size=sum(lengths)), rng.random(sum(lengths)) > 0.2
    filters = [PrewhiteningFilter(decay=0.8, period=period, prior_count=prior_count)]
    (residuals,), is_usable = prewhiten(filters, values[None], ragged, is_present)
    for index in np.flatnonzero(is_usable):
        lagged_indices = index - np.arange(period, ragged.step_indices[index] + 1, period)
        weights = 0.8 ** np.arange(len(lagged_indices)) * is_present[lagged_indices]
        mean = weights @ values[lagged_indices] / (weights.sum() + prior_count)
        assert residuals[index] == pytest.approx(values[index] - mean, abs=1e-4)
    assert not residuals[~is_usable].any()
    assert not is_usable[~is_present].any()


@settings(max_examples=50, deadline=None, derandomize=True)
@given(
    st.sampled_from(["identity", "root", "log", "rate"]),
    st.floats(0, 1e4),
    st.floats(-3, 3),
    st.booleans(),
)
def test_effect_removal_and_target_transform_are_invertible(name, value, effect, is_signed):
    transform = TargetTransform(name, np.array([50.0]), np.array([is_signed]))
    values = np.array([value])
    base = transform.remove_effect(values, effect)
    if name == "root" and not is_signed and effect / 2 > np.sqrt(value / 50):
        assert base == 0  # the effect exceeds the value, and the base is clipped
    else:
        np.testing.assert_allclose(transform.add_effect(base, effect), values, atol=1e-6)
    restored = transform.inverse_transform(transform.transform(values))
    np.testing.assert_allclose(restored, values, atol=1e-6)


def test_combination_weights_leave_the_prior_as_the_sample_size_grows():
    rng, prior = np.random.default_rng(0), np.full(3, 1 / 3)
    actual = 10 + rng.normal(size=(500, 4))
    noise = rng.normal(size=(3, 500, 4))
    similar, dissimilar = (
        10 + noise * np.array([0.3, 0.3, last_std])[:, None, None] for last_std in (0.5, 3)
    )
    large_sample_weights = fit_combination_weights(similar, actual, prior, 2000)
    small_sample_weights = fit_combination_weights(similar, actual, prior, 2)
    assert large_sample_weights.sum() == pytest.approx(1)
    assert large_sample_weights[0] == pytest.approx(large_sample_weights[1], abs=0.1)
    assert large_sample_weights[2] < small_sample_weights[2] - 0.03
    np.testing.assert_allclose(small_sample_weights, prior, atol=0.06)
    assert fit_combination_weights(dissimilar, actual, prior, 2)[2] < 0.02
    assert fit_combination_weights(np.array([actual, *similar[1:]]), actual, prior, 2)[0] > 0.99
