"""The per-series value tables that a page embeds, and the lines drawn from them."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from rnncast.data.backtest_forecasts import BacktestForecasts
from rnncast.data.forecast import Forecast
from rnncast.data.messages import Message, Option
from rnncast.data.ragged import Floats, Ints, Mask, Ragged
from rnncast.postprocessing.forecast_evaluation import ForecastEvaluation
from rnncast.postprocessing.request import ForecastRequest
from rnncast.postprocessing.requested import ForecastValues, RequestedForecasts
from rnncast.postprocessing.temporal_aggregation import Periods
from rnncast.report import traces
from rnncast.report.period_names import describe_aggregation

MAX_HOLDOUT_STEPS = 120  # per chart, but at least one whole forecast
MAX_BACKTEST_STEPS, MAX_BACKTEST_VALUES = 1000, 2_000_000  # per series; in all


@dataclass(frozen=True, eq=False)
class SeriesTable:
    """Columns of values, with rows sorted by series and then by time."""

    kind: str  # "forecast", "past", "sums" or "parts": selects the chart type
    title: str
    caption: str
    series: Ints
    times: Ints | pd.Index  # calendar indices, or period labels
    columns: list[tuple[str, Floats]]  # not a dict: model and covariate names may repeat a heading
    lines: list[dict[str, Any]] = field(default_factory=list)
    cutoffs: Ints | None = None  # per row, the calendar index of the last observation used
    aggregation_request: ForecastRequest | None = None  # set if the rows are temporal aggregates

    def __getitem__(self, rows: Mask | Ints) -> "SeriesTable":
        return replace(
            self,
            series=self.series[rows],
            times=self.times[rows],
            columns=[(name, values[rows]) for name, values in self.columns],
            cutoffs=None if self.cutoffs is None else self.cutoffs[rows],
        )

    def count_rows_per_series(self, series_count: int) -> Ints:
        return np.bincount(self.series, minlength=series_count)

    def select_series(self, series: Ints, series_count: int) -> "SeriesTable":
        """Return the rows of the indices `series`, in that order."""
        counts = self.count_rows_per_series(series_count)
        selected = Ragged(counts[series])
        return self[
            selected.repeat_per_series(Ragged(counts).offsets[series]) + selected.step_indices
        ]

    def with_line(
        self, name: str, values: Floats, style: dict[str, Any], bands: Forecast | None = None
    ) -> "SeriesTable":
        """Return a copy with `values` and the intervals of `bands` appended as columns.

        The line stores its column index, and each band its level and its lower bound's index.
        """
        columns, band_columns = [*self.columns, (name, values.ravel())], []
        for level, (low, high) in (bands.intervals if bands else {}).items():
            band_columns.append({"level": level, "low": len(columns)})
            columns += [(f"Low {level:g}%", low.ravel()), (f"High {level:g}%", high.ravel())]
        line = {"column": len(self.columns), "style": style, "bands": band_columns}
        return replace(self, columns=columns, lines=[*self.lines, line])

    def with_forecast_values(
        self, name: str, values: ForecastValues, request: ForecastRequest, **style: Any
    ) -> "SeriesTable":
        table = self.with_line(name, values.output_point, style, values.select_intervals(request))
        extra_columns = [
            (f"Quantile {percent:g}%", quantile.ravel())
            for percent, quantile in values.select_quantiles(request).items()
        ]
        if request.includes_mean and values.forecast.mean is not None:
            extra_columns.append(("Mean", values.forecast.mean.ravel()))
        return replace(table, columns=[*table.columns, *extra_columns])


def build_forecast_tables(requested: RequestedForecasts, ends: Ints) -> list[SeriesTable]:
    """Return the table of temporal aggregates, if requested, and that of single steps."""
    request, bottom_values, totals = requested.request, requested.step_values, requested.totals
    values = (
        ForecastValues.concatenate([bottom_values, totals.step_values], np.arange(len(ends)))
        if totals
        else bottom_values
    )
    steps = Periods.from_steps(np.arange(len(ends)), ends, bottom_values.output_point.shape[1])
    table = SeriesTable("forecast", "Forecast", "", steps.series, steps.start, [])
    tables = [table.with_forecast_values("Forecast", values, request, color=traces.BLUE, width=2.5)]
    if request.has_temporal_aggregation:
        periods = requested.periods
        title, caption = describe_aggregation(request).capitalize(), "As in the table of forecasts."
        aggregates = SeriesTable(
            "sums", title, caption, periods.series, periods.time, [], aggregation_request=request
        )
        tables.insert(
            0, aggregates.with_forecast_values("Forecast", requested.period_values, request)
        )
    return tables


def build_component_table(
    series: Ints, ends: Ints, point: Floats, components: dict[str, Floats]
) -> SeriesTable:
    """Return the decomposition of `point` (series x steps). `series` must be ascending."""
    steps = Periods.from_steps(series, ends, point.shape[1])
    columns = [("Forecast", point), ("Base", point - sum(components.values()))]
    columns += [
        ("Season" if name == "season" else name, values) for name, values in components.items()
    ]
    columns = [(name, values.ravel()) for name, values in columns]
    return SeriesTable("parts", "Parts", "", steps.series, steps.start, columns)


def build_holdout_table(holdout: BacktestForecasts, request: ForecastRequest) -> SeriesTable:
    split = holdout.split
    values = ForecastValues.from_forecast(holdout.models[holdout.model_name], request)
    panel, origins = split.panel, split.origins
    steps = Periods.from_steps(
        origins.series, panel.starts[origins.series] + origins.history_lengths, split.horizon
    )
    caption = "Made while fitting, without the values after the cut-off."
    actual = [("Actual", split.actual.ravel())]
    table = SeriesTable("past", "Held-out forecasts", caption, steps.series, steps.start, actual)
    table = table.with_line("Held out", values.output_point, {"color": traces.ORANGE})
    naive_style = traces.assign_line_styles([])["snaive"] | {"hidden": True}
    table = table.with_line("Seasonal naive", holdout.models["snaive"].point, naive_style)
    is_selected = _select_non_overlapping(steps, MAX_HOLDOUT_STEPS, panel.ends) & (
        steps.stop <= panel.ends[steps.series]
    )
    return replace(table, cutoffs=steps.origin - 1)[is_selected]


def build_evaluation_table(
    evaluation: ForecastEvaluation, headings: dict[str, str], include_cutoffs: bool
) -> SeriesTable:
    """Return actual values and the models in `headings`; the first one with its intervals."""
    periods, request = evaluation.periods, evaluation.request
    times = periods.time if request.has_temporal_aggregation else periods.start
    actual = [("Actual", evaluation.actual)]
    table = SeriesTable("past", "Forecasts and actual values", "", periods.series, times, actual)
    if request.has_temporal_aggregation:
        table = replace(
            table, title=describe_aggregation(request).capitalize(), aggregation_request=request
        )
    line_styles, (first, *others) = traces.assign_line_styles(list(headings)), headings
    table = table.with_forecast_values(
        headings[first], evaluation.models[first], request, **line_styles[first]
    )
    for name in others:
        table = table.with_line(
            headings[name], evaluation.models[name].output_point, line_styles[name]
        )
    if not include_cutoffs:
        return table
    max_steps = min(
        MAX_BACKTEST_VALUES // (len(evaluation.panel) * len(table.columns)), MAX_BACKTEST_STEPS
    )
    is_selected = _select_non_overlapping(periods, max_steps)
    caption = Message(
        "Only the latest forecasts that do not overlap; ", Option("output"), " writes all."
    )
    return replace(table, cutoffs=periods.origin - 1, caption="" if is_selected.all() else caption)[
        is_selected
    ]


def _select_non_overlapping(periods: Periods, max_steps: int, ends: Ints | None = None) -> Mask:
    """Return a row mask of each series' latest disjoint forecasts. Origins are evenly spaced."""
    origin, horizon = periods.origin, int((periods.stop - periods.origin).max())
    gaps = np.diff(origin)[np.diff(periods.series) == 0]
    spacing = gaps[gaps > 0].min() if gaps.any() else horizon
    stride = -(-horizon // spacing) * spacing
    ragged, complete_origin = Ragged(np.unique(periods.series, return_counts=True)[1]), origin
    if ends is not None:  # select a forecast past the series' end only if none is complete
        is_complete = origin + horizon <= ends[periods.series]
        complete_origin = np.where(
            is_complete, origin, ragged.repeat_per_series(origin[ragged.offsets])
        )
    steps_back = (
        ragged.repeat_per_series(np.maximum.reduceat(complete_origin, ragged.offsets)) - origin
    )
    return (
        (steps_back >= 0)
        & (steps_back % stride == 0)
        & (steps_back // stride < max(max_steps // horizon, 1))
    )
