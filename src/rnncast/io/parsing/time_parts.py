"""Parsing of times split over several columns, such as year and month, or date and hour."""

import re
from dataclasses import replace

import pandas as pd

from rnncast.data.errors import InputError
from rnncast.data.messages import Option
from rnncast.data.notes import format_quoted_list
from rnncast.io.ids import to_labels
from rnncast.io.parsing.dates import ParsedTimes, parse_dates
from rnncast.io.parsing.numbered import parse_numbered_periods
from rnncast.io.parsing.time_cells import parse_time_column
from rnncast.io.parsing.time_column import YEAR_PATTERN, TimeColumn, guess_time_part
from rnncast.io.read_config import ReadConfig
from rnncast.io.table import to_arrow_text


def parse_time_parts(cells: pd.DataFrame, config: ReadConfig) -> list[ParsedTimes]:
    """Return the candidate parses of `cells`, with its columns joined into one string per row."""
    text = pd.DataFrame({name: to_labels(column).fillna("?") for name, column in cells.items()})
    parts = _classify_time_parts(text, config)
    names = sorted(cells, key=lambda name: parts[name] != "year")
    joined, unit = text[names[0]].str.cat(text[names[1:]], "\t"), parts[names[1]] or "period"
    if periods := parse_numbered_periods(joined, names, unit, config):
        candidates, columns = [periods], {column.name: column for column in periods.columns}
    elif config.time_format:
        return parse_time_column(pd.Index(joined.str.replace("\t", " ")), names[0], config)
    else:
        joined, columns = _join_date_and_time(cells, text, parts, config)
        candidates = parse_dates(to_arrow_text(joined), config)
    dtypes = {name: dtype for name, dtype in cells.dtypes.items() if dtype.kind in "iuf"}
    typed_columns = [
        replace(columns[name], dtype=dtypes.get(name, columns[name].dtype)) for name in cells
    ]
    return [replace(candidate, columns=tuple(typed_columns)) for candidate in candidates]


def _classify_time_parts(text: pd.DataFrame, config: ReadConfig) -> dict[str, str | None]:
    """Map every column to its time part or None, by name, or by values for years and months."""
    parts = {name: guess_time_part(name) for name in text}
    for name in [name for name, part in parts.items() if not part]:
        if "year" not in parts.values() and text[name].str.fullmatch(YEAR_PATTERN).mean() > 0.5:
            parts[name] = "year"
    unclassified = [name for name, part in parts.items() if not part]
    if unclassified and "year" in parts.values() and "month" not in parts.values():
        numbers = pd.to_numeric(text[unclassified[0]], errors="coerce")
        if not config.schema.period_counts and (numbers.max() == 12 or config.schema.is_resolved):
            parts[unclassified[0]] = "month"
    return parts


def _join_date_and_time(
    cells: pd.DataFrame, text: pd.DataFrame, parts: dict[str, str | None], config: ReadConfig
) -> tuple[pd.Series, dict[str, TimeColumn]]:
    """Return one date-time string per row of `text`, and the `TimeColumn` of every column."""
    integer_columns = [name for name in text if text[name].str.fullmatch(r"\d{1,4}").mean() >= 0.5]
    clock_columns = [name for name in text if text[name].str.match(r"\d\d?:\d\d").mean() >= 0.5]
    date_columns = [name for name in text if name not in clock_columns]
    column_by_part = {parts[name]: name for name in date_columns}
    year = column_by_part.get("year")
    month = column_by_part.get("month") or next(
        (name for name in date_columns if name != year and name not in integer_columns), None
    )
    # A fiscal year does not determine the calendar year of its months.
    if year and month and (month in integer_columns or not re.match(r"(?i)f[iy]", year)):
        date_parts = {
            "year": year,
            "month" if month in integer_columns else "%b": month,
            "day": column_by_part.get("day"),
        }
        columns = {name: TimeColumn(name, part) for part, name in date_parts.items() if name}
        if month not in integer_columns and text[month].str.len().max() > 4:
            columns[month] = TimeColumn(month, "%B")
        joined = text[year].str.cat(text[list(columns)[1:]], " ")
    else:
        name = next((name for name in date_columns if name not in integer_columns), "")
        candidates = parse_time_column(pd.Index(cells[name]), name, config) if name else []
        if not candidates or not isinstance(candidates[0].times, pd.DatetimeIndex):
            raise _make_time_parts_error(cells)
        is_ambiguous = len(candidates) > 1 or candidates[0].date_order
        (column,) = candidates[0].columns
        joined = text[name] if is_ambiguous else pd.Series(candidates[0].times.strftime("%Y-%m-%d"))
        columns = {name: replace(column, part="date") if column.part == "time" else column}

    match [name for name in cells if name not in columns]:
        case []:
            pass
        case [clock] if clock in clock_columns:
            joined += " " + text[clock].str.replace(r"-\d\d?:\d\d$", "", regex=True)
            is_text = isinstance(cells[clock].iloc[0], str)
            columns[clock] = TimeColumn(clock, "clock" if is_text else "objects time")
        case [hour, *minute] if len(minute) < 2 and hour in integer_columns:
            joined += " " + text[hour] + ":" + (text[minute[0]].str.zfill(2) if minute else "00")
            columns[hour] = TimeColumn(hour, "hour ending" if "24" in set(text[hour]) else "hour")
            columns |= {name: TimeColumn(name, "minute") for name in minute}
        case _:
            raise _make_time_parts_error(cells)
    return joined, columns


def _make_time_parts_error(cells: pd.DataFrame) -> InputError:
    return InputError(
        f"The columns {format_quoted_list(list(cells))} do not add up to a time. Choose others "
        "with ",
        Option("time"),
        ", or say how their cells read, with a space between them, with ",
        Option("time_format"),
        ".",
    )
