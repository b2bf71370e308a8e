"""Parsing of a single time column of dates, periods, text or numbers."""

import re
from dataclasses import replace
from datetime import UTC, date, datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rnncast.data.calendar import DAY, SECOND, from_ticks
from rnncast.data.errors import InputError
from rnncast.data.messages import Message, Option
from rnncast.data.ragged import Floats, Mask
from rnncast.io.alignment.frequency import parse_frequency
from rnncast.io.ids import to_labels
from rnncast.io.parsing.dates import ParsedTimes, parse_dates, parse_with_formats
from rnncast.io.parsing.numbered import parse_numbered_periods
from rnncast.io.parsing.time_column import EXCEL_UNIX_EPOCH, TimeColumn, match_time_part
from rnncast.io.read_config import ReadConfig
from rnncast.io.table import normalize_name, sample_cells, to_arrow_text, try_cast

STEP_COLUMN_NAMES = ("t", "step", "time_step", "timestep", "time_idx", "index", "d")
YEAR_PREFIXES = ("", "x", "y", "fy", "fy_", "yr", "year_")  # as in FY2024


def parse_time_column(cells: pd.Index, name: str, config: ReadConfig) -> list[ParsedTimes]:
    """Return the candidate parses of `cells`, the distinct values of column `name`."""
    if isinstance(cells, pd.CategoricalIndex):
        cells = pd.Index(cells.to_numpy(object if cells.hasnans else None))
    if cells.isna().all():
        return []
    if isinstance(cells, pd.PeriodIndex):
        column = TimeColumn(name, f"pandas {cells.freqstr}")
        freq = re.sub(r"-.*", "", cells.freqstr)
        return [ParsedTimes(cells.to_timestamp().as_unit("us"), freq=freq, columns=(column,))]
    if cells.dtype.kind == "M":
        column = TimeColumn(name, dtype=None if config.timezone else cells.dtype)
        if isinstance(cells.dtype, pd.ArrowDtype):
            cells = pa.array(cells.array).to_pandas(date_as_object=False)
        return [ParsedTimes(pd.DatetimeIndex(cells).as_unit("us"), columns=(column,))]
    first_cell = cells.dropna()[0]
    if isinstance(first_cell, date) and not isinstance(first_cell, datetime):
        return _attach_time_column(
            parse_dates(to_arrow_text(cells), config), TimeColumn(name, "objects date")
        )
    if cells.dtype.kind in "iuf" and not config.time_format:
        return _parse_numeric_times(cells, name, config, cells.dtype)
    text = to_arrow_text(cells)
    if not config.time_format and (integers := try_cast(text, pa.int64())) is not None:
        return _parse_numeric_times(
            pd.Index(pd.arrays.ArrowExtensionArray(integers)), name, config, None
        )
    candidates = parse_time_text(pd.Series(cells), name, config)
    if config.time_format or (candidates and candidates[0].times.notna().mean() >= 0.5):
        return candidates
    # Numbers mixed with captions, or after a prefix: "week 12", "d_12", "1960 [YR1960]".
    tokens = to_labels(pd.Series(cells)).str.extract(r"^((?:[^\W\d]| )*?)(-?\d+\.?\d*)(?: \[.*)?$")
    if tokens[1].notna().mean() < 0.5:
        return candidates
    prefix = tokens[0].mode()[0]
    return _parse_numeric_times(
        pd.Index(tokens[1].where(tokens[0] == prefix), float), name, config, None, prefix
    )


def parse_time_text(cells: pd.Series, name: str, config: ReadConfig) -> list[ParsedTimes]:
    """Return the candidate parses of text `cells`: by `time_format`, as periods, or as dates."""
    for time_format in () if config.schema.is_resolved else config.time_format:
        if "%" in time_format and not re.search("%[YyGcx]", time_format):
            raise InputError(
                Option("time_format", time_format, quote=True),
                " has no year, so the dates could be of any. Add the year to the cells and %Y to "
                "the format. If a column has it, name both with ",
                Option("time"),
                ".",
            )
    candidates = parse_with_formats(cells, config.time_format)
    if candidates or (config.time_format and not config.schema.is_resolved):
        return _attach_time_column(candidates, TimeColumn(name))
    has_few_numbers = sample_cells(cells, 20).astype(str).str.count(r"\d+").median() <= 3
    if has_few_numbers and len(cells) < 10_000:
        unit = "week" if match_time_part(name) == "week" else ""
        if periods := parse_numbered_periods(to_labels(cells), [name], unit, config):
            return [periods]
    return _attach_time_column(parse_dates(to_arrow_text(cells), config), TimeColumn(name))


def parse_mixed_formats(cells: pd.Series, config: ReadConfig) -> list[ParsedTimes]:
    """Return one parse per format in `cells`, most frequent first, for up to four formats."""
    parses: list[ParsedTimes] = []
    while cells.count() and len(parses) < 4 and (candidates := parse_time_text(cells, "", config)):
        parses.append(candidates[0])
        cells = cells.where(candidates[0].times.isna())
    return parses


def _attach_time_column(candidates: list[ParsedTimes], column: TimeColumn) -> list[ParsedTimes]:
    return [replace(candidate, columns=(column,)) for candidate in candidates]


def _parse_numeric_times(
    cells: pd.Index, name: str, config: ReadConfig, dtype: Any, prefix: str = ""
) -> list[ParsedTimes]:
    """Parse numeric `cells` as years, compact dates, Excel dates or Unix times, else as steps.

    `dtype` is the column's dtype, or None if it was text. `prefix` is the text that preceded the
    numbers.
    """
    values = cells.to_numpy(np.float64, na_value=np.nan)
    values = np.where(np.abs(values) < 2.0**62, values, np.nan)
    is_present, is_integer = ~np.isnan(values), values == np.round(values)
    if not is_present.any():
        return []
    min_value, max_value, values = np.nanmin(values), np.nanmax(values), np.nan_to_num(values)
    unit = parse_frequency(config.freq).unit if config.freq else None
    is_step_counter = (
        normalize_name(name) in STEP_COLUMN_NAMES or normalize_name(prefix) not in YEAR_PREFIXES
    )
    may_be_dates = unit != "steps" and (unit is not None or not is_step_counter)
    # A typed frame could have held dates, so its integers are dates only if the column name or
    # `freq` indicates it.
    expects_dates = may_be_dates and (
        dtype is None or unit or re.search(r"(?i)dat[eu]|day|year", name)
    )

    is_yearly = unit == "months" or match_time_part(name) == "year"
    has_neutral_name = match_time_part(name) in (None, "period") and not config.season
    are_plausible_years = (
        expects_dates and has_neutral_name and min_value >= 1800 and max_value <= 2100
    )
    if (
        may_be_dates
        and is_integer.any()
        and (are_plausible_years or (is_yearly and min_value >= 1000 and max_value <= 9999))
    ):
        years = (values.astype(np.int64) - 1970).astype("M8[Y]")
        times = pd.DatetimeIndex(years.astype("M8[us]")).where(is_integer)
        return [ParsedTimes(times, freq="Y", columns=(TimeColumn(name, "year", dtype),))]
    if (may_be_dates or config.schema.period_counts) and (
        parsed := _parse_compact_dates(values, is_integer, name, config, dtype)
    ):
        return [
            replace(parsed, note_text=f"Read the numbers in '{name}' as dates: {int(min_value)}.")
        ]

    def make_note_text(description: str) -> str:
        return Message(
            f"Read the numbers in '{name}' as {description}; ",
            Option("freq", 1),
            " reads them as steps.",
        )

    if expects_dates and min_value >= 20000 and max_value < 60000:  # 1954 to 2064
        seconds = np.round((values - EXCEL_UNIX_EPOCH) * DAY / SECOND).astype(np.int64)
        times = from_ticks(seconds * SECOND, None, True).where(is_present)
        column = TimeColumn(name, "excel" if dtype else "time", dtype)
        return [ParsedTimes(times, note_text=make_note_text("Excel dates"), columns=(column,))]
    for unix_unit, ticks_per_unit in {"s": 1e6, "ms": 1e3, "us": 1, "ns": 1e-3}.items():
        if (
            unit != "steps"
            and 3e14 < max_value * ticks_per_unit < 4.2e15
            and max_value - min_value > 0.5 * len(values)
        ):
            ticks = np.round(values * ticks_per_unit).astype(np.int64)  # from 1979 to 2103
            times = from_ticks(ticks, UTC if config.timezone else None, False).where(is_present)
            column = TimeColumn(name, f"unix {unix_unit}", dtype)
            return [ParsedTimes(times, note_text=make_note_text("Unix times"), columns=(column,))]
    step_indices = pd.Index(cells.where(is_integer).astype("Int64"))
    return _attach_time_column(
        [ParsedTimes(step_indices, freq="1")] if is_integer.any() else [],
        TimeColumn(name, dtype=dtype),
    )


def _parse_compact_dates(
    values: Floats, is_integer: Mask, name: str, config: ReadConfig, dtype: Any
) -> ParsedTimes | None:
    """Parse `values` such as 202001, 20200131 or 2020013123; return None for other numbers."""
    min_value, max_value = values[is_integer].min(initial=np.inf), values.max()
    for time_format in ("%Y%m", "%Y%m%d", "%Y%m%d%H"):
        year_divisor = 10 ** (len(time_format) - 2)
        if 1800 <= min_value / year_divisor <= max_value / year_divisor < 2300:
            text = pd.Series(values.astype(np.int64).astype(str), dtype=object).where(is_integer)
            unit = "week" if "week" in normalize_name(name) else ""
            periods = parse_numbered_periods(
                text.str[:4] + "|" + text.str[4:], [name], unit, config
            )
            candidates = (
                [periods]
                if periods and time_format == "%Y%m"
                else parse_with_formats(text, (time_format,))
            )
            if candidates and candidates[0].times.notna().sum() >= 0.9 * is_integer.sum():
                numbering = candidates[0].period_counts or candidates[0].freq
                part = "{year}{number:02}" if numbering else time_format
                column = TimeColumn(
                    name, part if dtype or candidates[0].period_counts else "time", dtype
                )
                freq = candidates[0].freq or ("M" if time_format == "%Y%m" else None)
                return replace(
                    candidates[0], freq=freq, columns=(replace(column, period_numbering=numbering),)
                )
    return None
