"""Format 2's linear effect, as `CovariateEffects` with the three parts that fitting never builds.

Its ridge prior is diagonal in the hinge basis and is applied at prediction time, so no conversion
to splines or to an estimated noise variance would preserve its forecasts.
"""

from typing import ClassVar, Literal

import numpy as np

from rnncast.data.ragged import Floats, Ints, Mask, Ragged
from rnncast.transforms.covariates.columns import Covariate
from rnncast.transforms.covariates.encoding import CovariateEncoding
from rnncast.transforms.covariates.regression import CovariateRegression, RegressionVariant
from rnncast.transforms.covariates.terms import CovariateSeries, Term
from rnncast.transforms.covariates.wrapper import CovariateEffects


class CentredCovariate(Covariate):
    normalization: Literal["none", "log-ratio", "difference"] = "none"  # type: ignore[assignment]

    def encode_values(self, raw_values: Floats, baselines: Floats) -> Floats:
        if self.normalization == "difference":
            raw_values = raw_values - baselines
        return super().encode_values(raw_values, baselines)


class HingeTerm(Term):
    basis: Literal["linear", "one_hot", "hinge"]  # type: ignore[assignment]

    def _compute_basis(self, series: CovariateSeries, indices: Ints) -> Floats:
        if self.basis != "hinge":
            return super()._compute_basis(series, indices)
        knots = np.array(self.knots, np.float32)[:, None]
        return np.maximum(series.get_source_values(self.sources[0])[indices] - knots, 0)


class FixedPriorRegression(CovariateRegression):
    gain_variance: ClassVar[float] = 1e-12
    terms: tuple[HingeTerm, ...]
    mean_absolute_residual: float = 1  # unused

    def _estimate_noise_variances(
        self, residuals: Floats, is_usable: Mask, ragged: Ragged
    ) -> Floats:
        return np.ones(len(ragged.lengths))


class LinearEncoding(CovariateEncoding):
    covariates: tuple[CentredCovariate, ...]


class LinearVariant(RegressionVariant):
    regression: FixedPriorRegression


class LinearEffects(CovariateEffects):
    kind: str = "linear_effects"
    encoding: LinearEncoding
    variants: tuple[LinearVariant, ...]
