"""The invertible target transform: scaling, a shift, and optionally a log or a square root."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from rnncast.data.ragged import Floats, Ints, Mask, Ragged

MAX_EXPONENT = 300  # keeps the inverse of the log finite


@dataclass(frozen=True, eq=False)
class PowerTransform:
    """u = values / scale + shift; then `function` of max(u, floor) where `is_nonlinear`.

    These are the Box-Cox transforms of power 0, 1/2 and 1, up to a constant. "root" is
    2 * sqrt(u), so that all three have slope 1 at u = 1. Arrays broadcast against the values.
    """

    scale: Floats
    shift: Floats | float
    floor: Floats | float
    is_nonlinear: Mask | bool
    function: Literal["log", "root"] = "log"

    def take(self, indices: Ints) -> "PowerTransform":
        """Return the transform of the series at `indices`, with arrays of the same shape."""
        return self._map_arrays(lambda array: array[indices])

    def repeat_per_series(self, ragged: Ragged) -> "PowerTransform":
        """Return the transform with one element per point of `ragged` instead of per series."""
        return self._map_arrays(ragged.repeat_per_series)

    def transform(self, values: Floats, dtype: type | None = None) -> Floats:
        scaled = np.asarray(values / self.scale + self.shift, dtype)
        if not np.any(self.is_nonlinear):
            return scaled
        positive = np.maximum(scaled, self.floor, dtype=dtype)
        if self.function == "log":
            return np.log(positive, out=scaled, where=self.is_nonlinear)
        return np.where(self.is_nonlinear, 2 * np.sqrt(positive), scaled)

    def inverse_transform(self, transformed: Floats) -> Floats:
        if self.function == "log":
            positive = np.exp(np.minimum(transformed, MAX_EXPONENT), dtype=float)
        else:
            positive = transformed.clip(0) ** 2 / 4
        return (np.where(self.is_nonlinear, positive, transformed) - self.shift) * self.scale

    def _map_arrays(self, function: Callable[[Any], Any]) -> "PowerTransform":
        arrays = {name: value for name, value in vars(self).items() if np.ndim(value)}
        return replace(self, **{name: function(array) for name, array in arrays.items()})
