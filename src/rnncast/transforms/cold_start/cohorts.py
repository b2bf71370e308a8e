"""Finds the cold-start series, and groups them by launch and origin to assign their donors."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints
from rnncast.transforms.cold_start.donor_assignment import DonorAssignment, DonorMatcher
from rnncast.transforms.cold_start.donor_pool import (
    MIN_DONOR_LENGTH_RATIO,
    DonorPool,
    compute_min_history_length,
)
from rnncast.transforms.cold_start.launches import find_launch_indices
from rnncast.transforms.cold_start.reference_series import ReferenceSeries, iter_reference_matches
from rnncast.transforms.cold_start.similarity import DONORS_PER_SERIES

MAX_CELLS_PER_BATCH = 1_000_000  # values and covariates of the augmented series in one forecast


@dataclass(frozen=True, eq=False)
class Cohort:
    """Series that have donors, and the same launch position and first origin."""

    series: Ints
    launch_position: int
    matcher: DonorMatcher
    assignment: DonorAssignment
    uses_references: bool  # the donors are the series that `like` names


def iter_cohorts(
    panel: Panel,
    origins: Origins,
    pool: DonorPool,
    references: tuple[ReferenceSeries, ...],
    get_matcher: Callable[[int], DonorMatcher],
) -> Iterator[Cohort]:
    """Yield the cohorts. A series' donor is the one that `like` names, or else the most similar.

    `get_matcher` takes the calendar position of an origin.
    """
    history_lengths = origins.get_min_history_lengths(panel)
    launches = panel.starts + find_launch_indices(panel, history_lengths)
    positions = panel.starts + history_lengths
    # The donors' weight falls linearly over the second half of `max_ages`, which short donors cap.
    max_ages = np.minimum(
        compute_min_history_length(panel), (positions - pool.starts.min()) / MIN_DONOR_LENGTH_RATIO
    )
    if panel.like:
        max_ages[panel.like.names != ""] = compute_min_history_length(panel)
    age_weights = np.clip(2 - 2 * (positions - launches) / np.maximum(max_ages, 1e-9), 0, 1)
    age_weights = age_weights * (max_ages > 0)
    targets = np.intersect1d(np.flatnonzero(age_weights), origins.series)

    for key, group in pd.Series(targets).groupby([positions[targets], launches[targets]]):
        origin, launch = map(int, key)
        matcher, batch_count = get_matcher(origin), -(-len(group) // _compute_max_batch_size(pool))
        for series in np.array_split(group.to_numpy(), batch_count):
            batch, is_pending = panel.take(series), np.ones(len(series), bool)
            for reference in (*iter_reference_matches(batch, origin, references, pool), None):
                if not (is_pending & (reference.donor_indices >= 0 if reference else True)).any():
                    continue
                assignment = matcher.assign_donors(batch, launch, origin, reference)
                if (is_assigned := is_pending & (assignment.forecast_weights > 0)).any():
                    weights = assignment.forecast_weights * age_weights[series]
                    assignment = assignment._replace(forecast_weights=weights).take(is_assigned)
                    yield Cohort(series[is_assigned], launch, matcher, assignment, bool(reference))
                is_pending &= ~is_assigned


def _compute_max_batch_size(pool: DonorPool) -> int:
    """Return the number of targets whose augmented series fit in `MAX_CELLS_PER_BATCH`."""
    cells_per_target = DONORS_PER_SERIES * pool.values.shape[1] * (1 + len(pool.covariates))
    return max(MAX_CELLS_PER_BATCH // cells_per_target, 1)


def iter_cohort_batches(cohorts: list[Cohort]) -> Iterator[list[Cohort]]:
    """Group compatible `cohorts`: many have one series, and a forecast call has a fixed cost."""
    batch: list[Cohort] = []
    series_count = 0
    for cohort in sorted(cohorts, key=lambda cohort: cohort.uses_references):
        series_count += len(cohort.series)
        if batch and (
            cohort.matcher is not batch[0].matcher
            or cohort.uses_references != batch[0].uses_references
            or series_count > _compute_max_batch_size(cohort.matcher.donor_pool)
        ):
            yield batch
            batch, series_count = [], len(cohort.series)
        batch.append(cohort)
    if batch:
        yield batch


def get_donor_forecast_weights(cohorts: list[Cohort], panel: Panel) -> Floats:
    """Return the donor forecast's weight in [0, 1] per series of `panel`; 0 outside `cohorts`."""
    weights = np.zeros(len(panel))
    for cohort in cohorts:
        weights[cohort.series] = cohort.assignment.forecast_weights
    return weights
