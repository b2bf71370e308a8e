"""The network's dimensions, its parameters, and the operations that all its parts share."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rnncast.data.forecast import QUANTILE_GRID
from rnncast.data.ragged import Floats

Parameters = Mapping[str, Any]
Tree = TypeVar("Tree")

TOKEN_FEATURE_COUNT, QUERY_FEATURE_COUNT = 45, 119
SMOOTHER_COUNT = 24
ANCHOR_COUNT, TERM_COUNT = 63, 22
PLAIN_MEAN_COUNT, MEAN_WIDTH = 4, 64
# Anchor logits, anchor weights, term weights, two clipping limits, two tail limits, the median's
# bias, the log scale, and the log gaps between quantiles.
HEAD_SIZES = ANCHOR_COUNT, ANCHOR_COUNT, TERM_COUNT, 2, 2, 1, 1, len(QUANTILE_GRID) - 1


class Dimensions(NamedTuple):
    width: int = 64  # of the encoder's residual stream and of each of its recurrences
    depth: int = 2  # encoder blocks, before the readout recurrence
    readout_width: int = 96
    decoder_width: int = 128
    decoder_depth: int = 2


def _get_layer_specs(dimensions: Dimensions) -> dict[str, tuple[int, int, float]]:
    """Return each dense layer's input size, output size and the gain of its initial weights."""
    width, depth, readout_width, decoder_width, decoder_depth = dimensions
    state_size = 3 * width + readout_width + readout_width // 2
    candidate_count = len(QUANTILE_GRID) + PLAIN_MEAN_COUNT
    layers = {"embedding": (TOKEN_FEATURE_COUNT, 2 * width, 1.0)}
    for block in range(depth):
        layers[f"encoder.{block}.recurrence_input"] = width, 3 * width, 1
        layers[f"encoder.{block}.recurrence_output"] = width, width, 0.5
        layers[f"encoder.{block}.mlp_input"] = width, 2 * width, 1
        layers[f"encoder.{block}.mlp_output"] = 2 * width, width, 0.5
    layers["encoder.readout"] = width, 2 * readout_width, 1
    layers["smoother_gates"] = width, 2 * SMOOTHER_COUNT, 0
    layers["decoder.input"] = state_size + QUERY_FEATURE_COUNT, decoder_width, 1
    for block in range(decoder_depth):
        layers[f"decoder.{block}.input"] = decoder_width, 2 * decoder_width, 1
        layers[f"decoder.{block}.output"] = decoder_width, decoder_width, 0.5
    layers["head"] = decoder_width, sum(HEAD_SIZES), 0
    layers["mean.input"] = decoder_width + candidate_count + 4, MEAN_WIDTH, 1
    layers["mean.output"] = MEAN_WIDTH, candidate_count, 0
    return layers


def get_parameter_shapes(dimensions: Dimensions) -> dict[str, tuple[int, ...]]:
    return {
        f"{name}.{part}": shape
        for name, spec in _get_layer_specs(dimensions).items()
        for part, shape in (("weight", spec[:2]), ("bias", spec[1:2]))
    }


def initialize_parameters(dimensions: Dimensions, seed: int) -> dict[str, Floats]:
    """Return untrained weights and biases by name. Output layers start at zero."""
    rng, parameters = np.random.default_rng(seed), {}
    for name, (input_size, output_size, gain) in _get_layer_specs(dimensions).items():
        weight = rng.normal(0, gain / np.sqrt(input_size), (input_size, output_size))
        parameters[f"{name}.weight"] = weight.astype(np.float32)
        parameters[f"{name}.bias"] = np.zeros(output_size, np.float32)
    return parameters


def count_blocks(parameters: Parameters, stack: str) -> int:
    """Return the number of blocks in `stack`, which is "encoder" or "decoder"."""
    parts = (name.split(".") for name in parameters)
    return len({part[1] for part in parts if part[0] == stack and part[1].isdigit()})


def apply_dense(parameters: Parameters, name: str, inputs: Array, dtype: Any = None) -> Array:
    """Apply the layer `name` in the precision of `inputs`; the result has `dtype` if given."""
    weight, bias = parameters[f"{name}.weight"], parameters[f"{name}.bias"]
    dtype = dtype or inputs.dtype
    product = jnp.dot(inputs, weight.astype(inputs.dtype), preferred_element_type=dtype)
    return product + bias.astype(dtype)


def normalize_rms(inputs: Array) -> Array:
    values = inputs.astype(jnp.float32)
    factor = jax.lax.rsqrt(jnp.mean(values**2, -1, keepdims=True) + 1e-6)
    return (values * factor).astype(inputs.dtype)


def compress_range(values: Array) -> Array:
    """Return a signed logarithm of `values`, which is linear near zero."""
    return jnp.sign(values) * jnp.log(1 + jnp.abs(values)) / 1.6


def prevent_fusion(arrays: Tree) -> Tree:
    """Return `arrays`, which XLA then computes once and not again in each of their consumers."""
    return jax.lax.optimization_barrier(arrays)


@partial(jax.custom_vjp, nondiff_argnums=(1,))
def clip_gradient(rows: Array, limit: float) -> Array:
    """Return `rows`, whose gradient is clipped so that no single outlier decides a training step.

    `limit` is for a loss that is summed over the rows. It is divided by their number.
    """
    return rows


clip_gradient.defvjp(
    lambda rows, limit: (rows, None),
    lambda limit, _, cotangent: (cotangent.clip(-limit / len(cotangent), limit / len(cotangent)),),
)
