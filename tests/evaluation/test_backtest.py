import numpy as np
import pandas as pd
import pytest

import rnncast
from rnncast.models import fitting


@pytest.fixture
def ragged(shops):
    """s1 starts late, s2 ends early, and s3 has missing values."""
    shops.loc[[190, 233], "y"] = np.nan
    return shops.drop(index=[*range(60, 75), *range(176, 180)])


@pytest.fixture
def recipe(request, tiny):
    if request.param in ("ets", "arima"):
        pytest.importorskip("statsforecast")
    recipe = {"network": tiny, "auto": rnncast.named_recipe(preset="fast")}.get(request.param)
    return (recipe or rnncast.named_recipe(request.param)).replace_fields(name="forecast")


def run_backtest(table, recipe, horizon=6, **options):
    return rnncast.backtest(table, horizon, models=recipe, **options).forecasts


COLUMNS = ["forecast", "forecast-lo-80", "forecast-hi-95"]


@pytest.mark.parametrize("align", ["calendar", "series"])
@pytest.mark.parametrize("recipe", ["pooled", "smooth", "network"], indirect=True)
def test_every_fold_equals_a_forecast_from_its_cutoff(ragged, recipe, align):
    rows = run_backtest(ragged, recipe, folds=2, step=4, align=align)
    ends = ragged.groupby("shop")["month"].transform("max")
    for month_offset in (10, 6):
        cutoff = (ends if align == "series" else ends.max()) - pd.DateOffset(months=month_offset)
        history = ragged[ragged["month"] <= cutoff]
        expected = rnncast.forecast(history, 6, model=recipe)
        expected["cutoff"] = expected["shop"].map(history.groupby("shop")["month"].max())
        fold = expected[["shop", "month", "cutoff"]].merge(rows)
        assert len(fold) == 36
        np.testing.assert_allclose(fold[COLUMNS], expected[COLUMNS])
    actual = rows[["shop", "month"]].merge(ragged, how="left")["y"]
    np.testing.assert_array_equal(rows["y"], actual)


@pytest.mark.parametrize(
    "recipe",
    ["snaive", "smooth", "pooled", "unpooled", "ets", "arima", "network", "auto"],
    indirect=True,
)
def test_rolling_forecasts_use_past_values_only(ragged, recipe):
    options = {"refit": False, "step": 1, "folds": 15}
    if recipe.method in ("ets", "arima"):
        ragged, options["season"] = ragged[ragged["shop"] == "s3"], 1
    change = pd.Timestamp("2021-07-01")
    changed = ragged.assign(y=ragged["y"].mask(ragged["month"] >= change, 1.3 * ragged["y"]))
    first, second = (
        run_backtest(ragged, recipe, **options),
        run_backtest(changed, recipe, **options),
    )
    assert first["cutoff"].nunique() == 15
    is_before_change = first["cutoff"] < change
    assert is_before_change.any()
    np.testing.assert_allclose(
        first[is_before_change][COLUMNS], second[is_before_change][COLUMNS], rtol=1e-5
    )
    assert not np.allclose(
        first[~is_before_change]["forecast"], second[~is_before_change]["forecast"]
    )


@pytest.mark.parametrize("recipe", ["snaive", "smooth", "pooled", "network"], indirect=True)
def test_first_fold_without_refit_equals_a_forecast(shops, recipe):
    rows = run_backtest(shops, recipe, refit=False, step=1, folds=15)
    first = rows[rows["cutoff"] == rows["cutoff"].min()]
    expected = rnncast.forecast(shops[shops["month"] <= rows["cutoff"].min()], 6, model=recipe)
    np.testing.assert_allclose(first[COLUMNS], expected[COLUMNS], rtol=1e-4)


def test_season_is_inferred_before_the_cutoff():
    noise = np.random.default_rng(0).normal(100, 1, 240)
    seasonality = 30 * np.sin(np.arange(240) * 2 * np.pi / 8) * (np.arange(240) >= 60)
    tables = [pd.DataFrame({"ds": range(240), "y": y}) for y in (noise, noise + seasonality)]
    assert rnncast.inspect(tables[1]).facts["seasons"] == "8"
    first, second = (run_backtest(table, "snaive", horizon=180)["snaive"] for table in tables)
    pd.testing.assert_series_equal(first, second)


def test_only_known_covariates_are_used_after_the_cutoff(shops, tiny):
    rng, is_future = np.random.default_rng(0), shops["month"] > "2022-06-01"
    shops["deal"], shops["visits"] = rng.integers(0, 2, 360), rng.normal(size=360)
    shops["y"] *= 1 + shops["deal"]
    options = {"known": "deal", "past": "visits", "target": "y", "level": None}

    def backtest_point(table):
        return run_backtest(table, tiny, **options)[tiny.name]

    history = shops[~is_future]
    future = shops.loc[is_future, ["shop", "month", "deal"]]
    expected = rnncast.forecast(history, 6, model=tiny, future=future, **options)["forecast"]
    np.testing.assert_allclose(backtest_point(shops), expected)
    np.testing.assert_allclose(
        backtest_point(shops.assign(visits=shops["visits"].mask(is_future, 9))), expected
    )
    assert not np.allclose(
        backtest_point(shops.assign(deal=shops["deal"].mask(is_future, 1))), expected
    )


def test_multiple_targets_are_scored_as_separate_series(shops):
    backtest = rnncast.backtest(
        shops.assign(z=2 * shops["y"]), 6, models="snaive", target=["y", "z"]
    )
    rows = backtest.forecasts.pivot(index=["shop", "month"], columns="variable")
    for column in ("actual", "snaive"):
        np.testing.assert_allclose(rows[column, "z"], 2 * rows[column, "y"])
    assert len(backtest.series_scores) == 12


def test_group_column_is_passed_only_to_the_grouped_model(regions, monkeypatch):
    static_columns, fit = {}, fitting.fit_forecaster

    def record_static_columns(recipe, panel, *args):
        static_columns[recipe.name] = list(panel.static)
        return fit(recipe, panel, *args)

    monkeypatch.setattr(fitting, "fit_forecaster", record_static_columns)
    grouped = rnncast.named_recipe("pooled", name="grouped", group="region")
    rows = rnncast.backtest(regions, 6, models=[grouped, "pooled"]).forecasts
    assert static_columns == {"grouped": ["region"], "pooled": [], "snaive": []}
    expected = rnncast.forecast(regions[regions["month"] <= "2022-06-01"], 6, model=grouped)
    np.testing.assert_allclose(rows["grouped"], expected["forecast"])


def test_scores_are_means_over_series_of_means_over_folds(ragged):
    backtest = rnncast.backtest(ragged, 6, models="pooled", folds=2)
    rows = backtest.forecasts.dropna(subset="y")
    error = (rows["pooled"] - rows["y"]).abs()
    scale = [
        ragged.query("shop == @shop and month <= @cutoff")["y"].diff(12).abs().mean()
        for shop, cutoff in zip(rows["shop"], rows["cutoff"])
    ]
    terms = {
        "mae": error,
        "mase": error / scale,
        "smape": 200 * error / (rows["pooled"] + rows["y"]),
        "coverage_80": 100 * rows["y"].between(rows["pooled-lo-80"], rows["pooled-hi-80"]),
    }
    expected = pd.DataFrame(terms).groupby(rows["shop"]).mean().mean()
    np.testing.assert_allclose(
        backtest.scores.set_index("model").loc["pooled", list(terms)], expected
    )


def test_undefined_scores_and_unscored_series_are_counted(shops):
    shops.loc[shops["shop"] == "s0", "y"] = 5
    backtest = rnncast.backtest(shops.drop(index=range(100, 120)), 6, models="snaive")
    board = backtest.scores.iloc[0]
    assert (board["series"], board["mase_undefined"]) == (5, 1)
    assert board["mase"] == pytest.approx(backtest.series_scores["mase"][1:].mean())
    assert "MASE is undefined for 1 series" in repr(backtest)
    assert [note.series for note in backtest.notes if "Not scored" in note.text] == [("s1",)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 10}, "holds out 60 steps"),
        ({"folds": 0}, "folds="),
        ({"step": 1.5}, "step="),
        ({"align": "left"}, "align="),
        ({"models": ["smooth", rnncast.named_recipe("pooled", name="smooth")]}, "Rename one"),
    ],
)
def test_invalid_options_raise_input_error(shops, no_training, options, message):
    with pytest.raises(rnncast.InputError, match=message):
        rnncast.backtest(shops, 6, **options)


@pytest.mark.parametrize("model", ["pooled", "unpooled"])
def test_late_series_without_refit_uses_the_model_once_history_suffices(shops, model):
    late = shops.drop(index=range(30))
    rows = rnncast.backtest(late, 2, models=model, refit=False, step=1, folds=28).forecasts
    first = rnncast.fit(late[late["month"] <= rows["cutoff"].min()], 2, model=model)
    expected = first.predict(late[late["month"] <= rows["cutoff"].max()])
    assert not any(note.warn for note in expected.notes)
    np.testing.assert_allclose(
        rows[rows["shop"] == "s0"][model][-2:], expected.table["forecast"][:2]
    )


@pytest.mark.parametrize("refit", [True, False])
def test_missing_last_value_keeps_its_known_covariates(shops, tiny, refit):
    shops["deal"] = np.random.default_rng(0).integers(0, 2, 360)
    shops.loc[[58, 59], "deal"] = 0, 1
    shops["y"] *= 1 + shops["deal"]
    blank = shops.assign(y=shops["y"].mask(shops.index == 59))
    expected, actual = (
        run_backtest(table, tiny, known="deal", refit=refit, folds=1) for table in (shops, blank)
    )
    np.testing.assert_allclose(actual[tiny.name], expected[tiny.name])
