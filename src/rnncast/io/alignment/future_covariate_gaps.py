"""Interpolation of short gaps in future covariates, such as three-hourly weather forecasts."""

from dataclasses import replace

import numpy as np

from rnncast.data.calendar import Calendar
from rnncast.data.notes import Note, format_count
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Mask, Ragged

MAX_GAP_STEPS, MAX_GAP_SECONDS = 3, 6 * 3600  # a gap is short if it is within either limit
MAX_LEAD_STEPS = 3  # largest lead of a known covariate; at most `MAX_GAP_STEPS`


def compute_max_gap(calendar: Calendar) -> int:
    """Return the longest interpolated gap, in steps.

    Steps under a minute count as a minute, since this many rows are read past the horizon.
    """
    return max(
        MAX_GAP_STEPS, int(MAX_GAP_SECONDS // max(calendar.step_seconds or MAX_GAP_SECONDS, 60))
    )


def interpolate_future_covariates(
    panel: Panel, horizon: int, max_steps: int, notes: list[Note]
) -> Panel:
    """Fill short gaps of `panel.known` within `horizon`, and truncate the rows after it.

    Rows past `horizon` close a gap that spans it. They are kept up to the first incomplete step, or
    up to `max_steps`.
    """
    rows, known = Ragged(panel.lengths + panel.future_length), panel.known.copy(deep=False)
    steps = rows.step_indices - rows.repeat_per_series(panel.lengths)
    in_horizon = (steps >= 0) & (steps < horizon)
    for name, column in panel.known.items():
        # A binary indicator has no meaningful intermediate value.
        if column.dtype.kind != "f" or not column[in_horizon].hasnans or column.nunique() <= 2:
            continue
        # If the history is mostly zero and the future has no zero, its blanks may mean zero.
        if (column[steps < 0] == 0).mean() > 0.5 and not (column[in_horizon] == 0).any():
            continue
        known[name] = _interpolate_short_gaps(
            column.to_numpy(), rows, in_horizon, compute_max_gap(panel.calendar)
        )
        if count := known[name].count() - column.count():
            notes.append(
                Note(f"Interpolated {format_count(count, 'missing value')} of the coming '{name}'.")
            )
    is_incomplete = known.isna().any(axis=1).to_numpy() & (steps >= 0)
    future_length = max(
        horizon, int(steps[is_incomplete].min(initial=min(max_steps, panel.future_length)))
    )
    return replace(
        panel,
        known=known[steps < future_length].reset_index(drop=True),
        future_length=future_length,
    )


def _interpolate_short_gaps(values: Floats, rows: Ragged, in_horizon: Mask, max_gap: int) -> Floats:
    """Return `values` with gaps of up to `max_gap` steps linearly interpolated in the horizon."""
    observed = np.flatnonzero(~np.isnan(values))
    gaps = np.flatnonzero(np.isnan(values) & in_horizon)
    series = rows.repeat_per_series(np.arange(len(rows.lengths)))
    insertion_indices = np.searchsorted(observed, gaps)
    previous_rows = observed[np.maximum(insertion_indices - 1, 0)]
    next_rows = observed[np.minimum(insertion_indices, len(observed) - 1)]
    has_previous = (previous_rows < gaps) & (series[previous_rows] == series[gaps])
    has_next = (next_rows > gaps) & (series[next_rows] == series[gaps])
    is_interior = has_previous & has_next & (next_rows - previous_rows - 1 <= max_gap)
    # Forward-fill the last of regularly spaced values for one more interval.
    second_previous_rows = observed[np.maximum(insertion_indices - 2, 0)]
    is_regular = (
        in_horizon[second_previous_rows]
        & (series[second_previous_rows] == series[gaps])
        & (previous_rows - second_previous_rows <= max_gap + 1)
    )
    is_trailing = (
        has_previous
        & ~has_next
        & is_regular
        & (gaps - previous_rows < previous_rows - second_previous_rows)
    )
    filled = values.copy()
    filled[gaps[is_interior]] = np.interp(gaps[is_interior], observed, values[observed])
    filled[gaps[is_trailing]] = values[previous_rows[is_trailing]]
    return filled
