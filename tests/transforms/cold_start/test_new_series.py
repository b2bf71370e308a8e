"""New series, which have no observations, and series that name a reference with `like`."""

import numpy as np
import pandas as pd
import polars as pl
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
from numpy.testing import assert_allclose

import rnncast
from rnncast.io.dataset import read_dataset
from rnncast.io.read_config import ReadConfig
from rnncast.transforms.cold_start.scale_estimation import (
    DIFFUSE_PRIOR_VARIANCE,
    ScaleGaussianProcess,
)

PROMO = (np.arange(72) % 5 == 2) * 1


@pytest.fixture(scope="module")
def promotion_table():
    """Small and large items with a 50% promotion lift. The last two have only future rows."""
    scales = {"small": 20, "large": 200}
    kinds = [*scales] * 7
    table = concat_items(
        *(
            build_item(
                f"i{index:02}",
                scales[kind] * 1.5**PROMO,
                62 if index < 12 else 6,
                62,
                kind=kind,
                promo=PROMO,
            )
            for index, kind in enumerate(kinds)
        )
    )
    return table.assign(y=table["y"].mask(table["month"] >= MONTHS[HISTORY_LENGTH]))


@pytest.fixture(scope="module")
def model(promotion_table):
    return fit_model(promotion_table, known="promo", static="kind")


def test_blank_rows_are_forecast_from_donors_with_the_same_static_value(promotion_table, model):
    result = model.predict(promotion_table, total="all")
    for name, scale in {"i12": 20, "i13": 200}.items():
        assert_allclose(get_forecast(result, name), scale * 1.5 ** PROMO[FUTURE], rtol=0.12)
    assert get_noted_series(result, "no value yet") == {"i12", "i13"}
    assert set(result.borrowed["i12"]) <= {f"i{index:02}" for index in range(0, 12, 2)}
    total = result.frame[result.frame["item"].isna()]["forecast"]
    assert_allclose(total, 7 * 220 * 1.5 ** PROMO[FUTURE], rtol=0.06)


@pytest.mark.parametrize("to_frame", [pd.DataFrame, pl.from_pandas])
def test_series_listed_only_in_future_is_new(promotion_table, model, to_frame):
    history, future = (
        promotion_table.dropna(),
        promotion_table[promotion_table["y"].isna()].drop(columns="y"),
    )
    result = model.predict(to_frame(history), future=to_frame(future))
    assert_allclose(result.table["forecast"], model.predict(promotion_table).frame["forecast"])


def test_future_of_a_larger_table_adds_no_new_series(promotion_table, model):
    result = model.predict(
        promotion_table[promotion_table["item"] == "i00"].dropna(), future=promotion_table
    )
    assert set(result.frame["item"]) == {"i00"}
    assert len(get_noted_series(result, "only the --future")) == 13


@pytest.mark.parametrize("seed", range(3))
def test_new_series_with_a_known_price_has_the_same_prefix_at_every_horizon(seed):
    rng, items = np.random.default_rng(seed), []
    for index in range(13):
        is_offer = rng.random(72) < 0.2
        if index == 12:
            is_offer[HISTORY_LENGTH:] = np.arange(72 - HISTORY_LENGTH) < 2
        price = rng.uniform(2, 9) * np.where(is_offer, 0.8, 1)
        age = 72 if index < 12 else 72 - HISTORY_LENGTH
        items.append(build_item(f"i{index:02}", 100 * 1.6**is_offer, age, 72, price=price))
    table = concat_items(*items)
    future = table[table["month"] >= MONTHS[HISTORY_LENGTH]].drop(columns="y")
    table["y"] = table["y"].mask(table["month"] >= MONTHS[HISTORY_LENGTH])
    model = fit_model(table, known="price")
    expected = get_forecast(model.predict(table, horizon=6), "i12")
    assert_allclose(expected, [160, 160, 100, 100, 100, 100], rtol=0.15)
    for horizon in 1, 3:
        for data, future_rows in (table, None), (table.dropna(), future):
            actual = get_forecast(model.predict(data, horizon=horizon, future=future_rows), "i12")
            assert_allclose(actual, expected[:horizon], rtol=1e-4)


def test_new_series_without_other_series_needs_store_donors(promotion_table, model):
    new_rows = promotion_table[promotion_table["item"] == "i13"]
    with pytest.raises(rnncast.InputError, match=r"All series are new.*store_donors"):
        model.predict(new_rows)
    standalone = fit_model(
        promotion_table, known="promo", static="kind", store_donors=True
    ).predict(new_rows)
    assert_allclose(
        get_forecast(standalone, "i13"),
        get_forecast(model.predict(promotion_table), "i13"),
        rtol=1e-5,
    )


def test_forecast_is_zero_before_the_launch(promotion_table, model):
    late = promotion_table[
        (promotion_table["item"] != "i13")
        | (promotion_table["month"] >= MONTHS[HISTORY_LENGTH + 2])
    ]
    result = model.predict(late, explain=True)
    for column in "forecast", "forecast-hi-95", "part-promo":
        expected = get_forecast(model.predict(promotion_table, explain=True), "i13", column) * [
            0,
            0,
            1,
            1,
            1,
            1,
        ]
        assert not get_forecast(result, "i13", column)[:2].any()
        assert_allclose(
            get_forecast(result, "i13", column), expected, rtol=0.05, atol=1
        )  # of about 200


def test_interval_coverage_reflects_the_variance_of_donor_scales():
    scales = np.random.default_rng(1).lognormal(4, 0.8, 160)
    full_rows = [
        build_item(f"n{index}", scale * SUMMER, 72, 72) for index, scale in enumerate(scales)
    ]
    new = [build_item(f"n{index}", FLAT, 0) for index in range(80, 160)]
    table = concat_items(*(rows[:HISTORY_LENGTH] for rows in full_rows[:80]), *new)
    result = fit_model(table).predict(table, level=[80, 99.9])
    assert (result.frame["forecast-lo-99.9"] >= 0).all()
    joined = result.frame.merge(concat_items(*full_rows[80:]))
    assert (
        0.7 < joined["y"].between(joined["forecast-lo-80"], joined["forecast-hi-80"]).mean() < 0.9
    )
    assert joined["forecast"].sum() == pytest.approx(joined["y"].sum(), rel=0.25)


def test_scale_combines_item_and_store_effects():
    stores, items = {1: 1, 2: 3, 3: 10, 4: 0.5}, {"a": 10, "b": 50, "c": 200, "d": 30}
    table = concat_items(
        *(
            build_item(
                name,
                store_scale * scale * FLAT,
                0 if (store, name) == (3, "c") else 56,
                store=store,
            )
            for store, store_scale in stores.items()
            for name, scale in items.items()
        )
    )
    forecasts = fit_predict(table, id=["store", "item"]).frame.query("store == 3 and item == 'c'")
    assert_allclose(forecasts["forecast"], 2000, rtol=0.15)


def test_gaussian_process_equals_ridge_regression():
    rng = np.random.default_rng(0)
    kinds = np.eye(3)[rng.integers(3, size=12)]
    scales = kinds @ [0, 2, 5] + rng.normal(0, 0.3, 12)
    process = ScaleGaussianProcess.fit(scales, {"kind": kinds @ kinds.T})
    design = np.c_[np.ones(12), kinds]
    prior = np.diag(
        1 / np.array([DIFFUSE_PRIOR_VARIANCE, *[process.feature_variances["kind"]] * 3])
    )
    covariance, new_inputs = np.linalg.inv(design.T @ design + prior), np.c_[np.ones(3), np.eye(3)]
    actual_means, variance = process.predict({"kind": kinds.T}, 3)
    assert_allclose(
        actual_means - scales.mean(), new_inputs @ covariance @ design.T @ (scales - scales.mean())
    )
    assert_allclose(
        variance,
        process.noise_variance * (1 + np.diag(new_inputs @ covariance @ new_inputs.T)),
        1e-5,
    )


def test_empty_series_that_is_not_new_is_dropped_with_a_warning():
    table = concat_items(
        *build_donors(FLAT, 3), build_item("new", FLAT, 0), build_item("gone", FLAT, 0, end=20)
    )
    assert get_noted_series(fit_predict(table), "Left out") == {"gone"}
    assert get_noted_series(fit_predict(table, model="smooth"), "Left out") == {"gone", "new"}


NOVEMBER_PEAK = np.where(MONTHS.month == 11, 2.0, 1.0)


def build_renamed_table(age):
    """Return a table whose atypical item was renamed `age` months ago, and that item's rows."""
    full_rows = build_item("before", 500 * NOVEMBER_PEAK, like="")
    successor = full_rows[HISTORY_LENGTH - age :].assign(item="after", like="before")
    return concat_items(
        *build_donors(CHRISTMAS, 6, like=""), full_rows[: HISTORY_LENGTH - age], successor
    ), full_rows


@pytest.mark.parametrize("name", ["pretrained", "snaive"])
@pytest.mark.parametrize("gaps", ["zero", "missing"])
def test_successor_is_forecast_as_with_the_merged_history(name, gaps):
    table, full_rows = build_renamed_table(8)
    model = fit_model(table, model=name, like="like", gaps=gaps)
    result = model.predict(table)
    assert_allclose(
        get_forecast(result, "after"), get_forecast(model.predict(full_rows), "before"), rtol=1e-5
    )
    assert "before" not in set(result.frame["item"])
    assert get_noted_series(result, "replaced") == {"before"}
    assert not any(note.warn for note in result.notes)


def test_store_donors_saves_the_history_of_a_predecessor(tmp_path):
    table, _ = build_renamed_table(3)
    fit_model(table, like="like", store_donors=True).save(tmp_path / "model")
    standalone = rnncast.load(tmp_path / "model").predict(table[table["item"] == "after"])
    assert_allclose(get_forecast(standalone, "after"), 500 * NOVEMBER_PEAK[FUTURE], rtol=0.1)
    assert standalone.borrowed == {"after": {"before": 1}}


def test_two_overlapping_renamings_merge_into_one_series():
    full_rows = build_item("a", 100 * SUMMER, like="", noise=0)
    fractions = {"a": [1] * 30 + [0.5], "b": [0] * 30 + [0.5] + [1] * 19, "c": [0] * 50 + [1] * 6}
    parts = [
        full_rows[: len(fraction)].assign(
            item=name, like=like, y=full_rows["y"][: len(fraction)] * fraction
        )
        for (name, fraction), like in zip(fractions.items(), ["", "a", "b"])
    ]
    table = concat_items(*parts).query("y > 0")
    panel = read_dataset(table, ReadConfig(id="item", like="like")).panel
    assert panel.format_labels() == ["c"]
    assert_allclose(panel.values, full_rows["y"])


@pytest.mark.parametrize("age", [0, 3])
def test_active_reference_is_the_only_donor_and_is_still_forecast(age):
    scale = 500 if age == 0 else 50
    others = [
        *build_donors(CHRISTMAS, 6, like=""),
        build_item("model", 500 * NOVEMBER_PEAK, like=""),
    ]
    table = concat_items(*others, build_item("copy", scale * NOVEMBER_PEAK, age, like="model"))
    for model in fit_model(table, like="like"), fit_model(concat_items(*others[:6])):
        result = model.predict(table, like="like")
        assert_allclose(get_forecast(result, "copy"), scale * NOVEMBER_PEAK[FUTURE], rtol=0.15)
        assert result.borrowed == {"copy": {"model": 1}}
        assert len(get_forecast(result, "model")) == 6


def test_short_reference_supplies_the_scale_and_its_donors_the_seasonality():
    short, new = (
        build_item("short", 900 * CHRISTMAS, 4, like=""),
        build_item("new", FLAT, 0, like="short"),
    )
    result = fit_predict(concat_items(*build_donors(CHRISTMAS, like=""), short, new), like="like")
    assert_allclose(get_forecast(result, "new"), 900 * CHRISTMAS[FUTURE], rtol=0.15)


def test_empty_row_of_a_wide_table_is_new_only_with_like():
    long = concat_items(*build_donors(CHRISTMAS, 3)).astype({"month": str})
    wide = long.pivot(index="item", columns="month", values="y").reindex(
        ["Gifts", "new", "olda", "oldb"]
    )
    wide.insert(0, "like", [None, "oldb", None, None])
    result = fit_predict(wide.reset_index(), like="like")
    assert_allclose(get_forecast(result, "new"), get_forecast(result, "oldb"), rtol=0.1)
    assert get_noted_series(result, "Left out") == {"Gifts"}


def test_successor_of_another_scale_inherits_only_the_profile():
    old, short = (
        build_item("old", 500 * NOVEMBER_PEAK, 53, 53, like=""),
        build_item("short", 50 * NOVEMBER_PEAK, 3, like="old"),
    )
    result = fit_predict(
        concat_items(*build_donors(CHRISTMAS, 6, like=""), old, short), like="like"
    )
    assert_allclose(get_forecast(result, "short"), 50 * NOVEMBER_PEAK[FUTURE], rtol=0.15)
    assert not len(get_forecast(result, "old"))


def test_series_absent_from_future_is_replaced_by_its_successor(promotion_table):
    history = promotion_table.dropna()
    future = (
        promotion_table[promotion_table["y"].isna()]
        .query("item not in ('i01', 'i12')")
        .drop(columns="y")
    )
    future["follows"] = np.where(future["item"] == "i13", "i01", "")
    options = {"model": "pretrained", "id": "item", "known": "promo", "like": "follows"}
    forecasts = rnncast.forecast(history, 6, future=future, **options).set_index("item")["forecast"]
    assert "i01" not in forecasts
    assert_allclose(forecasts["i13"], 200 * 1.5 ** PROMO[FUTURE], rtol=0.1)


def test_future_may_hold_the_like_column(promotion_table, model):
    history = promotion_table.dropna()
    history = history[(history["item"] != "i00") | (history["month"] >= MONTHS[HISTORY_LENGTH - 3])]
    future = promotion_table[promotion_table["y"].isna()].drop(columns="y")
    future["follows"] = np.where(future["item"] == "i00", "i05", None)
    assert model.predict(history, future=future, like="follows").borrowed["i00"] == {"i05": 1}


def test_plot_includes_a_new_series(promotion_table, model):
    forecasts = model.predict(promotion_table).table
    figure = rnncast.plot(promotion_table, forecasts, series="i13", id="item", target="y")
    assert_allclose(figure.data[-1].y[:6], forecasts["forecast"][-6:], rtol=1e-3)


def test_appended_observations_replace_future_rows(promotion_table, model):
    month = promotion_table["month"] == MONTHS[HISTORY_LENGTH]
    filled = promotion_table.assign(y=promotion_table["y"].mask(month, 30.0))
    appended = concat_items(promotion_table, filled[month].drop(columns="promo"))
    tables = (model.predict(data, horizon=5).frame for data in (filled, appended))
    pd.testing.assert_frame_equal(*tables)
    with pytest.raises(rnncast.InputError, match="two rows"):
        model.predict(concat_items(filled, filled[month]), horizon=5)


@pytest.mark.parametrize("ignore", [None, "stock=out"])
def test_stockout_of_a_reference_is_not_a_replacement(ignore):
    days = pd.date_range("2024-01-01", periods=100)
    is_stockout = np.arange(100) >= (60 if ignore else 92)
    wine = pd.DataFrame(
        {"item": "wine", "day": days, "y": np.where(is_stockout, 0, 20 + days.day_of_week)}
    )
    cider = wine[-1:].assign(item="cider", y=np.nan, like="wine")
    table = concat_items(wine.assign(stock=np.where(is_stockout, "out", "in")), cider)
    assert set(fit_predict(table, like="like", ignore=ignore).frame["item"]) == {"wine", "cider"}


def test_daily_reference_supplies_its_annual_seasonality():
    days = pd.date_range("2021-11-01", "2024-10-31")
    items = {"bread": np.full(len(days), 100), "wine": np.where(days.month == 12, 300, 100)}
    rng = np.random.default_rng(0)
    rows = [
        pd.DataFrame({"item": name, "day": days, "y": rng.poisson(y)}) for name, y in items.items()
    ]
    table = concat_items(*rows, rows[1][-1:].assign(item="cider", y=np.nan, like="wine"))
    result = fit_predict(table, 61, like="like")
    assert_allclose(get_forecast(result, "cider"), get_forecast(result, "wine"), rtol=0.1)
    assert not get_noted_series(result, "have a short history")


def test_like_resolves_within_the_same_store():
    rows = [build_item("1", 100 * store * FLAT, 53, 53, store=store, like="") for store in (1, 2)]
    rows += [build_item("2", 100 * store * FLAT, 3, store=store, like="1") for store in (1, 2)]
    result = fit_predict(concat_items(*rows), model="snaive", id=["store", "item"], like="like")
    assert_allclose(result.frame["forecast"], np.repeat([100, 200], 6), rtol=0.15)


def test_unusable_like_value_raises_or_warns():
    others = [
        *build_donors(CHRISTMAS, 3, like=""),
        build_item("model", 500 * NOVEMBER_PEAK, like=""),
    ]
    table = concat_items(*others, build_item("copy", NOVEMBER_PEAK, 3, like="model"))
    typo = table.replace({"like": {"model": "modle"}})
    with pytest.raises(rnncast.InputError, match="names 'modle', but the table has no such"):
        fit_model(typo, like="like")
    with pytest.raises(rnncast.InputError, match="no column 'lik'"):
        fit_model(table, like="lik")
    with pytest.raises(rnncast.InputError, match="changes within series 'copy'"):
        fit_model(table.assign(like=table["month"].astype(str)), like="like")
    assert get_noted_series(fit_model(table, like="like").predict(typo), "is not there") == {"copy"}
    assert get_noted_series(fit_model(table, like="like", model="snaive"), "is unused") == {"copy"}
