"""Date parsing with format inference. A column has one format, but several may match it."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from functools import reduce

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rnncast.data.calendar import DAY, HOUR, MINUTE, SECOND, from_ticks
from rnncast.data.errors import InputError
from rnncast.data.messages import Option
from rnncast.data.ragged import Ints
from rnncast.io.parsing.months import MONTH_MARKER, replace_month_names
from rnncast.io.parsing.time_column import TimeColumn
from rnncast.io.read_config import DateOrder, ReadConfig
from rnncast.io.table import to_arrow_text, try_cast

NAT = np.iinfo(np.int64).min
ROMAN_QUARTERS = "i", "ii", "iii", "iv"
FOUR_DIGIT_YEAR_PATTERN = re.compile(r"\d{4}")

# Regex substitutions that normalize a date to lower-case tokens separated by single spaces.
NORMALIZATION_RULES = [
    (r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|\b(de|quarter|qtr)\b", ""),
    (r"(\d)(st|nd|rd|th)\b", r"\1"),
    (r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3"),
    (r"^(\d{4})\W?m(\d\d?)$", r"\1 \2"),
    (r"^q([1-4])\W*(\d\d|\d{4})$|^([1-4])q\W*(\d\d|\d{4})$", r"\2\4q\1\3"),
    (r"[-/.,_'\s年月日]+", " "),
    *((rf"^(\d+) ?q{n + 1}$", rf"\1 q {3 * n + 1}") for n in range(4)),
    *((rf"^(\d+) {q}$|^{q} (\d+)$", rf"\1\2 q {3 * n + 1}") for n, q in enumerate(ROMAN_QUARTERS)),
    *((rf"^(\d+) ?[hs]{n + 1}$", rf"\1 {6 * n + 1}") for n in range(2)),
    (r"^ | $", ""),
]  # fmt: skip
# Reduce an interval to its start, which may be followed by a time zone name in parentheses.
INTERVAL_START_RULES = [
    (r"^(\d+[/.]\d+[/.]\d+|\d{4}-\d\d-\d\d|\d{8}) ?[-_] ?(?:\d+[-/.]\d+[-/.]\d+|\d{8})$", r"\1"),
    (
        r"^(.{5,}?\d|.*\d.*\d:\d\d ?[ap]m)(?: \(\pL+\))?"
        r"(?:(?: - | ?\x{2013} ?| to | bis ).*\d.*|/\d{4}-.*)$",
        r"\1",
    ),
]
# Jan 8 - 14, 2024 or 29 Jan - 4 Feb 2024: the start shares its year, or its month, with the end.
SHORT_INTERVAL_PATTERN = (
    "^(?P<start>[a-z]+ \\d\\d?|\\d\\d?(?: [a-z]+)?) ?[-\u2013] ?"
    r"(?P<end>(?:[a-z]+ )?\d\d?|\d\d? [a-z]+),? (?P<year>\d{4})$"
)
DATE_TIME_PATTERN = (
    r"^(?P<date>.*?)(?:(?:t|[\s,]+(?:at )?)(?P<hour>\d\d?):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d(?:\.\d+)?))? ?(?P<meridiem>[ap]m)? ?"
    r"(?P<zone>z|utc|gmt|[-+](?:0\d|1[0-4])(?::?[0-5]\d)?)?)?$"
)
# strptime format -> (date order, implied frequency), in order of preference.
# %y also accepts four digits, since a spreadsheet reformats only some of the dates that it opens.
DATE_FORMATS: dict[str, tuple[DateOrder | None, str | None]] = {
    "%Y %m %d": (None, None),
    "%d %m %y": ("day-first", None),
    "%m %d %y": ("month-first", None),
    **dict.fromkeys(["%d %b %y", "%b %d %y", "%Y %b %d", "%G w%V %u"], (None, None)),
    **dict.fromkeys(["%Y %m", "%m %Y", "%b %y", "%y %b"], (None, "M")),
    "%y q %m": (None, "Q"),
    "%y %m %d": (None, None),
}


@dataclass(frozen=True, eq=False)
class ParsedTimes:
    """One candidate parse of time cells."""

    times: pd.Index  # one per cell; NaT where the cell does not match
    date_order: DateOrder | None = None
    freq: str | None = None
    note_text: str | None = None  # reported to the user if this candidate is selected
    columns: tuple[TimeColumn, ...] = ()  # how to format output times like the input
    period_counts: tuple[int, ...] = ()  # as in `Schema`


def parse_with_formats(cells: pd.Series, formats: tuple[str, ...]) -> list[ParsedTimes]:
    """Parse every cell with the first of `formats` that matches; return [] if no cell matches."""
    if not formats:
        return []
    text = pd.Series(to_arrow_text(cells).to_pylist(), dtype=object)
    has_utc_offset = "%z" in "".join(formats)
    if re.search(r"%[UVW]", formats[0]) and not re.search(r"%[aAuw]", formats[0]):
        text += " 1"  # strptime needs a weekday, so use Monday
        formats = tuple(f"{date_format} %w" for date_format in formats)
    attempts = [(text, date_format) for date_format in formats]
    if month_name_formats := [
        date_format
        for date_format in formats
        if date_format != _to_numeric_month_format(date_format)
    ]:
        numeric_month_text = pd.Series(replace_month_names(list(text.fillna("").str.lower())))
        attempts += [
            (numeric_month_text, _to_numeric_month_format(date_format))
            for date_format in month_name_formats
        ]
    try:
        results = [
            pd.to_datetime(strings, format=date_format, errors="coerce", utc=has_utc_offset)
            for strings, date_format in attempts
        ]
    except (ValueError, re.error) as error:
        raise InputError(Option("time_format"), f" cannot be used: {error}") from None
    times = pd.DatetimeIndex(reduce(pd.Series.fillna, results)).as_unit("us")
    return [ParsedTimes(times)] if times.notna().any() else []


def parse_dates(text: pa.ChunkedArray, config: ReadConfig) -> list[ParsedTimes]:
    """Return the candidates that parse the most cells of `text`, in `DATE_FORMATS` order."""
    if (iso_times := try_cast(text, pa.timestamp("us"))) is not None:
        return [ParsedTimes(pd.DatetimeIndex(iso_times.to_numpy()))]
    lower_case = pc.utf8_lower(pc.replace_substring_regex(text.fill_null(""), r"[\s\p{Z}]+", " "))
    starts = pc.utf8_trim_whitespace(lower_case)
    if pc.any(pc.match_substring_regex(starts, SHORT_INTERVAL_PATTERN)).as_py():
        cells = [
            re.sub(SHORT_INTERVAL_PATTERN, _complete_interval_start, cell)
            for cell in starts.to_pylist()
        ]
        starts = pa.chunked_array([cells])
    for pattern, replacement in INTERVAL_START_RULES:
        starts = pc.replace_substring_regex(starts, pattern, replacement)
    parts = pc.extract_regex(starts, DATE_TIME_PATTERN).combine_chunks()
    encoded = parts.field("date").dictionary_encode()
    normalized = pa.array(replace_month_names(encoded.dictionary.to_pylist(), " "))
    for pattern, replacement in NORMALIZATION_RULES:
        normalized = pc.replace_substring_regex(normalized, pattern, replacement)
    dates, time_of_day = normalized.to_pylist(), _parse_time_of_day(parts)
    sample = dates[:: max(1, len(dates) // 20)]
    candidates: dict[object, tuple[Ints, str]] = {}
    for date_format in DATE_FORMATS:
        if not any(_try_parse_date(date, date_format) for date in sample):
            continue
        for days in _parse_century_candidates(dates, date_format):
            days = days[encoded.indices.to_numpy()]
            wall_ticks = np.where((days == NAT) | (time_of_day == NAT), NAT, days + time_of_day)
            candidates.setdefault(
                (wall_ticks.tobytes(), DATE_FORMATS[date_format][0]), (wall_ticks, date_format)
            )
    max_parsed_count = max(
        ((wall_ticks != NAT).sum() for wall_ticks, _ in candidates.values()), default=0
    )
    best_candidates = [
        candidate
        for candidate in candidates.values()
        if (candidate[0] != NAT).sum() == max_parsed_count > 0
    ]
    return [
        _apply_utc_offsets(wall_ticks, parts, date_format, config)
        for wall_ticks, date_format in best_candidates
    ]


def _complete_interval_start(interval: re.Match[str]) -> str:
    """Return the full start date of `interval`, a match of `SHORT_INTERVAL_PATTERN`."""
    start, end, year = interval.groups()
    if (start + end).isdigit():  # 24-12 2024 is one date
        return interval[0]
    if start.isdigit():
        return f"{start} {end.strip('0123456789 ')} {year}"
    crosses_year = "jan" in end and "jan" not in start
    return f"{start} {int(year) - crosses_year}"


def _to_numeric_month_format(date_format: str) -> str:
    """Replace %b and %B with a marked %m: strptime's month names depend on the locale."""
    return date_format.replace("%b", f"{MONTH_MARKER}%m").replace("%B", f"{MONTH_MARKER}%m")


def _try_parse_date(text: str, date_format: str) -> datetime | None:
    date_format = _to_numeric_month_format(date_format)
    if FOUR_DIGIT_YEAR_PATTERN.search(text):
        date_format = date_format.replace("%y", "%Y")
    with suppress(ValueError):
        return datetime.strptime(text, date_format)
    return None


def _parse_century_candidates(dates: list[str], date_format: str) -> list[Ints]:
    """Return `dates` as microsecond ticks twice: two-digit years above 40 as 19xx, then by %y."""
    later_dates = [_try_parse_date(text, date_format) for text in dates]
    earlier_dates = [
        date.replace(date.year - 100)
        if date and date.year > 2040 and not FOUR_DIGIT_YEAR_PATTERN.search(text)
        else date
        for date, text in zip(later_dates, dates)
    ]
    return [
        np.array(candidate, "M8[us]").view(np.int64) for candidate in (earlier_dates, later_dates)
    ]


def _parse_time_of_day(parts: pa.StructArray) -> Ints:
    """Return microseconds since midnight per match of `DATE_TIME_PATTERN`; NAT after 24:00."""

    def parse_field(name: str) -> np.ndarray:
        return pc.utf8_lpad(parts.field(name), 1, "0").cast(pa.float64()).to_numpy()

    hour = parse_field("hour")
    for meridiem, hour_offset in (("am", 0), ("pm", 12)):
        has_meridiem = pc.equal(parts.field("meridiem"), meridiem).to_numpy(False)
        hour = np.where(has_meridiem, hour % 12 + hour_offset, hour)
    ticks = hour * HOUR + parse_field("minute") * MINUTE + parse_field("second") * SECOND
    return np.where(ticks > DAY, NAT, np.round(ticks).astype(np.int64))


def _apply_utc_offsets(
    wall_ticks: Ints, parts: pa.StructArray, date_format: str, config: ReadConfig
) -> ParsedTimes:
    """Return the local times `wall_ticks` (microseconds) localized by the offsets in `parts`."""
    zones = parts.field("zone").dictionary_encode()
    zone_names = zones.dictionary.to_pylist()
    if not any(zone_names):
        return ParsedTimes(from_ticks(wall_ticks, None, True), *DATE_FORMATS[date_format])
    offsets = np.array([_parse_utc_offset(name) for name in zone_names])[zones.indices.to_numpy()]
    is_valid = wall_ticks != NAT
    utc_ticks = np.where(is_valid, wall_ticks - offsets, NAT)
    if config.timezone:
        return ParsedTimes(from_ticks(utc_ticks, UTC, False), *DATE_FORMATS[date_format])
    # Offsets do not identify a time zone whose transitions could be extrapolated, so the latest
    # offset is used.
    zone = timezone(timedelta(microseconds=int(offsets[utc_ticks.argmax()])))
    # Across a DST transition, daily data keeps its wall-clock time and hourly data its spacing.
    wall_time_count = len(np.unique(wall_ticks[is_valid] % DAY))
    use_wall_clock = wall_time_count < len(np.unique(utc_ticks[is_valid] % DAY))
    times = from_ticks(wall_ticks if use_wall_clock else utc_ticks, zone, use_wall_clock)
    note_text = f"The times have several UTC offsets. Results use the latest, {zone}."
    return ParsedTimes(
        times, *DATE_FORMATS[date_format], note_text if np.ptp(offsets[is_valid]) else None
    )


def _parse_utc_offset(name: str) -> int:
    """Return an offset such as "+05:30" in microseconds; 0 for "z", "utc", "gmt" or ""."""
    match = re.fullmatch(r"([-+])(\d\d):?(\d\d)?", name)
    minutes = int(match[1] + match[2]) * 60 + int(match[1] + (match[3] or "0")) if match else 0
    return minutes * MINUTE
