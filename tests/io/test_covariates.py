"""Reading of known, past and static covariates, holidays and multiple targets."""

import numpy as np
import pandas as pd
import pytest

from rnncast.data.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

DATA = """shop,day,sold,price,deal,sky,size
a,2024-12-22,1,1.5,true,sun,big
a,2024-12-24,3,,false,rain,big
a,2024-12-25,,3.5,true,,
b,2024-12-24,5,4.5,false,sun,small
b,2024-12-25,,5.5,false,,
"""
HISTORY = "".join(line for line in DATA.splitlines(True) if "12-25" not in line)
ROLES = {"known": ["price", "deal"], "past": "sky", "static": ["size", "shop"]}


def test_trailing_rows_without_target_are_future_covariates(load_dataset):
    panel = load_dataset(DATA, horizon=1, **ROLES).panel
    assert (panel.lengths.tolist(), panel.future_length) == ([3, 1], 1)
    np.testing.assert_equal(panel.known.price.to_numpy(), [1.5, np.nan, np.nan, 3.5, 4.5, 5.5])
    np.testing.assert_equal(panel.known.deal.to_numpy(), [1, np.nan, 0, 1, 0, 0])
    assert panel.past.sky.cat.add_categories("").fillna("").tolist() == ["sun", "", "rain", "sun"]
    assert panel.static.to_dict("list") == {"size": ["big", "small"], "shop": ["a", "b"]}


def test_without_a_horizon_future_rows_are_dropped(load_dataset):
    panel = load_dataset(DATA, **ROLES).panel
    assert (panel.lengths.tolist(), panel.future_length, len(panel.known)) == ([3, 1], 0, 4)
    assert load_dataset(DATA, target="sold").panel.lengths.tolist() == [3, 1]


@pytest.mark.parametrize("data", [HISTORY, DATA])
def test_future_table_is_matched_by_id_and_time(load_dataset, data):
    future = pd.DataFrame(
        {"Shop": ["z", "b", "a"], "day": "2024-12-25", "sky": ["sun", "rain", "sun"]}
    )
    panel = load_dataset(data, horizon=1, future=future, target="sold", known="sky", freq="D").panel
    assert panel.known.sky[[3, 5]].tolist() == ["sun", "rain"]


def test_future_table_without_ids_applies_to_all_series(load_dataset):
    future = pd.DataFrame({"day": pd.date_range("2024-12-25", periods=3), "price": [7, 8, 9]})
    panel = load_dataset(HISTORY, horizon=2, future=future, known="price", freq="D").panel
    assert panel.known.price[[3, 4, 6, 7]].tolist() == [7, 8, 7, 8]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 2}, "'price' are missing for a at 2024-12-26; b at 2024-12-26.*--future"),
        ({"future": {"shop": ["z"], "price": 1}}, "missing for a at 2024-12-25; b at"),
        ({"future": {"price": [1, 2]}}, "different values for 2024-12-25"),
        ({"future": {"price": ["dear"]}}, "future table.*row 1, holds 'dear'"),
        ({"future": {"cost": [1]}}, "future table.*no column 'price'"),
        ({"static": "sky"}, r"'sky' \(--static\) changes within series 'a'"),
        ({"holidays": "Atlantis"}, "no holidays for 'Atlantis'"),
    ],
)
def test_invalid_covariates_are_reported(load_dataset, options, message):
    if "future" in options:
        options = {"future": pd.DataFrame({"day": "2024-12-25", **options["future"]})}
    with pytest.raises(InputError, match=message):
        load_dataset(DATA, **{"horizon": 1, "known": "price", **options})


def test_holiday_flags_cover_the_horizon(load_dataset):
    panel = load_dataset(HISTORY, horizon=3, target="sold", holidays="DE-BY", freq="D").panel
    assert panel.future_length == 3
    assert panel.known["holiday:DE-BY"].tolist() == [0, 0, 0, 1, 1, 0, 0, 1, 1, 0]


def test_holiday_flags_use_local_date(load_dataset):
    times = pd.date_range("2024-07-03 22:00", periods=3, freq="h", tz="America/Chicago")
    panel = load_dataset(pd.DataFrame({"ds": times, "y": 1.0}), holidays="US").panel
    assert panel.known["holiday:US"].tolist() == [0, 0, 1]


def test_multiple_targets_become_separate_series(load_dataset, build_naive_table):
    dataset = load_dataset("id,t,u,v\na,1,1,10\na,2,2,20\nb,1,3,\n", target=["v", "u"])
    assert build_naive_table(dataset).to_dict("list") == {
        "id": ["a", "a", "b"],
        "variable": ["u", "v", "u"],
        "t": [3, 3, 2],
        "forecast": [2, 20, 3],
    }
    np.testing.assert_equal(dataset.panel.past.v.to_numpy(), [10, 20, 10, 20, np.nan])
    assert dataset.panel.static.variable.tolist() == ["u", "v", "u"]
    assert "Left out 1 series with no value: b / v." in map(str, dataset.notes)


def build_promotion_table(future_lengths):
    """Return 10 observed steps per item, plus `future_lengths[item]` steps of covariates."""
    parts = [
        pd.DataFrame({"item": item, "t": range(1, 11 + future_length)})
        for item, future_length in future_lengths.items()
    ]
    table = pd.concat(parts)
    return table.assign(y=table.t.where(table.t <= 10), promo=table.t % 3)


@pytest.mark.parametrize(
    "future", [None, build_promotion_table({"a": 20, "b": 20}).query("t > 10")]
)
def test_forecast_origin_is_independent_of_future_covariate_length(
    load_dataset, build_naive_table, future
):
    dataset = load_dataset(
        build_promotion_table({"a": 2, "b": 9}), horizon=2, future=future, known="promo"
    )
    assert build_naive_table(dataset, 2).t.tolist() == [11, 12, 11, 12]
    assert dataset.panel.known.promo.tolist() == [t % 3 for t in range(1, 13)] * 2


def test_series_without_future_covariates_is_reported_and_dropped(load_dataset):
    dataset = load_dataset(build_promotion_table({"a": 0, "b": 2}), horizon=2, known="promo")
    assert dataset.panel.format_labels() == ["b"]
    assert [note.series for note in dataset.notes if note.warn] == [("a",)]
    with pytest.raises(InputError, match="missing for a at 12"):
        load_dataset(build_promotion_table({"a": 1, "b": 2}), horizon=2, known="promo")


def test_discontinued_series_is_reported(load_dataset, shops):
    ends = shops.shop.map({"s1": "2021-06", "s2": "2022-10"}).fillna("2030")
    notes = load_dataset(
        shops[shops.month <= pd.to_datetime(ends, format="mixed")], horizon=3
    ).notes
    assert [note.series for note in notes if "ended long before" in note.text] == [("s1",)]


def test_subdivisions_with_mixed_case_codes_have_holidays(load_dataset):
    import holidays

    year = pd.DataFrame({"ds": pd.date_range("2023", periods=365), "y": 1.0})
    for country in ("BR", "CH", "DE", "IT", "NZ"):
        for region in holidays.country_holidays(country).subdivisions:
            if not region.isupper():
                days = holidays.country_holidays(country, region, 2023)
                flags = load_dataset(year, holidays=f"{country}-{region}".lower()).panel.known.iloc[
                    :, 0
                ]
                assert set(year.ds[flags == 1].dt.date) == set(days)
