"""The rows of a table of days or weeks on which each calendar feature occurs."""

from collections.abc import Sequence

import numpy as np

from rnncast.data.column_statistics import fill_nan
from rnncast.data.ragged import Floats, Ints, Mask, Ragged, divide_or_nan
from rnncast.transforms.calendar.features import CalendarFeature


class IndicatorMatrix:
    """Row n covers the days from `edges[n]` up to `edges[n + 1]`. Other arrays are per feature."""

    def __init__(self, features: Sequence[CalendarFeature], edges: Ints, is_daily: bool) -> None:
        self.features, self.edges, self.is_daily = features, edges, is_daily
        self.indices = {feature.label: index for index, feature in enumerate(features)}
        _, days, log_odds, min_counts, is_poolable, _, kinds = zip(*features)
        self.log_odds, self.min_counts = np.array(log_odds, np.float32), np.array(min_counts)
        self.is_poolable, self.kinds = np.array(is_poolable), np.array(kinds)

        row_count = len(edges) - 1
        rows = np.searchsorted(edges, np.concatenate(days), "right") - 1
        keys = np.repeat(np.arange(len(features)), list(map(len, days))) * row_count + rows
        keys = np.sort(keys[(rows >= 0) & (rows < row_count)])
        # A week may hold several days of one feature.
        owners, self._rows = np.divmod(keys[np.diff(keys, prepend=-1) > 0], row_count)
        self.counts = np.bincount(owners, minlength=len(features))
        self._offsets = Ragged(self.counts).offsets
        # Features of similar frequency, with their rows [occurrence, feature] padded by -1.
        self._buckets, bucket_ids = [], np.ceil(np.log2(np.maximum(self.counts, 1)))
        for bucket_id in np.unique(bucket_ids[self.counts > 0]):
            members = np.flatnonzero((bucket_ids == bucket_id) & (self.counts > 0))
            ranks = np.arange(self.counts[members].max())[:, None]
            rows = self._rows.take(self._offsets[members] + ranks, mode="clip")
            self._buckets.append((members, np.where(ranks < self.counts[members], rows, -1)))

    def get_rows(self, feature: int) -> Ints:
        return self._rows[self._offsets[feature] :][: self.counts[feature]]

    def build_pairs(self, features: Ints, series: Ints) -> "Pairs":
        ragged = Ragged(self.counts[features])
        rows = self._rows[ragged.repeat_per_series(self._offsets[features]) + ragged.step_indices]
        return Pairs(features, series, rows, ragged.repeat_per_series(np.arange(len(series))))

    def sum_rows(self, values: Floats) -> Floats:
        """Return [feature, column]: the sum of `values` [row, column] over each feature's rows."""
        padded = np.concatenate([values, np.zeros_like(values[:1])])
        totals = np.zeros((len(self.features), values.shape[1]), values.dtype)
        for members, rows in self._buckets:
            totals[members] = padded[rows].sum(axis=0)
        return totals


class Pairs:
    """(feature, series) pairs. The reductions map occurrences to pairs, and skip NaN."""

    def __init__(self, features: Ints, series: Ints, rows: Ints, owners: Ints) -> None:
        self.features, self.series = features, series
        self.rows, self.owners = rows, owners  # per occurrence: its row and its pair
        self.index = features, series  # into arrays of [feature, series]
        self.cells = rows, series[owners]  # into arrays of [row, series]

    def __len__(self) -> int:
        return len(self.series)

    def __getitem__(self, mask: Mask) -> "Pairs":
        is_kept = mask[self.owners]
        owners = (np.cumsum(mask) - 1)[self.owners[is_kept]]
        return Pairs(self.features[mask], self.series[mask], self.rows[is_kept], owners)

    def count(self, mask: Mask) -> Ints:
        return np.bincount(self.owners[mask], minlength=len(self))

    def sum(self, values: Floats) -> Floats:
        return np.bincount(self.owners, fill_nan(values), len(self)).astype(float)

    def mean(self, values: Floats) -> Floats:
        return divide_or_nan(self.sum(values), self.count(~np.isnan(values)))

    def median(self, values: Floats) -> Floats:
        is_present = ~np.isnan(values)
        # Complex numbers sort by their real part first, five times as fast as `np.lexsort`.
        ordered = np.append(np.sort(self.owners[is_present] + 1j * values[is_present]).imag, np.nan)
        counts = self.count(is_present)
        offsets = Ragged(counts).offsets
        medians = (ordered[offsets + (counts - 1) // 2] + ordered[offsets + counts // 2]) / 2
        return np.where(counts > 0, medians, np.nan)
