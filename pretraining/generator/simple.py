"""Synthetic series from simple processes, which teach the network not to add spurious patterns."""

import numpy as np

from pretraining.generator import seasonality
from pretraining.generator.frequencies import FrequencyConfig
from pretraining.generator.sampler import (
    RandomSampler,
    apply_ar1_filter,
)
from rnncast.data.ragged import Floats


def generate_fixed_seasonality(sampler: RandomSampler, config: FrequencyConfig) -> Floats:
    """Return a zero-mean seasonal component on the log scale, identical in all cycles."""
    period = config.short_period
    noise = config.noise * np.exp(sampler.normal(0, 0.9))
    profile = seasonality.generate_seasonality(
        sampler.with_length(round(period) + 1), config, noise
    )[:, :-1]
    return seasonality.repeat_profile(
        sampler, profile - profile.mean(axis=1, keepdims=True), period
    )


def generate_deterministic(sampler: RandomSampler, config: FrequencyConfig, cutoff: int) -> Floats:
    """Return low-noise linear, exponential, logistic, power-law or piecewise constant trends."""
    age, horizon = (sampler.time - cutoff) / config.history, config.horizon
    slopes = sampler.sample_and_hold(
        sampler.white_noise() + 0.5, sampler.log_uniform(0.05, 0.3, 0.3) / horizon
    )
    linear = np.cumsum(slopes, axis=1) * sampler.log_uniform(0.05, 1) / config.history
    linear += sampler.log_uniform(0.01, 1) - linear[
        :, max(cutoff - config.history, 0) : cutoff + 3 * horizon
    ].min(axis=1, keepdims=True)
    growth = np.exp(np.clip(age * sampler.random_sign(0.8) * sampler.log_uniform(0.2, 10), -25, 25))
    decay = np.exp(np.minimum(-(age + sampler.uniform(0, 1.5)) * sampler.log_uniform(2, 14), 20))
    power_law = np.maximum(age + sampler.uniform(1, 3), 0.02) ** sampler.log_uniform(0.3, 2.5)
    shapes = [linear, growth, 1 / (1 + decay), power_law, np.ones_like(linear)]
    trend = sampler.choose_rows(shapes, [27, 23, 13, 7, 30])
    trend *= np.exp(
        sampler.log_uniform(0.15, 2, 0.4)
        * sampler.sample_and_hold(sampler.white_noise(), sampler.log_uniform(0.05, 0.3) / horizon)
    )

    short_period = config.short_period
    seasonal = generate_fixed_seasonality(sampler, config) * sampler.log_uniform(0.7, 4, 0.7)
    for period in config.long_period, sampler.rng.uniform(4, 24):
        component = seasonality.repeat_profile(
            sampler, seasonality.generate_profile(sampler, 365, (1.7, 4)), period
        )
        seasonal += (
            sampler.log_uniform(
                0.05, 0.4, 0.35 if period > 24 else 0.25 if short_period == 1 else 0.04
            )
            * component
        )
    noise = (
        np.minimum(sampler.log_uniform(1e-3, 0.2, 0.88), sampler.uniform(0.03, 0.1))
        * sampler.white_noise()
    )
    return np.where(
        sampler.bernoulli(0.25), trend + seasonal + noise, trend * np.exp(seasonal + noise)
    )


def generate_stationary(sampler: RandomSampler, config: FrequencyConfig, cutoff: int) -> Floats:
    """Return white noise, Poisson counts, AR(1) and random walks with constant parameters."""
    season = np.exp(generate_fixed_seasonality(sampler, config) * sampler.bernoulli(0.3))
    shocks = np.where(sampler.bernoulli(0.7), sampler.white_noise(), sampler.heavy_tailed_noise())
    zeros = np.zeros((sampler.count, 1), np.float32)
    decay = sampler.choose_rows([zeros, 1 - sampler.log_uniform(0.01, 0.7), zeros + 1], [5, 3, 3.5])
    noise = apply_ar1_filter(shocks, decay)
    noise -= (decay == 1) * noise[:, [cutoff]]
    noise_std = np.sqrt(1 / (1 - decay**2 + 1 / config.history))
    relative_std = sampler.log_uniform(0.005, 0.4)
    amounts = season * (1 + relative_std * noise / noise_std)
    counts = sampler.rng.poisson(season * sampler.log_uniform(0.01, 500))
    signed = noise + noise_std * (sampler.normal() + season - 1)
    skewed = season * np.exp(np.clip(sampler.log_uniform(0.05, 1) * noise / noise_std, -20, 20))
    values = sampler.choose_rows([amounts, counts, signed, skewed], [4, 3.5, 1.5, 1])
    return np.where(
        (decay == 1) & sampler.bernoulli(0.35), signed, _add_demand_shocks(sampler, values, 0.45)
    )


def _add_demand_shocks(sampler: RandomSampler, values: Floats, probability: float) -> Floats:
    """Return `values` with random bulk orders, peaks or zeros, in a series with `probability`."""
    events = sampler.random_events(sampler.log_uniform(0.005, 0.35, probability))
    magnitudes = sampler.log_uniform(0.4, 60) * np.exp(
        sampler.log_uniform(0.05, 0.8, 0.6) * sampler.white_noise()
    )
    baseline = np.abs(values).mean(axis=1, keepdims=True)
    options = [
        values * (1 + events * magnitudes),
        values + baseline * events * magnitudes,
        values * (1 - events),
    ]
    return np.where(
        values.min(axis=1, keepdims=True) >= 0, sampler.choose_rows(options, [1, 1, 1]), values
    )


def generate_intermittent(sampler: RandomSampler, config: FrequencyConfig, cutoff: int) -> Floats:
    """Return intermittent and lumpy demand, with a rate that may drift or decline to zero."""
    horizon = config.horizon
    drift = sampler.log_uniform(0.1, 1, 0.7) * sampler.interpolated_ar1_process(
        horizon * sampler.log_uniform(0.5, 30), horizon / 4
    )
    age = np.maximum(sampler.time - cutoff + config.history * sampler.uniform(0.2, 1.5), 0)
    decline = sampler.log_uniform(0.2, 3, 0.5) * age / config.history
    season = generate_fixed_seasonality(sampler, config).clip(-2, 2) * sampler.log_uniform(
        0.5, 3, 0.5
    )
    rates = sampler.log_uniform(0.02, 5) * np.exp(drift - decline + season)
    gamma_shape = 1 / sampler.log_uniform(0.05, 2)
    rates = np.where(
        sampler.bernoulli(0.5),
        rates,
        rates * sampler.rng.gamma(gamma_shape + 0 * rates) / gamma_shape,
    )
    orders = sampler.rng.poisson(rates)
    order_sizes = np.exp(
        sampler.log_uniform(0.1, 1) * sampler.white_noise() / np.sqrt(np.maximum(orders, 1))
    )
    lumpy = np.ceil(orders * order_sizes * sampler.log_uniform(1, 30))
    return _add_demand_shocks(sampler, np.where(sampler.bernoulli(0.35), lumpy, orders), 0.1)


def generate_scheduled(sampler: RandomSampler, config: FrequencyConfig, cutoff: int) -> Floats:
    """Return periodic peaks, like deliveries or batch jobs, over a low or zero baseline."""
    short_period = round(config.short_period)
    divisor = sampler.rng.choice(
        [n for n in range(2, 2 * short_period + 3) if (2 * short_period) % n == 0]
    )
    period = np.where(sampler.bernoulli(0.5), divisor, np.round(sampler.log_uniform(2, 60)))
    is_peak = (sampler.time + sampler.uniform(0, period)) % period < np.round(
        sampler.log_uniform(0.6, 1.8)
    )
    peaks = (
        is_peak
        * sampler.log_uniform(0.3, 200)
        * np.exp(sampler.log_uniform(0.01, 0.4, 0.7) * sampler.white_noise())
    )
    baseline = np.exp(sampler.log_uniform(0.02, 0.5) * sampler.white_noise()) * sampler.bernoulli(
        0.6
    )
    level = sampler.log_uniform(0.02, 0.3, 0.4) * sampler.interpolated_ar1_process(
        config.horizon * sampler.log_uniform(1, 30), 4
    )
    return (baseline + peaks) * np.exp(level)
