"""Reader for Parquet files and Hive-partitioned directories."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from rnncast.data.errors import InputError
from rnncast.data.notes import format_list
from rnncast.io.table import make_arrow_reader, normalize_name

SIDECAR_SUFFIXES = (".txt", ".md", ".json", ".crc")  # non-data files allowed in a directory


@contextmanager
def open_parquet(path: Path, data: bytes | None = None) -> Iterator[ParquetFile]:
    """Open the file at `path`, or its content `data`; read errors become InputError."""
    try:
        try:
            file = ParquetFile(path if data is None else make_arrow_reader(data))
        except pa.ArrowNotImplementedError:  # Polars' Int128, readable only as raw bytes
            without_arrow_schema = (data or path.read_bytes()).replace(
                b"ARROW:schema", b"ARROW:unused"
            )
            file = ParquetFile(make_arrow_reader(without_arrow_schema))
        with file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Could not read {path} as Parquet: {error}") from None


@dataclass(frozen=True)
class ParquetDirectory:
    """The Parquet files under `path`. Subdirectories such as `region=north` add columns."""

    path: Path
    file_schemas: dict[Path, pa.Schema]  # per file, with the directory's unified names and types
    partition_columns: tuple[str, ...]
    history_span: pd.Index | None = None  # the directory's time span, if this is a shard

    def __str__(self) -> str:
        return format_list([file_path.relative_to(self.path) for file_path in self.file_schemas])

    @staticmethod
    def from_path(source: Any) -> "ParquetDirectory":
        """Scan the directory `source` and unify its files' schemas, without reading any rows."""
        from pyarrow.dataset import dataset

        if not isinstance(source, str | os.PathLike) or not Path(source).expanduser().is_dir():
            raise InputError(f"{source!s:.80} is not a directory of Parquet files.")
        path = Path(source).expanduser().resolve()
        schemas: dict[Path, pa.Schema] = {}
        log_patterns = ("_delta_log", ".hoodie", "metadata/*.metadata.json")
        if any(
            any(directory.glob(pattern))
            for pattern in log_patterns
            for directory in (path, path.parent)
        ):
            raise InputError(
                f"{source} is a Delta, Hudi or Iceberg table, and only its log knows which files "
                "still count. Load it with its own library, and pass the frame or save it anew."
            )
        # Arrow follows links. Spark's `_temporary` is hidden, but `_id=a` is a partition.
        for file_path in sorted(
            map(Path, dataset(path, pa.schema([]), ignore_prefixes=["."]).files)
        ):
            is_hidden = any(
                re.fullmatch("_[^=]*", part) for part in file_path.relative_to(path).parts
            )
            if file_path.suffix not in SIDECAR_SUFFIXES and not is_hidden:
                with open_parquet(file_path) as file:
                    schemas |= {file_path: file.schema_arrow} if file.metadata.num_rows else {}
        if not schemas:
            raise InputError(f"The directory {source} holds no Parquet file with rows.")
        partitions = pd.DataFrame(
            [_parse_partition_values(file_path, path) for file_path in schemas], dtype=object
        )
        # Arrow's partition type inference would convert "007" to 7.
        integer_mask = [
            all(re.fullmatch(r"0|[1-9]\d{0,17}", value) for value in partitions[key].dropna())
            for key in partitions
        ]
        partition_fields = [
            pa.field(key, "int64" if is_integer else "string")
            for key, is_integer in zip(partitions, integer_mask)
        ]
        for file_path, schema in schemas.items():  # Polars also stores partition columns
            missing_fields = [field for field in partition_fields if field.name not in schema.names]
            schemas[file_path] = pa.schema([*schema, *missing_fields], schema.metadata)
        return ParquetDirectory(path, _unify_schemas(schemas), tuple(partitions))

    def read_table(self) -> tuple[pa.Table, dict[str, str]]:
        """Return the rows of all files, and an error message per column that some file lacks."""
        tables, column_errors = [], dict[str, str]()
        names = {name for schema in self.file_schemas.values() for name in schema.names}
        names -= {"__index_level_0__"}  # pandas' default index
        for file_path, schema in self.file_schemas.items():
            with open_parquet(file_path) as file:
                columns = file.read().columns
                partition_values = _parse_partition_values(file_path, self.path)
                for key in schema.names[len(columns) :]:
                    columns.append(pa.repeat(partition_values.get(key), file.metadata.num_rows))
                tables.append(pa.table(columns, schema=schema))
            column_errors |= {
                name: f"{file_path} has no column '{name}'." for name in names - {*schema.names}
            }
        return pa.concat_tables(tables, promote_options="default"), column_errors


def _parse_partition_values(file_path: Path, directory: Path) -> dict[str, str | None]:
    pairs = (
        part.split("=", 1) for part in file_path.relative_to(directory).parts[:-1] if "=" in part
    )
    return {
        unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, value in pairs
    }


def _unify_schemas(schemas: dict[Path, pa.Schema]) -> dict[Path, pa.Schema]:
    """Return `schemas` with one spelling and one promoted type per column."""
    first_schema = next(iter(schemas.values()))
    canonical_names = {normalize_name(name): name for name in first_schema.names}
    canonical_names |= {name: name for name in first_schema.names}
    unified_schema = pa.schema([])
    for path, schema in schemas.items():
        names = [
            canonical_names.get(name) or canonical_names.setdefault(normalize_name(name), name)
            for name in schema.names
        ]
        types = [
            dtype.value_type if pa.types.is_dictionary(dtype) else dtype for dtype in schema.types
        ]
        schemas[path] = file_schema = pa.schema(zip(names, types), schema.metadata)
        try:
            unified_schema = pa.unify_schemas(
                [unified_schema, file_schema], promote_options="permissive"
            )
        except pa.ArrowException as error:
            raise InputError(f"{path} differs from the files before it. {error}") from None
    return {
        file_path: pa.schema(map(unified_schema.field, schema.names), schema.metadata)
        for file_path, schema in schemas.items()
    }
