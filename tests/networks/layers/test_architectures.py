"""Architectures, tested with every registered cell."""

import jax
import numpy as np
import pytest

from rnncast.data.errors import InputError
from rnncast.networks.layers.build import CELLS, NetworkSpec
from rnncast.networks.layers.example import NetworkDimensions, SequenceExample
from rnncast.networks.layers.weights import flatten_weights
from rnncast.networks.settings import Network

T, H = 7, 3
DIMENSIONS = NetworkDimensions(input_width=2, horizon=H, window=2)
INPUTS = np.random.default_rng(0).normal(size=(T, 2))
CELL_SETTINGS = [{"cell": cell} for cell in CELLS]
CELL_SETTINGS += [{"cell": "complex-lstm", "membership": "g2", "periods": 1, "period": 2}]
apply_network = jax.jit(lambda network, example: network(example))


def make_example(inputs, forecast_step, **fields):
    return SequenceExample(
        inputs, np.array([forecast_step]), np.zeros((1, 0, H)), np.zeros((1, H, 0)), **fields
    )


def build_network(**settings):
    return NetworkSpec(Network(size=4, layers=2, **settings), DIMENSIONS).build(initial_std=0.7)


@pytest.mark.parametrize("architecture", ["s2sd", "s2s"])
@pytest.mark.parametrize("settings", CELL_SETTINGS, ids=str)
def test_output_ignores_padding_after_last_step(architecture, settings):
    network = build_network(architecture=architecture, **settings)
    padded = INPUTS.copy()
    perturbed = INPUTS.copy()
    padded[5:] = 100
    perturbed[3] += 1
    outputs = apply_network(network, make_example(INPUTS, 4))
    assert outputs.shape == (1, H)
    np.testing.assert_array_equal(apply_network(network, make_example(padded, 4)), outputs)
    assert (apply_network(network, make_example(perturbed, 4)) != outputs).any()


def test_decoder_uses_teacher_forcing_only_in_training():
    network, ones = build_network(architecture="s2s"), np.ones((1, H))
    autoregressive = np.asarray(apply_network(network, make_example(INPUTS, 6)))
    np.testing.assert_allclose(
        apply_network(network, make_example(INPUTS, 6, target=autoregressive, weight=ones)),
        autoregressive,
        atol=1e-6,
    )
    teacher_forced = apply_network(
        network, make_example(INPUTS, 6, target=autoregressive + np.array([0, 1, 1]), weight=ones)
    )
    np.testing.assert_allclose(teacher_forced[0, :2], autoregressive[0, :2], atol=1e-6)
    assert abs(teacher_forced[0, 2] - autoregressive[0, 2]) > 1e-4


@pytest.mark.parametrize("cell", ["lstm", "gru", "elman"])
def test_cell_size_matches_requested_parameter_count(cell):
    spec = NetworkSpec(Network(cell=cell), DIMENSIONS).with_parameter_count(5000)
    assert len(flatten_weights(spec.build())) == pytest.approx(5000, rel=0.04)


def test_unknown_cell_error_lists_choices():
    with pytest.raises(InputError, match=r"no cell 'lstn'.*gru"):
        build_network(cell="lstn")
