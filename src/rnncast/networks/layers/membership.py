"""Trainable fuzzy membership functions, which map inputs [n] to two grades of shape [sets, n].

For complex fuzzy sets these are the real and imaginary parts. Initial sets cover [-1, 1].
"""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn import sigmoid, softplus

from rnncast.networks.layers.cells import Cell, State
from rnncast.networks.layers.weights import WeightInitializer


class Membership(eqx.Module):
    @abstractmethod
    def __call__(self, x: Array) -> tuple[Array, Array]: ...


class GaussianKernel(eqx.Module):
    """Gaussian centres and widths; softplus keeps the widths positive."""

    centre: Array
    raw_width: Array

    def __init__(self, inputs: int, sets: int, init: WeightInitializer) -> None:
        centres = (2 * np.arange(sets) + 1) / sets - 1
        jitter: Any = init.rng.uniform(-0.1, 0.1, (sets, inputs))
        self.centre = centres[:, None] + jitter
        self.raw_width = init.constant(np.log(np.expm1(2 / sets)), sets, inputs)

    def __call__(self, x: Array) -> Array:
        """Return the standardized distances [sets, n] of `x` from the centres."""
        return (x - self.centre) * (1 / (softplus(self.raw_width) + 1e-3))


def _polar_to_cartesian(modulus: Array, phase: Array) -> tuple[Array, Array]:
    return modulus * jnp.cos(phase), modulus * jnp.sin(phase)


class SinusoidalMembership(Membership):
    """(d sin(a θ + b) + c) exp(jθ), with 0 <= d <= c and c + d <= 1 by construction."""

    a: Array
    b: Array
    raw_c: Array
    raw_d: Array

    def __init__(self, inputs: int, sets: int, init: WeightInitializer) -> None:
        ranges = (0.5, 2), (-np.pi, np.pi), (-0.5, 0.5), (0, 2)
        samples: Any = [init.rng.uniform(low, high, (sets, inputs)) for low, high in ranges]
        self.a, self.b, self.raw_c, self.raw_d = samples

    def __call__(self, x: Array) -> tuple[Array, Array]:
        c = sigmoid(self.raw_c)
        d = jnp.minimum(c, 1 - c) * sigmoid(self.raw_d)
        return _polar_to_cartesian(d * jnp.sin(self.a * x + self.b) + c, x)


class G1Membership(Membership):
    """g - j g u, where u is the distance from the centre and g = exp(-u² / 2)."""

    bell: GaussianKernel

    def __init__(self, inputs: int, sets: int, init: WeightInitializer) -> None:
        self.bell = GaussianKernel(inputs, sets, init)

    def __call__(self, x: Array) -> tuple[Array, Array]:
        u = self.bell(x)
        g = jnp.exp(-(u**2) / 2)
        return g, -g * u


class G2Membership(Membership):
    """g exp(-j λ g u)."""

    bell: GaussianKernel
    turn: Array  # λ

    def __init__(self, inputs: int, sets: int, init: WeightInitializer) -> None:
        self.bell, self.turn = GaussianKernel(inputs, sets, init), init.constant(1, sets, inputs)

    def __call__(self, x: Array) -> tuple[Array, Array]:
        u = self.bell(x)
        g = jnp.exp(-(u**2) / 2)
        return _polar_to_cartesian(g, -self.turn * g * u)


class TwoGaussianMembership(Membership):
    """G3 and G4: `grades` applied to the values of two independent Gaussians."""

    first: GaussianKernel
    second: GaussianKernel
    grades: Callable[[Array, Array], tuple[Array, Array]] = eqx.field(static=True)

    def __init__(self, inputs: int, sets: int, init: WeightInitializer, grades: Any) -> None:
        self.first = GaussianKernel(inputs, sets, init)
        self.second = GaussianKernel(inputs, sets, init)
        self.grades = grades

    def __call__(self, x: Array) -> tuple[Array, Array]:
        return self.grades(jnp.exp(-(self.first(x) ** 2)), jnp.exp(-(self.second(x) ** 2)))


class IntervalType2Membership(Membership):
    """Interval type-2 Gaussian sets: a lower and an upper grade, from an uncertain width."""

    bell: GaussianKernel
    raw_ratio: Array

    def __init__(self, inputs: int, sets: int, init: WeightInitializer) -> None:
        self.bell = GaussianKernel(inputs, sets, init)
        self.raw_ratio = init.constant(0, sets, inputs)

    def __call__(self, x: Array) -> tuple[Array, Array]:
        u = self.bell(x)
        return jnp.exp(-((u / sigmoid(self.raw_ratio)) ** 2) / 2), jnp.exp(-(u**2) / 2)


MEMBERSHIPS: dict[str, Callable[[int, int, WeightInitializer], Membership]] = {
    "sinusoid": SinusoidalMembership,
    "g1": G1Membership,
    "g2": G2Membership,
    "g3": partial(
        TwoGaussianMembership,
        grades=lambda modulus, phase_fraction: _polar_to_cartesian(
            modulus, 2 * jnp.pi * phase_fraction
        ),
    ),
    "g4": partial(TwoGaussianMembership, grades=lambda real, imaginary: (real, imaginary)),
    "interval": IntervalType2Membership,
}


class FuzzyInputCell(Cell):
    """Feeds `cell` the membership grades of its inputs or, without `membership`, x + 0j."""

    membership: Membership | None
    cell: Cell

    def initial(self) -> State:
        return self.cell.initial()

    def read(self, x: Array) -> Array:
        grades = self.membership(x) if self.membership else (x, jnp.zeros_like(x))
        return self.cell.read(jnp.concatenate([grade.reshape(-1) for grade in grades]))

    def step(self, state: State, read: Array) -> tuple[State, Array]:
        return self.cell.step(state, read)
