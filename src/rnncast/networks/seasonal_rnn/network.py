"""The network's outputs and its loss."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rnncast.data.forecast import QUANTILE_GRID
from rnncast.networks.seasonal_rnn.decoder import MEDIAN_INDEX, decode_states, predict_quantiles
from rnncast.networks.seasonal_rnn.layers import Parameters
from rnncast.networks.seasonal_rnn.mean import (
    from_linear_distance,
    predict_mean,
    to_linear_distance,
)
from rnncast.networks.seasonal_rnn.queries import Queries

PROBABILITIES = np.array(QUANTILE_GRID, np.float32)
MEAN_LOSS_WEIGHT = 0.05
MAX_MEAN_ERROR = 60  # in standard deviations; beyond it the mean's loss is linear


def predict_outputs(parameters: Parameters, queries: Queries) -> Array:
    """Return [query, column] in standardized values: the quantiles, then the mean."""
    state = decode_states(parameters, queries)
    quantiles = predict_quantiles(parameters, queries, state)
    mean = predict_mean(parameters, queries, state, quantiles)
    relative_mean = mean.median + from_linear_distance(mean.offset, queries.log_unit)
    return queries.reference + queries.unit * jnp.concatenate([quantiles, relative_mean], 1)


def to_relative_targets(queries: Queries, targets: Array) -> Array:
    """Return standardized `targets` [query] as relative values [query, 1]; 0 for NaN."""
    return jnp.nan_to_num((targets[:, None] - queries.reference) / queries.unit)


def compute_quantile_loss(
    queries: Queries, quantiles: Array, targets: Array
) -> tuple[Array, Array]:
    """Return two losses [query] of relative `targets`: one to minimize, and one to report.

    The first is the pinball loss over the forecast's own width, so that every query counts alike.
    The second is the log of the pinball loss over the deciles.
    """
    # Forecasts are clipped at the bound. A small slope lets a quantile below it come back.
    quantiles += 0.9 * jax.nn.relu(queries.lower_bound - quantiles)
    errors, median = targets - quantiles, quantiles[:, MEDIAN_INDEX, None]
    pinball = jnp.maximum(PROBABILITIES * errors, (PROBABILITIES - 1) * errors)
    spread = jnp.abs(quantiles - median)
    width = spread[:, 2:3] + spread[:, -3:-2] + 0.3 + 0.02 * jnp.abs(median)
    loss = 10 * jnp.mean(pinball / jax.lax.stop_gradient(width + spread / 2), 1)
    return loss, jnp.log(jnp.mean(pinball[:, 3:-3], 1) + 0.02)


def compute_loss(parameters: Parameters, queries: Queries, targets: Array) -> tuple[Array, Array]:
    """Return the total loss and the mean log score over the `targets` that are not NaN."""
    is_valid, targets = ~jnp.isnan(targets), to_relative_targets(queries, targets)
    state = decode_states(parameters, queries)
    quantiles = predict_quantiles(parameters, queries, state)
    loss, log_score = compute_quantile_loss(queries, quantiles, targets)
    mean = predict_mean(parameters, queries, state, quantiles)
    distance = to_linear_distance(jnp.minimum(targets - mean.median, mean.cap), queries.log_unit)
    error = ((distance - mean.offset) / mean.std)[:, 0]
    clipped_error = jax.lax.stop_gradient(jnp.clip(error, -MAX_MEAN_ERROR, MAX_MEAN_ERROR))
    loss += MEAN_LOSS_WEIGHT * error * clipped_error
    log_score = jnp.sum(jnp.where(is_valid, log_score, 0)) / jnp.maximum(is_valid.sum(), 1)
    return jnp.mean(jnp.where(is_valid, loss, 0)), log_score
