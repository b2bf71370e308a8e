"""Temporal aggregation: the calendar positions that output rows cover, and their reduction."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from rnncast.data.calendar import DAY, SECOND, Calendar, to_ticks
from rnncast.data.errors import InputError
from rnncast.data.messages import Option
from rnncast.data.notes import Note, format_count
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints, Mask, Ragged
from rnncast.io.alignment.frequency import parse_frequency

# The binary reduction per `combine` option. A mean is a sum, divided afterwards.
REDUCERS: dict[str, Any] = {"sum": np.add, "mean": np.add, "max": np.maximum, "min": np.minimum}
REDUCERS["last"] = lambda earlier, later: later
REDUCER_IDENTITIES = {"max": -np.inf, "min": np.inf}
MAX_PRORATED_DAYS = 28  # upper bound on the step length: a step spans at most two months


@dataclass(frozen=True, eq=False)
class Periods:
    """The range of calendar positions of every output row, sorted by series and then by time."""

    series: Ints
    origin: Ints  # position of the forecast's first step
    start: Ints  # inclusive; below `origin` if the period is partly observed
    stop: Ints  # exclusive
    time: Ints | pd.Index  # the output time: a position, or a calendar period's label
    # [row, 2]: the fractions of steps `start` and `stop - 1` that lie outside the period
    overhang: Floats

    @staticmethod
    def from_steps(series: Ints, ends: Ints, horizon: int) -> "Periods":
        first = (ends[:, None] + np.arange(horizon)).ravel()
        return Periods.from_edges(
            series.repeat(horizon), ends.repeat(horizon), first, first + 1, first
        )

    @staticmethod
    def from_edges(
        series: Ints, origin: Ints, start: Floats | Ints, end: Floats | Ints, time: Ints | pd.Index
    ) -> "Periods":
        """Build periods from calendar positions `start` and `end`, which may be fractional."""
        first, stop = np.floor(start).astype(int), np.ceil(end).astype(int)
        return Periods(series, origin, first, stop, time, np.c_[start - first, stop - end])

    @property
    def is_prorated(self) -> bool:
        """Whether any step is divided between two periods."""
        return bool(self.overhang.any())

    @staticmethod
    def from_panel(
        panel: Panel,
        shifts: Ints,
        horizon: int,
        per: str | int | None,
        cumulative: bool,
        prorate: bool = False,
    ) -> tuple["Periods", list[Note]]:
        """Return the periods that end within `horizon` steps of the series' ends, and notes."""
        steps = Periods.from_steps(np.arange(len(panel)), panel.ends, horizon)
        if isinstance(per, str):
            periods = steps.to_calendar_periods(panel, shifts, per, prorate)
            periods = periods[steps.stop == periods.stop]
        else:
            periods = steps[(steps.stop - steps.origin) % (per or 1) == 0]
            first = periods.stop - (per or 1)
            periods = replace(periods, start=first, time=first)
        if not len(periods):
            raise InputError(
                f"A horizon of {format_count(horizon, 'step')} finishes no period of ",
                Option("per", per),
                ". Raise ",
                Option("horizon"),
                ".",
            )
        ends_horizon = (periods.stop - periods.origin == horizon) & (periods.overhang[:, 1] == 0)
        truncated_count = len(panel) - np.count_nonzero(ends_horizon)
        notes = []
        if truncated_count:
            scope = f" for {truncated_count:,} series" if truncated_count < len(panel) else ""
            text = f"The horizon does not finish the last period, so it is left out{scope}."
            notes.append(Note(text, warn=True))
        if (periods.start < periods.origin).any():
            notes.append(Note("The first period has begun, and includes its actual values so far."))
        if periods.is_prorated:
            notes.append(Note("A step that spans two periods is divided between them by days."))
        return periods.to_cumulative() if cumulative else periods, notes

    def to_calendar_periods(self, panel: Panel, shifts: Ints, per: str, prorate: bool) -> "Periods":
        """Return for every row the calendar period of frequency `per` in which it starts."""
        first, stop, labels, order = self.start.astype(float), self.stop.astype(float), [], []
        for shift in np.unique(shifts[self.series]):
            rows = np.flatnonzero(shifts[self.series] == shift)
            span = panel.starts.min(), self.stop.max() + 1
            edges, period_labels = compute_calendar_periods(
                panel.calendar, *span, shift, per, prorate
            )
            indices = np.searchsorted(edges, self.start[rows], "right") - 1
            first[rows], stop[rows] = edges[indices], edges[indices + 1]
            labels.append(period_labels[indices])
            order.append(rows)
        time = labels[0].append(labels[1:])[np.argsort(np.concatenate(order))]
        return Periods.from_edges(self.series, self.origin, first, stop, time)

    def to_cumulative(self) -> "Periods":
        """Return the periods extended back to the start of their forecast's first period."""
        first_rows = find_run_starts(self.series, self.origin)
        overhang = np.c_[self.overhang[first_rows, 0], self.overhang[:, 1]]
        return replace(self, start=self.start[first_rows], overhang=overhang)

    def __len__(self) -> int:
        return len(self.series)

    def __getitem__(self, rows: Mask | Ints) -> "Periods":
        return Periods(*(getattr(self, field.name)[rows] for field in fields(self)))

    @staticmethod
    def concatenate(parts: Sequence["Periods"]) -> "Periods":
        *arrays, times, overhangs = (
            [getattr(part, field.name) for part in parts] for field in fields(Periods)
        )
        has_labels = isinstance(times[0], pd.Index)
        time = times[0].append(times[1:]) if has_labels else np.concatenate(times)
        series, origin, first, stop = map(np.concatenate, arrays)
        return Periods(series, origin, first, stop, time, np.concatenate(overhangs))

    def iter_aggregates(
        self, series: Ints, steps: Iterable[Floats], combine: str, observed_aggregates: Floats
    ) -> Iterator[tuple[Ints, Floats]]:
        """Yield, per step, the rows that end at it and their [row, any] aggregates.

        `steps` yields one [series, any] array per forecast step, for the ascending `series`.
        `observed_aggregates` holds the aggregate of every row's steps before its origin.
        """
        first, stop = np.searchsorted(self.series, [series, series + 1])
        layout = Ragged(stop - first)
        rows = layout.repeat_per_series(first) + layout.step_indices
        series_indices = layout.repeat_per_series(np.arange(len(series)))
        periods = self[rows]
        opening, closing = np.full(
            (2, len(series), (periods.stop - periods.origin).max(initial=0)), -1
        )
        # A row whose first step is divided opens after it, with its fraction of that step.
        opening[
            series_indices,
            np.maximum(periods.start + (periods.overhang[:, 0] > 0) - periods.origin, 0),
        ] = rows
        closing[series_indices, periods.stop - periods.origin - 1] = rows
        running: Floats = np.zeros((len(series), 1))
        previous_values, is_prorated = running, periods.is_prorated
        for opened, closed, values in zip(opening.T, closing.T, steps):
            if (opened >= 0).all():
                running = observed_aggregates[opened, None]
            elif (opened >= 0).any():
                running = np.where(opened[:, None] >= 0, observed_aggregates[opened, None], running)
            if is_prorated and (opened >= 0).any():
                fraction = np.where(opened >= 0, -self.overhang[opened, 0] % 1, 0)
                running = running + fraction[:, None] * previous_values
            previous_values = values
            running, closed_rows = REDUCERS[combine](running, values), closed[closed >= 0]
            if len(closed_rows):
                aggregates = running[closed >= 0]
                if is_prorated:
                    aggregates = aggregates - self.overhang[closed_rows, 1:] * values[closed >= 0]
                yield (
                    closed_rows,
                    aggregates / self.count_steps(closed_rows)[:, None]
                    if combine == "mean"
                    else aggregates,
                )

    def aggregate_steps(self, values: Floats, combine: str, observed_aggregates: Floats) -> Floats:
        """Reduce `values` [series, step, any] to [row, 1, any]."""
        aggregates, series = np.empty((len(self), 1, values.shape[2])), np.arange(len(values))
        for rows, row_values in self.iter_aggregates(
            series, values.swapaxes(0, 1), combine, observed_aggregates
        ):
            aggregates[rows, 0] = row_values
        return aggregates

    def count_steps(self, rows: Ints | slice = slice(None)) -> Floats:
        """Return the length of `rows` in steps, fractional if prorated."""
        return self.stop[rows] - self.start[rows] - self.overhang[rows].sum(axis=1)

    def clip_to_history(self, panel: Panel) -> "Periods":
        """Return the periods without the steps before their series' first observation."""
        first_positions = np.minimum(panel.first_observed_positions[self.series], self.origin)
        return self._clip_start(first_positions)

    def _clip_start(self, min_first: Ints) -> "Periods":
        overhang = np.c_[self.overhang[:, 0] * (self.start >= min_first), self.overhang[:, 1]]
        return replace(self, start=np.maximum(self.start, min_first), overhang=overhang)

    def _reduce_range(
        self, panel: Panel, values: Floats, first: Ints, stop: Ints, combine: str
    ) -> Floats:
        """Combine `values` at positions `first` to `stop`, less any overhang in that range."""
        result = _reduce_segments(panel, values, self.series, first, stop, combine)
        if self.is_prorated:
            for step, fraction in zip((self.start, self.stop - 1), self.overhang.T):
                value = _reduce_segments(panel, values, self.series, step, step + 1, "sum")
                result = result - np.where((first <= step) & (step < stop), fraction * value, 0)
        return result

    def aggregate_observed(self, panel: Panel, combine: str) -> Floats:
        """Reduce the actual values before the origin, ignored ones too; a sum for "mean"."""
        return self._reduce_range(panel, panel.actual, self.start, self.origin, combine)

    def aggregate_actuals(self, panel: Panel, combine: str) -> Floats:
        """Return the actual aggregate per row.

        It is NaN if a value is missing, one after the origin is ignored, or the series ends within
        the period.
        """
        is_covered = (self.stop > panel.starts[self.series]) & (
            self.stop <= panel.ends[self.series]
        )
        clipped = self._clip_start(
            np.minimum(panel.first_observed_positions[self.series], self.stop - 1)
        )
        forecast_starts = np.maximum(clipped.start, clipped.origin)
        future_aggregates = clipped._reduce_range(
            panel, panel.values, forecast_starts, clipped.stop, combine
        )
        aggregates = REDUCERS[combine](
            clipped.aggregate_observed(panel, combine), future_aggregates
        )
        return np.where(
            is_covered,
            aggregates / clipped.count_steps() if combine == "mean" else aggregates,
            np.nan,
        )


def find_run_starts(*keys: Ints) -> Ints:
    """Return for every row the first index of its run of consecutive rows with equal `keys`."""
    is_start = np.r_[True, np.diff(keys).any(axis=0)]
    return np.flatnonzero(is_start)[is_start.cumsum() - 1]


def _reduce_segments(
    panel: Panel, values: Floats, series: Ints, first: Ints, stop: Ints, combine: str
) -> Floats:
    steps = np.clip(np.array([first, stop]) - panel.starts[series], 0, panel.lengths[series])
    edges = panel.ragged.offsets[series] + steps
    if combine == "last":
        aggregates = values[edges[1] - 1]
    else:  # odd segments of `reduceat` lie between two periods
        aggregates = REDUCERS[combine].reduceat(np.append(values, 0), edges.T.ravel())[::2]
    return np.where(steps[1] > steps[0], aggregates, REDUCER_IDENTITIES.get(combine, 0))


def compute_calendar_periods(
    calendar: Calendar, first: int, stop: int, shift: int, per: str, prorate: bool = False
) -> tuple[Floats, pd.Index]:
    """Return the edges of the periods that cover positions `first` to `stop`, and their labels.

    The first edge is below `first` if that period starts earlier. A step belongs to the period of
    its timestamp, unless `prorate` is set: then a month that starts within a step of several days
    has a fractional edge.
    """
    if calendar.scale == "steps":
        raise InputError(
            Option("per", per),
            " needs dates. Give a number of steps, such as ",
            Option("per", 4),
            ".",
        )
    try:
        frequency = parse_frequency(per)
        # A bare M, Q or Y is labelled by its start.
        is_unanchored = frequency.unit == "months" and not frequency.month_anchor
        offset = pd.tseries.frequencies.to_offset(
            replace(frequency, month_anchor="S").name if is_unanchored else frequency.name
        )
    except ValueError:
        raise InputError(
            Option("per"),
            f" must be a number of steps or a period such as D, W, MS, QS or YS, not {per!r}.",
        ) from None
    if frequency.step_seconds < 0.99 * (calendar.step_seconds or 0):
        raise InputError(
            Option("per", per), f" is shorter than a step of the data ({calendar.freq})."
        )
    times = calendar.to_times(np.arange(first, stop), shift)
    counts = pd.Series(0, times).resample(offset).size()
    counts = counts[counts > 0]
    step_days = (calendar.step_seconds or 0) * SECOND / DAY
    is_divisible = len(calendar.slots) == 1 and 1 < step_days <= MAX_PRORATED_DAYS
    if prorate and is_divisible and frequency.unit == "months":
        labels = pd.date_range(counts.index[0] - offset, counts.index[-1] + 2 * offset, freq=offset)
        positions = np.arange(first - 1, stop + 2)
        step_starts = replace(calendar, slots=(calendar.slots[0] + shift,)).get_day_ranges(
            positions
        )[0]
        period_starts = to_ticks(_get_period_starts(labels, offset), wall=True) // DAY
        return np.interp(period_starts, step_starts, positions), labels[:-1]
    edges = first + np.r_[0.0, counts.cumsum()]
    previous_time = calendar.to_times(np.array([first - 1]), shift)[0]
    edges[0] -= previous_time >= _get_period_starts(counts.index[:1], offset)[0]
    return edges, counts.index


def _get_period_starts(labels: pd.Index, offset: Any) -> pd.Index:
    """Return the start time of each period; pandas labels some, such as weeks, by the last day."""
    grouper: Any = pd.Grouper(freq=offset)
    return labels if grouper.closed == "left" else labels - offset + pd.DateOffset(days=1)
