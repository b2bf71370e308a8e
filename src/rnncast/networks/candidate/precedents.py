"""The part of the pretrained network that picks earlier cycles to go by: the days like today."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from rnncast.networks.candidate.cycles import CYCLES, FEATURES, OFFSETS
from rnncast.networks.candidate.layers import Dense, compressed, stepped
from rnncast.networks.layers.cells import LSTM
from rnncast.networks.layers.weights import WeightInitializer

SIZE, PICKS = 32, 4
CANDIDATES = PICKS * (1 + OFFSETS)


class Precedents(eqx.Module):
    """An LSTM steps from cycle to cycle. Each pick is a weighting of the cycles."""

    cell: LSTM
    from_cycle: Dense
    from_context: Dense
    scores: Dense

    def __init__(self, context: int, init: WeightInitializer) -> None:
        self.cell = LSTM(FEATURES, SIZE, init, peepholes=False)
        self.from_cycle = Dense(SIZE + FEATURES, SIZE, init)
        self.from_context = Dense(context, SIZE, init)
        self.scores = Dense(SIZE, PICKS, init)

    def read(self, cycles: Array) -> Array:
        return stepped(self.cell, compressed(cycles))

    def __call__(
        self, cycles: Array, read: Array, context: Array, followed: Array
    ) -> tuple[Array, Array]:
        """Candidates [step, CANDIDATES], and how far each pick's cycles differ, [step, PICKS].

        A pick gives what followed its cycles, as it was and moved by each of their offsets.
        """
        own = self.from_cycle(jnp.concatenate([read, compressed(cycles)], axis=1))
        scores = self.scores(jax.nn.relu(own + self.from_context(context)))
        weights, offsets = jnp.exp(8 * jnp.tanh(scores / 4)), cycles[:, :OFFSETS]

        present = ~jnp.isnan(followed)
        followed, totals = jnp.where(present, followed, 0), present @ weights + 1e-9
        plain = followed @ weights / totals
        moves = present @ (offsets[:, :, None] * weights[:, None]).reshape(CYCLES, -1)
        moved = jnp.tile(plain, OFFSETS) + moves / jnp.tile(totals, OFFSETS)
        middle = moved[:, :PICKS].mean(axis=1, keepdims=True)
        scatter = present * jnp.abs(followed + offsets[:, 0] - middle) @ weights / totals
        return jnp.concatenate([plain, moved], axis=1), jnp.log(scatter + 0.1)
