"""Coverage, width and mean of the calibrated intervals of point forecasters."""

import numpy as np
import pytest
from panels import build_panel

from rnncast.data import metrics
from rnncast.data.forecast import levels_to_probabilities
from rnncast.data.origins import Origins
from rnncast.models import fitting
from rnncast.models.names import named_recipe

HORIZON, SERIES_COUNT = 8, 400


def forecast_holdout(series, model="smooth", levels=(50, 80, 95)):
    panel = build_panel(list(series[:, :-HORIZON]))
    forecaster = fitting.fit_forecaster(named_recipe(model), panel, HORIZON, 0)[0]
    return forecaster.forecast(
        panel, Origins.at_end(panel), HORIZON, levels_to_probabilities(levels), include_mean=True
    ), series[:, -HORIZON:]


@pytest.fixture(scope="module")
def walks():
    """Random walks around zero, of which the second half has ten times the volatility."""
    steps = np.random.default_rng(0).normal(size=(SERIES_COUNT, 100))
    return forecast_holdout(
        np.cumsum(steps, axis=1) * np.repeat([1, 10], SERIES_COUNT // 2)[:, None] - 50
    )


# The prior, fitted to real data, makes a pure random walk's intervals about 10% too narrow.
@pytest.mark.parametrize(("level", "tolerance"), [(50, 10), (80, 6), (95, 3)])
def test_coverage_is_nominal_at_every_volatility_and_step(walks, level, tolerance):
    forecast, actual = walks
    for subset in (
        np.s_[: SERIES_COUNT // 2],
        np.s_[SERIES_COUNT // 2 :],
        np.s_[:, :2],
        np.s_[:, -2:],
    ):
        low, high = (bound[subset] for bound in forecast.intervals[level])
        assert metrics.compute_coverage(low, high, actual[subset]).mean() == pytest.approx(
            level, abs=tolerance
        )


def test_widths_match_those_of_a_random_walk(walks):
    low, high = walks[0].intervals[80]
    expected = 2 * 1.2816 * np.sqrt(np.arange(1, HORIZON + 1))
    np.testing.assert_allclose((high - low)[: SERIES_COUNT // 2].mean(axis=0), expected, rtol=0.2)


def test_quantiles_do_not_cross(walks):
    forecast = walks[0]
    lows, highs = zip(*forecast.intervals.values())
    assert (np.diff([*lows[::-1], forecast.point, *highs], axis=0) >= 0).all()


def test_intermittent_demand_has_a_zero_median_an_unbiased_mean_and_nonnegative_bounds():
    rng = np.random.default_rng(1)
    rates = rng.uniform(0.05, 0.3, (SERIES_COUNT, 1))
    forecast, actual = forecast_holdout(5.0 * (rng.random((SERIES_COUNT, 80)) < rates))
    assert np.mean(forecast.point == 0) > 0.9
    assert forecast.mean.mean() == pytest.approx(5 * rates.mean(), rel=0.1)
    assert np.corrcoef(forecast.mean.mean(axis=1), rates[:, 0])[0, 1] > 0.5
    assert forecast.intervals[95][0].min() == 0
    assert metrics.compute_coverage(*forecast.intervals[95], actual).mean() > 93


@pytest.mark.parametrize("model", ["smooth", "pooled"])
def test_mean_of_lognormal_data_is_unbiased(model):
    forecast, _ = forecast_holdout(
        np.exp(np.random.default_rng(2).normal(3, 0.8, (SERIES_COUNT, 80))), model
    )
    assert forecast.mean.mean() == pytest.approx(np.exp(3 + 0.8**2 / 2), rel=0.07)


def test_level_shift_in_one_series_barely_widens_the_intervals_of_others():
    series = 100 + np.random.default_rng(3).normal(size=(12, 80))
    shifted = series.copy()
    shifted[0, -HORIZON - 6 :] += 300
    baseline_widths, shifted_widths = (
        np.diff(forecast_holdout(values)[0].intervals[95], axis=0)[0, 1:]
        for values in (series, shifted)
    )
    assert shifted_widths.mean() < 1.5 * baseline_widths.mean()
