"""Validation splits, trial scores, and the test of whether one recipe outperforms another."""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rnncast.data.backtest_forecasts import score_split
from rnncast.data.errors import InputError
from rnncast.data.panel import Panel
from rnncast.data.split import Split, make_holdout_split
from rnncast.models import fitting
from rnncast.models.recipe import Recipe
from rnncast.models.rolling_origin import forecast_split

TARGET_VALIDATION_VALUES = 200
VALIDATION_ORIGIN_COUNT = 3
MAX_EXTRA_FALLBACK_FRACTION = 0.1  # fraction of series, above that of the initial recipe


class TrialScore(NamedTuple):
    series_errors: list[float]  # NaN where undefined; empty if the network diverged
    fallback_fraction: float  # fraction of series whose forecast was replaced or repaired
    seconds: float

    def compute_error(self, baseline: "TrialScore") -> float:
        """Return the mean error; infinite for a failed network, so its fallback cannot win."""
        errors = [error for error in self.series_errors if not math.isnan(error)]
        failed = (
            not errors
            or self.fallback_fraction > baseline.fallback_fraction + MAX_EXTRA_FALLBACK_FRACTION
        )
        return math.inf if failed else float(np.mean(errors))


def build_validation_splits(panel: Panel, horizon: int) -> list[Split]:
    """Return the holdout splits: at the series' ends as in the papers, then earlier."""
    forecast_count = math.ceil(TARGET_VALIDATION_VALUES / horizon)
    last_split = make_holdout_split(panel, horizon, forecast_count, align="series")
    if last_split is None:
        raise InputError("The series are too short to hold a part out for tuning.")
    # A larger shift would leave a short series with an unrepresentative history.
    shift = np.maximum(
        np.minimum(panel.lengths - last_split.training_lengths, panel.lengths // 10), 1
    )
    splits = [last_split]
    for index in range(1, VALIDATION_ORIGIN_COUNT):
        lengths = panel.lengths - index * shift
        observed_counts = panel.ragged.count(
            ~np.isnan(panel.ragged.mask_after(panel.values, lengths))
        )
        series = np.flatnonzero(observed_counts)
        truncated = (
            panel.take(series, lengths[series], future_length=horizon) if len(series) else None
        )
        splits.append(
            (truncated and make_holdout_split(truncated, horizon, forecast_count, align="series"))
            or last_split
        )
    return splits


def score_trial(task: tuple[Recipe, Split, int]) -> TrialScore:
    """Fit and score a (recipe, split, seed) `task` as a backtest does, with constraints."""
    (recipe, split, seed), start = task, time.perf_counter()
    history = split.get_training_panel()
    forecaster = fitting.fit_forecaster(
        recipe, history, split.horizon, seed, required_outputs="points"
    )[0]
    if not forecaster.predictor.has_finite_weights:
        return TrialScore([], 0.0, time.perf_counter() - start)
    forecast = forecast_split(forecaster, split, history.seasons)
    metric = "smape_near_zero" if (split.panel.values == 0).any() else "smape"
    errors = score_split(split, forecast)["rmsse" if recipe.training.loss == "mse" else metric]
    fallback_series = {label for note in forecast.notes for label in note.series}
    return TrialScore(
        errors.tolist(), len(fallback_series) / len(split.panel), time.perf_counter() - start
    )


def compute_mean_error(scores: Sequence[TrialScore], baselines: Sequence[TrialScore]) -> float:
    return float(
        np.mean([score.compute_error(baseline) for score, baseline in zip(scores, baselines)])
    )


def is_significantly_better(scores: Sequence[TrialScore], baselines: Sequence[TrialScore]) -> bool:
    """Return whether `scores` beat `baselines` at every origin and by one standard error.

    The standard error of the mean gain combines that over origins, which have different seeds, and
    that over series.
    """
    gains = np.array(
        [
            baseline.compute_error(baseline) - score.compute_error(baseline)
            for score, baseline in zip(scores, baselines)
        ]
    )
    if not (gains > 0).all() or np.isinf(gains).any():
        return bool((gains > 0).all())
    variances = []
    for score, baseline in zip(scores, baselines):
        differences = np.subtract(baseline.series_errors, score.series_errors)
        differences = differences[~np.isnan(differences)]
        variances.append(
            differences.var(ddof=1) / len(differences) if len(differences) > 1 else 0.0
        )
    # All origins use the same series, so more origins do not reduce that variance term.
    return bool(gains.mean() > math.sqrt(gains.var(ddof=1) / len(gains) + np.mean(variances)))
