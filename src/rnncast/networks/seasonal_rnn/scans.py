"""First-order recurrences over packed series, along time or from one period to the next."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

CHUNK_LENGTH = 8


class Semiring(NamedTuple):
    """The operations of h[t] = add(multiply(decay[t], h[t - 1]), inputs[t])."""

    add: Callable[[Array, Array], Array]
    multiply: Callable[[Array, Array], Array]
    zero: float


LINEAR = Semiring(jnp.add, jnp.multiply, 0.0)
MAX_PLUS = Semiring(jnp.maximum, jnp.add, -jnp.inf)


class Lane(NamedTuple):
    """The token order of one recurrence. `order` and `inverse` are None for time order."""

    order: Array | None
    inverse: Array | None
    rank: Array  # [token, 1], in lane order: 1 for the first token of a series and phase


def scan_sequentially(semiring: Semiring, decay: Array, inputs: Array, reverse: bool) -> Array:
    """Return the states [token, channel], one token at a time, which is fastest on a CPU."""

    def update_state(state: Array, token: tuple[Array, Array]) -> tuple[Array, Array]:
        state = semiring.add(semiring.multiply(token[0], state), token[1])
        return state, state

    initial = jnp.full_like(inputs[0], semiring.zero)
    return jax.lax.scan(update_state, initial, (decay, inputs), reverse=reverse)[1]


def scan_in_chunks(semiring: Semiring, decay: Array, inputs: Array, reverse: bool) -> Array:
    """Return the same states by recursion over chunks. The token count must be a power of two."""
    add, multiply, zero = semiring
    length = min(CHUNK_LENGTH, len(decay))
    decay, inputs = (array.reshape(-1, length, array.shape[-1]) for array in (decay, inputs))
    indices = list(range(length))[:: -1 if reverse else 1]
    state = jnp.full_like(inputs[:, 0], zero)
    if len(decay) > 1:
        total_decay, total = decay[:, indices[0]], inputs[:, indices[0]]
        for index in indices[1:]:
            total_decay = multiply(total_decay, decay[:, index])
            total = add(multiply(total, decay[:, index]), inputs[:, index])
        state = _shift_rows(scan_in_chunks(semiring, total_decay, total, reverse), reverse, zero)
    states = [state] * length
    for index in indices:
        states[index] = state = add(multiply(state, decay[:, index]), inputs[:, index])
    return jnp.stack(states, 1).reshape(-1, inputs.shape[-1])


def _shift_rows(array: Array, reverse: bool, fill: float = 0) -> Array:
    """Return each row's predecessor, or with `reverse` its successor."""
    kept, padding = (array[1:], (0, 1)) if reverse else (array[:-1], (1, 0))
    return jnp.pad(kept, (padding, (0, 0)), constant_values=fill)


def _scan(semiring: Semiring, decay: Array, inputs: Array, reverse: bool = False) -> Array:
    scan = scan_sequentially if jax.default_backend() == "cpu" else scan_in_chunks
    return scan(semiring, decay, inputs, reverse)


@jax.custom_vjp
def scan_linear(decay: Array, inputs: Array) -> Array:
    """Return h[t] = decay[t] * h[t - 1] + inputs[t]; all are [token, channel]."""
    return _scan(LINEAR, decay, inputs)


def _scan_linear_forward(decay: Array, inputs: Array) -> tuple[Array, tuple[Array, Array]]:
    states = _scan(LINEAR, decay, inputs)
    return states, (decay, states)


def _scan_linear_backward(residuals: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    decay, states = residuals
    gradient = _scan(LINEAR, _shift_rows(decay, True), cotangent, reverse=True)
    return gradient * _shift_rows(states, False), gradient


scan_linear.defvjp(_scan_linear_forward, _scan_linear_backward)


def scan_maximum(lane: Lane, inputs: Array) -> Array:
    """Return the running maximum of `inputs` [token, channel] within each series."""
    reset = jnp.broadcast_to(jnp.where(lane.rank > 1, 0, -jnp.inf), inputs.shape)
    return _scan(MAX_PLUS, reset, inputs)


def take_rows(array: Array, indices: Array) -> Array:
    return array.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


@jax.custom_vjp
def _permute(array: Array, order: Array, inverse: Array) -> Array:
    """Return `array[order]`. Its gradient is a gather too, where JAX's own would scatter."""
    return take_rows(array, order)


_permute.defvjp(
    lambda array, order, inverse: (take_rows(array, order), inverse),
    lambda inverse, cotangent: (take_rows(cotangent, inverse), None, None),
)


def to_lane_order(lane: Lane, array: Array) -> Array:
    return array if lane.order is None else _permute(array, lane.order, lane.inverse)


def to_time_order(lane: Lane, array: Array) -> Array:
    return array if lane.order is None else _permute(array, lane.inverse, lane.order)


def build_lane(offset: Array, position: Array, length: Array, period: Array) -> Lane:
    """Order each series by phase and then by cycle, so that a scan steps one `period` at a time.

    All arguments are [token].
    """
    cycle, phase = jax.lax.div(position, period), jax.lax.rem(position, period)
    inverse = offset + phase * jax.lax.div(length, period) + cycle
    inverse += jnp.minimum(phase, jax.lax.rem(length, period))
    order = jnp.zeros_like(inverse).at[inverse].set(jnp.arange(len(inverse)), unique_indices=True)
    return Lane(order, inverse, take_rows(cycle + 1.0, order)[:, None])


def compute_ewm(lane: Lane, values: Array, weights: Array, decay: Array) -> tuple[Array, Array]:
    """Return exponentially weighted means [token, channel] along `lane`, and their total weights.

    `weights` and `decay` broadcast to the shape of `values`.
    """
    count = values.shape[1]
    columns = jnp.broadcast_arrays(values * weights, weights, decay)
    packed = to_lane_order(lane, jnp.concatenate(columns, 1))
    decays = jnp.tile(packed[:, 2 * count :], 2) * (lane.rank > 1)
    sums = to_time_order(lane, scan_linear(decays, packed[:, : 2 * count]))
    return sums[:, :count] / (sums[:, count:] + 1e-9), sums[:, count:]
