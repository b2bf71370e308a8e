"""The output of every predictor: point forecasts with optional quantiles and means."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rnncast.data.notes import Note, merge_notes
from rnncast.data.ragged import Floats, Ints

Probabilities = tuple[float, ...]  # ascending
# The deciles, and the bounds of the 90%, 95% and 99% prediction intervals.
QUANTILE_GRID = (0.005, 0.025, 0.05, *(decile / 10 for decile in range(1, 10)), 0.95, 0.975, 0.995)


def levels_to_probabilities(levels: Sequence[float]) -> Probabilities:
    """Return the probabilities that bound the central intervals at `levels` (in percent)."""
    return tuple(
        sorted({round(0.5 + side * level / 200, 12) for level in levels for side in (-1, 1)})
    )


def compute_log_odds(probabilities: Any) -> Floats:
    return np.log(np.divide(probabilities, np.subtract(1, probabilities)))


def _compute_quadrature_weights() -> Floats:
    nodes = compute_log_odds((np.arange(1000) + 0.5) / 1000)
    knots = compute_log_odds(QUANTILE_GRID)
    return np.array([np.interp(nodes, knots, basis).mean() for basis in np.eye(len(knots))])


QUADRATURE_WEIGHTS = _compute_quadrature_weights()


def integrate_quantiles(quantiles: Floats) -> Floats:
    """Return the mean implied by `quantiles` [..., QUANTILE_GRID].

    The quantile function is linear in log-odds between them, and constant beyond the outer ones.
    """
    return quantiles @ QUADRATURE_WEIGHTS


@dataclass(frozen=True, eq=False)
class Forecast:
    """Forecasts as arrays of [origin, step]."""

    point: Floats  # the median
    quantiles: Floats | None = None  # [origin, step, probability]
    probabilities: Probabilities = QUANTILE_GRID
    mean: Floats | None = None
    notes: Sequence[Note] = ()

    @staticmethod
    def combine_arrays(parts: Sequence["Forecast"], combine: Callable[[Any], Floats]) -> "Forecast":
        """Apply `combine` to the points of `parts`, and to quantiles and means that all have."""
        grid = parts[0].probabilities

        def combine_optional(arrays: list[Floats | None]) -> Any:
            return None if any(array is None for array in arrays) else combine(arrays)

        return Forecast(
            combine_optional([part.point for part in parts]),
            combine_optional([part.interpolate_quantiles(grid).quantiles for part in parts]),
            grid,
            combine_optional([part.mean for part in parts]),
            merge_notes([note for part in parts for note in part.notes]),
        )

    @staticmethod
    def concatenate(parts: Sequence["Forecast"], rows: Ints | slice = slice(None)) -> "Forecast":
        """Concatenate `parts` along the origin axis and select `rows`."""
        return Forecast.combine_arrays(parts, lambda arrays: np.concatenate(arrays)[rows])

    def map_arrays(self, function: Callable[[Floats], Floats]) -> "Forecast":
        """Apply `function`, which takes and returns [origin, step, any], to every array."""
        point, quantiles, mean = self.point, self.quantiles, self.mean
        return replace(
            self,
            point=function(point[..., None])[..., 0],
            quantiles=None if quantiles is None else function(quantiles),
            mean=None if mean is None else function(mean[..., None])[..., 0],
        )

    @property
    def mean_or_point(self) -> Floats:
        return self.point if self.mean is None else self.mean

    def with_notes(self, notes: Sequence[Note]) -> "Forecast":
        return replace(self, notes=[*self.notes, *notes])

    def interpolate_quantiles(self, probabilities: Probabilities) -> "Forecast":
        """Return this forecast at `probabilities`, inter- and extrapolated in log-odds."""
        if self.quantiles is None or not probabilities:
            return replace(self, quantiles=None)
        if probabilities == self.probabilities:
            return self
        if set(probabilities) <= set(self.probabilities):
            indices = [self.probabilities.index(probability) for probability in probabilities]
            return replace(
                self, quantiles=self.quantiles[..., indices], probabilities=probabilities
            )
        knots, requested = compute_log_odds(self.probabilities), compute_log_odds(probabilities)
        upper = np.clip(np.searchsorted(knots, requested), 1, len(knots) - 1)
        fraction = (requested - knots[upper - 1]) / (knots[upper] - knots[upper - 1])
        low, high = self.quantiles[..., upper - 1], self.quantiles[..., upper]
        quantiles = np.where(fraction == 1, high, low + fraction * (high - low))
        return replace(self, quantiles=quantiles, probabilities=probabilities)

    @property
    def intervals(self) -> dict[float, tuple[Floats, Floats]]:
        """The (lower, upper) bounds of the central intervals by level, narrowest first."""
        if self.quantiles is None:
            return {}
        quantiles = dict(zip(self.probabilities, np.moveaxis(self.quantiles, -1, 0)))
        bounds = {round(200 * p - 100, 9): (round(1 - p, 12), p) for p in quantiles if p > 0.5}
        return {
            level: (quantiles[low], quantiles[high])
            for level, (low, high) in bounds.items()
            if low in quantiles
        }
