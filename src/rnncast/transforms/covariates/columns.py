"""Encodes one covariate column as a number per step, on a scale common to all series."""

from math import isclose
from typing import Literal

import numpy as np
import pandas as pd

from rnncast.data.coarsening import MIN_LEVEL_COUNT
from rnncast.data.covariate_columns import (
    compute_log_ratios,
    find_category_indices,
    is_categorical,
    is_far_from_zero,
    rank_categories,
    to_float_array,
)
from rnncast.data.frozen_model import FrozenModel
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints, Ragged, divide_or_nan
from rnncast.transforms.covariates.target_encoding import estimate_category_scores

MAX_ONE_HOT_CATEGORIES = 40  # a known column with more categories is target-encoded
KNOT_RESOLUTION = 0.01  # in standard deviations, of a knot that would be a single observation
KNOT_QUANTILES = np.array([0, 0.03, 0.15, 0.32, 0.5, 0.68, 0.85, 0.97, 1])
MAX_COMMON_SCALE_LOG_STD = 0.4  # std of the series' log means; above it, ratios to them are used
MAX_EXTRAPOLATION = 1.0  # beyond the training range, in widths of that range
SIMILARITY_TOLERANCE = 0.1
NORMAL_INTERDECILE_RANGE = 2.563  # in standard deviations

CovariateKind = Literal["known", "past"]
Normalization = Literal["none", "ratio", "log-ratio"]  # relative to the mean of the series


class Covariate(FrozenModel):
    """A column's encoding, and statistics of its encoded values in training.

    A category is encoded as its score. Without `category_scores`, the mode is 0 and all others 1.
    """

    name: str
    kind: CovariateKind = "known"
    peer_group: str | None = None  # for a mean over peers: the column they share, or "" for all
    categories: tuple[str, ...] | None = None  # by descending frequency
    category_scores: tuple[float, ...] = ()  # the target encoding of `categories`
    normalization: Normalization = "none"
    centre: float = 0
    std: float = 1
    # The remaining fields describe the encoded values.
    knots: tuple[float, ...] = (0, 1)  # from the minimum to the maximum, at KNOT_QUANTILES
    mean: float = 0
    autocorrelation: float = 0  # at lag 1
    innovation_std: float = 0  # of the AR(1) residuals; robust to rare jumps

    @property
    def is_flag(self) -> bool:
        return len(self.knots) == 2

    def is_similar_to(self, other: "Covariate") -> bool:
        """Return whether `other` encodes the same column, with nearly the same distribution."""
        identity = {"name", "kind", "peer_group", "categories", "normalization"}
        if self.model_dump(include=identity) != other.model_dump(include=identity):
            return False
        bounds, other_bounds = (
            covariate.centre + covariate.std * np.array([covariate.knots[0], covariate.knots[-1]])
            for covariate in (self, other)
        )
        is_same_range = np.abs(bounds - other_bounds).max() <= SIMILARITY_TOLERANCE * np.ptp(bounds)
        is_same_rate = isclose(self.mean, other.mean, rel_tol=SIMILARITY_TOLERANCE)
        return bool(is_same_range and (is_same_rate or not self.is_flag))

    def to_category_codes(self, cells: pd.Series) -> Ints:
        """Return indices into `categories`. A missing or unseen value counts as the mode."""
        return find_category_indices(cells, self.categories or ()).clip(0)

    def to_numeric(self, cells: pd.Series) -> Floats:
        """Return the raw value per cell, before `encode_values`."""
        if self.category_scores:
            return np.array(self.category_scores)[self.to_category_codes(cells)]
        if self.categories is not None:
            return (self.to_category_codes(cells) > 0).astype(float)
        return to_float_array(cells, self.name)

    def compute_baseline(self, raw_values: Floats, ragged: Ragged) -> Floats:
        """Return [series]: the mean to which `normalization` relates `raw_values`."""
        return ragged.mean(np.abs(raw_values) if self.normalization == "ratio" else raw_values)

    def encode_values(self, raw_values: Floats, baselines: Floats) -> Floats:
        """Return `raw_values` normalized by `baselines`, of the same shape, and standardised."""
        if self.normalization == "log-ratio":
            raw_values = compute_log_ratios(raw_values, baselines)
        elif self.normalization == "ratio":
            raw_values = divide_or_nan(raw_values, baselines)
        return (raw_values - self.centre) / self.std

    def decode_value(self, encoded_value: float, baseline: float) -> float:
        """Return the raw value: the inverse of `encode_values`."""
        value = encoded_value * self.std + self.centre
        if self.normalization == "log-ratio":
            return baseline * float(np.exp(value))
        return baseline * value if self.normalization == "ratio" else value

    def clip_to_range(self, encoded_values: Floats) -> Floats:
        low, high = self.knots[0], self.knots[-1]
        margin = MAX_EXTRAPOLATION * (high - low)
        return np.clip(encoded_values, low - margin, high + margin)

    def to_rank(self, encoded_values: Floats) -> Floats:
        """Return ranks from -1 at the training minimum to 1 at the maximum."""
        return np.interp(encoded_values, self.knots, np.linspace(-1, 1, len(self.knots)))


def fit_covariate(covariate: Covariate, cells: pd.Series, history: Panel) -> Covariate | None:
    """Return `covariate` fitted to `cells` [point]; None if it is constant within every series."""
    ragged = history.ragged
    if is_categorical(cells):
        covariate = _fit_categories(covariate, cells, history)
    raw_values = covariate.to_numeric(cells)
    if not (ragged.max(raw_values) > ragged.min(raw_values)).any():
        return None
    low, high = np.nanmin(raw_values), np.nanmax(raw_values)
    if np.all((raw_values == low) | (raw_values == high) | np.isnan(raw_values)):
        covariate = covariate.replace_fields(centre=low, std=high - low)
        encoded_values = covariate.encode_values(raw_values, raw_values)
    else:
        if not covariate.category_scores:
            normalization = _select_normalization(raw_values, ragged)
            covariate = covariate.replace_fields(normalization=normalization)
        baselines = ragged.repeat_per_series(covariate.compute_baseline(raw_values, ragged))
        normalized = covariate.encode_values(raw_values, baselines)
        centre, std = np.nanmean(normalized), np.nanstd(normalized)
        covariate = covariate.replace_fields(centre=centre, std=std)
        encoded_values = (normalized - centre) / std
    return fit_covariate_statistics(covariate, encoded_values, ragged)


def fit_covariate_statistics(
    covariate: Covariate, encoded_values: Floats, ragged: Ragged
) -> Covariate:
    """Return `covariate` with the knots, mean and AR(1) parameters of `encoded_values`."""
    deviations = subtract_series_means(encoded_values, ragged)
    lagged = ragged.lag(deviations, 1, 0)
    autocorrelation = max(float(deviations @ lagged / (deviations @ deviations + 1e-30)), 0)
    innovations = deviations - autocorrelation * lagged
    return covariate.replace_fields(
        knots=_select_knots(encoded_values),
        mean=np.nanmean(encoded_values),
        autocorrelation=autocorrelation,
        innovation_std=np.ptp(np.quantile(innovations, [0.1, 0.9])) / NORMAL_INTERDECILE_RANGE,
    )


def subtract_series_means(values: Floats, ragged: Ragged) -> Floats:
    """Return `values` centred per series, with 0 where they are missing."""
    return np.nan_to_num(values - ragged.repeat_per_series(ragged.mean(values)))


def _fit_categories(covariate: Covariate, cells: pd.Series, history: Panel) -> Covariate:
    """Add the categories of `cells`, with scores if there are many and they affect the target."""
    categories = rank_categories(cells)
    covariate = covariate.replace_fields(categories=categories)
    if len(categories) <= MAX_ONE_HOT_CATEGORIES or covariate.kind == "past":
        return covariate
    codes = covariate.to_category_codes(cells)
    scores = estimate_category_scores(codes, len(categories), history).by_category
    if scores.any():
        return covariate.replace_fields(category_scores=tuple(scores.round(4)))
    return covariate.replace_fields(categories=categories[:MAX_ONE_HOT_CATEGORIES])


def _select_normalization(raw_values: Floats, ragged: Ragged) -> Normalization:
    """A price acts through its ratio to the item's mean price; a temperature acts as it is."""
    if is_far_from_zero(raw_values, ragged):
        return "log-ratio"
    scales = ragged.mean(np.abs(raw_values))
    return "ratio" if np.log(scales[scales > 0]).std() > MAX_COMMON_SCALE_LOG_STD else "none"


def _select_knots(encoded_values: Floats) -> tuple[float, ...]:
    """Return quantile knots. A point mass, such as zero rainfall, counts as at most 5%."""
    observed = encoded_values[~np.isnan(encoded_values)]
    values, counts = np.unique(observed.round(6), return_counts=True)
    if len(values) <= 2:
        return values[0], values[-1]
    ranks = np.cumsum(np.minimum(counts, max(counts.sum() // 20, 1)))
    indices = np.unique(np.searchsorted(ranks, KNOT_QUANTILES * ranks[-1]))
    indices = indices if len(indices) > 2 else np.array([0, len(values) // 2, -1])
    knots = values[indices]
    rounded = np.round(knots / KNOT_RESOLUTION) * KNOT_RESOLUTION
    rounded[[0, -1]] += -KNOT_RESOLUTION, KNOT_RESOLUTION
    return tuple(np.unique(np.where(counts[indices] < MIN_LEVEL_COUNT, rounded, knots)))
