"""Several estimates of one season's pattern, and how well each has done in the history."""

import math
from typing import NamedTuple

import numpy as np

from rnncast.data.column_statistics import (
    EPSILON,
    compute_ewm_weights,
    compute_nanmedian,
    compute_observed_mask,
    compute_weighted_means,
    fill_nan,
)
from rnncast.data.ragged import Floats, Ints

ESTIMATES = 8  # none; quick, recent and lasting means; three smoothed ones; and one from changes
FACTS = 2 * ESTIMATES + 5
MOST_CYCLES = 35


class Season(NamedTuple):
    """All arrays end with the origin's axis."""

    period: float
    past: Floats  # [window]: the blend at each point, from cycles other than the point's own
    blend: Floats  # [phase]: the estimates, weighted by how well they have done
    choices: Floats  # [choice, phase]: what would turn the blend into another estimate
    scatter: Floats  # [2, phase]: how far values have been from the pattern, sharp and smoothed
    facts: Floats  # [FACTS]

    def phases(self, steps: Ints) -> Ints:
        """The phase of each step ahead, counted from 0."""
        phases = (np.arange(steps.max() + 1) + 0.5) % self.period
        return np.minimum(phases, len(self.blend) - 1).astype(int)[steps]


def estimate_season(values: Floats, period: float, days: int = 0, steady: bool = False) -> Season:
    """From a window [time, origin].

    `days` says that the period is a week of so many days. A `steady` blend is the same in every
    cycle, as a day's must be if a week is to be measured against it.
    """
    width, origins = round(period), values.shape[1]
    if width < 2:
        blank = np.zeros((max(FACTS, len(values)), 1, origins), np.float32)
        return Season(
            1,
            blank[: len(values), 0],
            blank[0],
            blank[: ESTIMATES + 2],
            blank[:2],
            blank[:FACTS, 0],
        )
    count = min(int(len(values) / period), MOST_CYCLES)
    starts = len(values) - np.round(np.arange(count, 0, -1) * period).astype(int)
    grid = values[starts[:, None] + np.arange(width)]  # [cycle, phase, origin]
    present = compute_observed_mask(grid)
    swings = _without_trend(grid, present)

    # One odd value or one odd cycle, such as a holiday or a lockdown, should not become the season.
    middle = fill_nan(compute_nanmedian(swings))
    if width > 8:
        swings -= fill_nan(
            compute_nanmedian((swings - middle)[:, :: width // 40 + 1].swapaxes(0, 1))
        )[:, None]
        middle = fill_nan(compute_nanmedian(swings))
    changes, changed = _calm_changes(grid)
    swings = fill_nan(swings)
    surprise = (swings - middle) * present
    by_cycle = np.abs(surprise).sum(axis=1) / (present.sum(axis=1) + EPSILON)
    usual = fill_nan(compute_nanmedian(np.where(present.any(axis=1), by_cycle, np.nan)))
    usual = usual + by_cycle.max(axis=0) / 100 + EPSILON
    calm = middle + np.clip(surprise, -3 * usual, 3 * usual)
    oddness = _smoothed(np.abs(surprise), 1, width / 24) if width > 40 else by_cycle[:, None]
    trust = present if steady else present / np.maximum(oddness / usual / 1.5, 1) ** 2

    # A row for each of the latest cycles, made without that cycle, and a last row for the next.
    checked = min(max(math.ceil(170 / width), 3), 14, count)
    apart = np.abs(np.arange(count - checked, count + 1)[:, None] - np.arange(count))

    def mean(keep: float, of: Floats, counts: Floats) -> Floats:
        return compute_weighted_means(
            np.where(apart, keep**apart, 0).astype(np.float32), of, counts
        )

    recent, lasting = mean(0.82, calm, trust), mean(1 if steady else 0.97, calm, trust)
    narrow = _smoothed(lasting, 1, width / 60)
    other = _by_similar_days(lasting, days, usual) if days else _smoothed(recent, 1, width / 150)
    wide = _smoothed(narrow, 2 if width < 120 else width // 40, width / 18)
    estimates = [0 * recent, mean(0.5, swings, present), recent, lasting, other, narrow, wide]
    estimates.append(_summed(mean(1 if steady else 0.93, changes, changed)))

    comparable = (present * (present.sum(axis=0) > 1))[-checked:].reshape(-1, origins)
    errors = _errors(estimates, fill_nan(grid[-checked:]), comparable)
    evidence = comparable.sum(axis=0)
    scores = errors.mean(axis=0)
    weights = np.exp(-2 * np.sqrt(evidence) * (scores - scores.min(axis=0)))
    if steady:
        weights[[1, 2, 4]] = 0
        weights[3] += 1e-30
    weights[0] += 3 / (1 + evidence**2)  # with nothing to compare, there is no season
    weights /= weights.sum(axis=0)
    blends = sum(each * weight for each, weight in zip(estimates[1:], weights[1:]))
    assert isinstance(blends, np.ndarray)

    # How strongly the latest cycles have shown the pattern, relative to the others.
    power = (blends[-3:-1] ** 2 * present[-2:]).sum(axis=1) + width * usual**2 / 4 + EPSILON
    excess = ((swings[-2:] - blends[-3:-1]) * blends[-3:-1] * present[-2:]).sum(axis=1) / power
    excess = np.clip(excess, -2, 2)
    blend = blends[-1]
    choices = [each[-1] - blend for each in estimates] + [middle - blend, excess[-1] * blend]
    scatter = compute_weighted_means(compute_ewm_weights(count, (10,)), np.abs(surprise), present)
    scatter = np.concatenate([scatter, _smoothed(scatter, 1, width / 30)])

    back = np.arange(len(values), 0, -1)
    cycle = np.ceil((back - 0.5) / period).astype(int)
    phase = np.minimum(np.round(cycle * period).astype(int) - back, width - 1)
    seen = np.log1p(present.sum(axis=(0, 1)) / width)
    relative = np.clip(3 * (errors - scores.min(axis=0)), -4, 8).reshape(-1, origins)
    facts = [*np.log1p(np.abs(relative)) * np.sign(relative), *excess, seen, weights[0]]
    facts.append(np.log(by_cycle[-1] / usual + 0.1).clip(max=3))
    past = blends[np.maximum(checked - cycle, 0), phase]
    return Season(period, past, blend, np.array(choices), scatter, np.array(facts))


def _without_trend(grid: Floats, present: Floats) -> Floats:
    """Each cycle less its own level and slope. Exact for a line plus a season, gaps or not."""
    count, width, _ = grid.shape
    points, values = present.sum(axis=1, keepdims=True) + EPSILON, fill_nan(grid)
    levels = values.sum(axis=1, keepdims=True) / points
    # A cycle with gaps is measured against the shape of the whole ones.
    whole = present * (points / width + np.float32(1e-3)) ** 6
    shape = ((values - levels) * whole).sum(axis=0) / (whole.sum(axis=0) + EPSILON)
    levels -= (shape * present).sum(axis=1, keepdims=True) / points

    # The middle of three estimates, so that a step in the level gives no slope.
    rises = np.diff(np.where(points > 0.5, levels, np.nan), axis=0)
    typical = fill_nan(compute_nanmedian(rises[-8:]))[None]
    rises = fill_nan(rises, typical)
    before, after = np.concatenate([rises[:1], rises]), np.concatenate([rises, rises[-1:]])
    slopes = np.clip(typical, np.minimum(before, after), np.maximum(before, after))
    if count > 2:
        slopes[[0, -1]] = (slopes[[0, -1]] + typical) / 2
    along = (np.arange(width, dtype=np.float32) - (width - 1) / 2)[:, None] / width
    return grid - levels - slopes * along


def _calm_changes(grid: Floats) -> tuple[Floats, Floats]:
    """Each point's change, bounded so that a step in the level leaves no mark, and which exist."""
    flat = grid.reshape(-1, grid.shape[-1])
    changes = np.diff(flat, axis=0, prepend=np.float32(np.nan)).reshape(grid.shape)
    middle = compute_nanmedian(changes)
    surprise = changes - middle
    sizes = np.abs(surprise).reshape(flat.shape)
    bound = (
        6 * fill_nan(compute_nanmedian(sizes[-255:])) + np.nansum(sizes, axis=0) / len(sizes) / 2
    )
    return fill_nan(middle + np.clip(surprise, -bound, bound)), compute_observed_mask(changes)


def _summed(changes: Floats) -> Floats:
    """The patterns that have these changes, without their drift."""
    sums = np.cumsum(changes - changes.mean(axis=1, keepdims=True), axis=1)
    return sums - sums.mean(axis=1, keepdims=True)


def _smoothed(rows: Floats, first: int, last: float) -> Floats:
    """Round the cycle, by kernels of 1, 2, 1 whose reach doubles from `first` up to `last`."""
    while True:
        wrapped = np.concatenate([rows[:, -first:], rows, rows[:, :first]], axis=1)
        pairs = wrapped[:, first:] + wrapped[:, :-first]
        rows = pairs[:, first:] + pairs[:, :-first]
        rows /= 4
        first *= 2
        if first > last:
            return rows


def _by_similar_days(rows: Floats, days: int, noise: Floats) -> Floats:
    """Each day averaged with the days that look like it, such as one workday with the others."""
    by_day = rows.reshape(len(rows), days, -1, rows.shape[-1]).transpose(0, 3, 1, 2).copy()
    levels = by_day.mean(axis=-1, keepdims=True)
    by_day -= levels
    products = by_day[-1] @ by_day[-1].transpose(0, 2, 1) / by_day.shape[-1]
    squares = np.diagonal(products, axis1=1, axis2=2)
    distance = np.abs(squares[:, None] + squares[:, :, None] - 2 * products)
    distance += (levels[-1] - levels[-1].transpose(0, 2, 1)) ** 2 / 2
    alike = np.exp(-np.minimum(distance / (noise[:, None, None] ** 2 + EPSILON), 20))
    alike /= alike.sum(axis=-1, keepdims=True)
    return (alike @ (by_day + levels)).transpose(0, 2, 3, 1).reshape(rows.shape)


def _errors(estimates: list[Floats], grid: Floats, counts: Floats) -> Floats:
    """[2, estimate]: the log of each one's recent error, in changes over a step and over many.

    Changes, because a step in the level then costs every estimate the same.
    """
    adjusted = [(grid - each[:-1]).reshape(counts.shape) for each in estimates]
    sizes = []
    for lag in 1, max(round(grid.shape[1] / 4.5), 2):
        pairs = counts[lag:] * counts[:-lag]
        weights = compute_ewm_weights(len(pairs), (len(counts) / 1.5,))[0]
        drift = fill_nan(
            compute_nanmedian(
                np.where(pairs > 0, adjusted[3][lag:] - adjusted[3][:-lag], np.nan)[-63:]
            )
        )
        sizes.append(
            [weights @ (np.abs(each[lag:] - each[:-lag] - drift) * pairs) for each in adjusted]
        )
    found = np.array(sizes)
    return np.log(found + found[:, :1] / 1000 + EPSILON)


def leftover_pattern(adjusted: Floats, period: float) -> tuple[Floats, Floats]:
    """What still repeats in the latest cycles, as [3, phase], and how well it has, as [2]."""
    width = round(period)
    count = min(len(adjusted) // width, 8)
    grid = adjusted[-count * width :].reshape(count, width, -1)
    present = compute_observed_mask(grid)
    grid = fill_nan(grid)
    grid = (
        grid - grid.sum(axis=1, keepdims=True) / (present.sum(axis=1, keepdims=True) + EPSILON)
    ) * present
    patterns = compute_weighted_means(compute_ewm_weights(count, (1, 4)), grid, present)
    patterns = np.concatenate([patterns, _smoothed(patterns[:1], 1, width / 20)])
    alike = (grid[1:] * grid[:-1]).sum(axis=1) / (
        (grid[1:] ** 2 + grid[:-1] ** 2).sum(axis=1) + EPSILON
    )
    return patterns, 5 * compute_weighted_means(
        compute_ewm_weights(count - 1, (1, 5)), alike, present[:-1].max(axis=1)
    )
