import base64
import json
import re
from dataclasses import replace
from html import unescape

import numpy as np
import pandas as pd
import pytest

import rnncast
from rnncast import Tuning
from rnncast.io.dataset import read_dataset
from rnncast.models.benchmark_comparison import SEASONAL_NAIVE_LABEL, BenchmarkComparison
from rnncast.models.methods.ensemble import Ensemble
from rnncast.models.methods.smooth import ExponentialSmoothing
from rnncast.postprocessing.request import ForecastRequest
from rnncast.report import explorer, findings
from rnncast.report.period_names import format_period_names


def unpack_array(value):
    if "bytes" not in value:
        return value
    return np.frombuffer(base64.b64decode(value["bytes"]), "<" + value["kind"])


class ParsedReport:
    """A report page, parsed into its text, charts and series payload."""

    def __init__(self, result, path):
        result.report(path)
        html = path.read_text(encoding="utf-8")
        main = html.partition("<main>")[2].partition("</main>")[0]
        scripts = r'<script type="application/json">(.*?)</script>'
        self.charts = list(map(json.loads, re.findall(scripts, main)))
        self.text = " ".join(unescape(re.sub(f"{scripts}|<.*?>", " ", main)).split())
        if match := re.search(r'id="series-data">(.*?)</script>', html):
            self.data = json.loads(match[1], object_hook=unpack_array)
            self.labels = self.data["labels"]

    def get_row_indices(self, table, label):
        index = self.labels.index(label)
        return np.arange(table["counts"][index]) + int(table["counts"][:index].sum())

    def get_history(self, label):
        history, index = self.data["history"], self.labels.index(label)
        values = history["values"][self.get_row_indices(history, label)]
        return pd.Series(values, self.data["times"][history["start"][index] :][: len(values)])

    def get_table(self, label, kind):
        series_table = next(table for table in self.data["tables"] if table["kind"] == kind)
        rows = self.get_row_indices(series_table, label)
        times = [self.data["times"][code] for code in series_table["times"][rows]]
        return pd.DataFrame(
            {column["name"]: column["values"][rows] for column in series_table["columns"]}, times
        )

    def get_scores(self, label):
        return [column[self.labels.index(label)] for column in self.data["scores"]]

    def get_reasons(self, label):
        codes = self.data["reasons"].get(str(self.labels.index(label)), [])
        return " ".join(self.data["messages"][code] for code in codes)


@pytest.fixture
def render_report(tmp_path, monkeypatch):
    monkeypatch.setattr("rnncast.report.page.get_plotlyjs", lambda: "")
    return lambda result: ParsedReport(result, tmp_path / "report.html")


def make_random_walks(count, length):
    values = 100 + np.random.default_rng(0).normal(size=(count, length)).cumsum(axis=1)
    ids, steps = np.divmod(np.arange(count * length), length)
    return pd.DataFrame({"unique_id": [f"s{n}" for n in ids], "ds": steps, "y": values.ravel()})


def test_page_shows_holdout_metrics_forecasts_and_history(render_report, forecast, sales):
    result = forecast(sales, 6)
    page, metrics = render_report(result), result.forecaster.holdout_metrics
    assert f"sMAPE {metrics.smape:.2f} against {metrics.naive_smape:.2f}" in page.text
    assert f"80% intervals held {metrics.coverage[80]:.0f}%" in page.text
    rows = result.table.query("store == 'east' and item == 'coffee'")
    series_table = page.get_table("east / coffee", "forecast")
    assert list(pd.to_datetime(series_table.index)) == list(rows["month"])
    np.testing.assert_allclose(series_table, rows.filter(like="forecast"))
    actual = sales.query("store == 'east' and item == 'coffee'")
    assert page.get_history("east / coffee").tolist() == actual["sales"].tolist()
    assert list(pd.to_datetime(page.get_history("east / coffee").index)) == list(actual["month"])
    assert "sMAPE The error as a percentage" in page.text
    assert "WAPE" not in page.text


@pytest.mark.parametrize("explain", [False, True])
def test_components_match_model_with_or_without_explain(render_report, holiday_model, explain):
    model, data = holiday_model
    page = render_report(model.predict(data, total="all", explain=explain))
    table = model.predict(data, total="all", explain=True).table.fillna({"item": "total of all"})
    for label, rows in table.groupby("item"):
        parts = page.get_table(label, "parts")
        for name in "Base", "Season", "24 December":
            column = f"part-{name if name[0].isdigit() else name.lower()}"
            np.testing.assert_allclose(parts[name], rows[column], atol=1e-3)
        assert parts["24 December"]["2024-12-24"] > 0.4 * parts["Forecast"]["2024-12-24"]
    assert f"24 December +{model.effects['size'][0]:.0f}%" in page.text


def test_component_limit_selects_largest_series(render_report, holiday_model, monkeypatch):
    monkeypatch.setattr("rnncast.report.forecast_page.MAX_EXPLAINED_STEPS", 8)
    model, data = holiday_model
    page = render_report(model.predict(data, total="all"))
    assert [len(page.get_table(label, "parts")) for label in ("b", "a", "total of all")] == [
        8,
        0,
        0,
    ]


def test_totals_are_listed_first_with_period_sums(render_report, forecast, sales):
    result = forecast(sales, 6, total=["store", "all"], per="QS", point="mean")
    page, rows = render_report(result), result.table.query("total == 'all'")
    assert page.labels[0] == "total of all"
    assert set(page.labels[1:4]) == {f"total of {store}" for store in sales["store"]}
    np.testing.assert_allclose(page.get_table("total of all", "sums"), rows.filter(like="forecast"))
    by_month = sales.groupby("month")["sales"].sum()
    assert page.get_history("total of all").tolist() == by_month.tolist()
    cells = *rows["forecast"], rows["forecast"].sum(), by_month[-6:].sum()
    assert "total of all " + " ".join(f"{value:,.0f}" for value in cells) in page.text


def test_flagged_series_are_listed_first_with_reasons(render_report, forecast):
    data = make_random_walks(12, 60)
    data.loc[(data["unique_id"] == "s7") & (data["ds"] >= 50), "y"] *= [3, 0.3] * 5
    data.loc[(data["unique_id"] == "s3") & (data["ds"] >= 58), "y"] = np.nan
    data.loc[data["unique_id"] == "s5", "y"] = 4.0
    page = render_report(forecast(data.query("unique_id != 's9' or ds < 55"), 4))
    reasons = {label: page.get_reasons(label) for label in page.labels}
    assert set(list(reasons)[:4]) == {"s3", "s5", "s7", "s9"}
    assert "4 of 12 series may need a look" in page.text
    assert "Hard to forecast" in reasons["s7"]
    assert "Ends with 2 missing values" in reasons["s3"]
    assert "Only one distinct value" in reasons["s5"]
    assert "Ends 5 steps before the rest" in reasons["s9"]


def test_new_series_is_counted_and_ignored_values_are_not_flagged(render_report, forecast):
    data = make_random_walks(6, 60).assign(stock="in")
    data.loc[(data["unique_id"] == "s3") & (data["ds"] >= 58), "stock"] = "out"
    data.loc[len(data), ["unique_id", "ds"]] = "new", 60
    page = render_report(forecast(data.astype({"ds": int}), 4, "pretrained", ignore="stock=out"))
    assert "What was read? 7 series, 1 new" in page.text
    assert "The notes warn of 1 series" in page.text
    assert page.get_reasons("new").startswith("New, with no value yet")
    assert "missing" not in page.get_reasons("s3")


def test_large_table_embeds_all_forecasts_and_truncates_histories(
    render_report, forecast, monkeypatch
):
    for name, value in {
        "MAX_DETAILED_SERIES": 20,
        "MAX_SHORT_HISTORY_POINTS": 3800,
        "MAX_FLOAT64_VALUES": 100,
    }.items():
        monkeypatch.setattr(explorer, name, value)
    monkeypatch.setattr("rnncast.data.split.MAX_HOLDOUT_SERIES", 100)
    data = make_random_walks(400, 30)
    data.loc[data["unique_id"] == "s123", "y"] *= 1000
    result = forecast(data, 3, "snaive", season=1)
    page = render_report(result)
    assert "Errors were measured on 100 series" in page.text
    for label, rows in result.table.groupby("unique_id"):
        np.testing.assert_allclose(page.get_table(label, "forecast")["Forecast"], rows["forecast"])
    assert len(page.get_history("s123")) == 30
    assert len(page.get_history(page.labels[-1])) == 10
    # Naive repeats the last value, so this checks that holdout forecasts align with their series.
    for label in page.labels[:100]:
        assert page.get_table(label, "past")["Held out"][27] == pytest.approx(
            page.get_history(label)[26]
        )


@pytest.mark.parametrize("limit", [("MAX_SERIES", 5), ("MAX_FORECAST_VALUES", 5 * 3 * 5)])
def test_size_limit_retains_flagged_series_and_is_reported(render_report, monkeypatch, limit):
    monkeypatch.setattr(explorer, *limit)
    data = make_random_walks(20, 30)
    data.loc[data["unique_id"] == "s12", "y"] *= 1000
    data.loc[data["unique_id"] == "s3", "y"] = 1.0
    page = render_report(rnncast.fit(data, 3, model="smooth").predict(data))
    assert page.labels[:2] == ["s3", "s12"]
    assert len(page.labels) == 5
    assert "room for 5 series. It leaves out the 15 smallest of the others" in page.text


def test_long_history_is_truncated_to_recent_steps(render_report):
    data = make_random_walks(1, 8000)
    page = render_report(rnncast.fit(data, 5, model="snaive").predict(data))
    assert list(page.get_history("s0").index) == list(range(3000, 8000))


def test_large_values_keep_integer_precision(render_report, forecast, monkeypatch):
    monkeypatch.setattr(explorer, "MAX_FLOAT64_VALUES", 0)
    values = 123_456_789.0 + np.arange(20)
    page = render_report(forecast(pd.DataFrame({"ds": range(20), "y": values}), 2, "snaive"))
    assert page.get_history("y").tolist() == values.tolist()


def test_weekly_series_keep_their_weekday(render_report, forecast):
    data = make_random_walks(2, 30)
    days = 7 * data["ds"] + 2 * (data["unique_id"] == "s1")
    result = forecast(data.assign(ds=pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")), 2)
    page = render_report(result)
    for label, rows in result.table.groupby("unique_id"):
        assert list(pd.to_datetime(page.get_table(label, "forecast").index)) == list(rows["ds"])


def test_saved_model_page_attributes_scores_to_fit(render_report, sales, tmp_path):
    rnncast.fit(sales, 6, model="smooth").save(tmp_path / "model.rnncast")
    page = render_report(rnncast.load(tmp_path / "model.rnncast").predict(sales))
    assert "at fitting, not from this table" in page.text
    assert "Error by step" not in page.text
    assert len(page.labels) == 12


@pytest.mark.parametrize("values", [[1.0, 2.0, 4.0], [0.0] * 3, [1e-200, np.nan, 3e-200]])
def test_short_table_reports_no_holdout_metrics(render_report, forecast, values):
    page = render_report(forecast(pd.DataFrame({"ds": [1, 2, 3], "y": values}), 1))
    assert page.text.count("Not measured") == 2
    assert list(page.get_table("y", "forecast").index) == [4]
    np.testing.assert_array_equal(page.get_history("y"), values)


def test_network_page_shows_training_curve_and_covariate_importance(render_report, forecast, sales):
    recipe = rnncast.named_recipe("stacked-lstm-cocob", members=1, training={"steps": 30})
    result = forecast(sales.assign(visits=sales["sales"] * 2), 6, recipe, past="visits")
    importance, _, curves = render_report(result).charts
    assert importance["layout"]["yaxis"]["ticktext"] == ["visits"]
    assert curves["data"][0]["y"] == pytest.approx(
        result.forecaster.predictor.inner.inner.inner.loss_curve, rel=1e-3
    )


def test_backtest_page_matches_scores(render_report, sales):
    backtest = rnncast.backtest(sales, 6, models=["smooth", "pooled"], folds=3, step=3)
    page, best = render_report(backtest), backtest.scores.iloc[0]
    assert f"Which model did best? {best['model']}" in page.text
    errors = backtest.series_scores.pivot(index=["store", "item"], columns="model", values="smape")
    errors = errors[backtest.scores["model"]]
    for ids, row in errors.iterrows():
        label = " / ".join(ids)
        assert page.get_scores(label)[1:] == pytest.approx(row.tolist())
        lost = row.idxmin() != best["model"]
        assert (f"Lost to {row.idxmin()}" in page.get_reasons(label)) == lost
    for other_model in errors.columns[1:]:
        won = (errors[best["model"]] < errors[other_model]).sum()
        assert f"{other_model} {won} 0 {12 - won}" in page.text
    # Of three overlapping folds, the first and the last are shown.
    rows = backtest.forecasts.query("store == 'east' and item == 'coffee'")
    rows = rows[rows["cutoff"] != rows["cutoff"].unique()[1]]
    series_table = page.get_table("east / coffee", "past")
    np.testing.assert_allclose(series_table[["Actual", "smooth"]], rows[["sales", "smooth"]])
    ranks = page.charts[0]["data"][0]
    assert ranks["x"] == pytest.approx(sorted(backtest.scores["smape_rank"]), abs=1e-3)
    assert ranks["marker"]["color"].count("white") == (backtest.scores["p_value"] < 0.05).sum()


def test_aggregated_backtest_page_shows_aggregates(render_report, sales):
    backtest = rnncast.backtest(sales, 6, models="smooth", total="all", per="QS")
    page, rows = render_report(backtest), backtest.forecasts.query("total == 'all'")
    series_table = page.get_table("total of all", "past")
    np.testing.assert_allclose(series_table[["Actual", "smooth"]], rows[["sales", "smooth"]])
    assert list(pd.to_datetime(series_table.index)) == list(rows["month"])
    assert page.text.index("Totals") < page.text.index("Leaderboard")


def test_score_page_shows_forecasts_with_actuals(render_report, sales):
    past = sales[(sales["month"] < "2026-10") & (sales["store"] != "west")]
    stored = rnncast.forecast(past, 6, model="smooth")
    actuals = sales.copy()
    actuals.loc[actuals.query("store == 'east' and item == 'tea'").index[-1], "sales"] *= 5
    page = render_report(rnncast.score(stored, actuals))
    joined = stored.merge(actuals)
    assert len(page.labels) == 8
    assert page.labels[0] == "east / tea"
    assert "1 value fell far outside" in page.get_reasons("east / tea")
    rows = joined.query("store == 'east' and item == 'tea'")[["sales", "forecast"]]
    np.testing.assert_allclose(page.get_table("east / tea", "past")[["Actual", "Forecast"]], rows)
    assert (
        f"By {(joined['forecast'] - joined['sales']).abs().sum() / joined['sales'].sum():.0%}"
        in page.text
    )


def test_ensemble_members_are_described(render_report, holiday_model):
    model, data = holiday_model
    predictor = model.forecaster.predictor
    ensemble = Ensemble(
        members={"a": predictor, "b": ExponentialSmoothing()}, weights={"a": 0.25, "b": 0.75}
    )
    result = replace(
        model.predict(data), forecaster=model.forecaster.replace_fields(predictor=ensemble)
    )
    text = render_report(result).text
    assert "b 75% Exponential smoothing. a 25% The network that ships with rnncast" in text


@pytest.mark.parametrize(
    ("p_value", "answer"),
    [(0.01, "Its lead is significant"), (0.3, "No clear winner"), (np.nan, "No clear winner")],
)
def test_study_page_reports_significance_of_best_model(render_report, study, p_value, answer):
    tests = study.tests.assign(p_against_best=p_value)
    assert answer in render_report(replace(study, tests=tests)).text


def test_study_page_shows_test_pooled_over_data_sets(render_report, study):
    pooled_tests = study.tests.query("data == 'quarter'").assign(data="all data sets", test="cells")
    assert (
        "Ranks: cells"
        in render_report(replace(study, tests=pd.concat([study.tests, pooled_tests]))).text
    )


def test_single_series_backtest_without_intervals(render_report):
    page = render_report(rnncast.backtest(make_random_walks(1, 40), 1, models="smooth", level=None))
    assert "too few series to test" in page.text
    assert ", but not clearly" in page.text
    assert "None were made" in page.text


@pytest.fixture
def trials():
    return pd.DataFrame(
        {
            "trial": range(4),
            "error": [10, np.inf, 8, 9],
            "seconds": 1.0,
            "resumed": False,
            "network.size": [np.nan, 20, 30, 40],
            "network.cell": [None, "gru", "lstm", "gru"],
        }
    )


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(("chosen", "answer"), [(3, "25% less error"), (0, "No No trial")])
def test_tuning_page_handles_diverged_trial(render_report, sales, trials, grouped, chosen, answer):
    finalists = pd.DataFrame({"trial": [0, 2, 3], "error": [12, 11, 9]})
    finalists["chosen"] = finalists["trial"] == chosen
    if grouped:
        trials, finalists = (
            pd.concat([frame.assign(group=name) for name in "ab"], ignore_index=True)
            for frame in (trials, finalists)
        )
    page = render_report(
        Tuning(read_dataset(sales), rnncast.named_recipe("lstm"), trials, [], finalists)
    )
    assert f"Did tuning help? {answer}" in page.text
    assert "Not drawn: 1 that diverged" in page.text
    assert page.charts[0]["data"][0]["y"] == [10, 10, 8, 8]


def test_study_page_shows_scores_and_searches(render_report, study, trials):
    records = json.loads(trials.to_json(orient="records"))
    search = {"data": "quarter", "model": "pooled", "horizon": 3, "trials": records}
    page = render_report(replace(study, searches=[search]))
    assert all(f"{score:.2f}" in page.text for score in study.accuracy["smape"])
    assert "Errors in brackets are on a sample" in page.text
    assert "pooled has the lowest" not in page.text
    assert page.charts[-1]["data"][0]["y"] == [10, 10, 8, 8]


@pytest.mark.parametrize(
    ("smape", "mase", "answer"),
    [
        ((8, 10), (0.8, 1), "Yes, 20% less error"),
        ((12, 10), (None, None), "No, 20% more error"),
        ((12, 10), (0.8, 1), "By one measure only"),
        ((0, 0), (np.nan, np.nan), "About level"),
        ((1, 0), (None, None), "No"),
    ],
)
def test_benchmark_finding(smape, mase, answer):
    comparison = BenchmarkComparison(
        measure="smape", error=smape[0], benchmark=SEASONAL_NAIVE_LABEL, benchmark_error=smape[1]
    )
    assert findings.summarize_benchmark(comparison, mase, "").answer == answer


@pytest.mark.parametrize(
    ("coverage", "answer"),
    [
        ({80: 77, 95: 96}, "Yes, about as stated"),
        ({80: 88, 95: 90}, "Too narrow"),
        ({80: 90, 95: 97}, "Yes, but they are wide"),
    ],
)
def test_coverage_finding(coverage, answer):
    assert findings.summarize_coverage(coverage, "").answer == answer


def test_aggregated_backtest_compares_benchmark_on_aggregates(render_report, sales):
    result = rnncast.backtest(sales, 6, models="smooth", per="QS")
    model_scores, naive = (
        result.scores.set_index("model").loc[name] for name in ("smooth", "snaive")
    )
    text = render_report(result).text
    assert (
        f"sMAPE {model_scores['smape']:.2f} against {naive['smape']:.2f} for seasonal naive" in text
    )
    assert f"MASE {model_scores['mase']:.2f} against {naive['mase']:.2f}" in text
    assert "from the sums by quarter" in text


def test_subsampled_model_is_listed_and_never_highlighted(render_report, study, tmp_path):
    accuracy = study.accuracy.copy()
    accuracy.loc[accuracy["model"] == "pooled", "smape"] = 0.5
    text = render_report(replace(study, accuracy=accuracy)).text
    assert "only a sample of the series: pooled on 4 in quarter" in text
    assert "pooled (0.50)" in text
    assert not re.search(r'class="lowest">\s*\(?0\.50', (tmp_path / "report.html").read_text())


def test_max_aggregation_is_not_summed(render_report, forecast, sales):
    text = render_report(forecast(sales, 6, total="all", per="QS", combine="max")).text
    assert "Peaks by quarter" in text
    assert "Mean of the next 6 steps" in text


@pytest.mark.parametrize(
    ("per", "label", "name"),
    [
        ("MS", "2025-02-01", "Feb 2025"),
        ("ME", "2025-02-28", "Feb 2025"),
        ("Q", "2025-04-01", "Q2 2025"),
        ("QE", "2025-06-30", "Q2 2025"),
        ("YE-MAR", "2025-03-31", "Apr 2024 to Mar 2025"),
        ("YS", "2025-01-01", "2025"),
        ("W", "2025-01-05", "Week to 2025-01-05"),
        ("D", "2025-01-05", "2025-01-05"),
    ],
)
def test_period_name_describes_its_span(per, label, name):
    assert format_period_names(pd.DatetimeIndex([label]), ForecastRequest(per=per), None) == [name]


def test_page_reports_blank_rows_that_actual_values_replaced(forecast, tmp_path):
    table = pd.DataFrame({"ds": pd.date_range("2024-01-01", periods=30), "y": np.arange(30.0)})
    blank_rows = table.tail(3).assign(y=np.nan)
    forecast(pd.concat([blank_rows, table]), 2).report(tmp_path / "page.html")
    html = (tmp_path / "page.html").read_text("utf-8")
    assert "Duplicates: actual values took the place of 3 blank rows." in html
