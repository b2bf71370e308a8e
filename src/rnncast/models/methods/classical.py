"""ETS and ARIMA from statsforecast. They store no state and are fitted per series in `predict`."""

import warnings
from functools import partial
from typing import Any, Literal

import numpy as np

from rnncast.base.predictor import Predictor
from rnncast.data.errors import require_extra
from rnncast.data.forecast import QUANTILE_GRID, Forecast, Probabilities
from rnncast.data.messages import Option
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints, Ragged
from rnncast.networks.preprocessing.impute import impute_missing
from rnncast.runtime import parallel
from rnncast.runtime.processes import run_in_processes

MAX_ARIMA_SEASON = 24  # with a longer season, the order search takes minutes per series


def import_statsforecast_models(name: str) -> Any:
    with require_extra("stats", Option("model", name)):
        from statsforecast import models
    return models


class StatsForecastPredictor(Predictor):
    kind: str = "classical"
    name: Literal["ets", "arima"]

    @property
    def min_history_length(self) -> int:
        return 8

    def describe(self) -> str:
        return f"the best {self.name.upper()} model for each series"

    def check_dependencies(self) -> None:
        import_statsforecast_models(self.name)

    def predict(
        self,
        panel: Panel,
        origins: Origins,
        horizon: int,
        probabilities: Probabilities = QUANTILE_GRID,
    ) -> Forecast:
        self.check_dependencies()
        values = impute_missing(
            "median",
            panel.values,
            panel.ragged,
            origins.get_min_history_lengths(panel),
            panel.season,
        )
        histories = panel.ragged.split(values)
        series_indices, origin_counts = np.unique(origins.series, return_counts=True)
        tasks = [
            (histories[index], history_lengths)
            for index, history_lengths in zip(
                series_indices, Ragged(origin_counts).split(origins.history_lengths)
            )
        ]
        # `catch_warnings` is not thread-safe, so the public API wrapper restores the filters.
        warnings.filterwarnings("ignore", module=r"statsforecast(\.|$)")
        forecasts = run_in_processes(partial(self._forecast_series, panel.season, horizon), tasks)
        return Forecast(np.concatenate(forecasts))

    @np.errstate(all="ignore")
    def _forecast_series(self, season: int, horizon: int, task: tuple[Floats, Ints]) -> Floats:
        """Return forecasts [origin, horizon] of one series, or NaN if no model fits.

        `task` holds its values and its history length per origin. The model is estimated at the
        first origin and applied to the later ones without refitting.
        """
        values, history_lengths = task
        models, history = import_statsforecast_models(self.name), values[: history_lengths[0]]
        parallel.report_progress(1)
        # The paper's ARIMA fallback order: log values, raw values, non-seasonal.
        attempts = [(models.AutoETS, False, season)]
        if self.name == "arima":
            period = season if season <= MAX_ARIMA_SEASON else 1
            attempts = [(models.AutoARIMA, True, period)] if history.min() > 0 else []
            attempts += [(models.AutoARIMA, False, period), (models.AutoARIMA, False, 1)]
        for estimator, uses_log, period in attempts:
            target = np.log(np.maximum(values, history.min() / 10)) if uses_log else values
            try:
                model = estimator(season_length=period).fit(target[: history_lengths[0]])
                forecasts = [model.predict(horizon)["mean"]]
                forecasts += [
                    model.forward(target[:length], horizon)["mean"]
                    for length in history_lengths[1:]
                ]
            except Exception:  # statsforecast raises bare exceptions when no model fits
                continue
            return np.exp(forecasts) if uses_log else np.array(forecasts)
        return np.full((len(history_lengths), horizon), np.nan)
