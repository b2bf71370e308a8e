"""The scales on which covariate effects are additive: the target itself, its root or its log."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from rnncast.data.power_transform import PowerTransform
from rnncast.data.ragged import Floats, Ints, Mask, Ragged

# "log" and "rate" are both multiplicative. "rate" is regressed untransformed, which suits zeros.
TransformName = Literal["identity", "root", "log", "rate"]
LOG_SHIFT = 0.02  # as a fraction of the series' scale, so that zero has a finite log
MIN_RATE = 0.1  # dividing by less would mostly amplify noise
MAX_LOG_EFFECT = 7.0


@dataclass(frozen=True, eq=False)
class TargetTransform:
    """The arrays broadcast against the values. A signed series always uses "identity"."""

    name: TransformName
    scale: Floats  # mean absolute value
    is_signed: Mask

    def take(self, indices: Ints) -> "TargetTransform":
        return TargetTransform(self.name, self.scale[indices], self.is_signed[indices])

    def repeat_per_series(self, ragged: Ragged) -> "TargetTransform":
        repeat = ragged.repeat_per_series
        return TargetTransform(self.name, repeat(self.scale), repeat(self.is_signed))

    def transform(self, values: Floats) -> Floats:
        """Return the regression target, in which 0.01 is about 1% of a typical value."""
        return self._power_transform.transform(values)

    def inverse_transform(self, target: Floats) -> Floats:
        return self._power_transform.inverse_transform(target)

    def remove_effect(self, values: Floats, effect: Floats) -> Floats:
        """Return `values` without `effect`, which is on the transformed scale."""
        if self.name == "rate":
            return np.where(
                self.is_signed, values - effect * self.scale, values / _effect_to_rate(effect)
            )
        base = self.add_effect(values, -effect)
        # A negative base would make inner predictors treat a closed day as a signed series' dip.
        return np.where(self.is_signed, base, base.clip(0)) if self.name == "root" else base

    def add_effect(self, values: Floats, effect: Floats) -> Floats:
        """Return `values` with `effect`. Under "identity" and "root" that may be negative."""
        linear = values + effect * self.scale
        if self.name == "identity":
            return linear
        nonlinear: Floats
        if self.name == "root":
            root = np.copysign(np.sqrt(np.abs(values) / self.scale), values) + effect / 2
            nonlinear = root * np.abs(root) * self.scale
        elif self.name == "log":
            nonlinear = values * np.exp(np.clip(effect, -MAX_LOG_EFFECT, MAX_LOG_EFFECT))
        else:
            nonlinear = values * _effect_to_rate(effect)
        return np.where(self.is_signed, linear, nonlinear)

    @cached_property
    def _power_transform(self) -> PowerTransform:
        if self.name == "log":
            shift = LOG_SHIFT * ~self.is_signed
            return PowerTransform(self.scale, shift, LOG_SHIFT, ~self.is_signed)
        return PowerTransform(self.scale, 0, 0, self.name == "root" and ~self.is_signed, "root")


def _effect_to_rate(effect: Floats) -> Floats:
    return np.maximum(1 + effect, MIN_RATE)
