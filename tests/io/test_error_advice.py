"""Real-world table formats are read correctly, directly or with the options an error suggests."""

import re
import shlex
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
import pandas as pd
import pytest

from rnncast.cli.commands import inspect
from rnncast.data.errors import InputError
from rnncast.io.dataset import read_dataset
from rnncast.io.read_config import ReadConfig

pytestmark = pytest.mark.filterwarnings("error")

MONTHS = list(pd.date_range("2020", periods=12, freq="MS").strftime("%b"))
ADVICE_PATTERN = r"""(--[a-z-]+) ('[^']*'|"[^"]*"|[\w/-]+)"""
NON_VALUE_WORDS = {"for", "or", "and", "reads"}


@dataclass
class Case:
    text: str
    values: list  # of all series, in the order of their ids
    next_time: str  # the first forecast's time columns, joined by commas
    season: float | None = None
    error_count: int = 0  # errors whose advice is needed before the table is read
    options: dict = field(default_factory=dict)


def generate_values(count):
    return np.random.default_rng(count).uniform(10, 99, count).round(1)


def format_csv(**columns):
    return pd.DataFrame(columns).to_csv(index=False)


def make_series_case(times, next_time, season=None, name="when", **keywords):
    values = generate_values(len(times))
    return Case(
        format_csv(**{name: list(times)}, sold=values), values, next_time, season, **keywords
    )


def make_time_parts_case(names, pairs, next_time, season):
    table = pd.DataFrame(list(pairs), columns=names)
    values = generate_values(len(table))
    return Case(table.assign(sold=values).to_csv(index=False), values, next_time, season)


def make_year_grid_case(
    row_labels, column_labels, next_time, season, transpose=False, missing_marker=None
):
    values = generate_values(len(row_labels) * len(column_labels))
    table = pd.DataFrame(
        values.reshape(len(row_labels), -1), list(row_labels), column_labels
    ).astype(object)
    if missing_marker:
        table.iloc[-1, 2:], values = missing_marker, values[: 2 - len(column_labels)]
    table["Annual avg"] = 50.5
    text = table.T.to_csv(index_label="Month") if transpose else table.to_csv(index_label="Year")
    return Case(text, values, next_time, season)


def make_dates(count, freq, start="2023-01-01", **keywords):
    return pd.date_range(start, periods=count, freq=freq, **keywords)


def make_retail_period_ends(week_counts):
    return pd.Timestamp("2018-02-03") + pd.to_timedelta(np.cumsum(week_counts) * 7, "D")


def make_opening_hours(get_hours):
    return [
        time
        for time in make_dates(24 * 28, "h", "2024-01-01")
        if time.hour in get_hours(time.weekday())
    ]


def make_time_header_case(headers, next_time):
    values = generate_values(2 * len(headers))
    table = pd.DataFrame(values.reshape(2, -1), ["a", "b"], headers)
    return Case(table.to_csv(index_label="town"), values, next_time)


def make_orders_case():
    rng = np.random.default_rng(0)
    days = make_dates(364, "D", "2023-01-02")[[0, *rng.integers(364, size=250), -1]]
    table = pd.DataFrame({"day": days, "paid": generate_values(252)})
    for name in ("client", "item"):
        table[name] = [f"{name} {n}" for n in rng.integers(40, size=252)]
    weekly = table.resample("W", on="day").paid.sum()
    return Case(table.to_csv(index=False), weekly, "2024-01-07", error_count=1)


def make_two_header_case(first_row, second_row, third_row=""):
    values, days = generate_values(40), make_dates(10, "D")
    rows = pd.DataFrame(values.reshape(4, -1).T, days).to_csv(header=False)
    return Case(f"{first_row}\n{second_row}\n{third_row}{rows}", values, "2023-01-11")


YEARS, HOURS, DAYS = range(2021, 2024), make_dates(60, "h"), make_dates(100, "D")
DST_END_HOURS = make_dates(72, "h", "2023-10-28", tz="Europe/Berlin")
MIDNIGHTS = make_dates(60, "D", "2023-03-01", tz="America/New_York").tz_convert("UTC")
MIXED_FREQUENCIES = [*map(str, YEARS), *(f"{year} Q{q}" for year, q in product(YEARS, range(1, 5)))]
MIXED_FREQUENCIES += [f"{year} {month.upper()}" for year, month in product(YEARS, MONTHS)]
GERMAN_MONTHS = [
    "Jan",
    "Feb",
    "Mrz",
    "Apr",
    "Mai",
    "Juni",
    "Juli",
    "Aug",
    "Sep",
    "Okt",
    "Nov",
    "Dez",
]
FRENCH_MONTHS = "janv. févr. mars avr. mai juin juil. août sept. oct. nov. déc."
WIDE = pd.DataFrame(generate_values(180).reshape(9, -1).T).add_prefix("m")
PIVOT = pd.DataFrame(product(YEARS, MONTHS), columns=["Year", "Month"]).assign(
    y=generate_values(36)
)

CASES = {
    "months across": make_year_grid_case(YEARS, MONTHS, "2024,Jan", 12),
    "months down": make_year_grid_case(YEARS, MONTHS, "2024,Jan", 12, transpose=True),
    "month numbers across": make_year_grid_case(YEARS, range(1, 13), "2024,Jan", 12),
    "month numbers down": make_year_grid_case(YEARS, range(1, 13), "2024,Jan", 12, transpose=True),
    "foreign months across": make_year_grid_case(YEARS, GERMAN_MONTHS, "2024,Jan", 12),
    "quarters across": make_year_grid_case(YEARS, ["Q1", "Q2", "Q3", "Q4"], "2024,Q1", 4),
    "fiscal months across": make_year_grid_case(
        ["2021-22", "2022-23"], MONTHS[6:] + MONTHS[:6], "2023-24,1", 12
    ),
    "asterisks as missing": make_year_grid_case(
        YEARS, MONTHS, "2023,Mar", 12, missing_marker="***"
    ),
    "13 periods": make_time_parts_case(
        ["year", "period"], product(YEARS, range(1, 14)), "2024,1", 13
    ),
    "prefixed periods": make_time_parts_case(
        ["Fiscal Year", "Period"], product(["FY22", "FY23"], ["P01", "P02", "P03"]), "FY24,P01", 3
    ),
    "53 weeks each year": make_time_parts_case(
        ["year", "week"], product(YEARS, range(1, 54)), "2024,1", 53
    ),
    "53 weeks in one": make_time_parts_case(
        ["year", "week no"],
        [(year, w) for year in YEARS for w in range(1, 54 if year == 2022 else 53)],
        "2024,1",
        52,
    ),
    "periods in one column": make_series_case(
        [f"{year}-P{p:02}" for year, p in product(YEARS, range(1, 14))], "2024-P01", 13
    ),
    "fiscal years": make_series_case(
        [f"{year}-{year - 1999:02}" for year in range(2000, 2012)], "2012-13", 1
    ),
    "long fiscal years": make_series_case(
        [f"{year}/{year + 1}" for year in range(1995, 2012)], "2012/2013", 1
    ),
    "fiscal quarters": make_series_case(
        [f"Q{q} FY{year}" for year in (22, 23) for q in "1234"], "Q1 FY24", 4
    ),
    "K quarters": make_series_case(
        [f"{year}K{q}" for year, q in product(YEARS, "1234")], "2024-01-01", 4
    ),
    "foreign quarters": make_series_case(
        [f"{q}. Quartal {year}" for year, q in product(YEARS, "1234")], "2024-01-01"
    ),
    "Roman quarters": make_series_case(
        [f"{year}-{q}" for year in YEARS for q in ("I", "II", "III", "IV")], "2024-01-01"
    ),
    "ordinal quarters": make_series_case(
        [f"{q} quarter {year}" for year in YEARS for q in ("1st", "2nd", "3rd", "4th")],
        "2024-01-01",
    ),
    "status column": Case(
        format_csv(day=DAYS[:6], sold=range(6), status=["final"] * 4 + ["draft"] * 2),
        [*range(6)],
        "2023-01-07",
    ),
    "foreign weeks": make_series_case(
        make_dates(70, "W-MON", "2020-01-06").strftime("%GV%V"), "2021-05-10"
    ),
    "weeks from 0": make_series_case(
        make_dates(70, "W-MON").strftime("%Y+%W"), "2024-05-06", options={"time_format": "%Y+%W"}
    ),
    "two formats": make_series_case(
        [*DAYS[:50].astype(str), *DAYS[50:].strftime("%d/%m/%Y")], "2023-04-11", error_count=1
    ),
    "two header formats": replace(
        make_time_header_case(
            [*DAYS[:50].astype(str), *DAYS[50:].strftime("%m/%d/%Y")], "2023-04-11"
        ),
        error_count=1,
    ),
    "quarters by month name": make_series_case(
        make_dates(8, "QS-MAR").strftime("%B quarter %Y"), "2025-03-01", 4
    ),
    "year dash week": make_series_case(
        make_dates(70, "W-MON", "2020-01-06").strftime("%G-%V"), "2021-05-10"
    ),
    "German": make_series_case(
        [f"{m} {year}" for year, m in product(YEARS, GERMAN_MONTHS)], "2024-01-01", 12
    ),
    "French": make_series_case(
        [f"15 {m} {year}" for year, m in product(YEARS, FRENCH_MONTHS.split())], "2024-01-15"
    ),
    "Unix seconds": make_series_case(
        make_dates(24, "MS").as_unit("s").asi8, "1735689600", 12, "timestamp"
    ),
    "Unix milliseconds": make_series_case(
        HOURS.as_unit("ms").asi8, "1672747200000", 24, "created_at"
    ),
    "intervals": make_series_case(
        [f"{t:%d.%m.%Y %H:%M} - {t + HOURS.freq:%d.%m.%Y %H:%M}" for t in HOURS],
        "2023-01-03 12:00:00",
    ),
    "4-4-5": make_series_case(make_retail_period_ends([4, 4, 5] * 9), "2020-05-30", 12),
    "4-5-4 with a 53rd week": make_series_case(
        make_retail_period_ends([4, 5, 4] * 4 + [4, 5, 5, 4, 5, 4]), "2019-09-07", 12
    ),
    "short Saturday": make_series_case(
        make_opening_hours(lambda day: range(9, [18, 13, 0][max(day - 4, 0)])),
        "2024-01-29 09:00:00",
        49,
    ),
    "lunch break": make_series_case(
        make_opening_hours(lambda day: [8, 9, 10, 14, 15]), "2024-01-29 08:00:00", 5
    ),
    "end of DST": make_series_case(
        DST_END_HOURS.tz_localize(None), "2023-10-30 23:00:00+01:00", 24, error_count=1
    ),
    "midnights in UTC": make_series_case(MIDNIGHTS, "2023-04-30 00:00:00-04:00", 7, error_count=1),
    "naive UTC midnights": make_series_case(
        MIDNIGHTS.tz_localize(None), "2023-04-30 00:00:00-04:00", error_count=1
    ),
    "irregular day of month": make_series_case(
        make_dates(24, "MS") + pd.to_timedelta(np.arange(24) * 7 % 4, "D"),
        "2025-01-31",
        error_count=1,
    ),
    "custom format": make_series_case(
        DAYS.strftime("%Y_%j"), "2023-04-11", options={"time_format": "%Y_%j"}
    ),
    "mixed frequencies": Case(
        format_csv(Period=MIXED_FREQUENCIES, v=generate_values(51)),
        generate_values(51)[15:],
        "2024-01-01",
        error_count=1,
    ),
    "mixed date headers": make_time_header_case(
        [f"{d:%m-%d-%Y}" if d.day < 13 else f"{d.month}/{d.day}/{d:%y}" for d in DAYS], "2023-04-11"
    ),
    "fiscal headers": make_time_header_case(["2019/20", "2020/21", "2021/22"], "2022/23"),
    "no time column": Case(WIDE.to_csv(index=False), generate_values(180), "21", error_count=1),
    "remarks": Case(
        format_csv(day=DAYS[:2], a=[1, 2], b=[3, 4], note="ok"), [1, 2, 3, 4], "2023-01-03"
    ),
    "flags": Case(
        "unit,geo\t2021 \t2022 \t2023 \nPC,AA\t1.5 \t: c\t6.1 bp\nPC,BB\t2* \t3 (e)\t<1\n",
        [1.5, np.nan, 6.1, 2, 3, 0.5],
        "2024",
    ),
    "text missing marker": Case(
        format_csv(t=[1, 2, 3], y=[1, "shut", 3]), [1, np.nan, 3], "4", error_count=1
    ),
    "numeric missing marker": Case(
        format_csv(t=[1, 2, 3], y=[1, -999.0, 3]), [1, np.nan, 3], "4", options={"missing": -999}
    ),
    "an annual row": Case(
        "year,period,y\n2022,M11,1\n2022,M12,2\n2022,M13,9\n2023,M01,3\n",
        [1, 2, 3],
        "2023,Feb",
        error_count=1,
    ),
    "headers below": make_two_header_case(
        "Price,Close,Close,Open,Open", "Ticker,Y,Z,Y,Z", "Date,,,,\n"
    ),
    "headers above": make_two_header_case(",North,,South,", "day,tea,wine,tea,wine"),
    "pivot table labels": Case(
        PIVOT.assign(Year=PIVOT.Year.astype(str).mask(PIVOT.Month != "Jan")).to_csv(index=False),
        generate_values(36),
        "2024,Jan",
    ),
    "orders": make_orders_case(),
    "a partial month": Case(
        format_csv(day=DAYS, sold=1),
        [31, 28, 31],
        "2023-04-01",
        options={"freq": "MS", "duplicates": "sum"},
    ),
    "a sales log": Case(
        format_csv(t=[1, 2, 6, 9], y=[3, 1, 2, 1]), [3, 1, 0, 0, 0, 2, 0, 0, 1], "10", error_count=1
    ),
}


def parse_advised_options(message):
    """Return the options that `message` suggests: the first value per option, and all formats."""
    pairs = [pair for pair in re.findall(ADVICE_PATTERN, message) if pair[1] not in NON_VALUE_WORDS]
    selected_pairs = [
        pair for pair in pairs if pair[1] == dict(pairs[::-1])[pair[0]] or "%" in pair[1]
    ]
    arguments = shlex.split(" ".join(map(" ".join, selected_pairs)))
    assert arguments, f"no option is suggested in: {message}"
    options = inspect.make_context("inspect", ["data", *arguments]).params
    return {name: value for name, value in options.items() if value and name != "data"}


@pytest.mark.parametrize("name", CASES)
def test_advised_options_read_expected_series(load_dataset, build_naive_table, tmp_path, name):
    case, options = CASES[name], dict(CASES[name].options)
    for _ in range(case.error_count):
        with pytest.raises(InputError) as refusal:
            load_dataset(case.text, **options)
        options |= parse_advised_options(str(refusal.value))
    initial_dataset = load_dataset(case.text, **options)
    # A saved model must read the same table in the same way.
    for dataset in (
        initial_dataset,
        read_dataset(tmp_path / "data.csv", initial_dataset.read_config),
    ):
        np.testing.assert_allclose(dataset.panel.values, case.values)
        times = build_naive_table(dataset)[[column.name for column in dataset.time_columns]]
        assert ",".join(times.astype(str).iloc[0]) == case.next_time
        assert case.season in (None, dataset.panel.seasons[0])


@pytest.mark.parametrize("seed", range(5))
def test_duplicates_option_is_not_advised_for_distinct_periods(load_dataset, seed):
    ends = make_retail_period_ends(
        np.random.default_rng(seed).choice([4, 4.15, 4.3], 60)
    ).normalize()
    assert ends.to_period("M").has_duplicates
    with pytest.raises(InputError, match="not regular") as refusal:
        load_dataset(make_series_case(ends, "").text)
    assert "--duplicates" not in str(refusal.value)


def test_time_headers_in_another_format_raise_error(load_dataset):
    with pytest.raises(InputError, match=r"'2023#006', .* may be times too"):
        load_dataset(
            make_time_header_case([*DAYS[:5].astype(str), *DAYS[5:20].strftime("%Y#%j")], "").text
        )


def test_measurements_are_not_inferred_as_time(load_dataset):
    megawatts = np.random.default_rng(0).normal(5000, 10, 300).round()
    with pytest.raises(InputError, match="No column holds dates or steps"):
        load_dataset(format_csv(planned=megawatts, load=generate_values(300)))
    with pytest.raises(InputError, match=r"'at', row 2.*--time-format"):
        load_dataset(
            format_csv(at=DAYS.strftime("%Y day %j"), n=range(100), load=generate_values(100))
        )


@pytest.mark.parametrize("freq", ["D", "MS"])
def test_mistyped_year_is_reported_before_zero_filling(load_dataset, freq):
    times = [*make_dates(48, freq), pd.Timestamp("2032-03-01")]
    with pytest.raises(InputError, match=r"2032-03-01 \(row 50\)"):
        load_dataset(format_csv(ds=times, y=1), gaps="zero")


def test_invalid_option_values_raise_error():
    for options in ({"timezone": "Atlantis"}, {"layout": "round"}):
        with pytest.raises(InputError, match="must be"):
            ReadConfig(**options)
