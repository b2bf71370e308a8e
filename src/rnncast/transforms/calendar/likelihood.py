"""The evidence for an effect, under heavy-tailed noise."""

import numpy as np

from rnncast.data.column_statistics import fill_nan
from rnncast.data.ragged import Floats, Ints, Mask
from rnncast.transforms.calendar.indicators import Pairs

MAX_EVIDENCE_AGAINST = 5  # log odds, per occurrence
EFFECT_VARIATION = 0.2  # coefficient of variation of an effect between occurrences
EXCEEDANCE_FRACTION = 0.75  # of an effect's size
PSEUDO_COUNT = 0.2  # exceedances assumed in a history that shows none
WINDOW_DAYS, WINDOW_WEEKS = 45, 13
STOP_LOG_ODDS = -6.5  # prior that an effect ends at a given occurrence; one absence cannot end it


def compute_log_ratios(residuals: Floats, sizes: Floats) -> Floats:
    """Return log-likelihood ratios of `sizes` against 0 for Student's t(4), in noise units."""
    variance = 1 + (EFFECT_VARIATION * sizes) ** 2
    ratios = (4 + residuals**2) / (4 + (residuals - sizes) ** 2 / variance)
    return np.maximum(2.5 * np.log(ratios) - np.log(variance) / 2, -MAX_EVIDENCE_AGAINST)


def compute_fit_penalty(counts: Ints) -> Floats:
    """Return the log odds deducted for estimating a size from `counts` occurrences."""
    return np.log1p(6 * counts) / 2


def compute_exceedance_rates(
    residuals: Floats, sizes: Floats, rows: Ints, columns: Ints, is_daily: bool
) -> Floats:
    """Return, per occurrence (row, column), the fraction of other rows with a similar residual.

    `residuals` has a column per effect. Outliers cluster by weekday and season, so the result is
    the maximum over all rows, nearby rows and the same weekday.
    """
    is_observed = np.isfinite(residuals)
    exceeds = residuals * np.sign(sizes) >= EXCEEDANCE_FRACTION * np.abs(sizes)
    exceeds[rows, columns] = False
    rates = ((exceeds.sum(axis=0) + PSEUDO_COUNT) / np.maximum(is_observed.sum(axis=0), 1))[columns]

    def count_nearby(mask: Mask) -> Ints:
        radius = WINDOW_DAYS if is_daily else WINDOW_WEEKS
        sums = np.pad(mask, [(1, 0), (0, 0)]).cumsum(axis=0, dtype=np.int16)
        starts, ends = np.maximum(rows - radius, 0), np.minimum(rows + radius + 1, len(mask))
        return sums[ends, columns] - sums[starts, columns]

    def count_on_weekday(mask: Mask) -> Ints:
        return np.array([mask[day::7].sum(axis=0) for day in range(7)])[rows % 7, columns]

    for count in (count_nearby, count_on_weekday) if is_daily else (count_nearby,):
        # One exceedance in so small a sample may be chance.
        rates = np.maximum(rates, (count(exceeds) - 1) / np.maximum(count(is_observed), 1))
    return rates


def estimate_persistence(pairs: Pairs, log_ratios: Floats) -> Floats:
    """Return, per occurrence, the probability that the effect had not ended before it."""
    owners, is_observed = pairs.owners, np.isfinite(log_ratios)
    # Consecutive rows are one occurrence of a longer event.
    is_start = (np.diff(pairs.rows, prepend=-2) != 1) | (np.diff(owners, prepend=-1) != 0)
    runs = np.cumsum(is_start) - 1
    evidence = fill_nan(log_ratios) / np.maximum(np.bincount(runs, is_observed), 1)[runs]
    suffix_sums = np.cumsum(pairs.sum(evidence))[owners] - np.cumsum(evidence) + evidence
    stop_odds = np.exp(np.minimum(STOP_LOG_ODDS - suffix_sums, 25)) * is_start * is_observed
    stop_odds[stop_odds < 0.05] = 0
    totals = pairs.sum(stop_odds)
    stop_probabilities = stop_odds / (1 + totals[owners])
    earlier_pairs = np.cumsum(totals / (1 + totals)) - totals / (1 + totals)
    return np.round(1 - np.cumsum(stop_probabilities) + earlier_pairs[owners], 6).clip(0, 1)
