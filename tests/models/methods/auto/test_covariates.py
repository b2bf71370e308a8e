"""Covariates from the user's table to the forecast."""

import numpy as np
import pandas as pd
import pytest

import rnncast

WEEKS = pd.date_range("2024-01-01", periods=106, freq="W-MON")


@pytest.fixture(scope="module")
def sales():
    """A promotion doubles sales. The last six weeks are the future, with one in week 3."""
    rng, parts = np.random.default_rng(0), []
    for shop in range(12):
        promotion = rng.random(106) < 0.15
        promotion[-8:] = [1, 1, 0, 0, 1, 0, 0, 0]
        units = 100 * (shop + 1) * 2.0**promotion * np.exp(rng.normal(0, 0.05, 106))
        units[-6:] = np.nan
        offer = np.where(promotion, "leaflet", "none")
        columns = {"week": WEEKS, "units": units, "offer": offer, "noise": rng.normal(size=106)}
        parts.append(pd.DataFrame({"shop": shop} | columns))
    return pd.concat(parts, ignore_index=True)


@pytest.fixture(scope="module")
def model(sales, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "sales.rnncast"
    options = {"id": "shop", "target": "units", "known": ["offer", "noise"]}
    rnncast.fit(sales, 6, preset="fast", **options).save(path)
    return rnncast.load(path)


def compute_lifts(result):
    table = result.table
    return (
        (table["forecast"] / (100 * (table["shop"] + 1))).groupby(table["week"]).mean().to_numpy()
    )


def test_a_promotion_lifts_its_own_week_and_earlier_ones_leave_the_level_alone(model, sales):
    np.testing.assert_allclose(compute_lifts(model.predict(sales)), [1, 1, 2, 1, 1, 1], rtol=0.06)


def test_what_if_with_another_future_and_a_new_category(model, sales):
    future = sales[sales["units"].isna()].drop(columns="units")
    future["offer"] = np.tile(["leaflet", "none", "none", "none", "none", "radio"], 12)
    lifts = compute_lifts(model.predict(sales.dropna(), future=future))
    np.testing.assert_allclose(lifts[:5], [2, 1, 1, 1, 1], rtol=0.06)
    assert 0.9 < lifts[5] < 2.1


def test_importance_tells_the_covariate_from_the_noise(model):
    assert model.importance["offer"] > 100
    assert model.importance["noise"] == 0


def test_a_model_names_the_column_that_it_misses(model, sales):
    with pytest.raises(rnncast.InputError, match="offer"):
        model.predict(sales.drop(columns="offer"))


def test_one_short_series_follows_its_covariate_too(sales):
    one = sales[sales["shop"] == 0].drop(columns=["shop", "noise"])
    table = rnncast.forecast(one, 6, known="offer")
    np.testing.assert_allclose(table["forecast"], [100, 100, 200, 100, 100, 100], rtol=0.08)


def test_holidays_and_two_seasons():
    hours = pd.date_range("2024-03-01", "2024-07-04 23:00", freq="h", tz="America/New_York")
    off = (hours.day_of_week > 4) | hours.strftime("%m-%d").isin(["05-27", "06-19", "07-04"])
    load = (100 + 30 * np.sin(np.pi * hours.hour / 24)) * np.where(off, 0.6, 1)
    noisy = load * np.exp(np.random.default_rng(0).normal(0, 0.02, len(hours)))
    history = pd.DataFrame({"hour": hours, "load": noisy})[:-24]
    table = rnncast.forecast(history, 24, holidays="US", preset="fast")
    # An ordinary Thursday's forecast would be 67% too high.
    assert np.abs(table["forecast"] / load[-24:] - 1).mean() < 0.15


def test_many_covariates_all_act_and_are_all_rated():
    rng, names = np.random.default_rng(0), [f"x{n}" for n in range(16)]
    covariates = rng.normal(size=(4, 306, 16))
    truth = 100 * np.exp(covariates @ np.linspace(0.05, 0.1, 16))
    table = pd.DataFrame(covariates.reshape(-1, 16), columns=names)
    table = table.assign(unique_id=np.repeat(range(4), 306), ds=np.tile(range(306), 4))
    table["y"] = np.where(
        table["ds"] < 300, (truth * rng.lognormal(0, 0.02, (4, 306))).ravel(), np.nan
    )
    model = rnncast.fit(table, 6, known=names, preset="fast")
    forecast = model.predict(table).table["forecast"]
    assert np.abs(forecast / truth[:, -6:].ravel() - 1).mean() < 0.04
    assert set(model.importance) == set(names)
    assert min(model.importance.values()) > 0


@pytest.mark.parametrize("options", [{"model": "pretrained"}, {"preset": "fast"}])
def test_a_covariates_part_is_its_lift_and_nothing_in_an_ordinary_week(sales, options):
    table = rnncast.forecast(sales.drop(columns="noise"), 6, known="offer", explain=True, **options)
    lifts = (table["part-offer"] / (100 * (table["shop"] + 1))).groupby(table["week"]).mean()
    np.testing.assert_allclose(lifts, [0, 0, 1, 0, 0, 0], rtol=0.1, atol=0.01)


def test_load_rises_with_cold_and_with_heat_under_the_pretrained_network():
    rng = np.random.default_rng(0)
    temperature = np.r_[rng.normal(15, 8, 700), 0, 15, 30]
    truth = 100 + 3 * np.abs(temperature - 15)
    load = np.r_[(truth + rng.normal(0, 2, 703))[:-3], [np.nan] * 3]
    table = pd.DataFrame({"ds": range(703), "y": load, "warmth": temperature})
    forecast = rnncast.forecast(table, 3, model="pretrained", known="warmth")
    np.testing.assert_allclose(forecast["forecast"], truth[-3:], rtol=0.06)
