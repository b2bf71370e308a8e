import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rnncast
from rnncast.data.forecast import Forecast
from rnncast.postprocessing.dependence import ErrorAutocorrelation
from rnncast.postprocessing.distribution import clip_distribution
from rnncast.postprocessing.request import ForecastRequest
from rnncast.postprocessing.sampling import simulate_period_forecasts
from rnncast.postprocessing.temporal_aggregation import Periods

FULL_GRID = ForecastRequest(path_count=1).required_probabilities
BASE_OPTIONS = {"id": ["store", "item"], "model": "smooth"}


def make_normal_forecast(means, stds):
    means = np.array(means, float)
    quantiles = means[..., None] + np.array(stds)[..., None] * stats.norm.ppf(FULL_GRID)
    return Forecast(means, quantiles, FULL_GRID, means)


@pytest.mark.parametrize("shock_weight", [0.0, 0.4, 1.0])
def test_sums_of_normal_steps_match_the_closed_form_quantiles(shock_weight):
    shocks = np.eye(6) + shock_weight * np.tri(6, k=-1)
    forecast = make_normal_forecast([[5] * 6], [np.linalg.norm(shocks, axis=1)])
    periods = Periods.from_steps(np.array([0]), np.array([10]), 6).to_cumulative()
    quantiles = simulate_period_forecasts(
        forecast,
        periods,
        ErrorAutocorrelation(np.array([shock_weight]), np.ones(1)),
        "sum",
        np.zeros(6),
    ).quantiles
    stds = np.linalg.norm(shocks.cumsum(axis=0), axis=1)
    z_scores = (quantiles[:, 0, FULL_GRID.index(0.95)] - 5 * np.arange(1, 7)) / stds
    np.testing.assert_allclose(z_scores, 1.645, atol=0.1)


@pytest.mark.parametrize(("floor", "cap"), [(0, np.inf), (-0.4, 1.3), (9, 12), (-np.inf, -1)])
def test_bounded_mean_equals_the_censored_distribution_mean(floor, cap):
    expected = stats.norm.ppf((np.arange(10_000) + 0.5) / 10_000).clip(floor, cap).mean()
    assert clip_distribution(make_normal_forecast([[0]], [[1]]), floor, cap).mean == pytest.approx(
        expected, abs=0.01
    )


def test_sum_intervals_cover_for_random_walks_and_white_noise_in_one_table(make_long_table):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(600, 86))
    values[:300] = values[:300].cumsum(axis=1)
    options = {"model": "pooled", "season": 1, "group": "walks", "per": 6, "level": 80}
    table = rnncast.forecast(
        make_long_table(100 + values[:, :80], walks=np.arange(600) < 300), 6, **options
    )
    actual = (100 + values[:, 80:]).sum(axis=1)
    is_covered = table["forecast-lo-80"].le(actual) & table["forecast-hi-80"].ge(actual)
    assert is_covered.to_numpy().reshape(2, -1).mean(axis=1) == pytest.approx([0.8, 0.8], abs=0.1)


def test_partial_first_month_includes_actuals_and_unfinished_month_is_dropped(stores):
    model = rnncast.fit(stores, 60, **BASE_OPTIONS)
    steps = model.predict(stores, point="mean").table.rename(columns={"forecast": "y"})
    with pytest.warns(rnncast.ForecastWarning, match="does not finish the last period"):
        table = model.predict(stores, point="mean", per="MS").table
    months = pd.concat([stores, steps]).groupby(["store", "item", pd.Grouper(key="ds", freq="MS")])
    expected = months["y"].sum().loc[:, :, "2024-03":"2024-04"]
    assert table["ds"].tolist() == expected.index.get_level_values("ds").tolist()
    np.testing.assert_allclose(table["forecast"], expected)
    running = model.predict(stores, point="mean", per="month", cumulative=True).table
    np.testing.assert_allclose(running["forecast"], expected.groupby(["store", "item"]).cumsum())


def test_paths_are_seeded_and_match_step_and_sum_quantiles(stores):
    model = rnncast.fit(stores, 8, **BASE_OPTIONS)
    steps, same_seed, other_seed = (
        model.predict(stores, paths=1000, seed=seed).table for seed in (1, 1, 2)
    )
    sums = model.predict(stores, paths=1000, seed=1, cumulative=True).table
    assert steps.equals(same_seed)
    assert not steps.equals(other_seed)
    np.testing.assert_allclose(sums["path-7"], steps.groupby(["store", "item"])["path-7"].cumsum())
    for table, tolerance in (steps, 0.005), (sums, 0.04):
        above = table.filter(like="path").gt(table["forecast-hi-80"], axis=0).mean(axis=1)
        np.testing.assert_allclose(above, 0.1, atol=tolerance)


def test_quantile_columns_match_interval_bounds(stores):
    model = rnncast.fit(stores, 3, **BASE_OPTIONS)
    table = model.predict(stores, level=80, quantile=[90, 2.5, 97.5]).table
    assert [name.removeprefix("forecast") for name in table][3:] == [
        *("", "-lo-80", "-hi-80", "-q-2.5", "-q-90", "-q-97.5")
    ]
    assert table["forecast-q-90"].equals(table["forecast-hi-80"])
    assert len(model.predict(stores, level=None, quantile=90).table.columns) == 5


def test_bounds_apply_to_steps_paths_and_sums(stores):
    options = BASE_OPTIONS | {"floor": 2, "cap": 20, "paths": 5, "point": "mean", "quantile": 99.9}
    for per in 1, 3:
        values = rnncast.forecast(stores, 6, per=per, **options).filter(regex="forecast|path")
        assert (values.min(axis=None), values.max(axis=None)) == pytest.approx((2 * per, 20 * per))
    backtest = rnncast.backtest(
        stores, 6, id=BASE_OPTIONS["id"], models="smooth", cap=20, quantile=90
    )
    assert backtest.forecasts.filter(like="smooth").max(axis=None) == 20
    met = backtest.forecasts.eval("y <= `smooth-q-90`").mean()
    assert backtest.scores.set_index("model").loc["smooth", "met_90"] == pytest.approx(100 * met)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"per": "QS"}, "finishes no period"),
        ({"per": "h"}, "shorter than a step"),
        ({"per": "soon"}, "a number of steps or a period"),
        ({"per": 0}, "whole number"),
        ({"quantile": 100}, "percentage from 1 to 99.9"),
        ({"point": "mode"}, "mean or median"),
        ({"floor": 3, "cap": 1}, "must be below"),
        ({"cap": "high"}, "must be a number"),
        ({"paths": 0}, "whole number"),
    ],
)
def test_invalid_request_raises_input_error(stores, options, message):
    with pytest.raises(rnncast.InputError, match=message):
        rnncast.forecast(stores, 7, **BASE_OPTIONS, **options)


def test_predict_folder_supports_temporal_aggregation_but_not_totals(stores, tmp_path):
    (tmp_path / "in").mkdir()
    for store, rows in stores.groupby("store"):
        rows.to_parquet(tmp_path / "in" / f"{store}.parquet")
    model = rnncast.fit(stores, 6, **BASE_OPTIONS)
    for per in 2, 3:  # changed options must start a new run, not resume the last one
        model.predict_folder(tmp_path / "in", tmp_path / "out", per=per, point="mean", paths=2)
        expected = model.predict(stores, per=per, point="mean").table["forecast"]
        np.testing.assert_allclose(pd.read_parquet(tmp_path / "out")["forecast"], expected)
    with pytest.raises(rnncast.InputError, match="needs all series at once"):
        model.predict_folder(tmp_path / "in", tmp_path / "out", total="all")


@pytest.mark.parametrize("options", [{"per": 4}, {"cumulative": True}, {"per": 1, "horizon": 1}])
def test_sum_intervals_of_shards_equal_those_of_the_whole_table(make_long_table, tmp_path, options):
    # Rounding ties some series' means, and the short series alone would allow a shorter backtest.
    rng = np.random.default_rng(0)
    values = rng.normal(size=(30, 60))
    values[::2] = values[::2].cumsum(axis=1)
    values = (100 + values).round()
    values[1::4] = rng.permuted(np.tile(values[1], (8, 1)), axis=1)
    table = make_long_table(values).query("unique_id % 3 > 0 or ds >= 42")
    (tmp_path / "in").mkdir()
    for index, shard in table.groupby(table["unique_id"] % 3):
        shard.to_parquet(tmp_path / "in" / f"{index}.parquet", index=False)
    model = rnncast.fit(table, options.get("horizon", 8), model="smooth", season=1)
    model.predict_folder(tmp_path / "in", tmp_path / "out", **options)
    actual = pd.read_parquet(tmp_path / "out").sort_values(["unique_id", "ds"])
    expected = model.predict(table, **options).table
    np.testing.assert_allclose(actual.filter(like="forecast"), expected.filter(like="forecast"))


def test_pretrained_default_is_the_mean_and_metrics_use_their_optimal_statistic(make_long_table):
    table = make_long_table(np.random.default_rng(0).poisson(0.3, (40, 80)).astype(float))
    model = rnncast.fit(table, 6, model="pretrained")
    mean, median = (model.predict(table, point=point).table for point in (None, "median"))
    assert mean["forecast"].mean() == pytest.approx(0.3, rel=0.15)
    assert median["forecast"].mean() < 0.1
    for point in None, "median":
        options = {"point": point, "quantile": 50, "mean": True}
        backtest = rnncast.backtest(table, 6, models="pretrained", **options)
        rows, scores = backtest.forecasts, backtest.scores.set_index("model").loc["pretrained"]
        assert scores["mae"] == pytest.approx(abs(rows["pretrained-q-50"] - rows["y"]).mean())
        assert scores["bias"] == pytest.approx((rows["pretrained-mean"] - rows["y"]).mean())


def test_components_recover_seasonality_and_are_additive(stores):
    options = {"id": BASE_OPTIONS["id"], "model": "pretrained", "explain": True, "total": "all"}
    steps = rnncast.forecast(stores, 7, **options)
    expected_season = 0.4 * 84.3 * np.sin(np.arange(130, 137) * 2 * np.pi / 7)
    np.testing.assert_allclose(steps["part-season"][-7:], expected_season, atol=8)
    sums = rnncast.forecast(stores, 7, cumulative=True, **options)
    np.testing.assert_allclose(sums["part-season"][-7:], steps["part-season"][-7:].cumsum())
    np.testing.assert_allclose(sums.filter(like="part-").sum(axis=1), sums["forecast"])


HEAVY_TAIL = pytest.mark.xfail(strict=True, reason="the network's 99% bound is 241 here")


@pytest.mark.parametrize("rate", [0.05, 0.5, 3])
def test_mean_of_counts_is_robust_to_a_spike(make_long_table, rate):
    values = np.random.default_rng(0).poisson(rate, (200, 90)).astype(float)
    values[::4, -9] = 15 * (1 + rate)
    table = rnncast.forecast(make_long_table(values), 6, model="pretrained", season=1, level=99)
    assert table["forecast"].mean() == pytest.approx(rate, rel=0.2, abs=0.04)


@pytest.mark.parametrize("rate", [pytest.param(0.05, marks=HEAVY_TAIL), 0.5, 3])
def test_upper_bound_of_counts_is_robust_to_a_spike(make_long_table, rate):
    values = np.random.default_rng(0).poisson(rate, (200, 90)).astype(float)
    values[::4, -9] = 15 * (1 + rate)
    table = rnncast.forecast(make_long_table(values), 6, model="pretrained", season=1, level=99)
    assert table["forecast-hi-99"].max() < 200


@pytest.mark.parametrize(("freq", "first_day"), [("W-SUN", -6), ("W-MON", 0)])
@pytest.mark.parametrize("per", ["MS", "ME", "QS"])
@pytest.mark.parametrize(
    ("combine", "cumulative"), [("sum", False), ("mean", False), ("sum", True)]
)
def test_weeks_are_prorated_into_months(make_long_table, freq, first_day, per, combine, cumulative):
    # A repeating season, which seasonal naive forecasts exactly.
    values = np.tile(np.random.default_rng(0).uniform(500, 900, (2, 5)), 18)
    table = make_long_table(values, "2024-01-01", freq)
    history = table.groupby("unique_id").head(61)
    options = {"per": per, "combine": combine, "cumulative": cumulative, "total": "all"}
    forecast = rnncast.forecast(history, 29, model="snaive", season=5, **options)
    assert set(forecast["aggregate"].str.split().str[0]) == {"prorated"}

    days = pd.date_range(table["ds"][0] + pd.Timedelta(days=first_day), periods=90 * 7)
    daily = pd.Series(values.sum(axis=0).repeat(7) / (7 if combine == "sum" else 1), days)
    totals = forecast[forecast["total"] == "all"]
    expected = daily.resample(per).agg(combine)[totals["ds"]]
    assert len(expected) >= 2
    np.testing.assert_allclose(totals["forecast"], expected.cumsum() if cumulative else expected)
    scored = rnncast.score(forecast, table).forecasts
    np.testing.assert_allclose(scored["actual"], forecast["forecast"])


def test_stored_sums_of_whole_weeks_are_scored_on_whole_weeks(make_long_table):
    table = make_long_table(np.full((1, 60), 700.0), "2024-01-01", "W")
    stored = pd.DataFrame({"unique_id": 0, "ds": pd.to_datetime(["2024-06-01", "2024-07-01"])})
    stored = stored.assign(forecast=3000.0, aggregate="sum per MS")
    assert rnncast.score(stored, table).forecasts["actual"].tolist() == [3500, 2800]
