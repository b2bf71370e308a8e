"""Forecast combination weights from holdout errors, shrunk toward a prior."""

import numpy as np

from rnncast.data.ragged import Floats

PRIOR_SAMPLE_SIZE = 20.0  # the number of forecasts that has the same weight as the prior
PRIOR_ERROR_EXPONENT = 3  # a variant's prior weight falls with this power of its error
ITERATION_COUNT = 40


def fit_combination_weights(
    forecasts: Floats, actual: Floats, prior: Floats, sample_size: float
) -> Floats:
    """Return convex weights [variant] that minimise the scaled absolute error of the combination.

    The Kullback-Leibler divergence from `prior` is penalised. `forecasts` is [variant, origin,
    step], and `sample_size` is the effective number of independent forecasts.
    """
    is_scored = ~np.isnan(actual) & np.isfinite(forecasts).all(axis=0)
    magnitudes = np.where(is_scored, np.abs(actual) + np.abs(forecasts).mean(axis=0), 0)
    scales = np.nanmean(magnitudes, axis=1)
    errors = ((forecasts - actual) / np.where(scales > 0, scales, 1)[:, None])[:, is_scored]
    losses = np.abs(errors).sum(axis=1)
    if not losses.sum() > 0:
        return prior
    # Twice another variant's error is informative at any `sample_size`.
    losses += 1e-3 * losses.max()
    prior = prior * (losses.min() / losses) ** PRIOR_ERROR_EXPONENT
    prior /= prior.sum()
    prior_loss = np.abs(prior @ errors).sum() + 1e-12
    penalty = PRIOR_SAMPLE_SIZE / sample_size + 0.03
    logits, weights = np.zeros(len(prior)), prior
    for _ in range(ITERATION_COUNT):
        gradient = errors @ np.sign(weights @ errors) / prior_loss
        logits += 0.1 * (np.clip(-(gradient - weights @ gradient) / penalty, -8, 8) - logits)
        weights = prior * np.exp(logits)
        weights /= weights.sum()
    return weights
