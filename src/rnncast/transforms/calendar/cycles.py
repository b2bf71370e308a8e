"""Proposes periods for peaks or troughs that recur every N rows, such as a fortnightly order."""

import numpy as np

from rnncast.data.ragged import Floats, Ints

MIN_GAP_COUNT = 3


def propose_cycles(values: Floats) -> Ints:
    """Return (series, period, row) triples at which most extremes of `values` [row, series] recur.

    Testing every period at every phase would cost several times as much as all other features.
    """
    values, candidates = np.ascontiguousarray(values.T), []
    ordered, last = np.sort(values), np.isfinite(values).sum(axis=1, keepdims=True) - 1
    # Not the minimum and maximum, which may be outliers.
    low, middle, high = (
        np.take_along_axis(ordered, np.clip(rank, 0, last.clip(0)), axis=1)
        for rank in (MIN_GAP_COUNT, last // 2, last - MIN_GAP_COUNT)
    )
    shape = *values.shape, values.shape[1]
    for is_extreme in values > (middle + high) / 2, values < (middle + low) / 2:
        series, rows = np.nonzero(is_extreme)
        is_same = series[1:] == series[:-1]
        series, gaps, rows = series[1:][is_same], np.diff(rows)[is_same], rows[1:][is_same]
        keys = np.ravel_multi_index((series, gaps, rows % gaps), shape)
        keys, counts = np.unique(keys, return_counts=True)
        triples = np.column_stack(np.unravel_index(keys, shape))
        is_majority = 2 * counts > np.bincount(series)[triples[:, 0]]
        candidates.append(triples[(counts >= MIN_GAP_COUNT) & is_majority])
    return np.concatenate(candidates)
