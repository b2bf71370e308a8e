"""Reading of delimited text, Parquet, workbooks and .tsf files, and their error messages."""

import gzip
import io
import sys
from datetime import date

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rnncast.data.errors import InputError
from rnncast.io import limits
from rnncast.io.dataset import read_dataset

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = """shop,date,sales
Café,2024-01-01,1.5
Café,2024-01-02,2.5
Café,2024-01-03,3
Crème,2024-01-02,4.5
Crème,2024-01-03,5
"""
EXPECTED = {"Café": ("2024-01-01", [1.5, 2.5, 3]), "Crème": ("2024-01-02", [4.5, 5])}
VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "padded": CLEAN.replace(",", " , "),
    "quoted": '"' + CLEAN.strip().replace(",", '", "').replace("\n", '"\n"') + '"',
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")},
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Sales, by shop\n\n" + CLEAN,
    "padded title": "Sales,,\n,,\n" + CLEAN,
    "preamble": "Source:,Tills\nPrinted:,2024-02-01\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "empty columns": "".join(f",{line.replace(',', ',,')},\n" for line in CLEAN.splitlines()),
    "header case": CLEAN.replace("shop,date,sales", " SHOP ,Date  ,SALES"),
    "footer": CLEAN + "Total,,16.5\n\nSource: tills\n",
    "units": CLEAN.replace("sales\n", "sales\nname,day,EUR\n"),
    "two headers": CLEAN.replace("Crème,2024-01-02", "shop,date,sales\nCrème,2024-01-02"),
    "row numbers": "".join(
        f"{n - 1 if n else ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_text_variants_equal_clean_csv(load_dataset, extract_series, variant):
    assert extract_series(load_dataset(VARIANTS[variant])) == EXPECTED
    assert (
        extract_series(load_dataset(VARIANTS[variant], id="shop", time="date", target="sales"))
        == EXPECTED
    )


def test_headerless_file_keeps_first_row(load_dataset, extract_series):
    assert extract_series(load_dataset("2024-01-01,5\n2024-01-02,6\n")) == {
        "the series": ("2024-01-01", [5, 6])
    }


def test_encoding_option_is_applied(load_dataset):
    data = "id,t,y\nΨλήξη,1,1\n".encode("cp1253")
    assert load_dataset(data, encoding="cp1253").panel.format_labels() == ["Ψλήξη"]
    with pytest.raises(InputError, match="--encoding"):
        load_dataset(data, encoding="utf-8")


def test_standard_input_is_read(monkeypatch, extract_series):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert extract_series(read_dataset("-")) == EXPECTED


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "12", "1,000,000"], [1234.5, 12, 1e6]),
        (["1.234,5", "12", "0,25"], [1234.5, 12, 0.25]),
        (["1 234,5", "1\xa0000", "2'000"], [1234.5, 1000, 2000]),
        (["$1,200.50", "-$3", "($4.00)"], [1200.5, -3, -4]),
        (["12,5 €", "EUR 3", "\u22124 €"], [12.5, 3, -4]),
        (["12.5%", "3 %", "1e-9"], [12.5, 3, 1e-9]),
        (["1", "NA", "-", "?", "", "n/a", "2"], [1, None, None, None, None, None, 2]),
    ],
)
def test_number_formats_are_parsed(load_dataset, extract_series, cells, expected):
    text = "t;y\n" + "".join(f"{step};{cell}\n" for step, cell in enumerate(cells))
    assert extract_series(load_dataset(text)) == {"the series": ("0", expected)}


def test_ambiguous_decimal_mark_raises_error(load_dataset):
    text = "t;y\n1;987\n2;1.234\n"
    with pytest.raises(InputError, match=r"'y', row 3, holds '1.234'.*--decimal"):
        load_dataset(text)
    assert load_dataset(text, decimal="comma").panel.values.tolist() == [987, 1234]
    assert load_dataset(text, decimal="point").panel.values.tolist() == [987, 1.234]
    english_dataset = load_dataset('t,y\n1,987\n2,"1,234"\n')
    assert english_dataset.panel.values.tolist() == [987, 1234]
    assert "Read numbers such as '1,234' as 1234." in map(str, english_dataset.notes)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("2.5", "closed"), "'sales', row 3, holds 'closed'"),
        (
            "Title\n\n" + CLEAN.replace("2.5", "inf"),
            "'sales', row 5, holds 'inf', which is infinite",
        ),
        (CLEAN.replace("2.5", "2,500"), "Row 3 has 4 cells"),
        (CLEAN.replace("Café,2024-01-02", "Café,2024-13-45"), "row 3, holds '2024-13-45'"),
        (CLEAN + "Crème,2024-01-32,1\n", "row 7, holds '2024-01-32'"),
        (CLEAN + "Crème,,1\n", "'date', row 7, is empty"),
        (CLEAN + ",2024-01-04,1\n", "row 7, is empty, so the row has no id"),
        ("ds,y,y\n1,2,3\n", "Two columns are named 'y'"),
        ("ds,y\n1,\n2,NA\n", "has no value"),
        ("", "empty"),
        ("ds,y\n", "no rows"),
        (b"PAR1 and no more", "as Parquet"),
        (b"PK\x03\x04 and no more", "not a workbook"),
        (gzip.compress(CLEAN.encode())[:-20], "Could not read"),
        (bytes(range(256)) * 4, "not CSV"),
    ],
)
def test_invalid_file_error_names_cause(load_dataset, content, message):
    with pytest.raises(InputError, match=message):
        load_dataset(content)


def test_missing_file_and_unsupported_type_raise_error(tmp_path):
    with pytest.raises(InputError, match=r"none\.csv: No such file"):
        read_dataset(tmp_path / "none.csv")
    with pytest.raises(InputError, match="not list"):
        read_dataset([1, 2])


def test_parquet_file_and_directory_are_read(load_dataset, extract_series, tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN), parse_dates=["date"])
    assert extract_series(load_dataset(frame.to_parquet())) == EXPECTED
    frame.replace({"Café": "007"}).to_parquet(tmp_path / "parts", partition_cols=["shop"])
    assert extract_series(load_dataset(tmp_path / "parts")) == {
        "007": EXPECTED["Café"],
        "Crème": EXPECTED["Crème"],
    }


def build_workbook(**sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yyyy"}) as workbook:
        for name, rows in sheets.items():
            worksheet = workbook.add_worksheet(name)
            for row_index, row in enumerate(rows):
                worksheet.write_row(row_index, 1, row)
    return file.getvalue()


ROWS = [["Takings"], [], ["Day", "North", "South"], ["Unit", "kg", "kg"]]
ROWS += [[date(2024, 1, day), day + 0.5, 2 * day] for day in (1, 2, 3)]


def test_workbook_with_title_units_and_cover_sheet_is_read(load_dataset, extract_series):
    expected = {"North": ("2024-01-01", [1.5, 2.5, 3.5]), "South": ("2024-01-01", [2, 4, 6])}
    data = build_workbook(Cover=[["Read me"]], Data=ROWS)
    assert (
        extract_series(load_dataset(data))
        == extract_series(load_dataset(data, header=3))
        == expected
    )


def test_sheet_option_selects_worksheet(load_dataset):
    data = build_workbook(One=ROWS, Two=ROWS[:-1])
    with pytest.raises(InputError, match=r"'One', 'Two'.*--sheet"):
        load_dataset(data)
    assert load_dataset(data, sheet="two").panel.lengths.tolist() == [2, 2]
    with pytest.raises(InputError, match="no sheet 'Three'"):
        load_dataset(data, sheet="Three")


@pytest.mark.parametrize(
    ("limit", "data"),
    [
        ("MAX_UNPACKED_TEXT_BYTES", gzip.compress(CLEAN.encode())),
        ("MAX_UNPACKED_WORKBOOK_BYTES", build_workbook(Data=ROWS)),
        ("MAX_SHEET_CELLS", build_workbook(Data=ROWS)),
    ],
    ids=["gzip", "workbook", "sheet"],
)
def test_size_limits_are_enforced(load_dataset, monkeypatch, limit, data):
    monkeypatch.setattr(limits, limit, 20)
    with pytest.raises(InputError, match="limit of 20"):
        load_dataset(data)


TSF = """# A comment
@relation demo
@attribute series_name string
@attribute start_timestamp date
@frequency monthly
@data
T1:1990-01-31 00-00-00:1,?,3
T2:1600-04-30 00-00-00:4.5,5
"""


def test_tsf_is_read(load_dataset, extract_series, build_naive_table):
    dataset = load_dataset(TSF, name="demo.tsf")
    assert extract_series(dataset) == {
        "T1": ("1990-01-31", [1, None, 3]),
        "T2": ("1600-04-30", [4.5, 5]),
    }
    assert build_naive_table(dataset).ds.astype(str).tolist() == ["1990-04-30", "1600-06-30"]


def test_tsf_without_dates_keeps_its_season(load_dataset, extract_series):
    dataset = load_dataset("@attribute series_name string\n@frequency quarterly\n@data\nA:1,2\n")
    assert (extract_series(dataset), dataset.panel.seasons) == ({"A": ("1", [1, 2])}, (4,))


@settings(
    max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(
    offset=st.integers(0, len(TSF)),
    deleted_count=st.integers(0, 30),
    inserted_bytes=st.binary(max_size=3) | st.text(":,?@\n -e9", max_size=6).map(str.encode),
)
def test_corrupted_tsf_is_read_or_refused(load_dataset, offset, deleted_count, inserted_bytes):
    try:
        panel = load_dataset(
            TSF.encode()[:offset] + inserted_bytes + TSF.encode()[offset + deleted_count :],
            name="a.tsf",
        ).panel
    except InputError:
        return
    assert np.isfinite(panel.ragged.mean(panel.values)).all()
