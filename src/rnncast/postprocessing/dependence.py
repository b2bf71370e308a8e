"""Dependence of forecast errors: autocorrelation over steps and correlation across series."""

from dataclasses import dataclass
from itertools import product
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from rnncast.data import metrics
from rnncast.data.forecast import QUANTILE_GRID
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints, Mask, divide_or_nan
from rnncast.models.forecaster import Forecaster
from rnncast.models.rolling_origin import find_earliest_origins, forecast_origins
from rnncast.postprocessing.backtest_residuals import BacktestResiduals
from rnncast.postprocessing.distribution import evaluate_cdf
from rnncast.postprocessing.hierarchy import apply_summing_matrix

# Candidate (shock_weight, decay) pairs of `ErrorAutocorrelation`.
SHOCK_WEIGHT_GRID = np.array([0, 0.03, 0.06, 0.1, 0.15, 0.2, 0.3, 0.4, 0.55, 0.75, 1, 1.4, 2])
ARMA_PARAMETER_GRID = np.array(list(product(SHOCK_WEIGHT_GRID, (1, 0.95, 0.85, 0.6))))
CLUSTER_SHOCK_WEIGHTS = np.array([0.06, 0.2, 0.55, 1])  # prior shock weight per persistence class
# Size of the backtest that autocorrelations are fitted to: origins, and steps per origin.
SAMPLED_ORIGIN_COUNT = 600
MAX_RESIDUAL_STEPS = 96
PRIOR_SAMPLE_SIZE = 8
NONSEASONAL_CLASS_LAG = 4  # lag of the differences that classify series without a season
CORRELATION_WINDOW = 120  # number of recent differences that correlations are estimated from


@dataclass(frozen=True, eq=False)
class ErrorAutocorrelation:
    """ARMA(1,1) errors: e[t] = z[t] + shock_weight * sum(decay ** (k - 1) * z[t - k] for k > 0)."""

    shock_weight: Floats  # per series
    decay: Floats

    @staticmethod
    def from_backtest(forecaster: Forecaster, panel: Panel, horizon: int) -> "ErrorAutocorrelation":
        """Fit to rolling-origin errors of `forecaster`, pooled by persistence class."""
        summary = SeriesSummary.from_panel(forecaster, panel)
        backtest = AutocorrelationBacktest.from_summary(summary, panel.season, horizon)
        classes, errors = backtest.compute_errors(forecaster, panel, backtest.origins)
        return backtest.fit_parameters(classes, errors).assign_to_series(panel)

    @staticmethod
    def from_aggregated_errors(
        total_history: Panel, matrix: Any, residuals: BacktestResiduals, is_mostly_new: Mask
    ) -> "ErrorAutocorrelation":
        """Fit the totals' parameters to the sums of their series' `residuals`."""
        errors, matrix = residuals.errors[..., :MAX_RESIDUAL_STEPS], matrix[:, residuals.series]
        has_error = apply_summing_matrix(matrix, np.isfinite(errors).astype(float)) > 0
        errors = np.where(has_error, apply_summing_matrix(matrix, np.nan_to_num(errors)), np.nan)
        errors = divide_or_nan(errors, metrics.nanmean(np.abs(errors), 1)[:, None]).clip(-4, 4)
        total_indices, cutoff_indices = np.indices(errors.shape[:2]).reshape(2, -1)
        lag = _select_difference_lag(
            total_history.season, _count_observed_steps(total_history), NONSEASONAL_CLASS_LAG
        )
        classes = _classify_persistence(total_history, lag)
        parameters = _fit_variance_ratios(
            classes[total_indices],
            total_indices,
            residuals.cutoff_offsets[cutoff_indices],
            errors.reshape(len(total_indices), -1),
        )
        return ErrorAutocorrelation.from_parameters(parameters[classes], is_mostly_new)

    @staticmethod
    def from_parameters(parameters: Floats, is_new: Mask) -> "ErrorAutocorrelation":
        """Unpack `parameters` [series, 2], with a random walk where `is_new`.

        A new series' error is mostly in its level, and does not decay.
        """
        return ErrorAutocorrelation(*np.where(is_new, 1.0, parameters.T))

    @staticmethod
    def concatenate(parts: list["ErrorAutocorrelation"]) -> "ErrorAutocorrelation":
        return ErrorAutocorrelation(*np.hstack([(part.shock_weight, part.decay) for part in parts]))


@dataclass(frozen=True)
class PooledAutocorrelation:
    """ARMA(1,1) parameters per persistence class, which apply to any subset of a table."""

    difference_lag: int  # for `_classify_persistence`
    class_parameters: tuple[tuple[float, ...], ...]  # (shock_weight, decay) per class

    def assign_to_series(self, panel: Panel) -> ErrorAutocorrelation:
        classes = _classify_persistence(panel, self.difference_lag)
        parameters = np.array(self.class_parameters)[classes]
        return ErrorAutocorrelation.from_parameters(parameters, panel.is_new)


class SeriesSummary(NamedTuple):
    """The statistics per series that origins are sampled from; no observations."""

    lengths: Ints
    observed_step_counts: Ints
    earliest_origins: Ints
    means: Floats

    @staticmethod
    def from_panel(forecaster: Forecaster, panel: Panel) -> "SeriesSummary":
        return SeriesSummary(
            panel.lengths,
            _count_observed_steps(panel),
            find_earliest_origins(forecaster, panel),
            panel.ragged.mean(panel.values),
        )


@dataclass(frozen=True, eq=False)
class AutocorrelationBacktest:
    """The rolling-origin sample of a whole table, whose errors may be computed shard by shard."""

    origins: Origins
    horizon: int
    difference_lag: int

    @staticmethod
    def from_summary(
        summary: SeriesSummary, season: int, horizon: int
    ) -> "AutocorrelationBacktest":
        step_counts = summary.observed_step_counts
        horizon = max(min(horizon, MAX_RESIDUAL_STEPS, int(np.median(step_counts)) // 3), 1)
        lag = _select_difference_lag(season, step_counts, NONSEASONAL_CLASS_LAG)
        return AutocorrelationBacktest(_sample_origins(summary, horizon), horizon, lag)

    def compute_errors(
        self, forecaster: Forecaster, panel: Panel, origins: Origins
    ) -> tuple[Ints, Floats]:
        """Return the persistence class per origin, and normal scores [origin, step] of the errors.

        `origins` are some of `self.origins`, with series indices that refer to `panel`.
        """
        if not len(origins):
            return np.zeros(0, int), np.zeros((0, self.horizon))
        forecast, actual = forecast_origins(forecaster, panel, origins, self.horizon, QUANTILE_GRID)
        probabilities = evaluate_cdf(actual, forecast)
        errors = np.vectorize(NormalDist().inv_cdf)(np.nan_to_num(probabilities, nan=0.5))
        errors[np.isnan(probabilities)] = np.nan
        panel, origins = origins.drop_unused_series(panel)
        return _classify_persistence(panel, self.difference_lag)[origins.series], errors

    def fit_parameters(self, classes: Ints, errors: Floats) -> PooledAutocorrelation:
        """Fit to the results of `compute_errors` for all of `self.origins`, in their order."""
        origins = self.origins
        parameters = _fit_variance_ratios(classes, origins.series, origins.history_lengths, errors)
        return PooledAutocorrelation(self.difference_lag, tuple(map(tuple, parameters.tolist())))


def _fit_variance_ratios(classes: Ints, series: Ints, dates: Ints, errors: Floats) -> Floats:
    """Return the [class, 2] parameters whose variance ratios best match those of `errors`.

    `errors` [forecast, step] are standardized; the other arguments have one value per forecast.
    """
    if (width := errors.shape[1]) < 2:
        return np.c_[CLUSTER_SHOCK_WEIGHTS, np.ones(len(CLUSTER_SHOCK_WEIGHTS))]
    candidates = np.array([_compute_variance_ratios(w, d, width) for w, d in ARMA_PARAMETER_GRID])
    steps, best_indices = np.arange(1, width + 1), []
    for class_index, shock_weight in enumerate(CLUSTER_SHOCK_WEIGHTS):
        rows = (classes == class_index) & (np.isnan(errors).mean(axis=1) < 0.2)
        class_errors = np.nan_to_num(errors[rows])
        ratios = _compute_variance_ratios(shock_weight, 1, width)
        if class_errors.any():
            # Overlapping forecasts count once toward the sample size.
            sample_size = np.unique((series[rows], dates[rows] // width), axis=1).shape[1]
            sum_variances = np.mean(class_errors.cumsum(axis=1) ** 2, axis=0)
            observed_ratios = sum_variances / (steps * np.mean(class_errors**2))
            ratios += sample_size / (sample_size + PRIOR_SAMPLE_SIZE) * (observed_ratios - ratios)
        best_indices.append((np.log(candidates / ratios)[:, 1:] ** 2).sum(axis=1).argmin())
    return ARMA_PARAMETER_GRID[best_indices]


def _compute_variance_ratios(shock_weight: float, decay: float, width: int) -> Floats:
    """Return Var(sum of the first k standardized errors) / k for k = 1 to `width`."""
    lags = np.subtract.outer(np.arange(width), np.arange(width))
    weights = np.where(lags > 0, shock_weight * decay ** np.maximum(lags - 1, 0), lags == 0)
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    return (weights.cumsum(axis=0) ** 2).sum(axis=1) / np.arange(1, width + 1)


def _sample_origins(summary: SeriesSummary, width: int) -> Origins:
    """Sample origins across the recent past, since errors at one date are correlated."""
    first_steps = summary.lengths - summary.observed_step_counts
    latest = summary.lengths - width
    earliest = np.maximum((first_steps + latest) // 2, latest - 24 * width)
    earliest = np.maximum(earliest, summary.earliest_origins)
    # Errors of a single step carry no information on autocorrelation.
    eligible = np.flatnonzero((earliest <= latest) & (width > 1))
    if not len(eligible):
        return Origins(eligible, eligible)
    scale_order = eligible[np.argsort(summary.means[eligible])]  # independent of the ids
    rng = np.random.default_rng(0)
    series = rng.choice(scale_order, SAMPLED_ORIGIN_COUNT)
    history_lengths = rng.integers(earliest[series], latest[series] + 1)
    return Origins(*np.unique([series, history_lengths], axis=1))


def _compute_clipped_differences(panel: Panel, ends: Ints, width: int, lag: int) -> Floats:
    """Return [series, width] centered, winsorized differences at `lag`, up to steps `ends`."""
    values = panel.extract_windows(np.arange(len(panel)), ends - width - lag, width + lag)
    changes = values[:, lag:] - values[:, :-lag]
    changes -= metrics.nanmean(changes)[:, None]
    limit = 4 * metrics.nanmean(np.abs(changes))[:, None]
    return np.nan_to_num(changes.clip(-limit, limit))


def _count_observed_steps(panel: Panel) -> Ints:
    """Return per series the number of steps from its first observation to its end."""
    return panel.ends - panel.first_observed_positions


def _select_difference_lag(season: int, observed_step_counts: Ints, default_lag: int) -> int:
    """Return `season` if the series are long enough for seasonal differences, or `default_lag`."""
    return season if 2 < season < np.median(observed_step_counts) - 12 else default_lag


def _classify_persistence(panel: Panel, lag: int) -> Ints:
    """Return per series the index of the CLUSTER_SHOCK_WEIGHTS entry that fits it best.

    Compares the lag-1 autocorrelation of its differences at `lag` with that of a local level model.
    """
    changes = _compute_clipped_differences(panel, panel.lengths, CORRELATION_WINDOW, lag)
    autocorrelations = divide_or_nan(
        (changes[:, 1:] * changes[:, :-1]).sum(axis=1), (changes**2).sum(axis=1)
    )
    expected = (
        (lag - 1)
        * CLUSTER_SHOCK_WEIGHTS**2
        / (lag * CLUSTER_SHOCK_WEIGHTS**2 + 2 * (1 - CLUSTER_SHOCK_WEIGHTS))
    )
    return np.abs(np.nan_to_num(autocorrelations)[:, None] - expected).argmin(axis=1)


def estimate_factor_loadings(panel: Panel) -> Floats:
    """Return [series, CORRELATION_WINDOW] loadings whose inner products are correlations.

    The correlations are those of recent differences, shrunk by the fraction of their sum of squares
    that is expected under independence.
    """
    ends = np.minimum(panel.ends.max(), panel.ends + CORRELATION_WINDOW) - panel.starts
    # Without seasonal differences, a common seasonal pattern would appear as error correlation.
    if (lag := _select_difference_lag(panel.season, _count_observed_steps(panel), 1)) > 1:
        changes = np.diff(_compute_clipped_differences(panel, ends, CORRELATION_WINDOW + 1, lag))
    else:
        changes = _compute_clipped_differences(panel, ends, CORRELATION_WINDOW, 1)
    loadings = np.nan_to_num(divide_or_nan(changes, np.linalg.norm(changes, axis=1, keepdims=True)))
    squares = loadings**2
    observed_squares = np.sum((loadings.T @ loadings) ** 2) - np.sum(squares.sum(axis=1) ** 2)
    null_squares = (
        np.sum(squares.sum(axis=0) ** 2)
        - np.sum(squares**2)
        - observed_squares / CORRELATION_WINDOW
    )
    return loadings * np.sqrt(
        np.clip(1 - null_squares / observed_squares, 0, 1) if observed_squares > 1e-9 else 0
    )
