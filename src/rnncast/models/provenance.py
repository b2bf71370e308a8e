"""Provenance of a model: the package version and the extent of the training data."""

import numpy as np
import pandas as pd

from rnncast.data.calendar import format_time
from rnncast.data.frozen_model import FrozenModel
from rnncast.data.panel import Panel
from rnncast.data.ragged import Ints
from rnncast.data.version import __version__


class Provenance(FrozenModel):
    version: str  # package version
    series: int  # number of training series
    first: str | int  # time of the earliest observation: ISO 8601, or an integer step
    last: str | int

    @staticmethod
    def from_panel(panel: Panel, shifts: Ints) -> "Provenance":
        """Describe the training `panel`. `shifts` [series] is passed to `Calendar.to_times`."""
        ragged = panel.ragged
        observed_steps = np.where(np.isnan(panel.values), np.nan, ragged.step_indices)
        has_observations = ~np.isnan(ragged.min(observed_steps))
        first_times, last_times = (
            panel.calendar.to_times(
                (panel.starts + step_indices)[has_observations].astype(int),
                shifts[has_observations],
            )
            for step_indices in (ragged.min(observed_steps), ragged.max(observed_steps))
        )
        return Provenance(
            version=__version__,
            series=len(panel),
            first=_serialize_time(first_times.min()),
            last=_serialize_time(last_times.max()),
        )

    @property
    def time_range(self) -> tuple[pd.Timestamp | int, ...]:
        bounds = self.first, self.last
        return tuple(pd.Timestamp(time) if isinstance(time, str) else time for time in bounds)

    def format_summary(self) -> str:
        start, end = map(format_time, self.time_range)
        return f"Fitted by rnncast {self.version} on {self.series:,} series from {start} to {end}."


def _serialize_time(time: pd.Timestamp | int) -> str | int:
    return time.isoformat() if isinstance(time, pd.Timestamp) else int(time)
