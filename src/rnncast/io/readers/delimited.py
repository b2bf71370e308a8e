"""Reader for CSV, TSV and space-aligned text: encoding and dialect detection, and parsing."""

import re
from collections import defaultdict
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rnncast.data.errors import InputError
from rnncast.data.messages import Message, Option
from rnncast.data.notes import Note, format_quoted_list
from rnncast.data.ragged import Ints
from rnncast.io.read_config import ReadConfig
from rnncast.io.readers.header import (
    MAX_HEADER_SEARCH_ROWS,
    build_frame,
    find_header,
    find_header_below_text,
    make_multiple_tables_error,
    read_comment_header,
)
from rnncast.io.table import FORMULA_PREFIX_PATTERN, TEXT_DTYPE, RawTable, make_arrow_reader

UNICODE_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
# Prior weights: a table has too few letters for chardet's confidence alone to decide.
CODE_PAGE_WEIGHTS = {"cp1252": 2.2, "cp1250": 1.0, "cp1251": 1.0, "cp932": 1.0}
DELIMITERS = ",;\t|"
SINGLE_COLUMN_PATTERN = r"[^\d,\n][^,\n]*(\n-?\d+(,\d+)?)+"
QUOTED_CELL_PATTERN = r'"[^"]*(?:""[^"]*)*"'
MAX_CELL_BYTES = 2**17  # a longer cell results from an unclosed quote


def to_utf8(data: bytes, encoding: str | None, notes: list[Note]) -> bytes:
    """Return `data` transcoded to UTF-8 without a byte order mark; `encoding=None` detects it."""
    if not data:
        raise InputError("The file is empty.")
    if (source_encoding := encoding or _detect_encoding(data)) is None:
        raise InputError("The file is not CSV, Parquet, a workbook or .tsf, or it is damaged.")
    try:
        text = data.decode(source_encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"The file is not {source_encoding} text ({error}). Give ", Option("encoding"), "."
        ) from error
    if not encoding and source_encoding not in UNICODE_ENCODINGS:
        cells = (match[0].strip() for match in re.finditer(r'[^,;\t|"\r\n]+', text))
        examples = dict.fromkeys(
            islice((cell[:60] for cell in cells if not cell.isascii()), 10_000)
        )
        prefix = (
            f"Read the text as {source_encoding}, giving {format_quoted_list([*examples], 6)}; see "
        )
        notes.append(Note(Message(prefix, Option("encoding"), ".")))
    return text.encode()


def _detect_encoding(data: bytes) -> str | None:
    import chardet  # slow to import

    candidates = chardet.detect_all(
        data,
        ignore_threshold=True,
        max_bytes=len(data),  # the only non-ASCII byte may be in the last row
        include_encodings=[*UNICODE_ENCODINGS, *CODE_PAGE_WEIGHTS],
        compat_names=False,
    )
    best = max(
        candidates,
        key=lambda result: (
            result["confidence"] * CODE_PAGE_WEIGHTS.get(result["encoding"] or "", 1)
        ),
    )
    return best["encoding"]


def _detect_separator(lines: list[str]) -> str:
    """Return the CSV delimiter of `lines`, or " " for a space-aligned table."""
    lines = [line[:2000].replace("\0", "").strip(" ") for line in lines if line.strip()]
    if re.fullmatch(SINGLE_COLUMN_PATTERN, sample := "\n".join(lines)):
        return ";" if "," in sample else ","  # one column, so any comma is a decimal mark
    candidates = [symbol for symbol in DELIMITERS if symbol in sample] or [","]
    delimiter = candidates[0]
    if len(candidates) > 1:
        from clevercsv import Detector  # builds Unicode tables on import, which is slow

        dialect = Detector().detect(sample, delimiters=candidates)
        delimiter = (dialect and dialect.delimiter) or ","
    delimited_count, spaced_count = (
        sum(symbol in line for line in lines) for symbol in (delimiter, " ")
    )
    return " " if spaced_count > len(lines) / 2 > 2 * delimited_count else delimiter


def read_delimited(text: bytes, config: ReadConfig, notes: list[Note]) -> RawTable:
    """Return the UTF-8 `text` as a table of string columns, indexed by 1-based row number."""
    lines = text[:1_000_000].decode(errors="ignore").splitlines()[(config.header or 1) - 1 :]
    sample = [line for line in lines[:500] if line[:1] != "#"][:MAX_HEADER_SEARCH_ROWS]
    separator = _detect_separator(sample)
    if separator == " " or f'{separator} "'.encode() in text:  # Arrow keeps a cell's leading spaces
        padding = f"(?<![^{separator}\\r\\n])(?: *({QUOTED_CELL_PATTERN})| +)"
        text = re.sub(padding.encode(), rb"\1", text)
    cell_counts = [re.sub(QUOTED_CELL_PATTERN, "", line).count(separator) + 1 for line in sample]
    cells, row_widths = _parse_cells(
        text, separator, max(cell_counts, key=cell_counts.count, default=1)
    )
    leading_rows = [
        [cell or "" for cell in row.values()][:width] if any(row.values()) else []
        for row, width in zip(
            cells[: MAX_HEADER_SEARCH_ROWS + (config.header or 0)].to_pylist(), row_widths
        )
    ]
    header, comment_header = config.header, None
    if header is None and separator == " ":
        comment_header = read_comment_header(leading_rows, notes)
        header = None if comment_header else find_header_below_text(leading_rows, notes)
    names, body_start = comment_header or find_header(leading_rows, header, notes)
    body = cells[body_start:].columns[: row_widths[body_start:].max(initial=0)]
    columns = [pd.Series(column, dtype=TEXT_DTYPE) for column in body]
    if names and len(columns) > len(names):
        _check_extra_cells(pd.concat(columns, axis=1), len(names), body_start, separator, notes)
        columns = columns[: len(names)]
    if re.search(f"'{FORMULA_PREFIX_PATTERN}".encode(), text):  # formula escapes, as rnncast writes
        unescape = partial(re.compile(f"^'(?={FORMULA_PREFIX_PATTERN})").sub, "")
        names = list(map(unescape, names))
        columns = [column.map(unescape, "ignore").astype(TEXT_DTYPE) for column in columns]
    return RawTable(build_frame(names, columns, body_start), is_typed=False, separator=separator)


def _parse_cells(text: bytes, separator: str, width: int) -> tuple[pa.Table, Ints]:
    """Return text columns, null where a cell is empty or absent, and the cell count per row.

    Arrow parses rows of one `width`, so the other rows are parsed in groups of equal width.
    """
    rows_by_width: dict[int, list[pyarrow.csv.InvalidRow]] = defaultdict(list)

    def defer_row(row: pyarrow.csv.InvalidRow) -> str:
        rows_by_width[row.actual_columns].append(row)
        return "skip"

    column_types = dict.fromkeys(map(str, range(width)), pa.large_string())
    try:
        table = pyarrow.csv.read_csv(
            make_arrow_reader(text if text.endswith(b"\n") else text + b"\n"),
            # With threads, Arrow does not number the invalid rows.
            pyarrow.csv.ReadOptions(
                column_names=[*column_types], use_threads=False, block_size=2**24
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=b'"' in text,
                ignore_empty_lines=False,
                invalid_row_handler=defer_row,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=column_types, null_values=[""], strings_can_be_null=True
            ),
        )
    except pa.ArrowInvalid as error:
        raise InputError(f"The file is not valid CSV: {error}. Is a quote left open?") from error
    if any((pc.max(pc.binary_length(cells)).as_py() or 0) > MAX_CELL_BYTES for cells in table):
        raise InputError(
            f"The file is not valid CSV: a cell is longer than {MAX_CELL_BYTES:,} bytes. "
            "Is a quote left open?"
        )
    if not rows_by_width:
        return table, np.full(len(table), width)
    parts = [table] + [
        _parse_cells("\n".join(row.text for row in rows).encode(), separator, group_width)[0]
        for group_width, rows in rows_by_width.items()
    ]
    deferred_indices = [row.number - 1 for rows in rows_by_width.values() for row in rows]
    parsed_indices = np.delete(np.arange(len(table) + len(deferred_indices)), deferred_indices)
    order = np.argsort(np.r_[parsed_indices, deferred_indices])
    row_widths = np.repeat([width, *rows_by_width], [*map(len, parts)])
    return pa.concat_tables(parts, promote_options="default").take(order), row_widths[order]


def _check_extra_cells(
    cells: pd.DataFrame, width: int, header_row: int, separator: str, notes: list[Note]
) -> None:
    """Raise InputError for a row of `cells` with more than `width` non-empty cells.

    In a space-aligned table, trailing text after a number is a remark: it is allowed and reported
    in `notes`. `header_row` is the header's 1-based row number.
    """
    remarks = []
    for index in np.flatnonzero(cells.iloc[:, width:].count(axis=1)):
        row = cells.iloc[index].fillna("").tolist()
        if not (extra_text := " ".join(row[width:]).strip()):
            continue
        if (
            separator == " "
            and re.match(r"\D+$", extra_text)
            and re.search(r"\d|--", row[width - 1])
        ):
            remarks.append(extra_text)
            continue
        follows_blank_row = (cells.iloc[max(index - 2, 1) : index].count(axis=1) == 0).any()
        if follows_blank_row and not re.search(r"\d", row[0]):
            raise make_multiple_tables_error(header_row + int(index) + 1)
        raise InputError(
            f"Row {header_row + index + 1} has {np.flatnonzero(row)[-1] + 1} cells, but the header "
            f"in row {header_row} has {width}. Quote any value that contains '{separator}', or "
            "give the row of the column names with ",
            Option("header"),
            ".",
        )
    if remarks:
        notes.append(Note(f"Left out remarks after the last column, such as '{remarks[0]}'."))
