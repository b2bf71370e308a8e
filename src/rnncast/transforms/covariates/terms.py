"""Regression terms: groups of features that share one prior variance."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, reduce
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field

from rnncast.base.predictor import StoredArray
from rnncast.data.calendar import Calendar
from rnncast.data.frozen_model import FrozenModel
from rnncast.data.ragged import Floats, Ints, Ragged
from rnncast.transforms.covariates.columns import Covariate

CalendarCycle = Literal["day", "weekend", "year"]
CYCLE_FEATURE_COUNTS = {"day": 6, "weekend": 1, "year": 2}


class LaggedCovariate(FrozenModel):
    """A covariate `lag` steps earlier; with `half_life`, its exponential mean (adstock) then."""

    covariate_index: int
    lag: int = 0  # negative for a lead
    half_life: float = 0  # in steps


class FourierBasis:
    """Fourier terms of the local day and year, for calendar ranges that begin at `starts`."""

    def __init__(self, calendar: Calendar, starts: Ints, ragged: Ragged) -> None:
        self.calendar, self.starts, self.ragged = calendar, starts, ragged
        self._get_cached_terms = cache(self._compute_fourier_terms)

    def get_fourier_terms(
        self, cycle: CalendarCycle, indices: Ints, harmonic_count: int = 0
    ) -> Floats:
        """Return [feature, index] at `indices`; by default CYCLE_FEATURE_COUNTS rows."""
        terms = self._get_cached_terms(cycle, harmonic_count or CYCLE_FEATURE_COUNTS[cycle] // 2)
        return terms.take(self._local_times[0][indices], axis=1)

    @cached_property
    def _local_times(self) -> tuple[Ints, pd.DatetimeIndex]:
        """An index per point into the distinct local times, and those times."""
        positions = self.ragged.repeat_per_series(self.starts) + self.ragged.step_indices
        time_indices, unique_positions = pd.factorize(positions)
        return time_indices, self.calendar.to_local_times(unique_positions)

    def _compute_fourier_terms(self, cycle: CalendarCycle, harmonic_count: int) -> Floats:
        times = self._local_times[1]
        if cycle == "weekend":
            return (times.day_of_week.to_numpy() > 4).astype(np.float32)[None] - 2 / 7
        if cycle == "day":
            phases = (times.hour * 60 + times.minute) / 1440
        else:
            phases = times.day_of_year / 365.25
        angles = np.outer(2 * np.pi * np.arange(1, harmonic_count + 1), phases).astype(np.float32)
        return np.stack([np.sin(angles), np.cos(angles)], axis=1).reshape(-1, len(phases))


@dataclass(frozen=True, eq=False)
class CovariateSeries:
    """The encoded covariates over some calendar ranges: the input of `Term.compute_features`."""

    covariates: Sequence[Covariate]
    encoded_values: dict[int, Floats]  # by covariate index, without NaN
    category_codes: dict[int, Ints]  # of the categorical covariates
    ragged: Ragged
    fourier_basis: FourierBasis
    source_cache: dict[LaggedCovariate, Floats] = field(default_factory=dict)

    def get_source_values(self, source: LaggedCovariate) -> Floats:
        """Return `source` at every point, minus the covariate's mean."""
        if source not in self.source_cache:
            covariate = self.covariates[source.covariate_index]
            values = self.encoded_values[source.covariate_index]
            if source.half_life:
                values = self.ragged.ewm_mean(values, 0.5 ** (1 / source.half_life))
            if source.lag:
                values = self._apply_lag(covariate, values, source.lag)
            self.source_cache[source] = values - np.float32(covariate.mean)
        return self.source_cache[source]

    def get_source_ranks(self, source: LaggedCovariate) -> Floats:
        """Return the rank of `source` at every point, in [-1, 1]."""
        if source not in self._rank_cache:
            covariate = self.covariates[source.covariate_index]
            ranks = covariate.to_rank(self.get_source_values(source) + covariate.mean)
            self._rank_cache[source] = ranks.astype(np.float32)
        return self._rank_cache[source]

    @cached_property
    def _rank_cache(self) -> dict[LaggedCovariate, Floats]:
        return {}

    def _apply_lag(self, covariate: Covariate, values: Floats, lag: int) -> Floats:
        """Shift `values` by `lag`. Beyond a series' end they revert to the mean, as in AR(1)."""
        ragged, lagged = self.ragged, np.roll(values, lag)
        padding = Ragged(np.minimum(ragged.lengths, abs(lag)))
        edges = padding.repeat_per_series(
            ragged.offsets if lag > 0 else ragged.offsets + ragged.lengths - 1
        )
        decays = covariate.autocorrelation ** (abs(lag) - padding.step_indices)
        padded_indices = edges + np.sign(lag) * padding.step_indices
        lagged[padded_indices] = covariate.mean + decays * (values[edges] - covariate.mean)
        return lagged


class Term(FrozenModel):
    """Basis functions of `sources`, multiplied by the Fourier terms of `cycle` if it is set.

    linear          the product of the sources
    spline          a linear spline in one source's rank: the rank and its distances to `knots`
    one_hot         an indicator per category of one source, except for the mode
    random_fourier  random Fourier features of the ranks and `input_cycles`: any smooth surface
    """

    sources: tuple[LaggedCovariate, ...]
    basis: Literal["linear", "spline", "one_hot", "random_fourier"] = "linear"
    cycle: CalendarCycle | None = None
    knots: tuple[float, ...] = ()
    input_cycles: tuple[CalendarCycle, ...] = ()
    random_projections: StoredArray | None = None  # [feature, input + 1], with the phase last
    feature_count: int = 1
    is_local: bool = False  # whether its coefficients have a random effect per series
    sparsity_prior_strength: float = Field(1, exclude=True)  # see `RegressionProblem`

    @property
    def is_interaction(self) -> bool:
        return len(self.sources) > 1 or bool(self.cycle or self.input_cycles)

    def compute_features(self, series: CovariateSeries, indices: Ints) -> Floats:
        """Return [feature, *indices.shape] at the points `indices` of `series`."""
        rows = self._compute_basis(series, flat_indices := indices.ravel())
        if self.cycle:
            rows = rows[:, None] * series.fourier_basis.get_fourier_terms(self.cycle, flat_indices)
        return rows.astype(np.float32, copy=False).reshape(self.feature_count, *indices.shape)

    def _compute_basis(self, series: CovariateSeries, indices: Ints) -> Floats:
        if self.basis == "linear":
            factors = [series.get_source_values(source)[indices] for source in self.sources]
            return reduce(np.multiply, factors)[None]
        if self.basis == "one_hot":
            codes = series.category_codes[self.sources[0].covariate_index][indices]
            return codes == np.arange(1, self.feature_count + 1)[:, None]
        inputs = [series.get_source_ranks(source)[indices] for source in self.sources]
        if self.basis == "spline":
            knots = np.array(self.knots, np.float32)[:, None]
            return np.vstack([inputs[0], np.abs(inputs[0] - knots) - 0.5])
        assert self.random_projections is not None
        inputs += [
            series.fourier_basis.get_fourier_terms(cycle, indices, 1) for cycle in self.input_cycles
        ]
        frequencies, phases = self.random_projections[:, :-1], self.random_projections[:, -1:]
        return np.cos(frequencies @ np.vstack(inputs) + phases)
