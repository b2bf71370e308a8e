"""Inference of the time columns, from cell values first and column names second."""

import re
from itertools import permutations

import numpy as np
import pandas as pd

from rnncast.data.errors import InputError
from rnncast.data.messages import Option
from rnncast.data.notes import format_quoted_list
from rnncast.data.ragged import Floats
from rnncast.io.ids import factorize_column, to_labels
from rnncast.io.parsing.numbers import ColumnType, infer_column_type, parse_numbers
from rnncast.io.parsing.roles import (
    ID_COLUMN_NAMES,
    TARGET_COLUMN_NAMES,
    TIME_OF_DAY_PATTERN,
    find_conventional_column,
    is_id_name,
    is_row_number_column,
)
from rnncast.io.parsing.time_cells import STEP_COLUMN_NAMES, parse_mixed_formats
from rnncast.io.parsing.time_column import (
    TIME_PART_NAMES,
    YEAR_PATTERN,
    guess_time_part,
    match_time_part,
)
from rnncast.io.read_config import ReadConfig
from rnncast.io.table import RawTable, normalize_name, sample_cells

TIME_COLUMN_NAMES = ("ds", "timestamp", "date", "datetime", "date_time", "time", "period", "datum")
MAX_PART_VALUES = {"month": 12, "quarter": 4, "week": 53, "day": 31, "hour": 24}
START_NAME_PATTERN = r"start|begin|(^|_)from($|_)"
END_NAME_PATTERN = r"^end|end$|(^|_)(end|to|until)($|_)"
DURATION_NAME_PATTERN = (
    r"duration|length|elapsed|dauer|spent|(^|[\W_])(avg|average|mean|total|wait)"
)
# A year and another number.
UNPARSED_DATE_PATTERN = r"(?:^|\D)(?:19|20)\d\d\D+\d|\d\D+(?:19|20)\d\d(?:\D|$)"


def infer_time_columns(
    table: RawTable, candidates: list[str], config: ReadConfig, allow_integer_steps: bool
) -> tuple[str, ...]:
    """Return the columns among `candidates` that form the time, or () if none does.

    `allow_integer_steps` also accepts an integer column of any name. Raises InputError if the
    choice is ambiguous.
    """
    if name := find_conventional_column(candidates, ("ds",)):
        return (name,)
    column_types = {name: infer_column_type(table, name) for name in candidates}
    candidates = [name for name in candidates if column_types[name] != "empty"]
    samples = {name: to_labels(sample_cells(table.frame[name], 40)) for name in candidates}
    parts = {part: name for name in reversed(candidates) if (part := match_time_part(name))}
    date_columns = [
        name
        for name in candidates
        if _is_date_column(name, samples[name], column_types[name], config)
    ]
    if not date_columns:
        parts |= _infer_unnamed_time_parts(table, samples, parts)
    if (
        varying_dates := [name for name in date_columns if samples[name].nunique() > 1]
        or date_columns
    ):
        name = (
            find_conventional_column(varying_dates, TIME_COLUMN_NAMES)
            or _require_single_candidate(_drop_interval_ends(varying_dates))[0]
        )
        if name == parts.get("year") and len(parts) > 1:
            return _order_time_parts(parts)
        clock_columns = [
            column
            for column in candidates
            if samples[column].str.match(TIME_OF_DAY_PATTERN).mean() > 0.9
        ]
        labels = [
            column
            for column in candidates
            if column_types[column] == "text" and column not in (name, *clock_columns)
        ]
        clock_columns = [
            column for column in clock_columns if not _is_duration(table, column, name, labels)
        ]
        for column in (column for column in candidates if guess_time_part(column) == "hour"):
            parts = (
                {"hour": column}
                if _is_counter_column(table, column, 24, require_full_range=True)
                else {}
            ) | parts
        hour_column = parts.get("hour", name)
        if samples[hour_column].str.fullmatch(r"[01]?\d|2[0-4]").mean() > 0.9:
            clock_columns = [parts[part] for part in ("hour", "minute") if part in parts]
        elif hour_column in clock_columns or len(clock_columns) > 1:
            clock_columns = (
                [hour_column]
                if hour_column in clock_columns
                else _find_interval_start(table, clock_columns)
            )
        has_time_of_day = samples[name].str.contains(r":(?!00)|[1-9]\d?:|[1-9]0:").any()
        return (name,) if has_time_of_day else (name, *clock_columns)
    if "year" in parts:
        return _order_time_parts(parts)
    counters = [name for name in candidates if not is_row_number_column(table, name)]
    if name := find_conventional_column(
        counters, (*TIME_COLUMN_NAMES, *STEP_COLUMN_NAMES, *sum(TIME_PART_NAMES.values(), ()))
    ):
        return (name,)
    candidates = [
        name
        for name in candidates
        if normalize_name(name) not in (*TARGET_COLUMN_NAMES, *ID_COLUMN_NAMES)
    ]
    text_columns = [name for name in candidates if column_types[name] == "text"]
    # Dates in an unsupported format are selected, so that they raise an error and are not ignored.
    unparsed_dates = [
        name
        for name in text_columns
        if samples[name].str.contains(UNPARSED_DATE_PATTERN).mean() > 0.9
    ]
    if not allow_integer_steps or unparsed_dates:
        return _require_single_candidate(unparsed_dates if allow_integer_steps else [])
    step_columns = [
        name
        for name in candidates
        if column_types[name] == "whole" and _is_step_column(table, name)
    ]
    if len(step_columns) > 1:
        ids = [name for name in table.column_names if infer_column_type(table, name) == "text"]
        step_columns = [
            name for name in step_columns if not table.frame.duplicated([*ids, name]).any()
        ] or step_columns
        step_columns = [
            name for name in step_columns if not is_row_number_column(table, name)
        ] or step_columns
        step_columns = [
            name for name in step_columns[:1] if samples[name].str.fullmatch(YEAR_PATTERN).all()
        ] or step_columns
    return _require_single_candidate(step_columns)


def _is_duration(table: RawTable, name: str, date_column: str, labels: list[str]) -> bool:
    """Return whether the h:mm column `name` is a duration, not `date_column`'s time of day."""
    if re.search(DURATION_NAME_PATTERN, normalize_name(name)):
        return True
    frame = table.frame
    rows_per_date = len(frame) / frame[date_column].nunique()
    ids = [label for label in labels if frame[label].nunique() <= 2 * rows_per_date]
    # A time of day distinguishes a series' rows on one date, or has few distinct values.
    is_varied = frame[name].nunique() > 3 * rows_per_date
    return is_varied and not frame.duplicated([date_column, *ids]).any()


def _infer_unnamed_time_parts(
    table: RawTable, samples: dict[str, pd.Series], named_parts: dict[str, str]
) -> dict[str, str]:
    """Return {time part: column} for a year column and its subdivisions, inferred from values.

    Years beside months, quarters or weeks are part of the time, not an id.
    """
    candidates = [
        name
        for name in samples
        if name not in named_parts.values()
        and normalize_name(name) not in TARGET_COLUMN_NAMES
        and (guess_time_part(name) or not is_id_name(name))
    ]
    year_columns = [
        name for name in candidates if samples[name].str.fullmatch(YEAR_PATTERN).mean() > 0.9
    ]
    year_columns = [
        name for name in year_columns if (np.diff(_get_distinct_numbers(table, name)) == 1).all()
    ]
    year_column = named_parts.get("year") or "".join(year_columns[:1])
    if not year_column or table.frame[year_column].is_unique:
        return {}
    inferred_parts = {
        part: name
        for name in candidates
        if (part := guess_time_part(name) or "") in MAX_PART_VALUES.keys() - named_parts.keys()
        and _is_counter_column(table, name, MAX_PART_VALUES[part], require_full_range=False)
    }
    if {"month", "quarter", "week", "period"} & {*named_parts, *inferred_parts}:
        return inferred_parts | {"year": year_column}
    for name in (
        name for name in candidates if _is_counter_column(table, name, 12, require_full_range=True)
    ):
        raise InputError(
            f"Column '{name}' counts from 1 to 12 beside the years in '{year_column}'. If those "
            "are months, say ",
            Option("time", year_column, quote=True),
            " ",
            Option("time", name, quote=True),
            ". If they are series, give it as the id.",
        )
    return {}


def _get_distinct_numbers(table: RawTable, name: str) -> Floats:
    values = parse_numbers(pd.Series(factorize_column(table.frame[name])[1]), table).values
    return np.unique(values[~np.isnan(values)])


def _is_counter_column(
    table: RawTable, name: str, max_value: int, require_full_range: bool
) -> bool:
    """Return whether column `name` holds only integers in [0, `max_value`].

    With `require_full_range`, it must hold `max_value` consecutive integers.
    """
    values = _get_distinct_numbers(table, name)
    if not len(values) or not np.isin(values, range(max_value + 1)).all():
        return False
    return not require_full_range or len(values) == np.ptp(values) + 1 == max_value


def _find_interval_start(table: RawTable, clock_columns: list[str]) -> list[str]:
    """Return the start column of two `clock_columns` that bound consecutive intervals, or [].

    Opening hours or daylight hours overlap between rows, and are not part of the time.
    """
    minutes = {name: _parse_minutes_of_day(table.frame[name][:5000]) for name in clock_columns}
    for start, end in permutations(clock_columns, 2):
        spacings = minutes[start].dropna().drop_duplicates().sort_values().diff()
        durations = (minutes[end] - minutes[start]) % (24 * 60)
        if len(spacings) > 1 and durations.median() <= spacings.median():
            return [start]
    return []


def _parse_minutes_of_day(cells: pd.Series) -> pd.Series:
    """Return the minutes since midnight of h:mm `cells`, with optional am or pm."""
    parts = to_labels(cells).str.lower().str.extract(r"^(\d\d?):(\d\d)[^ap]*([ap])?")
    hours, minutes = parts[0].astype(float), parts[1].astype(float)
    return 60 * hours.where(parts[2].isna(), hours % 12 + 12 * (parts[2] == "p")) + minutes


def _drop_interval_ends(names: list[str]) -> list[str]:
    """Return `names` without interval end columns, if there is a start column."""
    starts = [name for name in names if re.search(START_NAME_PATTERN, normalize_name(name))]
    return [
        name for name in names if not (starts and re.search(END_NAME_PATTERN, normalize_name(name)))
    ] or names


def _require_single_candidate(candidates: list[str]) -> tuple[str, ...]:
    if len(candidates) > 1:
        raise InputError(
            f"The time could be {format_quoted_list(candidates)}. Choose with ", Option("time"), "."
        )
    return tuple(candidates)


def _order_time_parts(parts: dict[str, str]) -> tuple[str, ...]:
    period = next((part for part in ("month", "week", "period", "quarter") if part in parts), "")
    finer_parts = ("day", "hour", "minute") if period == "month" and "day" in parts else ()
    return tuple(parts[part] for part in ("year", period, *finer_parts) if part in parts)


def _is_date_column(
    name: str, cells: pd.Series, column_type: ColumnType, config: ReadConfig
) -> bool:
    may_be_unix_time = column_type == "whole" and re.search(
        r"(?i)date|time|epoch|unix|^ts$|_at$", name
    )
    if may_be_unix_time and cells.str.fullmatch(r"\d{9,10}(\d{3})*").all():
        return True
    are_compact_dates = cells.str.fullmatch(r"(19|20)\d{6}").all()
    if column_type != "text" and not are_compact_dates and not config.time_format:
        return False  # 3.1415 is not March 1415
    parsed_masks = [parsed.times.notna() for parsed in parse_mixed_formats(cells, config)]
    return np.any(parsed_masks, axis=0).mean() >= (0.6 if column_type == "text" else 1)


def _is_step_column(table: RawTable, name: str) -> bool:
    """Return whether column `name` holds mostly evenly spaced integers.

    Unlike measurements, they must also be ordered or equally frequent.
    """
    values = parse_numbers(table.frame[name], table).values
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    if len(spacings := np.diff(distinct)) == 0 or np.mean(spacings == spacings.min()) <= 0.8:
        return False
    is_ordered = np.isin(np.abs(np.diff(values)), (0, spacings.min())).mean() > 0.9
    return is_ordered or np.mean(np.diff(counts) == 0) > 0.7
