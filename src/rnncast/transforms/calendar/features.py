"""Candidate sets of dates on which a series may differ, with their prior log odds."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from dateutil.easter import easter

from rnncast.data.notes import format_count
from rnncast.data.panel import Event
from rnncast.data.ragged import Ints
from rnncast.io.alignment.holidays import WEEKDAY_NAMES

# Prior log odds that a series with many calendar effects has a given one.
DECLARED, LIKELY, PLAUSIBLE, UNLIKELY, REMOTE = 2.0, -0.5, -2.5, -4.5, -6.0
ALL_HOLIDAYS = "holidays"
CYCLE_EPOCH = 18_262  # 2020-01-01
ORDINALS = "first", "second", "third", "fourth", "last"
# Saved models refer to features by label, so these do not follow the locale.
MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July"),
    *("August", "September", "October", "November", "December"),
)
# Carnival, Holy Week and the week after, Ascension, Whitsun and Corpus Christi.
EASTER_OFFSETS = -48, -47, -46, *range(-8, 8), 39, 40, 49, 50, 60
DECEMBER_WINDOWS = *((day, 23) for day in (1, 8, 12, 15, 17, 19, 20, 21, 22)), (24, 31), (27, 31)
# Consecutive dates around those that can be selected from one occurrence.
YEAR_END_LABELS = *(f"{d} December" for d in range(21, 32)), *(f"{d} January" for d in range(1, 5))


class CalendarFeature(NamedTuple):
    label: str
    days: Ints  # since 1970
    log_odds: float
    min_count: int = 2  # observed rows that one series needs
    is_poolable: bool = False  # one occurrence suffices if the mean of many series shows it
    event_name: str = ""  # of the holiday or event from which `days` derive
    kind: str = ""  # `Event.kind`, if `days` are those of the event itself


def build_features(edges: Ints, events: Sequence[Event], step_days: int) -> list[CalendarFeature]:
    """Return the features for rows of `step_days` days between the first and last of `edges`."""
    first_year, last_year = edges[[0, -1]].astype("M8[D]").astype("M8[Y]")
    holiday_days = {
        day for e in events if e.kind in ("holiday", "day off") for day in e.days.tolist()
    }
    names = {event.name for event in events}
    built_in = _build_date_features(first_year, last_year, step_days, tuple(sorted(holiday_days)))
    # Labels stay unique even if the user lists "Easter" or "holidays".
    return [*_build_event_features(events, step_days)] + [
        feature._replace(label=f"{feature.label} (by the calendar)")
        if names and feature.label.split(" before ")[-1].split(" after ")[-1] in names
        else feature
        for feature in built_in
    ]


def build_cycle_feature(edges: Ints, period: int, phase: int) -> CalendarFeature:
    """Return the days whose number modulo `period` is `phase`."""
    start = pd.Timestamp(np.datetime64(CYCLE_EPOCH + (phase - CYCLE_EPOCH) % period, "D"))
    label = f"every {period} days from {WEEKDAY_NAMES[start.day_of_week]} {start:%Y-%m-%d}"
    days = np.arange(edges[0] + (phase - edges[0]) % period, edges[-1] + 1, period)
    return CalendarFeature(label, days, REMOTE - np.log(period), 4)


def _format_offset(name: str, offset: int) -> str:
    side = "before" if offset < 0 else "after"
    return f"{format_count(abs(offset), 'day')} {side} {name}" if offset else name


def _build_event_features(events: Sequence[Event], step_days: int) -> Iterator[CalendarFeature]:
    for name, days, _, kind, *_ in events:
        if kind == "non-working":
            continue
        yield CalendarFeature(
            name, days, DECLARED if kind == "user" else LIKELY, 1, True, name, kind
        )
        if kind == "worked":
            continue
        # Weeks try every offset, since a table does not say which days its weeks hold.
        offsets = range(-7, 4) if step_days == 1 else range(-21, 8)
        shifted = np.add.outer(offsets, days)
        for offset, row, is_outside in zip(offsets, shifted, ~np.isin(shifted, days)):
            is_near = abs(offset) == step_days or (offset < 0 and step_days > 1 and offset % 7 == 0)
            # Of two holidays that cover the same days, the nearer one wins.
            log_odds = (PLAUSIBLE if is_near else UNLIKELY) - abs(offset) / 100
            if is_outside.any():
                label, min_count = _format_offset(name, offset), 2 - (is_near and step_days > 1)
                yield CalendarFeature(label, row[is_outside], log_odds, min_count, is_near, name)
        for width in (3, 5, 7) if step_days == 1 and kind == "holiday" else ():
            window = np.setdiff1d(shifted[7 - width : 7], days)
            label = f"the {width} days before {name}"
            yield CalendarFeature(label, window, REMOTE, width + 1, True, name)


@lru_cache(8)
def _build_date_features(
    first_year: np.datetime64, last_year: np.datetime64, step_days: int, holidays: tuple[int, ...]
) -> tuple[CalendarFeature, ...]:
    """Cover whole years, so that all blocks and origins of a table share the result."""
    end_year = last_year + np.timedelta64(1, "Y")
    dates = pd.DatetimeIndex(np.arange(first_year, end_year, dtype="M8[D]"))
    days_off = np.array(holidays, int)
    features = [*_build_annual_features(dates, step_days)]
    if step_days <= 7:
        features += _build_monthly_features(dates, days_off, step_days)
    if holidays:
        features.append(CalendarFeature(ALL_HOLIDAYS, days_off, LIKELY))
    if holidays and step_days == 1:
        # The demand of a day off moves to the nearest working day.
        days_off = days_off[np.is_busday(days_off.astype("M8[D]"))]
        for side, roll in ("before", "backward"), ("after", "forward"):
            days = _roll_to_working_day(days_off, roll, days_off)
            features.append(
                CalendarFeature(f"the working day {side} a holiday", days, PLAUSIBLE, 3)
            )
    return tuple(features)


def _build_annual_features(dates: pd.DatetimeIndex, step_days: int) -> Iterator[CalendarFeature]:
    years = range(max(dates[0].year - 1, 1583), min(dates[-1].year + 2, 4100))
    easters = np.array([easter(year) for year in years], "M8[D]").astype(int)
    days, month, day = _to_days(dates), dates.month.to_numpy(), dates.day.to_numpy()
    # Black Friday follows the fourth Thursday, and so is not always the fourth Friday.
    fridays = days[(month == 11) & (dates.day_of_week == 4) & (abs(day - 26) <= 3)]
    for name, anchors, offsets, near_offsets in (
        ("Easter", easters, EASTER_OFFSETS, range(-3, 2)),
        ("Black Friday", fridays, range(-4, 5), range(-1, 4)),
    ):
        for offset in offsets:
            label, is_near = _format_offset(name, offset), offset in near_offsets
            log_odds = PLAUSIBLE if is_near else UNLIKELY
            yield CalendarFeature(label, anchors + offset, log_odds, 2, is_near)
    for key, group in _group_days(days, 100 * month + day):
        is_year_end = key >= 1223 or key <= 102
        log_odds = PLAUSIBLE + 0.5 if is_year_end else UNLIKELY
        yield CalendarFeature(
            f"{key % 100} {MONTHS[key // 100 - 1]}", group, log_odds, 2, is_year_end
        )
    for first, last in DECEMBER_WINDOWS if step_days == 1 else ():
        window = days[(month == 12) & (day >= first) & (day <= last)]
        yield CalendarFeature(
            f"{first} to {last} December", window, UNLIKELY, last - first + 2, True
        )
    for name, key, group in _group_by_nth_weekday(dates, month):
        yield CalendarFeature(f"{name} of {MONTHS[key - 1]}", group, REMOTE)


def _build_monthly_features(
    dates: pd.DatetimeIndex, days_off: Ints, step_days: int
) -> Iterator[CalendarFeature]:
    days = _to_days(dates)
    for day, group in _group_days(days, dates.day.to_numpy()):
        label = f"day {day} of the month"
        yield CalendarFeature(label, group, PLAUSIBLE if day in (1, 2, 15) else UNLIKELY, 3)
        for side, roll in (("before", "backward"), ("after", "forward")) if step_days == 1 else ():
            moved_days = _roll_to_working_day(group, roll, days_off)
            log_odds = REMOTE if day % 5 else UNLIKELY - 0.5
            yield CalendarFeature(f"{label} or the working day {side}", moved_days, log_odds, 3)
    month_ends, quarter_ends = days[dates.is_month_end], days[dates.is_quarter_end]
    for offset in 0, -1, -2, -3:
        label = _format_offset("end of the month", offset)
        yield CalendarFeature(label, month_ends + offset, UNLIKELY if offset else PLAUSIBLE, 3)
    yield CalendarFeature("first day of the quarter", days[dates.is_quarter_start], UNLIKELY, 3)
    yield CalendarFeature("end of the quarter", quarter_ends, UNLIKELY, 3)
    for period, ends, log_odds in ("month", month_ends, -3.0), ("quarter", quarter_ends, REMOTE):
        for name, group, roll in ("first", ends + 1, "forward"), ("last", ends, "backward"):
            moved_days = _roll_to_working_day(group, roll, days_off[:0])
            yield CalendarFeature(f"{name} weekday of the {period}", moved_days, log_odds, 3)
    if len(days_off) and step_days == 1:
        moved_days = _roll_to_working_day(month_ends, "backward", days_off)
        yield CalendarFeature("last working day of the month", moved_days, UNLIKELY, 3)
    for name, _, group in _group_by_nth_weekday(dates, np.zeros(len(dates), int)):
        yield CalendarFeature(f"{name} of the month", group, REMOTE, 3)


def _roll_to_working_day(days: Ints, roll: str, days_off: Ints) -> Ints:
    dates, holidays = days.astype("M8[D]"), days_off.astype("M8[D]")
    return np.busday_offset(dates, 0, roll, holidays=holidays).astype(int)  # type: ignore[call-overload]


def _group_by_nth_weekday(dates: pd.DatetimeIndex, keys: Ints) -> Iterator[tuple[str, int, Ints]]:
    """Yield a name such as "first Monday", a key and its days. A fourth may also be a last."""
    day, days = dates.day.to_numpy(), _to_days(dates)
    for mask, nth in (day <= 28, (day - 1) // 7), (dates.days_in_month - day < 7, 4):
        for code, group in _group_days(days[mask], (100 * keys + 10 * nth + (days + 3) % 7)[mask]):
            yield f"{ORDINALS[code // 10 % 10]} {WEEKDAY_NAMES[code % 10]}", code // 100, group


def _group_days(days: Ints, keys: Ints) -> Iterator[tuple[int, Ints]]:
    order = np.argsort(keys, kind="stable")
    unique_keys, starts = np.unique(keys[order], return_index=True)
    return zip(unique_keys.tolist(), np.split(days[order], starts[1:]))


def _to_days(dates: pd.DatetimeIndex) -> Ints:
    return dates.to_numpy().astype("M8[D]").astype(int)
