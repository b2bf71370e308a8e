"""Parsing of numbered periods (2020-53, 2020 P13, FY18 Q1) and fiscal years (2000-01)."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from rnncast.data.ragged import Floats, Ints
from rnncast.io.alignment.frequency import parse_frequency
from rnncast.io.parsing.dates import ParsedTimes
from rnncast.io.parsing.time_column import TimeColumn, compute_year_start_steps
from rnncast.io.read_config import ReadConfig

UNIT_PATTERNS = {"quarter": "q|k|t|qtr|quarter", "week": "w|wk|cw|kw|week", "period": "p|period"}
# Periods per year -> unit, for a unit label that matches none of UNIT_PATTERNS.
UNIT_BY_PERIOD_COUNT = {4: "quarter", 13: "period", 52: "week", 53: "week"}


def parse_numbered_periods(
    text: pd.Series, names: list[str], unit: str, config: ReadConfig
) -> ParsedTimes | None:
    """Parse cells of a year and a period number; return None if `text` has another format.

    `text` joins the columns `names` with tabs. `unit` is the period's unit, unless the cells name
    one.
    """
    patterns = text.str.replace(r"\d+(?:st|nd|rd|th)?", "#", regex=True)
    pattern = "".join(patterns.mode()[:1])
    year_prefix, fiscal_marker, _ = pattern.lower().partition("fy")
    letters = re.sub(r"fy|[\W_]", "", pattern.lower()) or unit
    unit = next(
        (name for name in UNIT_PATTERNS if re.fullmatch(UNIT_PATTERNS[name], letters)), letters
    )
    if (
        pattern.count("#") not in (2, 3)
        or unit in ("m", "month")
        or (patterns == pattern).mean() < 0.5
    ):
        return None
    digits = text[patterns == pattern].str.extractall(r"(\d{1,9})")[0].unstack()
    digit_counts = digits.map(len, "ignore").min().tolist()
    groups = digits.astype(float).to_numpy().T
    year_index = year_prefix.count("#") if fiscal_marker else [*digit_counts, 4].index(4)
    # The years of a study or a plan may be counted from 1, as in 3-12.
    has_ordinal_years = (
        year_index == len(groups) == 2 and digit_counts == [1, 2] and not fiscal_marker and not unit
    )
    if has_ordinal_years and (config.schema.period_counts or _are_consecutive_months(*groups)):
        year_index, unit = 0, "period"
    if (
        year_index >= len(groups)
        or len(groups) != pattern.count("#")
        or groups[year_index].max() > 2999
    ):
        return None
    years = np.where(
        groups[year_index] < 100,
        groups[year_index] + 2000 * (not has_ordinal_years),
        groups[year_index],
    ).astype(int)
    fields = [f"{{number:0{digit_count:.0f}}}" for digit_count in digit_counts]
    fields[year_index] = (
        "{year}" if digit_counts[year_index] == 4 or has_ordinal_years else "{yy:02}"
    )
    separator = pattern.split("#")[year_index + 1]
    may_span_years = re.fullmatch(r" ?[-/\u2013] ?", separator) and year_index + 1 < len(groups)
    if may_span_years and not ((groups[year_index + 1] - years - 1) % 100).any() and np.ptp(years):
        fields[year_index + 1] = "{next}" if digit_counts[year_index + 1] == 4 else "{next_yy:02}"
    numbers = [group.astype(int) for group, field in zip(groups, fields) if "number" in field]
    if len(numbers) > 1 or not (parsed := _convert_periods_to_times(years, numbers, unit, config)):
        return None
    templates = pattern.replace("#", "{}").format(*fields).split("\t")
    # Calendar weeks and quarters in one column are output as dates, like months.
    if (
        len(names) == 1
        and numbers
        and len(groups) == 2
        and not (fiscal_marker or parsed.period_counts)
    ):
        templates = ["time"]
    numbering = parsed.period_counts or parsed.freq
    columns = tuple(
        TimeColumn(name, template, period_numbering=numbering)
        for name, template in zip(names, templates)
    )
    times = pd.Series(parsed.times, digits.index).reindex(text.index)
    return replace(parsed, times=pd.Index(times), columns=columns)


def _are_consecutive_months(years: Floats, months: Floats) -> bool:
    """Return whether the pairs are over 12 consecutive months, unlike day-month pairs."""
    month_indices = np.unique(12 * years + months)
    return bool(months.max() == 12 < len(month_indices) == np.ptp(month_indices) + 1)


def _convert_periods_to_times(
    years: Ints, period_numbers: list[Ints], unit: str, config: ReadConfig
) -> ParsedTimes | None:
    """Return dates for years, quarters and ISO weeks, step indices for other periods, or None.

    `period_numbers` holds one array of 1-based numbers like `years`, or none for yearly data.
    """
    requested_frequency = parse_frequency(config.freq) if config.freq else None
    january = (years - 1970).astype("M8[Y]").astype("M8[M]")
    if not period_numbers:
        is_yearly = requested_frequency is None or requested_frequency.step_size == 12
        return (
            ParsedTimes(pd.DatetimeIndex(january.astype("M8[us]")), freq="Y") if is_yearly else None
        )
    numbers, max_number = period_numbers[0], period_numbers[0].max()
    if not unit and len(set(numbers[numbers > 13])) > 2:
        unit = "week"
    elif not unit and (config.schema.period_counts or len(set(years[numbers == 13])) > 1):
        unit = "period"
    elif unit and unit not in UNIT_PATTERNS:
        covers_full_year = len(set(numbers)) == max_number and np.ptp(years)
        unit = UNIT_BY_PERIOD_COUNT.get(max_number, "") if covers_full_year else ""
    if not unit or max_number > (4 if unit == "quarter" else 53):
        return None
    if unit == "quarter" and numbers.min() > 0:
        quarter_starts = january + (numbers - 1) * np.timedelta64(3, "M")
        return ParsedTimes(pd.DatetimeIndex(quarter_starts.astype("M8[us]")), freq="Q")
    if unit == "week" and not config.schema.period_counts:
        january_4 = january + np.timedelta64(3, "D")  # always in ISO week 1
        mondays = np.busday_offset(january_4, numbers - 1, "backward", "Mon")
        times = pd.DatetimeIndex(mondays.astype("M8[us]"))
        if (
            config.schema.is_resolved or (times.isocalendar().week == numbers).all()
        ):  # valid ISO weeks
            return ParsedTimes(times, freq="W")
    by_year = pd.Series(numbers).groupby(years)
    last_numbers = by_year.max()
    if numbers.min() < 1 or (
        len(last_numbers) > 1 and by_year.min().iloc[-1] > last_numbers.iloc[0]
    ):
        return None  # the numbering does not restart at 1 every year
    typical_count = (
        52 if max_number > 51 and not (last_numbers.iloc[:-1] == 53).all() else max_number
    )
    periods_per_year, *long_years = config.schema.period_counts or [
        max((typical_count, *config.season[:1])) if len(last_numbers) == 1 else typical_count
    ]
    period_counts = (
        int(periods_per_year),
        *sorted({*long_years, *last_numbers.index[last_numbers > periods_per_year].tolist()}),
    )
    step_indices = pd.Index(compute_year_start_steps(years, period_counts) + numbers - 1, "Int64")
    return (
        ParsedTimes(step_indices, freq="1", period_counts=period_counts)
        if max_number <= periods_per_year + 1
        else None
    )
