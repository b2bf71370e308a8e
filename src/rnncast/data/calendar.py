"""Conversion between integer positions on a regular time grid and timestamps.

A tick is an integer time: microseconds since 1970, or the step number if there are no dates.
"""

from bisect import bisect_right
from dataclasses import dataclass
from datetime import tzinfo
from typing import Literal

import numpy as np
import pandas as pd

from rnncast.data.ragged import Ints

SECOND = 1_000_000  # in ticks; int64 microseconds span about 292,000 years either way
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86400 * SECOND
WEEK, YEAR = 7 * DAY, 365.25 * DAY
MONTH = 31 * DAY  # on the "months" scale; days past a month's end map to its last day

RollRule = tuple[Literal["forward", "backward"], str]  # `np.busday_offset`'s roll and weekmask


@dataclass(frozen=True)
class Calendar:
    """A periodic time grid, with a point at every offset of `slots` in every `period` of ticks.

    Weekly data has one slot per week, business days have five, and quarter ends have one on day 31
    of every third month.
    """

    freq: str = "1"
    # The unit of `period` and `slots`: integers, elapsed time, local wall-clock time, or months.
    scale: Literal["steps", "elapsed", "wall", "months"] = "steps"
    period: int = 1
    slots: tuple[int, ...] = (0,)
    zone: tzinfo | None = None
    roll: RollRule | None = None  # for dates such as the last working day of a month
    leap_week_positions: tuple[int, ...] = ()  # every one delays itself and later ones by a week

    @property
    def step_seconds(self) -> float | None:
        """The nominal step length in seconds; None if the calendar has no dates."""
        if self.scale == "steps":
            return None
        if self.scale == "months":
            return self.period / MONTH * YEAR / 12 / len(self.slots) / SECOND
        return float(np.diff(self.slots).min() if self.slots[1:] else self.period) / SECOND

    def to_times(self, positions: Ints, shifts: Ints | int = 0) -> pd.Index:
        """Return the times at `positions`, offset by `shifts` ticks for per-series anchors."""
        ticks = self.to_ticks(positions, shifts)
        if self.scale == "steps":
            return pd.Index(ticks)
        return from_ticks(ticks, self.zone, wall=self.scale != "elapsed")

    def find_position(self, time: object, shift: int = 0) -> int:
        """Return the last position at or before `time`, on the grid offset by `shift` ticks."""
        tick = to_ticks(pd.Index([time]), wall=self.scale != "elapsed")[0]
        max_position = (2**62 - 1) // self.period * len(self.slots)
        positions = range(-max_position, max_position)
        next_index = bisect_right(
            positions, tick, key=lambda position: self.to_ticks(np.array([position]), shift)[0]
        )
        return positions[next_index - 1]

    def to_local_times(self, positions: Ints) -> pd.DatetimeIndex | None:
        """Return naive wall-clock times at `positions`; None if the calendar has no dates."""
        return None if self.scale == "steps" else self.to_times(positions).tz_localize(None)

    def get_day_ranges(self, positions: Ints) -> tuple[Ints, Ints]:
        """Return the days [start, stop) that the steps at `positions` cover, as days since 1970.

        A month dated on day 21 or later is labelled by its end. So is a week, as in pandas, unless
        its date is a Monday.
        """
        previous_day, day, next_day = (
            to_ticks(self.to_local_times(positions + offset), wall=True) // DAY
            for offset in (-1, 0, 1)
        )
        if (self.step_seconds or 0) * SECOND <= DAY:
            return day, day + 1
        if self.scale == "months":
            month = ticks_to_months(day * DAY)
            if len(self.slots) > 1:
                return day, next_day
            month_count = self.period // MONTH
            month = month + 1 - month_count if self.slots[0] % MONTH >= 20 * DAY else month
            return get_month_start_day(month), get_month_start_day(month + month_count)
        is_monday = (day + 3) % 7 == 0
        is_end_labelled = (self.period % WEEK == 0) & ~is_monday
        return np.where(is_end_labelled, previous_day + 1, day), np.where(
            is_end_labelled, day + 1, next_day
        )

    def to_ticks(self, positions: Ints, shifts: Ints | int = 0) -> Ints:
        cycle, slot = np.divmod(np.asarray(positions, np.int64), len(self.slots))
        ticks = cycle * self.period + np.array(self.slots)[slot] + shifts
        if self.leap_week_positions:
            ticks += WEEK * np.searchsorted(self.leap_week_positions, positions, "right")
        if self.scale != "months":
            return ticks
        month, ticks_in_month = np.divmod(ticks, MONTH)
        days = np.minimum(
            get_month_start_day(month) + ticks_in_month // DAY, get_month_start_day(month + 1) - 1
        )
        if self.roll:
            days = np.busday_offset(days.astype("M8[D]"), 0, *self.roll).astype(np.int64)
        return days * DAY + ticks_in_month % DAY


def get_month_start_day(month: Ints) -> Ints:
    """Return the first day of `month` (months since 1970) as days since 1970."""
    return month.astype("M8[M]").astype("M8[D]").astype(np.int64)


def ticks_to_months(ticks: Ints) -> Ints:
    return ticks.astype("M8[us]").astype("M8[M]").astype(np.int64)


def to_ticks(times: pd.Index, wall: bool) -> Ints:
    """Return `times` as ticks: of the local clock if `wall`, otherwise of UTC."""
    if not isinstance(times, pd.DatetimeIndex):
        return times.to_numpy(np.int64)
    return (times.tz_localize(None) if wall else times).as_unit("us").asi8


def from_ticks(ticks: Ints, zone: tzinfo | None, wall: bool) -> pd.DatetimeIndex:
    """Invert `to_ticks`. Ambiguous local times take DST; nonexistent ones shift forward."""
    times = pd.DatetimeIndex(ticks.astype("M8[us]"))
    if zone is None:
        return times
    if not wall:
        return times.tz_localize("UTC").tz_convert(zone)
    return times.tz_localize(zone, np.ones(len(times), bool), nonexistent="shift_forward")


def format_time(time: object) -> str:
    """Return `time` as text for a message, without the time of day at midnight."""
    return str(time).removesuffix(" 00:00:00")
