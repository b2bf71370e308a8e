"""Joint samples by a Gaussian copula: ARMA shocks set the ranks, and quantiles the values."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from rnncast.data.forecast import Forecast
from rnncast.data.ragged import Floats, Ints
from rnncast.postprocessing.dependence import ErrorAutocorrelation
from rnncast.postprocessing.distribution import (
    compute_expected_abs_error,
    compute_interpolation_weights,
    get_quantiles,
    make_probability_midpoints,
)
from rnncast.postprocessing.hierarchy import Hierarchy, allocate_discrepancies
from rnncast.postprocessing.temporal_aggregation import Periods
from rnncast.runtime import parallel

DRAW_COUNT = 2000  # Monte Carlo draws per temporal aggregate
SERIES_PER_TASK = 500
SERIES_PER_BLOCK = 50  # keeps a block's draws in the CPU cache
MIN_PATH_COUNT = 50  # a smaller stratified sample would not reach the tails
PATH_FITTING_ITERATIONS = 3


def _iter_arma_errors(
    shock_weight: Floats, decay: Floats, shocks: Iterable[Floats]
) -> Iterator[Floats]:
    """Yield the ARMA(1,1) errors per step, unnormalized because only their ranks are used."""
    state = np.zeros(1)
    for shock in shocks:
        yield shock + shock_weight * state
        state = decay * state + shock


def _reorder_by_rank(template: Floats, sorted_values: Floats) -> Floats:
    """Return the rows of `sorted_values` permuted to have the ranks of the rows of `template`."""
    result = np.empty(sorted_values.shape)
    np.put_along_axis(result, template.argsort(axis=-1), sorted_values, axis=-1)
    return result


def simulate_period_forecasts(
    forecast: Forecast,
    periods: Periods,
    autocorrelation: ErrorAutocorrelation,
    combine: str,
    observed_aggregates: Floats,
) -> Forecast:
    """Return the [row, 1] median, quantiles and mean of `combine` over each period's steps."""
    labels = np.unique(
        [autocorrelation.shock_weight, autocorrelation.decay], axis=1, return_inverse=True
    )[1].ravel()
    clusters = [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]
    groups = [
        group for cluster in clusters for group in _split_into_batches(cluster, SERIES_PER_TASK)
    ]
    with parallel.enter_stage(0):
        task = partial(
            _summarize_period_draws,
            forecast,
            periods,
            autocorrelation,
            combine,
            observed_aggregates,
        )
        rows, summaries = map(np.concatenate, zip(*parallel.run_tasks(task, groups)))
    statistics, grid = summaries[rows.argsort(), None], forecast.probabilities
    return Forecast(
        statistics[..., grid.index(0.5)], statistics[..., :-1], grid, statistics[..., -1]
    )


def _summarize_period_draws(
    forecast: Forecast,
    periods: Periods,
    autocorrelation: ErrorAutocorrelation,
    combine: str,
    observed_aggregates: Floats,
    cluster: Ints,
) -> tuple[Ints, Floats]:
    """Return the period rows of the series `cluster`, and [row, quantiles + mean] statistics.

    These series have equal ARMA parameters and use the same ranks, so a step's draws are one matrix
    product.
    """
    quantiles, grid = get_quantiles(forecast), forecast.probabilities
    weights = compute_interpolation_weights(grid, make_probability_midpoints(DRAW_COUNT)).T.copy()
    positions = np.clip(np.array(grid) * DRAW_COUNT - 0.5, 0, DRAW_COUNT - 1)
    below, above, fractions = (
        np.floor(positions).astype(int),
        np.ceil(positions).astype(int),
        positions % 1,
    )
    shocks = np.random.default_rng(0).standard_normal((quantiles.shape[1], DRAW_COUNT // 2))
    errors = _iter_arma_errors(
        autocorrelation.shock_weight[cluster[0]],
        autocorrelation.decay[cluster[0]],
        np.hstack([shocks, -shocks]),
    )
    ranks = np.array(list(errors)).argsort().argsort()

    rows, summaries = [np.empty(0, int)], [np.empty((0, len(grid) + 1))]
    for series in _split_into_batches(cluster, SERIES_PER_BLOCK):
        steps = (
            quantiles[series, step] @ weights.take(step_ranks, 0).T
            for step, step_ranks in enumerate(ranks)
        )
        for closed_rows, draws in periods.iter_aggregates(
            series, steps, combine, observed_aggregates
        ):
            draws.sort()
            draw_quantiles = draws[:, below] + fractions * (draws[:, above] - draws[:, below])
            rows.append(closed_rows)
            summaries.append(np.column_stack([draw_quantiles, draws.mean(axis=1)]))
        parallel.report_progress(0)
    return np.concatenate(rows), np.concatenate(summaries)


def _split_into_batches(series: Ints, batch_size: int) -> list[Ints]:
    return np.split(series, range(batch_size, len(series), batch_size))


def sample_paths(
    forecast: Forecast,
    autocorrelation: ErrorAutocorrelation,
    loadings: Floats,
    hierarchy: Hierarchy | None,
    matrix: Any,
    path_count: int,
    seeds: tuple[int, int],
) -> Floats:
    """Return [series + totals, step, path] samples, with rows ordered as in `forecast`.

    `seeds[0]` seeds the common factors, and both `seeds` the idiosyncratic shocks.
    """
    quantiles, series_count, draw_count = (
        get_quantiles(forecast),
        len(loadings),
        max(path_count, MIN_PATH_COUNT),
    )
    weights = compute_interpolation_weights(
        forecast.probabilities, make_probability_midpoints(draw_count)
    )
    widths = compute_expected_abs_error(forecast, forecast.point)
    common_rng, local_rng = np.random.default_rng(seeds[0]), np.random.default_rng(seeds)
    idiosyncratic_std = np.sqrt(np.maximum(1 - np.sum(loadings**2, axis=1, keepdims=True), 0))
    shocks = (
        loadings @ common_rng.standard_normal((loadings.shape[1], draw_count))
        + idiosyncratic_std * local_rng.standard_normal((series_count, draw_count))
        for _ in range(quantiles.shape[1])
    )
    paths = np.empty((*quantiles.shape[:2], path_count))
    groupings = (
        [hierarchy.get_grouping_slice(grouping) for grouping in hierarchy.groupings_finest_first]
        if hierarchy
        else []
    )
    grouping_matrices = [(rows, matrix[rows]) for rows in groupings]
    for step, errors in enumerate(
        _iter_arma_errors(
            autocorrelation.shock_weight[:series_count, None],
            autocorrelation.decay[:series_count, None],
            shocks,
        )
    ):
        sorted_values = quantiles[:, step] @ weights
        values = _reorder_by_rank(errors, sorted_values[:series_count])
        if hierarchy:
            values = _fit_paths_to_totals(
                values, sorted_values, widths[:series_count, step], grouping_matrices
            )
            paths[series_count:, step] = matrix @ values[:, :path_count]
        paths[:series_count, step] = values[:, :path_count]
        parallel.report_progress(0)
    return paths


def _fit_paths_to_totals(
    values: Floats,
    sorted_values: Floats,
    widths: Floats,
    grouping_matrices: list[tuple[slice, Any]],
) -> Floats:
    """Permute the paths of `values` per series so that their sums match the totals' quantiles.

    `grouping_matrices` holds, per grouping, its slice of totals and their summing matrix.
    """
    series_count = len(values)
    for _ in range(PATH_FITTING_ITERATIONS):
        for rows, matrix in grouping_matrices:
            sums = matrix @ values
            discrepancies = _reorder_by_rank(sums, sorted_values[series_count:][rows]) - sums
            values = values + allocate_discrepancies(matrix, discrepancies, widths[:, None])
        values = _reorder_by_rank(values, sorted_values[:series_count])
    return values
