"""A panel aggregated to calendar days, and the mapping back to its own steps."""

from collections.abc import Iterable

import numpy as np

from rnncast.data.calendar import DAY, SECOND
from rnncast.data.column_statistics import compute_nanmedian, compute_observed_mask, fill_nan
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints, Mask, divide_or_nan
from rnncast.transforms.calendar.cycles import propose_cycles
from rnncast.transforms.calendar.features import build_cycle_feature, build_features
from rnncast.transforms.calendar.indicators import IndicatorMatrix
from rnncast.transforms.calendar.scaling import LogScaler

MAX_HISTORY_DAYS = 8 * 366
MIN_DAY_COVERAGE = 0.75  # fraction of a day's steps that must be observed
SPARSE_FRACTION = 0.45  # fraction of zeros from which a median of a few days is uninformative
NEAR_ZERO_RATIO = 0.5  # of the mean absolute change from day to day
PROFILE_WEEKS = 10
# The season covers 7 days. A period of 2 weeks has as many high neighbours as low ones.
DAILY_PERIODS, WEEKLY_PERIODS = set(range(2, 183)) - {7}, set(range(3, 27))


class DayTable:
    """[row, series], where a row is a day or a longer step, to `horizon` steps past the panel.

    Only the first `lengths` points of each series are read. `global_cycles` are (period, phase).
    """

    def __init__(
        self,
        panel: Panel,
        lengths: Ints,
        horizon: int,
        global_cycles: Iterable[tuple[int, int]] = (),
    ) -> None:
        self.panel, ragged = panel, panel.ragged
        seconds = panel.calendar.step_seconds or 0
        step_days = max(round(seconds * SECOND / DAY), 1)
        skipped = np.maximum(lengths - int(MAX_HISTORY_DAYS * DAY / SECOND / seconds), 0)
        self.history = np.where(
            ragged.get_prefix_mask(skipped), np.nan, ragged.mask_after(panel.values, lengths)
        )
        self._start = (panel.starts + skipped).min()
        first, after = panel.calendar.get_day_ranges(
            np.arange(self._start, panel.ends.max() + horizon)
        )
        edges = np.arange(first[0], after[-1] + 1) if step_days == 1 else np.r_[first, after[-1]]
        self.row_count, self.weekdays = len(edges) - 1, (edges[:-1] + 3) % 7
        # Positions before `_start` map to row `row_count`, which has no effects.
        self._rows = np.r_[self.row_count, np.searchsorted(edges, first)]
        self.step_counts = np.bincount(self._rows[1:], minlength=self.row_count + 1)
        self.first_positions = self._start + np.cumsum(self.step_counts) - self.step_counts
        # The first row may start within its day.
        self.first_positions[0] -= max(self.step_counts[1] - self.step_counts[0], 0)
        self.point_series = ragged.repeat_per_series(np.arange(len(panel)))
        self.point_rows = self.find_rows(
            ragged.repeat_per_series(panel.starts) + ragged.step_indices
        )
        self.last_rows = self.find_rows(panel.starts + lengths - 1)

        means = _zero_negligible_days(self._compute_means())
        zero_fractions = divide_or_nan((means == 0).sum(axis=0), np.isfinite(means).sum(axis=0))
        self.is_sparse = zero_fractions > SPARSE_FRACTION
        self.scaler = LogScaler.from_values(means, ragged.min(self.history) >= 0, zero_fractions)
        self.values = self.scaler.power_transform.transform(means, np.float32)

        # A cycle is a candidate only for the series that propose it, whatever their block holds.
        proposers: dict[tuple[int, int], list[int]] = {cycle: [] for cycle in global_cycles}
        for series, period, row in propose_cycles(self.values).tolist():
            if period in (DAILY_PERIODS if step_days == 1 else WEEKLY_PERIODS):
                cycle = period * step_days, int(edges[row]) % (period * step_days)
                proposers.setdefault(cycle, []).append(series)
        features = build_features(edges, panel.events, step_days)
        self.cycles = dict(enumerate(sorted(proposers), len(features)))  # by feature index
        features += [build_cycle_feature(edges, *cycle) for cycle in self.cycles.values()]
        self.indicators = IndicatorMatrix(features, edges, step_days == 1)
        self.is_candidate = np.ones((len(features), len(panel)), bool)
        for index, cycle in self.cycles.items():
            self.is_candidate[index] = False
            self.is_candidate[index, proposers[cycle]] = True

    def find_rows(self, positions: Ints) -> Ints:
        return self._rows[np.maximum(positions - self._start + 1, 0)]

    def gather_steps(self, rows: Ints, slots: Ints, series: Ints) -> Floats:
        """Return the history at step `slots` of `rows`; NaN outside it. Arguments broadcast."""
        panel = self.panel
        steps = self.first_positions[rows.clip(0)] + slots - panel.starts[series]
        is_valid = (rows >= 0) & (steps >= 0) & (steps < panel.lengths[series])
        is_valid &= (
            self.first_positions[rows.clip(0)] + slots < self.first_positions[rows.clip(0) + 1]
        )
        values = self.history.take(panel.ragged.offsets[series] + steps, mode="clip")
        return np.where(is_valid, values, np.nan)

    def compute_profile(
        self, weekdays: Ints | int, rows: Ints, slots: Ints, series: Ints, is_excluded: Mask
    ) -> Floats:
        """Return the median of step `slots` on the most recent `weekdays` before `rows`."""
        rows = np.minimum(rows - 1, self.last_rows[series])
        rows = np.add.outer(
            -7 * np.arange(PROFILE_WEEKS), rows - (self.weekdays[rows] - weekdays) % 7
        )
        rows = np.where(is_excluded[rows.clip(0), series], -1, rows)
        return compute_nanmedian(self.gather_steps(rows, slots, series))

    def _compute_means(self) -> Floats:
        shape, is_present = (self.row_count + 1, len(self.panel)), ~np.isnan(self.history)
        cells, size = self.point_rows * shape[1] + self.point_series, shape[0] * shape[1]
        sums = np.bincount(cells, np.where(is_present, self.history, 0), size).reshape(shape)
        counts = np.bincount(cells, is_present, size).reshape(shape)
        counts[counts < max(MIN_DAY_COVERAGE * np.median(self.step_counts[:-1]), 1)] = np.nan
        return (sums / counts)[:-1]


def _zero_negligible_days(means: Floats) -> Floats:
    """Round near-zero days down where they are the majority, as factors on them would be huge."""
    changes = np.abs(np.diff(means, axis=0))
    mean_change = divide_or_nan(
        fill_nan(changes).sum(axis=0), compute_observed_mask(changes).sum(axis=0)
    )
    is_negligible = (means < NEAR_ZERO_RATIO * mean_change) & (np.fmin.reduce(means) >= 0)
    is_sparse = is_negligible.sum(axis=0) > SPARSE_FRACTION * compute_observed_mask(means).sum(
        axis=0
    )
    return np.where(is_negligible & is_sparse, 0, means)
