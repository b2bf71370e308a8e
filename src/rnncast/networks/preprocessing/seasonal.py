"""Seasonal profiles as estimated at every origin."""

import numpy as np

from rnncast.data.ragged import Floats, Ints, Ragged
from rnncast.networks.preprocessing.window import SlidingWindowView

# The decay per cycle of the slow and the fast exponentially weighted estimate.
SLOW_DECAY, FAST_DECAY = 0.95, 0.6


class SeasonalProfile:
    """A seasonal pattern per origin: the last cycle of `signal`, linearly detrended."""

    def __init__(self, signal: Floats, ragged: Ragged, period: int) -> None:
        self.period, self.window_view = period, SlidingWindowView(signal, period)
        seasonal_differences = signal - ragged.lag(signal, period)
        self.is_undefined = np.isnan(seasonal_differences)
        # The trend line at an origin is `trend_coefficients[origin] @ trend_basis`.
        terms = ragged.rolling_mean(signal, period), np.nan_to_num(seasonal_differences / period)
        self.trend_coefficients = np.stack(terms, axis=1, dtype=np.float32)
        self.trend_basis = np.array(
            [np.ones(period), np.arange(period) - (period - 1) / 2], np.float32
        )

    @staticmethod
    def estimate_causal(
        values: Floats, ragged: Ragged, period: int, decay: float
    ) -> "SeasonalProfile":
        """Return the profile that integrates exponentially weighted first differences per phase.

        It uses no later points. Differences are nearly unaffected by trends and level shifts.
        """
        changes = ragged.ewm_mean(values - ragged.lag(values, 1), decay, period=period)
        return SeasonalProfile(ragged.accumulate(np.add, np.nan_to_num(changes), 0), ragged, period)

    def get_past_values(self, points: Ints, count: int) -> Floats:
        """Return the pattern [..., count] over the `count` steps that end at `points`."""
        return self._tile_cycle(points, slice(-count, None), np.arange(-count, 0))

    def get_future_values(self, points: Ints, count: int) -> Floats:
        return self._tile_cycle(points, slice(count), np.arange(count))

    def _tile_cycle(self, points: Ints, part: slice, steps: Ints) -> Floats:
        cycle = self.window_view.get_past_windows(points, part)
        cycle -= self.trend_coefficients.take(points, axis=0) @ self.trend_basis[:, part]
        cycle[self.is_undefined[points]] = 0
        return cycle if len(steps) <= self.period else cycle.take(steps % self.period, axis=-1)


def fill_gaps_seasonally(values: Floats, ragged: Ragged, period: int) -> Floats:
    """Return `values` with NaN imputed as level plus seasonality; for inputs, never for targets."""
    is_missing = np.isnan(values)
    if not is_missing.any():
        return values
    level = np.nan_to_num(ragged.forward_fill(ragged.rolling_mean(values, period)))
    seasonal = np.nan_to_num(ragged.ewm_mean(values - level, 0.7, period=period))
    return np.where(is_missing, level + seasonal, values)
