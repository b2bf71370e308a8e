"""Seasonal ARMA processes with random roots, passed through a random link function."""

import numpy as np
import scipy.fft

from pretraining.generator import seasonality
from pretraining.generator.frequencies import FrequencyConfig
from pretraining.generator.sampler import RandomSampler, standardize_rows
from rnncast.data.ragged import Floats


def _generate_sarma(sampler: RandomSampler, config: FrequencyConfig) -> Floats:
    """Return standardized processes with heavy-tailed, clustered innovations."""
    padded = sampler.with_length(scipy.fft.next_fast_len(int(1.3 * sampler.length) + 8, True))
    angles = (2 * np.pi * np.arange(padded.length // 2 + 1) / padded.length).astype(np.float32)
    lag, horizon = np.exp(-1j * angles).astype(np.complex64), config.horizon
    transfer = 1 - sampler.uniform(-0.6, 0.95) * sampler.bernoulli(0.5) * lag
    transfer /= 1 - (1 - sampler.log_uniform(0.1 / horizon, 1)) * lag
    transfer /= 1 - sampler.uniform(-0.3, 0.92) * sampler.bernoulli(0.5) * lag
    radius = (1 - sampler.log_uniform(0.02, 0.5)) * sampler.bernoulli(0.25)
    transfer /= 1 - 2 * radius * np.cos(sampler.log_uniform(0.05, 2.5)) * lag + radius**2 * lag**2
    for period, probability in (config.short_period, 0.7), (config.long_period, 0.4):
        if 1 < period < 0.5 * sampler.length:
            root = (1 - sampler.log_uniform(0.02, 0.8)) * sampler.bernoulli(probability)
            seasonal_lag = root * np.exp(-1j * angles * round(period)).astype(np.complex64)
            transfer *= (1 - sampler.uniform(0, 0.97) ** 0.6 * seasonal_lag) / (1 - seasonal_lag)
    log_volatility = padded.interpolated_ar1_process(
        horizon * sampler.log_uniform(0.1, 8), horizon / 8
    )
    innovations = padded.heavy_tailed_noise() * np.exp(
        sampler.log_uniform(0.1, 0.7, 0.6) * log_volatility
    )
    values = scipy.fft.irfft(scipy.fft.rfft(innovations) * transfer, padded.length)
    return standardize_rows(values[:, -sampler.length :])


def generate_linear_process(sampler: RandomSampler, config: FrequencyConfig, cutoff: int) -> Floats:
    """Return ARMA noise that adds to and scales a seasonal profile."""
    period, horizon = config.short_period, config.horizon
    values = _generate_sarma(sampler, config)
    values += sampler.log_uniform(0.03, 1, 0.6) * _generate_sarma(sampler, config)
    values += sampler.log_uniform(0.01, 0.6, 0.6) * sampler.heavy_tailed_noise()
    if period > 1:
        noise = np.full((sampler.count, 1), 0.05, np.float32)
        profile = standardize_rows(seasonality.generate_seasonality(sampler, config, noise))
        drift = sampler.interpolated_ar1_process(period * sampler.log_uniform(0.4, 8), period / 4)
        strength = sampler.log_uniform(0.3, 10, 0.8) * np.exp(
            sampler.log_uniform(0.05, 0.5, 0.6) * drift
        )
        values *= np.exp(sampler.normal(0.1, 0.25) * sampler.bernoulli(0.5) * profile.clip(-2, 2))
        values += strength * (profile + sampler.uniform(0, 1.5) * sampler.bernoulli(0.5))
    level = sampler.interpolated_ar1_process(horizon * sampler.log_uniform(3, 60), horizon / 2)
    shifts = sampler.sample_and_hold(
        sampler.white_noise(), sampler.log_uniform(0.01, 0.3) / horizon
    )
    values += sampler.log_uniform(0.3, 4, 0.4) * level + sampler.log_uniform(0.5, 5, 0.2) * shifts

    values, curvature = standardize_rows(values), sampler.log_uniform(0.03, 1.3)
    links = [
        values + sampler.log_uniform(2.5, 40),
        np.exp(np.clip(curvature * values, -12, 12)),
        values + sampler.normal(),
        np.maximum(values + sampler.uniform(-0.7, 1.5), 0),
        1 + np.tanh(1.5 * curvature * values + sampler.normal(0, 0.6)),
    ]
    values = sampler.choose_rows(links, [30, 45, 8, 7, 10]).astype(float)
    is_count = sampler.bernoulli(0.2)[:, 0] & (values.min(axis=1) >= 0)
    rates = values / (values.mean(axis=1, keepdims=True) + 1e-9) * sampler.log_uniform(0.5, 2000)
    values[is_count] = sampler.rng.poisson(np.minimum(rates[is_count], 1e9))
    return values
