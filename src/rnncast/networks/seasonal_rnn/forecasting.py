"""Forecasts a panel, with seasons that are too long for one context read from its subseries."""

from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np

from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ragged
from rnncast.networks.candidate.time_scales import TimeScales
from rnncast.networks.seasonal_rnn.batch import DAY_SECONDS, round_periods
from rnncast.networks.seasonal_rnn.contexts import MAX_PERIOD, Histories
from rnncast.networks.seasonal_rnn.inference import forecast_steps
from rnncast.networks.seasonal_rnn.layers import Parameters
from rnncast.runtime import parallel

TOKENS_PER_TASK = 60_000
TOKENS_PER_QUERY = 2  # the cost of a query
SUBSERIES_CYCLE_COUNT = 4
YEAR_DAYS = 365.25


class Subseries(NamedTuple):
    """The series of every `stride`-th value, such as each hour of the day as a daily series."""

    stride: int
    short_period: int
    long_period: int
    step_seconds: float | None
    min_history_length: int  # in the panel's steps, as are the next two
    fade_start: int  # the step up to which the subseries have no weight
    fade_stop: int  # the step from which they have all


def get_histories(panel: Panel) -> Histories:
    """Return the values of `panel`, with those of its periods that fit in a context."""
    scales = TimeScales.from_panel(panel)
    short, long = round_periods(
        scales.short_period if scales.short_period <= MAX_PERIOD else 1, scales.long_period
    )
    long = long if long <= MAX_PERIOD else short
    return Histories(panel.values, panel.ragged, short, long, scales.step_seconds, panel.is_signed)


def choose_subseries(panel: Panel) -> Subseries | None:
    """Return the subseries that show a season that the panel's contexts cannot, if it has one."""
    scales = TimeScales.from_panel(panel)
    short, long = round_periods(scales.short_period, scales.long_period)
    day_count = scales.days
    if scales.step_seconds and scales.step_seconds < DAY_SECONDS and day_count in (5, 6, 7):
        periods = round_periods(day_count, day_count * YEAR_DAYS / 7)
        if long <= MAX_PERIOD:
            return Subseries(short, *periods, DAY_SECONDS, short * periods[1], long, 2 * long)
        return Subseries(short, *periods, DAY_SECONDS, 2 * long, 0, min(short // 4, 256))
    if long <= MAX_PERIOD:
        return None
    stride = short if short < long and short <= MAX_PERIOD else ceil(long / 364)
    period = round(long / stride)
    return Subseries(stride, period, period, None, long, 0, 2 * stride)


def forecast_panel(parameters: Parameters, panel: Panel, origins: Origins, horizon: int) -> Floats:
    """Return [origin, step, column]: the quantiles, then the mean."""
    is_first = np.r_[True, origins.series[1:] != origins.series[:-1]]
    costs = (
        np.minimum(origins.history_lengths, MAX_PERIOD) / np.where(is_first, 1, 8)
        + TOKENS_PER_QUERY * horizon
    )
    task_count = min(int(costs.sum()) // TOKENS_PER_TASK + 1, len(origins))
    blocks = [origins[rows] for rows in np.array_split(np.arange(len(origins)), task_count)]
    task = partial(_forecast_block, parameters, panel, horizon)
    return np.concatenate(parallel.run_tasks(task, blocks))


def _forecast_block(parameters: Parameters, panel: Panel, horizon: int, origins: Origins) -> Floats:
    panel, origins = origins.drop_unused_series(panel)
    steps, subseries = np.arange(1, horizon + 1), choose_subseries(panel)
    outputs = forecast_steps(parameters, get_histories(panel), origins, steps)
    if subseries and horizon > subseries.fade_start:
        weights = np.interp(steps, [subseries.fade_start, subseries.fade_stop], [0, 1])[:, None]
        spans = (
            origins.history_lengths
            - (panel.first_observed_positions - panel.starts)[origins.series]
        )
        for row in np.flatnonzero(spans >= subseries.min_history_length):
            far = _forecast_subseries(parameters, panel, origins[row : row + 1], horizon, subseries)
            outputs[row] += np.nan_to_num(weights * (far - outputs[row]))
    lowest, _ = origins.compute_history_range(panel)
    floors = np.where((lowest < 0) | panel.is_signed, -np.inf, 0)
    return np.maximum(outputs, floors[:, None, None], out=outputs)


def _forecast_subseries(
    parameters: Parameters, panel: Panel, origin: Origins, horizon: int, subseries: Subseries
) -> Floats:
    """Return [step, column] for one origin; NaN at the steps whose subseries is empty."""
    stride, short, long, step_seconds = subseries[:4]
    length = min(SUBSERIES_CYCLE_COUNT * long + short, ceil(origin.history_lengths[0] / stride))
    window = panel.extract_windows(
        origin.series, origin.history_lengths - length * stride, length * stride
    )
    values = window.reshape(length, stride).T[:horizon]
    lengths = np.full(len(values), length)
    histories = Histories(
        values.ravel(), Ragged(lengths), short, long, step_seconds, panel.is_signed
    )
    steps = np.arange(1, ceil(horizon / stride) + 1)
    outputs = forecast_steps(parameters, histories, Origins(np.arange(len(values)), lengths), steps)
    outputs[np.isnan(values).all(axis=1)] = np.nan
    return outputs.swapaxes(0, 1).reshape(-1, outputs.shape[2])[:horizon]
