"""Entry points of parsing: convert a data source or a future table to `TypedRows`."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from rnncast.data.calendar import format_time
from rnncast.data.errors import InputError
from rnncast.data.messages import Message, Option
from rnncast.data.notes import Note, format_quoted_list
from rnncast.data.ragged import Floats, Ints
from rnncast.io.alignment.inference import TimeAxis
from rnncast.io.alignment.resampling import format_resampling_advice, suggest_resampling
from rnncast.io.alignment.rows import IGNORE_FLAG_COLUMN, TypedRows
from rnncast.io.case_folding import merge_case_variant_ids, respell_ids
from rnncast.io.ids import combine_codes, factorize_column, note_suspicious_ids, read_ids, to_labels
from rnncast.io.parsing.groups import flatten_groups
from rnncast.io.parsing.ignored_rows import compute_ignore_flags
from rnncast.io.parsing.layout import arrange_table
from rnncast.io.parsing.numbers import has_leading_zeros, parse_numbers, read_numbers
from rnncast.io.parsing.time_column import TimeColumn
from rnncast.io.parsing.times import read_times
from rnncast.io.parsing.wide import ID_COLUMN, TIME_COLUMN
from rnncast.io.read_config import ReadConfig
from rnncast.io.readers.header import reject_multiple_tables
from rnncast.io.readers.parquet import ParquetDirectory
from rnncast.io.readers.records import reject_nested_series
from rnncast.io.readers.source import load_table
from rnncast.io.table import RawTable, is_unnamed


class ImportResult(NamedTuple):
    rows: TypedRows
    long_form_config: ReadConfig  # describes `rows`, with all inferred settings
    read_config: ReadConfig  # describes the source, which may be wide
    time_columns: tuple[TimeColumn, ...]


def import_rows(source: Any, input_config: ReadConfig, notes: list[Note]) -> ImportResult:
    """Load `source` and parse it into typed long-form rows, appending decisions to `notes`."""
    table = load_table(source, input_config, notes)
    pa.default_memory_pool().release_unused()  # NumPy cannot reuse memory in Arrow's pool
    try:
        imported = _parse_table(table, input_config, notes)
    except InputError:
        # An unsupported layout may be the root cause of the error.
        (reject_nested_series if table.is_typed else reject_multiple_tables)(table.frame)
        raise
    span = source.history_span if isinstance(source, ParquetDirectory) else None
    return imported._replace(rows=replace(imported.rows, source_span=span))


def _parse_table(table: RawTable, input_config: ReadConfig, notes: list[Note]) -> ImportResult:
    table, long_config, source_config = arrange_table(
        flatten_groups(table, input_config, notes), input_config, notes
    )
    parsed, time_codes = read_times(table, long_config, notes)
    if (time_codes < 0).any():
        table, time_codes = table.select_rows(time_codes >= 0), time_codes[time_codes >= 0]
    series_codes, ids = read_ids(_keep_first_labels(table, long_config, time_codes), long_config.id)
    series_codes, ids = merge_case_variant_ids(series_codes, ids, time_codes, notes)
    note_suspicious_ids(ids, notes)
    min_rows_per_series = min(10 if input_config.duplicates else 4, len(parsed.times) / 5)
    if not input_config.id and len(ids) > 5 and len(time_codes) < min_rows_per_series * len(ids):
        single_layout = Message(Option("layout", "single"))
        if input_config.freq:
            advice = format_resampling_advice(
                single_layout, input_config.duplicates, not input_config.gaps
            )
        else:
            axis = TimeAxis.from_times(parsed.times)
            advice = suggest_resampling(
                axis, True, input_config.duplicates, Message(single_layout, " ")
            )
        raise InputError(
            f"Told apart by {format_quoted_list(long_config.id)}, {len(time_codes):,} rows make "
            f"{len(ids):,} series, as in a list of transactions. Name the columns of a series "
            "with ",
            Option("id"),
            ", or make one series of all rows. ",
            advice or Message("Add ", single_layout, "."),
        )
    columns: dict[str, Any] = {}
    for name in long_config.target:
        (columns[name],), decimal = read_numbers(table, [name], long_config.decimal, notes)
        long_config = replace(long_config, decimal=decimal)
    is_numeric = {
        domain.column: not domain.categories for domain in long_config.schema.covariate_domains
    }
    for name in long_config.known + long_config.past + long_config.static:
        columns[name] = _parse_covariate(table, name, long_config, is_numeric.get(name))
    if long_config.ignore_conditions:
        columns[IGNORE_FLAG_COLUMN] = compute_ignore_flags(table, long_config, notes)
    for name in long_config.like:
        columns[name] = _parse_covariate(table, name, long_config, is_numeric=False)
    frame = pd.DataFrame(columns, table.frame.index, copy=False)
    season = (
        long_config.season or parsed.period_counts[:1] or ((table.season,) if table.season else ())
    )
    long_config = replace(
        long_config, dates=parsed.date_order or long_config.dates, season=season
    ).replace_schema(period_counts=parsed.period_counts)
    if parsed.period_counts:
        long_config = replace(
            long_config, freq="1" if (long_config.freq or "W").upper() == "W" else long_config.freq
        )

    time_columns = parsed.columns
    if (
        len(long_config.id) == 1
        and is_unnamed(long_config.id[0])
        and ID_COLUMN not in table.column_names
    ):
        ids, long_config = ids.set_axis([ID_COLUMN], axis=1), replace(long_config, id=(ID_COLUMN,))
    if (
        len(long_config.time) == 1
        and is_unnamed(long_config.time[0])
        and TIME_COLUMN not in table.column_names
    ):
        time_columns = (replace(time_columns[0], name=TIME_COLUMN),)
        long_config = replace(long_config, time=(TIME_COLUMN,))
    rows = TypedRows(
        ids,
        series_codes,
        parsed.times,
        time_codes,
        frame,
        table.freq or parsed.freq,
        is_wide=table.is_wide,
    )
    return ImportResult(rows, long_config, source_config, time_columns)


def _keep_first_labels(table: RawTable, config: ReadConfig, time_codes: Ints) -> RawTable:
    """At prediction time, set label columns to their first value per series.

    A label that distinguishes rows with the same key and time is treated as part of the key.
    """
    if not (config.schema.is_resolved and config.schema.label_columns):
        return table
    codes = {name: factorize_column(table.frame[name])[0] for name in config.id}
    key = [codes[name] for name in config.id if name not in config.schema.label_columns]
    time_key_codes = combine_codes([time_codes, *key], len(time_codes))
    for name in config.schema.label_columns:
        if (
            combine_codes([time_key_codes, codes[name]], len(time_codes)).max()
            > time_key_codes.max()
        ):
            key.append(codes[name])
    first_row_indices = (
        pd.Series(time_codes)
        .groupby(combine_codes(key, len(time_codes)))
        .transform("idxmin")
        .to_numpy()
    )
    return table.assign_columns(
        {name: table.frame[name].array[first_row_indices] for name in config.schema.label_columns}
    )


def import_future(source: Any, config: ReadConfig, history: TypedRows) -> TypedRows:
    """Parse the future values of the known covariates in `source`, typed as in `history`."""
    config = replace(config, sheet=None, header=None).replace_schema(is_resolved=True)
    try:
        table = load_table(source, config, [])
        known_columns = dict(
            zip(config.known, table.require_columns(config.known, Option("known")))
        )
        parsed, time_codes = read_times(
            table, replace(config, time=table.require_columns(config.time, Option("time"))), []
        )
        if parsed.times.dtype.kind != history.times.dtype.kind:
            raise InputError(
                f"{format_time(parsed.times[0])} is no time like {format_time(history.times[-1])}."
            )
        table, time_codes = table.select_rows(time_codes >= 0), time_codes[time_codes >= 0]
        id_columns = [name for name in config.id if table.find_column(name)]
        id_columns = [
            name for name in id_columns if name not in config.schema.label_columns
        ] or id_columns
        ids = table.frame[list(table.require_columns(tuple(id_columns), Option("id")))]
        respelled_ids = respell_ids(ids.set_axis(id_columns, axis=1), history.ids).set_axis(
            ids.columns, axis=1
        )
        series_codes, ids = read_ids(table.assign_columns(dict(respelled_ids.items())), tuple(ids))
        is_numeric = {name: history.columns[name].dtype.kind == "f" for name in known_columns}
        columns = {
            name: _parse_covariate(table, matched_name, config, is_numeric[name])
            for name, matched_name in known_columns.items()
        }
        attributes = {
            name: _parse_covariate(
                table,
                matched_name,
                config,
                name in history.columns and history.columns[name].dtype.kind == "f",
            )
            for name in (*config.schema.label_columns, *config.static, *config.like)
            if (matched_name := table.find_column(name))
        }
    except InputError as error:
        raise InputError("In the future table (", Option("future"), "): ", error.message) from error
    frame = pd.DataFrame(columns, table.frame.index)
    rows = TypedRows(
        ids.set_axis(id_columns, axis=1), series_codes, parsed.times, time_codes, frame
    )
    return replace(
        rows,
        series_attributes=pd.DataFrame(attributes, range(len(series_codes)))
        .groupby(series_codes)
        .first(),
    )


def _parse_covariate(
    table: RawTable, name: str, config: ReadConfig, is_numeric: bool | None = None
) -> Floats | pd.Categorical:
    """Return column `name` as floats or as a text categorical; `is_numeric=None` infers which."""
    column = table.frame[name]
    if column.dtype.kind not in "iufb" or is_numeric is False:
        codes, cells = factorize_column(column)
        text = to_labels(pd.Series(cells)).mask(
            lambda labels: labels.isin(["", *table.missing_markers])
        )
        booleans = text.str.lower().map({"true": 1.0, "false": 0.0})
        if is_numeric is not False and booleans.count() == text.count():
            return booleans.to_numpy(float)[codes]
        if is_numeric is None and not isinstance(column.dtype, pd.CategoricalDtype):
            # A few words among numbers are errors to report, and do not make a categorical.
            numbers = parse_numbers(pd.Series(cells), table, config.decimal)
            number_count = (~np.isnan(numbers.values))[codes].sum()
            invalid_count = numbers.is_invalid[codes].sum()
            is_numeric = invalid_count <= 0.1 * number_count and not has_leading_zeros(text)
        if not is_numeric:
            return pd.Categorical(text).take(codes)
    return read_numbers(table, [name], config.decimal, [])[0][0]
