"""Rolling-origin forecasts: a fitted model's forecasts from past origins, without refitting.

Callers select the origins. `forecast_origins` takes them within a panel that the model may see in
full; the other functions take a `Split`, whose test values are withheld from the model.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rnncast.base.predictor import Predictor
from rnncast.data.forecast import Forecast, Probabilities
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints, Ragged
from rnncast.data.split import Split
from rnncast.models.forecaster import Forecaster

MIN_HISTORY_LENGTH = 4  # before an origin, even if the model accepts fewer observations


class RollingForecasts(NamedTuple):
    forecast: Forecast  # one row per origin
    actual: Floats  # [origin, step]; NaN if missing or past the series' end

    @property
    def errors(self) -> Floats:
        """[origin, step]: `actual` minus the mean if it was requested, else minus the point."""
        return self.actual - self.forecast.mean_or_point


def find_earliest_origins(forecaster: Forecaster, panel: Panel) -> Ints:
    """Return per series the smallest history length from which `forecaster` can be evaluated."""
    min_history_length = max(forecaster.predictor.min_history_length, MIN_HISTORY_LENGTH)
    return panel.first_observed_positions - panel.starts + min_history_length


def forecast_origins(
    forecaster: Forecaster,
    panel: Panel,
    origins: Origins,
    horizon: int,
    probabilities: Probabilities = (),
    include_mean: bool = False,
) -> RollingForecasts:
    """Return the forecasts from `origins` with the values of `panel` that followed them."""
    return RollingForecasts(
        forecaster.forecast(panel, origins, horizon, probabilities, include_mean),
        panel.extract_windows(origins.series, origins.history_lengths, horizon),
    )


def forecast_split(
    forecaster: Forecaster,
    split: Split,
    seasons: tuple[float, ...],
    probabilities: Probabilities = (),
    include_mean: bool = False,
) -> Forecast:
    """Return the forecast from every origin of `split`, with the `seasons` of its training data.

    The model receives no value after a series' last origin.
    """
    panel, origins = split.get_forecast_inputs()
    panel = replace(panel, seasons=seasons)
    batch_indices = _assign_origin_batches(panel, origins, forecaster.predictor.min_history_length)
    parts = [
        forecaster.forecast(
            panel, origins[batch_indices == batch], split.horizon, probabilities, include_mean
        )
        for batch in range(batch_indices.max() + 1)
    ]
    return Forecast.concatenate(parts, np.argsort(np.argsort(batch_indices, kind="stable")))


def _assign_origin_batches(panel: Panel, origins: Origins, min_history_length: int) -> Ints:
    """Return a batch index per origin; a batch is forecast in one call.

    One call estimates a series' scale and seasonality before its first origin. A series with fewer
    than `min_history_length` observations there, or under half of its final count, gets one batch
    per origin.
    """
    first_counts, last_counts = (
        panel.ragged.count(~np.isnan(values))
        for values in (origins.mask_future_values(panel), panel.values)
    )
    is_cold_start = first_counts < np.maximum(min_history_length, last_counts / 2)
    return np.where(
        is_cold_start[origins.series], Ragged(np.bincount(origins.series)).step_indices, 0
    )


def forecast_remaining_series(
    validation_model: Predictor, split: Split, scored_split: Split, forecast: Forecast
) -> tuple[Split, Forecast]:
    """Return `scored_split` and its `forecast`, extended by the other series of `split`.

    `validation_model` was calibrated on `scored_split` only, so the added series are out of sample.
    """
    remaining_split = replace(
        split, origins=split.origins[~np.isin(split.origins.series, scored_split.origins.series)]
    )
    if not len(remaining_split.origins):
        return scored_split, forecast
    combined_split, order = Split.concatenate([scored_split, remaining_split])
    remaining_forecast = validation_model.predict(
        *remaining_split.get_forecast_inputs(), split.horizon
    )
    return replace(combined_split, cutoff_count=1), Forecast.concatenate(
        [forecast, remaining_forecast], order
    )
