"""The types passed from preprocessing to a network."""

from typing import Any, NamedTuple

from jax import Array


class NetworkDimensions(NamedTuple):
    """The widths of a network's inputs and outputs."""

    input_width: int  # the target's window comes first, then those of the past covariates
    horizon: int
    window: int
    past_width: int = 0
    past_window: int = 0
    candidate_count: int = 0
    known_width: int = 0


class SequenceExample(NamedTuple):
    """One sequence of T steps with a forecast at K of them. A batch adds a second axis."""

    inputs: Any  # [T, inputs]
    forecast_steps: Any  # [K] steps; None for all of them
    seasonal_candidates: Any  # [K, candidates, horizon]
    known: Any  # [K, horizon, known]
    target: Any = None  # [K, horizon], in training only
    weight: Any = None  # [K, horizon]; 0 masks a target
    dropout_mask: Any = None  # [K, outputs of the top layer], in training only

    def select_forecast_steps(self, values: Array) -> Array:
        """Return the rows [K, ...] of `values` [T, ...] at `forecast_steps`."""
        return values if self.forecast_steps is None else values[self.forecast_steps]
