"""The `ignore` option's COLUMN=VALUE conditions, and the stock-out warning that suggests them."""

import re

import numpy as np
import pandas as pd
import pytest

import rnncast

DAYS = pd.date_range("2023-01-02", periods=400)


def build_table(values):
    values = np.atleast_2d(values).astype(float)
    items = np.repeat([f"i{index}" for index in range(len(values))], values.shape[1])
    days = np.tile(DAYS[: values.shape[1]], len(values))
    return pd.DataFrame({"item": items, "day": days, "units": values.ravel()})


@pytest.fixture
def stockout_table():
    """Return two items, the second with an earlier and an ongoing stock-out."""
    table = build_table(np.random.default_rng(0).poisson(40, (2, 120)))
    is_out_of_stock = table.index.isin([*range(200, 205), *range(230, 240)])
    return table.assign(units=table.units.mask(is_out_of_stock, 0), in_stock=1 - is_out_of_stock)


def mask_stockouts(stockout_table):
    return stockout_table.assign(
        units=stockout_table.units.where(stockout_table.in_stock == 1)
    ).drop(columns="in_stock")


@pytest.mark.parametrize(
    ("cells", "condition"),
    [
        ((0, 1), "in_stock=0"),
        ((0.0, 1.0), "In Stock = 0"),
        ((False, True), "in_stock=0"),
        ((0, 1), "in_stock=false"),
        (("Sold out", "ok"), "in_stock=sold OUT"),
        ((None, "x"), "in_stock="),
    ],
)
def test_ignored_rows_are_missing_values_but_remain_actuals(
    load_dataset, stockout_table, cells, condition
):
    flagged_table = stockout_table.assign(
        in_stock=stockout_table.in_stock.map(dict(enumerate(cells)))
    )
    for source in flagged_table, flagged_table.to_csv(index=False):
        panel = load_dataset(source, ignore=condition).panel
        np.testing.assert_equal(panel.values, mask_stockouts(stockout_table).units.to_numpy())
        np.testing.assert_equal(panel.actual, stockout_table.units.to_numpy())


def test_condition_on_target_works_in_any_layout(load_dataset, stockout_table):
    expected = mask_stockouts(stockout_table).units.to_numpy()
    np.testing.assert_equal(
        load_dataset(stockout_table.drop(columns="in_stock"), ignore="units=0").panel.values,
        expected,
    )
    wide = stockout_table.pivot(index="day", columns="item", values="units")
    with pytest.raises(rnncast.InputError, match="say 'y=0'"):
        load_dataset(wide, ignore="i1=0")
    np.testing.assert_equal(load_dataset(wide, ignore="y=0").panel.values, expected)
    assert (
        np.isnan(
            load_dataset(wide.assign(fault=DAYS[:120].day == 9), ignore="fault=1").panel.values
        ).sum()
        == 8
    )


def test_resampled_period_with_ignored_row_is_ignored(load_dataset, stockout_table):
    panel = load_dataset(stockout_table, ignore="in_stock=0", freq="W", duplicates="sum").panel
    assert np.flatnonzero(np.isnan(panel.values)).tolist() == [
        17 + index for index in (11, 12, 15, 16)
    ]


def test_condition_applies_to_saved_model_directory_and_backtest(stockout_table, tmp_path):
    rnncast.fit(stockout_table, 7, model="smooth", ignore="in_stock=0").save(tmp_path / "m.rnncast")
    model = rnncast.load(tmp_path / "m.rnncast")
    expected = rnncast.forecast(mask_stockouts(stockout_table), 7, model="smooth")
    pd.testing.assert_frame_equal(model.predict(stockout_table).table, expected)
    stockout_table.to_parquet(tmp_path / "in", partition_cols="item", index=False)
    assert not [
        note for note in model.predict_folder(tmp_path / "in", tmp_path / "out") if note.warn
    ]
    np.testing.assert_allclose(pd.read_parquet(tmp_path / "out").forecast, expected.forecast)
    scores = [
        rnncast.backtest(table, 14, models="smooth", folds=2, **options).scores
        for table, options in [
            (stockout_table, {"ignore": "in_stock=0"}),
            (mask_stockouts(stockout_table), {}),
        ]
    ]
    np.testing.assert_allclose(scores[0].mae, scores[1].mae)
    panel = model.predict(stockout_table, ignore="2023-01").data.panel
    assert np.isnan(panel.values).sum() == 15 + 2 * 30


def test_unmatched_condition_warns_or_raises(stockout_table):
    with pytest.warns(rnncast.ForecastWarning, match="No row has 'no' .* holds '0', '1'"):
        rnncast.inspect(stockout_table, ignore="in_stock=no")
    with pytest.raises(rnncast.InputError, match="no column 'stock'"):
        rnncast.inspect(stockout_table, target="units", ignore="stock=0")
    with pytest.raises(rnncast.InputError, match="leaves no history"):
        rnncast.inspect(stockout_table, ignore=["in_stock=0", "in_stock=1"])


def list_stockout_series(values):
    notes = rnncast.inspect(build_table(values)).notes
    return [name for note in notes if "run of zeros" in note.text for name in note.series]


def test_stockout_is_reported_and_advice_restores_level(stockout_table):
    single_series = mask_stockouts(stockout_table)[120:].fillna({"units": 0}).drop(columns="item")
    with pytest.warns(rnncast.ForecastWarning, match="10 zeros from 2023-04-22") as caught:
        rnncast.forecast(single_series, 14, model="smooth")
    advice = re.search("ignore='(.*?)'", str(caught[0].message))[1]
    result = rnncast.forecast(single_series, 14, model="pretrained", ignore=advice)
    assert result.forecast.sum() == pytest.approx(14 * 40, rel=0.2)
    repeated_stockout = stockout_table.units.mask(stockout_table.index.isin(range(150, 162)), 0)
    assert list_stockout_series(repeated_stockout.to_numpy().reshape(2, -1)) == ["i1"]


def test_expected_zeros_are_not_reported():
    rng, steps = np.random.default_rng(0), np.arange(400)
    intermittent = rng.poisson(np.geomspace(0.01, 5, 2000)[:, None], (2000, 400))
    declining = rng.poisson(np.geomspace(20, 0.05, 400), (50, 400))
    high_volume = rng.poisson(50, (3, 400))
    closure_masks = [(steps % 365 < 38) & (steps % 365 > 10), steps % 7 > 4, steps < 300]
    closure_masks[1] = np.roll(closure_masks[1], 1)
    quarter_hours = pd.DataFrame({"ds": pd.date_range("2024", periods=404, freq="15min")})
    notes = rnncast.inspect(
        quarter_hours.assign(y=quarter_hours.ds.dt.hour.between(6, 21) * 7.5)
    ).notes
    assert not [note for note in notes if note.warn]
    hours = pd.DataFrame({"ds": pd.date_range("2024", periods=720, freq="h")})
    outage_inspection = rnncast.inspect(
        hours.assign(y=hours.ds.dt.hour.between(7, 18) * (hours.index < 650) * 7.5)
    )
    assert "run of zeros" in outage_inspection.notes[-1].text
    assert (
        list_stockout_series(np.r_[intermittent, declining, high_volume * ~np.array(closure_masks)])
        == []
    )
