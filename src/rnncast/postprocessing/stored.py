"""Parse a stored forecast table and match its rows with actual values."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rnncast.data.calendar import SECOND, format_time, to_ticks
from rnncast.data.errors import InputError
from rnncast.data.forecast import Forecast
from rnncast.data.messages import Option
from rnncast.data.notes import Note, format_count, format_quoted_list
from rnncast.data.panel import Panel, format_labels
from rnncast.data.ragged import Floats, Ints, Mask
from rnncast.io.case_folding import respell_ids
from rnncast.io.dataset import Dataset
from rnncast.io.ids import build_id_keys, combine_codes, factorize_column, to_labels
from rnncast.io.parsing.numbers import infer_column_type, read_numbers
from rnncast.io.parsing.times import read_times
from rnncast.io.table import (
    FORMULA_PREFIX_PATTERN,
    RawTable,
    is_unnamed,
    make_unique_name,
    normalize_name,
)
from rnncast.postprocessing.forecast_evaluation import ForecastEvaluation
from rnncast.postprocessing.hierarchy import (
    GROUPING_SEPARATOR,
    NOT_ADDED_COLUMN,
    Hierarchy,
    format_total_labels,
    list_grouping_columns,
    stack_series_and_totals,
)
from rnncast.postprocessing.request import ForecastRequest, percent_to_probability
from rnncast.postprocessing.requested import ForecastValues
from rnncast.postprocessing.temporal_aggregation import (
    Periods,
    compute_calendar_periods,
    find_run_starts,
)

AGGREGATE_COLUMN = "aggregate"  # names the temporal aggregate, such as "sum per MS"
PRORATED_PREFIX = "prorated "  # in that column, if steps are divided between periods
FORECAST_SUFFIX_PATTERN = r"-(mean|(lo|hi|q)-[\d.]+)_*"  # of a forecast's distribution columns
OUTPUT_COLUMN_PATTERN = (
    rf"forecast{FORECAST_SUFFIX_PATTERN}|(part|path)-.+"
    rf"|(actual|outside|total|cutoff|{AGGREGATE_COLUMN}|{NOT_ADDED_COLUMN})_*"
)


def build_aggregate_column(periods: Periods, request: ForecastRequest) -> dict[str, Any]:
    """Return the AGGREGATE_COLUMN that `score` parses; nothing if rows are single steps."""
    description = PRORATED_PREFIX * periods.is_prorated + request.aggregate_label
    return (
        {AGGREGATE_COLUMN: np.full(len(periods), description, object)}
        if request.has_temporal_aggregation
        else {}
    )


def match_forecasts_to_actuals(
    table: RawTable, data: Dataset, request: ForecastRequest
) -> tuple[ForecastEvaluation, list[Note]]:
    """Return the rows of `table` that have an actual value in `data`, and notes on the others.

    `request` defines the temporal aggregate of the rows unless `table` has an AGGREGATE_COLUMN.
    """
    reserved_names = [*data.panel.ids, *data.long_form_config.time]
    point_column, cutoff_column, aggregate_column = (
        make_unique_name(name, reserved_names) for name in ("forecast", "cutoff", AGGREGATE_COLUMN)
    )
    table = _normalize_column_names(table, reserved_names)
    id_columns = [name for name in data.panel.ids if name in table.column_names]
    if missing_columns := [
        name
        for name in (point_column, *data.long_form_config.time)
        if name not in table.column_names
    ]:
        raise InputError(
            f"The forecasts have no column {format_quoted_list(missing_columns)}, only "
            f"{format_quoted_list(table.column_names)}. Give the forecasts first, and the same ",
            Option("id"),
            " and ",
            Option("time"),
            " as when they were made.",
        )
    if _build_id_keys(data.panel.ids[id_columns]).has_duplicates:
        raise InputError(
            f"The actual values are told apart by {format_quoted_list(list(data.panel.ids))}, "
            f"but the forecasts have only {format_quoted_list(table.column_names)}. "
            "Name the columns of a series with ",
            Option("id"),
            ".",
        )
    table, times, local_times = _parse_times(table, data)
    table = table.assign_columns(dict(respell_ids(table.frame[id_columns], data.panel.ids).items()))
    prorate = False
    if aggregate_column in table.column_names:
        request, prorate = _parse_aggregate_column(table, aggregate_column, request)
    panel, series, groupings, hierarchy = _match_series(table, data, id_columns)

    notes, is_matched = list[Note](), series >= 0
    if not is_matched.any():
        raise InputError("The forecasts and the actual values have no series in common.")
    if len(unmatched_ids := table.frame.loc[~is_matched, id_columns].drop_duplicates()):
        notes.append(
            Note(
                "Not scored, having no actual values",
                tuple(format_labels(unmatched_ids)),
                warn=True,
            )
        )
    cutoff_codes = (
        factorize_column(table.frame[cutoff_column])[0]
        if cutoff_column in table.column_names
        else np.zeros_like(series)
    )
    order = np.array([_convert_times_to_ticks(times, panel), cutoff_codes, series])
    rows = np.flatnonzero(is_matched)[np.lexsort(order[:, is_matched])]
    for index in np.flatnonzero(~np.diff(order[:, rows]).any(axis=0))[:1]:
        first, second = table.frame.index[rows[index : index + 2]]
        raise InputError(
            f"Rows {first} and {second} of the forecasts are both for "
            f"{_format_series_label(panel, series[rows[index]], groupings)} at "
            f"{format_time(times[rows[index]])}. Remove one, or if they were made at "
            f"different times, say when in a column '{cutoff_column}'."
        )
    shifts = np.zeros(len(panel), int) if groupings else data.shifts
    periods = _infer_periods(
        panel,
        shifts,
        series[rows],
        cutoff_codes[rows],
        times[rows],
        local_times[rows],
        request,
        prorate,
    )
    starts_early = periods.start < data.panel.starts.min()
    has_actual: Mask = ~np.isnan(periods.aggregate_actuals(panel, request.combine)) & ~starts_early
    if not has_actual.any():
        raise InputError(
            f"No forecast has an actual value yet: they run from {format_time(times.min())} to "
            f"{format_time(times.max())}, and the actual values from {data.describe()['span']}."
        )
    if early_count := int(starts_early.sum()):
        text = (
            f"Left out {format_count(early_count, 'row')} whose period starts "
            "before the actual values. To score those, give the earlier values too."
        )
        notes.append(Note(text, warn=True))
    if pending_count := int((~has_actual & ~starts_early).sum()):
        notes.append(Note(f"No actual value yet for {format_count(pending_count, 'row')}."))

    # A total may have an actual value where one of its adjusted series has none.
    time_codes = combine_codes([cutoff_codes[rows], pd.factorize(times[rows])[0]], len(rows))
    is_total = series[rows] >= (hierarchy.total_indices.shape[1] if hierarchy else len(panel))
    is_used = has_actual | np.isin(time_codes, time_codes[has_actual & is_total])
    table = table.select_rows(rows[is_used])
    stored_values, request = _read_forecast_values(
        table, point_column, replace(request, groupings=groupings)
    )
    data_columns = [
        *reserved_names,
        *list_grouping_columns(groupings),
        *(name for columns in data.long_form_config.columns_by_role.values() for name in columns),
    ]
    models = {"forecast": stored_values}
    for name, values in _read_extra_forecasts(
        table, [point_column, *data_columns], stored_values, notes
    ).items():
        if hierarchy and not request.is_extremum:
            row_keys = periods.series[is_used], time_codes[is_used]
            values = _propagate_adjustments(
                values, stored_values.output_point, hierarchy, *row_keys
            )
        models[name] = ForecastValues(Forecast(values), values)
    scored_rows = np.flatnonzero(has_actual[is_used])
    models = {
        name: ForecastValues.concatenate([model], scored_rows) for name, model in models.items()
    }
    return ForecastEvaluation(panel, periods[has_actual], models, request), notes


def _parse_times(table: RawTable, data: Dataset) -> tuple[RawTable, pd.Index, pd.Index]:
    """Return the rows that have a time, their exact times, and their wall-clock times as written.

    The two differ where a column of text has several UTC offsets.
    """
    config = replace(data.long_form_config, dates=None, time_format=())
    parsed, codes = read_times(table, config, [])
    table, times = table.select_rows(codes >= 0), parsed.times[codes[codes >= 0]]
    if getattr(times, "tz", None) is None or data.panel.calendar.zone is None:
        return table, times, times
    exact, exact_codes = read_times(table, replace(config, timezone="UTC"), [])
    local, local_codes = read_times(table, replace(config, timezone=None), [])
    exact_times = exact.times[exact_codes].tz_convert(data.panel.calendar.zone)
    return table, exact_times, local.times[local_codes]


def _propagate_adjustments(
    adjusted: Floats, stored: Floats, hierarchy: Hierarchy, series: Ints, time_codes: Ints
) -> Floats:
    """Add the series' adjustments to every unadjusted total. Values are [row, 1]."""
    series_count, differences = hierarchy.total_indices.shape[1], (adjusted - stored)[:, 0]
    grid = np.zeros((len(hierarchy.ids), time_codes.max() + 1))
    grid[series, time_codes] = differences
    grid[series_count:] = hierarchy.summing_matrix @ grid[:series_count]
    return np.where(differences[:, None] == 0, stored + grid[series, time_codes, None], adjusted)


def _normalize_column_names(table: RawTable, reserved_names: list[str]) -> RawTable:
    """Restore headers that spreadsheets and databases rewrite: Forecast Lo 80, forecast_lo_80."""
    for name in table.column_names:
        output_name = normalize_name(name)
        if re.match(r"(forecast|part|path)[_.]\w", output_name):
            output_name = re.sub(r"(?<=[a-z])[_.]", "-", output_name).replace("_", ".")
        matches = [
            reserved
            for reserved in reserved_names
            if normalize_name(reserved) == normalize_name(name)
        ]
        if matches or re.fullmatch(f"forecast_*|{OUTPUT_COLUMN_PATTERN}", output_name):
            new_name = name if name in reserved_names else [*matches, output_name][0]
            table = table if new_name in table.column_names else table.rename_column(name, new_name)
    return table


def _parse_aggregate_column(
    table: RawTable, column: str, request: ForecastRequest
) -> tuple[ForecastRequest, bool]:
    """Return `request` with the aggregate that `column` names, and whether it is prorated."""
    cells = to_labels(table.frame[column]).fillna("").to_numpy()
    parsed = request.with_aggregate(cells[0].removeprefix(PRORATED_PREFIX))
    if parsed is None:
        raise InputError(
            f"In the forecasts: {table.describe_cell(column, 0)}, not, say, 'sum per MS'."
        )
    if (differs := cells != cells[0]).any():
        raise InputError(
            f"In the forecasts: {table.describe_cell(column, differs.argmax())}, and the first row "
            f"'{cells[0]}'. Score each kind of row on its own."
        )
    if (
        request.per not in (None, parsed.per)
        or request.cumulative > parsed.cumulative
        or request.combine not in ("sum", parsed.combine)
    ):
        raise InputError(
            f"The forecasts say that each row is a {parsed.aggregate_label}, "
            f"not a {request.aggregate_label}. Leave out ",
            Option("per"),
            ", ",
            Option("cumulative"),
            " and ",
            Option("combine"),
            ".",
        )
    return parsed, cells[0].startswith(PRORATED_PREFIX)


def _format_series_label(panel: Panel, series: int, groupings: tuple[str, ...]) -> str:
    row = panel.ids.iloc[[series]]
    if groupings and row.iloc[:, -1].notna().all():
        return format_total_labels(row)[0]
    return format_labels(row.dropna(axis=1))[0]


def _read_extra_forecasts(
    table: RawTable, reserved_names: list[str], stored: ForecastValues, notes: list[Note]
) -> dict[str, Floats]:
    """Return other numeric columns as [row, 1] forecasts; empty cells take the `stored` value."""
    unused, forecasts, normalized_names = [], {}, set(map(normalize_name, reserved_names))
    for name in table.column_names:
        if normalize_name(name) in normalized_names or re.fullmatch(
            f"{OUTPUT_COLUMN_PATTERN}|.+{FORECAST_SUFFIX_PATTERN}", name
        ):
            continue
        if infer_column_type(table, name) not in ("whole", "number") or is_unnamed(name):
            unused.append(name)
            continue
        values = read_numbers(table, [name], None, [])[0].T
        if empty_count := int(np.isnan(values).sum()):
            notes.append(
                Note(f"Took 'forecast' for {format_count(empty_count, 'empty cell')} of '{name}'.")
            )
        forecasts[name] = np.where(np.isnan(values), stored.output_point, values)
    if unused:
        notes.append(Note(f"Columns not scored, having no numbers: {format_quoted_list(unused)}."))
    return forecasts


def _build_id_keys(ids: pd.DataFrame) -> pd.Index:
    """Return `ids` as text keys, without the apostrophe that escapes formulas in CSV files."""
    if not len(ids.columns):
        return pd.Index(np.zeros(len(ids)))
    escape_pattern = f"^'(?={FORMULA_PREFIX_PATTERN})"
    return build_id_keys(
        ids.apply(lambda cells: to_labels(cells).str.replace(escape_pattern, "", regex=True))
    )


def _match_series(
    table: RawTable, data: Dataset, id_columns: list[str]
) -> tuple[Panel, Ints, tuple[str, ...], Hierarchy | None]:
    """Return the actual series and totals, each row's index in them or -1, groupings and totals."""
    panel, frame = data.panel, table.frame
    indices = _build_id_keys(panel.ids[id_columns]).get_indexer(_build_id_keys(frame[id_columns]))
    column = make_unique_name("total", [*panel.ids, *data.long_form_config.time])
    cells = to_labels(frame[column]).fillna("").to_numpy() if column in frame else np.array([""])
    if not (groupings := tuple(filter(None, pd.unique(cells)))):
        return panel, indices, (), None

    # A total contains the series that were forecast with it; their rows hold its attributes.
    is_bottom_level = cells == ""
    target_columns = list(panel.ids)[-1:] if len(data.long_form_config.target) > 1 else []
    columns = {
        grouping: [
            *table.require_columns(tuple(list_grouping_columns([grouping])), Option("total")),
            *target_columns,
        ]
        for grouping in groupings
    }
    names = list(
        dict.fromkeys([*id_columns, *(name for group in columns.values() for name in group)])
    )
    members, first_rows = np.unique(indices[is_bottom_level], return_index=True)
    if not len(members) or members[-1] < 0:
        return panel, np.full(len(frame), -1), (), None
    unmatched = frame.loc[is_bottom_level & (indices < 0), names]
    members, attributes = (
        members[members >= 0],
        frame.loc[is_bottom_level, names].iloc[first_rows[members >= 0]],
    )
    typed_ids = panel.ids[id_columns].iloc[members].reset_index(drop=True)
    hierarchy = Hierarchy.from_attributes(
        attributes.reset_index(drop=True).assign(**typed_ids), columns, column
    )
    if NOT_ADDED_COLUMN in frame:
        exclusions = (
            to_labels(frame.loc[attributes.index, NOT_ADDED_COLUMN])
            .fillna("")
            .str.split(GROUPING_SEPARATOR)
        )
        is_included = [
            [grouping not in excluded for excluded in exclusions] for grouping in groupings
        ]
        hierarchy = replace(hierarchy, is_included=np.array(is_included))
    panel = panel.take(members)
    indices = _build_id_keys(hierarchy.ids).get_indexer(_build_id_keys(frame[[*names, column]]))
    # A total with an unmatched series is not scored: its actual value would be too low.
    for grouping, grouping_columns in columns.items():
        indices[
            (cells == grouping)
            & _build_id_keys(frame[grouping_columns]).isin(
                _build_id_keys(unmatched[grouping_columns])
            )
        ] = -1
    return (
        stack_series_and_totals(panel, hierarchy.aggregate_history(panel), hierarchy.ids),
        indices,
        groupings,
        hierarchy,
    )


def _convert_times_to_ticks(times: pd.Index, panel: Panel) -> Ints:
    calendar = panel.calendar
    if isinstance(times, pd.DatetimeIndex) == (calendar.scale == "steps"):
        raise InputError(
            f"The forecasts' time {format_time(times[0])} is not like the actual values'."
        )
    is_zoned = calendar.zone is not None and getattr(times, "tz", None) is not None
    return to_ticks(times, wall=not is_zoned)


def _find_labels(labels: Ints, ticks: Ints) -> tuple[Ints, Mask, Mask]:
    """Return each tick's index in `labels`, and masks of ticks outside and between the labels."""
    indices = np.minimum(np.searchsorted(labels, ticks), len(labels) - 1)
    is_outside = (ticks < labels[0]) | (ticks > labels[-1])
    return indices, is_outside, (labels[indices] != ticks) & ~is_outside


def _infer_periods(
    panel: Panel,
    shifts: Ints,
    series: Ints,
    cutoff_codes: Ints,
    times: pd.Index,
    local_times: pd.Index,
    request: ForecastRequest,
    prorate: bool,
) -> Periods:
    """Return the period of every row. `cutoff_codes` separate several forecasts of one series."""
    calendar, per, ticks = panel.calendar, request.per, _convert_times_to_ticks(times, panel)
    first, stop, offset_steps = np.zeros((3, len(series)))
    is_zoned = getattr(times, "tz", None) is not None and calendar.zone is not None
    for shift in np.unique(shifts[series]):
        rows = shifts[series] == shift
        begin, end = panel.starts.min(), panel.ends.max() + 1
        if isinstance(per, str):
            edges, labels = compute_calendar_periods(calendar, begin, end, shift, per, prorate)
        else:
            edges = np.arange(begin, end + 1.0)
            labels = calendar.to_times(np.arange(begin, end), shift)
        label_ticks = to_ticks(labels, wall=not is_zoned)
        indices, is_outside, is_between = _find_labels(label_ticks, ticks[rows])
        if (
            is_zoned and is_between.any()
        ):  # the forecasts and the actual values differ in UTC offset
            wall_ticks = (to_ticks(index, wall=True) for index in (labels, local_times[rows]))
            indices, is_outside, is_between = _find_labels(*wall_ticks)
            if calendar.scale == "elapsed":
                steps = (ticks[rows] - label_ticks[indices]) / SECOND / (calendar.step_seconds or 1)
                is_between |= ~is_outside & (steps % 1 != 0)
                offset_steps[rows] = np.where(is_outside, 0, steps)
        if is_between.any():
            raise InputError(
                f"The forecast for {format_time(times[rows][is_between.argmax()])} falls between "
                "two times of the actual values. Give both one frequency, or the ",
                Option("per"),
                " of the forecasts.",
            )
        first[rows] = np.where(is_outside, np.where(indices == 0, begin - 1, end), edges[indices])
        stop[rows] = np.where(is_outside, first[rows] + 1, edges[indices + 1])
    run_starts = find_run_starts(series, cutoff_codes)
    # A period ends at the UTC offset with which the next one starts.
    next_rows = (
        np.arange(len(series)) + np.r_[(np.diff(run_starts) == 0) & (first[1:] < end), False]
    )
    first, stop = first + offset_steps, stop + offset_steps[next_rows]
    stop = first + per if isinstance(per, int) else stop
    gaps = (first[1:] - stop[:-1])[(np.diff(run_starts) == 0) & (stop[1:] <= panel.ends.max())]
    if len(gaps) and per is None and gaps.min() > 0:
        raise InputError(
            "The forecasts skip steps of the actual values, as sums over periods do. Give the ",
            Option("per"),
            " that they were made with.",
        )
    positions = np.floor(first).astype(int)
    row_times = times if isinstance(per, str) else positions
    periods = Periods.from_edges(series, positions[run_starts], first, stop, row_times)
    return periods.to_cumulative() if request.cumulative else periods


def _read_forecast_values(
    table: RawTable, point_column: str, request: ForecastRequest
) -> tuple[ForecastValues, ForecastRequest]:
    """Return the forecast columns of `table`, and `request` with their levels and quantiles."""

    def read_column(name: str) -> Floats:
        values = read_numbers(table, [name], None, [])[0][0]
        if np.isnan(values).any():
            raise InputError(
                f"In the forecasts: {table.describe_cell(name, np.isnan(values).argmax())}."
            )
        return values[:, None]

    def find_percent_columns(kind: str) -> dict[float, str]:
        matches = (
            re.fullmatch(rf"forecast-{kind}-(\d\d?(?:\.\d+)?)", name) for name in table.column_names
        )
        return {float(match[1]): match[0] for match in matches if match}

    lows, highs, quantile_columns = map(find_percent_columns, ("lo", "hi", "q"))
    levels = sorted(lows.keys() & highs.keys())
    names = {percent_to_probability(percent): name for percent, name in quantile_columns.items()}
    for level in levels:
        names |= {
            percent_to_probability(50 - level / 2): lows[level],
            percent_to_probability(50 + level / 2): highs[level],
        }
    grid = tuple(sorted(names))
    forecast = Forecast(
        read_column(names.get(0.5, point_column)),
        np.stack([read_column(names[probability]) for probability in grid], axis=-1)
        if grid
        else None,
        grid,
        read_column("forecast-mean" if "forecast-mean" in table.column_names else point_column),
    )
    request = replace(request, levels=tuple(levels), quantiles=tuple(sorted(quantile_columns)))
    return ForecastValues(forecast, read_column(point_column)), request
