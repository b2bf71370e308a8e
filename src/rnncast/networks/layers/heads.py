"""Output heads, which map the top layer's output at one step to forecasts [horizon]."""

from abc import abstractmethod

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from rnncast.networks.layers.example import NetworkDimensions
from rnncast.networks.layers.weights import WeightInitializer


class Head(eqx.Module):
    @abstractmethod
    def __call__(self, h: Array, x: Array, seasonal_candidates: Array, known: Array) -> Array: ...


def _compute_modulus(h: Array) -> Array:
    real, imaginary = jnp.split(h, 2)
    return jnp.sqrt(real**2 + imaginary**2 + 1e-12)


class LinearHead(Head):
    """The global RNN paper's dense layer, and three ways to defuzzify a complex output."""

    weights: Array
    bias: Array | None
    form: str = eqx.field(static=True)

    def __init__(self, form: str, width: int, outputs: int, init: WeightInitializer) -> None:
        self.form = form
        self.weights = init.matrix(
            width // 2 if form in ("modulus", "centroid") else width, outputs
        )
        self.bias = init.constant(0, outputs) if form in ("affine", "modulus") else None

    def __call__(self, h: Array, x: Array, seasonal_candidates: Array, known: Array) -> Array:
        if self.form in ("modulus", "centroid"):
            h = _compute_modulus(h)
        if self.form == "centroid":
            h = h / h.sum()
        return h @ self.weights if self.bias is None else h @ self.weights + self.bias


def compress_tails(x: Array) -> Array:
    """Return about `x` near zero and sqrt(2 |x|), signed, far from it; cheaper than asinh."""
    return x * jax.lax.rsqrt(jnp.sqrt(1 + x * x / 4))


class PerStepMLP(eqx.Module):
    """An MLP shared by all future steps, so that a covariate affects the step of its value."""

    from_step: Array
    from_origin: Array
    bias: Array
    out: Array

    def __init__(
        self, width: int, dimensions: NetworkDimensions, init: WeightInitializer, size: int = 24
    ) -> None:
        self.from_step = init.glorot(dimensions.known_width + dimensions.candidate_count, size)
        self.from_origin = init.glorot(width, size)
        self.bias, self.out = init.constant(0, dimensions.horizon, size), init.constant(0, size)

    def __call__(self, origin: Array, seasonal_candidates: Array, known: Array) -> Array:
        steps = (
            jnp.concatenate([known, compress_tails(seasonal_candidates.T)], axis=1) @ self.from_step
        )
        return jax.nn.relu(steps + origin @ self.from_origin + self.bias) @ self.out


class ResidualHead(Head):
    """A linear autoregression, plus a ReLU layer that corrects it and weights the candidates."""

    skip: Array
    hidden: Array
    hidden_bias: Array
    out: Array  # columns: the future steps, then a weight per seasonal candidate
    out_bias: Array
    per_step: PerStepMLP | None

    def __init__(
        self, width: int, size: int, dimensions: NetworkDimensions, init: WeightInitializer
    ) -> None:
        self.skip = init.constant(0, dimensions.window, dimensions.horizon)
        self.hidden = init.glorot(width + dimensions.input_width, size)
        self.hidden_bias = init.constant(0, size)
        self.out = init.constant(0, size, dimensions.horizon + dimensions.candidate_count)
        self.out_bias = init.constant(0, dimensions.horizon + dimensions.candidate_count)
        self.per_step = PerStepMLP(size, dimensions, init) if dimensions.known_width else None

    def __call__(self, h: Array, x: Array, seasonal_candidates: Array, known: Array) -> Array:
        hidden = jax.nn.relu(
            jnp.concatenate([h, compress_tails(x)]) @ self.hidden + self.hidden_bias
        )
        correction, gates = jnp.split(hidden @ self.out + self.out_bias, [self.skip.shape[1]])
        forecast = correction + jnp.clip(x[: len(self.skip)], -30, 30) @ self.skip
        for gate, candidate in zip(gates, seasonal_candidates):
            forecast += gate * candidate
        return (
            forecast + self.per_step(hidden, seasonal_candidates, known)
            if self.per_step
            else forecast
        )
