"""No output of the seasonal RNN depends on a later value or on another series."""

import numpy as np
import pytest
from panels import build_panel, make_seasonal_series

from rnncast.data.origins import Origins
from rnncast.networks.seasonal_rnn.cycles import detect_periods
from rnncast.networks.seasonal_rnn.forecasting import forecast_panel
from rnncast.networks.seasonal_rnn.layers import Dimensions, initialize_parameters


@pytest.fixture(scope="module")
def parameters():
    """Random weights in every layer, so that every input has an effect."""
    rng = np.random.default_rng(0)
    return {
        name: array + rng.normal(0, 0.02, array.shape).astype(np.float32)
        for name, array in initialize_parameters(Dimensions(), 0).items()
    }


@pytest.mark.parametrize("factor", [-1, 0, 1000, np.nan])
def test_no_output_depends_on_a_later_value(parameters, factor):
    series = make_seasonal_series(3, 80)
    changed = [np.r_[values[:50], factor * values[50:]] for values in series]
    origins = Origins(np.repeat(np.arange(3), 3), np.tile([30, 50, 70], 3))
    before, after = (
        forecast_panel(parameters, build_panel(table, 12), origins, 14)
        for table in (series, changed)
    )
    np.testing.assert_allclose(
        after[origins.history_lengths <= 50], before[origins.history_lengths <= 50], rtol=1e-5
    )
    assert not np.allclose(
        after[origins.history_lengths > 50], before[origins.history_lengths > 50], rtol=1e-2
    )


def test_shared_pass_equals_forecast_from_each_truncated_history(parameters):
    series = make_seasonal_series(2, 2700)
    origins = Origins(np.repeat([0, 1], 4), np.tile([40, 2040, 2100, 2700], 2))
    together = forecast_panel(parameters, build_panel(series, 12), origins, 5)
    for outputs, index, length in zip(together, origins.series, origins.history_lengths):
        panel = build_panel([series[index][:length]], 12)
        expected = forecast_panel(parameters, panel, Origins.at_end(panel), 5)[0]
        np.testing.assert_allclose(outputs, expected, rtol=1e-4)


@pytest.mark.parametrize(("period", "expected"), [(111, (111, 111)), (72, (24, 72)), (5, (5, 5))])
def test_undeclared_cycle_is_detected(period, expected):
    rng = np.random.default_rng(0)
    profile = np.convolve(rng.normal(size=period + 2), [1, 1, 1], "valid")
    windows = np.resize(profile / profile.std(), 900) + rng.normal(0, 0.2, (5, 900))
    np.testing.assert_array_equal(detect_periods(windows, 24, 168), [expected] * 5)


@pytest.mark.parametrize("length", [40, 120, 900])
def test_no_cycle_is_detected_where_there_is_none(length):
    rng, shape = np.random.default_rng(0), (100, length)
    noise = rng.normal(size=shape)
    declared = noise / 10 + np.sin(np.arange(length) * np.pi / 6)
    windows = np.vstack(
        [noise, noise.cumsum(axis=1), rng.poisson(0.05, shape), declared, 0 * noise]
    )
    assert (detect_periods(windows, 12, 12) != 12).any(axis=1).mean() < 0.01
