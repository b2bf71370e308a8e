"""Evidence pooled over series: global effects, and the threshold for local ones."""

import numpy as np

from rnncast.data.column_statistics import compute_observed_mask, fill_nan
from rnncast.data.ragged import Floats, divide_or_nan
from rnncast.transforms.calendar.day_table import DayTable
from rnncast.transforms.calendar.decomposition import Decomposition
from rnncast.transforms.calendar.estimates import compute_persistence
from rnncast.transforms.calendar.scaling import LogScaler
from rnncast.transforms.calendar.selection import EffectSelector, SelectedEffects

GlobalEffects = dict[str, tuple[float, float]]  # by label: mean and standard deviation, in logs

MAX_RESIDUAL = 5  # in noise units, so that one series' outlier does not move the mean
MIN_POOLED_SERIES = 4  # for an effect that has occurred once
FLAT_PRIOR_STD = 1e3


def fit_global_effects(table: DayTable, values: Floats) -> GlobalEffects:
    """Return the effects that the mean of the series shows, with their spread across series."""
    is_log, sensitivity, indicators = (
        table.scaler.is_log,
        table.scaler.sensitivity,
        table.indicators,
    )
    if is_log.sum() < 2:
        return {}
    state, effects = Decomposition(values, table.is_sparse, indicators), {}
    # In a larger table a series may deviate further before it moves the mean by its noise. Weeks
    # keep the lower limit, with which weekly retail data is forecast better.
    limits = max(MAX_RESIDUAL, 1.5 * float(is_log.sum()) ** 0.5 * indicators.is_daily) * state.noise
    residuals = np.clip(state.residuals, -limits, limits)
    weights = is_log / (state.noise + np.median(state.noise))
    # Noise that the series have in common stays in the mean, and so is not counted twice.
    means = divide_or_nan(fill_nan(residuals) @ weights, compute_observed_mask(residuals) @ weights)
    means = 1 + means[:, None].astype(np.float32)  # 0 would denote a closed day
    pooled = Decomposition(means, np.zeros(1, bool), indicators)
    series_counts = (indicators.sum_rows(compute_observed_mask(residuals[:, is_log])) > 0).sum(
        axis=1
    )
    is_poolable = indicators.is_poolable & (series_counts >= MIN_POOLED_SERIES)
    min_counts = np.where(is_poolable, indicators.min_counts // 2, indicators.min_counts).clip(1)
    selector = EffectSelector(pooled, np.ones((1, 1), bool), min_counts)
    pairs = selector.confirm_effects(selector.propose_effects(), 0).pairs
    has_ended = pairs.count(compute_persistence(pooled, pairs) < 0.5) > 0
    for feature in pairs.features[~has_ended].tolist():
        estimates, precision = state.estimate_effect(feature)
        state.apply_prior(feature, 0, FLAT_PRIOR_STD)
        if (mask := is_log & (precision > 0)).sum() > 1:
            estimates, variances = (
                (estimates / sensitivity)[mask],
                1 / (precision * sensitivity**2)[mask],
            )
            weights = 1 / (variances + np.median(variances))
            mean = float(np.average(estimates, weights=weights))
            variance = np.average((estimates - mean) ** 2 - variances, weights=weights)
            std = float(np.sqrt(max(variance, (mean / 4) ** 2) + 1e-6))
            effects[indicators.features[feature].label] = mean, std
    return effects


def apply_global_effects(state: Decomposition, scaler: LogScaler, effects: GlobalEffects) -> None:
    """Use `effects` as priors for every series."""
    for label, (mean, std) in effects.items():
        if (feature := state.indicators.indices.get(label)) is not None:
            state.apply_prior(feature, mean * scaler.sensitivity, std * scaler.sensitivity)
    if effects:
        state.update_baseline()


def compute_local_threshold(selected: SelectedEffects, series_count: int) -> float:
    """Return the log odds that a local effect must exceed: Benjamini-Hochberg across series."""
    max_margins = np.full(series_count, -np.inf)
    np.maximum.at(max_margins, selected.pairs.series, selected.margins)
    thresholds = np.log(series_count / np.arange(1, series_count + 1))
    return float(thresholds[np.sort(max_margins)[::-1] >= thresholds].min(initial=thresholds[0]))
