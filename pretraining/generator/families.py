"""The mixture of synthetic series families. Its weights were chosen on public data sets."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pretraining.generator import regimes, simple, weather
from pretraining.generator.defects import add_gaps, add_outliers
from pretraining.generator.frequencies import DAY_SECONDS, FrequencyConfig
from pretraining.generator.linear import generate_linear_process
from pretraining.generator.sampler import RandomSampler
from pretraining.generator.structural import generate_structural
from rnncast.data.ragged import Floats

MIXTURE_PROBABILITY = 0.1


class Family(NamedTuple):
    # (sampler, config, index of the typical forecast origin) -> values [series, time]
    generate: Callable[[RandomSampler, FrequencyConfig, int], Floats]
    weight: float
    # Multiplies the probability of closures. It is low for simple processes, or the network could
    # never forecast them with confidence.
    closure_factor: float


def get_families(config: FrequencyConfig) -> list[Family]:
    is_intraday = config.is_intraday
    is_daily = config.step_seconds == DAY_SECONDS and config.short_period == 7
    return [
        Family(generate_structural, 72, 1),
        Family(generate_linear_process, 8 if config.is_coarse else 50 if is_intraday else 22, 0.1),
        Family(weather.generate_weather_driven, 75 * is_intraday, 0.2),
        Family(weather.generate_daily_weather_driven, 10 * is_daily, 0.2),
        Family(simple.generate_scheduled, 2, 0.3),
        Family(simple.generate_intermittent, 4 if is_intraday else 10, 1),
        Family(simple.generate_deterministic, 8, 0.5),
        Family(simple.generate_stationary, 12 if is_intraday else 17, 0.15),
        Family(regimes.generate_level_shifts, 4 if is_intraday else 7, 0.15),
        Family(regimes.generate_life_cycle, 1 if is_intraday else 4, 0.15),
        Family(regimes.generate_bounded, 10 if is_intraday else 4, 0.15),
        Family(regimes.generate_bursts, 13 if is_intraday else 1, 0.15),
    ]


def generate_series(sampler: RandomSampler, config: FrequencyConfig) -> Floats:
    """Return `sampler.count` series [series, time] of frequency `config`, with NaN in gaps."""
    families, cutoff = get_families(config), sampler.length - config.horizon
    # A generator call costs about the same for any series count, so a group uses at most 3
    # families.
    weights = np.array([family.weight for family in families])
    candidates = sampler.rng.choice(len(families), 3, p=weights / weights.sum())
    family_indices = sampler.rng.choice(candidates, sampler.count)
    values = sampler.generate_by_family(
        family_indices, lambda index, _, subset: families[index].generate(subset, config, cutoff)
    )
    if sampler.rng.random() < MIXTURE_PROBABILITY:
        values = _mix_series(sampler, config, values)
    closure_factors = np.array([family.closure_factor for family in families])[family_indices, None]
    return add_outliers(sampler, add_gaps(sampler, config, values, closure_factors))


def _mix_series(sampler: RandomSampler, config: FrequencyConfig, values: Floats) -> Floats:
    """Return weighted sums of neighboring rows, and regime switches between them."""
    values = values / (np.abs(values).mean(axis=1, keepdims=True) + 1e-12)
    first_neighbor, second_neighbor = np.roll(values, 1, 0), np.roll(values, 2, 0)
    weighted_sum = (
        values
        + sampler.log_uniform(0.05, 1.5) * first_neighbor
        + sampler.log_uniform(0.05, 1, 0.4) * second_neighbor
    )
    states = sampler.sample_and_hold(
        sampler.white_noise(), sampler.log_uniform(0.02, 0.6) / config.horizon
    )
    excess = sampler.log_uniform(0.2, 2) * (first_neighbor - values * sampler.uniform(0, 1)).clip(0)
    switched = values + excess * (states > sampler.uniform(0, 1))
    return np.where(sampler.bernoulli(0.75), weighted_sum, switched)
