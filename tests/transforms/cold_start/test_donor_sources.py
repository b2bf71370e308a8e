"""Donors from the table, from shards and from a model file; launches and renamings."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from assortments import (
    CHRISTMAS,
    FLAT,
    MONTHS,
    build_donors,
    build_item,
    concat_items,
    fit_model,
    fit_predict,
    get_forecast,
    get_noted_series,
)
from numpy.testing import assert_allclose

import rnncast
from rnncast.transforms.cold_start import donor_pool

WEEKS = pd.date_range(end="2025-06-01", periods=160, freq="W")
SEASON = 200 * (1 + 0.5 * np.sin(np.arange(186) * 2 * np.pi / 52.18))
with_seeds = pytest.mark.parametrize("seed", range(3))


def build_table(values, **columns):
    ids = np.repeat([f"s{index:02}" for index in range(len(values))], len(WEEKS))
    columns = {name: np.repeat(column, len(WEEKS)) for name, column in columns.items()}
    rows = {"item": ids, "ds": np.tile(WEEKS, len(values)), "y": values.ravel()}
    return pd.DataFrame(rows | columns).dropna()


def build_successor_table(seed, level, switch_index):
    values = np.random.default_rng(seed).poisson([[200]] * 5 + [[level]], (6, 160)).astype(float)
    values[0, switch_index:], values[5, :switch_index] = np.nan, np.nan
    return build_table(values, like=[""] * 5 + ["s00"])


def count_stored_observations(model, values):
    model.save(file := io.BytesIO())
    with zipfile.ZipFile(file) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    return sum(
        value.tobytes() in content or repr(float(value)).encode() in content for value in values
    )


@pytest.mark.parametrize("name", ["pretrained", "snaive", "smooth", "pooled"])
def test_model_file_holds_observations_only_with_store_donors(name):
    table = concat_items(
        *build_donors(CHRISTMAS, 4, like=""), build_item("short", CHRISTMAS, 4, like="olda")
    )
    values = table["y"].to_numpy()
    assert count_stored_observations(fit_model(table, model=name, like="like"), values) == 0
    if name == "pretrained":
        model = fit_model(table, store_donors=True)
        assert count_stored_observations(model, values) == 4 * 56
        assert any("observations of 4 donor series" in note.text for note in model.notes)
    else:
        with pytest.raises(rnncast.InputError, match="store_donors"):
            fit_model(table, model=name, store_donors=True)


def test_missing_donors_and_truncated_history_give_warnings():
    table = concat_items(*build_donors(CHRISTMAS), short := build_item("short", 320 * CHRISTMAS, 4))
    model = fit_model(table)
    assert not any(note.warn for note in model.predict(table).notes)
    assert get_noted_series(model.predict(short), "store-donors") == {"short"}
    truncated = table[(table["item"] != "olda") | (table["month"] >= MONTHS[50])]
    assert get_noted_series(model.predict(truncated), "longer history") == {"olda"}


def test_shards_select_the_donors_of_the_whole_table(tmp_path, monkeypatch):
    monkeypatch.setattr(donor_pool, "MAX_DONOR_COUNT", 8)
    short = (
        build_item("short", 320 * CHRISTMAS, 4, like=""),
        build_item("new", FLAT, 0, like="oldc"),
    )
    table = concat_items(*build_donors(CHRISTMAS, 14, like=""), *short)
    model = fit_model(table, like="like")
    (tmp_path / "in").mkdir()
    for index, rows in table.groupby(table["item"].factorize()[0] % 5):
        rows.to_parquet(tmp_path / "in" / f"{index}.parquet")
    model.predict_folder(tmp_path / "in", tmp_path / "out")
    actual = pd.read_parquet(tmp_path / "out").sort_values(["item", "month"])
    assert_allclose(actual["forecast"], model.predict(table).frame["forecast"], rtol=1e-4)


@with_seeds
def test_zeros_before_a_launch_are_masked_but_not_those_of_intermittent_series(seed):
    rng = np.random.default_rng(seed)
    values = rng.poisson(SEASON[:160], (8, 160)).astype(float)
    values[7, :152], values[7, :122] = 0, np.nan
    result = fit_predict(build_table(values), 26)
    assert get_forecast(result, "s07").sum() == pytest.approx(SEASON[160:].sum(), rel=0.12)
    intermittent = rng.poisson(rng.uniform(0.03, 0.6, (40, 1)), (40, 160)).astype(float)
    intermittent[0] = np.where(np.arange(160) % 52 < 10, 0, 100)  # an off-season
    assert not get_noted_series(fit_predict(build_table(intermittent)), "before the launch")


@with_seeds
@pytest.mark.parametrize("name", ["pretrained", "smooth"])
def test_successor_is_forecast_at_its_new_level(seed, name):
    result = fit_predict(build_successor_table(seed, 280, 157), 8, like="like", model=name)
    assert get_forecast(result, "s05").mean() == pytest.approx(280, rel=0.12)


@with_seeds
def test_backtest_of_a_successor_ignores_values_past_the_cutoff(seed):
    table = build_successor_table(seed, 24, 150)
    changed = table.assign(y=table["y"] * np.where(table["ds"] > WEEKS[151], 10, 1))
    first, second = (
        rnncast.backtest(data, 8, models="pretrained", id="item", like="like").forecasts
        for data in (table, changed)
    )
    assert_allclose(first["pretrained"], second["pretrained"], rtol=1e-6)
    assert_allclose(first.query("item == 's05'")["pretrained"], 24, rtol=0.5)


@with_seeds
def test_short_series_do_not_widen_the_intervals_of_mature_ones(seed):
    values = np.random.default_rng(seed).poisson(SEASON[:160], (50, 160)).astype(float)
    values[25:, :-20] = np.nan
    mature_only, mixed = (
        fit_predict(build_table(rows)).frame[:150] for rows in (values[:25], values)
    )
    assert_allclose(mixed["forecast-hi-80"], mature_only["forecast-hi-80"], rtol=0.01)
