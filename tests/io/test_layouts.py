"""Layout and column role inference, and preservation of id and time dtypes."""

import dataclasses
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from rnncast.data.errors import InputError
from rnncast.io.dataset import read_dataset
from rnncast.io.read_config import ReadConfig

pytestmark = pytest.mark.filterwarnings("error")

DAYS = pd.date_range("2024-01-01", periods=3)
VALUES = [1.5, 2.5, 3.5, 4.5, 5.5, 6.5]
EXPECTED = {"a": ("2024-01-01", VALUES[:3]), "b": ("2024-01-01", VALUES[3:])}


def build_long_table(id="unique_id", time="ds", target="y", ids=("a", "b")):
    return pd.DataFrame({id: pd.Series(ids).repeat(3).array, time: [*DAYS, *DAYS], target: VALUES})


@pytest.mark.parametrize(
    "names", [("unique_id", "ds", "y"), ("item_id", "timestamp", "target"), ("wer", "wann", "was")]
)
def test_columns_are_inferred(load_dataset, extract_series, build_naive_table, names):
    for source in (
        build_long_table(*names).iloc[:, ::-1],
        build_long_table(*names).to_csv(index=False),
    ):
        assert extract_series(load_dataset(source)) == EXPECTED
        assert list(build_naive_table(load_dataset(source))) == [*names[:2], "forecast"]


def test_unused_columns_are_reported(load_dataset, extract_series):
    dataset = load_dataset(build_long_table().assign(kind="x", price=range(6)))
    assert extract_series(dataset) == EXPECTED
    assert "Columns not used: 'kind', 'price'." in map(str, dataset.notes)


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (
            build_long_table(target="sales").assign(price=0.5),
            {},
            "'sales', 'price'. Choose with --target",
        ),
        (
            build_long_table(time="sold").assign(paid=[*DAYS, *DAYS]),
            {},
            "'sold', 'paid'. Choose with --time",
        ),
        (build_long_table().drop(columns="ds"), {}, "No column holds dates"),
        (
            build_long_table(),
            {"target": "sales"},
            r"no column 'sales' \(--target\).*'unique_id', 'ds', 'y'",
        ),
        (build_long_table(), {"target": "y", "known": "y"}, "both --target and --known"),
        (build_long_table(), {"gaps": "none"}, "--gaps must be zero or missing"),
        (build_long_table().iloc[:0], {}, "empty"),
    ],
)
def test_invalid_or_ambiguous_roles_raise_error(load_dataset, frame, options, message):
    with pytest.raises(InputError, match=message):
        load_dataset(frame, **options)


def test_composite_ids_and_labels_are_returned(load_dataset, build_naive_table):
    index = pd.MultiIndex.from_product([[1, 2], [10, 20], DAYS], names=["store", "item", "day"])
    frame = pd.DataFrame({"sold": np.arange(12) * 7}, index).reset_index()
    frame = frame.assign(town=frame.store.map({1: "Ayr", 2: "Ely"}), remark=list("abcdefghijkl"))
    dataset = load_dataset(frame)
    assert build_naive_table(dataset).drop(columns="day").to_dict("list") == {
        "store": [1, 1, 2, 2],
        "item": [10, 20, 10, 20],
        "town": ["Ayr", "Ayr", "Ely", "Ely"],
        "forecast": [14, 35, 56, 77],
    }
    assert dataset.panel.format_labels(np.array([1])) == ["store 1 / item 20 / Ayr"]


def test_time_varying_text_is_not_an_id(load_dataset, extract_series):
    assert (
        extract_series(load_dataset(build_long_table("shop").assign(promo=list("ynnnyn"))))
        == EXPECTED
    )


@pytest.mark.parametrize(
    "ids", [("007", "7"), ("NA", "null"), ("1.0", "1.00"), ("=1+1", "a,b"), (2, 10)]
)
def test_ids_in_file_round_trip_exactly(load_dataset, build_naive_table, ids):
    table = build_naive_table(load_dataset(build_long_table(ids=ids).to_csv(index=False)))
    assert dict(zip(table.unique_id, table.forecast)) == dict(zip(ids, [3.5, 6.5]))


@pytest.mark.parametrize("dtype", ["int16", "float64", "category", "string", "Int64", object])
def test_ids_in_frame_keep_dtype(load_dataset, build_naive_table, dtype):
    frame = build_long_table(ids=(2, 1)).astype({"unique_id": dtype})
    original = frame.copy()
    table = build_naive_table(load_dataset(frame))
    assert table.unique_id.dtype == frame.unique_id.dtype
    assert (table.unique_id.astype(int).tolist(), table.forecast.tolist()) == ([1, 2], [6.5, 3.5])
    pd.testing.assert_frame_equal(frame, original)


@pytest.mark.parametrize("id_type", [pl.String, pl.Categorical, pl.Enum(["b", "a"])])
@pytest.mark.parametrize("time_type", [pl.Date, pl.Datetime("ms", "Asia/Tokyo"), pl.Int16])
def test_polars_input_gives_polars_output(load_dataset, build_naive_table, id_type, time_type):
    frame = pl.from_pandas(build_long_table()).cast({"ds": pl.Date})
    frame = frame.cast({"unique_id": id_type, "ds": time_type})
    dataset = load_dataset(frame)
    result = dataset.to_native_frame(build_naive_table(dataset))
    assert result.schema == frame.rename({"y": "forecast"}).schema
    assert result["ds"][0] - frame["ds"][2] == frame["ds"][1] - frame["ds"][0]
    assert result.select("unique_id", "forecast").rows() == [("a", 3.5), ("b", 6.5)]


def test_arrow_input_gives_arrow_output(load_dataset, build_naive_table):
    dataset = load_dataset(pa.Table.from_pandas(build_long_table()))
    assert dataset.to_native_frame(build_naive_table(dataset))["forecast"].to_pylist() == [3.5, 6.5]


def test_index_levels_are_read_as_columns(load_dataset, extract_series):
    assert (
        extract_series(load_dataset(build_long_table().set_index(["unique_id", "ds"]))) == EXPECTED
    )
    assert extract_series(load_dataset(pd.Series(VALUES[:3], DAYS))) == {
        "the series": EXPECTED["a"]
    }


@pytest.mark.parametrize("serialize", [lambda frame: frame, pd.DataFrame.to_csv])
@pytest.mark.parametrize("orient", [lambda frame: frame, pd.DataFrame.transpose])
def test_wide_table_equals_long_form(load_dataset, extract_series, serialize, orient):
    wide = orient(build_long_table().pivot(index="ds", columns="unique_id", values="y"))
    dataset = load_dataset(serialize(wide))
    assert extract_series(dataset) == EXPECTED
    assert (
        extract_series(load_dataset(serialize(wide), **dataclasses.asdict(dataset.read_config)))
        == EXPECTED
    )


@pytest.mark.parametrize(
    ("header", "start"), [("V1,V2,V3,V4", "1"), ("id,d_7,d_8,d_9", "7"), ("id,0,1,2", "0")]
)
def test_step_headers_drop_trailing_padding(load_dataset, extract_series, header, start):
    dataset = load_dataset(f"{header}\na,1,2,3\nb,4,5,\nc,6\n")
    assert extract_series(dataset) == {
        "a": (start, [1, 2, 3]),
        "b": (start, [4, 5]),
        "c": (start, [6]),
    }


def test_year_headers_are_read_and_empty_series_reported(load_dataset, build_naive_table):
    dataset = load_dataset(
        "Country,Code,2001,2002,2003,\nPeru,PE,1,2,3,\nChad,TD,,,,\nFiji,FJ,,5,6,\n"
    )
    assert build_naive_table(dataset).values.tolist() == [
        ["Fiji", "FJ", 2004, 6],
        ["Peru", "PE", 2004, 3],
    ]
    assert [note.series for note in dataset.notes if "no value" in note.text] == [("Chad / TD",)]


def test_numbered_series_beside_dates_are_not_steps(load_dataset):
    assert load_dataset("date,S1,S2,S3\n2024-01,1,2,3\n2024-02,4,5,6\n").panel.format_labels() == [
        "S1",
        "S2",
        "S3",
    ]


def test_year_by_month_grid_is_one_series(load_dataset, extract_series):
    months = "Jan,Feb,Mar,Apr,May,Jun,Jul,Aug,Sep,Oct,Nov,Dec"
    dataset = load_dataset(f"Year,{months}\n2020,1,2,3,4,5,6,7,8,9,10,11,12\n2021,13,14\n")
    assert extract_series(dataset) == {"the series": ("2020-01-01", list(range(1, 15)))}


def test_invalid_cell_in_wide_table_is_reported(load_dataset):
    with pytest.raises(InputError, match="'b', row 3, holds 'shut'"):
        load_dataset("day,a,b\n2024-01-01,1,2\n2024-01-02,3,shut\n2024-01-03,5,6\n")


def test_output_columns_are_renamed_on_name_collision(load_dataset):
    dataset = load_dataset(build_long_table("forecast", "cutoff"))
    panel = dataset.panel
    times = {"time": panel.ends, "cutoff": panel.ends - 1}
    table = dataset.build_result_table(panel.ids, np.arange(2), {"forecast": np.ones(2)}, times)
    assert list(table) == ["forecast", "cutoff", "cutoff_", "forecast_"]
    assert table.iloc[0].tolist() == ["a", pd.Timestamp("2024-01-04"), DAYS[2], 1]


def test_stored_config_reads_new_tables(load_dataset, build_naive_table):
    training_dataset = load_dataset(
        "shop,day,sold\na,30/01/2024,1\na,31/01/2024,2\nb,31/01/2024,3\n"
    )
    stored = json.loads(json.dumps(dataclasses.asdict(training_dataset.read_config)))
    assert ReadConfig(**stored) == training_dataset.read_config
    new_dataset = load_dataset("day,sold\n01/02/2024,9\n", **stored)
    assert build_naive_table(new_dataset).values.tolist() == [[pd.Timestamp("2024-02-02"), 9]]
    with pytest.raises(InputError, match=r"model's frequency, D.*monthly"):
        load_dataset("day,sold\n2024-01-01,1\n2024-02-01,1\n2024-03-01,1\n", **stored)


def test_describe_summarizes_dataset():
    frame = build_long_table().drop(index=1).replace({6.5: 0})
    assert read_dataset(frame).describe() == {
        "columns": "id 'unique_id'; time 'ds'; target 'y'",
        "frequency": "daily (D)",
        "seasons": "7",
        "series": "2",
        "lengths": "3",
        "span": "2024-01-01 to 2024-01-03",
        "gaps": "1 missing value (16.7%); 1 absent row taken as missing",
        "zeros": "1 value (16.7%)",
        "duplicates": "none",
    }


def test_non_overlapping_series_stay_separate(load_dataset, extract_series):
    frame = build_long_table("shop", "day", "sold").assign(
        day=pd.date_range("2024-01-01", periods=6)
    )
    assert extract_series(load_dataset(frame)) == {
        "a": EXPECTED["a"],
        "b": ("2024-01-04", VALUES[3:]),
    }


def test_date_part_columns_are_not_series(load_dataset, extract_series):
    frame = pd.DataFrame({"date": DAYS, "year": 2024, "day": DAYS.day, "sold": VALUES[:3]})
    assert extract_series(load_dataset(frame)) == {"the series": EXPECTED["a"]}


def test_ids_differing_only_in_case_are_reported(load_dataset):
    notes = load_dataset(build_long_table(ids=("North", "NORTH"))).notes
    assert "Kept apart ids in 'unique_id' that look alike: 'NORTH', 'North'." in map(str, notes)


def test_single_column_is_one_series_in_row_order(load_dataset, extract_series):
    assert extract_series(load_dataset("sold\n1,5\n2,5\n3\n")) == {
        "the series": ("1", [1.5, 2.5, 3])
    }
