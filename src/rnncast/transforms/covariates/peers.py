"""The mean of a known covariate over a series' peers, such as the other items of its store.

It is computed from the full table, so it is the same in every block or sample of the series.
"""

import numpy as np
import pandas as pd

from rnncast.data.panel import Panel, PeerCovariates
from rnncast.data.ragged import Floats, Ints, Ragged, divide_or_nan
from rnncast.transforms.covariates.columns import Covariate
from rnncast.transforms.covariates.series_statistics import (
    SeriesStatistics,
    find_hash_indices,
    get_grouping_column,
    hash_ids,
    select_stored_or_computed,
)


def get_peer_means(
    covariate: Covariate, statistics: SeriesStatistics, stored_baselines: Floats, panel: Panel
) -> Floats:
    """Return the encoded peer mean per row of `panel.known`; NaN where no peer has a value.

    `stored_baselines` has a value per series of `statistics`.
    """
    peers = panel.peers or PeerCovariates(panel)
    hashes = peers.get_or_compute("id hashes", lambda table: hash_ids(table.ids))

    def compute_means(table: Panel) -> Floats:
        indices = find_hash_indices(statistics.hashes, hashes)
        return _compute_leave_one_out_means(covariate, indices, stored_baselines, table)

    means = peers.get_or_compute((covariate, stored_baselines.tobytes()), compute_means)
    table = peers.panel
    table_ragged = Ragged(table.lengths + table.future_length)
    ragged = Ragged(panel.lengths + panel.future_length)
    series = ragged.repeat_per_series(find_hash_indices(hashes, hash_ids(panel.ids)))
    steps = ragged.repeat_per_series(panel.starts) + ragged.step_indices - table.starts[series]
    is_in_table = (series >= 0) & (steps >= 0) & (steps < table_ragged.lengths[series])
    row_indices = np.where(is_in_table, table_ragged.offsets[series] + steps, 0)
    return np.where(is_in_table, means[row_indices], np.nan)


def _compute_leave_one_out_means(
    covariate: Covariate, statistics_indices: Ints, stored_baselines: Floats, table: Panel
) -> Floats:
    """Return per row of `table.known` the mean of the other series of its group at that time."""
    ragged = Ragged(table.lengths + table.future_length)
    raw_values = covariate.to_numeric(table.known[covariate.name])
    computed = covariate.compute_baseline(ragged.mask_after(raw_values, table.lengths), ragged)
    baselines = select_stored_or_computed(stored_baselines, statistics_indices, computed)
    values = covariate.encode_values(raw_values, ragged.repeat_per_series(baselines))
    is_present, values = ~np.isnan(values), np.nan_to_num(values)
    cells = get_grouping_column(table, covariate.peer_group) if covariate.peer_group else None
    groups = np.zeros(len(table), int) if cells is None else pd.factorize(cells)[0] + 1
    times = ragged.repeat_per_series(table.starts - table.starts.min()) + ragged.step_indices
    keys = pd.factorize(ragged.repeat_per_series(groups) * (times.max() + 1) + times)[0]
    sums, counts = (np.bincount(keys, array)[keys] - array for array in (values, is_present))
    return divide_or_nan(sums, counts).astype(np.float32)
