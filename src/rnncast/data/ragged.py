"""Ragged arrays: series of unequal length in one flat array, at a cost linear in the points."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Item = TypeVar("Item", bound=np.generic)

MIN_EWM_WEIGHT = 1e-3  # exponential sums stop doubling their span at this weight


@dataclass(frozen=True, eq=False)
class Ragged:
    """The layout of series in a flat array [point]. All `lengths` are at least 1."""

    lengths: Ints

    @cached_property
    def offsets(self) -> Ints:
        """[series]: the flat index of the first point."""
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def step_indices(self) -> Ints:
        """[point]: the zero-based index within the series."""
        return np.arange(self.lengths.sum()) - self.repeat_per_series(self.offsets)

    @cached_property
    def compact_step_indices(self) -> Ints:
        """`step_indices` in the narrowest type, which compares fastest."""
        return self.step_indices.astype(self._compact_dtype)

    @cached_property
    def _compact_dtype(self) -> np.dtype[Any]:
        return np.min_scalar_type(self.lengths.max(initial=0))

    def repeat_per_series(self, per_series: NDArray[Any]) -> NDArray[Any]:
        """Expand `per_series` from [series, ...] to [point, ...]."""
        return np.repeat(per_series, self.lengths, axis=0)

    def split(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        return np.split(values, self.offsets[1:])

    def count(self, mask: Mask) -> Ints:
        # NumPy converts the whole mask first, so a narrow type saves time and memory.
        return np.add.reduceat(mask, self.offsets, dtype=self._compact_dtype).astype(np.int64)

    def mean(self, values: Floats) -> Floats:
        """Return the mean per series, skipping NaN; NaN for a series without observations."""
        is_observed = ~np.isnan(values)
        values = values if is_observed.all() else np.where(is_observed, values, 0)
        return divide_or_nan(np.add.reduceat(values, self.offsets), self.count(is_observed))

    def min(self, values: Floats) -> Floats:
        return np.fmin.reduceat(values, self.offsets)

    def max(self, values: Floats) -> Floats:
        return np.fmax.reduceat(values, self.offsets)

    def lag(
        self, values: NDArray[Item], step_count: int, fill_value: float = np.nan
    ) -> NDArray[Item]:
        """Return `values` delayed by `step_count` within every series, padded by `fill_value`."""
        shifted = np.empty_like(values)
        shifted[step_count:] = values[: max(len(values) - step_count, 0)]
        shifted[self.compact_step_indices < step_count] = fill_value
        return shifted

    def forward_fill(self, values: Floats) -> Floats:
        """Return `values` with NaN replaced by the series' last observation, if it has one."""
        if (is_source := ~np.isnan(values)).all():
            return values.copy()
        is_source[self.offsets] = True
        return values[np.maximum.accumulate(np.where(is_source, np.arange(len(values)), 0))]

    def accumulate(self, combine: np.ufunc, values: Floats, identity: float = np.nan) -> Floats:
        """Return the running minimum (`np.fmin`), maximum (`np.fmax`) or sum (`np.add`) per series.

        `identity` is the neutral element of `combine`: 0 for the sum.
        """
        for bit in range(int(self.lengths.max()).bit_length()):
            values = combine(values, self.lag(values, 1 << bit, identity))
        return values

    def mask_after(self, values: Floats, counts: Ints) -> Floats:
        """Return `values` with NaN after the first `counts` [series] points."""
        return np.where(self.get_prefix_mask(counts), values, np.nan)

    def get_prefix_mask(self, counts: Ints) -> Mask:
        """Return a mask [point] of the first `counts` [series] points."""
        counts = np.clip(counts, 0, self.lengths)
        run_lengths = np.column_stack([counts, self.lengths - counts]).ravel()
        return np.tile([True, False], len(counts)).repeat(run_lengths)

    def find_mask_bounds(self, mask: Mask) -> tuple[Ints, Ints]:
        """Return the steps [start, stop) that span `mask` per series; (length, 0) if all False."""
        if mask.all():
            return np.zeros_like(self.lengths), self.lengths
        steps, has_any = self.compact_step_indices, self.count(mask) > 0
        start = np.minimum.reduceat(np.where(mask, steps, steps.max()), self.offsets)
        stop = np.maximum.reduceat((steps + 1) * mask, self.offsets).astype(self.lengths.dtype)
        return np.where(has_any, start, self.lengths), stop

    def rolling_mean(self, values: Floats, width: int) -> Floats:
        """Return the trailing moving average over `width` points, skipping NaN."""
        return self._compute_weighted_mean(partial(_compute_rolling_sum, width), values)

    def ewm_mean(self, values: Floats, decay: float, period: int = 1) -> Floats:
        """Return the exponentially weighted mean at every point, skipping NaN.

        The value `k * period` steps earlier has weight `decay ** k`.
        """
        return self._compute_weighted_mean(partial(_compute_ewm_sum, decay, period), values)

    def iter_ewm_passes(self, decay: float, period: int) -> Iterator[tuple[int, float]]:
        """Yield (lag, weight) for the passes `sums += weight * lagged sums` of an EWM sum."""
        lag, weight = period, float(decay)
        while lag < self.lengths.max() and weight > MIN_EWM_WEIGHT:
            yield lag, weight
            lag, weight = 2 * lag, weight * weight

    def _compute_weighted_mean(
        self, weighted_sum: Callable[["Ragged", Floats], Floats], values: Floats
    ) -> Floats:
        """Return `weighted_sum` of the observed `values`, divided by the sum of their weights."""
        is_observed, max_length_index = ~np.isnan(values), self.lengths.argmax()
        pattern = is_observed[self.offsets[max_length_index] :][: self.lengths[max_length_index]]
        # Usually all series miss the same steps, and then share their sums of weights.
        is_complete = is_observed.all()
        if is_complete or np.array_equal(pattern.take(self.step_indices), is_observed):
            single_series = Ragged(self.lengths[[max_length_index]])
            weights = weighted_sum(single_series, pattern.astype(values.dtype)).take(
                self.step_indices
            )
        else:
            weights = weighted_sum(self, is_observed.astype(values.dtype))
        sums = weighted_sum(
            self, values.copy() if is_complete else np.where(is_observed, values, 0)
        )
        with np.errstate(invalid="ignore"):  # 0 / 0, where there is no value
            return np.divide(sums, weights, out=sums)


# Both sums use recursive doubling (a Hillis-Steele scan). Unlike one cumulative sum over the flat
# array, it keeps rounding errors within a series. Both overwrite `sums`.


def _compute_rolling_sum(width: int, ragged: Ragged, sums: Floats) -> Floats:
    result, summed_width = np.zeros_like(sums), 0
    for bit in range(width.bit_length()):
        if width >> bit & 1:
            result += ragged.lag(sums, summed_width, 0)
            summed_width += 1 << bit
        if summed_width < width:
            sums += ragged.lag(sums, 1 << bit, 0)
    return result


def _compute_ewm_sum(decay: float, period: int, ragged: Ragged, sums: Floats) -> Floats:
    lagged = np.empty_like(sums)
    for lag, weight in ragged.iter_ewm_passes(decay, period):
        np.multiply(sums[:-lag], weight, out=lagged[lag:])
        lagged[ragged.compact_step_indices < lag] = 0
        sums += lagged
    return sums


def divide_or_nan(numerator: NDArray[Any], denominator: NDArray[Any]) -> Floats:
    """Return `numerator / denominator`, with NaN where `denominator` is zero."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(denominator == 0, np.nan, numerator / denominator)
