"""Downsampling of transactions or fine steps to the periods of a coarser frequency."""

from dataclasses import replace

import numpy as np
import pandas as pd

from rnncast.data.calendar import (
    DAY,
    HOUR,
    MONTH,
    WEEK,
    Calendar,
    format_time,
    from_ticks,
    get_month_start_day,
    ticks_to_months,
)
from rnncast.data.errors import InputError
from rnncast.data.messages import Message, Option
from rnncast.data.notes import Note
from rnncast.io.alignment.frequency import MONTH_ANCHORS, Frequency, parse_frequency
from rnncast.io.alignment.inference import (
    TimeAxis,
    align_to_frequency,
    count_absent_steps,
    infer_alignment,
)
from rnncast.io.alignment.rows import SPAN_EDGE_LENGTH, TypedRows
from rnncast.io.read_config import ReadConfig

MIN_PERIOD_COUNT = 16


def resample_rows(
    rows: TypedRows, frequency: Frequency, config: ReadConfig, notes: list[Note]
) -> TypedRows:
    """Relabel the times of `rows` with their period; `merge_duplicates` aggregates them.

    The target of a partly covered first or last period becomes NaN, unless it is a mean.
    """
    span = rows.compute_history_span(config)
    rows = replace(
        rows.with_times(_label_periods(rows.times, frequency), rows.time_codes), source_span=None
    )
    notes.append(Note(f"Resampled the rows {frequency.description}."))
    periods = _label_periods(span, frequency).unique()
    if config.duplicates != "mean" and len(span) > 2:
        adjacent_times = _extrapolate_adjacent_times(span[:SPAN_EDGE_LENGTH], frequency)[:1].append(
            _extrapolate_adjacent_times(span[-SPAN_EDGE_LENGTH:], frequency)[1:]
        )
        partial_periods = periods.intersection(_label_periods(adjacent_times, frequency))
        if len(partial_periods) == len(periods):
            raise InputError(
                f"The table runs from {format_time(span[0])} to {format_time(span[-1])}, and so "
                "covers no whole period of ",
                Option("freq", config.freq),
                ". Choose a finer one.",
            )
        for label in partial_periods.astype(str):
            notes.append(Note(f"Left out the period {label}, which the table covers only in part."))
        is_partial = rows.times.isin(partial_periods)[rows.time_codes]
        targets = {name: rows.columns[name].mask(is_partial).array for name in config.target}
        rows = replace(rows, columns=rows.columns.assign(**targets))
        periods = periods.drop(partial_periods)
    return replace(rows, source_span=periods if len(periods) else None)


def _extrapolate_adjacent_times(times: pd.Index, frequency: Frequency) -> pd.Index:
    """Return the furthest plausible times of a row before `times[0]` and one after `times[-1]`."""
    alignment = infer_alignment(axis := TimeAxis.from_times(times))
    if alignment and count_absent_steps(axis, alignment) < 0.1 * len(times):
        return alignment.calendar.to_times(alignment.positions[[0, -1]] + np.array([-1, 1]))
    intervals, period = times[1:] - times[:-1], pd.Timedelta(seconds=frequency.step_seconds)
    max_interval = intervals.max()
    if axis.has_dates and intervals.median() < period / 10:
        # Cap the interval, so that one long gap cannot make a period count as complete when it
        # lacks more than a long weekend.
        max_interval = min(max_interval, max(period / 5, pd.Timedelta(days=4)))
    return (times[:1] - max_interval).append(times[-1:] + max_interval)


def suggest_resampling(
    axis: TimeAxis, allow_merging: bool, duplicates: str | None, prefix: str = ""
) -> str:
    """Return advice that names the finest frequency which `axis` nearly fills, or "".

    `prefix` holds the options that every alternative also requires.
    """
    fallback_advice = ""
    for name in (
        ("s", "min", "5min", "15min", "h", "D", "W", "M", "Q", "Y") if axis.has_dates else ()
    ):
        codes, periods = pd.factorize(_label_periods(axis.times, parse_frequency(name)), sort=True)
        if not (
            alignment := align_to_frequency(TimeAxis.from_times(periods), parse_frequency(name))
        ):
            continue
        gap_count = count_absent_steps(TimeAxis.from_times(periods), alignment)
        if fallback_advice and len(periods) + gap_count < MIN_PERIOD_COUNT:
            break
        is_sparse = allow_merging and (gap_count > 0 or len(axis.ragged.lengths) > 1)
        options = Message(prefix, Option("freq", name))
        advice = format_resampling_advice(options, duplicates, is_sparse)
        if gap_count <= 0.2 * len(periods):
            return advice if allow_merging or axis.compute_intervals(codes).all() else ""
        # Bursty rows fill only periods so long that too few remain for fitting.
        fallback_advice = advice if allow_merging and name in ("D", "W", "M") else ""
    return fallback_advice


def format_resampling_advice(options: str, duplicates: str | None, is_sparse: bool) -> str:
    """Return advice to add `options` and an aggregation method.

    Zero gaps are advised only for sums: an empty period has no mean, max, min or last value.
    """
    zero_gaps = Message(" ", Option("gaps", "zero")) if is_sparse else ""
    if duplicates:
        return Message("Add ", options, zero_gaps if duplicates == "sum" else "", ".")
    total = Message(options, " ", Option("duplicates", "sum"), zero_gaps)
    average = Message(options, " ", Option("duplicates", "mean"))
    return Message("Add ", total, " for each period's total. For its average, add ", average, ".")


def _label_periods(times: pd.Index, frequency: Frequency) -> pd.Index:
    """Return the period label of every time. Multi-unit periods are anchored at the epoch."""
    axis = TimeAxis.from_times(times)
    ticks, step_size = axis.wall_ticks, frequency.step_size
    if not axis.has_dates:
        return pd.Index(ticks - ticks % step_size)
    if frequency.unit == "time" and step_size < DAY:
        use_wall_clock = step_size > HOUR  # elapsed time separates the repeated hour when DST ends
        return from_ticks(
            (ticks if use_wall_clock else axis.elapsed_ticks) - ticks % step_size,
            times.tz,
            use_wall_clock,
        )
    if frequency.unit == "months":
        day, roll = MONTH_ANCHORS[frequency.month_anchor or "E"]
        is_end_anchored = day == 31
        phase = frequency.phase if frequency.phase is not None else -is_end_anchored
        month = ticks_to_months(ticks)
        month += (phase - month) % step_size if is_end_anchored else -((month - phase) % step_size)
        ticks = Calendar("", "months", MONTH, ((day - 1) * DAY,), roll=roll).to_ticks(month)
    elif frequency.unit == "half months":
        is_end_anchored, month = frequency.month_anchor == "E", ticks_to_months(ticks)
        is_second_half = ticks // DAY - get_month_start_day(month) >= 14 + is_end_anchored
        slots = (14 * DAY, 30 * DAY) if is_end_anchored else (0, 14 * DAY)
        ticks = Calendar("", "months", MONTH, slots).to_ticks(2 * month + is_second_half)
    elif step_size % WEEK == 0:
        last_weekday = (6 if frequency.phase is None else frequency.phase) - 3
        ticks = (ticks // DAY + (last_weekday - ticks // DAY) % (step_size // DAY)) * DAY
    else:
        weekmask = [not frequency.weekdays or day in frequency.weekdays for day in range(7)]
        days = (ticks - ticks % step_size).astype("M8[us]").astype("M8[D]")
        ticks = np.busday_offset(days, 0, "backward", weekmask).astype(np.int64) * DAY
    return from_ticks(ticks, times.tz, wall=True)
