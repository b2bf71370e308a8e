"""The cell registry, and construction of a network from its settings."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rnncast.data.errors import InputError
from rnncast.networks.layers.ancfis import Ancfis
from rnncast.networks.layers.architectures import Architecture, DirectMultiStep, EncoderDecoder
from rnncast.networks.layers.cells import GRU, LSTM, Cell, Elman
from rnncast.networks.layers.complex import ACTIVATIONS, ComplexLSTM
from rnncast.networks.layers.example import NetworkDimensions, SequenceExample
from rnncast.networks.layers.heads import LinearHead, ResidualHead
from rnncast.networks.layers.membership import MEMBERSHIPS, FuzzyInputCell
from rnncast.networks.layers.periodic import PeriodicMemoryCell
from rnncast.networks.layers.weights import WeightInitializer, flatten_weights
from rnncast.networks.settings import Network

CellFactory = Callable[[int, int, WeightInitializer], Cell]

CELLS: dict[str, CellFactory] = {
    "lstm": LSTM,
    "plain-lstm": partial(LSTM, peepholes=False),
    "gru": GRU,
    "elman": Elman,
    "complex-lstm": ComplexLSTM,
}
BUILT_IN_CELLS = frozenset(CELLS)


def register_cell(name: str, cell: CellFactory) -> None:
    """Register a custom recurrent cell for recipes. CONTRIBUTING.md has a full example.

    Args:
        name: The value of `network.cell` that selects it.
        cell: A factory `(inputs, size, init) -> Cell`, whose cell outputs `size` values.

    Example:
        >>> rnncast.register_cell("minimal-gru", MinimalGRU)  # doctest: +SKIP
    """
    if CELLS.setdefault(name, cell) is not cell:
        raise InputError(f"There is a cell named {name!r} already. Choose another name.")


class NetworkSpec(NamedTuple):
    """Everything that determines a network's shapes. Equal specs share compiled programs."""

    network: Network
    dimensions: NetworkDimensions

    @property
    def is_built_in(self) -> bool:
        return self.network.cell in BUILT_IN_CELLS

    @property
    def output_width(self) -> int:
        """The number of real outputs of a recurrent layer."""
        return self.network.size * (2 if self.network.cell == "complex-lstm" else 1)

    @property
    def has_loss_at_every_step(self) -> bool:
        """Whether the loss is taken at every step of a sequence, or only at its end."""
        return self.network.architecture in ("stacked", "ancfis")

    def build(self, seed: int | tuple[int, ...] = 0, initial_std: float = 0.0) -> Architecture:
        """Return an untrained network. `initial_std` 0 selects Glorot initialization."""
        network = self.network
        dimensions = self.dimensions
        init = WeightInitializer(np.random.default_rng(seed), initial_std)
        if network.architecture == "ancfis":
            return Ancfis(dimensions, network.sets, init)
        layers = self.build_layers(dimensions.input_width, init)
        if network.architecture == "s2s":
            if network.head == "residual":
                raise InputError('A decoder gives one step at a time: it takes no "residual" head.')
            head = LinearHead(network.head, self.output_width, 1, init)
            return EncoderDecoder(layers, self.build_layers(1, init), head, dimensions.window)
        if network.head == "residual":
            return DirectMultiStep(
                layers, ResidualHead(self.output_width, network.head_size, dimensions, init)
            )
        return DirectMultiStep(
            layers, LinearHead(network.head, self.output_width, dimensions.horizon, init)
        )

    def compute_outputs(self, network: Architecture, batch: SequenceExample) -> Array:
        return jax.vmap(network, in_axes=1, out_axes=1)(batch)

    def compute_loss(self, network: Architecture, batch: SequenceExample, loss: str) -> Array:
        """Return the weighted mean absolute ("l1") or squared error. `batch.weight` sums to 1."""
        difference = self.compute_outputs(network, batch) - batch.target
        return jnp.sum(batch.weight * (jnp.abs(difference) if loss == "l1" else difference**2))

    def with_parameter_count(self, count: int) -> "NetworkSpec":
        """Return this spec with the cell size whose parameter count is nearest to `count`."""
        best, size = self, 0
        best_distance = np.inf
        while size < 2048:
            size += max(1, size // 32)
            candidate = self._replace(
                network=self.network.replace_fields(size=min(size, 2048), parameters=0)
            )
            distance = abs(len(flatten_weights(candidate.build())) - count)
            if distance >= best_distance:
                break
            best, best_distance = candidate, distance
        return best

    def build_layers(self, input_width: int, init: WeightInitializer) -> tuple[Cell, ...]:
        network = self.network
        create_cell, is_complex = self._get_cell_factory(), network.cell == "complex-lstm"
        if network.membership != "none":
            membership = MEMBERSHIPS[network.membership](input_width, network.sets, init)
            first_layer: Cell = FuzzyInputCell(
                membership, create_cell(2 * network.sets * input_width, network.size, init)
            )
        elif is_complex:
            first_layer = FuzzyInputCell(None, create_cell(2 * input_width, network.size, init))
        else:
            first_layer = create_cell(input_width, network.size, init)
        layers = [first_layer] + [
            create_cell(self.output_width, network.size, init) for _ in range(network.layers - 1)
        ]
        if network.periods or network.period_window > 1:
            memory = network.periods, network.period, network.period_window
            return tuple(PeriodicMemoryCell(layer, *memory) for layer in layers)
        return tuple(layers)

    def _get_cell_factory(self) -> CellFactory:
        cell, activation = self.network.cell, self.network.activation
        for kind, name, names in ("cell", cell, CELLS), ("activation", activation, ACTIVATIONS):
            if name not in names:
                raise InputError(f"There is no {kind} {name!r}. Choose from {', '.join(names)}.")
        return (
            partial(ComplexLSTM, activation=activation) if cell == "complex-lstm" else CELLS[cell]
        )
