"""Calibrates the interval width of a quantile forecaster by one factor, fitted on the holdout."""

from dataclasses import replace
from math import ceil
from typing import Self

import numpy as np

from rnncast.base.predictor import Wrapper
from rnncast.data import metrics
from rnncast.data.forecast import Forecast
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, divide_or_nan
from rnncast.data.split import estimate_effective_sample_size, split_two_folds
from rnncast.transforms.bounds import apply_floors, compute_origin_floors

FACTOR_GRID = np.geomspace(0.5, 2, 29)
MAX_SCORED_STEPS = 24  # steps of the horizon on which the factors are compared
# Chosen with bench/everyday.py. Volatility is correlated across series, so the holdout's weight is
# at most MAX_HOLDOUT_WEIGHT, and half of that at an effective sample size of PRIOR_SAMPLE_SIZE.
MAX_HOLDOUT_WEIGHT, PRIOR_SAMPLE_SIZE = 0.5, 20


class QuantileScaler(Wrapper):
    """Multiplies the distance of every quantile from the median by `factor`."""

    kind: str = "quantile_scaler"
    factor: float = 1

    def inverse_transform(self, panel: Panel, origins: Origins, forecast: Forecast) -> Forecast:
        return _scale_quantiles(forecast, self.factor)

    def calibrate_on_holdout(
        self, panel: Panel, origins: Origins, actual: Floats
    ) -> tuple[Self, Forecast]:
        inner, forecast = self.inner.calibrate_on_holdout(panel, origins, actual)
        floors = compute_origin_floors(panel, origins)
        cross_fitted_factors = np.ones((len(origins), 1, 1))
        for rows, training_actual in split_two_folds(origins, actual):
            cross_fitted_factors[rows] = _fit_factor(forecast, floors, origins, training_actual)
        factor = _fit_factor(forecast, floors, origins, actual)
        calibrated = self.replace_fields(inner=inner, factor=factor)
        return calibrated, _scale_quantiles(forecast, cross_fitted_factors)


def _scale_quantiles(forecast: Forecast, factor: Floats | float) -> Forecast:
    assert forecast.quantiles is not None
    point = forecast.point[..., None]
    return replace(forecast, quantiles=point + factor * (forecast.quantiles - point))


def _fit_factor(forecast: Forecast, floors: Floats, origins: Origins, actual: Floats) -> float:
    """Return the factor that minimises the pinball loss of the 80% interval, shrunk toward 1."""
    steps = slice(None, None, ceil(actual.shape[1] / MAX_SCORED_STEPS))
    point, low, high, targets = (
        array[:, steps] for array in (forecast.point, *forecast.intervals[80], actual)
    )
    # Unscored steps may lie past the table's end, where `fit` has no known covariates.
    mean_widths = metrics.nanmean(np.where(np.isnan(targets), np.nan, high - low))

    def compute_loss(factor: float) -> float:
        losses = sum(
            metrics.compute_pinball_loss(
                apply_floors(point + factor * (bound - point), floors), targets, probability
            )
            for bound, probability in ((low, 0.1), (high, 0.9))
        )
        return float(np.nansum(divide_or_nan(np.asarray(losses), mean_widths)))

    best_factor = min(FACTOR_GRID, key=lambda factor: (compute_loss(factor), abs(np.log(factor))))
    count = estimate_effective_sample_size(origins, actual)
    return float(best_factor ** (MAX_HOLDOUT_WEIGHT * count / (count + PRIOR_SAMPLE_SIZE)))
