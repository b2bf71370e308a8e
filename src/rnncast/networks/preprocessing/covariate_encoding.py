"""Standardization and one-hot encoding of covariates."""

import numpy as np
import pandas as pd

from rnncast.data.covariate_columns import (
    compute_log_ratios,
    find_category_indices,
    is_categorical,
    is_far_from_zero,
    rank_categories,
    to_float_array,
)
from rnncast.data.frozen_model import FrozenModel
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints, Ragged

MAX_CATEGORIES = 32


class ColumnEncoding(FrozenModel):
    """The encoding of one covariate, fixed at fit time."""

    name: str
    categories: tuple[str, ...] | None = None  # the most frequent; any other is all zeros
    is_log_ratio: bool = False  # encoded as log(value / series mean), as suits a price
    centre: float = 0
    std: float = 1

    @property
    def width(self) -> int:
        return 1 if self.categories is None else len(self.categories)


def fit_column_encodings(
    frame: pd.DataFrame, ragged: Ragged | None = None
) -> tuple[ColumnEncoding, ...]:
    """Return encodings for `frame`, which has a row per point of `ragged` or else per series."""
    columns = []
    for name, cells in frame.items():
        if is_categorical(cells):
            categories = rank_categories(cells, min_count=2)[:MAX_CATEGORIES]
            columns.append(ColumnEncoding(name=name, categories=categories))
        elif cells.notna().any():
            is_log_ratio = ragged is not None and is_far_from_zero(cells.to_numpy(float), ragged)
            column = ColumnEncoding(name=name, is_log_ratio=is_log_ratio)
            numbers = _encode_column(column, cells, ragged, ragged.lengths if ragged else None)
            columns.append(
                column.replace_fields(centre=np.nanmean(numbers), std=np.nanstd(numbers) or 1)
            )
    return tuple(columns)


def encode_columns(
    columns: tuple[ColumnEncoding, ...],
    frame: pd.DataFrame,
    ragged: Ragged,
    fit_lengths: Ints | None,
) -> Floats:
    """Return [row, feature], NaN where missing. `fit_lengths` is None for static columns."""
    blocks = [np.zeros((ragged.lengths.sum(), 0))]
    for column in columns:
        numbers = _encode_column(
            column, frame[column.name], None if fit_lengths is None else ragged, fit_lengths
        )
        blocks.append(np.clip((numbers - column.centre) / column.std, -10, 10))
    return np.concatenate(blocks, axis=1, dtype=np.float32)


def set_future_to_baseline(panel: Panel, origins: Origins, name: str) -> pd.Series:
    """Return known column `name` with its future set to its mode, 0 if binary, or its mean."""
    cells, ragged = panel.known[name], Ragged(panel.lengths + panel.future_length)
    is_history = ragged.step_indices < ragged.repeat_per_series(
        origins.get_min_history_lengths(panel)
    )
    past = cells.where(is_history)
    if is_categorical(cells):
        return past.where(is_history, past.value_counts().idxmax())
    is_flag = past.dropna().isin([0, 1]).all()
    return past.where(
        is_history, 0 if is_flag else ragged.repeat_per_series(ragged.mean(past.to_numpy(float)))
    )


def _encode_column(
    column: ColumnEncoding, cells: pd.Series, ragged: Ragged | None, fit_lengths: Ints | None
) -> Floats:
    if column.categories is not None:
        codes = find_category_indices(cells, column.categories)
        return np.where(
            cells.isna().to_numpy()[:, None], np.nan, codes[:, None] == np.arange(column.width)
        )
    values = to_float_array(cells, column.name)
    if ragged is not None and fit_lengths is not None:
        series_means = ragged.repeat_per_series(ragged.mean(ragged.mask_after(values, fit_lengths)))
        if column.is_log_ratio:
            positive_means = np.where(series_means > 0, series_means, np.nan)
            return compute_log_ratios(values, positive_means)[:, None]
        values = values - series_means
    return values[:, None]
