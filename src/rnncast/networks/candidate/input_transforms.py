"""A series is read as it is or in logs: which suits it, and how to blend the two."""

import numpy as np

from rnncast.data.column_statistics import compute_nanquantiles, compute_observed_mask, fill_nan
from rnncast.data.ragged import Floats, Mask
from rnncast.networks.additive_growth import detect_additive_growth
from rnncast.networks.candidate.history import never_negative
from rnncast.networks.candidate.outputs import HIGH_COLUMN, LOW_COLUMN
from rnncast.networks.candidate.time_scales import TimeScales

MOST_ZEROS = 0.02  # as a share of the values, that are still rare


def suits_logs(window: Floats, scales: TimeScales, signed: bool) -> Mask:
    """Logs are the better guess, unless a series falls to zero or clearly grows by adding."""
    is_additive = detect_additive_growth(window.T, round(scales.short_period))
    return never_negative(window, signed) & ~_falls_to_zero(window) & ~is_additive


def _falls_to_zero(window: Floats) -> Mask:
    """Whether zeros are common and lie apart from the other values, as on closing days."""
    falls = _share_of_zeros(window) > MOST_ZEROS
    values = window[:, falls]
    (low,) = compute_nanquantiles(np.where(values > 0, values, np.nan), 0.1)
    changes = np.abs(np.diff(values, axis=0))
    falls[falls] = ~(
        low * compute_observed_mask(changes).sum(axis=0) < fill_nan(changes).sum(axis=0)
    )
    return falls


def blended(plain: Floats, logged: Floats, window: Floats) -> Floats:
    """Of two forecasts [origin, step, column], the one that is surer of itself counts for more."""
    widths = [
        np.cumsum(each[..., HIGH_COLUMN] - each[..., LOW_COLUMN], axis=1)
        for each in (plain, logged)
    ]
    share = 1 / (1 + 0.5 * np.clip(widths[1] / (widths[0] + 1e-300), 0, 1e9) ** 4)
    share *= (1 - _share_of_zeros(window))[:, None] ** 2
    return plain + share[..., None] * (logged - plain)


def _share_of_zeros(window: Floats) -> Floats:
    return np.sum(window == 0, axis=0) / compute_observed_mask(window).sum(axis=0)
