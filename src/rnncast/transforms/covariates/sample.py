"""The regression sample: the most recent points of every series, and fits to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints, Mask, Ragged
from rnncast.transforms.covariates.candidate_terms import (
    DAY_SECONDS,
    WEAK_SPARSITY_PRIOR,
    select_calendar_cycles,
)
from rnncast.transforms.covariates.columns import MAX_EXTRAPOLATION
from rnncast.transforms.covariates.encoding import CovariateEncoding
from rnncast.transforms.covariates.features import FeatureBuilder
from rnncast.transforms.covariates.prewhitening import PrewhiteningFilter, prewhiten
from rnncast.transforms.covariates.regression import CovariateRegression
from rnncast.transforms.covariates.solver import (
    RegressionProblem,
    RegressionSolution,
    compute_mean_absolute_residual,
    solve_hierarchical_regression,
)
from rnncast.transforms.covariates.structural_zeros import find_seasonal_closures
from rnncast.transforms.covariates.target_encoding import estimate_category_scores
from rnncast.transforms.covariates.target_transform import TargetTransform, TransformName
from rnncast.transforms.covariates.terms import Term

TARGET_POINT_COUNT, MAX_POINTS_PER_SERIES = 60_000, 15_000
# With many series that would cover only the same few weeks, so the sample may grow to this count.
MAX_POINT_COUNT, TARGET_POINTS_PER_SERIES = 150_000, 160
MAX_CONTROL_COLUMNS = 20
MIN_EXPLAINED_FRACTION = 1e-4  # of the residual variance; a term that explains less is dropped


class DesignMatrix(NamedTuple):
    """The features of `terms`, followed by the control variables. Rows are [feature, point]."""

    terms: Sequence[Term]
    filters: tuple[PrewhiteningFilter, ...]
    rows: Floats
    prewhitened_rows: Floats
    is_usable: Mask  # [point]

    def keep_global_main_effects(self) -> "DesignMatrix":
        """Return the matrix without interaction terms, and with no term local."""
        is_kept = np.ones(len(self.rows), bool)
        feature_counts = [term.feature_count for term in self.terms]
        is_main_effect = [not term.is_interaction for term in self.terms]
        is_kept[: sum(feature_counts)] = np.repeat(is_main_effect, feature_counts)
        terms = [
            term.replace_fields(is_local=False) for term in self.terms if not term.is_interaction
        ]
        return self._replace(
            terms=terms, rows=self.rows[is_kept], prewhitened_rows=self.prewhitened_rows[is_kept]
        )


@dataclass(frozen=True, eq=False)
class RegressionFit:
    design_matrix: DesignMatrix
    problem: RegressionProblem
    solution: RegressionSolution

    @cached_property
    def coefficients(self) -> Floats:
        """[series, feature]."""
        problem, solution = self.problem, self.solution
        coefficients = np.tile(solution.global_coefficients, (len(solution.local_effects), 1))
        random_effects = solution.get_random_effects(problem.group_indices)
        coefficients[:, problem.local_feature_indices] += random_effects
        return coefficients.astype(np.float32)

    @cached_property
    def explained_fractions(self) -> Floats:
        """[term]: approximately the explained sum of squares / the residual sum of squares."""
        problem = self.problem
        squares = np.array(
            [np.add.reduceat(row**2, problem.ragged.offsets) for row in problem.features]
        )
        explained = np.bincount(
            problem.term_indices, np.sum(squares * self.coefficients.T**2, axis=1)
        )
        residual_squares = np.sum(self.solution.residuals**2) + 1e-30
        return explained[: len(self.design_matrix.terms)] / residual_squares

    @property
    def wald_statistics(self) -> Floats:
        """[term]: approximately (effect / its standard error) ** 2."""
        fractions, point_count = self.explained_fractions, self.design_matrix.is_usable.sum()
        return fractions * point_count / self.solution.design_effects[: len(fractions)]

    @property
    def retained_term_indices(self) -> Ints:
        return np.flatnonzero(self.explained_fractions > MIN_EXPLAINED_FRACTION)

    def compute_term_effects(self) -> Floats:
        """Return the fitted effects [term, point], without those of the control variables."""
        terms, rows = self.design_matrix.terms, self.design_matrix.rows
        effects = np.zeros((len(terms), rows.shape[1]), np.float32)
        for index, row, coefficients in zip(self.problem.term_indices, rows, self.coefficients.T):
            if index < len(terms):
                effects[index] += row * self.problem.ragged.repeat_per_series(coefficients)
        return effects

    def to_regression(self, transform_name: TransformName) -> CovariateRegression:
        """Return the regression on the retained terms, or else on the first, which is near zero."""
        matrix, problem, solution = self.design_matrix, self.problem, self.solution
        term_indices = self.retained_term_indices
        term_indices = term_indices if term_indices.size else np.zeros(1, int)
        is_local_term = np.isin(term_indices, problem.term_indices[problem.local_feature_indices])
        is_kept = np.isin(problem.term_indices, term_indices)
        is_local_kept = is_kept[problem.local_feature_indices]
        weights = matrix.is_usable.astype(np.float32)
        feature_means = (matrix.rows @ weights / weights.sum())[is_kept]
        effect = self.compute_term_effects().sum(axis=0)
        effect -= problem.ragged.repeat_per_series(self.coefficients[:, is_kept] @ feature_means)
        effect = effect[matrix.is_usable]
        margin = MAX_EXTRAPOLATION * np.ptp(effect)
        local_covariance = solution.local_covariance[np.ix_(is_local_kept, is_local_kept)]
        return CovariateRegression(
            transform_name=transform_name,
            filters=matrix.filters,
            terms=tuple(
                matrix.terms[index].replace_fields(is_local=bool(is_local))
                for index, is_local in zip(term_indices, is_local_term)
            ),
            mean_absolute_residual=compute_mean_absolute_residual(
                solution.residuals, matrix.is_usable
            ),
            effect_bounds=(effect.min() - margin, effect.max() + margin),
            feature_means=feature_means,
            global_coefficients=solution.global_coefficients[is_kept].astype(np.float32),
            covariance=solution.covariance[np.ix_(is_kept, is_kept)].astype(np.float32),
            group_effects=tuple(
                effects[:, is_local_kept].astype(np.float32) for effects in solution.group_effects
            ),
            local_effects=solution.local_effects[:, is_local_kept].astype(np.float32),
            local_prior_variances=solution.local_prior_variances[is_local_kept],
            local_covariance=local_covariance.astype(np.float32),
        )


class RegressionSample:
    """The latest points of `history`, which has no future rows. Arrays are [sample point].

    The control variables are annual Fourier terms and the known `control_columns`. They are fitted
    so that they do not confound a covariate, but their effect stays in the series.
    """

    def __init__(
        self,
        encoding: CovariateEncoding,
        history: Panel,
        horizon: int,
        control_columns: Sequence[str],
    ) -> None:
        self.encoding, self.panel, self.horizon = encoding, history, horizon
        scores = _compute_leave_one_out_scores(encoding, history)
        self.features = FeatureBuilder(encoding, history, Origins.at_end(history), 1, scores)
        max_length = np.clip(
            TARGET_POINT_COUNT // len(history),
            min(MAX_POINT_COUNT // len(history), TARGET_POINTS_PER_SERIES),
            MAX_POINTS_PER_SERIES,
        )
        self.ragged = Ragged(np.minimum(history.lengths, max_length))
        repeat = self.ragged.repeat_per_series
        step_indices = repeat(history.lengths - self.ragged.lengths) + self.ragged.step_indices
        self.point_indices = repeat(history.ragged.offsets) + step_indices
        self.positions = repeat(history.starts) + step_indices
        # No covariate acts on a closed weekday, which would dilute the effect on the open ones.
        open_values = np.where(find_seasonal_closures(history), np.nan, history.values)
        self.values = open_values[self.point_indices]
        self.is_observed = ~np.isnan(self.values)
        self.median_length = float(np.median(self.ragged.lengths))
        self.control_variables = self._build_control_variables(control_columns)

    @property
    def seasons(self) -> list[int]:
        """The periods to prewhiten. A day implies its week; a year of days is a control instead."""
        step_seconds = self.panel.calendar.step_seconds or np.inf
        periods = sorted(round(period) for period in self.panel.seasons[:2] if period >= 2)
        if len(periods) == 1 and periods[0] * step_seconds == DAY_SECONDS:
            periods.append(7 * periods[0])
        max_period = 300 * DAY_SECONDS / step_seconds if step_seconds <= DAY_SECONDS else np.inf
        return [period for period in periods if period < min(self.median_length / 1.5, max_period)]

    def get_target_transform(self, name: TransformName) -> TargetTransform:
        return self.features.get_target_transform(name).repeat_per_series(self.ragged)

    def transform_target(self, name: TransformName) -> Floats:
        return self.get_target_transform(name).transform(self.values)

    def prewhiten_rows(
        self, filters: Sequence[PrewhiteningFilter], rows: Floats
    ) -> tuple[Floats, Mask]:
        return prewhiten(filters, rows, self.ragged, self.is_observed)

    def compute_term_features(self, terms: Sequence[Term]) -> list[Floats]:
        series = self.features.covariate_series
        return [term.compute_features(series, self.point_indices) for term in terms]

    def build_design_matrix(
        self, terms: Sequence[Term], filters: tuple[PrewhiteningFilter, ...]
    ) -> DesignMatrix:
        blocks = [*self.compute_term_features(terms), *self.control_variables]
        rows = np.vstack(blocks, dtype=np.float32)
        return DesignMatrix(terms, filters, rows, *self.prewhiten_rows(filters, rows))

    def fit_regression(self, matrix: DesignMatrix, target: Floats) -> RegressionFit:
        """Regress `target`, which is not yet prewhitened, on `matrix`."""
        controls = self.control_variables
        feature_counts = [*(term.feature_count for term in matrix.terms), *map(len, controls)]
        is_local = [term.is_local and len(self.panel) > 1 for term in matrix.terms]
        has_local_controls = any(is_local) and self.median_length > 100
        is_local += [has_local_controls and len(rows) <= 4 for rows in controls]
        prior_strengths = [term.sparsity_prior_strength for term in matrix.terms]
        prior_strengths += [WEAK_SPARSITY_PRIOR] * len(controls)
        block_length = int(np.clip(2 * self.horizon, 4, max(self.median_length // 12, 2)))
        problem = RegressionProblem(
            features=matrix.prewhitened_rows,
            target=self.prewhiten_rows(matrix.filters, target[None])[0][0],
            is_usable=matrix.is_usable,
            ragged=self.ragged,
            term_indices=np.repeat(np.arange(len(feature_counts)), feature_counts),
            sparsity_prior_strengths=np.array(prior_strengths),
            local_feature_indices=np.flatnonzero(np.repeat(is_local, feature_counts)),
            group_indices=[
                np.where(indices < 0, grouping.group_count, indices)
                for indices, grouping in zip(self.features.group_indices, self.encoding.groupings)
            ],
            time_block_indices=self.positions // block_length,
        )
        return RegressionFit(matrix, problem, solve_hierarchical_regression(problem))

    def _build_control_variables(self, columns: Sequence[str]) -> list[Floats]:
        """Return [feature, point] per term: the most often set `columns`, then Fourier terms."""
        known = self.panel.known
        columns = sorted(columns, key=lambda name: -np.count_nonzero(known[name] > 0))
        controls = [
            np.nan_to_num(known[name].to_numpy(np.float32)[None, self.point_indices])
            for name in columns[:MAX_CONTROL_COLUMNS]
        ]
        if "year" in select_calendar_cycles(self.panel):
            steps_per_year = 365 * DAY_SECONDS / (self.panel.calendar.step_seconds or np.inf)
            harmonic_count = int(min(steps_per_year / 2, 26 if steps_per_year < 60 else 6))
            basis = self.features.covariate_series.fourier_basis
            fourier_terms = basis.get_fourier_terms("year", self.point_indices, harmonic_count)
            controls += filter(len, np.split(fourier_terms, [4, 12]))
        return controls


def _compute_leave_one_out_scores(encoding: CovariateEncoding, history: Panel) -> dict[int, Floats]:
    """Return the target-encoded covariates by index, without leakage of a point's own target."""
    encoded_values = {}
    for index, covariate in enumerate(encoding.covariates):
        if category_count := len(covariate.category_scores):
            codes = covariate.to_category_codes(history.known[covariate.name])
            scores = estimate_category_scores(codes, category_count, history).leave_one_out
            encoded_values[index] = covariate.encode_values(scores, scores).astype(np.float32)
    return encoded_values
