"""Structural zeros: values of a known covariate that imply a zero target, as a closed shop does."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from rnncast.data.covariate_columns import is_categorical
from rnncast.data.effect import Effect
from rnncast.data.frozen_model import FrozenModel
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Mask, Ragged

MIN_ZERO_FRACTION = 0.99  # below 1, so that one wrong row in a large table changes nothing
MAX_P_VALUE = 1e-4  # of that many zeros coinciding with the value by chance
MIN_CLOSED_CYCLES = 8  # seasonal cycles in which a closed phase must be observed
MAX_OPEN_ZERO_FRACTION = 1 / 3  # in the other phases; above it, the zeros may be chance
MIN_CATEGORY_COUNT = 3  # rows of a category, for it to be tested


class StructuralZeroRule(FrozenModel):
    """The target is zero wherever the known column `name` equals `value`."""

    name: str
    value: str | float

    def to_effect(self) -> Effect:
        change = self.value if isinstance(self.value, str) else f"at {self.value:g}"
        return Effect(name=self.name, change=change, size=-100, low=-100, high=-100)

    def match_rows(self, panel: Panel) -> Mask:
        """Return whether the rule applies, per row of `panel.known`."""
        return (panel.known[self.name] == self.value).to_numpy()


def find_structural_zero_rules(
    history: Panel, columns: Sequence[str]
) -> tuple[StructuralZeroRule, ...]:
    """Return the significant rules on the known `columns`. `history` has no future rows."""
    ragged, is_zero, is_unexplained = history.ragged, history.values == 0, ~np.isnan(history.values)
    if not is_zero.any():
        return ()
    candidates = [
        StructuralZeroRule(name=name, value=value)
        for name in columns
        for value in _iter_candidate_values(history.known[name], is_zero, is_unexplained)
    ]
    matches = [(rule, rule.match_rows(history)) for rule in candidates]
    rules = []
    # The most frequent first, since a holiday adds nothing once the opening flag is a rule.
    for rule, is_match in sorted(matches, key=lambda pair: -pair[1].sum()):
        is_tested = is_match & is_unexplained
        if is_tested.any() and is_zero[is_tested].mean() >= MIN_ZERO_FRACTION:
            is_other = is_unexplained & ~is_match
            zero_rates = (ragged.count(is_zero & is_other) + 1) / (ragged.count(is_other) + 2)
            # Zeros come in runs, as before a launch, so a run counts as at most three trials.
            indicator = is_tested * 1.0
            is_trial = is_tested & (ragged.lag(indicator, 3, 0) * ragged.lag(indicator, 1, 0) == 0)
            if ragged.count(is_trial) @ np.log(zero_rates) < np.log(MAX_P_VALUE):
                rules.append(rule)
                is_unexplained = is_other
    return tuple(rules)


def _iter_candidate_values(
    cells: pd.Series, is_zero: Mask, is_present: Mask
) -> Iterator[str | float]:
    """Yield the categories with an all-zero target, both values of a flag, or else the number 0."""
    if is_categorical(cells):
        counts = cells[is_present].value_counts()
        zero_fractions = cells[is_zero].value_counts().reindex(counts.index) / counts
        is_candidate = (counts >= MIN_CATEGORY_COUNT) & (zero_fractions >= MIN_ZERO_FRACTION)
        yield from counts.index[is_candidate]
    else:
        values = np.unique(cells.dropna())
        yield from values.tolist() if len(values) == 2 else [0.0]


def find_seasonal_closures(history: Panel) -> Mask:
    """Return [point]: the seasonal phases at which an otherwise nonzero series is always zero."""
    ragged, is_zero, is_present = history.ragged, history.values == 0, ~np.isnan(history.values)
    if (season := history.season) < 2 or not is_zero.any():
        return np.zeros_like(is_zero)
    phases = ragged.repeat_per_series(np.arange(len(history)) * season)
    phases = phases + ragged.step_indices % season
    zero_counts, counts = (np.bincount(phases, mask)[phases] for mask in (is_zero, is_present))
    is_closed = (counts >= MIN_CLOSED_CYCLES) & (zero_counts >= MIN_ZERO_FRACTION * counts)
    open_zero_counts, open_counts = (
        ragged.count(mask & ~is_closed) for mask in (is_zero, is_present)
    )
    is_seldom_zero = open_zero_counts < MAX_OPEN_ZERO_FRACTION * open_counts
    return is_closed & ragged.repeat_per_series(is_seldom_zero)


def mask_structural_zeros(rules: Sequence[StructuralZeroRule], panel: Panel) -> Panel:
    """Return `panel` with NaN where a rule applies, except in series with no other observation."""
    if not rules:
        return panel
    ragged, extended_ragged = panel.ragged, Ragged(panel.lengths + panel.future_length)
    is_closed = _match_any_rule(rules, panel)[extended_ragged.get_prefix_mask(panel.lengths)]
    is_closed &= ragged.repeat_per_series(ragged.count(~is_closed & ~np.isnan(panel.values)) > 0)
    return replace(panel, values=np.where(is_closed, np.nan, panel.values))


def find_future_structural_zeros(
    rules: Sequence[StructuralZeroRule], panel: Panel, origins: Origins, horizon: int
) -> Mask:
    """Return [origin, step]: whether any of `rules` applies."""
    if not rules:
        return np.zeros((len(origins), horizon), bool)
    ragged, series = Ragged(panel.lengths + panel.future_length), origins.series[:, None]
    steps = origins.history_lengths[:, None] + np.arange(horizon)
    row_indices = ragged.offsets[series] + np.minimum(steps, ragged.lengths[series] - 1)
    return _match_any_rule(rules, panel)[row_indices]


def _match_any_rule(rules: Sequence[StructuralZeroRule], panel: Panel) -> Mask:
    return np.any([rule.match_rows(panel) for rule in rules], axis=0)
