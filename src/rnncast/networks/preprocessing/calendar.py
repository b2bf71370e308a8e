"""Fourier terms for the position in the day, week, month and year, in local time."""

import numpy as np
import pandas as pd

from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ragged

DAY_SECONDS = 86_400


def select_calendar_cycles(panel: Panel) -> tuple[str, ...]:
    """Return the cycles longer than three steps that a median series spans about twice."""
    step = panel.calendar.step_seconds
    if step is None:
        return ()
    span = step * float(np.median(panel.lengths))
    lengths = {
        "day": DAY_SECONDS,
        "week": 7 * DAY_SECONDS,
        "month": 30 * DAY_SECONDS,
        "year": 365 * DAY_SECONDS,
    }
    return tuple(name for name, length in lengths.items() if 3 * step < length < span / 1.9)


def build_calendar_features(panel: Panel, names: tuple[str, ...], future_length: int) -> Floats:
    """Return Fourier terms of cycles `names`, per point and per `future_length` future steps."""
    ragged = Ragged(panel.lengths + future_length)
    rows, positions = pd.factorize(ragged.repeat_per_series(panel.starts) + ragged.step_indices)
    times = panel.calendar.to_local_times(positions)
    assert times is not None
    cycles = {  # the phase in [0, 1], and the number of harmonics
        "day": ((times.hour * 60 + times.minute).to_numpy() / 1440, 3),
        "week": (times.day_of_week.to_numpy() / 7, 3),
        "month": ((times.day / times.days_in_month).to_numpy(), 1),
        "year": (times.day_of_year.to_numpy() / 365.25, 4),
    }
    columns = [
        function(2 * np.pi * harmonic * cycles[name][0])
        for name in names
        for harmonic in range(1, cycles[name][1] + 1)
        for function in (np.sin, np.cos)
    ]
    return np.stack(columns, axis=1).astype(np.float32).take(rows, axis=0)
