"""Write a result table as CSV, Parquet or a workbook."""

import re
import sys
from io import BytesIO
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from rnncast.data.errors import InputError
from rnncast.data.ragged import Floats
from rnncast.io.table import FORMULA_PREFIX_PATTERN
from rnncast.runtime.files import PathLike, write_atomically

MAX_SHEET_ROWS = 1_048_575  # Excel's limit, less the header
MAX_LISTED_SERIES = 50  # per note in a workbook


def check_table_output(path: PathLike, row_count: int | None = None) -> None:
    """Raise `InputError` if `path` has an unsupported extension or cannot hold `row_count`."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".parquet", ".xlsx"):
        raise InputError(f"The output {path} must end in .csv, .parquet or .xlsx.")
    if suffix == ".xlsx" and row_count is not None and row_count > MAX_SHEET_ROWS:
        raise InputError(
            f"The table has {row_count:,} rows, and a workbook holds {MAX_SHEET_ROWS:,}. "
            "Write a .csv or .parquet file instead."
        )


def write_table(frame: pd.DataFrame, path: PathLike | None, result: Any = None) -> None:
    """Write `frame` in the format of the extension of `path`; None is CSV on standard output.

    A workbook also gets the summary and notes of `result`.
    """
    if path is None:
        sys.stdout.flush()
        _write_csv(frame, sys.stdout.buffer)
        sys.stdout.buffer.flush()
        return
    check_table_output(path, len(frame))
    with write_atomically(path) as temporary_path:
        match Path(path).suffix.lower():
            case ".csv":
                with temporary_path.open("wb") as file:
                    _write_csv(frame, file)
            case ".parquet":
                write_parquet(pa.Table.from_pandas(frame, preserve_index=False), temporary_path)
            case _:
                temporary_path.write_bytes(_build_workbook(frame, result))


def write_parquet(table: pa.Table, path: Path) -> None:
    # Float forecasts are unique, and attempting dictionary encoding doubles the write time.
    dictionary_columns = [
        field.name for field in table.schema if not pa.types.is_floating(field.type)
    ]
    with path.open("wb") as file:
        pyarrow.parquet.write_table(
            table, file, use_dictionary=dictionary_columns, write_page_checksum=True
        )


def _write_csv(frame: pd.DataFrame, file: IO[bytes]) -> None:
    header = frame.head(0).rename(columns=_escape_formula).to_csv(index=False, lineterminator="\n")
    # pandas' writer is ten times slower for the rows, but pyarrow's quotes all text or none.
    columns = [_to_csv_array(column) for _, column in frame.items()]
    texts = (
        array.dictionary.to_pylist() for array in columns if pa.types.is_dictionary(array.type)
    )
    quoting = "needed" if any(re.search(r'[",\r\n]', "".join(cells)) for cells in texts) else "none"
    file.write(header.encode())
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
    pyarrow.csv.write_csv(pa.table(columns, list(map(str, frame))), file, options)


def _to_csv_array(column: pd.Series) -> pa.Array:
    if column.dtype.kind in "iuf":
        return pa.array(column, from_pandas=True)
    codes, unique_values = pd.factorize(column)
    texts = pa.array(map(_escape_formula, _format_values(unique_values)), pa.string())
    return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), texts)


def _format_values(values: pd.Index) -> pd.Index:
    """Return `values` as text; dates are ISO 8601, without a time if all are midnight."""
    return (values.to_timestamp() if isinstance(values, pd.PeriodIndex) else values).astype(str)


def _escape_formula(text: str) -> str:
    return (
        f"'{text}"
        if re.match(FORMULA_PREFIX_PATTERN, text) and not re.fullmatch(r"-[\d.]+", text)
        else text
    )


def _build_workbook(frame: pd.DataFrame, result: Any) -> bytes:
    """Return the bytes of an .xlsx file with `frame` and the summary of `result`, if any."""
    from xlsxwriter import Workbook

    buffer = BytesIO()  # a full disk then raises a plain OSError and leaves no temporary files
    with Workbook(buffer, {"in_memory": True, "nan_inf_to_errors": True}) as book:
        sheet, bold = book.add_worksheet("forecast"), book.add_format({"bold": True})
        # Otherwise text such as =1+1 is written as a formula.
        sheet.add_write_handler(str, lambda _, *cell: sheet.write_string(*cell))
        decimals = _choose_decimal_count(
            frame.select_dtypes("floating").iloc[:, :1].to_numpy(float)
        )
        for column_index, (name, column) in enumerate(frame.items()):
            cells, number_format, width = _format_sheet_column(column, decimals)
            style = book.add_format({"num_format": number_format})
            # The margin leaves room for the filter's button.
            sheet.set_column(
                column_index, column_index, min(max(width, len(str(name))) + 4, 60), style
            )
            sheet.write_string(0, column_index, str(name), bold)
            sheet.write_column(1, column_index, cells.astype(object).where(column.notna(), None))
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, len(frame), len(frame.columns) - 1)
        if result is not None:
            _write_summary_sheet(book, result, bold)
    return buffer.getvalue()


def _choose_decimal_count(values: Floats) -> int:
    """Return the decimals that show three significant digits of 90% of the nonzero `values`."""
    magnitudes = np.abs(values[np.isfinite(values) & (values != 0)])
    return (
        int(np.clip(2 - np.log10(np.quantile(magnitudes, 0.1)) // 1, 0, 15))
        if len(magnitudes)
        else 2
    )


def _format_sheet_column(column: pd.Series, decimals: int) -> tuple[pd.Series, str, int]:
    """Return the cells, number format and width of `column`. Only the display is rounded."""
    if column.dtype.kind == "f":
        decimals *= bool((column.dropna() % 1 != 0).any())
        widest_text = f"{-column.abs().fillna(0).max():,.{decimals}f}"
        return column, f"#,##0.{'0' * decimals}".rstrip("."), len(widest_text)
    # Excel has no time zones and no dates before 1900, and keeps only 15 digits.
    if pd.api.types.is_datetime64_dtype(column) and column.dt.year.between(1901, 9999).all():
        time_format = " hh:mm:ss" if column.dt.second.any() else " hh:mm"
        date_format = "yyyy-mm-dd" + ("" if pd.Index(column).is_normalized else time_format)
        return column, date_format, len(date_format)
    texts = pd.Series(_format_values(pd.Index(column)), column.index)
    width = int(np.nan_to_num(texts.str.len().max()))
    if column.dtype.kind in "iu" and not (abs(column) >= 1e15).any():
        return column, "0", width  # an id or a year
    return texts, "@", width


def _write_summary_sheet(book: Any, result: Any, bold: Any) -> None:
    """Write the summary and notes in one column, so that no reader detects a second table."""
    sheet, row = book.add_worksheet("summary"), 0
    text_style = book.add_format({"text_wrap": True, "valign": "top"})
    table_style = book.add_format({"font_name": "Courier New"})
    sheet.set_column(0, 0, 120)
    sections = {"Summary": result.summary()}
    for title, warn in ("Warnings", True), ("Notes", False):
        sections[title] = [
            note.format_line(MAX_LISTED_SERIES) for note in result.notes if note.warn == warn
        ]
    for title, texts in sections.items():
        if texts:
            sheet.write_string(row, 0, title, bold)
            for text in texts:
                for line in text.splitlines():
                    sheet.write_string(
                        row := row + 1, 0, line, table_style if "\n" in text else text_style
                    )
            row += 2
