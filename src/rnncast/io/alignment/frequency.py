"""Parsing and formatting of frequencies, with pandas' aliases wherever pandas has one."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from rnncast.data.calendar import DAY, HOUR, MINUTE, SECOND, WEEK, YEAR, RollRule
from rnncast.data.errors import InputError
from rnncast.data.messages import Option

WEEKDAY_CODES = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
MONTH_CODES = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
BUSINESS_DAYS = (0, 1, 2, 3, 4)
UNIT_DURATIONS = {"W": WEEK, "D": DAY, "h": HOUR, "min": MINUTE, "s": SECOND, "ms": 1000, "us": 1}
RETAIL_CALENDAR_NAMES = {12: "4-4-5", 13: "4-4-4"}  # by periods per 52- or 53-week year
OpeningHours = tuple[tuple[int, ...], ...]

# Anchors other than a fixed day of the month: (day, business-day roll from that day).
MONTH_ANCHORS: dict[str, tuple[int, RollRule | None]] = {
    "S": (1, None),
    "E": (31, None),
    "BS": (1, ("forward", "1111100")),
    "BE": (31, ("backward", "1111100")),
}
for _day in WEEKDAY_CODES:
    MONTH_ANCHORS |= {
        f"WOM-{n + 1}{_day}": (7 * n + 1, ("forward", _day.title())) for n in range(4)
    }
    MONTH_ANCHORS[f"LWOM-{_day}"] = (31, ("backward", _day.title()))

UNIT_NAMES = {"s": "second", "min": "minute", "h": "hour", "D": "day", "W": "week"}
UNIT_NAMES |= {"M": "month", "Q": "quarter", "Y": "year"}
FREQUENCY_ADJECTIVES = {
    "h": "hourly",
    "D": "daily",
    "W": "weekly",
    "M": "monthly",
    "Q": "quarterly",
}
FREQUENCY_ADJECTIVES |= {
    "Y": "yearly",
    "min": "minutely",
    "30min": "half hourly",
    "SM": "twice a month",
}
FREQUENCY_ALIASES = {word + end: name for name, word in UNIT_NAMES.items() for end in ("", "s")}
FREQUENCY_ALIASES |= {word: name for name, word in FREQUENCY_ADJECTIVES.items()}
FREQUENCY_ALIASES |= {"annual": "Y", "t": "min", "bh": "h Mon,Tue,Wed,Thu,Fri 09:00-16:00"}


@dataclass(frozen=True)
class Frequency:
    """A step size, with the parts of its anchor that are specified."""

    unit: Literal["steps", "time", "months", "half months", "retail"]
    step_size: int = 1  # in steps, microseconds or months; for retail, the periods in a year
    month_anchor: str | None = None  # a key of `MONTH_ANCHORS`
    phase: int | None = None  # anchor weekday of a week, or anchor month of a quarter or year
    weekdays: tuple[int, ...] = ()  # included weekdays; () for all
    opening_hours: OpeningHours = ()  # included times of day per included weekday; () for all

    def __str__(self) -> str:
        return f"{self.description} ({self.name})"

    @property
    def step_seconds(self) -> float:
        """The nominal duration of a step; proportional to `step_size` for integer time."""
        years = {"months": self.step_size / 12, "half months": 1 / 24, "retail": 1 / self.step_size}
        return (years[self.unit] * YEAR if self.unit in years else self.step_size) / SECOND

    @property
    def name(self) -> str:
        count, unit = self._split_count_and_unit()
        name = f"{count if count > 1 else ''}{unit}"
        if self.unit in ("steps", "retail"):
            return (
                RETAIL_CALENDAR_NAMES[self.step_size]
                if self.unit == "retail"
                else str(self.step_size)
            )
        if self.unit == "time":
            if (name, self.weekdays) == ("D", BUSINESS_DAYS):
                return "B"
            name += f"-{WEEKDAY_CODES[self.phase]}" if self.phase is not None else ""
            return " ".join(f"{name} {self._format_opening_hours()}".split())
        if self.month_anchor and "WOM" in self.month_anchor:
            return f"{self.step_size if self.step_size > 1 else ''}{self.month_anchor}"
        if self.month_anchor:
            name = name.replace(unit, self.month_anchor[:-1] + unit + self.month_anchor[-1])
        if self.phase is None or unit not in ("Q", "Y"):
            return name
        month = (
            self.phase % 3 + (9 if "E" in (self.month_anchor or "") else 0)
            if unit == "Q"
            else self.phase
        )
        return f"{name}-{MONTH_CODES[month]}"

    @property
    def description(self) -> str:
        count, unit = self._split_count_and_unit()
        if self.unit == "steps":
            return f"in whole steps of {self.step_size}"
        if self.unit == "retail":
            return f"in {self.step_size} periods a year"
        if self.step_size == DAY and self.weekdays:
            return "on working days"
        fallback = (
            f"every {count} "
            f"{UNIT_NAMES.get(unit, unit)}{'s' if unit in UNIT_NAMES and count > 1 else ''}"
        )
        return FREQUENCY_ADJECTIVES.get(f"{count if count > 1 else ''}{unit}", fallback)

    def _format_opening_hours(self) -> str:
        days_by_hours: dict[tuple[int, ...], list[str]] = {}
        for day, times in zip(self.weekdays or range(7), self.opening_hours or [()] * 7):
            days_by_hours.setdefault(times, []).append(WEEKDAY_CODES[day].title())
        parts = []
        for times, days in days_by_hours.items():
            runs = (
                np.split(times, np.flatnonzero(np.diff(times) > self.step_size) + 1)
                if times
                else []
            )
            parts.append(",".join(days) if len(days) < 7 else "")
            parts.append(
                ",".join(
                    f"{_format_time_of_day(run[0])}-{_format_time_of_day(run[-1])}" for run in runs
                )
            )
        return " ".join(parts)

    def _split_count_and_unit(self) -> tuple[int, str]:
        if self.unit == "half months":
            return 1, "SM"
        unit_sizes = UNIT_DURATIONS if self.unit == "time" else {"Y": 12, "Q": 3, "M": 1}
        return next(
            (self.step_size // unit_size, unit)
            for unit, unit_size in unit_sizes.items()
            if self.step_size % unit_size == 0
        )


def _format_time_of_day(time: int) -> str:
    return f"{time // HOUR:02}:{time % HOUR // MINUTE:02}"


def parse_frequency(text: str) -> Frequency:
    """Parse a current or deprecated pandas alias, or a word such as "monthly".

    A bare W, M, Q or Y leaves the anchor to be inferred from the data.
    """
    frequency = _try_parse_frequency(text.strip())
    if frequency is None or not 0 < frequency.step_size < (
        2**55 if frequency.unit != "months" else 1e4
    ):
        raise InputError(
            f"'{text}' is not a frequency (",
            Option("freq"),
            "). Use a name such as 15min, h, D, B, W, W-MON, M, MS, ME, Q, QS-APR or Y, or a "
            "whole number for integer time.",
        )
    return frequency


def _try_parse_frequency(text: str) -> Frequency | None:
    if text in RETAIL_CALENDAR_NAMES.values():
        return Frequency("retail", 12 if text == RETAIL_CALENDAR_NAMES[12] else 13)
    name = text.lstrip("0123456789")
    count, name = text.removesuffix(name)[:18], name.strip()
    multiple = int(count or 1)
    if not name:
        return Frequency("steps", multiple) if count else None
    if name.lower() in FREQUENCY_ALIASES:
        return _try_parse_frequency(count + FREQUENCY_ALIASES[name.lower()])
    upper = name.upper()
    if upper == "B":
        return Frequency("time", DAY, weekdays=BUSINESS_DAYS) if multiple == 1 else None
    if "WOM" in upper:
        return Frequency("months", multiple, upper) if upper in MONTH_ANCHORS else None
    if match := re.fullmatch(r"SM([SE]?)(-15)?", upper):
        return Frequency("half months", 1, match[1] or None)
    month_match = re.fullmatch(rf"(B?)([MQYA])([SE]?)(?:-({'|'.join(MONTH_CODES)}))?", upper)
    if month_match and name != "ms":
        business_prefix, unit, month_anchor, month = month_match.groups()
        month_anchor = business_prefix + (month_anchor or ("E" if business_prefix else ""))
        phase = MONTH_CODES.index(month) if month else None
        return Frequency(
            "months", multiple * {"M": 1, "Q": 3}.get(unit, 12), month_anchor or None, phase
        )
    day_pattern, time_pattern = f"(?:{'|'.join(WEEKDAY_CODES)})", r"(?:[01]\d|2[0-3]):[0-5]\d"
    group_pattern = (
        rf"((?: {day_pattern}(?:,{day_pattern})*)?)((?:[ ,]{time_pattern}-{time_pattern})*)"
    )
    durations = {unit.upper(): length for unit, length in UNIT_DURATIONS.items()}
    match = re.fullmatch(rf"([A-Z]+)(?:-({day_pattern}))?(.*)", upper)
    if not match or match[1] not in durations or re.sub(group_pattern, "", match[3]):
        return None
    frequency = Frequency("time", multiple * durations[match[1]])
    if match[2]:
        return replace(frequency, phase=WEEKDAY_CODES.index(match[2])) if match[1] == "W" else None
    if not match[3] or not multiple:
        return frequency
    groups = filter(any, re.findall(group_pattern, match[3]))
    return _parse_opening_hours(frequency, groups) if supports_slots(frequency.step_size) else None


def _parse_opening_hours(
    frequency: Frequency, groups: Iterable[tuple[str, str]]
) -> Frequency | None:
    """Return `frequency` restricted to `groups` of (weekdays, time ranges); None if invalid."""
    week: dict[int, tuple[int, ...]] = {}
    for names, runs in groups:
        bounds = [
            int(hour) * HOUR + int(minute) * MINUTE
            for hour, minute in re.findall(r"(\d+):(\d+)", runs)
        ]
        spans = (
            range(start, end + 1, frequency.step_size)
            for start, end in zip(bounds[::2], bounds[1::2])
        )
        times = tuple(sorted(set().union(*spans)))
        week |= {day: times for day, name in enumerate(WEEKDAY_CODES) if name in names or not names}
    days, hours = zip(*sorted(week.items()))
    frequency = replace(frequency, weekdays=days if len(days) < 7 else ())
    return replace(frequency, opening_hours=hours) if all(hours) else None if bounds else frequency


def supports_slots(step_size: int) -> bool:
    """Return whether steps of `step_size` microseconds can be limited to weekdays or hours."""
    return step_size % MINUTE == 0 and DAY % step_size == 0
