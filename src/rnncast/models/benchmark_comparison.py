"""Comparison of a model with the best naive forecast, by a metric that all zeros cannot win."""

from dataclasses import replace

import numpy as np
from pydantic import ConfigDict, Field

from rnncast.data.backtest_forecasts import METRIC_LABELS, BacktestForecasts, score_split
from rnncast.data.calendar import WEEK
from rnncast.data.frozen_model import FrozenModel
from rnncast.data.messages import Message, Option
from rnncast.data.split import Split
from rnncast.models.methods.naive import SeasonalNaive

SEASONAL_NAIVE_LABEL = "seasonal naive"
TIE_TOLERANCE = 0.02  # maximum error difference for a tie, as a fraction of the benchmark's error


class BenchmarkComparison(FrozenModel):
    """Mean errors of a model and of the best naive benchmark. Aliases are the public JSON keys."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    measure: str
    error: float
    benchmark: str = Field(alias="rival")
    benchmark_error: float = Field(alias="rival_error")
    lag: int | None = None  # the benchmark's lag in steps; None is the season

    @staticmethod
    def from_backtest(backtest_forecasts: BacktestForecasts, model: str) -> "BenchmarkComparison":
        """Compare `model`, a name in `backtest_forecasts`, with the lowest-error naive forecast."""
        split, metric = backtest_forecasts.split, backtest_forecasts.primary_metric
        errors: dict[tuple[str, int | None], float]
        errors = {(SEASONAL_NAIVE_LABEL, None): backtest_forecasts.scores["snaive"][metric].mean()}
        if lags := _list_benchmark_lags(split):
            panel, origins = split.get_forecast_inputs()
            for name, lag in lags:
                forecast = SeasonalNaive().predict(
                    replace(panel, seasons=(lag,)), origins, split.horizon
                )
                errors[name, lag] = score_split(split, forecast)[metric].mean()
        (benchmark, benchmark_lag), benchmark_error = min(errors.items(), key=lambda item: item[1])
        error = backtest_forecasts.scores[model][metric].mean()
        return BenchmarkComparison(
            measure=metric,
            error=error,
            benchmark=benchmark,
            benchmark_error=benchmark_error,
            lag=benchmark_lag,
        )

    @property
    def is_tie(self) -> bool:
        return abs(self.error - self.benchmark_error) <= TIE_TOLERANCE * self.benchmark_error

    @property
    def score_text(self) -> str:
        errors = f"{self.error:.2f} against {self.benchmark_error:.2f}"
        return f"{METRIC_LABELS[self.measure]} {errors} for {self.benchmark}"

    @property
    def advice(self) -> str:
        """Suggested options if the model loses to the benchmark, otherwise empty."""
        if self.is_tie or not self.error > self.benchmark_error:
            return ""
        benchmark_options = Message(Option("model", "snaive"))
        if self.lag:
            benchmark_options = Message(benchmark_options, " ", Option("season", self.lag))
        return Message(
            "Tell it what it cannot see: ",
            Option("holidays"),
            ", ",
            Option("known"),
            " for prices or promotions, or ",
            Option("ignore"),
            " for an atypical period. If it still loses in a backtest with ",
            Option("folds", 5),
            ", use ",
            benchmark_options,
            ".",
        )

    def format_sentence(self, subject: str) -> str:
        """Return the comparison as a sentence about `subject`, followed by any `advice`."""
        verb = "beats" if self.error < self.benchmark_error else "loses to"
        verb = "is about level with" if self.is_tie else verb
        sentence = f"{subject} {verb} the best naive forecast: {self.score_text}."
        return Message(sentence, " ", self.advice) if self.advice else sentence


def _list_benchmark_lags(split: Split) -> list[tuple[str, int]]:
    """Return (label, lag in steps) of the weekly and yearly naive benchmarks.

    The list is empty if the median history is shorter than 52 weeks. It excludes the panel's
    season, which seasonal naive covers.
    """
    calendar = split.panel.calendar
    if calendar.scale in ("steps", "months") or WEEK % calendar.period:
        return []
    steps_per_week = len(calendar.slots) * WEEK // calendar.period
    if np.median(split.origins.history_lengths) < 52 * steps_per_week:
        return []
    # Two yearly lags: the same weekday (52 weeks) and the same date (365 days).
    lags = [("last week's values", steps_per_week)]
    lags += [
        ("last year's values", lag)
        for lag in {52 * steps_per_week, round(steps_per_week * 365 / 7)}
    ]
    return [(name, lag) for name, lag in lags if lag != split.panel.season]
