"""The linear effect of known covariates, subtracted from the history and added to forecasts.

Otherwise a past promotion would raise the level from which the forecast starts.
"""

import numpy as np

from rnncast.data.ragged import Floats, Ints, Ragged

# The number of points at which a series' local estimate weighs as much as the pooled one.
PRIOR_STRENGTH = 30.0


def select_difference_lag(ragged: Ragged, season: int) -> int:
    """Return `season`, which cancels seasonality, or 1 if series have under five cycles."""
    return season if np.median(ragged.lengths) >= 5 * season else 1


def _compute_normal_equations(
    values: Floats, covariates: Floats, ragged: Ragged, lag: int
) -> tuple[Floats, Floats]:
    """Return X'X and X'y per series, on deviations from lagged EWMAs so that trends cancel."""
    baselines = (
        ragged.lag(ragged.ewm_mean(column, 0.9, lag), lag) for column in (*covariates.T, values)
    )
    changes = np.column_stack([covariates, values]) - np.stack(list(baselines), axis=1)
    changes[np.isnan(changes).any(axis=1)] = 0
    sums = np.array([block[:, :-1].T @ block for block in ragged.split(changes)])
    return sums[..., :-1], sums[..., -1]


def fit_pooled_coefficients(values: Floats, covariates: Floats, ragged: Ragged, lag: int) -> Floats:
    gram, cross = _compute_normal_equations(values, covariates, ragged, lag)
    return np.linalg.solve(gram.sum(0) + np.eye(covariates.shape[1]), cross.sum(0))


def fit_series_coefficients(
    values: Floats, covariates: Floats, ragged: Ragged, fit_lengths: Ints, lag: int, pooled: Floats
) -> Floats:
    """Return coefficients [series, feature] from `fit_lengths` points, shrunk toward `pooled`."""
    gram, cross = _compute_normal_equations(
        ragged.mask_after(values, fit_lengths), covariates, ragged, lag
    )
    prior = PRIOR_STRENGTH * np.eye(len(pooled))
    return np.linalg.solve(gram + prior, (cross + prior @ pooled)[..., None])[..., 0]
