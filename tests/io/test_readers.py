"""Encodings, separators and report layouts, as other programs export them."""

import io
import json

import pandas as pd
import pytest
import xlsxwriter

from rnncast.data.errors import InputError

DAYS = pd.date_range("2024-01-08", periods=20)
MONTHS = pd.date_range("2022-01", periods=18, freq="MS")


@pytest.mark.parametrize(
    ("city", "encoding"),
    [
        *((city, "cp1252") for city in ("Århus", "España", "Genève", "Forlì", "Tromsø", "£")),
        *((city, "cp1250") for city in ("Łódź", "Plzeň", "Győr")),
        ("Москва", "cp1251"),
    ],
)
def test_code_page_is_detected(load_dataset, city, encoding):
    text = "id,date,y\n" + "".join(f"{city},{day:%F},{day.day}\n" for day in DAYS)
    assert load_dataset(text.encode(encoding)).panel.format_labels() == [city]


@pytest.mark.parametrize("separator", [",", ";", "\t", "|"])
def test_separator_detection_ignores_spaces_and_long_preamble(load_dataset, separator):
    rows = [f"{day:%b %d %Y} 10:00 AM{separator}{day.day}" for day in DAYS]
    text = "\n".join([*["Some words about the data"] * 25, f"taken at{separator}y", *rows])
    assert load_dataset(text).panel.values.tolist() == [*DAYS.day]


def test_single_column_with_decimal_commas_is_read(load_dataset):
    assert load_dataset("net sales\n1,5\n2,25\n3\n").panel.values.tolist() == [1.5, 2.25, 3]


@pytest.mark.parametrize("separator", ["\t", "|", " "])
def test_point_before_three_digits_requires_decimal_option(load_dataset, separator):
    text = "t y\n1 987\n2 1.201\n".replace(" ", separator)
    with pytest.raises(InputError, match=r"'1.201'.*--decimal"):
        load_dataset(text)
    assert load_dataset(text, decimal="comma").panel.values.tolist() == [987, 1201]
    assert load_dataset(text, decimal="point").panel.values.tolist() == [987, 1.201]
    assert load_dataset(text.replace("987", "0.987")).panel.values.tolist() == [0.987, 1.201]


def make_aligned_rows():
    return "".join(
        f" {time.year} {time.month:3} {50.5 + time.month:8.2f}\n"
        for time in pd.date_range("2020-01", periods=36, freq="MS")
    )


@pytest.mark.parametrize("names", ["# year month flow\n", "#year month flow\n#\n"])
def test_last_comment_line_is_header(load_dataset, extract_series, names):
    dataset = load_dataset("# River gauge, made up\n" + names + make_aligned_rows())
    assert extract_series(dataset) == {
        "the series": ("2020-01-01", [50.5 + month for month in range(1, 13)] * 3)
    }


def test_comment_with_wrong_word_count_is_not_header(load_dataset):
    text = "# River gauge data\n#  gauged water\n#  flow rate\n"
    with pytest.raises(InputError, match=r"--time 'column 1' --time 'column 2'"):
        load_dataset(text + make_aligned_rows())
    dataset = load_dataset(text + make_aligned_rows(), time=["column 1", "column 2"])
    assert dataset.panel.values.tolist() == [50.5 + month for month in range(1, 13)] * 3


def test_decimal_year_is_not_a_series(load_dataset):
    decimal = MONTHS.year + (MONTHS.month - 0.5) / 12
    columns = {"year": MONTHS.year, "month": MONTHS.month, "decimal": decimal}
    table = pd.DataFrame(columns).assign(a=decimal - 1000, b=decimal / 7)
    assert load_dataset(table).panel.format_labels() == ["a", "b"]


@pytest.mark.parametrize("template", ["{0:%b %d} - {1:%b %d, %Y}", "{0:%d %b}-{1:%d %b %Y}"])
def test_week_spanning_new_year_starts_in_earlier_year(load_dataset, extract_series, template):
    starts = pd.date_range("2024-12-02", periods=9, freq="7D")
    names = [template.format(start, start + pd.Timedelta(days=6)) for start in starts]
    table = pd.DataFrame([range(9)], ["tea"], names)
    assert extract_series(load_dataset(table.to_csv(index_label="Item"))) == {
        "tea": ("2024-12-02", [*range(9)])
    }


@pytest.mark.parametrize("cell", ["(x)", "..", ""])
def test_row_without_values_is_not_section_heading(load_dataset, cell):
    rows = [("RAW", ""), ("a", "1"), ("b", cell), ("c", "3")]
    rows += [("ADJUSTED", ""), ("a", "4"), ("b", "5"), ("c", "6")]
    lines = [",".join([label, *[value] * len(MONTHS)]) for label, value in rows]
    dataset = load_dataset(
        "\n".join([",".join(["Trade", *MONTHS.strftime("%b %Y")]), *lines]), missing="(x)"
    )
    expected = ["ADJUSTED / a", "ADJUSTED / b", "ADJUSTED / c", "RAW / a", "RAW / c"]
    assert dataset.panel.format_labels() == expected
    assert any("RAW / b" in str(note) for note in dataset.notes)


@pytest.mark.parametrize(
    "template",
    [
        "{0:%m/%d/%Y}-{1:%m/%d/%Y}",
        "{0:%d.%m.%Y}-{1:%d.%m.%Y}",
        "{0:%Y-%m-%d}_{1:%Y-%m-%d}",
        "{0:%d-%m %Y}",
        "{0:%Y%m%d}-{1:%Y%m%d}",
        "{0:%b} {0.day}-{1.day} {1.year}",
        "{0.day}-{1:%d %b %Y}",
        "{0:%b} {0.day} - {1:%b} {1.day} {1.year}",
    ],
)
def test_date_ranges_are_read_as_time_headers(load_dataset, extract_series, template):
    names = [template.format(start, start + pd.offsets.MonthEnd()) for start in MONTHS]
    table = pd.DataFrame([range(18), range(2, 20)], ["food", "gifts"], names)
    assert extract_series(load_dataset(table.to_csv(index_label="Group"))) == {
        "food": ("2022-01-01", [*range(18)]),
        "gifts": ("2022-01-01", [*range(2, 20)]),
    }


LEDGERS = {
    "text column": ("Kind,Date,Amount", "{},,", "Invoice,{:%m/%d/%Y},{}", "Total {},,999"),
    "heading column": (",Date,Amount", "{},,", ",{:%m/%d/%Y},{}", "Total for {},,999"),
    "date column": ("Date,Amount", "{}", "{:%d %b %Y},{}", "Subtotal,999"),
    "balances": ("Date,Amount", "{}\nOpening Balance,0", "{:%d %b %Y},{}", "Closing Balance,9"),
    "no totals": ("Date,Kind,Amount", "{},,", "{:%F},Sale,{}", ""),
}


@pytest.mark.parametrize("layout", LEDGERS)
def test_group_headings_become_section_ids(load_dataset, extract_series, layout):
    header, heading, row, total = LEDGERS[layout]
    lines, amounts = [header], {"4000 hinge": 80, "latch": 140}
    for name, amount in amounts.items():
        lines += [
            heading.format(name),
            *(row.format(day, amount) for day in DAYS),
            total.format(name),
        ]
    text = "\n".join(lines)
    expected = {name: ("2024-01-08", [amount] * 20) for name, amount in amounts.items()}
    assert extract_series(load_dataset(text, id="section")) == expected
    assert load_dataset(text).panel.values.tolist() == [80] * 20 + [140] * 20


@pytest.mark.parametrize("with_totals", [True, False])
def test_nested_headings_are_joined(load_dataset, with_totals):
    lines = ["Date,Amount"]
    for region in "North", "South":
        lines.append(region)
        for item in "tea", "green tea":
            lines += [item, *(f"{day:%F},5" for day in DAYS), f"Total {item},100" * with_totals]
        lines.append(f"Total {region},200" * with_totals)
    expected = ["North / green tea", "North / tea", "South / green tea", "South / tea"]
    assert load_dataset("\n".join(lines)).panel.format_labels() == expected


def test_times_without_values_are_not_headings(load_dataset, extract_series):
    values = [None, 1, 2, None, *range(14)]
    table = pd.DataFrame({"month": MONTHS.strftime("%b %Y"), "y": values})
    assert extract_series(load_dataset(table.to_csv(index=False))) == {
        "the series": ("2022-02-01", values[1:])
    }


@pytest.mark.parametrize(
    ("header", "row"),
    [("Now,Takings", "{:%d %b %Y},$9.00"), ("Day,Takings,Tips", "{:%d %b %Y},9 €,1 €")],
)
def test_stacked_tables_are_reported(load_dataset, header, row):
    hours = [f"{hour} {meridiem},$2.00" for meridiem in ("AM", "PM") for hour in range(1, 13)]
    with pytest.raises(InputError, match="several tables"):
        load_dataset("\n".join(["Now,Takings", *hours, "", header, *map(row.format, DAYS[:6])]))


@pytest.mark.parametrize("item", [[1714521600, "30"], {"t": "2024-01-01", "v": 3}, 30])
def test_series_nested_in_json_lists_are_reported(load_dataset, item):
    records = [{"metric": {"host": host}, "values": [item] * 24} for host in "ab"]
    with pytest.raises(InputError, match="'values' holds a list in each row"):
        load_dataset(json.dumps(records))


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ([4006381333931, 4006381333932, None], {"4006381333931", "4006381333932"}),
        ([2**62 + 1, 2**62 + 2, None], {str(2**62 + 1), str(2**62 + 2)}),
        ([10**20 + 1, 10**20 + 2], {str(10**20 + 1), str(10**20 + 2)}),
        ([101, "A7"], {"101", "A7"}),
        (["a\ud83d", "a\ud83e"], {"a\\ud83d", "a\\ud83e"}),
    ],
)
def test_json_ids_stay_exact_and_serialize_to_parquet(load_dataset, ids, expected, nested):
    records = [
        {
            "shop": "x",
            **({"item": {"id": item_id}} if nested else {"item.id": item_id}),
            "t": t,
            "y": t,
        }
        for item_id in ids
        for t in range(3)
    ]
    dataset = load_dataset(json.dumps(records), id=["shop", "item.id"])
    stored = pd.read_parquet(io.BytesIO(dataset.panel.ids.to_parquet()))
    assert {*stored["item.id"].dropna().astype(str)} == expected


@pytest.mark.parametrize("chart_count", [0, 1, 2])
def test_uncalculated_formulas_are_refused_after_chart_sheets(load_dataset, chart_count):
    with xlsxwriter.Workbook(content := io.BytesIO()) as workbook:
        for _ in range(chart_count):
            chart = workbook.add_chart({"type": "line"})
            chart.add_series({"values": "=data!$B$2:$B$9"})
            workbook.add_chartsheet().set_chart(chart)
        worksheet = workbook.add_worksheet("data")
        worksheet.write_column(0, 0, ["t", *range(8)])
        worksheet.write_column(0, 1, ["y", *["=1+1"] * 8])
    with pytest.raises(InputError, match="no saved value"):
        load_dataset(content.getvalue())


@pytest.mark.parametrize("json_options", [{}, {"indent": 2}, {"lines": True}])
@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("// exported\n{}", "line 1 is a comment"),
        ("\n# exported\n{}", "line 2 is a comment"),
        ("/* exported,\n   twice */\n{}", "line 1 is a comment"),
        ("{}\n// end\n", r"line \d+ is a comment"),
        ("```json\n{}\n```\n", "line 1 is a Markdown code fence"),
        ("# Sales\n\n~~~\r\n{}\r\n~~~\r\nThat is all.", "line 3 is a Markdown code fence"),
        ("\nSales, by day\n{}", "line 2 is text before the data"),
    ],
)
def test_non_json_lines_around_json_are_reported(load_dataset, json_options, template, message):
    table = pd.DataFrame({"date": DAYS.astype(str), "y": DAYS.day})
    with pytest.raises(InputError, match=message):
        load_dataset(template.format(table.to_json(orient="records", **json_options)))


def test_comment_inside_json_array_is_reported(load_dataset):
    with pytest.raises(InputError, match="line 2 is a comment"):
        load_dataset('[\n  // first\n  {"t": 1, "y": 5},\n  {"t": 2, "y": 6}\n]')


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ('Export\n{"source": "till"}\ndate,y', "{0:%F},{0.day}"),
        ("tags\tdate\ty\tmore", '{{"a":1}}\t{0:%F}\t{0.day}\t{{"b":2}}'),
    ],
)
def test_delimited_text_containing_json_is_read(load_dataset, header, row):
    dataset = load_dataset("\n".join([header, *map(row.format, DAYS)]), target="y")
    assert dataset.panel.values.tolist() == [*DAYS.day]


WIDE_TABLE_LINES = ["day,north,south,east,west", *(f"{day:%F},1,2,3,4" for day in DAYS)]


def build_workbook(lines):
    with xlsxwriter.Workbook(content := io.BytesIO(), {"strings_to_numbers": True}) as workbook:
        worksheet = workbook.add_worksheet()
        for row_index, line in enumerate(lines):
            worksheet.write_row(row_index, 0, line.split(","))
    return content.getvalue()


@pytest.mark.parametrize("gap", [[""], ["", "By region"], []])
@pytest.mark.parametrize(
    "upper_lines",
    [
        ["date,sales", *(f"{day:%F},5" for day in DAYS[:3])],
        ["month,sales", *(f"{month:%b-%Y},$5.50" for month in MONTHS[:6])],
        ["shop,date,sales", *(f"a,{day:%F},5" for day in DAYS[:4])],
        ["item,2023,2024", "tea,1,2", "wine,3,4"],
        ["month,sales", *(f"{month:%b},5" for month in MONTHS[:12])],
    ],
    ids=["daily", "monthly", "long", "wide", "labeled"],
)
def test_table_above_wider_table_is_refused(load_dataset, upper_lines, gap):
    lines, header_row = upper_lines + gap + WIDE_TABLE_LINES, len(upper_lines + gap) + 1
    text = "\n".join(lines)
    for source in text, text.replace(",", " "), build_workbook(lines):
        with pytest.raises(InputError, match=f"several tables.*--header {header_row}"):
            load_dataset(source)
        assert load_dataset(source, header=header_row).panel.lengths.tolist() == [20] * 4


@pytest.mark.parametrize(
    "preamble",
    [
        ["Station,Hill", "Latitude,52.3", "Longitude,4.1", "Elevation,12", "Start,2024-01-08"],
        ["latitude,longitude,elevation", "52.5,13.4,38"],
        [f"Sensor {letter}:,1.5" for letter in "abcdefghijkl"],
        ["Report for 2024", "Printed 2024-02-01", "Copyright 2024"],
    ],
)
def test_metadata_above_wider_table_is_skipped(load_dataset, preamble):
    dataset = load_dataset("\n".join([*preamble, "", *WIDE_TABLE_LINES]))
    assert dataset.panel.lengths.tolist() == [20] * 4
