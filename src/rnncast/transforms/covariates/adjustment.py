"""Removes one regression variant's effect from a history, and restores it in the forecast."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from rnncast.base.blending import blend_forecasts
from rnncast.data.forecast import Forecast, integrate_quantiles
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints, Mask, divide_or_nan
from rnncast.transforms.bounds import is_intermittent
from rnncast.transforms.covariates.features import FeatureBuilder
from rnncast.transforms.covariates.regression import RegressionEffect, RegressionVariant
from rnncast.transforms.covariates.target_transform import TargetTransform
from rnncast.transforms.effects import Adjustment, PredictFunction, add_effect_uncertainty

MIN_ROOT_DISPERSION = 0.4  # lower bound on sqrt(absolute error / its mean)
INTERVAL_FACTOR_RANGE = 0.4, 3.0  # bounds on the factor by which covariates scale an interval
MIN_DISPERSION_HALF_LIFE = 16  # in steps, of the past errors that the network's interval reflects
MAX_EFFECT_STD = 1.0  # on the transformed scale
MAX_IDLE_RATE = 0.2  # expected value / series scale, below which a step is idle
MIN_ACTIVE_COUNT = 3  # points that are not idle, to estimate the base level from
HOT_DECK_WINDOW = 16  # latest active points, from which an idle one is imputed
MIN_OPEN_RATE = 0.25  # expected value / series scale, above which a zero is structural
CLOSED_RANGE = 0.05, 0.25  # base forecast / mean base: an additive effect is phased in over it
MIN_SECANT_STEP = 1e-6  # replaces the total effect where the covariates' effects cancel


@dataclass(frozen=True, eq=False)
class CovariateAdjustment(Adjustment):
    """With `variant.separates_zeros`, two kinds of step are exempt from the effect.

    At an idle step the covariates predict a rate near zero. Dividing by it would amplify noise, so
    these steps are imputed in `adjusted_panel` and forecast from `idle_panel`.
    A structural zero, such as a closed day, is one that the covariates do not predict. It stays
    zero in `adjusted_panel`, and an additive effect is not applied where the base forecast
    repeats it.
    """

    features: FeatureBuilder
    variant: RegressionVariant
    shrinkage_factor: float  # multiplies the regression's effect

    @property
    def weight(self) -> float:
        return self.variant.weight

    @cached_property
    def series_transform(self) -> TargetTransform:
        """The target transform, with arrays of shape [series]."""
        return self.features.get_target_transform(self.variant.regression.transform_name)

    @cached_property
    def future_effect(self) -> Floats:
        """[origin, step], on the transformed scale."""
        return self._shrink_future_effect(self._regression_effect.future)

    @cached_property
    def is_future_idle(self) -> Mask:
        """[origin, step]. False in series whose history has no idle point."""
        has_idle_history = self._count_observed(self._is_idle)[self._series_indices] > 0
        return has_idle_history & (1 + self.future_effect < MAX_IDLE_RATE)

    @cached_property
    def adjusted_panel(self) -> Panel:
        panel = self.features.panel
        repeat = panel.ragged.repeat_per_series
        point_transform = self.series_transform.repeat_per_series(panel.ragged)
        values = point_transform.remove_effect(panel.values, self._history_effect)
        # An intermittent series is mostly zero under any covariates; inner predictors rely on it.
        is_zero = (panel.values == 0) & repeat(is_intermittent(panel, self.features.history))
        values = np.where(is_zero | self._is_structural_zero, 0, values)
        if self._is_idle.any():
            # With too few active points, the base level is the series' scale in training.
            has_level = self._count_observed(~self._is_idle) >= MIN_ACTIVE_COUNT
            imputed = _impute_hot_deck(np.where(self._is_idle, np.nan, values), panel)
            imputed = np.where(repeat(has_level), imputed, repeat(self.features.scales))
            values = np.where(self._is_idle, imputed, values)
        return replace(panel, values=values)

    @cached_property
    def idle_panel(self) -> Panel:
        """The panel with only the idle points, in every series that has any."""
        panel, has_idle_history = self.features.panel, self._count_observed(self._is_idle) > 0
        is_masked = ~self._is_idle & panel.ragged.repeat_per_series(has_idle_history)
        return replace(panel, values=np.where(is_masked, np.nan, panel.values))

    def adjust_actuals(self, actual: Floats) -> Floats:
        base = self._origin_transform.remove_effect(actual, self.future_effect)
        return np.where(self.is_future_idle, np.nan, base)

    def add_effect(self, base: Floats, effect: Floats) -> Floats:
        """Return `base` with `effect`. Both are [origin, step]."""
        return self._origin_transform.add_effect(base, effect)

    def compute_counterfactual_effect(self, features: FeatureBuilder) -> Floats:
        """Return `future_effect` for `features`: the same series with other covariate values."""
        regression, coefficients = self.variant.regression, self._regression_effect.coefficients
        return self._shrink_future_effect(regression.compute_future_effect(features, coefficients))

    def compute_forecast(self, predict: PredictFunction, base: Forecast | None = None) -> Forecast:
        active_forecast = super().compute_forecast(predict, base)
        if not self.is_future_idle.any():
            return active_forecast
        weights = np.array([~self.is_future_idle, self.is_future_idle], float)
        regimes = [active_forecast, replace(predict(self.idle_panel), notes=())]
        return blend_forecasts(regimes, weights)

    def restore_effects(self, base: Forecast) -> Forecast:
        assert base.quantiles is not None
        open_fraction = self._compute_open_fraction(base.mean_or_point)
        effect = self.future_effect * open_fraction
        transform = self.series_transform.take(self._series_indices[..., None])
        point = self.add_effect(base.point, effect)
        quantiles = transform.add_effect(base.quantiles, effect[..., None])

        # Integrating the quantiles gives the bias of the mean from nonlinearity and the zero floor.
        floored = np.maximum(quantiles, np.where(transform.is_signed, -np.inf, 0))
        naive_mean = self.add_effect(integrate_quantiles(base.quantiles), effect)
        bias_correction = integrate_quantiles(floored) - naive_mean
        mean = self.add_effect(base.mean_or_point, effect) + bias_correction

        effect_std = self.shrinkage_factor * self._regression_effect.future_std
        effect_std = np.minimum(effect_std, MAX_EFFECT_STD) * open_fraction
        upper = self.add_effect(base.point, effect + effect_std)
        lower = self.add_effect(base.point, effect - effect_std)
        offsets = (quantiles - point[..., None]) * self._compute_interval_factors()[..., None]
        total_offsets = add_effect_uncertainty(offsets, (upper - lower) / 2, base.probabilities)
        return replace(base, point=point, quantiles=point[..., None] + total_offsets, mean=mean)

    def compute_contributions(
        self, predict: PredictFunction, base_contributions: dict[str, Floats]
    ) -> dict[str, Floats]:
        """The covariates are set to their baselines in turn, and each gets the change it causes.

        `base_contributions` are converted to what they add with all covariates at baseline.
        """
        base = predict(self.adjusted_panel).mean_or_point
        features, baseline_effect = self.features, self.future_effect
        effects_by_column: dict[str, Floats] = {}
        for index in sorted(self.variant.regression.covariate_indices):
            name = features.encoding.covariates[index].name
            features = features.set_to_baseline(index)
            remaining_effect = self.compute_counterfactual_effect(features)
            effects_by_column[name] = (
                effects_by_column.get(name, 0) + baseline_effect - remaining_effect
            )
            baseline_effect = remaining_effect

        open_fraction = self._compute_open_fraction(base)
        step = self.future_effect - baseline_effect
        step = np.where(np.abs(step) < MIN_SECANT_STEP, MIN_SECANT_STEP, step)
        baseline_effect = baseline_effect * open_fraction
        baseline = self.add_effect(base, baseline_effect)
        slope = (self.add_effect(base, baseline_effect + step * open_fraction) - baseline) / step
        contributions = dict(base_contributions)
        if self.variant.separates_zeros:
            contributions = {
                name: baseline - self.add_effect(base - contribution, baseline_effect)
                for name, contribution in contributions.items()
            }
            if "season" in contributions:
                # At baseline the effect varies only with the calendar cycles, which is seasonal.
                level = base - base_contributions["season"]
                mean_effect = baseline_effect.mean(axis=1, keepdims=True)
                contributions["season"] = baseline - self.add_effect(level, mean_effect)
        for name, effect in effects_by_column.items():
            contributions[name] = contributions.get(name, 0) + slope * effect
        return contributions

    @cached_property
    def _regression_effect(self) -> RegressionEffect:
        return self.variant.regression.compute_effect(self.features)

    @property
    def _series_indices(self) -> Ints:
        """[origin, 1]."""
        return self.features.origins.series[:, None]

    @cached_property
    def _origin_transform(self) -> TargetTransform:
        """The target transform for arrays of shape [origin, step]."""
        return self.series_transform.take(self._series_indices)

    @cached_property
    def _has_idle_regime(self) -> Mask:
        """[series]."""
        is_rate = self.variant.separates_zeros and self.variant.regression.transform_name == "rate"
        return ~self.features.is_signed & is_rate

    @cached_property
    def _intercepts(self) -> Floats:
        """[series]: added to the effect, so that 1 + effect is the series' expected rate."""
        features, ragged = self.features, self.features.panel.ragged
        if not self._has_idle_regime.any():
            return np.zeros(len(features.panel))
        rates = features.history / ragged.repeat_per_series(features.scales)
        base_rates = ragged.mean(rates - self.shrinkage_factor * self._regression_effect.history)
        return np.where(self._has_idle_regime, np.nan_to_num(base_rates - 1), 0)

    @cached_property
    def _history_effect(self) -> Floats:
        """[point], on the transformed scale."""
        intercepts = self.features.panel.ragged.repeat_per_series(self._intercepts)
        return self.shrinkage_factor * self._regression_effect.history + intercepts

    @cached_property
    def _is_idle(self) -> Mask:
        """[point]."""
        has_regime = self.features.panel.ragged.repeat_per_series(self._has_idle_regime)
        return has_regime & (1 + self._history_effect < MAX_IDLE_RATE)

    @cached_property
    def _is_structural_zero(self) -> Mask:
        """[point]. Always false under a multiplicative transform, which preserves zeros."""
        panel = self.features.panel
        if not self.variant.separates_zeros or self.series_transform.name in ("log", "rate"):
            return np.zeros(len(panel.values), bool)
        transform = self.series_transform.repeat_per_series(panel.ragged)
        expected = transform.add_effect(transform.scale, self._history_effect)
        is_open = expected > MIN_OPEN_RATE * transform.scale
        return (panel.values == 0) & ~transform.is_signed & is_open

    def _shrink_future_effect(self, effect: Floats) -> Floats:
        return self.shrinkage_factor * effect + self._intercepts[self._series_indices]

    def _count_observed(self, mask: Mask) -> Ints:
        """Return, per series, the observed points before the first origin where `mask` is set."""
        return self.features.panel.ragged.count(mask & ~np.isnan(self.features.history))

    def _compute_open_fraction(self, base: Floats) -> Floats:
        """Return the fraction of the effect that applies at the `base` forecast [origin, step]."""
        has_closures = self._count_observed(self._is_structural_zero)[self._series_indices] > 0
        if not has_closures.any():
            return np.ones_like(base)
        history = self.features.origins.mask_future_values(self.adjusted_panel)
        means = self.adjusted_panel.ragged.mean(np.abs(history))
        ratios = np.nan_to_num(divide_or_nan(base, means[self._series_indices]), nan=1)
        return np.where(has_closures, np.interp(ratios, CLOSED_RANGE, (0, 1)), 1)

    def _compute_interval_factors(self) -> Floats:
        """Return [origin, step]: the predicted dispersion / that of the most recent history."""
        if not self.variant.dispersion_regression:
            return np.ones_like(self.future_effect)
        features, panel = self.features, self.features.panel
        effect = self.variant.dispersion_regression.compute_effect(features)
        history_dispersion, future_dispersion = (
            np.maximum(1 + values / 2, MIN_ROOT_DISPERSION) ** 2
            for values in (effect.history, effect.future)
        )
        decay = 0.5 ** (1 / max(2 * features.fitted_horizon, MIN_DISPERSION_HALF_LIFE))
        last_indices = features.origins.get_last_point_indices(panel)
        recent_dispersion = panel.ragged.ewm_mean(history_dispersion, decay)[last_indices]
        return np.clip(future_dispersion / recent_dispersion[:, None], *INTERVAL_FACTOR_RANGE)


def _impute_hot_deck(values: Floats, panel: Panel) -> Floats:
    """Return per point one of the latest non-NaN `values` of its series, or NaN if there is none.

    That preserves their level and variance. The draw is a hash of the point's calendar position.
    """
    ragged, is_present = panel.ragged, ~np.isnan(values)
    ranks, counts = np.cumsum(is_present), ragged.count(is_present)
    available_counts = ranks - ragged.repeat_per_series(np.cumsum(counts) - counts)
    positions = ragged.repeat_per_series(panel.starts).astype(np.int64) + ragged.step_indices
    draws = (pd.util.hash_array(positions) >> np.uint64(1)).astype(np.int64)
    offsets = draws % available_counts.clip(1, HOT_DECK_WINDOW)
    return np.r_[np.nan, values[is_present]][np.where(available_counts > 0, ranks - offsets, 0)]
