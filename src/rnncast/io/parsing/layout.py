"""Layout and column role inference, and conversion of wide tables to long form."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from rnncast.data.errors import ColumnError, InputError
from rnncast.data.messages import Message, Option, join_messages
from rnncast.data.notes import Note, format_quoted_list
from rnncast.io.parsing import wide
from rnncast.io.parsing.ignored_rows import find_ignore_columns
from rnncast.io.parsing.measures import SERIAL, ColumnClassifier, add_count_column
from rnncast.io.parsing.numbers import infer_column_type
from rnncast.io.parsing.roles import (
    TARGET_COLUMN_NAMES,
    find_conventional_column,
    infer_id_columns,
    is_id_name,
    is_row_number_column,
)
from rnncast.io.parsing.time_column import match_time_part
from rnncast.io.parsing.time_roles import infer_time_columns
from rnncast.io.parsing.times import TOTAL_PATTERN
from rnncast.io.read_config import ReadConfig
from rnncast.io.table import RawTable, make_unique_name, sample_cells

SUBANNUAL_PARTS = "quarter", "month", "week", "period"
UNUSED_ROLES = {"rows": ("time", "target"), "single": ("id",)}
MAX_ADVISED_TARGETS = 3
ArrangedTable = tuple[RawTable, ReadConfig, ReadConfig]  # see `arrange_table`
STEP_PREFIX_PATTERN = r"(?i)(d|t|w|wk|day|week|month|step|period|hour)[\W_]*\d"


def arrange_table(table: RawTable, input_config: ReadConfig, notes: list[Note]) -> ArrangedTable:
    """Return `table` in long form, the config of that form, and the config of the source.

    The source config reads another table of the same layout, for example at prediction time.
    """
    table = _restore_fitted_names(table, input_config) if input_config.schema.is_resolved else table
    input_config = _resolve_column_names(table, input_config)
    if counts_rows := input_config.duplicates == "count":
        table, input_config = add_count_column(table, input_config)
    named_target = input_config.target or find_conventional_column(
        table.column_names, TARGET_COLUMN_NAMES
    )
    for message in () if named_target else table.column_errors.values():
        raise InputError(message)
    long_table, long_config, source_config = _infer_layout(
        _forward_fill_labels(table, input_config, notes), input_config, notes
    )
    used_columns = {*table.column_names} - {*_list_unassigned_columns(table, source_config)}
    for name in table.column_errors.keys() & used_columns:
        raise InputError(table.column_errors[name])
    if counts_rows:  # the source has no target column
        source_config = replace(source_config, target=())
    return (
        *wide.merge_periods_into_time(long_table, long_config, input_config, notes),
        source_config,
    )


def _restore_fitted_names(table: RawTable, config: ReadConfig) -> RawTable:
    """Return `table` with its target and covariate columns spelled as at training time."""
    for name in (
        *config.target,
        *config.known,
        *config.past,
        *(domain.column for domain in config.schema.covariate_domains),
    ):
        if (matched_name := table.find_column(name)) not in (None, name):
            table = table.rename_column(str(matched_name), name)
    return table


def _forward_fill_labels(table: RawTable, config: ReadConfig, notes: list[Note]) -> RawTable:
    """Forward-fill the leading label columns, which a pivot table writes only on a change."""
    for name, next_name in zip(
        table.column_names, table.column_names[1:] if not table.is_typed else ()
    ):
        column, value_columns = table.frame[name], (*config.target, *config.known, *config.past)
        if name in value_columns or pd.isna(column.iloc[0]) or column.isna().mean() < 0.3:
            break
        if infer_column_type(table, name) == "text" or match_time_part(name) or name in config.id:
            last_filled_indices = np.maximum.accumulate(
                np.where(column.isna(), 0, np.arange(len(column)))
            )
            is_total_row = (
                table.frame[next_name].astype(str).str.contains(TOTAL_PATTERN).to_numpy(bool)
            )
            table = table.assign_columns(
                {name: column.mask(~is_total_row, column.array[last_filled_indices])}
            )
            notes.append(Note(f"Filled the empty cells of '{name}' from the cell above."))
    return table


def _infer_layout(table: RawTable, config: ReadConfig, notes: list[Note]) -> ArrangedTable:
    """Resolve the time columns or time headers, and return the result of `arrange_table`."""
    unassigned, layout = _list_unassigned_columns(table, config), config.layout
    for role in UNUSED_ROLES.get(layout or "", ()):
        if config.columns_by_role[role] and not config.schema.is_resolved:
            raise InputError(
                Option(role), " has no effect with ", Option("layout", layout), ". Leave one out."
            )
    may_have_time_headers = layout == "rows" or not (layout or config.time or config.target)
    headers, are_certain = (
        wide.find_time_headers(unassigned, config) if may_have_time_headers else ([], False)
    )
    if layout == "rows" and not headers:
        headers = [name for name in unassigned if infer_column_type(table, name) != "text"]
    if headers and not are_certain and infer_column_type(table, headers[0]) == "text":
        headers = headers[1:]  # the id column, with a name such as V1
    other_columns = list(pd.Index(unassigned).difference(headers, sort=False))
    time_columns = (
        infer_time_columns(table, other_columns, config, allow_integer_steps=False)
        if headers and not are_certain
        else ()
    )
    is_subannual = (
        time_columns
        and not wide.are_step_headers(headers)
        and match_time_part(time_columns[0]) in SUBANNUAL_PARTS
    )
    if headers and (layout or not time_columns or is_subannual):
        return _arrange_row_per_series(table, config, headers, other_columns, notes)

    source_config = config
    if not config.time:
        is_single_column = (
            len(table.column_names) == 1
            and infer_column_type(table, table.column_names[0]) != "text"
        )
        time_columns = (
            ()
            if is_single_column
            else infer_time_columns(
                table, unassigned, config, allow_integer_steps=layout != "columns"
            )
        )
        config = source_config = replace(config, time=time_columns)
        if not (time_columns or is_single_column or layout == "columns"):
            raise InputError(
                "No column holds dates or steps. The columns are "
                f"{format_quoted_list(table.column_names)}. Name one with ",
                Option("time"),
                ", or give the row of the column names with ",
                Option("header"),
                ". If each column is a series and each row a step, say ",
                Option("layout", "columns"),
                ".",
            )
        if not time_columns:
            notes.append(Note("There is no time column, so each row is one step."))
            name = make_unique_name(wide.TIME_COLUMN, table.column_names)
            table = table.assign_columns({name: table.frame.index - table.frame.index[0] + 1})
            config = replace(
                config, time=(name,), target=(*unassigned,) if is_single_column else (), freq="1"
            )
    unassigned = _list_unassigned_columns(table, config)
    if (
        not config.target
        and layout != "columns"
        and (target := find_conventional_column(unassigned, TARGET_COLUMN_NAMES))
    ):
        config = replace(config, target=(target,))
    return _arrange_long_or_columns(table, config, source_config, notes)


def _arrange_long_or_columns(
    table: RawTable, config: ReadConfig, source_config: ReadConfig, notes: list[Note]
) -> ArrangedTable:
    """Resolve the id and target columns, melting a table that has one column per series."""
    unassigned = _list_unassigned_columns(table, config, *find_ignore_columns(table, config))
    unassigned = [name for name in unassigned if not is_row_number_column(table, name)]
    column_types = (
        {}
        if config.id and config.target
        else {name: infer_column_type(table, name) for name in unassigned}
    )
    # A year or month column beside the date is neither an id nor a series.
    classifier = ColumnClassifier(table, config)
    column_types = {
        name: column_type
        for name, column_type in column_types.items()
        if not classifier.is_time_part(name, column_type)
    }
    needs_classes = not config.target or config.duplicates
    non_measures = classifier.find_non_measures(column_types) if needs_classes else {}
    column_types |= dict.fromkeys(non_measures, "text")
    column_types = {
        name: column_type
        for name, column_type in column_types.items()
        if non_measures.get(name) != SERIAL
    }
    if not config.id and config.layout != "single":
        ids, labels = infer_id_columns(table, config, column_types)
        # In an order list with a column per item, the other columns describe the order.
        if not (config.layout == "columns" and config.duplicates and classifier.is_event_log(ids)):
            config = replace(config, id=ids).replace_schema(label_columns=labels)
    if not config.target:
        column_types = {
            name: column_type for name, column_type in column_types.items() if name not in config.id
        }
        numeric_columns = [
            name for name, column_type in column_types.items() if column_type in ("whole", "number")
        ]
        has_no_key = config.id == config.schema.label_columns
        appears_wide = len(numeric_columns) > 1 and (
            has_no_key or wide.match_period_labels(table, config, numeric_columns)
        )
        if numeric_columns and (config.layout == "columns" or (appears_wide and not config.layout)):
            series_columns = [
                name for name, column_type in column_types.items() if column_type != "text"
            ]
            config = replace(config, id=() if has_no_key else config.id).replace_schema(
                label_columns=()
            )
            long_table, long_config = wide.melt_columns(
                table, config, series_columns, not source_config.time, notes
            )
            _note_unused_columns(table, long_config, series_columns, notes)
            return long_table, long_config, replace(source_config, decimal=long_config.decimal)
        if len(numeric_columns) > 1:
            raise InputError(
                f"The target could be {format_quoted_list(numeric_columns)}. Choose with ",
                join_messages(
                    " or ", (Option("target", name, quote=True) for name in numeric_columns)
                )
                if len(numeric_columns) <= MAX_ADVISED_TARGETS
                else Option("target"),
                ", or forecast each with ",
                Option("layout", "columns"),
                ".",
            )
        if not numeric_columns and (
            non_measures or len(column_types) != 1 or not _has_digits(table, *column_types)
        ):
            reasons = "".join(f" '{name}' is {reason}." for name, reason in non_measures.items())
            text_columns = [name for name in column_types if name not in non_measures]
            others_text = (
                f" The other columns are {format_quoted_list(text_columns)}."
                if text_columns
                else ""
            )
            raise InputError(
                f"No column holds numbers to forecast.{reasons}{others_text} Count the rows with ",
                Option("duplicates", "count"),
                ", or name the column with ",
                Option("target"),
                ".",
            )
        config = replace(config, target=tuple(numeric_columns or column_types))
    has_default_names = (config.id, config.time, config.target) == (
        (wide.ID_COLUMN,),
        (wide.TIME_COLUMN,),
        (wide.VALUE_COLUMN,),
    )
    if not has_default_names and not config.schema.is_resolved:
        notes.append(Note(f"Columns: {describe_roles(config)}."))
    _note_unused_columns(table, config, [], notes)
    return table, config, config if source_config.time else source_config


def _has_digits(table: RawTable, name: str) -> bool:
    """Return whether column `name` may hold booleans, or numbers in an unknown format."""
    cells = sample_cells(table.frame[name]).astype(str)
    return cells.empty or bool(cells.str.match(r"(?i)\W*\d|true$|false$").any())


def _list_unassigned_columns(table: RawTable, config: ReadConfig, *excluded: str) -> list[str]:
    assigned = set(excluded).union(*config.columns_by_role.values())
    return [name for name in table.column_names if name not in assigned]


def _resolve_column_names(table: RawTable, config: ReadConfig) -> ReadConfig:
    """Return `config` with column names spelled as in `table`; raise for conflicting roles."""
    if config.schema.is_resolved and not all(map(table.find_column, config.id)):
        config = replace(config, id=())  # prediction input may be one series without an id
    # A `like` column may exist only in the future table, or only in the training table.
    config = replace(config, like=tuple(filter(table.find_column, config.like)))
    columns_by_role = {
        role: table.require_columns(names, Option(role))
        for role, names in config.columns_by_role.items()
    }
    role_by_column: dict[str, str] = {}
    for role, names in columns_by_role.items():
        for name in names:
            if name in role_by_column and (role_by_column[name], role) != ("id", "static"):
                message = Message(
                    f"Column '{name}' cannot be both ",
                    Option(role_by_column[name]),
                    " and ",
                    Option(role),
                    ".",
                )
                raise ColumnError(
                    message, name, Message("cannot be ", Option(role_by_column[name]), " too")
                )
            role_by_column[name] = role
    labels = tuple(
        name
        for name in map(table.find_column, config.schema.label_columns)
        if name in columns_by_role["id"]
    )
    return replace(config.replace_schema(label_columns=labels), **columns_by_role)  # type: ignore[arg-type]


def _arrange_row_per_series(
    table: RawTable,
    config: ReadConfig,
    headers: list[str],
    other_columns: list[str],
    notes: list[Note],
) -> ArrangedTable:
    """Melt a table with one row per series and times as `headers`, inferring its id columns."""
    if not config.id:
        leading_columns = table.column_names[: table.column_names.index(headers[0])]
        leading_columns = [
            name for name in leading_columns if not re.fullmatch(wide.YEAR_HEADER_PATTERN, name)
        ]
        column_types = {
            name: infer_column_type(table, name) for name in [*other_columns, *config.static]
        }
        ids = [name for name in leading_columns if column_types.get(name) in ("text", "whole")]
        ids = [name for name in ids if not is_row_number_column(table, name)] or ids
        config = replace(
            config,
            id=tuple(ids or (name for name in other_columns if column_types[name] == "text")),
        )
        has_named_id = any(column_types[name] == "text" or is_id_name(name) for name in config.id)
        is_unambiguous = (
            has_named_id
            or config.layout
            or config.schema.is_resolved
            or re.match(STEP_PREFIX_PATTERN, headers[0])
        )
        if wide.are_step_headers(headers) and not is_unambiguous:
            likely_layout, other_layout = "columns", "rows"
            if len(table.frame) < len(headers):
                likely_layout, other_layout = other_layout, likely_layout
            raise InputError(
                f"{format_quoted_list(headers, 3)} may be series or steps. If the {likely_layout} "
                "are the series, say ",
                Option("layout", likely_layout),
                "; otherwise ",
                Option("layout", other_layout),
                ".",
            )
    unmatched_headers = [
        name for name in other_columns if re.search(r"\d", name) and name not in config.id
    ]
    if len(unmatched_headers) > max(2, len(headers) / 5) and not (
        config.layout or config.schema.is_resolved
    ):
        raise InputError(
            f"The columns {format_quoted_list(unmatched_headers, 3)} may be times too, but are "
            f"unlike '{headers[0]}'. Give each format with ",
            Option("time_format"),
            ", or leave them out with ",
            Option("layout", "rows"),
            ".",
        )
    long_table, long_config = wide.melt_rows(table, config, headers, notes)
    _note_unused_columns(table, long_config, headers, notes)
    return long_table, long_config, replace(config, decimal=long_config.decimal)


def _note_unused_columns(
    table: RawTable, long_config: ReadConfig, series_columns: list[str], notes: list[Note]
) -> None:
    if unused := _list_unassigned_columns(
        table, long_config, *series_columns, *find_ignore_columns(table, long_config)
    ):
        notes.append(Note(f"Columns not used: {format_quoted_list(unused)}."))


def describe_roles(config: ReadConfig) -> str:
    """Return the column roles of `config` as text, such as "id 'store'; time 'date'"."""
    columns = config.columns_by_role | {
        "id": [name for name in config.id if name not in config.schema.label_columns]
    }
    role_columns = (columns | {"label": config.schema.label_columns}).items()
    return "; ".join(f"{role} {format_quoted_list(names)}" for role, names in role_columns if names)
