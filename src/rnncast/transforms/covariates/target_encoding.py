"""Target encoding of a covariate with too many categories for one-hot encoding."""

from typing import NamedTuple

import numpy as np

from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints, divide_or_nan
from rnncast.transforms.covariates.prewhitening import (
    PrewhiteningFilter,
    make_level_filter,
    prewhiten,
)
from rnncast.transforms.covariates.series_statistics import compute_series_scales
from rnncast.transforms.covariates.target_transform import TargetTransform

BACKFITTING_ITERATIONS = 6
LEVEL_HALF_LIFE, SEASON_DECAY = 14, 0.92
MIN_CATEGORY_COUNT = 2  # the score of a single point would disclose that point
MIN_Z_SCORE = 3  # of the between-category variance, for all categories to get scores


class CategoryScores(NamedTuple):
    by_category: Floats
    leave_one_out: Floats  # [point]: the score of its category, estimated from the other points


def estimate_category_scores(codes: Ints, category_count: int, history: Panel) -> CategoryScores:
    """Return per category the mean log deviation from the level and season, shrunk toward zero.

    `codes` has an index below `category_count` per point of `history`.
    """
    ragged, values = history.ragged, history.values
    is_signed = (ragged.min(values) < 0) | history.is_signed
    target = (
        TargetTransform("log", compute_series_scales(values, history), is_signed)
        .repeat_per_series(ragged)
        .transform(values)
    )
    filters = [make_level_filter(LEVEL_HALF_LIFE)]
    if history.season > 1:
        filters.append(PrewhiteningFilter(decay=SEASON_DECAY, period=history.season, prior_count=5))
    scores, is_present = np.zeros(category_count), ~np.isnan(target)
    for _ in range(BACKFITTING_ITERATIONS):
        adjusted_target = (target - scores[codes])[None]
        (residuals,), is_usable = prewhiten(filters, adjusted_target, ragged, is_present)
        deviations = (residuals + scores[codes]) * is_usable
        counts = np.bincount(codes[is_usable], minlength=category_count)
        sums = np.bincount(codes[is_usable], deviations[is_usable], category_count).astype(float)
        prior_counts = _estimate_prior_counts(sums, counts, float(deviations @ deviations))
        scores = np.where(counts >= MIN_CATEGORY_COUNT, sums / (counts + prior_counts), 0)
    other_sums, other_counts = sums[codes] - deviations, counts[codes] - is_usable
    leave_one_out = np.nan_to_num(divide_or_nan(other_sums, other_counts + prior_counts[codes]))
    return CategoryScores(scores, leave_one_out)


def _estimate_prior_counts(sums: Floats, counts: Ints, sum_of_squares: float) -> Floats:
    """Return noise variance / prior variance per category, from a one-way analysis of variance."""
    between_squares = sums**2 / counts.clip(1)
    group_count, point_count = max(int(np.count_nonzero(counts)), 1), counts.sum()
    if point_count <= group_count:
        return np.full(len(sums), np.inf)
    within_squares = sum_of_squares - between_squares.sum()
    noise_variance = max(within_squares / (point_count - group_count), 1e-12)
    excess = between_squares.sum() / noise_variance - group_count
    is_significant = excess > MIN_Z_SCORE * np.sqrt(2 * group_count)
    pooled_variance = noise_variance * excess / point_count if is_significant else 0
    # A category beyond the largest chance deviation gets a separate prior variance.
    max_chance_squares = noise_variance * (2 * np.log(group_count) + MIN_Z_SCORE**2)
    outlier_variances = (between_squares - max_chance_squares) / counts.clip(1)
    variances = np.maximum(pooled_variance, outlier_variances)
    return np.divide(noise_variance, variances, out=np.full(len(sums), np.inf), where=variances > 0)
