"""`backtest` and `score`: rolling-origin evaluation, and the accuracy of stored forecasts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from rnncast.api.inputs import read_with_hierarchy
from rnncast.api.recipes import resolve_recipe
from rnncast.api_wrapper import wrap_public_api
from rnncast.data.backtest_forecasts import BacktestForecasts
from rnncast.data.errors import InputError
from rnncast.data.forecast import levels_to_probabilities
from rnncast.data.messages import Option
from rnncast.data.split import CutoffAlignment, Split, make_rolling_splits
from rnncast.diagnostics.stockout_detection import add_stockout_warning
from rnncast.evaluation.backtest import Backtester
from rnncast.frames import DataSource, Frame
from rnncast.io.dataset import read_dataset
from rnncast.io.outputs import OutputPaths
from rnncast.io.read_config import ReadConfig
from rnncast.io.readers.source import load_table
from rnncast.models.methods.grouped import drop_static_columns
from rnncast.models.names import ModelSpec, named_recipe
from rnncast.models.recipe import Recipe
from rnncast.options import (
    DEFAULT_LEVELS,
    BacktestOptions,
    Levels,
    ScoreOptions,
    build_read_config,
    open_run_context,
    reject_unused_options,
    validate_horizon,
    validate_integer,
    validate_options,
)
from rnncast.postprocessing.forecast_evaluation import ForecastEvaluation
from rnncast.postprocessing.hierarchy import stack_series_and_totals
from rnncast.postprocessing.request import ForecastRequest
from rnncast.postprocessing.stored import match_forecasts_to_actuals
from rnncast.results.forecasts import Result
from rnncast.results.scores import Backtest, Score
from rnncast.runtime import parallel
from rnncast.runtime.files import PathLike


@wrap_public_api
def backtest(
    data: DataSource[Frame],
    horizon: int,
    *,
    models: ModelSpec | Sequence[ModelSpec] = "auto",
    folds: int | None = None,
    step: int | None = None,
    refit: bool = True,
    align: CutoffAlignment = "calendar",
    level: Levels = DEFAULT_LEVELS,
    mean: bool = False,
    output: PathLike | None = None,
    report: PathLike | None = None,
    **options: Unpack[BacktestOptions],
) -> Backtest[Frame]:
    """Score models and seasonal naive by rolling-origin evaluation (time series cross-validation).

    Args:
        data: A pandas or Polars frame, or the path of a table.
        horizon: The number of steps to forecast from each cut-off.
        models: A model name, recipe file or `Recipe`, or a list of them to compare.
        folds: The number of cut-offs. By default 1, or without `refit` enough to cover the last 20%
            of the history.
        step: The number of steps between cut-offs; by default `horizon`.
        refit: Fit at every cut-off if True, only at the first if False.
        align: Cut all series at the same dates ("calendar"), or each relative to its end
            ("series").
        level, mean, output, report, options: As for `forecast`, except `paths` and `explain`.

    Returns:
        A `Backtest` with the scores, and the forecasts beside their actual values.

    Example:
        >>> test = rnncast.backtest("examples/sales.csv", horizon=6, models="smooth", folds=3)
        >>> sorted(test.scores["model"])
        ['smooth', 'snaive']
    """
    validated = validate_options(options, BacktestOptions, backtest)
    horizon = validate_horizon(horizon)
    request = ForecastRequest.from_options(validated, level, mean)
    specs: Any = models if isinstance(models, list | tuple) else [models]
    outputs = OutputPaths.from_arguments(output, report, data, options.get("events"), *specs)
    folds = None if folds is None else validate_integer("folds", folds)
    step = None if step is None else validate_integer("step", step)
    if step and refit and not folds:
        raise InputError(
            Option("step"),
            " lies between cut-offs, but there is only one. Give ",
            Option("folds"),
            " too.",
        )
    recipes: dict[str, Recipe] = {}
    for recipe in (resolve_recipe(spec, validated) for spec in specs):
        if recipes.setdefault(recipe.name, recipe) != recipe:
            raise InputError(f"Two different recipes are named {recipe.name!r}. Rename one.")
    # An option counts as used if at least one of the models uses it.
    used_options = {
        name
        for name in validated
        if any(name not in recipe.get_ignored_settings() for recipe in recipes.values())
    }
    notes = [
        note
        for recipe in recipes.values()
        for note in recipe.check_ignored_settings(exempt_names=used_options)
    ]
    requested_names = set(recipes)
    recipes.setdefault("snaive", named_recipe("snaive"))

    with open_run_context("Backtesting", validated):
        read_config = build_read_config(validated, *(recipe.group for recipe in recipes.values()))
        dataset, hierarchy = read_with_hierarchy(
            data, read_config, request, future_row_count=horizon, defers_decisions=True
        )
        if hierarchy and align == "series" and np.ptp(dataset.panel.ends):
            raise InputError(
                Option("total"),
                " needs all series cut at one date. Use ",
                Option("align", "calendar"),
                ".",
            )
        splits = make_rolling_splits(dataset.panel, horizon, folds, step, align, refit)
        combined_split = Split.concatenate(splits)[0]
        if hierarchy:
            # All folds score the same totals, so only the first fold's history defines them.
            origins = combined_split.origins
            first_cutoff = int(
                (combined_split.panel.starts[origins.series] + origins.history_lengths).min()
            )
            first_panel = dataset.resolve_split(splits[0])[0].panel
            hierarchy = hierarchy.exclude_subtotals(first_panel, request.groupings, first_cutoff)
        backtester = Backtester(dataset, request, hierarchy, align)
        outputs.check_row_count(len(combined_split.origins) * horizon)
        group_columns = {recipe.group for recipe in recipes.values() if recipe.group}
        group_columns -= set(build_read_config(validated).static)
        results, fitted_count = {}, max(len(recipes) - 1, 1)
        for model_index, (name, recipe) in enumerate(recipes.items()):
            panel = drop_static_columns(dataset.panel, group_columns - {recipe.group})
            model_splits = [replace(split, panel=panel) for split in splits]
            with parallel.enter_stage(
                0 if name == "snaive" else 1 / fitted_count, 1 / max(fitted_count - model_index, 1)
            ):
                results[name] = backtester.run_folds(recipe, model_splits)
    probabilities = levels_to_probabilities(request.levels)
    step_forecasts = {
        name: result.step_forecast.interpolate_quantiles(probabilities)
        for name, result in results.items()
    }
    # Drop seasonal naive's notes unless it was requested in `models`.
    step_forecasts |= {
        name: replace(forecast, notes=())
        for name, forecast in step_forecasts.items()
        if name not in requested_names
    }
    backtest_forecasts = BacktestForecasts(combined_split, step_forecasts)
    actual_panel = dataset.panel
    if hierarchy:
        actual_panel = stack_series_and_totals(
            actual_panel, hierarchy.aggregate_history(actual_panel), hierarchy.ids
        )
    period_values = {name: result.period_values for name, result in results.items()}
    evaluation = ForecastEvaluation(actual_panel, results["snaive"].periods, period_values, request)
    return outputs.write_result(Backtest(dataset, evaluation, backtest_forecasts, refit, notes))


@wrap_public_api
def score(
    forecast: Any,
    actuals: DataSource[Frame],
    *,
    output: PathLike | None = None,
    report: PathLike | None = None,
    **options: Unpack[ScoreOptions],
) -> Score[Frame]:
    """Score stored forecasts against the actual values observed since.

    Args:
        forecast: A table returned by `forecast` or `predict`, or its path.
        actuals: A table with the schema of the one that was forecast. MASE and RMSSE need the
            history in it too.
        output: Also write the forecasts beside their actual values to this file.
        report: Also write a report to this .html file.
        options: Read options for `actuals`; for temporal aggregates stored by 0.2.0, also the `per`
            and `cumulative` that produced them.

    Returns:
        A `Score` with the scores, and the forecasts beside their actual values.

    Example:
        >>> test = rnncast.backtest("examples/sales.csv", horizon=6, models="smooth")
        >>> stored = test.forecasts.rename(columns={"smooth": "forecast"})
        >>> sorted(rnncast.score(stored, "examples/sales.csv").scores["model"])
        ['forecast', 'snaive']
    """
    validated = validate_options(options, ScoreOptions, score)
    outputs = OutputPaths.from_arguments(output, report, forecast, actuals)
    reject_unused_options(validated, ("holidays", "events"), "on the scores of stored forecasts")
    dataset = add_stockout_warning(read_dataset(actuals, build_read_config(validated)))
    stored = forecast.frame if isinstance(forecast, Result) else forecast
    stored_table = load_table(stored, ReadConfig(missing=dataset.long_form_config.missing), [])
    evaluation, notes = match_forecasts_to_actuals(
        stored_table, dataset, ForecastRequest.from_options(validated)
    )
    return outputs.write_result(Score(dataset, evaluation, [*dataset.notes, *notes]))
