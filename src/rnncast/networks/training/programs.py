"""JIT-compiled functions. Shapes are data-independent and hyperparameters are runtime inputs."""

from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from rnncast.networks.layers.build import NetworkSpec
from rnncast.networks.layers.complex import expand_complex_weights
from rnncast.networks.layers.example import SequenceExample
from rnncast.networks.layers.weights import unflatten_weights
from rnncast.networks.training.device import jit_cached
from rnncast.networks.training.optimisers import build_optimiser


class Trainable(Protocol):
    """A hashable specification of a network's architecture and loss, such as `NetworkSpec`."""

    @property
    def is_built_in(self) -> bool:
        """Whether the network uses only this package's code, and no registered cell."""

    def build(self) -> Any: ...

    def compute_outputs(self, network: Any, batch: Any) -> Array: ...

    def compute_loss(self, network: Any, batch: Any, loss: str) -> Array: ...


def _build_network(spec: Trainable, weights: Array) -> Any:
    return expand_complex_weights(unflatten_weights(weights, spec.build()))


def compute_loss(spec: Trainable, loss: str, weights: Array, batch: Any) -> Array:
    return spec.compute_loss(_build_network(spec, weights), batch, loss)


evaluate_loss = jit_cached(static_argument_count=2)(compute_loss)


def _to_optimiser_layout(spec: Trainable, optimiser: str, vector: Array) -> Any:
    """Return `vector` as separate matrices for Muon; flat for the others, which is faster."""
    return (
        jax.tree.leaves(unflatten_weights(vector, spec.build())) if optimiser == "muon" else vector
    )


def _build_initial_state(spec: Trainable, optimiser: str, weights: Array) -> Any:
    return build_optimiser(optimiser).init(_to_optimiser_layout(spec, optimiser, weights))


@jit_cached(static_argument_count=2)
def init_optimiser_state(spec: Trainable, optimiser: str, weights: Array) -> list[Array]:
    """Return the initial state as plain arrays, so that a cached program needs no Optax import."""
    return jax.tree.leaves(_build_initial_state(spec, optimiser, weights))


class UpdateInputs(NamedTuple):
    """The inputs of one gradient step of one network."""

    weights: Array
    optimiser_state: list[Array]
    batch: Any
    learning_rate: float
    l2: float
    weight_decay: float


# Without region analysis, XLA copies periodic memory's ring buffer at every backward step.
IN_PLACE_COMPILER_OPTIONS = {"xla_cpu_copy_insertion_use_region_analysis": True}


@jit_cached(static_argument_count=3, **IN_PLACE_COMPILER_OPTIONS)
def update_weights(
    spec: Trainable, loss: str, optimiser: str, steps: list[UpdateInputs]
) -> list[tuple[Array, Any, Array]]:
    """Return (weights, optimiser state, loss) after one gradient step, per element of `steps`.

    The objective is the loss plus `l2 / 2` times the sum of squared weights.
    """

    def update_member(step: UpdateInputs) -> tuple[Array, Any, Array]:
        weights, state, batch, learning_rate, l2, decay = step
        value, gradient = jax.value_and_grad(compute_loss, argnums=2)(spec, loss, weights, batch)
        to_layout = partial(_to_optimiser_layout, spec, optimiser)
        structure = jax.tree.structure(_build_initial_state(spec, optimiser, weights))
        update, state = build_optimiser(optimiser).update(
            to_layout(gradient + l2 * weights),
            jax.tree.unflatten(structure, state),
            to_layout(weights),
        )
        weights += learning_rate * (ravel_pytree(update)[0] - decay * weights)
        return weights, jax.tree.leaves(state), value

    if len(steps) == 1:
        return [update_member(*steps)]
    stacked = jax.vmap(update_member)(jax.tree.map(lambda *leaves: jnp.stack(leaves), *steps))
    return [jax.tree.map(itemgetter(index), stacked) for index in range(len(steps))]


@jit_cached(static_argument_count=1)
def compute_outputs(spec: Trainable, weights: Array, batch: Any) -> Array:
    return spec.compute_outputs(_build_network(spec, weights), batch)


@jit_cached(static_argument_count=1)
def build_design_matrix(spec: NetworkSpec, weights: Array, batch: SequenceExample) -> Array:
    return spec.compute_outputs(_build_network(spec, weights).build_design_matrix, batch)
