"""Masking of data entry errors and of sentinels for a missing value."""

import numpy as np
import pandas as pd
import pytest
from panels import build_panel

import rnncast
from rnncast.transforms.outliers import mask_outliers


def test_spike_is_masked_but_level_shift_is_not():
    regular, spiked, shifted = (np.tile([9.0, 10, 11], 70) for _ in range(3))
    spiked[100], shifted[-4:] = 1e6, 1e4
    panel = build_panel([regular, spiked, shifted])
    masked, _ = mask_outliers(panel, panel.lengths)
    first, second, third = panel.ragged.split(masked.values)
    np.testing.assert_array_equal(first, regular)
    assert np.flatnonzero(np.isnan(second)).tolist() == [100]
    assert third[-2:].tolist() == [1e4, 1e4]


def test_seasonal_extreme_is_not_masked():
    yearly, nonseasonal = np.tile([9.0, 10, 11], 40), np.tile([9.0, 10, 11], 40)
    yearly[[5, 17]] = nonseasonal[[5, 18]] = 9000
    panel = build_panel([yearly, nonseasonal], 12)
    masked, _ = mask_outliers(panel, panel.lengths)
    assert np.flatnonzero(np.isnan(masked.values)).tolist() == [125, 138]


@pytest.mark.parametrize(
    ("value", "count", "expected_count"),
    [(50_000, 2, 2), (50_000, 3, 0), (900, 1, 0), (99_999, 5, 5), (-999, 1, 1), (999, 60, 60)],
)
def test_frequent_extreme_is_masked_only_if_it_is_a_sentinel(value, count, expected_count):
    values = np.tile([9.0, 10, 11], 200)
    values[np.random.default_rng(0).choice(600, count, replace=False)] = value
    panel = build_panel([values])
    masked, _ = mask_outliers(panel, panel.lengths)
    assert np.isnan(masked.values).sum() == expected_count


def test_sentinel_value_within_the_range_is_not_masked():
    panel = build_panel([np.random.default_rng(0).poisson(1000, 600).astype(float)])
    assert (panel.values == 999).any()
    assert mask_outliers(panel, panel.lengths) == (panel, [])


@pytest.mark.parametrize("model", ["pretrained", "smooth"])
def test_sentinels_do_not_affect_the_forecast(model):
    values = np.random.default_rng(0).normal(20, 1, 300)
    values[[17, 130, 200, 201, 202, 203, 290]] = -999
    table = pd.DataFrame({"ds": pd.date_range("2024", periods=300), "y": values})
    assert rnncast.forecast(table, 7, model=model)["forecast"].between(19, 21).all()


@pytest.mark.parametrize("model", ["pretrained", "smooth", "pooled", "snaive", "network"])
def test_outlier_equals_a_missing_value_for_every_model(shops, tiny, model):
    is_outlier = (shops["shop"] == "s2") & (shops["month"] == "2022-03-01")
    forecasts = [
        rnncast.forecast(
            shops.assign(y=shops["y"].mask(is_outlier, value)),
            6,
            model=tiny if model == "network" else model,
            level=None,
        )
        for value in (1e7, np.nan)
    ]
    pd.testing.assert_frame_equal(*forecasts)
