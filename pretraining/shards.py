"""Generated series, standardized and packed into rows of equal size. A seed determines a shard."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pretraining.generator.families import generate_series
from pretraining.generator.frequencies import DAY_SECONDS, FrequencyConfig, sample_frequency
from pretraining.generator.sampler import RandomSampler
from rnncast.data.ragged import Floats, Mask, Ragged
from rnncast.networks.seasonal_rnn.batch import (
    Batch,
    SeriesMetadata,
    StandardizedSeries,
    round_periods,
)

TOKENS_PER_ROW, SERIES_PER_ROW, ROWS_PER_SHARD = 2**14, 256, 32
TOKENS_PER_GROUP = 32_000  # of one frequency and length
MAX_LENGTH, MAX_HOURLY_LENGTH = 8000, 4096
MAX_LINEAR_GROWTH = 3e3  # beyond it, 32 bits cannot hold a series' early values on the linear scale


class Row(NamedTuple):
    batch: Batch
    horizons: Any  # [series]: a typical one
    query_weights: Any  # [series]: how often each is sampled


class Group(NamedTuple):
    series: StandardizedSeries
    horizons: Floats
    query_weights: Floats


def generate_shard(seed: Sequence[int]) -> list[Row]:
    rng, groups = np.random.default_rng(seed), list[Group]()
    with np.errstate(all="ignore"):
        while sum(len(group.series.values) for group in groups) < TOKENS_PER_ROW * ROWS_PER_SHARD:
            groups += _generate_group(rng)
    series = _concatenate_series([group.series for group in groups])
    horizons = np.concatenate([group.horizons for group in groups])
    query_weights = np.concatenate([group.query_weights for group in groups])

    # Longest first, each into the emptiest row.
    lengths, members = series.ragged.lengths, [list[int]() for _ in range(ROWS_PER_SHARD)]
    free = np.full(ROWS_PER_SHARD, TOKENS_PER_ROW)
    for index in np.argsort(-lengths, kind="stable"):
        row = free.argmax()
        if lengths[index] <= free[row] and len(members[row]) < SERIES_PER_ROW - 1:
            members[row].append(index)
            free[row] -= lengths[index]
    rows = []
    for indices in map(np.array, members):
        padding = 0, SERIES_PER_ROW - len(indices)
        batch = series.pack_batch(indices, TOKENS_PER_ROW, SERIES_PER_ROW)
        rows.append(
            Row(batch, *(np.pad(column[indices], padding) for column in (horizons, query_weights)))
        )
    return rows


def _generate_group(rng: np.random.Generator) -> list[Group]:
    """Return series of one frequency, as one group, or no group if none is usable."""
    config = sample_frequency(rng)
    length = config.history * np.exp(rng.normal(0.15, 0.55)) * (5 if rng.random() < 0.02 else 1)
    max_length = MAX_HOURLY_LENGTH if config.step_seconds == 3600 else MAX_LENGTH
    length = int(np.clip(length + config.horizon, 4 * config.horizon, max_length))
    sampler = RandomSampler(rng, TOKENS_PER_GROUP // length, length)
    values = generate_series(sampler, config)
    starts = sampler.uniform(0, length - 3 * config.horizon) * sampler.bernoulli(0.3)
    values[sampler.time < starts] = np.nan

    is_observed = ~np.isnan(values)
    counts, low, high = (
        is_observed.sum(axis=1),
        np.fmin.reduce(values, 1),
        np.fmax.reduce(values, 1),
    )
    is_early = is_observed & (np.cumsum(is_observed, axis=1) <= counts[:, None] // 4 + 2)
    early_size = np.where(is_early, np.abs(values), 0).max(axis=1)
    is_explosive = (early_size > 0) & (np.maximum(high, -low) > MAX_LINEAR_GROWTH * early_size)
    log_shifts = _sample_log_shifts(sampler, values, is_explosive)
    # A constant series teaches little.
    is_usable = (
        (counts >= 8) & np.isfinite(high - low) & ((high > low) | sampler.bernoulli(0.2)[:, 0])
    )
    is_usable &= ~(is_explosive & np.isnan(log_shifts))
    if not is_usable.any():
        return []

    has_started = np.logical_or.accumulate(is_observed, axis=1) & is_usable[:, None]
    lengths = has_started.sum(axis=1)[is_usable]
    is_signed = np.isnan(log_shifts) & (rng.random(sampler.count) < np.where(low < 0, 0.3, 0.05))
    periods = np.tile(round_periods(config.short_period, config.long_period), (len(lengths), 1))
    series = StandardizedSeries.from_values(
        values[has_started],
        lengths,
        log_shifts[is_usable],
        periods,
        _sample_step_seconds(rng, config),
        is_signed[is_usable],
    )
    query_weights = np.sqrt(lengths * length) * config.query_weight / config.token_weight
    horizons = np.full(len(lengths), config.horizon, np.float32)
    return [Group(series, horizons, query_weights.astype(np.float32))]


def _sample_log_shifts(sampler: RandomSampler, values: Floats, is_explosive: Mask) -> Floats:
    """Return each series' shift before its logarithm, or NaN for the linear scale.

    The network can infer the shift, so it is a random multiple of the first positive values, which
    says nothing of the later ones.
    """
    is_positive = values > 0
    is_first = is_positive & (np.cumsum(is_positive, axis=1) <= 6)
    size = np.where(is_first, values, 0).sum(axis=1) / is_first.sum(axis=1)
    is_first_half = (
        np.cumsum(~np.isnan(values), axis=1) <= (~np.isnan(values)).sum(axis=1)[:, None] / 2
    )
    has_zeros = ((values == 0) & is_first_half).any(axis=1, keepdims=True)
    small = sampler.choose_rows(
        [
            sampler.log_uniform(1e-5, 0.003),
            sampler.log_uniform(0.003, 0.3),
            sampler.log_uniform(0.3, 3),
        ],
        [2, 7, 1],
    )
    factors = np.where(has_zeros, sampler.log_uniform(0.02, 5), small)[:, 0]
    is_log = ~(values < 0).any(axis=1) & (is_explosive | sampler.bernoulli(0.68)[:, 0])
    return np.where(is_log & (size > 1e-25), size * factors, np.nan)


def _sample_step_seconds(rng: np.random.Generator, config: FrequencyConfig) -> float | None:
    """Return the step that the network is told. Whole numbers as times give none."""
    if config.step_seconds is None and config.short_period > 1 and rng.random() < 0.5:
        return float(rng.choice([60, 900, 3600, 3600, DAY_SECONDS, 7 * DAY_SECONDS]))
    return config.step_seconds if rng.random() > 0.07 else None


def _concatenate_series(parts: Sequence[StandardizedSeries]) -> StandardizedSeries:
    return StandardizedSeries(
        np.concatenate([part.values for part in parts]),
        Ragged(np.concatenate([part.ragged.lengths for part in parts])),
        SeriesMetadata(*map(np.concatenate, zip(*(part.metadata for part in parts)))),
        np.concatenate([part.center for part in parts]),
        np.concatenate([part.scale for part in parts]),
    )
