"""The `ignore` option: masks time ranges and flagged rows, which no model is fitted on."""

import re

import numpy as np
import pandas as pd

from rnncast.data.calendar import to_ticks
from rnncast.data.errors import InputError
from rnncast.data.messages import Option
from rnncast.data.notes import Note, format_count
from rnncast.data.panel import Panel
from rnncast.data.ragged import Ints, Mask
from rnncast.io.alignment.covariates import NoForecastableSeriesError
from rnncast.io.alignment.rows import IGNORE_FLAG_COLUMN, TypedRows, make_series_note
from rnncast.io.read_config import ReadConfig


def compute_ignore_mask(
    rows: TypedRows, row_indices: Ints, skeleton: Panel, config: ReadConfig, notes: list[Note]
) -> Mask:
    """Return a mask over the points of `skeleton`; `row_indices` has their rows, or -1."""
    is_ignored = np.zeros(len(row_indices), bool)
    has_target = rows.has_target(config)[row_indices] & (row_indices >= 0)
    if config.ignore_conditions:  # an aggregated period inherits the flag of any of its rows
        is_ignored = (rows.columns[IGNORE_FLAG_COLUMN].to_numpy()[row_indices] > 0) & has_target
        conditions = " or ".join(map("=".join, config.ignore_conditions))
        text = f"Ignored {format_count(is_ignored.sum(), 'value')} with {conditions}"
        if is_ignored.any():
            notes.append(
                make_series_note(text, rows.ids, np.unique(rows.series[row_indices[is_ignored]]))
            )
    if config.ignored_ranges:
        is_ignored |= _mask_time_ranges(skeleton, config, notes)
    if has_target.any() and is_ignored[has_target].all():
        raise NoForecastableSeriesError(Option("ignore"), " leaves no history to forecast from.")
    return is_ignored


def _mask_time_ranges(skeleton: Panel, config: ReadConfig, notes: list[Note]) -> Mask:
    """Return a mask of the points within any of `config.ignored_ranges`, bounds included."""
    calendar, ragged = skeleton.calendar, skeleton.ragged
    codes, positions = pd.factorize(ragged.repeat_per_series(skeleton.starts) + ragged.step_indices)
    local_times = calendar.to_local_times(positions)
    ticks = (
        calendar.to_ticks(positions) if local_times is None else to_ticks(local_times, wall=True)
    )
    in_any_range = np.zeros(len(positions), bool)
    for time_range in config.ignored_ranges:
        first, last = _parse_time_range(time_range, has_dates=local_times is not None)
        in_range = (ticks >= first) & (ticks <= last)
        in_any_range |= in_range
        text = f"Ignored {format_count(in_range[codes].sum(), 'value')} in {time_range}."
        notes.append(Note(text, warn=not (in_range.any() or config.schema.is_resolved)))
    return in_any_range[codes]


def _parse_time_range(time_range: str, has_dates: bool) -> tuple[float, float]:
    """Return the inclusive bounds of START..END in wall-clock ticks, or in integer steps.

    A year, month or day is included entirely: 2020-03..2020-06 ends with 30 June.
    """
    start, separator, end = (part.strip() for part in time_range.partition(".."))

    def parse_bound(text: str, side: str) -> float:
        if not has_dates:
            return int(text)
        if not re.match(r"\d{4}", text):  # 01/02/2020 is ambiguous
            raise ValueError(text)
        return float(to_ticks(pd.DatetimeIndex([getattr(pd.Period(text), side)]), wall=True)[0])

    try:
        end = end if separator else start
        bounds = (
            parse_bound(start, "start_time") if start else -np.inf,
            parse_bound(end, "end_time") if end else np.inf,
        )
        if bounds[0] > bounds[1]:
            raise ValueError(time_range)
    except (ValueError, OverflowError):
        example = "2020-03-15..2020-06" if has_dates else "40..52"
        raise InputError(
            Option("ignore"),
            f" takes START..END, such as {example}, or COL=VALUE, not {time_range!r}.",
        ) from None
    return bounds
