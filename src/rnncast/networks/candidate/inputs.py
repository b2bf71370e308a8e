"""What the pretrained network reads.

The network does not write its forecast from nothing. It starts from a level plus the seasons, and
adds a weighted sum of candidates: other levels, trends and patterns, each worked out here. So it
can be exact where the data is, and the same weights serve any unit, season and horizon.

Model files hold weights for these inputs: a change needs a step in serialization/migrations.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np

from rnncast.data.column_statistics import (
    EPSILON,
    compute_ewm_weights,
    compute_nanmedian,
    compute_nanquantiles,
    compute_observed_mask,
    compute_weighted_means,
    fill_nan,
    take_per_origin,
)
from rnncast.data.ragged import Floats, Ints
from rnncast.networks.candidate import cycles
from rnncast.networks.candidate import series_features as facts
from rnncast.networks.candidate.autoregression import autoregression
from rnncast.networks.candidate.history import History
from rnncast.networks.candidate.periods import CalendarWaves, HiddenPeriod
from rnncast.networks.candidate.profiles import Season, leftover_pattern
from rnncast.networks.candidate.value_statistics import amounts

BINS, SINGLE_BINS = 64, 20
LEVEL_SPANS = 0.3, 1.5, 3, 6, 12, 24, 50, 120, 1000
MEDIAN_SPANS = 3, 7, 15, 41, 127
TREND_SPANS = 3, 8, 24, 72, 1000


class Past(NamedTuple):
    """What is the same for every step ahead."""

    bins: Any  # [BINS, channel]: the history, oldest first, ever more finely
    facts: Any  # [fact]
    levels: Any  # [candidate]
    cycles: Any  # [cycle, feature]
    spreads: Any  # [2, probability]; this and the next two are as in `Amounts`
    bounds: Any
    rates: Any
    curvature: Any  # the noise if the series is read in logs, and else zero


class Ahead(NamedTuple):
    """What each step has of its own. Steps are the first axis."""

    paths: Any  # [candidate]
    facts: Any  # [fact]
    followed: Any  # [cycle]: NaN where that cycle has no such step
    baseline: Any  # from the last value
    zero: Any  # where zero lies if values are never below it, and else far down


class Inputs(NamedTuple):
    """Of one origin, in units of its noise. In a batch, origins are the first axis."""

    past: Past
    ahead: Ahead
    table: Any  # [fact]: from `PanelFeatures.beside`
    target: Any = None  # [step], in training only; NaN where there is none


def concatenated(batches: Sequence[Inputs]) -> Inputs:
    return jax.tree.map(lambda *each: np.concatenate(each, dtype=np.float32), *batches)


class Candidates:
    """Works out the inputs of a history: `past` once, and `ahead` for any steps."""

    def __init__(self, history: History) -> None:
        self.history = history
        adjusted, present = history.adjusted, history.present
        self.leftover, leftover_facts = leftover_pattern(adjusted, history.scales.short_period)
        self.autoregressed, autoregression_facts = autoregression(adjusted)
        self.hidden, self.waves = HiddenPeriod(history), CalendarWaves(history)

        values, length = fill_nan(adjusted), len(present)
        moves = np.diff(adjusted, axis=0, prepend=np.float32(np.nan))
        moves, moved = fill_nan(moves), compute_observed_mask(moves)
        lines, slopes = _lines(values, present)
        drifts = compute_weighted_means(compute_ewm_weights(length, TREND_SPANS), moves, moved)
        stride = (
            max(round(history.scales.short_period), 2) if history.scales.short_period < 60 else 16
        )
        robust = (
            fill_nan(compute_nanmedian((adjusted[stride:] - adjusted[:-stride])[-127:])) / stride
        )
        self.slopes = np.array([*slopes, *drifts, robust])
        levels = [
            *compute_weighted_means(compute_ewm_weights(length, LEVEL_SPANS), values, present),
            *(fill_nan(compute_nanmedian(adjusted[-span:])) for span in MEDIAN_SPANS),
            *lines,
        ]

        found = amounts(history)
        without_short_season = fill_nan(history.values - history.short.past) / history.noise
        all_facts = [
            *facts.of_scale(history),
            *facts.of_changes(history),
            *facts.of_tails(history),
            *history.short.facts,
            *history.long.facts,
            *leftover_facts,
            *autoregression_facts,
            *facts.of_steadiness(without_short_season, present),
            *facts.of_steadiness(found.bounded, present),
            *facts.of_smoothness(history),
            *facts.of_counts(history),
            *self.hidden.facts,
            *self.waves.facts,
        ]
        self.past = Past(
            bins=_binned(history, values, moves, moved).T,
            facts=np.array(all_facts, np.float32).T,
            levels=np.array(levels).T,
            cycles=cycles.compared(history).T,
            spreads=found.spreads.transpose(2, 0, 1),
            bounds=found.bounds.T,
            rates=found.rates.T,
            curvature=history.noise * history.logged,
        )

    def ahead(self, steps: Ints) -> Ahead:
        """For steps [step, origin], counted from 0."""
        history, noise = self.history, self.history.noise
        baseline, distance = history.baseline(steps), (steps + 1).astype(np.float32)
        paths, hidden_facts = self.hidden.ahead(steps, baseline)
        paths += self.waves.ahead(steps)
        step_facts = []
        for season in history.short, history.long:
            seasonal, seasonal_facts = _of_season(history, season, steps, baseline)
            paths += [each / noise for each in seasonal]
            step_facts += seasonal_facts
        values = history.values
        means = compute_weighted_means(
            compute_ewm_weights(len(values), (0.3, 3, 24)), fill_nan(values), history.present
        )
        recent = [*means, *(fill_nan(compute_nanmedian(values[-span:])) for span in (9, 63))]
        paths += [(each - baseline) / noise for each in recent]
        paths += [*take_per_origin(self.leftover, history.short.phases(steps))]
        paths += [
            take_per_origin(self.autoregressed, np.minimum(steps, len(self.autoregressed) - 1))
        ]
        # A slope from a few points is good for a few steps, so its candidate levels off.
        reach = 3 * np.array([*TREND_SPANS, *TREND_SPANS, TREND_SPANS[-1]], np.float32)
        reach = reach[:, None, None]
        paths += [*(self.slopes[:, None] * -reach * np.expm1(-distance / reach))]

        zero = history.to_outputs(np.zeros(steps.shape), steps)
        step_facts += [
            np.log(distance) / 2 - 1,
            1 / distance,
            np.log1p(distance / history.present.sum(axis=0)),
            np.where(history.never_negative, np.log1p(np.abs(zero).clip(max=100)) - 2, 3),
            *hidden_facts,
        ]
        return Ahead(
            paths=np.array(paths, np.float32).T,
            facts=np.array(step_facts, np.float32).T,
            followed=((cycles.followed(history, steps) - baseline) / noise).T,
            baseline=(baseline / noise).T,
            zero=np.where(history.never_negative, zero, np.float32(-1e30)).T,
        )


def _of_season(
    history: History, season: Season, steps: Ints, baseline: Floats
) -> tuple[list[Floats], list[Floats]]:
    """Candidate paths and facts: the season's other estimates, and its latest cycles."""
    phases, is_short = season.phases(steps), season is history.short
    paths = [*take_per_origin(season.choices, phases)]
    found = [*np.log(take_per_origin(season.scatter, phases) / history.noise + 0.1)]
    found += [np.log1p((steps + 1) / season.period)]

    whole = (
        1 if is_short else round(history.scales.short_period)
    )  # a year of days keeps to the weekday
    turns = np.floor((steps + 0.5) / season.period)
    turns = turns + np.arange(1, 15 if is_short else 6)[:, None, None]
    back = whole * np.maximum(np.round(turns * season.period / whole), 1).astype(int)
    rows = np.minimum(steps - back, -1) + len(history.values)
    inside = (rows >= 0) & (season.period > 1)
    rows = np.maximum(rows, 0)
    same = np.where(inside, take_per_origin(history.values, rows), np.nan) - baseline
    paths += [*fill_nan(same[:3]), fill_nan(compute_nanmedian(same[:3]))]
    paths += map(fill_nan, compute_nanquantiles(same[:5], 0, 0.5, 1))
    if is_short:
        paths += map(fill_nan, compute_nanquantiles(same, 0.1, 0.5, 0.9))
    seen, zeros = ~np.isnan(same), take_per_origin(history.zeros, rows[:5]) * inside[:5]
    return paths, [*found, seen[0], seen.mean(axis=0), zeros[0], zeros.mean(axis=0)]


def _binned(history: History, adjusted: Floats, moves: Floats, moved: Floats) -> Floats:
    """[channel, bin, origin]."""
    members, widths, ages = _bins(len(adjusted))
    raw = fill_nan(history.values - history.centre) / history.noise
    counts, sizes = members @ history.present, compute_weighted_means(members, np.abs(moves), moved)
    means = [(members @ each) / (counts + EPSILON) for each in (adjusted, raw, history.zeros)]
    fullness, age = counts / widths[:, None], np.minimum(counts, 1) * ages[:, None]
    return np.array([*means, sizes, fullness, age])


@lru_cache(maxsize=32)
def _bins(length: int) -> tuple[Floats, Floats, Floats]:
    """Which points each bin holds, how many, and its age. The latest points have one each."""
    growing = np.geomspace(SINGLE_BINS, length, BINS - SINGLE_BINS + 1).round().astype(int)
    edges = np.maximum(np.r_[np.arange(SINGLE_BINS), growing], np.arange(BINS + 1))[::-1]
    back = np.arange(length)[::-1]
    members = ((back < edges[:-1, None]) & (back >= edges[1:, None])).astype(np.float32)
    return members, members.sum(axis=1), np.log(edges[:-1], dtype=np.float32) / 3


def _lines(values: Floats, present: Floats) -> tuple[Floats, Floats]:
    """The ends and slopes of least-squares lines that weigh the past less and less."""
    weights, time = (
        compute_ewm_weights(len(values), TREND_SPANS),
        np.arange(1 - len(values), 1, dtype=float),
    )
    moments = np.stack([weights, weights * time, weights * time**2])
    count, first, second = moments @ present.astype(float)
    total, cross = moments[:2] @ values.astype(float)
    slopes = (cross - first * total / count) / (second - first**2 / count + 1e-3)
    return ((total - slopes * first) / count).astype(np.float32), slopes.astype(np.float32)
