"""A weighted mean of forecasts."""

from collections.abc import Sequence

import numpy as np

from rnncast.base.blending import blend_forecasts
from rnncast.base.predictor import AnyPredictor, Predictor
from rnncast.data.forecast import QUANTILE_GRID, Forecast, Probabilities
from rnncast.data.notes import format_count, merge_notes
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats


class Ensemble(Predictor):
    """The first member bounds the others' forecasts, and sets the maximum horizon."""

    kind: str = "ensemble"
    members: dict[str, AnyPredictor]
    weights: dict[str, float]

    @property
    def children(self) -> dict[str, Predictor]:
        return self.members

    @property
    def child_weights(self) -> dict[str, float]:
        return self.weights

    @property
    def max_horizon(self) -> float:
        return next(iter(self.members.values())).max_horizon

    def describe(self) -> str:
        groups: dict[str, list[float]] = {}
        for name, member in self.members.items():
            description = "" if member.kind == "networks" else member.describe()
            groups.setdefault(description, []).append(self.weights[name])
        parts = [
            f"{description or format_count(len(weights), 'network') + ' trained on the table'} "
            f"(weight {sum(weights):.0%})"
            for description, weights in groups.items()
        ]
        return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))

    def predict(
        self,
        panel: Panel,
        origins: Origins,
        horizon: int,
        probabilities: Probabilities = QUANTILE_GRID,
    ) -> Forecast:
        forecasts = [
            member.predict(panel, origins, int(min(horizon, member.max_horizon)), probabilities)
            for member in self.members.values()
        ]
        return _average_forecasts(forecasts, [self.weights[name] for name in self.members])

    def explain(self, panel: Panel, origins: Origins, horizon: int) -> dict[str, Floats]:
        """Return each part's weighted mean over the members that provide it."""
        member_parts = {
            name: member.explain(panel, origins, horizon)
            for name, member in self.members.items()
            if member.max_horizon >= horizon
        }
        parts = {}
        for part in dict.fromkeys(part for provided in member_parts.values() for part in provided):
            names = [name for name in member_parts if part in member_parts[name]]
            weights = [self.weights[name] + 1e-12 for name in names]
            parts[part] = np.average([member_parts[name][part] for name in names], 0, weights)
        return parts


def _stack_clipped_points(forecasts: Sequence[Forecast]) -> Floats:
    """Return point forecasts [member, origin, step], within the first one's outer quantiles."""
    first = forecasts[0]
    points = np.array([_extend_to_horizon(forecast.point, first.point) for forecast in forecasts])
    if first.quantiles is None:
        return points
    return np.clip(points, first.quantiles[..., 0], first.quantiles[..., -1])


def _extend_to_horizon(member: Floats, leader: Floats) -> Floats:
    """Return `member` [origin, step], extended by an offset from `leader` that decays to zero."""
    length = member.shape[1]
    offset = (member - leader[:, :length])[:, length // 2 :].mean(axis=1, keepdims=True)
    beyond = np.arange(leader.shape[1] - length)
    return np.c_[member, leader[:, length:] + offset * np.exp(-beyond / length)]


def _average_forecasts(forecasts: Sequence[Forecast], weights: Sequence[float]) -> Forecast:
    """Return the weighted mean. The members' quantiles and means shift with the mean point."""
    point = np.tensordot(weights, _stack_clipped_points(forecasts), 1)
    notes = merge_notes([note for forecast in forecasts for note in forecast.notes])
    indices = [index for index, forecast in enumerate(forecasts) if forecast.quantiles is not None]
    if not indices:
        return Forecast(point, notes=notes)
    selected_weights = np.take(weights, indices) + 1e-12
    blend = blend_forecasts(
        [forecasts[index] for index in indices], selected_weights / selected_weights.sum()
    )
    assert blend.quantiles is not None
    median, quantiles = blend.point[..., None], blend.quantiles
    # Under the median they shift in proportion, so that a zero stays within the interval.
    is_proportional = (quantiles[..., :1] >= 0) & (np.array(blend.probabilities) < 0.5)
    factors = np.where(is_proportional, 0.0, 1.0)
    np.divide(quantiles, median, out=factors, where=is_proportional & (median > 0))
    quantiles = quantiles + factors * (point[..., None] - median)
    mean = None if blend.mean is None else point + blend.mean - blend.point
    return Forecast(point, quantiles, blend.probabilities, mean, notes)
