"""Statistics over the first axis of arrays [step, ..., series or origin] with NaN for missing.

With the series axis last, every pass is one long vector operation, however short the history.
"""

import numpy as np

from rnncast.data.ragged import Floats, Ints

EPSILON = np.float32(1e-20)
MAX_SWAP_SORT_LENGTH = 14  # rows; longer columns are sorted one at a time


def fill_nan(values: Floats, fill_value: Floats | float = 0) -> Floats:
    return np.where(np.isnan(values), np.asarray(fill_value, values.dtype), values)


def compute_nanmedian(values: Floats) -> Floats:
    """Return `np.nanmedian(values, axis=0)`, many times faster and without its warning."""
    return compute_nanquantiles(values, 0.5)[0]


def compute_nanquantiles(values: Floats, *probabilities: float) -> list[Floats]:
    """Return one quantile array over axis 0 per probability, skipping NaN.

    Ranks are rounded to the nearest half, so a quantile is a value or the midpoint of two.
    """
    columns = values.reshape(len(values), -1)
    count = len(values) - np.isnan(columns).sum(axis=0, dtype=np.int32)
    # The sorts differ in memory layout: a column's rank r is at `offsets + r * stride`.
    if len(values) <= MAX_SWAP_SORT_LENGTH:
        ordered, stride, offsets = _sort_odd_even(columns), len(count), np.arange(len(count))
    else:
        ordered, stride = columns.T.copy(), 1
        ordered.sort()
        offsets = np.arange(0, columns.size, len(values))
    quantiles = []
    for probability in probabilities:
        doubled_ranks = (
            2 * probability * np.maximum(np.arange(len(values) + 1) - 1, 0) + 0.5
        ).astype(int)
        lower, upper = (
            ordered.take(offsets + (stride * ranks).take(count))
            for ranks in (doubled_ranks // 2, (doubled_ranks + 1) // 2)
        )
        quantiles.append(((lower + upper) / 2).reshape(values.shape[1:]))
    return quantiles


def _sort_odd_even(columns: Floats) -> Floats:
    """Return `columns` sorted along axis 0, NaN last, by odd-even transposition sort.

    It swaps whole rows, which is faster than `np.sort` on many short columns.
    """
    columns = columns.copy()
    for phase in range(len(columns)):
        upper, lower = columns[phase % 2 : -1 : 2], columns[phase % 2 + 1 :: 2]
        smaller = np.fmin(upper, lower)
        np.maximum(upper, lower, out=lower)
        upper[...] = smaller
    return columns


def compute_weighted_means(weights: Floats, values: Floats, counts: Floats) -> Floats:
    """Return one mean of `values` over axis 0 per row of `weights`; 0 where all weights are 0.

    `values` contains no NaN. `counts` has its shape and multiplies the weight of every value.
    """
    sums, totals = (weights @ array.reshape(len(values), -1) for array in (values * counts, counts))
    return (sums / (totals + EPSILON)).reshape(len(weights), *values.shape[1:])


def compute_ewm_weights(length: int, spans: tuple[float, ...]) -> Floats:
    """Return exponential weights [span, length]: exp(-age / span), with the last step at age 0."""
    ages = np.arange(length)[::-1] / np.array(spans)[:, None]
    # Truncated, because arithmetic on subnormal numbers is slow.
    return np.where(ages < 25, np.exp(-ages), 0).astype(np.float32)


def compute_observed_mask(values: Floats) -> Floats:
    """Return a float32 mask: 1 where `values` is observed, 0 where it is NaN."""
    return (~np.isnan(values)).astype(np.float32)


def take_per_origin(table: Floats, rows: Ints) -> Floats:
    """Gather `rows` [..., origin] from `table` [..., row, origin], separately per origin."""
    origin_count = table.shape[-1]
    return table.reshape(*table.shape[:-2], -1).take(
        rows * origin_count + np.arange(origin_count), axis=-1
    )


def take_lagged(values: Floats, lags: Ints) -> Floats:
    """Return `values` [step, origin] at `lags` before the last step; NaN outside the window."""
    padding = np.full((1, values.shape[1]), np.nan, values.dtype)
    return take_per_origin(
        np.concatenate([padding, values, padding]), (len(values) - lags).clip(0, len(values) + 1)
    )
