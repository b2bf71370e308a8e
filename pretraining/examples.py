"""Samples a training step's queries from a row, and corrupts a few of its inputs."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from pretraining.shards import Row
from rnncast.networks.seasonal_rnn.batch import Batch
from rnncast.networks.seasonal_rnn.scans import take_rows

TOKENS_PER_QUERY = 2
FAR_QUERY_PROBABILITY = 0.12
# A data error is in the inputs only, so the network learns neither to follow nor to repeat it.
CORRUPTED_SERIES_PROBABILITY = 0.3
CORRUPTED_ORIGIN_PROBABILITY = 0.04  # of a corrupted series' queries, that start at the error


class Examples(NamedTuple):
    """The arrays are [query]. `targets` is NaN where it or the origin is missing."""

    batch: Batch
    origins: Array
    steps: Array
    targets: Array


def sample_examples(key: Array, row: Row) -> Examples:
    """Return origins that lean toward a series' end, and steps toward the horizon's start."""
    query_key, corruption_key = jax.random.split(key)
    batch, corrupted_positions = _corrupt_inputs(corruption_key, row.batch)
    count, weights = len(batch.values) // TOKENS_PER_QUERY, jnp.cumsum(row.query_weights)
    uniform = jax.random.uniform(query_key, (6, count))
    strata = (jnp.arange(count) + 0.999 * uniform[0]) / count
    series = jnp.searchsorted(weights, strata * weights[-1] * 0.99999)
    length, corrupted = batch.lengths[series], corrupted_positions[series]

    exponent = jnp.where(uniform[1] < FAR_QUERY_PROBABILITY, 4.5, -1.7) * uniform[2]
    max_step = jnp.minimum(2 * row.horizons[series] * jnp.exp(exponent), 0.9 * length)
    steps = (1 + max_step * uniform[3] ** 1.25).astype(jnp.int32).clip(max=length - 1)
    positions = ((length - steps) * 0.99999 * uniform[4] ** 0.7).astype(jnp.int32)
    starts_at_error = (uniform[5] < CORRUPTED_ORIGIN_PROBABILITY) & (corrupted > 0)
    starts_at_error &= corrupted + steps < length
    origins = batch.offsets[series] + jnp.where(starts_at_error, corrupted, positions)
    is_missing = jnp.isnan(take_rows(batch.values, origins))
    targets = jnp.where(is_missing, jnp.nan, take_rows(row.batch.values, origins + steps))
    return Examples(batch, origins, steps, targets)


def _corrupt_inputs(key: Array, batch: Batch) -> tuple[Batch, Array]:
    """Multiply one value of some series by a wrong factor. Return its position [series], or 0."""
    uniform = jax.random.uniform(key, (4, len(batch.lengths)))
    positions = (batch.lengths * 0.999 * uniform[0] ** 0.7).astype(jnp.int32)
    positions *= uniform[1] < CORRUPTED_SERIES_PROBABILITY
    factors = jnp.select(
        [uniform[2] < 0.3, uniform[2] < 0.65], [0, 0.7 * uniform[3]], 2 * 300 ** uniform[3] ** 2
    )
    tokens = jnp.where(positions > 0, batch.offsets + positions, len(batch.values))
    values, zero = jnp.take(batch.values, tokens, mode="clip"), batch.metadata.zero_level
    linear = zero + factors * (values - zero)
    logged = zero + jnp.log1p(factors * jnp.expm1(jnp.clip(values - zero, 0, 60)))
    corrupted = jnp.where(batch.metadata.is_log, logged, linear)
    return batch._replace(
        values=jnp.asarray(batch.values).at[tokens].set(corrupted, mode="drop")
    ), positions
