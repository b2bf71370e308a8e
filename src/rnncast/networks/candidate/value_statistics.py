"""How a window's values are spread, and their plain means: all that is blind to their order."""

from typing import NamedTuple

import numpy as np

from rnncast.data.column_statistics import (
    compute_ewm_weights,
    compute_nanquantiles,
    compute_weighted_means,
    fill_nan,
    take_per_origin,
)
from rnncast.data.forecast import QUANTILE_GRID
from rnncast.data.ragged import Floats
from rnncast.networks.candidate.history import History

POINTS = 768
RATE_SPANS = 3, 8, 24, 72, 250, 10_000
RECURRING = 3  # times that a large value must have come, to count in the mean


class Amounts(NamedTuple):
    """All arrays end with the origin's axis. The last three are in the linear unit."""

    spreads: Floats  # [2, probability]: from their median, without the seasons and with them
    bounds: Floats  # [2]: beyond these a value is a freak, and counts in a mean as the bound
    bounded: Floats  # [time]
    rates: Floats  # [span]: fading means of the bounded values


def amounts(history: History) -> Amounts:
    spreads = np.array(
        [
            compute_nanquantiles(history.adjusted[-POINTS // 4 :], *QUANTILE_GRID),
            compute_nanquantiles(history.values[-POINTS // 2 :], *QUANTILE_GRID) / history.noise,
        ]
    )
    spreads -= spreads[:, [QUANTILE_GRID.index(0.5)]]

    linear = history.to_linear(history.window)
    ordered = np.sort(linear[-POINTS:].T.copy()).T
    count = history.present[-POINTS:].sum(axis=0).astype(int)
    middle = take_per_origin(ordered, count // 2)
    # Where few values lie to one side, as in a slow mover, fewer will do.
    below, above = (
        np.minimum(np.sum(side, axis=0) // 2, RECURRING - 1)
        for side in (ordered < middle, ordered > middle)
    )
    bounds = middle + 3 * (take_per_origin(ordered, np.array([below, count - 1 - above])) - middle)
    bounded = fill_nan(linear).clip(*bounds)
    rates = compute_weighted_means(
        compute_ewm_weights(len(linear), RATE_SPANS), bounded, history.present
    )
    return Amounts(spreads, bounds, bounded, rates)
