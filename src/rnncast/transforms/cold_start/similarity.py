"""A nearest-neighbour model that selects a series' donors and estimates how far they apply.

It is fitted by leave-one-out cross-validation: a donor is truncated to the target's age and matched
with the others, and their weighted history is compared with its actual history.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rnncast.data.metrics import nanmean
from rnncast.data.ragged import Floats, Ints, Mask, divide_or_nan
from rnncast.data.sampling import sample_evenly
from rnncast.transforms.cold_start.donor_pool import DonorPool
from rnncast.transforms.cold_start.series_scaler import SeriesScaler, SeriesWindow, subtract_mean
from rnncast.transforms.cold_start.static_features import compute_static_similarity

DONORS_PER_SERIES = 6  # every donor costs a forecast
MAX_VALIDATION_DONORS, MAX_VALIDATION_STEPS = 100, 64
FEATURE_WEIGHT_GRID = 0, 1, 2, 4, 8
NEW_SERIES_SCALE_WEIGHT = 4
MIN_IMPROVEMENT = 0.05  # relative error reduction * sqrt(validation donors); less is noise
# Slopes of the actual on the predicted history at which the shrinkage factor is 0, and is 1.
ZERO_WEIGHT_SLOPE, FULL_WEIGHT_SLOPE = 0.15, 0.5
# A validation donor is an outlier this many robust standard deviations below the median.
OUTLIER_Z_SCORE, MIN_DONORS_FOR_TRIMMING = 3.5, 4
# The prior log odds that a series follows its donors. Observations are autocorrelated, so the
# sample size of the likelihood ratio is capped.
PRIOR_MATCH_LOG_ODDS, MAX_EFFECTIVE_SAMPLE_SIZE = 4, 12
# Of the median mismatch variance. The donors' noise is half of it on average, but varies.
NOISE_FRACTION = 0.75
MIN_VARIANCE = 1e-4

SimilarityScores = dict[str, Floats]  # by feature, [series, donor]; higher is more similar


class DonorMatch(NamedTuple):
    """Arrays are [series, DONORS_PER_SERIES]."""

    donor_indices: Ints
    weights: Floats  # a row sums to 1, or to 0 if no donor is eligible

    def average_donor_rows(self, array: Floats) -> Floats:
        """Return the weighted mean [series, step] of `array` [donor, step], ignoring NaN."""
        rows, weights = array[self.donor_indices], self.weights[:, None]
        is_observed = ~np.isnan(rows)
        return divide_or_nan(weights @ np.where(is_observed, rows, 0), weights @ is_observed)[:, 0]

    def compute_mismatch_variance(self, scores: SimilarityScores) -> Floats:
        """Return the variance [series] of target profile - donor profile, averaged over donors."""
        variances = np.exp(-np.take_along_axis(scores["values"], self.donor_indices, axis=1))
        return np.sum(self.weights * variances, axis=1)


@dataclass(frozen=True, eq=False)
class SimilarityModel:
    """Applies to series of about one age."""

    feature_weights: dict[str, float]
    outlier_scores: Floats  # [donor]: centred log variance of its history about the donors' mean
    shrinkage_factor: float = 0  # in [0, 1]
    median_mismatch_variance: float = 0  # over the validation donors

    @staticmethod
    def fit(pool: DonorPool, scaler: SeriesScaler, end: int, age: int) -> "SimilarityModel":
        """Fit to the values of `pool` before the position `end`, for targets of `age` steps."""
        length = age or min(pool.season * 4, int(end - pool.starts.min()) // 2 + 1)
        window = scaler.build_donor_window(pool, np.arange(end - length, end))
        max_lag = np.clip(end - length - pool.starts.min(), 1, max(pool.cycle_length, 8))
        lags = 1 + sample_evenly(max_lag, MAX_VALIDATION_STEPS)
        scales = scaler.estimate_scale(window)
        past = scaler.normalise_window(scaler.build_donor_window(pool, end - length - lags), scales)
        past = past - nanmean(scaler.normalise_window(window, scales))[:, None]
        variances = nanmean(subtract_mean(past - nanmean(past, axis=0)) ** 2)
        outlier_scores = np.nan_to_num(subtract_mean(np.log(variances + MIN_VARIANCE)))

        rows = sample_evenly(len(pool), MAX_VALIDATION_DONORS)
        features = {
            key: [labels[row] for row in rows] for key, labels in pool.static_features.items()
        }
        scores = compute_static_similarity(features, pool.static_features, len(rows))
        if age:
            scores |= compute_value_similarity(scaler, window.take(rows), window)
        else:
            scores["scale"] = compute_scale_similarity(scales[rows], scales)
        is_eligible = np.isfinite(past).any(axis=1) & (rows[:, None] != np.arange(len(pool)))
        actual, error_scales = past[rows], nanmean(np.abs(past[rows])) + 0.01

        def match_rows(weights: dict[str, float]) -> DonorMatch:
            return SimilarityModel(weights, outlier_scores).match_donors(scores, is_eligible)

        def compute_error(weights: dict[str, float]) -> float:
            errors = actual - match_rows(weights).average_donor_rows(past)
            return float(nanmean(nanmean(np.abs(errors)) / error_scales))

        best = {name: _get_default_feature_weight(name) for name in (*scores, "typicality")}
        # A new series gets donors of its expected scale, since their noise level is similar.
        best |= {} if age else {"scale": NEW_SERIES_SCALE_WEIGHT}
        min_error = compute_error(best)
        for name in (*best, "values") if age else [name for name in best if name != "scale"]:
            for weight in (weight for weight in FEATURE_WEIGHT_GRID if weight != best[name]):
                error = compute_error(candidate := best | {name: weight})
                if error < min_error * (1 - MIN_IMPROVEMENT / np.sqrt(len(rows))):
                    best, min_error = candidate, error
        # The phases that were matched recur a cycle earlier, where they would leak into the score.
        is_unmatched = (-lags - length) % pool.cycle_length < pool.cycle_length - age
        steps, match = is_unmatched if is_unmatched.any() else slice(None), match_rows(best)
        shrinkage_factor = _estimate_shrinkage_factor(
            subtract_mean(actual)[:, steps], subtract_mean(match.average_donor_rows(past))[:, steps]
        )
        mismatch_variance = float(np.median(match.compute_mismatch_variance(scores))) if age else 0
        return SimilarityModel(best, outlier_scores, shrinkage_factor, mismatch_variance)

    def match_donors(self, scores: SimilarityScores, is_eligible: Mask) -> DonorMatch:
        """Return the nearest donors with softmax weights. `is_eligible` is [series, donor]."""
        scores = scores | {"typicality": -self.outlier_scores}
        feature_weights = self.feature_weights
        logits = sum(
            feature_weights[name] * scores[name] for name in scores if feature_weights[name]
        )
        indices, logits = _select_top_donors(np.where(is_eligible, logits, -np.inf))
        weights = np.exp(logits - np.nan_to_num(logits[:, :1], neginf=0))
        weights *= weights > 0.05  # a smaller weight does not justify the cost of a forecast
        weights = np.nan_to_num(divide_or_nan(weights, weights.sum(axis=1, keepdims=True)))
        return DonorMatch(indices, weights)

    def compute_match_probability(
        self, profiles: Floats, scores: SimilarityScores, match: DonorMatch
    ) -> Floats:
        """Return the probability [series] that `profiles` follow the donors and are not constant.

        It comes from a Gaussian likelihood ratio, with the donors' noise subtracted.
        """
        null_variances = nanmean(subtract_mean(profiles) ** 2) + MIN_VARIANCE
        donor_noise = NOISE_FRACTION * self.median_mismatch_variance
        variances = np.maximum(match.compute_mismatch_variance(scores) - donor_noise, MIN_VARIANCE)
        counts = np.minimum(np.isfinite(profiles).sum(axis=1) - 1, MAX_EFFECTIVE_SAMPLE_SIZE)
        log_ratios = np.nan_to_num(counts / 2 * np.log(null_variances / variances))
        return np.clip(0.5 + (PRIOR_MATCH_LOG_ODDS + log_ratios) / 4, 0, 1)


def _select_top_donors(scores: Floats) -> tuple[Ints, Floats]:
    """Return the top indices and values per row, and overwrite `scores`. Faster than a sort."""
    rows, top_indices, top_scores = np.arange(len(scores)), [], []
    for _ in range(DONORS_PER_SERIES):
        top_indices.append(indices := scores.argmax(axis=1))
        top_scores.append(scores[rows, indices])
        scores[rows, indices] = -np.inf
    return np.column_stack(top_indices), np.column_stack(top_scores)


def _get_default_feature_weight(name: str) -> float:
    """Return the initial weight, which remains if the pool is too small to improve on it."""
    return int(name.partition(":")[0] in ("values", "scale", "static", "id"))


def _estimate_shrinkage_factor(actual: Floats, predicted: Floats) -> float:
    """Map the slope of `actual` on `predicted`, less two standard errors, to [0, 1].

    Both are [donor, step]. An outlying donor is trimmed: it would dominate the standard error of a
    small pool, and `compute_match_probability` discounts a target that is equally atypical.
    """
    weights = np.nan_to_num(1 / (nanmean(actual**2 + predicted**2) + 1e-6))
    weights[_find_low_outlier(2 * weights * nanmean(actual * predicted))] = 0
    products = weights * np.nansum(actual * predicted, axis=1)
    squares = weights * np.nansum(np.where(np.isnan(actual), 0, predicted**2), axis=1)
    if not squares.sum() > 0:
        return 0.5  # a single donor cannot be cross-validated
    slope = products.sum() / squares.sum()
    standard_error = np.linalg.norm(products - slope * squares) / squares.sum()
    excess = slope - 2 * standard_error - ZERO_WEIGHT_SLOPE
    return float(np.clip(excess / (FULL_WEIGHT_SLOPE - ZERO_WEIGHT_SLOPE), 0, 1))


def _find_low_outlier(concordances: Floats) -> Ints:
    """Return the index of the minimum if a Hampel identifier rejects it, or else no index.

    All other `concordances` must be positive: trimming would bias the slope of independent donors.
    """
    indices = np.argsort(concordances)[: np.isfinite(concordances).sum()]
    if len(indices) < MIN_DONORS_FOR_TRIMMING or concordances[indices[1]] <= 0:
        return indices[:0]
    deviations = concordances[indices] - np.median(concordances[indices])
    robust_std = 1.4826 * np.median(np.abs(deviations))
    return indices[:1][deviations[:1] < -OUTLIER_Z_SCORE * robust_std]


def compute_value_similarity(
    scaler: SeriesScaler, targets: SeriesWindow, donors: SeriesWindow
) -> SimilarityScores:
    """Return "values", the negative log variance of the profiles' difference, and "scale"."""
    target_scales, donor_scales = scaler.estimate_scale(targets), scaler.estimate_scale(donors)
    a = scaler.normalise_window(targets, target_scales)
    b = scaler.normalise_window(donors, donor_scales)
    has_a, has_b = np.isfinite(a).astype(float), np.isfinite(b).astype(float)
    a, b, counts = np.nan_to_num(a), np.nan_to_num(b), has_a @ has_b.T
    means = divide_or_nan(a @ has_b.T - has_a @ b.T, counts)
    variances = divide_or_nan(a**2 @ has_b.T - 2 * a @ b.T + has_a @ b.T**2, counts) - means**2
    return {
        "values": np.nan_to_num(-np.log(variances + MIN_VARIANCE)),
        "scale": compute_scale_similarity(target_scales, donor_scales),
    }


def compute_scale_similarity(target_scales: Floats, donor_scales: Floats) -> Floats:
    return np.nan_to_num(-np.abs(target_scales[:, None] - donor_scales) / 2)
