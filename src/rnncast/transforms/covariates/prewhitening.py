"""Prewhitening: subtracts from a series an exponential smoothing forecast of it.

The target and the features pass through the same filters before the regression. So a covariate is
credited only with what the network could not have predicted from the level and the seasons.
"""

from collections.abc import Callable, Sequence

import numpy as np

from rnncast.data.frozen_model import FrozenModel
from rnncast.data.ragged import Floats, Mask, Ragged

SEASONAL_DECAYS = 0.7, 0.92
SEASONAL_PRIOR_COUNTS = 0.1, 1.0, 5.0
MAX_ERROR_RATIO = 0.99  # absolute residuals with / without a seasonal filter, for it to be used


class PrewhiteningFilter(FrozenModel):
    """Subtracts the exponentially weighted mean of the values at lags `period`, 2 `period`, ..."""

    decay: float
    period: int = 1
    prior_count: float = 0  # pseudo-observations of zero, which shrink the mean

    def build_filter_function(
        self, ragged: Ragged, is_present: Mask
    ) -> tuple[Callable[[Floats], Floats], Mask]:
        """Return the filter, and the points where it is defined.

        Its input must be zero where `is_present` is false.
        """
        compute_sums = self._build_ewm_sum_function(ragged)
        weights = compute_sums(is_present.astype(np.float32)) + np.float32(self.prior_count)
        is_usable = is_present & (weights > 1e-3)
        inverse_weights = np.divide(1, weights, out=np.zeros_like(weights), where=is_usable)
        return lambda values: values * is_usable - compute_sums(values) * inverse_weights, is_usable

    def _build_ewm_sum_function(self, ragged: Ragged) -> Callable[[Floats], Floats]:
        """Return a function that sums earlier values with decaying weights, by recursive doubling.

        The factors are zero where a lag would reach into another series. They are computed once
        for hundreds of features.
        """
        factors_by_lag = {
            lag: np.float32(weight) * (ragged.compact_step_indices[lag:] >= lag)
            for lag, weight in ragged.iter_ewm_passes(self.decay, self.period)
        }

        def compute_sums(values: Floats) -> Floats:
            sums = ragged.lag(values, self.period, 0)
            for lag, factors in factors_by_lag.items():
                sums[lag:] += factors * sums[:-lag]
            return sums

        return compute_sums


def prewhiten(
    filters: Sequence[PrewhiteningFilter], rows: Floats, ragged: Ragged, is_present: Mask
) -> tuple[Floats, Mask]:
    """Return `rows` [row, point] after all `filters`, and the usable points. Others are zero."""
    residuals = np.where(is_present, rows, 0).astype(np.float32, copy=False)
    for row_filter in filters:
        apply_filter, is_present = row_filter.build_filter_function(ragged, is_present)
        for row in residuals:  # one at a time, to stay in the CPU cache
            row[:] = apply_filter(row)
    return residuals, is_present


def make_level_filter(half_life: float) -> PrewhiteningFilter:
    return PrewhiteningFilter(decay=0.5 ** (1 / half_life))


def select_seasonal_filters(
    values: Floats, ragged: Ragged, level_filter: PrewhiteningFilter, seasons: Sequence[int]
) -> tuple[PrewhiteningFilter, ...]:
    """Return `level_filter`, then per season the filter that best predicts `values`, if any."""
    residuals, is_present = prewhiten([level_filter], values[None], ragged, ~np.isnan(values))
    filters = [level_filter]
    for season in seasons:
        candidates = [
            PrewhiteningFilter(decay=decay, period=season, prior_count=prior_count)
            for decay in SEASONAL_DECAYS
            for prior_count in SEASONAL_PRIOR_COUNTS
        ]
        filtered = [
            prewhiten([candidate], residuals, ragged, is_present)[0] for candidate in candidates
        ]
        errors = [np.abs(rows).sum() for rows in filtered]
        best_index = int(np.argmin(errors))
        if errors[best_index] < MAX_ERROR_RATIO * np.abs(residuals).sum():
            filters.append(candidates[best_index])
            residuals = filtered[best_index]
    return tuple(filters)
