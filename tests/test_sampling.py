"""Systematic sampling."""

import numpy as np
import pytest

from rnncast.data.sampling import sample_evenly


@pytest.mark.parametrize(
    ("count", "max_count", "rounding", "expected"),
    [
        (0, 3, np.floor, []),
        (3, 5, np.floor, [0, 1, 2]),
        (9, 4, np.floor, [0, 2, 5, 8]),
        (9, 4, np.round, [0, 3, 5, 8]),
    ],
)
def test_sample_spans_range_without_duplicates(count, max_count, rounding, expected):
    assert sample_evenly(count, max_count, rounding).tolist() == expected
