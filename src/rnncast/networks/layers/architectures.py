"""Architectures, which map one sequence to its forecasts [K, horizon]."""

from abc import abstractmethod

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from rnncast.networks.layers.cells import Cell, State, unroll_cell
from rnncast.networks.layers.example import SequenceExample
from rnncast.networks.layers.heads import Head, ResidualHead, compress_tails


class Architecture(eqx.Module):
    @abstractmethod
    def __call__(self, example: SequenceExample) -> Array: ...


class DirectMultiStep(Architecture):
    """Recurrent layers and a head that outputs the whole horizon (the MIMO strategy).

    The paper's Stacked and S2SD networks differ only in the steps at which the loss is taken.
    """

    layers: tuple[Cell, ...]
    head: Head

    def __call__(self, example: SequenceExample) -> Array:
        # Inputs divided by a local scale have heavy tails, which would saturate the gates.
        h = (
            compress_tails(example.inputs)
            if isinstance(self.head, ResidualHead)
            else example.inputs
        )
        for layer in self.layers:
            h = unroll_cell(layer, h)
        h = example.select_forecast_steps(h)
        if example.dropout_mask is not None:
            h = h * example.dropout_mask
        return jax.vmap(self.head)(
            h,
            example.select_forecast_steps(example.inputs),
            example.seasonal_candidates,
            example.known,
        )


class EncoderDecoder(Architecture):
    """Sequence to sequence: an autoregressive decoder starts from the encoder's final states.

    Its inputs are the targets in training (teacher forcing), and its previous outputs otherwise.
    """

    encoder: tuple[Cell, ...]
    decoder: tuple[Cell, ...]
    head: Head
    window: int = eqx.field(static=True)

    def __call__(self, example: SequenceExample) -> Array:
        (last_step,) = example.forecast_steps
        states, h = [], example.inputs
        for layer in self.encoder:
            state, h = _unroll_until(layer, h, last_step)
            states.append(state)

        def decode_step(carry: State, teacher: State) -> tuple[State, Array]:
            states, h = carry
            next_states = []
            for layer, state in zip(self.decoder, states):
                state, h = layer.step(state, layer.read(h))
                next_states.append(state)
            h = h if example.dropout_mask is None else h * example.dropout_mask[0]
            output = self.head(h, h, h, h)
            next_input = (
                output if teacher is None else jnp.where(teacher[1] > 0, teacher[0], output)
            )
            return (next_states, next_input), output

        teacher = None if example.target is None else (example.target[0], example.weight[0])
        first_input = example.inputs[last_step, self.window - 1 : self.window]
        return jax.lax.scan(
            decode_step,
            (states, first_input),
            teacher,
            length=example.seasonal_candidates.shape[-1],
        )[1].T


def _unroll_until(cell: Cell, inputs: Array, last_step: Array) -> tuple[State, Array]:
    """Return the state after `last_step`, unaffected by later padding, and all outputs."""

    def step_or_hold(state: State, item: tuple[Array, Array]) -> tuple[State, Array]:
        t, read = item
        next_state, output = cell.step(state, read)
        return jax.tree.map(lambda a, b: jnp.where(t <= last_step, a, b), next_state, state), output

    return jax.lax.scan(
        step_or_hold, cell.initial(), (jnp.arange(len(inputs)), jax.vmap(cell.read)(inputs))
    )
