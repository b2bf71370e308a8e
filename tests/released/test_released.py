"""Files saved by earlier releases load and reproduce their output. `make*.py` write them."""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rnncast

FORMAT_1_DIRECTORY = Path(__file__).with_name("0.1.0")
FORMAT_1_FORECASTS = pd.read_csv(FORMAT_1_DIRECTORY / "forecasts.csv", index_col=["model", "row"])
FORMAT_2_DIRECTORY = FORMAT_1_DIRECTORY.with_name("0.2.0") / "shipped"
FORMAT_2_FORECASTS = pd.read_csv(
    FORMAT_2_DIRECTORY / "forecasts.csv", index_col=["model", "data", "row"]
)
MIGRATED_FORECASTS = pd.read_csv(
    FORMAT_2_DIRECTORY.with_name("migrated.csv"), index_col=["model", "row"]
)


def assert_matches_migrated_forecasts(table, name):
    """Compare every column with the output of `make_migrated.py`, within rounding."""
    expected = MIGRATED_FORECASTS.loc[name].dropna(axis=1, how="all")
    assert set(expected) == set(table.filter(like="forecast"))
    np.testing.assert_allclose(table.loc[expected.index, list(expected)], expected, 1e-4, 1e-3)


@pytest.mark.parametrize(("name", "data"), FORMAT_2_FORECASTS.index.droplevel("row").unique())
def test_format_2_file_reproduces_its_forecasts_and_round_trips(name, data, tmp_path):
    expected = FORMAT_2_FORECASTS.loc[name].loc[data]
    loaded = rnncast.load(FORMAT_2_DIRECTORY / f"{name}.rnncast")
    loaded.save(tmp_path / "resaved.rnncast")
    for model in loaded, rnncast.load(tmp_path / "resaved.rnncast"):
        table = model.predict(
            FORMAT_2_DIRECTORY / f"{data}.parquet", level=80, quantile=50, mean=True
        ).table
        assert_matches_migrated_forecasts(table, name)
        # The migration approximates a removed input transform of monthly data by a shift, and the
        # network now has a mean head.
        rtol, atol = (2e-2, 0.2) if data == "monthly" and name != "snaive" else (2e-3, 2e-2)
        quantiles = expected.filter(regex="-(lo|hi|q)-")
        np.testing.assert_allclose(table[list(quantiles)], quantiles, rtol, atol)
        np.testing.assert_allclose(table["forecast"], expected["forecast"], rtol=2e-2, atol=0.3)


def test_bundled_fallback_is_saved_without_its_weights(shops, tmp_path):
    rnncast.fit(shops, 6, model="snaive").save(tmp_path / "small.rnncast")
    assert (tmp_path / "small.rnncast").stat().st_size < 10_000


@pytest.mark.parametrize("name", FORMAT_1_FORECASTS.index.unique("model"))
def test_format_1_file_reproduces_its_forecasts_and_round_trips(name, tmp_path):
    data, expected = (
        "weekly.csv" if "drivers" in name else "monthly.csv",
        FORMAT_1_FORECASTS.loc[name],
    )
    loaded = rnncast.load(FORMAT_1_DIRECTORY / f"{name}.rnncast")
    loaded.save(tmp_path / "resaved.rnncast")
    for model in loaded, rnncast.load(tmp_path / "resaved.rnncast"):
        table = model.predict(FORMAT_1_DIRECTORY / data, level=[80, 97.3], mean=True).table
        np.testing.assert_allclose(table[list(expected)], expected, rtol=1e-4, atol=1e-3)
        assert "held-out" in model.summary()[1]


@pytest.mark.parametrize("name", ["monthly", "daily", "hourly"])
def test_format_2_file_with_random_weights_reproduces_all_columns(name):
    fixture_directory = FORMAT_1_DIRECTORY.with_name("0.2.0")
    expected = pd.read_csv(fixture_directory / "forecasts.csv", index_col=["model", "row"]).loc[
        name
    ]
    model = rnncast.load(fixture_directory / f"{name}.rnncast")
    table = model.predict(fixture_directory / f"{name}.parquet", level=97.3, quantile=50).table
    assert_matches_migrated_forecasts(table, name)
    table = table.loc[expected.index, list(expected)]
    assert ((table - expected).abs().sum() < 0.03 * expected.abs().sum()).all()
    # Calendar effects are re-estimated per table, and 0.2.0 had two false positives in the daily
    # one. Hourly forecasts are now reconciled to daily means, which moves some below half the
    # smallest positive value.
    rtol, atol = {"hourly": (2e-2, 0.6), "daily": (1e-2, 2e-2), "monthly": (2e-2, 2e-2)}[name]
    np.testing.assert_allclose(table["forecast-q-50"], expected["forecast-q-50"], rtol, atol)


@pytest.mark.parametrize("name", ["recipe.toml", "tuned.toml"])
def test_recipe_file_preserves_all_settings(name):
    stored, recipe = (
        tomllib.loads((FORMAT_1_DIRECTORY / name).read_text()),
        rnncast.named_recipe(FORMAT_1_DIRECTORY / name),
    )

    def is_subset(settings, actual_settings):
        return all(
            is_subset(value, actual_settings[key])
            if isinstance(value, dict)
            else value == actual_settings[key]
            for key, value in settings.items()
        )

    assert is_subset(stored, recipe.model_dump())


def test_study_file_reproduces_its_scores(tmp_path):
    accuracy = rnncast.run_study(FORMAT_1_DIRECTORY / "study.toml", tmp_path).accuracy
    expected = pd.read_csv(FORMAT_1_DIRECTORY / "accuracy.csv")
    pd.testing.assert_frame_equal(accuracy[list(expected)], expected, check_dtype=False)
