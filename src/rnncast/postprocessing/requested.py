"""The post-processing pipeline: forecast, reconcile, clip, sample paths and aggregate."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from rnncast.data.forecast import Forecast, levels_to_probabilities
from rnncast.data.messages import Message, Option
from rnncast.data.notes import Note, format_number
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints, divide_or_nan
from rnncast.io.table import make_unique_name
from rnncast.models.forecaster import Forecaster
from rnncast.postprocessing import sampling
from rnncast.postprocessing.aggregate_quantiles import aggregate_forecast
from rnncast.postprocessing.backtest_residuals import BacktestResiduals
from rnncast.postprocessing.dependence import ErrorAutocorrelation, estimate_factor_loadings
from rnncast.postprocessing.distribution import compute_expected_abs_error, get_quantiles
from rnncast.postprocessing.hierarchy import (
    Hierarchy,
    impute_missing_values,
    pad_to_common_end,
    stack_series_and_totals,
)
from rnncast.postprocessing.reconcile import reconcile_forecasts
from rnncast.postprocessing.request import ForecastRequest, percent_to_probability
from rnncast.postprocessing.temporal_aggregation import Periods
from rnncast.transforms.outliers import mask_outliers_like
from rnncast.transforms.rounding import round_point

SUMMED_POINTS_MESSAGE = Message(
    "These sums add up the model's own output. For expected values, use ",
    Option("point", "mean"),
    ".",
)


@dataclass(frozen=True, eq=False)
class ForecastValues:
    """The numeric output columns. Arrays are [series, step], or [row, 1] after `to_rows`."""

    forecast: Forecast
    output_point: Floats  # the column `forecast`
    paths: Floats | None = None
    # Additive components of `output_point`, excluding the base.
    components: dict[str, Floats] = field(default_factory=dict)

    @staticmethod
    def from_forecast(forecast: Forecast, request: ForecastRequest) -> "ForecastValues":
        return ForecastValues(
            forecast, forecast.mean_or_point if request.point == "mean" else forecast.point
        )

    def apply_rounding(self, request: ForecastRequest) -> "ForecastValues":
        """Round the point forecasts if requested. Apply last, so rounding errors are not summed."""
        if not request.is_rounded:
            return self
        forecast = round_point(self.forecast)
        if (quantiles := forecast.quantiles) is not None:  # intervals keep containing the point
            unrounded, rounded = self.output_point[..., None], self.output_point[..., None].round()
            is_crossed = (quantiles - unrounded) * (quantiles - rounded) <= 0
            forecast = replace(forecast, quantiles=np.where(is_crossed, rounded, quantiles))
        return replace(self, forecast=forecast, output_point=self.output_point.round())

    def map_arrays(self, function: Callable[[Floats], Floats]) -> "ForecastValues":
        """Apply `function` to every array, with a trailing axis as in `Forecast.map_arrays`."""
        return ForecastValues(
            self.forecast.map_arrays(function),
            function(self.output_point[..., None])[..., 0],
            None if self.paths is None else function(self.paths),
            {
                name: function(component[..., None])[..., 0]
                for name, component in self.components.items()
            },
        )

    def to_rows(self) -> "ForecastValues":
        return self.map_arrays(lambda array: array.reshape(-1, 1, array.shape[-1]))

    @staticmethod
    def concatenate(parts: Sequence["ForecastValues"], rows: Ints) -> "ForecastValues":
        forecast = Forecast.concatenate([part.forecast for part in parts], rows)
        return ForecastValues(forecast, np.concatenate([part.output_point for part in parts])[rows])

    def select_intervals(self, request: ForecastRequest) -> Forecast:
        return self.forecast.interpolate_quantiles(levels_to_probabilities(request.levels))

    def select_quantiles(self, request: ForecastRequest) -> dict[float, Floats]:
        interpolate = self.forecast.interpolate_quantiles
        return {
            percent: get_quantiles(interpolate((percent_to_probability(percent),)))[..., 0]
            for percent in request.quantiles
        }

    def to_columns(self, name: str, request: ForecastRequest) -> dict[str, Floats]:
        """Return flat columns for the model `name`, following utilsforecast's naming."""
        columns = {name: self.output_point}
        for level, (low, high) in self.select_intervals(request).intervals.items():
            columns |= {f"{name}-lo-{level:g}": low, f"{name}-hi-{level:g}": high}
        if request.includes_mean and self.forecast.mean is not None:
            columns[f"{name}-mean"] = self.forecast.mean
        columns |= {
            f"{name}-q-{percent:g}": values
            for percent, values in self.select_quantiles(request).items()
        }
        if self.components:
            columns["part-base"] = self.output_point - sum(self.components.values())
            columns |= {
                make_unique_name(f"part-{n}", ["part-base"]): p for n, p in self.components.items()
            }
        if self.paths is not None:
            columns |= {f"path-{n + 1}": self.paths[..., n] for n in range(request.path_count)}
        return {name: values.reshape(-1) for name, values in columns.items()}


@dataclass(frozen=True, eq=False)
class TotalForecasts:
    """The history and per-step forecasts of the totals, before temporal aggregation."""

    history: Panel
    step_values: ForecastValues
    summing_matrix: Any  # [total, series]


@dataclass(frozen=True, eq=False)
class RequestedForecasts:
    """The output for a `ForecastRequest`, with the intermediate results that reports use."""

    request: ForecastRequest
    ids: pd.DataFrame  # of the bottom-level series, then of any totals
    periods: Periods
    period_values: ForecastValues  # one row per period
    step_values: ForecastValues  # of the bottom-level series, before temporal aggregation
    notes: list[Note]
    panel: Panel  # the bottom-level series as passed to the model
    unreconciled_point: Floats  # the base forecast, before reconciliation
    totals: TotalForecasts | None
    # Of the bottom-level series; None if the request does not need it.
    autocorrelation: ErrorAutocorrelation | None

    def compute_components(self, forecaster: Forecaster, series: Ints) -> dict[str, Floats]:
        """Return the [series, step] components for `series`, even without `request.explain`."""
        if self.step_values.components:
            return {
                name: component[series] for name, component in self.step_values.components.items()
            }
        panel = self.panel.take(series)
        return _compute_scaled_components(
            forecaster,
            panel,
            self.unreconciled_point[series],
            self.step_values.output_point[series],
        )

    @staticmethod
    def from_forecaster(
        forecaster: Forecaster,
        panel: Panel,
        shifts: Ints,
        horizon: int,
        request: ForecastRequest,
        hierarchy: Hierarchy | None = None,
        autocorrelation: ErrorAutocorrelation | None = None,
    ) -> "RequestedForecasts":
        """Forecast `horizon` steps from the end of every series and apply `request`.

        `autocorrelation`, if set, is used for the series of `panel` in place of a new estimate.
        """
        request = request.resolve_for_model(forecaster)
        notes = list[Note]()
        series_count = len(panel)
        if hierarchy:
            panel, notes = pad_to_common_end(panel, horizon)
            notes += hierarchy.build_subtotal_notes(panel)
        forecast_args = horizon, request.required_probabilities, request.needs_mean
        base_forecast = forecaster.forecast(panel, Origins.at_end(panel), *forecast_args)
        if request.floor < 0 and not request.allows_negative:
            notes += _build_zero_floor_notes(panel, base_forecast)
        panel = forecaster.mask_padding(panel)  # also for residuals and the totals' history
        stacked_panel, total_forecasts, matrix, residuals = panel, None, None, None
        # Residuals cover the fitted horizon, so that a shorter `horizon` gives a prefix of it.
        residual_horizon = max(horizon, forecaster.horizon)
        if hierarchy:
            residuals = BacktestResiduals.from_backtest(
                forecaster, panel, residual_horizon, uses_mean=bool(request.point)
            )
            forecast = request.apply_bounds(
                reconcile_forecasts(panel, hierarchy, residuals, base_forecast)
            )
            matrix = hierarchy.summing_matrix.multiply(panel.ends == panel.ends.max()).tocsr()
            forecast = Forecast.concatenate(
                [forecast, aggregate_forecast(forecast, hierarchy, matrix, residuals)]
            )
            total_history = hierarchy.aggregate_history(panel)
            stacked_panel = stack_series_and_totals(panel, total_history, hierarchy.ids)
            shifts = np.zeros(len(hierarchy.ids), int)
        else:
            forecast = request.apply_bounds(base_forecast)
        values = ForecastValues.from_forecast(forecast, request)
        notes += forecast.notes

        if request.explain:
            components = _compute_scaled_components(
                forecaster, panel, base_forecast.mean_or_point, values.output_point[:series_count]
            )
            if matrix is not None:
                components = {
                    name: np.r_[component, matrix @ component]
                    for name, component in components.items()
                }
            values = replace(values, components=components)
        if request.needs_autocorrelation:
            stacked_autocorrelation = autocorrelation = (
                autocorrelation
                or ErrorAutocorrelation.from_backtest(forecaster, panel, residual_horizon)
            )
            if residuals:
                variances = (
                    compute_expected_abs_error(base_forecast, base_forecast.point) ** 2
                ).sum(axis=1)
                is_mostly_new = 2 * (matrix @ (variances * panel.is_new)) > matrix @ variances
                stacked_autocorrelation = ErrorAutocorrelation.concatenate(
                    [
                        autocorrelation,
                        ErrorAutocorrelation.from_aggregated_errors(
                            total_history, matrix, residuals, is_mostly_new
                        ),
                    ]
                )
        if request.path_count:
            seeds = request.seed, zlib.crc32("".join(panel.format_labels()).encode())
            joint_distribution = (
                forecast,
                stacked_autocorrelation,
                estimate_factor_loadings(panel),
                hierarchy,
                matrix,
            )
            values = replace(
                values, paths=sampling.sample_paths(*joint_distribution, request.path_count, seeds)
            )

        periods, period_notes = Periods.from_panel(
            stacked_panel, shifts, horizon, request.per, request.cumulative, request.is_additive
        )
        period_values = values.to_rows()
        if request.has_temporal_aggregation:
            clipped_periods = periods.clip_to_history(stacked_panel)
            masked_panel = observed = mask_outliers_like(forecaster.predictor, panel)
            if hierarchy:
                observed = stack_series_and_totals(
                    masked_panel, hierarchy.aggregate_history(masked_panel), hierarchy.ids
                )
            imputed_panel = replace(
                stacked_panel, values=impute_missing_values(observed), ignored_values=None
            )
            observed_aggregates = clipped_periods.aggregate_observed(imputed_panel, request.combine)
            period_values = _aggregate_over_periods(
                values, clipped_periods, stacked_autocorrelation, observed_aggregates, request
            )
            period_notes += _build_imputation_notes(masked_panel, clipped_periods)
        if request.has_aggregation and not request.point and not request.is_extremum:
            period_notes.append(Note(SUMMED_POINTS_MESSAGE))
        values = replace(values, paths=None).apply_rounding(request)
        period_values = period_values.apply_rounding(request)
        if hierarchy:
            total_forecasts = TotalForecasts(
                total_history, values.map_arrays(lambda array: array[series_count:]), matrix
            )
        step_values = values.map_arrays(lambda array: array[:series_count])
        notes = [*notes, *period_notes]
        return RequestedForecasts(
            request,
            stacked_panel.ids,
            periods,
            period_values,
            step_values,
            notes,
            panel,
            base_forecast.mean_or_point,
            total_forecasts,
            autocorrelation,
        )


def _build_zero_floor_notes(panel: Panel, forecast: Forecast) -> list[Note]:
    """Warn of strictly positive series whose forecast is clipped at zero."""
    is_zero = forecast.point == 0
    series = np.flatnonzero((panel.ragged.min(panel.values) > 0) & is_zero.any(axis=1))
    text = Message(
        "These forecasts fall to zero and are held there, since no value has been negative. "
        "If one can be, give a ",
        Option("floor"),
        " below zero",
    )
    return panel.build_warning(text, series, panel.ends[series] + is_zero[series].argmax(axis=1))


def _compute_scaled_components(
    forecaster: Forecaster, panel: Panel, center: Floats, output_point: Floats
) -> dict[str, Floats]:
    """Return the components of the base forecast `center`, rescaled to `output_point`."""
    model_components = forecaster.explain(panel, center.shape[1])
    components = {"season": np.zeros_like(center)} | model_components
    # Where `center` is near zero, the largest component is a better measure of scale.
    scale = np.max(np.abs([center, *components.values()]), axis=0)
    factor = 1 + np.nan_to_num(
        divide_or_nan((output_point - center) * np.where(center < 0, -1, 1), scale)
    )
    return {name: component * factor.clip(0, 3) for name, component in components.items()}


def _aggregate_over_periods(
    values: ForecastValues,
    periods: Periods,
    autocorrelation: ErrorAutocorrelation,
    observed_aggregates: Floats,
    request: ForecastRequest,
) -> ForecastValues:
    steps, combine = values.forecast, request.combine
    simulated = sampling.simulate_period_forecasts(
        steps, periods, autocorrelation, combine, observed_aggregates
    )
    additive_values = replace(values, forecast=replace(steps, quantiles=None), components={})
    rows = additive_values.map_arrays(
        lambda array: periods.aggregate_steps(array, combine, observed_aggregates)
    )
    # The maximum of the means is below the mean of the maximum, so extrema are simulated.
    point = simulated.point if request.point or request.is_extremum else rows.forecast.point
    mean = simulated.mean if request.is_extremum and steps.mean is not None else rows.forecast.mean
    forecast = replace(simulated, point=point, mean=mean)
    components = {
        name: periods.aggregate_steps(component[..., None], combine, np.zeros(len(periods)))[..., 0]
        for name, component in values.components.items()
    }
    return replace(
        ForecastValues.from_forecast(forecast, request), paths=rows.paths, components=components
    )


def _build_imputation_notes(panel: Panel, periods: Periods) -> list[Note]:
    bottom_periods = periods[periods.series < len(panel)]
    series = np.unique(
        bottom_periods.series[np.isnan(bottom_periods.aggregate_observed(panel, "sum"))]
    )
    last_gaps = panel.ragged.max(np.where(np.isnan(panel.actual), panel.ragged.step_indices, 0))[
        series
    ]
    gap_steps = last_gaps.astype(int)
    imputed_values = impute_missing_values(panel)[panel.ragged.offsets[series] + gap_steps]
    text = "Missing values of the period that has begun were taken as the recent mean"
    return panel.build_warning(
        text, series, panel.starts[series] + gap_steps, [*map(format_number, imputed_values)]
    )
