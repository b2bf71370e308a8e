import sys

import numpy as np
import pandas as pd
import pytest

import rnncast


def forecast_points(table, model, horizon=6, **options):
    """Return the point forecasts [series, horizon] of `model` for `table`."""
    forecast_table = rnncast.forecast(table, horizon, model=model, level=None, **options)
    return forecast_table["forecast"].to_numpy().reshape(-1, horizon)


def test_seasonal_naive_fills_missing_values_from_earlier_seasons():
    values = {"a": [1, 2, np.nan, 4, 5, np.nan, 7, np.nan, np.nan], "short": [8, 9]}
    values["without gaps"] = range(9)
    table = pd.concat(
        pd.DataFrame({"unique_id": name, "ds": range(len(y)), "y": y}) for name, y in values.items()
    )
    points = forecast_points(table, "snaive", 4, season=3)
    assert points.tolist()[:2] == [[7, 5, 7, 7], [9, 8, 9, 9]]


def fit_least_squares(series, lags, ridge, intercept):
    """Return reference ridge coefficients, from `lstsq` on the augmented lag matrix."""
    rows = [(y[t - lags : t], y[t]) for y in series for t in range(lags, len(y))]
    design_matrix = np.array([[*lagged, intercept] for lagged, _ in rows])
    design_matrix = np.vstack([design_matrix, np.sqrt(ridge * len(rows)) * np.eye(lags + 1)])
    return np.linalg.lstsq(design_matrix, [y for _, y in rows] + [0] * (lags + 1))[0]


@pytest.mark.parametrize("model", ["pooled", "unpooled"])
@pytest.mark.parametrize(
    ("lags", "ridge", "intercept"), [("larger", 0, False), (10, 0, True), (10, 0.01, False)]
)
def test_regressions_equal_least_squares(shops, model, lags, ridge, intercept):
    values = shops["y"].to_numpy().reshape(6, -1)
    scaled, lag_count = values / values.mean(axis=1, keepdims=True), {"larger": 15}.get(lags, lags)
    expected = []
    for series, mean in zip(scaled, values.mean(axis=1)):
        coefficients = fit_least_squares(
            scaled if model == "pooled" else [series], lag_count, ridge, intercept
        )
        path = list(series)
        for _ in range(6):
            path.append(coefficients @ [*path[-lag_count:], intercept])
        expected.append(mean * np.array(path[-6:]))
    settings = {"lags": lags, "ridge": ridge, "intercept": intercept}
    recipe = rnncast.named_recipe(model, regression=settings)
    np.testing.assert_allclose(forecast_points(shops, recipe), expected, rtol=1e-7)


def test_automatic_ridge_reduces_the_error_of_an_overparameterised_regression(shops):
    recipes = [
        rnncast.named_recipe("unpooled", name=str(ridge), regression={"lags": 26, "ridge": ridge})
        for ridge in (0, "auto")
    ]
    scores = rnncast.backtest(shops, 6, models=recipes, level=None).scores.set_index("model")
    assert scores.loc["auto", "smape"] < 0.8 * scores.loc["0", "smape"]


def test_ets_equals_statsforecast_in_process_and_in_worker_processes(shops, monkeypatch):
    models = pytest.importorskip("statsforecast.models")
    shops = shops[(shops["shop"] < "s3") & (shops["month"] < "2020")]
    estimator = models.AutoETS(season_length=3)
    expected = [estimator.forecast(y, 6)["mean"] for y in shops["y"].to_numpy().reshape(3, -1)]
    np.testing.assert_allclose(forecast_points(shops, "ets", season=3), expected)
    monkeypatch.setattr("rnncast.runtime.processes.MIN_ITEMS_PER_PROCESS", 1)
    np.testing.assert_allclose(forecast_points(shops, "ets", season=3, jobs=2), expected)


@pytest.mark.parametrize("positive", [True, False])
def test_arima_equals_statsforecast_with_a_log_transform_for_positive_series(shops, positive):
    models = pytest.importorskip("statsforecast.models")
    table = shops[:30].assign(y=shops["y"][:30] - (0 if positive else 50))
    transform, inverse_transform = (np.log, np.exp) if positive else (np.array, np.array)
    target = transform(table["y"].to_numpy())
    expected = models.AutoARIMA(season_length=3).forecast(target, 6)["mean"]
    np.testing.assert_allclose(
        forecast_points(table, "arima", season=3)[0], inverse_transform(expected)
    )


def test_missing_extra_is_reported_before_training(shops, monkeypatch, no_training):
    monkeypatch.setitem(sys.modules, "statsforecast", None)
    with pytest.raises(rnncast.InputError, match=r'model="ets" needs .* pip install ".\[stats\]"'):
        rnncast.backtest(shops, 6, models=["pooled", "ets"])


def test_grouped_model_equals_separate_models_per_group(shops, regions):
    expected = [
        forecast_points(shops[regions["region"] == name], "pooled") for name in ("north", "south")
    ]
    np.testing.assert_allclose(
        forecast_points(regions, "pooled", group="region"), np.vstack(expected)
    )


def test_unseen_group_uses_the_fallback_and_gets_a_note(shops, regions):
    model = rnncast.fit(regions[regions["region"] == "north"], 6, model="pooled", group="region")
    result = model.predict(regions)
    expected = [
        forecast_points(rows, "pretrained", point="median")[0] for _, rows in shops.groupby("shop")
    ]
    np.testing.assert_allclose(
        result.requested.step_values.output_point[3:], expected[3:], rtol=1e-4
    )
    assert ("s3", "s4", "s5") in [note.series for note in result.notes]
