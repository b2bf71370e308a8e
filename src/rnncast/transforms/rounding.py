"""Rounds point forecasts to integers, for the `round` option."""

from dataclasses import replace

from rnncast.base.predictor import Wrapper
from rnncast.data.forecast import Forecast
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel


def round_point(forecast: Forecast) -> Forecast:
    """Return `forecast` with an integer point. Its quantiles and mean are unchanged."""
    return replace(forecast, point=forecast.point.round())


class PointRounder(Wrapper):
    kind: str = "rounded"

    def inverse_transform(self, panel: Panel, origins: Origins, forecast: Forecast) -> Forecast:
        return round_point(forecast)
