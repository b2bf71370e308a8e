"""A preprocessed panel, from which network inputs and targets are extracted at any origin."""

from typing import NamedTuple

import numpy as np

from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints
from rnncast.networks.preprocessing.covariates import CovariateInputs
from rnncast.networks.preprocessing.impute import impute_missing
from rnncast.networks.preprocessing.seasonal import (
    SLOW_DECAY,
    SeasonalProfile,
    fill_gaps_seasonally,
)
from rnncast.networks.preprocessing.spec import InputSpec
from rnncast.networks.preprocessing.stabilise import fit_stabiliser
from rnncast.networks.preprocessing.stl import decompose_stl
from rnncast.networks.preprocessing.summaries import compute_series_features
from rnncast.networks.preprocessing.window import SlidingWindowView


class WindowBatch(NamedTuple):
    """Arrays for a batch of sequences. The first two axes are step (or origin) and sequence."""

    inputs: Floats
    seasonal_candidates: Floats  # [..., candidate, horizon]: candidate future shapes
    known: Floats  # [..., horizon, feature]
    offset: Floats  # [..., horizon]: stabilised forecast = offset + scale * output
    scale: Floats


class PreparedPanel:
    """A panel after imputation, variance stabilisation, deseasonalisation and normalisation.

    Scales and fixed seasonal patterns use only the first `fit_lengths` [series] points. Apart from
    those and the paper's centred trend, nothing at an origin depends on later values.
    """

    def __init__(self, spec: InputSpec, panel: Panel, fit_lengths: Ints | None = None) -> None:
        settings, ragged, season = spec.settings, panel.ragged, spec.seasons[0]
        self.spec, self.offsets, self.lengths = spec, ragged.offsets, ragged.lengths
        self.fit_lengths = fit_lengths = panel.lengths if fit_lengths is None else fit_lengths

        values = impute_missing(settings.impute, panel.values, ragged, fit_lengths, season)
        history = ragged.mask_after(values, fit_lengths)
        self.stabiliser = fit_stabiliser(
            settings.stabilise, spec.shift, history, ragged, panel.is_signed
        )
        values = self.stabiliser.repeat_per_series(ragged).transform(values)
        self.covariates = CovariateInputs(spec, panel, values, fit_lengths)
        values = values - self.covariates.effect
        filled = fill_gaps_seasonally(values, ragged, season)

        # Centred in float64 first, so that float32 keeps small changes of a large level.
        self.centre = np.zeros(len(panel)) if settings.level == "none" else filled[ragged.offsets]
        values, filled = (
            array - ragged.repeat_per_series(self.centre) for array in (values, filled)
        )
        self.history = SlidingWindowView(filled, spec.window)
        self.future = SlidingWindowView(values, spec.horizon)

        self.seasonal_profile: SeasonalProfile | None = None
        adjusted = filled
        if settings.deseasonalise == "stl":
            seasonal, trend = decompose_stl(filled, ragged, fit_lengths, season)
            self.seasonal_profile = SeasonalProfile(seasonal, ragged, season)
            adjusted = filled - seasonal
        elif settings.deseasonalise == "causal" and season > 1:
            self.seasonal_profile = SeasonalProfile.estimate_causal(
                filled.astype(np.float32), ragged, season, SLOW_DECAY
            )

        if settings.level == "trend":
            level = trend
        elif settings.level == "causal":
            level = ragged.rolling_mean(adjusted, season)
        else:
            level = adjusted if settings.level == "last" else np.zeros_like(adjusted)
        self.level = level.astype(np.float32)

        self.scale = np.ones_like(self.level)
        self.series_features = np.zeros((len(level), 0), np.float32)
        self.seasonal_candidates: list[SeasonalProfile] = []
        if settings.local_scale:
            masks = np.isnan(values), panel.values == 0
            self.scale, self.series_features, self.seasonal_candidates = compute_series_features(
                filled.astype(np.float32), self.level, *masks, ragged, spec.window, spec.seasons
            )

    def build_windows(
        self, series: Ints, history_lengths: Ints, forecast_steps: Ints | None
    ) -> WindowBatch:
        """Return the inputs of `series` at `history_lengths` [step, sequence].

        Horizon-shaped arrays are computed at `forecast_steps` [K, sequence], or at all steps if
        None.
        """
        spec, settings = self.spec, self.spec.settings
        series = np.broadcast_to(series, history_lengths.shape)
        points = self.offsets[series] + history_lengths - 1
        selection = (
            slice(None)
            if forecast_steps is None
            else (forecast_steps, np.arange(history_lengths.shape[1]))
        )

        window = self.history.get_past_windows(points)
        level = self.level[points]
        scale = self.scale[points]
        offset = np.zeros((*points[selection].shape, spec.horizon), np.float32)
        if self.seasonal_profile:
            window -= self.seasonal_profile.get_past_values(points, spec.window)
            offset += self.seasonal_profile.get_future_values(points[selection], spec.horizon)
            if settings.level == "last":
                level = window[..., -1].copy()
        if not settings.moving_window and forecast_steps is not None:
            level, scale = (
                np.broadcast_to(array[selection][-1], history_lengths.shape)
                for array in (level, scale)
            )
        window -= level[..., None]
        window /= scale[..., None]
        is_short = history_lengths < spec.window
        window[is_short] = np.where(
            np.arange(spec.window)[::-1] < history_lengths[is_short][:, None], window[is_short], 0
        )

        blocks = [
            window,
            *self.covariates.build_input_blocks(series, points, history_lengths),
            self.series_features.take(points, 0),
        ]
        series = series[selection]
        points = points[selection]
        history_lengths = history_lengths[selection]
        scale = scale[selection][..., None]
        candidates = [
            profile.get_future_values(points, spec.horizon) for profile in self.seasonal_candidates
        ]
        known = np.zeros((*offset.shape, 0), np.float32)
        if spec.known:
            effect = self.covariates.get_future_effect(series, points)
            offset += effect
            if settings.local_scale:
                candidates.append(effect)
                known = self.covariates.build_future_features(series, points, history_lengths)
        stacked = np.empty((*points.shape, len(candidates), spec.horizon), np.float32)
        for index, candidate in enumerate(candidates):
            np.divide(candidate, scale, out=stacked[..., index, :])
        offset += level[selection][..., None]
        return WindowBatch(np.concatenate(blocks, axis=-1), stacked, known, offset, scale)

    def get_targets(self, series: Ints, history_lengths: Ints, max_lengths: Ints) -> Floats:
        """Return the stabilised targets [..., horizon]; NaN if missing or past `max_lengths`."""
        points = self.offsets[series] + history_lengths - 1
        values = self.future.get_future_windows(points)
        if self.spec.known:
            values += self.covariates.get_future_effect(series, points)
        values[np.arange(self.spec.horizon) >= (max_lengths - history_lengths)[..., None]] = np.nan
        return values

    def inverse_transform(self, stabilised: Floats, series: Ints) -> Floats:
        """Return `stabilised` forecasts [row, step] of `series` [row] on the original scale."""
        rows = series[:, None]
        return self.stabiliser.take(rows).inverse_transform(stabilised + self.centre[rows])
