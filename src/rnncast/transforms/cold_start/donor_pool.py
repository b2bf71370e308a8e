"""The donor pool: a bounded set of long series whose history extends that of cold-start series."""

import zlib
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from rnncast.base.predictor import StoredArray
from rnncast.data.frozen_model import FrozenModel
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints, Mask
from rnncast.networks.candidate.time_scales import TimeScales
from rnncast.transforms.cold_start.launches import compute_cycle_length, find_launch_indices
from rnncast.transforms.cold_start.static_features import (
    StaticFeatures,
    extract_static_features,
    select_informative_features,
)
from rnncast.transforms.outliers import mask_outliers

MIN_DONOR_COUNT, MAX_DONOR_COUNT = 8, 400
MAX_POOL_BYTES = 4_000_000  # of all donors' values and covariates
STORED_CYCLE_COUNT, MIN_STORED_LENGTH = 4, 96
# A series needs no donor after two cycles, but no earlier than after this many steps.
MIN_SEASONAL_HISTORY_LENGTH, MIN_NONSEASONAL_HISTORY_LENGTH = 36, 16
MIN_DONOR_LENGTH_RATIO = 1.25  # lower bound on donor history length / target history length
MAX_CANDIDATE_COUNT = 20_000  # series whose static features are extracted


def compute_min_history_length(panel: Panel) -> int:
    """Return the age in steps from which a series of `panel` needs no donor."""
    if (cycle_length := compute_cycle_length(panel)) > 1:
        return max(2 * cycle_length, MIN_SEASONAL_HISTORY_LENGTH)
    return MIN_NONSEASONAL_HISTORY_LENGTH


class Lifespans(NamedTuple):
    """Arrays are [series], in steps."""

    lengths: Ints  # from the first point to the last observation
    ages: Ints  # from the launch to the last observation; 0 for a new series

    @staticmethod
    def from_panel(panel: Panel) -> "Lifespans":
        lengths = _compute_observed_lengths(panel)
        return Lifespans(lengths, (lengths - find_launch_indices(panel, panel.lengths)).clip(0))


def find_mature_series(panel: Panel) -> Mask:
    """Mark the series that need no donor, or are about as long as any in `panel`."""
    ages = Lifespans.from_panel(panel).ages
    return ages >= min(compute_min_history_length(panel), ages.max() / MIN_DONOR_LENGTH_RATIO)


def select_donor_indices(panel: Panel, lifespans: Lifespans) -> Ints:
    """Select long, active series with diverse static features. Reads no values of `panel`."""
    mature_age = compute_min_history_length(panel)
    ends, ages = panel.starts + lifespans.lengths, np.minimum(lifespans.ages, mature_age)
    is_active = ends >= np.median(ends) - mature_age // 8
    candidates = np.flatnonzero(is_active & (2 * ages >= ages[is_active].max()))
    stored_length = min(_compute_stored_length(panel), lifespans.lengths[candidates].max())
    dtypes = map(_get_storage_dtype, [*panel.known.dtypes, *panel.past.dtypes])
    series_bytes = stored_length * (8 + sum(np.dtype(dtype).itemsize for dtype in dtypes))
    max_count = int(np.clip(MAX_POOL_BYTES // series_bytes, MIN_DONOR_COUNT, MAX_DONOR_COUNT))
    if len(candidates) <= max_count:
        return candidates
    targets = np.flatnonzero(ages < ages[candidates].max() / 2)
    return np.sort(_sample_stratified(panel, candidates, targets, max_count))


class DonorPool(FrozenModel):
    """Arrays are [donor, step], right-aligned at the last observation, with NaN for gaps."""

    labels: tuple[str, ...]
    static_features: StaticFeatures
    ends: StoredArray  # [donor]: the calendar position after the last observation
    values: StoredArray
    covariates: dict[str, StoredArray]  # a categorical one holds indices into `categories`
    categories: dict[str, tuple[str, ...]]
    cycle_length: int
    season: int

    @staticmethod
    def select_from_panel(panel: Panel) -> "DonorPool":
        indices = select_donor_indices(panel, Lifespans.from_panel(panel))
        return DonorPool.from_panel(panel.take(indices, future_length=0))

    @staticmethod
    def from_panel(panel: Panel) -> "DonorPool":
        """Return a pool of all series of `panel`, without outliers and pre-launch padding."""
        panel = mask_outliers(panel, panel.lengths)[0]
        lengths = _compute_observed_lengths(panel)
        launch_indices = find_launch_indices(panel, panel.lengths)
        panel = panel.take(np.arange(len(panel)), lengths, future_length=0)
        steps = lengths[:, None] + np.arange(-min(_compute_stored_length(panel), lengths.max()), 0)
        is_launched = steps >= launch_indices[:, None]
        points = np.where(is_launched, panel.ragged.offsets[:, None] + steps, 0)
        covariates, categories = {}, {}
        for name, column in (dict(panel.known.items()) | dict(panel.past.items())).items():
            if isinstance(column.dtype, pd.CategoricalDtype):
                categories[name] = tuple(column.cat.categories)
                column = column.cat.codes.astype(float).where(column.notna())
            numbers = column.to_numpy(_get_storage_dtype(column.dtype))
            covariates[name] = np.where(is_launched, numbers[points], np.nan)
        return DonorPool(
            labels=tuple(panel.format_labels()),
            static_features=select_informative_features(extract_static_features(panel)),
            ends=panel.ends,
            values=np.where(is_launched, panel.values[points], np.nan),
            covariates=covariates,
            categories=categories,
            cycle_length=compute_cycle_length(panel),
            season=panel.season,
        )

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def starts(self) -> Ints:
        """[donor]: the calendar position of the first stored observation."""
        return self.ends - self.values.shape[1] + np.isnan(self.values).argmin(axis=1)

    def take_at_positions(self, array: Floats, positions: Ints, rows: Ints | None = None) -> Floats:
        """Return `array` at calendar `positions`: [donor, position], or paired with `rows`."""
        rows = np.arange(len(self))[:, None] if rows is None else rows
        steps = positions - self.ends[rows] + array.shape[1]
        in_range = (steps >= 0) & (steps < array.shape[1])
        return np.where(in_range, array[rows, np.where(in_range, steps, 0)], np.float64("nan"))

    def take_with_seasonal_fill(self, array: Floats, positions: Ints) -> Floats:
        """Return `take_at_positions`, extended past `ends` by the seasonal naive forecast.

        Stored donors may be used long after their last observation.
        """
        spans, cycle_length = self.ends - self.starts, self.cycle_length
        lags = np.where(spans >= cycle_length, cycle_length, np.minimum(self.season, spans))
        lags = np.where(lags > 1, lags, np.minimum(spans, 4))[:, None]
        lag_counts = np.maximum((positions - self.ends[:, None]) // lags + 1, 0)
        return self.take_at_positions(array, positions - lag_counts * lags)

    def take_covariate(self, name: str, positions: Ints) -> Floats:
        return self.take_with_seasonal_fill(self.covariates[name], positions)


def _get_storage_dtype(column_dtype: object) -> type:
    """Return float16 for event flags, of which there may be hundreds, and otherwise float64."""
    return np.float16 if column_dtype == np.int8 else np.float64


def _compute_stored_length(panel: Panel) -> int:
    return max(
        STORED_CYCLE_COUNT * compute_cycle_length(panel),
        min(TimeScales.from_panel(panel).context_length, MIN_STORED_LENGTH),
    )


def _compute_observed_lengths(panel: Panel) -> Ints:
    """Return the length of every series up to its last observation, and at least 1."""
    return np.maximum(panel.ragged.find_mask_bounds(~np.isnan(panel.values))[1], 1)


def _sample_stratified(panel: Panel, candidates: Ints, targets: Ints, count: int) -> Ints:
    """Select `count` of `candidates`, round-robin over the values of every static feature.

    Values that occur in `targets` are sampled four times as often. A hash of the id breaks ties.
    """
    hashes = [zlib.crc32(label.encode()) for label in panel.format_labels(candidates)]
    candidates = candidates[np.argsort(hashes, kind="stable")[:MAX_CANDIDATE_COUNT]]
    series = np.r_[candidates, targets[:MAX_CANDIDATE_COUNT]]
    ranks = np.full(len(candidates), np.inf)
    for feature in extract_static_features(panel.take(series, np.ones_like(series), 0)).values():
        strata = pd.Series(feature[: len(candidates)])
        in_targets = strata.isin(feature[len(candidates) :]) & (strata != "")
        feature_ranks = (strata.groupby(strata).cumcount() + 1) * np.where(in_targets, 1, 4)
        is_ranked = in_targets | (strata.nunique() <= count)
        ranks = np.minimum(ranks, np.where(is_ranked, feature_ranks, np.inf))
    return candidates[np.argsort(ranks, kind="stable")[:count]]
