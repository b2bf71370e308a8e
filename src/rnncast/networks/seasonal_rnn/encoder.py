"""The stack of minimal GRUs, and the Holt-Winters components whose smoothing it controls."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rnncast.networks.seasonal_rnn.batch import Batch
from rnncast.networks.seasonal_rnn.layers import (
    Parameters,
    apply_dense,
    clip_gradient,
    count_blocks,
    normalize_rms,
    prevent_fusion,
)
from rnncast.networks.seasonal_rnn.scans import (
    Lane,
    compute_ewm,
    scan_linear,
    to_lane_order,
    to_time_order,
)
from rnncast.networks.seasonal_rnn.tokens import Tokens, build_tokens

MAX_GATE_OFFSETS = 6, 3.5, 2.5  # per lane: the logit of its slowest channel's initial decay
# Of the four smoothers of each season, four levels, six adjusted levels and six slopes.
DECAY_OFFSETS = [2, 0.5, 2, 2.5] * 2 + [0, 1.5, 3, 5] + [0, 1.5, 3.5] * 2 + [1.5, 4] * 3


class Components(NamedTuple):
    """Holt-Winters components [token, smoother], in standardized values."""

    seasons: list[Array]  # per period: two plain profiles, a window-smoothed one, and phase means
    has_seasons: list[Array]
    smoothed: Array  # four levels, three seasonally adjusted levels per period, and six slopes


class Encoding(NamedTuple):
    """All that the decoder reads of a batch."""

    tokens: Tokens
    hidden: Array  # [token, width]
    readout: list[Array]  # the last recurrence's states along each lane
    components: Components


def apply_min_gru(lanes: tuple[Lane, ...], inputs: Array) -> list[Array]:
    """Return the states of minimal GRUs along each lane, from `inputs` [token, 2 * channel].

    Half of the channels run along time, and a quarter along each period. The update gate is at
    least 1 / rank, so a state starts as a running mean and resets with each series and phase.
    """
    width = inputs.shape[1] // 2
    decays, candidates = [], []
    for lane, lane_inputs, max_offset in zip(
        lanes, jnp.split(inputs, [width, 3 * width // 2], 1), MAX_GATE_OFFSETS
    ):
        candidate, gate = jnp.split(to_lane_order(lane, lane_inputs).astype(jnp.float32), 2, 1)
        gate += np.linspace(-1, max_offset, gate.shape[1], dtype=np.float32)
        decays.append(jax.nn.sigmoid(gate) * (1 - 1 / lane.rank))
        candidates.append(candidate)
    decay = jnp.concatenate(decays, 1)
    states = scan_linear(decay, (1 - decay) * jnp.concatenate(candidates, 1)).astype(inputs.dtype)
    return list(map(to_time_order, lanes, jnp.split(states, [width // 2, 3 * width // 4], 1)))


def encode_batch(parameters: Parameters, batch: Batch, dtype: Any = jnp.float32) -> Encoding:
    """Run the encoder on every token. Dense layers compute in `dtype`, and all else in 32 bits."""
    tokens = build_tokens(batch)
    lanes = tokens.timeline.lanes
    embedded = apply_dense(parameters, "embedding", tokens.features.astype(dtype))
    value, gate = jnp.split(embedded, 2, 1)
    hidden = value * (1 + gate / 2)
    for block in range(count_blocks(parameters, "encoder")):
        name = f"encoder.{block}"
        projected = apply_dense(parameters, f"{name}.recurrence_input", normalize_rms(hidden))
        inputs, gate = jnp.split(projected, [2 * hidden.shape[1]], 1)
        states = jnp.concatenate(apply_min_gru(lanes, inputs), 1)
        hidden += apply_dense(parameters, f"{name}.recurrence_output", states * jax.nn.silu(gate))
        expanded = apply_dense(parameters, f"{name}.mlp_input", normalize_rms(hidden))
        hidden += apply_dense(parameters, f"{name}.mlp_output", jax.nn.silu(expanded))
    hidden = prevent_fusion(normalize_rms(hidden))
    readout = apply_min_gru(lanes, apply_dense(parameters, "encoder.readout", hidden))
    return Encoding(tokens, hidden, readout, _compute_components(parameters, tokens, hidden))


def _compute_components(parameters: Parameters, tokens: Tokens, hidden: Array) -> Components:
    """Smooth the values themselves, with weights and decays that `hidden` sets at each token."""
    values, lanes = tokens.timeline.values, tokens.timeline.lanes
    is_observed = tokens.timeline.is_observed[:, None]
    gates = clip_gradient(apply_dense(parameters, "smoother_gates", hidden, jnp.float32), 200)
    weight_logits, decay_logits = jnp.split(gates, 2, 1)
    weights = jnp.exp(7 * jnp.tanh(weight_logits / 7)) * is_observed
    decay = 0.003 + 0.997 * jax.nn.sigmoid(decay_logits + np.array(DECAY_OFFSETS, np.float32))
    decay = jnp.where(is_observed, decay, 1)

    seasons, has_seasons = [], []
    for index, lane in enumerate(lanes[1:]):
        level, columns = tokens.levels[:, 4 + index], slice(4 * index, 4 * index + 4)
        detrended, window = values - level, tokens.window_means[:, index] - level
        inputs = jnp.column_stack([detrended, detrended, window, values])
        season, mass = compute_ewm(lane, inputs, weights[:, columns], decay[:, columns])
        seasons.append(season)
        has_seasons.append(mass[:, 0] > 1e-6)

    adjusted = [values - season[:, 0] for season in seasons for _ in range(3)]
    inputs = jnp.column_stack([*[values] * 4, *adjusted, jnp.repeat(tokens.slopes, 2, 1)])
    mask = jnp.pad(jnp.repeat(tokens.has_slopes, 2, 1), ((0, 0), (10, 0)), constant_values=True)
    smoothed, _ = compute_ewm(
        lanes[0], inputs, weights[:, 8:] * mask, jnp.where(mask, decay[:, 8:], 1)
    )
    return prevent_fusion(Components(seasons, has_seasons, smoothed))
