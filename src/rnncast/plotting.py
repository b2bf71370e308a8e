"""History and forecasts as one figure, for notebooks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure
from plotly.subplots import make_subplots

from rnncast.api_wrapper import wrap_public_api
from rnncast.data.errors import InputError
from rnncast.data.notes import format_quoted_list
from rnncast.data.ragged import Ints
from rnncast.io.dataset import Dataset, read_dataset
from rnncast.io.ids import build_id_keys
from rnncast.io.parsing.times import read_times
from rnncast.io.read_config import ReadConfig, ReadOptions
from rnncast.io.readers.source import load_table
from rnncast.io.table import RawTable, make_unique_name
from rnncast.options import build_read_config, validate_integer, validate_options
from rnncast.report import traces
from rnncast.results.forecasts import Result


@wrap_public_api
def plot(
    history: Any,
    forecast: Any,
    *,
    series: object = None,
    most: int = 6,
    last: int | None = None,
    **options: Unpack[ReadOptions],
) -> Figure:
    """Plot each series' history, point forecast and prediction intervals.

    Args:
        history: The table that was forecast.
        forecast: A table of forecasts, or the `Result` of `predict`.
        series: The series to plot: an id, a tuple of ids, or a list of either.
        most: The maximum number of series to plot if `series` is None.
        last: The number of history steps to show; by default ten horizons, and at least 120.
        options: Read options for `history`, as for `rnncast.forecast`.

    Returns:
        A Plotly figure with one subplot per series.

    Example:
        >>> table = rnncast.forecast("examples/sales.csv", horizon=6, model="smooth")
        >>> figure = rnncast.plot("examples/sales.csv", table, most=2)
    """
    base_config = ReadConfig(keeps_new_series=True)
    if isinstance(forecast, Result):
        base_config, forecast = forecast.data.read_config, forecast.frame
    dataset = read_dataset(
        history, build_read_config(validate_options(options, ReadOptions, plot), base=base_config)
    )
    panel, table = dataset.panel, load_table(forecast, ReadConfig(), [])
    point_column = _find_point_column(dataset, table)
    times, time_codes = read_times(table, replace(dataset.long_form_config, dates=None), [])
    levels = [
        name.removeprefix("forecast-lo-") for name in table.column_names if "forecast-lo-" in name
    ]

    history_ids, forecast_ids = _format_ids(panel.ids), _format_ids(table.frame[list(panel.ids)])
    selected = _select_series(
        history_ids, forecast_ids, series, validate_integer("most", most, 1, 100)
    )
    labels = (
        panel.format_labels(selected) if len(panel.ids.columns) else dataset.long_form_config.target
    )
    column_count = 1 if len(selected) <= 3 else 2
    row_count = -(-len(selected) // column_count)
    titles = list(map(traces.escape_label, labels))
    figure = make_subplots(
        row_count, column_count, subplot_titles=titles, vertical_spacing=0.3 / row_count
    )
    for subplot_index, series_index in enumerate(selected):
        rows = np.flatnonzero(forecast_ids == history_ids[series_index])
        rows = rows[np.argsort(time_codes[rows])]
        frame = table.frame.iloc[rows]
        bounds = {
            float(level): (
                _get_float_column(frame, f"forecast-lo-{level}"),
                _get_float_column(frame, f"forecast-hi-{level}"),
            )
            for level in levels
        }
        timestamps = traces.format_timestamps(times.times[time_codes[rows]])
        segment = traces.ForecastSegment(timestamps, _get_float_column(frame, point_column), bounds)
        step_count = (
            max(10 * len(rows), 120) if last is None else validate_integer("last", last, 1, 10**9)
        )
        series_traces = [
            _build_history_trace(dataset, series_index, step_count),
            *traces.build_forecast_traces("Forecast", [segment], color=traces.BLUE),
        ]
        figure.add_traces(
            series_traces,
            rows=subplot_index // column_count + 1,
            cols=subplot_index % column_count + 1,
        )
    figure.update_xaxes(traces.build_time_axis(panel.calendar)).update_annotations(font_size=13)
    figure.layout.template = traces.build_theme()
    # A unified hover label would show the first forecast at the last dates of the history.
    figure.update_layout(hovermode="closest")
    return figure.update_layout(height=60 + 240 * row_count, margin_t=36, showlegend=False)


def _find_point_column(dataset: Dataset, table: RawTable) -> str:
    key_columns = [*dataset.panel.ids, *dataset.long_form_config.time]
    point_column = make_unique_name("forecast", key_columns)
    if missing := [name for name in (*key_columns, point_column) if name not in table.column_names]:
        raise InputError(
            f"The forecasts have no column {format_quoted_list(missing)}, "
            f"only {format_quoted_list(table.column_names)}. "
            "Give the history first, and the same id= and time= as for the forecast."
        )
    return point_column


def _format_ids(ids: pd.DataFrame) -> pd.Index:
    """Return one string per row of `ids`, so that 7 in a frame matches "7" in a file."""
    return pd.Index(
        list(map(" / ".join, build_id_keys(ids))) if len(ids.columns) else [""] * len(ids)
    )


def _select_series(
    history_ids: pd.Index, forecast_ids: pd.Index, series: object, max_count: int
) -> Ints:
    """Return the indices in `history_ids` of `series`, or of the first `max_count` forecast."""
    has_forecast = history_ids.isin(forecast_ids)
    if not has_forecast.any():
        raise InputError("The history and the forecasts have no series in common.")
    if series is None:
        return np.flatnonzero(has_forecast)[:max_count]
    requested: Sequence[object] = series if isinstance(series, list) else [series]
    names = [" / ".join(map(str, key)) if isinstance(key, tuple) else str(key) for key in requested]
    if not names or (set(names) - set(history_ids[has_forecast])):
        missing = [name for name in names if name not in history_ids[has_forecast]]
        raise InputError(
            f"There is no series {format_quoted_list(missing) or 'named'}. "
            f"Try {format_quoted_list(list(history_ids[has_forecast]), 5)}."
        )
    return history_ids.get_indexer_for(names)


def _get_float_column(frame: pd.DataFrame, name: str) -> np.ndarray:
    return frame[name].astype(float).to_numpy()


def _build_history_trace(dataset: Dataset, series_index: int, step_count: int) -> traces.Trace:
    panel = dataset.panel
    steps = np.arange(panel.lengths[series_index])[-step_count:]
    times = panel.calendar.to_times(
        panel.starts[series_index] + steps, int(dataset.shifts[series_index])
    )
    return traces.build_history_trace(
        "Actual",
        traces.format_timestamps(times),
        panel.values[panel.ragged.offsets[series_index] + steps],
    )
