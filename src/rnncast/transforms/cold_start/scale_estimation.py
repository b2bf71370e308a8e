"""Predicts the scale of a new series from the scales of donors with similar static features.

The model is a Gaussian process with an additive kernel, so a known item in a known store gets the
effects of both.
"""

from dataclasses import dataclass

import numpy as np

from rnncast.data.metrics import nanmean
from rnncast.data.ragged import Floats, Mask
from rnncast.transforms.cold_start.series_scaler import subtract_mean
from rnncast.transforms.cold_start.similarity import SimilarityScores

VARIANCE_RATIO_GRID = 0.1, 0.3, 1, 3, 10, 30, 100, 1000  # a feature's variance / noise variance
# The prior of the noise, so that two donors of equal scale do not imply zero variance.
PRIOR_STD, PRIOR_SAMPLE_SIZE = 0.3, 1
DIFFUSE_PRIOR_VARIANCE = 1e4  # of the intercept


@dataclass(frozen=True, eq=False)
class ScaleGaussianProcess:
    feature_variances: dict[str, float]  # of the selected features, relative to `noise_variance`
    has_scale: Mask  # [donor]; the arrays below cover only these donors
    mean_scale: float
    centred_scales: Floats
    precision: Floats  # [donor, donor]
    noise_variance: float

    @staticmethod
    def fit(scales: Floats, kernels: SimilarityScores) -> "ScaleGaussianProcess":
        """Weight `kernels` [donor, donor] by coordinate search on the marginal likelihood."""
        has_scale = ~np.isnan(scales)
        mean_scale = float(np.nan_to_num(nanmean(scales)))
        centred, count = scales[has_scale] - mean_scale, has_scale.sum()
        degrees_of_freedom = max(count - 1, 0) + PRIOR_SAMPLE_SIZE
        kernels = {name: kernel[np.ix_(has_scale, has_scale)] for name, kernel in kernels.items()}
        # A diagonal kernel is indistinguishable from noise.
        kernels = {
            name: matrix for name, matrix in kernels.items() if matrix.sum() > matrix.trace()
        }

        def build_covariance(variances: dict[str, float]) -> Floats:
            terms = (variance * kernels[name] for name, variance in variances.items())
            return DIFFUSE_PRIOR_VARIANCE + sum(terms, np.eye(count))

        def estimate_noise_variance(covariance: Floats) -> float:
            squared_distance = centred @ np.linalg.solve(covariance, centred)
            return float(squared_distance + PRIOR_SAMPLE_SIZE * PRIOR_STD**2) / degrees_of_freedom

        def compute_penalised_deviance(variances: dict[str, float]) -> float:
            covariance = build_covariance(variances)
            deviance = degrees_of_freedom * np.log(estimate_noise_variance(covariance))
            return float(deviance + np.linalg.slogdet(covariance)[1] + len(variances))

        best: dict[str, float] = {}
        for name in (*kernels, *kernels):
            others = {other: variance for other, variance in best.items() if other != name}
            candidates = [others, *(others | {name: ratio} for ratio in VARIANCE_RATIO_GRID)]
            best = min(candidates, key=compute_penalised_deviance)
        covariance = build_covariance(best)
        precision, noise_variance = np.linalg.inv(covariance), estimate_noise_variance(covariance)
        return ScaleGaussianProcess(best, has_scale, mean_scale, centred, precision, noise_variance)

    def predict(self, kernels: SimilarityScores, count: int) -> tuple[Floats, Floats]:
        """Return the predictive means and variances [count], from `kernels` [count, donor]."""
        covariance = np.full((count, self.has_scale.sum()), DIFFUSE_PRIOR_VARIANCE)
        for name, variance in self.feature_variances.items():
            covariance += variance * kernels[name][:, self.has_scale]
        weights = covariance @ self.precision
        prior_variance = 1 + DIFFUSE_PRIOR_VARIANCE + sum(self.feature_variances.values())
        variances = self.noise_variance * (prior_variance - np.sum(weights * covariance, axis=1))
        return self.mean_scale + weights @ self.centred_scales, variances


@dataclass(frozen=True, eq=False)
class CovariateLevelModel:
    """Predicts the baseline of a covariate, such as a price, for a series with no history.

    A low future price may be a discount or a cheaper item. So the mean of the future values is
    combined with the prediction from static features, by inverse-variance weighting.
    """

    scale_model: ScaleGaussianProcess
    unit: float | None  # None if levels are compared as logs
    variance: float  # of the mean of the future values about the baseline

    @staticmethod
    def fit(covariate: Floats, kernels: SimilarityScores) -> "CovariateLevelModel":
        """Fit to `covariate` [donor, step] and `kernels` [donor, donor]."""
        unit = (float(np.nanstd(covariate)) or 1.0) if (covariate <= 0).any() else None
        values = covariate / unit if unit else np.log(covariate)
        variance = float(np.nan_to_num(nanmean(subtract_mean(values).ravel() ** 2))) / 2
        scale_model = ScaleGaussianProcess.fit(nanmean(values), kernels)
        return CovariateLevelModel(scale_model, unit, variance)

    def predict(self, kernels: SimilarityScores, future: Floats) -> Floats:
        """Return baselines [series], from the covariate's `future` values [series, step]."""
        levels, variances = self.scale_model.predict(kernels, len(future))
        values = future / self.unit if self.unit else np.log(np.where(future > 0, future, np.nan))
        levels += np.nan_to_num(nanmean(values) - levels) * variances / (variances + self.variance)
        return levels * self.unit if self.unit else np.exp(levels)
