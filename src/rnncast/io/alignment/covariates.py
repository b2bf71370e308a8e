"""Static covariates, and the future values of known covariates."""

from dataclasses import replace

import numpy as np
import pandas as pd

from rnncast.data.calendar import format_time, to_ticks
from rnncast.data.errors import ColumnError, InputError
from rnncast.data.messages import Message, Option
from rnncast.data.notes import Note, format_count, format_list, format_quoted_list
from rnncast.data.panel import Panel
from rnncast.data.ragged import Ints, Mask
from rnncast.io.alignment.rows import TypedRows
from rnncast.io.ids import build_id_keys
from rnncast.io.read_config import ReadConfig


class NoForecastableSeriesError(InputError):
    """All series were dropped. This is fatal unless the table is one shard of a directory."""


def extract_static_covariates(rows: TypedRows, config: ReadConfig) -> pd.DataFrame:
    """Return the static and `like` columns, one row per series; raise if one varies in time."""
    if not (names := [*config.static, *config.like]):
        return pd.DataFrame()
    groups = rows.columns[names].groupby(rows.series)
    for series, column_index in np.argwhere(groups.nunique() > 1):
        role, name = "static", names[column_index]
        advice: str = Message(
            "Use ", Option("known"), " or ", Option("past"), " for a column that changes over time."
        )
        if name in config.like:
            role, advice = "like", "Name one series, and leave other cells empty."
        fault = f"changes within {rows.format_series(rows.axis.ragged.offsets[series])}"
        raise ColumnError(
            Message(f"Column '{name}' (", Option(role), f") {fault}. ", advice), name, fault
        )
    return groups.first().reset_index(drop=True)


def _index_future_rows(panel: Panel, shifts: Ints) -> tuple[Ints, Ints, pd.Index]:
    """Return the indices of the future rows of `panel.known`, with their series and times."""
    series, step = np.divmod(np.arange(len(panel) * panel.future_length), panel.future_length)
    rows = np.cumsum(panel.lengths + panel.future_length)[series] - panel.future_length + step
    return rows, series, panel.calendar.to_times(panel.ends[series] + step, shifts[series])


def merge_future_covariates(panel: Panel, shifts: Ints, future: TypedRows) -> Panel:
    """Overwrite the future rows of `panel.known` with `future`, from its first time onward."""
    (rows, series, times), known = _index_future_rows(panel, shifts), panel.known.copy()
    panel_ticks, future_ticks = to_comparable_ticks(times, future.times)
    is_covered = panel_ticks >= future_ticks[0]
    for name, values in _look_up_future_values(future, panel.ids.iloc[series], times).items():
        column = known[name].array
        if isinstance(column, pd.Categorical):
            column = column.set_categories(column.categories.union(values.cat.categories))
        column = column.copy()  # pandas 3 makes the result of set_categories read-only
        column[rows[is_covered]] = values.to_numpy()[is_covered]
        known[name] = column
    return replace(panel, known=known)


def lacks_future_covariates(panel: Panel) -> Mask:
    """Return a mask of the series whose future covariates are all missing."""
    rows = (
        np.cumsum(panel.lengths + panel.future_length)[:, None] - 1 - np.arange(panel.future_length)
    )
    return panel.known.iloc[rows.ravel()].isna().to_numpy().reshape(len(panel), -1).all(axis=1)


def require_future_covariates(
    panel: Panel, shifts: Ints, future: TypedRows | None, config: ReadConfig, notes: list[Note]
) -> tuple[Panel, Ints]:
    """Drop the series with no future covariates from `panel` and `shifts`.

    Raise `InputError` if a remaining series lacks any future value, or if none remains.
    """
    rows, series, times = _index_future_rows(panel, shifts)
    is_missing, lacks_future = panel.known.iloc[rows].isna(), lacks_future_covariates(panel)
    is_invalid = is_missing.any(axis=1).to_numpy() & (lacks_future.all() | ~lacks_future[series])
    if is_invalid.any():
        invalid_series, spans = np.unique(series[is_invalid]), []
        for index, label in zip(invalid_series[:5], panel.format_labels(invalid_series[:5])):
            spans.append(
                f"{label} at "
                f"{format_list([*map(format_time, times[is_invalid & (series == index)])], 3)}"
            )
        suffix = f"; and {len(invalid_series) - 5:,} more series" if len(invalid_series) > 5 else ""
        row_count_text = format_count(panel.future_length, "row")
        remedy = Message(
            "Give them with ",
            Option("future"),
            f", or end each series with {row_count_text} with no target.",
        )
        if future:
            remedy = Message("Add them to the ", Option("future"), " table.")
        if (panel.known[is_missing.columns[is_missing.any()]] == 0).any(axis=None):
            remedy = Message(remedy, " Write 0 where a blank means zero.")
        error_type = NoForecastableSeriesError if lacks_future.all() else InputError
        raise error_type(
            f"Future values of {format_quoted_list(list(is_missing.columns[is_missing.any()]))} "
            f"are missing for {'; '.join(spans)}{suffix}. ",
            remedy,
        )
    if lacks_future.any():
        text = (
            f"Left out {lacks_future.sum():,} series with no future value of "
            f"{format_quoted_list(config.known)}"
        )
        notes.append(
            Note(text, tuple(panel.format_labels(np.flatnonzero(lacks_future))), warn=True)
        )
        panel = panel.take(np.flatnonzero(~lacks_future))
    return panel, shifts[~lacks_future]


def to_comparable_ticks(times: pd.Index, other: pd.Index) -> tuple[Ints, Ints]:
    """Return both indices as ticks: elapsed time if both have a zone, else wall-clock time."""
    use_wall_clock = not (getattr(times, "tz", None) and getattr(other, "tz", None))
    return to_ticks(times, use_wall_clock), to_ticks(other, use_wall_clock)


def _look_up_future_values(future: TypedRows, ids: pd.DataFrame, times: pd.Index) -> pd.DataFrame:
    """Return the columns of `future` for each pair of `ids` and `times`; NaN where absent."""
    future_ticks, query_ticks = to_comparable_ticks(future.times, times)
    stored_keys, query_keys = [future_ticks[future.time_codes]], [query_ticks]
    if id_columns := list(future.ids):  # without id columns, a row applies to all series
        codes = pd.factorize(build_id_keys(future.ids).append(build_id_keys(ids[id_columns])))[0]
        stored_keys.append(codes[future.series])
        query_keys.append(codes[len(future.ids) :])
    frame = future.columns.set_axis(pd.MultiIndex.from_arrays(stored_keys))
    is_first = ~frame.reset_index(allow_duplicates=True).duplicated().to_numpy()
    for row in np.flatnonzero(is_first)[frame.index[is_first].duplicated()]:
        raise InputError(
            "The future table (",
            Option("future"),
            f") has different values for {future.format_time(row)}. Give one row for each time and "
            f"{format_quoted_list(list(ids)) or 'nothing else'}.",
        )
    return frame[is_first].reindex(pd.MultiIndex.from_arrays(query_keys))
