"""Interoperability with utilsforecast, Polars and sktime."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from utilsforecast import losses
from utilsforecast.evaluation import evaluate
from utilsforecast.plotting import plot_series

import rnncast


@pytest.fixture(scope="module")
def sales():
    table = pd.read_csv(Path(__file__).parents[1] / "examples" / "sales.csv", parse_dates=["month"])
    ids = table["store"] + "/" + table["item"]
    return pd.DataFrame({"unique_id": ids, "ds": table["month"], "y": table["sales"].astype(float)})


@pytest.fixture(params=[pd.DataFrame, pl.from_pandas], ids=["pandas", "polars"])
def to_frame(request):
    return request.param


def test_utilsforecast_evaluate_accepts_forecasts(sales, to_frame):
    train = to_frame(sales[sales.groupby("unique_id").cumcount(ascending=False) >= 6])
    table = rnncast.forecast(train, 6, model="smooth")
    join = table.merge if isinstance(table, pd.DataFrame) else table.join
    metrics = [partial(losses.mase, seasonality=12), losses.coverage]
    joined = join(to_frame(sales), on=["unique_id", "ds"])
    external_scores = evaluate(joined, metrics, train_df=train, level=[80], agg_fn="mean")
    external_scores = dict(zip(external_scores["metric"], external_scores["forecast"]))
    scores = rnncast.backtest(sales, 6, models="smooth").scores.set_index("model").loc["smooth"]
    assert external_scores["mase"] == pytest.approx(scores["mase"])
    assert 100 * external_scores["coverage_level80"] == pytest.approx(scores["coverage_80"])


def test_utilsforecast_evaluate_accepts_backtests(sales, to_frame):
    backtest = rnncast.backtest(to_frame(sales), 6, models="smooth", folds=2)
    external_scores = evaluate(backtest.forecasts, [losses.smape, losses.mae], agg_fn="mean")
    metric = np.array(external_scores["metric"])
    for model, smape, mae in zip(*(backtest.scores[name] for name in ("model", "smape", "mae"))):
        assert 200 * np.array(external_scores[model])[metric == "smape"].mean() == pytest.approx(
            smape
        )
        assert np.array(external_scores[model])[metric == "mae"].mean() == pytest.approx(mae)


def test_plot_series_accepts_forecasts_and_backtests(sales, to_frame):
    history = to_frame(sales)
    tables = {
        "forecast": rnncast.forecast(history, 6, model="smooth"),
        "smooth": rnncast.backtest(history, 6, models="smooth").forecasts,
    }
    for name, table in tables.items():
        figure = plot_series(history, table, ids=["east/coffee"], models=[name], level=[80])
        plotted_lines = {line.get_label(): line.get_ydata() for line in figure.axes[0].lines}
        np.testing.assert_allclose(plotted_lines[name][-6:], table[name][:6])
        assert len(figure.axes[0].collections) >= 1


def test_polars_dtypes_are_preserved(sales):
    data = pl.from_pandas(sales).cast({"unique_id": pl.Categorical, "ds": pl.Date})
    table = rnncast.forecast(data, 3, model="smooth")
    assert table.select("unique_id", "ds").schema == data.select("unique_id", "ds").schema
    expected = rnncast.forecast(sales, 3, model="smooth")
    np.testing.assert_allclose(table["forecast"], expected["forecast"])


@pytest.fixture
def forecaster_class():
    pytest.importorskip("sktime")
    from rnncast.sktime import RnncastForecaster

    return RnncastForecaster


@pytest.mark.slow
def test_forecaster_passes_sktime_estimator_checks(forecaster_class):
    from sktime.utils.estimator_checks import check_estimator

    results = check_estimator(forecaster_class, verbose=False)
    assert len(results) > 100
    assert {name: result for name, result in results.items() if result != "PASSED"} == {}


def test_sktime_panel_is_fitted_with_one_global_model(forecaster_class, sales):
    recipe = rnncast.named_recipe("stacked-lstm-cocob", members=1, training={"steps": 30})
    y = sales.assign(ds=sales["ds"].dt.to_period("M")).set_index(["unique_id", "ds"])
    fitted = forecaster_class(recipe).fit(y, fh=[2, 6])
    expected = rnncast.forecast(sales, 6, model=recipe).groupby("unique_id").nth([1, 5])
    predicted = fitted.predict()
    assert list(predicted.index) == list(
        zip(expected["unique_id"], expected["ds"].dt.to_period("M"))
    )
    np.testing.assert_allclose(predicted["y"], expected["forecast"])
    bounds = expected[["forecast-lo-80", "forecast-hi-80"]]
    np.testing.assert_allclose(fitted.predict_interval(coverage=0.8), bounds)


def test_sktime_forecasts_start_at_cutoff(forecaster_class):
    steps = {"b": range(6), "a": range(4)}
    index = pd.MultiIndex.from_tuples([(name, step) for name in steps for step in steps[name]])
    y = pd.DataFrame({"y": [1.0, 2, 1, 2, 1, 2, 5, 7, 5, 7]}, index)
    fitted = forecaster_class("snaive", {"season": 1}).fit(y, fh=[1])
    assert fitted.predict()["y"].to_dict() == {("a", 6): 7, ("b", 6): 2}
    newer = pd.DataFrame({"y": [8.0, 3]}, pd.MultiIndex.from_tuples([("a", 6), ("b", 6)]))
    fitted.update(newer, update_params=False)
    assert fitted.predict()["y"].to_dict() == {("a", 7): 8, ("b", 7): 3}
