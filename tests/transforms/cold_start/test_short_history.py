"""Series with a short history take the patterns that their donors have in common, and no others."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from assortments import (
    CHRISTMAS,
    FLAT,
    FUTURE,
    HISTORY_LENGTH,
    MONTHS,
    SUMMER,
    build_donors,
    build_item,
    concat_items,
    fit_model,
    fit_predict,
    get_forecast,
    get_noted_series,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from panels import build_panel

import rnncast
from rnncast.data.origins import Origins
from rnncast.models import forecaster
from rnncast.transforms.cold_start import cohorts, donor_pool, wrapper


@pytest.fixture(scope="module")
def shop_table():
    return concat_items(
        *build_donors(CHRISTMAS),
        build_item("short", 320 * CHRISTMAS, 4),
        build_item("flat", FLAT, 7),
    )


@pytest.fixture(scope="module")
def model(shop_table):
    return fit_model(shop_table)


@pytest.mark.parametrize("options", [{}, {"model": "auto", "preset": "fast", "members": 1}])
def test_short_series_gets_the_december_peak_of_its_donors(shop_table, options):
    result = fit_predict(shop_table, **options)
    assert_allclose(get_forecast(result, "short"), 320 * CHRISTMAS[FUTURE], rtol=0.1)
    assert get_noted_series(result, "(donors)") == set(result.borrowed) == {"short", "flat"}
    assert sum(result.borrowed["short"].values()) == pytest.approx(1)
    assert f"short from {next(iter(result.borrowed['short']))}" in str(result.summary())


def test_donor_forecasts_do_not_depend_on_short_series(shop_table, model):
    donors = shop_table[shop_table["item"].str.startswith("old")]
    assert not model.predict(donors).borrowed
    assert_allclose(
        get_forecast(model.predict(shop_table), "olda"),
        get_forecast(model.predict(donors), "olda"),
        rtol=1e-5,
    )


def test_short_series_gets_the_trend_of_its_donors():
    growth = 1.03 ** np.arange(72)
    result = fit_predict(
        concat_items(*build_donors(growth, noise=0.01), build_item("short", growth, 2, noise=0.01))
    )
    assert_allclose(get_forecast(result, "short"), growth[FUTURE], rtol=0.05)


@pytest.mark.parametrize("feature", ["values", "id", "static"])
def test_every_feature_type_separates_two_clusters(feature):
    names = ("ice ", "gift ", "gift z") if feature == "id" else ("a", "b", "short")
    names = [name.replace(" ", "-") for name in names]
    table = concat_items(
        *build_donors(SUMMER, 8, names[0], kind="ice"),
        *build_donors(CHRISTMAS, 8, names[1], kind="gift"),
        build_item(names[2], 140 * CHRISTMAS, 6 if feature == "values" else 1, kind="gift"),
    )
    result = fit_predict(table, static="kind" if feature == "static" else None)
    assert_allclose(get_forecast(result, names[2]), 140 * CHRISTMAS[FUTURE], rtol=0.15)
    assert not any("play no part" in note.text for note in fit_model(table, static="kind").notes)


def test_no_donor_is_selected_when_seasonal_patterns_are_independent():
    rng = np.random.default_rng(0)
    independent_items = [
        build_item(f"old{index}", 100 * np.tile(rng.lognormal(0, 0.4, 12), 6))
        for index in range(30)
    ]
    short = [build_item(f"short{index}", 100 * FLAT, 3 + index) for index in range(6)]
    result = fit_predict(concat_items(*independent_items, *short))
    assert not result.borrowed
    assert_allclose(get_forecast(result, "short2"), 100, rtol=0.1)


def test_no_donor_is_selected_for_a_series_with_another_profile():
    result = fit_predict(concat_items(*build_donors(SUMMER), build_item("steady", 100 * FLAT, 8)))
    assert not result.borrowed
    assert_allclose(get_forecast(result, "steady"), 100, rtol=0.1)


def test_donor_weight_decreases_smoothly_with_age():
    ages, local_profile = range(8, 44, 4), np.where(MONTHS.month == 12, 2.0, 1.0)
    short = [build_item(f"age{age}", 100 * local_profile, age, noise=0.02) for age in ages]
    result = fit_model(concat_items(*build_donors(CHRISTMAS)), store_donors=True).predict(
        concat_items(*short)
    )
    decembers = np.array([get_forecast(result, f"age{age}")[3] for age in ages])
    assert_allclose(decembers[[0, -1]], [300, 200], rtol=0.1)
    assert np.diff(decembers).max() < 15
    assert "age40" not in result.borrowed


def build_daily_item(name, scale, age, week=(1, 1, 1, 1, 1.2, 1.6, 0.6), price=2.0):
    """Christmas Eve triples sales, and an offer doubles them. The last 28 days are future rows."""
    rng = np.random.default_rng(list(name.encode()))
    days = pd.date_range("2021-01-01", "2023-12-28")
    offer = rng.random(len(days)) < 0.15
    offer[-33:-28] = name == "offered"
    mean = scale * np.array(week)[days.day_of_week] * 2.0**offer
    mean *= np.where(days.strftime("%m%d") == "1224", 3, 1)
    rows = pd.DataFrame({"item": name, "day": days, "offer": offer * 1, "mean": mean})
    rows = rows.assign(y=rng.poisson(mean) * 1.0, price=price * (1 - 0.2 * offer))
    rows.loc[len(days) - 28 :, "y"] = np.nan
    return rows[-28 - age :]


def test_calendar_and_covariate_effects_transfer_but_local_weekly_seasonality_remains():
    table = concat_items(
        *(
            build_daily_item(f"old{index}", 200 + 30 * index, 1000, price=2 + index)
            for index in range(6)
        ),
        build_daily_item("short", 300, 5, price=30),
        build_daily_item("offered", 300, 5),
        build_daily_item("sundays", 300, 42, week=(1, 1, 1, 1, 1.2, 1.6, 1)),
        build_daily_item("new", 300, 0, price=30),
    )
    result = fit_predict(table, 28, known=["offer", "price"], target="y")
    expected = table[table["y"].isna()].groupby("item")["mean"]
    for name, tolerance in {"short": 0.2, "sundays": 0.2, "offered": 0.3, "new": 0.3}.items():
        assert_allclose(
            get_forecast(result, name), expected.get_group(name), rtol=tolerance, err_msg=name
        )


def test_signed_series_are_rescaled_additively():
    oscillation = 10 * np.log(SUMMER) * 2
    shifted = [build_item(f"old{index}", oscillation + index / 2, noise=0.02) for index in range(8)]
    result = fit_predict(
        concat_items(*shifted, build_item("short", oscillation - 7, 4, noise=0.02))
    )
    assert_allclose(get_forecast(result, "short"), oscillation[FUTURE] - 7, atol=1.5)


def test_zeros_before_a_launch_are_not_history():
    padded = build_item("short", 320 * CHRISTMAS * (np.arange(72) >= HISTORY_LENGTH - 4))
    result = fit_predict(concat_items(*build_donors(CHRISTMAS), padded))
    assert_allclose(get_forecast(result, "short"), 320 * CHRISTMAS[FUTURE], rtol=0.1)


def test_intervals_of_small_series_with_large_donors_have_nominal_coverage():
    short = [build_item(f"short{index}", 10 * CHRISTMAS, 72, 72, noise=0.2) for index in range(40)]
    table = concat_items(
        *build_donors(CHRISTMAS), *(rows[HISTORY_LENGTH - 6 : HISTORY_LENGTH] for rows in short)
    )
    joined = fit_predict(table).frame.merge(concat_items(*short))
    assert (
        0.7 < joined["y"].between(joined["forecast-lo-80"], joined["forecast-hi-80"]).mean() < 0.9
    )


def test_forecast_is_invariant_to_row_order_blocks_shards_and_stored_donors(
    shop_table, model, monkeypatch, tmp_path
):
    expected = model.predict(shop_table).frame
    shuffled = shop_table.sample(frac=1, random_state=0)
    fit_model(shop_table, store_donors=True).save(tmp_path / "shop.rnncast")
    standalone = (
        rnncast.load(tmp_path / "shop.rnncast")
        .predict(shop_table[shop_table["item"] == "short"])
        .frame
    )
    pd.testing.assert_frame_equal(standalone, expected[-6:].reset_index(drop=True), rtol=1e-5)

    (tmp_path / "in").mkdir()
    for is_short, rows in shop_table.groupby(shop_table["item"] == "short"):
        rows.to_parquet(tmp_path / "in" / f"{is_short}.parquet")
    model.predict_folder(tmp_path / "in", tmp_path / "out")
    assert_allclose(
        pd.read_parquet(tmp_path / "out/True.parquet")["forecast"], standalone["forecast"]
    )

    monkeypatch.setattr(forecaster, "POINTS_PER_BLOCK", 100)
    monkeypatch.setattr(cohorts, "MAX_CELLS_PER_BATCH", 1)
    actual = fit_model(shuffled, jobs=2).predict(shuffled, jobs=2).frame
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-5)


def test_stored_donors_apply_to_a_series_launched_after_fitting():
    model = fit_model(concat_items(*build_donors(SUMMER, age=44, end=44)), store_donors=True)
    result = model.predict(build_item("short", 50 * SUMMER, 4))
    assert_allclose(get_forecast(result, "short"), 50 * SUMMER[FUTURE], rtol=0.12)


def test_donor_values_past_the_origin_do_not_leak():
    def compute_forecasts(future_factors):
        profile = CHRISTMAS * np.where(np.arange(72) < 44, 1, future_factors)
        donors, short = (
            build_donors(profile, like=""),
            build_item("short", 320 * CHRISTMAS, 16, like="olda"),
        )
        table = concat_items(*donors, short, short.assign(item="other", like=""))
        options = {"models": "pretrained", "id": "item", "like": "like", "folds": 2}
        backtests = [
            rnncast.backtest(table, 6, refit=refit, **options).frame for refit in (True, False)
        ]
        early = fit_predict(
            table[table["item"].str.startswith("old") | (table["month"] < MONTHS[44])], like="like"
        )
        first_folds = [
            frame.loc[frame["cutoff"] == MONTHS[43], "pretrained"].to_numpy()[-12:]
            for frame in backtests
        ]
        return np.array(
            [*first_folds, np.r_[get_forecast(early, "other"), get_forecast(early, "short")]]
        )

    expected = compute_forecasts(1)
    assert_allclose(expected[:, 3::6], 960, rtol=0.12)
    actual = compute_forecasts(np.linspace(1, 9, 72))
    assert_allclose(actual[:2], expected[:2], rtol=1e-6)
    # Outside a backtest the network receives the whole table, but donors are cut at the origin.
    assert_allclose(actual[2], expected[2], rtol=0.05)


def test_blended_forecast_is_rounded_and_explained(shop_table):
    result = fit_model(shop_table, round=True).predict(shop_table, explain=True, point="median")
    assert (result.frame["forecast"] % 1 == 0).all()
    season = get_forecast(result, "short", "part-season")
    assert season[3] - season[2] == pytest.approx(640, rel=0.15)


def test_donor_pool_is_bounded_and_covers_every_static_value(monkeypatch):
    monkeypatch.setattr(donor_pool, "MAX_DONOR_COUNT", 8)
    common = build_donors(SUMMER, 20, kind="ice")
    table = concat_items(*common, *build_donors(CHRISTMAS, 2, "rare", kind="gift"))
    pool = fit_model(table, static="kind", store_donors=True).forecaster.predictor.donor_pool
    assert len(pool) == 8
    assert {"rarea", "rareb"} <= set(pool.labels)


VALUES = st.sampled_from([0, 0, 1, 2.5, 40, -3, 1e9, np.nan])


@given(st.lists(st.lists(VALUES, min_size=1, max_size=40), min_size=2, max_size=5))
@settings(max_examples=20)
def test_quantiles_are_finite_and_sorted_for_any_panel(model, series):
    panel = build_panel([[1.0, *series[0]], *series[1:]], 4)
    panel = replace(panel, starts=-panel.lengths)
    predictor = wrapper.ColdStartWrapper.from_panel(panel).replace_fields(
        inner=model.forecaster.predictor.inner
    )
    forecast = predictor.predict(panel, Origins.at_end(panel), 3)
    assert np.isfinite(forecast.quantiles).all()
    assert np.isfinite(forecast.mean).all()
    assert (np.diff(forecast.quantiles) >= -1e-9 * np.abs(forecast.quantiles[..., 1:])).all()
