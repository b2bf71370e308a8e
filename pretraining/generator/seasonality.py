"""Seasonal components of synthetic series, on the log scale.

Components are [series, time] and profiles are [series, steps per cycle]. `noise` [series, 1] is the
noise standard deviation, to which amplitudes are proportional.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pretraining.generator.frequencies import DAY_SECONDS, YEAR_SECONDS, FrequencyConfig
from pretraining.generator.sampler import (
    RandomSampler,
    apply_ar1_filter,
    compute_ewm,
    standardize_rows,
)
from rnncast.data.ragged import Floats


def generate_seasonality(sampler: RandomSampler, config: FrequencyConfig, noise: Floats) -> Floats:
    """Return the seasonal component that is typical of the frequency `config`."""
    short_period = config.short_period
    long_period = config.long_period
    step_seconds = config.step_seconds
    if short_period == 1:
        # A few series get a cycle whose period is not in `config`.
        period = sampler.rng.uniform(3, 16)
        profile = (
            noise
            * sampler.log_uniform(0.5, 4, 0.03 if step_seconds else 0.15)
            * generate_profile(sampler, 32, (1.5, 3))
        )
        return repeat_profile(sampler, profile, period)
    if step_seconds is None:
        short_component = generate_generic_seasonality(sampler, short_period, noise)
        return (
            short_component + generate_generic_seasonality(sampler, long_period, noise)
            if long_period > 1
            else short_component
        )
    if step_seconds < DAY_SECONDS:
        return generate_intraday_seasonality(sampler, round(short_period), noise)
    if step_seconds == DAY_SECONDS:
        return generate_daily_seasonality(sampler, round(short_period), noise)
    return (
        generate_weekly_seasonality(sampler, noise)
        if short_period > 12
        else generate_generic_seasonality(sampler, short_period, noise)
    )


def generate_profile(
    sampler: RandomSampler, period: int, exponent_range: tuple[float, float] = (0.2, 2.2)
) -> Floats:
    """Return standardized profiles of `period` steps: Fourier terms, and sometimes a few peaks.

    Harmonic k has an amplitude of 1 / k^p, with p uniform in `exponent_range`.
    """
    cycle_sampler, harmonics = sampler.with_length(period), np.arange(1, period // 2 + 1)
    spectral_sampler = sampler.with_length(len(harmonics))
    spectrum = (
        spectral_sampler.white_noise() + 1j * spectral_sampler.white_noise()
    ) / harmonics ** sampler.uniform(*exponent_range)
    smooth = standardize_rows(np.fft.irfft(np.pad(spectrum, [(0, 0), (1, 0)]), period))
    peaks = cycle_sampler.random_events(sampler.log_uniform(0.7, 4) / period) * (
        cycle_sampler.white_noise() + 1.2 * sampler.random_sign(0.65)
    )
    peaks = apply_ar1_filter(peaks, sampler.uniform(0, 0.7) ** (12 / max(period, 12)))[:, ::-1]
    return standardize_rows(smooth + sampler.log_uniform(0.7, 6, 0.45) * peaks)


def repeat_profile(sampler: RandomSampler, profile: NDArray[Any], period: float) -> NDArray[Any]:
    """Return `profile` tiled over `sampler.length` steps. `period` may be fractional."""
    phase = (sampler.time.astype(float) + 0.5) % period / period
    return profile[:, (phase * profile.shape[1]).astype(int)]


def evolve_profile(sampler: RandomSampler, profile: Floats, period: float, noise: Floats) -> Floats:
    """Return `profile` tiled, with drifting amplitude and shape and rare structural breaks."""
    profile_length, amplitude = profile.shape[1], profile.std(axis=1, keepdims=True)
    strength = sampler.log_uniform(0.03, 0.4, 0.7) * sampler.interpolated_ar1_process(
        sampler.log_uniform(1, 40) * period, period / 2
    )
    values = repeat_profile(sampler, profile, period) * np.exp(strength)
    for _ in range(2):
        drift = sampler.interpolated_ar1_process(sampler.log_uniform(3, 60) * period, period)
        drift_profile = (
            amplitude
            * sampler.log_uniform(0.04, 0.5, 0.6)
            * generate_profile(sampler, profile_length)
        )
        values += drift * repeat_profile(sampler, drift_profile, period)
    break_profile = amplitude * sampler.log_uniform(0.4, 2, 0.07) * generate_profile(
        sampler, profile_length
    ) - profile * sampler.log_uniform(0.3, 1, 0.03)
    values += repeat_profile(sampler, break_profile, period) * (
        sampler.time > sampler.uniform(0, sampler.length)
    )
    # Independent AR(1) noise per phase, as in a seasonal ARIMA.
    decay = 1 - sampler.log_uniform(0.02, 0.5)
    phase_noise = (
        np.minimum(noise * sampler.log_uniform(0.1, 0.9, 0.45), amplitude) * sampler.white_noise()
    )
    return values + apply_ar1_filter(phase_noise, decay, round(period))


def generate_weekly_profile(sampler: RandomSampler, days_per_week: int = 7) -> Floats:
    """Return standardized day-of-week profiles, mostly a weekday/weekend contrast."""
    cycle_sampler = sampler.with_length(days_per_week)
    weekend = np.array([0, 0, 0, 0, 0, 1, 1][:days_per_week]) + sampler.log_uniform(
        0.1, 0.6, 0.5
    ) * (cycle_sampler.time == 4)
    weekend = weekend + sampler.normal(0, 0.3) * (cycle_sampler.time == 5)
    weekend = (
        weekend * sampler.random_sign(0.4)
        + sampler.log_uniform(0.03, 0.3) * cycle_sampler.white_noise()
    )
    return np.where(
        sampler.bernoulli(0.7), standardize_rows(weekend), generate_profile(sampler, days_per_week)
    )


def generate_daily_profile(sampler: RandomSampler, steps_per_day: int) -> Floats:
    """Return standardized time-of-day profiles: von Mises rush-hour peaks, or a random shape."""
    hours = np.arange(steps_per_day, dtype=np.float32) * 24 / steps_per_day

    def compute_peak(peak_hour: Floats, width_hours: Floats) -> Floats:
        return np.exp(
            (np.cos((hours - peak_hour) * (np.pi / 12)) - 1) * (12 / np.pi / width_hours) ** 2
        )

    activity = sampler.log_uniform(0.01, 0.6) + compute_peak(
        sampler.normal(14, 2), sampler.uniform(2.5, 6)
    )
    for hour in 8, 12, 18:
        activity += sampler.log_uniform(0.15, 2, 0.65) * compute_peak(
            sampler.normal(hour, 1), sampler.log_uniform(0.6, 3)
        )
    return np.where(
        sampler.bernoulli(0.6),
        standardize_rows(np.log(activity)),
        generate_profile(sampler, steps_per_day, (0.7, 2.5)),
    )


def generate_days_off(sampler: RandomSampler, steps_per_day: int) -> Floats:
    """Return weights [series, time] near 1 on weekends and holidays, and near 0 otherwise."""
    day_sampler = sampler.with_length(sampler.length // steps_per_day + 2)
    weekday = (day_sampler.time + sampler.rng.integers(7)) % 7
    day_off_weights = np.maximum(
        weekday >= 5, day_sampler.random_events(sampler.log_uniform(0.01, 0.05, 0.6))
    )
    vacations = day_sampler.random_intervals(sampler.log_uniform(1, 8), sampler.log_uniform(20, 90))
    day_off_weights = np.maximum(day_off_weights, sampler.log_uniform(0.2, 0.8, 0.4) * vacations)
    day_off_weights += (
        sampler.log_uniform(0.05, 0.5, 0.6)
        * day_sampler.with_length(7).white_noise()[:, weekday.astype(int)]
        / 2
    )
    return expand_days(sampler, day_off_weights, steps_per_day)


def expand_days(sampler: RandomSampler, daily_values: Floats, steps_per_day: int) -> Floats:
    """Return `daily_values` [series, day] upsampled to steps, smoothed over the night hours."""
    return compute_ewm(
        daily_values[:, np.arange(sampler.length) // steps_per_day],
        steps_per_day / 24 * sampler.log_uniform(0.3, 3),
    )


def generate_holidays(sampler: RandomSampler, day_count: int) -> Floats:
    """Return weights [series, day] near 1 on annual holidays, both fixed and movable."""
    indicators = np.zeros((sampler.count, day_count), np.float32)
    years = np.arange(day_count // 365 + 2)
    rows = np.arange(sampler.count)[:, None]
    for _ in range(9):
        dates = (sampler.uniform(-365, 0) + 365.25 * years).astype(int)
        weekday_aligned = dates - (dates + sampler.uniform(0, 7).astype(int)) % 7
        dates = np.where(sampler.bernoulli(0.35), weekday_aligned, dates)
        dates += np.where(sampler.bernoulli(0.15), sampler.rng.integers(-2, 3, dates.shape) * 7, 0)
        indicators[rows, np.clip(dates, 0, day_count - 1)] = sampler.log_uniform(0.4, 1.3, 0.8)
    indicators[:, [0, -1]] = 0
    return apply_ar1_filter(indicators, sampler.log_uniform(0.1, 0.7, 0.5))[:, ::-1]


def generate_yearly_profile(sampler: RandomSampler, period: int) -> Floats:
    """Return smooth standardized yearly profiles, some with dips or peaks of days to weeks."""
    profile = generate_profile(sampler, period, (1.1, 3))
    phase = np.arange(period, dtype=np.float32) / period
    for _ in range(2):
        event_progress = (phase - sampler.uniform(0, 1)) % 1 / sampler.log_uniform(0.015, 0.14)
        ramp = event_progress ** sampler.log_uniform(0.1, 2, 0.7)
        profile += (
            np.where(event_progress < 1, ramp, 0)
            * sampler.log_uniform(0.7, 5, 0.45)
            * sampler.random_sign()
        )
    return standardize_rows(profile)


def generate_intraday_seasonality(
    sampler: RandomSampler, steps_per_day: int, noise: Floats
) -> Floats:
    """Return daily and weekly seasonality, with a separate profile for weekends and holidays."""
    amplitude = np.minimum(noise * sampler.log_uniform(0.8, 35), sampler.uniform(0.6, 1.6))
    amplitude = np.where(
        sampler.bernoulli(0.8), amplitude, amplitude * sampler.log_uniform(0.01, 0.1)
    )
    workday_profile = amplitude * generate_daily_profile(sampler, steps_per_day)
    values = evolve_profile(sampler, workday_profile, steps_per_day, noise / 2)
    day_sampler = sampler.with_length(sampler.length // steps_per_day + 1)
    day_off_weights = generate_days_off(sampler, steps_per_day)
    weekly_strength = np.minimum(sampler.log_uniform(0.2, 1.8, 0.7), 1)
    day_off_difference = (
        amplitude
        * (0.7 * generate_daily_profile(sampler, steps_per_day) + sampler.normal(-0.3, 0.4))
        - 0.7 * workday_profile
    )
    values += (
        weekly_strength
        * repeat_profile(sampler, day_off_difference, steps_per_day)
        * day_off_weights
    )
    # Weather: the amplitude and the phase of the daily profile follow daily AR(1) processes.
    above_minimum = workday_profile - workday_profile.min(axis=1, keepdims=True)
    for modulation in (
        above_minimum / (amplitude + 1e-6),
        standardize_rows(np.roll(workday_profile, 1, axis=1) - workday_profile),
    ):
        weather = expand_days(
            sampler,
            day_sampler.ar1_process(sampler.log_uniform(0.3, 5), day_sampler.heavy_tailed_noise()),
            steps_per_day,
        )
        values += (
            noise
            * sampler.log_uniform(0.1, 0.9, 0.45)
            * repeat_profile(sampler, modulation, steps_per_day)
            * weather
        )
    # Activity is higher on the night before a day off.
    eve = (
        np.roll(day_off_weights, -steps_per_day // 2, axis=1)
        * np.cos(sampler.time * (np.pi / steps_per_day)) ** 8
    )
    values += weekly_strength * amplitude * sampler.log_uniform(0.1, 1, 0.4) * eve
    weekly_profile = (
        weekly_strength
        * amplitude
        * sampler.log_uniform(0.03, 0.4)
        * generate_profile(sampler, 7 * steps_per_day, (0.3, 1))
    )
    values += repeat_profile(sampler, weekly_profile, 7 * steps_per_day)
    # Scheduled jobs, with a period that the network is not given.
    job_period = int(sampler.rng.choice([2, 3, 4, 6, 8, 12]))
    return values + repeat_profile(
        sampler,
        noise * sampler.log_uniform(0.3, 8, 0.12) * generate_profile(sampler, job_period),
        job_period,
    )


def generate_daily_seasonality(sampler: RandomSampler, days_per_week: int, noise: Floats) -> Floats:
    """Return day-of-week, yearly, day-of-month and holiday effects for daily data."""
    amplitude = np.minimum(
        noise * sampler.log_uniform(0.3, 8, 0.8 if days_per_week == 7 else 0.4), 1
    )
    values = evolve_profile(
        sampler,
        amplitude * generate_weekly_profile(sampler, days_per_week),
        days_per_week,
        noise / 3,
    )
    steps_per_year = 365.25 * days_per_week / 7
    yearly = np.minimum(noise * sampler.log_uniform(0.4, 8, 0.7), 0.7) * generate_yearly_profile(
        sampler, round(steps_per_year)
    )
    values += evolve_profile(sampler, yearly, steps_per_year, 0 * noise)
    monthly = noise * sampler.log_uniform(0.15, 1.5, 0.2) * generate_profile(sampler, 30, (0.3, 2))
    values += repeat_profile(sampler, monthly, steps_per_year / 12)
    holiday_effect = np.minimum(
        (noise + amplitude) * sampler.log_uniform(0.7, 5, 0.5), 2.5
    ) * sampler.random_sign(0.3)
    return values + holiday_effect * generate_holidays(sampler, sampler.length)


def generate_weekly_seasonality(sampler: RandomSampler, noise: Floats) -> Floats:
    """Return yearly, monthly and holiday effects for weekly data."""
    steps_per_year = YEAR_SECONDS / DAY_SECONDS / 7
    yearly = np.minimum(noise * sampler.log_uniform(0.3, 8, 0.75), 0.8) * generate_yearly_profile(
        sampler, 104
    )
    values = evolve_profile(sampler, yearly, steps_per_year, noise / 3)
    monthly = noise * sampler.log_uniform(0.2, 1.5, 0.25) * generate_profile(sampler, 30, (1, 3))
    events = (
        generate_holidays(sampler, 7 * sampler.length).reshape(sampler.count, -1, 7).sum(axis=2)
    )
    values += (
        noise
        * sampler.log_uniform(0.5, 4, 0.35)
        * sampler.random_sign()
        * events**2
        / (1 + events / 2)
    )
    return values + repeat_profile(sampler, monthly, steps_per_year / 12)


def generate_generic_seasonality(sampler: RandomSampler, period: float, noise: Floats) -> Floats:
    """Return an evolving profile of `period` steps, plus trading-day effects if it is 12."""
    amplitude = np.minimum(noise * sampler.log_uniform(0.3, 8, 0.7), sampler.uniform(0.3, 1.2))
    values = evolve_profile(
        sampler, amplitude * generate_profile(sampler, round(period), (0, 2)), period, noise
    )
    if period == 12:
        month_starts = (np.arange(sampler.length + 1) + sampler.rng.integers(336)).astype("M8[M]")
        cumulative_effects = np.cumsum(generate_weekly_profile(sampler), axis=1)[
            :, month_starts.astype("M8[D]").astype(int) % 7
        ]
        values += np.minimum(noise * sampler.log_uniform(0.2, 1.8, 0.45), 0.03) * standardize_rows(
            np.diff(cumulative_effects)
        )
    return values
