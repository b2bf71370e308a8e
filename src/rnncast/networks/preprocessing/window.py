"""Sliding windows extracted on demand, so that they are never all in memory."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rnncast.data.ragged import Floats, Ints


class SlidingWindowView:
    """Windows of `width` points of a flat array. Callers mask points of other series."""

    def __init__(self, values: Floats, width: int) -> None:
        margins = [(width, width)] + [(0, 0)] * (values.ndim - 1)
        self.padded, self.width = np.pad(values.astype(np.float32), margins), width

    @cached_property
    def _view(self) -> Floats:
        return sliding_window_view(self.padded, self.width, axis=0)

    def __getstate__(self) -> dict[str, Any]:
        """Omit `_view`, which pickling would expand to a copy of every window."""
        return {"padded": self.padded, "width": self.width}

    def get_past_windows(self, points: Ints, part: slice = slice(None)) -> Floats:
        """Return a copy of `part` of the windows that end at `points`, along a last axis."""
        return self._view[..., part][points + 1]

    def get_future_windows(self, points: Ints) -> Floats:
        return self.get_past_windows(points + self.width)
