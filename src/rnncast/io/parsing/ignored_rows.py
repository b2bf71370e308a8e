"""Evaluation of the `ignore` option's COLUMN=VALUE conditions."""

import numpy as np
import pandas as pd

from rnncast.data.errors import InputError
from rnncast.data.messages import Message, Option
from rnncast.data.notes import Note, format_quoted_list
from rnncast.data.ragged import Floats
from rnncast.io.case_folding import fold_case
from rnncast.io.ids import factorize_column, to_labels
from rnncast.io.parsing.numbers import infer_column_type, parse_numbers
from rnncast.io.read_config import ReadConfig
from rnncast.io.table import RawTable

BOOLEAN_DIGITS = {"true": "1", "false": "0"}
MAX_FLAG_LEVELS = 3  # a column with more distinct numbers is a measurement, such as the target


def find_ignore_columns(table: RawTable, config: ReadConfig) -> list[str]:
    """Return the columns that only flag ignored rows, and so cannot take another role."""
    condition_columns = {table.find_column(column) for column, _ in config.ignore_conditions}
    return [
        name
        for name in table.column_names
        if name in condition_columns
        and (
            infer_column_type(table, name) in ("text", "empty")
            or table.frame[name].nunique() <= MAX_FLAG_LEVELS
        )
    ]


def compute_ignore_flags(table: RawTable, config: ReadConfig, notes: list[Note]) -> Floats:
    """Return, per row of `table`, 1.0 if any of `config.ignore_conditions` matches, else 0.0."""
    flags = np.zeros(len(table.frame))
    for column, value in config.ignore_conditions:
        if table.is_wide and not table.find_column(column):
            raise InputError(
                Option("ignore", f"{column}={value}", quote=True),
                " needs a column that marks rows, but this wide table has none of that name. To "
                f"ignore that value in all series, say '{config.target[0]}={value}'.",
            )
        (name,) = table.require_columns((column,), Option("ignore"))
        codes, cells = factorize_column(table.frame[name])
        text = to_labels(pd.Series(cells)).fillna("").map(_normalize_cell)
        numbers = parse_numbers(text, table, config.decimal).values
        is_match = (text == _normalize_cell(value)).to_numpy() | (
            numbers == _parse_number(_normalize_cell(value))
        )
        flags[is_match[codes]] = 1
        if not is_match.any():  # common at prediction time, or in one shard
            examples = (
                format_quoted_list(sorted(to_labels(pd.Series(cells)).dropna()), 5) or "nothing"
            )
            message = Message(
                f"No row has '{value}' in '{name}' (",
                Option("ignore"),
                f"), which holds {examples}.",
            )
            notes.append(Note(message, warn=not config.schema.is_resolved))
    return flags


def _normalize_cell(cell: str) -> str:
    return BOOLEAN_DIGITS.get(fold_case(cell), fold_case(cell))


def _parse_number(text: str) -> float:
    return float(pd.to_numeric(text, errors="coerce"))
