"""Empirical prediction intervals from standardised holdout errors.

An error is measured on a variance-stabilised scale and divided by its error scale, which a
log-linear regression predicts from the series' volatility and the forecast step. The quantiles of
these standardised errors are pooled over series.
"""

import numpy as np

from rnncast.base.predictor import StoredArray
from rnncast.calibration.intervals.volatility import Volatility, VolatilityFeatures
from rnncast.data import metrics
from rnncast.data.forecast import Probabilities, compute_log_odds
from rnncast.data.frozen_model import FrozenModel
from rnncast.data.ragged import Floats, Ints, Mask, Ragged
from rnncast.data.sampling import sample_evenly

# Quantiles are stored and interpolated on a grid that is uniform in log-odds.
LOG_ODDS_GRID = np.linspace(-7, 7, 57)
PROBABILITY_GRID = 1 / (1 + np.exp(-LOG_ODDS_GRID))
MAX_CALIBRATION_STEPS = 48  # steps of the horizon whose errors are used
# The prior is a rounded fit to the holdout errors of `auto` on eleven public data sets.
PRIOR_STEP_COEFFICIENTS = -0.33, 0, 0.06  # of the log step to the powers 0, 1 and 2
PRIOR_FEATURE_COEFFICIENTS = {  # the main effect, and the interaction with the log step
    "long_term_change": (0.55, -0.53),
    "recent_change": (0.46, -0.27),
    "one_step_change": (-0.05, -0.03),
    "horizon_change": (-0.1, 0.83),
    "detrended_change": (0.1, 0),
    "inverse_root_length": (0.25, 0.09),
}
PRIOR_COEFFICIENTS = np.concatenate(
    [
        PRIOR_STEP_COEFFICIENTS,
        *(PRIOR_FEATURE_COEFFICIENTS[name] for name in VolatilityFeatures._fields),
    ]
)
PRIOR_QUANTILES = 0.6 * LOG_ODDS_GRID * (1 + 0.09 * np.abs(LOG_ODDS_GRID))
PRIOR_SAMPLE_SIZE = 15


class IntervalCalibration(FrozenModel):
    """The error distribution of one class of series: regular or intermittent."""

    coefficients: StoredArray = PRIOR_COEFFICIENTS  # of the log error scale
    quantiles: StoredArray = PRIOR_QUANTILES[None]  # [horizon bucket, PROBABILITY_GRID]
    mean_offset: float = 0  # mean - point forecast, in error scales

    @staticmethod
    def fit(
        volatility: Volatility, forecast: Floats, actual: Floats, rows: Mask
    ) -> "IntervalCalibration":
        """Fit to `rows` of `forecast` and `actual`, which are [origin, step]."""
        horizon, is_intermittent = actual.shape[1], volatility.is_intermittent[rows].any()
        steps = sample_evenly(horizon, MAX_CALIBRATION_STEPS, np.round)
        errors = volatility.transform_rows(actual) - volatility.transform_rows(forecast)
        errors, series = errors[rows][:, steps], volatility.series[rows]
        if not (is_scored := ~np.isnan(errors)).any():
            return IntervalCalibration()
        # Forecasts of one series overlap, so the effective sample size is below their number.
        count = min(len(errors), 2 * len(np.unique(series)) + len(errors) / np.sqrt(horizon) / 2)
        # The prior describes regular series, so it has no weight for intermittent ones.
        data_weight = 1 if is_intermittent else count / (count + PRIOR_SAMPLE_SIZE)

        step_terms = volatility.build_step_terms(steps)
        features = np.einsum("om,smt->ost", volatility.build_feature_matrix()[rows], step_terms)
        damping = (
            1
            if is_intermittent
            else _compute_winsorising_factors(
                errors / np.exp(features @ PRIOR_COEFFICIENTS), series
            )
        )
        errors *= damping
        coefficients = _fit_laplace_scale_regression(
            features[is_scored], np.abs(errors[is_scored]), count
        )
        standardised = errors / np.exp(features @ coefficients)
        buckets = np.array_split(standardised, np.clip(count // 150, 1, min(len(steps), 4)), axis=1)
        samples = [bucket[~np.isnan(bucket)] for bucket in buckets]
        samples = [sample if len(sample) else standardised[is_scored] for sample in samples]
        if is_intermittent:
            quantiles = np.array([np.quantile(sample, PROBABILITY_GRID) for sample in samples])
        else:
            # Volatility is correlated across series. So a small difference from the prior's scale
            # is mostly attributed to the holdout period, and a large one to the model.
            log_ratio = np.mean(features[is_scored] @ (PRIOR_COEFFICIENTS - coefficients))
            correction = np.exp(0.7 * log_ratio * np.exp(-((log_ratio / 0.4) ** 2) / 2))
            quantiles = correction * np.array(
                [_estimate_symmetrised_quantiles(sample, data_weight) for sample in samples]
            )

        units = volatility.stabiliser.scale[volatility.series, None]
        error_scales = volatility.predict_error_scales(coefficients, horizon)
        raw_scales = volatility.shift_forecast(forecast, error_scales) - forecast
        total_scale = np.nansum(np.where(np.isnan(actual), np.nan, raw_scales / units)[rows])
        total_error = np.nansum(((actual - forecast) / units)[rows] * damping)
        mean_offset = np.clip(data_weight * total_error / max(total_scale, 1e-300), -3, 3)
        return IntervalCalibration(
            coefficients=coefficients, quantiles=quantiles, mean_offset=mean_offset
        )

    def get_standard_quantiles(
        self, probabilities: Probabilities, horizon: int, step_count: int
    ) -> Floats:
        """Return [step, probability], in error scales. `horizon` is the calibrated one."""
        log_odds = compute_log_odds(probabilities)
        buckets = np.array([np.interp(log_odds, LOG_ODDS_GRID, row) for row in self.quantiles])
        return buckets[np.minimum(np.arange(step_count), horizon - 1) * len(buckets) // horizon]

    def predict_error_scales(self, volatility: Volatility, horizon: int, step_count: int) -> Floats:
        """Return [origin, step]. Past the calibrated `horizon`, they grow at the prior's rate."""
        scales = volatility.predict_error_scales(self.coefficients, horizon)
        if step_count == horizon:
            return scales
        prior = volatility.predict_error_scales(PRIOR_COEFFICIENTS, step_count)[:, horizon - 1 :]
        growth = np.maximum.accumulate(prior, axis=1)[:, 1:] / prior[:, :1]
        return np.hstack([scales, scales[:, -1:] * growth])


def _compute_winsorising_factors(standardised_errors: Floats, series: Ints) -> Floats:
    """Return factors [origin, 1] that stop one series' level shift from widening all intervals."""
    ragged = Ragged(np.unique(series, return_counts=True)[1])
    mean_errors = ragged.mean(metrics.nanmean(np.abs(standardised_errors)))
    max_error = 4 * max(float(np.nanmedian(mean_errors)), 0.5)
    return ragged.repeat_per_series(max_error / np.fmax(mean_errors, max_error))[:, None]


def _estimate_symmetrised_quantiles(sample: Floats, data_weight: float) -> Floats:
    """Return the quantiles of `sample`, centred, with half its skew, and shrunk toward the prior.

    The errors of one holdout period have a common bias that does not recur.
    """
    centred = np.quantile(sample, PROBABILITY_GRID) - np.median(sample)
    mirrored = np.quantile(np.r_[sample, -sample], PROBABILITY_GRID)
    # Extreme quantiles rest on fewer observations, so they are shrunk more.
    tail_counts = len(sample) * np.minimum(PROBABILITY_GRID, 1 - PROBABILITY_GRID)
    weights = data_weight * tail_counts / (tail_counts + 2)
    return np.sort(weights * (centred + mirrored) / 2 + (1 - weights) * PRIOR_QUANTILES)


def _fit_laplace_scale_regression(features: Floats, abs_errors: Floats, count: float) -> Floats:
    """Return b with E[abs_errors] = exp(features @ b), by Fisher scoring with a ridge prior.

    `count` is the effective sample size.
    """
    # Slopes are shrunk about the mean of `features`, so that they do not move the overall level.
    shear = np.eye(len(PRIOR_COEFFICIENTS))
    shear[0, 1:] = features[:, 1:].mean(axis=0)
    precisions = np.r_[PRIOR_SAMPLE_SIZE / 4, np.full(len(PRIOR_COEFFICIENTS) - 1, 100)] / count
    penalty = shear.T @ np.diag(precisions) @ shear
    hessian = features.T @ features / len(features) + penalty
    coefficients = PRIOR_COEFFICIENTS.copy()
    for _ in range(25):
        residuals = np.minimum(abs_errors / np.exp(features @ coefficients), 20) - 1
        gradient = features.T @ residuals / len(features)
        gradient = gradient - penalty @ (coefficients - PRIOR_COEFFICIENTS)
        coefficients += np.linalg.solve(hessian * max(1 + residuals.mean(), 1.5), gradient)
    return coefficients
