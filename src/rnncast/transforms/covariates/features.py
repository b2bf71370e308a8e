"""Builds regression features for a panel: at its points, and at the steps after its origins."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints, Mask, Ragged
from rnncast.transforms.covariates.columns import Covariate
from rnncast.transforms.covariates.encoding import CovariateEncoding
from rnncast.transforms.covariates.peers import get_peer_means
from rnncast.transforms.covariates.series_statistics import (
    compute_series_scales,
    select_stored_or_computed,
)
from rnncast.transforms.covariates.target_transform import TargetTransform, TransformName
from rnncast.transforms.covariates.terms import CovariateSeries, FourierBasis, Term

MAX_PAST_LOOKBACK = 64  # steps beyond the horizon that a past covariate's term may look back
PAST_DECAY = 0.9  # of the exponentially weighted mean to which a past covariate reverts
MIN_BASELINE_ON_FRACTION = 0.75  # a flag that is set this often, such as "open", has baseline 1


@dataclass(frozen=True, eq=False)
class FeatureBuilder:
    """Per-series statistics use only the points before the series' first origin."""

    encoding: CovariateEncoding
    panel: Panel
    origins: Origins
    horizon: int
    overrides: dict[int, Floats] = field(default_factory=dict)  # replace `encoded_values`, by index

    @property
    def fitted_horizon(self) -> int:
        """Sets the window lengths over the history, so that no step depends on `horizon`."""
        return self.encoding.horizon or self.horizon

    @cached_property
    def history_lengths(self) -> Ints:
        return self.origins.get_min_history_lengths(self.panel)

    @cached_property
    def history(self) -> Floats:
        return self.origins.mask_future_values(self.panel)

    @cached_property
    def statistics_indices(self) -> Ints:
        """[series]: the index in `encoding.series_statistics`, or -1 for an unseen series."""
        return self.encoding.series_statistics.find_series_indices(self.panel, self.history)

    @cached_property
    def group_indices(self) -> list[Ints]:
        return [grouping.get_group_indices(self.panel) for grouping in self.encoding.groupings]

    @cached_property
    def scales(self) -> Floats:
        return select_stored_or_computed(
            self.encoding.series_statistics.scales,
            self.statistics_indices,
            compute_series_scales(self.history, self.panel),
        )

    @cached_property
    def is_signed(self) -> Mask:
        return (self.panel.ragged.min(self.history) < 0) | self.panel.is_signed

    @cached_property
    def extended_ragged(self) -> Ragged:
        """The layout of `panel.known`: the points, followed by the future rows."""
        return Ragged(self.panel.lengths + self.panel.future_length)

    @cached_property
    def point_indices(self) -> Ints:
        """The indices of the panel's points in `extended_ragged`."""
        ragged = self.panel.ragged
        return ragged.repeat_per_series(self.extended_ragged.offsets) + ragged.step_indices

    @cached_property
    def encoded_values(self) -> list[Floats]:
        """Per covariate, its encoded values along `extended_ragged`, forward-filled."""
        return [
            self.overrides[index] if index in self.overrides else self._encode_covariate(index)
            for index in range(len(self.encoding.covariates))
        ]

    @cached_property
    def covariate_series(self) -> CovariateSeries:
        covariates, panel = self.encoding.covariates, self.panel
        values = {
            index: covariate.clip_to_range(self.encoded_values[index])
            for index, covariate in enumerate(covariates)
        }
        codes = {
            index: covariate.to_category_codes(panel.known[covariate.name])
            * (index not in self.overrides)
            for index, covariate in enumerate(covariates)
            if covariate.categories is not None and covariate.kind == "known"
        }
        basis = FourierBasis(panel.calendar, panel.starts, self.extended_ragged)
        return CovariateSeries(covariates, values, codes, self.extended_ragged, basis)

    def get_target_transform(self, name: TransformName) -> TargetTransform:
        """Return the transform `name`, with arrays of shape [series]."""
        return TargetTransform(name, self.scales, self.is_signed)

    def compute_history_features(self, term: Term, points: Ints | slice) -> Floats:
        """Return [feature, ...] at the panel's `points`."""
        return term.compute_features(self.covariate_series, self.point_indices[points])

    def compute_future_features(self, term: Term) -> Floats:
        """Return [feature, origin, step]."""
        if self._is_past_term(term):
            return self._compute_horizon_features(self._projected_series, term)
        indices = self._get_row_indices(np.arange(self.horizon))
        return term.compute_features(self.covariate_series, indices)

    def compute_extrapolation(self, covariate_indices: Iterable[int]) -> Floats:
        """Return [origin, step]: the largest distance outside a training range, in its widths."""
        distances = np.zeros((len(self.origins), self.horizon))
        for index in covariate_indices:
            covariate = self.encoding.covariates[index]
            steps = np.arange(self.horizon) if covariate.kind == "known" else np.array([-1])
            values = self.encoded_values[index][self._get_row_indices(steps)]
            low, *_, high = covariate.knots
            excess = np.maximum(low - values, values - high)
            distances = np.maximum(distances, excess / (high - low))
        return distances

    def set_to_baseline(self, index: int) -> "FeatureBuilder":
        """Return a copy with covariate `index` constant: a flag's baseline, or the series' mean."""
        covariate, ragged = self.encoding.covariates[index], self.extended_ragged
        baselines = ragged.mean(ragged.mask_after(self.encoded_values[index], self.history_lengths))
        if covariate.is_flag and not covariate.category_scores:
            is_mostly_set = covariate.mean > MIN_BASELINE_ON_FRACTION
            baselines[:] = covariate.categories is None and is_mostly_set
        values = ragged.repeat_per_series(baselines).astype(np.float32)
        return replace(self, overrides=self.overrides | {index: values})

    def compute_impulse_response(self, term: Term) -> Floats | None:
        """Return [feature, origin, step]: the response to a first-step innovation of 1 std.

        None if `term` reads only values that are known at every step.
        """
        index, lag = term.sources[0].covariate_index, term.sources[0].lag
        if not self._is_past_term(term) or lag >= self.horizon:
            return None
        covariate, projected = self.encoding.covariates[index], self._projected_series
        values = projected.encoded_values[index].reshape(len(self.origins), -1).copy()
        decays = covariate.autocorrelation ** np.arange(self.horizon)
        values[:, -self.horizon :] += covariate.innovation_std * decays
        shocked = replace(projected, encoded_values={index: values.ravel()}, source_cache={})
        shocked_features = self._compute_horizon_features(shocked, term)
        return shocked_features - self._compute_horizon_features(projected, term)

    def _encode_covariate(self, index: int) -> Floats:
        covariate, ragged = self.encoding.covariates[index], self.extended_ragged
        stored_baselines = self.encoding.baselines[:, index]
        if covariate.peer_group is not None:
            statistics = self.encoding.series_statistics
            values = get_peer_means(covariate, statistics, stored_baselines, self.panel)
        else:
            raw_values = baselines = self._get_raw_values(covariate)
            if covariate.normalization != "none":
                history = ragged.mask_after(raw_values, self.history_lengths)
                computed = covariate.compute_baseline(history, ragged)
                baselines = ragged.repeat_per_series(
                    select_stored_or_computed(stored_baselines, self.statistics_indices, computed)
                )
            values = covariate.encode_values(raw_values, baselines)
        if np.isnan(values).any():
            values = np.nan_to_num(ragged.forward_fill(values), nan=covariate.mean)
        return values.clip(-1e6, 1e6).astype(np.float32)

    def _get_raw_values(self, covariate: Covariate) -> Floats:
        if covariate.kind == "known":
            return covariate.to_numeric(self.panel.known[covariate.name])
        values = np.full(len(self.extended_ragged.step_indices), np.nan)
        values[self.point_indices] = covariate.to_numeric(self.panel.past[covariate.name])
        return values

    def _get_row_indices(self, steps: Ints) -> Ints:
        """Return [origin, step] indices into `extended_ragged`. Step 0 is the first forecast."""
        series, ragged = self.origins.series[:, None], self.extended_ragged
        step_indices = self.origins.history_lengths[:, None] + steps
        return ragged.offsets[series] + np.clip(step_indices, 0, ragged.lengths[series] - 1)

    def _is_past_term(self, term: Term) -> bool:
        return self.encoding.covariates[term.sources[0].covariate_index].kind == "past"

    def _compute_horizon_features(self, series: CovariateSeries, term: Term) -> Floats:
        indices = np.cumsum(series.ragged.lengths)[:, None] + np.arange(-self.horizon, 0)
        return term.compute_features(series, indices)

    @cached_property
    def _projected_series(self) -> CovariateSeries:
        """Per origin, the latest values of the past covariates, followed by a forecast of them.

        The forecast is a seasonal profile plus AR(1). A lag that reaches the history uses that.
        """
        lookback, season = MAX_PAST_LOOKBACK + self.horizon, self.panel.season
        history_indices = self._get_row_indices(np.arange(-lookback, 0))
        steps, projections = np.arange(self.horizon), {}
        for index, covariate in enumerate(self.encoding.covariates):
            if covariate.kind == "past":
                values = self.covariate_series.encoded_values[index]
                profile = self.extended_ragged.ewm_mean(values, PAST_DECAY, season)
                last_residuals = (values - profile)[history_indices[:, -1:]]
                residuals = last_residuals * covariate.autocorrelation ** (steps + 1)
                forecast = profile[self._get_row_indices(steps % season - season)] + residuals
                forecast = forecast.round() if covariate.is_flag else forecast
                windows = np.c_[values[history_indices], forecast]
                projections[index] = windows.astype(np.float32).ravel()
        ragged = Ragged(np.full(len(self.origins), lookback + self.horizon))
        starts = self.panel.starts[self.origins.series] + self.origins.history_lengths - lookback
        basis = FourierBasis(self.panel.calendar, starts, ragged)
        return CovariateSeries(self.encoding.covariates, projections, {}, ragged, basis)
