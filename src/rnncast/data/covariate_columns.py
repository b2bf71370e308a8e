"""The steps that all covariate encoders share, from a column's cells to codes or numbers."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rnncast.data.errors import InputError
from rnncast.data.ragged import Floats, Ints, Ragged, divide_or_nan

MIN_RATIO = 0.01  # lower bound on value / baseline, which keeps the log finite


def is_categorical(cells: pd.Series) -> bool:
    return isinstance(cells.dtype, pd.CategoricalDtype)


def rank_categories(cells: pd.Series, min_count: int = 1) -> tuple[str, ...]:
    """Return the categories with at least `min_count` cells, by descending count, then by name."""
    counts = cells.value_counts()
    ranked = sorted((-count, name) for name, count in counts[counts >= min_count].items())
    return tuple(name for _, name in ranked)


def find_category_indices(cells: pd.Series, categories: Sequence[str]) -> Ints:
    """Return the index in `categories` per cell; -1 for a missing or unseen value."""
    if not is_categorical(cells):
        cells = cells.map("{:.15g}".format, na_action="ignore").astype("category")
    return np.r_[pd.Index(categories).get_indexer(cells.cat.categories), -1][cells.cat.codes]


def to_float_array(cells: pd.Series, name: str) -> Floats:
    """Return the values of the column `name`, which was numeric in training."""
    if is_categorical(cells):
        raise InputError(f"Column {name!r} holds text, but the model was fitted on numbers.")
    return cells.to_numpy(float)


def is_far_from_zero(values: Floats, ragged: Ragged) -> bool:
    """Return whether every series of `values` stays above a fifth of its mean, as a price does."""
    return not (ragged.min(values) <= ragged.mean(np.abs(values)) / 5).any()


def compute_log_ratios(values: Floats, baselines: Floats) -> Floats:
    """Return log(values / baselines); NaN where the baseline is zero."""
    return np.log(np.maximum(divide_or_nan(values, baselines), MIN_RATIO))
