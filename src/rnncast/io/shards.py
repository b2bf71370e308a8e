"""Out-of-core prediction over a directory of Parquet shards, each of which holds whole series."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rnncast.data.errors import InputError
from rnncast.data.fingerprint import compute_fingerprint
from rnncast.data.messages import Message, Option
from rnncast.data.notes import Note, format_count, merge_notes
from rnncast.data.sampling import sample_evenly
from rnncast.io.alignment.covariates import NoForecastableSeriesError
from rnncast.io.alignment.rows import keep_edge_times
from rnncast.io.alignment.time_zones import localize_rows
from rnncast.io.parsing.events import import_events
from rnncast.io.parsing.typed import import_rows
from rnncast.io.read_config import ReadConfig
from rnncast.io.readers.parquet import ParquetDirectory
from rnncast.io.write import write_parquet
from rnncast.runtime import parallel
from rnncast.runtime.files import PathLike, create_output_directory, write_atomically
from rnncast.runtime.resume import Checkpoint, run_with_checkpoints


def sample_shards(path: PathLike, count: int) -> ParquetDirectory:
    """Return the directory at `path`, restricted to `count` evenly spaced files."""
    directory = ParquetDirectory.from_path(path)
    files = list(directory.file_schemas.items())
    indices = sample_evenly(len(files), count, np.round)
    return replace(directory, file_schemas=dict(files[index] for index in indices))


def predict_shards(
    prepare_forecast: Callable[
        [list[ParquetDirectory]], tuple[Callable[[ParquetDirectory], Any], str]
    ],
    config: ReadConfig,
    path: PathLike,
    output_directory: PathLike,
) -> list[Note]:
    """Write one forecast file per shard in `path`, resuming an earlier run; return the notes.

    `prepare_forecast` takes all shards, and returns the per-shard function and its fingerprint.
    """
    directory = ParquetDirectory.from_path(path)
    if Path(output_directory).resolve().is_relative_to(directory.path):
        raise InputError(f"The output {output_directory} is inside the input directory {path}.")
    shards = [
        replace(directory, file_schemas={name: schema})
        for name, schema in directory.file_schemas.items()
    ]
    with parallel.enter_stage(0):  # forecast origins depend on the last time of all shards
        (first_span, *other_spans), ids = zip(
            *parallel.run_tasks(partial(_scan_shard, config), shards)
        )
        span = keep_edge_times(first_span.append(other_spans).unique().sort_values())
        shards = [replace(shard, history_span=span) for shard in shards]
        forecast, run_key = prepare_forecast(shards)
    events = import_events(config, pd.concat(ids), True, []).events
    run_key = compute_fingerprint(run_key, span.tolist(), events)
    shards_by_checkpoint: dict[Checkpoint, ParquetDirectory] = {}
    for file, shard in zip(directory.file_schemas, shards):
        name = "-".join(file.relative_to(directory.path).parts).removesuffix(".parquet")
        cache_key = compute_fingerprint(
            run_key, config, file.stat().st_size, file.stat().st_mtime_ns
        )
        shards_by_checkpoint[
            ShardCheckpoint(
                create_output_directory(output_directory) / f"{name}.parquet", cache_key
            )
        ] = shard
    output_paths = {checkpoint.path for checkpoint in shards_by_checkpoint}
    for existing_path in Path(output_directory).glob("[!.]*.parquet"):
        if existing_path not in output_paths or _is_external_file(existing_path):
            raise InputError(
                f"The output directory holds other data ({existing_path.name}). Use an empty one."
            )

    notes: list[Note] = []
    task = partial(_forecast_shard, forecast)
    if reused_count := run_with_checkpoints(
        task, shards_by_checkpoint, lambda result: notes.extend(result[1])
    ):
        notes.insert(0, Note(f"Kept {format_count(reused_count, 'file')} of an earlier run."))
    _reject_split_series(
        {
            checkpoint.path: file
            for checkpoint, file in zip(shards_by_checkpoint, directory.file_schemas)
        }
    )
    return merge_notes(notes)


def _scan_shard(config: ReadConfig, shard: ParquetDirectory) -> tuple[pd.Index, pd.DataFrame]:
    """Return the history span of `shard`, and its ids if new events must be validated."""
    try:
        rows = localize_rows(import_rows(shard, config, []).rows, config)
        return rows.compute_history_span(config), rows.ids[
            : 0 if config.new_events is None else None
        ]
    except InputError as error:
        raise InputError(f"{shard}: ", error.message) from None


def _forecast_shard(
    forecast: Callable[[ParquetDirectory], Any], shard: ParquetDirectory
) -> tuple[Any, list[Note]]:
    """Return the forecast table of `shard` and its notes; the table is None if it is skipped."""
    try:
        with parallel.enter_stage(0):
            result = forecast(shard)
    except NoForecastableSeriesError as error:
        return None, [Note(Message(f"Left out {shard}: ", error.message), warn=True)]
    except InputError as error:
        raise InputError(f"{shard}: ", error.message) from None
    parallel.report_progress(1)
    table = pa.Table.from_pandas(result.frame, preserve_index=False)
    id_metadata = {b"rnncast_ids": str(len(result.data.panel.ids.columns))}
    return table.replace_schema_metadata(table.schema.metadata | id_metadata), result.notes


class ShardCheckpoint(Checkpoint):
    """One shard's forecasts, with the cache key in the Parquet metadata."""

    def load_key_and_result(self) -> tuple[str, pa.Table]:
        table = pq.ParquetFile(self.path, page_checksum_verification=True).read()
        return (table.schema.metadata or {}).get(b"rnncast", b"").decode(), table

    def write_result(self, result: tuple[pa.Table | None, list[Note]]) -> None:
        if (table := result[0]) is None:
            return self.path.unlink(missing_ok=True)
        keyed_table = table.replace_schema_metadata(
            table.schema.metadata | {b"rnncast": self.cache_key}
        )
        with write_atomically(self.path) as temporary_path:
            write_parquet(keyed_table, temporary_path)


def _is_external_file(path: Path) -> bool:
    """Return whether `path` is valid Parquet without a cache key; a corrupt file is rewritten."""
    try:
        return b"rnncast" not in (pq.read_schema(path).metadata or {})
    except (pa.ArrowException, OSError):
        return False


def _reject_split_series(sources: dict[Path, Path]) -> None:
    """Delete the outputs that share a series, forecast from partial histories, and raise.

    `sources` maps every output file to its input file.
    """
    hashes = {}
    for target in filter(Path.exists, sources):
        # Not `pd.read_parquet`: an Arrow thread may free its Python file at exit, which aborts.
        with pq.ParquetFile(target) as file:
            schema = file.schema_arrow
            ids = file.read(schema.names[: int(schema.metadata[b"rnncast_ids"])]).to_pandas()
        hashes[target] = pd.util.hash_pandas_object(ids.assign(_=0).drop_duplicates(), index=False)
    if not hashes:
        raise InputError("No file has a series to forecast. Predict one of them to see why.")
    all_hashes = pd.concat(hashes)
    invalid_outputs = all_hashes[all_hashes.duplicated(keep=False)].index.unique(0)
    for target in invalid_outputs:
        target.unlink()
    if len(invalid_outputs):
        raise InputError(
            f"A series is spread over several files, such as {sources[invalid_outputs[0]].name}. "
            "To predict file by file, each must hold whole series. Partition by id, or give ",
            Option("output"),
            " a file name.",
        )
