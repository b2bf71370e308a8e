"""Effects that replace a day instead of scaling it: another day type, or a fixed level."""

from typing import NamedTuple

import numpy as np

from rnncast.data.column_statistics import compute_nanmedian, compute_observed_mask, fill_nan
from rnncast.data.ragged import Floats, Ints, Mask, divide_or_nan
from rnncast.transforms.calendar import likelihood
from rnncast.transforms.calendar.day_table import DayTable
from rnncast.transforms.calendar.decomposition import Decomposition
from rnncast.transforms.calendar.features import ALL_HOLIDAYS
from rnncast.transforms.calendar.indicators import Pairs
from rnncast.transforms.calendar.selection import SelectedEffects

LEVEL, FACTOR = -1, -2  # in place of a weekday
DAY_TYPES = np.array([6, 5, 2])  # Sunday, Saturday, and Wednesday for a working day
DAY_TYPE_LOG_ODDS = np.array([0, -1, -1])[:, None]
MIN_EVIDENCE = 3  # log odds of a day type against no effect
MIN_ADVANTAGE = 2  # log odds of a day type against a factor, except on holidays
CONSENSUS_LOG_ODDS = 4.5  # for the day type of most of a series' holidays
MAX_LEVEL_SCATTER = 0.6  # of the values, relative to that of their ratios to the baseline


class Replacements(NamedTuple):
    """Arrays are per pair."""

    pairs: Pairs
    day_types: Ints  # a weekday, or LEVEL
    offsets: Floats  # from the day type, on the transformed scale
    stds: Floats  # of the next occurrence's offset
    is_replaced: Mask  # [row, series]


def select_replacements(
    table: DayTable, state: Decomposition, selected: SelectedEffects
) -> Replacements:
    """Choose the kind of each effect in `state`. Named days take precedence over other dates."""
    indicators, is_replaced = table.indicators, np.zeros(state.values.shape, bool)
    is_local = np.zeros(state.effects.shape, bool)
    is_local[selected.pairs.index] = True
    has_effect, is_holiday = state.effects != 0, np.isin(indicators.kinds, ("holiday", "day off"))
    is_candidate = has_effect | (indicators.kinds == "worked")[:, None]
    if (common := indicators.indices.get(ALL_HOLIDAYS)) is not None:
        has_effect[is_holiday] |= has_effect[common]
        is_candidate[is_holiday], is_candidate[common] = True, False
    is_candidate &= (indicators.counts > 0)[:, None] & (is_local | ~state.is_sparse)
    results = []
    for is_in_stage in indicators.kinds != "", indicators.kinds == "":
        pairs = indicators.build_pairs(*np.nonzero(is_candidate & is_in_stage[:, None]))
        values = np.where(is_replaced[pairs.cells], np.nan, state.values[pairs.cells])
        kinds, offsets, stds = _select_kinds(table, state, pairs, values, has_effect[pairs.index])
        is_kept = kinds != FACTOR
        is_replaced[pairs[is_kept].cells] = True
        results.append([array[is_kept] for array in (*pairs.index, kinds, offsets, stds)])
    features, series, kinds, offsets, stds = map(np.concatenate, zip(*results))
    return Replacements(indicators.build_pairs(features, series), kinds, offsets, stds, is_replaced)


def _select_kinds(
    table: DayTable, state: Decomposition, pairs: Pairs, values: Floats, has_effect: Mask
) -> tuple[Ints, Floats, Floats]:
    owners, noise, baseline = pairs.owners, state.noise[pairs.cells[1]], state.baseline[pairs.cells]
    residuals, is_sparse = values - baseline, state.is_sparse[pairs.series]
    counts, sizes = pairs.count(np.isfinite(residuals)), fill_nan(pairs.median(residuals))

    def compute_log_ratios(effects: Floats) -> Floats:
        return likelihood.compute_log_ratios(residuals / noise, effects / noise)

    def has_ended(effects: Floats) -> Mask:
        return (
            pairs.count(likelihood.estimate_persistence(pairs, compute_log_ratios(effects)) < 0.5)
            > 0
        )

    def compute_scatter(samples: Floats) -> Floats:
        return fill_nan(pairs.mean(np.abs(samples - pairs.median(samples)[owners]))) + 1e-3

    is_log, levels = table.scaler.is_log[pairs.series], pairs.median(values)
    scatter_ratios = compute_scatter(values) / compute_scatter(residuals)
    is_level = (scatter_ratios < MAX_LEVEL_SCATTER) & (counts > 2)
    is_level &= (1 - counts) * np.log(scatter_ratios) > 4
    # No factor raises a day that is normally zero.
    is_level |= (
        is_log
        & (sizes > 0)
        & (is_sparse | (2 * pairs.count((baseline == 0) & np.isfinite(values)) > counts))
    )
    # A closure is a factor of zero.
    is_open = (counts == 0) | ~is_log | (levels > 0)
    is_level &= has_effect & is_open & (counts > 0) & ~has_ended(levels[owners] - baseline)
    kinds, zeros = np.where(is_level, LEVEL, FACTOR), np.zeros(len(pairs))
    if not table.indicators.is_daily or not len(pairs):
        return kinds, zeros, zeros

    penalties = likelihood.compute_fit_penalty(counts)
    rows = pairs.rows - (table.weekdays[pairs.rows] - DAY_TYPES[:, None]) % 7
    gaps = np.where(rows >= 0, state.baseline[rows.clip(0), pairs.cells[1]], np.nan) - baseline
    gaps *= np.abs(gaps) > 2 * noise
    misfits = np.array([fill_nan(pairs.median(residuals - gap)) for gap in gaps])
    exact_scores = np.array([pairs.sum(compute_log_ratios(gap)) for gap in gaps])
    offset_scores = np.array([pairs.sum(compute_log_ratios(g)) for g in gaps + misfits[:, owners]])
    scores = np.logaddexp(exact_scores, offset_scores - penalties - 1)
    offset_weights = 1 - np.exp(exact_scores - scores)
    profile_scores = _score_profiles(table, pairs, np.isfinite(values))
    scores += profile_scores + DAY_TYPE_LOG_ODDS

    event_kinds = table.indicators.kinds[pairs.features]
    is_holiday = np.isin(event_kinds, ("holiday", "day off"))
    factor_scores = (
        pairs.sum(compute_log_ratios(sizes[owners]) * ~state.is_closed[pairs.cells]) - penalties
    )
    thresholds = np.maximum(factor_scores + MIN_ADVANTAGE * ~is_holiday, MIN_EVIDENCE)
    # A range of dates mixes ordinary days with holidays, so it is a factor or a level.
    is_range = (event_kinds == "") & (pairs.count(np.diff(pairs.rows, prepend=-2) == 1) > 1)
    is_eligible = is_open & ~is_sparse & ~is_range
    wins = (scores == scores.max(axis=0)) & (scores > thresholds) & is_eligible
    wins &= has_effect | (profile_scores > MIN_EVIDENCE)
    # A holiday that is unobserved, or has fallen only on weekends, follows the series' others.
    is_informative = is_holiday & (
        wins.any(axis=0) | (pairs.count(np.abs(gaps[0] + 0 * values) > 0) > 0)
    )
    votes = np.array([np.bincount(pairs.series, won & is_holiday)[pairs.series] for won in wins])
    has_prior = is_holiday & (2 * votes > np.bincount(pairs.series, is_informative)[pairs.series])
    if (is_worked := event_kinds == "worked").any() and table.row_count >= 7:
        means = [compute_nanmedian(state.baseline[table.weekdays == day]) for day in (2, 6)]
        has_prior[2] |= is_worked & (np.abs(means[0] - means[1]) > 2 * state.noise)[pairs.series]
    scores += CONSENSUS_LOG_ODDS * has_prior
    best = scores.argmax(axis=0), np.arange(len(pairs))
    offsets = misfits[best] * offset_weights[best]
    effects = gaps[best[0][owners], np.arange(len(owners))] + offsets[owners]
    is_day_type = (wins | has_prior)[best] & (scores[best] > thresholds) & is_eligible
    is_day_type &= ~has_ended(effects) & ~(is_level & (offset_weights[best] > 0.5))
    variances = np.maximum(fill_nan(pairs.mean((residuals - effects) ** 2 - noise**2)), 0)
    stds = np.sqrt(variances + likelihood.EFFECT_VARIATION**2 / (1 + 3 * counts))
    return np.where(is_day_type, DAY_TYPES[best[0]], kinds), offsets, stds


def _score_profiles(table: DayTable, pairs: Pairs, is_observed: Mask) -> Floats:
    """Return [day type, pair]: log odds that the intraday shape is the day type's, not its own."""
    slots, scores = np.arange(table.step_counts.max()), np.zeros((len(DAY_TYPES), len(pairs.rows)))
    # Frequent features are no day types, and would cost the most.
    is_rare = pairs.count(is_observed) * 20 < table.panel.lengths[pairs.series] / len(slots) + 40
    if len(slots) > 3 and (mask := is_observed & is_rare[pairs.owners]).any():
        rows, series = (index[mask, None] for index in pairs.cells)
        actual, is_excluded = table.gather_steps(rows, slots, series), np.isnan(table.values)
        distances = []
        for weekdays in table.weekdays[rows], *DAY_TYPES:
            profile = table.compute_profile(weekdays, rows, slots, series, is_excluded)
            factors = divide_or_nan(np.nansum(actual, axis=1), np.nansum(profile, axis=1))
            factors = np.where(table.scaler.is_log[series[:, 0]], factors, 1)
            errors = np.abs(actual - factors[:, None] * profile)
            distances.append(
                divide_or_nan(
                    fill_nan(errors).sum(axis=1), compute_observed_mask(errors).sum(axis=1)
                )
            )
        losses = np.array(distances) + 1e-3 * table.scaler.scale[series[:, 0]]
        scores[:, mask] = 5 * np.log(losses[0] / losses[1:])
    return np.array([pairs.sum(row.clip(-5, 5)) for row in scores])
