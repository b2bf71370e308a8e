"""A fitted regression of the target on its covariates, and the effect that it predicts."""

from itertools import accumulate
from typing import ClassVar, NamedTuple

import numpy as np

from rnncast.base.predictor import StoredArray
from rnncast.data.frozen_model import FrozenModel
from rnncast.data.ragged import Floats, Ints, Mask, Ragged
from rnncast.transforms.covariates.features import FeatureBuilder
from rnncast.transforms.covariates.prewhitening import PrewhiteningFilter, prewhiten
from rnncast.transforms.covariates.series_statistics import select_stored_or_computed
from rnncast.transforms.covariates.solver import estimate_noise_std
from rnncast.transforms.covariates.target_transform import TransformName
from rnncast.transforms.covariates.terms import Term

POINTS_PER_BLOCK = 16_384
MIN_RECENT_POINTS = 8  # before an origin, whose covariates the network's level already reflects


class RegressionEffect(NamedTuple):
    """The covariates' effect on a regression's transformed scale."""

    history: Floats  # [point]
    future: Floats  # [origin, step]
    future_std: Floats  # [origin, step]
    coefficients: Floats  # [series, feature]


class CovariateRegression(FrozenModel):
    """A series' coefficients are the global ones plus its group and local random effects."""

    # Prior variance of the gain, the relative change of an unseen series' total effect.
    gain_variance: ClassVar[float] = 0.25

    transform_name: TransformName
    filters: tuple[PrewhiteningFilter, ...]
    terms: tuple[Term, ...]
    mean_absolute_residual: float
    effect_bounds: tuple[float, float]
    feature_means: StoredArray  # [feature] in training; the effect is zero there
    global_coefficients: StoredArray  # [feature]
    covariance: StoredArray  # [feature, feature]: the estimation error common to all series
    # A local feature is one of a term with `is_local`.
    group_effects: tuple[StoredArray, ...] = ()  # per grouping: [group, local feature]
    local_effects: StoredArray  # [training series, local feature]
    local_prior_variances: StoredArray  # [local feature]
    local_covariance: StoredArray  # [local feature, local feature]: posterior, of a mean series

    @property
    def is_local(self) -> Mask:
        """[feature]."""
        return np.repeat(
            [term.is_local for term in self.terms], [term.feature_count for term in self.terms]
        )

    @property
    def term_slices(self) -> list[tuple[Term, slice]]:
        """The terms, with the indices of their features."""
        ends = accumulate(term.feature_count for term in self.terms)
        return [(term, slice(end - term.feature_count, end)) for term, end in zip(self.terms, ends)]

    @property
    def covariate_indices(self) -> set[int]:
        return {source.covariate_index for term in self.terms for source in term.sources}

    def compute_effect(self, features: FeatureBuilder) -> RegressionEffect:
        coefficients = self._compute_series_coefficients(features)
        history = self._compute_history_effect(features, coefficients).clip(*self.effect_bounds)
        future_features = self._compute_future_features(features)
        future = self._apply_coefficients(features, future_features, coefficients)

        origins = features.origins
        lags = np.arange(max(features.fitted_horizon, MIN_RECENT_POINTS))
        lags = np.minimum(lags, origins.history_lengths[:, None] - 1)
        recent_indices = origins.get_last_point_indices(features.panel)[:, None] - lags
        # Outside the training range, up to half of the effect's change counts as its error.
        change = future - history[recent_indices].mean(axis=1, keepdims=True)
        extrapolation = np.minimum(features.compute_extrapolation(self.covariate_indices), 1)
        variance = (extrapolation * change / 2) ** 2
        recent_features = np.concatenate(
            [features.compute_history_features(term, recent_indices) for term in self.terms]
        )
        variance += self._compute_parameter_variance(
            future_features, recent_features - self.feature_means[:, None, None]
        )
        variance += self._compute_innovation_variance(features, coefficients)
        return RegressionEffect(history.astype(float), future, np.sqrt(variance), coefficients)

    def compute_future_effect(self, features: FeatureBuilder, coefficients: Floats) -> Floats:
        """Return the effect [origin, step] under fixed `coefficients` [series, feature]."""
        future_features = self._compute_future_features(features)
        return self._apply_coefficients(features, future_features, coefficients)

    def get_random_effects(self, features: FeatureBuilder) -> Floats:
        """Return [series, local feature]: the sum of the stored local and group effects."""
        zeros = np.zeros((len(features.panel), len(self.local_prior_variances)), np.float32)
        effects = select_stored_or_computed(self.local_effects, features.statistics_indices, zeros)
        for indices, group_effects in zip(features.group_indices, self.group_effects):
            effects += np.where(indices[:, None] < 0, 0, group_effects[indices])
        return effects

    def _compute_history_effect(self, features: FeatureBuilder, coefficients: Floats) -> Floats:
        """Return [point]. Works in blocks, since the full feature matrix would exhaust memory."""
        ragged = features.panel.ragged
        series_indices = ragged.repeat_per_series(np.arange(len(coefficients)))
        effect = -ragged.repeat_per_series(coefficients @ self.feature_means)
        for start in range(0, len(series_indices), POINTS_PER_BLOCK):
            block = slice(start, start + POINTS_PER_BLOCK)
            block_series, counts = np.unique(series_indices[block], return_counts=True)
            for term, span in self.term_slices:
                point_coefficients = coefficients[block_series, span].T.repeat(counts, axis=1)
                term_features = features.compute_history_features(term, block)
                effect[block] += np.einsum("fp,fp->p", term_features, point_coefficients)
        return effect

    def _compute_future_features(self, features: FeatureBuilder) -> Floats:
        """Return the centred features [feature, origin, step]."""
        rows = np.concatenate([features.compute_future_features(term) for term in self.terms])
        return rows - self.feature_means[:, None, None]

    def _apply_coefficients(
        self, features: FeatureBuilder, future_features: Floats, coefficients: Floats
    ) -> Floats:
        effect = np.einsum("fos,of->os", future_features, coefficients[features.origins.series])
        return effect.clip(*self.effect_bounds).astype(float)

    def _compute_parameter_variance(
        self, future_features: Floats, recent_features: Floats
    ) -> Floats:
        """Return the variance [origin, step] from the coefficients' estimation error.

        Its mean at the recent points is subtracted, since the network's interval includes that.
        """
        covariance, centre = self.covariance.copy(), recent_features.mean(axis=2, keepdims=True)
        covariance[np.ix_(self.is_local, self.is_local)] += self.local_covariance
        future_variance, recent_variance = (
            np.sum(rows * np.tensordot(covariance, rows, 1), axis=0)
            for rows in (future_features - centre, recent_features - centre)
        )
        return np.maximum(future_variance - recent_variance.mean(axis=1, keepdims=True), 0)

    def _compute_innovation_variance(
        self, features: FeatureBuilder, coefficients: Floats
    ) -> Floats:
        """Return the variance [origin, step] from the unknown future of the past covariates."""
        responses: dict[int, Floats] = {}
        for term, span in self.term_slices:
            if (feature_response := features.compute_impulse_response(term)) is not None:
                index = term.sources[0].covariate_index
                term_coefficients = coefficients[features.origins.series, span]
                response = np.einsum("fos,of->os", feature_response, term_coefficients)
                responses[index] = responses.get(index, 0) + response
        return np.asarray(sum(np.cumsum(response**2, axis=1) for response in responses.values()))

    def _compute_series_coefficients(self, features: FeatureBuilder) -> Floats:
        """Return [series, feature]. An unseen series' local effects come from its history."""
        coefficients = np.tile(self.global_coefficients, (len(features.panel), 1))
        coefficients[:, self.is_local] += self.get_random_effects(features)
        if len(unseen_series := np.flatnonzero(features.statistics_indices < 0)):
            effects, gains = self._estimate_local_effects(features, coefficients, unseen_series)
            coefficients[unseen_series] *= 1 + gains
            coefficients[np.ix_(unseen_series, self.is_local)] += effects
        return coefficients

    def _estimate_local_effects(
        self, features: FeatureBuilder, prior_coefficients: Floats, series: Ints
    ) -> tuple[Floats, Floats]:
        """Return ridge estimates of the effects [series, local feature] and gain [series, 1]."""
        ragged = features.panel.ragged
        transform = features.get_target_transform(self.transform_name).repeat_per_series(ragged)
        effect = self._compute_history_effect(features, prior_coefficients)
        residuals = transform.transform(features.history) - effect
        local_features = [
            features.compute_history_features(term, slice(None))
            for term in self.terms
            if term.is_local
        ]
        rows = np.vstack([*local_features, effect, residuals], dtype=np.float32)
        rows, is_usable = prewhiten(self.filters, rows, ragged, ~np.isnan(residuals))
        blocks = (rows[:, ragged.offsets[index] :][:, : ragged.lengths[index]] for index in series)
        moments = np.array([block @ block.T for block in blocks], float)[:, :-1]
        noise_variances = self._estimate_noise_variances(rows[-1], is_usable, ragged)[series]
        prior_precision = np.diag(1 / np.r_[self.local_prior_variances, self.gain_variance])
        precision = moments[..., :-1] + noise_variances[:, None, None] * prior_precision
        estimates = np.linalg.solve(precision, moments[..., -1:])[..., 0]
        return estimates[:, :-1], estimates[:, -1:]

    def _estimate_noise_variances(
        self, residuals: Floats, is_usable: Mask, ragged: Ragged
    ) -> Floats:
        return estimate_noise_std(residuals, is_usable, ragged, self.mean_absolute_residual) ** 2


class RegressionVariant(FrozenModel):
    """The regression under one target transform. None suits every table, so they are averaged."""

    weight: float
    regression: CovariateRegression
    dispersion_regression: CovariateRegression | None = None  # of the absolute residuals
    separates_zeros: bool = False  # see `CovariateAdjustment`; false in model formats 1 to 3
