"""Trading-day adjustment: scales weeks, months and quarters by their number of working days."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from rnncast.data.calendar import DAY, SECOND
from rnncast.data.effect import Effect
from rnncast.data.forecast import Forecast
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints
from rnncast.transforms.effects import (
    Adjustment,
    EffectWrapper,
    IdentityAdjustment,
    PredictFunction,
    divide_by_factors,
)

# value = base * (working days / their mean) ** elasticity, for an elasticity on this grid.
ELASTICITIES = np.linspace(0, 1.2, 25)
DEFAULT_PRIOR = np.r_[0.98, np.full(24, 0.01 / 24)] + 0.01 * np.isclose(ELASTICITIES, 1)
PRIOR_SERIES_COUNT = 5  # weight of DEFAULT_PRIOR in the empirical Bayes prior, in series
VARIANCE_INFLATION = 2.5  # differencing correlates the errors
MIN_SAMPLE_COUNT = 6  # differences in which the working days change
MIN_PROBABILITY = 0.9  # posterior probability of an effect
# A lower elasticity means trade at weekends too, with a weight per weekday. The network models that
# with its trading-day frequencies, which a Monday-to-Friday adjustment would distort.
MIN_MONTHLY_ELASTICITY = 0.4


def has_working_days(panel: Panel) -> bool:
    """Return whether steps of a week to a quarter can differ in their working days."""
    step_days = (panel.calendar.step_seconds or 0) * SECOND / DAY
    has_holidays = any(event.kind == "non-working" for event in panel.events)
    return 6.5 < step_days < 100 and (has_holidays or panel.calendar.scale == "months")


@dataclass(frozen=True, eq=False)
class WorkingDayAdjustment(Adjustment):
    panel: Panel
    elasticities: Floats  # [series]
    factors: Floats  # [origin, step]

    @cached_property
    def adjusted_panel(self) -> Panel:
        panel, repeat = self.panel, self.panel.ragged.repeat_per_series
        log_ratios = _compute_log_ratios(panel, repeat(panel.starts) + panel.ragged.step_indices)
        factors = np.exp(log_ratios * repeat(self.elasticities))
        return replace(panel, values=divide_by_factors(panel.values, factors))

    def adjust_actuals(self, actual: Floats) -> Floats:
        return actual / self.factors

    def restore_effects(self, base: Forecast) -> Forecast:
        return base.map_arrays(lambda values: values * self.factors[..., None])

    def compute_contributions(
        self, predict: PredictFunction, base_contributions: dict[str, Floats]
    ) -> dict[str, Floats]:
        base = predict(self.adjusted_panel).mean_or_point
        return base_contributions | {"working days": base * (self.factors - 1)}


class WorkingDayEffect(EffectWrapper):
    """Estimates an elasticity per series, under an empirical Bayes prior fitted to the table."""

    kind: str = "working_days"
    prior: tuple[float, ...] = tuple(DEFAULT_PRIOR)

    def fit(self, history: Panel) -> Self:
        likelihoods, prior = _compute_likelihoods(history, history.values), DEFAULT_PRIOR
        for _ in range(10):  # expectation maximization
            posteriors = likelihoods * prior / (likelihoods @ prior)[:, None]
            prior = posteriors.sum(axis=0) + PRIOR_SERIES_COUNT * DEFAULT_PRIOR
            prior /= prior.sum()
        means, stds = _estimate_elasticities(history, likelihoods, prior)
        if not (count := int(np.count_nonzero(means))):
            return self
        # The relative change per working day, in percent.
        scale = 100 / _compute_mean_working_days(history)
        percent = scale * np.median(means[means > 0])
        margin = 1.96 * scale * np.median(stds[means > 0])
        change = "one more" + f" in {count:,} of {len(history):,} series" * (count < len(history))
        low, high = percent - margin, percent + margin
        effect = Effect(name="working days", change=change, size=percent, low=low, high=high)
        return self.replace_fields(prior=tuple(prior), fitted_effects=(effect,))

    def build_adjustments(self, panel: Panel, origins: Origins, horizon: int) -> list[Adjustment]:
        if not self.fitted_effects:
            return [IdentityAdjustment(panel)]
        likelihoods = _compute_likelihoods(panel, origins.mask_future_values(panel))
        elasticities = _estimate_elasticities(panel, likelihoods, np.array(self.prior))[0]
        origin_positions = panel.starts[origins.series] + origins.history_lengths
        log_ratios = _compute_log_ratios(panel, origin_positions[:, None] + np.arange(horizon))
        factors = np.exp(log_ratios * elasticities[origins.series, None])
        return [WorkingDayAdjustment(panel, elasticities, factors)]

    def format_findings(self) -> list[str]:
        return [f"Effect of {effect.format_effect()}." for effect in self.fitted_effects]


def _compute_mean_working_days(panel: Panel) -> float:
    return (panel.calendar.step_seconds or 0) * SECOND / DAY * 5 / 7


def _compute_log_ratios(panel: Panel, positions: Ints) -> Floats:
    """Return log(working days / their nominal mean) at `positions`."""
    starts, stops = panel.calendar.get_day_ranges(np.arange(positions.min(), positions.max() + 1))
    events = [event for event in panel.events if event.kind == "non-working"]
    days_off = [day for event in events for day in event.days.tolist()]
    counts = np.busday_count(
        starts.astype("M8[D]"), stops.astype("M8[D]"), holidays=np.array(days_off, "M8[D]")
    )
    log_ratios = np.log(np.maximum(counts, 0.25) / _compute_mean_working_days(panel))
    return log_ratios[positions - positions.min()]


def _compute_likelihoods(panel: Panel, values: Floats) -> Floats:
    """Return [series, elasticity], from a log-difference regression with sandwich errors."""
    ragged = panel.ragged
    is_usable = (values > 0) & ragged.repeat_per_series(ragged.min(values) >= 0)
    y = np.log(np.where(is_usable, values, np.nan))
    x = _compute_log_ratios(panel, ragged.repeat_per_series(panel.starts) + ragged.step_indices)
    # Differences remove the trend, and in months or quarters the annual season.
    year = round(365.25 * 5 / 7 / _compute_mean_working_days(panel))
    for lag in 1, year if panel.calendar.scale == "months" else 1:
        x, y = x - ragged.lag(x, lag), y - ragged.lag(y, lag)
    x, y = np.where(np.isfinite(y), x, 0), np.nan_to_num(y)
    squares = np.add.reduceat(x**2, ragged.offsets) + 1e-12
    slopes = np.add.reduceat(x * y, ragged.offsets) / squares
    residuals = y - ragged.repeat_per_series(slopes) * x
    variances = np.add.reduceat((x * residuals) ** 2, ragged.offsets) / squares**2
    variances, counts = VARIANCE_INFLATION * variances + 0.02**2, ragged.count(np.abs(x) > 1e-9)
    dof = np.maximum(counts / 2, 1)[:, None]
    errors = (ELASTICITIES - slopes[:, None]) ** 2 / variances[:, None]
    log_likelihoods = (
        -(dof + 1) / 2 * np.log1p(errors / dof) * (counts >= MIN_SAMPLE_COUNT)[:, None]
    )
    return np.exp(log_likelihoods - log_likelihoods.max(axis=1, keepdims=True))


def _estimate_elasticities(
    panel: Panel, likelihoods: Floats, prior: Floats
) -> tuple[Floats, Floats]:
    """Return posterior means and standard deviations. The mean is 0 unless an effect is likely."""
    posteriors = likelihoods * prior / (likelihoods @ prior)[:, None]
    means = posteriors @ ELASTICITIES
    stds = np.sqrt(np.maximum(posteriors @ ELASTICITIES**2 - means**2, 0))
    min_elasticity = MIN_MONTHLY_ELASTICITY if panel.calendar.scale == "months" else 0
    is_effect = np.greater(ELASTICITIES, min_elasticity)
    return np.where(posteriors @ is_effect > MIN_PROBABILITY, means, 0), stds
