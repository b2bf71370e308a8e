"""The results of `backtest` and `score`."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic

import numpy as np
import pandas as pd

from rnncast.data.backtest_forecasts import BacktestForecasts
from rnncast.data.messages import Message
from rnncast.data.notes import Note, format_count, format_number
from rnncast.data.ragged import Ints
from rnncast.diagnostics.anomalies import compute_interval_exceedance
from rnncast.evaluation.backtest import build_unscored_notes
from rnncast.evaluation.leaderboard import (
    build_grouped_leaderboard,
    describe_leaderboard,
    format_leaderboard,
)
from rnncast.frames import Frame
from rnncast.io.dataset import Dataset
from rnncast.models.benchmark_comparison import BenchmarkComparison
from rnncast.postprocessing.forecast_evaluation import ForecastEvaluation
from rnncast.postprocessing.stored import build_aggregate_column
from rnncast.runtime.files import PathLike

MAX_LISTED_MISSES = 5
MISS_EXCEEDANCE_THRESHOLD = 0.25  # distance beyond the widest interval / its width


@dataclass(frozen=True, eq=False, repr=False)
class ScoredResult(Generic[Frame]):
    """Forecasts with their actual values and accuracy metrics."""

    data: Dataset
    evaluation: ForecastEvaluation

    @property
    def metric(self) -> str:
        """The metric that ranks the models."""
        return "smape"

    @cached_property
    def leaderboard(self) -> pd.DataFrame:
        """`scores` as a pandas frame."""
        return build_grouped_leaderboard(self.evaluation.split_scores_by_grouping(), self.metric)

    @property
    def scores(self) -> Frame:
        """One row per model, best first; with totals, one per hierarchy level and model."""
        return self.data.to_native_frame(self.leaderboard)

    @property
    def series_scores(self) -> Frame:
        """One row per model and series or total."""
        stacked = pd.concat(self.evaluation.scores)
        models, series = (stacked.index.get_level_values(level).to_numpy() for level in (0, 1))
        columns = {"model": models} | {name: values.to_numpy() for name, values in stacked.items()}
        return self.data.to_native_frame(
            self.data.build_result_table(self.evaluation.panel.ids, series, columns, {})
        )

    def figures(self) -> dict[str, Any]:
        """Return the scores, as `--json` prints them."""
        return {"scores": json.loads(self.leaderboard.to_json(orient="records"))}


@dataclass(frozen=True, eq=False, repr=False)
class Score(ScoredResult[Frame]):
    """Stored forecasts with the actual values observed since."""

    notes: list[Note]

    @cached_property
    def frame(self) -> pd.DataFrame:
        evaluation, periods = self.evaluation, self.evaluation.periods
        values = evaluation.models["forecast"]
        columns = {"actual": evaluation.actual} | values.to_columns("forecast", evaluation.request)
        columns |= {
            name: model_values.output_point[:, 0]
            for name, model_values in evaluation.models.items()
        }
        columns |= build_aggregate_column(periods, evaluation.request)
        if bounds := list(values.select_intervals(evaluation.request).intervals.values()):
            columns["outside"] = compute_interval_exceedance(
                evaluation.actual[:, None], *bounds[-1]
            ).clip(0)[:, 0]
        return self.data.build_result_table(
            evaluation.panel.ids, periods.series, columns, {"time": periods.time}
        )

    @cached_property
    def miss_indices(self) -> Ints:
        """The rows of `frame` above `MISS_EXCEEDANCE_THRESHOLD`, in decreasing order."""
        if not self.evaluation.request.levels:
            return np.arange(0)
        exceedance = self.frame.iloc[:, -1].to_numpy()
        return np.argsort(-exceedance, kind="stable")[
            : np.count_nonzero(exceedance > MISS_EXCEEDANCE_THRESHOLD)
        ]

    @cached_property
    def miss_frame(self) -> pd.DataFrame:
        return self.frame.iloc[self.miss_indices].reset_index(drop=True)

    @property
    def forecasts(self) -> Frame:
        """Ids, time, the actual value, the stored columns and the interval exceedance `outside`."""
        return self.data.to_native_frame(self.frame)

    @property
    def misses(self) -> Frame:
        """The rows whose actual value is far outside the widest interval, worst first."""
        return self.data.to_native_frame(self.miss_frame)

    def _describe_extra_forecasts(self) -> list[str]:
        """Return a line per extra forecast column, comparing errors on the rows that differ."""
        evaluation, lines = self.evaluation, []
        stored, is_bottom_level = (
            evaluation.models["forecast"].output_point[:, 0],
            evaluation.groupings == "",
        )
        for name, values in list(evaluation.models.items())[1:]:
            rows = is_bottom_level[evaluation.periods.series] & (
                values.output_point[:, 0] != stored
            )
            stored_errors, extra_errors = (
                np.abs(point - evaluation.actual)[rows]
                for point in (stored, values.output_point[:, 0])
            )
            line = f"'{name}' differs from 'forecast' in {format_count(len(extra_errors), 'row')}"
            if len(extra_errors):
                line += (
                    f", and was closer in {np.count_nonzero(extra_errors < stored_errors):,}. "
                    f"Their mean error is {format_number(extra_errors.mean())} "
                    f"against {format_number(stored_errors.mean())}"
                )
            lines.append(f"{line}.")
        return lines

    def summary(self) -> list[str]:
        """Return lines of text with the mean scores and the worst misses."""
        leaderboard = self.leaderboard.drop(columns=["smape_rank"])
        lines = [
            f"Scored {format_count(len(self.frame), 'forecast')}. Means over series:",
            format_leaderboard(leaderboard),
        ]
        lines += self._describe_extra_forecasts()
        if leaderboard["mase"].isna().all():
            lines.append("MASE and RMSSE need actual values from before the forecasts too.")
        if levels := self.evaluation.request.levels:
            count_text = (
                format_count(len(self.miss_frame), "value") if len(self.miss_frame) else "No value"
            )
            line = f"{count_text} fell far outside the {levels[-1]:g}% interval"
            worst = self.miss_frame.head(MAX_LISTED_MISSES).to_string(
                index=False, na_rep="", float_format=format_number
            )
            lines += [f"{line}. The worst:", worst] if len(self.miss_frame) else [f"{line}."]
        return lines

    def figures(self) -> dict[str, Any]:
        """Return the scores and the misses, as `--json` prints them."""
        misses = self.miss_frame.to_json(orient="records", date_format="iso")
        return super().figures() | {"misses": json.loads(misses)}

    def report(self, path: PathLike) -> None:
        """Write a self-contained HTML report to `path`."""
        from rnncast.report.scored_pages import build_score_page

        misses = self.miss_indices, self.miss_frame.iloc[:, -1].to_numpy()
        page = build_score_page(self.data, self.evaluation, self.leaderboard, *misses, self.notes)
        page.write(path)

    def __repr__(self) -> str:
        return "\n".join([*self.summary(), *map(str, self.notes)])


@dataclass(frozen=True, eq=False, repr=False)
class Backtest(ScoredResult[Frame]):
    """Rolling-origin forecasts with their actual values and scores."""

    backtest_forecasts: BacktestForecasts  # bottom-level series, before temporal aggregation
    refit: bool
    recipe_notes: list[Note]

    @property
    def metric(self) -> str:
        return self.backtest_forecasts.primary_metric

    @cached_property
    def benchmark_comparison(self) -> BenchmarkComparison:
        """The best model other than seasonal naive against the benchmark, on single steps."""
        names = sorted(self.leaderboard["model"].unique(), key=lambda name: name == "snaive")
        return BenchmarkComparison.from_backtest(self.backtest_forecasts, names[0])

    @cached_property
    def frame(self) -> pd.DataFrame:
        evaluation, periods = self.evaluation, self.evaluation.periods
        target = self.data.long_form_config.target
        reserved_names = [*evaluation.models, *evaluation.panel.ids]
        name = target[0] if len(target) == 1 and target[0] not in reserved_names else "actual"
        columns = {name: evaluation.actual}
        for name, values in evaluation.models.items():
            columns |= values.to_columns(name, evaluation.request)
        columns |= build_aggregate_column(periods, evaluation.request)
        times = {"time": periods.time, "cutoff": periods.origin - 1}
        return self.data.build_result_table(evaluation.panel.ids, periods.series, columns, times)

    @property
    def forecasts(self) -> Frame:
        """Ids, time, cutoff, the actual value, then each model's columns."""
        return self.data.to_native_frame(self.frame)

    @property
    def notes(self) -> list[Note]:
        """The notes on the data, the recipes, unscored series and each model's forecasts."""
        model_notes = [
            replace(note, text=Message(f"{name}: ", note.text))
            for name, forecast in self.backtest_forecasts.models.items()
            for note in forecast.notes
        ]
        return [
            *self.data.notes,
            *self.recipe_notes,
            *build_unscored_notes(self.backtest_forecasts.split),
            *model_notes,
        ]

    def summary(self) -> list[str]:
        """Return lines of text with the leaderboard and the comparison with the benchmark."""
        lines = describe_leaderboard(self.leaderboard, self.backtest_forecasts.split, self.metric)
        model_names = [name for name in self.leaderboard["model"] if name != "snaive"]
        return (
            [*lines, self.benchmark_comparison.format_sentence(f"Step by step, {model_names[0]}")]
            if model_names
            else lines
        )

    def report(self, path: PathLike) -> None:
        """Write a self-contained HTML report to `path`."""
        from rnncast.report.scored_pages import build_backtest_page

        build_backtest_page(
            self.data,
            self.backtest_forecasts,
            self.evaluation,
            self.leaderboard,
            self.benchmark_comparison,
            self.refit,
            self.notes,
        ).write(path)

    def __repr__(self) -> str:
        return "\n".join([*self.summary(), *map(str, self.notes)])
