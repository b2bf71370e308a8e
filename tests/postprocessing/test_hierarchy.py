import numpy as np
import pandas as pd
import pytest

import rnncast

BASE_OPTIONS = {"id": ["store", "item"], "model": "smooth"}
GROUPINGS = ["all", "region", "store", "region,item"]


def assert_coherent(table, columns):
    bottom_level = table[table["total"].isna()]
    for grouping, rows in table.groupby("total"):
        keys = [*([] if grouping == "all" else grouping.split(",")), "ds"]
        expected = bottom_level.groupby(keys)[columns].sum().loc[rows.set_index(keys).index]
        np.testing.assert_allclose(rows[columns], expected, atol=1e-9)


@pytest.mark.parametrize(
    "extra_options", [{}, {"point": "mean"}, {"point": "mean", "cap": 30, "per": "W"}]
)
def test_forecasts_means_paths_and_components_are_coherent_and_nonnegative(stores, extra_options):
    options = {"total": GROUPINGS, "mean": True, "paths": 3, "explain": True}
    table = rnncast.forecast(stores, 14, **BASE_OPTIONS, **options, **extra_options)
    assert_coherent(table, ["forecast", "forecast-mean", "path-1", "path-3", "part-base"])
    assert table.filter(regex="forecast|path").min(axis=None) >= 0
    bounds = table[[f"forecast-{end}" for end in ("lo-95", "lo-80", "hi-80", "hi-95")]]
    assert (np.diff(bounds) >= 0).all()
    np.testing.assert_allclose(table.filter(like="part-").sum(axis=1), table["forecast"])


def test_aggregated_ids_are_null_and_integer_ids_stay_integers(stores, tmp_path):
    rnncast.forecast(stores, 1, **BASE_OPTIONS, total=["store", "all"], output=tmp_path / "out.csv")
    table = pd.read_csv(tmp_path / "out.csv", dtype=str, keep_default_na=False)
    assert table[["store", "item", "total"]].to_numpy().tolist()[5:] == [
        ["3", "tea", ""],
        ["1", "", "store"],
        ["2", "", "store"],
        ["3", "", "store"],
        ["", "", "all"],
    ]


def test_model_aggregates_by_a_column_absent_from_training(stores):
    model = rnncast.fit(stores.drop(columns="region"), 3, **BASE_OPTIONS)
    table = model.predict(stores, total="region", point="mean").table
    assert table.dropna(subset="total")["region"].unique().tolist() == ["north", "south"]
    assert_coherent(table, ["forecast"])


def test_totals_impute_gaps_and_exclude_ended_series(make_long_table):
    values = np.full((8, 40), 10.0)
    values[0, 37] = np.nan
    table = make_long_table(values).query(
        "~(unique_id == 1 and ds > 38) and ~(unique_id == 2 and ds > 9)"
    )
    with pytest.warns(rnncast.ForecastWarning, match="add nothing to totals: unique_id 2"):
        forecast = rnncast.forecast(table, 4, model="snaive", total="all", season=4)
    assert forecast.dropna(subset="total")["forecast"].tolist() == pytest.approx([70] * 4)
    assert_coherent(forecast, ["forecast"])


def test_different_targets_are_not_summed(stores):
    stores["cost"] = 1000 + stores["y"]
    table = rnncast.forecast(stores, 1, **BASE_OPTIONS, target=["y", "cost"], total="all")
    totals = table.dropna(subset="total").set_index("variable")["forecast"]
    assert totals["y"] < 200 < 6000 < totals["cost"]


@pytest.mark.parametrize("is_correlated", [True, False])
def test_total_interval_and_paths_reflect_cross_series_correlation(make_long_table, is_correlated):
    rng = np.random.default_rng(1)
    walks = rng.normal(size=(1 if is_correlated else 40, 200)).cumsum(axis=1)
    table = make_long_table(60 + walks + rng.normal(0, 0.2, (40, 200)))
    model = rnncast.fit(table, 4, model="pretrained", season=1)
    total = model.predict(table, total="all", paths=400).table.iloc[-1]
    expected = 2 * 1.2816 * 2 * (40 if is_correlated else 40**0.5)
    width = total["forecast-hi-80"] - total["forecast-lo-80"]
    assert width == pytest.approx(expected, rel=0.35)
    paths = total.filter(like="path").astype(float)
    assert np.ptp(paths.quantile([0.1, 0.9])) == pytest.approx(width, rel=0.1)
    without_totals = (
        model.predict(table, paths=400).table.query("ds == 203").filter(like="path").sum()
    )
    assert np.ptp(without_totals.quantile([0.1, 0.9])) == pytest.approx(expected, rel=0.35)


def test_backtest_scores_every_level_on_aggregated_actuals(stores):
    options = {"id": ["store", "item"], "total": ["store", "all"], "per": 7, "folds": 2}
    backtest = rnncast.backtest(stores, 14, models="smooth", **options)
    assert_coherent(backtest.forecasts, ["y", "smooth", "snaive"])
    top = backtest.forecasts.query("total == 'all'")
    weeks = stores.groupby("ds")["y"].sum().to_numpy()[-28:].reshape(4, 7).sum(axis=1)
    assert top["y"].tolist() == weeks.tolist()
    scores = backtest.scores.fillna({"total": ""}).set_index(["total", "model"])
    assert scores["series"].tolist() == [6, 6, 3, 3, 1, 1]
    assert scores.loc[("all", "smooth"), "mae"] == pytest.approx(abs(top["smooth"] - weeks).mean())


@pytest.mark.parametrize("refit", [True, False])
def test_backtest_of_aggregates_does_not_leak_test_values(stores, refit):
    options = {"id": ["store", "item"], "total": "all", "cumulative": True, "refit": refit}
    changed = stores.assign(y=stores["y"].where(stores["ds"] < "2024-03-04", 999))
    forecasts = [
        rnncast.backtest(table, 7, models="smooth", folds=2, **options).forecasts.drop(columns="y")
        for table in (stores, changed)
    ]
    pd.testing.assert_frame_equal(*forecasts)


@pytest.mark.parametrize(
    ("total", "message"),
    [
        ("shop", r"'shop' \(total=\) is not in the table, which has 'ds'"),
        ("noise", r"'noise' \(total=\) changes within"),
        ("y", r"'y' \(total=\) cannot be target= too"),
        ("store,", "must be all, or columns"),
    ],
)
def test_invalid_grouping_column_raises_input_error(stores, total, message):
    with pytest.raises(rnncast.InputError, match=message):
        rnncast.forecast(
            stores.assign(noise=range(len(stores))), 3, **BASE_OPTIONS, target="y", total=total
        )


def make_promotion_table(make_long_table, promoted_brands):
    """Return six brands whose sales triple on promotion, with `promoted_brands` in the future."""
    rng = np.random.default_rng(0)
    promoted = np.c_[
        rng.random((6, 100)) < 0.3, np.isin(range(6), promoted_brands)[:, None].repeat(4, 1)
    ]
    sales = 100 * (1 + 2 * promoted) * rng.lognormal(0, 0.1, promoted.shape)
    sales[:, 100:] = np.nan
    return make_long_table(sales, "2021-01-04", "W-MON").assign(
        promo=promoted.ravel().astype(float)
    )


def test_totals_leave_forecasts_with_known_covariates_unchanged(make_long_table):
    model = rnncast.fit(
        make_promotion_table(make_long_table, []), 4, model="pretrained", known="promo"
    )
    for promoted_brands, expected in ([], 600), ([2], 800):
        table = make_promotion_table(make_long_table, promoted_brands)
        without_totals, with_totals = (
            model.predict(table, total=total).table for total in (None, "all")
        )
        columns = list(without_totals.filter(like="forecast"))
        np.testing.assert_allclose(with_totals[columns][:24], without_totals[columns])
        np.testing.assert_allclose(with_totals["forecast"][24:], expected, rtol=0.08)


def forecast_with_and_without_totals(table, horizon):
    model = rnncast.fit(table, horizon, preset="fast", season=1)
    without_totals = model.predict(table).table["forecast"]
    result = model.predict(table, total="all")
    return without_totals, result.table["forecast"][: len(without_totals)], result


@pytest.fixture(params=[False, True], ids=["all-series", "sampled"])
def residual_sampling(request, monkeypatch):
    """Compute backtest residuals for all series, or for a sample as in a large table."""
    if request.param:
        monkeypatch.setattr("rnncast.postprocessing.backtest_residuals.MAX_SAMPLED_SERIES", 30)


def test_reconciliation_recovers_a_common_trend_from_noisy_series(
    make_long_table, residual_sampling
):
    noise = np.random.default_rng(0).normal(0, 25, (100, 50))
    without_totals, with_totals, result = forecast_with_and_without_totals(
        make_long_table(100 + 0.8 * np.arange(50) + noise), 6
    )
    truth = 100 + 0.8 * 52.5
    assert abs(with_totals.mean() - truth) < abs(without_totals.mean() - truth) / 2
    assert any("toward those of their totals" in note.text for note in result.notes)


def test_reconciliation_barely_changes_independent_random_walks(make_long_table):
    walks = 200 + 3 * np.random.default_rng(0).normal(size=(30, 80)).cumsum(axis=1)
    without_totals, with_totals, _ = forecast_with_and_without_totals(make_long_table(walks), 4)
    np.testing.assert_allclose(with_totals, without_totals, rtol=0.005)


@pytest.mark.parametrize("correlation", [0, 0.3, 0.9])
def test_total_interval_width_matches_the_equicorrelation_formula(
    make_long_table, correlation, residual_sampling
):
    rng = np.random.default_rng(0)
    common, idiosyncratic = rng.normal(size=(3, 1, 200)), rng.normal(size=(3, 20, 200))
    values = 100 + 5 * (correlation**0.5 * common + (1 - correlation) ** 0.5 * idiosyncratic)
    table = make_long_table(values.reshape(60, -1), region=np.repeat(list("abc"), 20))
    options = {"model": "pretrained", "season": 1, "total": "region", "id": "unique_id"}
    totals = rnncast.forecast(table, 6, **options).dropna(subset="total")
    width = (totals["forecast-hi-80"] - totals["forecast-lo-80"]).mean()
    assert width == pytest.approx(2.563 * 5 * np.sqrt(20 + 380 * correlation), rel=0.2)


def test_totals_are_invariant_to_ids_grouping_order_and_block_size(stores, monkeypatch):
    model = rnncast.fit(stores, 6, id=BASE_OPTIONS["id"], model="pretrained")

    def predict_sorted(table, groupings, **extra_options):
        rows = model.predict(table, total=groupings, per=3, **extra_options).table
        return np.sort(rows.filter(like="forecast"), axis=0)

    expected = predict_sorted(stores, GROUPINGS)
    monkeypatch.setattr("rnncast.models.forecaster.POINTS_PER_BLOCK", 200)
    renamed = stores.assign(store=9 - stores["store"])
    np.testing.assert_allclose(
        predict_sorted(renamed, GROUPINGS[::-1], jobs=1), expected, rtol=1e-3
    )


def test_new_series_contributes_its_forecast_but_no_history_to_totals(make_long_table):
    values = np.random.default_rng(0).poisson(np.c_[[20, 30, 40, 50, 60, 0]], (6, 63)).astype(float)
    values[5], values[:, 59:] = np.nan, np.nan  # from a Thursday
    table = make_long_table(values, "2024-01-01", kind=list("aaaaab"))
    options = {"model": "pretrained", "id": "unique_id", "total": ["kind", "all"], "per": "W"}
    assert_coherent(rnncast.forecast(table, 4, **options), ["forecast"])
    minima = rnncast.forecast(table, 4, combine="min", **options).filter(like="forecast")
    assert minima["forecast"][5] > 10
    np.testing.assert_allclose(minima.iloc[7, :3], minima.iloc[5, :3], rtol=0.02)


def test_totals_of_a_saved_model_do_not_load_bundled_weights(
    make_long_table, tmp_path, monkeypatch
):
    table = make_long_table(100 + np.arange(30) + np.random.default_rng(0).normal(0, 10, (4, 30)))
    model = rnncast.fit(table, 2, members=1)
    expected = model.predict(table, total="all").table
    model.save(tmp_path / "model.rnncast")
    for module in ("pretrained", "auto.training"):
        monkeypatch.setattr(f"rnncast.models.methods.{module}.load_bundled_network", pytest.fail)
    actual = rnncast.load(tmp_path / "model.rnncast").predict(table, total="all").table
    pd.testing.assert_frame_equal(actual, expected)
