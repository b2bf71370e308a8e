"""Vectorized periodic STL against statsmodels."""

import math

import numpy as np
import pytest
from panels import build_panel, make_seasonal_series
from statsmodels.tsa.seasonal import STL

from rnncast.networks.preprocessing.stl import decompose_stl


def decompose_reference(values, period, trend):
    """STL with R's periodic settings, but statsmodels needs a low-pass span above the period."""
    span, low_pass = 10 * len(values) + 1, period + 1 | 1
    spans = {"seasonal": span, "trend": trend, "low_pass": low_pass}
    jumps = {f"{name}_jump": math.ceil(width / 10) for name, width in spans.items()}
    parts = STL(values, period, seasonal_deg=0, **spans, **jumps).fit(inner_iter=2, outer_iter=0)
    phase = np.arange(len(values)) % period
    return (np.bincount(phase, parts.seasonal) / np.bincount(phase))[phase], parts.trend


@pytest.mark.parametrize(("period", "span"), [(12, 19), (7, 11), (4, 7), (24, 37)])
@pytest.mark.parametrize("cycles", [2, 9])
def test_decomposition_matches_statsmodels(period, span, cycles):
    series = [np.log(values) for values in make_seasonal_series(4, cycles * period + 1, period)]
    panel = build_panel(series)
    actual = decompose_stl(panel.values, panel.ragged, panel.lengths, period)
    expected = np.concatenate(
        [decompose_reference(values, period, span) for values in series], axis=1
    )
    np.testing.assert_allclose(actual, expected, atol=2e-5)


@pytest.mark.parametrize("length", [24, 25, 36, 61])
def test_linear_trend_does_not_leak_into_seasonal_component(length):
    t = np.arange(length)
    pattern = np.sin(2 * np.pi * t / 12)
    panel = build_panel([5.0 * t + pattern])
    np.testing.assert_allclose(
        decompose_stl(panel.values, panel.ragged, panel.lengths, 12)[0], pattern, atol=1e-6
    )


def test_series_shorter_than_two_periods_has_no_seasonal_component():
    panel = build_panel(make_seasonal_series(2, 23))
    season, trend = decompose_stl(panel.values, panel.ragged, panel.lengths, 12)
    assert not season[:23].any()
    assert season[23:].all()
    np.testing.assert_array_equal(trend[:23], panel.values[:23])


def test_points_after_fit_range_repeat_cycle_and_use_one_sided_loess():
    t = np.arange(80)
    panel = build_panel([0.1 * t + np.sin(2 * np.pi * t / 12)])
    season, trend = decompose_stl(panel.values, panel.ragged, np.array([60]), 12)
    np.testing.assert_array_equal(season[60:], season[48:68])
    tricube = (1 - (np.arange(19)[::-1] / 18) ** 3) ** 3
    line = np.polyfit(t[52:71], (panel.values - season)[52:71], 1, w=np.sqrt(tricube))
    assert trend[70] == pytest.approx(np.polyval(line, 70))
