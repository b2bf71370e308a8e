"""Parsing of the `events` table: a name, a date, and optionally an end date and id columns."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rnncast.data.calendar import DAY, SECOND, to_ticks
from rnncast.data.errors import InputError
from rnncast.data.messages import Option
from rnncast.data.notes import Note, format_quoted_list
from rnncast.data.ragged import Floats
from rnncast.io.case_folding import fold_case, match_spellings
from rnncast.io.ids import build_id_keys, to_labels
from rnncast.io.parsing.times import infer_date_order, read_times
from rnncast.io.read_config import DateOrder, EventRow, ReadConfig
from rnncast.io.readers.source import load_table
from rnncast.io.schema import Schema
from rnncast.io.table import RawTable, normalize_name

EVENT_COLUMN_ALIASES = {
    "name": ("name", "event", "event name", "holiday"),
    "date": ("date", "start", "start date", "from", "ds", "day"),
    "end": ("end", "end date", "to", "until"),
}
DATE_ORDER_PATTERNS: dict[DateOrder, str] = {"day-first": "%d.*%m", "month-first": "%m.*%d"}
MAX_EVENT_NAMES, MAX_EVENT_DAYS = 200, 3660


def import_events(
    config: ReadConfig, ids: pd.DataFrame, are_ids_complete: bool, notes: list[Note]
) -> ReadConfig:
    """Return `config` with `new_events` parsed into `events`, spelled as the data's `ids`.

    If `are_ids_complete`, a new event for an unknown id raises InputError. Events stored in a model
    are not checked, since they may refer to series that this table lacks.
    """
    new_rows = () if config.new_events is None else _read_event_table(config.new_events, config)
    new_rows, stored_rows = (
        _match_event_ids(rows, ids, notes) for rows in (new_rows, config.events)
    )
    if are_ids_complete:
        _check_event_ids(new_rows, ids)
    return replace(
        config,
        events=tuple(dict.fromkeys(_normalize_event_names(stored_rows + new_rows))),
        new_events=None,
    )


def _read_event_table(source: Any, data_config: ReadConfig) -> tuple[EventRow, ...]:
    """Return the events in `source`; dates follow `data_config`, and other columns are ids."""
    formats = " ".join(data_config.time_format)
    date_order = data_config.dates or next(
        (order for order in DATE_ORDER_PATTERNS if re.match(DATE_ORDER_PATTERNS[order], formats)),
        None,
    )
    config = ReadConfig(
        dates=date_order, time_format=data_config.time_format, schema=Schema(is_resolved=True)
    )
    try:
        table = load_table(source, config, [])
        name_column, date_column, end_column = (
            next(filter(None, map(table.find_column, aliases)), "")
            for aliases in EVENT_COLUMN_ALIASES.values()
        )
        if not name_column or not date_column:
            raise InputError(
                "It needs the columns 'name' and 'date', but has "
                f"{format_quoted_list(table.column_names)}."
            )
        names = to_labels(table.frame[name_column]).fillna("").to_numpy()
        config = replace(config, time=(date_column, end_column) if end_column else (date_column,))
        config = replace(config, dates=infer_date_order(table, config))
        start_days, start_seconds = _parse_times(table, date_column, config, data_config.timezone)
        end_days, end_seconds = _parse_times(
            table, end_column or date_column, config, data_config.timezone
        )
        end_seconds = np.where(np.isnan(end_days), start_seconds, end_seconds)
        end_days = np.where(np.isnan(end_days), start_days, end_days)
        # An end without a time includes its day, unless it is the midnight after a timed start.
        is_midnight = (start_seconds > 0) & (end_days == start_days + 1)
        end_seconds[(end_seconds == 0) & ~is_midnight] = DAY // SECOND - 1
        is_reversed = (end_days < start_days) | (
            (end_days == start_days) & (end_seconds < start_seconds)
        )
        for column, is_invalid, reason in [
            (name_column, names == "", "every event needs a name"),
            (date_column, np.isnan(start_days), "every event needs a date"),
            (
                end_column,
                is_reversed | (end_days > start_days + MAX_EVENT_DAYS),
                "an end must follow its date, within ten years",
            ),
        ]:
            if is_invalid.any():
                raise InputError(
                    f"{table.describe_cell(column, is_invalid.argmax())}, but {reason}."
                )
        if len({*map(fold_case, names)}) > MAX_EVENT_NAMES:
            raise InputError(
                f"It has over {MAX_EVENT_NAMES} names. Give events of one kind one name."
            )
    except InputError as error:
        raise InputError("In the events (", Option("events"), "): ", error.message) from error
    id_columns = (
        column
        for column in table.column_names
        if column not in (name_column, date_column, end_column)
    )
    ids = {column: to_labels(table.frame[column]).fillna("") for column in id_columns}
    return tuple(
        EventRow(
            names[row],
            int(start_days[row]),
            int(end_days[row]),
            tuple((id_column, labels[row]) for id_column, labels in ids.items() if labels[row]),
            int(start_seconds[row]),
            int(end_seconds[row]),
        )
        for row in range(len(names))
    )


def _normalize_event_names(rows: tuple[EventRow, ...]) -> list[EventRow]:
    """Return `rows` with names that differ only in case set to their first spelling."""
    first_spellings = {fold_case(row.name): row.name for row in reversed(rows)}
    return [row._replace(name=first_spellings[fold_case(row.name)]) for row in rows]


def _match_event_ids(
    rows: tuple[EventRow, ...], ids: pd.DataFrame, notes: list[Note]
) -> tuple[EventRow, ...]:
    """Return `rows` with id columns and labels spelled as in `ids`; other columns are dropped."""
    event_labels: dict[str, set[str]] = {}
    for name, label in (pair for row in rows for pair in row.ids):
        event_labels.setdefault(name, set()).add(label)
    data_labels = {
        name: to_labels(cells).dropna().unique() for name, cells in ids.items() if event_labels
    }
    column_mapping, respellings = {}, {}
    for name, values in event_labels.items():
        # A wide table's id column is unnamed, so non-numeric labels also identify a column.
        text_labels = {fold_case(label) for label in values if not label.isdigit()}
        matches = [
            column for column in data_labels if normalize_name(column) == normalize_name(name)
        ]
        matches += [
            column for column in data_labels if text_labels & {*map(fold_case, data_labels[column])}
        ]
        if matches:
            column_mapping[name] = matches[0]
            respellings[name] = match_spellings(values, data_labels[matches[0]])
    if unused_columns := sorted(event_labels.keys() - column_mapping.keys()):
        notes.append(
            Note(
                "These columns of the events are no ids, and are not used: "
                f"{format_quoted_list(unused_columns)}."
            )
        )
    return tuple(
        row._replace(
            ids=tuple(
                (column_mapping[name], respellings[name].get(label, label))
                for name, label in row.ids
                if name in column_mapping
            )
        )
        for row in rows
    )


def _check_event_ids(rows: tuple[EventRow, ...], ids: pd.DataFrame) -> None:
    """Raise InputError for an event whose ids match no row of `ids`."""
    keys_by_columns: dict[tuple[str, ...], pd.MultiIndex] = {}
    for row in (row for row in rows if row.ids):
        names, event_key = zip(*row.ids)
        if names not in keys_by_columns:
            keys_by_columns[names] = build_id_keys(ids[list(names)]).unique()
        if event_key not in keys_by_columns[names]:
            examples = [" / ".join(key) for key in keys_by_columns[names][:5]]
            raise InputError(
                f"The event '{row.name}' (",
                Option("events"),
                f") is for '{' / '.join(event_key)}' in {format_quoted_list(names)}, but the data "
                f"has no such series, only such as {format_quoted_list(examples)}. Correct the id "
                "or remove the row. An empty id means all series.",
            )


def _parse_times(
    table: RawTable, column: str, config: ReadConfig, timezone: str | None
) -> tuple[Floats, Floats]:
    """Return days since 1970 and seconds on the local clock; NaN for an empty cell."""
    is_present = (to_labels(table.frame[column]).fillna("") != "").to_numpy()
    days, seconds = np.full((2, len(is_present)), np.nan)
    if is_present.any():
        parsed, codes = read_times(
            table.select_rows(is_present).select_columns(column),
            replace(config, time=(column,)),
            [],
        )
        if not isinstance(parsed.times, pd.DatetimeIndex) or (codes < 0).any():
            raise InputError(
                f"{table.select_rows(is_present).describe_cell(column, codes.argmin())}, which is "
                "no date."
            )
        times = parsed.times
        if timezone and times.tz and not times.is_normalized:
            times = times.tz_convert(timezone)
        ticks = to_ticks(times, wall=True)[codes]
        days[is_present], seconds[is_present] = ticks // DAY, ticks % DAY // SECOND
    return days, seconds
