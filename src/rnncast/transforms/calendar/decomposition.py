"""Series as the sum of calendar effects, a baseline from neighbouring rows, and residuals."""

from collections.abc import Sequence

import numpy as np

from rnncast.data.column_statistics import compute_nanmedian, compute_observed_mask, fill_nan
from rnncast.data.ragged import Floats, Ints, Mask, divide_or_nan
from rnncast.transforms.calendar.indicators import IndicatorMatrix, Pairs

MEDIAN_VARIANCE = 1.5  # variance of a median relative to that of a mean
DAY_LAGS, WEEK_LAGS = (-21, -14, -7, 7, 14, 21), (-4, -3, -2, -1, 1, 2, 3, 4)


class Decomposition:
    """`values` = `total` + `baseline` + `residuals`, all [row, series].

    `effects` is [feature, series], and `total` their sum on each row.
    """

    def __init__(self, values: Floats, is_sparse: Mask, indicators: IndicatorMatrix) -> None:
        self.values, self.is_sparse, self.indicators = values, is_sparse, indicators
        self.lags = DAY_LAGS if indicators.is_daily else WEEK_LAGS
        self.effects = np.zeros((len(indicators.features), values.shape[1]), np.float32)
        self.total, self.baseline, self.residuals = np.zeros((3, *values.shape), np.float32)
        self.is_observed = np.isfinite(values)
        self.row_counts = self.is_observed.sum(axis=0)
        # The user's events may last weeks, so they are excluded from their own baseline.
        self._is_in_event = np.zeros(values.shape, bool)
        for feature in np.flatnonzero(indicators.kinds == "user").tolist():
            rows = indicators.get_rows(feature)
            self._is_in_event[rows] |= self.is_observed[rows].sum(axis=0) < self.row_counts / 3
        # Closed holidays cluster, and would make the open days between them look exceptional.
        for feature in np.flatnonzero(np.isin(indicators.kinds, ("holiday", "day off"))).tolist():
            rows = indicators.get_rows(feature)
            self._is_in_event[rows] |= (values[rows] == 0) & ~is_sparse
        # A row that is zero like its neighbours, such as a Sunday, says nothing about its date.
        self.is_closed = np.zeros(values.shape, bool)
        self.update_baseline()
        self.is_closed = (values == 0) & (self.baseline == 0) & ~is_sparse
        self.residuals[self.is_closed] = np.nan
        self.noise = _estimate_noise(self.residuals)

    def update_baseline(self, series: Ints | slice = slice(None)) -> None:
        is_closed = self.is_closed[:, series]
        adjusted = self.values[:, series] - self.total[:, series] * ~is_closed
        neighbours = np.where(self._is_in_event[:, series], np.nan, adjusted)
        baseline = compute_baseline(neighbours, self.lags, self.is_sparse[series])
        self.baseline[:, series] = baseline
        self.residuals[:, series] = np.where(is_closed, np.nan, adjusted - baseline)

    def add_effects(self, pairs: Pairs, changes: Floats) -> None:
        changes = changes.astype(np.float32)
        self.effects[pairs.index] += changes
        np.add.at(self.total, pairs.cells, changes[pairs.owners])
        self.update_baseline(np.unique(pairs.series))

    def estimate_effect(self, feature: int) -> tuple[Floats, Floats]:
        """Return each series' own estimate of the effect of `feature`, and its precision."""
        samples = self.residuals[self.indicators.get_rows(feature)] + self.effects[feature]
        if not len(samples):
            return np.zeros_like(self.noise), np.zeros_like(self.noise)
        counts = np.isfinite(samples).sum(axis=0)
        means = divide_or_nan(np.nansum(samples, axis=0), counts)
        estimates = np.where(self.is_sparse, means, compute_nanmedian(samples))
        # Widely scattered occurrences contain something else, such as a stock-out.
        scatter = np.where(
            self.is_sparse, 0, fill_nan(compute_nanmedian(np.abs(samples - estimates)))
        )
        return fill_nan(estimates), counts / np.maximum(
            MEDIAN_VARIANCE * self.noise**2, scatter**2 / 4
        )

    def apply_prior(self, feature: int, mean: Floats | float, std: Floats | float) -> None:
        """Set the effects of `feature` to their posterior means under a normal prior."""
        estimates, precision = self.estimate_effect(feature)
        effects = (precision * estimates + mean / std**2) / (precision + std**-2)
        changes, rows = effects - self.effects[feature], self.indicators.get_rows(feature)
        self.effects[feature] += changes
        self.total[rows] += changes
        self.residuals[rows] -= changes


def compute_baseline(values: Floats, lags: Sequence[int], is_sparse: Mask) -> Floats:
    """Return [row, series]: the median of the rows at `lags`, or their mean in a sparse series."""
    padded = np.pad(values, [(max(lags), max(lags)), (0, 0)], constant_values=np.nan)
    neighbours = [padded[max(lags) + lag :][: len(values)] for lag in lags]
    # An insertion sort of whole arrays. Only `maximum` propagates NaN, so gaps end up last.
    ordered: list[Floats] = []
    for larger in neighbours:
        for rank, current in enumerate(ordered):
            ordered[rank], larger = np.fmin(current, larger), np.maximum(current, larger)
        ordered.append(larger)
    middles = ordered[0].copy(), ordered[0].copy()
    for rank in range(1, len(ordered)):
        np.copyto(middles[rank % 2], ordered[(rank + 1) // 2], where=~np.isnan(ordered[rank]))
    baseline = (middles[0] + middles[1]) / 2
    stacked = np.array([array[:, is_sparse] for array in neighbours])
    baseline[:, is_sparse] = divide_or_nan(
        fill_nan(stacked).sum(axis=0), compute_observed_mask(stacked).sum(axis=0)
    )
    return baseline


def _estimate_noise(residuals: Floats) -> Floats:
    """Return a robust standard deviation per series."""
    magnitudes = np.abs(residuals)
    medians = fill_nan(compute_nanmedian(magnitudes))
    # The mean counts too, since most residuals of small counts are zero.
    clipped = np.minimum(magnitudes, np.where(medians > 0, 4 * medians, 1))
    means = fill_nan(
        divide_or_nan(fill_nan(clipped).sum(axis=0), np.isfinite(magnitudes).sum(axis=0))
    )
    return (0.6 * medians + 0.55 * means + 0.004).astype(np.float32)
