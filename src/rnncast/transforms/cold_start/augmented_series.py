"""Builds augmented series: a cold-start series with the rescaled history of one donor prepended."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints, Ragged, divide_or_nan
from rnncast.transforms.cold_start.cohorts import Cohort
from rnncast.transforms.cold_start.donor_assignment import MatchUncertainty
from rnncast.transforms.cold_start.donor_pool import DonorPool


@dataclass(frozen=True, eq=False)
class AugmentedSeries:
    """The augmented series of some cohorts, with the map from their forecasts to the targets'."""

    panel: Panel
    origins: Origins
    target_rows: Ints  # indices into the origins of the input panel
    origin_indices: Ints  # [target row, donor]: indices into `origins`
    weights: Floats  # [target row, donor]
    uncertainty: MatchUncertainty  # [target row]
    unit: float | None  # `SeriesScaler.unit`

    @staticmethod
    def from_cohorts(panel: Panel, origins: Origins, cohorts: list[Cohort]) -> "AugmentedSeries":
        series = np.concatenate([cohort.series for cohort in cohorts])
        weights = np.concatenate([cohort.assignment.match.weights for cohort in cohorts])
        uncertainties = (cohort.assignment.uncertainty for cohort in cohorts)
        uncertainty = MatchUncertainty(*map(np.concatenate, zip(*uncertainties)))
        augmented = concatenate_panels([_augment_cohort(panel, cohort) for cohort in cohorts])

        targets = pd.Index(series).get_indexer(origins.series)
        rows, targets = np.flatnonzero(targets >= 0), targets[targets >= 0]
        # A donor with zero weight has no augmented series, and points to the preceding one.
        indices = (np.cumsum(weights > 0).reshape(weights.shape) - 1)[targets]
        positions = (panel.starts[origins.series] + origins.history_lengths)[rows, None]
        lengths = positions - augmented.starts[indices]
        pairs, inverse = np.unique([indices.ravel(), lengths.ravel()], axis=1, return_inverse=True)
        return AugmentedSeries(
            panel=augmented,
            origins=Origins(*pairs),
            target_rows=rows,
            origin_indices=inverse.reshape(indices.shape),
            weights=weights[targets],
            uncertainty=uncertainty.take(targets),
            unit=cohorts[0].matcher.scaler.unit,
        )

    def average_over_donors(self, values: Floats) -> Floats:
        """Return the weighted mean [target row, ...] of `values`, which is [origin, ...]."""
        return np.einsum("od,od...->o...", self.weights, values[self.origin_indices])


def concatenate_panels(panels: list[Panel]) -> Panel:
    """Concatenate ids, values and covariates. The other fields are those of `panels[0]`."""
    fields: dict[str, Any] = {}
    for name in "ids", "static", "known", "past":
        frames = [getattr(panel, name) for panel in panels]
        dtypes = dict.fromkeys(frames[0].select_dtypes("category"), "category")
        fields[name] = pd.concat(frames, ignore_index=True).astype(dtypes)
    for name in "values", "starts", "lengths":
        fields[name] = np.concatenate([getattr(panel, name) for panel in panels])
    return replace(panels[0], **fields)


def _augment_cohort(panel: Panel, cohort: Cohort) -> Panel:
    """Return a series per target and weighted donor. Prepended rows have the donor's covariates."""
    assignment, pool = cohort.assignment, cohort.assignment.donor_pool
    series, ranks = np.nonzero(assignment.match.weights)
    donors = assignment.match.donor_indices[series, ranks]
    targets = panel.take(cohort.series[series])
    starts = pool.starts[donors]
    lengths = targets.ends - starts

    def index_rows(future_length: int) -> tuple[Ints, Ints, Ints]:
        """Return per row its augmented series, calendar position, and row of `targets` or -1."""
        ragged = Ragged(lengths + future_length)
        offsets = Ragged(targets.lengths + future_length).offsets - targets.starts
        indices = ragged.repeat_per_series(np.arange(len(series)))
        positions = starts[indices] + ragged.step_indices
        rows = np.where(positions >= cohort.launch_position, offsets[indices] + positions, -1)
        return indices, positions, rows

    def augment_covariates(frame: pd.DataFrame, future_length: int) -> pd.DataFrame:
        if not len(frame.columns):
            return frame
        (indices, positions, rows), columns = index_rows(future_length), {}
        for name in map(str, frame):
            stored = pool.covariates.get(name, np.full_like(pool.values, np.nan))
            values = pool.take_at_positions(stored, positions, donors[indices])
            if name in assignment.covariate_levels:
                target_levels, donor_levels = assignment.covariate_levels[name]
                values = _rescale_covariate_level(
                    values, donor_levels[series, ranks][indices], target_levels[series][indices]
                )
            columns[name] = _prepend_donor_covariate(values, frame[name], rows, pool)
        return pd.DataFrame(columns)

    indices, positions, rows = index_rows(0)
    phases = positions % assignment.scale_adjustments.shape[2]
    donor_values = cohort.matcher.scaler.rescale_values(
        pool.take_at_positions(pool.values, positions, donors[indices]),
        assignment.scale_adjustments[series[indices], ranks[indices], phases],
    )
    return replace(
        targets,
        values=np.where(rows < 0, donor_values, targets.values[rows]),
        ignored_values=None,
        launch_positions=None,
        future_covariate_means=None,
        like=None,
        starts=starts,
        lengths=lengths,
        known=augment_covariates(targets.known, targets.future_length),
        past=augment_covariates(targets.past, 0),
    )


def _rescale_covariate_level(values: Floats, old_level: Floats, new_level: Floats) -> Floats:
    """Move `values` to `new_level`, so that a donor's other price is not read as a price change."""
    scaled = values * divide_or_nan(new_level, old_level)
    shifted = values + np.nan_to_num(new_level - old_level)
    return np.where((old_level > 0) & (new_level > 0), scaled, shifted)


def _prepend_donor_covariate(
    donor_values: Floats, column: pd.Series, rows: Ints, pool: DonorPool
) -> Floats | pd.Categorical:
    """Return `column` at `rows`, and `donor_values` where `rows` is -1."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return np.where(rows < 0, donor_values, column.to_numpy()[rows])
    categories = pd.Index(pool.categories.get(str(column.name), ()), column.cat.categories.dtype)
    categories = categories.append(column.cat.categories.difference(categories))
    codes = column.cat.set_categories(categories).cat.codes.to_numpy()[rows]
    codes = np.where(rows < 0, np.nan_to_num(donor_values, nan=-1), codes).astype(int)
    return pd.Categorical.from_codes(codes, categories)
