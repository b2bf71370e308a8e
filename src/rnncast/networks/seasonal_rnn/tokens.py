"""Causal, scale-free statistics of each token. They have no trainable parameters."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from rnncast.networks.seasonal_rnn.batch import Batch, SeriesMetadata
from rnncast.networks.seasonal_rnn.layers import compress_range, prevent_fusion
from rnncast.networks.seasonal_rnn.scans import (
    Lane,
    build_lane,
    compute_ewm,
    scan_linear,
    scan_maximum,
    take_rows,
)

LEVEL_SPANS = 3, 12, 50, 400  # in steps, of exponential means of the standardized values
PLAIN_MEAN_SPANS = 12, 50, 300, 5000  # likewise, of the values on their linear scale
WAVE_SPAN = 300


class Timeline(NamedTuple):
    """Where each token lies, and what was observed there. Every array is [token, ...]."""

    values: Array  # zero in gaps
    is_observed: Array
    position: Array  # within its series, from 0
    metadata: SeriesMetadata
    lanes: tuple[Lane, Lane, Lane]  # along time, the short period and the long period

    def get_lagged(self, array: Array, lag: Array | int) -> Array:
        """Return `array` [token] as it was `lag` steps earlier; zero before the series starts."""
        indices = jnp.maximum(jnp.arange(len(array)) - lag, 0)
        return jnp.where(
            self.position >= lag, take_rows(array, indices), jnp.zeros((), array.dtype)
        )


class Tokens(NamedTuple):
    """Every array is [token, ...], and all but `features` are in standardized values."""

    timeline: Timeline
    features: Array
    unit: Array  # the typical error of a naive forecast, by which all else is divided
    levels: Array  # exponential means over LEVEL_SPANS, then trailing means over both periods
    plain_means: Array  # arithmetic means over PLAIN_MEAN_SPANS
    window_means: Array  # trailing means over the windows that smooth both seasonal profiles
    half_windows: Array
    slopes: Array  # the change per step over one step, the short and the long period
    has_slopes: Array
    extremes: Array  # the maximum, the minimum and the largest rise; then the runners-up of each
    wave_moments: Array  # see `_compute_wave_moments`
    lower_bound: Array  # the level of zero, or -inf for a signed series


def build_timeline(batch: Batch) -> Timeline:
    indices = jnp.arange(len(batch.values))
    series = jnp.cumsum(jnp.zeros_like(indices).at[batch.offsets].add(1, mode="drop")) - 1
    offset, length = take_rows(batch.offsets, series), take_rows(batch.lengths, series)
    metadata = SeriesMetadata(*(take_rows(column, series) for column in batch.metadata))
    position, offset, length, metadata = prevent_fusion(
        (indices - offset, offset, length, metadata)
    )
    lanes = (
        Lane(None, None, position[:, None] + 1.0),
        build_lane(offset, position, length, metadata.short_period),
        build_lane(offset, position, length, metadata.long_period),
    )
    is_observed = ~jnp.isnan(batch.values)
    return Timeline(jnp.where(is_observed, batch.values, 0), is_observed, position, metadata, lanes)


def build_tokens(batch: Batch) -> Tokens:
    timeline = build_timeline(batch)
    values, is_observed, position, metadata, lanes = timeline
    short, long, zero_level = metadata.short_period, metadata.long_period, metadata.zero_level
    addends = jnp.stack([values, is_observed, is_observed & (values < zero_level)], 1)
    sums = scan_linear(jnp.broadcast_to(lanes[0].rank > 1, addends.shape) * 1.0, addends)
    total, count, is_signed = sums[:, 0], sums[:, 1], metadata.is_signed | (sums[:, 2] > 0)
    means, plain_means = _compute_means(timeline)

    def get_trailing_mean(window: Array) -> Array:
        size = count - timeline.get_lagged(count, window)
        window_total = total - timeline.get_lagged(total, window)
        return jnp.where(size > 0, window_total / jnp.maximum(size, 1), means[:, 1])

    levels = jnp.column_stack([means, get_trailing_mean(short), get_trailing_mean(long)])
    short_half = jnp.maximum((short + 12) // 24, 1)
    long_half = jnp.where(long >= 40 * short, short + short // 2, 2 * short_half + (long == short))
    window_means = [get_trailing_mean(2 * half + 1) for half in (short_half, long_half)]
    changes, has_changes, levels = prevent_fusion((*_compute_changes(timeline), levels))
    deviation = jnp.where(is_observed, values - levels[:, 3], 0)
    sizes, unit = _compute_sizes(timeline, changes, has_changes, deviation, levels[:, 0], count)
    extremes = _compute_extremes(timeline, levels[:, 0])

    previous_unit = jnp.maximum(timeline.get_lagged(unit, 1), 1e-12)
    level_change = (levels[:, 4] - timeline.get_lagged(levels[:, 4], short)) * (position >= short)
    distances = [
        changes,
        is_observed[:, None] * (values[:, None] - levels),
        levels[:, 4] - levels[:, 5],
        level_change,
        is_observed[:, None] * (extremes[:, :2] - values[:, None]),
        extremes[:, :2] - extremes[:, 3:5],
        extremes[:, 5],
    ]
    heights = jnp.column_stack([is_observed * (values - zero_level), levels[:, 2] - zero_level])
    features = [
        compress_range(jnp.column_stack(distances) / unit[:, None]),
        compress_range(heights / unit[:, None]) / 2,
        jnp.tanh(deviation / sizes[:, 6] / 3) * 2,
        compress_range(is_observed * (values - levels[:, 4]) / sizes[:, 6]),
        jnp.log(sizes / unit[:, None]) / 1.5,
        compress_range(8 * jnp.where(position > 0, jnp.log(unit / previous_unit), 0)),
        jnp.where(metadata.is_log, jnp.log(unit) / 2 + 1.5, 0),
        # 1 on a pure log scale, and -1 on the linear scale or under a large shift.
        1 - 2 * jnp.where(metadata.is_log, jnp.exp(jnp.minimum(zero_level - levels[:, 1], 0)), 1),
        is_observed,
        has_changes[:, 1:3],
        is_observed & (values == zero_level),
        has_changes[:, 0] & (changes[:, 0] == 0),
        is_signed,
        jnp.log(1 + jnp.minimum(count, 2048)) / 2 - 2,
        jnp.log(short) / 2 - 1,
        jnp.log(long) / 2 - 2,
        metadata.log_step_days / 4,
        jnp.minimum(position / long, 4) / 2 - 1,
        jnp.minimum(position / short, 4) / 2 - 1,
    ]
    tokens = Tokens(
        timeline,
        jnp.column_stack(features),
        unit,
        levels,
        plain_means,
        jnp.column_stack(window_means),
        jnp.column_stack([short_half, long_half]),
        changes[:, :3] / jnp.column_stack([jnp.ones_like(short), short, long]),
        has_changes[:, :3],
        extremes,
        _compute_wave_moments(timeline, changes[:, 3], has_changes[:, 3], sizes[:, 3]),
        jnp.where(is_signed, -jnp.inf, zero_level),
    )
    return prevent_fusion(tokens)


def _compute_means(timeline: Timeline) -> tuple[Array, Array]:
    """Return exponential means of the standardized values, and of those on the linear scale."""
    values, is_log = timeline.values[:, None], timeline.metadata.is_log[:, None]
    linear = jnp.where(is_log, jnp.exp(jnp.where(is_log, values, 0)), values)
    inputs = jnp.column_stack([values] * len(LEVEL_SPANS) + [linear] * len(PLAIN_MEAN_SPANS))
    is_observed = timeline.is_observed[:, None]
    decay = np.exp(-1 / np.array([*LEVEL_SPANS, *PLAIN_MEAN_SPANS], np.float32))
    # In a gap the weights stop decaying, or a long gap would leave none.
    decays = jnp.where(is_observed, decay, 1)
    means, _ = compute_ewm(timeline.lanes[0], inputs, is_observed * 1.0, decays)
    means, plain = jnp.split(means, [len(LEVEL_SPANS)], 1)
    return means, jnp.where(is_log, jnp.log(jnp.maximum(plain, 1e-30)), plain)


def _compute_changes(timeline: Timeline) -> tuple[Array, Array]:
    """Return differences [token, 6] and their masks.

    They are at lags 1, short and long, and then those of the first difference at short, long and 1.
    """

    def take_difference(values: Array, mask: Array, lag: Array | int) -> tuple[Array, Array]:
        mask &= timeline.get_lagged(mask, lag)
        return jnp.where(mask, values - timeline.get_lagged(values, lag), 0), mask

    short, long = timeline.metadata.short_period, timeline.metadata.long_period
    pairs = [
        take_difference(timeline.values, timeline.is_observed, lag) for lag in (1, short, long)
    ]
    pairs += [take_difference(*pairs[0], lag) for lag in (short, long, 1)]
    changes, masks = zip(*pairs)
    return jnp.stack(changes, 1), jnp.stack(masks, 1)


def _compute_sizes(
    timeline: Timeline,
    changes: Array,
    has_changes: Array,
    deviation: Array,
    level: Array,
    count: Array,
) -> tuple[Array, Array]:
    """Return typical sizes [token, 7], and `Tokens.unit`.

    The sizes are of the first five `changes`, of the first over a longer span, and of `deviation`.
    Each is the squared mean of square roots, which is robust to spikes and, unlike a median,
    positive for an intermittent series.
    """
    metadata = timeline.metadata
    inputs = jnp.column_stack([changes[:, :5], changes[:, 0], deviation])
    has_deviation = timeline.is_observed & (count > 1)
    weights = jnp.column_stack([has_changes[:, :5], has_changes[:, 0], has_deviation]) * 1.0
    spans = jnp.maximum(48, 2 * metadata.short_period)[:, None] * np.array([1, 1, 1, 1, 1, 16, 4])
    decay = 1 - timeline.is_observed[:, None] / spans
    roots, mass = compute_ewm(timeline.lanes[0], jnp.sqrt(jnp.abs(inputs)), weights, decay)
    sizes = roots**2
    magnitude = jnp.where(metadata.is_log, 1.0, jnp.abs(level - metadata.zero_level))
    prior = 1e-6 + jnp.where(sizes[:, 5] > 0, 0, 0.05 * magnitude / jnp.maximum(count, 1))
    step_size = (sizes[:, 0] + 0.05 * sizes[:, 5] + 0.005 * sizes[:, 6] + prior)[:, None]
    sizes = (sizes * mass + 2 * step_size) / (mass + 2) + 0.03 * step_size
    return prevent_fusion((sizes, jnp.mean(sizes[:, :5] ** -2, 1) ** -0.5))


def _compute_extremes(timeline: Timeline, level: Array) -> Array:
    """Return `Tokens.extremes`. A rise is measured from `level` at the previous token."""
    values, is_first = timeline.values, timeline.position[:, None] == 0
    inputs = jnp.column_stack([values, -values, values - timeline.get_lagged(level, 1)])
    # A series starts at the standardized value 0, so 0 changes none of the three maxima.
    largest = scan_maximum(timeline.lanes[0], inputs * timeline.is_observed[:, None])
    earlier = jnp.where(is_first, 0, jnp.roll(largest, 1, 0))
    candidates = jnp.minimum(inputs, earlier) * timeline.is_observed[:, None]
    runners_up = scan_maximum(timeline.lanes[0], candidates)
    return jnp.concatenate([largest, runners_up], 1) * np.array([1, -1, 1] * 2, np.float32)


def compute_angles(frequencies: Array, steps: Array) -> Array:
    """Return the phase [row, wave], in radians, that `frequencies` reach after `steps` [row]."""
    cycles = frequencies * steps[:, None]
    return 2 * np.pi * (cycles - jnp.round(cycles))


def _compute_wave_moments(timeline: Timeline, change: Array, mask: Array, size: Array) -> Array:
    """Demodulate the seasonally differenced `change` at each wave's frequency.

    Return exponential means of its products with the cosines and with the sines, then that of its
    square, then their total weight.
    """
    change = jnp.clip(change, -5 * size, 5 * size)[:, None]
    angles = compute_angles(timeline.metadata.wave_frequencies, timeline.position)
    inputs = jnp.column_stack([change * jnp.cos(angles), change * jnp.sin(angles), change**2])
    decay = jnp.float32(1 - 1 / WAVE_SPAN)
    moments, mass = compute_ewm(timeline.lanes[0], inputs, mask[:, None] * 1.0, decay)
    return jnp.column_stack([moments, mass[:, 0]])
