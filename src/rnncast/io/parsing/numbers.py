"""Parsing of formatted numbers, such as 1.234,5 €, (12), 7% and NA, and column type inference."""

from dataclasses import dataclass, replace
from numbers import Number
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rnncast.data.errors import InputError
from rnncast.data.messages import Message, Option
from rnncast.data.notes import Note
from rnncast.data.ragged import Floats, Mask
from rnncast.io.read_config import DecimalMark
from rnncast.io.table import RawTable, sample_cells, to_arrow_text, try_cast

ColumnType = Literal["whole", "number", "text", "empty"]

MISSING_MARKERS = ["", "-", "--", "---", "\u2013", "\u2014", "?", ".", "..", "...", ":"]
MISSING_MARKERS += ["na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none"]
CURRENCY_PATTERN = (
    r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL|kr\.?|zł|Kč"
)
# Status flags of statistics offices (estimated, provisional). "5 k" and "5 bn" are not flags.
STATUS_FLAG_PATTERN = r" [bcdefinprsuzAC-FPR]| [bcdefiprsuz]{2,3}|[pr]| ?[\[(]\pL[\])]| ?[*†‡#]+"
FLAGGED_NUMBER_PATTERN = rf"([\d:%])(?:{STATUS_FLAG_PATTERN}) *$"
CENSORED_VALUE_PATTERN = r"^ *< ?"  # a left-censored value is imputed as half its bound
CLEANING_RULES = [
    (r"[\s\p{Z}]+", " "),
    (rf"{FLAGGED_NUMBER_PATTERN}|{CENSORED_VALUE_PATTERN}|^ *\*+ *$", r"\1"),
    ("\u2212", "-"),
    (rf"^([-+( ]*)(?:{CURRENCY_PATTERN}) ?(.)", r"\1\2"),
    (rf"(.) ?(?:{CURRENCY_PATTERN}|%)([-) ]*)$", r"\1\2"),
    ("[ '\u2019](\\d{3})", r"\1"),
    (r"^ *\((.+)\) *$|^(.*\d) ?-$", r"-\1\2"),
    (r"^ *([-+]?) *| +$", r"\1"),
]
DECIMAL_POINT_PATTERN = r"^-?0?\.|\d{4}\.|\.(\d\d?|\d{4,})$"  # cannot be a thousands separator
ENGLISH_SEPARATORS = ("", ",")  # with these cell separators, 1,234 is 1234
NUMBER_SEPARATORS: dict[DecimalMark, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}


@dataclass(frozen=True, eq=False)
class ParsedNumbers:
    values: Floats  # NaN where missing or invalid
    is_invalid: Mask  # True where the text is not a number
    decimal: DecimalMark | None = None  # set if the cells determine it
    ambiguous_index: int | None = None  # first cell whose value depends on an undetermined mark
    is_formatted: bool = False  # whether any cell had more than digits and a decimal point


def parse_numbers(
    column: pd.Series, table: RawTable, decimal: DecimalMark | None = None
) -> ParsedNumbers:
    """Parse the text cells of `column`; numeric cells keep their values.

    `table` supplies the cell separator and missing-value markers. `decimal` applies where the cells
    do not determine the decimal mark.
    """
    if column.dtype.kind in "iufb":
        numbers = ParsedNumbers(
            column.to_numpy(np.float64, na_value=np.nan), np.zeros(len(column), bool)
        )
    elif column.dtype == object and pd.api.types.infer_dtype(column) != "string":
        is_number = np.array([isinstance(cell, Number) for cell in column], bool)
        numbers = _parse_number_text(to_arrow_text(column.where(~is_number, None)), table, decimal)
        numeric_values = column.where(is_number, np.nan).to_numpy(np.float64)
        numbers = replace(numbers, values=np.where(is_number, numeric_values, numbers.values))
    else:
        numbers = _parse_number_text(to_arrow_text(column), table, decimal)
    if table.missing_markers:
        missing_values = pd.to_numeric(pd.Series(table.missing_markers), errors="coerce")
        return replace(
            numbers,
            values=np.where(np.isin(numbers.values, missing_values), np.nan, numbers.values),
        )
    return numbers


def _parse_number_text(
    text: pa.ChunkedArray, table: RawTable, decimal: DecimalMark | None
) -> ParsedNumbers:
    if table.missing_markers:
        text = pc.if_else(
            pc.is_in(pc.utf8_trim_whitespace(text), pa.array(table.missing_markers)), "", text
        )
    # Unless commas separate the cells, even a plain 1.234 may mean 1234.
    if decimal != "comma" and (floats := _try_cast_floats(text)) is not None:
        if table.separator in ENGLISH_SEPARATORS:
            return ParsedNumbers(floats.to_numpy(), np.zeros(len(text), bool))
        if pc.any(pc.match_substring_regex(text[:1000], DECIMAL_POINT_PATTERN)).as_py():
            return ParsedNumbers(floats.to_numpy(), np.zeros(len(text), bool), "point")
    encoded = text.fill_null("").combine_chunks().dictionary_encode()
    codes, cells = encoded.indices.to_numpy(), encoded.dictionary
    for pattern, replacement in CLEANING_RULES:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    is_missing = pc.is_in(pc.utf8_lower(cells), pa.array(MISSING_MARKERS)).to_numpy(False)
    point_values = _parse_with_decimal_mark(cells, "point")
    comma_values = _parse_with_decimal_mark(cells, "comma")
    point_margin = int(np.isnan(comma_values).sum() - np.isnan(point_values).sum())
    is_ambiguous = (point_values != comma_values) & ~np.isnan(point_values + comma_values)
    ambiguous_index = None
    if point_margin:
        decimal = "point" if point_margin > 0 else "comma"
    elif decimal is None and is_ambiguous.any():
        ambiguous_index = int(is_ambiguous[codes].argmax())
    values = comma_values if decimal == "comma" else point_values
    is_censored = pc.match_substring_regex(encoded.dictionary, CENSORED_VALUE_PATTERN).to_numpy(
        False
    )
    values = np.where(is_censored, values / 2, values)
    is_invalid = np.isnan(values) & ~is_missing
    is_formatted = decimal == "comma" or _try_cast_floats(text) is None
    return ParsedNumbers(values[codes], is_invalid[codes], decimal, ambiguous_index, is_formatted)


def _try_cast_floats(text: pa.ChunkedArray) -> pa.ChunkedArray | None:
    is_missing = pc.is_in(
        text, pa.array(MISSING_MARKERS + [marker.upper() for marker in MISSING_MARKERS])
    )
    return try_cast(
        pc.if_else(is_missing, None, text) if pc.any(is_missing).as_py() else text, pa.float64()
    )


def _parse_with_decimal_mark(cells: pa.Array, decimal: DecimalMark) -> Floats:
    """Return `cells` as floats under the mark `decimal`; NaN where a cell does not match."""
    mark, group = NUMBER_SEPARATORS[decimal]
    # Digits are grouped as in 1,234 or, in India, 1,23,456.
    integer = rf"\d+|[1-9]\d{{0,2}}([{group}]\d\d\d?)*[{group}]\d{{3}}"
    pattern = rf"(?i)^[-+]?((({integer})([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?|inf(inity)?)$"
    valid_cells = pc.if_else(pc.match_substring_regex(cells, pattern), cells, None)
    digits = pc.replace_substring(pc.replace_substring(valid_cells, group, ""), mark, ".")
    return digits.cast(pa.float64()).to_numpy(False)


def read_numbers(
    table: RawTable, names: list[str], decimal: DecimalMark | None, notes: list[Note]
) -> tuple[Floats, DecimalMark | None]:
    """Return the columns `names` as an array [column, row], and their common decimal mark.

    Raises InputError for a cell that is invalid, infinite or ambiguous.
    """
    columns = [table.frame[name] for name in names]
    if len({column.dtype for column in columns}) > 1:
        are_numeric = all(column.dtype.kind in "iufb" for column in columns)
        columns = [column.astype("Float64" if are_numeric else object) for column in columns]
    cells = pd.concat(columns, ignore_index=True)
    numbers = parse_numbers(cells, table, decimal)

    def make_cell_error(index: int | np.integer, reason: str) -> InputError:
        column, row = divmod(index, len(table.frame))
        return InputError(f"{table.describe_cell(names[column], row)}, ", reason)

    for index in np.flatnonzero(numbers.is_invalid | np.isinf(numbers.values)):
        description = "not a number like the others" if numbers.is_invalid[index] else "infinite"
        option = make_missing_option(cells[index])
        raise make_cell_error(
            index,
            Message(
                f"which is {description}. Correct it, or if it means no value, say ", option, "."
            ),
        )
    if numbers.ambiguous_index is not None and table.separator not in ENGLISH_SEPARATORS:
        reason = Message(
            "whose mark may be decimal or for thousands. Say ",
            Option("decimal", "point"),
            " or ",
            Option("decimal", "comma"),
            ".",
        )
        raise make_cell_error(numbers.ambiguous_index, reason)
    if numbers.is_formatted:
        _note_number_formats(numbers, to_arrow_text(cells), notes)
    return numbers.values.reshape(len(names), -1), numbers.decimal or decimal


def make_missing_option(cell: object) -> Option:
    """Return the `missing` option that declares `cell` a missing-value marker."""
    return Option("missing", str(cell).strip()[:200], quote=True)


def _note_number_formats(numbers: ParsedNumbers, text: pa.ChunkedArray, notes: list[Note]) -> None:
    """Append to `notes` one parsed example per format: status flags, bounds and separators."""
    is_unreported = ~np.isnan(numbers.values)
    separator_pattern = r"[^-+\d. ]|\d \d|\.\d{3}$"
    for pattern, description in (
        (FLAGGED_NUMBER_PATTERN, "numbers with flags"),
        (CENSORED_VALUE_PATTERN, "bounds"),
        (separator_pattern, "numbers"),
    ):
        is_match = (
            pc.match_substring_regex(text, pattern).fill_null(False).to_numpy() & is_unreported
        )
        for row in np.flatnonzero(is_match)[:1]:
            value = f"{numbers.values[row]:.15g}"
            notes.append(
                Note(f"Read {description} such as '{text[row].as_py().strip()}' as {value}.")
            )
        is_unreported &= ~is_match


def infer_column_type(table: RawTable, name: str) -> ColumnType:
    """Return the majority type in a sample of column `name`; lists and binary data are "empty"."""
    cells = sample_cells(table.frame[name])
    if cells.empty or isinstance(cells.iloc[0], list | dict | set | np.ndarray):
        return "empty"
    if isinstance(cells.iloc[0], bytes):
        return "text" if all(map(bytes.isascii, cells)) else "empty"
    if cells.dtype.kind in "bMm" or isinstance(cells.dtype, pd.CategoricalDtype):
        return "text"
    numbers = parse_numbers(cells, table)
    values = numbers.values[~np.isnan(numbers.values)]
    if numbers.is_invalid.sum() > len(values) or has_leading_zeros(cells):
        return "text"
    if not len(values):
        return "empty"
    return "whole" if (values == np.round(values)).all() else "number"


def has_leading_zeros(cells: pd.Series) -> bool:
    """Return whether any of `cells` is a zero-padded code, such as 007."""
    if cells.dtype.kind in "iufb":
        return False
    return bool(pc.any(pc.match_substring_regex(to_arrow_text(cells), r"^0\d+$")).as_py())
