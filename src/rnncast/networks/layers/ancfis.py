"""ANCFIS, the adaptive neuro-complex fuzzy inference system: a mixture of linear AR models."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from rnncast.networks.layers.architectures import Architecture
from rnncast.networks.layers.example import NetworkDimensions, SequenceExample
from rnncast.networks.layers.membership import SinusoidalMembership
from rnncast.networks.layers.weights import WeightInitializer


class Ancfis(Architecture):
    """Every rule has one sinusoidal set per variable. Consequents are fitted by least squares."""

    sets: tuple[SinusoidalMembership, ...]
    consequents: Array
    windows: tuple[int, ...] = eqx.field(static=True)

    def __init__(
        self, dimensions: NetworkDimensions, rule_count: int, init: WeightInitializer
    ) -> None:
        self.windows = (dimensions.window,) + (dimensions.past_window,) * dimensions.past_width
        self.sets = tuple(SinusoidalMembership(1, rule_count, init) for _ in self.windows)
        self.consequents = init.constant(
            0, rule_count * (dimensions.input_width + 1), dimensions.horizon
        )

    def compute_rule_weights(self, x: Array) -> Array:
        """Return the weight [rule] of every consequent for input `x`, after rule interference."""
        firing, start = jnp.ones(1, jnp.complex64), 0
        for sets, length in zip(self.sets, self.windows):
            samples = jax.lax.complex(*sets(2 * jnp.pi * jnp.arange(length) / length))
            # The terms of a full convolution sum to the product of the two sums.
            q = x[start : start + length].sum() * samples.sum(axis=1) + 1e-6
            firing, start = firing * q / (1 + jnp.abs(q)), start + length
            firing /= jnp.abs(firing).sum()  # per variable, so that the product cannot underflow
        return (firing * firing.sum().conj()).real

    def build_design_matrix(self, example: SequenceExample) -> Array:
        """Return the regressors [K, rules * (inputs + 1)] that multiply `consequents`."""

        def build_row(x: Array) -> Array:
            return jnp.outer(self.compute_rule_weights(x), jnp.append(x, 1)).reshape(-1)

        return jax.vmap(build_row)(example.select_forecast_steps(example.inputs))

    def __call__(self, example: SequenceExample) -> Array:
        return self.build_design_matrix(example) @ jax.lax.stop_gradient(self.consequents)
