"""The interface for removing an effect from a history and restoring it in the forecast.

Covariates, calendar effects and working days estimate their effects differently, and all apply
them through an `Adjustment`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np

from rnncast.base.blending import blend_forecasts
from rnncast.base.predictor import Wrapper
from rnncast.data.effect import Effect
from rnncast.data.forecast import QUANTILE_GRID, Forecast, Probabilities
from rnncast.data.notes import Note
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats

MIN_FACTOR = 0.25  # dividing by less would mostly amplify noise, so the value is masked

PredictFunction = Callable[[Panel], Forecast]


class Adjustment(ABC):
    """The effects in one panel, for one set of origins. Arrays are [origin, step].

    The base is a series without the effects. The default methods are those of no effect.
    """

    @property
    @abstractmethod
    def adjusted_panel(self) -> Panel:
        """The panel with the base as its values."""

    @property
    def weight(self) -> float:
        """The weight of its forecast among the adjustments of one wrapper."""
        return 1

    def adjust_actuals(self, actual: Floats) -> Floats:
        """Return the base of the holdout values `actual`; NaN where it is undefined."""
        return actual

    def restore_effects(self, base: Forecast) -> Forecast:
        """Return the forecast of the target, from that of `adjusted_panel`."""
        return base

    def compute_forecast(self, predict: PredictFunction, base: Forecast | None = None) -> Forecast:
        """Return the forecast of the target. `base` is `predict(adjusted_panel)`, if known."""
        return self.restore_effects(base or predict(self.adjusted_panel))

    def compute_contributions(
        self, predict: PredictFunction, base_contributions: dict[str, Floats]
    ) -> dict[str, Floats]:
        """Return `base_contributions` together with what every effect adds to the mean, by name."""
        return base_contributions


@dataclass(frozen=True, eq=False)
class IdentityAdjustment(Adjustment):
    panel: Panel

    @property
    def adjusted_panel(self) -> Panel:
        return self.panel


class EffectWrapper(Wrapper):
    """Fits and runs `inner` on the base, and restores the effects in its forecast."""

    fitted_effects: tuple[Effect, ...] = ()

    @abstractmethod
    def build_adjustments(
        self, panel: Panel, origins: Origins, horizon: int
    ) -> Sequence[Adjustment]:
        """Return at least one adjustment, estimated from the points before the first origins.

        Their weights sum to 1. `inner` is fitted and calibrated on the first.
        """

    def select_inner_columns(self, panel: Panel) -> Panel:
        """Return `panel` without the covariates that are not for `inner`."""
        return panel

    def build_notes(self, panel: Panel, adjustment: Adjustment) -> list[Note]:
        return []

    def get_effects(self) -> list[Effect]:
        return list(self.fitted_effects)

    def transform_training_panel(self, history: Panel) -> Panel:
        adjustment = self.build_adjustments(history, Origins.at_end(history), 1)[0]
        return self.select_inner_columns(adjustment.adjusted_panel)

    def predict(
        self,
        panel: Panel,
        origins: Origins,
        horizon: int,
        probabilities: Probabilities = QUANTILE_GRID,
    ) -> Forecast:
        adjustments = self.build_adjustments(panel, origins, horizon)
        predict = self._bind_inner(origins, horizon, probabilities)
        forecasts = [adjustment.compute_forecast(predict) for adjustment in adjustments]
        weights = [adjustment.weight for adjustment in adjustments]
        notes = self.build_notes(panel, adjustments[0])
        return blend_forecasts(forecasts, weights).with_notes(notes)

    def calibrate_on_holdout(
        self, panel: Panel, origins: Origins, actual: Floats
    ) -> tuple[Self, Forecast]:
        (adjustment,) = self.build_adjustments(panel, origins, actual.shape[1])
        calibrated, base = self._calibrate_inner(adjustment, origins, actual)
        return calibrated, adjustment.restore_effects(base)

    def explain(self, panel: Panel, origins: Origins, horizon: int) -> dict[str, Floats]:
        predict = self._bind_inner(origins, horizon)
        contributions: dict[str, Floats] = {}
        for adjustment in self.build_adjustments(panel, origins, horizon):
            inner_panel = self.select_inner_columns(adjustment.adjusted_panel)
            inner_contributions = self.inner.explain(inner_panel, origins, horizon)
            for name, part in adjustment.compute_contributions(
                predict, inner_contributions
            ).items():
                contributions[name] = contributions.get(name, 0) + adjustment.weight * part
        return contributions

    def _bind_inner(
        self, origins: Origins, horizon: int, probabilities: Probabilities = QUANTILE_GRID
    ) -> PredictFunction:
        return lambda panel: self.inner.predict(
            self.select_inner_columns(panel), origins, horizon, probabilities
        )

    def _calibrate_inner(
        self, adjustment: Adjustment, origins: Origins, actual: Floats
    ) -> tuple[Self, Forecast]:
        """Return this wrapper around the calibrated `inner`, and the base's holdout forecast."""
        inner_panel = self.select_inner_columns(adjustment.adjusted_panel)
        inner, base = self.inner.calibrate_on_holdout(
            inner_panel, origins, adjustment.adjust_actuals(actual)
        )
        return self.replace_fields(inner=inner), base


def divide_by_factors(values: Floats, factors: Floats) -> Floats:
    """Return `values` without a multiplicative effect; NaN where it is below MIN_FACTOR."""
    return values / np.where(factors < MIN_FACTOR, np.nan, factors)


def add_effect_uncertainty(offsets: Floats, stds: Floats, probabilities: Probabilities) -> Floats:
    """Return the `offsets` of quantiles from the median, widened by an independent normal error.

    `offsets` is [..., probability] and `stds` is [...]. The two add in quadrature.
    """
    z_scores = np.array([NormalDist().inv_cdf(probability) for probability in probabilities])
    return np.sign(z_scores) * np.sqrt(offsets**2 + (z_scores * stds[..., None]) ** 2)
