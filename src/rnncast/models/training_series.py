"""Id hashes and start times of the training series, to detect truncated history at prediction."""

import numpy as np
import pandas as pd

from rnncast.base.predictor import StoredArray
from rnncast.data.frozen_model import FrozenModel
from rnncast.data.notes import Note
from rnncast.data.panel import Panel
from rnncast.data.ragged import Ints
from rnncast.transforms.cold_start.donor_pool import compute_min_history_length

MAX_SERIES_COUNT = 20_000
TRUNCATED_HISTORY_MESSAGE = (
    "These series had a longer history when the model was fitted. A model does not store it, so "
    "give all of their rows, not only the newest"
)


class TrainingSeries(FrozenModel):
    """Arrays are [series], sorted by hash."""

    hashes: StoredArray
    starts: StoredArray  # calendar position of the first observation

    @staticmethod
    def from_panel(panel: Panel) -> "TrainingSeries":
        hashes, series = np.unique(_hash_labels(panel), return_index=True)
        return TrainingSeries(
            hashes=hashes[:MAX_SERIES_COUNT],
            starts=panel.first_observed_positions[series[:MAX_SERIES_COUNT]],
        )

    def check_history(self, panel: Panel) -> list[Note]:
        """Warn of series with under half of their history, counting at most two cycles of it."""
        lengths = panel.ends - panel.first_observed_positions
        sufficient_length = compute_min_history_length(panel)
        series_indices = np.flatnonzero(2 * lengths < sufficient_length)
        stored_indices = pd.Index(self.hashes).get_indexer(_hash_labels(panel, series_indices))
        full_lengths = panel.ends[series_indices] - self.starts[stored_indices]
        series_indices = series_indices[
            (stored_indices >= 0) & (2 * lengths[series_indices] < full_lengths)
        ]
        return (
            [Note(TRUNCATED_HISTORY_MESSAGE, tuple(panel.format_labels(series_indices)), warn=True)]
            if len(series_indices)
            else []
        )


def _hash_labels(panel: Panel, series: Ints | None = None) -> Ints:
    return pd.util.hash_array(np.array(panel.format_labels(series), object)).view(np.int64)
