"""Day types, levels, moved demand, pooling, fading and working days, through the public API."""

import holidays
import numpy as np
import pandas as pd
import pytest

import rnncast
from rnncast.models import forecaster

pytestmark = pytest.mark.parametrize("seed", range(3))


def build_table(times, expected, seed, noise=0.04):
    expected = np.atleast_2d(expected)
    values = expected * np.random.default_rng(seed).lognormal(0, noise, expected.shape)
    names = np.repeat([f"s{index:02}" for index in range(len(values))], len(times))
    return pd.DataFrame({"shop": names, "ds": np.tile(times, len(values)), "y": values.ravel()})


def fit_and_compare(times, expected, horizon, seed, rtol=0.12, **options):
    table = build_table(times[:-horizon], expected[..., :-horizon], seed)
    model = rnncast.fit(table, horizon, model="pretrained", **options)
    forecast = model.predict(table).table["forecast"]
    np.testing.assert_allclose(forecast, expected[..., -horizon:].ravel(), rtol=rtol)
    return model.effects


def list_holidays(country):
    return np.array(sorted(holidays.country_holidays(country, years=range(2015, 2027))), "M8[D]")


def is_working_day(times, country):
    return np.is_busday(times.to_numpy().astype("M8[D]"), holidays=list_holidays(country))


def test_holiday_is_like_a_sunday_on_any_weekday(seed):
    times = pd.date_range("2021-01-10", "2024-01-07")
    expected = np.where(is_working_day(times, "DE"), 200.0, 100)
    effects = fit_and_compare(times, expected, 21, seed, holidays="DE")
    assert effects["change"].str.contains("like a S").all()
    assert (effects["size"] < 5).all()


def test_unobserved_holiday_takes_sundays_hourly_profile(seed):
    times = pd.date_range("2024-04-15", "2024-07-05 23:00", freq="h")
    peaks = np.where(is_working_day(times, "US"), 200.0, 50)
    expected = np.where((times.hour > 8) & (times.hour < 20), peaks, 30)
    fit_and_compare(times, expected, 72, seed, rtol=0.2, holidays="US")


def test_shutdown_is_one_level_and_no_other_effect(seed):
    times = pd.date_range("2020-09-01", "2024-08-25")
    starts = pd.to_datetime(["2021-07-19", "2022-08-01", "2023-07-17", "2024-07-29"])
    events = pd.DataFrame({"name": "summer", "date": starts, "end": starts + pd.Timedelta(days=20)})
    is_shut = np.any([(times >= e.date) & (times <= e.end) for e in events.itertuples()], axis=0)
    expected = np.where(is_shut, 250.0, np.where(times.day_of_week < 5, 1000, 400))
    effects = fit_and_compare(times, expected, 42, seed, events=events)
    assert effects[["name", "change"]].to_numpy().tolist() == [["summer", "at a fixed level"]]


def test_proportional_event_stays_a_factor(seed):
    times = pd.date_range("2022-01-01", "2024-06-30")
    is_event = (times.day_of_year % 90 > 80) | (times > "2024-06-22")
    expected = np.where(times.day_of_week < 5, 100.0, 50) * np.where(is_event, 0.5, 1)
    events = pd.DataFrame({"name": "works", "date": times[is_event]})
    assert fit_and_compare(times, expected, 14, seed, events=events)["change"].tolist() == [""]


def test_payday_moves_to_the_working_day_before(seed):
    times = pd.date_range("2021-06-01", "2024-09-05")
    paydays = np.busday_offset(times[times.day == 25].to_numpy().astype("M8[D]"), 0, "backward")
    expected = np.array([100, 100, 100, 100, 130, 110, 60.0])[times.day_of_week]
    effects = fit_and_compare(times, expected * np.where(times.isin(paydays), 3, 1), 42, seed)
    assert effects["name"].tolist() == ["day 25 of the month or the working day before"]


def test_panel_learns_from_one_christmas_but_not_from_one_shock(seed):
    times = pd.date_range("2023-01-01", "2024-12-23")
    is_peak = (times.month == 12) | ((times.month == 8) & (times.year == 2023))
    factors = np.where(is_peak & (times.day >= 20) & (times.day <= 23), 2, 1)
    expected = np.linspace(300, 900, 12)[:, None] * np.where(times.day_of_week == 5, 1.4, 1)
    effects = fit_and_compare(times, expected * factors, 10, seed)
    assert effects["name"].tolist() == ["20 to 23 December"]


def test_date_seen_only_on_a_closed_sunday_takes_part_of_the_adjacent_rise(seed):
    times = pd.date_range("2013-01-01", "2014-12-10")
    factors = np.where(times.strftime("%m-%d") == "12-23", 2, 1) * (times.day_of_week < 6)
    table = build_table(times, np.full((12, 1), 100) * factors, seed)
    forecast = rnncast.forecast(table, 14, model="pretrained").groupby("ds")["forecast"].mean()
    np.testing.assert_allclose(forecast["2014-12-20":"2014-12-23"], [100, 0, 141, 200], 0.1, 1)


def test_holiday_seen_once_is_not_repeated_on_its_weekday_but_a_shutdown_is_kept(seed):
    times = pd.date_range("2023-01-01", "2024-09-30")
    is_holiday = times == "2023-10-12"
    is_kept = times.isin([*pd.date_range("2023-11-06", "2023-11-10"), pd.Timestamp("2023-10-02")])
    expected = np.where((times.day_of_week > 4) | is_holiday | is_kept, 100.0, 200)
    expected *= 1 + 0.2 * np.sin(2 * np.pi * times.day_of_year.to_numpy() / 365)
    table = build_table(times, expected, seed, noise=0.02)
    model = rnncast.fit(table, 42, model="pretrained")
    assert model.effects.empty

    def predict_without(is_blank):
        history = table.assign(y=table["y"].mask(is_blank))
        return model.predict(history).table["forecast"].to_numpy()

    forecast = model.predict(table).table["forecast"].to_numpy()
    np.testing.assert_allclose(forecast, predict_without(is_holiday), rtol=1e-3)
    assert not np.allclose(forecast, predict_without(is_kept), rtol=1e-2)


def test_unnamed_year_end_shutdown_is_a_level(seed):
    times = pd.date_range("2021-02-01", "2025-01-05")
    is_low = (times.day_of_week > 4) | ((times.month == 12) & (times.day >= 24))
    effects = fit_and_compare(times, np.where(is_low, 100.0, 200), 21, seed)
    assert effects.set_index("name")["change"]["24 to 31 December"] == "at a fixed level"


def test_discontinued_effect_fades(seed):
    times = pd.date_range("2021-01-01", "2025-01-17")
    expected = np.where((times.year < 2024) & (times.day == 15), 800.0, 200)
    assert fit_and_compare(times, expected, 28, seed).empty


def test_saved_cycle_applies_however_the_table_is_cut(seed, monkeypatch):
    times = pd.date_range("2023-01-01", periods=500)
    expected = np.tile(np.where(np.arange(500) % 10 == 3, 150.0, 100), (6, 1))
    table = pd.concat(
        [build_table(times, expected, seed)[:2000], build_table(times, expected, seed, 0.3)[2000:]]
    )
    model = rnncast.fit(table, 10, model="pretrained")
    assert model.effects["name"][0].startswith("every 10 days")
    whole = model.predict(table).table
    monkeypatch.setattr(forecaster, "POINTS_PER_BLOCK", 500)
    pd.testing.assert_frame_equal(model.predict(table).table, whole, rtol=1e-3)


def test_months_follow_their_working_days_only_if_the_data_does(seed):
    times = pd.date_range("2017-01-01", "2024-12-01", freq="MS")
    edges = np.r_[times.to_numpy().astype("M8[D]"), np.datetime64("2025-01-01")]
    expected = 100.0 * np.busday_count(edges[:-1], edges[1:], holidays=list_holidays("DE"))
    table = build_table(times[:-12], expected[:-12], seed, noise=0.01)
    forecast = rnncast.forecast(table, 12, model="pretrained", holidays="DE")["forecast"]
    np.testing.assert_allclose(forecast, expected[-12:], rtol=0.03)
    table = build_table(times, np.full((20, len(times)), 100), seed)
    assert rnncast.fit(table, 12, model="pretrained").effects.empty


def test_months_that_trade_at_weekends_get_no_working_day_effect(seed):
    days = pd.date_range("2005-01-01", "2024-12-31")
    totals = pd.Series(np.where(days.day_of_week == 6, 60, 100), days).resample("MS").sum()
    table = build_table(totals.index, totals.to_numpy(), seed, noise=0.003)
    assert rnncast.fit(table, 12, model="pretrained").effects.empty


def test_event_with_clock_times_affects_only_its_hours(seed, tmp_path):
    times = pd.date_range(end="2025-05-31 23:00", periods=24 * 90, freq="h")
    starts = times[24 * np.array([10, 27, 45, 52, 66, 80, 89]) + 19]
    is_match = times.floor("D").isin(starts.floor("D")) & (times.hour >= 19) & (times.hour <= 21)
    expected = np.where(is_match, 800.0, 200)
    events = pd.DataFrame({"name": "match", "date": starts, "end": starts + pd.Timedelta("2h")})
    table = build_table(times, expected, seed)[:-24]
    rnncast.fit(table, 24, model="pretrained", events=events).save(tmp_path / "m.rnncast")
    forecast = rnncast.load(tmp_path / "m.rnncast").predict(table).table["forecast"]
    np.testing.assert_allclose(forecast, expected[-24:], rtol=0.15)


def test_holiday_without_rows_is_closed_and_its_demand_moves(seed):
    times = pd.bdate_range("2021-06-01", "2024-07-12")
    is_open = is_working_day(times, "US")
    expected = np.where(np.roll(is_open, 1), 100.0, 170) * is_open
    table = build_table(times, expected, seed).round({"y": 0})[:-20].query("y > 0")
    model = rnncast.fit(table, 20, model="pretrained", holidays="US")
    forecast = model.predict(table).table["forecast"]
    np.testing.assert_allclose(forecast, expected[-20:], rtol=0.12, atol=1)


def test_dropped_weekends_are_closed_for_counts_and_warned_of_otherwise(seed):
    times = pd.date_range("2022-06-01", "2024-06-14")
    table = build_table(times, np.full(len(times), 200), seed, noise=0.1)
    table = table[(times < "2024-03") | (times.day_of_week < 5)]
    forecast = rnncast.forecast(table.round({"y": 0}), 7, model="snaive")["forecast"]
    assert (forecast == 0).tolist() == [True] * 2 + [False] * 5
    with pytest.warns(rnncast.ForecastWarning, match="Saturdays and Sundays"):
        rnncast.forecast(table, 7, model="snaive")
