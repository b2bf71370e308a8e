"""Reader for one worksheet of a spreadsheet file. Cells become numbers or text."""

import io
import posixpath
import re
import zipfile
from datetime import datetime, timedelta
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from rnncast.data.errors import InputError
from rnncast.data.messages import Message, Option
from rnncast.data.notes import Note, format_quoted_list
from rnncast.io import limits
from rnncast.io.read_config import ReadConfig
from rnncast.io.readers.header import MAX_HEADER_SEARCH_ROWS, build_frame, find_header
from rnncast.io.readers.unsupported import make_unsupported_format_error
from rnncast.io.table import RawTable, normalize_name

FORMULA_CELL_PATTERN = rb'<c r="([A-Z]+)(\d+)"([^>]*)><f(?:[^>]*/>|[^<]*</f>)(?:<v>([^<]*))?'
UNCALCULATED_MARKER = "=?"  # placeholder for a formula without a cached value


def read_workbook(data: bytes, config: ReadConfig, notes: list[Note]) -> RawTable:
    """Return the selected worksheet of the workbook `data`, with merged cells filled in."""
    max_bytes = limits.MAX_UNPACKED_WORKBOOK_BYTES
    try:
        archive = zipfile.ZipFile(io.BytesIO(data)) if data.startswith(b"PK") else None
        if archive and sum(part.file_size for part in archive.infolist()) > max_bytes:
            raise InputError(
                f"The workbook unpacks to more than the limit of {max_bytes:,} bytes. "
                "Save the sheet as CSV."
            )
        if archive and not {"[Content_Types].xml", "mimetype"} & {*archive.namelist()}:
            raise make_unsupported_format_error("a zip archive")
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        worksheet = _select_sheet(workbook, config.sheet, notes)
        uncalculated_cells = _find_uncalculated_cells(archive, worksheet.name) if archive else []
        height, width = np.max([worksheet.end or (0, 0), *uncalculated_cells], axis=0) + 1
        if height * width > limits.MAX_SHEET_CELLS:
            raise InputError(
                f"Sheet '{worksheet.name}' reaches row {height:,} and column {width:,}, past the "
                f"limit of {limits.MAX_SHEET_CELLS:,} cells. Clear stray cells, or save it as CSV."
            )
        cells = np.full((height, width), None)
        rows: list = worksheet.to_python(skip_empty_area=False, preserve_errors=True)
        for row_index, row in enumerate(rows):
            cells[row_index, : len(row)] = list(map(_convert_cell, row))
        merged_ranges = worksheet.merged_cell_ranges if b"opendocument" not in data[:100] else []
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        raise InputError(f"The file is not a workbook that can be read: {error}.") from error
    for position in uncalculated_cells:
        cells[position] = UNCALCULATED_MARKER
    has_several_cells = pd.notna(cells).sum(axis=1) > 1  # a merged title is not expanded
    for (first_row, first_column), (last_row, last_column) in merged_ranges:
        if first_row < height and first_column < width and has_several_cells[first_row]:
            value = cells[first_row, first_column]
            cells[first_row : last_row + 1, first_column : last_column + 1] = value
    leading_rows = (
        pd.DataFrame(cells[: MAX_HEADER_SEARCH_ROWS + (config.header or 0)])
        .map(str, "ignore")
        .fillna("")
    )
    names, body_start = find_header(leading_rows.to_numpy().tolist(), config.header, notes)
    frame = build_frame(
        names, [pd.Series(column, dtype=object) for column in cells[body_start:].T], body_start
    )
    reason = "has formulas with no saved value. Open the workbook in a spreadsheet, and save it."
    uncalculated_columns = (
        frame.columns[frame.eq(UNCALCULATED_MARKER).any()] if uncalculated_cells else []
    )
    return RawTable(
        frame,
        is_typed=False,
        column_errors={name: f"Column '{name}' {reason}" for name in uncalculated_columns},
    )


def _find_sheet_part(archive: zipfile.ZipFile, sheet_name: str) -> str | None:
    """Return the path of a worksheet's XML in `archive`; its number is not the sheet's index."""
    if "xl/workbook.xml" not in archive.namelist():
        return None
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    attributes = next(element.attrib for element in sheets if element.get("name") == sheet_name)
    relation_id = next(value for key, value in attributes.items() if key.endswith("}id"))
    relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(
        element.attrib["Target"] for element in relations if element.get("Id") == relation_id
    )
    return posixpath.join("xl", target).lstrip("/")


def _find_uncalculated_cells(archive: zipfile.ZipFile, sheet_name: str) -> list[tuple[int, int]]:
    """Return the 0-based (row, column) of the formula cells that have no cached value.

    Libraries that write formulas store no values or only zeros, which calamine does not report.
    """
    from xlsxwriter.utility import xl_cell_to_rowcol

    part = _find_sheet_part(archive, sheet_name)
    formulas = (
        re.findall(FORMULA_CELL_PATTERN, archive.read(part)) if part in archive.namelist() else []
    )
    are_all_zero = {value for *_, value in formulas} == {b"0"}
    if not (are_all_zero and b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")):
        formulas = [
            formula for formula in formulas if not formula[3] and b't="str"' not in formula[2]
        ]
    return [xl_cell_to_rowcol((column + row).decode()) for column, row, *_ in formulas]


def _select_sheet(
    workbook: CalamineWorkbook, requested_name: str | None, notes: list[Note]
) -> CalamineSheet:
    """Return the worksheet `requested_name`, or the largest visible one: others are often notes."""
    if requested_name is not None:
        for name in workbook.sheet_names:
            if normalize_name(name) == normalize_name(requested_name):
                return workbook.get_sheet_by_name(name, load_merged_cells=True)
        raise InputError(
            f"There is no sheet '{requested_name}' (",
            Option("sheet"),
            f"). The sheets are {format_quoted_list(workbook.sheet_names)}.",
        )
    names = [
        metadata.name
        for metadata in workbook.sheets_metadata
        if metadata.visible == SheetVisibleEnum.Visible
    ]
    worksheets = [workbook.get_sheet_by_name(name, load_merged_cells=True) for name in names]
    if not worksheets:
        raise InputError("The workbook has no visible sheet. Name one with ", Option("sheet"), ".")
    tables = [worksheet for worksheet in worksheets if worksheet.width > 1 and worksheet.height > 1]
    largest = max(tables or worksheets, key=lambda worksheet: worksheet.width * worksheet.height)
    candidates = [
        table.name
        for table in tables
        if table.width * table.height > largest.width * largest.height / 4
    ]
    if len(candidates) > 1:
        raise InputError(
            f"Several sheets hold a table: {format_quoted_list(candidates)}. Choose one with ",
            Option("sheet"),
            ".",
        )
    if len(worksheets) > 1:
        notes.append(
            Note(
                Message(
                    f"Read sheet '{largest.name}' of {format_quoted_list(names)}; ",
                    Option("sheet"),
                    " picks one.",
                )
            )
        )
    return largest


def _convert_cell(cell: object) -> object:
    if type(cell) in (int, float):
        return int(cell) if cell % 1 == 0 and abs(cell) < 2**63 else cell  # type: ignore
    if isinstance(cell, datetime):  # Excel's day fractions drift when filled down
        return str((cell + timedelta(milliseconds=500)).replace(microsecond=0))
    return str(cell) or None
