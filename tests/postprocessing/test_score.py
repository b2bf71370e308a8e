import re

import numpy as np
import pandas as pd
import pytest

import rnncast

ID_OPTIONS = {"id": ["store", "item"]}
TOTAL_OPTIONS = {"total": ["region", "all"]}


@pytest.mark.parametrize(
    ("totals", "aggregation"),
    [
        ({}, {}),
        (TOTAL_OPTIONS, {}),
        (TOTAL_OPTIONS, {"per": "W"}),
        ({}, {"per": 5}),
        ({}, {"cumulative": True}),
        (TOTAL_OPTIONS, {"per": "W", "combine": "max"}),
        ({}, {"per": 2, "combine": "mean", "cumulative": True}),
    ],
)
def test_stored_forecast_scores_equal_backtest_scores(stores, tmp_path, totals, aggregation):
    history, path = stores[stores["ds"] <= "2024-02-25"], tmp_path / "forecast.csv"
    options = ID_OPTIONS | totals | aggregation | {"quantile": 90}
    rnncast.forecast(history, 14, model="smooth", output=path, **options)
    actual = rnncast.score(path, stores, **ID_OPTIONS).scores
    as_released = pd.read_csv(path).drop(columns="aggregate", errors="ignore")
    pd.testing.assert_frame_equal(
        rnncast.score(as_released, stores, **ID_OPTIONS, **aggregation).scores, actual
    )
    expected = rnncast.backtest(stores, 14, models="smooth", **options).scores
    columns = ["smape", "mase", "rmsse", "bias", "coverage_80", "quantile_loss", "met_90", "series"]
    np.testing.assert_allclose(actual[columns], expected.query("model == 'smooth'")[columns])


def test_misses_are_sorted_by_severity_and_rows_without_actuals_are_skipped(stores, tmp_path):
    stored = rnncast.forecast(stores[stores["ds"] <= "2024-03-05"], 9, model="smooth", **ID_OPTIONS)
    new_rows = stores[stores["ds"] > "2024-03-05"].replace({"tea": "<b>tea"})
    new_rows.loc[[258, 779], "y"] = 900, 400
    page = tmp_path / "score.html"
    score = rnncast.score(stored.replace({"tea": "<b>tea"}), new_rows, report=page, **ID_OPTIONS)
    assert score.misses["actual"].tolist()[:2] == [900, 400]
    assert len(score.forecasts) == 30
    assert "No actual value yet for 24 rows." in map(str, score.notes)
    assert score.scores["mase"].isna().all()
    assert "Far outside" in page.read_text(encoding="utf-8")
    assert "<b>tea" not in page.read_text(encoding="utf-8")


def test_unscorable_forecasts_raise_input_error(stores):
    history = stores[stores["ds"] <= "2024-02-25"]
    weekly = rnncast.forecast(history, 14, model="smooth", per="W", **ID_OPTIONS)
    for stored, actuals, message in [
        (weekly.drop(columns="aggregate"), stores, "Give the per= that they were made with"),
        (weekly.assign(aggregate="total"), stores, "holds 'total', not, say, 'sum per MS'"),
        (pd.concat([weekly, weekly[3:4]]), stores, "Rows 4 and 13 .* store 1 / tea at 2024-03-10"),
        (weekly, history, "No forecast has an actual value yet"),
        (weekly.assign(store=9), stores, "no series in common"),
        (stores, stores, "no column 'forecast'"),
    ]:
        with pytest.raises(rnncast.InputError, match=message):
            rnncast.score(stored, actuals, **ID_OPTIONS)
    with pytest.raises(rnncast.InputError, match="a sum per W, not a sum per MS"):
        rnncast.score(weekly, stores, per="MS", **ID_OPTIONS)


@pytest.mark.parametrize("dash", "-_. ")
def test_headers_may_differ_in_case_and_separator(stores, dash):
    history = stores[stores["ds"] <= "2024-02-25"]
    stored = rnncast.forecast(
        history, 14, model="smooth", per="W", quantile=97.5, **ID_OPTIONS, **TOTAL_OPTIONS
    )
    rewritten = stored.rename(columns=lambda name: name.upper().replace("-", dash))
    scores = (rnncast.score(item, stores, **ID_OPTIONS) for item in (stored, rewritten))
    pd.testing.assert_frame_equal(*(item.scores for item in scores))


def test_adjusted_forecast_columns_are_scored_as_models(stores, tmp_path):
    stored = rnncast.forecast(stores[stores["ds"] <= "2024-03-05"], 5, model="smooth", **ID_OPTIONS)
    actual = stored.merge(stores)["y"]
    stored["Adjusted"], stored["why"] = actual.where(stored["store"] == 3), "a fair"
    score = rnncast.score(stored, stores, report=tmp_path / "score.html", **ID_OPTIONS)
    errors = abs(stored["forecast"] - actual)
    expected = {"forecast": errors.mean(), "Adjusted": (errors * (stored["store"] < 3)).mean()}
    assert dict(score.scores[["model", "mae"]].to_numpy()) == pytest.approx(expected)
    assert "differs from 'forecast' in 10 rows, and was closer in 10." in str(score)
    assert "Columns not scored, having no numbers: 'why'." in str(score)
    assert score.forecasts["Adjusted"].notna().all()


def test_cumulative_sums_from_overlapping_cutoffs_are_scored_separately(stores):
    backtest = rnncast.backtest(
        stores, 6, models="smooth", folds=2, step=2, cumulative=True, **ID_OPTIONS
    )
    score = rnncast.score(
        backtest.forecasts.rename(columns={"smooth": "forecast"}), stores, **ID_OPTIONS
    )
    assert score.forecasts["actual"].tolist() == backtest.forecasts["y"].tolist()
    assert set(score.scores["model"]) == {"forecast", "snaive"}


def test_only_anomalous_last_values_are_reported(make_long_table):
    rng = np.random.default_rng(0)
    values = rng.normal(100, 5, (30, 60)) * np.tile([1] * 11 + [4], 5)
    assert (
        not rnncast.fit(clean := make_long_table(values, "2020", "MS"), 3, model="snaive")
        .predict(clean)
        .notes
    )
    values[3, -1] *= 10
    values[7, -2:] = 0
    with pytest.warns(rnncast.ForecastWarning, match="far from what the model expected") as caught:
        rnncast.forecast(make_long_table(values, "2020", "MS"), 3, model="snaive")
    assert re.search(
        rf": unique_id 3 \(2024-12-01: {values[3, -1]:,.0f}, not 3\S+ to 4\S+\), "
        r"unique_id 7 \(2024-12-01: 0,",
        str(caught[0].message),
    )


def test_warnings_include_series_date_and_value(make_long_table):
    values = np.random.default_rng(0).normal(100, 1, (3, 40)).round()
    values[0, 20], values[1, -2], values[1, -9:-2] = 123456, np.nan, 100
    table = make_long_table(values, "2020", "MS")[:-1]
    notes = rnncast.fit(table, 8, model="smooth").predict(table, per="YS", total="all").notes
    note_text = "\n".join(map(str, notes))
    assert "as missing: unique_id 0 (2021-09-01: 123,456)." in note_text
    assert "recent mean: unique_id 1 (2023-03-01: 100), unique_id 2 (2023-04-01: " in note_text
    assert "fit their totals: unique_id 2 (2023-03-01)." in note_text


def test_summary_compares_the_forecast_sum_with_the_recent_sum(make_long_table):
    table = make_long_table([[1.0, 2, 3, 4, 5, 6, 7, 10]] * 2)
    result = rnncast.fit(table, 2, model="snaive", season=1).predict(table)
    assert "add up to 40, against 34 over the last 2 steps (+17.6%)" in result.summary()[1]


def test_intermittent_demand_is_compared_by_rmsse(make_long_table):
    table = make_long_table(np.random.default_rng(0).poisson(0.35, (60, 60)).astype(float))
    backtest = rnncast.backtest(table, 8, models="smooth", point="mean", season=1)
    assert backtest.benchmark_comparison.measure == "rmsse"
    rows = backtest.forecasts
    scale = table.query("ds < 52").groupby("unique_id")["y"].apply(lambda y: (y.diff() ** 2).mean())

    def compute_rmsse(forecast):
        return np.sqrt(
            ((forecast - rows["y"]) ** 2).groupby(rows["unique_id"]).mean() / scale
        ).mean()

    assert backtest.benchmark_comparison.error == pytest.approx(compute_rmsse(rows["smooth"]))
    assert backtest.benchmark_comparison.error < compute_rmsse(0)


def test_benchmark_is_yearly_naive_where_it_beats_weekly_naive(make_long_table):
    rng = np.random.default_rng(0)
    year = 100 + 50 * rng.random(364)
    table = make_long_table([np.tile(year, 3) + rng.normal(size=3 * 364)], "2021-01-04")
    assert "It loses to the best naive forecast" in str(
        model := rnncast.fit(table, 14, model="smooth")
    )
    assert "for last year's values" in str(model)
    assert "use --model snaive --season 364." in str(model)
    assert "snaive" not in str(
        rnncast.fit(make_long_table([np.arange(60.0) + year[:60] / 99]), 3, model="smooth")
    )
    backtest = rnncast.backtest(table, 14, models="smooth")
    actual, last_year = table["y"].to_numpy()[-14:], table["y"].to_numpy()[-378:-364]
    expected = np.mean(200 * abs(actual - last_year) / (actual + last_year))
    assert backtest.benchmark_comparison.benchmark_error == pytest.approx(expected)
    assert pd.Series(backtest.summary()).str.contains("smooth loses to").any()


def test_period_that_starts_before_the_actual_values_is_left_out(stores):
    is_history = stores["ds"] <= "2024-02-24"  # a Saturday
    stored = rnncast.forecast(stores[is_history], 15, model="smooth", per="W", **ID_OPTIONS)
    score = rnncast.score(stored, stores[~is_history], **ID_OPTIONS)
    expected = rnncast.score(stored, stores, **ID_OPTIONS).forecasts.query("ds > '2024-02-25'")
    pd.testing.assert_frame_equal(score.forecasts, expected.reset_index(drop=True))
    assert "Left out 6 rows whose period starts before the actual values" in str(score)


@pytest.mark.parametrize("options", [{"cumulative": True}, {"per": 7}])
def test_score_report_has_the_dates_of_sums(stores, tmp_path, options):
    history = stores[stores["ds"] <= "2024-02-25"]
    stored = rnncast.forecast(history, 14, model="smooth", **ID_OPTIONS, **options)
    rnncast.score(stored, stores, report=tmp_path / "score.html", **ID_OPTIONS)
    times = re.search(r'"times":\[("[^]]*)]', (tmp_path / "score.html").read_text("utf-8"))[1]
    assert set(re.findall(r"[\d-]+", times)) == set(stored["ds"].astype(str))


@pytest.mark.parametrize("actuals_format", ["frame", "csv", "csv-with-timezone"])
@pytest.mark.parametrize("start", ["2024-03-10", "2024-10-06"])
def test_daily_peaks_are_scored_across_a_clock_change(tmp_path, start, actuals_format):
    times = pd.date_range(start, periods=26 * 24, freq="h", tz="Europe/Amsterdam")
    table = pd.DataFrame({"ds": times, "y": 100.0 + np.arange(len(times))})
    stored_path, actuals_path = tmp_path / "peaks.csv", tmp_path / "actuals.csv"
    options = {"model": "snaive", "per": "D", "combine": "max", "output": stored_path}
    stored = rnncast.forecast(table[: 19 * 24], 5 * 24, **options)
    table.to_csv(actuals_path, index=False)
    timezone = "Europe/Amsterdam" if actuals_format == "csv-with-timezone" else None
    actuals = table if actuals_format == "frame" else actuals_path
    scored = rnncast.score(stored_path, actuals, timezone=timezone).forecasts
    expected = table.resample("D", on="ds")["y"].max()[stored["ds"]]
    assert scored["actual"].tolist() == expected.tolist()


@pytest.mark.parametrize("is_copied", [False, True])
def test_adjustment_of_a_series_reaches_its_totals(stores, is_copied):
    history = stores[stores["ds"] <= "2024-03-05"]
    stored = rnncast.forecast(history, 5, model="smooth", **ID_OPTIONS, **TOTAL_OPTIONS)
    is_adjusted = (stored["store"] == 3).fillna(False) & (stored["item"] == "jam")
    unchanged = stored["forecast"] if is_copied else np.nan
    stored["adjusted"] = (stored["forecast"] + 10).where(is_adjusted, unchanged)
    rows = rnncast.score(stored, stores, **ID_OPTIONS).forecasts.dropna(subset="total")
    expected = np.where(rows["region"] == "north", 0, 10)
    np.testing.assert_allclose(rows["adjusted"] - rows["forecast"], expected)
