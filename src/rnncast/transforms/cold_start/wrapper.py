"""Forecasts a series with a short or empty history from the prepended history of its donors."""

from collections.abc import Iterator
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from rnncast.base.blending import blend_forecasts
from rnncast.base.predictor import Predictor, Wrapper
from rnncast.data.errors import InputError
from rnncast.data.forecast import QUANTILE_GRID, Forecast, Probabilities
from rnncast.data.messages import Message, Option
from rnncast.data.notes import Note
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints, Mask
from rnncast.transforms.cold_start.augmented_series import AugmentedSeries
from rnncast.transforms.cold_start.blend import combine_donor_forecasts
from rnncast.transforms.cold_start.cohorts import (
    Cohort,
    get_donor_forecast_weights,
    iter_cohort_batches,
    iter_cohorts,
)
from rnncast.transforms.cold_start.donor_assignment import DonorMatcher
from rnncast.transforms.cold_start.donor_pool import (
    MIN_DONOR_LENGTH_RATIO,
    DonorPool,
    Lifespans,
    compute_min_history_length,
)
from rnncast.transforms.cold_start.donors import DonorSelection
from rnncast.transforms.cold_start.reference_series import ReferenceSeries
from rnncast.transforms.rounding import round_point

SHORT_HISTORY_MESSAGE = (
    "These series have a short history, and are forecast from similar, longer ones (donors)"
)
NEW_SERIES_MESSAGE = (
    "New, with no value yet, and so forecast from similar series, with wide intervals"
)
LATE_LAUNCH_MESSAGE = "These new series are forecast as zero until their first row"
MISSING_REFERENCE_MESSAGE = Message(
    "The series that ", Option("like"), " names is not there, or is too short to be a donor, for"
)
DONOR_REMEDY_MESSAGE = Message(
    "Include the longer series in the table, or fit the model with ", Option("store_donors")
)
NO_DONORS_MESSAGE = Message(
    "These series have a short history, and are forecast without the season of donor series, "
    "since neither the table nor the model has any. ",
    DONOR_REMEDY_MESSAGE,
)


class ColdStartWrapper(Wrapper):
    """Extends short series with the history of donors. It is always the outermost predictor.

    The donors are set before a table is split, so no forecast depends on blocks or shards.
    """

    kind: str = "cold_start"
    donor_pool: DonorPool | None  # None unless they are stored, or have been set for one table
    references: tuple[ReferenceSeries, ...] = ()
    rounds_point: bool = False  # since the blend of rounded inner forecasts is not an integer
    training_donor_length: int = 0  # of the longest donor at fitting, if the donors were dropped

    @staticmethod
    def from_panel(history: Panel, rounds_point: bool = False) -> "ColdStartWrapper":
        pool = DonorPool.select_from_panel(history)
        references = ReferenceSeries.collect_from_panel(history)
        return ColdStartWrapper(donor_pool=pool, references=references, rounds_point=rounds_point)

    def drop_donors(self) -> Self:
        """Return a copy that holds no observations and no ids."""
        return self.replace_fields(
            donor_pool=None, references=(), training_donor_length=self._donor_length
        )

    def attach_donors(self, donors: DonorSelection) -> Self:
        return self.replace_fields(donor_pool=donors.pool, references=donors.references)

    def describe_stored_donors(self) -> str:
        pools = [self.donor_pool, *(reference.donor_pool for reference in self.references)]
        count = len({label for pool in pools if pool for label in pool.labels})
        return (
            f"The model holds the ids and observations of {count:,} donor series. Share its file "
            "only with those who may see the table."
        )

    def check_donors(self, panel: Panel) -> list[Note]:
        """Return a warning for short series that had donors at fitting and have none in `panel`."""
        if self.donor_pool is None and panel.is_new.all():
            raise InputError(
                "All series are new, and the model holds no donor series to forecast them from. ",
                DONOR_REMEDY_MESSAGE,
                ".",
            )
        sufficient_length, donor_length = compute_min_history_length(panel), self._donor_length
        max_age = min(sufficient_length, self.training_donor_length / MIN_DONOR_LENGTH_RATIO)
        if donor_length >= max_age:
            return []
        ages = Lifespans.from_panel(panel).ages
        # Donors that cover a cycle supply the season to any series that is short enough.
        has_donor = donor_length >= MIN_DONOR_LENGTH_RATIO * ages
        has_donor &= 2 * donor_length >= sufficient_length
        series = np.flatnonzero((ages > 0) & (ages < max_age) & ~has_donor)
        if panel.like:
            series = series[panel.like.reference_indices[series] < 0]
        labels = tuple(panel.format_labels(series))
        return [Note(NO_DONORS_MESSAGE, labels, warn=True)] if labels else []

    @property
    def _donor_length(self) -> int:
        return int((self.donor_pool.ends - self.donor_pool.starts).max()) if self.donor_pool else 0

    def predict(
        self,
        panel: Panel,
        origins: Origins,
        horizon: int,
        probabilities: Probabilities = QUANTILE_GRID,
    ) -> Forecast:
        if not (cohorts := self._find_cohorts(panel, origins)):
            forecast = self.inner.predict(panel, origins, horizon, probabilities)
            return forecast.with_notes(_build_cold_start_notes([], panel, origins))
        has_local = get_donor_forecast_weights(cohorts, panel)[origins.series] < 1
        local_forecast = None
        if len(local_origins := origins[has_local]):
            local_forecast = self.inner.predict(*local_origins.drop_unused_series(panel), horizon)
        return self._blend_with_donors(local_forecast, has_local, cohorts, panel, origins, horizon)

    def calibrate_on_holdout(
        self, panel: Panel, origins: Origins, actual: Floats
    ) -> tuple[Self, Forecast]:
        cohorts = self._find_cohorts(panel, origins)
        # The inner forecast of a series with donors is not the one returned, so it must not set the
        # interval widths and effect sizes of the others.
        has_donors = get_donor_forecast_weights(cohorts, panel)[origins.series] > 0
        targets = actual if has_donors.all() else np.where(has_donors[:, None], np.nan, actual)
        inner, forecast = self.inner.calibrate_on_holdout(panel, origins, targets)
        calibrated = self.replace_fields(inner=inner)
        if cohorts:
            forecast = calibrated._blend_with_donors(
                forecast, np.ones(len(origins), bool), cohorts, panel, origins, actual.shape[1]
            )
        return calibrated, forecast

    def explain(self, panel: Panel, origins: Origins, horizon: int) -> dict[str, Floats]:
        cohorts, parts = self._find_cohorts(panel, origins), dict[str, Floats]()
        weights = get_donor_forecast_weights(cohorts, panel)[origins.series, None]

        def add_part(name: str, rows: Ints, part: Floats) -> None:
            parts.setdefault(name, np.zeros((len(origins), horizon)))[rows] += part

        if len(rows := np.flatnonzero(weights < 1)):
            local_parts = self.inner.explain(*origins[rows].drop_unused_series(panel), horizon)
            for name, part in local_parts.items():
                add_part(name, rows, (1 - weights[rows]) * part)
        for batch, predictor in self._iter_augmented_batches(panel, origins, cohorts):
            targets = batch.target_rows
            for name, part in predictor.explain(batch.panel, batch.origins, horizon).items():
                add_part(name, targets, weights[targets] * batch.average_over_donors(part))
        is_launched = _compute_launch_mask(panel, origins, horizon)
        return {name: part * is_launched for name, part in parts.items()}

    def get_donor_weights(self, panel: Panel, origins: Origins) -> dict[str, dict[str, float]]:
        weights_by_label = {}
        for cohort in self._find_cohorts(panel, origins):
            match, donor_labels = cohort.assignment.match, cohort.assignment.donor_pool.labels
            weights = (match.weights * cohort.assignment.forecast_weights[:, None]).tolist()
            for row, label in enumerate(panel.format_labels(cohort.series)):
                pairs = zip(match.donor_indices[row], weights[row])
                weights_by_label[label] = {
                    donor_labels[donor]: weight for donor, weight in pairs if weight
                }
        return dict(sorted(weights_by_label.items()))

    def aggregate_steps(self, values: Floats, statistic: str) -> Floats:
        """Return the expanding pandas `statistic` of `values` [origin, step] over the steps.

        No step depends on later ones, so a shorter horizon gives a prefix of a longer one.
        """
        return pd.DataFrame(values.T).expanding().agg(statistic).to_numpy().T

    def _blend_with_donors(
        self,
        local_forecast: Forecast | None,
        has_local: Mask,
        cohorts: list[Cohort],
        panel: Panel,
        origins: Origins,
        horizon: int,
    ) -> Forecast:
        """Return the weighted mean of the donor forecast and `local_forecast`, per origin.

        `local_forecast` uses no donors, and has a row for every origin that `has_local` marks.
        """
        parts, local_rows = [local_forecast] if local_forecast else [], has_local.cumsum() - 1
        donor_rows = local_rows.copy()
        for batch, predictor in self._iter_augmented_batches(panel, origins, cohorts):
            offset = sum(len(part.point) for part in parts)
            donor_rows[batch.target_rows] = offset + np.arange(len(batch.target_rows))
            donor_forecasts = predictor.predict(batch.panel, batch.origins, horizon)
            parts.append(combine_donor_forecasts(batch, donor_forecasts, self.aggregate_steps))
        local_rows = np.where(has_local, local_rows, donor_rows)
        weights = get_donor_forecast_weights(cohorts, panel)[origins.series]
        forecast = blend_forecasts(
            [Forecast.concatenate(parts, rows) for rows in (local_rows, donor_rows)],
            np.array([1 - weights, weights]),
        )
        is_launched = _compute_launch_mask(panel, origins, horizon)[..., None]
        forecast = forecast.map_arrays(lambda values: np.where(is_launched, values, 0))
        forecast = forecast.with_notes(_build_cold_start_notes(cohorts, panel, origins))
        return round_point(forecast) if self.rounds_point else forecast

    def _iter_augmented_batches(
        self, panel: Panel, origins: Origins, cohorts: list[Cohort]
    ) -> Iterator[tuple[AugmentedSeries, Predictor]]:
        """Yield batches with their predictor: `self` for references, which may need donors too."""
        for batch in iter_cohort_batches(cohorts):
            predictor = self if batch[0].uses_references else self.inner
            yield AugmentedSeries.from_cohorts(panel, origins, batch), predictor

    @cached_property
    def _matcher_cache(self) -> dict[int, DonorMatcher]:
        return {}

    def _get_matcher(self, origin: int) -> DonorMatcher:
        """Return the matcher for the position `origin`, rounded down if early, to save fits."""
        assert self.donor_pool
        last = int(self.donor_pool.ends.max())
        end = last if origin >= last else last - (1 << (last - origin - 1).bit_length())
        return self._matcher_cache.setdefault(end, DonorMatcher(self.donor_pool, end))

    def _find_cohorts(self, panel: Panel, origins: Origins) -> list[Cohort]:
        if (pool := self.donor_pool) is None:
            return []
        return list(iter_cohorts(panel, origins, pool, self.references, self._get_matcher))


def _build_cold_start_notes(cohorts: list[Cohort], panel: Panel, origins: Origins) -> list[Note]:
    is_new, is_short, is_late, lacks_reference = np.zeros((4, len(panel)), bool)
    if panel.like:
        is_unresolved = (panel.like.names != "") & (panel.like.reference_indices < 0)
        needs_donor = origins.get_min_history_lengths(panel) < compute_min_history_length(panel) / 2
        lacks_reference[origins.series] = (is_unresolved & needs_donor)[origins.series]
    for cohort in cohorts:
        has_history = cohort.assignment.uncertainty.observation_counts.any()
        (is_short if has_history else is_new)[cohort.series] = True
        if panel.like:
            has_link = panel.like.names[cohort.series] != ""
            lacks_reference[cohort.series] = has_link & (not cohort.uses_references)
    if panel.launch_positions is not None:
        is_late = panel.launch_positions > panel.ends
    return [
        Note(text, tuple(panel.format_labels(np.flatnonzero(mask))), warn=is_warning)
        for text, mask, is_warning in (
            (SHORT_HISTORY_MESSAGE, is_short, False),
            (NEW_SERIES_MESSAGE, is_new, True),
            (LATE_LAUNCH_MESSAGE, is_late, False),
            (MISSING_REFERENCE_MESSAGE, lacks_reference, True),
        )
        if mask.any()
    ]


def _compute_launch_mask(panel: Panel, origins: Origins, horizon: int) -> Mask:
    """Return a mask [origin, step] that is false before the launch of a new series."""
    launches = panel.starts if panel.launch_positions is None else panel.launch_positions
    launch_steps = (launches - panel.starts)[origins.series] - origins.history_lengths
    return np.arange(horizon) >= launch_steps[:, None]
