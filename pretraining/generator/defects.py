"""Structural zeros, missing values and outliers for synthetic series."""

import numpy as np

from pretraining.generator import seasonality
from pretraining.generator.frequencies import FrequencyConfig
from pretraining.generator.sampler import RandomSampler
from rnncast.data.ragged import Floats


def add_gaps(
    sampler: RandomSampler, config: FrequencyConfig, values: Floats, closure_factors: Floats
) -> Floats:
    """Return `values` [series, time] with runs of zeros and of NaN.

    Zeros simulate periodic closures, stockouts, launches and discontinuations. `closure_factors`
    [series, 1] multiplies their probability.
    """
    horizon, period, time = config.horizon, round(config.short_period), sampler.time
    phases = (np.arange(period) - sampler.uniform(0, period)) % period < np.maximum(
        period * sampler.log_uniform(0.05, 0.6), 1
    )
    is_closed = seasonality.repeat_profile(
        sampler, phases & sampler.bernoulli(0.05 if period > 2 else 0), period
    )
    is_closed &= (time > sampler.uniform(0, sampler.length)) ^ sampler.bernoulli(
        0.2
    ) | sampler.bernoulli(0.5)
    is_intermittent = (values == 0).mean(axis=1, keepdims=True) > 0.05
    duration = horizon * np.where(
        is_intermittent, sampler.log_uniform(0.05, 3), sampler.log_uniform(0.02, 0.3)
    )
    in_outage = sampler.random_intervals(duration, horizon * sampler.log_uniform(2, 25)) > 0
    is_closed |= in_outage & sampler.bernoulli(np.where(is_intermittent, 0.35, 0.04))
    is_discontinued = time > sampler.uniform(0.6, 1) * sampler.length
    is_closed |= is_discontinued & sampler.bernoulli(np.where(is_intermittent, 0.04, 0.03))
    is_closed |= (time < sampler.uniform(0, sampler.length)) & sampler.bernoulli(
        np.where(is_intermittent, 0.1, 0.015)
    )
    is_closed &= sampler.bernoulli(closure_factors)
    is_missing = (sampler.random_events(sampler.log_uniform(0.005, 0.3, 0.1)) > 0) | (
        in_outage[::-1] & sampler.bernoulli(0.07)
    )
    is_missing |= sampler.random_events(sampler.log_uniform(0.3, 0.85, 0.02)) > 0
    is_missing |= seasonality.repeat_profile(
        sampler, phases[::-1] & sampler.bernoulli(0.015 * (period > 2)), period
    )
    return np.where(is_missing, np.nan, np.where(is_closed, 0, values)).astype(float)


def add_outliers(sampler: RandomSampler, values: Floats) -> Floats:
    """Multiply a few of `values` [series, time] by a data-entry error, in place; return them."""
    is_outlier = sampler.random_events(sampler.log_uniform(0.3, 2.5, 0.14) / sampler.length) > 0
    factors = [0, 0.3, 0.6, 3, 10, 100, 1000]
    probabilities = [0.3, 0.17, 0.17, 0.12, 0.12, 0.08, 0.04]
    values[is_outlier] *= sampler.rng.choice(factors, is_outlier.sum(), p=probabilities)
    return values
