"""Forecast origins."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints, Ragged


@dataclass(frozen=True, eq=False)
class Origins:
    """One forecast per row: a series index and a history length, sorted by both."""

    series: Ints
    history_lengths: Ints

    @staticmethod
    def at_end(panel: Panel) -> "Origins":
        """Return one origin per series of `panel`, after its last point."""
        return Origins(np.arange(len(panel)), panel.lengths)

    def __len__(self) -> int:
        return len(self.series)

    def __getitem__(self, rows: NDArray[np.bool_] | Ints | slice) -> "Origins":
        return Origins(self.series[rows], self.history_lengths[rows])

    def get_last_point_indices(self, panel: Panel) -> Ints:
        """Return [origin]: the flat index in `panel` of the last point of the history."""
        return panel.ragged.offsets[self.series] + self.history_lengths - 1

    def get_min_history_lengths(self, panel: Panel) -> Ints:
        """Return [series]: the points before the first origin, usable without leakage."""
        min_lengths = panel.lengths.copy()
        np.minimum.at(min_lengths, self.series, self.history_lengths)
        return min_lengths

    def mask_future_values(self, panel: Panel) -> Floats:
        """Return `panel.values` with NaN from every series' first origin on."""
        return panel.ragged.mask_after(panel.values, self.get_min_history_lengths(panel))

    def compute_history_range(self, panel: Panel) -> tuple[Floats, Floats]:
        """Return the minimum and the maximum [origin] of the values before the origin."""
        ragged = Ragged(np.unique(self.series, return_counts=True)[1])
        ends = self.get_last_point_indices(panel) + 1
        starts = np.where(ragged.step_indices == 0, ends - self.history_lengths, np.roll(ends, 1))
        # The even segments between `edges` run from one origin to the next of the same series.
        values, edges = np.append(panel.values, np.nan), np.column_stack([starts, ends]).ravel()
        low, high = (
            ragged.accumulate(ufunc, ufunc.reduceat(values, edges)[::2])
            for ufunc in (np.fmin, np.fmax)
        )
        return low, high

    def drop_unused_series(self, panel: Panel) -> tuple[Panel, "Origins"]:
        """Return `panel` without the series that have no origin, and the reindexed origins."""
        series, rows = np.unique(self.series, return_inverse=True)
        subset = panel if len(series) == len(panel) else panel.take(series)
        return subset, Origins(rows, self.history_lengths)
