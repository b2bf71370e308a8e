"""The pretrained network's layers and its loss, for one origin."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rnncast.data.forecast import QUANTILE_GRID
from rnncast.networks.candidate import precedents
from rnncast.networks.candidate.inputs import BINS, Inputs
from rnncast.networks.candidate.layers import Dense, compressed, normalised, stepped
from rnncast.networks.candidate.mean import Mean, range_of, squared_error
from rnncast.networks.candidate.outputs import MEDIAN_COLUMN
from rnncast.networks.layers.build import BUILT_IN_CELLS, NetworkSpec
from rnncast.networks.layers.cells import Cell
from rnncast.networks.layers.example import NetworkDimensions
from rnncast.networks.layers.weights import WeightInitializer
from rnncast.networks.settings import Network

PROBABILITIES = np.array(QUANTILE_GRID)
CHANNELS, FACTS, LEVELS, PATHS, STEP_FACTS = 6, 98, 19, 61, 19  # the widths of `Inputs`
TABLE_FACTS = 2 * FACTS + 1
TRENDS = 11  # the last of the paths
PATCH = 4  # bins that the cell reads at a step
POOLS = 4  # levels that the cell finds for itself
SPREADS = 2
MEAN_SHARE = 0.3  # of the loss; its layers are its own, so this only balances the clipping


class QuantileNetwork(eqx.Module):
    """Recurrent encoders read the history, by time and by cycle. One decoder serves every step."""

    layers: tuple[Cell, ...]
    pool: Dense
    precedents: precedents.Precedents
    context: tuple[Dense, ...]
    to_steps: Dense
    from_step: Dense
    decoder: tuple[Dense, ...]
    gates: Dense
    gaps: Dense
    spreads: Dense
    mean: Mean

    def __init__(self, design: "PretrainedNetworkSpec", init: WeightInitializer) -> None:
        encoder = NetworkSpec(design.encoder, NetworkDimensions(0, 0, 0))
        wide, width, paths = 2 * design.width, design.width, precedents.CANDIDATES + PATHS
        self.layers = encoder.build_layers(PATCH * CHANNELS, init)
        self.pool = Dense(encoder.output_width, POOLS * (PATCH + 1), init, 0.1)
        self.precedents = precedents.Precedents(wide, init)
        known = encoder.output_width + FACTS + LEVELS + POOLS + 2 * PATCH * CHANNELS
        known += SPREADS * len(QUANTILE_GRID) + precedents.SIZE + TABLE_FACTS
        self.context = Dense(known, wide, init), Dense(wide, wide, init), Dense(wide, wide, init)
        self.to_steps = Dense(wide, 2 * width, init, 0.5)
        self.from_step = Dense(paths + STEP_FACTS + precedents.PICKS, width, init)
        self.decoder = tuple(Dense(width, width, init) for _ in range(design.depth))
        self.gates = Dense(width, LEVELS + POOLS + paths, init, 0)
        self.gaps = Dense(width, len(QUANTILE_GRID) + 4, init, 0)
        self.spreads = Dense(width, SPREADS, init, 0)
        self.mean = Mean(FACTS + TABLE_FACTS, STEP_FACTS, init)

    def __call__(self, inputs: Inputs) -> Array:
        """Ordered quantiles, [step, probability]."""
        past, ahead = inputs.past, inputs.ahead
        h = patches = compressed(past.bins).reshape(BINS // PATCH, -1)
        for layer in self.layers:
            h = stepped(layer, h)
        by_cycle = self.precedents.read(past.cycles)
        levels = jnp.concatenate([past.levels, self._pooled(h, past.bins)])
        known = [h[-1], past.facts, compressed(levels), patches[-2:].ravel()]
        known += [compressed(past.spreads).ravel(), by_cycle[-1], inputs.table]
        context = jax.nn.relu(self.context[0](jnp.concatenate(known)))
        for dense in self.context[1:]:
            context += jax.nn.relu(dense(context))
        context = normalised(context)

        picked, scatter = self.precedents(past.cycles, by_cycle, context, ahead.followed)
        paths = jnp.concatenate([picked, ahead.paths], axis=1)
        gain, offset = jnp.split(self.to_steps(context), 2)
        x = self.from_step(jnp.concatenate([compressed(paths), ahead.facts, scatter], axis=1))
        x = jax.nn.relu(x * (1 + gain) + offset)
        for dense in self.decoder:
            x += jax.nn.relu(dense(x))
        candidates = jnp.concatenate([jnp.tile(levels, (len(x), 1)), paths], axis=1)
        return self._quantiles(normalised(x), candidates, past.spreads)

    def _quantiles(self, x: Array, candidates: Array, spreads: Array) -> Array:
        """A weighted sum of the candidates, spread by gaps and by the history's own quantiles."""
        size, shift, gaps, reach = jnp.split(
            self.gaps(x) / 2, [1, 2, len(QUANTILE_GRID) + 1], axis=1
        )
        # Each family of candidates has a reach, so that one far candidate need not be gated to
        # exactly zero.
        limit = jnp.exp(-jnp.clip(2 * reach + 2, -3, 12)) @ _FAMILIES
        candidates *= jax.lax.rsqrt(1 + (candidates * limit) ** 2)
        middle = jnp.sum(self.gates(x) * candidates, axis=1, keepdims=True) / 24
        smooth = jnp.exp(size.clip(-9, 12)) * (shift / 4 + jnp.exp(gaps.clip(-9, 7)) @ _OUTWARD)
        return middle + smooth + jnp.exp(jnp.minimum(self.spreads(x) - 2, 3)) @ spreads

    def _pooled(self, h: Array, bins: Array) -> Array:
        """Means of the bins, in which the cell can play an outlier down or forget an old level."""
        scores = self.pool(h)
        forget = np.triu(np.ones((len(h), len(h)), np.float32), 1) @ jax.nn.softplus(
            scores[:, :POOLS] - np.arange(POOLS, dtype=np.float32)
        )
        logits = (scores[:, POOLS:].reshape(-1, PATCH, POOLS) - forget[:, None]).reshape(BINS, -1)
        return bins[:, 0] @ jax.nn.softmax(jnp.where(bins[:, 4:5] > 0, logits, -1e4), axis=0)


def _outward() -> np.ndarray:
    """Sums gaps outward from the median. Gaps of one give a logistic distribution."""
    odds = np.log(PROBABILITIES / (1 - PROBABILITIES))
    gap, quantile = np.ogrid[: len(odds) - 1, : len(odds)]
    signs = (gap < quantile).astype(float) - (gap < len(odds) // 2)
    return (signs * np.diff(odds)[:, None]).astype(np.float32)


_OUTWARD = _outward()
_FAMILIES = np.repeat(
    np.eye(3, dtype=np.float32),
    [LEVELS + POOLS, precedents.CANDIDATES + PATHS - TRENDS, TRENDS],
    axis=1,
)


def quantile_loss(inputs: Inputs, target: Array, quantiles: Array) -> Array:
    """[step], relative to the forecast's width, so that all series count alike."""
    # Below zero, quantiles are clipped anyway. A little slope lets them come back up.
    clipped = jnp.maximum(quantiles, inputs.ahead.zero[:, None])
    quantiles = clipped + 0.1 * (quantiles - clipped)
    widths = quantiles[:, -3] - quantiles[:, 2]
    # The floor keeps a series without noise from swamping the gradient.
    largest = jnp.abs(inputs.ahead.paths).max(axis=1) + jnp.abs(inputs.past.bins[:, 0]).max() / 4
    # A far step's width is left out of the mean, or the near ones would count for nothing.
    scale = (widths + jnp.minimum(widths, 8 * widths[:, None]).mean(axis=1)) / 2
    scale += 0.1 + 0.01 * largest
    # So that a tail far beyond a narrow middle, as in sparse series, does not swamp it either.
    scales = scale[:, None] + jnp.abs(quantiles - quantiles[:, [MEDIAN_COLUMN]]) / 2
    missed = (target[:, None] - quantiles) / jax.lax.stop_gradient(scales)
    # A far target pulls as hard as a near one. The bound only steadies the reported figure.
    missed = missed - jax.lax.stop_gradient(missed) + jax.lax.stop_gradient(missed.clip(-5, 5))
    chances = PROBABILITIES.astype(np.float32)
    return 10 * jnp.maximum(chances * missed, (chances - 1) * missed).mean(axis=1)


class PretrainedNetworkSpec(NamedTuple):
    """All that fixes the network's shape."""

    encoder: Network = Network(cell="plain-lstm", size=64)
    width: int = 128
    depth: int = 4

    @property
    def is_built_in(self) -> bool:
        return self.encoder.cell in BUILT_IN_CELLS

    def build(self, seed: int | tuple[int, ...] = 0) -> QuantileNetwork:
        return QuantileNetwork(self, WeightInitializer(np.random.default_rng(seed)))

    def compute_outputs(self, network: QuantileNetwork, batch: Inputs) -> Array:
        """[origin, step, column]: the quantiles, and then the mean in the linear unit."""

        def one(inputs: Inputs) -> Array:
            quantiles = network(inputs)
            return jnp.column_stack([quantiles, network.mean(inputs, range_of(inputs, quantiles))])

        return jax.vmap(one)(batch)

    def errors(self, network: QuantileNetwork, batch: Inputs) -> tuple[Array, Array]:
        """The loss, and its two parts: that of the quantiles and that of the mean."""

        def one(inputs: Inputs) -> Array:
            present = ~jnp.isnan(inputs.target)
            target, quantiles = jnp.where(present, inputs.target, 0), network(inputs)
            within = range_of(inputs, quantiles)
            squared = squared_error(inputs, target, network.mean(inputs, within), within)
            return jnp.mean(
                present * jnp.stack([quantile_loss(inputs, target, quantiles), squared]), 1
            )

        parts = jax.vmap(one)(batch).mean(axis=0)
        return parts[0] + MEAN_SHARE * parts[1], parts

    def compute_loss(self, network: QuantileNetwork, batch: Inputs, loss: str = "l1") -> Array:
        """For fine-tuning, which leaves the mean's layers: one table's sums would mislead them."""
        return self.errors(network, batch)[1][0]
