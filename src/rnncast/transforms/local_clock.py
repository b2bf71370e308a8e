"""Runs a predictor on a grid of local time, which aligns daily profiles across DST changes."""

from dataclasses import replace
from datetime import datetime
from typing import Self

import numpy as np
import pandas as pd

from rnncast.base.predictor import Wrapper
from rnncast.data.calendar import DAY, HOUR, SECOND, Calendar, to_ticks
from rnncast.data.forecast import QUANTILE_GRID, Forecast, Probabilities
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel, PeerCovariates, ReferenceLinks
from rnncast.data.ragged import Floats, Ints, Ragged


def has_local_clock(calendar: Calendar) -> bool:
    """Return whether steps are elapsed time and divide an hour, in a zone of variable offset."""
    zone = calendar.zone
    if calendar.scale != "elapsed" or zone is None or HOUR % calendar.period:
        return False
    return zone.utcoffset(None) is None


class LocalClock(Wrapper):
    """A skipped local time is a missing value. A repeated one keeps its first observation."""

    kind: str = "local_clock"

    def transform_training_panel(self, history: Panel) -> Panel:
        return to_local_panel(history)

    def predict(
        self,
        panel: Panel,
        origins: Origins,
        horizon: int,
        probabilities: Probabilities = QUANTILE_GRID,
    ) -> Forecast:
        if not has_local_clock(panel.calendar):
            return self.inner.predict(panel, origins, horizon, probabilities)
        local_panel, local_origins, steps = self._localize(panel, origins, horizon)
        forecast = self.inner.predict(
            local_panel, local_origins, _count_steps(steps), probabilities
        )
        return forecast.map_arrays(
            lambda values: np.take_along_axis(values, steps[..., None], axis=1)
        )

    def calibrate_on_holdout(
        self, panel: Panel, origins: Origins, actual: Floats
    ) -> tuple[Self, Forecast]:
        if not has_local_clock(panel.calendar):
            return super().calibrate_on_holdout(panel, origins, actual)
        local_panel, local_origins, steps = self._localize(panel, origins, actual.shape[1])
        local_actual = np.full((len(origins), _count_steps(steps)), np.nan)
        np.put_along_axis(local_actual, steps, actual, axis=1)
        inner, forecast = self.inner.calibrate_on_holdout(local_panel, local_origins, local_actual)
        forecast = forecast.map_arrays(
            lambda values: np.take_along_axis(values, steps[..., None], axis=1)
        )
        return self.replace_fields(inner=inner), forecast

    def explain(self, panel: Panel, origins: Origins, horizon: int) -> dict[str, Floats]:
        if not has_local_clock(panel.calendar):
            return self.inner.explain(panel, origins, horizon)
        local_panel, local_origins, steps = self._localize(panel, origins, horizon)
        parts = self.inner.explain(local_panel, local_origins, _count_steps(steps))
        return {name: np.take_along_axis(part, steps, axis=1) for name, part in parts.items()}

    def get_donor_weights(self, panel: Panel, origins: Origins) -> dict[str, dict[str, float]]:
        if has_local_clock(panel.calendar):
            panel, origins, _ = self._localize(panel, origins, 1)
        return self.inner.get_donor_weights(panel, origins)

    def _localize(
        self, panel: Panel, origins: Origins, horizon: int
    ) -> tuple[Panel, Origins, Ints]:
        """Return the local panel, its origins, and the local step indices [origin, step]."""
        local_panel, calendar = to_local_panel(panel), panel.calendar
        last_positions = panel.starts[origins.series] + origins.history_lengths - 1
        point_indices = _to_local_indices(panel, panel.ragged)
        history_lengths = point_indices[origins.get_last_point_indices(panel)] + 1
        positions = last_positions[:, None] + 1 + np.arange(horizon)
        first_positions = local_panel.starts[origins.series] + history_lengths
        steps = _to_local_positions(calendar, positions) - first_positions[:, None]
        # A skipped hour may push the last steps past a fixed horizon. They repeat the day before.
        max_horizon, steps_per_day = self.inner.max_horizon, DAY // calendar.period
        fallback = steps - steps_per_day if max_horizon >= steps_per_day else horizon - 1
        steps = np.where(steps >= max(max_horizon, horizon), fallback, steps)
        return local_panel, Origins(origins.series, history_lengths), np.maximum(steps, 0)


def to_local_panel(panel: Panel) -> Panel:
    """Return `panel` with one point per step of the local clock."""
    calendar = panel.calendar
    if not has_local_clock(calendar):
        return panel
    lengths = _to_local_indices(panel, panel.ragged)[panel.ragged.offsets + panel.lengths - 1] + 1
    point_indices, is_skipped = _find_source_indices(panel, panel.lengths, lengths)
    known = panel.known
    future_length = panel.future_length and panel.future_length + HOUR // calendar.period
    if len(known.columns):
        row_counts = panel.lengths + panel.future_length, lengths + future_length
        known = _take_rows(known, _find_source_indices(panel, *row_counts)[0])
    if peers := panel.peers:
        peers = peers.get_or_compute(
            "local clock", lambda table: PeerCovariates(to_local_panel(table))
        )
    ignored, launches, like = panel.ignored_values, panel.launch_positions, panel.like
    if ignored is not None:
        ignored = np.where(is_skipped, np.nan, ignored[point_indices])
    return replace(
        panel,
        values=np.where(is_skipped, np.nan, panel.values[point_indices]),
        ignored_values=ignored,
        lengths=lengths,
        starts=_to_local_positions(calendar, panel.starts),
        launch_positions=None if launches is None else _to_local_positions(calendar, launches),
        calendar=_to_local_calendar(calendar),
        past=_take_rows(panel.past, point_indices),
        known=known,
        future_length=future_length,
        like=None if like is None else _to_local_links(calendar, like),
        peers=peers,
    )


def _to_local_links(calendar: Calendar, like: ReferenceLinks) -> ReferenceLinks:
    if (transitions := like.transitions) is not None:
        transitions, is_finite = transitions.copy(), np.isfinite(transitions)
        transitions[is_finite] = _to_local_positions(calendar, transitions[is_finite].astype(int))
    return like._replace(
        reference_panel=to_local_panel(like.reference_panel), transitions=transitions
    )


def _count_steps(steps: Ints) -> int:
    """Return the local horizon that covers `steps`, and at least their number."""
    return max(int(steps.max(initial=0)) + 1, steps.shape[1])


def _to_local_calendar(calendar: Calendar) -> Calendar:
    """Return a calendar without a zone whose positions equal those of `calendar` in winter."""
    times = (datetime(2020, month, 1) for month in (1, 7))
    offset = min(pd.Timestamp(time, tz=calendar.zone).utcoffset() for time in times)
    slot = calendar.slots[0] + round(offset.total_seconds()) * SECOND
    return replace(calendar, slots=(slot,), zone=None)


def _to_local_positions(calendar: Calendar, positions: Ints) -> Ints:
    ticks = to_ticks(calendar.to_times(positions.ravel()), wall=True).reshape(positions.shape)
    return (ticks - _to_local_calendar(calendar).slots[0]) // calendar.period


def _to_local_indices(panel: Panel, rows: Ragged) -> Ints:
    """Return, per row, the highest local index that its series has reached, from 0."""
    positions = _to_local_positions(
        panel.calendar, rows.repeat_per_series(panel.starts) + rows.step_indices
    )
    indices = positions - rows.repeat_per_series(positions[rows.offsets])
    offsets = rows.repeat_per_series(
        np.arange(len(panel)) * (np.ptp(indices) + 1 if len(indices) else 0)
    )
    return np.maximum.accumulate(indices + offsets) - offsets


def _find_source_indices(panel: Panel, lengths: Ints, local_lengths: Ints) -> tuple[Ints, Ints]:
    """Return the source index per local row, and a mask of rows with only a nearest match."""
    rows, local_rows = Ragged(lengths), Ragged(local_lengths)
    indices = np.minimum(_to_local_indices(panel, rows), rows.repeat_per_series(local_lengths) - 1)
    keys = indices + rows.repeat_per_series(local_rows.offsets)
    local_keys = np.arange(local_lengths.sum())
    last_rows = local_rows.repeat_per_series(rows.offsets + lengths - 1)
    sources = np.minimum(np.searchsorted(keys, local_keys), last_rows)
    return sources, keys[sources] != local_keys


def _take_rows(frame: pd.DataFrame, indices: Ints) -> pd.DataFrame:
    return frame.take(indices).reset_index(drop=True) if len(frame.columns) else frame
