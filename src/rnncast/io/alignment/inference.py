"""Frequency inference, and the mapping of times to calendar positions."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import comb

import numpy as np
import pandas as pd

from rnncast.data.calendar import (
    DAY,
    MINUTE,
    MONTH,
    WEEK,
    Calendar,
    get_month_start_day,
    ticks_to_months,
    to_ticks,
)
from rnncast.data.ragged import Ints, Mask, Ragged
from rnncast.io.alignment.frequency import (
    BUSINESS_DAYS,
    MONTH_ANCHORS,
    Frequency,
    OpeningHours,
    supports_slots,
)


@dataclass(frozen=True, eq=False)
class TimeAxis:
    """The times of all rows, which are sorted by series and then by time."""

    times: pd.Index  # distinct and sorted: integers or a DatetimeIndex
    codes: Ints  # per row, its index in `times`
    ragged: Ragged

    @staticmethod
    def from_times(times: pd.Index) -> "TimeAxis":
        """Return the axis of a single series with the unique, sorted `times`."""
        return TimeAxis(times, np.arange(len(times)), Ragged(np.array([len(times)])))

    @property
    def has_dates(self) -> bool:
        return isinstance(self.times, pd.DatetimeIndex)

    @cached_property
    def wall_ticks(self) -> Ints:
        """`times` as wall-clock microseconds, or as integers."""
        ticks = to_ticks(self.times, wall=True)
        if getattr(self.times, "tz", None) is None:
            return ticks
        # Where a DST change skips midnight, the day's first instant counts as midnight.
        previous_ticks = to_ticks(self.times - np.timedelta64(1, "us"), wall=True)
        return np.where(previous_ticks // DAY < ticks // DAY, ticks - ticks % DAY, ticks)

    @cached_property
    def elapsed_ticks(self) -> Ints:
        return to_ticks(self.times, wall=False)

    @cached_property
    def is_advancing(self) -> Mask:
        """For every row but the last, whether the next row is a later time of the same series."""
        is_later = self.codes[1:] != self.codes[:-1]
        is_later[self.ragged.offsets[1:] - 1] = False
        return is_later

    def compute_intervals(self, ticks: Ints) -> Ints:
        """Return the differences of `ticks` (one per time) between consecutive rows of a series."""
        return np.diff(ticks[self.codes])[self.is_advancing]

    def compute_distinct_intervals(self, ticks: Ints) -> Ints:
        """Return `compute_intervals` once per unique pair of times, which series mostly share."""
        return ticks[self._distinct_time_pairs[1]] - ticks[self._distinct_time_pairs[0]]

    @cached_property
    def _distinct_time_pairs(self) -> tuple[Ints, Ints]:
        pairs = (self.codes[:-1] * len(self.times) + self.codes[1:])[self.is_advancing]
        return np.divmod(pd.unique(pairs), len(self.times))


@dataclass(frozen=True, eq=False)
class TimeAlignment:
    calendar: Calendar
    frequency: Frequency  # with the inferred anchor
    positions: Ints  # per row
    shifts: Ints  # per series, ticks from the calendar's anchor to its own


def infer_alignment(axis: TimeAxis) -> TimeAlignment | None:
    """Align to the coarsest calendar that contains every time; None for a single time."""
    if not axis.is_advancing.any():
        pooled = infer_alignment(TimeAxis.from_times(axis.times)) if len(axis.times) > 1 else None
        return pooled and align_to_frequency(axis, pooled.frequency)
    intervals = axis.compute_distinct_intervals(axis.elapsed_ticks)
    step_size = _compute_gcd(intervals)
    if not axis.has_dates:
        return align_to_frequency(axis, Frequency("steps", step_size))
    if axis.times.tz is not None:  # a day with a DST change is still one day
        step_size = max(step_size, _compute_gcd(axis.compute_distinct_intervals(axis.wall_ticks)))
    candidates = [Frequency("time", step_size)]
    if intervals.min() > 24 * DAY and (
        months := _compute_gcd(axis.compute_distinct_intervals(ticks_to_months(axis.wall_ticks)))
    ):
        rolled = [
            Frequency("months", months, anchor)
            for anchor in MONTH_ANCHORS
            if MONTH_ANCHORS[anchor][1]
        ]
        retail = [Frequency("retail", count) for count in (12, 13) if step_size == WEEK]
        candidates = [Frequency("months", months), *candidates, *rolled, *retail]
    elif 12 * DAY < intervals.min() < 20 * DAY:
        candidates.append(Frequency("half months"))
    elif supports_slots(step_size):
        candidates = [_infer_business_frequency(axis, step_size)]
    best, min_gap_count = None, np.inf
    for alignment in filter(
        None, (align_to_frequency(axis, candidate) for candidate in candidates)
    ):
        if (gap_count := count_absent_steps(axis, alignment)) < min_gap_count:
            best, min_gap_count = alignment, gap_count
        if not min_gap_count:
            break
    return best or align_to_frequency(axis, Frequency("time", _compute_gcd(intervals)))


def count_absent_steps(axis: TimeAxis, alignment: TimeAlignment) -> int:
    """Return the number of steps without a row between each series' first and last rows."""
    last_positions = alignment.positions[axis.ragged.offsets + axis.ragged.lengths - 1]
    return int(
        (last_positions - alignment.positions[axis.ragged.offsets]).sum()
        - np.count_nonzero(axis.is_advancing)
    )


def _compute_gcd(intervals: Ints) -> int:
    min_interval = intervals.min()
    return int(np.gcd.reduce(intervals[intervals != min_interval], initial=min_interval))


def compute_weekday(ticks: Ints) -> Ints:
    """Return the weekday of wall-clock `ticks`, with Monday as 0."""
    return (ticks // DAY + 3) % 7  # 1970 began on a Thursday


def _infer_business_frequency(axis: TimeAxis, step_size: int) -> Frequency:
    """Return a frequency without the weekdays and hours that are significantly absent."""
    dates = np.sort(pd.unique(axis.wall_ticks // DAY))
    weekdays = tuple(np.unique(compute_weekday(dates * DAY)).tolist())
    span = np.arange(dates[0], dates[-1] + 1) * DAY
    p_value = (len(weekdays) / 7) ** len(dates) * (
        1 if weekdays == BUSINESS_DAYS else comb(7, len(weekdays))
    )
    coverage = len(dates) / np.isin(compute_weekday(span), weekdays).sum()
    if (
        set(weekdays) <= set(BUSINESS_DAYS)
        and len(dates) == np.isin(compute_weekday(span), BUSINESS_DAYS).sum()
    ):
        weekdays = BUSINESS_DAYS if len(span) > len(dates) else ()
    # Whole days are not absent by chance.
    elif step_size < DAY and len(span) > 14 and coverage > 0.9:
        weekdays = weekdays if len(weekdays) < 7 else ()
    elif p_value > 0.05 or (coverage < 0.7 and weekdays != BUSINESS_DAYS):
        weekdays = ()
    return Frequency(
        "time",
        step_size,
        weekdays=weekdays,
        opening_hours=_infer_opening_hours(axis.wall_ticks, dates, weekdays, step_size),
    )


def _infer_opening_hours(
    wall_ticks: Ints, dates: Ints, open_weekdays: tuple[int, ...], step_size: int
) -> OpeningHours:
    """Return the times of day in use per open weekday, or () if all of them are."""
    times_of_day, week = wall_ticks % DAY, open_weekdays or range(7)
    if (
        step_size == DAY
        or (times_of_day % step_size != times_of_day[0] % step_size).any()
        or times_of_day[0] % MINUTE
    ):
        return ()
    weekdays = compute_weekday(wall_ticks)
    hours_by_weekday = {
        day: tuple(np.sort(pd.unique(times_of_day[weekdays == day])).tolist()) for day in week
    }
    coverage = len(wall_ticks) / sum(
        len(hours_by_weekday[day]) for day in compute_weekday(dates * DAY)
    )
    week_count, slot_count = len(dates) // len(week), sum(map(len, hours_by_weekday.values()))
    # One absent step is a gap. The first and last weeks may be partial, so one is not counted.
    closed_step_count = (len(week) * (DAY // step_size) - slot_count) * (week_count - 1)
    if (
        week_count < 2
        or closed_step_count == 1
        or not all(hours_by_weekday.values())
        or (1 - coverage) ** week_count * slot_count > 0.05
    ):
        # Too few weeks to estimate hours per weekday, so all weekdays get one range.
        hours_by_weekday = dict.fromkeys(
            week, tuple(range(times_of_day.min(), times_of_day.max() + 1, step_size))
        )
        coverage = len(wall_ticks) / len(dates) / len(hours_by_weekday[week[0]])
    has_closed_hours = (
        min(map(len, hours_by_weekday.values())) < DAY // step_size
        and len(dates) > 2
        and coverage > 0.7
    )
    return tuple(hours_by_weekday.values()) if has_closed_hours else ()


def align_to_frequency(axis: TimeAxis, frequency: Frequency) -> TimeAlignment | None:
    """Align `axis` to a calendar of `frequency`; None if a time is off its grid."""
    if axis.has_dates == (frequency.unit == "steps"):
        return None
    if frequency.unit == "retail":
        return _align_to_retail_calendar(axis, frequency)
    if frequency.weekdays or frequency.opening_hours or frequency.unit == "half months":
        return _align_to_slots(axis, frequency)
    scales = ["elapsed", "wall"] if frequency.step_size < DAY else ["wall", "elapsed"]
    for scale in scales if frequency.unit == "time" else [frequency.unit]:
        period = frequency.step_size * (MONTH if scale == "months" else 1)
        roll = MONTH_ANCHORS[frequency.month_anchor][1] if frequency.month_anchor else None
        zone = axis.times.tz if axis.has_dates else None
        calendar = Calendar("", scale, period, zone=zone, roll=roll)  # type: ignore[arg-type]
        ticks = axis.elapsed_ticks if scale == "elapsed" else axis.wall_ticks
        # Prefer one anchor for all series; otherwise fit one per series.
        if global_fit := _fit_anchors(calendar, frequency, ticks, Ragged(np.array([len(ticks)]))):
            positions = global_fit[0][axis.codes]
            anchors = global_fit[1].repeat(len(axis.ragged.lengths))
        elif not roll and (
            local_fit := _fit_anchors(calendar, frequency, ticks[axis.codes], axis.ragged)
        ):
            positions, anchors = local_fit
        else:
            continue
        unique_anchors, counts = np.unique(anchors, return_counts=True)
        anchored_frequencies = {
            _anchor_frequency(frequency, int(anchor)) for anchor in unique_anchors
        }
        if not all(_has_same_phase(frequency, anchored) for anchored in anchored_frequencies):
            return None
        frequency = anchored_frequencies.pop() if len(anchored_frequencies) == 1 else frequency
        modal_anchor = int(unique_anchors[counts.argmax()])
        calendar = replace(calendar, freq=frequency.name, slots=(modal_anchor,))
        return TimeAlignment(calendar, frequency, positions, anchors - modal_anchor)
    return None


def _fit_anchors(
    calendar: Calendar, frequency: Frequency, ticks: Ints, groups: Ragged
) -> tuple[Ints, Ints] | None:
    """Return the positions of `ticks` and one anchor per group; None if a group has no anchor."""
    scaled = ticks
    if calendar.scale == "months":
        month = ticks_to_months(ticks)
        day = ticks // DAY - get_month_start_day(month)
        is_month_end = (
            groups.count(ticks // DAY + 1 == get_month_start_day(month + 1)) == groups.lengths
        )
        day = np.where(is_month_end, 30, np.maximum.reduceat(day, groups.offsets))
        day = groups.repeat_per_series(
            np.full_like(day, MONTH_ANCHORS[frequency.month_anchor][0] - 1)
            if frequency.month_anchor
            else day
        )
        scaled = month * MONTH + day * DAY + ticks % DAY
    positions = scaled // calendar.period
    anchors = scaled[groups.offsets] % calendar.period
    is_on_grid = (calendar.to_ticks(positions, groups.repeat_per_series(anchors)) == ticks).all()
    return (positions, anchors) if is_on_grid else None


def _anchor_frequency(frequency: Frequency, slot: int) -> Frequency:
    """Return `frequency` with the month anchor and phase that `slot` implies."""
    if frequency.unit == "months":
        month_anchor = frequency.month_anchor or {0: "S", 30: "E"}.get(slot % MONTH // DAY)
        month = slot // MONTH % (12 if frequency.step_size % 12 == 0 else 3)
        return replace(
            frequency,
            month_anchor=month_anchor,
            phase=month if frequency.step_size % 3 == 0 else None,
        )
    if frequency.unit == "time" and frequency.step_size % WEEK == 0:
        return replace(frequency, phase=int(compute_weekday(np.array(slot))))
    return frequency


def _has_same_phase(requested: Frequency, inferred: Frequency) -> bool:
    if requested.phase is None or inferred.phase is None:
        return True
    return (requested.phase - inferred.phase) % (
        requested.step_size if requested.unit == "months" else 7
    ) == 0


def _align_to_slots(axis: TimeAxis, frequency: Frequency) -> TimeAlignment | None:
    """Align to a calendar with several slots per period: half months, weekdays or hours."""
    time_of_day = int(axis.wall_ticks[0] % DAY)
    if frequency.unit == "half months":
        month = ticks_to_months(axis.wall_ticks)
        day = axis.wall_ticks // DAY - get_month_start_day(month)
        observed_days = (int(day.min()), 30 if day.max() > 26 else int(day.max()))
        days = {"S": (0, 14), "E": (14, 30)}.get(frequency.month_anchor or "", observed_days)
        frequency = replace(frequency, month_anchor={(0, 14): "S", (14, 30): "E"}.get(days))
        slots = tuple(day_index * DAY + time_of_day for day_index in days)
        calendar = Calendar(frequency.name, "months", MONTH, slots, axis.times.tz)
        positions = 2 * month + (day > days[0])
    else:
        hours = (
            frequency.opening_hours
            or [range(time_of_day % frequency.step_size, DAY, frequency.step_size)] * 7
        )
        starts = (np.array(frequency.weekdays or range(7)) - 3) % 7 * DAY
        times = np.sort(
            np.concatenate([day + np.array(offsets) for day, offsets in zip(starts, hours)])
        )
        calendar = Calendar(frequency.name, "wall", WEEK, tuple(times.tolist()), axis.times.tz)
        positions = axis.wall_ticks // WEEK * len(times) + np.searchsorted(
            times, axis.wall_ticks % WEEK
        )
    if (calendar.to_ticks(positions) != axis.wall_ticks).any() or (np.diff(positions) <= 0).any():
        return None
    return TimeAlignment(
        calendar, frequency, positions[axis.codes], np.zeros_like(axis.ragged.lengths)
    )


def _align_to_retail_calendar(axis: TimeAxis, frequency: Frequency) -> TimeAlignment | None:
    """Align to a 4-4-5 or 4-4-4 retail calendar, which has a 53rd week every few years."""
    weeks = np.diff(axis.wall_ticks) / WEEK
    steps = np.round(weeks * frequency.step_size / 52).astype(int)
    positions = np.cumsum([ticks_to_months(axis.wall_ticks[:1] - 15 * DAY)[0], *steps])
    quarter = np.array([4, 4, 4])
    if frequency.step_size == 12:
        quarter[np.bincount(positions[1:][weeks == 5] % 3, minlength=3).argmax()] = 5
    slots = np.cumsum(quarter) * WEEK
    calendar = Calendar(frequency.name, "wall", int(slots[-1]), tuple(slots), axis.times.tz)
    offsets = axis.wall_ticks - calendar.to_ticks(positions)
    leap_positions = positions[1:][np.diff(offsets) != 0]
    if not (
        steps.all() and set(np.diff(offsets)) <= {0, WEEK} and (np.diff(leap_positions) > 48).all()
    ):
        return None
    calendar = replace(
        calendar,
        slots=tuple((slots + offsets[0]).tolist()),
        leap_week_positions=(*leap_positions.tolist(),),
    )
    return TimeAlignment(
        calendar, frequency, positions[axis.codes], np.zeros_like(axis.ragged.lengths)
    )
