"""One training step: Muon updates the hidden layers, and Adam the rest."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from pretraining.examples import Examples, sample_examples
from pretraining.shards import TOKENS_PER_ROW, Row
from rnncast.networks.seasonal_rnn.encoder import encode_batch
from rnncast.networks.seasonal_rnn.layers import Parameters
from rnncast.networks.seasonal_rnn.network import compute_loss
from rnncast.networks.seasonal_rnn.queries import gather_queries

WEIGHT_DECAY = 0.05
WARMUP_STEPS, DECAY_FRACTION = 200, 0.7


class TrainingState(NamedTuple):
    parameters: Parameters
    optimizer_state: Any


def _get_optimizer_name(name: str) -> str:
    if name.startswith("mean."):
        return "mean"
    is_hidden = name.startswith(("encoder.", "decoder.")) and name.endswith(".weight")
    return "hidden" if is_hidden else "other"


def build_optimizer() -> optax.GradientTransformation:
    """Return the optimizer at a learning rate of 1.

    Both methods ignore the gradient's scale, so the low clipping norm only makes every step count
    alike. A gradient that is not finite counts as zero.
    """
    clip = optax.chain(optax.clip_by_global_norm(1e-3), optax.zero_nans())
    adam = optax.chain(clip, optax.adam(0.5, b2=0.99, eps=1e-12))
    muon = optax.contrib.muon(1.0, eps=1e-12, weight_decay=WEIGHT_DECAY, consistent_rms=0.2)
    return optax.multi_transform(
        {"hidden": optax.chain(clip, muon), "other": adam, "mean": adam},
        lambda parameters: {name: _get_optimizer_name(name) for name in parameters},
    )


def get_learning_rate(step: int, step_count: int, peak: float) -> float:
    """Warm up, stay at `peak`, and fall linearly to zero over the last DECAY_FRACTION."""
    return peak * min((step + 1) / WARMUP_STEPS, 1, (1 - step / step_count) / DECAY_FRACTION)


def join_rows(rows: list[Row]) -> Row:
    joined = jax.tree.map(lambda *arrays: np.concatenate(arrays), *rows)
    offsets = [row.batch.offsets + index * TOKENS_PER_ROW for index, row in enumerate(rows)]
    return joined._replace(batch=joined.batch._replace(offsets=np.concatenate(offsets)))


def compute_batch_loss(parameters: Parameters, examples: Examples) -> tuple[Array, Array]:
    dtype = jnp.float32 if jax.default_backend() == "cpu" else jnp.bfloat16
    encoding = encode_batch(parameters, examples.batch, dtype)
    queries = gather_queries(encoding, examples.origins, examples.steps)
    return compute_loss(parameters, queries, examples.targets)


@partial(jax.jit, donate_argnums=0)
def train_step(
    state: TrainingState, row: Row, step: int, learning_rate: float
) -> tuple[TrainingState, Array]:
    """Return the next state; and the log score and the gradient's norm."""
    examples = sample_examples(jax.random.key(step), row)
    differentiate = jax.grad(compute_batch_loss, has_aux=True)
    gradients, log_score = differentiate(state.parameters, examples)
    updates, optimizer_state = build_optimizer().update(
        gradients, state.optimizer_state, state.parameters
    )
    parameters = jax.tree.map(
        lambda value, update: value + learning_rate * update, state.parameters, updates
    )
    norm = jnp.sqrt(sum(jnp.sum(gradient**2) for gradient in gradients.values()))
    return TrainingState(parameters, optimizer_state), jnp.stack([log_score, norm])
