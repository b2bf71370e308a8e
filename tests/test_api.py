import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import rnncast

VALUE_COLUMNS = ["forecast", "forecast-lo-80", "forecast-hi-80", "forecast-lo-95", "forecast-hi-95"]
MODEL_NAMES = ["snaive", "smooth", "pooled", "unpooled", "network", "auto"]


@pytest.fixture
def recipe(request, tiny):
    recipes = {"network": tiny, "auto": rnncast.named_recipe(preset="fast")}
    return recipes.get(request.param, request.param)


@pytest.mark.parametrize("recipe", MODEL_NAMES, indirect=True)
def test_fit_save_load_predict_equals_forecast_in_any_row_order(shops, recipe, tmp_path):
    shuffled = shops.sample(frac=1, random_state=0)
    untouched = shuffled.copy()
    table = rnncast.forecast(shuffled, 6, model=recipe, mean=True)
    assert_frame_equal(shuffled, untouched)
    assert list(table) == ["shop", "month", *VALUE_COLUMNS, "forecast-mean"]
    assert table["month"][:6].tolist() == list(pd.date_range("2023-01", periods=6, freq="MS"))

    rnncast.fit(shops, 6, model=recipe).save(tmp_path / "m.rnncast")
    assert_frame_equal(rnncast.load(tmp_path / "m.rnncast").predict(shops, mean=True).table, table)


def test_forecast_depends_on_seed_but_not_on_jobs(shops, tiny):
    first, second, third = (
        rnncast.forecast(shops, 6, model=tiny, **options)
        for options in ({"jobs": 1}, {"jobs": 2}, {"seed": 1})
    )
    assert_frame_equal(first, second, check_exact=True)
    assert not first.equals(third)


def test_polars_input_returns_polars_output(shops):
    frame = pl.from_pandas(shops).with_columns(pl.col("month").cast(pl.Date))
    table = rnncast.forecast(frame, 6, model="pooled")
    assert table.schema["month"] == pl.Date
    np.testing.assert_array_equal(
        table[VALUE_COLUMNS], rnncast.forecast(shops, 6, model="pooled")[VALUE_COLUMNS]
    )
    backtest = rnncast.backtest(frame, 6, models="pooled")
    assert {
        type(result_table)
        for result_table in (backtest.scores, backtest.series_scores, backtest.forecasts)
    } == {pl.DataFrame}
    assert backtest.forecasts.schema["cutoff"] == pl.Date


def test_model_forecasts_unseen_series(shops, tiny):
    model = rnncast.fit(shops, 6, model=tiny)
    new = shops[60:120].assign(shop="new", month=shops["month"][60:120] + pd.DateOffset(years=2))
    table = model.predict(new).table
    assert (set(table["shop"]), table["month"][0]) == ({"new"}, pd.Timestamp("2025-01-01"))
    np.testing.assert_allclose(
        table[VALUE_COLUMNS], model.predict(shops).table[VALUE_COLUMNS][6:12], rtol=1e-5
    )


@pytest.mark.parametrize(
    ("modify_table", "message"),
    [
        (lambda table: table.drop(columns="y").assign(z="a"), "'y'"),
        (lambda table: table.assign(month=pd.date_range("2020", periods=360, freq="D")), "daily"),
    ],
)
def test_predict_rejects_incompatible_schema(shops, modify_table, message):
    with pytest.raises(rnncast.InputError, match=message):
        rnncast.fit(shops, 6, model="pooled").predict(modify_table(shops))


@pytest.mark.parametrize("recipe", MODEL_NAMES, indirect=True)
def test_edge_case_series_get_valid_forecasts(shops, recipe, tiny):
    y, step = shops["y"][:60].to_numpy(), np.arange(60)
    series = {
        "one point": [7.0],
        "three points": y[:3],
        "no value": y * np.nan,
        "constant": y * 0 + 3.5,
        "zero": y * 0,
        "mostly zero": 2.0 * (step % 11 == 3),
        "negative": -y,
        "small": y * 1e-9,
        "large": y * 1e12,
        "late": np.where(step < 9, np.nan, y),
        "gap": np.where(abs(step - 30) < 4, np.nan, y),
        "unfinished": np.where(step > 56, np.nan, y),
        "falling": np.linspace(120, 1, 60),
        "outlier": np.where(step == 50, 1e7, y),
    }
    edge_cases = [
        shops[: len(values)].assign(shop=name, y=values) for name, values in series.items()
    ]
    table = pd.concat([shops, *edge_cases])
    result = rnncast.fit(table, 6, model=recipe).predict(table, point="median")
    rows, notes = result.table.set_index("shop"), result.notes
    point = rows["forecast"]

    dropped_ids = set() if result.forecaster.recipe.supports_cold_start else {"no value"}
    assert rows.groupby("shop").size().to_dict() == dict.fromkeys(
        set(table["shop"]) - dropped_ids, 6
    )
    assert np.isfinite(rows[VALUE_COLUMNS]).all(axis=None)
    assert (np.diff(rows[[VALUE_COLUMNS[i] for i in (3, 1, 0, 2, 4)]]) >= 0).all()
    assert (rows[VALUE_COLUMNS].drop("negative") >= 0).all(axis=None)
    assert {"no value", "one point"} <= {name for note in notes for name in note.series}
    for name, value in {"one point": 7, "constant": 3.5, "zero": 0}.items():
        has_donors = name == "one point" and name in result.borrowed
        assert (
            point[name].between(value / 2, value * 2).all()
            if has_donors
            else (point[name] == value).all()
        )
    assert point["mostly zero"].mean() < 1
    units = {"negative": -1, "small": 1e-9, "large": 1e12, "late": 1, "gap": 1, "unfinished": 1}
    for name, unit in (units | {"s0": 1}).items():
        assert (point[name] / unit).between(y.min() / 2, y.max() * 2).all(), name
    assert rows.loc["unfinished", "month"].min() == pd.Timestamp("2023-01-01")
    assert point["outlier"].max() <= 4e7


@pytest.mark.parametrize("recipe", ["auto", "network"], indirect=True)
def test_forecasts_are_scale_equivariant(shops, recipe):
    unscaled, rescaled = (
        rnncast.forecast(shops.assign(y=shops["y"] * unit), 6, model=recipe)[VALUE_COLUMNS] / unit
        for unit in (1, 1e-9)
    )
    np.testing.assert_allclose(rescaled, unscaled, rtol=1e-3)


ID_LISTS = st.lists(st.integers(-9, 10**12), min_size=1, max_size=5, unique=True) | st.lists(
    st.text("aB1é=<,", min_size=1, max_size=3), min_size=1, max_size=5, unique=True
)


@settings(max_examples=30)
@given(
    ids=ID_LISTS,
    freq=st.sampled_from(["D", "W-WED", "ME", "QS", "h"]),
    model=st.sampled_from(["snaive", "smooth", "unpooled"]),
    seed=st.integers(0, 1000),
)
def test_forecasts_and_dates_align_with_ids(ids, freq, model, seed):
    rng, calendar = np.random.default_rng(seed), pd.date_range("2020", periods=80, freq=freq)
    parts, expected = [], {}
    for index, name in enumerate(ids):
        start, length, scale = (
            rng.integers(20),
            rng.integers(1 if index else 20, 50),
            1e4 ** (index - 2),
        )
        y = scale * rng.uniform(1, 1.1, length)
        y[1:][rng.random(length - 1) < 0.15] = np.nan
        parts.append(pd.DataFrame({"unique_id": name, "ds": calendar[start:][:length], "y": y}))
        expected[name] = scale, start + length
    last_observed_end = calendar.get_loc(pd.concat(parts).dropna().ds.max()) + 1
    table = rnncast.forecast(pd.concat(parts).sample(frac=1, random_state=seed), 3, model=model)
    assert table.notna().all(axis=None)
    for name, (scale, end) in expected.items():
        series_rows = table[table["unique_id"] == name]
        assert series_rows["ds"].tolist() == list(calendar[min(end, last_observed_end) :][:3])
        assert (series_rows["forecast"] / scale).between(0.5, 2).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 0}, "horizon= must be a whole number"),
        ({"horizon": 2.5}, "horizon="),
        ({"horizon": 10**9}, "10,000"),
        ({"model": "prophet"}, "no model 'prophet'"),
        ({"model": "absent.toml"}, "Could not read absent.toml"),
        ({"preset": "turbo"}, "'fast', 'default' or 'best'"),
        ({"level": [80, 0.95]}, "level="),
        ({"level": "80"}, "level="),
        ({"members": 0}, "members="),
        ({"seed": -1}, "seed="),
        ({"jobs": 0}, "jobs="),
        ({"time_limit": "1h"}, "time_limit="),
        ({"cluster": "local"}, "HOST:PORT"),
        ({"header": "top"}, "header="),
        ({"horizn": 3}, "no option 'horizn'"),
        ({"target": "sales"}, "'sales'"),
        ({"model": "pooled", "group": "region"}, "'region'"),
        ({"group": "shop"}, "one model to all series"),
        ({"output": "absent/out.csv"}, "directory absent does not exist"),
        ({"output": "out.txt"}, "must end in"),
        ({"output": "out.csv", "report": "out.csv"}, "same file"),
        ({"report": "page.pdf"}, "must end in .html"),
        ({"report": "."}, "is a directory"),
        ({"data": pd.DataFrame({"ds": [], "y": []})}, "no rows|empty"),
        ({"data": pd.DataFrame({"ds": [1, 2], "y": [1, np.inf]})}, "inf"),
        ({"data": 3}, "int"),
    ],
)
def test_invalid_input_raises_one_line_error_before_training(shops, no_training, options, message):
    with pytest.raises(rnncast.InputError, match=message) as caught:
        rnncast.forecast(**{"data": shops, "horizon": 6} | options)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("function", ["forecast", "backtest"])
def test_workbook_row_overflow_is_rejected_before_training(
    shops, no_training, monkeypatch, tmp_path, function
):
    monkeypatch.setattr("rnncast.io.write.MAX_SHEET_ROWS", 35)
    with pytest.raises(rnncast.InputError, match="36 rows"):
        getattr(rnncast, function)(shops, 6, output=tmp_path / "out.xlsx")


def test_all_exports_resolve():
    assert [getattr(rnncast, name).__name__ for name in rnncast.__all__] == rnncast.__all__


def test_report_never_overwrites_input(shops, tmp_path):
    shops.to_csv(path := tmp_path / "shops.csv", index=False)
    result = rnncast.fit(path, 6, model="snaive").predict(path)
    with pytest.raises(rnncast.InputError, match=r"must end in \.html"):
        result.report(path)
    assert len(pd.read_csv(path)) == len(shops)


def test_input_frame_is_neither_mutated_nor_aliased(shops):
    frame, before = shops.set_index("month"), shops.set_index("month")
    model = rnncast.fit(frame, 6, model="smooth")
    result, expected = model.predict(frame), model.predict(before).table
    pd.testing.assert_frame_equal(frame, before)
    frame.iloc[:, 0], frame.iloc[:, 1] = "changed", 0.0
    pd.testing.assert_frame_equal(result.table, expected)


def test_recipe_but_returns_modified_copy():
    recipe = rnncast.Recipe(method="pooled")
    assert recipe.but(regression={"lags": 10}).regression.lags == 10
    assert recipe == rnncast.Recipe(method="pooled")


@pytest.mark.parametrize(
    "function",
    [
        *(getattr(rnncast, name) for name in ("forecast", "fit", "load", "backtest", "score")),
        *(getattr(rnncast, name) for name in ("tune", "run_study", "inspect", "plot")),
        rnncast.Model.predict,
        rnncast.Model.predict_folder,
    ],
)
def test_public_docstring_documents_return_value(function):
    assert "Returns:" in function.__doc__
