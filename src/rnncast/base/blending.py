"""Weighted averaging of forecasts, quantile by quantile (Vincentisation)."""

from collections.abc import Sequence

import numpy as np

from rnncast.data.forecast import Forecast
from rnncast.data.ragged import Floats


def blend_forecasts(forecasts: Sequence[Forecast], weights: Floats | Sequence[float]) -> Forecast:
    """Return the weighted sum of the points, and of the quantiles and means if all have them.

    `weights` is [forecast], [forecast, origin] or [forecast, origin, step], and sums to 1 over
    its first axis.
    """
    if len(forecasts) == 1:
        return forecasts[0]

    def sum_weighted(arrays: list[Floats]) -> Floats:
        expanded = np.expand_dims(weights, tuple(range(np.ndim(weights), arrays[0].ndim + 1)))
        total = expanded[0] * arrays[0]
        for weight, array in zip(expanded[1:], arrays[1:], strict=True):
            total += weight * array
        return total

    return Forecast.combine_arrays(forecasts, sum_weighted)
