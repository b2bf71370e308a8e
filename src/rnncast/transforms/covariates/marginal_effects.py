"""Average marginal effects of the covariates, in the user's units: the rows of `Model.effects`.

A row compares two counterfactuals of the fitted regressions.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rnncast.data.calendar import Calendar
from rnncast.data.effect import Effect
from rnncast.data.notes import format_count
from rnncast.data.ragged import Floats, Ints, Ragged
from rnncast.transforms.covariates.columns import Covariate
from rnncast.transforms.covariates.features import FeatureBuilder
from rnncast.transforms.covariates.regression import CovariateRegression, RegressionVariant
from rnncast.transforms.covariates.sample import RegressionSample
from rnncast.transforms.covariates.target_transform import TargetTransform
from rnncast.transforms.covariates.terms import CovariateSeries, FourierBasis, LaggedCovariate

COUNTERFACTUAL_SAMPLE_SIZE = 200  # points, over whose other covariates and dates effects average
MIN_SUSTAINED_AUTOCORRELATION = 0.7  # above it, a step response is reported instead of a pulse's
MIN_RUN_AUTOCORRELATION = 0.3  # from which a flag's effect is averaged over its runs of set steps
MIN_RELATIVE_LAG_EFFECT = 0.15  # as a fraction of the effect at the strongest lag
MAX_REPORTED_LAGS = 4
MAX_CATEGORY_ROWS = 40  # of a target-encoded covariate: those with the largest effects
MAX_SUMMARY_LINES, MAX_EFFECTS_PER_LINE = 10, 6  # the summary has a line per covariate
MIN_FRACTION_AT_MINIMUM = 0.2  # of the points, for the minimum to be the reference value
MIN_RELATIVE_EFFECT = 0.005  # as a fraction of the series' scale
Z_SCORES = np.array([0, -1.96, 1.96])  # of the estimate and the bounds of its 95% interval
SECONDS_PER_UNIT = {
    "year": 365 * 86_400,
    "quarter": 90 * 86_400,
    "month": 28 * 86_400,
    "week": 7 * 86_400,
    "day": 86_400,
    "hour": 3600,
    "minute": 60,
}


@dataclass(frozen=True)
class Intervention:
    """A change of a covariate's encoded value: permanent, or a pulse `lag` steps earlier."""

    covariate_index: int
    old_value: float
    new_value: float
    category_code: int = 0  # of the new category
    lag: int | None = None
    uses_observed_runs: bool = False  # for a flag: evaluated over the runs in which it was set

    def compute_source_value(self, source: LaggedCovariate) -> float:
        exposure = float(self.lag is None or self.lag == source.lag)
        if source.half_life and self.lag is not None and self.lag >= source.lag:
            decay = 0.5 ** (1 / source.half_life)
            exposure = (1 - decay) * decay ** (self.lag - source.lag)
        return self.old_value + exposure * (self.new_value - self.old_value)


class FlagRuns(NamedTuple):
    """A sample of the points at which a flag was set."""

    covariate_series: CovariateSeries
    ages: Ints  # [point]: steps since the start of its run
    lengths: Ints  # [point]: of its run

    def compute_exposure(self, source: LaggedCovariate) -> Floats:
        """Return [point]: the fraction of `source` that is due to the run containing the point."""
        steps = self.ages - source.lag
        if not source.half_life:
            return ((steps >= 0) & (steps < self.lengths)).astype(float)
        decay = 0.5 ** (1 / source.half_life)
        return decay ** (steps + 1 - self.lengths).clip(0) - decay ** (steps + 1).clip(0)


class MeanCoefficients(NamedTuple):
    """A regression's coefficients averaged over the series, and their covariance."""

    regression: CovariateRegression
    coefficients: Floats
    covariance: Floats

    @staticmethod
    def from_regression(
        regression: CovariateRegression, features: FeatureBuilder
    ) -> "MeanCoefficients":
        random_effects, is_local = regression.get_random_effects(features), regression.is_local
        coefficients = regression.global_coefficients.copy()
        coefficients[is_local] += random_effects.mean(axis=0)
        covariance = regression.covariance.copy()
        covariance[np.ix_(is_local, is_local)] += regression.local_covariance / len(random_effects)
        return MeanCoefficients(regression, coefficients, covariance)

    def compute_feature_means(self, series: CovariateSeries, covariate_index: int) -> Floats:
        """Return [feature]: centred means over `series`; 0 for a feature without the covariate."""
        means = np.zeros(len(self.coefficients))
        for term, span in self.regression.term_slices:
            if any(source.covariate_index == covariate_index for source in term.sources):
                rows = term.compute_features(series, np.arange(COUNTERFACTUAL_SAMPLE_SIZE))
                means[span] = rows.mean(axis=1) - self.regression.feature_means[span]
        return means


@dataclass(frozen=True, eq=False)
class MarginalEffectEstimator:
    variants: Sequence[RegressionVariant]
    shrinkage_factor: float
    sample: RegressionSample
    _runs: dict[int, FlagRuns] = field(default_factory=dict)  # cache, by covariate index

    def iter_effects(self) -> Iterator[Effect]:
        """Yield the effects grouped by covariate, the one with the largest effect first."""
        indices = sorted({source.covariate_index for source in self._sources})
        groups = [rows for index in indices if (rows := list(self._iter_covariate_effects(index)))]
        for rows in sorted(groups, key=lambda rows: -max(abs(row.size) for row in rows)):
            yield from rows

    def _iter_covariate_effects(self, index: int) -> Iterator[Effect]:
        covariate = self.sample.encoding.covariates[index]
        unit = "units" if self._uses_target_units else "%"
        scale = np.median(self.sample.features.scales) if self._uses_target_units else 100
        for label, intervention in self._select_interventions(index).items():
            size, low, high = self._estimate_effect_interval(intervention)
            if max(-low, high) > MIN_RELATIVE_EFFECT * scale:
                change = _format_peer_prefix(covariate) + label
                yield Effect(
                    name=covariate.name, change=change, size=size, low=low, high=high, unit=unit
                )

    def _select_interventions(self, index: int) -> dict[str, Intervention]:
        """Return the interventions to report for covariate `index`, with their lags, by label."""
        sample, covariate = self.sample, self.sample.encoding.covariates[index]
        is_at_minimum = sample.features.encoded_values[index] < covariate.knots[0] + 1e-4
        permanent = _build_interventions(
            index,
            covariate,
            sample.encoding.baselines[:, index],
            is_often_at_minimum=bool(is_at_minimum.mean() > MIN_FRACTION_AT_MINIMUM),
        )
        main_label = max(
            permanent, key=lambda label: abs(self._estimate_effect_interval(permanent[label])[0])
        )
        lags, calendar = self._find_significant_lags(permanent[main_label]), sample.panel.calendar
        is_sustained = covariate.autocorrelation > MIN_SUSTAINED_AUTOCORRELATION
        is_known = covariate.kind == "known"
        # Lag 1 is hardly distinguishable from lag 0 in a slowly changing known covariate.
        is_delayed = min(lags, default=0) > (1 if is_sustained and is_known else 0)
        if is_sustained or not lags:
            suffix = f", from {_format_lag(min(lags), calendar)}" if is_delayed else ""
            selected = {label + suffix: change for label, change in permanent.items()}
        else:
            pulses = {label: replace(change, lag=0) for label, change in permanent.items()}
            selected = {} if is_delayed else pulses
            for lag in filter(None, lags):
                label = f"{main_label}, {_format_lag(lag, calendar)}"
                selected[label] = replace(permanent[main_label], lag=lag)
        is_indicator = covariate.is_flag and not covariate.category_scores
        if is_indicator and covariate.peer_group is None and is_known and not is_delayed:
            for label, change in permanent.items():
                selected[label] = replace(change, uses_observed_runs=True)
        return selected

    def _find_significant_lags(self, intervention: Intervention) -> list[int]:
        """Return the ascending lags at which a pulse of `intervention` has a significant effect."""
        index = intervention.covariate_index
        source_lags = {source.lag for source in self._sources if source.covariate_index == index}
        magnitudes = {}
        for lag in sorted(source_lags | {lag + 1 for lag in source_lags}):
            size, low, high = self._estimate_effect_interval(replace(intervention, lag=lag))
            if low * high > 0:
                magnitudes[lag] = abs(size)
        lags = sorted(magnitudes, key=lambda lag: -magnitudes[lag])[:MAX_REPORTED_LAGS]
        threshold = MIN_RELATIVE_LAG_EFFECT * max(magnitudes.values(), default=0)
        return sorted(lag for lag in lags if magnitudes[lag] > threshold)

    def _estimate_effect_interval(self, intervention: Intervention) -> Floats:
        """Return the effect and the bounds of its 95% interval, in percent or in target units."""
        no_change = replace(intervention, new_value=intervention.old_value, category_code=0)
        scenarios = self._apply_intervention(no_change), self._apply_intervention(intervention)
        factor, uses_units, interval = self.shrinkage_factor, self._uses_target_units, np.zeros(3)
        for mean, variant in zip(self._mean_coefficients, self.variants):
            old_features, new_features = (
                mean.compute_feature_means(series, intervention.covariate_index)
                for series in scenarios
            )
            contrast = new_features - old_features
            std = np.sqrt(np.maximum(contrast @ mean.covariance @ contrast, 0))
            old_effect = mean.coefficients @ old_features
            changes = mean.coefficients @ contrast + Z_SCORES * std
            name = variant.regression.transform_name
            transform = TargetTransform(name, np.ones(1), np.array([uses_units]))
            if intervention.uses_observed_runs and name in ("identity", "root") and not uses_units:
                # An additive effect is a percentage of the level at those points, not of the mean.
                flagged_level = self._estimate_flagged_level(intervention)
                old_level = transform.remove_effect(flagged_level, factor * changes[:1])
                new_levels = transform.add_effect(old_level, factor * changes)
            else:
                old_level = transform.add_effect(np.ones(1), factor * old_effect)
                new_levels = transform.add_effect(np.ones(1), factor * (old_effect + changes))
            if uses_units:
                scale = np.median(self.sample.features.scales)
                interval += variant.weight * (new_levels - old_level) * scale
            else:
                ratios = np.maximum(new_levels, 0) / np.maximum(old_level, 0.05)
                interval += variant.weight * 100 * (ratios - 1)
        return interval

    @cached_property
    def _mean_coefficients(self) -> list[MeanCoefficients]:
        return [
            MeanCoefficients.from_regression(variant.regression, self.sample.features)
            for variant in self.variants
        ]

    @cached_property
    def _uses_target_units(self) -> bool:
        return bool(self.sample.features.is_signed.mean() > 0.5)

    @cached_property
    def _sources(self) -> set[LaggedCovariate]:
        terms = [term for variant in self.variants for term in variant.regression.terms]
        return {source for term in terms for source in term.sources}

    def _estimate_flagged_level(self, intervention: Intervention) -> Floats:
        """Return the mean target / scale where the flag or category of `intervention` is set."""
        sample, index = self.sample, intervention.covariate_index
        is_set = sample.features.encoded_values[index][sample.point_indices] > 0.5
        is_set &= sample.is_observed
        if intervention.category_code:
            codes = sample.features.covariate_series.category_codes[index]
            is_set &= codes[sample.point_indices] == intervention.category_code
        return np.array([sample.transform_target("identity")[is_set].mean() if is_set.any() else 1])

    def _sample_runs(self, index: int) -> FlagRuns:
        if index not in self._runs:
            sample = self.sample
            is_set = sample.features.encoded_values[index][sample.point_indices] > 0.5
            is_start = (sample.ragged.step_indices == 0) | (is_set != np.roll(is_set, 1))
            is_start |= sample.encoding.covariates[index].autocorrelation < MIN_RUN_AUTOCORRELATION
            runs = Ragged(np.diff(np.flatnonzero(is_start), append=len(is_set)))
            is_eligible = is_set & sample.is_observed
            rows = np.flatnonzero(is_eligible if is_eligible.any() else sample.is_observed)
            # Stratified by the age of the run, on which the effect depends most.
            rows = rows[np.argsort(runs.step_indices[rows], kind="stable")]
            ranks = np.linspace(0, len(rows) - 1, COUNTERFACTUAL_SAMPLE_SIZE).round().astype(int)
            rows, lengths = rows[ranks], runs.repeat_per_series(runs.lengths)
            series = self._take_covariate_series(rows)
            self._runs[index] = FlagRuns(series, runs.step_indices[rows], lengths[rows])
        return self._runs[index]

    @cached_property
    def _observed_series(self) -> CovariateSeries:
        rng, observed_rows = np.random.default_rng(0), np.flatnonzero(self.sample.is_observed)
        return self._take_covariate_series(rng.choice(observed_rows, COUNTERFACTUAL_SAMPLE_SIZE))

    def _take_covariate_series(self, rows: Ints) -> CovariateSeries:
        """Return the covariates at `rows` of the sample, as series of length 1."""
        sample, series = self.sample, self.sample.features.covariate_series
        points, ragged = sample.point_indices[rows], Ragged(np.ones(len(rows), int))
        return replace(
            series,
            category_codes={index: codes[points] for index, codes in series.category_codes.items()},
            ragged=ragged,
            fourier_basis=FourierBasis(sample.panel.calendar, sample.positions[rows], ragged),
            source_cache={
                source: series.get_source_values(source)[points] for source in self._sources
            },
        )

    def _apply_intervention(self, intervention: Intervention) -> CovariateSeries:
        index = intervention.covariate_index
        runs = self._sample_runs(index) if intervention.uses_observed_runs else None
        series = runs.covariate_series if runs else self._observed_series
        mean, source_cache = series.covariates[index].mean, dict(series.source_cache)
        for source in self._sources:
            if source.covariate_index != index:
                continue
            if runs:
                # Only the run containing the point changes; earlier and later runs do not.
                change = (intervention.new_value - 1) * runs.compute_exposure(source)
                values = source_cache[source] + mean + change
            else:
                value = intervention.compute_source_value(source)
                values = np.full(COUNTERFACTUAL_SAMPLE_SIZE, value)
            source_cache[source] = (values - mean).astype(np.float32)
        code = 0 if intervention.lag else intervention.category_code
        codes = series.category_codes | {index: np.full(COUNTERFACTUAL_SAMPLE_SIZE, code)}
        return replace(series, source_cache=source_cache, category_codes=codes)


def _build_interventions(
    index: int, covariate: Covariate, baselines: Floats, is_often_at_minimum: bool
) -> dict[str, Intervention]:
    """Return the most informative permanent changes of `covariate`, by label."""
    if (categories := covariate.categories) is not None:
        labels = [f"{category} instead of {categories[0]}" for category in categories]
        if covariate.category_scores:
            values = (np.array(covariate.category_scores) - covariate.centre) / covariate.std
            codes = np.argsort(-np.abs(values - values[0]))[:MAX_CATEGORY_ROWS]
            return {labels[code]: Intervention(index, values[0], values[code]) for code in codes}
        return {labels[code]: Intervention(index, 0, 1, code) for code in range(1, len(labels))}
    baseline, knots, interventions = float(np.nanmedian(baselines)), covariate.knots, {}
    if covariate.normalization == "log-ratio":
        encoded_baseline = -covariate.centre / covariate.std
        reduced_value = encoded_baseline + np.log(0.9) / covariate.std
        interventions["10% lower"] = Intervention(index, encoded_baseline, reduced_value)
        if np.nanmax(baselines) > 1.25 * np.nanmin(baselines):
            return interventions
    # A covariate that is often at its minimum, such as rain or spend, is compared with that.
    old_value = knots[0] if is_often_at_minimum or covariate.is_flag else knots[len(knots) // 2]
    new_values = [*knots[1:3], *knots[-3:-1]] if len(knots) > 5 else knots
    for new_value in sorted(set(new_values) - {old_value}):
        new_text, old_text = (
            _format_covariate_value(covariate.decode_value(value, baseline), covariate)
            for value in (new_value, old_value)
        )
        label = f"at {new_text} instead of {old_text}"
        interventions[label] = Intervention(index, old_value, new_value)
    return interventions


def _format_covariate_value(value: float, covariate: Covariate) -> str:
    value = 0 if abs(value) < 1e-4 * covariate.std else value
    return f"{float(f'{value:.3g}'):,.10g}"


def _format_peer_prefix(covariate: Covariate) -> str:
    if covariate.peer_group:
        return f"of the others with the same {covariate.peer_group} "
    return "" if covariate.peer_group is None else "of the other series "


def _format_lag(lag: int, calendar: Calendar) -> str:
    seconds = calendar.step_seconds or 0
    units = (name for name, length in SECONDS_PER_UNIT.items() if length <= seconds < 1.1 * length)
    return f"{format_count(abs(lag), next(units, 'step'))} {'later' if lag > 0 else 'before'}"


def format_effect_summary(effects: Sequence[Effect]) -> list[str]:
    """Return a line per covariate, with those of its `effects` whose interval excludes zero."""
    texts_by_name: dict[str, list[str]] = {}
    for effect in effects:
        if effect.low * effect.high > 0:
            text = effect.replace_fields(name="").format_effect()
            texts_by_name.setdefault(effect.name, []).append(text)
    return [
        f"Covariate {name}, {'; '.join(texts[:MAX_EFFECTS_PER_LINE])}."
        for name, texts in list(texts_by_name.items())[:MAX_SUMMARY_LINES]
    ]
