"""`TypedRows`: the typed long-format table that parsing produces and alignment consumes."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from rnncast.data.calendar import format_time
from rnncast.data.notes import Note
from rnncast.data.panel import format_labels
from rnncast.data.ragged import Ints, Mask, Ragged
from rnncast.io.alignment.inference import TimeAxis
from rnncast.io.read_config import ReadConfig

SPAN_EDGE_LENGTH = 200  # times kept at either end of a history span
IGNORE_FLAG_COLUMN = "(to ignore)"  # 1 in the rows that match an `ignore` condition


@dataclass(frozen=True, eq=False)
class TypedRows:
    ids: pd.DataFrame  # one row per series, sorted
    series: Ints  # per row, its index in `ids`
    times: pd.Index  # distinct and sorted: integers or a DatetimeIndex
    time_codes: Ints  # per row, its index in `times`
    columns: pd.DataFrame  # floats or categoricals, indexed by the row number for messages
    freq: str | None = None  # implied by the source; used if the times cannot determine it
    # First and last times of the full history, if these rows are a subset or resampled.
    source_span: pd.Index | None = None
    is_wide: bool = False  # the rows were the cells of a wide table
    # Future tables only: their label, static and `like` columns, one row per series.
    series_attributes: pd.DataFrame = field(default_factory=pd.DataFrame)

    @cached_property
    def axis(self) -> TimeAxis:
        """The time axis; requires rows sorted by series and time."""
        return TimeAxis(self.times, self.time_codes, Ragged(np.bincount(self.series)))

    def take(self, rows: Ints | Mask) -> "TypedRows":
        columns = self.columns.iloc[rows]
        return replace(
            self, series=self.series[rows], time_codes=self.time_codes[rows], columns=columns
        )

    def sort_by_series_and_time(self) -> "TypedRows":
        order = _argsort_keys(self.series * len(self.times) + self.time_codes)
        return self if order is None else self.take(order)

    def with_times(self, times: pd.Index, codes: Ints) -> "TypedRows":
        """Return these rows at `times[codes]`; `times` may be unsorted and have duplicates."""
        ranks, unique_times = pd.factorize(times, sort=True)
        return replace(self, times=unique_times, time_codes=ranks[codes])

    def has_target(self, config: ReadConfig) -> Mask:
        """Return a mask of the rows with a value in any target column."""
        return self.columns[list(config.target)].notna().any(axis=1).to_numpy()

    def compute_history_span(self, config: ReadConfig) -> pd.Index:
        """Return the first and last `SPAN_EDGE_LENGTH` times that have an observation."""
        if self.source_span is not None:
            return self.source_span
        return keep_edge_times(
            self.times[np.sort(pd.unique(self.time_codes[self.has_target(config)]))]
        )

    def format_series(self, row: int | np.integer) -> str:
        label = format_labels(self.ids.iloc[[self.series[row]]])[0]
        return f"series '{label}'" if len(self.ids.columns) else label

    def format_time(self, row: int | np.integer) -> str:
        return f"{format_time(self.times[self.time_codes[row]])} (row {self.columns.index[row]})"

    def format_interval(self, index: int | np.integer) -> str:
        """Describe interval `index` of `TimeAxis.compute_intervals` for a message."""
        row = np.flatnonzero(self.axis.is_advancing)[index]
        return (
            f"{self.format_series(row)} goes from {self.format_time(row)} to "
            f"{self.format_time(row + 1)}"
        )


def _argsort_keys(keys: Ints) -> Ints | None:
    """Return the stable argsort of `keys`, which it overwrites; None if they are sorted."""
    if (keys[1:] >= keys[:-1]).all():
        return None
    bits = len(keys).bit_length()
    if int(keys.max()) << bits >= 2**63:
        return np.argsort(keys, kind="stable")
    # Sorting is far faster than argsort, so the row index is packed into the key's low bits.
    keys <<= bits
    keys |= np.arange(len(keys))
    keys.sort()
    keys &= 2**bits - 1
    return keys


def make_series_note(text: str, ids: pd.DataFrame, series: Mask | Ints, warn: bool = False) -> Note:
    """Return a note that lists `ids.iloc[series]`, or none if the table has no id column."""
    if not len(ids.columns):
        return Note(f"{text}.", warn=warn)
    return Note(text, tuple(format_labels(ids.iloc[series])), warn)


def keep_edge_times(times: pd.Index) -> pd.Index:
    """Return enough of both ends of the sorted `times` to infer their frequency."""
    return times.delete(slice(SPAN_EDGE_LENGTH, -SPAN_EDGE_LENGTH))
