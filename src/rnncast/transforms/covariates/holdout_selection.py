"""Estimates the variants' weights and the effect's shrinkage factor on the holdout."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rnncast.data.origins import Origins
from rnncast.data.ragged import Floats, Ints, divide_or_nan
from rnncast.data.split import estimate_effective_sample_size
from rnncast.transforms.covariates.combination_weights import fit_combination_weights
from rnncast.transforms.covariates.target_transform import TargetTransform

MIN_VARIANT_WEIGHT = 0.15  # a smaller weight does not justify a pass through the network
SHRINKAGE_GRID = np.linspace(0, 1, 21)
SHRINKAGE_PRIOR_STD = 0.35
NO_SHRINKAGE_LOG_ODDS = 0.7  # extra prior mass at factor 1, if that is the prior mean
# Upper bounds on the independent errors: within one forecast, and on one date across series.
MAX_SAMPLES_PER_FORECAST, MAX_SAMPLES_PER_DATE = 3, 6


@dataclass(frozen=True, eq=False)
class HoldoutForecasts:
    """Point forecasts of the holdout. They and `actual` are [origin, step]."""

    variant_forecasts: Sequence[Floats]
    no_covariate_forecast: Floats
    origins: Origins
    positions: Ints  # [origin], on the calendar
    target_transform: TargetTransform  # of the first variant, with arrays of shape [origin, 1]

    def estimate_variant_weights(self, actual: Floats, prior: Sequence[float]) -> Floats:
        sample_size = estimate_effective_sample_size(self.origins, actual)
        forecasts = np.array(self.variant_forecasts)
        weights = fit_combination_weights(forecasts, actual, np.array(prior), sample_size)
        weights = np.where(weights < MIN_VARIANT_WEIGHT, 0, weights)
        return weights / weights.sum()

    def estimate_shrinkage_factor(
        self, actual: Floats, weights: Floats, prior_mean: float
    ) -> float:
        """Return the MAP factor: 0 is `no_covariate_forecast`, and 1 the variants' combination.

        If the two hardly differ, as when the holdout has no promotion, it stays at `prior_mean`.
        """
        transform, baseline = self.target_transform, self.no_covariate_forecast
        combined = np.tensordot(weights, self.variant_forecasts, 1)
        is_scored = ~np.isnan(actual + combined + baseline)
        # Origins are weighted so that a large error of either forecast counts as one observation.
        errors, scales = (
            np.sum(values, axis=1, keepdims=True, where=is_scored)
            for values in (np.abs(actual - combined) + np.abs(actual - baseline), np.abs(actual))
        )
        # With all actual values zero, a median just above zero would otherwise dominate the loss.
        scales = np.maximum(scales, transform.scale)
        normalisers = np.sqrt(errors * scales) + errors / 10
        origin_weights = np.nan_to_num(divide_or_nan(np.ones(1), normalisers))
        start, end = transform.transform(baseline), transform.transform(combined)
        losses = np.empty(len(SHRINKAGE_GRID))
        for index, factor in enumerate(SHRINKAGE_GRID):
            forecast = transform.inverse_transform(start + factor * (end - start))
            losses[index] = np.sum(origin_weights * np.abs(actual - forecast), where=is_scored)

        horizon = actual.shape[1]
        date_count = len(np.unique((self.positions[:, None] + np.arange(horizon))[is_scored]))
        forecast_count = estimate_effective_sample_size(self.origins, actual)
        sample_size = min(
            forecast_count * min(horizon, MAX_SAMPLES_PER_FORECAST),
            MAX_SAMPLES_PER_DATE * date_count,
        )
        prior_penalties = ((SHRINKAGE_GRID - prior_mean) / SHRINKAGE_PRIOR_STD) ** 2 / 2
        negative_log_posterior = sample_size * np.log(losses + 1e-12) + prior_penalties
        negative_log_posterior[-1] -= NO_SHRINKAGE_LOG_ODDS * (prior_mean == 1)
        return float(SHRINKAGE_GRID[np.argmin(negative_log_posterior)])
