"""Feature screening: a regression on univariate terms selects the terms of the final ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rnncast.data.ragged import Floats, Ints
from rnncast.transforms.covariates.candidate_terms import (
    DEFAULT_SPARSITY_PRIOR,
    STRONG_SPARSITY_PRIOR,
    WEAK_SPARSITY_PRIOR,
    build_basic_terms,
    build_interaction_terms,
    build_main_effect_terms,
    compute_cross_correlation_z,
    find_significant_lags,
    make_linear_term,
    make_spline_term,
)
from rnncast.transforms.covariates.features import MAX_PAST_LOOKBACK
from rnncast.transforms.covariates.prewhitening import (
    PrewhiteningFilter,
    make_level_filter,
    select_seasonal_filters,
)
from rnncast.transforms.covariates.sample import (
    MIN_EXPLAINED_FRACTION,
    RegressionFit,
    RegressionSample,
)
from rnncast.transforms.covariates.solver import compute_huber_weights
from rnncast.transforms.covariates.target_transform import TransformName
from rnncast.transforms.covariates.terms import Term

MAX_NONLINEAR_COVARIATES = 12  # the others get only basic terms, which bounds the cost
MAX_INTERACTING_COVARIATES = 5
MIN_SHORT_LAG_Z_SCORE = 3  # of a cross-correlation, for a covariate to get adstock terms
MIN_WALD_STATISTIC = 16  # of a significant covariate, whose minor terms are then kept too
NULL_WALD_STATISTIC = 5  # what the term search can reach on a column of noise
# These multiply a transform's error, so that a near tie favours multiplicative effects.
TRANSFORM_ERROR_FACTORS: dict[TransformName, float] = {"log": 0.99, "root": 1, "identity": 1.02}
MIN_RATE_ZERO_FRACTION = 1 / 3  # of the target's values, above which "rate" is used
MIN_INTERACTION_FRACTION = 0.01  # of the residual variance, for a covariate to get interactions
MIN_POINTS_PER_LOCAL_EFFECT, MAX_LOCAL_EFFECTS = 15, 80  # per series
LEAD_LAGS, MAX_LAG = (-3, -2), 30  # searched for a known covariate


class ScreeningResult(NamedTuple):
    terms: list[Term]
    filters: tuple[PrewhiteningFilter, ...]
    transform_names: list[TransformName]  # by ascending in-sample error
    shrinkage_factor: float  # the fraction of the effect that is expected to hold out of sample


def screen_features(sample: RegressionSample) -> ScreeningResult:
    covariates, target = sample.encoding.covariates, sample.transform_target("root")
    level_filter = make_level_filter(sample.horizon)
    filters = select_seasonal_filters(target, sample.ragged, level_filter, sample.seasons)
    candidates = _build_univariate_terms(sample, target, filters)
    fit = sample.fit_regression(sample.build_design_matrix(candidates, filters), target)
    covariate_indices = np.array([term.sources[0].covariate_index for term in candidates])
    fractions = np.bincount(covariate_indices, fit.explained_fractions)
    statistics = np.bincount(covariate_indices, fit.wald_statistics)
    significant = [
        int(index) for index in np.argsort(-fractions) if statistics[index] > MIN_WALD_STATISTIC
    ]
    interacting = [
        index
        for index in significant
        if covariates[index].kind == "known"
        and covariates[index].peer_group is None
        and fractions[index] > MIN_INTERACTION_FRACTION
    ][:MAX_INTERACTING_COVARIATES]
    terms = []
    for term, index, fraction in zip(candidates, covariate_indices, fit.explained_fractions):
        # A basic term is kept even without an effect, since it may change the dispersion.
        is_useful = fraction > MIN_EXPLAINED_FRACTION or term.is_local
        if index in significant:
            terms.append(term.replace_fields(sparsity_prior_strength=WEAK_SPARSITY_PRIOR))
        elif is_useful and covariates[index].peer_group is None:
            terms.append(term)
    terms += build_interaction_terms(covariates, interacting, sample.panel)
    null_statistic = NULL_WALD_STATISTIC * max(int(np.sum(statistics > 1)), 1)
    max_local_count = min(sample.median_length / MIN_POINTS_PER_LOCAL_EFFECT, MAX_LOCAL_EFFECTS)
    return ScreeningResult(
        terms=_assign_local_effects(terms, interacting, max_local_count),
        filters=filters,
        transform_names=_rank_target_transforms(sample, fit, covariate_indices),
        shrinkage_factor=statistics.sum() / (statistics.sum() + null_statistic),
    )


def _rank_target_transforms(
    sample: RegressionSample, fit: RegressionFit, covariate_indices: Ints
) -> list[TransformName]:
    """Return the transforms by their error on the original scale, with `fit`'s effects rescaled.

    `covariate_indices` has the covariate of every term of `fit`.
    """
    if sample.features.is_signed.all():
        return ["identity"]
    if np.mean(sample.values[sample.is_observed] == 0) > MIN_RATE_ZERO_FRACTION:
        return ["rate", "root"]
    matrix, ragged, term_effects = fit.design_matrix, sample.ragged, fit.compute_term_effects()
    effects = np.array(
        [term_effects[covariate_indices == i].sum(axis=0) for i in np.unique(covariate_indices)]
    )
    effects = effects[np.argsort(-effects.std(axis=1))[:MAX_INTERACTING_COVARIATES]]
    rows = np.vstack([effects, effects[:2] ** 2, term_effects.sum(axis=0)])
    features = sample.prewhiten_rows(matrix.filters, rows)[0].astype(float)

    def compute_error(name: TransformName) -> float:
        transform = sample.get_target_transform(name)
        target = transform.transform(sample.values)
        prewhitened = sample.prewhiten_rows(matrix.filters, target[None])[0][0]
        slopes = np.linalg.lstsq(features @ features.T, features @ prewhitened, rcond=1e-9)[0]
        fitted = slopes @ features
        # The local effects of `fit` are specific to its transform, so every series is rescaled too.
        products = np.add.reduceat((prewhitened - fitted) * fitted, ragged.offsets)
        squares = np.add.reduceat(fitted * fitted, ragged.offsets)
        fitted *= 1 + ragged.repeat_per_series(products / (squares + 0.01 * squares.mean() + 1e-30))
        predicted = transform.inverse_transform(target - prewhitened + fitted)
        errors = np.abs(predicted - sample.values) / transform.scale
        return float(np.sum(errors, where=matrix.is_usable)) * TRANSFORM_ERROR_FACTORS[name]

    return sorted(TRANSFORM_ERROR_FACTORS, key=compute_error)


def _build_univariate_terms(
    sample: RegressionSample, target: Floats, filters: tuple[PrewhiteningFilter, ...]
) -> list[Term]:
    """Return the candidate terms that read a single covariate, with their sparsity priors."""
    covariates, horizon, ragged = sample.encoding.covariates, sample.horizon, sample.ragged
    # Innovations show a lag more sharply than accumulated deviations do.
    fast_filters = (make_level_filter(1.5), *filters[1:])
    (innovations,), is_usable = sample.prewhiten_rows(fast_filters, target[None])
    innovations *= np.sqrt(compute_huber_weights(innovations, is_usable, ragged, 3))
    max_lag = int(
        min(max(2 * horizon, 13), MAX_PAST_LOOKBACK // 2 + horizon, sample.median_length // 5)
    )
    lags, z_scores, terms = {}, {}, []
    for index, covariate in enumerate(covariates):
        linear_term = make_linear_term(index)
        if covariate.peer_group is not None:
            terms.append(linear_term.replace_fields(is_local=True))
            continue
        rows = sample.compute_term_features([linear_term, make_spline_term(linear_term, (0,))])
        linear_row, *spline_rows = sample.prewhiten_rows(fast_filters, np.vstack(rows))[0]
        candidate_lags = [*(range(1, max_lag + 1) if covariate.kind == "past" else LEAD_LAGS)]
        candidate_lags += range(2, min(max_lag, MAX_LAG) + 1)
        lags[index] = find_significant_lags(linear_row, innovations, ragged, candidate_lags)
        tests = [(linear_row, lag) for lag in (0, 1, *lags[index])]
        tests += [(row, 0) for row in spline_rows]
        z_scores[index] = max(
            compute_cross_correlation_z(row, innovations, ragged, lag) for row, lag in tests
        )
        terms += build_basic_terms(index, covariate, horizon)
    for index in sorted(z_scores, key=lambda index: -z_scores[index])[:MAX_NONLINEAR_COVARIATES]:
        # A slow mean of any column can fit the target's drift, so a short-term link is required.
        max_half_life = sample.median_length / 8 if z_scores[index] > MIN_SHORT_LAG_Z_SCORE else 0
        terms += build_main_effect_terms(
            index, covariates[index], lags[index], horizon, max_half_life
        )

    def select_prior_strength(term: Term) -> float:
        source = term.sources[0]
        is_immediate = source.lag == source.half_life == 0 and source.covariate_index in z_scores
        is_significant_lag = source.lag in lags.get(source.covariate_index, ())
        return (
            DEFAULT_SPARSITY_PRIOR if is_immediate or is_significant_lag else STRONG_SPARSITY_PRIOR
        )

    return [
        term.replace_fields(sparsity_prior_strength=select_prior_strength(term))
        for term in dict.fromkeys(terms)
    ]


def _assign_local_effects(
    terms: Sequence[Term], priority_covariates: Sequence[int], max_local_count: float
) -> list[Term]:
    """Return `terms` with the simplest made local, up to `max_local_count` local features."""

    def compute_complexity(index: int) -> tuple[int, ...]:
        source, *other_sources = terms[index].sources
        order = len(other_sources) + bool(terms[index].cycle)
        is_minor = source.covariate_index not in priority_covariates
        return is_minor, order, source.half_life > 0, source.lag != 0

    assigned = list(terms)
    remaining_count = max_local_count - sum(term.feature_count for term in terms if term.is_local)
    for index in sorted(range(len(terms)), key=compute_complexity):
        if not terms[index].is_local and terms[index].feature_count <= remaining_count:
            assigned[index] = terms[index].replace_fields(is_local=True)
            remaining_count -= terms[index].feature_count
    return assigned
