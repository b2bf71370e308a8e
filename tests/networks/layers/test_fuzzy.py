"""Membership functions, defuzzification and ANCFIS against their formulas."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rnncast.networks.layers.ancfis import Ancfis
from rnncast.networks.layers.example import NetworkDimensions
from rnncast.networks.layers.heads import LinearHead
from rnncast.networks.layers.membership import MEMBERSHIPS
from rnncast.networks.layers.weights import WeightInitializer, flatten_weights, unflatten_weights

INIT = WeightInitializer(np.random.default_rng(0))
apply_module = jax.jit(lambda module, *arguments: module(*arguments))


def randomise_weights(module, seed, std=1.0):
    return unflatten_weights(
        np.random.default_rng(seed).normal(0, std, len(flatten_weights(module))), module
    )


def compute_grades(sets, x):
    real, imaginary = apply_module(sets, x)
    return np.asarray(real) + 1j * np.asarray(imaginary)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def compute_distance(bell, x):
    return (x - bell.centre) / (np.log1p(np.exp(bell.raw_width)) + 1e-3)


def compute_gaussian(bell, x):
    return np.exp(-(compute_distance(bell, x) ** 2) / 2)


def compute_sinusoid(s, x):
    c = sigmoid(s.raw_c)
    return (np.minimum(c, 1 - c) * sigmoid(s.raw_d) * np.sin(s.a * x + s.b) + c) * np.exp(1j * x)


FORMULAS = {
    "sinusoid": compute_sinusoid,
    "g1": lambda s, x: compute_gaussian(s.bell, x) * (1 - 1j * compute_distance(s.bell, x)),
    "g2": lambda s, x: (
        (g := compute_gaussian(s.bell, x)) * np.exp(-1j * s.turn * g * compute_distance(s.bell, x))
    ),
    "g3": lambda s, x: (
        compute_gaussian(s.first, x) ** 2 * np.exp(2j * np.pi * compute_gaussian(s.second, x) ** 2)
    ),
    "g4": lambda s, x: compute_gaussian(s.first, x) ** 2 + 1j * compute_gaussian(s.second, x) ** 2,
    "interval": lambda s, x: (
        (g := compute_gaussian(s.bell, x)) ** (sigmoid(s.raw_ratio) ** -2) + 1j * g
    ),
}


@pytest.mark.parametrize("name", MEMBERSHIPS)
def test_membership_grades_match_formula(name):
    sets, x = randomise_weights(MEMBERSHIPS[name](5, 3, INIT), 1), np.linspace(-1, 1, 5)
    np.testing.assert_allclose(compute_grades(sets, x), FORMULAS[name](sets, x), atol=1e-5)


@pytest.mark.parametrize("name", MEMBERSHIPS)
@settings(derandomize=True, deadline=None, max_examples=30)
@given(seed=st.integers(0, 10**6), std=st.sampled_from([0.1, 1, 10]))
def test_membership_grades_are_in_range_for_any_parameters(name, seed, std):
    x = np.random.default_rng(seed).normal(0, std, 5)
    z = compute_grades(randomise_weights(MEMBERSHIPS[name](5, 3, INIT), seed, std), x)
    if name in ("g4", "interval"):
        assert ((z.real >= 0) & (z.real <= 1) & (z.imag >= 0) & (z.imag <= 1)).all()
    else:
        assert (np.abs(z) <= 1 + 1e-6).all()
    if name == "interval":
        assert (z.real <= z.imag + 1e-6).all()
    if name == "sinusoid":
        assert ((z * np.exp(-1j * x)).real >= -1e-5).all()


def test_defuzzification_heads_match_formula():
    h = np.array([3.0, 0, 4, -1])  # 3 + 4j and -1j
    modulus, centroid = (
        randomise_weights(LinearHead(f, 4, 1, INIT), 2) for f in ("modulus", "centroid")
    )
    expected = np.array([5, 1]) @ modulus.weights + modulus.bias
    np.testing.assert_allclose(apply_module(modulus, h, h, h, h), expected, rtol=1e-5)
    np.testing.assert_allclose(
        apply_module(centroid, h, h, h, h), [5 / 6, 1 / 6] @ centroid.weights, rtol=1e-5
    )


def test_ancfis_rule_weights_match_explicit_convolution():
    network = randomise_weights(
        Ancfis(NetworkDimensions(9, 1, window=6, past_width=1, past_window=3), 3, INIT), 4
    )
    x = np.random.default_rng(5).normal(size=9)
    firing = np.ones(3, complex)
    for sets, window in zip(network.sets, (x[:6], x[6:])):
        samples = compute_sinusoid(sets, 2 * np.pi * np.arange(len(window)) / len(window))
        q = np.array([np.convolve(window, rule_samples).sum() for rule_samples in samples])
        firing *= q / (1 + np.abs(q))
    firing /= np.abs(firing).sum()
    actual = jax.jit(Ancfis.compute_rule_weights)(network, x)
    np.testing.assert_allclose(actual, (firing * firing.sum().conj()).real, atol=1e-4)
