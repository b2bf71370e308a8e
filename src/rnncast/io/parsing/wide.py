"""Melting of wide tables to long form: a row per series, a column per series, or year by month."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from rnncast.data.errors import InputError
from rnncast.data.messages import Message, Option
from rnncast.data.notes import Note, format_quoted_list
from rnncast.data.ragged import Mask
from rnncast.io.ids import to_labels
from rnncast.io.parsing.ignored_rows import find_ignore_columns
from rnncast.io.parsing.months import match_month_names
from rnncast.io.parsing.numbers import parse_numbers, read_numbers
from rnncast.io.parsing.time_cells import parse_mixed_formats
from rnncast.io.parsing.time_column import YEAR_PATTERN, match_time_part
from rnncast.io.read_config import ReadConfig
from rnncast.io.table import RawTable, is_unnamed, make_unique_name, sample_cells, to_arrow_text

# Default names of the long-form columns that a wide table does not name.
ID_COLUMN, TIME_COLUMN, VALUE_COLUMN = "unique_id", "ds", "y"
SECTION_COLUMN = "section"  # holds the headings of row groups
STEP_PATTERN = re.compile(r"(\D*)(\d{1,9})(?: \[.*)?")
YEAR_HEADER_PATTERN = r"(?:FY ?)?((?:18|19|20)\d\d)(?:[-/]\d+)?"
PERIODS_PER_YEAR = {"q": {4}, "m": {12}, "p": {13}, "w": {52, 53}}


def find_time_headers(names: list[str], config: ReadConfig) -> tuple[list[str], bool]:
    """Return the column `names` that are times, and whether that is certain."""
    if not config.time_format and not re.search(r"\d", "".join(names)):
        return [], False  # fast path for most tables: no format is tried
    cells = pd.Series(names, dtype=object)
    date_candidates = (
        cells if config.time_format else cells.mask(cells.str.fullmatch(r"\d+(\.\d+)?"))
    )
    is_date = np.any(
        [parsed.times.notna() for parsed in parse_mixed_formats(date_candidates, config)], axis=0
    )
    if is_date.sum() > 1 or (is_date.any() and is_date[-1]):
        # Keep mistyped dates and years among months, which raise errors later. FY2024 is a total.
        patterns = cells.str.replace(r"\d+", "0", regex=True)
        is_time = patterns.isin(patterns[is_date]) | cells.str.fullmatch(YEAR_PATTERN)
        return list(cells[is_time]), is_date.sum() > 1
    step_matches = [
        match for name in names if not is_unnamed(name) and (match := STEP_PATTERN.fullmatch(name))
    ]
    top_prefix = Counter(match[1] for match in step_matches).most_common(1)
    numbers = {match[0]: int(match[2]) for match in step_matches if match[1] == top_prefix[0][0]}
    are_years = all(1800 <= number <= 2100 for number in numbers.values())
    if len(numbers) < (2 if are_years else 3):
        return [], False
    intervals = np.diff(sorted(numbers.values()))
    return list(numbers) if are_years or np.mean(intervals == intervals.min()) >= 0.5 else [], False


def are_step_headers(headers: list[str]) -> bool:
    """Return whether `headers` are step numbers, such as d_1, rather than years or dates."""
    match = STEP_PATTERN.fullmatch(headers[0])
    return bool(match and not 1800 <= int(match[2]) <= 2100 and int(match[2]) < 10**5)


def melt_rows(
    table: RawTable, config: ReadConfig, headers: list[str], notes: list[Note]
) -> tuple[RawTable, ReadConfig]:
    """Return the long form, and its config, of a table with one row per series.

    `headers` are the names of the value columns, one per time.
    """
    if config.known or config.past:
        raise InputError(
            Option("known"),
            " and ",
            Option("past"),
            " need a long table, but this has a row per series.",
        )
    values, decimal = read_numbers(table, headers, config.decimal, notes)
    is_present = ~np.isnan(values)
    is_blank = table.frame[headers].isna().all(axis=1).to_numpy()
    if (sections := _find_sections(table, config.id, is_blank)) is not None:
        name = make_unique_name(SECTION_COLUMN, table.column_names)
        is_body = sections.notna().to_numpy()
        table = table.assign_columns({name: sections}).select_rows(is_body)
        config = replace(config, id=(name, *config.id))
        values, is_present = values[:, is_body], is_present[:, is_body]
    id_text = f", named by {format_quoted_list(config.id)}" if config.id else ""
    notes.append(Note(f"Read a series from each row{id_text}: '{headers[0]}' to '{headers[-1]}'."))
    # A footnote fills one cell. A series without values has a full id, and is reported later.
    is_caption = ~is_present.any(axis=0) & (
        table.frame[list(config.id)].count(axis=1) < len(config.id)
    )
    is_kept, labels = np.broadcast_to(~np.asarray(is_caption), values.shape).copy(), headers
    if are_step_headers(headers):
        is_kept &= _mask_trailing_padding(is_present)
    previous_header = STEP_PATTERN.sub(lambda step: f"{step[1]}{int(step[2]) - 1}", headers[0])
    if (are_step_headers(headers) and previous_header in config.id) or not re.search(
        r"\d", headers[0]
    ):
        labels = [str(step + 1) for step in range(len(headers))]  # V1 is the id, V2 step 1
    column_indices, row_indices = np.nonzero(is_kept)
    long_table = table.select_columns(
        *config.id, *config.static, *config.like, *find_ignore_columns(table, config)
    )
    long_table = long_table.select_rows(row_indices)
    time_column = make_unique_name(TIME_COLUMN, long_table.column_names)
    value_column = make_unique_name(VALUE_COLUMN, long_table.column_names)
    long_table = long_table.assign_columns(
        {
            time_column: pd.Categorical.from_codes(column_indices, labels),
            value_column: values[is_kept],
        }
    )
    if not config.id:
        long_table = long_table.assign_columns({ID_COLUMN: row_indices + 1})
        config = replace(config, id=(ID_COLUMN,))
    long_config = replace(config, time=(time_column,), target=(value_column,), decimal=decimal)
    return replace(long_table, header_column=time_column, is_wide=True), long_config


def _find_sections(table: RawTable, ids: tuple[str, ...], is_blank: Mask) -> pd.Series | None:
    """Return the heading per row (NaN for headings) if `ids` recur under headings, else None.

    An `is_blank` row whose label recurs is a series without values, not a heading.
    """
    if (
        not ids
        or not is_blank.any()
        or not table.frame.loc[~is_blank, list(ids)].duplicated().any()
    ):
        return None
    labels = table.frame[list(ids)]
    is_heading = is_blank & (labels.count(axis=1) == 1) & ~labels.duplicated(keep=False)
    sections = labels[ids[0]].where(is_heading).ffill().fillna("").mask(is_heading)
    keys = labels.set_index(sections).reset_index(allow_duplicates=True)
    return None if keys[~is_blank].duplicated().any() else sections


def _mask_trailing_padding(is_present: Mask) -> Mask:
    """Return a mask [step, series] that is False after a series' last value.

    Without a time column, trailing empty cells only pad a shorter series.
    """
    is_kept = np.logical_or.accumulate(is_present[::-1])[::-1]
    is_kept[0] = True  # keeps a series without values, so that it can be reported
    return is_kept


def melt_columns(
    table: RawTable,
    config: ReadConfig,
    series_columns: list[str],
    is_padded: bool,
    notes: list[Note],
) -> tuple[RawTable, ReadConfig]:
    """Return the long form, and its config, of a table with one series per `series_columns`.

    With `is_padded`, trailing empty cells are dropped rather than kept as missing values.
    """
    duplicate_fraction = table.frame[[*config.id, *config.time]].dropna().duplicated().mean()
    if duplicate_fraction > 0.1 and not config.duplicates and not config.layout:
        raise InputError(
            f"The times in {format_quoted_list(config.time)} repeat, and the target could be "
            f"{format_quoted_list(series_columns)}. Choose with ",
            Option("target"),
            ", and say what tells the rows apart with ",
            Option("id"),
            ".",
        )
    if decimal_years := _find_decimal_years(table, config, series_columns):
        notes.append(
            Note(f"Left out {format_quoted_list(decimal_years)}: the time as a decimal year.")
        )
        series_columns = [name for name in series_columns if name not in decimal_years]
    period_labels = [f"M{name}" if name.isdigit() else name for name in series_columns]  # 1 to 12
    if not match_period_labels(table, config, period_labels):
        period_labels = []
        notes.append(
            Note(
                Message(
                    f"Read a series from each of {format_quoted_list(series_columns, 5)}; ",
                    Option("target"),
                    " picks one.",
                )
            )
        )
    # Captions below the header have no time, and are skipped by `read_times`.
    has_time = to_arrow_text(table.frame[config.time[0]]).to_pandas().str.contains(r"\d", na=False)
    values = np.full((len(table.frame), len(series_columns)), np.nan)
    numbers, decimal = read_numbers(
        table.select_rows(has_time.values), series_columns, config.decimal, notes
    )
    values[has_time] = numbers.T
    row_indices, column_indices = np.nonzero(
        _mask_trailing_padding(~np.isnan(values)) | (not is_padded)
    )
    long_table = table.select_columns(
        *sum(config.columns_by_role.values(), ()), *find_ignore_columns(table, config)
    )
    long_table = long_table.select_rows(row_indices)
    name = make_unique_name(ID_COLUMN, long_table.column_names)
    value_column = make_unique_name(VALUE_COLUMN, long_table.column_names)
    labels = pd.Categorical.from_codes(column_indices, period_labels or series_columns)
    cells = {
        name: np.asarray(labels) if table.is_typed else labels,
        value_column: values[row_indices, column_indices],
    }
    long_table = replace(long_table.assign_columns(cells), is_wide=True)
    long_config = replace(config, id=(*config.id, name), target=(value_column,), decimal=decimal)
    return long_table, long_config


def _find_decimal_years(
    table: RawTable, config: ReadConfig, series_columns: list[str]
) -> list[str]:
    """Return the `series_columns` that hold the time as a decimal year, such as 2012.125."""
    if len(config.time) < 2 or len(series_columns) < 2:
        return []
    years = parse_numbers(table.frame[config.time[0]], table).values
    columns = {name: parse_numbers(table.frame[name], table).values for name in series_columns}
    return [name for name, values in columns.items() if np.mean(np.floor(values) == years) > 0.9]


def _has_years(table: RawTable, config: ReadConfig) -> bool:
    """Return whether the time column holds years and `config.freq` is not yearly or steps."""
    if len(config.time) > 1 or (
        re.match(r"[Yy1]", config.freq or "") and not config.schema.period_counts
    ):
        return False
    cells = to_labels(sample_cells(table.frame[config.time[0]], 40).drop_duplicates())
    years = cells.str.extract(f"^{YEAR_HEADER_PATTERN}$")[0].dropna()
    return len(years) > 0.6 * len(cells) and years.is_unique


def match_period_labels(table: RawTable, config: ReadConfig, labels: list[str]) -> dict[str, int]:
    """Map the `labels` that name periods of a year to 1-based numbers, if the times are years."""
    if len(labels) > 70 or not _has_years(table, config):
        return {}
    for letter, counts in PERIODS_PER_YEAR.items():
        matches = [
            re.fullmatch(rf"(?i){letter}(?:eek|k|eriod|uarter|tr)? ?(\d+)", label)
            for label in labels
        ]
        numbers = {match[0]: int(match[1]) for match in matches if match}
        if len(numbers) in counts and max(numbers.values()) == len(numbers):
            return numbers
    normalized_labels = {label: label.lower().strip(" .") for label in labels if len(label) > 2}
    months = (
        match_month_names(set(normalized_labels.values())) if len(normalized_labels) > 4 else {}
    )
    return {
        label: months[normalized]
        for label, normalized in normalized_labels.items()
        if normalized in months and len(months) > 4
    }


def merge_periods_into_time(
    table: RawTable, long_config: ReadConfig, input_config: ReadConfig, notes: list[Note]
) -> tuple[RawTable, ReadConfig]:
    """Move an inferred id column of months, quarters or weeks into the time columns.

    January to December beside years are one monthly series, not twelve yearly ones.
    """
    inferred_ids = [
        name
        for name in long_config.id
        if input_config.schema.is_resolved or name not in input_config.id
    ]
    for name in inferred_ids if _has_years(table, long_config) else ():
        cells = table.frame[name].astype(str)
        if match_time_part(name):  # its cells may be bare numbers
            cells = cells.mask(cells.str.isdigit(), name[0] + cells)
        labels = list(cells.unique())
        if not (numbers := match_period_labels(table, long_config, labels)):
            continue
        part = {"q": "quarter", "p": "period", "w": "week"}.get(next(iter(numbers))[0].lower())
        order = list(numbers.values())
        table, cells = table.select_rows(cells.isin(numbers).values), cells[cells.isin(numbers)]
        if (
            not part
            and order[0] != 1
            and order == [(order[0] + index - 1) % 12 + 1 for index in range(12)]
        ):
            # A fiscal year does not determine the calendar year of its months.
            part = "period"
            cells = cells.map({label: index + 1 for index, label in enumerate(numbers)})
        year_column = long_config.time[0]
        period_column = make_unique_name(part or "month", [*{*table.column_names} - {name}])
        table = table.assign_columns({name: cells.array}).rename_column(name, period_column)
        if match_time_part(year_column) != "year" and "year" not in table.column_names:
            table, year_column = table.rename_column(year_column, "year"), "year"
        notes.append(
            Note(
                f"Read {format_quoted_list(list(numbers), 2)} as the {period_column}s of each year."
            )
        )
        if other_labels := [label for label in labels if label not in numbers]:
            notes.append(
                Note(f"Left out {format_quoted_list(other_labels)}, which is no {period_column}.")
            )
        ids = tuple(id_column for id_column in long_config.id if id_column != name)
        return table, replace(long_config, id=ids, time=(year_column, period_column))
    return table, long_config
