"""Volatility features of a series, from which the scale of its forecast errors is predicted."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.power_transform import PowerTransform
from rnncast.data.ragged import Floats, Ints, Mask
from rnncast.networks.preprocessing.seasonal import fill_gaps_seasonally
from rnncast.networks.preprocessing.stabilise import fit_stabiliser
from rnncast.transforms.bounds import MIN_CONSTANT_COUNT, is_intermittent

DEFAULT_ABSOLUTE_CHANGE = 0.2  # on the stabilised scale, for a history without any change
STEP_TERM_COUNT = 3  # terms of the log error scale that depend on the step alone


class VolatilityFeatures(NamedTuple):
    """Arrays are [origin]. A change is the log of an exponentially weighted absolute difference."""

    long_term_change: Floats  # of the seasonally adjusted first difference
    recent_change: Floats  # the same with a faster decay
    one_step_change: Floats  # of the first difference
    horizon_change: Floats  # of the difference at `Volatility.horizon_lag`
    detrended_change: Floats  # the same without the drift
    inverse_root_length: Floats  # 3 / sqrt(history length)


@dataclass(frozen=True, eq=False)
class Volatility:
    """The volatility of the history before every origin."""

    stabiliser: PowerTransform
    series: Ints  # [origin]
    features: VolatilityFeatures
    horizon_lag: int  # the horizon, rounded to whole seasons
    is_intermittent: Mask  # [origin]

    @staticmethod
    def from_panel(panel: Panel, origins: Origins, horizon: int) -> "Volatility":
        ragged, season = panel.ragged, panel.season
        last_indices = origins.get_last_point_indices(panel)
        history = origins.mask_future_values(panel)
        intermittent = is_intermittent(panel, history)
        stabiliser = fit_stabiliser("scaled-log", 1, history, ragged)
        is_logged = stabiliser.is_nonlinear & ~(intermittent | panel.is_signed)
        stabiliser = replace(stabiliser, is_nonlinear=is_logged)
        values = stabiliser.repeat_per_series(ragged).transform(panel.values)
        first_values = np.nan_to_num(ragged.forward_fill(values)[ragged.offsets])
        values -= ragged.repeat_per_series(first_values)
        filled = fill_gaps_seasonally(values, ragged, season).astype(np.float32)
        values = values.astype(np.float32)

        lag, span = max(season * max(round(horizon / season), 1), 2), max(horizon, season, 6)
        changes = values - ragged.lag(filled, 1)
        innovations = changes - ragged.lag(ragged.ewm_mean(changes, 0.8, season), season)
        horizon_changes = values - ragged.lag(filled, lag)
        drift = ragged.lag(ragged.ewm_mean(horizon_changes, 1 - 1 / (3 * span)), lag)

        def average_abs(differences: Floats, window: float, default: Floats | float) -> Floats:
            means = ragged.ewm_mean(np.abs(differences), 1 - 1 / window)
            means = ragged.forward_fill(means)[last_indices]
            return np.where(np.isnan(means), default, means)

        one_step = average_abs(changes, 3 * span, DEFAULT_ABSOLUTE_CHANGE)
        long_term = np.minimum(average_abs(innovations, 3 * span, one_step), one_step)
        recent = np.minimum(
            average_abs(innovations, span / 2, one_step), average_abs(changes, span / 2, one_step)
        )
        multi_step = average_abs(horizon_changes, 3 * span, one_step * lag**0.4)
        detrended = average_abs(horizon_changes - drift, 3 * span, multi_step)
        # A few equal values do not imply zero volatility.
        uses_default = (one_step == 0) & (origins.history_lengths < MIN_CONSTANT_COUNT)

        def to_log(means: Floats) -> Floats:
            means = np.where(uses_default, DEFAULT_ABSOLUTE_CHANGE, means)
            return np.log(means + 0.03 * one_step + 1e-9)

        features = VolatilityFeatures(
            long_term_change=to_log(long_term),
            recent_change=to_log(recent),
            one_step_change=to_log(one_step),
            horizon_change=to_log(multi_step),
            detrended_change=to_log(detrended),
            inverse_root_length=3 / np.sqrt(origins.history_lengths),
        )
        return Volatility(stabiliser, origins.series, features, lag, intermittent[origins.series])

    def build_step_terms(self, steps: Ints) -> Floats:
        """Return [step, feature, term]: the map from `build_feature_matrix` to regression terms."""
        log_steps, count = np.log(steps + 1) / np.log(self.horizon_lag), len(self.features)
        terms = np.zeros((len(steps), count + 1, STEP_TERM_COUNT + 2 * count))
        terms[:, count, :STEP_TERM_COUNT] = np.vander(log_steps, STEP_TERM_COUNT, increasing=True)
        for feature in range(count):
            main_term = STEP_TERM_COUNT + 2 * feature
            terms[:, feature, main_term] = 1
            terms[:, feature, main_term + 1] = np.minimum(log_steps, 1.2)
        return terms

    def build_feature_matrix(self) -> Floats:
        """Return [origin, feature]: `features`, then an intercept."""
        return np.column_stack([*self.features, np.ones(len(self.series))])

    def transform_rows(self, rows: Floats) -> Floats:
        """Return `rows`, which is [origin, step], on the stabilised scale."""
        return self.stabiliser.take(self.series[:, None]).transform(rows)

    def predict_error_scales(self, coefficients: Floats, horizon: int) -> Floats:
        """Return [origin, step]: the expected absolute error on the stabilised scale."""
        step_coefficients = self.build_step_terms(np.arange(horizon)) @ coefficients
        return np.exp(self.build_feature_matrix() @ step_coefficients.T)

    def shift_forecast(self, forecast: Floats, shifts: Floats) -> Floats:
        """Return `forecast` with `shifts` added on the stabilised scale; all are [origin, step]."""
        stabiliser = self.stabiliser.take(self.series[:, None])
        # Exponentiation would make a wide interval implausible, so large shifts are compressed.
        is_large = stabiliser.is_nonlinear & (shifts > 2)
        shifts = np.where(is_large, 2 + np.log1p(np.abs(shifts - 2)), shifts)
        return stabiliser.inverse_transform(stabiliser.transform(forecast) + shifts)
