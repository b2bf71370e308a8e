"""Linear autoregression on mean-scaled series, either pooled or fitted per series."""

from collections.abc import Iterable
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rnncast.base.predictor import Predictor, StoredArray
from rnncast.data.forecast import QUANTILE_GRID, Forecast, Probabilities
from rnncast.data.frozen_model import FrozenModel
from rnncast.data.notes import format_count
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints
from rnncast.models.methods.baseline import PointMethod
from rnncast.networks.preprocessing.impute import impute_missing
from rnncast.networks.settings import NonNegativeFloat, WindowRule, resolve_window_length
from rnncast.runtime import parallel

ROWS_PER_BLOCK = 4096


class Regression(FrozenModel):
    """Settings of the pooled and unpooled autoregressions."""

    lags: WindowRule = "larger"
    ridge: NonNegativeFloat | Literal["auto"] = 0.0  # auto: by generalised cross-validation
    intercept: bool = False


class Autoregression(Predictor):
    """Forecasts recursively. Without pooled coefficients, it fits each series when it predicts."""

    kind: str = "autoregression"
    settings: Regression
    lags: int
    pooled_coefficients: StoredArray | None = None  # oldest lag first, then the intercept

    @property
    def min_history_length(self) -> int:
        return self.lags + (2 if self.pooled_coefficients is None else 0)

    def describe(self) -> str:
        scope = "each series" if self.pooled_coefficients is None else "all series"
        return f"a linear autoregression on {format_count(self.lags, 'lag')}, one for {scope}"

    def predict(
        self,
        panel: Panel,
        origins: Origins,
        horizon: int,
        probabilities: Probabilities = QUANTILE_GRID,
    ) -> Forecast:
        fit_lengths = origins.get_min_history_lengths(panel)
        values, scales = _scale_by_mean(panel, fit_lengths)
        if self.pooled_coefficients is None:
            histories = (
                series[:length] for series, length in zip(panel.ragged.split(values), fit_lengths)
            )
            local_coefficients = [
                fit_ridge_autoregression([series], self.lags, self.settings) for series in histories
            ]
            coefficients = np.array(local_coefficients)[origins.series]
        else:
            coefficients = self.pooled_coefficients[None]
        offsets = np.minimum(np.arange(self.lags)[::-1], origins.history_lengths[:, None] - 1)
        path = np.pad(
            values[origins.get_last_point_indices(panel)[:, None] - offsets], [(0, 0), (0, horizon)]
        )
        for step in range(horizon):
            lag_term = np.sum(path[:, step : step + self.lags] * coefficients[:, :-1], axis=1)
            path[:, step + self.lags] = np.clip(lag_term + coefficients[:, -1], -1e30, 1e30)
        return Forecast(path[:, self.lags :] * scales[origins.series, None])


class RegressionMethod(PointMethod):
    regression: Regression = Regression()
    is_pooled: bool

    def fit(self, history: Panel, horizon: int, seed: int) -> Predictor:
        settings, median_length = self.regression, int(np.median(history.lengths))
        lags = resolve_window_length(settings.lags, horizon, history.season, median_length)
        histories = history.ragged.split(_scale_by_mean(history, history.lengths)[0])
        pooled_coefficients = (
            fit_ridge_autoregression(histories, lags, settings) if self.is_pooled else None
        )
        return Autoregression(settings=settings, lags=lags, pooled_coefficients=pooled_coefficients)


def _scale_by_mean(panel: Panel, fit_lengths: Ints) -> tuple[Floats, Floats]:
    """Return the imputed values [point] divided by the scales, and the scales [series].

    A scale is the mean absolute value of the first `fit_lengths` values, or 1 where that is 0.
    """
    ragged = panel.ragged
    values = np.nan_to_num(
        impute_missing("median", panel.values, ragged, fit_lengths, panel.season)
    )
    scales = ragged.mean(np.abs(ragged.mask_after(values, fit_lengths)))
    scales[scales == 0] = 1
    return values / ragged.repeat_per_series(scales), scales


def fit_ridge_autoregression(
    histories: Iterable[Floats], lags: int, settings: Regression
) -> Floats:
    """Return ridge regression coefficients [lags + 1]: oldest lag first, then the intercept.

    The normal equations are accumulated over blocks of rows, so the lag matrix is never
    materialised. `settings.ridge = "auto"` selects the penalty by generalised cross-validation.
    """
    moments, row_count = np.zeros((lags + 2, lags + 2)), 0
    for history in (series for series in histories if len(series) > lags):
        rows = sliding_window_view(history, lags + 1)
        for start in range(0, len(rows), ROWS_PER_BLOCK):
            block = np.insert(
                rows[start : start + ROWS_PER_BLOCK], lags, settings.intercept, axis=1
            )
            moments += block.T @ block
        row_count += len(rows)
        parallel.report_progress(0)
    eigenvalues, eigenvectors = np.linalg.eigh(moments[:-1, :-1])
    is_nonzero = eigenvalues > 1e-12 * eigenvalues.max()
    eigenvalues, eigenvectors = eigenvalues[is_nonzero], eigenvectors[:, is_nonzero]
    projections = eigenvectors.T @ moments[:-1, -1]

    def compute_gcv_score(ridge: float) -> float:
        shrinkage = eigenvalues / (eigenvalues + ridge * row_count)
        squared_error = moments[-1, -1] - np.sum(
            projections**2 / eigenvalues * shrinkage * (2 - shrinkage)
        )
        return float(squared_error / max(row_count - shrinkage.sum(), 1e-9) ** 2)

    ridge = settings.ridge
    if ridge == "auto":
        ridge = min(np.logspace(-7, 0, 22).tolist(), key=compute_gcv_score)
    return eigenvectors @ (projections / (eigenvalues + ridge * row_count))
