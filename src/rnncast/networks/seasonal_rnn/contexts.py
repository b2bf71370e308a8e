"""The stretches of history that the encoder reads, and each origin's token within them.

An origin's own history determines where its context starts, its scale and its periods. All three
change only now and then, so that neighboring origins share one pass of the encoder.
"""

from typing import NamedTuple

import numpy as np

from rnncast.data.origins import Origins
from rnncast.data.ragged import Floats, Ints, Ragged
from rnncast.networks.seasonal_rnn.batch import StandardizedSeries
from rnncast.networks.seasonal_rnn.cycles import detect_periods
from rnncast.networks.seasonal_rnn.target_scale import choose_log_shifts

TOKENS_PER_BATCH, SERIES_PER_BATCH = 4096, 256
MAX_PERIOD = TOKENS_PER_BATCH // 2
CONTEXT_STRIDES = 8  # a context's start moves by its greatest length over this
MAX_SCALE_WINDOW, MAX_CYCLE_WINDOW = 512, 1400  # latest points that choose the scale; the periods
POINTS_PER_BLOCK = 200_000  # of windows: few enough to stay in the processor's cache


class Histories(NamedTuple):
    """Series of one frequency, end to end."""

    values: Floats
    ragged: Ragged
    short_period: int
    long_period: int
    step_seconds: float | None
    is_signed: bool

    @property
    def max_context_length(self) -> int:
        return TOKENS_PER_BATCH if 8 * self.long_period > 3000 else TOKENS_PER_BATCH // 2

    def get_windows(self, starts: Ints, stops: Ints, width: int) -> Floats:
        """Return [row, width]: the values before flat indices `stops`; NaN before `starts`."""
        indices = stops[:, None] + np.arange(-width, 0)
        return np.where(indices >= starts[:, None], self.values.take(indices, mode="clip"), np.nan)


class Contexts(NamedTuple):
    """The other arrays have one entry for each origin."""

    series: StandardizedSeries
    context_indices: Ints  # into `series`
    positions: Ints  # within the context, of the last observation before the origin
    gaps: Ints  # the missing steps between that observation and the origin


def build_contexts(histories: Histories, origins: Origins) -> Contexts:
    """Return the contexts of `origins`. One with no observation before it reads a single zero."""
    values, first = histories.values, histories.ragged.offsets[origins.series]
    observed = np.r_[-1, np.flatnonzero(~np.isnan(values)), len(values)]
    stops = observed[np.searchsorted(observed, first + origins.history_lengths) - 1] + 1
    is_empty = stops <= first
    gaps = np.where(is_empty, 0, first + origins.history_lengths - stops)
    if is_empty.any():
        histories = histories._replace(values=np.append(values, 0))
        first[is_empty], stops[is_empty] = len(values), len(values) + 1
    first = observed[np.searchsorted(observed, first)]
    max_length = histories.max_context_length
    stride = max_length // CONTEXT_STRIDES
    starts = first + stride * np.maximum(-((first + max_length - stops) // stride), 0)
    starts = observed[np.searchsorted(observed, starts)]

    log_shifts, periods = _choose_settings(histories, starts, stops)
    keys = np.column_stack([starts, np.nan_to_num(log_shifts), periods])
    _, leaders, indices = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    lengths, min_lengths = np.zeros(len(leaders), int), np.full(len(leaders), max_length)
    np.maximum.at(lengths, indices, stops - starts)
    np.minimum.at(min_lengths, indices, stops - starts)
    ragged = Ragged(lengths)
    series = StandardizedSeries.from_values(
        histories.values[ragged.repeat_per_series(starts[leaders]) + ragged.step_indices],
        lengths,
        log_shifts[leaders],
        periods[leaders],
        histories.step_seconds,
        np.full(len(leaders), histories.is_signed),
        min_lengths,
    )
    return Contexts(series, indices, stops - starts - 1, gaps)


def _choose_settings(histories: Histories, starts: Ints, stops: Ints) -> tuple[Floats, Ints]:
    """Return the log shift and the periods of the contexts between these flat indices."""
    values = histories.values
    negatives = np.r_[np.flatnonzero(values < 0), len(values)]
    has_negative = negatives[np.searchsorted(negatives, starts)] < stops
    minima = np.where(has_negative | histories.is_signed, -np.inf, 0)
    positives = np.r_[np.flatnonzero(values > 0), len(values) - 1]
    units = values[positives[np.searchsorted(positives[:-1], starts)]]

    width = min(int(np.max(stops - starts)), MAX_CYCLE_WINDOW)
    block_count = len(starts) * width // POINTS_PER_BLOCK + 1
    log_shifts, periods = [], []
    for rows in np.array_split(np.arange(len(starts)), min(block_count, len(starts))):
        windows = histories.get_windows(starts[rows], stops[rows], width)
        recent = windows[:, -MAX_SCALE_WINDOW:]
        log_shifts.append(
            choose_log_shifts(recent, minima[rows], units[rows], histories.short_period)
        )
        periods.append(detect_periods(windows, histories.short_period, histories.long_period))
    return np.concatenate(log_shifts), np.concatenate(periods)
