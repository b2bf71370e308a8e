"""Estimates error autocorrelation over a directory of shards, reading one shard at a time."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from rnncast.data.errors import InputError
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints, Ragged
from rnncast.io.alignment.covariates import NoForecastableSeriesError
from rnncast.io.ids import rank_ids
from rnncast.io.readers.parquet import ParquetDirectory
from rnncast.models.forecaster import Forecaster
from rnncast.postprocessing.dependence import (
    AutocorrelationBacktest,
    PooledAutocorrelation,
    SeriesSummary,
)
from rnncast.runtime import parallel

PanelReader = Callable[[ParquetDirectory], Panel]


class _ShardStatistics(NamedTuple):
    ids: pd.DataFrame
    season: int
    summary: SeriesSummary


def pool_autocorrelation(
    forecaster: Forecaster, shards: list[ParquetDirectory], read_panel: PanelReader, horizon: int
) -> PooledAutocorrelation | None:
    """Return the parameters that `shards` would have as one table; None if they have no series."""
    results = parallel.run_tasks(partial(_summarize_shard, forecaster, read_panel), shards)
    shards = [shard for shard, result in zip(shards, results) if result]
    if not (statistics := [result for result in results if result]):
        return None
    ids, seasons, summaries = zip(*statistics)
    order = np.argsort(rank_ids(pd.concat(ids, ignore_index=True)), kind="stable")
    summary = SeriesSummary(*(np.concatenate(field)[order] for field in zip(*summaries)))
    backtest = AutocorrelationBacktest.from_summary(
        summary, seasons[0], max(horizon, forecaster.horizon)
    )

    layout, series = Ragged(np.array(list(map(len, ids)))), order[backtest.origins.series]
    shard_indices = layout.repeat_per_series(np.arange(len(shards)))[series]
    shard_origins = Origins(layout.step_indices[series], backtest.origins.history_lengths)
    rows_by_shard = {index: shard_indices == index for index in np.unique(shard_indices)}
    tasks = [(shards[index], shard_origins[rows]) for index, rows in rows_by_shard.items()]
    compute_errors = partial(_compute_shard_errors, forecaster, read_panel, backtest)
    classes, errors = np.zeros(len(series), int), np.zeros((len(series), backtest.horizon))
    for rows, result in zip(rows_by_shard.values(), parallel.run_tasks(compute_errors, tasks)):
        classes[rows], errors[rows] = result
    return backtest.fit_parameters(classes, errors)


def _summarize_shard(
    forecaster: Forecaster, read_panel: PanelReader, shard: ParquetDirectory
) -> _ShardStatistics | None:
    try:
        panel = forecaster.mask_padding(read_panel(shard))
    except NoForecastableSeriesError:
        return None
    except InputError as error:
        raise InputError(f"{shard}: ", error.message) from None
    return _ShardStatistics(panel.ids, panel.season, SeriesSummary.from_panel(forecaster, panel))


def _compute_shard_errors(
    forecaster: Forecaster,
    read_panel: PanelReader,
    backtest: AutocorrelationBacktest,
    task: tuple[ParquetDirectory, Origins],
) -> tuple[Ints, Floats]:
    shard, origins = task
    return backtest.compute_errors(forecaster, forecaster.mask_padding(read_panel(shard)), origins)
