"""The least-squares step of ANCFIS's hybrid learning."""

from typing import Any

import equinox as eqx
import numpy as np

from rnncast.networks.layers.build import NetworkSpec
from rnncast.networks.layers.weights import flatten_weights, unflatten_weights
from rnncast.networks.training import programs
from rnncast.networks.training.batches import BatchSampler

BATCH_COUNT = 16
RIDGE_PENALTY = 1e-3  # the rules' columns are nearly collinear


def solve_consequents(
    spec: NetworkSpec, weights: Any, sampler: BatchSampler, rng: np.random.Generator
) -> Any:
    """Return `weights` with the consequents refitted by ridge regression, the fuzzy sets fixed."""
    network: Any = unflatten_weights(np.asarray(weights), spec.build())
    column_count = len(network.consequents)
    gram, cross = np.zeros((column_count, column_count)), np.zeros(network.consequents.shape)
    for _ in range(BATCH_COUNT):
        batch = sampler.sample_batch(rng)
        is_complete = (batch.weight > 0).all(axis=-1)
        design = np.asarray(programs.build_design_matrix(spec, weights, batch), float)[is_complete]
        gram += design.T @ design
        cross += design.T @ batch.target[is_complete]
    penalty = RIDGE_PENALTY * np.trace(gram) / column_count + 1e-9
    solution = np.linalg.solve(gram + penalty * np.eye(column_count), cross)
    return flatten_weights(eqx.tree_at(lambda model: model.consequents, network, solution))
