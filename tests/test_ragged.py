"""Ragged-array operations against pandas and plain loops."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from rnncast.data.ragged import Ragged


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.integers(1, 25), min_size=1, max_size=4), st.integers(1, 14), st.integers(0, 99))
def test_operations_match_pandas_groupby(lengths, width, seed):
    rng, ragged = np.random.default_rng(seed), Ragged(np.array(lengths))
    values = np.where(rng.random(sum(lengths)) < 0.2, np.nan, rng.normal(size=sum(lengths)))
    grouped = pd.Series(values).groupby(np.repeat(range(len(lengths)), lengths))
    assert_allclose = np.testing.assert_allclose
    assert_allclose(ragged.mean(values), grouped.mean())
    assert_allclose(ragged.lag(values, width), grouped.shift(width))
    assert_allclose(ragged.forward_fill(values), grouped.ffill())
    assert_allclose(ragged.accumulate(np.fmax, values), grouped.expanding().max())
    assert_allclose(
        ragged.rolling_mean(values, width), grouped.rolling(width, min_periods=1).mean(), atol=1e-12
    )
    assert_allclose(ragged.ewm_mean(values, 0.9), grouped.ewm(alpha=0.1).mean(), atol=1e-12)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.lists(st.sampled_from([1, 2, 9, 255, 256, 300]), min_size=1, max_size=4),
    st.sampled_from([0, 0.1, 0.9, 1]),
)
def test_mask_operations_match_loop_over_series(lengths, true_fraction):
    rng, ragged = np.random.default_rng(0), Ragged(np.array(lengths))
    mask, counts = rng.random(sum(lengths)) < true_fraction, rng.integers(-1, 12, len(lengths))
    true_indices = [np.flatnonzero(part) for part in ragged.split(mask)]
    start, stop = ragged.find_mask_bounds(mask)
    assert ragged.count(mask).tolist() == [len(indices) for indices in true_indices]
    assert start.tolist() == [
        min(indices, default=length) for indices, length in zip(true_indices, lengths)
    ]
    assert stop.tolist() == [max(indices + 1, default=0) for indices in true_indices]
    expected_prefix = [
        step < count for length, count in zip(lengths, counts) for step in range(length)
    ]
    assert ragged.get_prefix_mask(counts).tolist() == expected_prefix
