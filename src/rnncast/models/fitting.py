"""The fitting loop: fit a validation model, calibrate it on the holdout, refit on all data."""

from dataclasses import replace
from typing import Literal

import numpy as np

from rnncast.data.backtest_forecasts import BacktestForecasts
from rnncast.data.errors import InputError
from rnncast.data.notes import Note
from rnncast.data.panel import Panel
from rnncast.data.ragged import Ints
from rnncast.data.split import make_holdout_split
from rnncast.models.forecaster import Forecaster
from rnncast.models.holdout_metrics import HoldoutMetrics, add_naive_benchmark
from rnncast.models.recipe import Recipe
from rnncast.models.rolling_origin import forecast_remaining_series
from rnncast.models.unused import check_unused_inputs
from rnncast.runtime import parallel
from rnncast.transforms.cold_start.launches import drop_padding
from rnncast.transforms.cold_start.predecessor_scaling import rescale_predecessors

MIN_SAMPLED_SERIES = 200  # overrides `Method.max_training_points`
NO_HOLDOUT_MESSAGE = (
    "The series are too short to hold any part out, so intervals are not calibrated."
)


# The outputs that the caller needs; a level includes those before it. "report" scores all holdout
# series, "summary" only a subsample.
RequiredOutputs = Literal["points", "intervals", "summary", "report"]


def fit_forecaster(
    recipe: Recipe,
    panel: Panel,
    horizon: int,
    seed: int,
    required_outputs: RequiredOutputs = "summary",
) -> tuple[Forecaster, BacktestForecasts | None, list[Note]]:
    """Fit `recipe` to `panel` for `horizon` steps.

    Returns the forecaster, its holdout forecasts (None if not scored) and warnings. Data is held
    out only if the method calibrates on it or `required_outputs` includes scores.
    """
    method, panel = recipe.as_method(), rescale_predecessors(panel)
    if recipe.supports_cold_start:
        panel = drop_padding(panel)
    series_indices = _sample_training_series(panel, method.max_training_points, seed)
    training_panel = panel if len(series_indices) == len(panel) else panel.take(series_indices)
    needs_calibration = method.needs_holdout(panel, needs_intervals=required_outputs != "points")
    needs_scores = required_outputs in ("summary", "report")
    validation = method.get_validation_method() if needs_calibration or needs_scores else None
    split = make_holdout_split(training_panel, horizon) if validation else None

    validation_model = None
    backtest_forecasts = None
    holdout_metrics = None
    validation_fraction = 0.0
    if validation and split:
        validation_method, validation_fraction = validation
        with parallel.enter_stage(validation_fraction, validation_fraction):
            history = split.get_training_panel()
            validation_model = validation_method.build_pipeline(history, horizon, seed).fit(history)
        with parallel.enter_stage(0):
            scored_split = method.subsample_holdout(split)
            validation_model, forecast = validation_model.calibrate_on_holdout(
                *scored_split.get_forecast_inputs(), scored_split.actual
            )
            if needs_scores:
                importance = method.compute_importance(validation_model, scored_split)
                if required_outputs == "report":
                    scored_split, forecast = forecast_remaining_series(
                        validation_model, split, scored_split, forecast
                    )
                forecast = forecast if method.default_point else replace(forecast, mean=None)
                backtest_forecasts = add_naive_benchmark(
                    scored_split.embed_in_panel(panel, series_indices), recipe.name, forecast
                )
                holdout_metrics = HoldoutMetrics.from_backtest(backtest_forecasts, importance)
    # The last 10% of the time limit is reserved for forecasting.
    with parallel.enter_stage(1 - validation_fraction, 0.9):
        predictor = method.build_pipeline(panel, horizon, seed).fit(
            training_panel, validation_model
        )

    notes = check_unused_inputs(predictor, panel, recipe)
    if required_outputs != "points" and needs_calibration and validation and not split:
        notes.append(Note(NO_HOLDOUT_MESSAGE, warn=True))
    forecaster = Forecaster(
        recipe=recipe,
        horizon=horizon,
        predictor=predictor,
        holdout_metrics=holdout_metrics,
        point=method.default_point,
        masks_padding=recipe.supports_cold_start,
    )
    return forecaster, backtest_forecasts, notes


def _sample_training_series(panel: Panel, max_points: float, seed: int) -> Ints:
    """Return sorted indices of a random sample of observed series, about `max_points` in total."""
    sample_size = max(len(panel) * max_points / len(panel.values), MIN_SAMPLED_SERIES)
    if not len(series_indices := np.flatnonzero(~panel.is_new)):
        raise InputError(
            "Only new series are left, with none to learn from. Give future covariates for the "
            "others too, or fit a model on them first and predict with it."
        )
    if sample_size >= len(series_indices):
        return series_indices
    return np.sort(
        np.random.default_rng(seed).choice(series_indices, int(sample_size), replace=False)
    )
