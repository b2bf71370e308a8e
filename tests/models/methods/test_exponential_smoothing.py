"""`ExponentialSmoothing` against statsmodels and on exact patterns."""

import numpy as np
import pytest
from panels import build_panel
from statsmodels.tsa.holtwinters import Holt

from rnncast.data.origins import Origins
from rnncast.models.methods import smooth
from rnncast.models.methods.smooth import ExponentialSmoothing


def test_forecast_is_the_mean_of_theta_and_a_damped_trend(monkeypatch):
    monkeypatch.setattr(smooth, "ALPHAS", (0.2,))
    monkeypatch.setattr(
        smooth, "SMOOTHING_PARAMETER_GRID", np.array([[0.2, 0, 0], [0.5, 0.15, 0.9]])
    )
    y = 50 + np.arange(40) + np.random.default_rng(0).normal(0, 2, 40)
    initial_state = {
        "initialization_method": "known",
        "initial_level": y[:3].mean(),
        "initial_trend": 0,
    }
    damped = Holt(y, damped_trend=True, **initial_state).fit(
        0.5, 0.15, damping_trend=0.9, optimized=False
    )
    level = Holt(y, **initial_state).fit(0.2, 0.0, optimized=False).forecast(5)
    theta = level + np.polyfit(np.arange(40), y, 1)[0] / 2 * (np.arange(5) + (1 - 0.8**40) / 0.2)
    panel = build_panel([y])
    actual = ExponentialSmoothing().predict(panel, Origins.at_end(panel), 5).point[0]
    assert actual == pytest.approx((theta + damped.forecast(5)) / 2)


@pytest.mark.parametrize("length", [24, 36, 61])
def test_linear_trend_and_two_seasonal_cycles_are_continued(length):
    line, cycle = 10.0 + np.arange(length + 6), np.tile([9.0, 8, 10, 12, 30, 11] * 2, 3)
    panel = build_panel([line[:length], cycle[:24]], 12)
    actual = ExponentialSmoothing().predict(panel, Origins.at_end(panel), 6).point
    np.testing.assert_allclose(actual, [line[length:], cycle[24:30]], rtol=0.01)
