"""Figures that tell the pretrained network what kind of series a window is. Each is [origin]."""

import numpy as np

from rnncast.data.column_statistics import (
    EPSILON,
    compute_ewm_weights,
    compute_nanquantiles,
    compute_observed_mask,
    compute_weighted_means,
    fill_nan,
)
from rnncast.data.ragged import Floats
from rnncast.networks.candidate.history import History
from rnncast.networks.candidate.time_scales import DAY_SECONDS


def of_scale(history: History) -> list[Floats]:
    """The frequency, the reading, and how noisy and how often zero the series is."""
    scales, noise, present = history.scales, history.noise, history.present
    size = np.where(history.logged, 1, np.abs(history.last + history.centre))
    fixed = [np.log(scales.short_period) / 2, np.log(scales.long_period) / 3, bool(scales.days)]
    seconds = scales.step_seconds
    fixed += [True, np.log(seconds / DAY_SECONDS) / 3] if seconds else [False, 0]
    facts = [np.full(len(noise), each) for each in fixed]
    facts += [history.logged, history.never_negative, np.log(present.sum(axis=0)) / 2 - 2]
    facts += [np.log(np.clip(noise / (size + EPSILON), 1e-4, 20)) / 2 + 1.5]
    facts += [np.log(each / noise + 0.03) for each in (history.typical_move, history.swing)]
    return [
        *facts,
        *compute_weighted_means(
            compute_ewm_weights(len(present), (4, 20, 200)), history.zeros, present
        ),
    ]


def of_changes(history: History) -> list[Floats]:
    """How changes grow with their span tells a random walk from noise around a level."""
    recent, facts = history.adjusted[-384:], []
    for lag in 1, 2, 3, 6, 12, 24, 48:
        changes = recent[lag:] - recent[:-lag]
        changes, counts = fill_nan(changes), compute_observed_mask(changes)
        weights = compute_ewm_weights(len(changes), (150,))
        mean = compute_weighted_means(weights, changes, counts)
        facts += [np.log(compute_weighted_means(weights, np.abs(changes - mean), counts)[0] + 0.1)]
    return facts


def of_tails(history: History) -> list[Floats]:
    """How far the extremes lie from the middle."""
    middle, *tails = compute_nanquantiles(
        history.adjusted[-384:], 0.5, 0, 0.03, 0.15, 0.85, 0.97, 1
    )
    return [np.log1p(np.abs(each - middle)) - 1 for each in tails]


def of_steadiness(values: Floats, present: Floats) -> list[Floats]:
    """How much more the means of stretches differ than chance would have it; then the trend's."""
    count = present.sum(axis=0)
    values = (values - (values * present).sum(axis=0) / count) * present
    variance = np.einsum("to,to->o", values, values) / count + 1e-6
    time = np.arange(len(values), dtype=np.float32)
    trend = time @ values / np.sqrt(variance * count**3 / 12)
    facts = [np.sign(trend) * np.log1p(np.abs(trend))]
    sums, counts = values, present
    for factor in 6, 4, 4:  # stretches of 6, 24 and 96 points
        shape, first = (-1, factor, len(count)), len(sums) % factor
        sums, counts = (each[first:].reshape(shape).sum(axis=1) for each in (sums, counts))
        between = np.sum(sums**2 / (counts + EPSILON), axis=0) / variance
        facts += [np.log((between + 1) / np.sum(counts > 0, axis=0))]
    return facts


def of_smoothness(history: History) -> list[Floats]:
    """The size and the momentum of changes, as they are and beside those of a cycle earlier."""
    period = round(history.scales.short_period)
    changes = np.diff(history.values[-period - 127 :], axis=0) / history.noise
    facts = []
    for each in changes[-126:], changes[period:] - changes[:-period]:
        count, each = compute_observed_mask(each).sum(axis=0) + EPSILON, fill_nan(each)
        roots = np.sign(each) * np.sqrt(np.abs(each))
        total = np.abs(each).sum(axis=0)
        facts += [np.log(total / count + 0.03)]
        facts += [
            2 * np.einsum("to,to->o", roots[lag:], roots[:-lag]) / (total + EPSILON)
            for lag in (1, 2)
        ]
    return facts


def of_counts(history: History) -> list[Floats]:
    """How coarse the values are, how many are not zero, and how odd a closing run of zeros is."""
    window, present = history.window[-384:], history.present[-384:]
    count, sold = present.sum(axis=0), present - history.zeros[-384:]
    smallest = np.min(np.abs(window), axis=0, where=sold > 0, initial=np.inf)
    sales = sold.sum(axis=0)
    run = np.where(sales > 0, sold[::-1].argmax(axis=0), count)
    return [
        np.log(np.clip(smallest / history.unit, 1e-3, 1)) / 2 + 1,
        2 * np.sum(window[1:] == window[:-1], axis=0) / count,
        np.log1p(sales) / 2 - 1,
        np.log1p(run * sales / np.maximum(count - run, 1)),
    ]
