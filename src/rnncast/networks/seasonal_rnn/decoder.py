"""Maps each query to ordered quantiles. All values are relative, as in `Queries`."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rnncast.data.forecast import QUANTILE_GRID, compute_log_odds
from rnncast.networks.seasonal_rnn.layers import (
    HEAD_SIZES,
    Parameters,
    apply_dense,
    clip_gradient,
    count_blocks,
    normalize_rms,
    prevent_fusion,
)
from rnncast.networks.seasonal_rnn.queries import Queries

MEDIAN_INDEX = QUANTILE_GRID.index(0.5)
LOGISTIC_GAPS = np.diff(compute_log_odds(QUANTILE_GRID)).astype(np.float32)
# [gap, quantile]: sums the gaps between the median and each quantile, negative below the median.
_GAPS = np.arange(len(QUANTILE_GRID) - 1)[:, None]
OUTWARD_SUMS = (np.arange(len(QUANTILE_GRID)) > _GAPS).astype(np.float32) - (_GAPS < MEDIAN_INDEX)


def decode_states(parameters: Parameters, queries: Queries) -> Array:
    """Return the decoder's last hidden state [query, decoder_width]."""
    state = apply_dense(parameters, "decoder.input", queries.inputs)
    for block in range(count_blocks(parameters, "decoder")):
        expanded = apply_dense(parameters, f"decoder.{block}.input", normalize_rms(state))
        value, gate = jnp.split(expanded, 2, 1)
        state += apply_dense(parameters, f"decoder.{block}.output", value * jax.nn.silu(gate))
    return normalize_rms(state)


def predict_quantiles(parameters: Parameters, queries: Queries, state: Array) -> Array:
    """Return quantiles [query, probability] on QUANTILE_GRID, not clipped at the lower bound."""
    outputs = prevent_fusion(clip_gradient(apply_dense(parameters, "head", state, jnp.float32), 20))
    logits, anchor_weights, term_weights, limits, tail_limits, bias, log_scale, log_gaps = (
        jnp.split(outputs, np.cumsum(HEAD_SIZES)[:-1], 1)
    )
    anchors, masks = queries.anchors, queries.has_anchors
    center = _sum_columns(jax.nn.softmax(jnp.where(masks, logits, -1e4)) * anchors)
    corrections = anchor_weights * masks * _clip_softly(anchors - center, limits[:, :1])
    additions = term_weights * _clip_softly(queries.terms, limits[:, 1:])
    scale = jnp.exp(jnp.clip(log_scale / 2, -9, 10))
    median = center + _sum_columns(corrections) / 40 + _sum_columns(additions) / 12
    median, scale = prevent_fusion((median + scale * bias / 4, scale))
    gaps = jnp.exp(jnp.clip(log_gaps / 2, -9, 8)) * LOGISTIC_GAPS
    offsets = scale * jnp.dot(gaps, OUTWARD_SUMS, precision="highest")

    # Beyond the history's extremes the tails grow logarithmically, with a learnt curvature. In logs
    # the upper curvature is at least `log_unit`, so that tail is at most linear in the values.
    curvature = jnp.exp(-jnp.clip(tail_limits + 3, -6, 12)) / scale
    headroom, legroom = jnp.split(
        jax.nn.relu((queries.extremes - median) * np.array([1, -1])), 2, 1
    )
    upper = _bend_tail(offsets[:, MEDIAN_INDEX:], headroom, curvature[:, :1] + queries.log_unit)
    lower = _bend_tail(-offsets[:, :MEDIAN_INDEX], legroom, curvature[:, 1:])
    return prevent_fusion(median + jnp.concatenate([-lower, upper], 1))


def _sum_columns(values: Array) -> Array:
    return jnp.sum(values, 1, keepdims=True)


def _clip_softly(values: Array, log_limit: Array) -> Array:
    return values * jax.lax.rsqrt(1 + (values * jnp.exp(-jnp.clip(log_limit + 2, -4, 12))) ** 2)


def _bend_tail(distances: Array, knee: Array, curvature: Array) -> Array:
    """Return `distances` as they are up to `knee`, and compressed logarithmically beyond it."""
    excess = jax.nn.relu(distances - knee)
    return jnp.minimum(distances, knee) + jnp.log1p(curvature * excess) / curvature
