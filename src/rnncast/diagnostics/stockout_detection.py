"""Detection of trailing zero runs that indicate a stock-out or a sensor failure."""

from dataclasses import replace

import numpy as np

from rnncast.data.calendar import SECOND, YEAR, format_time
from rnncast.data.messages import Message, Option
from rnncast.data.notes import Note
from rnncast.data.panel import Panel
from rnncast.data.ragged import Ints
from rnncast.io.dataset import Dataset

MAX_RUN_PROBABILITY = 1e-6  # of the run, if zeros were independent at the series' earlier rate
MAX_RUN_LENGTH_RATIO = 1.5  # upper bound on run length / length of a comparable earlier run
MIN_RECURRING_RUNS = 5  # comparable earlier runs, at any time, that make a run normal
RECENT_WINDOW = 28  # steps before the run, which reveal declining demand
MIN_NONZERO_COUNT, MAX_ZERO_RATE = 8, 0.25


def add_stockout_warning(dataset: Dataset) -> Dataset:
    """Return `dataset` with the result of `detect_stockouts` appended to its notes."""
    return replace(
        dataset, notes=(*dataset.notes, *detect_stockouts(dataset.panel, dataset.shifts))
    )


def detect_stockouts(panel: Panel, shifts: Ints) -> list[Note]:
    """Return a warning that lists the series ending in an anomalous run of zeros, if any.

    Forecasts follow such zeros, which is wrong if they are censored demand. `shifts` is
    `Dataset.shifts`.
    """
    last_two = panel.extract_windows(np.arange(len(panel)), panel.lengths - 2, 2)
    candidates = np.flatnonzero((last_two == 0).all(axis=1))
    if not len(candidates):
        return []
    run_lengths = _find_anomalous_zero_runs(panel.take(candidates, future_length=0))
    if not run_lengths.any():
        return []
    series, run_lengths = candidates[run_lengths > 0], run_lengths[run_lengths > 0]
    starts = panel.calendar.to_times(panel.ends[series] - run_lengths, shifts[series])
    details = [
        f"{count:,} zeros from {format_time(start)}" for count, start in zip(run_lengths, starts)
    ]
    advice = Message(
        "name a column that marks those rows, as in ", Option("ignore", "in_stock=0", quote=True)
    )
    if len(panel) == 1:
        advice = Message(
            "say ", Option("ignore", f"{format_time(starts[0])}..", quote=True), ", or ", advice
        )
    text = Message(
        "These series end in a run of zeros unlike their past, and their forecasts follow it. "
        "If that is a stock-out or a fault, ",
        advice,
    )
    return [Note(text, tuple(panel.format_labels(series)), True, tuple(details))]


def _find_anomalous_zero_runs(panel: Panel) -> Ints:
    """Return the length of every series' trailing zero run; 0 if its history explains the run."""
    ragged, values = panel.ragged, panel.values
    is_nonzero = ~np.isnan(values) & (values != 0)
    # NaN before the launch.
    last_nonzero = ragged.forward_fill(np.where(is_nonzero, ragged.step_indices, np.nan))
    run_steps = np.where(values == 0, ragged.step_indices - last_nonzero, np.nan)
    run_lengths = np.nan_to_num(run_steps[ragged.offsets + ragged.lengths - 1]).astype(int)
    # 1 at the last nonzero value.
    steps_to_run = ragged.repeat_per_series(ragged.lengths - run_lengths) - ragged.step_indices
    is_prior = (steps_to_run > 0) & ~np.isnan(last_nonzero + values)

    is_recent = is_prior & (steps_to_run <= RECENT_WINDOW)
    zero_rate = np.maximum(
        (ragged.count(is_prior & ~is_nonzero) + 0.5) / (ragged.count(is_prior) + 1),
        ragged.count(is_recent & ~is_nonzero) / np.maximum(ragged.count(is_recent), 1),
    )
    is_unlikely = (ragged.count(is_nonzero) >= MIN_NONZERO_COUNT) & (
        zero_rate**run_lengths < MAX_RUN_PROBABILITY
    )
    # Frequent zeros cluster more than independence predicts, unless they are seasonal closures.
    is_prior_zero = is_prior & ~is_nonzero
    max_run_lengths = np.nan_to_num(ragged.max(np.where(is_prior, run_steps, np.nan)))
    seasonal_zero_counts = ragged.count(
        is_prior_zero & (ragged.lag(values, max(panel.season, 2)) == 0)
    )
    has_closures = (seasonal_zero_counts > 0.9 * ragged.count(is_prior_zero)) & (
        run_lengths > 3 * max_run_lengths
    )
    is_unlikely &= (zero_rate < MAX_ZERO_RATE) | has_closures
    # Marks one point of every earlier run of comparable length.
    is_comparable = is_prior & (
        run_steps == ragged.repeat_per_series(np.ceil(run_lengths / MAX_RUN_LENGTH_RATIO))
    )
    is_recurring = ragged.count(is_comparable) >= MIN_RECURRING_RUNS
    seconds = panel.calendar.step_seconds
    for season in (*panel.seasons, *([YEAR / SECOND / seconds] if seconds else [])):
        distances = steps_to_run + run_steps - 1  # between the starts of the two runs
        is_recurring |= (
            ragged.count(is_comparable & (np.abs(distances - season) <= season / 12)) > 0
        )
    return np.where(is_unlikely & ~is_recurring, run_lengths, 0)
