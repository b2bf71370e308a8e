"""The part of the pretrained network that gives the mean, and the error that it is trained on."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rnncast.data.forecast import QUADRATURE_WEIGHTS, QUANTILE_GRID
from rnncast.networks.candidate.inputs import Inputs
from rnncast.networks.candidate.layers import Dense, compressed
from rnncast.networks.candidate.outputs import HIGH_COLUMN, LOW_COLUMN, MEDIAN_COLUMN
from rnncast.networks.candidate.value_statistics import RATE_SPANS
from rnncast.networks.layers.weights import WeightInitializer

WIDTH = 64
OTHERS = len(RATE_SPANS) + 2  # candidates beside the quantiles
SHARES = QUADRATURE_WEIGHTS.astype(np.float32)
_AT_FIRST = np.log(np.r_[SHARES, [0.02] * OTHERS], dtype=np.float32)
_PLAIN_MEANS = np.array([0] * len(QUANTILE_GRID) + [1] * (OTHERS - 1) + [0], np.float32)
MOST_PREFERENCE = 5


class Range(NamedTuple):
    """What a step's mean is taken over, in the linear unit. Arrays are [step, 1 or probability]."""

    low: Array
    high: Array
    quantiles: Array  # within those two
    deviation: Array


def linear(inputs: Inputs, outputs: Array) -> Array:
    """Outputs [step, any] in the unit of `History.to_linear`."""
    curvature, away = inputs.past.curvature, inputs.ahead.baseline[:, None] + outputs
    grown = jnp.expm1(jnp.minimum(curvature * away, 25)) / jnp.maximum(curvature, 1e-12)
    return jnp.where(curvature > 0, grown, away)


def range_of(inputs: Inputs, outputs: Array) -> Range:
    """All that the history has shown more than once or twice, and all that is likely now.

    A slim chance of something far beyond both would otherwise decide the mean.
    """
    zero = linear(inputs, inputs.ahead.zero[:, None])
    quantiles = jnp.maximum(linear(inputs, jax.lax.stop_gradient(outputs)), zero)
    middle, (low, high) = quantiles[:, [MEDIAN_COLUMN]], inputs.past.bounds
    likely = 3 * jnp.minimum(
        quantiles[:, [HIGH_COLUMN]] - middle, middle - quantiles[:, [LOW_COLUMN]]
    )
    least = (high - low) / 150 + 0.02
    low, high = jnp.minimum(low, middle - likely), jnp.maximum(high, middle + likely)
    quantiles = quantiles.clip(low, high)
    variance = (quantiles - (quantiles @ SHARES)[:, None]) ** 2 @ SHARES
    return Range(jnp.maximum(low, zero), high, quantiles, jnp.sqrt(variance[:, None] + least**2))


class Mean(eqx.Module):
    """Weighs the quantiles and plain means of the history.

    It reads no other layer, so it serves whichever weights gave the quantiles.
    """

    from_past: Dense
    from_step: Dense
    hidden: Dense
    scores: Dense

    def __init__(self, facts: int, step_facts: int, init: WeightInitializer) -> None:
        self.from_past = Dense(facts, WIDTH, init)
        self.from_step = Dense(len(_AT_FIRST) + step_facts, WIDTH, init)
        self.hidden = Dense(WIDTH, WIDTH, init)
        self.scores = Dense(WIDTH, len(_AT_FIRST), init, 0)

    def __call__(self, inputs: Inputs, within: Range) -> Array:
        """[step], in the linear unit."""
        followed = inputs.ahead.followed
        present = ~jnp.isnan(followed)
        same = linear(inputs, jnp.where(present, followed, 0)).clip(within.low, within.high)
        rates = jnp.tile(inputs.past.rates, (len(same), 1))
        # The mean of this point in earlier cycles, which is the longest rate where there is none.
        total = jnp.sum(same * present, axis=1, keepdims=True) + rates[:, -1:] / 100
        seasonal = total / (present.sum(axis=1, keepdims=True) + 1 / 100)
        candidates = jnp.concatenate([within.quantiles, rates, seasonal, within.low], axis=1)

        middle = within.quantiles[:, [MEDIAN_COLUMN]]
        seen = compressed(4 * (candidates - middle) / within.deviation)
        x = self.from_step(jnp.concatenate([seen, inputs.ahead.facts], axis=1))
        x = jax.nn.relu(x + self.from_past(jnp.concatenate([inputs.past.facts, inputs.table])))
        x += jax.nn.relu(self.hidden(x))
        # A candidate that lies far out starts with little weight.
        far = jnp.abs(seen) * (np.arange(len(_AT_FIRST)) >= len(QUANTILE_GRID))
        preferred = _PLAIN_MEANS * _preference(inputs, within, candidates)
        weights = jax.nn.softmax(self.scores(x) + _AT_FIRST - far + preferred)
        return middle[:, 0] + jnp.sum(weights * (candidates - middle), axis=1)


def _preference(inputs: Inputs, within: Range, candidates: Array) -> Array:
    """Log odds for the candidates that agree with the quantiles of a lumpy series.

    The area under those hangs on a rare tail, which a slight error in one weight moves by a tenth.
    """
    area = (within.quantiles @ SHARES)[:, None]
    size = jnp.maximum(area - linear(inputs, inputs.ahead.zero[:, None]), 1e-6)
    lumpiness = jnp.clip(within.deviation / size - 1, 0, 1)
    return MOST_PREFERENCE * lumpiness * jnp.exp(-(((candidates - area) / size) ** 2))


def squared_error(inputs: Inputs, target: Array, mean: Array, within: Range) -> Array:
    """[step], in deviations of the forecast, so that all series count alike."""
    actual = linear(inputs, target[:, None]).clip(within.low, within.high)
    missed = ((actual - mean[:, None]) / within.deviation)[:, 0]
    # Its gradient is half that of the square, up to a bound that only a freak passes.
    return missed * jax.lax.stop_gradient(missed.clip(-30, 30))
