"""Selects the donors from the table to forecast, whether it is one panel or several shards."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rnncast.data.panel import Panel, ReferenceLinks
from rnncast.data.ragged import Ints
from rnncast.io.alignment.predecessor_merging import find_named_indices
from rnncast.io.ids import rank_ids
from rnncast.io.read_config import ReadConfig
from rnncast.transforms.cold_start.augmented_series import concatenate_panels
from rnncast.transforms.cold_start.donor_pool import (
    DonorPool,
    Lifespans,
    compute_min_history_length,
    select_donor_indices,
)
from rnncast.transforms.cold_start.predecessor_scaling import rescale_predecessors
from rnncast.transforms.cold_start.reference_series import (
    MAX_REFERENCE_LINKS,
    ReferenceSeries,
    format_links,
)


class DonorSelection(NamedTuple):
    pool: DonorPool | None = None  # None if no series has an observation, or none needs a donor
    references: tuple[ReferenceSeries, ...] = ()  # series that `like` names

    @staticmethod
    def from_panel(panel: Panel) -> "DonorSelection":
        """Return a pool without `references`, since `panel.like` holds those."""
        if panel.is_new.all():
            return DonorSelection()
        return DonorSelection(DonorPool.select_from_panel(rescale_predecessors(panel)))


class ShardSummary(NamedTuple):
    """The input of donor selection for one shard: a row per series, and no observations."""

    metadata_panel: Panel  # one point per series
    lifespans: Lifespans
    missing_names: np.ndarray  # the value of `like` if that series is not in the shard, else ""

    @staticmethod
    def from_panel(panel: Panel) -> "ShardSummary":
        series, names = np.arange(len(panel)), np.full(len(panel), "", object)
        if panel.like:
            names = np.where(panel.like.reference_indices < 0, panel.like.names, "")
        metadata = _drop_shard_references(panel.take(series, np.ones_like(series), future_length=0))
        return ShardSummary(metadata, Lifespans.from_panel(panel), names)


@dataclass(frozen=True, eq=False)
class ShardSelection:
    """The donors that the shards would have as one table. Indices run over all shards."""

    shard_offsets: Ints
    pool_indices: Ints  # in the order of the ids
    reference_indices: dict[str, int]  # by link, as in `ReferenceSeries.indices_by_link`

    @staticmethod
    def from_summaries(
        summaries: Sequence[ShardSummary], read_config: ReadConfig
    ) -> "ShardSelection":
        metadata = concatenate_panels([summary.metadata_panel for summary in summaries])
        order = np.argsort(rank_ids(metadata.ids), kind="stable")
        metadata = metadata.take(order)
        lifespans = Lifespans(*np.hstack([summary.lifespans for summary in summaries])[:, order])
        offsets = np.cumsum([0, *(len(summary.metadata_panel) for summary in summaries)])
        is_short = lifespans.ages < compute_min_history_length(metadata)
        if not (is_short.any() and lifespans.ages.any()):
            return ShardSelection(offsets, order[:0], {})

        names = np.concatenate([summary.missing_names for summary in summaries])[order]
        references = {}
        if (is_short & (names != "")).any():
            referenced = find_named_indices(metadata, names, read_config)
            series = np.flatnonzero(is_short & (referenced >= 0) & (lifespans.ages[referenced] > 0))
            series = series[np.argsort(lifespans.ages[series], kind="stable")[:MAX_REFERENCE_LINKS]]
            links = format_links(
                replace(metadata, like=ReferenceLinks(names, referenced, metadata)).take(series)
            )
            references = dict(zip(links, order[referenced[series]].tolist()))
        return ShardSelection(offsets, order[select_donor_indices(metadata, lifespans)], references)

    def _list_indices(self) -> Ints:
        return np.union1d(self.pool_indices, [*self.reference_indices.values()]).astype(int)

    def group_by_shard(self) -> dict[int, Ints]:
        """Return the indices of the series to read, by shard, for the shards that have any."""
        indices = self._list_indices()
        shards = np.searchsorted(self.shard_offsets, indices, side="right") - 1
        return {
            shard: indices[shards == shard] - self.shard_offsets[shard]
            for shard in np.unique(shards).tolist()
        }

    def build_donors(self, panels: Sequence[Panel]) -> DonorSelection:
        """Build the selection from `extract_series` of every item of `group_by_shard`, in order."""
        if not panels:
            return DonorSelection()
        panel, indices = concatenate_panels(list(panels)), self._list_indices()
        pool = DonorPool.from_panel(panel.take(np.searchsorted(indices, self.pool_indices)))
        if not self.reference_indices:
            return DonorSelection(pool)
        referenced, rows = np.unique([*self.reference_indices.values()], return_inverse=True)
        references = ReferenceSeries(
            donor_pool=DonorPool.from_panel(panel.take(np.searchsorted(indices, referenced))),
            indices_by_link=dict(zip(self.reference_indices, rows.tolist())),
        )
        return DonorSelection(pool, (references,))


def extract_series(panel: Panel, series: Ints) -> Panel:
    return _drop_shard_references(rescale_predecessors(panel.take(series, future_length=0)))


def _drop_shard_references(panel: Panel) -> Panel:
    """Return `panel` without the fields that keep the rest of its shard in memory."""
    return replace(
        panel,
        ignored_values=None,
        launch_positions=None,
        future_covariate_means=None,
        like=None,
        peers=None,
    )
