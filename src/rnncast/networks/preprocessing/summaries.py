"""Causal summaries of the history at every point: scale, features and seasonal candidates."""

import numpy as np

from rnncast.data.ragged import Floats, Mask, Ragged
from rnncast.networks.preprocessing.seasonal import FAST_DECAY, SLOW_DECAY, SeasonalProfile


def compute_series_features(
    values: Floats,
    level: Floats,
    is_missing: Mask,
    is_zero: Mask,
    ragged: Ragged,
    window: int,
    seasons: tuple[int, ...],
) -> tuple[Floats, Floats, list[SeasonalProfile]]:
    """Return the local scale [point], the features [point, feature] and the seasonal candidates.

    `values` is stabilised float32 without NaN. No output depends on a later point. The constants
    only bring features near unit size, but saved networks were trained with them.
    """
    span, season = max(window, 8), seasons[0]

    def compute_ewm(signal: Floats, spans: float) -> Floats:
        mean = ragged.ewm_mean(signal, 1 - 1 / (spans * span))
        mean[np.isnan(mean)] = 0
        return mean

    def compute_fraction(mask: Mask) -> Floats:
        indicator = mask.astype(np.float32)
        return ragged.rolling_mean(indicator, span) if mask.any() else indicator

    changes = values - ragged.lag(values, 1)
    abs_changes = np.abs(changes)
    long_run_scale = compute_ewm(abs_changes, 4)
    scale = compute_ewm(abs_changes, 0.5) + long_run_scale / 4 + np.float32(1e-5)
    moving_average = ragged.rolling_mean(values, season)
    growth = np.nan_to_num(moving_average - ragged.lag(moving_average, max(season, 2)))
    age = (ragged.step_indices + 1).astype(np.float32)

    features = [
        np.log(scale) / 2 + 1,
        np.log(np.minimum(age, 16 * span)) / 2 - 2,
        long_run_scale / scale - 0.8,
        np.log(compute_ewm(abs_changes, 3.3 / span) / scale + 0.05),
        np.log(compute_ewm(np.abs(growth), 2) / scale + 0.05),
        3 * compute_ewm(changes, 4) / scale,
        *(compute_ewm(growth, spans) / scale for spans in (0.5, 2)),
        *((compute_ewm(moving_average, spans) - level) / scale / 2 for spans in (0.25, 1, 4, 16)),
        compute_fraction(is_missing),
        compute_fraction(is_zero),
    ]
    candidates = []
    for period in (period for period in seasons if period > 1):
        if period % season:
            # A year of daily data: the same weekday a year ago, and the week around that date.
            candidates.append(
                SeasonalProfile.estimate_causal(
                    values, ragged, season * max(round(period / season), 1), 0.8
                )
            )
            candidates.append(
                SeasonalProfile.estimate_causal(
                    moving_average, ragged, max(period - season // 2, 1), 0.8
                )
            )
            continue
        candidates += [
            SeasonalProfile.estimate_causal(values, ragged, period, decay)
            for decay in (SLOW_DECAY, FAST_DECAY)
        ]
        # The seasonal model's relative error so far, and the reciprocal of its cycle count.
        predicted = ragged.lag(ragged.ewm_mean(changes, SLOW_DECAY, period), period)
        seasonal_mae = ragged.ewm_mean(np.abs(changes - predicted), 1 - 1 / (4 * max(span, period)))
        features.append(2 * np.nan_to_num(np.log((seasonal_mae + 1e-5) / (long_run_scale + 1e-5))))
        features.append(2 * np.minimum(period / age, 1))
    return scale, np.array(features, np.float32).T.copy(), candidates
