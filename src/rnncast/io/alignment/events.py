"""Public holidays and user-defined events as known covariates."""

from dataclasses import replace

import numpy as np
import pandas as pd

from rnncast.data.calendar import DAY, SECOND, Calendar, to_ticks
from rnncast.data.errors import InputError
from rnncast.data.messages import Message, Option
from rnncast.data.notes import Note, format_list, format_quoted_list
from rnncast.data.panel import Event, Panel
from rnncast.data.ragged import Floats, Ints, Ragged
from rnncast.io.alignment.holidays import load_public_holidays
from rnncast.io.ids import to_labels
from rnncast.io.read_config import EventRow, ReadConfig
from rnncast.io.table import make_unique_name

# Years of holidays past the data. A model stores their dates to match renamed holidays.
FUTURE_HOLIDAY_YEARS = 3
SECONDS_PER_DAY = DAY // SECOND


def attach_events(panel: Panel, config: ReadConfig, horizon: int, notes: list[Note]) -> Panel:
    """Add a known covariate per event, and an `Event` if it applies to all series."""
    if panel.calendar.scale == "steps":
        option = Option("holidays") if config.holidays else Option("events")
        raise InputError(option, " needs dates, but the times are plain integers.")
    steps = Ragged(panel.lengths + horizon)
    codes, positions = pd.factorize(steps.repeat_per_series(panel.starts) + steps.step_indices)
    start_days, end_days = panel.calendar.get_day_ranges(positions)

    def count_days(days: Ints) -> Floats:
        """Return the number of the sorted `days` within every step."""
        return (np.searchsorted(days, end_days) - np.searchsorted(days, start_days)).astype(float)

    columns: dict[str, Floats | Ints] = {}
    events: list[Event] = []
    if code := config.holidays:
        days_off, events = _collect_holidays(code, start_days, end_days, notes)
        flags = np.minimum(count_days(days_off), 1)
        if not flags.any():
            notes.append(Note(f"No holiday of {code} falls in the data."))
        columns[f"holiday:{code}"] = flags[codes]
        if (end_days - start_days).min() > 1:
            events.append(Event("days off", days_off, f"holiday:{code}", "non-working"))

    labels = {name: to_labels(cells).to_numpy() for name, cells in panel.ids.items()}
    unobserved_names = []
    step_seconds = panel.calendar.step_seconds or 0
    for name, by_ids in _group_event_rows(config.events).items():
        # In steps under a day, an event with clock times is a covariate on the steps it overlaps.
        is_timed = step_seconds < SECONDS_PER_DAY and any(
            (row.start_second, row.end_second) != (0, SECONDS_PER_DAY - 1)
            for event_rows in by_ids.values()
            for row in event_rows
        )
        column = make_unique_name(name, [*panel.known, *panel.past, *panel.static])
        fractions = np.zeros(len(codes))
        for ids, event_rows in by_ids.items():
            is_affected = np.ones(len(panel), bool)
            for id_name, label in ids:
                is_affected &= labels[id_name] == label
            rows = np.flatnonzero(steps.repeat_per_series(is_affected))
            if is_timed:
                coverage = _find_overlapping_steps(panel.calendar, positions, event_rows)
            else:
                coverage = count_days(_list_days(event_rows)) / (end_days - start_days)
            fractions[rows] = np.maximum(fractions[rows], coverage[codes[rows]])
        # Use int8 where it is exact, since there may be hundreds of event columns.
        indicators = fractions.astype(np.int8)
        columns[column] = indicators if (indicators == fractions).all() else fractions
        if list(by_ids) == [()] and not is_timed:
            events.append(Event(name, _list_days(by_ids[()]), column))
        if not fractions[steps.step_indices < steps.repeat_per_series(panel.lengths)].any():
            unobserved_names.append(name)
    if unobserved_names:
        text = (
            "These events never fall in the history, so their effect is unknown: "
            f"{format_quoted_list(unobserved_names)}."
        )
        notes.append(Note(text, warn=True))
    known = pd.concat([panel.known, pd.DataFrame(columns)], axis=1)
    return replace(panel, known=known, future_length=horizon, events=tuple(events))


def _group_event_rows(
    rows: tuple[EventRow, ...],
) -> dict[str, dict[tuple[tuple[str, str], ...], list[EventRow]]]:
    """Group `rows` by event name, then by the ids that they apply to."""
    groups: dict[str, dict[tuple[tuple[str, str], ...], list[EventRow]]] = {}
    for row in rows:
        groups.setdefault(row.name, {}).setdefault(row.ids, []).append(row)
    return groups


def _list_days(rows: list[EventRow]) -> Ints:
    return np.unique(np.concatenate([np.arange(row.first_day, row.last_day + 1) for row in rows]))


def _find_overlapping_steps(calendar: Calendar, positions: Ints, rows: list[EventRow]) -> Floats:
    """Return 1 where the step at a position overlaps an event of `rows`, else 0."""
    seconds = to_ticks(calendar.to_local_times(positions), wall=True) / SECOND
    starts = np.sort([row.first_day * SECONDS_PER_DAY + row.start_second for row in rows])
    ends = np.sort([row.last_day * SECONDS_PER_DAY + row.end_second for row in rows])
    started_counts = np.searchsorted(starts, seconds + (calendar.step_seconds or 0))
    return (started_counts > np.searchsorted(ends, seconds)).astype(float)


def _collect_holidays(
    code: str, start_days: Ints, end_days: Ints, notes: list[Note]
) -> tuple[Ints, list[Event]]:
    """Return all days off, as epoch days, and the holiday events around the steps.

    Step i covers the epoch days from `start_days[i]` up to, but excluding, `end_days[i]`.
    """
    start, end = (
        np.array([start_days.min() - 31, end_days.max() + 31], "M8[D]").astype("M8[Y]").astype(int)
    )
    years = range(1970 + start, 1971 + end + FUTURE_HOLIDAY_YEARS)
    events, regional_names, subdivisions, supported_years = load_public_holidays(code, years, True)
    first_year, last_year = (
        np.datetime64(int(day), "D").item().year for day in (start_days.min(), end_days.max() - 1)
    )
    if first_year not in supported_years or last_year not in supported_years:
        text = (
            f"The holidays package lists {code} only from {supported_years[0]} to "
            f"{supported_years[-1]}, but the data and its forecast span {first_year} to "
            f"{last_year}. Holidays of other years count as ordinary days. Upgrade that package, "
            "or list them with "
        )
        notes.append(Note(Message(text, Option("events"), "."), warn=True))
    days_off = [event.days for event in events if event.kind != "worked"]
    if regional_names:
        text = (
            f"The holidays of {code} include what most of it keeps: "
            f"{format_quoted_list(regional_names)}. For one part of it, add one of "
            f"{format_list(subdivisions, 30)}, as in {code}-{subdivisions[0]}."
        )
        notes.append(Note(text))
    if (end_days - start_days).min() > 1:
        # An observed day can fall in another week than its holiday, and would be confounded with
        # that week's peak demand.
        events = load_public_holidays(code, years, False).events
    # Some countries list every Sunday, which the weekly seasonality already covers.
    rare_events = [event for event in events if len(event.days) < 40 * len(years)]
    return np.unique(np.concatenate([start_days[:0], *days_off])), rare_events
