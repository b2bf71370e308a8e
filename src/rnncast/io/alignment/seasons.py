"""Seasonal periods of a panel: conventional for its frequency, or detected by autocorrelation."""

import numpy as np

from rnncast.data.calendar import DAY, HOUR, MINUTE, SECOND, YEAR
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, divide_or_nan
from rnncast.data.sampling import sample_evenly
from rnncast.io.alignment.frequency import Frequency, parse_frequency

MAX_SAMPLED_SERIES = 300
MAX_SEASON_LENGTH = 400  # upper bound on a detected period in integer time


def list_conventional_seasons(frequency: Frequency) -> list[float]:
    """Return the conventional period of `frequency` in steps, then a longer candidate."""
    step_size, day_count = frequency.step_size, len(frequency.weekdays) or 7
    if frequency.unit != "time" or step_size > DAY:
        lengths = [YEAR / SECOND / frequency.step_seconds]
    elif step_size < MINUTE:
        lengths = [(HOUR if step_size >= SECOND else SECOND) / step_size, DAY / step_size]
    else:
        steps = [float(len(times)) for times in frequency.opening_hours] or [
            DAY / step_size
        ] * day_count
        steps_per_day = steps[0] if len(set(steps)) == 1 else 0  # unequal days form no daily cycle
        lengths = [steps_per_day, sum(steps), sum(steps) * YEAR / DAY / 7]
    rounded = [round(length, 2) for length in lengths if length >= 2][:2]
    return [int(length) if length == int(length) else length for length in rounded] or [1]


def find_seasons(panel: Panel) -> tuple[float, ...]:
    """Return the primary seasonal period in steps (1 if none), then any secondary period."""
    sampled = sample_evenly(len(panel), MAX_SAMPLED_SERIES)
    offsets, lengths = panel.ragged.offsets[sampled], panel.lengths[sampled]
    series = [panel.values[start : start + length] for start, length in zip(offsets, lengths)]
    if panel.calendar.scale == "steps":
        primary = _detect_season_length([values[-10 * MAX_SEASON_LENGTH :] for values in series])
        # Daily, so test for weekly.
        candidates: list[float] = [7 * primary] if primary in (24, 48, 96) else []
    else:
        primary, *candidates = list_conventional_seasons(parse_frequency(panel.calendar.freq))  # type: ignore[assignment]
    return (
        primary,
        *(season for season in candidates if _has_secondary_season(series, round(primary), season)),
    )


def _detect_season_length(series: list[Floats]) -> int:
    """Return the lag of the dominant autocorrelation peak, or 1."""
    # Differences are robust to trends and level shifts; levels reveal slow, noisy cycles.
    differences = [np.diff(values) for values in series]
    return (
        _find_acf_peak(differences, 0.04) or _find_acf_peak(_remove_linear_trend(series), 0.4) or 1
    )


def _find_acf_peak(series: list[Floats], min_correlation: float) -> int | None:
    """Return the fundamental lag of the highest ACF peak above `min_correlation`, or None."""
    acf, pair_counts = _compute_rank_autocorrelation(series, 6 * MAX_SEASON_LENGTH)
    lags = np.arange(2, MAX_SEASON_LENGTH + 1)
    lags = lags[pair_counts[lags] >= 0.45 * pair_counts[0]]  # about two cycles
    is_significant = acf[lags] > np.maximum(
        min_correlation, 3.3 / np.sqrt(np.maximum(pair_counts[lags], 1))
    )
    peaks = [int(lag) for lag in lags[is_significant] if _is_acf_peak(acf, lag)]
    if not peaks:
        return None
    best = max(peaks, key=lambda lag: acf[lag])
    coprime_acf = acf[lags[np.gcd(lags, best) == 1]]  # a weak peak must exceed these
    if acf[best] < 0.1 and (coprime_acf > 0.7 * acf[best]).any():
        return None
    # The ACF also peaks at multiples of the period. One may be highest by chance, or be weekly.
    for lag in peaks:
        min_ratio = 0.3 if lag >= 24 and 7 * lag == best else 0.85
        is_divisor = abs(best - lag * round(best / lag)) <= best // 50
        if is_divisor and acf[lag] > min_ratio * acf[best]:
            break
    # A smooth cycle has a broad peak, so refine the lag by the ACF summed over its multiples.
    nearby_lags = np.arange(lag - lag // 8, lag + lag // 8 + 1)
    return int(nearby_lags[acf[np.outer(nearby_lags, np.arange(1, 6))].sum(1).argmax()])


def _is_acf_peak(acf: Floats, lag: int) -> bool:
    height, lower_acf, upper_acf = acf[lag], acf[1:lag], acf[lag + 1 : 2 * lag]
    is_recurring = height > 0.3 or acf[2 * lag] > 0.6 * height
    return is_recurring and height >= max(
        lower_acf[-1], upper_acf[0], 2 * lower_acf.min(), 2 * upper_acf.min()
    )


def _has_secondary_season(series: list[Floats], primary: int, season: float) -> bool:
    """Return whether the ACF, net of period `primary`, peaks at `season` over mid-cycle lags."""
    lag = round(season / primary)
    long_series = [
        values[-round(30 * season) :] for values in series if len(values) >= 1.95 * season
    ]
    if season == lag * primary:  # weekly: use the seasonal differences at the daily lag
        acf, pair_counts = _compute_rank_autocorrelation(
            [values[primary:] - values[:-primary] for values in long_series], lag * primary
        )
        acf = acf[::primary]
        pair_counts = pair_counts[::primary] / np.sqrt(primary)
        min_correlation = 0.07
    else:  # yearly: use the weekly means
        blocks = [values[len(values) % primary :].reshape(-1, primary) for values in long_series]
        means = [divide_or_nan(np.nansum(block, 1), np.isfinite(block).sum(1)) for block in blocks]
        (acf, pair_counts) = _compute_rank_autocorrelation(_remove_linear_trend(means), lag)
        min_correlation = 0.15
    if not pair_counts[lag]:
        return False
    acf = divide_or_nan(acf * pair_counts[0], pair_counts)
    prominence = acf[lag] - np.mean(acf[lag // 3 : lag - lag // 3 + 1])
    return bool(
        acf[lag] > min_correlation
        and prominence > max(min_correlation, 2.5 / np.sqrt(pair_counts[lag]))
    )


def _remove_linear_trend(series: list[Floats]) -> list[Floats]:
    """Return the scaled least-squares residuals of the nonzero series with over 3 values."""
    residuals = []
    for values in series:
        steps, is_observed = np.arange(len(values)), np.isfinite(values)
        if is_observed.sum() > 3 and (scale := np.abs(values[is_observed]).max()):
            coefficients = np.polyfit(steps[is_observed], values[is_observed] / scale, 1)
            residuals.append(np.round(values / scale - np.polyval(coefficients, steps), 12))
    return residuals


def _compute_rank_autocorrelation(series: list[Floats], max_lag: int) -> tuple[Floats, Floats]:
    """Return the pooled Spearman ACF and the pair count per lag, of shape (max_lag + 1,)."""
    total, pair_counts = np.zeros(max_lag + 1), np.zeros(max_lag + 1)
    for values in series:
        is_observed = np.isfinite(values)
        if is_observed.sum() < 4:
            continue
        # Ranks are invariant to scale and robust to outliers; rounding turns float noise into ties.
        observed = values[is_observed]
        observed = np.round(observed / (np.abs(observed).max() or 1), 9)
        ordered, ranks = np.sort(observed), np.zeros(len(values))
        ranks[is_observed] = (
            ordered.searchsorted(observed) + ordered.searchsorted(observed, "right") - len(observed)
        )
        if not ranks.any():
            continue
        ranks_and_mask = np.stack([ranks / ranks[is_observed].std(), is_observed])
        sums = np.fft.irfft(np.abs(np.fft.rfft(ranks_and_mask, 2 * len(values))) ** 2)
        lag_count = min(len(values), max_lag + 1)
        total[:lag_count] += sums[0, :lag_count]
        pair_counts[:lag_count] += np.round(sums[1, :lag_count])
    return total / (total[0] or 1), np.abs(pair_counts)
