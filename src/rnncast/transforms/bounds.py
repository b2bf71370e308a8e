"""Properties of a history that constrain its forecast: non-negative, intermittent or constant."""

from dataclasses import dataclass

import numpy as np

from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints, Mask

MIN_INTERMITTENT_ZERO_FRACTION = 1 / 3  # of a series' observations; exclusive
MIN_CONSTANT_COUNT = 8  # equal observations, from which a series gets intervals of zero width


def compute_floor(panel: Panel, minima: Floats) -> Floats:
    """Return the forecast's lower bound, 0 or -inf, for histories with these `minima`."""
    return np.where((minima >= 0) & (not panel.is_signed), 0.0, -np.inf)


def compute_origin_floors(
    panel: Panel, origins: Origins, default_minima: Floats | float = np.nan
) -> Floats:
    """Return `compute_floor` per origin. `default_minima` apply where the history is empty."""
    minima = origins.compute_history_range(panel)[0]
    return compute_floor(panel, np.where(np.isnan(minima), default_minima, minima))


def apply_floors(values: Floats, floors: Floats) -> Floats:
    """Return `values`, which is [origin, ...], clipped from below at `floors`, one per origin."""
    return np.maximum(values, floors.reshape(-1, *[1] * (values.ndim - 1)))


def is_intermittent(panel: Panel, history: Floats) -> Mask:
    """Return a mask [series]. `history` has the layout of `panel.values`."""
    observation_counts = panel.ragged.count(~np.isnan(history))
    return panel.ragged.count(history == 0) > MIN_INTERMITTENT_ZERO_FRACTION * observation_counts


@dataclass(frozen=True, eq=False)
class HistoryBounds:
    """The range of the history and the forecast's lower bound. Arrays are [origin]."""

    low: Floats
    high: Floats
    observation_counts: Ints  # before the series' first origin
    floor: Floats

    @staticmethod
    def from_panel(panel: Panel, origins: Origins) -> "HistoryBounds":
        low, high = origins.compute_history_range(panel)
        counts = panel.ragged.count(~np.isnan(origins.mask_future_values(panel)))
        return HistoryBounds(low, high, counts[origins.series], compute_floor(panel, low))

    @property
    def is_constant(self) -> Mask:
        return self.low == self.high

    @property
    def is_confirmed_constant(self) -> Mask:
        return self.is_constant & (self.observation_counts >= MIN_CONSTANT_COUNT)
