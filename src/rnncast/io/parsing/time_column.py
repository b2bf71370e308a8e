"""Description of a time column, for formatting forecast times like the input's."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rnncast.data.calendar import DAY, to_ticks
from rnncast.data.ragged import Ints
from rnncast.io.table import normalize_name

TIME_PART_NAMES = {
    "year": ("year", "yr", "fy", "jahr", "año", "ano", "anno", "année"),
    "quarter": ("quarter", "qtr", "quartal"),
    "month": ("month", "mon", "monat", "mes", "mois"),
    "week": ("week", "wk", "kw", "woche"),
    "period": ("period", "periode"),
    "day": ("day", "tag", "dia", "jour"),
    "hour": ("hour", "hr", "time", "hour_ending", "stunde", "uhrzeit", "hora", "heure"),
    "minute": ("minute",),
}
TIME_PART_PATTERNS = {
    "year": r"^yyyy$|(^|_)(year|yr)($|_)",
    "month": r"^(m[mo]?|mn?th|mnd?|maand|mån[ae]d|mese|mês)$|(^|_)month",
    "quarter": r"^(q|k[vw]art\w*|trim\w*)$|(^|_)(quarter|qtr)",
    "week": r"^(ww?|sema\w+|vecka|u[gk]e)$|(^|_)week($|_of)",
    "day": r"^(dd?|dy|dag|giorno)$|(^|_)day($|_of_month)",
    "hour": r"^(h[he]?|ora|uur)$|(^|_)hour($|_of|_id|_beg|_start)",
}
YEAR_PATTERN = r"(18|19|20)\d\d"
EXCEL_UNIX_EPOCH = 25569


@dataclass(frozen=True)
class TimeColumn:
    name: str
    part: str = "time"  # a key of TIME_PART_NAMES, or a format that `_extract_part` handles
    dtype: Any = None  # output dtype; None if the cells were text
    period_numbering: Any = None  # meaning of {number} in `part`: "Q", "W" or period counts

    def format_times(self, times: pd.Index) -> Any:
        """Return this column's values for `times`, cast to `dtype` where that is lossless."""
        values = self._extract_part(times)
        try:
            cast_values = values if self.dtype is None else values.astype(self.dtype)
        except (OverflowError, ValueError, TypeError):
            return values  # out of range for `dtype`, as the year 2263 is in nanoseconds
        return cast_values if values.dtype.kind != "i" or (cast_values == values).all() else values

    def _extract_part(self, times: pd.Index) -> pd.Index:
        match self.part.split(" ", 1):
            case ["time"]:
                return times
            case ["date"]:
                return times.normalize()
            case ["objects", attribute]:
                return pd.Index(getattr(times, attribute))
            case ["clock"]:
                return times.strftime("%H:%M:%S" if times.second.any() else "%H:%M")
            case ["%b" | "%B" as template]:  # in English, whatever the locale
                return times.month_name().str[: 3 if template == "%b" else None]
            case ["hour", "ending"]:
                return pd.Index((times.hour.astype(np.int64) - 1) % 24 + 1)
            case ["excel"]:
                days = to_ticks(times, wall=True) / DAY + EXCEL_UNIX_EPOCH
                return pd.Index(days if (days % 1).any() else days.astype(np.int64))
            case ["unix", unit]:
                return pd.Index(times.as_unit(unit).asi8)
            case ["pandas", freq]:
                return times.tz_localize(None).to_period(freq)
            case [part] if part in TIME_PART_NAMES:
                return getattr(times, part).astype(np.int64)
        text = (
            self._format_numbered_periods(times) if "{" in self.part else times.strftime(self.part)
        )
        return text.astype(np.int64) if text.str.isdigit().all() else text

    def _format_numbered_periods(self, times: pd.Index) -> pd.Index:
        if self.period_numbering == "W":
            years, numbers = times.isocalendar().year, times.isocalendar().week
        elif isinstance(self.period_numbering, str):
            years, numbers = times.year, times.quarter
        else:
            year_starts = compute_year_start_steps(np.arange(20_000), self.period_numbering)
            years = np.searchsorted(year_starts, times, "right") - 1
            numbers = times - year_starts[years] + 1
        return pd.Index(
            self.part.format(
                year=year, yy=year % 100, next=year + 1, next_yy=(year + 1) % 100, number=number
            )
            for year, number in zip(years, numbers)
        )


def compute_year_start_steps(years: Ints, period_counts: tuple[int, ...]) -> Ints:
    """Return the step index of the first period of every year in `years`.

    `period_counts` is the number of periods per year, followed by the years with one more.
    """
    return years * period_counts[0] + np.searchsorted(period_counts[1:], years)


def format_time_columns(columns: tuple[TimeColumn, ...], times: pd.Index) -> dict[str, Any]:
    """Return the values for `times` of all `columns`, by column name."""
    # Hour 24 is the midnight that ends its date.
    is_hour_ending = any(column.part == "hour ending" for column in columns)
    start_times = times - np.timedelta64(1, "h") if is_hour_ending else times
    return {
        column.name: column.format_times(
            times if column.part in ("hour ending", "minute") else start_times
        )
        for column in columns
    }


def match_time_part(name: str) -> str | None:
    """Return the key of `TIME_PART_NAMES` that the column name `name` denotes, or None."""
    stem = re.sub(
        r"^(fiscal|financial|iso|calendar)_?|_?(number|num|no|nr)\.?$", "", normalize_name(name)
    )
    return next((part for part, names in TIME_PART_NAMES.items() if stem in names), None)


def guess_time_part(name: str) -> str | None:
    """Like `match_time_part`, but accept names such as mm or order_month, for use beside years."""
    matches = (
        part
        for part, pattern in TIME_PART_PATTERNS.items()
        if re.search(pattern, normalize_name(name))
    )
    return match_time_part(name) or next(matches, None)
