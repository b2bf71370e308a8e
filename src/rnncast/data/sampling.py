"""Systematic sampling, which bounds the cost of a statistic without a random seed."""

from collections.abc import Callable

import numpy as np

from rnncast.data.ragged import Floats, Ints


def sample_evenly(
    count: int, max_count: int, rounding: Callable[[Floats], Floats] = np.floor
) -> Ints:
    """Return at most `max_count` distinct, evenly spaced indices of `range(count)`, ascending.

    `rounding` maps the fractional positions to indices.
    """
    return rounding(np.linspace(0, count - 1, min(count, max_count))).astype(int)
