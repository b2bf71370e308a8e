"""The `combine` option: means, maxima, minima and last values of periods."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rnncast
from rnncast.data.forecast import QUANTILE_GRID, Forecast
from rnncast.postprocessing.dependence import ErrorAutocorrelation
from rnncast.postprocessing.sampling import simulate_period_forecasts
from rnncast.postprocessing.temporal_aggregation import Periods

ID_OPTIONS = {"id": ["store", "item"]}
COMBINE_OPTIONS = ["sum", "mean", "max", "min", "last"]


@pytest.mark.parametrize("combine", COMBINE_OPTIONS)
@pytest.mark.parametrize("cumulative", [False, True])
def test_paths_and_actuals_match_pandas_aggregation(stores, combine, cumulative):
    history = stores[stores["ds"] <= "2024-02-28"]  # a Wednesday: the first week is partly observed
    model, options = (
        rnncast.fit(history, 11, model="smooth", **ID_OPTIONS),
        {"total": "all", "paths": 2},
    )
    steps = model.predict(history, **options).table.rename(columns={"path-2": "y"})
    rows = model.predict(history, per="W", combine=combine, cumulative=cumulative, **options).table
    scored = rnncast.score(rows, stores, **ID_OPTIONS).forecasts
    for table, actual in (
        (pd.concat([history, steps[:66]]), rows["path-2"]),
        (stores, scored["actual"]),
    ):
        days = table.pivot(index="ds", columns=ID_OPTIONS["id"], values="y").sort_index(axis=1)
        days = np.c_[days, days.sum(axis=1)][-14:]
        weeks = days[:7], days[0 if cumulative else 7 :]
        expected = [pd.DataFrame(week).groupby(lambda _: 0).agg(combine).iloc[0] for week in weeks]
        np.testing.assert_allclose(actual, np.transpose(expected).ravel())


@pytest.mark.parametrize(("combine", "sign"), [("max", 1), ("min", -1)])
def test_running_extremum_of_white_noise_matches_the_closed_form(combine, sign):
    noise = Forecast(np.zeros((1, 6)), np.tile(stats.norm.ppf(QUANTILE_GRID), (1, 6, 1)))
    periods = Periods.from_steps(*np.zeros((2, 1), int), 6).to_cumulative()
    white_noise = ErrorAutocorrelation(*np.zeros((2, 1)))
    actual = simulate_period_forecasts(
        noise, periods, white_noise, combine, np.full(6, -sign * np.inf)
    )
    expected_quantiles = stats.norm.ppf(np.array([0.1, 0.9]) ** (1 / np.c_[1:7]))
    np.testing.assert_allclose(
        actual.interpolate_quantiles((0.1, 0.9)).quantiles[:, 0],
        np.sort(sign * expected_quantiles),
        atol=0.1,
    )
    assert actual.mean[-1] == pytest.approx(sign * 1.267, abs=0.05)


def test_forecast_of_the_maximum_exceeds_the_maximum_of_the_forecasts(make_long_table):
    table = make_long_table(np.random.default_rng(0).normal(100, 5, (30, 200)))
    rows = rnncast.forecast(table, 6, model="pretrained", season=1, per=6, combine="max")
    assert rows["forecast"].mean() == pytest.approx(100 + 5 * 1.267, abs=1.5)
    assert set(rows["aggregate"]) == {"max per 6"}


def test_mean_and_last_aggregate_forecasts_and_components(stores):
    model = rnncast.fit(stores, 6, model="pretrained", **ID_OPTIONS)
    steps = model.predict(stores, explain=True).table
    for combine in "mean", "last":
        rows = model.predict(stores, per=3, combine=combine, explain=True).table
        expected = steps.filter(regex="forecast|part").groupby(steps.index // 3).agg(combine)
        columns = [
            "forecast",
            "part-season",
            "part-base",
            *["forecast-hi-80"] * (combine == "last"),
        ]
        np.testing.assert_allclose(rows[columns], expected[columns], rtol=0.01, atol=0.01)


def test_backtest_mase_is_equal_for_means_and_sums(stores):
    options = ID_OPTIONS | {"models": "smooth", "per": 7}
    sums, means = (
        rnncast.backtest(stores, 14, combine=combine, **options) for combine in ("sum", "mean")
    )
    np.testing.assert_allclose(means.scores["mase"], sums.scores["mase"])
    np.testing.assert_allclose(7 * means.scores["mae"], sums.scores["mae"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"combine": "max"}, 'combine="max" needs periods'),
        ({"combine": "median", "per": 2}, "must be one of sum, mean, max, min, last"),
        ({"combine": "max", "per": 2, "explain": True}, "do not add up"),
    ],
)
def test_invalid_combine_raises_input_error(stores, options, message):
    with pytest.raises(rnncast.InputError, match=message):
        rnncast.forecast(stores, 4, model="smooth", **ID_OPTIONS, **options)
