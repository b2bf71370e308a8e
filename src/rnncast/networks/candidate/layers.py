"""What the pretrained network's parts are built from."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from rnncast.networks.layers.cells import Cell
from rnncast.networks.layers.weights import WeightInitializer


class Dense(eqx.Module):
    weights: Array
    bias: Array

    def __init__(self, inputs: int, outputs: int, init: WeightInitializer, gain: float = 1) -> None:
        self.weights, self.bias = gain * init.glorot(inputs, outputs), init.constant(0, outputs)

    def __call__(self, x: Array) -> Array:
        return x @ self.weights + self.bias


def stepped(cell: Cell, inputs: Array) -> Array:
    """As `unroll_cell`, but each input is read at its step. For narrow ones that takes half
    the time.
    """
    return jax.lax.scan(lambda state, x: cell.step(state, cell.read(x)), cell.initial(), inputs)[1]


def compressed(x: Array) -> Array:
    """Close to x near zero, and growing like a log: an input can be a million noises."""
    return jnp.sign(x) * jnp.log(1 + jnp.abs(x))


def normalised(x: Array) -> Array:
    return x * jax.lax.rsqrt(jnp.mean(x * x, axis=-1, keepdims=True) + 1e-3)
