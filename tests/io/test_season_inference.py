"""Inference of seasonal periods from the values."""

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.filterwarnings("error")


def build_long_table(values):
    series, steps = np.indices(np.shape(values))
    return pd.DataFrame({"unique_id": series.ravel(), "ds": steps.ravel(), "y": np.ravel(values)})


@pytest.mark.parametrize("season", [4, 7, 12, 24, 52])
@pytest.mark.parametrize("series_count", [1, 20])
@pytest.mark.parametrize("shape", ["smooth", "rough"])
def test_season_of_integer_time_is_detected_under_trend(load_dataset, season, series_count, shape):
    rng, steps = np.random.default_rng(0), np.arange(8 * season)
    cycle = np.sin(2 * np.pi * steps / season)
    if shape == "rough":
        cycle = np.resize(rng.normal(size=season), len(steps))
    dataset = load_dataset(
        build_long_table(cycle + 0.1 * steps + rng.normal(0, 0.15, (series_count, len(steps))))
    )
    assert dataset.panel.seasons == (season,)
    assert f"a season of {season} steps" in str(dataset.notes[-1])


@pytest.mark.parametrize("series_count", [1, 50])
def test_no_season_is_detected_in_non_seasonal_data(load_dataset, series_count):
    noise = np.random.default_rng(0).normal(size=(series_count, 150))
    for values in (noise, noise.cumsum(1), 0 * noise, 0 * noise + 0.1 * np.arange(150)):
        assert load_dataset(build_long_table(values)).panel.seasons == (1,)


@pytest.mark.parametrize(
    ("freq", "primary_season", "second_season"), [("h", 24, 168), ("D", 7, 365.25)]
)
def test_second_season_requires_two_full_cycles(load_dataset, freq, primary_season, second_season):
    steps = np.arange(int(4 * second_season))
    values = np.sin(2 * np.pi * steps / primary_season) + np.random.default_rng(0).normal(
        0, 0.2, len(steps)
    )
    frame = pd.DataFrame({"ds": pd.date_range("2020", periods=len(steps), freq=freq), "y": values})
    assert load_dataset(frame).panel.seasons == (primary_season,)
    frame["y"] += steps % second_season > 5 / 7 * second_season
    dataset = load_dataset(frame)
    assert dataset.panel.seasons == (primary_season, second_season)

    length = int(1.5 * second_season)
    truncated = dataset.panel.take(np.array([0]), np.array([length]))
    assert (
        dataset.reinfer_seasons(truncated).seasons
        == load_dataset(frame[:length]).panel.seasons
        == (primary_season,)
    )
    explicit_dataset = load_dataset(frame, season=[3, 9.5])
    assert explicit_dataset.reinfer_seasons(
        explicit_dataset.panel.take(np.array([0]), np.array([length]))
    ).seasons == (3, 9.5)
