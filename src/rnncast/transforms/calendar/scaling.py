"""The scale on which effects are additive, and their conversion to factors and shifts."""

from typing import NamedTuple

import numpy as np

from rnncast.data.column_statistics import compute_nanmedian, fill_nan
from rnncast.data.power_transform import PowerTransform
from rnncast.data.ragged import Floats, Ints, Mask, divide_or_nan

LOG_OFFSET = 0.05  # as a fraction of the series' scale
OUTLIER_RATIO = 20  # multiple of the median above which a value does not enter the scale
MIN_ZERO_FRACTION = 0.02  # from which a series is treated as small counts


class LogScaler(NamedTuple):
    """Per series: log(1 + value / unit) if `is_log`, else value / unit."""

    is_log: Mask
    unit: Floats
    scale: Floats  # mean absolute value without outliers

    @staticmethod
    def from_values(values: Floats, is_log: Mask, zero_fractions: Floats) -> "LogScaler":
        magnitudes = np.abs(values)
        positive = np.where(magnitudes > 0, magnitudes, np.nan)
        is_inlier = magnitudes <= OUTLIER_RATIO * fill_nan(compute_nanmedian(positive))
        scale = divide_or_nan(magnitudes.sum(axis=0, where=is_inlier), is_inlier.sum(axis=0))
        scale = np.where(scale > 0, scale, 1)
        count_offset = np.minimum(fill_nan(np.fmin.reduce(positive)), 1)
        offset = LOG_OFFSET * scale + count_offset * (zero_fractions > MIN_ZERO_FRACTION)
        return LogScaler(is_log, np.where(is_log, offset, scale), scale)

    def take(self, series: Ints) -> "LogScaler":
        return LogScaler(self.is_log[series], self.unit[series], self.scale[series])

    @property
    def power_transform(self) -> PowerTransform:
        return PowerTransform(self.unit, shift=1.0 * self.is_log, floor=1, is_nonlinear=self.is_log)

    @property
    def sensitivity(self) -> Floats:
        """The effect of a given factor on each series, relative to a series of large values."""
        return np.where(self.is_log, (1 + LOG_OFFSET) / (1 + self.unit / self.scale), 1)

    def to_factors(self, effects: Floats) -> Floats:
        return np.maximum(1 + np.expm1(effects * self.is_log) * (1 + self.unit / self.scale), 0)

    def to_shifts(self, effects: Floats) -> Floats:
        return np.where(self.is_log, 0, effects * self.unit)
