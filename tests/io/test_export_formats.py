"""Table formats exported by other programs and by statistics offices."""

import bz2
import calendar
import io
import locale
import pickle
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest

import rnncast
from rnncast.data.errors import InputError
from rnncast.io.dataset import read_dataset
from rnncast.io.table import make_arrow_reader

pytestmark = pytest.mark.filterwarnings("error")
MONTHS = pd.date_range("2019-03", periods=40, freq="MS")
VALUES = np.random.default_rng(0).uniform(10, 99, 40).round(1)
MONTHLY = {"the series": ("2019-03-01", VALUES.tolist())}
SHOPS = pd.DataFrame({"shop": ["007", "b"] * 20, "date": MONTHS[:20].repeat(2), "units": VALUES})


@pytest.mark.parametrize("clock_format", ["%H:%M", "%I:%M %p"])
@pytest.mark.parametrize("length", ["14min", "15min"])
def test_interval_start_is_part_of_time(load_dataset, extract_series, clock_format, length):
    starts = pd.date_range("2024-03-04", periods=200, freq="15min")
    columns = {
        "from": starts.strftime(clock_format),
        "to": (starts + pd.Timedelta(length)).strftime(clock_format),
    }
    table = pd.DataFrame({"date": starts.date, **columns, "used": np.arange(200) / 8})
    dataset = load_dataset(table.to_csv(index=False))
    assert extract_series(dataset) == {"the series": ("2024-03-04", table.used.tolist())}
    assert dataset.read_config.freq == "15min"


HOURS = pd.date_range("2024", periods=96, freq="h")
ENDS = HOURS.shift(1)


@pytest.mark.parametrize(
    "columns",
    [
        {"date": HOURS.date, "hh": HOURS.hour},
        {"date": HOURS.date, "to": ENDS.strftime("%H:%M"), "at": HOURS.strftime("%H:%M")},
        {"end": ENDS, "start": HOURS},
        {"start day": HOURS.date, "start": HOURS.time, "end day": ENDS.date, "end": ENDS.time},
        {"YEAR": HOURS.year, "MO": HOURS.month, "DY": HOURS.day, "HR": HOURS.hour},
    ],
    ids=" ".join,
)
def test_separate_hour_columns_give_one_series(load_dataset, extract_series, columns):
    text = pd.DataFrame(columns).assign(used=np.arange(96) / 8).to_csv(index=False)
    assert extract_series(load_dataset(text)) == {
        "the series": ("2024-01-01", [*np.arange(96) / 8])
    }


def test_times_of_day_are_not_inferred_as_ids(load_dataset):
    table = pd.DataFrame({"date": HOURS.date, "at": HOURS.strftime("%H:%M"), "used": 0.5})
    with pytest.raises(InputError, match="--time 'date' --time 'at'"):
        load_dataset(table, time="date")
    assert load_dataset(table, time="date", duplicates="sum").panel.values.tolist() == [12] * 4


def test_opening_hours_are_not_part_of_time(load_dataset):
    days = pd.date_range("2024", periods=40)
    table = pd.DataFrame(
        {"date": days.date, "opens": np.where(days.day_of_week < 5, "08:00", "10:00")}
    )
    assert load_dataset(
        table.assign(shuts="20:00", units=VALUES).to_csv(index=False)
    ).long_form_config.time == ("date",)


@pytest.mark.parametrize(
    "names",
    [
        ("yyyy", "mm"),
        ("YEAR_ID", "MONTH_ID"),
        ("yyyy", "month"),
        ("Year", "MO"),
        ("jaar", "maand"),
        ("order_year", "order_month"),
    ],
)
def test_alternative_year_and_month_names_give_one_series(
    load_dataset, extract_series, build_naive_table, names
):
    table = pd.DataFrame(dict(zip(names, (MONTHS.year, MONTHS.month)))).assign(sold=VALUES)
    dataset = load_dataset(table.to_csv(index=False))
    assert extract_series(dataset) == MONTHLY
    assert build_naive_table(dataset).iloc[0, :2].tolist() == [2022, 7]
    assert (
        extract_series(read_dataset(table[-3:], dataset.read_config))["the series"][0]
        == "2022-04-01"
    )


def test_ambiguous_month_numbers_beside_years_raise_error(load_dataset, extract_series):
    text = pd.DataFrame({"an": MONTHS.year, "luna": MONTHS.month, "sold": VALUES}).to_csv(
        index=False
    )
    with pytest.raises(InputError, match="say --time 'an' --time 'luna'"):
        load_dataset(text)
    assert extract_series(load_dataset(text, time=["an", "luna"])) == MONTHLY
    assert len(load_dataset(text, id="luna").panel) == 12


def test_unnamed_year_column_is_not_row_index(load_dataset, extract_series):
    grid = pd.DataFrame(np.arange(60).reshape(5, 12), range(2015, 2020), calendar.month_abbr[1:])
    assert extract_series(load_dataset(grid.to_csv())) == {
        "the series": ("2015-01-01", list(range(60)))
    }


def test_years_may_be_numbered_from_one(load_dataset, build_naive_table):
    times = [f"{n // 12 + 1}-{n % 12 + 1:02}" for n in range(40)]
    dataset = load_dataset(pd.DataFrame({"Month": times, "sold": VALUES}).to_csv(index=False))
    assert (dataset.panel.seasons, build_naive_table(dataset).Month[0]) == ((12,), "4-05")


def test_time_format_without_year_is_refused(load_dataset):
    table = pd.DataFrame({"day": pd.date_range("2023", periods=40).strftime("%d.%m."), "y": VALUES})
    with pytest.raises(InputError, match="has no year"):
        load_dataset(table, time="day", time_format="%d.%m.")
    dataset = load_dataset(table.assign(year=2023), time=["year", "day"], time_format="%Y %d.%m.")
    assert dataset.describe()["span"] == "2023-01-01 to 2023-02-09"


def test_status_flag_is_stripped_from_number(load_dataset, extract_series):
    dataset = load_dataset(
        pd.DataFrame({"month": MONTHS, "sun": [f"{value}#" for value in VALUES]}).to_csv(
            index=False
        )
    )
    assert extract_series(dataset) == MONTHLY
    assert any("flags" in note.text for note in dataset.notes)


def test_space_aligned_table_below_free_text_is_read(load_dataset, extract_series):
    rows = [f"  {time.year} {time.month:3} {value:6}" for time, value in zip(MONTHS, VALUES)]
    title = ["Hill weather station", "Three dashes mean that there is no reading."]
    text = "\n".join([*title, "  yyyy  mm   rain", "  mm", "  2019 2 ---", *rows]) + " Provisional"
    assert extract_series(load_dataset(text)) == MONTHLY


def test_clustered_transactions_are_resampled_and_partial_periods_dropped(load_dataset):
    days = pd.to_datetime(["2024-01-24", "2024-01-27", "2024-02-20", "2024-03-28", "2024-04-08"])
    minutes = pd.to_timedelta(np.random.default_rng(0).uniform(480, 1100, 40).round(), "min")
    orders = pd.DataFrame({"at": days.repeat(8) + minutes, "paid": 1.5})
    with pytest.raises(InputError, match="--freq D --duplicates sum --gaps zero"):
        load_dataset(orders)
    assert (
        load_dataset(orders, freq="MS", duplicates="sum").describe()["span"]
        == "2024-02-01 to 2024-03-01"
    )
    with pytest.raises(InputError, match="no whole period"):
        load_dataset(orders, freq="QS", duplicates="sum")


@pytest.mark.parametrize("json_options", [{}, {"indent": 2, "date_format": "iso"}, {"lines": True}])
def test_json_records_and_json_lines_are_read(load_dataset, extract_series, json_options):
    text = SHOPS.to_json(orient="records", **{"date_format": "iso"} | json_options)
    assert extract_series(load_dataset(text)) == extract_series(load_dataset(SHOPS))
    assert extract_series(load_dataset(text.encode("utf-16"))) == extract_series(
        load_dataset(SHOPS)
    )


def build_zip_archive():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("sales.csv", SHOPS.to_csv())
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('<?xml version="1.0"?><rows/>', "XML or HTML"),
        (SHOPS.to_html(), "XML or HTML"),
        (b"%PDF-1.7\n", "PDF"),
        (pickle.dumps(SHOPS), "pickle"),
        (bz2.compress(SHOPS.to_csv().encode()), "bzip2"),
        (build_zip_archive(), "a zip archive"),
        (SHOPS.to_json(date_format="iso"), "not a table of records"),
        ('{"y": 1}\n{"y": }\n', "not valid JSON.*line 2"),
    ],
    ids=range(8),
)
def test_unsupported_formats_are_reported(load_dataset, content, message):
    with pytest.raises(InputError, match=message):
        load_dataset(content)


def test_arrow_reader_holds_no_python_reference():
    """Arrow could otherwise free the Python object during interpreter shutdown."""
    data = bytes(range(200))
    references, reader = sys.getrefcount(data), make_arrow_reader(data)
    assert sys.getrefcount(data) == references
    assert reader.read() == data


def test_column_names_in_angle_brackets_are_not_xml(load_dataset, extract_series):
    text = pd.DataFrame({"<DATE>": MONTHS, "<CLOSE>": VALUES}).to_csv(index=False, sep="\t")
    assert extract_series(load_dataset(text)) == MONTHLY


@pytest.mark.parametrize(
    ("source", "option"),
    [(SHOPS, {"header": 2}), (SHOPS, {"encoding": "cp1252"}), (SHOPS.to_csv(), {"sheet": "a"})],
    ids=range(3),
)
def test_option_for_another_format_is_refused(load_dataset, source, option):
    with pytest.raises(InputError, match="has no effect"):
        load_dataset(source, **option)


@pytest.mark.parametrize("name", ["shop name", "_id"])
def test_partition_columns_may_have_any_name(tmp_path, name):
    for shop, rows in SHOPS.groupby("shop"):
        (directory := tmp_path / f"{name.replace(' ', '%20')}={shop}").mkdir()
        rows.drop(columns="shop").to_parquet(directory / "part.parquet", index=False)
    assert read_dataset(tmp_path).panel.ids.to_dict("list") == {name: ["007", "b"]}


def test_english_month_names_are_parsed_in_any_locale():
    tables = [
        (pd.DataFrame({"month": MONTHS.strftime("%B %Y")}), {}),
        (pd.DataFrame({"month": MONTHS.strftime("%Y+%b")}), {"time_format": "%Y+%b"}),
        (pd.DataFrame({"year": MONTHS.year, "month": MONTHS.strftime("%b")}), {}),
    ]
    original_locale = locale.setlocale(locale.LC_TIME)
    try:
        locale.setlocale(locale.LC_TIME, "de_DE.UTF-8")
    except locale.Error:
        pytest.skip("no German locale is installed")
    try:
        forecasts = [
            rnncast.forecast(table.assign(y=VALUES), 4, model="snaive", **options)
            for table, options in tables
        ]
    finally:
        locale.setlocale(locale.LC_TIME, original_locale)
    assert [forecast.month[3] for forecast in forecasts] == [pd.Timestamp("2022-10")] * 2 + ["Oct"]


def build_sectioned_csv(factor_by_heading):
    lines = [",".join(["", *MONTHS.strftime("%b %Y")])]
    for heading, factor in factor_by_heading.items():
        lines += [
            heading + "," * 40,
            *(",".join([label, *map(str, VALUES * factor)]) for label in "ab"),
        ]
    return "\n".join(lines)


def test_sections_under_headings_are_separate_series(load_dataset, extract_series):
    default_dataset = load_dataset(build_sectioned_csv({"Raw": 1, "Adjusted": 2}))
    for dataset in (
        default_dataset,
        load_dataset(build_sectioned_csv({"Raw": 1, "Adjusted": 2}), duplicates="sum"),
    ):
        series = extract_series(dataset)
        assert list(series) == ["Adjusted / a", "Adjusted / b", "Raw / a", "Raw / b"]
        assert series["Raw / b"] == MONTHLY["the series"]


def test_summing_is_not_advised_for_repeated_table(load_dataset):
    table = pd.DataFrame({"month": MONTHS, "y": VALUES})
    with pytest.raises(InputError, match="start again in row 43") as refusal:
        load_dataset(table.to_csv(index=False) * 2)
    assert "--duplicates sum" not in str(refusal.value)


def test_stacked_tables_are_reported(load_dataset):
    parts = [
        "Users,Events\n410,5200",
        "# March\nNth day,new,old\n" + "0001,9,4\n" * 30,
        "Site,Events\nweb,52",
    ]
    with pytest.raises(InputError, match="several tables"):
        load_dataset("\n\n".join(parts))
    with pytest.raises(InputError, match="several tables"):
        load_dataset("\nAdjusted\n".join([SHOPS.iloc[::2, 1:].to_csv(index=False)] * 2))


def test_yearly_totals_among_month_columns_are_dropped(load_dataset, extract_series):
    table = pd.DataFrame([VALUES], ["the series"], MONTHS.strftime("%b-%y"))
    for index, year in (22, 2020), (10, 2019), (0, 2018):
        table.insert(index, f"FY{year}", 999)
    dataset = load_dataset(table.to_csv(index_label="line"))
    assert extract_series(dataset) == MONTHLY
    assert "Columns not used: 'FY2018', 'FY2019', 'FY2020'." in map(str, dataset.notes)


@pytest.mark.parametrize("aggregation", ["sum", "mean", "max", "min", "last"])
def test_duplicates_are_aggregated_like_pandas_resample(load_dataset, aggregation):
    days = pd.date_range("2024-01-01", "2024-04-30")
    table = pd.DataFrame({"day": days, "y": np.random.default_rng(0).normal(size=len(days))})
    panel = load_dataset(
        table.sample(frac=1, random_state=0), freq="MS", duplicates=aggregation
    ).panel
    np.testing.assert_allclose(panel.values, table.resample("MS", on="day").y.agg(aggregation))


def test_duplicates_last_keeps_last_row(load_dataset):
    panel = load_dataset("t,y,price\n1,5,2\n2,6,2\n1,4,3\n", duplicates="last", past="price").panel
    assert (panel.values.tolist(), panel.past.price.tolist()) == ([4, 6], [3, 2])


@pytest.mark.parametrize(
    "options", [{"layout": "single", "id": "shop"}, {"layout": "rows", "target": "units"}]
)
def test_role_unused_by_layout_is_refused(load_dataset, options):
    with pytest.raises(InputError, match="has no effect with --layout"):
        load_dataset(SHOPS, **options)
