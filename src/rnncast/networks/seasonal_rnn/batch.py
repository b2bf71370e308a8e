"""Standardizes series and packs them end to end on one token axis."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rnncast.data.ragged import Floats, Ints, Mask, Ragged

DAY_SECONDS = 86_400
MONTH_DAYS = 365.25 / 12
WAVE_COUNT = 3
UNKNOWN_LOG_STEP_DAYS = 8.0
MAX_LOG_VALUE = 40.0  # of a standardized value; its exponential must be finite in 32 bits


class SeriesMetadata(NamedTuple):
    """What the network is told about each series. Every array is [series, ...]."""

    short_period: Any  # in whole steps; 1 without a season
    long_period: Any  # a multiple of `short_period`
    log_step_days: Any
    wave_frequencies: Any  # [series, WAVE_COUNT], in cycles per step; 0 disables a wave
    is_log: Any
    is_signed: Any  # the series may be negative even if no observation is
    zero_level: Any  # the standardized value of zero


class Batch(NamedTuple):
    """`values` is [token], with NaN in gaps. A last series of NaN fills the unused tokens."""

    values: Any
    offsets: Any  # [series]: the first token of each series
    lengths: Any
    metadata: SeriesMetadata


def round_periods(short_period: float, long_period: float) -> tuple[int, int]:
    """Return whole periods, the long one a multiple of the short one: 364 days, not 365.25."""
    short = max(round(short_period), 1)
    return short, short * max(round(long_period / short), 1)


def get_wave_frequencies(short_period: int, step_seconds: float | None) -> Floats:
    """Return the frequencies of monthly trading-day effects, or of the month in daily data."""
    step_days = (step_seconds or 0) / DAY_SECONDS
    if short_period == 12 and (not step_days or 28 <= step_days <= 31):
        return (MONTH_DAYS / 7 + np.array([0, 1, -1]) / 12) % 1
    if step_days == 1 and short_period in (5, 6, 7):
        return np.arange(1, WAVE_COUNT + 1) / MONTH_DAYS * 7 / short_period
    return np.zeros(WAVE_COUNT)


@dataclass(frozen=True, eq=False)
class StandardizedSeries:
    """Series as the network reads them: (y - center) / scale, or log((y + shift) / scale)."""

    values: Floats  # float32, end to end
    ragged: Ragged
    metadata: SeriesMetadata
    center: Floats  # [series]; minus the shift where `metadata.is_log`
    scale: Floats

    @staticmethod
    def from_values(
        values: Floats,
        lengths: Ints,
        log_shift: Floats,
        periods: Ints,
        step_seconds: float | None,
        is_signed: Mask,
        scale_lengths: Ints | None = None,
    ) -> "StandardizedSeries":
        """Standardize series that each start with an observation.

        `log_shift` [series] is NaN for a series that is read on the linear scale. `periods` is
        [series, 2]: the short and the long period. Only the first `scale_lengths` values of
        each series, or all, determine its scale.
        """
        ragged, is_log = Ragged(lengths), ~np.isnan(log_shift)
        first = values[ragged.offsets]
        early = values if scale_lengths is None else ragged.mask_after(values, scale_lengths)
        deviation = ragged.mean(np.abs(early - ragged.repeat_per_series(first)))
        linear_scale = np.where(deviation > 0, deviation, np.abs(first) + (first == 0))
        center = np.where(is_log, -log_shift, first)
        scale = np.where(is_log, first + log_shift, linear_scale)
        standardized = _standardize(values, *map(ragged.repeat_per_series, (center, scale, is_log)))
        short_periods, period_indices = np.unique(periods[:, 0], return_inverse=True)
        frequencies = [get_wave_frequencies(period, step_seconds) for period in short_periods]
        log_step = np.log(step_seconds / DAY_SECONDS) if step_seconds else UNKNOWN_LOG_STEP_DAYS
        metadata = SeriesMetadata(
            periods[:, 0].astype(np.int32),
            periods[:, 1].astype(np.int32),
            np.full(len(lengths), log_step, np.float32),
            np.array(frequencies, np.float32)[period_indices],
            is_log,
            is_signed,
            _standardize(np.zeros(len(lengths)), center, scale, is_log),
        )
        return StandardizedSeries(standardized, ragged, metadata, center, scale)

    def restore_values(self, standardized: Floats, series: Ints) -> Floats:
        """Return `standardized` [row, column] in the unit of each row's `series`."""
        values, is_log = standardized.astype(float), self.metadata.is_log[series, None]
        np.exp(np.minimum(values, MAX_LOG_VALUE), out=values, where=is_log)
        values = self.center[series, None] + self.scale[series, None] * values
        values[standardized == self.metadata.zero_level[series, None]] = 0
        return values

    def pack_batch(self, series: Ints, token_count: int, series_count: int) -> Batch:
        """Pack `series`, which must be fewer than `series_count` and fit in `token_count`."""
        selected = Ragged(self.ragged.lengths[series])
        used_count = int(selected.lengths.sum())
        values = np.full(token_count, np.nan, np.float32)
        values[:used_count] = self.values[
            selected.repeat_per_series(self.ragged.offsets[series]) + selected.step_indices
        ]
        lengths = np.zeros(series_count, np.int32)
        lengths[: len(series) + 1] = *selected.lengths, token_count - used_count
        rows = np.resize(series, series_count)
        metadata = SeriesMetadata(*(column[rows] for column in self.metadata))
        return Batch(values, np.cumsum(lengths, dtype=np.int32) - lengths, lengths, metadata)


def _standardize(values: Floats, center: Floats, scale: Floats, is_log: Mask) -> Floats:
    scaled = (values - center) / scale
    floor, ceiling = np.exp(-MAX_LOG_VALUE), np.exp(MAX_LOG_VALUE)
    return np.log(scaled.clip(floor, ceiling), out=scaled, where=is_log).astype(np.float32)


def split_into_batches(lengths: Ints, token_count: int, series_count: int) -> list[Ints]:
    """Return consecutive runs of series indices that each fit in one `Batch`."""
    ends, runs, first = np.cumsum(lengths), list[Ints](), 0
    while first < len(lengths):
        stop = int(np.searchsorted(ends, ends[first] - lengths[first] + token_count, "right"))
        runs.append(np.arange(first, first := min(stop, first + series_count - 1)))
    return runs
