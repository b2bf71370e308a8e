"""Runs the network on batches of one fixed shape, so that two programs serve every table."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jax import Array

from rnncast.data.forecast import QUANTILE_GRID
from rnncast.data.origins import Origins
from rnncast.data.ragged import Floats, Ints
from rnncast.networks.seasonal_rnn.batch import Batch, split_into_batches
from rnncast.networks.seasonal_rnn.contexts import (
    SERIES_PER_BATCH,
    TOKENS_PER_BATCH,
    Contexts,
    Histories,
    build_contexts,
)
from rnncast.networks.seasonal_rnn.encoder import Encoding, encode_batch
from rnncast.networks.seasonal_rnn.layers import Parameters
from rnncast.networks.seasonal_rnn.network import predict_outputs
from rnncast.networks.seasonal_rnn.queries import Queries, gather_queries
from rnncast.networks.training.device import jit_cached
from rnncast.runtime import parallel

QUERIES_PER_CALL = 512
OUTPUT_COUNT = len(QUANTILE_GRID) + 1


@jit_cached()
def run_encoder(parameters: Parameters, batch: Batch) -> Encoding:
    return encode_batch(parameters, batch)


@jit_cached()
def run_gather(encoding: Encoding, origin: Array, step: Array) -> Queries:
    return gather_queries(encoding, origin, step)


@jit_cached()
def run_decoder(parameters: Parameters, queries: Queries) -> Array:
    return predict_outputs(parameters, queries)


class QueryBlock(NamedTuple):
    """QUERIES_PER_CALL queries, of which those past `len(indices)` are repeats."""

    queries: Queries
    indices: Ints  # of each one, into the flattened `steps`


def iterate_queries(
    parameters: Parameters, contexts: Contexts, steps: Ints
) -> Iterator[QueryBlock]:
    """Yield the decoder's inputs for `steps` [origin, any], which count from 1."""
    order = np.argsort(contexts.context_indices, kind="stable")
    sorted_indices, step_count = contexts.context_indices[order], steps.shape[1]
    lengths = contexts.series.ragged.lengths
    for series in split_into_batches(lengths, TOKENS_PER_BATCH, SERIES_PER_BATCH):
        batch = contexts.series.pack_batch(series, TOKENS_PER_BATCH, SERIES_PER_BATCH)
        encoding = run_encoder(parameters, batch)
        rows = order[slice(*np.searchsorted(sorted_indices, [series[0], series[-1] + 1]))]
        tokens = (
            batch.offsets[contexts.context_indices[rows] - series[0]] + contexts.positions[rows]
        )
        all_steps = (steps[rows] + contexts.gaps[rows, None]).ravel()
        columns = np.array([tokens.repeat(step_count), all_steps], np.int32)
        indices = (rows[:, None] * step_count + np.arange(step_count)).ravel()
        for start in range(0, len(indices), QUERIES_PER_CALL):
            origin, step = columns.take(range(start, start + QUERIES_PER_CALL), 1, mode="clip")
            queries = run_gather(encoding, origin, step)
            yield QueryBlock(queries, indices[start : start + QUERIES_PER_CALL])
        parallel.report_progress(0)


def forecast_steps(
    parameters: Parameters, histories: Histories, origins: Origins, steps: Ints
) -> Floats:
    """Return [origin, step, column] at `steps`, from 1: the quantiles, then the mean."""
    contexts = build_contexts(histories, origins)
    all_steps = np.broadcast_to(steps, (len(origins), len(steps)))
    outputs = np.empty((all_steps.size, OUTPUT_COUNT), np.float32)
    for queries, indices in iterate_queries(parameters, contexts, all_steps):
        outputs[indices] = np.asarray(run_decoder(parameters, queries))[: len(indices)]
    values = contexts.series.restore_values(
        outputs.reshape(len(origins), -1), contexts.context_indices
    )
    return values.reshape(len(origins), len(steps), OUTPUT_COUNT)
