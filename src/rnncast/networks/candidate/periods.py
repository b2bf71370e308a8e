"""Periods that nobody declared: the strongest in each window, and those of the calendar."""

import numpy as np

from rnncast.data.column_statistics import (
    EPSILON,
    compute_nanmedian,
    compute_observed_mask,
    fill_nan,
    take_lagged,
)
from rnncast.data.ragged import Floats, Ints
from rnncast.networks.candidate.history import History
from rnncast.networks.candidate.time_scales import DAY_SECONDS, YEAR_SECONDS

POINTS, LONGEST, TURNS = 256, 85, 7
MONTH_SECONDS = YEAR_SECONDS / 12


class HiddenPeriod:
    """The lag at which what the seasons leave is most like itself."""

    def __init__(self, history: History) -> None:
        self.history = history
        changes = np.diff(history.adjusted[-POINTS:], axis=0)
        count = compute_observed_mask(changes).sum(axis=0)
        # The root, so that two stray spikes do not make a period.
        changes = fill_nan(np.sign(changes) * np.sqrt(np.abs(changes)))
        spectrum = np.fft.rfft(changes.T - (changes.sum(axis=0) / (count + EPSILON))[:, None], 432)
        alike = np.fft.irfft(spectrum.real**2 + spectrum.imag**2).T[: 2 * LONGEST + 1]
        alike /= alike[0] + EPSILON
        lags = np.arange(2, LONGEST + 1)
        # A smooth series is like itself at all short lags, which is no period.
        before = np.maximum(np.cumsum(alike[1:LONGEST], axis=0) / (lags[:, None] - 1), 0)
        scores = (alike[lags] + alike[2 * lags]) / 2 - before
        self.period, best = lags[scores.argmax(axis=0)], scores.max(axis=0)
        self.facts = [3 * best, best * np.sqrt(count) / 2 - 1, np.log(self.period) - 2]

    def ahead(self, steps: Ints, baseline: Floats) -> tuple[list[Floats], list[Floats]]:
        """Candidate paths, and how far the earlier turns differ from each other."""
        history = self.history
        turns = steps // self.period + np.arange(1, TURNS + 1)[:, None, None]
        back = turns * self.period - 1 - steps
        values = (take_lagged(history.values, back[:5]) - baseline) / history.noise
        middle, left = fill_nan(compute_nanmedian(values)), take_lagged(history.adjusted, back)
        scatter = fill_nan(np.abs(values - middle)).sum(axis=0) / (
            compute_observed_mask(values).sum(axis=0) + 0.1
        )
        mean = fill_nan(left).sum(axis=0) / (compute_observed_mask(left).sum(axis=0) + EPSILON)
        return [middle, mean], [np.log(scatter + 0.1)]


class CalendarWaves:
    """Months differ in their number of each weekday; days and weeks drift through the month."""

    def __init__(self, history: History) -> None:
        self.turns = turns = 2j * np.pi * _frequencies(history)
        changes = np.diff(history.adjusted[-POINTS:], axis=0)
        count, changes = (
            compute_observed_mask(changes).sum(axis=0) + 1,
            fill_nan(changes).clip(-5, 5),
        )
        waves = np.exp(turns[:, None] * np.arange(len(changes))[::-1])
        found = waves.real.astype(np.float32) @ changes
        found = found + 1j * (waves.imag.astype(np.float32) @ changes)
        evidence = np.abs(found) ** 2 / (np.sum(changes**2, axis=0) + EPSILON)
        kept = found / count * evidence / (evidence + 2)
        self.sizes = 2 * kept / (1 - np.exp(-turns))[:, None]  # from changes back to values
        self.facts = [np.log1p(evidence[:1].sum(axis=0)), np.log1p(evidence[1:].sum(axis=0))]

    def ahead(self, steps: Ints) -> list[Floats]:
        """The waves, and their part in the last value, which other candidates take for level."""
        waves = np.exp(self.turns[:, None] * np.arange(1, steps.max() + 2))[:, steps]
        path = np.sum((self.sizes[:, None] * waves).real, axis=0)
        return [path, np.broadcast_to(self.sizes.real.sum(axis=0), steps.shape)]


def _frequencies(history: History) -> Floats:
    """In cycles a step."""
    short, _, seconds = history.scales
    months = seconds / MONTH_SECONDS if seconds else float(short == 12)
    if 0.9 < months < 1.1:
        weeks = MONTH_SECONDS / DAY_SECONDS / 7
        return np.array([weeks, weeks + 1 / 12, weeks - 1 / 12, 2 * weeks])
    if seconds in (DAY_SECONDS, 7 * DAY_SECONDS):
        return np.arange(1, 4) * months * (7 / 5 if short == 5 else 1)
    return np.zeros(0)
