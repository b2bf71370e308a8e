"""The Panel: all series of a table on one calendar, and the input of every later stage."""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from rnncast.data.calendar import Calendar, format_time
from rnncast.data.fingerprint import compute_fingerprint
from rnncast.data.notes import Note
from rnncast.data.ragged import Floats, Ints, Mask, Ragged

T = TypeVar("T")


class Event(NamedTuple):
    """A holiday or a user-defined event, common to all series."""

    name: str
    days: Ints  # since 1970
    column: str  # its indicator in `Panel.known`, for models that use it as a covariate
    # User-defined, a public holiday, a day off in lieu of one (named "... (observed)"), a worked
    # weekend day, or the union of all days off, for counting working days.
    kind: Literal["user", "holiday", "day off", "worked", "non-working"] = "user"


class ReferenceLinks(NamedTuple):
    """The reference series that --like assigns. Any subset of a panel keeps all of them."""

    names: np.ndarray  # [series]: the reference as the user wrote it, or ""
    reference_indices: Ints  # [series]: index in `reference_panel`, or -1 if it is not there
    reference_panel: "Panel"  # never truncated: callers must not read past the origin
    # [series, renaming, 2]: the start and stop of every overlap or pause between a predecessor and
    # its successor. Calendar positions, in order; infinite where a series has fewer renamings.
    transitions: Floats | None = None

    def take(self, series: Ints) -> "ReferenceLinks":
        transitions = None if self.transitions is None else self.transitions[series]
        return ReferenceLinks(
            self.names[series], self.reference_indices[series], self.reference_panel, transitions
        )


class PeerCovariates:
    """The known covariates of all series of a table, which every subset of its panel refers to.

    `panel` has no target value and no past covariate, so nothing leaks across a cut-off.
    """

    def __init__(self, table: "Panel") -> None:
        self.panel = Panel(
            values=np.broadcast_to(np.nan, len(table.values)),
            lengths=table.lengths,
            starts=table.starts,
            calendar=table.calendar,
            ids=table.ids,
            static=table.static,
            known=table.known,
            future_length=table.future_length,
        )
        self._cache: dict[Hashable, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return PeerCovariates, (self.panel,)  # without the cache

    def get_or_compute(self, key: Hashable, compute: Callable[["Panel"], T]) -> T:
        """Return `compute(panel)`, evaluated once per `key` for all subsets."""
        if key not in self._cache:
            self._cache[key] = compute(self.panel)
        return self._cache[key]


@dataclass(frozen=True, eq=False)
class Panel:
    """Series concatenated in id order, with one point for every step of the calendar.

    Covariate columns are float64 (NaN where missing) or pandas categoricals of strings. Event
    indicators may be int8.
    """

    values: Floats  # [point]: float64, NaN where missing
    lengths: Ints
    starts: Ints  # [series]: the calendar position of the first point
    calendar: Calendar
    ids: pd.DataFrame  # a row per series, with the user's id columns; none for a single series
    seasons: tuple[float, ...] = (1,)  # the main one first; (1,) when there is none
    static: pd.DataFrame = field(default_factory=pd.DataFrame)  # a row per series
    past: pd.DataFrame = field(default_factory=pd.DataFrame)  # a row per point
    known: pd.DataFrame = field(default_factory=pd.DataFrame)  # a row per point and future step
    future_length: int = 0  # rows of `known` past the end of every series
    events: tuple[Event, ...] = ()
    is_signed: bool = False  # values may be negative, even in a series with no negative history
    ignored_values: Floats | None = None  # [point]: the values that --ignore masked, otherwise NaN
    launch_positions: Ints | None = None  # [series]: first calendar position, if any series is new
    # A row per series: a new series' mean of every numeric known column, over all its future rows.
    future_covariate_means: pd.DataFrame | None = None
    like: ReferenceLinks | None = None
    peers: PeerCovariates | None = None  # None if the panel's series are the only peers

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def ragged(self) -> Ragged:
        return Ragged(self.lengths)

    @property
    def actual(self) -> Floats:
        """`values` with `ignored_values` restored."""
        return (
            self.values
            if self.ignored_values is None
            else np.fmax(self.values, self.ignored_values)
        )

    @property
    def is_new(self) -> Mask:
        """[series]: has no observation. Such a series has one NaN point before its forecast."""
        return self.ragged.count(~np.isnan(self.values)) == 0

    @property
    def season(self) -> int:
        """The main seasonal period, rounded to whole steps."""
        return round(self.seasons[0])

    @property
    def ends(self) -> Ints:
        """[series]: the calendar position after the last point."""
        return self.starts + self.lengths

    @cached_property
    def first_observed_positions(self) -> Ints:
        """[series]: the calendar position of the first actual value, or `ends` if none."""
        return self.starts + self.ragged.find_mask_bounds(~np.isnan(self.actual))[0]

    def format_labels(self, series: Ints | None = None) -> list[str]:
        """Return a label such as "store 1 / apples" for `series` (default: all)."""
        return format_labels(self.ids if series is None else self.ids.iloc[series])

    def build_warning(
        self, text: str, series: Ints, positions: Ints, values: Sequence[str] | None = None
    ) -> list[Note]:
        """Return a warning that lists `series` with `positions` and `values`; [] if empty."""
        if not len(series):
            return []
        details = list(map(format_time, self.calendar.to_times(positions)))
        if values is not None:
            details = [f"{time}: {value}" for time, value in zip(details, values)]
        return [Note(text, tuple(self.format_labels(series)), True, tuple(details))]

    def take(
        self, series: Ints, lengths: Ints | None = None, future_length: int | None = None
    ) -> "Panel":
        """Return `series`, truncated to `lengths` points and `future_length` future rows."""
        lengths = self.lengths[series] if lengths is None else lengths
        future_length = self.future_length if future_length is None else future_length
        layout = Ragged(lengths)
        points = layout.repeat_per_series(self.ragged.offsets[series]) + layout.step_indices
        known = self.known
        if len(known.columns):
            source = Ragged(self.lengths + self.future_length)
            target = Ragged(lengths + future_length)
            rows = target.repeat_per_series(source.offsets[series]) + target.step_indices
            rows[target.step_indices >= target.repeat_per_series(source.lengths[series])] = -1
            known = _take_rows(known, rows)
        return replace(
            self,
            values=self.values[points],
            ignored_values=None if self.ignored_values is None else self.ignored_values[points],
            lengths=lengths,
            starts=self.starts[series],
            launch_positions=None
            if self.launch_positions is None
            else self.launch_positions[series],
            future_covariate_means=None
            if self.future_covariate_means is None
            else _take_rows(self.future_covariate_means, series),
            like=None if self.like is None else self.like.take(series),
            ids=self.ids.iloc[series].reset_index(drop=True),
            static=_take_rows(self.static, series),
            past=_take_rows(self.past, points),
            known=known,
            future_length=future_length,
        )

    def compute_digest(self) -> str:
        """Return a hash of the values, ids, seasons, frequency and covariates."""
        frames = [frame for frame in (self.ids, self.known, self.past, self.static) if frame.size]
        arrays = [self.values, self.lengths, self.starts, np.array(self.seasons)]
        arrays += [pd.util.hash_pandas_object(frame).to_numpy() for frame in frames]
        arrays += (
            [] if self.future_covariate_means is None else [self.future_covariate_means.to_numpy()]
        )
        arrays += [pd.util.hash_array(self.like.names)] if self.like else []
        hashes = [hashlib.sha256(array.tobytes()).digest() for array in arrays]
        return compute_fingerprint(hashes, self.calendar.freq)

    def extract_windows(self, series: Ints, history_lengths: Ints, width: int) -> Floats:
        """Return [row, width]: the values of `series` after `history_lengths`; NaN outside."""
        steps, remaining = np.arange(width), self.lengths[series] - history_lengths
        windows = self.values.take(
            (self.ragged.offsets[series] + history_lengths)[:, None] + steps, mode="clip"
        )
        windows[(steps < -history_lengths[:, None]) | (steps >= remaining[:, None])] = np.nan
        return windows


def format_labels(ids: pd.DataFrame) -> list[str]:
    """Return a label per row of `ids`. Numeric ids are prefixed with their column name."""
    parts = [
        [f"{name} {cell}" if column.dtype.kind in "iufb" else str(cell) for cell in column.tolist()]
        for name, column in ids.items()
    ]
    return [" / ".join(row) for row in zip(*parts)] if parts else ["the series"] * len(ids)


def _take_rows(frame: pd.DataFrame, rows: Ints) -> pd.DataFrame:
    """Return `rows` of `frame` by index; -1 yields a row of missing values."""
    return frame.reindex(rows).reset_index(drop=True) if len(frame.columns) else frame
