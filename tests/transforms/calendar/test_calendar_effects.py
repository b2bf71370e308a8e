"""Calendar effects, holidays, the user's events, and history to ignore."""

import numpy as np
import pandas as pd
import pytest
from dateutil.easter import easter
from hypothesis import given, settings
from hypothesis import strategies as st

import rnncast
from rnncast.io.dataset import read_dataset
from rnncast.io.read_config import ReadConfig


def table_of(times, truth, horizon, series=1, noise=0.04, seed=0):
    rng = np.random.default_rng(seed)
    values = 100 * np.asarray(truth) * rng.lognormal(0, noise, (series, len(times)))
    frames = [
        pd.DataFrame({"shop": f"s{n:02}", "ds": times, "y": row})[:-horizon]
        for n, row in enumerate(values)
    ]
    return pd.concat(frames, ignore_index=True)


def ratios(table, horizon, **options):
    made = rnncast.forecast(table, horizon, model="pretrained", level=None, **options)
    return made["forecast"].to_numpy().reshape(-1, horizon) / 100


def days(end, count=1300):
    return pd.date_range(end=end, periods=count)


def from_easter(times):
    return (times - pd.to_datetime([easter(year) for year in times.year])).days


@pytest.mark.parametrize(
    ("end", "marked", "factor"),
    [
        ("2024-12-31", lambda t: t.strftime("%m-%d") == "12-25", 0),
        ("2024-06-20", lambda t: t.strftime("%m-%d") == "06-11", 20),
        # In 2024 the day after the fourth Thursday is not the fourth Friday, as it was before.
        ("2024-12-05", lambda t: (t.month == 11) & (t.day_of_week == 4) & (abs(t.day - 26) < 4), 4),
        ("2024-05-20", lambda t: (t.month == 5) & (t.day_of_week == 6) & (abs(t.day - 11) < 4), 3),
        ("2024-04-10", lambda t: from_easter(t) == -2, 0.3),
        ("2024-03-10", lambda t: t.is_month_end, 2),
    ],
)
def test_what_recurs_is_carried_forward(end, marked, factor):
    times = days(end)
    truth = np.where(marked(times), factor, 1) * np.where(times.day_of_week == 5, 1.3, 1)
    found = ratios(table_of(times, truth, 21), 21)[0]
    assert marked(times)[-21:].sum() == 1
    np.testing.assert_allclose(found, truth[-21:], rtol=0.12, atol=0.04)


def test_a_date_recurs_in_hours_and_in_weeks():
    hours = pd.date_range("2021-10-01", "2024-01-02 23:00", freq="h")
    truth = (1.5 + np.sin(hours.hour / 4)) * np.where(hours.day_of_year == 1, 0.4, 1)
    np.testing.assert_allclose(ratios(table_of(hours, truth, 72), 72)[0], truth[-72:], rtol=0.12)
    weeks = pd.date_range(end="2025-05-04", periods=200, freq="W")
    truth = np.where(from_easter(weeks) == 0, 2.5, 1)
    np.testing.assert_allclose(ratios(table_of(weeks, truth, 8), 8)[0], truth[-8:], rtol=0.12)


def test_series_share_what_none_could_show_alone():
    times = days("2024-09-20", 900)
    truth = np.where(times.strftime("%m-%d") == "09-15", 1.4, 1)
    table = table_of(times, truth, 10, series=40, noise=0.3)
    new = (table["shop"] == "s00") & (table["ds"] < "2024-03")
    found = ratios(table[~new], 10, point="median")
    lift = found[:, 4] / np.delete(found, 4, axis=1).mean(axis=1)
    assert np.median(lift) == pytest.approx(1.4, abs=0.12)
    assert lift[0] == pytest.approx(1.4, abs=0.2)  # which has never seen that day


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_noise_and_one_off_spikes_give_no_effect(seed):
    times = days("2024-06-30", 1100)
    spikes = np.isin(np.arange(1100), np.random.default_rng(seed).choice(np.arange(365, 730), 5))
    table = table_of(times, np.where(spikes, 8, 1), 7, noise=0.1, seed=seed)
    assert rnncast.fit(table, 7, model="pretrained").effects.empty


def test_a_named_holiday_is_learnt_from_one_year_and_named():
    times = days("2024-12-01", 600)
    truth = np.where(times.isin(pd.to_datetime(["2023-11-23", "2024-11-28"])), 0.3, 1)
    table = table_of(times, truth, 7)
    np.testing.assert_allclose(ratios(table, 7, holidays="US")[0], truth[-7:], rtol=0.15)
    summary = rnncast.fit(table, 7, model="pretrained", holidays="US").summary()
    assert any("Thanksgiving Day -" in line and "%" in line for line in summary)


@pytest.mark.parametrize(
    ("freq", "flagged"),
    [
        ("W-SUN", "2024-07-07"),
        ("W-FRI", "2024-07-05"),
        ("W-MON", "2024-07-01"),
        ("ME", "2024-07-31"),
        ("MS", "2024-07-01"),
    ],
)
def test_a_holiday_flags_the_period_that_holds_it(freq, flagged):
    times = pd.date_range("2023-01-01", "2024-08-20", freq=freq)
    panel = read_dataset(pd.DataFrame({"ds": times, "y": 1.0}), ReadConfig(holidays="US")).panel
    flags = panel.known.iloc[:, 0].set_axis(times)
    assert flags[flagged] == 1
    assert flags["2024-07-08":].sum() == (flagged == "2024-07-31")
    assert flags["2024-03-01":"2024-04-30"].sum() == 0


FAIRS = pd.DataFrame(
    {
        "name": ["Fair", "Fair", "fair"],
        "date": ["2023-03-02", "2023-10-19", "2024-05-08"],
        "end": ["2023-03-04", "2023-10-21", "2024-05-10"],
    }
)


def fair_days(times):
    return times.isin(
        np.concatenate([pd.date_range(*each) for each in FAIRS[["date", "end"]].values])
    )


def test_own_events_are_kept_with_the_model(tmp_path):
    times = days("2024-05-14", 600)
    truth = np.where(fair_days(times), 3, 1)
    table = table_of(times, truth, 10)
    FAIRS.to_csv(tmp_path / "fairs.csv", index=False)
    rnncast.fit(table, 10, preset="fast", events=tmp_path / "fairs.csv").save(
        tmp_path / "m.rnncast"
    )
    made = rnncast.load(tmp_path / "m.rnncast").predict(table).table
    np.testing.assert_allclose(made["forecast"] / 100, truth[-10:], rtol=0.1)
    with pytest.raises(rnncast.InputError, match="input"):
        rnncast.forecast(table, 10, events=tmp_path / "fairs.csv", output=tmp_path / "fairs.csv")


def test_an_event_with_an_id_concerns_only_that_series():
    times = days("2024-05-14", 600)
    truth = np.where(fair_days(times), [[3], [1]], 1)
    found = ratios(table_of(times, truth, 10, series=2), 10, events=FAIRS.assign(Shop="s00"))
    np.testing.assert_allclose(found, truth[:, -10:], rtol=0.15)


@pytest.mark.parametrize(
    ("events", "message"),
    [
        (FAIRS.drop(columns="name"), "needs the columns 'name' and 'date'"),
        (FAIRS.assign(end="2020-01-01"), "an end must follow its date"),
        (FAIRS.assign(date=["2023-03-02", "soon", "2024-05-08"]), "soon"),
    ],
)
def test_faulty_events_are_explained(shops, events, message):
    with pytest.raises(rnncast.InputError, match=message):
        rnncast.forecast(shops, 3, model="snaive", events=events)


def test_an_ignored_stretch_is_as_if_it_were_missing(shops):
    shock = shops["month"].between("2022-03-01", "2022-06-01")
    shocked, blank = (shops.assign(y=shops["y"].mask(shock, each)) for each in (1.0, np.nan))
    pd.testing.assert_frame_equal(
        rnncast.forecast(shocked, 6, model="snaive", ignore="2022-03..2022-06"),
        rnncast.forecast(blank, 6, model="snaive"),
    )
    for wrong in "2022-06..2022-03", "01/03/2022..01/06/2022", "spring":
        with pytest.raises(rnncast.InputError, match=r"START\.\.END"):
            rnncast.forecast(shops, 6, model="snaive", ignore=wrong)
    with pytest.raises(rnncast.InputError, match="leaves no history"):
        rnncast.forecast(shops, 6, model="snaive", ignore="2000..")


def test_promotions_that_fall_on_one_date_by_chance_make_no_calendar_effect():
    times = days("2024-06-20", 800)
    promo = np.random.default_rng(0).random(800) < 0.03
    promo = (promo | (times.strftime("%m-%d") == "06-15")) & (times < "2024-06")
    table = table_of(times, np.where(promo, 3, 1), 10).reindex(range(800))
    table = table.assign(shop="s00", ds=times, promo=promo.astype(int))
    np.testing.assert_allclose(ratios(table, 10, known="promo"), 1, rtol=0.1)


def test_a_slow_mover_gets_the_same_factor_as_the_series_that_it_learns_from():
    times = days("2024-09-20", 1200)
    truth = np.where(times.strftime("%m-%d") == "09-15", 2, 1)
    table = table_of(times, truth, 10, series=9)
    slow = table["shop"] == "s08"
    table.loc[slow, "y"] = np.random.default_rng(0).poisson(0.4 * truth[:-10])
    found = ratios(table, 10)
    np.testing.assert_allclose(found[:, 4] / np.delete(found, 4, axis=1).mean(axis=1), 2, rtol=0.2)


def test_a_day_off_in_lieu_does_not_move_the_rush_before_a_holiday():
    # Christmas was observed on the Friday before it in 2021, and on the Monday after it in 2022.
    weeks = pd.date_range("2021-02-05", "2023-01-13", freq="W-FRI")
    truth = np.where(weeks.isin(pd.to_datetime(["2021-12-24", "2022-12-23"])), 1.7, 1)
    found = ratios(table_of(weeks, truth, 8, series=10), 8, holidays="US")
    np.testing.assert_allclose(found.mean(axis=0), truth[-8:], rtol=0.1)
