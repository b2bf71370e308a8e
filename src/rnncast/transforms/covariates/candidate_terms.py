"""Candidate terms for the regression: lags, adstock, splines and interactions."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ragged
from rnncast.transforms.covariates.columns import Covariate
from rnncast.transforms.covariates.terms import (
    CYCLE_FEATURE_COUNTS,
    CalendarCycle,
    LaggedCovariate,
    Term,
)

DAY_SECONDS = 86_400
HALF_LIVES = 1.5, 6, 24, 96  # in steps
SPLINE_KNOTS, COARSE_SPLINE_KNOTS = (-0.75, -0.5, -0.25, 0, 0.25, 0.5, 0.75), (-0.5, 0, 0.5)
MIN_LAG_Z_SCORE = 3.5  # high, since many lags are tested
WEAK_SPARSITY_PRIOR, DEFAULT_SPARSITY_PRIOR, STRONG_SPARSITY_PRIOR = 0.5, 1.0, 2.5
MAX_LAG_COUNT = 3
RANDOM_FOURIER_COUNT, RANDOM_FOURIER_FREQUENCY = 48, 2.5
MIN_RANDOM_FOURIER_POINTS = 300


def select_calendar_cycles(panel: Panel) -> list[CalendarCycle]:
    """Return the cycles that the frequency of `panel` resolves and its history covers."""
    if (step_seconds := panel.calendar.step_seconds) is None:
        return []
    history_days = step_seconds * float(np.median(panel.lengths)) / DAY_SECONDS
    cycles: list[CalendarCycle] = ["day"] if step_seconds <= DAY_SECONDS / 4 else []
    cycles += ["weekend"] if step_seconds <= DAY_SECONDS else []
    has_year = step_seconds < 100 * DAY_SECONDS and history_days > 1.5 * 365
    return [*cycles, "year"] if has_year else cycles


def make_linear_term(index: int, lag: int = 0, half_life: float = 0) -> Term:
    return Term(sources=(LaggedCovariate(covariate_index=index, lag=lag, half_life=half_life),))


def make_spline_term(term: Term, knots: tuple[float, ...]) -> Term:
    return term.replace_fields(basis="spline", knots=knots, feature_count=len(knots) + 1)


def build_basic_terms(index: int, covariate: Covariate, horizon: int) -> list[Term]:
    """Return the terms that every covariate gets."""
    if covariate.kind == "past":
        return [make_linear_term(index, horizon)]
    term = make_linear_term(index).replace_fields(is_local=True)
    indicator_count = len(covariate.categories or ()) - 1
    if indicator_count > 1 and not covariate.category_scores:
        return [term, term.replace_fields(basis="one_hot", feature_count=indicator_count)]
    return [term]


def build_main_effect_terms(
    index: int, covariate: Covariate, lags: Sequence[int], horizon: int, max_half_life: float
) -> list[Term]:
    """Return the lag, adstock and spline terms of one covariate, given its significant `lags`."""
    half_lives = [half_life for half_life in HALF_LIVES if half_life <= max_half_life]
    terms = []
    for lag in lags:
        terms += [make_linear_term(index, lag), make_linear_term(index, lag + 1)]
        if lag > 0:
            terms += [make_linear_term(index, lag, half_life) for half_life in half_lives[:2]]
    if covariate.kind == "past":
        # A lag below `horizon` needs a forecast of the covariate, so it must be significant.
        terms += [make_linear_term(index, horizon, half_life) for half_life in half_lives[:2]]
        if lags and not covariate.is_flag:
            terms.append(make_spline_term(make_linear_term(index, lags[0]), SPLINE_KNOTS))
        return terms
    adstock_terms = [make_linear_term(index, 1, half_life) for half_life in half_lives]
    terms += [*adstock_terms, *(make_linear_term(index, lag) for lag in (-1, 1, 2))]
    if not covariate.is_flag:
        terms.append(make_spline_term(make_linear_term(index), SPLINE_KNOTS))
        terms += [make_spline_term(term, COARSE_SPLINE_KNOTS) for term in adstock_terms]
    return terms


def build_interaction_terms(
    covariates: Sequence[Covariate], indices: Sequence[int], panel: Panel
) -> list[Term]:
    """Return interactions of the covariates `indices` with calendar cycles and with one another.

    `indices` are known covariates, by descending effect.
    """
    cycles, terms = select_calendar_cycles(panel), []
    for index in indices:
        for cycle in cycles:
            linear_term, count = make_linear_term(index), CYCLE_FEATURE_COUNTS[cycle]
            terms.append(linear_term.replace_fields(cycle=cycle, feature_count=count))
            if not covariates[index].is_flag and index in indices[:2]:
                spline_term = make_spline_term(linear_term, (0.0,))
                terms.append(spline_term.replace_fields(cycle=cycle, feature_count=2 * count))
    sources = [LaggedCovariate(covariate_index=index) for index in indices]
    terms += [Term(sources=pair) for pair in combinations(sources, 2)]
    if indices and len(panel.values) >= MIN_RANDOM_FOURIER_POINTS:
        terms += _build_random_fourier_terms(sources, cycles)
    return terms


def _build_random_fourier_terms(
    sources: Sequence[LaggedCovariate], cycles: Sequence[CalendarCycle]
) -> list[Term]:
    """Return a term on the first four `sources`, and one on two with the first's adstock."""
    rng, count, terms = np.random.default_rng(0), RANDOM_FOURIER_COUNT, []
    adstocks = [sources[0].replace_fields(lag=1, half_life=steps) for steps in HALF_LIVES[:3]]
    for inputs in sources[:4], [*sources[:2], *adstocks]:
        input_count = len(inputs) + sum(min(CYCLE_FEATURE_COUNTS[cycle], 2) for cycle in cycles)
        if input_count < 2:
            continue
        std = RANDOM_FOURIER_FREQUENCY / np.sqrt(input_count)
        projections = rng.normal(0, std, (count, input_count + 1))
        projections[:, -1] = rng.uniform(0, 2 * np.pi, count)
        terms.append(
            Term(
                sources=tuple(inputs),
                basis="random_fourier",
                input_cycles=tuple(cycles),
                random_projections=projections.astype(np.float32),
                feature_count=count,
            )
        )
    return terms


def compute_cross_correlation_z(feature: Floats, target: Floats, ragged: Ragged, lag: int) -> float:
    """Return the absolute z-score of the cross-correlation at `lag`. Both are prewhitened."""
    leading, lagging = (feature, target) if lag > 0 else (target, feature)
    products = ragged.lag(leading, abs(lag), 0) * lagging
    null_variance = float(feature @ feature) * float(target @ target) / len(target) + 1e-30
    # A few large effects, as of three promotions, would inflate their own robust standard error.
    variance = np.clip(float(products @ products), null_variance, 2 * null_variance)
    return float(abs(products.sum()) / np.sqrt(variance))


def find_significant_lags(
    feature: Floats, target: Floats, ragged: Ragged, lags: Sequence[int]
) -> list[int]:
    """Return up to MAX_LAG_COUNT of `lags`, by descending z-score.

    A lag must clearly exceed its opposite, since mere comovement gives a symmetric correlation.
    """
    z_scores = {
        lag: compute_cross_correlation_z(feature, target, ragged, lag) for lag in {0, *lags}
    }
    threshold = max(MIN_LAG_Z_SCORE, z_scores.pop(0) / 4)
    return [
        lag
        for lag in sorted(z_scores, key=lambda lag: -z_scores[lag])[:MAX_LAG_COUNT]
        if z_scores[lag] > threshold
        and z_scores[lag] > 1.5 * compute_cross_correlation_z(feature, target, ragged, -lag)
    ]
