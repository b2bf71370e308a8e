"""Start and end of every series' history, and hence its forecast origin.

The table's present is its last period with any observation. A history runs to the series' last row,
but not past the present. A future table extends that end to its first time.
"""

from dataclasses import dataclass

import numpy as np

from rnncast.data.calendar import SECOND, YEAR, format_time
from rnncast.data.messages import Message, Option
from rnncast.data.notes import Note
from rnncast.data.panel import format_labels
from rnncast.data.ragged import Ints, Mask
from rnncast.io.alignment.covariates import NoForecastableSeriesError, to_comparable_ticks
from rnncast.io.alignment.inference import TimeAlignment
from rnncast.io.alignment.new_series import find_upcoming_series
from rnncast.io.alignment.rows import TypedRows
from rnncast.io.ids import build_id_keys
from rnncast.io.read_config import ReadConfig

MAX_REPORTING_LAG = 3  # steps by which observations may lag; the horizon if that is larger
ENDED_EARLY_MESSAGE = (
    "These series ended long before the table did, and any forecast starts at their own ends"
)
TRAILING_GAPS_MESSAGE = (
    "These series ended long before the table did, and their blank rows since then count as gaps"
)


@dataclass(frozen=True, eq=False)
class SeriesExtents:
    """Calendar positions per series; `ends` are exclusive."""

    starts: Ints
    ends: Ints
    has_values: Mask
    is_new: Mask  # no observation yet, but to be forecast
    history_end: int  # exclusive end of the table's observations

    @property
    def lengths(self) -> Ints:
        return np.where(self.has_values | self.is_new, self.ends - self.starts, 0)


def find_extents(
    rows: TypedRows,
    alignment: TimeAlignment,
    config: ReadConfig,
    future: TypedRows | None,
    horizon: int,
    notes: list[Note],
) -> SeriesExtents:
    """Return the extents of the series in `rows`, with a warning for those that ended early."""
    ragged, positions, has_target = rows.axis.ragged, alignment.positions, rows.has_target(config)
    has_values, max_lag = ragged.count(has_target) > 0, max(horizon, MAX_REPORTING_LAG)
    is_history = has_target | (config.gaps == "zero")
    starts = np.minimum.reduceat(np.where(is_history, positions, positions.max()), ragged.offsets)
    value_ends = (
        np.maximum.reduceat(np.where(has_target, positions, positions.min()), ragged.offsets) + 1
    )
    present = int(value_ends.max() if has_values.any() else positions.min())
    if rows.source_span is not None:
        present = alignment.calendar.find_position(rows.source_span[-1], alignment.shifts.min()) + 1

    ends = np.minimum(positions[ragged.offsets + ragged.lengths - 1] + 1, present)
    is_new = ~has_values & find_upcoming_series(rows, config, future, ends == present)
    if not (
        has_values.any() or (is_new.any() and config.schema.is_resolved)
    ):  # a fitted model has donors
        raise NoForecastableSeriesError(f"'{config.target[0]}' has no value to forecast from.")
    if config.gaps == "zero":
        value_ends[ends < present] = present  # its absent rows are values
        ends[:] = present
    elif rows.is_wide:  # a wide table has cells even for discontinued series
        ends = np.where(
            present - value_ends > max(max_lag, _count_steps_per_year(alignment, config)),
            value_ends,
            ends,
        )
    ends[is_new] = present
    if future is not None:
        ends = _extend_ends_to_future(
            rows, alignment, config, future, ends, is_new, present, horizon
        )

    # Integer times may be ages, in which case few series reach the last step.
    has_common_clock = (
        rows.axis.has_dates
        or config.schema.period_counts
        or np.median(ends[has_values | is_new]) >= present
    )
    has_ended = has_values & (present - value_ends > max_lag) & bool(has_common_clock)
    for text, is_affected in [
        (ENDED_EARLY_MESSAGE, has_ended & (ends < present)),
        (TRAILING_GAPS_MESSAGE, has_ended & (ends >= present)),
    ]:
        if is_affected.any():
            times = alignment.calendar.to_times(
                value_ends[is_affected] - 1, alignment.shifts[is_affected]
            )
            details = tuple(f"last value {format_time(time)}" for time in times)
            notes.append(Note(text, tuple(format_labels(rows.ids[is_affected])), True, details))
    if ends.max() > present:
        notes.append(
            Note(
                Message(
                    "The forecasts start with the ",
                    Option("future"),
                    " table, some steps after the last value.",
                )
            )
        )
    return SeriesExtents(np.where(is_new, ends - 1, starts), ends, has_values, is_new, present)


def _count_steps_per_year(alignment: TimeAlignment, config: ReadConfig) -> float:
    """Return the number of steps in a year, or 0 if the step has no duration."""
    if seconds := alignment.calendar.step_seconds:
        return YEAR / SECOND / seconds
    return config.schema.period_counts[0] if config.schema.period_counts else 0


def _extend_ends_to_future(
    rows: TypedRows,
    alignment: TimeAlignment,
    config: ReadConfig,
    future: TypedRows,
    ends: Ints,
    is_new: Mask,
    present: int,
    horizon: int,
) -> Ints:
    """Return `ends` moved up to each series' first time in `future`; the added steps are gaps."""
    max_lag, first_codes = max(horizon, MAX_REPORTING_LAG), np.zeros(len(ends), int)
    is_listed = np.ones(len(ends), bool)
    if id_columns := list(future.ids):
        future_indices = build_id_keys(future.ids).get_indexer(build_id_keys(rows.ids[id_columns]))
        future_first_codes = np.full(len(future.ids), len(future.times))
        np.minimum.at(future_first_codes, future.series, future.time_codes)
        is_listed, first_codes = future_indices >= 0, future_first_codes[future_indices]
    # Future rows that apply to several series do not extend those that have ended.
    if not {*rows.ids} <= {*id_columns, *config.schema.label_columns}:
        is_listed &= present - ends <= max_lag

    # A future table that starts after `max_start` is more likely the wrong file.
    last_row = alignment.positions[~is_new[rows.series]].max(initial=present - 1)
    max_start, ends = last_row + 1 + max_lag, ends.copy()
    positions = np.arange(ends.min(), max_start + horizon + 1)
    for shift in np.unique(alignment.shifts):
        steps, dates = to_comparable_ticks(
            alignment.calendar.to_times(positions, shift), future.times
        )
        future_positions = positions[0] + np.searchsorted(steps, dates, "right") - 1
        upcoming, start = future_positions[future_positions >= present], present
        # A future table shorter than `horizon` only continues the table's future rows.
        if len(upcoming) and upcoming[0] <= max_start and upcoming[-1] - upcoming[0] + 1 >= horizon:
            start = upcoming[0]
        is_extended = is_listed & (alignment.shifts == shift)
        ends[is_extended] = np.clip(future_positions[first_codes], ends, start)[is_extended]
    return ends
