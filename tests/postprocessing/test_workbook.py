"""Excel output: cell formats, the summary sheet, and scoring a workbook."""

import re
import zipfile

import pytest
from python_calamine import CalamineWorkbook

import rnncast

ID_OPTIONS = {"id": ["store", "item"]}


def read_sheet_rows(path, sheet):
    book = CalamineWorkbook.from_path(path)
    return book.get_sheet_by_name(sheet, load_merged_cells=False).to_python()


@pytest.mark.parametrize(("factor", "number_format"), [(1, "#,##0.00"), (0.01, "#,##0.0000")])
def test_workbook_has_number_formats_a_frozen_header_and_exact_values(
    stores, tmp_path, factor, number_format
):
    table = stores.query("store == 2").assign(y=lambda t: t["y"] * factor / 3)
    path = tmp_path / "out.xlsx"
    forecast = rnncast.forecast(table, 3, model="smooth", output=path, **ID_OPTIONS)
    with zipfile.ZipFile(path) as book:
        styles, sheet = (book.read(f"xl/{n}.xml").decode() for n in ("styles", "worksheets/sheet1"))
    built_in = {"#,##0.00"} if 'numFmtId="4"' in styles else set()
    assert {*re.findall('formatCode="(.*?)"', styles), *built_in} == {
        "@",
        "yyyy-mm-dd",
        number_format,
    }
    assert re.search('<pane ySplit="1" [^>]*state="frozen"', sheet)
    header, *rows = read_sheet_rows(path, "forecast")
    assert header == list(forecast)
    assert [row[3] for row in rows] == pytest.approx(forecast["forecast"].tolist(), rel=1e-14)


def test_summary_sheet_holds_notes_and_does_not_affect_scoring(stores, tmp_path):
    stores, path = stores.replace({"tea": "=1+1"}), tmp_path / "out.xlsx"
    history = stores[stores["ds"] <= "2024-02-25"]
    model = rnncast.fit(history, 10, model="smooth", **ID_OPTIONS)
    with pytest.warns(rnncast.ForecastWarning):
        result = model.predict(history, per="W", total="all", output=path)
    lines = [line for (line,) in read_sheet_rows(path, "summary")]
    assert {*result.summary(), *map(str, result.notes)} <= set(lines)
    assert lines[lines.index("Warnings") + 1].startswith("The horizon does not finish")
    from_file, from_result = (
        rnncast.score(source, stores, **ID_OPTIONS).scores for source in (path, result)
    )
    assert from_file["mae"].tolist() == pytest.approx(from_result["mae"].tolist())
