"""Selected factors as a forecast applies them: shrunk, faded, and with their uncertainty."""

from typing import NamedTuple

import numpy as np

from rnncast.data.ragged import Floats
from rnncast.transforms.calendar.decomposition import MEDIAN_VARIANCE, Decomposition
from rnncast.transforms.calendar.features import ALL_HOLIDAYS, YEAR_END_LABELS
from rnncast.transforms.calendar.indicators import Pairs
from rnncast.transforms.calendar.likelihood import compute_log_ratios, estimate_persistence
from rnncast.transforms.calendar.scaling import LogScaler
from rnncast.transforms.calendar.selection import SelectedEffects

MAX_SHRINKAGE = 0.3  # chosen with bench/everyday.py
UNOBSERVED_STD = 0.4  # relative standard deviation of an effect that a series has never shown


class EffectEstimates(NamedTuple):
    """Arrays are per pair, except `weights`."""

    pairs: Pairs
    effects: Floats  # on the transformed scale
    weights: Floats  # per occurrence: the probability that the effect applies
    standard_errors: Floats
    factor_stds: Floats  # of the next occurrence
    shift_stds: Floats


def compute_persistence(state: Decomposition, pairs: Pairs) -> Floats:
    """Return, per occurrence, the probability that the effect in `state` had not ended."""
    sizes, noise = state.effects[pairs.index][pairs.owners], state.noise[pairs.cells[1]]
    log_ratios = compute_log_ratios((state.residuals[pairs.cells] + sizes) / noise, sizes / noise)
    return estimate_persistence(pairs, log_ratios)


def _interpolate_closed_dates(state: Decomposition) -> None:
    """Give a date that has fallen only on closed weekdays the mean rise of its adjacent dates."""
    indicators = state.indicators
    if not indicators.is_daily:
        return
    dates = np.array([indicators.indices[label] for label in YEAR_END_LABELS])
    rises = np.maximum(state.effects[dates], 0)
    for feature, means in zip(dates[1:-1].tolist(), (rises[:-2] + rises[2:]) / 2):
        rows = indicators.get_rows(feature)
        # A weekday without rows, or that a covariate closes, is missing and has no baseline.
        is_missing = np.isnan(state.baseline[rows]) & state.is_observed[(rows - 1).clip(0)]
        is_unknown = (state.is_closed[rows] | is_missing).any(axis=0)
        is_unknown &= np.isnan(state.residuals[rows]).all(axis=0)
        changes = means * (is_unknown & (state.effects[feature] == 0))
        state.effects[feature] += changes
        state.total[rows] += changes


def estimate_effects(
    state: Decomposition, scaler: LogScaler, selected: SelectedEffects
) -> EffectEstimates:
    indicators = state.indicators
    # A day off in lieu starts from its holiday's effect, unless its date has another one.
    days_off = np.flatnonzero((indicators.kinds == "day off") & (indicators.counts > 0))
    is_inherited = np.zeros(state.effects.shape, bool)
    for feature in days_off.tolist():
        label = indicators.features[feature].label.removesuffix(" (observed)")
        holiday = indicators.indices.get(label, feature)
        is_inherited[feature] = (state.effects[feature] == 0) & ~state.is_sparse
        mean = np.where(is_inherited[feature], state.effects[holiday], state.effects[feature])
        state.apply_prior(feature, mean, np.abs(mean) / 2 * is_inherited[feature] + 1e-9)
    _interpolate_closed_dates(state)
    is_active = (np.abs(state.effects) > 1e-6) & (indicators.counts > 0)[:, None]
    pairs = indicators.build_pairs(*np.nonzero(is_active))
    scaler, noise = scaler.take(pairs.series), state.noise[pairs.series]
    sizes, weights = state.effects[pairs.index].astype(float), compute_persistence(state, pairs)
    if len(days_off):
        common = state.effects[indicators.indices.get(ALL_HOLIDAYS, days_off[0]), pairs.series]
        has_other = np.abs(state.total[pairs.cells] - (sizes + common)[pairs.owners]) > 1e-4
        weights *= ~(has_other & is_inherited[pairs.index][pairs.owners])
    residuals = np.where(weights > 0.5, state.residuals[pairs.cells], np.nan)
    counts = pairs.count(np.isfinite(residuals))
    # In logs a drop to zero depends on the level, but a closure is zero at any level.
    zero_effects = -np.log1p(scaler.scale / scaler.unit)
    is_closure = scaler.is_log & (sizes < 0.75 * zero_effects) & (counts > 0)
    is_zero = pairs.count((state.values[pairs.cells] > 0) & (weights > 0.5)) == 0
    is_closure &= is_zero
    # A rise on days that were always zero would only reopen another feature's closure.
    is_void = is_zero & (counts > 0) & (sizes > 0) & scaler.is_log & ~state.is_sparse[pairs.series]
    weights *= ~is_void[pairs.owners]
    sizes = np.where(is_closure, zero_effects, sizes)
    residuals[is_closure[pairs.owners]] = 0

    # The posterior mean over two outcomes: the local effect is real, or it is not.
    priors, margins = state.effects.astype(float), np.full(state.effects.shape, np.inf)
    priors[selected.pairs.index], margins[selected.pairs.index] = selected[1:]
    probabilities = 1 - 0.5 * np.exp(-margins[pairs.index])
    priors = np.where(np.isfinite(margins[pairs.index]), priors[pairs.index], sizes)
    log_means = np.log(1 - probabilities + probabilities * np.exp((sizes - priors).clip(-50, 50)))
    effects = priors + np.where(scaler.is_log, log_means, probabilities * (sizes - priors))
    # Inconsistent occurrences regress to the mean. The zeros of a sparse series do not count.
    variance = (pairs.sum(residuals**2) + noise**2) / np.maximum(counts, 1)
    shrinkage = MAX_SHRINKAGE * variance / (variance + sizes**2 / 10)
    effects *= 1 - shrinkage * ~state.is_sparse[pairs.series]

    # One outlying occurrence must not make the uncertainty much larger than the effect.
    squares = np.minimum(residuals**2, sizes[pairs.owners] ** 2)
    variance, chance = pairs.sum(squares) / np.maximum(counts - 1, 1), MEDIAN_VARIANCE * noise**2
    errors = np.sqrt(np.minimum(np.maximum(variance, chance) / np.maximum(counts, 1), sizes**2))
    variation = np.sqrt(errors**2 + np.maximum(variance - chance, 0))
    relative_stds = np.where(counts > 0, 1.5 * (1 - probabilities), UNOBSERVED_STD)
    factor_stds = np.hypot(
        scaler.is_log * scaler.to_factors(effects) * variation,
        relative_stds * (scaler.to_factors(sizes) - 1),
    )
    shift_stds = scaler.to_shifts(np.hypot(variation, relative_stds * sizes))
    return EffectEstimates(pairs, effects, weights, errors, factor_stds, shift_stds)
