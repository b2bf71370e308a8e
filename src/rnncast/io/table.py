"""`RawTable`: the unparsed columns of an input, with their original row numbers."""

import re
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from rnncast.data.errors import ColumnError, InputError
from rnncast.data.messages import Message, Option
from rnncast.data.notes import format_quoted_list
from rnncast.data.ragged import Ints, Mask
from rnncast.data.sampling import sample_evenly

TEXT_DTYPE = pd.ArrowDtype(pa.string())
FORMULA_PREFIX_PATTERN = r"'*[-=+@\t\r]"  # prefix of text that is escaped in CSV output


@dataclass(frozen=True, eq=False)
class RawTable:
    frame: pd.DataFrame  # its index is the row number to use in messages
    is_typed: bool = True  # False where columns have no types: CSV and workbooks
    separator: str = ""
    freq: str | None = None  # declared by the source
    season: float | None = None
    missing_markers: tuple[str, ...] = ()  # from the `missing` option
    partition_columns: tuple[str, ...] = ()  # from Hive-style directory names
    header_column: str = ""  # the column that holds the names of a wide table's columns
    is_wide: bool = False  # its rows were the cells of a wide table
    column_errors: dict[str, str] = field(default_factory=dict)  # why a column is unusable

    @property
    def column_names(self) -> list[str]:
        return list(self.frame.columns)

    def find_column(self, name: str) -> str | None:
        """Return the unique column that matches `name`, ignoring case and spacing, or None."""
        if name in self.frame.columns:
            return name
        matches = [
            column for column in self.column_names if normalize_name(column) == normalize_name(name)
        ]
        return matches[0] if len(matches) == 1 else None

    def require_columns(self, names: tuple[str, ...], option: Option) -> tuple[str, ...]:
        """Return the columns that match `names`, or raise a `ColumnError` naming `option`."""
        matches = [self.find_column(name) for name in names]
        if None in matches:
            name, available = names[matches.index(None)], format_quoted_list(self.column_names, 20)
            message = Message(
                f"There is no column '{name}' (", option, f"). The columns are {available}."
            )
            raise ColumnError(message, name, f"is not in the table, which has {available}")
        return tuple(dict.fromkeys(name for name in matches if name is not None))

    def select_columns(self, *names: str) -> "RawTable":
        return replace(self, frame=self.frame[list(dict.fromkeys(names))])

    def select_rows(self, rows: Mask | Ints) -> "RawTable":
        return replace(self, frame=self.frame.iloc[rows])

    def assign_columns(self, columns: dict[str, object]) -> "RawTable":
        return replace(self, frame=self.frame.assign(**columns))

    def rename_column(self, old: str, new: str) -> "RawTable":
        return replace(self, frame=self.frame.rename(columns={old: new}))

    def describe_cell(self, name: str, row: int | np.integer) -> str:
        """Return the location and content of a cell, as the start of an error message."""
        value = self.frame[name].iloc[row]
        if name == self.header_column:
            return f"A column is named '{value}'"
        content = "is empty" if pd.isna(value) else f"holds '{' '.join(str(value)[:60].split())}'"
        return f"Column '{name}', row {self.frame.index[row]}, {content}"


def normalize_name(name: str) -> str:
    return re.sub(r"[\s_]+", "_", name.strip().casefold())


def make_placeholder_name(column_index: int) -> str:
    return f"column {column_index + 1}"


def is_unnamed(name: str) -> bool:
    return re.fullmatch(r"column \d+|Unnamed: \d+", name) is not None


def validate_column_names(names: list[str]) -> list[str]:
    """Return `names` with placeholders for empty ones; raise on duplicates, which are ambiguous."""
    filled_names = pd.Index(
        [name or make_placeholder_name(index) for index, name in enumerate(names)]
    )
    if filled_names.has_duplicates:
        raise InputError(
            f"Two columns are named '{filled_names[filled_names.duplicated()][0]}'. Rename one, "
            "or, if these are not the column names, give their row with ",
            Option("header"),
            ".",
        )
    return list(filled_names)


def to_arrow_text(cells: pd.Series | pd.Index) -> pa.ChunkedArray:
    """Return `cells` as Arrow strings, null where missing."""
    text = pa.array((cells if cells.dtype == TEXT_DTYPE else cells.astype("string")).array)
    return pa.chunked_array(getattr(text, "chunks", [text])).cast(pa.string())


def make_arrow_reader(data: bytes) -> pa.BufferReader:
    """Return a reader over an Arrow-owned copy of `data`.

    An Arrow thread that frees a Python buffer at interpreter exit aborts the process.
    """
    copy = pa.allocate_buffer(len(data))
    pa.FixedSizeBufferWriter(copy).write(data)
    return pa.BufferReader(copy)


def try_cast(text: pa.ChunkedArray, data_type: pa.DataType) -> pa.ChunkedArray | None:
    """Return `text` cast to `data_type`, or None if any cell fails to convert."""
    try:
        text[:100].cast(data_type)  # Arrow is slow to fail on a long column
        return text.cast(data_type)
    except pa.ArrowInvalid:
        return None


def sample_cells(column: pd.Series, max_count: int = 500) -> pd.Series:
    """Return up to `max_count` evenly spaced non-missing cells of `column`."""
    cells = column.iloc[sample_evenly(len(column), max_count)]
    return sample_cells(column.dropna(), max_count) if cells.hasnans else cells


def make_unique_name(name: str, reserved_names: list[str]) -> str:
    """Return `name` with underscores appended until it is not in `reserved_names`."""
    return make_unique_name(name + "_", reserved_names) if name in reserved_names else name
