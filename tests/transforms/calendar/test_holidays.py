"""A holiday is the same whatever the holidays package calls it."""

import holidays
import numpy as np
import pandas as pd
import pytest

import rnncast
from rnncast.io.alignment import holidays as ours
from rnncast.serialization.migrations.calendar_effects import migrate_holiday_names


def case(end, length, horizon, level, series=1):
    """A table, and the true values after it."""
    times = pd.date_range(end=end, periods=length)
    truth = np.asarray(level(times), float)
    noise = np.random.default_rng(0).lognormal(0, 0.03, (length, series))
    table = pd.DataFrame(truth[:, None] * noise).add_prefix("s").assign(ds=times)[:-horizon]
    return table.melt("ds", var_name="shop", value_name="y"), truth[-horizon:]


def check(table, truth, code):
    made = rnncast.forecast(table, len(truth), model="pretrained", holidays=code)
    np.testing.assert_allclose(made["forecast"], truth, rtol=0.12, atol=3)


def named(times, text, *place):
    listed = holidays.country_holidays(*place, years=set(times.year), language="en_US")
    return times.isin(pd.to_datetime(listed.get_named(text)))


def test_a_holiday_whose_date_is_estimated_is_the_same_holiday():
    table, truth = case("2027-03-20", 1100, 21, lambda t: 100 + 100 * named(t, "Fitr", "AE"))
    assert truth.max() == 200
    check(table, truth, "AE")


def test_a_day_off_in_lieu_that_was_never_seen_takes_its_holidays_effect():
    def level(times):
        return np.where(named(times, "Independence Day", "US") & (times.month == 7), 30, 100)

    table, truth = case("2026-07-10", 1400, 14, level)
    assert (truth == 30).sum() == 2
    check(table, truth, "US")


def test_a_busy_christmas_eve_stays_busy_when_christmas_is_observed_on_it():
    def level(times):
        dates = times.strftime("%m-%d")
        return np.select([dates == "12-24", dates == "12-25"], [200, 0], 100)

    check(*case("2027-12-28", 1500, 10, level), "US")


@pytest.mark.parametrize(("length", "weekend"), [(900, 30), (900, 0), (110, 30), (110, 0)])
def test_a_weekend_that_is_worked_is_a_working_day(length, weekend):
    def level(times):
        listed = holidays.country_holidays("CN", years=set(times.year))
        return [100 if listed.is_working_day(day) else weekend for day in times]

    table, truth = case("2025-09-30", length, 10, level)
    assert truth[-3] == 100  # a Sunday
    check(table, truth, "CN")


@pytest.mark.parametrize(
    ("code", "name", "kept"),
    [
        ("GB", "Easter Monday", True),
        ("GB", "Late Summer Bank Holiday", True),
        ("CA", "Thanksgiving Day", True),
        ("GB", "Battle of the Boyne", False),
        ("GB-SCT", "Easter Monday", False),
        ("DE", "Reformation Day", False),
    ],
)
def test_a_country_has_what_most_of_it_keeps(code, name, kept):
    events = ours.load_public_holidays(code, range(2024, 2026), True).events
    assert (name in [each.name for each in events]) == kept


@pytest.mark.parametrize(("years_past_end", "expects_warning"), [(0, False), (1, True)])
def test_years_past_the_end_of_the_holiday_list_are_warned_of(years_past_end, expects_warning):
    year = holidays.country_holidays("LK").end_year + years_past_end
    table, _ = case(f"{year}-01-05", 100, 7, lambda t: np.full(len(t), 100))
    notes = rnncast.fit(table, 7, model="snaive", holidays="LK").predict(table).notes
    assert any("lists LK only" in str(note) and note.warn for note in notes) == expects_warning


def test_the_subdivisions_are_named():
    table, _ = case("2025-09-30", 100, 7, lambda t: np.full(100, 100))
    notes = " ".join(map(str, rnncast.fit(table, 7, model="snaive", holidays="GB").notes))
    assert "'Easter Monday'" in notes
    assert "SCT" in notes


@pytest.mark.parametrize("code", ["AE", "CN", "CO", "HK", "KR", "MY", "RU", "TH", "US"])
def test_names_do_not_depend_on_the_year_and_no_day_is_lost(code):
    events = ours.load_public_holidays(code, range(2022, 2029), True).events
    assert not [e.name for e in events if "estimated" in e.name or "substituted from" in e.name]
    names = {each.name for each in events}
    assert all(
        each.name.removesuffix(" (observed)") in names for each in events if each.kind == "day off"
    )
    days = np.concatenate([each.days for each in events if each.kind != "worked"])
    listed = holidays.country_holidays(code, years=range(2022, 2029))
    assert set(days.astype("M8[D]").tolist()) >= set(listed)


@pytest.mark.parametrize("new_name", ["Turkey Day", None])
def test_a_saved_model_keeps_a_renamed_holiday_and_warns_of_a_lost_one(new_name, monkeypatch):
    table, truth = case("2025-11-30", 900, 7, lambda t: 100 - 70 * named(t, "Thanks", "US"), 3)
    model = rnncast.fit(table, 7, model="pretrained", holidays="US")
    entries = ours._collect_dates_and_names

    def later_version(listed):
        named = {(day, new_name if "Thanks" in name else name) for day, name in entries(listed)}
        return {each for each in named if each[1]}

    monkeypatch.setattr(ours, "_collect_dates_and_names", later_version)
    monkeypatch.setattr(
        "rnncast.io.alignment.events.load_public_holidays", ours.load_public_holidays.__wrapped__
    )
    # Too short to show the holiday itself.
    result = model.predict(table[(table["ds"] > "2025-06") & (table["shop"] == "s0")])
    warned = any("'Thanksgiving Day'" in str(each) and each.warn for each in result.notes)
    assert warned == (new_name is None)
    np.testing.assert_allclose(result.table["forecast"], truth if new_name else 100, rtol=0.15)


def test_names_in_a_format_2_file_are_brought_up_to_date():
    shared = {
        "Eid al-Fitr (estimated)": [0.5, 0.1],
        "1 day before Eid al-Adha (estimated)": [0.2, 0.1],
        "Labor Day (estimated)": [0.3, 0.1],
        "Labor Day": [0.4, 0.1],
        "Day off for Statehood Day": [-1, 0.1],
        "fair (estimated)": [1, 0.1],
        "24 December": [1, 0.1],
    }
    predictor = {"kind": "dated", "shared": shared, "found": {"Eid al-Fitr (estimated)": 1.6}}
    old = {"reading": {"events": [["fair (estimated)", 0, 0, []]]}, "predictor": predictor}
    new = migrate_holiday_names(old, {})["predictor"]
    assert {label: mean for label, (mean, _) in new["shared"].items()} == {
        "Eid al-Fitr": 0.5,
        "1 day before Eid al-Adha": 0.2,
        "Labor Day": 0.4,
        "Statehood Day (observed)": -1,
        "fair (estimated)": 1,
        "24 December": 1,
    }
    assert len(new["holidays"]) == 4
    assert [(e["name"], round(e["size"])) for e in new["found"]] == [("Eid al-Fitr", 60)]
