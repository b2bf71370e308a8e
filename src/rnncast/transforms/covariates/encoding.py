"""The encoding of a table's covariates, common to all regressions of a model."""

from collections.abc import Iterator, Sequence

import numpy as np

from rnncast.base.predictor import StoredArray
from rnncast.data.frozen_model import FrozenModel
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats
from rnncast.transforms.covariates.columns import (
    Covariate,
    fit_covariate,
    fit_covariate_statistics,
    subtract_series_means,
)
from rnncast.transforms.covariates.peers import get_peer_means
from rnncast.transforms.covariates.series_statistics import (
    Grouping,
    SeriesStatistics,
    coarsen_disclosing_means,
    find_groupings,
)

MAX_PEER_COLUMNS = 8  # known columns whose peer means are candidates
MAX_UNGROUPED_PEERS = 50  # series, up to which the whole table is a peer group
MAX_PEER_CORRELATION = 0.8  # above it, a peer mean is collinear with its column or another mean


class CovariateEncoding(FrozenModel):
    covariates: tuple[Covariate, ...]
    groupings: tuple[Grouping, ...] = ()
    series_statistics: SeriesStatistics
    baselines: StoredArray  # [training series, covariate]
    horizon: int | None = None  # that the model was fitted for; from format 4


def fit_encoding(history: Panel, known_columns: Sequence[str], horizon: int) -> CovariateEncoding:
    """Encode the `known_columns` and past columns that vary. `history` has no future rows."""
    candidates = [Covariate(name=name) for name in known_columns]
    candidates += [Covariate(name=name, kind="past") for name in history.past]
    ragged, statistics = history.ragged, SeriesStatistics.from_panel(history)
    groupings = find_groupings(history)
    peer_groups = [grouping.name for grouping in groupings if grouping.values]
    if 1 < len(history.peers.panel if history.peers else history) <= MAX_UNGROUPED_PEERS:
        peer_groups.append("")
    covariates: list[Covariate] = []
    baseline_columns: list[Floats] = []
    for index, candidate in enumerate(candidates):
        cells = getattr(history, candidate.kind)[candidate.name]
        # A covariate's value at a missing target says nothing about its effect.
        covariate = fit_covariate(candidate, cells.where(~np.isnan(history.values)), history)
        if covariate is None:
            continue
        raw_values = covariate.to_numeric(cells)
        baselines = covariate.compute_baseline(raw_values, ragged)
        baselines = coarsen_disclosing_means(baselines, raw_values, ragged)
        fitted = [covariate]
        if covariate.kind == "known" and not covariate.category_scores and index < MAX_PEER_COLUMNS:
            fitted += _iter_peer_covariates(covariate, baselines, peer_groups, statistics, history)
        covariates += fitted
        baseline_columns += [baselines] * len(fitted)
    return CovariateEncoding(
        covariates=tuple(covariates),
        groupings=groupings,
        series_statistics=statistics,
        baselines=np.reshape(baseline_columns, (-1, len(history))).T,
        horizon=horizon,
    )


def _iter_peer_covariates(
    covariate: Covariate,
    baselines: Floats,
    peer_groups: Sequence[str],
    statistics: SeriesStatistics,
    history: Panel,
) -> Iterator[Covariate]:
    """Yield the peer mean of `covariate` per peer group, unless it is constant or collinear."""
    ragged = history.ragged

    def to_unit_vector(values: Floats) -> Floats:
        deviations = subtract_series_means(values, ragged)
        return deviations / (np.linalg.norm(deviations) + 1e-3)

    raw_values = covariate.to_numeric(history.known[covariate.name])
    encoded_values = covariate.encode_values(raw_values, ragged.repeat_per_series(baselines))
    vectors = [to_unit_vector(encoded_values)]
    for peer_group in peer_groups:
        peer_covariate = covariate.replace_fields(peer_group=peer_group)
        means = get_peer_means(peer_covariate, statistics, baselines, history)
        vector = to_unit_vector(means)
        if vector @ vector > 0.5 and all(abs(vector @ v) < MAX_PEER_CORRELATION for v in vectors):
            vectors.append(vector)
            yield fit_covariate_statistics(peer_covariate, means, ragged)
