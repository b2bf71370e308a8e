"""Structural series: level + seasonality + anomalies on the log scale, then a link function."""

import numpy as np

from pretraining.generator import levels, seasonality
from pretraining.generator.frequencies import DAY_SECONDS, YEAR_SECONDS, FrequencyConfig
from pretraining.generator.sampler import RandomSampler
from rnncast.data.ragged import Floats


def generate_structural(sampler: RandomSampler, config: FrequencyConfig, cutoff: int) -> Floats:
    noise = np.minimum(config.noise * np.exp(sampler.normal(0, 0.9)), sampler.uniform(0.5, 0.9))
    step_seconds = config.step_seconds or YEAR_SECONDS * sampler.rng.integers(2)
    is_coarse = step_seconds > 20 * DAY_SECONDS
    log_values = (levels.generate_economic_level if is_coarse else levels.generate_activity_level)(
        sampler, config, noise
    )
    log_values += seasonality.generate_seasonality(
        sampler, config, noise
    ) + levels.generate_anomalies(sampler, config, noise)

    # Prices and indices are pure random walks.
    walks = levels.generate_random_walk(sampler, noise / (1.5 if is_coarse else 8), config.horizon)
    log_values = np.where(
        sampler.bernoulli(0.3 if config.short_period == 5 else 0.06), walks, log_values
    )
    history_window = slice(max(cutoff - config.history, 0), cutoff)
    log_values = np.clip(
        log_values - log_values[:, history_window].mean(axis=1, keepdims=True), -25, 25
    )
    return _apply_link(sampler, log_values, noise, history_window)


def _apply_link(
    sampler: RandomSampler, log_values: Floats, noise: Floats, history_window: slice
) -> Floats:
    """Return observations from `log_values` by an inverse Box-Cox link, mostly near exponential.

    Some series are instead signed, clipped, held, quantised or overdispersed counts.
    `history_window` selects the steps whose statistics set the parameters.
    """
    power = np.where(sampler.bernoulli(0.6), 0.02, np.minimum(sampler.uniform(0.2, 1.6), 1))
    minima = log_values[:, history_window].min(axis=1, keepdims=True)
    power = np.minimum(power, 0.02 + 0.6 / np.abs(minima - 1e-6) + sampler.bernoulli(0.25))
    values = np.maximum(1 + power * log_values, 0) ** (1 / power)
    std = log_values[:, history_window].std(axis=1, keepdims=True)
    values = np.where(sampler.bernoulli(0.07), log_values + std * sampler.normal(0.5), values)
    values = np.where(
        sampler.bernoulli(0.02), np.minimum(values, 1 + std * sampler.uniform(0, 1)), values
    )
    values = np.where(
        sampler.bernoulli(0.03), np.maximum(values - sampler.uniform(0.3, 1.1), 0), values
    )
    values = np.where(
        sampler.bernoulli(0.02),
        sampler.sample_and_hold(values, sampler.log_uniform(0.02, 0.5)),
        values,
    )
    resolution = noise * sampler.log_uniform(0.3, 5)
    values = np.where(sampler.bernoulli(0.04), np.round(values / resolution) * resolution, values)

    is_count = (sampler.bernoulli(0.17) & (values.min(axis=1, keepdims=True) >= 0))[:, 0]
    rates = np.minimum(values * sampler.log_uniform(0.5, 200), 1e9)[is_count]
    gamma_shape = 1 / sampler.log_uniform(0.02, 1.2)[is_count]
    rates = rates * sampler.rng.gamma(gamma_shape + rates**0.5, 1 / (gamma_shape + rates**0.5))
    values[is_count] = sampler.rng.poisson(rates)
    return values
