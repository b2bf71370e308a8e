"""Forecasts, contributions and effects of covariates against the data-generating process."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import rnncast

OPTIONS = {"preset": "fast", "quiet": True}
pytestmark = pytest.mark.filterwarnings("ignore::rnncast.ForecastWarning")


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def build_table(values, horizon, start="2023-01-02", **covariates):
    """Return a daily table of `values` [series, step] whose last `horizon` targets are blank."""
    series_count, length = values.shape
    columns = {
        "unique_id": np.repeat([f"s{index:02}" for index in range(series_count)], length),
        "ds": np.tile(pd.date_range(start, periods=length), series_count),
        "y": np.where(np.arange(length) < length - horizon, values, np.nan).ravel(),
    }
    for name, column in covariates.items():
        columns[name] = np.broadcast_to(column, values.shape).ravel()
    return pd.DataFrame(columns)


@pytest.mark.parametrize("idle_rate", [0.05, 0.4])
def test_intermittent_series_is_forecast_with_and_without_promotion(rng, idle_rate):
    promotion = rng.random((8, 414)) < rng.uniform(0.06, 0.14, (8, 1))
    promotion[:, -14:] = np.arange(14) % 7 == 2
    table = build_table(rng.poisson(idle_rate + 20 * promotion), 14, promotion=promotion * 1)
    forecast = rnncast.forecast(table, 14, known="promotion", **OPTIONS)["forecast"]
    is_promoted = promotion[:, -14:].ravel()
    assert forecast[is_promoted].mean() == pytest.approx(20 + idle_rate, rel=0.12)
    assert forecast[~is_promoted].mean() == pytest.approx(idle_rate, rel=0.25, abs=0.04)


@pytest.mark.parametrize("category_count", [60, 1200])
def test_every_category_has_its_effect(rng, category_count):
    codes = rng.integers(0, category_count, (30, 407))
    expected = 1000 * rng.lognormal(0, 0.5, category_count)[codes]
    values = expected * rng.normal(1, 0.05, codes.shape)
    table = build_table(values, 7, category=np.char.add("c", codes.astype(str)))
    forecast = rnncast.forecast(table, 7, known="category", **OPTIONS)["forecast"]
    assert np.quantile(np.abs(forecast / expected[:, -7:].ravel() - 1), 0.95) < 0.12


def test_many_categories_without_effect_leave_the_forecast_flat(rng):
    codes = rng.integers(0, 500, (8, 307))
    table = build_table(
        rng.normal(100, 10, codes.shape), 7, category=np.char.add("c", codes.astype(str))
    )
    forecast = rnncast.forecast(table, 7, known="category", **OPTIONS)["forecast"]
    np.testing.assert_allclose(forecast, 100, rtol=0.05)


@pytest.mark.parametrize("closure", ["christmas", "sunday"])
@pytest.mark.parametrize("is_additive", [True, False])
def test_closed_day_stays_zero_under_a_promotion(rng, closure, is_additive):
    times = pd.date_range("2021-01-01", "2024-12-31")
    is_closed = times.strftime("%m%d") == "1225" if closure == "christmas" else times.dayofweek == 6
    offer = np.r_[rng.random(len(times) - 14) < 0.15, np.ones(14)]
    level = 100 + 40 * (times.dayofweek.to_numpy() % 2)
    expected = (level + 50 * offer if is_additive else level * (1 + offer / 2)) * ~is_closed
    values = (expected + rng.normal(0, 5, len(times))) * ~is_closed
    table = build_table(values[None], 14, start=times[0], offer=offer)
    forecast = rnncast.forecast(table, 14, known="offer", **OPTIONS)["forecast"]
    assert forecast[is_closed[-14:]].max() < 3
    np.testing.assert_allclose(forecast, expected[-14:], atol=18)


def test_contributions_match_the_generating_process(rng):
    promotion = rng.random((6, 414)) < 0.4
    season = 30 * np.sin(np.arange(414) * 2 * np.pi / 7)
    values = (100 + season) * (1 + promotion) * rng.normal(1, 0.03, promotion.shape)
    table = build_table(values, 14, promotion=promotion * 1, noise=rng.normal(size=values.shape))
    result = rnncast.forecast(table, 14, known=["promotion", "noise"], explain=True, **OPTIONS)
    expected_promotion = ((100 + season) * promotion)[:, -14:].ravel()
    np.testing.assert_allclose(result["part-promotion"], expected_promotion, atol=7)
    assert np.abs(result["part-season"] - np.tile(season[-14:], 6)).mean() < 4.5
    np.testing.assert_allclose(result.get("part-noise", 0), 0, atol=2)
    assert np.abs(result["part-base"] - 100).mean() < 4.5


def test_grouped_model_has_contributions_and_effects_by_group(rng):
    promotion, lifts = rng.random((6, 207)) < 0.3, np.repeat([20, 80], 3)[:, None]
    values = 100 + lifts * promotion + rng.normal(0, 2, promotion.shape)
    table = build_table(values, 7, promotion=promotion * 1, region=np.where(lifts > 50, "b", "a"))
    model = rnncast.fit(table, 7, known="promotion", model="pretrained", group="region", quiet=True)
    contributions = model.predict(table, explain=True, quiet=True).table["part-promotion"]
    np.testing.assert_allclose(contributions, (lifts * promotion)[:, -7:].ravel(), atol=4)
    effects = model.effects.query("change == 'at 1 instead of 0'").set_index("group")["size"]
    assert effects.to_dict() == pytest.approx({"a": 20, "b": 80}, abs=3)


@pytest.mark.parametrize("is_additive", [True, False])
def test_effect_of_a_decaying_promotion_agrees_with_the_counterfactual_forecast(rng, is_additive):
    weekday = np.arange(420) % 7
    promotion = (rng.random((6, 60)) < 0.4).repeat(7, axis=1) & (weekday < 5)
    promotion[:, -14:] = (np.arange(14) < 12) & (np.arange(14) >= 7)
    lift = promotion * np.array([0.9, 0.65, 0.45, 0.35, 0.3, 0, 0])[weekday]
    level = np.where(weekday < 5, 100, 40) * rng.lognormal(0, 0.1, (6, 60)).repeat(7, axis=1) ** 0.3
    values = (level + 100 * lift if is_additive else level * (1 + lift)) + rng.normal(
        0, 3, lift.shape
    )
    table = build_table(values, 14, promotion=promotion * 1)
    model = rnncast.fit(table, 14, known="promotion", **OPTIONS)
    future_covariates, is_promoted = (
        table[table["y"].isna()].drop(columns="y"),
        promotion[:, -14:].ravel(),
    )
    promoted, baseline = (
        model.predict(table, future=future, quiet=True).table["forecast"][is_promoted].sum()
        for future in (future_covariates, future_covariates.assign(promotion=0))
    )
    lift_percent = model.effects.set_index("change")["size"]["at 1 instead of 0"]
    assert lift_percent == pytest.approx(100 * (promoted / baseline - 1), abs=4)
    assert lift_percent == pytest.approx(53, abs=6)


def collect_numbers(document):
    if isinstance(document, dict | list):
        children = document.values() if isinstance(document, dict) else document
        return [number for child in children for number in collect_numbers(child)]
    return [document] if isinstance(document, float) else []


def test_model_file_holds_no_observation(rng, tmp_path):
    price, heat = rng.uniform(1000, 3000, (4, 207)), rng.normal(500, 900, (4, 207))
    price[0] = price[0, 0]
    values = 5e4 * (price / 2000) ** -1.5 * rng.normal(1, 0.03, price.shape) + heat
    table = build_table(values, 7, price=price, heat=heat).drop(index=range(3 * 207, 4 * 207 - 8))
    model = rnncast.fit(table, 7, known=["price", "heat"], **OPTIONS)
    model.save(tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        document = json.loads(archive.read("model.json"))
        (name,) = (name for name in archive.namelist() if name.endswith("safetensors"))
        arrays = safetensors.numpy.load(archive.read(name))

    def find_values(node, key):
        children = node.values() if isinstance(node, dict) else ()
        nested = [value for child in children for value in find_values(child, key)]
        return [node[key], *nested] if children and key in node else nested

    (encoding,) = filter(None, find_values(document, "encoding"))
    (domains,) = find_values(document, "covariate_domains")
    bounds = arrays[encoding["series_statistics"]["scale_bounds"]] * [2, 0.5]
    stored = [
        arrays[encoding["baselines"]],
        arrays[encoding["series_statistics"]["scales"]],
        bounds,
    ]
    stored.append(np.array(collect_numbers(domains)))
    for covariate in encoding["covariates"]:
        stored.append(covariate["centre"] + covariate["std"] * np.array(covariate["knots"]))
    numbers = np.concatenate([array.ravel() for array in stored])
    observations = table[["y", "price", "heat"]].to_numpy().ravel()
    assert not np.isclose(numbers[:, None], observations, rtol=2e-7, atol=0).any()
