"""Rolling-origin forecast errors of many series from common cutoffs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints
from rnncast.data.sampling import sample_evenly
from rnncast.models.forecaster import Forecaster
from rnncast.models.rolling_origin import find_earliest_origins, forecast_origins

MIN_CUTOFFS, MAX_CUTOFFS = 6, 24
# Upper bounds on forecasts and on forecast values, exceeded only to reach MIN_CUTOFFS.
FORECAST_BUDGET = 4000
VALUE_BUDGET = 2_000_000
MAX_SAMPLED_SERIES = 2000  # larger panels are subsampled
HORIZON_BUCKET_COUNT = 5  # log-spaced from the first step to the last
HORIZON_BUCKET_BANDWIDTH = 0.7  # of the Gaussian kernel, in log steps


@dataclass(frozen=True, eq=False)
class BacktestResiduals:
    """Errors of forecasts from past cutoffs. Future covariate values do not affect them."""

    forecaster: Forecaster
    series: Ints  # indices of the sampled series
    errors: Floats  # [sampled series, cutoff, step]: actual - forecast; NaN if either is missing
    cutoff_offsets: Ints  # steps from each cutoff to the panel's end
    uses_mean: bool  # errors of the mean, or else of the model's point output

    @staticmethod
    def from_backtest(
        forecaster: Forecaster, panel: Panel, horizon: int, uses_mean: bool
    ) -> "BacktestResiduals":
        """Compute errors from cutoffs in the later half of the history, at most `horizon` apart."""
        span = max(int(np.quantile(panel.ends - panel.first_observed_positions, 0.75)) // 2, 1)
        width = min(horizon, span)
        budgeted_count = min(FORECAST_BUDGET, VALUE_BUDGET // width) // len(panel)
        cutoff_count = min(max(budgeted_count, MIN_CUTOFFS), MAX_CUTOFFS, span)
        spacing = min(-(-span // cutoff_count), width)
        while spacing > 1 and np.gcd(spacing, panel.season) > 1:  # visit every seasonal phase
            spacing -= 1
        cutoff_offsets = spacing * np.arange(cutoff_count, 0, -1)
        series = _sample_series_by_scale(panel)
        errors = _compute_backtest_errors(
            forecaster, panel, series, cutoff_offsets, width, uses_mean
        )
        return BacktestResiduals(forecaster, series, errors, cutoff_offsets, uses_mean)

    def compute_errors(self, panel: Panel) -> Floats:
        """Return errors [series, cutoff, step] at these cutoffs; `panel` has the same end."""
        series, width = np.arange(len(panel)), self.errors.shape[2]
        return _compute_backtest_errors(
            self.forecaster, panel, series, self.cutoff_offsets, width, self.uses_mean
        )

    def forecast_from_end(self, panel: Panel, horizon: int) -> Floats:
        """Return the [series, step] forecast of `panel`, of the statistic that `errors` measure."""
        origins = Origins.at_end(panel)
        return self.forecaster.forecast(
            panel, origins, horizon, include_mean=self.uses_mean
        ).mean_or_point

    @cached_property
    def _log_bucket_centers(self) -> Floats:
        return np.linspace(0, np.log(self.errors.shape[2]), HORIZON_BUCKET_COUNT)

    @cached_property
    def bucket_weights(self) -> Floats:
        """[step, horizon bucket]: the kernel weight of a step in a bucket."""
        distances = np.log1p(np.arange(self.errors.shape[2]))[:, None] - self._log_bucket_centers
        return np.exp(-((distances / HORIZON_BUCKET_BANDWIDTH) ** 2) / 2)

    @cached_property
    def effective_sample_sizes(self) -> Floats:
        """The approximate number of non-overlapping forecasts per horizon bucket."""
        return np.minimum(
            self.cutoff_offsets[0] / np.exp(self._log_bucket_centers), len(self.cutoff_offsets)
        )

    def interpolate_to_steps(self, bucket_values: Floats, horizon: int) -> Floats:
        """Interpolate [row, horizon bucket] to [row, step]; constant past the last bucket."""
        log_steps = np.log1p(np.arange(horizon))
        return bucket_values @ [
            np.interp(log_steps, self._log_bucket_centers, indicator)
            for indicator in np.eye(HORIZON_BUCKET_COUNT)
        ]


def has_dynamic_covariates(panel: Panel) -> bool:
    """Return whether `panel` has past or known covariates, holidays and events included."""
    return bool(len(panel.known.columns) or len(panel.past.columns))


def _sample_series_by_scale(panel: Panel) -> Ints:
    """Return up to MAX_SAMPLED_SERIES indices, evenly spaced by mean so that ids have no effect."""
    scale_order = np.argsort(panel.ragged.mean(panel.values))
    return np.sort(scale_order[sample_evenly(len(panel), MAX_SAMPLED_SERIES, np.round)])


def _compute_backtest_errors(
    forecaster: Forecaster,
    panel: Panel,
    series: Ints,
    cutoff_offsets: Ints,
    width: int,
    uses_mean: bool,
) -> Floats:
    history_lengths = panel.ends.max() - cutoff_offsets - panel.starts[series, None]
    earliest = find_earliest_origins(forecaster, panel)[series, None]
    is_eligible = (history_lengths >= earliest) & (history_lengths < panel.lengths[series, None])
    errors = np.full((*is_eligible.shape, width), np.nan)
    if is_eligible.any():
        origins = Origins(series[np.nonzero(is_eligible)[0]], history_lengths[is_eligible])
        errors[is_eligible] = forecast_origins(
            forecaster, panel, origins, width, (), uses_mean
        ).errors
    return errors
