"""Forward selection of each series' effects, with a penalty for multiple testing."""

from typing import NamedTuple

import numpy as np

from rnncast.data.column_statistics import compute_observed_mask, fill_nan
from rnncast.data.ragged import Floats, Ints, Mask
from rnncast.transforms.calendar import likelihood
from rnncast.transforms.calendar.decomposition import Decomposition
from rnncast.transforms.calendar.indicators import Pairs

ROUND_COUNT = 3  # a round finds what stronger features on the same rows masked in the last
MAX_SCREENING_RESIDUAL = 4  # in noise units
EXPECTED_EFFECT_COUNT = 0.3  # per series, a priori
MAX_PENALTY_DIVISOR = 10  # many effects at Christmas do not make every other date likely
FREQUENT_PERIOD_DAYS = 15
PAIRS_PER_BATCH = 2000  # each pair takes a copy of its series


class SelectedEffects(NamedTuple):
    """The local effects of series, strongest first."""

    pairs: Pairs
    priors: Floats  # the global effect that each pair had before
    margins: Floats  # log odds above the threshold


class EffectSelector:
    """Adds local effects to a `Decomposition`. `is_candidate` is [feature, series]."""

    def __init__(self, state: Decomposition, is_candidate: Mask, min_counts: Ints) -> None:
        self.state, self.indicators = state, state.indicators
        self.counts = self.indicators.sum_rows(compute_observed_mask(state.residuals))
        self.is_candidate = is_candidate & (self.counts >= min_counts[:, None].astype(np.float32))
        # The user's events are no guesses, and are penalized only for each other.
        self.is_declared = self.indicators.kinds == "user"
        prior_odds = np.exp(self.indicators.log_odds) * ~self.is_declared / EXPECTED_EFFECT_COUNT
        self.guess_counts = np.einsum("f,fs->s", prior_odds.astype(float), self.is_candidate)
        self.guess_counts /= 1 if self.indicators.is_daily else 7  # 7 dates are one guess at a week
        self.declared_counts = self.is_candidate[self.is_declared].sum(axis=0)

    def propose_effects(self) -> SelectedEffects:
        """Add the likely effects, before the multiple-testing penalty."""
        state, series = self.state, np.arange(len(self.state.noise))
        selected, priors = self.indicators.build_pairs(series[:0], series[:0]), np.zeros(0)
        for round_index in range(ROUND_COUNT):
            pairs = self._screen_pairs(series, selected)
            scores, sizes = self._score_pairs(pairs)
            new = self._select_disjoint(pairs, scores)
            if not round_index:  # only series in which some effect exceeds its penalty go on
                passes = scores[new] > self._compute_penalties(
                    pairs.features[new], pairs.series[new]
                )
                new = new[np.isin(pairs.series[new], pairs.series[new][passes])]
            # Earlier effects are estimated again, since their baseline has changed.
            changes = np.r_[self._score_pairs(selected)[1] / 2, sizes[new]]
            priors = np.r_[priors, state.effects[pairs.index][new]]
            selected = self.indicators.build_pairs(
                *(np.r_[old, added[new]] for old, added in zip(selected.index, pairs.index))
            )
            if not len(series := np.unique(selected.series)):
                break
            state.add_effects(selected, changes)
        return SelectedEffects(selected, priors, np.zeros(len(selected)))

    def confirm_effects(self, proposed: SelectedEffects, threshold: float) -> SelectedEffects:
        """Keep the effects whose penalized log odds exceed `threshold`, and undo the others."""
        state, (pairs, priors, margins) = self.state, proposed
        # A rejected pair's rows are ordinary again, which raises the others' exceedance rates.
        while len(pairs):
            sizes = state.effects[pairs.index] - priors
            margins = self.indicators.log_odds[pairs.features] - threshold
            margins = margins - self._compute_penalties(*pairs.index)
            batches = np.arange(len(pairs)) // PAIRS_PER_BATCH
            for batch in range(batches[-1] + 1):
                mask = batches == batch
                margins[mask] += self._compute_evidence(pairs[mask], sizes[mask])
            if (margins > 0).all():
                break
            # Two features on the same rows make each other redundant, so only the weaker goes.
            min_margins = np.full(state.values.shape, np.inf)
            np.minimum.at(min_margins, pairs.cells, margins[pairs.owners])
            is_kept = (margins > 0) | (
                pairs.count(min_margins[pairs.cells] < margins[pairs.owners]) > 0
            )
            state.add_effects(rejected := pairs[~is_kept], -sizes[~is_kept])
            state.effects[rejected.index] = priors[~is_kept]  # without rounding error
            pairs, priors, margins = pairs[is_kept], priors[is_kept], margins[is_kept]
        return SelectedEffects(pairs, priors, margins)

    def _screen_pairs(self, series: Ints, selected: Pairs) -> Pairs:
        """Return the new pairs that would be likely under normal noise, an upper bound."""
        residuals = fill_nan(self.state.residuals[:, series] / self.state.noise[series])
        sums = self.indicators.sum_rows(
            residuals.clip(-MAX_SCREENING_RESIDUAL, MAX_SCREENING_RESIDUAL)
        )
        passes = sums**2 > -2 * self.indicators.log_odds[:, None] * self.counts[:, series]
        passes &= self.is_candidate[:, series]
        passes[selected.features, np.searchsorted(series, selected.series)] = False
        features, columns = np.divmod(np.flatnonzero(passes), len(series))
        return self.indicators.build_pairs(features, series[columns])

    def _score_pairs(self, pairs: Pairs) -> tuple[Floats, Floats]:
        """Return each pair's posterior log odds and effect size."""
        state, noise = self.state, self.state.noise[pairs.series]
        residuals = state.residuals[pairs.cells] / noise[pairs.owners]
        sizes = fill_nan(pairs.median(residuals))
        max_evidence = np.log(state.row_counts[pairs.cells[1]] / likelihood.PSEUDO_COUNT)
        log_ratios = likelihood.compute_log_ratios(residuals, sizes[pairs.owners])
        scores = pairs.sum(np.minimum(log_ratios, max_evidence))
        scores -= likelihood.compute_fit_penalty(pairs.count(np.isfinite(residuals)))
        # A sparse series cannot show a decrease.
        is_possible = np.where(state.is_sparse[pairs.series], sizes > 0, sizes != 0)
        scores += self.indicators.log_odds[pairs.features]
        return np.where(is_possible, scores, -np.inf), sizes * noise

    def _select_disjoint(self, pairs: Pairs, scores: Floats) -> Ints:
        """Return the indices of likely pairs that are mostly disjoint from stronger ones."""
        state, selected = self.state, []
        is_observed = np.ascontiguousarray(state.is_observed.T)
        is_free = is_observed.copy()
        for index in np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > 0)].tolist():
            series, rows = pairs.series[index], self.indicators.get_rows(pairs.features[index])
            count = np.count_nonzero(is_observed[series][rows])
            if 2 * np.count_nonzero(is_free[series][rows]) > count:
                selected.append(index)
                # A frequent feature is part of its neighbours' baseline, so they wait a round.
                if (
                    self.indicators.is_daily
                    and count * FREQUENT_PERIOD_DAYS > state.row_counts[series]
                ):
                    rows = np.add.outer(rows[is_observed[series][rows]], (0, *state.lags)).ravel()
                is_free[series][rows[(rows >= 0) & (rows < len(state.values))]] = False
        return np.array(selected, int)

    def _compute_evidence(self, pairs: Pairs, sizes: Floats) -> Floats:
        """Return each pair's log-likelihood ratio, with occurrences capped by exceedance rates."""
        state, cells, size = self.state, pairs.cells, sizes[pairs.owners]
        rates = likelihood.compute_exceedance_rates(
            state.residuals[:, pairs.series],
            sizes,
            pairs.rows,
            pairs.owners,
            self.indicators.is_daily,
        )
        noise = state.noise[cells[1]]
        log_ratios = likelihood.compute_log_ratios(
            (state.residuals[cells] + size) / noise, size / noise
        )
        evidence = pairs.sum(np.minimum(log_ratios, -np.log(rates)))
        # Closed rows do count against a feature that is observed mostly on normally closed rows.
        counts = pairs.count(np.isfinite(log_ratios))
        open_counts = pairs.count(np.isfinite(log_ratios) & (state.baseline[cells] != 0))
        closed_counts = pairs.count(state.is_closed[cells]) * (2 * open_counts < counts)
        evidence -= likelihood.MAX_EVIDENCE_AGAINST * closed_counts
        return evidence - likelihood.compute_fit_penalty(counts)

    def _compute_penalties(self, features: Ints, series: Ints) -> Floats:
        """Return multiple-testing penalties in log odds. They fall with a series' effect count."""
        counts = np.bincount(series)[series]
        guesses = self.guess_counts[series] / np.minimum(counts, MAX_PENALTY_DIVISOR)
        declared = self.declared_counts[series] / (1 + counts / 10)
        return np.log(np.maximum(np.where(self.is_declared[features], declared, guesses), 1))
