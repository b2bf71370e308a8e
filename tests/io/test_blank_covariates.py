"""Interpretation of blank covariate cells in the history, the future and prediction input."""

import numpy as np
import pandas as pd
import pytest

import rnncast
from rnncast.io.dataset import read_dataset
from rnncast.io.read_config import ReadConfig

LENGTH, HORIZON = 164, 8
OPTIONS = {"known": "x", "preset": "fast", "quiet": True}


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def build_table(values, covariate):
    targets = np.where(np.arange(LENGTH) < LENGTH - HORIZON, values, np.nan)
    times = pd.date_range("2021-01-03", periods=LENGTH, freq="W")
    return pd.DataFrame({"ds": times, "y": targets, "x": covariate})


def build_discount_table(rng, frequency=0.2):
    discount = (rng.random(LENGTH) < frequency) * rng.choice([10, 20, 30], LENGTH)
    discount[-HORIZON:] = [20, 0, 0, 0, 20, 0, 0, 0]
    return build_table(1000 * (1 + discount / 20) * rng.normal(1, 0.03, LENGTH), discount)


def test_blank_discount_is_zero_in_history_future_and_saved_model(rng, tmp_path):
    explicit = build_discount_table(rng)
    table = explicit.replace({"x": {0: np.nan}})
    rnncast.fit(table, HORIZON, **OPTIONS).save(tmp_path / "model")
    model = rnncast.load(tmp_path / "model")
    forecast = model.predict(table, quiet=True).table["forecast"]
    np.testing.assert_allclose(forecast, 1000 + 50 * explicit["x"][-HORIZON:], rtol=0.08)
    np.testing.assert_array_equal(model.predict(explicit, quiet=True).table["forecast"], forecast)
    blank_future = table[-HORIZON:].drop(columns="y").assign(x=np.nan)
    result = model.predict(table[:-HORIZON], future=blank_future, quiet=True)
    np.testing.assert_allclose(result.table["forecast"], 1000, rtol=0.08)


@pytest.mark.parametrize("label", [1.0, "leaflet"])
def test_blank_flag_is_off(rng, label):
    is_set = rng.random(LENGTH) < 0.3
    table = build_table(rng.normal(100 + 50 * is_set, 2), pd.Series([label] * LENGTH).where(is_set))
    forecast = rnncast.forecast(table, HORIZON, **OPTIONS)["forecast"]
    np.testing.assert_allclose(forecast, 100 + 50 * is_set[-HORIZON:], rtol=0.06)


@pytest.mark.parametrize("pattern", ["gaps", "late_start", "coarser_step", "no_sale"])
def test_blank_measurement_stays_missing(rng, pattern):
    steps = np.arange(LENGTH)
    is_blank = {
        "gaps": rng.random(LENGTH) < 0.3,
        "late_start": steps < 120,
        "coarser_step": steps % 3 > 0,
        "no_sale": rng.random(LENGTH) < 0.7,
    }[pattern]
    measurement = 20 + 5 * np.sin(steps / 8) + rng.normal(0, 0.5, LENGTH)
    values = rng.normal(100, 5, LENGTH) * ~(is_blank & (pattern == "no_sale"))
    table = build_table(values, np.where(is_blank, np.nan, measurement))
    known = read_dataset(table, ReadConfig(target="y", known="x")).panel.known["x"]
    np.testing.assert_array_equal(known.isna(), is_blank[:-HORIZON])


def test_ambiguous_blanks_are_refused(rng):
    table = build_discount_table(rng, frequency=0.65).replace({"x": {0: np.nan}})
    with pytest.raises(rnncast.InputError, match=r"'x'.*zero"):
        rnncast.forecast(table, HORIZON, **OPTIONS)


def test_future_blanks_of_mostly_zero_column_are_not_interpolated(rng):
    table = build_discount_table(rng)
    table["x"] = table["x"].mask(table["y"].isna() & (table["x"] == 0))
    with pytest.raises(rnncast.InputError, match="Write 0 where a blank means zero"):
        rnncast.forecast(table, HORIZON, **OPTIONS)


@pytest.mark.parametrize("role", ["known", "past"])
def test_backtest_classifies_blanks_from_rows_before_the_cutoff(rng, role):
    discount = (rng.random(LENGTH + 1) < 0.2) * rng.choice([10.0, 20, 30], LENGTH + 1)
    effect = discount[1:] if role == "known" else discount[:-1]
    explicit = build_table(1000 * (1 + effect / 20) * rng.normal(1, 0.03, LENGTH), discount[1:])
    explicit = explicit[:-HORIZON]
    table = explicit.replace({"x": {0: np.nan}})
    # Over the whole table, this zero would turn every blank into a missing value.
    table.loc[table["x"].isna()[::-1].idxmax(), "x"] = 0
    assert table["x"][-HORIZON:].eq(0).any()
    options = {"folds": 1, "preset": "fast", "quiet": True, role: "x"}
    actual, expected = (
        rnncast.backtest(source, HORIZON, **options) for source in (table, explicit)
    )
    pd.testing.assert_frame_equal(actual.forecasts, expected.forecasts)
    assert any("Took the blanks in 'x' as zero" in str(note) for note in actual.notes)


def test_backtest_keeps_blanks_missing_in_a_column_with_zeros(rng):
    table = build_discount_table(rng).astype({"x": float})
    table.loc[rng.choice(100, 10), "x"] = np.nan
    result = rnncast.backtest(table, HORIZON, folds=1, **OPTIONS)
    assert not any("as zero" in str(note) for note in result.notes)
