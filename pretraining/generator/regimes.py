"""Synthetic series with level shifts, product life cycles, bounded values or bursts."""

import numpy as np
from scipy.special import expit

from pretraining.generator import seasonality
from pretraining.generator.frequencies import FrequencyConfig
from pretraining.generator.sampler import RandomSampler, compute_ewm, standardize_rows
from pretraining.generator.simple import generate_fixed_seasonality
from rnncast.data.ragged import Floats


def _observe_level(sampler: RandomSampler, config: FrequencyConfig, log_level: Floats) -> Floats:
    """Return Poisson counts or log-normal amounts around `log_level`, with seasonality."""
    season = generate_fixed_seasonality(sampler, config) * sampler.log_uniform(0.7, 3, 0.55)
    drift = sampler.ar1_process(config.horizon * sampler.log_uniform(0.1, 3))
    log_means = log_level - log_level.max(axis=1, keepdims=True) + season
    means = np.exp(np.clip(log_means + sampler.log_uniform(0.01, 0.15, 0.45) * drift, -20, 5))
    amounts = means * np.exp(sampler.log_uniform(0.01, 0.3) * sampler.white_noise())
    rates = np.where(sampler.bernoulli(0.6), means, amounts) * sampler.log_uniform(10, 20_000)
    return np.where(sampler.bernoulli(0.55), sampler.rng.poisson(rates), amounts)


def generate_level_shifts(sampler: RandomSampler, config: FrequencyConfig, cutoff: int) -> Floats:
    """Return series with permanent level shifts, abrupt or gradual, and launch bursts."""
    magnitudes = sampler.log_uniform(0.2, 3) * np.exp(0.3 * sampler.white_noise())
    signs = np.where(sampler.white_noise() < 0.35, -1, 1)
    shifts = sampler.random_events(sampler.log_uniform(0.2, 1.6, 0.6) / sampler.length)
    rows = np.arange(sampler.count)
    shifts[rows, sampler.rng.integers(sampler.length, size=sampler.count)] = 1
    levels = np.cumsum(shifts * magnitudes * signs, axis=1, dtype=np.float32)
    gradual = compute_ewm(levels, config.horizon * sampler.log_uniform(0.05, 0.5))
    levels = np.where(sampler.bernoulli(0.25), gradual, levels)

    age = sampler.time / (config.horizon * sampler.log_uniform(0.1, 1.5))
    burst = np.where(sampler.bernoulli(0.5), age < 1, np.exp(-age)) * sampler.log_uniform(2, 80)
    is_launch = sampler.bernoulli(0.25)
    levels = np.where(is_launch, np.log1p(burst) + levels * sampler.bernoulli(0.2), levels)
    return _observe_level(sampler, config, levels)


def generate_life_cycle(sampler: RandomSampler, config: FrequencyConfig, cutoff: int) -> Floats:
    """Return product life cycles: a rise, a peak or plateau, and decay to zero or to a floor."""
    age = sampler.time / sampler.length
    peak, decay_rate = sampler.uniform(-0.2, 0.7), sampler.log_uniform(0.8, 14)
    rise_rate = decay_rate * sampler.log_uniform(0.8, 8)
    plateau = sampler.log_uniform(0.05, 0.5, 0.4)
    sharpness = sampler.log_uniform(1, 6)
    rise = np.logaddexp(0, rise_rate * (peak - age))
    decline = np.logaddexp(0, sharpness * decay_rate * (age - peak - plateau)) / sharpness
    levels = np.logaddexp(
        -np.minimum(rise, 7) - decline, np.log(sampler.log_uniform(0.005, 0.2, 0.25) + 1e-9)
    )
    return _observe_level(sampler, config, levels)


def generate_bounded(sampler: RandomSampler, config: FrequencyConfig, cutoff: int) -> Floats:
    """Return percentages and occupancies, which approach a ceiling or are clipped at it."""
    noise = np.full((sampler.count, 1), 0.05, np.float32)
    season = standardize_rows(seasonality.generate_seasonality(sampler, config, noise))
    fast_noise = sampler.ar1_process(
        sampler.log_uniform(0.5, config.horizon / 2), sampler.heavy_tailed_noise()
    )
    latent = season * sampler.log_uniform(0.3, 2.5, 0.85 if config.is_intraday else 0.4)
    latent += (
        sampler.log_uniform(0.05, 0.8) * fast_noise
        + sampler.log_uniform(0.02, 0.4) * sampler.white_noise()
    )
    slow_noise = sampler.interpolated_ar1_process(
        config.horizon * sampler.log_uniform(2, 30), config.horizon / 4
    )
    latent += sampler.log_uniform(0.1, 1, 0.6) * slow_noise + sampler.normal(0.8, 1.4)
    latent += sampler.log_uniform(1, 7, 0.35) * sampler.time / sampler.length
    fractions = np.where(sampler.bernoulli(0.55), expit(latent), np.clip(0.5 + latent / 5, 0, 1))
    fractions = np.where(sampler.bernoulli(0.2), 1 - fractions, fractions)
    return np.where(
        sampler.bernoulli(0.5), np.round(fractions * sampler.log_uniform(20, 2000)), fractions
    )


def generate_bursts(sampler: RandomSampler, config: FrequencyConfig, cutoff: int) -> Floats:
    """Return machine metrics: an idle level with bursts, or a few levels that alternate."""
    period = round(config.short_period)
    intensity = np.ones((sampler.count, sampler.length), np.float32)
    if period >= 4:
        profile = seasonality.generate_daily_profile(sampler, period).clip(-2, 2)
        intensity *= np.exp(
            sampler.log_uniform(0.3, 2, 0.6) * seasonality.repeat_profile(sampler, profile, period)
        )
    slow_noise = sampler.interpolated_ar1_process(
        config.horizon * sampler.log_uniform(1, 20), config.horizon / 4
    )
    intensity *= np.exp(sampler.log_uniform(0.3, 1.5, 0.5) * slow_noise)
    duration = sampler.log_uniform(0.7, config.horizon / 2)
    interval = duration * sampler.log_uniform(3, 150) / intensity
    is_busy = sampler.random_intervals(duration, np.maximum(interval, 1))

    idle_level = sampler.log_uniform(0.001, 0.6, 0.88)
    idle_level = idle_level * np.exp(
        sampler.log_uniform(0.01, 0.5) * sampler.heavy_tailed_noise().clip(-4, 8)
    )
    switches = sampler.sample_and_hold(
        sampler.white_noise(), sampler.log_uniform(0.01, 0.4) / config.horizon
    )
    idle_level *= np.exp(sampler.log_uniform(0.05, 1.2, 0.45) * np.round(switches))
    burst_loads = sampler.sample_and_hold(sampler.white_noise(), 1 / duration)
    loads = np.where(sampler.bernoulli(0.5), burst_loads, sampler.white_noise())
    capped = 1 - sampler.log_uniform(0.02, 0.9) * expit(1.7 * loads)
    busy_level = np.where(
        sampler.bernoulli(0.6), capped, np.exp(sampler.log_uniform(0.2, 1.2) * loads)
    )
    resolution = sampler.log_uniform(0.001, 0.05)
    values = np.where(is_busy > 0, np.maximum(busy_level, idle_level), idle_level)
    return np.where(sampler.bernoulli(0.25), np.round(values / resolution) * resolution, values)
