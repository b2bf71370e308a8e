"""The head that gives the mean: a convex combination of the quantiles and of plain means.

It estimates a winsorized mean. A value counts in full up to the larger of five standard deviations
above the median and a rise that the series has made twice, so neither a single outlier nor a level
that the series has left can raise it.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rnncast.data.forecast import QUADRATURE_WEIGHTS, QUANTILE_GRID
from rnncast.networks.seasonal_rnn.decoder import MEDIAN_INDEX
from rnncast.networks.seasonal_rnn.layers import (
    PLAIN_MEAN_COUNT,
    Parameters,
    apply_dense,
    compress_range,
    prevent_fusion,
)
from rnncast.networks.seasonal_rnn.queries import Queries

INITIAL_WEIGHTS = np.r_[QUADRATURE_WEIGHTS, [0.02] * PLAIN_MEAN_COUNT].astype(np.float32)
IS_PLAIN_MEAN = np.arange(len(INITIAL_WEIGHTS)) >= len(QUANTILE_GRID)
UPPER_DECILE_INDEX = QUANTILE_GRID.index(0.9)
MAX_LOG_DISTANCE = 12.0


class Mean(NamedTuple):
    """Arrays [query, 1]. `offset` and `std` are on the scale of `to_linear_distance`."""

    median: Array
    cap: Array  # the distance above the median at which values are winsorized
    offset: Array  # from the median to the mean
    std: Array


def to_linear_distance(distance: Array, log_unit: Array) -> Array:
    """Return a relative `distance` from the median on the series' linear scale, with slope 1."""
    linear = jnp.expm1(jnp.minimum(distance * log_unit, MAX_LOG_DISTANCE))
    return jnp.where(log_unit > 0, linear / jnp.maximum(log_unit, 1e-9), distance)


def from_linear_distance(distance: Array, log_unit: Array) -> Array:
    logged = jnp.log1p(jnp.maximum(distance * log_unit, -0.999))
    return jnp.where(log_unit > 0, logged / jnp.maximum(log_unit, 1e-9), distance)


def predict_mean(parameters: Parameters, queries: Queries, state: Array, quantiles: Array) -> Mean:
    """Return each query's mean. Its gradient reaches no layer but the mean's own."""
    queries, state, quantiles = jax.lax.stop_gradient((queries, state, quantiles))
    quantiles = jnp.maximum(quantiles, queries.lower_bound)
    median, upper_decile = (
        quantiles[:, index, None] for index in (MEDIAN_INDEX, UPPER_DECILE_INDEX)
    )
    # Where demand is intermittent, one sale is no outlier.
    is_intermittent = quantiles[:, MEDIAN_INDEX + 2, None] <= queries.lower_bound
    rise = jnp.where(is_intermittent, queries.rises[:, :1], queries.rises[:, 1:])
    cap = jnp.maximum(4 * (upper_decile - median), 1.25 * rise)
    distances = jnp.minimum(jnp.concatenate([quantiles, queries.plain_means], 1) - median, cap)
    candidates = prevent_fusion(to_linear_distance(distances, queries.log_unit))

    variance = jnp.sum(candidates**2 * INITIAL_WEIGHTS * ~IS_PLAIN_MEAN, 1, keepdims=True)
    rate = jnp.abs(candidates[:, -2:-1])
    variance += is_intermittent * rate * to_linear_distance(rise, queries.log_unit) / 4
    std = jnp.sqrt(variance) + 0.05
    features = compress_range(4 * candidates / std)
    extras = [is_intermittent, compress_range(cap / std), compress_range(std)]
    extras.append(compress_range(4 * std * queries.log_unit))
    inputs = jnp.concatenate([state, jnp.column_stack([features, *extras]).astype(state.dtype)], 1)
    hidden = jax.nn.silu(apply_dense(parameters, "mean.input", inputs))
    logits = apply_dense(parameters, "mean.output", hidden, jnp.float32)
    logits += np.log(INITIAL_WEIGHTS) - 2 * jnp.abs(features) * IS_PLAIN_MEAN
    return Mean(median, cap, jnp.sum(jax.nn.softmax(logits) * candidates, 1, keepdims=True), std)
