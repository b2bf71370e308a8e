"""Aggregation or rejection of rows that share a series and a time."""

from dataclasses import replace

import numpy as np
import pandas as pd

from rnncast.data.errors import InputError
from rnncast.data.messages import Message, Option
from rnncast.data.notes import Note, format_count
from rnncast.data.ragged import Ints, Mask
from rnncast.io.alignment.inference import TimeAlignment, count_absent_steps
from rnncast.io.alignment.rows import TypedRows, make_series_note
from rnncast.io.alignment.time_zones import find_ambiguous_time_zone
from rnncast.io.read_config import ReadConfig

MAX_GAP_FRACTION = 0.1  # absent steps / steps with rows, above which the table is a sparse log


def merge_duplicates(
    rows: TypedRows, alignment: TimeAlignment, config: ReadConfig, notes: list[Note]
) -> tuple[TypedRows, TimeAlignment]:
    """Return one row per series and position, aggregated by `config.duplicates`."""
    if not (is_first := _is_first_occurrence(rows, alignment)).all() and not config.duplicates:
        rows, alignment = _drop_superseded_blank_rows(rows, alignment, config, notes)
        is_first = _is_first_occurrence(rows, alignment)
    if is_first.all():
        return rows, alignment
    count_text = format_count((~is_first).sum(), "repeat")
    if not (method := config.duplicates):
        row = is_first.argmin()
        is_sparse = (
            not config.gaps
            and count_absent_steps(rows.axis, alignment) > MAX_GAP_FRACTION * is_first.sum()
        )
        raise InputError(
            f"There are two rows for {rows.format_series(row)} at one time: "
            f"{rows.format_time(row - 1)} and {rows.format_time(row)}; {count_text} in all. ",
            _suggest_duplicate_fix(rows, is_first, is_sparse),
        )
    group_codes = np.cumsum(is_first, dtype=np.int64)
    covariate_method = "last" if method == "last" else "mean"
    target_method = "sum" if method == "count" else method  # the count's target column holds ones
    columns = {
        name: _aggregate_duplicates(
            column, group_codes, target_method if name in config.target else covariate_method
        )
        for name, column in rows.columns.items()
    }
    text = f"Took the {method} where rows share a time ({count_text})"
    notes.append(make_series_note(text, rows.ids, rows.axis.ragged.count(~is_first) > 0))
    rows = rows.take(is_first)
    alignment = replace(alignment, positions=alignment.positions[is_first])
    return replace(rows, columns=rows.columns.assign(**columns)), alignment


def _is_first_occurrence(rows: TypedRows, alignment: TimeAlignment) -> Mask:
    """Return a mask of the first row of every (series, position) pair."""
    is_first = np.append(True, alignment.positions[1:] != alignment.positions[:-1])
    is_first[rows.axis.ragged.offsets] = True
    return is_first


def _drop_superseded_blank_rows(
    rows: TypedRows, alignment: TimeAlignment, config: ReadConfig, notes: list[Note]
) -> tuple[TypedRows, TimeAlignment]:
    """Drop rows without a target that are duplicated by a row with one.

    They arise when observations are appended to a table with future covariates. A covariate that
    the observed row lacks takes the dropped row's value.
    """
    group_codes = np.cumsum(_is_first_occurrence(rows, alignment)) - 1
    has_target = rows.has_target(config)
    is_pair = (np.bincount(group_codes) == 2) & (np.bincount(group_codes, has_target) == 1)
    blank_rows = np.flatnonzero(is_pair[group_codes] & ~has_target)
    observed_rows = np.flatnonzero(is_pair[group_codes] & has_target)
    if not len(blank_rows):
        return rows, alignment
    is_kept, fallback_rows = np.ones(len(group_codes), bool), np.arange(len(group_codes))
    is_kept[blank_rows], fallback_rows[observed_rows] = False, blank_rows
    columns = {
        name: cells.array.take(np.where(cells.isna(), fallback_rows, np.arange(len(group_codes))))
        for name, cells in rows.columns.items()
    }
    notes.append(
        Note(f"Actual values took the place of {format_count(len(blank_rows), 'blank row')}.")
    )
    rows = replace(rows, columns=rows.columns.assign(**columns))
    return rows.take(is_kept), replace(alignment, positions=alignment.positions[is_kept])


def _aggregate_duplicates(
    column: pd.Series, group_codes: Ints, method: str
) -> np.ndarray | pd.Categorical:
    if method == "last":  # last non-missing value, by time and then by row number
        return column.groupby(group_codes).last().values
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.as_ordered().groupby(group_codes).max().array.as_unordered()
    # Sorting makes the rounding error independent of the row order.
    groups = column.iloc[np.lexsort((column, group_codes))].groupby(group_codes)
    return (groups.sum(min_count=1) if method == "sum" else groups.agg(method)).to_numpy()


def _suggest_duplicate_fix(rows: TypedRows, is_first: Mask, is_sparse: bool) -> str:
    """Return the advice for the duplicate-row error."""
    if zone := find_ambiguous_time_zone(rows.times[rows.time_codes[~is_first]]):
        return Message(
            "The clocks go back then. Name their zone, such as ", Option("timezone", zone), "."
        )
    row_numbers = rows.columns.index
    if (~is_first).sum() >= is_first.sum() > 3 and row_numbers[is_first].max() < row_numbers[
        ~is_first
    ].min():
        return Message(
            f"All times start again in row {row_numbers[~is_first].min()}, as in a second block of "
            "other figures. Name a column that tells the blocks apart with ",
            Option("id"),
            ", or keep one block. Only parts of one amount should be added up, as ",
            Option("duplicates"),
            " can.",
        )
    # In a sparse log, a period without rows has a sum of zero, but no mean.
    zero_gaps = Message(" ", Option("gaps", "zero")) if is_sparse else ""
    return Message(
        "Merge them with ",
        Option("duplicates", "sum"),
        zero_gaps,
        Message(", or with only ", Option("duplicates"), " and") if is_sparse else ", or",
        " mean, max, min, last or count, or say what tells them apart with ",
        Option("id"),
        ".",
    )
