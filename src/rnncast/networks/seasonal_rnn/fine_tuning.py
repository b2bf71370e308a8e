"""Fine-tunes the decoder on a user's table. One pass of the encoder serves all origins."""

from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints, Ragged
from rnncast.networks.layers.weights import flatten_weights, unflatten_weights
from rnncast.networks.seasonal_rnn.contexts import Contexts, Histories, build_contexts
from rnncast.networks.seasonal_rnn.decoder import decode_states, predict_quantiles
from rnncast.networks.seasonal_rnn.forecasting import get_histories
from rnncast.networks.seasonal_rnn.inference import iterate_queries
from rnncast.networks.seasonal_rnn.layers import Parameters
from rnncast.networks.seasonal_rnn.network import compute_quantile_loss, to_relative_targets
from rnncast.networks.seasonal_rnn.queries import Queries
from rnncast.networks.settings import Training
from rnncast.networks.training.loop import TrainingState, train_networks

TUNED_LAYERS = "decoder.", "head."
TOKENS_PER_EXAMPLE = 4  # bounds the encoder's work by the decoder's
MIN_HISTORY_FRACTION = 0.15  # of a context, that precedes its first origin


class Examples(NamedTuple):
    queries: Queries
    targets: Floats  # standardized; NaN where the value is missing


class DecoderObjective(NamedTuple):
    """The quantile loss as a function of the decoder's parameters. It is `Trainable`."""

    shapes: tuple[tuple[str, tuple[int, ...]], ...]

    @property
    def is_built_in(self) -> bool:
        return True

    def build(self) -> dict[str, Floats]:
        return {name: np.zeros(shape, np.float32) for name, shape in self.shapes}

    def compute_outputs(self, network: Parameters, batch: Examples) -> Array:
        return predict_quantiles(network, batch.queries, decode_states(network, batch.queries))

    def compute_loss(self, network: Parameters, batch: Examples, loss: str) -> Array:
        targets = to_relative_targets(batch.queries, jnp.asarray(batch.targets))
        losses, _ = compute_quantile_loss(
            batch.queries, self.compute_outputs(network, batch), targets
        )
        return jnp.mean(jnp.where(jnp.isnan(batch.targets), 0, losses))


@dataclass(eq=False)
class ExampleBatches:
    """Goes through `examples`, which are in random order, one batch at a time."""

    training: Training
    examples: Examples
    drawn_count: int = 0

    def sample_batch(self, rng: np.random.Generator) -> Examples:
        rows = (self.drawn_count + np.arange(self.training.batch)) % len(self.examples.targets)
        self.drawn_count += self.training.batch
        return jax.tree.map(itemgetter(rows), self.examples)


def fine_tune_decoder(
    parameters: Parameters, panel: Panel, horizon: int, training: Training, seed: tuple[int, ...]
) -> tuple[dict[str, Floats], list[float]]:
    """Return the tuned parameters by name, and the training loss between checks."""
    rng, histories = np.random.default_rng(seed), get_histories(panel)
    example_count = training.steps * training.batch
    contexts = _sample_contexts(rng, histories, TOKENS_PER_EXAMPLE * example_count)
    examples = _sample_examples(rng, parameters, contexts, horizon, example_count)
    tuned = {name: array for name, array in parameters.items() if name.startswith(TUNED_LAYERS)}
    objective = DecoderObjective(tuple((name, tuned[name].shape) for name in sorted(tuned)))
    learner = TrainingState(
        objective, flatten_weights(tuned), ExampleBatches(training, examples), seed
    )
    [(weights, curve)] = train_networks([learner])
    return unflatten_weights(weights, objective.build()), curve


def _sample_contexts(rng: np.random.Generator, histories: Histories, token_count: int) -> Contexts:
    """Return contexts of about `token_count` tokens: each series' latest, then earlier ones."""
    lengths, max_length = histories.ragged.lengths, histories.max_context_length
    pieces = Ragged(np.maximum(lengths // max_length, 1))
    series = pieces.repeat_per_series(np.arange(len(lengths)))
    stops = lengths[series] - pieces.step_indices * max_length
    order = np.argsort(pieces.step_indices + rng.random(len(series)))
    sizes = np.minimum(stops, max_length)[order]
    selected = order[np.cumsum(sizes) - sizes < token_count]
    selected = selected[np.lexsort((stops[selected], series[selected]))]
    return build_contexts(histories, Origins(series[selected], stops[selected]))


def _sample_examples(
    rng: np.random.Generator, parameters: Parameters, contexts: Contexts, horizon: int, count: int
) -> Examples:
    """Return `count` examples in random order, whose origins are more often late than early."""
    values, ragged = contexts.series.values, contexts.series.ragged
    weights = np.sqrt(ragged.lengths - 1) + 1e-9
    indices = rng.choice(len(weights), count, p=weights / weights.sum())
    last: Ints = ragged.lengths[indices] - 1
    remaining = 1 + ((1 - MIN_HISTORY_FRACTION) * last * rng.random(count) ** 1.5).astype(int)
    positions = np.maximum(last - remaining, 0)
    steps = 1 + (np.minimum(horizon, remaining) * rng.random(count)).astype(int)
    tokens = ragged.offsets[indices] + positions
    is_valid = ~np.isnan(values[tokens]) & (last > 0)
    targets = np.where(is_valid, values.take(tokens + steps, mode="clip"), np.float32(np.nan))

    sampled = Contexts(contexts.series, indices, positions, np.zeros(count, int))
    blocks = list(iterate_queries(parameters, sampled, steps[:, None]))
    rows = np.argsort(np.concatenate([block.indices for block in blocks]))

    def join_blocks(*arrays: Array) -> Floats:
        used = [np.asarray(array)[: len(block.indices)] for array, block in zip(arrays, blocks)]
        return np.concatenate(used)[rows]

    return Examples(jax.tree.map(join_blocks, *(block.queries for block in blocks)), targets)
