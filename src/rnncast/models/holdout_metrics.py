"""Holdout metrics stored with a model, and the seasonal naive benchmark they refer to."""

from pydantic import ConfigDict, Field

from rnncast.data.backtest_forecasts import BacktestForecasts
from rnncast.data.forecast import Forecast, levels_to_probabilities
from rnncast.data.frozen_model import FrozenModel
from rnncast.data.notes import format_count, format_list
from rnncast.data.split import Split
from rnncast.models.benchmark_comparison import BenchmarkComparison
from rnncast.models.methods.naive import SeasonalNaive

COVERAGE_LEVELS = 80, 95


def add_naive_benchmark(split: Split, name: str, forecast: Forecast) -> BacktestForecasts:
    """Return the `forecast` of model `name` on `split`, paired with the seasonal naive forecast."""
    naive_forecast = SeasonalNaive().predict(*split.get_forecast_inputs(), split.horizon)
    forecasts = {name: forecast.interpolate_quantiles(levels_to_probabilities(COVERAGE_LEVELS))}
    return BacktestForecasts(split, forecasts | {"snaive": forecasts.get("snaive", naive_forecast)})


class HoldoutMetrics(FrozenModel):
    """Out-of-sample scores of the validation model. Aliases are the public JSON keys."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    forecasts: int  # number of holdout origins
    smape: float
    naive_smape: float
    mase: float | None
    naive_mase: float | None
    coverage: dict[int, float]  # percent, by interval level
    importance: dict[str, float]  # permutation importance by covariate: error increase in percent
    # None in format 1.
    benchmark_comparison: BenchmarkComparison | None = Field(None, alias="verdict")

    @staticmethod
    def from_backtest(
        backtest_forecasts: BacktestForecasts, importance: dict[str, float]
    ) -> "HoldoutMetrics":
        model_scores, naive_scores = (
            backtest_forecasts.scores[name].mean().dropna()
            for name in (backtest_forecasts.model_name, "snaive")
        )
        return HoldoutMetrics(
            forecasts=len(backtest_forecasts.split.origins),
            smape=model_scores["smape"],
            naive_smape=naive_scores["smape"],
            mase=model_scores.get("mase"),
            naive_mase=naive_scores.get("mase"),
            coverage={level: model_scores[f"coverage_{level}"] for level in COVERAGE_LEVELS},
            importance=importance,
            benchmark_comparison=BenchmarkComparison.from_backtest(
                backtest_forecasts, backtest_forecasts.model_name
            ),
        )

    def format_summary(self) -> list[str]:
        """Return the lines about the holdout in a model's summary."""
        error_text = (
            f"On {format_count(self.forecasts, 'held-out forecast')} at fitting: "
            f"sMAPE {self.smape:.2f} against {self.naive_smape:.2f} for seasonal naive"
        )
        if self.mase is not None and self.naive_mase is not None:
            error_text += f", MASE {self.mase:.2f} against {self.naive_mase:.2f}"
        coverage_texts = (
            f"{level}% intervals covered {coverage:.0f}%"
            for level, coverage in self.coverage.items()
        )
        lines = [f"{error_text}.", f"There, {' and '.join(coverage_texts)}."]
        if self.benchmark_comparison:
            lines.append(self.benchmark_comparison.format_sentence("It"))
        if self.importance:
            importance_texts = [
                f"{name} {increase:+.1f}%" for name, increase in self.importance.items()
            ]
            lines.append(
                f"Held-out error with one covariate shuffled: {format_list(importance_texts, 10)}."
            )
        return lines
