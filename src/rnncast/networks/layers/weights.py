"""Weight initialization, and conversion between a network and a flat weight vector.

Both use NumPy, because JAX would compile a program for every small array.
"""

from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import numpy as np

Tree = TypeVar("Tree")


@dataclass(frozen=True)
class WeightInitializer:
    """Samples initial weights from `rng`."""

    rng: np.random.Generator
    std: float = 0.0  # of a normal truncated at two standard deviations; 0 selects Glorot uniform

    def matrix(self, rows: int, columns: int) -> Any:
        if not self.std:
            return self.glorot(rows, columns)
        samples = self.rng.standard_normal((rows, columns))
        while (is_rejected := np.abs(samples) > 2).any():
            samples[is_rejected] = self.rng.standard_normal(is_rejected.sum())
        return self.std * samples

    def glorot(self, rows: int, columns: int) -> Any:
        bound = np.sqrt(6 / max(rows + columns, 1))
        return self.rng.uniform(-bound, bound, (rows, columns))

    def constant(self, value: Any, *shape: int) -> Any:
        return np.full(shape, value, float)


def flatten_weights(network: Any) -> Any:
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(network)], dtype=np.float32)


def unflatten_weights(vector: Any, template: Tree) -> Tree:
    """Return the network `template` with its weights replaced by `vector`."""
    leaves, structure = jax.tree.flatten(template)
    split: Any = np.split if isinstance(vector, np.ndarray) else jax.numpy.split
    parts = split(vector, np.cumsum([leaf.size for leaf in leaves])[:-1].tolist())
    return jax.tree.unflatten(
        structure, [part.reshape(leaf.shape) for part, leaf in zip(parts, leaves)]
    )


def get_named_weights(network: Any) -> dict[str, Any]:
    """Return the weight arrays of `network` by path, such as `layers.0.bias`."""
    pairs = jax.tree.leaves_with_path(network)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in pairs}
