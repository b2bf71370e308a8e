"""Statistics and groupings of the training series, so that prediction needs little history."""

import numpy as np
import pandas as pd

from rnncast.base.predictor import StoredArray
from rnncast.data.coarsening import MIN_LEVEL_COUNT, round_to_log_grid
from rnncast.data.frozen_model import FrozenModel
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints, Ragged
from rnncast.io.ids import to_labels

MAX_HISTORY_GROWTH_RATIO = 1.5  # observations now / in training; above it, a series is re-estimated
MAX_GROUPS = 200
MAX_GROUPS_PER_SERIES = 0.7  # distinct values / series; above it, a column is no grouping
MEAN_STEPS_PER_OCTAVE = 16  # resolution of a stored mean that would disclose an observation
QUANTILE_BIN_COUNT = 4  # of a numeric static column with many distinct values


class SeriesStatistics(FrozenModel):
    """A row per training series. It holds a hash of the id, and no observation of the target."""

    hashes: StoredArray
    counts: StoredArray  # of observations
    scales: StoredArray  # mean absolute value
    scale_bounds: StoredArray  # [series, 2]: on the scale of any excerpt of the series

    @staticmethod
    def from_panel(panel: Panel) -> "SeriesStatistics":
        ragged, magnitudes = panel.ragged, np.abs(panel.values)
        bounds = np.c_[ragged.min(magnitudes) / 2, 2 * ragged.max(magnitudes)]
        scales = compute_series_scales(panel.values, panel)
        return SeriesStatistics(
            hashes=hash_ids(panel.ids),
            counts=ragged.count(~np.isnan(magnitudes)),
            scales=coarsen_disclosing_means(scales, magnitudes, ragged),
            scale_bounds=round_to_log_grid(bounds, 2).astype(np.float32),
        )

    def find_series_indices(self, panel: Panel, history: Floats) -> Ints:
        """Return the row per series of `panel`, whose values before the origins are `history`.

        It is -1 if the id is new, the history has grown much, or the scale is another series'.
        """
        indices = find_hash_indices(self.hashes, hash_ids(panel.ids))
        if (indices < 0).all():
            return indices
        scales, (low, high) = panel.ragged.mean(np.abs(history)), self.scale_bounds[indices].T
        counts = panel.ragged.count(~np.isnan(history))
        has_grown = counts > MAX_HISTORY_GROWTH_RATIO * self.counts[indices]
        return np.where(has_grown | (scales < low) | (scales > high), -1, indices)


def coarsen_disclosing_means(means: Floats, values: Floats, ragged: Ragged) -> Floats:
    """Round the `means` of the series whose nonzero `values` are few or all equal."""
    nonzero = np.where(values == 0, np.nan, values)
    is_disclosing = ragged.count(~np.isnan(nonzero)) < MIN_LEVEL_COUNT
    is_disclosing |= ragged.min(nonzero) == ragged.max(nonzero)
    return np.where(is_disclosing, round_to_log_grid(means, MEAN_STEPS_PER_OCTAVE), means)


def find_hash_indices(stored_hashes: Ints, query_hashes: Ints) -> Ints:
    """Return the index in `stored_hashes` per element of `query_hashes`, or -1."""
    unique_hashes, indices = np.unique(stored_hashes, return_index=True)
    return np.r_[indices, -1][pd.Index(unique_hashes).get_indexer(query_hashes)]


def select_stored_or_computed(stored: Floats, indices: Ints, computed: Floats) -> Floats:
    """Return `stored[indices]` per series, or its row of `computed` where the index is -1."""
    selected = computed.copy()
    selected[indices >= 0] = stored[indices[indices >= 0]]
    return selected


def compute_series_scales(history: Floats, panel: Panel) -> Floats:
    """Return the mean absolute value of `history` per series, or 1 where that is not positive."""
    scales = panel.ragged.mean(np.abs(history))
    return np.where(scales > 0, scales, 1)


def hash_ids(ids: pd.DataFrame) -> Ints:
    if not len(ids.columns):
        return np.zeros(len(ids), np.uint64)
    labels = pd.DataFrame({index: to_labels(ids[name]) for index, name in enumerate(ids)})
    return pd.util.hash_pandas_object(labels, index=False).to_numpy()


def get_grouping_column(panel: Panel, name: str) -> pd.Series | None:
    """Return the static or id column `name`, if `panel` has it."""
    return panel.static.get(name, panel.ids.get(name))


class Grouping(FrozenModel):
    """A partition of the series by a static or id column: by `values`, or into bins at `edges`."""

    name: str
    values: tuple[str, ...] = ()
    edges: tuple[float, ...] = ()

    @property
    def group_count(self) -> int:
        return len(self.values) or len(self.edges) + 1

    def get_group_indices(self, panel: Panel) -> Ints:
        """Return the group per series; -1 for an unseen or missing value."""
        if (cells := get_grouping_column(panel, self.name)) is None:
            return np.full(len(panel), -1)
        if self.values:
            return pd.Index(self.values).get_indexer(to_labels(cells).fillna(""))
        numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float)
        return np.where(np.isnan(numbers), -1, np.searchsorted(self.edges, numbers))


def find_groupings(panel: Panel) -> tuple[Grouping, ...]:
    """Return a grouping per static or id column whose values some series share, but not all."""
    groupings = []
    for name, cells in (dict(panel.ids.items()) | dict(panel.static.items())).items():
        counts = to_labels(cells).fillna("").value_counts().sort_index()
        is_numeric = name in panel.static and cells.dtype.kind == "f"
        if 1 < len(counts) <= MAX_GROUPS_PER_SERIES * len(panel):
            groupings.append(Grouping(name=name, values=tuple(counts.nlargest(MAX_GROUPS).index)))
        elif is_numeric and len(counts) >= 2 * QUANTILE_BIN_COUNT:
            edges = np.nanquantile(cells, np.arange(1, QUANTILE_BIN_COUNT) / QUANTILE_BIN_COUNT)
            groupings.append(Grouping(name=name, edges=tuple(edges)))
    return tuple(groupings)
