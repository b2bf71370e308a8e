"""The pretrained model: its invariants on any history, and its forecasts of plain patterns."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from panels import build_panel, make_seasonal_series

import rnncast
from rnncast.data.origins import Origins
from rnncast.models.methods import pretrained


def forecast_series(series, horizon, period=12):
    panel = build_panel(series, period)
    return pretrained.load_bundled_network().predict(panel, Origins.at_end(panel), horizon)


@settings(max_examples=40)
@given(
    st.lists(st.sampled_from([0, np.nan]) | st.floats(-1e9, 1e9, width=32), max_size=60),
    st.floats(-1e9, 1e9, width=32),
    st.sampled_from([1, 4, 12]),
)
def test_any_history_gives_finite_ordered_quantiles(values, last, period):
    forecast = forecast_series([[*values, last]], 8, period)
    assert np.isfinite(forecast.quantiles).all()
    assert np.isfinite(forecast.mean).all()
    assert (np.diff(forecast.quantiles) >= -1e-9 * np.abs(forecast.quantiles[..., 1:])).all()


@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_the_unit_does_not_matter(unit):
    unscaled, scaled = (
        forecast_series([n * item for item in make_seasonal_series()], 8) for n in (1, unit)
    )
    np.testing.assert_allclose(scaled.quantiles / unit, unscaled.quantiles, rtol=1e-3)


def test_a_longer_horizon_or_other_series_change_nothing():
    alone, together = (
        forecast_series(make_seasonal_series()[:1], 6),
        forecast_series(make_seasonal_series(), 30),
    )
    np.testing.assert_allclose(together.quantiles[:1, :6], alone.quantiles, rtol=1e-3)
    np.testing.assert_allclose(together.mean[:1, :6], alone.mean, rtol=1e-3)


def test_quantiles_of_noise_are_those_of_its_distribution():
    forecast = forecast_series(list(np.random.default_rng(0).normal(0, 1, (200, 120))), 8, 1)
    quantiles = forecast.interpolate_quantiles((0.005, 0.1, 0.5, 0.9, 0.995)).quantiles.mean(
        axis=(0, 1)
    )
    np.testing.assert_allclose(quantiles[1:-1], [-1.28, 0, 1.28], atol=0.15)
    assert 2.5 < quantiles[-1] < 4.5
    assert 2.5 < -quantiles[0] < 4.5


def test_a_saved_model_keeps_its_weights(shops, tmp_path, monkeypatch):
    rnncast.fit(shops, 6, model="pretrained").save(tmp_path / "old.rnncast")
    before = rnncast.forecast(shops, 6, model="pretrained")
    bundled = pretrained.load_bundled_network()
    other = bundled.replace_fields(
        arrays={name: array / 2 for name, array in bundled.arrays.items()}
    )
    monkeypatch.setattr("rnncast.models.methods.auto.training.load_bundled_network", lambda: other)
    assert not rnncast.forecast(shops, 6, model="pretrained").equals(before)
    pd.testing.assert_frame_equal(
        rnncast.load(tmp_path / "old.rnncast").predict(shops).table, before
    )


def generate_season(count, period=12):
    return np.exp(np.random.default_rng(1).normal(0, 0.3, period))[np.arange(count) % period]


def generate_slump(count, start, length):
    return np.interp(np.arange(count), [start - 1, start, start + length], [1, 0.15, 1])


MONTHS, DAYS = np.arange(80), np.arange(300)
# The frequency, the truth, the horizon, and the noise and tolerance relative to the truth.
FUTURES = {
    "a line": ("MS", 40.0 + 10 * MONTHS[:45], 6, 0, 0.01),
    "a falling line": ("YS", 900.0 - 7 * MONTHS[:30], 4, 0, 0.01),
    "fast growth": ("MS", 1.15 ** MONTHS[:42], 6, 0.01, 0.1),
    "levelling off": ("MS", 1 - 0.6 * np.exp(-MONTHS / 18), 12, 0.002, 0.015),
    "two cycles": ("MS", generate_season(36), 12, 0.02, 0.07),
    "a generate_slump that passed": (
        "MS",
        generate_season(80) * generate_slump(80, 49, 7),
        12,
        0.03,
        0.08,
    ),
    "a step that stays": ("MS", generate_season(80) * np.where(MONTHS > 46, 8, 1), 12, 0.03, 0.08),
    "a fall that stays": (
        "MS",
        generate_season(80) * np.where(MONTHS > 46, 0.3, 1),
        12,
        0.03,
        0.13,
    ),
    "three weeks of days": ("D", generate_season(35, 7), 14, 0.03, 0.08),
    "a day closed lately": (
        "D",
        generate_season(300, 7) * ((DAYS % 7 != 2) | (DAYS < 220)),
        14,
        0.04,
        0.06,
    ),
    "a year ahead": (
        "D",
        3 + np.sin(np.arange(1500) / 58.13) + np.r_[:1500] / 900,
        365,
        0.04,
        0.06,
    ),
}


@pytest.mark.parametrize("name", FUTURES)
def test_an_obvious_future(name):
    freq, truth, horizon, noise, tolerance = FUTURES[name]
    values = truth * np.random.default_rng(0).lognormal(0, noise, len(truth))
    table = pd.DataFrame({"ds": pd.date_range("1990", periods=len(truth), freq=freq), "y": values})
    forecast = rnncast.forecast(table[:-horizon], horizon, model="pretrained")["forecast"]
    assert np.abs(forecast - truth[-horizon:]).mean() < tolerance * truth[-horizon:].mean()


def test_intervals_follow_months_that_are_always_zero_and_an_item_that_stopped():
    rng = np.random.default_rng(0)
    summers = rng.poisson(np.where(np.arange(60) % 12 // 4 == 1, 200, 0))
    high = forecast_series([summers], 12).intervals[95][1][0]
    assert high[4:8].min() > 200
    assert np.delete(high, range(4, 8)).max() < 20
    stopped = np.r_[rng.poisson(20, 300), np.zeros(40)]
    assert forecast_series([stopped], 14, 7).intervals[80][1].max() < 2


def test_a_year_of_hours_follows_the_year():
    hours = pd.date_range("2020", periods=4 * 8766, freq="h")
    time = np.arange(len(hours)) * 2 * np.pi
    truth = (100 + 30 * np.sin(time / 8766)) * (1 + 0.3 * np.sin(time / 24))
    values = truth * np.random.default_rng(0).lognormal(0, 0.03, len(hours))
    table = pd.DataFrame({"ds": hours, "y": values})[:-8760]
    forecast = rnncast.forecast(table, 8760, model="pretrained")
    assert np.abs(forecast["forecast"] / truth[-8760:] - 1).mean() < 0.05
    assert (forecast["forecast-lo-95"] < forecast["forecast-lo-80"]).all()


def test_a_calm_series_stays_calm_far_ahead():
    forecast = forecast_series(list(np.random.default_rng(0).normal(100, 1, (20, 40))), 200, 1)
    assert np.abs(forecast.mean - 100).max() < 25


def forecast_columns(values, horizon, freq="D"):
    """As [series, step]: the mean, the median and the ends of the 80% interval."""
    values = np.atleast_2d(values).astype(float)
    times = pd.date_range(end="2025-06-01", periods=values.shape[1], freq=freq)
    table = pd.DataFrame(values.T, times.rename("ds")).melt(
        var_name="unique_id", value_name="y", ignore_index=False
    )
    forecast = rnncast.forecast(table.reset_index(), horizon, model="pretrained", quantile=50)
    columns = "forecast", "forecast-q-50", "forecast-lo-80", "forecast-hi-80"
    return [forecast[item].to_numpy().reshape(len(values), horizon) for item in columns]


@pytest.mark.parametrize("last", [0, 50])
def test_one_wrong_last_value_leaves_the_level(last):
    mean, median, *_ = forecast_columns([*np.random.default_rng(0).normal(100, 2, 200), last], 8)
    np.testing.assert_allclose([mean, median], 100, atol=4)


def test_a_typo_in_a_short_history_is_no_pattern():
    values = [10, 11, 9, 100_000, 10, 11, 10]
    np.testing.assert_allclose(forecast_series([values], 6).point, 10, atol=5)
    np.testing.assert_allclose(forecast_columns(values, 6), 10, atol=5)


def test_a_steady_series_is_where_it_was_after_ten_thousand_steps():
    mean, median, *_ = forecast_columns(np.random.default_rng(0).normal(100, 2, 200), 10_000)
    np.testing.assert_allclose([mean, median], 100, atol=6)


@pytest.mark.parametrize(
    ("draw", "expected"),
    [
        (lambda rng, size: rng.poisson(0.05, size), 0.05),
        (lambda rng, size: rng.poisson(10, size) + 400 * (rng.random(size) < 0.04), 26),
        (lambda rng, size: rng.poisson(100, size) * (rng.random(size) > 0.05), 95),
    ],
    ids=["slow mover", "bulk orders", "days without sales"],
)
def test_the_mean_is_that_of_the_process(draw, expected):
    mean, *_ = forecast_columns(draw(np.random.default_rng(0), (40, 1000)), 200)
    assert mean.mean() == pytest.approx(expected, rel=0.1)


def test_a_walk_around_zero_stays_within_its_interval_far_ahead():
    walks = np.random.default_rng(0).normal(size=(60, 500)).cumsum(axis=1)
    *_, low, high = forecast_columns(walks - walks[:, [-1]], 200)
    true_width = 2 * 1.2816 * np.sqrt(np.arange(151, 201))
    assert np.mean((high - low)[:, 150:] / true_width) == pytest.approx(1, abs=0.2)


def test_months_that_are_always_zero_have_a_mean_of_zero():
    mean, *_ = forecast_columns(100 * (np.arange(60) % 6 == 5), 24, "MS")
    np.testing.assert_allclose(mean[0], 100 * (np.arange(24) % 6 == 5), rtol=0.02, atol=0.01)


def test_a_period_that_nobody_declared_goes_on():
    truth = 50.0 + 200 * (np.arange(140) % 5 == 0)
    _, median, *_ = forecast_columns(np.random.default_rng(0).normal(truth[:120], 3), 20, "W")
    np.testing.assert_allclose(median[0], truth[120:], rtol=0.15)


LOW_MEAN = pytest.mark.xfail(strict=True, reason="the network's mean is 20.2% low here")


@pytest.mark.parametrize(
    ("rate", "tolerance"), [pytest.param(0.03, 0.2, marks=LOW_MEAN), (0.03, 0.3), (0.4, 0.2)]
)
def test_rare_counts_by_the_hour_keep_their_mean_for_weeks(rate, tolerance):
    mean, *_ = forecast_columns(np.random.default_rng(0).poisson(rate, (8, 1200)), 600, "h")
    for steps in mean[:, :48], mean[:, 400:]:
        assert steps.mean() == pytest.approx(rate, rel=tolerance)


def test_a_table_calms_the_forecasts_of_noise_but_not_of_a_faint_season():
    noise = np.random.default_rng(0).normal(100, 8, (40, 48))

    def compute_std_ratio(values):
        """Return the pooled forecasts' standard deviation over that of separate forecasts."""
        alone = np.vstack([forecast_columns(item, 12, "MS")[1] for item in values])
        return forecast_columns(values, 12, "MS")[1].std(axis=1).mean() / alone.std(axis=1).mean()

    assert compute_std_ratio(noise) < 0.8
    assert compute_std_ratio(noise + 7 * np.sin(np.arange(48) * np.pi / 6 + np.c_[:40])) > 0.9
