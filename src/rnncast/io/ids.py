"""Encoding of id columns as series indices, in the sorted order of the ids."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rnncast.data.errors import InputError
from rnncast.data.messages import Option
from rnncast.data.notes import Note, format_quoted_list
from rnncast.data.ragged import Ints
from rnncast.io.table import FORMULA_PREFIX_PATTERN, RawTable, to_arrow_text, try_cast


def factorize_column(column: pd.Series) -> tuple[Ints, pd.Index]:
    """Return the code of every row and the unsorted unique cells, which include a missing one."""
    try:
        codes, cells = pd.factorize(column)  # twice as fast on text, if no cell is empty
        return pd.factorize(column, use_na_sentinel=False) if (codes < 0).any() else (codes, cells)
    except (TypeError, pa.ArrowException) as error:
        raise InputError(f"Column '{column.name}' holds lists or objects, not values.") from error


def combine_codes(columns: list[Ints], row_count: int) -> Ints:
    """Return dense codes for the combinations of dense `columns`, in lexicographic order."""
    codes = columns[0] if columns else np.zeros(row_count, np.int64)
    for column in columns[1:]:
        codes = pd.factorize(codes * (int(column.max()) + 1) + column, sort=True)[0]
    return codes


def find_first_rows(codes: Ints) -> Ints:
    """Return the index of the first occurrence of every dense code."""
    rows = np.empty(codes.max() + 1, np.int64)
    rows[codes[::-1]] = np.arange(len(codes))[::-1]
    return rows


def read_ids(table: RawTable, names: tuple[str, ...]) -> tuple[Ints, pd.DataFrame]:
    """Return the series index of every row, and the columns `names` with one row per series."""
    encoded = {name: factorize_column(table.frame[name]) for name in names}
    # The rows of a series are mostly contiguous, so only the first row of a run is ranked.
    is_run_start = np.zeros(len(table.frame), bool)
    is_run_start[:1] = True
    for codes, _ in encoded.values():
        is_run_start[1:] |= codes[1:] != codes[:-1]
    run_starts = np.flatnonzero(is_run_start)
    ranks, cells = [], {}
    for name, (codes, unique_cells) in encoded.items():
        unique_cells = unique_cells if table.is_typed else _infer_id_type(unique_cells)
        ranks.append(_rank_values(unique_cells)[codes[run_starts]])
        cells[name] = (codes, unique_cells)
    series = combine_codes(ranks, len(run_starts))
    rows = run_starts[find_first_rows(series)]
    id_columns = {name: unique_cells[codes[rows]] for name, (codes, unique_cells) in cells.items()}
    id_columns = (
        {name: table.frame[name].iloc[rows].array for name in names}
        if table.is_typed
        else id_columns
    )
    ids = pd.DataFrame(id_columns, pd.RangeIndex(len(rows)))
    if names and (lacks_id := ids.isna().all(axis=1).to_numpy()).any():
        raise InputError(
            f"{table.describe_cell(names[0], rows[lacks_id.argmax()])}, so the row has no id. "
            "Fill it in, remove the row, or choose other columns with ",
            Option("id"),
            ".",
        )
    return series.repeat(np.diff(run_starts, append=len(is_run_start))), ids


def note_suspicious_ids(ids: pd.DataFrame, notes: list[Note]) -> None:
    """Note ids that may be misspelled (North, NORTH) or that resemble a formula (=1+1)."""
    for name, column in ids.items():
        if column.dtype.kind not in "iuf":
            text = pc.unique(to_arrow_text(column))
            normalized = pc.utf8_lower(pc.utf8_trim(pc.utf8_normalize(text, "NFKC"), " ."))
            similar_ids = text.filter(
                normalized.to_pandas().duplicated(keep=False).to_numpy()
            ).to_pylist()
            if similar_ids:
                message = (
                    f"Kept apart ids in '{name}' that look alike: "
                    f"{format_quoted_list(similar_ids)}."
                )
                notes.append(Note(message, warn=True))
            if formula_ids := text.filter(
                pc.match_substring_regex(text, f"^{FORMULA_PREFIX_PATTERN}")
            ).to_pylist():
                explanation = "get an apostrophe in CSV output, so that no spreadsheet runs them"
                notes.append(
                    Note(f"Ids such as {format_quoted_list(formula_ids[:1])} {explanation}.")
                )


def _infer_id_type(cells: pd.Index) -> pd.Index:
    """Return text `cells` as integers if the conversion round-trips, else as trimmed text."""
    if cells.dtype.kind in "iu" or isinstance(cells, pd.CategoricalIndex):  # or column names
        return cells
    text = pc.utf8_trim_whitespace(to_arrow_text(cells))
    integers = None if text.null_count else try_cast(text, pa.int64())
    if integers is not None and integers.cast(pa.string()).equals(text):
        return pd.Index(integers.to_numpy())
    return pd.Index(text.to_pylist())


def rank_ids(ids: pd.DataFrame) -> Ints:
    """Return the dense lexicographic rank of every row of `ids`."""
    return combine_codes([_rank_values(pd.Index(cells)) for _, cells in ids.items()], len(ids))


def _rank_values(cells: pd.Index) -> Ints:
    """Return dense ranks by value, so that categoricals sort like their underlying values."""
    values = pd.Index(np.asarray(cells, object) if cells.hasnans else np.asarray(cells))
    if values.dtype == object and values.inferred_type.startswith("mixed"):
        values = values.map(repr)
    return pd.factorize(values, sort=True, use_na_sentinel=False)[0]


def build_id_keys(ids: pd.DataFrame) -> pd.MultiIndex:
    """Return `ids` as text keys, which match across tables regardless of dtype."""
    return pd.MultiIndex.from_arrays([to_labels(column).fillna("") for _, column in ids.items()])


def to_labels(column: pd.Series) -> pd.Series:
    """Return `column` as trimmed text, in which 1, 1.0 and "1" are equal."""
    text = pc.utf8_trim_whitespace(to_arrow_text(column))
    return pd.Series(pc.replace_substring_regex(text, r"^(\d+)\.0$", r"\1").to_pylist(), dtype="O")
