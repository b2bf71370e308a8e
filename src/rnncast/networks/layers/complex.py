"""The complex LSTM cell and its activations.

A complex vector is held as its real parts followed by its imaginary parts.
"""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jax.nn import sigmoid

from rnncast.networks.layers.cells import Cell, State, compute_lstm_step
from rnncast.networks.layers.weights import Tree, WeightInitializer

Activation = Callable[[Array], Array]  # on [2, n]: a row of real and a row of imaginary parts


def _wrap_complex_function(function: Activation) -> Activation:
    def apply_to_parts(z: Array) -> Array:
        value = function(jax.lax.complex(z[0], z[1]))
        return jnp.stack([value.real, value.imag])

    return apply_to_parts


ACTIVATIONS: dict[str, Activation] = {
    "split-tanh": jnp.tanh,
    "split-sigmoid": sigmoid,
    "split-relu": jax.nn.relu,
    "cardioid": lambda z: z * (1 + z[0] * jax.lax.rsqrt(z[0] ** 2 + z[1] ** 2 + 1e-12)) / 2,
    "zrelu": lambda z: z * ((z[0] >= 0) & (z[1] >= 0)),
    "tanh": _wrap_complex_function(jnp.tanh),
    "sigmoid": _wrap_complex_function(lambda z: 1 / (1 + jnp.exp(-z))),
    "exp": _wrap_complex_function(jnp.exp),
}


class ExpandedComplexLSTM(Cell):
    """A complex LSTM of n units, expanded to a real one of 2n."""

    input: Array
    recurrent: Array
    bias: Array
    activation: str = eqx.field(static=True)

    def initial(self) -> State:
        return jnp.zeros(len(self.recurrent)), jnp.zeros(len(self.recurrent))

    def read(self, x: Array) -> Array:
        return x @ self.input + self.bias

    def step(self, state: State, read: Array) -> tuple[State, Array]:
        def activation(z: Array) -> Array:
            return ACTIVATIONS[self.activation](z.reshape(2, -1)).reshape(-1)

        return compute_lstm_step(read + state[0] @ self.recurrent, state[1], None, activation)


class ComplexLSTM(Cell):
    """An LSTM with complex weights, whose gates act on real and imaginary parts separately."""

    input: Array  # [input, gate, part, unit]; the gates are input, forget, candidate and output
    recurrent: Array
    bias: Array
    activation: str = eqx.field(static=True)  # of the candidate only: gates must stay in (0, 1)

    def __init__(
        self, inputs: int, size: int, init: WeightInitializer, activation: str = "split-tanh"
    ) -> None:
        """`inputs` counts real numbers: two for each complex input."""
        self.input = init.matrix(inputs // 2, 8 * size).reshape(-1, 4, 2, size)
        self.recurrent = init.matrix(size, 8 * size).reshape(-1, 4, 2, size)
        self.bias = init.constant(0, 4, 2, size)
        self.activation = activation

    def to_real_cell(self) -> ExpandedComplexLSTM:
        def expand_matrix(matrix: Array) -> Array:
            times_j = jnp.stack([-matrix[:, :, 1], matrix[:, :, 0]], axis=2)
            return jnp.concatenate([matrix, times_j]).reshape(2 * len(matrix), -1)

        return ExpandedComplexLSTM(
            expand_matrix(self.input),
            expand_matrix(self.recurrent),
            self.bias.reshape(-1),
            self.activation,
        )

    def initial(self) -> State:
        return self.to_real_cell().initial()

    def read(self, x: Array) -> Array:
        return self.to_real_cell().read(x)

    def step(self, state: State, read: Array) -> tuple[State, Array]:
        return self.to_real_cell().step(state, read)


def expand_complex_weights(network: Tree) -> Tree:
    """Return `network` with its complex cells expanded once, instead of at every step."""

    def is_complex(module: object) -> bool:
        return isinstance(module, ComplexLSTM)

    return jax.tree.map(
        lambda module: module.to_real_cell() if is_complex(module) else module,
        network,
        is_leaf=is_complex,
    )
