"""Format detection and dispatch: load a path, standard input or a data frame as a `RawTable`."""

import gzip
import io
import os
import re
import sys
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from rnncast.data.errors import InputError
from rnncast.data.messages import Option
from rnncast.data.notes import Note
from rnncast.io import limits
from rnncast.io.read_config import ReadConfig
from rnncast.io.readers.parquet import ParquetDirectory, open_parquet
from rnncast.io.readers.records import is_json, read_records
from rnncast.io.readers.unsupported import reject_unsupported_formats
from rnncast.io.table import RawTable, validate_column_names

TSF_DECLARATION_PATTERN = rb"(?m)^@(relation|attribute) "
MAX_DEFLATE_RATIO = 1032  # upper bound on uncompressed bytes / compressed bytes


def load_table(source: Any, config: ReadConfig, notes: list[Note]) -> RawTable:
    """Return the non-empty table in `source`, appending the reader's decisions to `notes`.

    `source` is a file or directory path, "-" for standard input, a `ParquetDirectory`, or any frame
    that narwhals supports.
    """
    if isinstance(source, str | os.PathLike) and Path(source).expanduser().is_dir():
        source = ParquetDirectory.from_path(source)
    if not isinstance(source, str | os.PathLike):
        _reject_inapplicable_options(
            config, "a frame or a directory", "sheet", "header", "encoding"
        )
    if isinstance(source, ParquetDirectory):
        rows, column_errors = source.read_table()
        table = replace(
            _from_arrow(rows),
            column_errors=column_errors,
            partition_columns=source.partition_columns,
        )
    elif isinstance(source, str | os.PathLike):
        table = _load_file(os.fspath(source), config, notes)
    elif isinstance(source, pd.DataFrame | pd.Series):
        table = _from_pandas(pd.DataFrame(source))
    else:
        table = _from_arrow(_convert_to_arrow(source))
    if table.frame.empty:
        raise InputError("The table is empty: it has no rows.")
    return replace(table, missing_markers=config.missing)


def _load_file(name: str, config: ReadConfig, notes: list[Note]) -> RawTable:
    """Read the file `name`, detecting the format by content: standard input has no extension."""
    path = Path(name).expanduser()
    try:
        data = sys.stdin.buffer.read() if name == "-" else path.read_bytes()
        if data.startswith(b"\x1f\x8b"):
            data = _decompress_gzip(data)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Could not read {name}: {reason}.") from error
    reject_unsupported_formats(data)
    if data.startswith(b"PAR1"):
        _reject_inapplicable_options(config, "Parquet", "sheet", "header", "encoding")
        with open_parquet(path, data) as file:
            return _from_arrow(file.read())
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from rnncast.io.readers.workbook import read_workbook

        _reject_inapplicable_options(config, "a workbook", "encoding")
        return read_workbook(data, config, notes)

    from rnncast.io.readers.delimited import read_delimited, to_utf8
    from rnncast.io.readers.tsf import read_tsf

    text = to_utf8(data, config.encoding, notes)
    reject_unsupported_formats(text)
    _reject_inapplicable_options(config, "a text file", "sheet")
    if is_json(text):
        _reject_inapplicable_options(config, "JSON", "header")
        return _from_pandas(read_records(text))
    if path.name.lower().endswith((".tsf", ".tsf.gz")) or re.search(
        TSF_DECLARATION_PATTERN, text[:20_000]
    ):
        _reject_inapplicable_options(config, "a .tsf file", "header")
        return read_tsf(text.decode())
    return read_delimited(text, config, notes)


def _reject_inapplicable_options(
    config: ReadConfig, source_description: str, *option_names: str
) -> None:
    """Raise InputError if `config` sets any of `option_names`.

    A resolved `config` is exempt: a model keeps the options of its training table, which may have
    had another format.
    """
    for name in () if config.schema.is_resolved else option_names:
        if getattr(config, name) is not None:
            raise InputError(Option(name), f" has no effect on {source_description}. Leave it out.")


def _decompress_gzip(data: bytes) -> bytes:
    # Seeking streams through the data, so the size check needs constant memory.
    max_bytes = limits.MAX_UNPACKED_TEXT_BYTES
    with gzip.open(io.BytesIO(data)) as file:
        if len(data) * MAX_DEFLATE_RATIO > max_bytes and file.seek(max_bytes + 1) > max_bytes:
            raise InputError(
                f"The gzip file unpacks to more than the limit of {max_bytes:,} bytes. "
                "Split it, or convert it to Parquet."
            )
    return gzip.decompress(data)


def _from_arrow(table: pa.Table) -> RawTable:
    frame = table.to_pandas(date_as_object=False, split_blocks=True)
    for name, column in zip(table.column_names, table.columns):
        if pa.types.is_integer(column.type) and column.null_count and name in frame:
            frame[name] = pd.arrays.ArrowExtensionArray(column)  # floats would round long ids
    return _from_pandas(frame)


def _from_pandas(frame: pd.DataFrame) -> RawTable:
    """Return a shallow copy of `frame` with string column names and 1-based row numbers.

    Index levels become columns, except unnamed integer ones.
    """
    index = frame.index
    names = [" / ".join(map(str, name if isinstance(name, tuple) else [name])) for name in frame]
    frame = frame.copy(deep=False)  # pandas 2's `set_axis` would copy every cell
    frame.columns, frame.index = validate_column_names(names), pd.RangeIndex(1, len(frame) + 1)
    for level in reversed(range(index.nlevels)):
        values = index.get_level_values(level)
        is_time_index = isinstance(values, pd.DatetimeIndex | pd.PeriodIndex)
        name = str(values.name) if values.name is not None else "ds" if is_time_index else "index"
        if name not in frame and (values.name is not None or values.dtype.kind not in "iu"):
            frame = pd.concat([pd.Series(values, frame.index, name=name), frame], axis=1)
    return RawTable(frame)


def _wrap_with_narwhals(source: Any) -> Any:
    import narwhals as nw

    try:
        return nw.from_native(source)
    except TypeError as error:
        raise InputError(
            "The data must be a pandas or Polars frame, an Arrow table or a path, "
            f"not {type(source).__name__}."
        ) from error


def _convert_to_arrow(source: Any) -> pa.Table:
    import narwhals as nw

    frame = _wrap_with_narwhals(source).lazy().collect()
    for name, dtype in frame.schema.items():
        if dtype in (nw.Int128, nw.UInt128):  # Arrow has no 128-bit integers
            frame = frame.with_columns(nw.col(name).cast(nw.String))
    return frame.drop(
        [name for name, dtype in frame.schema.items() if dtype == nw.Object]
    ).to_arrow()


@dataclass(frozen=True)
class FrameBackend:
    """The library and column dtypes of a non-pandas input frame, for converting results back."""

    backend: Any
    schema: dict[str, Any]

    @staticmethod
    def from_source(source: Any) -> "FrameBackend | None":
        """Return the backend of `source`; None for a path or a pandas object."""
        if isinstance(source, str | os.PathLike | ParquetDirectory | pd.DataFrame | pd.Series):
            return None
        frame = _wrap_with_narwhals(source).lazy().head(0).collect()
        return FrameBackend(frame.implementation, dict(frame.schema))

    def convert_frame(self, frame: pd.DataFrame, ids: list[str], time: str) -> Any:
        """Return `frame` as a native frame, with the input's dtypes for ids and times."""
        import narwhals as nw

        table = pa.Table.from_pandas(frame, preserve_index=False)
        result, time_dtype = nw.from_arrow(table, backend=self.backend), self.schema.get(time)
        for name, dtype in result.schema.items():
            if name in ids and self.schema.get(name, dtype) != dtype:
                is_enum = self.schema[name] == nw.Enum  # Enum casts only from String
                column = nw.col(name).cast(nw.String) if is_enum else nw.col(name)
                result = result.with_columns(column.cast(self.schema[name]))
            elif dtype == nw.Datetime and time_dtype == nw.Date:
                result = result.with_columns(nw.col(name).cast(nw.Date))
        return result.to_native()
