"""Vectorised exponential smoothing: a baseline, and a component of models saved by 0.1.0."""

from dataclasses import replace
from itertools import product

import numpy as np

from rnncast.base.predictor import Predictor
from rnncast.data.forecast import QUANTILE_GRID, Forecast, Probabilities
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ragged, divide_or_nan
from rnncast.networks.preprocessing.covariates import CovariateInputs
from rnncast.networks.preprocessing.seasonal import fill_gaps_seasonally
from rnncast.networks.preprocessing.spec import InputSpec
from rnncast.networks.preprocessing.stabilise import fit_stabiliser
from rnncast.networks.preprocessing.stl import decompose_stl
from rnncast.runtime import parallel

ALPHAS = 0.03, 0.1, 0.2, 0.35, 0.5, 0.7, 0.85, 1.0
# Rows of (alpha, beta, damping). The first `len(ALPHAS)` rows have no trend.
SMOOTHING_PARAMETER_GRID = np.array(
    [*product(ALPHAS, [0], [0]), *product(ALPHAS[1::2], [0.03, 0.15, 0.4], [0.85, 0.98])]
)
ROWS_PER_BLOCK = 1024
LINEAR_TREND_WINDOW = 12


class ExponentialSmoothing(Predictor):
    """The mean of the Theta method and a damped trend, on seasonally adjusted values."""

    kind: str = "smooth"
    spec: InputSpec | None = None  # if set, adjusts for the linear effect of its known covariates

    @property
    def covariate_names(self) -> set[str]:
        return {column.name for column in self.spec.known} if self.spec else set()

    def describe(self) -> str:
        return "exponential smoothing"

    def predict(
        self,
        panel: Panel,
        origins: Origins,
        horizon: int,
        probabilities: Probabilities = QUANTILE_GRID,
    ) -> Forecast:
        if not self.spec:
            return Forecast(
                _forecast_origins(panel, origins, horizon, allow_log=not panel.is_signed)
            )
        ragged, fit_lengths = panel.ragged, origins.get_min_history_lengths(panel)
        spec = self.spec.replace_fields(horizon=horizon)
        history = ragged.mask_after(panel.values, fit_lengths)
        stabiliser = fit_stabiliser(
            spec.settings.stabilise, spec.shift, history, ragged, panel.is_signed
        )
        values = stabiliser.repeat_per_series(ragged).transform(panel.values)
        covariates = CovariateInputs(spec, panel, values, fit_lengths)
        baseline = _forecast_origins(
            replace(panel, values=values - covariates.effect), origins, horizon, allow_log=False
        )
        effect = covariates.get_future_effect(origins.series, origins.get_last_point_indices(panel))
        return Forecast(
            stabiliser.take(origins.series[:, None]).inverse_transform(baseline + effect)
        )


def _forecast_origins(panel: Panel, origins: Origins, horizon: int, allow_log: bool) -> Floats:
    """Return forecasts [origin, horizon] from the last eight seasons, or at least 72 steps."""
    window_length = min(max(8 * panel.season, 72), int(origins.history_lengths.max()))
    last_values = panel.ragged.forward_fill(panel.values)[origins.get_last_point_indices(panel)]
    blocks = []
    for start in range(0, len(origins), ROWS_PER_BLOCK):
        block_origins = origins[start : start + ROWS_PER_BLOCK]
        windows = panel.extract_windows(
            block_origins.series, block_origins.history_lengths - window_length, window_length
        )
        # After a gap longer than the window, fall back on the last observation.
        is_empty = np.isnan(windows).all(axis=1)
        windows[is_empty, -1] = np.nan_to_num(last_values[start : start + ROWS_PER_BLOCK][is_empty])
        blocks.append(_forecast_windows(windows, panel.season, horizon, allow_log))
        parallel.report_progress(0)
    return np.concatenate(blocks)


def _forecast_windows(windows: Floats, season: int, horizon: int, allow_log: bool) -> Floats:
    """Return forecasts [row, horizon] from `windows` [row, time], which may be left-padded by NaN.

    With `allow_log`, strictly positive rows get multiplicative seasonality.
    """
    has_started = np.logical_or.accumulate(~np.isnan(windows), axis=1)
    ragged = Ragged(has_started.sum(axis=1))
    scales = np.maximum(np.nanmean(np.abs(windows), axis=1), 1e-300)
    values = windows[has_started] / ragged.repeat_per_series(scales)
    uses_log = (ragged.min(values) > 0) & allow_log
    log_mask = ragged.repeat_per_series(uses_log)

    stabilised = fill_gaps_seasonally(
        np.log(values, out=values.copy(), where=log_mask), ragged, season
    )
    seasonal = _estimate_shrunk_seasonality(stabilised, ragged, season)
    adjusted = np.full(windows.shape, np.nan)
    adjusted[has_started] = np.exp(stabilised - seasonal, out=stabilised - seasonal, where=log_mask)
    forecast = _forecast_theta_and_damped(adjusted, horizon)

    last_indices = ragged.offsets + ragged.lengths - 1
    offsets = np.minimum(season - 1 - np.arange(horizon) % season, ragged.lengths[:, None] - 1)
    future_seasonal = seasonal[last_indices[:, None] - offsets]
    return scales[:, None] * np.where(
        uses_log[:, None], forecast * np.exp(future_seasonal), forecast + future_seasonal
    )


def _estimate_shrunk_seasonality(values: Floats, ragged: Ragged, season: int) -> Floats:
    """Return STL's seasonal component [point], shrunk by the fraction that noise would explain."""
    seasonal, trend = decompose_stl(values, ragged, ragged.lengths, season)
    noise_variance = ragged.mean((values - seasonal - trend) ** 2) / np.maximum(
        ragged.lengths / season - 1, 1
    )
    signal_fraction = 1 - 1.2 * np.nan_to_num(
        divide_or_nan(noise_variance, ragged.mean(seasonal**2))
    )
    return seasonal * ragged.repeat_per_series(np.maximum(signal_fraction, 0))


def _forecast_theta_and_damped(windows: Floats, horizon: int) -> Floats:
    """Return the mean of the Theta and damped-trend forecasts of `windows` [row, time].

    Both select a row of `SMOOTHING_PARAMETER_GRID` by one-step squared error.
    """
    alpha, beta, damping = SMOOTHING_PARAMETER_GRID.T[:, :, None]
    is_observed = ~np.isnan(windows)
    counts = is_observed.sum(axis=1)
    time = np.where(is_observed, np.arange(windows.shape[1]), np.nan)
    time -= np.nanmean(time, axis=1, keepdims=True)
    slope = np.nan_to_num(
        divide_or_nan(np.nansum(time * windows, axis=1), np.nansum(time**2, axis=1))
    )
    slope *= np.clip((counts - 3) / 8, 0, 1)  # shrink the slope of short histories

    initial_level = np.nanmean(np.where(is_observed.cumsum(axis=1) <= 3, windows, np.nan), axis=1)
    level = np.tile(initial_level, (len(SMOOTHING_PARAMETER_GRID), 1))
    trend, squared_errors = np.zeros_like(level), np.zeros_like(level)
    for value, observed in zip(np.nan_to_num(windows).T, is_observed.T):
        trend *= damping
        level += trend
        error = np.where(observed, value - level, 0)
        squared_errors += error**2
        level += alpha * error
        trend += alpha * beta * error

    steps, row_indices = np.arange(1, horizon + 1), np.arange(len(windows))
    best_untrended = squared_errors[: len(ALPHAS)].argmin(axis=0)
    drift_offset = (1 - (1 - alpha[best_untrended]) ** counts[:, None]) / alpha[best_untrended]
    theta = level[best_untrended, row_indices, None] + slope[:, None] / 2 * (
        steps - 1 + drift_offset
    )
    # AIC-style penalty: a trend must fit better by a margin that shrinks with the sample size.
    best_overall = (squared_errors * np.where(beta > 0, np.exp(2 / counts), 1)).argmin(axis=0)
    damped = level[best_overall, row_indices, None] + trend[
        best_overall, row_indices, None
    ] * np.cumsum(damping[best_overall] ** steps, 1)
    return _blend_with_linear_trend((theta + damped) / 2, windows[:, -LINEAR_TREND_WINDOW:])


def _blend_with_linear_trend(forecast: Floats, recent_values: Floats) -> Floats:
    """Return `forecast` blended with the least-squares line through `recent_values` [row, time].

    Theta and the damped trend both attenuate a trend, so the line gets weight where it fits the
    recent values closely.
    """
    window_length = recent_values.shape[1]
    if window_length < LINEAR_TREND_WINDOW:
        return forecast
    time = np.arange(window_length + forecast.shape[1]) - (window_length - 1) / 2
    slope = recent_values @ time[:window_length] / np.sum(time[:window_length] ** 2)
    linear_trend = recent_values.mean(axis=1, keepdims=True) + slope[:, None] * time
    noise_ratio = divide_or_nan(
        (recent_values - linear_trend[:, :window_length]).std(axis=1), np.abs(slope)
    )  # NaN with a gap
    weight = np.interp(np.nan_to_num(noise_ratio, nan=1), [0.25, 0.5], [1, 0])[:, None]
    return np.where(
        weight > 0, forecast + weight * (linear_trend[:, window_length:] - forecast), forecast
    )
