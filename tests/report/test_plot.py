import pandas as pd
import polars as pl
import pytest

import rnncast


@pytest.fixture(scope="module")
def result(forecast, sales):
    return forecast(sales, 6)


def find_traces(figure, name):
    return [trace for trace in figure.data if trace.name == name]


@pytest.mark.parametrize("input_type", ["pandas", "polars", "path", "result"])
def test_all_input_types_plot_same_series(sales, result, input_type, tmp_path):
    sales.to_csv(tmp_path / "sales.csv", index=False)
    history, forecast = {
        "pandas": (sales, result.table.sample(frac=1, random_state=0)),
        "polars": (pl.from_pandas(sales), pl.from_pandas(result.table)),
        "path": (tmp_path / "sales.csv", result.table),
        "result": (sales, result),
    }[input_type]
    figure = rnncast.plot(history, forecast, series=("east", "coffee"), last=24)
    rows = "store == 'east' and item == 'coffee'"
    [actual], [line] = find_traces(figure, "Actual"), find_traces(figure, "Forecast")
    assert list(actual.y) == sales.query(rows)["sales"].tolist()[-24:]
    expected = result.table.query(rows)
    assert list(pd.to_datetime(list(line.x[:6]))) == list(expected["month"])
    assert line.y[:6] == pytest.approx(expected["forecast"].tolist(), abs=0.1)
    [band] = find_traces(figure, "95% interval")
    assert band.y[:6] == pytest.approx(expected["forecast-lo-95"].tolist(), abs=0.1)


def test_first_series_are_plotted_with_escaped_titles(sales):
    data = sales.assign(store=sales["store"].replace("east", "<b>$"))
    figure = rnncast.plot(data, rnncast.forecast(data, 2, model="snaive", level=None), most=4)
    assert len(find_traces(figure, "Forecast")) == 4
    assert figure.layout.annotations[0].text == "&lt;b&gt;&#36; / coffee"


def test_hover_label_shows_date_of_its_point(sales, result):
    figure = rnncast.plot(sales, result, most=1)
    assert figure.layout.hovermode == "closest"
    assert find_traces(figure, "Forecast")[0].hovertemplate.startswith("%{x}")


def test_single_series_with_two_time_columns():
    data = pd.DataFrame({"year": [2023] * 12 + [2024] * 12, "month": [*range(1, 13)] * 2})
    data["y"] = range(24)
    [line] = find_traces(rnncast.plot(data, rnncast.forecast(data, 2, model="snaive")), "Forecast")
    assert line.x[:2] == ("2025-01-01", "2025-02-01")


def test_invalid_arguments_raise_actionable_errors(sales, result):
    with pytest.raises(rnncast.InputError, match=r"no series 'tea'\. Try 'east / coffee'"):
        rnncast.plot(sales, result, series="tea")
    with pytest.raises(rnncast.InputError, match="no column 'forecast'"):
        rnncast.plot(sales, sales)
    with pytest.raises(rnncast.InputError, match="no series in common"):
        rnncast.plot(sales, result.table.assign(store="elsewhere"))
