"""Inference of id and target columns, from cell values first and column names second."""

import numpy as np

from rnncast.data.errors import InputError
from rnncast.data.messages import Option
from rnncast.io.ids import combine_codes, factorize_column, to_labels
from rnncast.io.parsing.numbers import ColumnType, infer_column_type, parse_numbers
from rnncast.io.parsing.times import read_times
from rnncast.io.read_config import ReadConfig
from rnncast.io.table import RawTable, is_unnamed, normalize_name, sample_cells

# Names from Nixtla, AutoGluon, GluonTS and Prophet come first.
TARGET_COLUMN_NAMES = ("y", "target", "value")
ID_COLUMN_NAMES = ("unique_id", "item_id", "series_id", "series_name", "series", "id")
ROW_NUMBER_COLUMN_NAMES = ("id", "index", "row", "row_id", "no", "#")
TIME_OF_DAY_PATTERN = r"\d\d?:\d\d"


def find_conventional_column(names: list[str], conventional_names: tuple[str, ...]) -> str | None:
    """Return the column in `names` that matches the earliest of `conventional_names`, or None."""
    by_normalized_name = {normalize_name(name): name for name in reversed(names)}
    return next(
        (by_normalized_name[name] for name in conventional_names if name in by_normalized_name),
        None,
    )


def is_row_number_column(table: RawTable, name: str) -> bool:
    """Return whether column `name` is an exported row index."""
    if not is_unnamed(name) and normalize_name(name) not in ROW_NUMBER_COLUMN_NAMES:
        return False
    values = parse_numbers(table.frame[name], table).values
    is_consecutive = np.array_equal(np.sort(values), values.min() + np.arange(len(values)))
    are_years = 1800 <= values.min() <= values.max() <= 2100 and is_unnamed(name)
    return is_consecutive and not are_years and len(table.column_names) > 2 and len(values) > 1


def infer_id_columns(
    table: RawTable, config: ReadConfig, column_types: dict[str, ColumnType]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the id columns among `column_types`, and the subset of them that are labels.

    A label is functionally dependent on the key, as a store's name is on its number.
    """
    column_types = column_types | {name: infer_column_type(table, name) for name in config.static}
    conventional_id = find_conventional_column(list(column_types), ID_COLUMN_NAMES)
    if conventional_id and normalize_name(conventional_id) == "unique_id":
        return (conventional_id,), ()
    text_columns = [
        name
        for name, column_type in column_types.items()
        if column_type == "text" or is_id_name(name)
    ]
    clock_columns = [
        name
        for name in text_columns
        if to_labels(sample_cells(table.frame[name], 40))
        .str.fullmatch(f"{TIME_OF_DAY_PATTERN}.{{0,8}}")
        .all()
    ]
    text_columns = [
        name for name in text_columns if name not in clock_columns or not config.duplicates
    ]
    numeric_columns = [
        name
        for name in column_types
        if column_types[name] in ("whole", "number") and name not in text_columns
    ]
    targets = {*config.target, *numeric_columns} - {*config.static}
    integer_columns = [
        name for name in numeric_columns if column_types[name] == "whole" and targets - {name}
    ]
    if not integer_columns and text_columns in ([], [conventional_id]):
        return tuple(text_columns), ()

    row_count = len(table.frame)
    codes = {
        name: factorize_column(table.frame[name])[0]
        for name in (*text_columns, *integer_columns, *config.time)
    }

    def count_distinct(*names: str) -> int:
        return int(combine_codes([codes[name] for name in names], row_count).max()) + 1

    def find_minimal_key(names: list[str], *time_columns: str) -> list[str]:
        """Drop columns, highest cardinality first, while the rest distinguish as many rows."""
        distinct_count = count_distinct(*names, *time_columns)
        order = sorted(names, key=lambda name: (name != conventional_id, count_distinct(name)))
        for name in reversed(order):
            remaining = [other for other in names if other != name]
            min_fraction = 0.9 if name in integer_columns else 1
            if count_distinct(*remaining, *time_columns) >= distinct_count * min_fraction:
                names = remaining
        return names

    # A remark or an order number is nearly unique per row, and identifies no series.
    repeating_columns = [name for name in text_columns if count_distinct(name) <= row_count / 2]
    is_short = row_count < 10 or count_distinct(*config.time) < 3
    if config.duplicates and (repeating_columns or config.freq):
        # Times may repeat within a series, so only column names and types are informative.
        key = (
            [conventional_id]
            if conventional_id in repeating_columns
            else find_minimal_key(repeating_columns)
        )
    else:
        key = find_minimal_key(
            [
                name
                for name in text_columns
                if name in repeating_columns or is_short or is_id_name(name)
            ],
            *config.time,
        )
        if count_distinct(*key, *config.time) < row_count:
            extended_key = find_minimal_key(key + integer_columns, *config.time)
            is_unique = count_distinct(*extended_key, *config.time) > 0.98 * row_count
            if (
                is_unique
                and count_distinct(*extended_key) <= row_count / 2
                and targets - {*extended_key}
            ):
                key = extended_key
        if conventional_id in repeating_columns and conventional_id not in key:
            key.append(conventional_id)
        if (
            not key
            and len(table.column_names) == 3
            and repeating_columns
            and repeating_columns[0] != table.column_names[-1]
        ):
            key = (
                repeating_columns
                if _has_disjoint_time_ranges(table, config, repeating_columns[0])
                else []
            )
    for name in (name for name in key if name in clock_columns and not config.schema.is_resolved):
        raise InputError(
            f"Column '{name}' holds times of day that tell rows apart. Make it a part of the time "
            "with ",
            Option("time", config.time[0], quote=True),
            " ",
            Option("time", name, quote=True),
            ", or give it as the id.",
        )
    # Labels are returned with the key, unless the key has a conventional id name.
    labels: list[str] = []
    series_count = count_distinct(*key)
    last_key_index = max(map(table.column_names.index, key), default=0)
    last_value_index = max(
        map(table.column_names.index, config.target or numeric_columns),
        default=len(table.column_names),
    )
    integer_labels = [
        name
        for name in integer_columns
        if count_distinct(name) > 1 or name in table.column_names[:last_key_index]
    ]
    for name in (
        []
        if key == [conventional_id]
        else text_columns + (integer_labels if series_count <= row_count / 2 else [])
    ):
        is_constant = count_distinct(*key, name) == series_count and not table.frame[name].hasnans
        is_remark = (
            count_distinct(name) == 1
            and table.column_names.index(name) > last_value_index
            and name not in table.partition_columns
        )
        is_constant = is_constant and not is_remark and name not in table.column_errors
        is_not_only_target = name in text_columns or targets - {*key, *labels, name}
        if is_constant and is_not_only_target and name not in (*key, *config.static):
            labels.append(name)
    ids = tuple(name for name in table.column_names if name in key + labels)
    return ids, tuple(name for name in ids if name in labels)


def _has_disjoint_time_ranges(table: RawTable, config: ReadConfig, name: str) -> bool:
    """Return whether the values of column `name` occupy non-overlapping time ranges."""
    order = np.argsort(read_times(table, config, [])[1])
    codes, cells = factorize_column(table.frame[name])
    run_count = np.count_nonzero(np.diff(codes[order])) + 1
    return not cells.hasnans and run_count == len(cells) > 1 and np.bincount(codes).min() > 1


def is_id_name(name: str) -> bool:
    return normalize_name(name) in ID_COLUMN_NAMES or normalize_name(name).endswith("_id")
