"""Out-of-sample forecasts with their actual values and scores, for backtests, tuning and fits."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from rnncast.data import metrics
from rnncast.data.forecast import Forecast
from rnncast.data.ragged import Floats, Ints, Ragged, divide_or_nan
from rnncast.data.split import Split

METRIC_LABELS = {"smape": "sMAPE", "rmsse": "RMSSE"}  # the possible primary metrics
MIN_RMSSE_ZERO_FRACTION = 0.05  # of the actual values


def score_split(split: Split, forecast: Forecast) -> pd.DataFrame:
    """Return `compute_series_scores` of `forecast` against the actual values of `split`."""
    split_arrays = split.origins.series, split.actual, split.mase_scale, split.rmsse_scale
    return compute_series_scores(*split_arrays, forecast, {})


def compute_series_scores(
    series_indices: Ints,
    actual: Floats,
    scale: Floats,
    squared_scale: Floats,
    forecast: Forecast,
    quantiles: Mapping[float, Floats],
) -> pd.DataFrame:
    """Return a row of metrics per series with an actual value, indexed by `series_indices`.

    `actual` is [origin, step]; `scale` and `squared_scale` [origin] are the denominators of MASE
    and RMSSE; `quantiles` maps percentages to [origin, step]. Metrics pool a series' origins and
    steps. Absolute errors use the median; squared errors and bias use the mean, if there is one. An
    undefined metric is NaN.
    """
    series, rows, counts = np.unique(series_indices, return_inverse=True, return_counts=True)
    grid_indices, horizon = (rows, Ragged(counts).step_indices), actual.shape[1]

    def group_by_series(values: Floats) -> Floats:
        grid = np.full((len(series), counts.max(), horizon), np.nan)
        grid[grid_indices] = values
        return grid.reshape(len(series), -1)

    point, actual = group_by_series(forecast.point), group_by_series(actual)
    mean = point if forecast.mean is None else group_by_series(forecast.mean)
    scale, squared_scale = group_by_series(scale[:, None]), group_by_series(squared_scale[:, None])
    scores = {
        "smape": metrics.compute_smape(point, actual),
        "smape_near_zero": metrics.compute_smape_near_zero(point, actual),
        "mase": metrics.compute_mae(divide_or_nan(point, scale), divide_or_nan(actual, scale)),
        "mae": metrics.compute_mae(point, actual),
        "rmse": metrics.compute_rmse(mean, actual),
        "rmsse": metrics.compute_rmse(
            divide_or_nan(mean, squared_scale), divide_or_nan(actual, squared_scale)
        ),
        "wape": metrics.compute_wape(point, actual),
        "bias": metrics.compute_bias(mean, actual),
    }
    pinball_losses = []
    for level, bounds in forecast.intervals.items():
        low, high = map(group_by_series, bounds)
        scores[f"coverage_{level:g}"] = metrics.compute_coverage(low, high, actual)
        for bound, probability in (low, 0.5 - level / 200), (high, 0.5 + level / 200):
            pinball_losses.append(
                metrics.compute_pinball_loss(
                    divide_or_nan(bound, scale), divide_or_nan(actual, scale), probability
                )
            )
    if pinball_losses:
        scores["quantile_loss"] = np.mean(pinball_losses, axis=0)
    for percent, values in quantiles.items():
        bound = group_by_series(values)
        scores[f"met_{percent:g}"] = metrics.compute_coverage(np.array(-np.inf), bound, actual)
        scaled = divide_or_nan(bound, scale), divide_or_nan(actual, scale)
        scores[f"pinball_{percent:g}"] = metrics.compute_pinball_loss(*scaled, percent / 100)
    return pd.DataFrame(scores, series)[~np.isnan(actual).all(axis=1)]


@dataclass(frozen=True, eq=False)
class BacktestForecasts:
    """Several models' forecasts of one split. It holds user data, so it is never saved."""

    split: Split
    models: dict[str, Forecast]  # always includes the benchmark, "snaive"

    @property
    def model_name(self) -> str:
        """The name of the model under evaluation."""
        return next(iter(self.models))

    @cached_property
    def scores(self) -> dict[str, pd.DataFrame]:
        return {name: score_split(self.split, forecast) for name, forecast in self.models.items()}

    @cached_property
    def primary_metric(self) -> str:
        """The metric for benchmark comparisons.

        RMSSE on intermittent data, where an all-zero forecast could win on sMAPE; otherwise sMAPE.
        """
        actual = self.split.actual
        is_intermittent = np.sum(actual == 0) >= MIN_RMSSE_ZERO_FRACTION * np.sum(~np.isnan(actual))
        return (
            "rmsse" if is_intermittent and self.scores["snaive"]["rmsse"].notna().any() else "smape"
        )

    def get_series_scores(self, metric: str, model: str = "") -> Floats:
        """Return `metric` of `model` for every series of the panel; NaN if unscored."""
        scores = self.scores[model or self.model_name][metric]
        return scores.reindex(range(len(self.split.panel))).to_numpy()

    def compute_smape_by_step(self) -> dict[str, Floats]:
        actual = self.split.actual.T
        return {
            name: metrics.compute_smape(forecast.point.T, actual)
            for name, forecast in self.models.items()
        }

    def compute_coverage_by_step(self) -> dict[float, Floats]:
        return {
            level: metrics.compute_coverage(low.T, high.T, self.split.actual.T)
            for level, (low, high) in self.models[self.model_name].intervals.items()
        }
