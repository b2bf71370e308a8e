"""The predictor that removes covariate effects from the history and restores them in forecasts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from rnncast.base.blending import blend_forecasts
from rnncast.base.importance import compute_permutation_importance
from rnncast.data.effect import Effect
from rnncast.data.forecast import QUANTILE_GRID, Forecast, Probabilities
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Mask
from rnncast.data.split import split_two_folds
from rnncast.transforms.covariates.adjustment import CovariateAdjustment
from rnncast.transforms.covariates.encoding import CovariateEncoding
from rnncast.transforms.covariates.features import FeatureBuilder
from rnncast.transforms.covariates.holdout_selection import HoldoutForecasts
from rnncast.transforms.covariates.marginal_effects import format_effect_summary
from rnncast.transforms.covariates.regression import RegressionVariant
from rnncast.transforms.covariates.structural_zeros import (
    StructuralZeroRule,
    find_future_structural_zeros,
    mask_structural_zeros,
)
from rnncast.transforms.effects import (
    Adjustment,
    EffectWrapper,
    IdentityAdjustment,
)

MIN_GROUP_EFFECT = 1e-3  # sum of absolute coefficients, from which a static column counts as used


class CovariateEffects(EffectWrapper):
    """Averages one forecast per regression variant. Without variants, only `zero_rules` apply."""

    kind: str = "covariates"
    encoding: CovariateEncoding
    zero_rules: tuple[StructuralZeroRule, ...] = ()
    variants: tuple[RegressionVariant, ...] = ()
    shrinkage_factor: float = 1  # multiplies the estimated effect
    prior_shrinkage_factor: float = 1  # its value before `calibrate_on_holdout`
    importance_by_column: dict[str, float] = {}  # noqa: RUF012 (frozen)

    @property
    def covariate_names(self) -> set[str]:
        names = {rule.name for rule in self.zero_rules}
        regressions = [variant.dispersion_regression for variant in self.variants]
        regressions += [variant.regression for variant in self.variants if self.shrinkage_factor]
        for regression in filter(None, regressions):
            names |= {self.encoding.covariates[i].name for i in regression.covariate_indices}
            names |= {
                grouping.name
                for grouping, effects in zip(self.encoding.groupings, regression.group_effects)
                if np.abs(effects).sum() > MIN_GROUP_EFFECT
            }
        return self.inner.covariate_names | names

    @property
    def permutation_importance(self) -> dict[str, float]:
        return self.importance_by_column

    def get_effects(self) -> list[Effect]:
        return [*(rule.to_effect() for rule in self.zero_rules), *self.fitted_effects]

    def format_findings(self) -> list[str]:
        return format_effect_summary(self.get_effects())

    def build_adjustments(
        self, panel: Panel, origins: Origins, horizon: int
    ) -> Sequence[Adjustment]:
        features = self._build_features(panel, origins, horizon)
        if not self.variants:
            return [IdentityAdjustment(features.panel)]
        return self._build_variant_adjustments(features, self.shrinkage_factor)

    def select_inner_columns(self, panel: Panel) -> Panel:
        names = self.inner.covariate_names
        known, past = (
            frame[[name for name in frame if name in names]] for frame in (panel.known, panel.past)
        )
        return replace(panel, known=known, past=past)

    def predict(
        self,
        panel: Panel,
        origins: Origins,
        horizon: int,
        probabilities: Probabilities = QUANTILE_GRID,
    ) -> Forecast:
        # The mean under a nonlinear transform needs the full grid, whatever `probabilities` is.
        forecast = super().predict(panel, origins, horizon)
        is_zero = find_future_structural_zeros(self.zero_rules, panel, origins, horizon)
        return _set_to_zero(forecast, is_zero)

    def calibrate_on_holdout(
        self, panel: Panel, origins: Origins, actual: Floats
    ) -> tuple[Self, Forecast]:
        horizon = actual.shape[1]
        features = self._build_features(panel, origins, horizon)
        is_zero = find_future_structural_zeros(self.zero_rules, panel, origins, horizon)
        open_actual = np.where(is_zero, np.nan, actual)
        adjustments = self._build_variant_adjustments(features, 1)
        leading = adjustments[0] if adjustments else None
        calibrated, base = self._calibrate_inner(
            leading or IdentityAdjustment(features.panel), origins, open_actual
        )
        forecast = base
        if adjustments:
            calibrated, forecast = self._calibrate_variants(
                calibrated, adjustments, base, open_actual
            )
        importance = self._compute_importance(features, leading, base.point, actual)
        calibrated = calibrated.replace_fields(importance_by_column=importance)
        return calibrated, _set_to_zero(forecast, is_zero)

    def explain(self, panel: Panel, origins: Origins, horizon: int) -> dict[str, Floats]:
        contributions = super().explain(panel, origins, horizon)
        if self.zero_rules:
            open_mean = super().predict(panel, origins, horizon).mean_or_point
            for rule in self.zero_rules:
                is_zero = find_future_structural_zeros([rule], panel, origins, horizon)
                contributions[rule.name] = contributions.get(rule.name, 0) - is_zero * open_mean
                open_mean = open_mean * ~is_zero
        return contributions

    def _build_features(self, panel: Panel, origins: Origins, horizon: int) -> FeatureBuilder:
        masked_panel = mask_structural_zeros(self.zero_rules, panel)
        return FeatureBuilder(self.encoding, masked_panel, origins, horizon)

    def _build_variant_adjustments(
        self, features: FeatureBuilder, shrinkage_factor: float
    ) -> list[CovariateAdjustment]:
        return [
            CovariateAdjustment(features, variant, shrinkage_factor) for variant in self.variants
        ]

    def _calibrate_variants(
        self,
        calibrated: Self,
        adjustments: Sequence[CovariateAdjustment],
        base: Forecast,
        actual: Floats,
    ) -> tuple[Self, Forecast]:
        """Return `calibrated` with new variant weights and shrinkage, and a cross-fitted forecast.

        `base` is the holdout forecast of the first adjustment's `adjusted_panel`.
        """
        leading, *others = adjustments
        panel, origins = leading.features.panel, leading.features.origins
        predict = self._bind_inner(origins, actual.shape[1])
        forecasts = [
            leading.compute_forecast(predict, base),
            *(adjustment.compute_forecast(predict) for adjustment in others),
            predict(panel),
        ]
        holdout = HoldoutForecasts(
            variant_forecasts=[forecast.point for forecast in forecasts[:-1]],
            no_covariate_forecast=forecasts[-1].point,
            origins=origins,
            positions=panel.starts[origins.series] + origins.history_lengths,
            target_transform=leading.series_transform.take(origins.series[:, None]),
        )
        prior_weights = [variant.weight for variant in self.variants]

        def estimate_weights(values: Floats) -> tuple[Floats, float]:
            weights = holdout.estimate_variant_weights(values, prior_weights)
            factor = holdout.estimate_shrinkage_factor(values, weights, self.shrinkage_factor)
            return weights, factor

        origin_weights = np.empty((len(forecasts), len(origins)))
        for is_in_fold, out_of_fold_actual in split_two_folds(origins, actual):
            weights, factor = estimate_weights(out_of_fold_actual)
            origin_weights[:, is_in_fold] = np.r_[factor * weights, 1 - factor][:, None]
        weights, factor = estimate_weights(actual)
        variants = tuple(
            variant.replace_fields(weight=weight)
            for variant, weight in zip(self.variants, weights)
            if weight
        )
        calibrated = calibrated.replace_fields(variants=variants, shrinkage_factor=factor)
        return calibrated, blend_forecasts(forecasts, origin_weights)

    def _compute_importance(
        self,
        features: FeatureBuilder,
        adjustment: CovariateAdjustment | None,
        base: Floats,
        actual: Floats,
    ) -> dict[str, float]:
        """Return the permutation importance by column, in percent of the holdout error.

        The network reads no covariate, so its point forecast `base` serves every permutation.
        """
        panel, origins, inner_names = features.panel, features.origins, self.inner.covariate_names

        def predict_point(permuted: Panel) -> Floats:
            point = base
            if adjustment:
                effect = adjustment.compute_counterfactual_effect(replace(features, panel=permuted))
                point = adjustment.add_effect(base, effect)
            is_zero = find_future_structural_zeros(
                self.zero_rules, permuted, origins, features.horizon
            )
            return np.where(is_zero, 0, point)

        importance = compute_permutation_importance(
            predict_point, self.covariate_names - inner_names, panel, origins, actual
        )
        event_columns = {event.column for event in panel.events} & inner_names
        return {name: value for name, value in importance.items() if name not in event_columns}


def _set_to_zero(forecast: Forecast, mask: Mask) -> Forecast:
    """Return `forecast` with all its arrays zero where `mask` [origin, step] is set."""
    if not mask.any():
        return forecast
    return forecast.map_arrays(lambda values: np.where(mask[..., None], 0, values))
