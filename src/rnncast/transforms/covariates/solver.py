"""Hierarchical Bayesian regression over many series, with empirical Bayes priors.

A series' coefficients are the global ones, plus a random effect per grouping, plus a local random
effect. Every term has a prior variance at every level. These are estimated by automatic relevance
determination: MacKay's fixed-point updates, under a sparsity prior that prunes irrelevant terms.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rnncast.data.ragged import Floats, Ints, Mask, Ragged

ITERATIONS_PER_ROUND = 6  # there are two rounds: before and after Huber reweighting
HUBER_THRESHOLD = 1.5  # in standard deviations
# Longer series are thinned in the first round. A stride of 5 visits every hour and weekday.
MIN_THINNED_LENGTH, THINNING_STRIDE = 2000, 5
POINTS_PER_BLOCK = 4096
MAX_RELATIVE_PRECISION = 1e9  # prior precision / a term's information, which holds it at zero


@dataclass(frozen=True, eq=False)
class RegressionProblem:
    features: Floats  # [feature, point]; zero, like `target`, where `is_usable` is false
    target: Floats
    is_usable: Mask
    ragged: Ragged
    term_indices: Ints  # [feature]
    # [term], as a pseudo-count of coefficients. At 0.5, a single one survives from z = 2.
    sparsity_prior_strengths: Floats
    local_feature_indices: Ints  # the features that have random effects
    group_indices: Sequence[Ints]  # per grouping: [series]
    time_block_indices: Ints  # [point]: calendar ranges whose errors are nearly independent


class PriorPrecisions(NamedTuple):
    """Arrays are [term]."""

    global_precisions: Floats
    group_precisions: list[Floats]
    local_precisions: Floats


class Posterior(NamedTuple):
    """The first axis is the unit of one level: the table, a group or a series."""

    means: Floats
    covariances: Floats


class RegressionSolution(NamedTuple):
    global_coefficients: Floats  # [feature]
    group_effects: list[Floats]  # per grouping: [group, local feature]
    local_effects: Floats  # [series, local feature]
    local_prior_variances: Floats  # [local feature]
    local_covariance: Floats  # [local feature, local feature]: posterior, of a mean series
    covariance: Floats  # [feature, feature]: the estimation error common to all series
    residuals: Floats  # [point]
    design_effects: Floats  # [term]: variance inflation of the global coefficients

    def get_random_effects(self, group_indices: Sequence[Ints]) -> Floats:
        """Return [series, local feature]: the sum of the local and the group effects."""
        return self.local_effects + _sum_group_effects(self.group_effects, group_indices)


def solve_hierarchical_regression(problem: RegressionProblem) -> RegressionSolution:
    """Solve `problem` twice: the first residuals give Huber weights and design effects."""
    is_usable, ragged = problem.is_usable, problem.ragged
    weights = compute_huber_weights(problem.target, is_usable, ragged, np.inf)
    level_count, term_count = 2 + len(problem.group_indices), len(problem.sparsity_prior_strengths)
    stride = THINNING_STRIDE if ragged.lengths.min() > MIN_THINNED_LENGTH else 1
    initial_solution = EmpiricalBayesSolver(problem, weights, stride).run_iterations(
        ITERATIONS_PER_ROUND, np.ones((level_count, term_count))
    )
    weights = compute_huber_weights(initial_solution.residuals, is_usable, ragged, HUBER_THRESHOLD)
    design_effects = _estimate_design_effects(problem, weights, initial_solution.residuals)
    solver = EmpiricalBayesSolver(problem, weights)
    return solver.run_iterations(ITERATIONS_PER_ROUND, design_effects)


def estimate_noise_std(
    residuals: Floats, is_usable: Mask, ragged: Ragged, pooled_mae: float
) -> Floats:
    """Return [series]: a std from the mean absolute residual, shrunk toward `pooled_mae`."""
    sums = np.add.reduceat(np.abs(residuals), ragged.offsets)
    maes = (sums + 3 * pooled_mae) / (ragged.count(is_usable) + 3)
    return np.sqrt(np.pi / 2) * np.maximum(maes, pooled_mae / 4)


def compute_mean_absolute_residual(residuals: Floats, is_usable: Mask) -> float:
    return float(np.abs(residuals).sum() / max(is_usable.sum(), 1)) + 1e-4


def standardise_residuals(residuals: Floats, is_usable: Mask, ragged: Ragged) -> Floats:
    return residuals / _estimate_point_stds(residuals, is_usable, ragged)


def compute_huber_weights(
    residuals: Floats, is_usable: Mask, ragged: Ragged, threshold: float
) -> Floats:
    """Return [point]: inverse variances, reduced beyond `threshold` standard deviations."""
    stds = _estimate_point_stds(residuals, is_usable, ragged)
    return is_usable / np.maximum(np.abs(residuals) / stds / threshold, 1) / stds**2


def _estimate_point_stds(residuals: Floats, is_usable: Mask, ragged: Ragged) -> Floats:
    pooled_mae = compute_mean_absolute_residual(residuals, is_usable)
    return ragged.repeat_per_series(estimate_noise_std(residuals, is_usable, ragged, pooled_mae))


def _estimate_design_effects(
    problem: RegressionProblem, weights: Floats, residuals: Floats
) -> Floats:
    """Return [level, term]: the cluster-robust variance of the scores / that under independence.

    The levels are global, one per grouping, and local; the clusters are their time blocks. Weather
    changes slowly and affects all series at once, so its effective sample size is small.
    """
    ragged, features = problem.ragged, problem.features
    is_new_block = np.diff(problem.time_block_indices, prepend=0) != 0
    starts = np.flatnonzero((ragged.step_indices == 0) | is_new_block)
    weighted_residuals = (weights * residuals).astype(np.float32)
    local_scores = np.array([np.add.reduceat(row * weighted_residuals, starts) for row in features])
    information = np.einsum("fp,fp,p->f", features, features, weights.astype(np.float32))
    series = np.searchsorted(ragged.offsets, starts, "right") - 1
    blocks = np.unique(problem.time_block_indices[starts], return_inverse=True)[1]
    clusterings = [blocks]
    clusterings += [
        groups[series] * (blocks.max() + 1) + blocks for groups in problem.group_indices
    ]
    cluster_scores = [
        np.array([np.bincount(clusters, row) for row in local_scores]) for clusters in clusterings
    ]
    variances = [
        np.bincount(problem.term_indices, np.sum(scores**2, axis=1))
        for scores in (*cluster_scores, local_scores)
    ]
    term_information = np.bincount(problem.term_indices, information) + 1e-30
    return np.maximum(np.array(variances) / term_information, 1)


class EmpiricalBayesSolver:
    """Integrates the local effects out exactly, and updates the other levels by backfitting."""

    def __init__(self, problem: RegressionProblem, weights: Floats, stride: int = 1) -> None:
        """Only one point in `stride` is read, with `stride` times its weight."""
        self.problem = problem
        self.local_term_indices = problem.term_indices[problem.local_feature_indices]
        self.gram_matrix, self.local_gram_matrices = _compute_gram_matrices(
            problem, weights, stride
        )
        self.feature_counts = np.bincount(problem.term_indices).clip(1)
        term_squares = np.bincount(problem.term_indices, np.diag(self.gram_matrix)[:-1])
        self.information = term_squares / self.feature_counts + 1e-9

    def run_iterations(
        self,
        iteration_count: int,
        design_effects: Floats,
        fixed_priors: PriorPrecisions | None = None,
    ) -> RegressionSolution:
        """Return the solution. `design_effects` is [level, term]; `fixed_priors` stay fixed."""
        problem, local_indices = self.problem, self.problem.local_feature_indices
        # The initial priors let every term explain a sizeable fraction of the variance.
        unit = self.information * self.feature_counts / (self.gram_matrix[-1, -1] + 1e-9)
        priors = fixed_priors or PriorPrecisions(
            5 * unit, [10 * unit for _ in problem.group_indices], 30 * unit
        )
        group_effects = [
            np.zeros((groups.max() + 1, len(local_indices))) for groups in problem.group_indices
        ]
        posteriors = self._compute_posteriors(priors, group_effects)
        for _ in range(iteration_count - 1):
            priors = fixed_priors or self._update_priors(priors, posteriors, design_effects)
            group_effects = [posterior.means for posterior in posteriors[1:-1]]
            posteriors = self._compute_posteriors(priors, group_effects)

        global_posterior, *group_posteriors, local_posterior = posteriors
        group_effects = [posterior.means for posterior in group_posteriors]
        random_effects = local_posterior.means + _sum_group_effects(
            group_effects, problem.group_indices
        )
        fitted = global_posterior.means[0].astype(np.float32) @ problem.features
        for index, effects in zip(local_indices, random_effects.T.astype(np.float32)):
            fitted += problem.features[index] * problem.ragged.repeat_per_series(effects)
        # The covariances are those of a series with the mean Gram matrix. Its local effect
        # compensates for part of an error in the global coefficients.
        mean_gram_matrix = self.local_gram_matrices.mean(axis=0)
        precisions = priors.local_precisions[self.local_term_indices]
        local_covariance = np.linalg.inv(mean_gram_matrix[:, local_indices] + np.diag(precisions))
        jacobian = np.eye(len(problem.term_indices))
        jacobian[local_indices] -= local_covariance @ mean_gram_matrix[:, :-1]
        global_inflation = np.median(design_effects[0])
        return RegressionSolution(
            global_coefficients=global_posterior.means[0],
            group_effects=group_effects,
            local_effects=local_posterior.means,
            local_prior_variances=1 / precisions,
            local_covariance=np.median(design_effects[-1]) * local_covariance,
            covariance=global_inflation * jacobian @ global_posterior.covariances[0] @ jacobian.T,
            residuals=problem.target - fitted,
            design_effects=design_effects[0],
        )

    def _compute_posteriors(
        self, priors: PriorPrecisions, group_effects: list[Floats]
    ) -> list[Posterior]:
        """Return a posterior per level, after one backfitting sweep from `group_effects`."""
        problem, local_indices = self.problem, self.problem.local_feature_indices
        local_grams = self.local_gram_matrices
        precisions = priors.local_precisions[self.local_term_indices]
        local_covariances = np.linalg.inv(local_grams[:, :, local_indices] + np.diag(precisions))
        local_solutions = local_covariances @ local_grams
        # Schur complements: the moments with the local effects integrated out.
        moments = self.gram_matrix - np.tensordot(local_grams, local_solutions, ((0, 1), (0, 1)))
        local_moments = precisions[:, None] * local_solutions
        offsets = np.zeros(local_moments.shape[:2])
        offsets += _sum_group_effects(group_effects, problem.group_indices)
        covariance = np.linalg.inv(
            moments[:-1, :-1] + np.diag(priors.global_precisions[problem.term_indices])
        )
        coefficients = covariance @ (moments[-1] - np.tensordot(offsets, local_moments, 2))[:-1]
        posteriors = [Posterior(coefficients[None], covariance[None])]

        gradients = local_moments[:, :, -1] - local_moments[:, :, :-1] @ coefficients
        hessians = local_moments[:, :, local_indices]
        for groups, effects, group_precisions in zip(
            problem.group_indices, group_effects, priors.group_precisions
        ):
            offsets -= effects[groups]
            covariances = np.linalg.inv(
                _sum_by_group(hessians, groups) + np.diag(group_precisions[self.local_term_indices])
            )
            group_gradients = _sum_by_group(
                gradients - _multiply_batched(hessians, offsets), groups
            )
            effects = _multiply_batched(covariances, group_gradients)
            offsets += effects[groups]
            posteriors.append(Posterior(effects, covariances))
        local_effects = (gradients - _multiply_batched(hessians, offsets)) / precisions
        return [*posteriors, Posterior(local_effects, local_covariances)]

    def _update_priors(
        self, priors: PriorPrecisions, posteriors: Sequence[Posterior], design_effects: Floats
    ) -> PriorPrecisions:
        """Return `priors` after one MacKay update at every level."""
        levels = [priors.global_precisions, *priors.group_precisions, priors.local_precisions]
        bounds = 1e-7 * self.information, MAX_RELATIVE_PRECISION * self.information
        for level, (precisions, posterior) in enumerate(zip(levels, posteriors)):
            term_indices = self.local_term_indices if level else self.problem.term_indices
            variances = np.einsum("sii->si", posterior.covariances)
            effective_counts, squares = (
                np.bincount(term_indices, values.sum(axis=0), len(precisions))
                for values in (1 - precisions[term_indices] * variances, posterior.means**2)
            )
            counts = effective_counts.clip(0) + self.problem.sparsity_prior_strengths
            levels[level] = np.clip(design_effects[level] * counts / (squares + 1e-30), *bounds)
        return PriorPrecisions(levels[0], levels[1:-1], levels[-1])


def _compute_gram_matrices(
    problem: RegressionProblem, weights: Floats, stride: int
) -> tuple[Floats, Floats]:
    """Return the weighted Gram matrices of the features, with the target as the last column.

    They are [column, column] for the table, and [series, local feature, column].
    """
    ragged, column_count = problem.ragged, len(problem.term_indices) + 1
    root_weights = np.sqrt(stride * weights, dtype=np.float32)
    global_gram = np.zeros((column_count, column_count))
    local_grams = np.zeros((len(ragged.lengths), len(problem.local_feature_indices), column_count))
    for series, (offset, end) in enumerate(zip(ragged.offsets, ragged.offsets + ragged.lengths)):
        # In blocks, since long float32 sums lose too much precision.
        for start in range(offset, end, stride * POINTS_PER_BLOCK):
            block = slice(start, min(start + stride * POINTS_PER_BLOCK, end), stride)
            rows = np.vstack([problem.features[:, block], problem.target[block]])
            rows *= root_weights[block]
            products = rows @ rows.T
            global_gram += products
            local_grams[series] += products[problem.local_feature_indices]
    return global_gram, local_grams


def _sum_group_effects(group_effects: Sequence[Floats], group_indices: Sequence[Ints]) -> Floats:
    """Return [series, local feature], or the scalar 0 without groupings."""
    return np.asarray(sum(effects[groups] for effects, groups in zip(group_effects, group_indices)))


def _sum_by_group(per_series: Floats, groups: Ints) -> Floats:
    sums = np.zeros((groups.max() + 1, *per_series.shape[1:]))
    np.add.at(sums, groups, per_series)
    return sums


def _multiply_batched(matrices: Floats, vectors: Floats) -> Floats:
    return np.einsum("sij,sj->si", matrices, vectors)
