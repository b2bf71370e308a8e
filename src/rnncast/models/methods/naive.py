"""The seasonal naive forecast: the benchmark reported with every model."""

import numpy as np

from rnncast.base.predictor import Predictor
from rnncast.data.forecast import QUANTILE_GRID, Forecast, Probabilities
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel


class SeasonalNaive(Predictor):
    """Repeats the last season. A missing value is replaced by the latest one at the same phase."""

    kind: str = "snaive"

    def describe(self) -> str:
        return "the last season, repeated"

    def predict(
        self,
        panel: Panel,
        origins: Origins,
        horizon: int,
        probabilities: Probabilities = QUANTILE_GRID,
    ) -> Forecast:
        ragged, last_indices = panel.ragged, origins.get_last_point_indices(panel)[:, None]
        values, fill_lag = panel.values, panel.season
        while fill_lag < panel.lengths.max() and np.isnan(values).any():
            values, fill_lag = (
                np.where(np.isnan(values), ragged.lag(values, fill_lag), values),
                2 * fill_lag,
            )
        offsets = panel.season - 1 - np.arange(horizon) % panel.season
        repeated = values[np.maximum(last_indices - offsets, 0)]
        is_unobserved = np.isnan(repeated) | (offsets >= origins.history_lengths[:, None])
        return Forecast(
            np.where(is_unobserved, ragged.forward_fill(panel.values)[last_indices], repeated)
        )
