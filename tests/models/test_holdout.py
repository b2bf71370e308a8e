"""Holdout metrics use raw values that no part of the validation model was fitted to."""

import numpy as np
import pandas as pd
import pytest

import rnncast
from rnncast.api.forecasting import fit_and_predict
from rnncast.data import split


@pytest.fixture(autouse=True)
def use_single_origin(monkeypatch):
    """Use one holdout origin, so that no holdout value is an input of a later holdout forecast."""
    monkeypatch.setattr(
        "rnncast.models.fitting.make_holdout_split",
        lambda *arguments: split.make_holdout_split(*arguments, 1),
    )


def forecast_holdout(table, **options):
    """Return the series indices of the holdout origins and the forecast that is scored on them."""
    result = fit_and_predict(
        table, 6, "auto", None, 80, False, {"preset": "fast", "members": 1} | options
    )
    return result.held_out.split.origins.series, result.held_out.models["auto"]


def test_holdout_spikes_are_scored_without_outlier_masking(shops):
    spiked = shops.assign(y=shops["y"].mask(shops["month"] == "2022-10-01", 1e6))
    auto, smooth = (
        rnncast.fit(spiked, 6, **options).figures()["held_out"]
        for options in ({"preset": "fast"}, {"model": "smooth"})
    )
    assert auto["naive_smape"] == smooth["naive_smape"]
    assert auto["smape"] > 199 / 6
    assert auto["coverage"][95] <= 100 * 5 / 6 + 1e-9


def test_holdout_values_of_a_series_do_not_calibrate_its_intervals(shops):
    is_holdout = (shops["shop"] == "s0") & (shops["month"] > "2022-06")
    (_, original), (_, modified) = (
        forecast_holdout(shops),
        forecast_holdout(shops.assign(y=shops["y"].mask(is_holdout, 20))),
    )
    np.testing.assert_array_equal(original.point[0], modified.point[0])
    np.testing.assert_array_equal(original.quantiles[0], modified.quantiles[0])
    assert not np.array_equal(original.quantiles[1], modified.quantiles[1])


def test_holdout_targets_do_not_leak_into_covariate_effects(shops):
    deal, is_holdout = np.random.default_rng(0).integers(0, 2, 366), shops["month"] > "2022-06"
    shops["deal"] = deal[:360]
    shops["y"] *= 1 + shops["deal"]
    future = shops[is_holdout].assign(month=shops["month"] + pd.DateOffset(months=6), y=np.nan)
    # Even-indexed series are forecast with weights from the odd-indexed ones, which are unmodified.
    is_modified = is_holdout & shops["shop"].isin(["s0", "s2", "s4"])
    tables = shops, shops.assign(y=shops["y"].mask(is_modified, shops["y"] * 4.0 ** shops["deal"]))
    original, modified = (
        forecast_holdout(pd.concat([table, future]), known="deal")[1] for table in tables
    )
    np.testing.assert_allclose(original.point[::2], modified.point[::2], rtol=1e-4)


def test_ragged_ends_do_not_leak_holdout_dates_into_the_validation_model(shops):
    ragged = shops[(shops["shop"] == "s5") | (shops["month"] < "2022")]
    modified_table = ragged.assign(
        y=ragged["y"].mask(ragged["month"].between("2021-07", "2022-05"), 70)
    )
    modified_table = modified_table.where(modified_table["shop"] == "s5", ragged)
    (series, original), (_, modified) = forecast_holdout(ragged), forecast_holdout(modified_table)
    assert series.tolist() == [0, 1, 2, 3, 4, 5]
    np.testing.assert_array_equal(original.point[[1, 3]], modified.point[[1, 3]])


def test_covariate_that_varies_only_in_the_holdout_is_used_by_the_final_model(shops):
    deal = shops["month"].isin(pd.to_datetime(["2022-08-01", "2022-11-01"]))
    table = shops.assign(deal=deal * 1.0, y=shops["y"] * (1 + deal))
    model = rnncast.fit(table, 6, preset="fast", known="deal")
    future = shops[-6:].assign(month=pd.date_range("2023", periods=6, freq="MS")).drop(columns="y")
    without_deal, with_deal = (
        model.predict(table[-60:], future=future.assign(deal=flag)).table["forecast"]
        for flag in (0, 1)
    )
    assert (with_deal / without_deal).between(1.5, 2.5).all()


@pytest.fixture
def large_table():
    rng, months = np.random.default_rng(0), pd.date_range("2020", periods=24, freq="MS")
    index = pd.MultiIndex.from_product([range(130), months], names=["unique_id", "ds"])
    return pd.DataFrame({"y": rng.normal(50, 3, len(index))}, index).reset_index()


def test_summary_scores_a_subsample_and_report_scores_all_series(large_table, tmp_path):
    summary_result, report_result = (
        fit_and_predict(large_table, 3, "pretrained", None, 80, False, {}, report=report)
        for report in (None, tmp_path / "report.html")
    )
    assert len(summary_result.held_out.split.origins) == 100
    assert report_result.held_out.split.origins.series.tolist() == list(range(130))
    sampled_series = summary_result.held_out.split.origins.series
    np.testing.assert_array_equal(
        report_result.held_out.models["pretrained"].point[sampled_series],
        summary_result.held_out.models["pretrained"].point,
    )
    pd.testing.assert_frame_equal(summary_result.table, report_result.table)


def test_no_holdout_split_is_made_without_calibration_or_scores(large_table, monkeypatch):
    expected = rnncast.fit(large_table, 3, preset="fast").predict(large_table).table
    monkeypatch.setattr(
        "rnncast.models.fitting.make_holdout_split",
        lambda *_: pytest.fail("make_holdout_split was called"),
    )
    pd.testing.assert_frame_equal(rnncast.forecast(large_table, 3, preset="fast"), expected)
