"""Constrains a forecast by its history, and replaces a missing or implausible one by a fallback."""

from dataclasses import replace

import numpy as np

from rnncast.base.predictor import AnyPredictor, Wrapper
from rnncast.data.forecast import Forecast
from rnncast.data.notes import Note
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Mask
from rnncast.transforms.bounds import HistoryBounds, apply_floors, is_intermittent

# Upper bound on the distance of a forecast from the history's range / the width of that range.
# It catches only gross failures, such as a diverged network or an explosive autoregression.
MAX_RANGE_MULTIPLE = 3


class ForecastConstraints(Wrapper):
    kind: str = "constraints"
    fallback: AnyPredictor
    checks_range: bool = True

    def inverse_transform(self, panel: Panel, origins: Origins, forecast: Forecast) -> Forecast:
        bounds = HistoryBounds.from_panel(panel, origins)
        forecast = _snap_intermittent_to_zero(forecast, panel, origins, bounds)
        forecast = self._apply_fallback(forecast, panel, origins, bounds)
        forecast = forecast.map_arrays(lambda values: apply_floors(values, bounds.floor))
        return _repeat_constant_series(forecast, panel, origins, bounds)

    def _apply_fallback(
        self, forecast: Forecast, panel: Panel, origins: Origins, bounds: HistoryBounds
    ) -> Forecast:
        is_short = ~bounds.is_constant & (bounds.observation_counts < self.min_history_length)
        is_eligible = ~bounds.is_constant & ~is_short
        is_missing = is_eligible & ~np.isfinite(forecast.point).all(axis=1)
        is_implausible = np.zeros(len(origins), bool)
        if self.checks_range:
            is_implausible = _find_implausible_forecasts(forecast, panel, origins, bounds)
            is_implausible &= is_eligible & ~is_missing
        if not (is_replaced := is_short | is_missing | is_implausible).any():
            return forecast

        horizon = forecast.point.shape[1]
        probabilities = () if forecast.quantiles is None else forecast.probabilities
        replacement = self.fallback.predict(panel, origins[is_replaced], horizon, probabilities)
        rows = np.arange(len(origins))
        rows[is_replaced] = len(origins) + np.arange(is_replaced.sum())
        name = self.fallback.describe()
        masks = {
            f"Fewer than {self.min_history_length} values, so the fallback is {name}": is_short,
            f"The model gave no forecast, so the fallback is {name}": is_missing,
            f"An implausible forecast was replaced by {name}": is_implausible,
        }
        notes = [
            _build_warning(text, panel, origins[mask]) for text, mask in masks.items() if mask.any()
        ]
        return Forecast.concatenate([forecast, replacement], rows).with_notes(notes)


def _snap_intermittent_to_zero(
    forecast: Forecast, panel: Panel, origins: Origins, bounds: HistoryBounds
) -> Forecast:
    """Set quantiles below half of an intermittent series' smallest positive value to zero."""
    history = origins.mask_future_values(panel)
    is_eligible = is_intermittent(panel, history)[origins.series] & (bounds.floor == 0)
    if not is_eligible.any():
        return forecast
    min_positive = panel.ragged.min(np.where(history > 0, history, np.nan))[origins.series]
    thresholds = np.where(is_eligible, np.nan_to_num(min_positive) / 2, -np.inf)[:, None, None]
    snapped = forecast.map_arrays(lambda values: np.where(values < thresholds, 0, values))
    return replace(snapped, mean=forecast.mean)


def _find_implausible_forecasts(
    forecast: Forecast, panel: Panel, origins: Origins, bounds: HistoryBounds
) -> Mask:
    """Return a mask [origin] of point forecasts that are far outside the history's range."""
    low, high = bounds.low, bounds.high
    relative_horizon = forecast.point.shape[1] / origins.history_lengths
    margin = MAX_RANGE_MULTIPLE * (high - low) * np.maximum(2 * relative_horizon, 1)
    # A series near its maximum may continue at 1.5 times its past exponential growth rate.
    last_values = panel.ragged.forward_fill(panel.values)[origins.get_last_point_indices(panel)]
    is_growing = (low > 0) & (last_values > 0.7 * high)
    log_growth = np.log(np.divide(high, low, out=np.ones(len(origins)), where=is_growing))
    max_growth = np.exp(np.minimum(1.5 * log_growth * relative_horizon, 30))
    ceiling = np.maximum(high + margin, high * max_growth)
    return (forecast.point.max(axis=1) > ceiling) | (forecast.point.min(axis=1) < low - margin)


def _repeat_constant_series(
    forecast: Forecast, panel: Panel, origins: Origins, bounds: HistoryBounds
) -> Forecast:
    """Forecast a constant history by its value. A short one keeps its interval widths."""
    if not (is_constant := bounds.is_constant).any():
        return forecast
    level = bounds.low[:, None, None]
    naive = forecast.map_arrays(lambda values: np.where(is_constant[:, None, None], level, values))
    if forecast.quantiles is not None and naive.quantiles is not None:
        shifted = forecast.quantiles + (naive.point - forecast.point)[..., None]
        is_unconfirmed = is_constant & ~bounds.is_confirmed_constant
        naive.quantiles[is_unconfirmed] = apply_floors(shifted, bounds.floor)[is_unconfirmed]
    text = "Only one distinct value, so the naive forecast repeats it"
    return naive.with_notes([_build_warning(text, panel, origins[is_constant])])


def _build_warning(text: str, panel: Panel, origins: Origins) -> Note:
    return Note(text, tuple(panel.format_labels(np.unique(origins.series))), warn=True)
