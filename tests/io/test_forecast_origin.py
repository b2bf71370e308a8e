"""The forecast origin follows one rule, with or without covariates and in every layout."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rnncast

pytestmark = pytest.mark.filterwarnings(
    "error:These series:rnncast.ForecastWarning", "ignore:These covariates"
)
WEEKS = pd.date_range("2024-01-01", periods=80, freq="W-MON")
MONTHS = pd.date_range("2020-01-01", periods=72, freq="MS")


def build_weekly_table(**items):
    """Return a weekly table; `items` maps an item to (value count, row count)."""
    parts = [
        pd.DataFrame(
            {"item": item, "week": WEEKS[:row_count], "promo": np.arange(row_count) % 5 // 4}
        ).assign(
            y=np.where(np.arange(row_count) < value_count, 10.5 + np.arange(row_count) % 3, np.nan)
        )
        for item, (value_count, row_count) in items.items()
    ]
    return pd.concat(parts, ignore_index=True)


def build_future(start_index, week_count, items="ab"):
    return build_weekly_table(**dict.fromkeys(items, (0, start_index + week_count))).query(
        "week >= @WEEKS[@start_index]"
    )


def get_start_indices(table):
    return {item: WEEKS.get_loc(week) for item, week in table.groupby("item").week.min().items()}


@given(st.lists(st.tuples(st.integers(27, 30), st.integers(0, 5)), min_size=1, max_size=3))
@settings(max_examples=15)
def test_origin_follows_last_row_but_not_past_latest_observation(shapes):
    items = {
        f"i{index}": (value_count, value_count + blank_count)
        for index, (value_count, blank_count) in enumerate(shapes)
    }
    max_value_count = max(value_count for value_count, _ in items.values())
    table = build_weekly_table(**items).drop(columns="promo")
    result = rnncast.forecast(table, 2, model="snaive", id="item", level=None)
    assert get_start_indices(result) == {
        item: min(row_count, max_value_count) for item, (_, row_count) in items.items()
    }


@pytest.mark.parametrize(
    ("items", "future", "expected"),
    [
        ({"a": (30, 30), "b": (27, 30)}, build_future(30, 4), 30),  # blank weeks are gaps
        ({"a": (30, 30), "b": (27, 27)}, build_future(30, 4), 30),
        ({"a": (30, 30), "b": (27, 27)}, build_future(30, 4, "a").drop(columns="item"), 30),
        ({"a": (30, 34), "b": (27, 34)}, None, 30),
        ({"a": (27, 30), "b": (27, 30)}, build_future(30, 4), 30),  # origin from the future table
        ({"a": (30, 30), "b": (30, 30)}, build_future(31, 9), 31),
        ({"a": (30, 34), "b": (30, 34)}, build_future(32, 2), 30),  # overrides some future rows
    ],
)
def test_future_table_dates_set_forecast_dates(items, future, expected):
    model = rnncast.fit(build_weekly_table(**items), 4, model="snaive", known="promo")
    assert get_start_indices(
        model.predict(build_weekly_table(**items), future=future).table
    ) == dict.fromkeys("ab", expected)


def test_future_table_may_start_at_different_origins_per_series():
    future = pd.concat([build_future(30, 4, "a"), build_future(28, 4, "b")])
    table = build_weekly_table(a=(30, 30), b=(28, 28))
    result = rnncast.forecast(table, 4, model="snaive", known="promo", future=future)
    assert get_start_indices(result) == {"a": 30, "b": 28}


def test_future_table_far_after_history_is_refused():
    with pytest.raises(rnncast.InputError, match="missing for a at 2024-07-29"):
        rnncast.forecast(
            build_weekly_table(a=(30, 30)), 4, id="item", known="promo", future=build_future(60, 4)
        )


def test_steps_before_later_future_table_are_not_zero_filled(load_dataset):
    panel = load_dataset(
        build_weekly_table(a=(30, 30)), 2, build_future(31, 2), known="promo", gaps="zero"
    ).panel
    assert np.isnan(panel.values[30:]).tolist() == [True]


@pytest.mark.parametrize("horizon", [3, 6, 18])
def test_blank_remainder_of_budget_year_is_forecast(horizon):
    table = pd.DataFrame({"month": MONTHS, "revenue": np.r_[100.0 + np.arange(66), [np.nan] * 6]})
    result = rnncast.forecast(table, horizon, model="smooth")
    assert result.month[0] == pd.Timestamp("2025-07-01")
    np.testing.assert_allclose(result.forecast, 166 + np.arange(horizon), rtol=0.02)
    yearly_result = rnncast.forecast(table, 6, model="smooth", per="YS")
    np.testing.assert_allclose(yearly_result.forecast, [np.arange(160, 172).sum()], rtol=0.01)
    backtest_forecasts = rnncast.backtest(table, 3, models="snaive").forecasts
    assert list(backtest_forecasts.month) == list(MONTHS[63:66])


@pytest.mark.parametrize("layout", ["columns", "rows", "absent rows", "blank rows"])
def test_discontinued_series_warns_and_is_excluded_from_summary(layout):
    wide_table = pd.DataFrame({"kept": 10.0, "late": 20.0, "gone": 9000.0}, MONTHS.rename("month"))
    wide_table.iloc[-2:, 1], wide_table.iloc[30:, 2] = np.nan, np.nan
    long_table = wide_table.reset_index().melt("month", var_name="unique_id")
    table = {
        "columns": wide_table,
        "rows": wide_table.set_axis(MONTHS.astype(str)).T.rename_axis("unique_id").reset_index(),
        "absent rows": long_table[(long_table.unique_id != "gone") | long_table.value.notna()],
        "blank rows": long_table,
    }[layout]
    with pytest.warns(
        rnncast.ForecastWarning, match=r"long before.*: gone \(last value 2022-06-01\).$"
    ):
        result = rnncast.fit(table, 3, model="smooth").predict(table)
    start_times = result.table.groupby("unique_id").first().iloc[:, 0]
    origin = pd.Timestamp("2026-01-01")
    assert start_times.to_dict() == {
        "kept": origin,
        "late": origin,
        "gone": origin if layout == "blank rows" else MONTHS[30],
    }
    figures = result.figures()
    assert figures["forecast_sum"] == pytest.approx(figures["recent_sum"], rel=0.01)


def test_columns_without_times_end_at_their_last_values():
    cycle = pd.Series(100.0 + 10 * (np.arange(60) % 12))
    table = pd.DataFrame({"alder": cycle, "birch": cycle[:31], "cedar": cycle[:58]})
    result = rnncast.forecast(table, 1, model="snaive", layout="columns", season=12)
    assert result[["ds", "forecast"]].to_numpy().tolist() == [[61, 100], [32, 170], [59, 200]]


def test_shards_use_origin_of_entire_directory(tmp_path):
    table = build_weekly_table(a=(30, 33), b=(28, 33), c=(28, 28)).drop(columns="promo")
    table.to_parquet(tmp_path / "in", partition_cols="item", index=False)
    rnncast.fit(table, 2, model="snaive").predict_folder(tmp_path / "in", tmp_path / "out")
    assert get_start_indices(pd.read_parquet(tmp_path / "out")) == {"a": 30, "b": 30, "c": 28}


@pytest.mark.parametrize("index", [pd.RangeIndex(72), MONTHS, MONTHS.to_period()])
def test_sktime_horizon_is_relative_to_cutoff(index):
    pytest.importorskip("sktime")
    from rnncast.sktime import RnncastForecaster

    y = pd.Series(np.r_[np.arange(70) % 12, np.nan, np.nan], index)
    result = RnncastForecaster("snaive", {"season": 12}).fit(y, fh=[1, 3]).predict()
    assert result.tolist() == [0, 2]
