"""Gathers what the decoder reads for each origin and step.

An anchor is a value that the target could take, such as a lag or a level plus a season. A term is
an amount that can be added to it, such as a slope times the step.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rnncast.networks.seasonal_rnn.batch import WAVE_COUNT
from rnncast.networks.seasonal_rnn.encoder import Encoding
from rnncast.networks.seasonal_rnn.layers import compress_range, prevent_fusion
from rnncast.networks.seasonal_rnn.scans import take_rows
from rnncast.networks.seasonal_rnn.tokens import Tokens, compute_angles

LAG_COUNTS = 7, 4  # earlier cycles of the short and of the long period that are anchors
MAX_STEP = 4096  # a later step is extrapolated no further, but keeps its seasonal phases


class Queries(NamedTuple):
    """Arrays [query, ...]. Values are relative: (standardized value - `reference`) / `unit`."""

    inputs: Array  # the encoder's states and the query's features
    anchors: Array
    has_anchors: Array
    terms: Array
    plain_means: Array
    extremes: Array  # the history's maximum and minimum
    rises: Array  # the largest rise and the second largest
    lower_bound: Array
    log_unit: Array  # `unit` where the series is in logs, and otherwise 0
    reference: Array
    unit: Array


class _Origins(NamedTuple):
    """Each query's origin token, with the lookups that stay within its series."""

    tokens: Tokens
    token: Array
    first: Array  # the first token of its series
    value: Array

    def get_values(self, indices: Array) -> tuple[Array, Array]:
        """Return the values at `indices` [query, lag], or else the origin's, and their mask."""
        timeline = self.tokens.timeline
        stored = jnp.where(timeline.is_observed, timeline.values, jnp.nan)
        values = take_rows(stored, jnp.maximum(indices, 0))
        mask = (indices >= self.first[:, None]) & ~jnp.isnan(values)
        return jnp.where(mask, values, self.value[:, None]), mask

    def find_phase(self, offset: Array, period: Array) -> tuple[Array, Array]:
        """Return the latest token up to the origin in the phase of `origin + offset`; its mask."""
        index = self.token - (-offset % period)
        return jnp.maximum(index, self.first), index >= self.first


class _SeasonalInputs(NamedTuple):
    states: list[Array]
    anchors: list[tuple[Array, Array]]
    terms: list[Array]
    features: list[Array]
    forecast: Array  # additive Holt-Winters without a trend


def gather_queries(encoding: Encoding, origin: Array, step: Array) -> Queries:
    """Return the decoder's inputs for `step` >= 1 tokens after each observed token `origin`."""
    tokens, timeline = encoding.tokens, encoding.tokens.timeline
    position, last, unit, levels, extremes, lower_bound, smoothed = (
        take_rows(array, origin)
        for array in (
            timeline.position,
            timeline.values,
            tokens.unit,
            tokens.levels,
            tokens.extremes,
            tokens.lower_bound,
            encoding.components.smoothed,
        )
    )
    origins = _Origins(tokens, origin, origin - position, last)
    short, long = (_gather_season(encoding, origins, step, index) for index in range(2))
    wave_terms, wave_evidence = _extrapolate_waves(tokens, origin, step)
    distance = jnp.minimum(step, MAX_STEP)

    is_bounded = jnp.isfinite(lower_bound)[:, None]
    plain = [last, levels, smoothed[:, :4], extremes[:, :2], extremes[:, 3:5]]
    groups = [
        (jnp.column_stack(plain), jnp.ones_like(is_bounded)),
        (jnp.where(is_bounded, lower_bound[:, None], 0), is_bounded),
        origins.get_values(origin[:, None] - np.arange(1, 4)),
        *short.anchors,
        *long.anchors,
    ]
    anchors = jnp.concatenate([group for group, _ in groups], 1)
    masks = jnp.concatenate([jnp.broadcast_to(mask, group.shape) for group, mask in groups], 1)
    trends = smoothed[:, 10:] * distance[:, None]
    terms = jnp.column_stack([trends, *short.terms, *long.terms, wave_terms])
    reference = jax.lax.stop_gradient(short.forecast)
    anchors, masks, terms, reference, unit = prevent_fusion(
        (anchors, masks, terms, reference, unit)
    )

    def to_relative(values: Array) -> Array:
        return (values - reference[:, None]) / unit[:, None]

    anchors, terms = to_relative(anchors) * masks, terms / unit[:, None]
    features = [
        compress_range(anchors),
        compress_range(terms),
        *short.features,
        *long.features,
        jnp.log1p(wave_evidence),
        *_encode_steps(step, distance, position),
    ]
    states = [take_rows(array, origin) for array in (encoding.hidden, *encoding.readout)]
    inputs = [*states, *short.states, *long.states]
    inputs.append(prevent_fusion(jnp.column_stack(features).astype(encoding.hidden.dtype)))
    return Queries(
        jnp.concatenate(inputs, 1),
        anchors,
        masks,
        terms,
        to_relative(take_rows(tokens.plain_means, origin)),
        to_relative(extremes[:, :2]),
        extremes[:, 2::3] / unit[:, None],
        jnp.maximum(to_relative(lower_bound[:, None]), -1e12),
        (unit * take_rows(timeline.metadata.is_log, origin))[:, None],
        reference[:, None],
        unit[:, None],
    )


def _gather_season(
    encoding: Encoding, origins: _Origins, step: Array, period_index: int
) -> _SeasonalInputs:
    """Read the short (`period_index` 0) or the long season at the target's phase."""
    tokens, components = encoding.tokens, encoding.components
    origin, last = origins.token, origins.value
    period = take_rows(tokens.timeline.metadata[period_index], origin)
    season, smoothed = components.seasons[period_index], take_rows(components.smoothed, origin)
    index, has_phase = origins.find_phase(step, period)
    states = [
        take_rows(array, index) * has_phase[:, None].astype(array.dtype)
        for array in (encoding.hidden, encoding.readout[1 + period_index])
    ]

    cycles = -(-step // period)
    lags = period[:, None] * (cycles[:, None] + np.arange(LAG_COUNTS[period_index]))
    targets, has_targets = origins.get_values((origin + step)[:, None] - lags)
    starts, has_starts = origins.get_values(origin[:, None] - lags)

    # A trailing window that ends half its width after the target's phase is centered on it.
    half_window = take_rows(tokens.half_windows[:, period_index], origin)
    centered_index, has_centered = origins.find_phase(step + half_window, period)
    centered = take_rows(season[:, 2], centered_index)
    current, ahead = take_rows(season, origin), take_rows(season, index)
    ahead = jnp.column_stack([ahead[:, :2], centered, ahead[:, 3]])
    has_season = (has_phase & take_rows(components.has_seasons[period_index], index))[:, None]
    level = take_rows(tokens.levels[:, 4 + period_index], origin)[:, None]
    adjusted_levels = smoothed[:, 4 + 3 * period_index : 7 + 3 * period_index]
    anchors = [
        (targets, has_targets),
        (last[:, None] + targets - starts, has_targets & has_starts),
        (ahead + level * np.array([1, 1, 1, 0], np.float32), has_season),
        (last[:, None] + ahead - current, has_season),
        (adjusted_levels + ahead[:, :1], has_season),
    ]

    terms = [(centered - current[:, 2]) * has_centered, last - starts[:, 0]]
    terms.append(current[:, 0] - current[:, 1])
    for offset in -1, 1:
        neighbor, has_neighbor = origins.find_phase(step + offset, period)
        difference = take_rows(season[:, 0], neighbor) - ahead[:, 0]
        terms.append(difference * (has_season[:, 0] & has_neighbor))

    angle = 2 * np.pi * (step % period) / period
    features = [has_targets, jnp.sin(angle), jnp.cos(angle)]
    features += [jnp.log(jnp.minimum(cycles, MAX_STEP // 4)) / 2, jnp.minimum(step / period, 2)]
    forecast = jnp.where(has_season[:, 0], adjusted_levels[:, 1] + ahead[:, 0], smoothed[:, 1])
    return _SeasonalInputs(states, anchors, terms, features, forecast)


def _extrapolate_waves(tokens: Tokens, origin: Array, step: Array) -> tuple[Array, Array]:
    """Return each wave at the target and at the origin, and its periodogram over the variance."""
    metadata, position = tokens.timeline.metadata, take_rows(tokens.timeline.position, origin)
    frequencies = take_rows(metadata.wave_frequencies, origin)
    moments = take_rows(tokens.wave_moments, origin)
    cosine, sine, variance, mass = jnp.split(moments, np.cumsum([WAVE_COUNT, WAVE_COUNT, 1]), 1)
    evidence = (cosine**2 + sine**2) * mass / (variance + 1e-30) * (frequencies > 0)
    # Undo the gain and the phase shift of (1 - B)(1 - B^short), the filter of the moments' input.
    lags = jnp.ones_like(step), take_rows(metadata.short_period, origin)
    halves = [compute_angles(frequencies, lag) / 2 for lag in lags]
    gain = -4 * jnp.sin(halves[0]) * jnp.sin(halves[1])
    factor = 2 * gain / (gain**2 + 0.02) * evidence / (evidence + 2)
    waves = []
    for time in position + step, position:
        angles = compute_angles(frequencies, time) + halves[0] + halves[1]
        waves.append(factor * (cosine * jnp.cos(angles) + sine * jnp.sin(angles)))
    return jnp.concatenate(waves, 1), evidence


def _encode_steps(step: Array, distance: Array, position: Array) -> list[Array]:
    periods = np.array([2, 3, 4, 6, 12], np.float32)
    return [
        jnp.log(distance) / 1.5 - 1.5,
        2.0 / distance,
        jnp.minimum(distance / 32, 2),
        jnp.minimum(jnp.log(distance / (position + 1.0)), 5) / 2 + 1,
        jnp.exp((1 - distance[:, None]) / np.array([1.5, 4, 10], np.float32)),
        jnp.cos(2 * np.pi * (step[:, None] % 12) / periods) / 2,
    ]
