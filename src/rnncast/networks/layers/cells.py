"""The cell interface, and the real-valued cells of the two papers."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jax.nn import sigmoid

from rnncast.networks.layers.weights import WeightInitializer

State = Any  # an array or a tuple of arrays


class Cell(eqx.Module):
    """One recurrent layer, for one sequence. Built as `Cell(inputs, size, init)`."""

    @abstractmethod
    def initial(self) -> State:
        """Return the state before the first step."""

    @abstractmethod
    def read(self, x: Array) -> Array:
        """Return the state-independent projection of input `x`. It is vectorized over steps."""

    @abstractmethod
    def step(self, state: State, read: Array) -> tuple[State, Array]:
        """Return the next state and the output, given `state` and the result of `read`."""


def unroll_cell(cell: Cell, inputs: Array) -> Array:
    """Return the outputs [step, size] of `cell` on `inputs` [step, input]."""
    projections = jax.vmap(cell.read)(inputs)
    # A lambda, because scan hashes its function, and a bound method's hash includes the weights.
    return jax.lax.scan(lambda state, read: cell.step(state, read), cell.initial(), projections)[1]


class Elman(Cell):
    input: Array
    recurrent: Array
    bias: Array

    def __init__(self, inputs: int, size: int, init: WeightInitializer) -> None:
        # The paper's code never passes `initial_spread` to this cell.
        weights = init.glorot(inputs + size, size)
        self.input, self.recurrent = weights[:inputs], weights[inputs:]
        self.bias = init.constant(0, size)

    def initial(self) -> State:
        return jnp.zeros(len(self.recurrent))

    def read(self, x: Array) -> Array:
        return x @ self.input + self.bias

    def step(self, state: State, read: Array) -> tuple[State, Array]:
        h = jnp.tanh(read + state @ self.recurrent)
        return h, h


class GRU(Cell):
    """TensorFlow's GRU variant: the reset gate is applied before the candidate's matrix."""

    input: Array  # columns: reset, update, candidate
    gates: Array
    candidate: Array
    bias: Array

    def __init__(self, inputs: int, size: int, init: WeightInitializer) -> None:
        self.input = init.matrix(inputs, 3 * size)
        self.gates, self.candidate = init.matrix(size, 2 * size), init.matrix(size, size)
        self.bias = init.constant([1] * 2 * size + [0] * size, 3 * size)

    def initial(self) -> State:
        return jnp.zeros(len(self.candidate))

    def read(self, x: Array) -> Array:
        return x @ self.input + self.bias

    def step(self, state: State, read: Array) -> tuple[State, Array]:
        gate_inputs, candidate_inputs = jnp.split(read, [2 * len(state)])
        reset, update = jnp.split(sigmoid(gate_inputs + state @ self.gates), 2)
        candidate = jnp.tanh(candidate_inputs + (reset * state) @ self.candidate)
        h = update * state + (1 - update) * candidate
        return h, h


class LSTM(Cell):
    """An LSTM with diagonal peephole connections, unless `peepholes` is False."""

    input: Array  # columns: input, forget, candidate, output
    recurrent: Array
    bias: Array
    peepholes: Array | None  # rows: input, forget, output

    def __init__(
        self, inputs: int, size: int, init: WeightInitializer, peepholes: bool = True
    ) -> None:
        self.input, self.recurrent = init.matrix(inputs, 4 * size), init.matrix(size, 4 * size)
        self.bias = init.constant(0, 4 * size)
        self.peepholes = init.matrix(3, size) if peepholes else None

    def initial(self) -> State:
        return jnp.zeros(len(self.recurrent)), jnp.zeros(len(self.recurrent))

    def read(self, x: Array) -> Array:
        return x @ self.input + self.bias

    def step(self, state: State, read: Array) -> tuple[State, Array]:
        return compute_lstm_step(
            read + state[0] @ self.recurrent, state[1], self.peepholes, jnp.tanh
        )


def compute_lstm_step(
    preactivations: Array, c: Array, peepholes: Array | None, activation: Callable[[Array], Array]
) -> tuple[State, Array]:
    """Return ((h, c), h) from the gates' `preactivations` [4 * size] and the cell state `c`."""
    i, f, g, o = jnp.split(preactivations, 4)
    if peepholes is not None:
        i, f = i + peepholes[0] * c, f + peepholes[1] * c
    # The forget bias of 1 is a constant, so that the L2 penalty does not shrink it.
    c = sigmoid(f + 1) * c + sigmoid(i) * activation(g)
    if peepholes is not None:
        o = o + peepholes[2] * c
    h = sigmoid(o) * jnp.tanh(c)
    return (h, c), h
