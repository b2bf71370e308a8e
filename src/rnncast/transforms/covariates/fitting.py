"""Fits covariate effects: one regression per plausible target transform."""

from collections.abc import Sequence

import numpy as np

from rnncast.data.panel import Panel
from rnncast.data.sampling import sample_evenly
from rnncast.transforms.covariates.encoding import fit_encoding
from rnncast.transforms.covariates.marginal_effects import MarginalEffectEstimator
from rnncast.transforms.covariates.regression import CovariateRegression, RegressionVariant
from rnncast.transforms.covariates.sample import RegressionFit, RegressionSample
from rnncast.transforms.covariates.screening import MIN_WALD_STATISTIC, screen_features
from rnncast.transforms.covariates.solver import standardise_residuals
from rnncast.transforms.covariates.structural_zeros import (
    find_structural_zero_rules,
    mask_structural_zeros,
)
from rnncast.transforms.covariates.target_transform import TransformName
from rnncast.transforms.covariates.wrapper import CovariateEffects

MAX_REGRESSION_SERIES = 2000  # the local effects of the others are estimated at prediction time
TRANSFORM_PRIOR_WEIGHTS = 2, 1  # of the best-fitting target transform and of the runner-up
# A validation model that was fitted on this fraction and number of the observations is reused.
MIN_REUSE_FRACTION, MIN_REUSE_OBSERVATIONS = 0.9, 10_000
NO_SHRINKAGE_THRESHOLD = 0.85  # a shrinkage factor of at least this is rounded to 1
MAX_STANDARDISED_ERROR = 4  # in standard deviations: winsorises the dispersion regression's target


def fit_covariate_effects(
    history: Panel,
    horizon: int,
    control_columns: Sequence[str],
    max_transforms: int,
    validation_model: CovariateEffects | None,
) -> CovariateEffects:
    """Return the fitted wrapper, still without an inner predictor.

    `control_columns` are known columns that enter the regression, but whose effect stays in the
    series. `max_transforms` bounds the number of variants. `validation_model` is the same wrapper
    after `calibrate_on_holdout`, and supplies the variant weights and the shrinkage factor.
    """
    history = history.take(sample_evenly(len(history), MAX_REGRESSION_SERIES), future_length=0)
    known_columns = [name for name in history.known if name not in control_columns]
    zero_rules = find_structural_zero_rules(history, known_columns)
    history = mask_structural_zeros(zero_rules, history)
    encoding = fit_encoding(history, known_columns, horizon)
    model = CovariateEffects(encoding=encoding, zero_rules=zero_rules)
    if not encoding.covariates:
        return model
    if validation_model and _can_reuse_validation_fit(validation_model, model):
        sample = RegressionSample(validation_model.encoding, history, horizon, control_columns)
        variants, factor = validation_model.variants, validation_model.shrinkage_factor
    else:
        sample = RegressionSample(encoding, history, horizon, control_columns)
        variants, factor = _fit_variants(sample, max_transforms, validation_model)
    factor = max(factor, 0) if factor < NO_SHRINKAGE_THRESHOLD else 1
    return model.replace_fields(
        encoding=sample.encoding,
        variants=variants,
        shrinkage_factor=factor,
        prior_shrinkage_factor=factor,
        fitted_effects=tuple(MarginalEffectEstimator(variants, factor, sample).iter_effects()),
    )


def _can_reuse_validation_fit(validation_model: CovariateEffects, model: CovariateEffects) -> bool:
    """Return whether the holdout is too small, and too similar to the rest, to justify a refit."""
    old, new = validation_model.encoding, model.encoding
    min_count = max(MIN_REUSE_FRACTION * new.series_statistics.counts.sum(), MIN_REUSE_OBSERVATIONS)
    return bool(
        old.series_statistics.counts.sum() >= min_count
        and np.array_equal(old.series_statistics.hashes, new.series_statistics.hashes)
        and validation_model.zero_rules == model.zero_rules
        and len(old.covariates) == len(new.covariates)
        and all(a.is_similar_to(b) for a, b in zip(old.covariates, new.covariates))
    )


def _fit_variants(
    sample: RegressionSample, max_transforms: int, validation_model: CovariateEffects | None
) -> tuple[tuple[RegressionVariant, ...], float]:
    """Return the variants, with weights that sum to 1, and their shrinkage factor."""
    screening = screen_features(sample)
    if not screening.terms:
        return (), 1
    weights: dict[TransformName, float] = dict(
        zip(screening.transform_names[:max_transforms], TRANSFORM_PRIOR_WEIGHTS)
    )
    factor = screening.shrinkage_factor
    if validation_model and validation_model.variants:
        weights = {
            variant.regression.transform_name: variant.weight
            for variant in validation_model.variants
        }
        factor += validation_model.shrinkage_factor - validation_model.prior_shrinkage_factor

    design_matrix, variants = sample.build_design_matrix(screening.terms, screening.filters), []
    for transform_name, weight in weights.items():
        fit = sample.fit_regression(design_matrix, sample.transform_target(transform_name))
        dispersion_regression = _fit_dispersion_regression(sample, fit)
        if dispersion_regression or (factor > 0 and fit.retained_term_indices.size):
            variants.append(
                RegressionVariant(
                    weight=weight,
                    regression=fit.to_regression(transform_name),
                    dispersion_regression=dispersion_regression,
                    separates_zeros=True,
                )
            )
    total = sum(variant.weight for variant in variants)
    normalised = (variant.replace_fields(weight=variant.weight / total) for variant in variants)
    return tuple(normalised), factor


def _fit_dispersion_regression(
    sample: RegressionSample, fit: RegressionFit
) -> CovariateRegression | None:
    """Regress sqrt(|residual|) of `fit` on the global main effects. None if not significant."""
    is_usable = fit.design_matrix.is_usable
    errors = np.abs(standardise_residuals(fit.solution.residuals, is_usable, sample.ragged))
    roots = np.sqrt(np.minimum(errors, MAX_STANDARDISED_ERROR))
    target = 2 * roots / (roots.mean(where=is_usable) + 1e-9)
    dispersion_fit = sample.fit_regression(fit.design_matrix.keep_global_main_effects(), target)
    is_significant = dispersion_fit.wald_statistics.sum() > MIN_WALD_STATISTIC
    return dispersion_fit.to_regression("root") if is_significant else None
