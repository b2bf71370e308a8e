"""Writing of result tables as CSV, Parquet and xlsx."""

import csv
import subprocess
import sys
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook

from rnncast.data.errors import InputError
from rnncast.data.notes import Note
from rnncast.io.write import check_table_output, write_table

pytestmark = pytest.mark.filterwarnings("error")

TABLE = pd.DataFrame(
    {"id": ["=1+1", 'é, "b"'], "ds": pd.date_range("2024", periods=2), "forecast": [0.1, np.nan]}
)
CSV = 'id,ds,forecast\n"\'=1+1","2024-01-01",0.1\n"é, ""b""","2024-01-02",\n'.encode()


def test_csv_is_written_to_file_and_standard_output(tmp_path, capsysbinary):
    write_table(TABLE, None)
    write_table(TABLE, tmp_path / "out.CSV")
    assert capsysbinary.readouterr().out == (tmp_path / "out.CSV").read_bytes() == CSV


@given(st.lists(st.text("=+-@'1a,\"", min_size=1, max_size=4), min_size=1, max_size=5, unique=True))
@settings(max_examples=40, suppress_health_check=list(HealthCheck))
def test_csv_formulas_are_escaped_and_ids_round_trip(load_dataset, tmp_path, ids):
    table = pd.DataFrame({"=id": [*ids, "z"], "ds": 1, "y": -1.5})
    write_table(table, path := tmp_path / "out.csv")
    cells = [row[0] for row in csv.reader(path.read_text().splitlines())]
    assert not [cell for cell in cells if cell[0] in "=+-@" and not cell[1:].isdigit()]
    dataset = load_dataset(path, id="=id")
    assert set(dataset.panel.format_labels()) == set(table["=id"])
    assert cells[1:-1] == ids or any("apostrophe" in note.text for note in dataset.notes)


def test_parquet_round_trips(tmp_path):
    write_table(TABLE, tmp_path / "out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), TABLE)


def test_text_stays_text_in_workbook(tmp_path):
    table = TABLE.assign(zoned=TABLE.ds.dt.tz_localize("UTC"), long=2**60 + 1)
    write_table(table, tmp_path / "out.xlsx")
    workbook = CalamineWorkbook.from_path(tmp_path / "out.xlsx")
    rows = workbook.get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert rows[1] == ["=1+1", date(2024, 1, 1), 0.1, "2024-01-01 00:00:00+00:00", str(2**60 + 1)]


def test_invalid_output_paths_are_refused(tmp_path):
    with pytest.raises(InputError, match="must end in"):
        check_table_output("out.json")
    with pytest.raises(InputError, match="a workbook holds"):
        check_table_output("out.xlsx", 2_000_000)
    with pytest.raises(InputError, match="does not exist"):
        write_table(TABLE, tmp_path / "none" / "out.csv")


def test_note_truncates_long_series_list():
    assert str(Note("Too short.", tuple("abcdefg"))) == "Too short: a, b, c, d, e and 2 more."


def test_importing_dataset_module_loads_no_heavy_library():
    code = "import sys, rnncast.io.dataset; print({'jax', 'scipy', 'statsmodels'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
