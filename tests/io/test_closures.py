"""Closed days are inferred from a split's history, and never per shard."""

import numpy as np
import pandas as pd
import pytest

import rnncast

HORIZON = 14
TIMES = pd.date_range("2023-01-02", periods=280)
IS_TEST_PERIOD = TIMES[-HORIZON - 1] < TIMES


def build_sales(seed, closed_week_count):
    """Return daily counts with no Saturday rows in the last `closed_week_count` weeks."""
    table = pd.DataFrame({"ds": TIMES, "y": np.random.default_rng(seed).poisson(50, len(TIMES))})
    is_closed = (TIMES.day_of_week == 5) & (TIMES[-7 * closed_week_count - 1] < TIMES)
    return table.astype({"y": float})[~is_closed]


def run_backtest(table, **options):
    return rnncast.backtest(table, HORIZON, models="snaive", folds=1, **options)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("closed_week_count", "is_closed"), [(7, False), (12, True)])
def test_fold_equals_forecast_from_rows_before_its_cutoff(seed, closed_week_count, is_closed):
    table = build_sales(seed, closed_week_count)
    is_future = table["ds"].isin(TIMES[IS_TEST_PERIOD])
    expected = rnncast.forecast(table[~is_future], HORIZON, model="snaive")["forecast"]
    assert (expected == 0).any() == is_closed
    # One fraction makes the whole table non-count data, whose absent rows are missing.
    with_fraction = table.assign(y=table["y"] + 0.5 * (table["ds"] == TIMES[-1]))
    for variant in table, with_fraction:
        np.testing.assert_allclose(run_backtest(variant).forecasts["snaive"], expected)


def test_fold_policy_applies_to_several_targets_and_ignored_ranges():
    table = build_sales(0, 12).assign(z=lambda rows: 2 * rows["y"])
    with_fraction = table.assign(y=table["y"] + 0.5 * (table["ds"] == TIMES[-1]))
    options = {"target": ["y", "z"], "ignore": "2023-08-01..2023-08-10"}
    expected, actual = (run_backtest(variant, **options) for variant in (table, with_fraction))
    pd.testing.assert_series_equal(actual.forecasts["snaive"], expected.forecasts["snaive"])
    assert any("as zero, judging by" in note.text for note in actual.notes)
    assert not any("judging by" in note.text for note in expected.notes)


def test_specified_gap_policy_applies_to_every_fold():
    forecast = run_backtest(build_sales(0, 12), gaps="missing").forecasts["snaive"]
    assert (forecast > 0).all()


@pytest.mark.parametrize("seed", range(3))
def test_saved_closures_do_not_extend_a_series_that_has_ended(tmp_path, seed):
    ended = build_sales(seed, 0)[:150].assign(shop="ended")
    table = pd.concat([build_sales(seed, 12).assign(shop="open"), ended])
    expected = rnncast.forecast(table, HORIZON, model="snaive")
    assert (expected.query("shop == 'open'")["forecast"] == 0).any()
    rnncast.fit(table, HORIZON, model="snaive").save(tmp_path / "model")
    model = rnncast.load(tmp_path / "model")
    pd.testing.assert_frame_equal(model.predict(table).table, expected)
    assert (model.predict(table, gaps="missing").table["forecast"] > 0).all()


def test_study_infers_closures_from_rows_before_its_cutoff(tmp_path):
    # Saturdays are absent for seven weeks in "a", of which only five precede the cut-off.
    shops = {"a": build_sales(0, 7), "b": build_sales(1, 12)}
    table = pd.concat(rows.assign(shop=shop, part=shop) for shop, rows in shops.items())
    table.to_csv(tmp_path / "sales.csv", index=False)
    (tmp_path / "study.toml").write_text(
        f'title = "Closures"\nmodel = [{{ name = "snaive" }}]\n[[data]]\nname = "sales"\n'
        f'path = "sales.csv"\nhorizon = {HORIZON}\nby = "part"\nread = {{ id = "shop" }}'
    )
    fits = rnncast.run_study(tmp_path / "study.toml", tmp_path / "output", jobs=1).fits
    assert {fit["part"]: 0 in fit["example"]["forecast"] for fit in fits} == {"a": False, "b": True}


@pytest.mark.parametrize("has_fraction", [False, True])
def test_shards_use_the_gap_policy_of_the_fit(tmp_path, has_fraction):
    tables = {"a": build_sales(0, 12), "b": build_sales(1, 12), "c": build_sales(2, 1)}
    tables["b"]["y"] += 0.5 * has_fraction
    table = pd.concat(rows.assign(shop=shop) for shop, rows in tables.items())
    table.to_parquet(tmp_path / "input", partition_cols="shop", index=False)
    model = rnncast.fit(table, HORIZON, model="snaive")
    model.predict_folder(tmp_path / "input", tmp_path / "output")
    actual = pd.read_parquet(tmp_path / "output")
    pd.testing.assert_frame_equal(actual, model.predict(table).table)
    assert set(actual.query("forecast == 0")["shop"]) == (set() if has_fraction else set(tables))
