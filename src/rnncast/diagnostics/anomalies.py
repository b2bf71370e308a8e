"""Detect anomalous last values, which are often data errors and bias the forecast."""

import numpy as np

from rnncast.data.notes import Note, format_number
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints
from rnncast.models.forecaster import Forecaster
from rnncast.models.rolling_origin import forecast_origins

# Trailing values that are tested, and preceding changes that they are compared with.
TEST_WINDOW = 3
REFERENCE_WINDOW = 24
MAX_CHECKED_SERIES = 300  # largest jumps first; every tested series costs one forecast
SERIES_PER_BLOCK = 10_000


def compute_interval_exceedance(actual: Floats, low: Floats, high: Floats) -> Floats:
    """Return how far `actual` is outside [`low`, `high`] in interval widths; negative inside."""
    distance = np.maximum(actual - high, low - actual)
    # A zero-width interval would make any miss infinite, even one of a single unit.
    min_width = np.maximum(0.01 * np.maximum(np.abs(actual), np.abs(high)), 1e-300)
    is_count_data = np.all(np.nan_to_num(actual) % 1 == 0)
    return distance / np.maximum(high - low, np.maximum(min_width, is_count_data))


def detect_anomalies(forecaster: Forecaster, panel: Panel, horizon: int) -> list[Note]:
    """Return a warning for series whose last value is far outside its 95% prediction interval.

    The interval is forecast from just before the jump, at most `horizon` steps earlier.
    """
    candidates, jump_ages = _find_anomaly_candidates(panel)
    if not len(candidates):
        return []
    checked = np.argsort(candidates[:MAX_CHECKED_SERIES])
    series, step = candidates[checked], np.minimum(jump_ages[checked], horizon)
    origins = Origins(series, panel.lengths[series] - step)
    forecast, actual = forecast_origins(forecaster, panel, origins, horizon, (0.025, 0.975))
    ((low, high),) = forecast.intervals.values()
    cells = np.arange(len(series)), step - 1
    last_values = actual[cells]
    exceedance = compute_interval_exceedance(last_values, low[cells], high[cells])
    flagged = np.argsort(-exceedance)[: np.count_nonzero(exceedance > 0.75)]
    text = "The last values are far from what the model expected, and may mislead it. Check them"
    if len(candidates) > MAX_CHECKED_SERIES:
        text += (
            f" (of {len(candidates):,} series that end in a jump, {MAX_CHECKED_SERIES} were tested)"
        )
    details = [
        "{}, not {} to {}".format(*map(format_number, row))
        for row in np.c_[last_values, low[cells], high[cells]][flagged]
    ]
    return panel.build_warning(text, series[flagged], panel.ends[series[flagged]] - 1, details)


def _find_anomaly_candidates(panel: Panel) -> tuple[Ints, Ints]:
    """Return the series that end in a jump, largest first, and the jumps' ages in steps."""
    series = np.flatnonzero(panel.lengths >= 8 + TEST_WINDOW)
    blocks = np.array_split(series, len(series) // SERIES_PER_BLOCK + 1)
    magnitudes, jump_ages = map(
        np.concatenate, zip(*(_measure_trailing_jumps(panel, block) for block in blocks))
    )
    order = np.argsort(-magnitudes)[: np.count_nonzero(magnitudes > 2)]
    return series[order], jump_ages[order]


def _measure_trailing_jumps(panel: Panel, series: Ints) -> tuple[Floats, Ints]:
    """Return the normalized magnitude and the age in steps of the trailing jump of `series`."""
    values = panel.extract_windows(
        series,
        panel.lengths[series] - TEST_WINDOW - REFERENCE_WINDOW,
        TEST_WINDOW + REFERENCE_WINDOW,
    )
    lag = np.where(panel.lengths[series] > panel.season + 8, panel.season, 1)
    lagged_values = panel.extract_windows(
        series,
        panel.lengths[series] - TEST_WINDOW - REFERENCE_WINDOW - lag,
        TEST_WINDOW + REFERENCE_WINDOW,
    )
    # A seasonal peak is a jump too, but its seasonal difference is small.
    jumps, seasonal_jumps = (
        _normalize_last_changes(np.abs(changes), values)
        for changes in (np.diff(values), values - lagged_values)
    )
    magnitudes = np.where(
        seasonal_jumps[:, -1] > 1, np.maximum(jumps.max(axis=1), seasonal_jumps[:, -1]), 0
    )
    magnitudes = np.where(lag > 1, magnitudes, jumps.max(axis=1))
    return magnitudes, TEST_WINDOW - np.argmax(np.maximum(jumps, seasonal_jumps) > 2, axis=1)


def _normalize_last_changes(changes: Floats, values: Floats) -> Floats:
    """Return the last TEST_WINDOW `changes` over the second largest earlier one; 0 if all zero."""
    changes = np.nan_to_num(changes)
    baseline = np.partition(changes[:, :-TEST_WINDOW], -2, axis=1)[:, -2:-1]
    baseline = np.fmax(baseline, 0.02 * np.abs(values[:, -TEST_WINDOW - 1 : -TEST_WINDOW]))
    return changes[:, -TEST_WINDOW:] / np.where(baseline > 0, baseline, np.inf)
