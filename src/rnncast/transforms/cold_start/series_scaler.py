"""Normalises windows of series to comparable profiles, by removing scale and covariate effects."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rnncast.data.metrics import nanmean
from rnncast.data.power_transform import PowerTransform
from rnncast.data.ragged import Floats, Ints, divide_or_nan
from rnncast.transforms.cold_start.donor_pool import DonorPool

LOG_OFFSET = 0.2  # fraction of the series' mean that is added before the log, to bound it at zeros
RIDGE_PENALTY = 0.02


class SeriesWindow(NamedTuple):
    """Arrays are [series, step]."""

    values: Floats
    effects: Floats  # of the covariates, on the scale of profiles

    def take(self, rows: Ints) -> "SeriesWindow":
        return SeriesWindow(self.values[rows], self.effects[rows])


@dataclass(frozen=True, eq=False)
class SeriesScaler:
    """Scales are multiplicative, or additive in a table with values of either sign."""

    unit: float | None  # of additive scales; None for multiplicative ones
    covariate_slopes: dict[str, tuple[float, float]]  # a covariate's mean, and its coefficient
    local_level_covariates: tuple[str, ...]  # those whose level differs by series, such as a price

    @staticmethod
    def from_donor_pool(pool: DonorPool, positions: Ints) -> "SeriesScaler":
        values, unit = pool.take_at_positions(pool.values, positions), None
        if _has_signed_values(values):
            unit = float(np.nanmedian(np.sqrt(nanmean(subtract_mean(values) ** 2)))) or 1.0
        covariates = {
            name: pool.take_at_positions(array, positions)
            for name, array in pool.covariates.items()
            if name not in pool.categories
        }
        local_names = tuple(name for name, array in covariates.items() if _has_local_level(array))
        scaler = SeriesScaler(unit, {}, local_names)
        covariates = {name: array for name, array in covariates.items() if name not in local_names}
        if not covariates:
            return scaler
        # A pooled ridge regression suffices: it only keeps a promotion from biasing the scale.
        window = SeriesWindow(values, np.zeros_like(values))
        profiles = scaler.normalise_window(window, scaler.estimate_scale(window))
        target, *columns = (
            np.nan_to_num(subtract_mean(array)).ravel()
            for array in (profiles, *covariates.values())
        )
        design = np.column_stack(columns)
        norms = np.linalg.norm(design, axis=0)
        design = np.nan_to_num(divide_or_nan(design, norms))
        gram = design.T @ design + RIDGE_PENALTY * np.eye(len(norms))
        slopes = np.nan_to_num(divide_or_nan(np.linalg.solve(gram, design.T @ target), norms))
        means = np.nan_to_num([nanmean(array.ravel()) for array in covariates.values()])
        pairs = zip(means.tolist(), slopes.tolist())
        return SeriesScaler(unit, dict(zip(covariates, pairs)), local_names)

    def build_window(self, values: Floats, covariates: dict[str, Floats]) -> SeriesWindow:
        effects = np.zeros_like(values)
        for name, (mean, slope) in self.covariate_slopes.items():
            effects += np.nan_to_num(slope * (covariates.get(name, mean) - mean))
        return SeriesWindow(values, effects.clip(-3, 3))

    def build_donor_window(self, pool: DonorPool, positions: Ints) -> SeriesWindow:
        names = self.covariate_slopes.keys() & pool.covariates
        covariates = {name: pool.take_covariate(name, positions) for name in names}
        return self.build_window(pool.take_with_seasonal_fill(pool.values, positions), covariates)

    def estimate_scale(self, window: SeriesWindow, weights: Floats | float = 1) -> Floats:
        """Return the log mean, or the mean in `unit`, net of covariates; NaN if undefined."""
        values, effects = window
        weights = weights * ~np.isnan(values)
        if self.unit:
            sums = np.nansum(weights * (values / self.unit - effects), -1)
            return divide_or_nan(sums, weights.sum(-1))
        rate = divide_or_nan(np.nansum(weights * values, -1), np.sum(weights * np.exp(effects), -1))
        return np.log(np.where(rate > 0, rate, np.nan))

    def normalise_window(self, window: SeriesWindow, scales: Floats) -> Floats:
        """Return profiles [series, step]: `window` without `scales` and covariate effects."""
        if self.unit:
            transform = PowerTransform(np.array(self.unit), -scales[:, None], 0, is_nonlinear=False)
        else:
            # The series' mean maps to log(1).
            shift, means = LOG_OFFSET / (1 + LOG_OFFSET), np.exp(scales[:, None])
            transform = PowerTransform((1 + LOG_OFFSET) * means, shift, shift, is_nonlinear=True)
        return transform.transform(window.values) - window.effects

    @property
    def offset_correction(self) -> float:
        """The derivative of the scale with respect to the profile, at the series' mean."""
        return 1 if self.unit else 1 + LOG_OFFSET

    def rescale_values(self, values: Floats, adjustments: Floats) -> Floats:
        """Return `values` with `adjustments` added to their scale."""
        return values + adjustments * self.unit if self.unit else values * np.exp(adjustments)


def subtract_mean(values: Floats) -> Floats:
    """Return `values` centred along the last axis, ignoring NaN."""
    return values - nanmean(values)[..., None]


def _has_signed_values(values: Floats) -> bool:
    """Return whether many rows are often negative. Occasional returns among sales do not count."""
    return bool(np.mean(np.sum(values < 0, axis=1) > 0.05 * np.isfinite(values).sum(axis=1)) > 0.2)


def _has_local_level(covariate: Floats) -> bool:
    """Return whether `covariate` is not binary, and varies more between rows than within them."""
    between_variance = nanmean(subtract_mean(nanmean(covariate)) ** 2)
    within_variance = nanmean(subtract_mean(covariate).ravel() ** 2)
    return bool(
        between_variance > within_variance and not np.isin(np.nan_to_num(covariate), (0, 1)).all()
    )
