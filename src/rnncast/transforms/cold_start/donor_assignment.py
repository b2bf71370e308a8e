"""Assigns donors to cold-start series, with their weights, scale adjustments and uncertainty."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from rnncast.data.metrics import nanmean
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints, Mask, divide_or_nan
from rnncast.transforms.cold_start.donor_pool import MIN_DONOR_LENGTH_RATIO, DonorPool
from rnncast.transforms.cold_start.reference_series import ReferenceMatch
from rnncast.transforms.cold_start.scale_estimation import CovariateLevelModel, ScaleGaussianProcess
from rnncast.transforms.cold_start.series_scaler import SeriesScaler, SeriesWindow, subtract_mean
from rnncast.transforms.cold_start.similarity import (
    DONORS_PER_SERIES,
    DonorMatch,
    SimilarityModel,
    SimilarityScores,
    compute_scale_similarity,
    compute_value_similarity,
)
from rnncast.transforms.cold_start.static_features import (
    compute_static_similarity,
    extract_static_features,
)

MAX_MATCHED_LENGTH = 512  # steps after the launch that are compared with the donors
REFERENCE_SCALE_STD = 0.4  # of a new series' log scale about that of the series that `like` names


class MatchUncertainty(NamedTuple):
    """Arrays are [series]. Variances are of logs, or in `SeriesScaler.unit` squared."""

    observation_counts: Ints
    noise_variances: Floats  # of the observations about the donors' weighted mean
    scale_variances: Floats  # of the predicted scale of a new series; otherwise 0

    def take(self, rows: Mask | Ints) -> "MatchUncertainty":
        return MatchUncertainty(
            self.observation_counts[rows], self.noise_variances[rows], self.scale_variances[rows]
        )


class DonorAssignment(NamedTuple):
    """The donors of series with the same launch position and origin."""

    donor_pool: DonorPool
    match: DonorMatch
    forecast_weights: Floats  # [series]: the donor forecast's weight in [0, 1]
    scale_adjustments: Floats  # [series, donor, seasonal phase], for `SeriesScaler.rescale_values`
    # A covariate's mean in the targets [series], and in their donors [series, donor].
    covariate_levels: dict[str, tuple[Floats, Floats]]
    uncertainty: MatchUncertainty

    def take(self, rows: Mask) -> "DonorAssignment":
        levels = {
            name: (target_levels[rows], donor_levels[rows])
            for name, (target_levels, donor_levels) in self.covariate_levels.items()
        }
        return DonorAssignment(
            self.donor_pool,
            DonorMatch(self.match.donor_indices[rows], self.match.weights[rows]),
            self.forecast_weights[rows],
            self.scale_adjustments[rows],
            levels,
            self.uncertainty.take(rows),
        )


@dataclass(frozen=True, eq=False)
class DonorMatcher:
    """Matching models, fitted lazily to `donor_pool` before the calendar's `end_position`."""

    donor_pool: DonorPool
    end_position: int
    similarity_models: dict[int, SimilarityModel] = field(default_factory=dict)  # a cache, by age

    @cached_property
    def scaler(self) -> SeriesScaler:
        positions = np.arange(-self.donor_pool.values.shape[1], 0) + self.end_position
        return SeriesScaler.from_donor_pool(self.donor_pool, positions)

    @cached_property
    def _static_similarity(self) -> SimilarityScores:
        features = self.donor_pool.static_features
        return compute_static_similarity(features, features, len(self.donor_pool))

    @cached_property
    def scale_model(self) -> ScaleGaussianProcess:
        scales = self._estimate_recent_scales(self.donor_pool)
        return ScaleGaussianProcess.fit(scales, self._static_similarity)

    @cached_property
    def covariate_level_models(self) -> dict[str, CovariateLevelModel]:
        return {
            name: CovariateLevelModel.fit(
                self.donor_pool.take_covariate(name, self._last_cycle_positions),
                self._static_similarity,
            )
            for name in self.scaler.local_level_covariates
        }

    def get_similarity_model(self, age: int) -> SimilarityModel:
        """Return the model for `age`, rounded down to 0, 1, 2, 3, 4, 6, 8, 12, ... to save fits."""
        age &= -1 << max(age.bit_length() - 2, 0)
        if age not in self.similarity_models:
            self.similarity_models[age] = SimilarityModel.fit(
                self.donor_pool, self.scaler, self.end_position, age
            )
        return self.similarity_models[age]

    def assign_donors(
        self, panel: Panel, launch: int, origin: int, reference: ReferenceMatch | None
    ) -> DonorAssignment:
        """Assign the donors of `reference`, or else the most similar ones, to all of `panel`.

        `launch` and `origin` are calendar positions, which are equal for new series.
        """
        if launch < origin:
            return self._assign_to_short_series(panel, launch, origin, reference)
        return self._assign_to_new_series(panel, origin, reference)

    def _assign_to_short_series(
        self, panel: Panel, launch: int, origin: int, reference: ReferenceMatch | None
    ) -> DonorAssignment:
        pool, scaler = reference.donor_pool if reference else self.donor_pool, self.scaler
        positions = np.arange(launch, origin)[:MAX_MATCHED_LENGTH]
        covariates = _extract_numeric_covariates(panel, positions)
        values = panel.extract_windows(np.arange(len(panel)), launch - panel.starts, len(positions))
        targets = scaler.build_window(values, covariates)
        donors = scaler.build_donor_window(pool, positions)
        target_scales, donor_scales = scaler.estimate_scale(targets), scaler.estimate_scale(donors)
        target_profiles = scaler.normalise_window(targets, target_scales)
        donor_profiles = scaler.normalise_window(donors, donor_scales)

        is_observed = np.isfinite(target_profiles).astype(float)
        overlap_counts = is_observed @ np.isfinite(donor_profiles).astype(float).T
        is_eligible = overlap_counts > is_observed.sum(axis=1, keepdims=True) / 2
        is_eligible &= origin - pool.starts >= MIN_DONOR_LENGTH_RATIO * (origin - launch)
        weights: Floats = np.ones(len(panel))
        if reference:
            match = _match_references(reference.donor_indices, is_eligible)
        else:
            model = self.get_similarity_model(len(positions))
            features = extract_static_features(panel)
            scores = compute_static_similarity(features, pool.static_features, len(panel))
            scores |= compute_value_similarity(scaler, targets, donors)
            match = model.match_donors(scores, is_eligible)
            # Only an age that leaves part of the cycle unobserved tests whether matches generalise.
            validation_age = min(len(positions), pool.cycle_length // 2 or len(positions))
            shrinkage_factor = self.get_similarity_model(validation_age).shrinkage_factor
            probabilities = model.compute_match_probability(target_profiles, scores, match)
            weights = shrinkage_factor * probabilities

        adjustments = self._estimate_scale_adjustments(targets, donors.take(match.donor_indices))
        scale_differences = target_scales[:, None] - donor_scales[match.donor_indices]
        adjustments = np.where(np.isnan(adjustments), scale_differences, adjustments)
        matched_profiles = match.average_donor_rows(subtract_mean(donor_profiles))
        residuals = subtract_mean(target_profiles - matched_profiles)
        seasonality = _estimate_local_seasonality(residuals, positions, pool.season)
        counts = np.isfinite(residuals).sum(axis=1)
        squares = np.nansum((residuals - seasonality[:, positions % pool.season]) ** 2, axis=1)
        variances = np.nan_to_num(divide_or_nan(squares, counts - 1)) * scaler.offset_correction**2
        levels = {
            name: (
                nanmean(covariate),
                nanmean(pool.take_covariate(name, positions))[match.donor_indices],
            )
            for name, covariate in covariates.items()
            if name in scaler.local_level_covariates and name in pool.covariates
        }
        return DonorAssignment(
            pool,
            match,
            weights * match.weights.any(axis=1),
            adjustments[..., None] + seasonality[:, None],
            levels,
            MatchUncertainty(counts, variances, np.zeros(len(panel))),
        )

    def _estimate_scale_adjustments(self, targets: SeriesWindow, donors: SeriesWindow) -> Floats:
        """Return target scale - donor scale, [series, donor], over the steps observed in both.

        Weights decay from the launch, where the two histories are joined.
        """
        targets, scaler = SeriesWindow(*(array[:, None] for array in targets)), self.scaler
        ages = np.arange(targets.values.shape[-1])
        weights = np.exp(-ages / np.clip(4 * self.donor_pool.season, 12, 96))
        weights = weights * np.isfinite(targets.values + donors.values)
        return scaler.estimate_scale(targets, weights) - scaler.estimate_scale(donors, weights)

    def _assign_to_new_series(
        self, panel: Panel, origin: int, reference: ReferenceMatch | None
    ) -> DonorAssignment:
        pool, count = reference.donor_pool if reference else self.donor_pool, len(panel)
        donor_scales = self._estimate_recent_scales(pool)
        is_eligible = np.tile(~np.isnan(donor_scales), (count, 1))
        features = extract_static_features(panel)
        scores = compute_static_similarity(features, self.donor_pool.static_features, count)
        scales, scale_variances = self.scale_model.predict(scores, count)
        if reference:
            match = _match_references(reference.donor_indices, is_eligible)
            scales = donor_scales[reference.donor_indices]
            scale_variances = np.minimum(scale_variances, REFERENCE_SCALE_STD**2)
        else:
            scale_scores = {"scale": compute_scale_similarity(scales, donor_scales)}
            match = self.get_similarity_model(0).match_donors(scores | scale_scores, is_eligible)
        future = _extract_numeric_covariates(panel, origin + np.arange(panel.future_length))
        if (
            panel.future_covariate_means is not None
        ):  # unlike `future`, these do not depend on the horizon
            for name, means in panel.future_covariate_means.items():
                defaults = pd.Series(nanmean(future[str(name)]))
                future[str(name)] = means.fillna(defaults).to_numpy()[:, None]
        levels = {
            name: (
                level_model.predict(scores, future[name]),
                nanmean(pool.take_covariate(name, self._last_cycle_positions))[match.donor_indices],
            )
            for name, level_model in self.covariate_level_models.items()
            if name in future and name in pool.covariates
        }
        adjustments = (scales[:, None] - donor_scales[match.donor_indices])[..., None]
        weights = match.weights.any(axis=1).astype(float)
        uncertainty = MatchUncertainty(np.zeros(count, int), np.zeros(count), scale_variances)
        return DonorAssignment(pool, match, weights, adjustments, levels, uncertainty)

    @property
    def _last_cycle_positions(self) -> Ints:
        return np.arange(-max(self.donor_pool.cycle_length, 8), 0) + self.end_position

    def _estimate_recent_scales(self, pool: DonorPool) -> Floats:
        """Return exponentially weighted scales [donor]. Averaging the profile damps spikes."""
        positions = self._last_cycle_positions
        window = self.scaler.build_donor_window(pool, positions)
        weights = np.exp((positions - self.end_position) / max(pool.cycle_length / 4, 8))
        scales = self.scaler.estimate_scale(window, weights)
        profiles = self.scaler.normalise_window(window, scales)
        weighted_sums = np.nansum(profiles * weights, axis=1)
        return scales + divide_or_nan(weighted_sums, np.isfinite(profiles) @ weights)


def _match_references(donor_indices: Ints, is_eligible: Mask) -> DonorMatch:
    """Return a match with all weight on `donor_indices`, or none where it is -1 or ineligible."""
    is_usable = (donor_indices >= 0) & is_eligible[np.arange(len(donor_indices)), donor_indices]
    weights = is_usable[:, None] * np.eye(DONORS_PER_SERIES)[0]
    return DonorMatch(np.tile(donor_indices[:, None], DONORS_PER_SERIES), weights)


def _extract_numeric_covariates(panel: Panel, positions: Ints) -> dict[str, Floats]:
    """Return [series, position] by covariate name; NaN outside a series' rows."""
    covariates, steps = {}, positions - panel.starts[:, None]
    for frame, future_length in (panel.known, panel.future_length), (panel.past, 0):
        lengths = panel.lengths + future_length
        in_range = (steps >= 0) & (steps < lengths[:, None])
        rows = np.where(in_range, (lengths.cumsum() - lengths)[:, None] + steps, 0)
        for name, column in frame.select_dtypes("number").items():
            covariates[str(name)] = np.where(in_range, column.to_numpy()[rows], np.nan)
    return covariates


def _estimate_local_seasonality(residuals: Floats, positions: Ints, season: int) -> Floats:
    """Return [series, phase]: the seasonal means of `residuals`, with James-Stein shrinkage."""
    if season == 1 or len(positions) < 2 * season:
        return np.zeros((len(residuals), season))
    first_phase = positions[0] % season
    padding = (0, 0), (first_phase, -(first_phase + len(positions)) % season)
    cycles = np.pad(residuals, padding, constant_values=np.nan).reshape(len(residuals), -1, season)
    cycles = subtract_mean(cycles)
    means, counts = nanmean(cycles, axis=1), np.isfinite(cycles).sum(axis=1)
    squares = np.nansum((cycles - means[:, None]) ** 2, (1, 2))
    variances = divide_or_nan(squares, (counts - 1).clip(0).sum(1)) / counts.mean(axis=1).clip(1)
    shrinkage_factors = 1 - 1.5 * divide_or_nan(variances, nanmean(means**2))
    return np.nan_to_num(means * shrinkage_factors.clip(0, 1)[:, None])
