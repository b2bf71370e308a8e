"""Fallbacks for implausible forecasts, and constant series."""

import numpy as np
import pandas as pd
import pytest
from panels import build_panel, make_seasonal_series

import rnncast
from rnncast.data.forecast import Forecast
from rnncast.data.origins import Origins
from rnncast.models.methods.smooth import ExponentialSmoothing
from rnncast.transforms.constraints import ForecastConstraints


def test_implausible_and_missing_forecasts_are_replaced_with_a_warning():
    panel, model = build_panel(make_seasonal_series(4), 12), ExponentialSmoothing()
    origins = Origins.at_end(panel)
    fallback_point = model.predict(panel, origins, 3).point
    forecast = Forecast(fallback_point * np.array([[1.1], [50], [np.nan], [-1]]))
    constrained = ForecastConstraints(inner=model, fallback=model).inverse_transform(
        panel, origins, forecast
    )
    np.testing.assert_allclose(constrained.point, fallback_point * np.array([[1.1], [1], [1], [0]]))
    texts = {note.series: note.text for note in constrained.notes}
    assert "implausible" in texts[("id 1",)]
    assert "no forecast" in texts[("id 2",)]


def test_exponential_growth_is_plausible():
    panel, model = build_panel([1.15 ** np.arange(36)], 12), ExponentialSmoothing()
    forecast = Forecast(1.15 ** np.arange(36, 54)[None])
    constrained = ForecastConstraints(inner=model, fallback=model).inverse_transform(
        panel, Origins.at_end(panel), forecast
    )
    np.testing.assert_array_equal(constrained.point, forecast.point)


@pytest.mark.parametrize("model", ["auto", "smooth"])
def test_two_equal_values_give_a_nonzero_interval_width(model):
    table = pd.DataFrame({"ds": pd.date_range("2024", periods=2, freq="MS"), "y": 5.0})
    forecasts = rnncast.forecast(table, 3, model=model, freq="MS")
    assert (forecasts["forecast"] == 5).all()
    assert (forecasts["forecast-lo-80"] < 4.9).all()
    assert (forecasts["forecast-hi-80"] > 5.1).all()
