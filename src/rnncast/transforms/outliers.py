"""Masks gross outliers in the history: data entry errors, and sentinels for a missing value."""

from dataclasses import replace

import numpy as np

from rnncast.base.predictor import Predictor, Wrapper
from rnncast.data.notes import Note, format_number
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints, Mask

# Distance from the centre of the series' trimmed range / the width of that range. No promotion or
# holiday is as large as an entry error, and the network is robust to smaller spikes.
OUTLIER_THRESHOLD, SENTINEL_THRESHOLD = 500, 25
SENTINEL_VALUES = 10.0 ** np.arange(3, 16) - 1  # 999, 9999 and so on, with either sign
MIN_NONZERO_COUNT = 6  # observations needed for a trimmed range
MIN_REPEAT_FRACTION = 0.8  # of values equal to the previous one, in a piecewise constant series
MAX_LEVEL_RATIO = 100  # upper bound on a sentinel-like level / the series' largest other value
MIN_RECURRENCE_COUNT = 3  # extreme values of one sign, from which they are not outliers


class OutlierMasker(Wrapper):
    kind: str = "outlier_masker"

    def transform(self, panel: Panel, origins: Origins) -> tuple[Panel, list[Note]]:
        return mask_outliers(panel, origins.get_min_history_lengths(panel))


def mask_outliers_like(predictor: Predictor, panel: Panel) -> Panel:
    """Return `panel` without the values that `predictor` masks when it forecasts from the end."""
    if isinstance(predictor, OutlierMasker):
        return predictor.transform_training_panel(panel)
    # All members of a grouped model come from one recipe, so the first one is representative.
    parts = [predictor.inner] if isinstance(predictor, Wrapper) else [*predictor.children.values()]
    return mask_outliers_like(parts[0], panel) if parts else panel


def mask_outliers(
    panel: Panel, history_lengths: Ints, threshold: float = OUTLIER_THRESHOLD
) -> tuple[Panel, list[Note]]:
    """Return `panel` with NaN for its outliers, and a warning that names them.

    A series' trimmed range is estimated from its first `history_lengths` points.
    """
    ragged, magnitudes = panel.ragged, np.abs(panel.values)
    is_sentinel = magnitudes >= SENTINEL_VALUES[0]
    is_sentinel[is_sentinel] = np.isin(magnitudes[is_sentinel], SENTINEL_VALUES)
    # An outlier exceeds `threshold` / 7 times the smallest magnitude, which rules out most series.
    min_magnitudes = ragged.min(np.where(magnitudes > 0, magnitudes, np.nan))
    has_wide_range = ragged.max(magnitudes) > threshold / 7 * min_magnitudes
    if not len(series := np.flatnonzero(has_wide_range | (ragged.count(is_sentinel) > 0))):
        return panel, []

    in_history = ragged.get_prefix_mask(history_lengths)
    is_level = _find_sentinel_like_levels(panel, is_sentinel, in_history)
    is_sentinel &= ~is_level
    is_included = in_history & (magnitudes > 0) & ~is_sentinel
    centre, width = map(
        ragged.repeat_per_series, _compute_trimmed_range(panel, is_included, series)
    )
    distances = np.abs(panel.values - centre) / width
    is_outlier = is_sentinel & (distances > SENTINEL_THRESHOLD)
    if (is_extreme := (distances > threshold) & ~is_level).any():
        is_recurring = _find_recurring_extremes(panel, is_extreme & ~is_sentinel, in_history)
        is_outlier |= is_extreme & ~is_recurring
    if not is_outlier.any():
        return panel, []
    masked = replace(panel, values=np.where(is_outlier, np.nan, panel.values))
    return masked, _build_outlier_notes(panel, is_outlier)


def _find_sentinel_like_levels(panel: Panel, is_sentinel: Mask, in_history: Mask) -> Mask:
    """Mark values such as a price of 999: positive, and a level of a piecewise constant series.

    A noisy series that stays at 999 is a failed sensor, and is not marked.
    """
    ragged, values = panel.ragged, panel.values
    is_candidate = is_sentinel & (values > 0)
    if not is_candidate.any():
        return is_candidate
    others = np.where(in_history & ~is_sentinel & (values != 0), values, np.nan)
    repeat_counts = ragged.count(others == ragged.lag(ragged.forward_fill(others), 1))
    is_stepwise = repeat_counts >= MIN_REPEAT_FRACTION * (ragged.count(~np.isnan(others)) - 1)
    max_level = np.where(is_stepwise, MAX_LEVEL_RATIO * ragged.max(others), 0)
    is_candidate &= values <= ragged.repeat_per_series(max_level)
    is_run = is_candidate & (values == ragged.lag(values, 1)) & (values == ragged.lag(values, 2))
    has_run = ragged.count(is_run & in_history) > 0
    return is_run | (is_candidate & ragged.repeat_per_series(has_run))


def _compute_trimmed_range(panel: Panel, is_included: Mask, series: Ints) -> tuple[Floats, Floats]:
    """Return the centre and width of the 2%-trimmed range; the width is inf outside `series`."""
    centre, width = np.zeros(len(panel)), np.full(len(panel), np.inf)
    for index in series:
        offset = panel.ragged.offsets[index]
        points = slice(offset, offset + panel.lengths[index])
        values = np.sort(panel.values[points][is_included[points]])
        if len(values) >= MIN_NONZERO_COUNT:
            trim_count = max(len(values) // 50, 1)
            low, high = values[trim_count], values[-trim_count - 1]
            centre[index] = (low + high) / 2
            width[index] = max(high - low, abs(centre[index]) / 4)
    return centre, width


def _find_recurring_extremes(panel: Panel, is_extreme: Mask, in_history: Mask) -> Mask:
    """Mark the extreme values that are frequent, follow a level shift, or are seasonal."""
    ragged = panel.ragged
    is_recurring = ragged.lag(is_extreme, 1, False) & ragged.lag(is_extreme, 2, False)
    for in_tail in is_extreme & (panel.values > 0), is_extreme & (panel.values < 0):
        is_frequent = ragged.count(in_tail & in_history) >= MIN_RECURRENCE_COUNT
        is_recurring |= in_tail & ragged.repeat_per_series(is_frequent)
    for lag in (round(season) for season in panel.seasons if season > 1):
        is_repeat = is_extreme & ragged.lag(is_extreme, lag, False)
        is_recurring |= is_repeat
        # The first occurrence is marked only if its repeat is in the history, to avoid leakage.
        is_recurring[np.flatnonzero(is_repeat & in_history) - lag] = True
    return is_recurring & is_extreme


def _build_outlier_notes(panel: Panel, is_outlier: Mask) -> list[Note]:
    """Return a warning with the time and value of the last outlier of every affected series."""
    ragged = panel.ragged
    counts = ragged.count(is_outlier)
    series = np.flatnonzero(counts)
    last_steps = ragged.find_mask_bounds(is_outlier)[1][series] - 1
    values = panel.values[ragged.offsets[series] + last_steps]
    details = [
        f"{format_number(value)}, the last of {count:,}" if count > 1 else format_number(value)
        for value, count in zip(values, counts[series].tolist())
    ]
    text = "Extreme outliers were treated as missing"
    return panel.build_warning(text, series, panel.starts[series] + last_steps, details)
