"""Selects the donors of a directory of shards, reading one shard at a time."""

from collections.abc import Callable
from functools import partial

from rnncast.data.errors import InputError
from rnncast.data.panel import Panel
from rnncast.data.ragged import Ints
from rnncast.io.alignment.covariates import NoForecastableSeriesError
from rnncast.io.dataset import read_dataset
from rnncast.io.read_config import ReadConfig
from rnncast.io.readers.parquet import ParquetDirectory
from rnncast.runtime import parallel
from rnncast.transforms.cold_start.donors import (
    DonorSelection,
    ShardSelection,
    ShardSummary,
    extract_series,
)


def collect_donors(
    shards: list[ParquetDirectory], read_config: ReadConfig, horizon: int
) -> DonorSelection:
    """Return the donors that `shards` would have as one table."""
    read_panel = partial(_read_panel, read_config, horizon)
    results = parallel.run_tasks(partial(_summarize_shard, read_panel), shards)
    shards = [shard for shard, summary in zip(shards, results) if summary]
    if not (summaries := [summary for summary in results if summary]):
        return DonorSelection()
    selection = ShardSelection.from_summaries(summaries, read_config)
    tasks = [(shards[index], series) for index, series in selection.group_by_shard().items()]
    return selection.build_donors(parallel.run_tasks(partial(_read_series, read_panel), tasks))


def _read_panel(read_config: ReadConfig, horizon: int, shard: ParquetDirectory) -> Panel:
    return read_dataset(shard, read_config, horizon=horizon).panel


def _summarize_shard(
    read_panel: Callable[[ParquetDirectory], Panel], shard: ParquetDirectory
) -> ShardSummary | None:
    try:
        return ShardSummary.from_panel(read_panel(shard))
    except NoForecastableSeriesError:
        return None
    except InputError as error:
        raise InputError(f"{shard}: ", error.message) from None


def _read_series(
    read_panel: Callable[[ParquetDirectory], Panel], task: tuple[ParquetDirectory, Ints]
) -> Panel:
    shard, series = task
    return extract_series(read_panel(shard), series)
