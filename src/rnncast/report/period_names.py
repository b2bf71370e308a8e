"""Display names of periods, so that a month is not mistaken for its first day."""

import pandas as pd

from rnncast.data.calendar import WEEK, Calendar
from rnncast.data.ragged import Ints
from rnncast.io.alignment.frequency import parse_frequency
from rnncast.postprocessing.request import ForecastRequest
from rnncast.report.traces import format_timestamps

AGGREGATE_LABELS = {
    "sum": "sums",
    "mean": "means",
    "max": "peaks",
    "min": "lows",
    "last": "last values",
}


def describe_aggregation(request: ForecastRequest) -> str:
    """Return a phrase such as "running sums by quarter"."""
    statistic = "running " * request.cumulative + AGGREGATE_LABELS[request.combine]
    if not isinstance(request.per, str):
        return statistic if request.per is None else f"{statistic} by {request.per:,} steps"
    frequency = parse_frequency(request.per)
    unit_names = {("months", 1): "month", ("months", 3): "quarter", ("months", 12): "year"}
    unit_names |= {("time", WEEK): "week", ("time", WEEK // 7): "day"}
    return f"{statistic} by {unit_names.get((frequency.unit, frequency.step_size), 'period')}"


def format_period_names(
    times: Ints | pd.Index, request: ForecastRequest, calendar: Calendar
) -> list[str]:
    """Return a name per entry of `times`: period labels, or calendar indices of first steps."""
    if isinstance(request.per, str):
        return _format_times(times, request.per)
    names = _format_times(calendar.to_times(times), calendar.freq, is_step=True)
    return [f"From {name}" for name in names] if (request.per or 1) > 1 else names


def _format_times(times: pd.Index, freq: str, is_step: bool = False) -> list[str]:
    timestamps = [str(timestamp).replace("T", " ") for timestamp in format_timestamps(times)]
    if not isinstance(times, pd.DatetimeIndex):
        return timestamps
    frequency = parse_frequency(freq)
    if frequency.unit != "months":
        weekly = not is_step and frequency.unit == "time" and frequency.step_size == WEEK
        return [f"Week to {timestamp}" for timestamp in timestamps] if weekly else timestamps
    month_count, months = frequency.step_size, times.tz_localize(None).to_period("M")
    first_months = months - (month_count - 1 if "E" in (frequency.month_anchor or "") else 0)
    if month_count in (3, 12) and ((first_months.month - 1) % month_count == 0).all():
        return [
            f"Q{month.quarter} " * (month_count == 3) + str(month.year) for month in first_months
        ]
    month_names = [
        [f"{month.strftime('%b %Y')}" for month in side]
        for side in (first_months, first_months + month_count - 1)
    ]
    return [
        first if month_count == 1 else f"{first} to {last}" for first, last in zip(*month_names)
    ]
