"""Trend, noise and anomaly components of synthetic series: [series, time], on the log scale."""

import numpy as np

from pretraining.generator import seasonality
from pretraining.generator.frequencies import DAY_SECONDS, YEAR_SECONDS, FrequencyConfig
from pretraining.generator.sampler import (
    RandomSampler,
    apply_ar1_filter,
)
from rnncast.data.ragged import Floats


def _generate_volatility(sampler: RandomSampler, time_scale: float) -> Floats:
    """Return a log-normal stochastic volatility factor that varies over `time_scale` steps."""
    return np.exp(
        sampler.log_uniform(0.1, 0.6, 0.6)
        * sampler.interpolated_ar1_process(
            time_scale * sampler.log_uniform(0.5, 15), time_scale / 4
        )
    )


def generate_random_walk(sampler: RandomSampler, scale: Floats, horizon: float) -> Floats:
    """Return heteroscedastic random walks with drift, with increments of `scale` [series, 1]."""
    increments = apply_ar1_filter(
        sampler.heavy_tailed_noise() * _generate_volatility(sampler, horizon),
        sampler.log_uniform(0.05, 0.4, 0.4),
    )
    return scale * np.cumsum(
        increments + sampler.log_uniform(0.3, 3, 0.4) * sampler.normal(0.15) / horizon, axis=1
    )


def generate_economic_level(
    sampler: RandomSampler, config: FrequencyConfig, noise: Floats
) -> Floats:
    """Return levels for monthly and coarser data: persistent growth, cycles and recessions."""
    steps_per_year = (
        YEAR_SECONDS / config.step_seconds if config.step_seconds else config.short_period
    )
    volatility = _generate_volatility(sampler, 4 + steps_per_year)
    # The permanent component dominates in aggregates, the transient one in single items.
    permanent_std = np.minimum(
        sampler.log_uniform(0.1, 3) * (0.04 / noise) ** 0.4 / steps_per_year**0.15, 4
    )
    permanent_std, transient_std = (
        noise * weight / np.hypot(1, permanent_std) for weight in (permanent_std, 1)
    )
    transient_std = transient_std * np.where(sampler.bernoulli(0.15), np.float32(0.1), 1)

    growth_scale = (
        np.minimum(0.035 * (noise / 0.04) ** 0.25 * np.exp(sampler.normal(0, 0.55)), 0.3)
        / steps_per_year
    )
    # Growth is mean-reverting: it decorrelates over `regime_length` steps.
    regime_length = steps_per_year * sampler.log_uniform(3, 80)
    growth = (
        growth_scale
        * sampler.log_uniform(0.6, 1.4, 0.8)
        * (0.6 + sampler.ar1_process(regime_length))
    )
    growth = growth + growth_scale * sampler.log_uniform(0.2, 1.3, 0.7) * sampler.ar1_process(
        steps_per_year * sampler.log_uniform(2, 25)
    )
    growth_regimes = sampler.sample_and_hold(
        sampler.white_noise(), sampler.log_uniform(0.04, 0.3) / steps_per_year
    )
    growth += growth_scale * sampler.log_uniform(0.3, 1.5, 0.25) * growth_regimes
    momentum = sampler.ar1_process(
        sampler.log_uniform(0.3, 2) * steps_per_year**0.8, sampler.heavy_tailed_noise() * volatility
    )
    growth += permanent_std * sampler.log_uniform(0.15, 1, 0.5) * momentum
    growth -= (
        permanent_std
        * sampler.log_uniform(0.5, 2.5, 0.25)
        * sampler.random_intervals(
            0.9 * steps_per_year * sampler.log_uniform(0.6, 1.5),
            steps_per_year * sampler.log_uniform(6, 14),
        )
    )
    # Growth after a launch is fast and decays exponentially.
    age = np.maximum(sampler.time - sampler.uniform(0, sampler.length), 0)
    growth += (
        growth_scale
        * sampler.log_uniform(1, 6, 0.12)
        * np.exp(-age / steps_per_year / sampler.log_uniform(2, 12))
        * (age > 0)
    )

    shocks = permanent_std * sampler.heavy_tailed_noise() * volatility
    decay = np.where(
        sampler.bernoulli(0.5), 1, np.exp(-1 / steps_per_year**0.8 / sampler.log_uniform(0.7, 12))
    )
    cycle = sampler.ar1_process(
        steps_per_year * sampler.log_uniform(0.4, 2),
        sampler.ar1_process(steps_per_year * sampler.log_uniform(0.4, 2)),
    )
    cycle *= permanent_std * sampler.log_uniform(0.5, 2, 0.3) / steps_per_year**0.1
    transient_noise = apply_ar1_filter(
        sampler.heavy_tailed_noise() * volatility, sampler.normal(0.1, 0.2).clip(-0.5, 0.7)
    )
    phase_volatility = _generate_phase_volatility(sampler, config.short_period)
    return (
        np.cumsum(growth, axis=1)
        + apply_ar1_filter(shocks, decay)
        + cycle
        + transient_std * transient_noise * phase_volatility
    )


def generate_activity_level(
    sampler: RandomSampler, config: FrequencyConfig, noise: Floats
) -> Floats:
    """Return levels for weekly and finer data: multi-scale AR(1) noise around a slow trend."""
    step_seconds, horizon = config.step_seconds, config.horizon
    volatility = _generate_volatility(sampler, horizon / 2) * _generate_phase_volatility(
        sampler, config.short_period
    )
    volatility = volatility * _generate_phase_volatility(sampler, config.long_period)
    # Intraday loads and flows are often smooth, so their noise gets a second AR(1) filter.
    is_smooth = sampler.bernoulli(0.45 if config.is_intraday else 0.12)
    level = (
        np.where(is_smooth, sampler.log_uniform(0.02, 0.3), sampler.log_uniform(0.2, 1.2))
        * sampler.heavy_tailed_noise()
        * volatility
    )
    fast_noise = sampler.ar1_process(
        sampler.log_uniform(0.6, horizon / 3), sampler.heavy_tailed_noise() * volatility
    )
    correlated_noise = fast_noise * np.where(
        is_smooth, sampler.log_uniform(0.5, 1.3), sampler.log_uniform(0.2, 1.2, 0.75)
    )
    correlated_noise += sampler.log_uniform(0.15, 1.5, 0.7) * sampler.ar1_process(
        horizon * sampler.log_uniform(0.25, 3), sampler.heavy_tailed_noise()
    )
    correlated_noise += np.cumsum(
        sampler.log_uniform(0.1, 1.5, 0.25) / horizon**0.5 * sampler.heavy_tailed_noise(), axis=1
    )
    # Rain, faults and news have one-sided effects: most values are near a ceiling or a floor.
    latent = sampler.ar1_process(horizon * sampler.log_uniform(0.02, 0.4)) - sampler.uniform(0, 1)
    skew = sampler.log_uniform(1, 5, 0.35) * sampler.random_sign(0.4)
    correlated_noise = (
        correlated_noise / (1 + np.abs(skew) / 4) + skew * np.maximum(latent, 0) ** 2 / 2
    )
    momentum = np.where(is_smooth, sampler.uniform(0.2, 0.8), 0)
    level += apply_ar1_filter(correlated_noise * (1 - momentum), momentum)
    level += sampler.log_uniform(0.2, 2.5, 0.55) * sampler.interpolated_ar1_process(
        horizon * sampler.log_uniform(3, 30), horizon / 2
    )
    long_memory = sampler.long_memory_noise() * np.sqrt(volatility) * sampler.log_uniform(0.3, 1)
    long_memory += sampler.log_uniform(0.1, 1, 0.6) * sampler.heavy_tailed_noise() * volatility
    level = np.where(sampler.bernoulli(0.3), long_memory, level)
    level *= noise

    steps_per_year = YEAR_SECONDS / step_seconds if step_seconds else 20 * horizon
    growth_scale = np.minimum(noise * sampler.log_uniform(0.2, 3, 0.7), 0.5) / min(
        steps_per_year, 40 * horizon
    )
    growth = 0.2 + sampler.interpolated_ar1_process(horizon * sampler.log_uniform(20, 600), horizon)
    growth += sampler.log_uniform(0.3, 2, 0.5) * sampler.interpolated_ar1_process(
        horizon * sampler.log_uniform(4, 60), horizon
    )
    return level + np.cumsum(growth_scale * growth, axis=1)


def _generate_phase_volatility(sampler: RandomSampler, period: float) -> Floats | float:
    """Return a seasonal volatility factor with `period` steps, or 1 if there is no season."""
    if period < 2:
        return 1.0
    profile = np.exp(
        sampler.log_uniform(0.1, 0.5, 0.4)
        * seasonality.generate_profile(sampler, round(period)).clip(-2, 2)
    )
    return seasonality.repeat_profile(sampler, profile, period)


def generate_anomalies(sampler: RandomSampler, config: FrequencyConfig, noise: Floats) -> Floats:
    """Return the sum of spikes, level shifts, temporary dips and rare large shocks."""
    horizon, magnitudes = config.horizon, sampler.white_noise()
    spikes = sampler.random_events(sampler.log_uniform(0.002, 0.06, 0.4)) * np.exp(0.5 * magnitudes)
    spikes = apply_ar1_filter(spikes, sampler.log_uniform(0.2, 0.85, 0.45)) * sampler.random_sign(
        0.65
    )
    total = np.clip(spikes * np.minimum(noise * sampler.log_uniform(2, 12), 1.6), -5, 5)

    shift_scale = np.where(
        sampler.bernoulli(0.3),
        sampler.log_uniform(0.3, 2.2),
        np.minimum(noise * sampler.log_uniform(1.5, 12), 1),
    )
    level_shifts = (
        shift_scale
        * sampler.random_events(sampler.log_uniform(0.01, 0.25, 0.25) / horizon)
        * magnitudes
    )
    total += apply_ar1_filter(
        level_shifts,
        np.where(sampler.bernoulli(0.6), 1, np.exp(-1 / horizon / sampler.log_uniform(0.5, 8))),
    )

    dips = sampler.random_intervals(
        horizon * sampler.log_uniform(0.1, 1.2), horizon * sampler.log_uniform(3, 30)
    )
    recovery_decay = sampler.log_uniform(0.3, 0.85, 0.5)
    dips = np.minimum(apply_ar1_filter(dips, recovery_decay), 1)
    dip_depth = np.minimum(noise * sampler.log_uniform(2, 30, 0.15), 2.3) * sampler.random_sign(0.3)

    # One large shock, such as a lockdown: a step, a plateau and an exponential recovery.
    step_seconds = config.step_seconds
    steps_per_month = (
        YEAR_SECONDS / 12 / step_seconds
        if step_seconds and step_seconds >= DAY_SECONDS
        else horizon / 8
    )
    months_since_shock = (sampler.time - sampler.uniform(0, sampler.length)) / steps_per_month
    recovery = np.exp(
        -np.maximum(months_since_shock - sampler.log_uniform(0.7, 5), 0)
        / sampler.log_uniform(0.4, 10)
    )
    shock_magnitude = np.clip(noise * sampler.log_uniform(4, 50, 0.14), 0, 4) * sampler.random_sign(
        0.2
    )
    total += np.where(months_since_shock > 0, shock_magnitude * recovery, 0)

    # Machine metrics switch between an idle state and bursts of load.
    if config.is_intraday:
        latent_load = sampler.ar1_process(
            sampler.log_uniform(0.3, 6)
        ) + sampler.interpolated_ar1_process(horizon * sampler.log_uniform(1, 10), horizon / 2)
        total += sampler.log_uniform(0.5, 6, 0.08) * (latent_load > sampler.uniform(0.5, 3.5))
    return total + dip_depth * dips
