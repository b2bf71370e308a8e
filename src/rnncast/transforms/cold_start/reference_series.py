"""Resolves the reference series that `like` names: in the table first, then in the model."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from rnncast.data.frozen_model import FrozenModel
from rnncast.data.panel import Panel
from rnncast.data.ragged import Ints
from rnncast.transforms.cold_start.donor_pool import DonorPool
from rnncast.transforms.cold_start.predecessor_scaling import rescale_predecessors

MAX_REFERENCE_LINKS = 1000  # series whose reference is stored; the shortest have priority


class ReferenceMatch(NamedTuple):
    donor_pool: DonorPool
    donor_indices: Ints  # [series]: the index of its reference in `donor_pool`, or -1


class ReferenceSeries(FrozenModel):
    """Stored references, for a series that is forecast from a table without its reference."""

    donor_pool: DonorPool
    indices_by_link: dict[str, int]  # keys are those of `format_links`

    @staticmethod
    def collect_from_panel(history: Panel) -> tuple["ReferenceSeries", ...]:
        if history.like is None:
            return ()
        series = np.flatnonzero(history.like.names != "")
        by_length = np.argsort(history.lengths[series], kind="stable")
        series = np.sort(series[by_length[:MAX_REFERENCE_LINKS]])
        panel, names = history.take(series), history.like.names[series]
        matches = list(_iter_panel_references(panel, int(history.ends.max())))
        # The history of a successor includes that of its predecessor.
        if (is_merged := (history.like.reference_indices[series] < 0) & ~panel.is_new).any():
            pool = DonorPool.from_panel(panel.take(np.flatnonzero(is_merged)))
            pool = pool.replace_fields(labels=tuple(names[is_merged]))
            matches.append(ReferenceMatch(pool, np.where(is_merged, is_merged.cumsum() - 1, -1)))
        links = format_links(panel)
        return tuple(
            ReferenceSeries(
                donor_pool=pool,
                indices_by_link={link: row for link, row in zip(links, rows.tolist()) if row >= 0},
            )
            for pool, rows in matches
        )


def iter_reference_matches(
    panel: Panel, origin: int, references: tuple[ReferenceSeries, ...], pool: DonorPool
) -> Iterator[ReferenceMatch]:
    """Yield matches for `panel.like` by priority: in the table, in `references`, in `pool`."""
    if panel.like is None or not (panel.like.names != "").any():
        return
    yield from _iter_panel_references(panel, origin)
    for reference in references:
        rows = [reference.indices_by_link.get(link, -1) for link in format_links(panel)]
        yield ReferenceMatch(reference.donor_pool, np.array(rows))
    id_columns = [labels for key, labels in pool.static_features.items() if key.startswith("id:")]
    for labels in (pool.labels, *id_columns):
        unique_labels = pd.Series(labels).drop_duplicates(keep=False)
        indices = {label: index for index, label in unique_labels.items() if label}
        yield ReferenceMatch(pool, np.array([indices.get(name, -1) for name in panel.like.names]))


def format_links(panel: Panel) -> list[str]:
    """Return a key per series, from its label and its `like` value."""
    assert panel.like
    return [f"{label} like {name}" for label, name in zip(panel.format_labels(), panel.like.names)]


def _iter_panel_references(panel: Panel, origin: int) -> Iterator[ReferenceMatch]:
    """Yield the table's references, cut at the position `origin`, if any starts before it."""
    assert panel.like
    indices, references = panel.like.reference_indices, panel.like.reference_panel
    series = np.unique(indices[indices >= 0])
    if len(series := series[references.starts[series] < origin]):
        lengths = np.minimum(references.lengths, origin - references.starts)[series]
        # Seasons are detected after `reference_panel` is built.
        history = replace(references.take(series, lengths), seasons=panel.seasons)
        pool = DonorPool.from_panel(rescale_predecessors(history))
        yield ReferenceMatch(pool, pd.Index(series).get_indexer(indices))
