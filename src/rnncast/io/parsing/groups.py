"""Flattening of reports whose dated rows are grouped under heading rows."""

import re

import numpy as np
import pandas as pd

from rnncast.data.notes import Note, format_count, format_quoted_list
from rnncast.io.parsing.time_roles import infer_time_columns
from rnncast.io.parsing.wide import SECTION_COLUMN, find_time_headers
from rnncast.io.read_config import ReadConfig
from rnncast.io.readers.header import to_patterns
from rnncast.io.table import RawTable, make_unique_name

TOTAL_LABEL_PATTERN = r"(?i)\b(?:(?:sub)?totals?|sum|balance|(?:zwischen)?summe|gesamt|saldo)\b"


def flatten_groups(table: RawTable, config: ReadConfig, notes: list[Note]) -> RawTable:
    """Move the headings into a `section` column, and drop the groups' total rows.

    A heading is a row with one cell and no time. The table's first row must be one.
    """
    frame = table.frame
    if table.is_typed or len(table.column_names) < 2 or frame.iloc[0].count() != 1:
        return table
    has_one_cell = (frame.count(axis=1) == 1).to_numpy()
    if (
        has_one_cell.all()
        or config.layout == "rows"
        or find_time_headers(table.column_names, config)[0]
    ):
        return table
    body = table.select_rows(~has_one_cell)
    time_columns = config.time or infer_time_columns(
        body, table.column_names, config, allow_integer_steps=False
    )
    if not time_columns or not (time_column := table.find_column(time_columns[0])):
        return table
    patterns = to_patterns(frame[time_column])
    time_patterns = {
        pattern for pattern in patterns[~has_one_cell] if re.match(r"(a\W*)?0|a$", pattern)
    }
    if any("0" in pattern for pattern in time_patterns):
        time_patterns.discard("a")
    untimed_indices = np.flatnonzero(~patterns.isin(time_patterns))
    labels = {row: " ".join(map(str, frame.iloc[row].dropna())).strip() for row in untimed_indices}
    total_indices = {
        row
        for row in untimed_indices
        if not has_one_cell[row] and re.search(TOTAL_LABEL_PATTERN, labels[row])
    }
    heading_indices = {
        row
        for row in untimed_indices
        if has_one_cell[row] and row < np.flatnonzero(~has_one_cell)[-1]
    }
    if 0 not in heading_indices or (len(heading_indices) < 2 and SECTION_COLUMN not in config.id):
        return table

    sections = pd.Series(None, frame.index, object)
    path: list[str] = []
    is_open = False  # whether the innermost group has rows and no total yet
    for row in sorted(heading_indices | total_indices):
        if row in total_indices:
            closed_depths = [depth for depth, name in enumerate(path) if name in labels[row]]
            if closed_depths:
                path = path[: max(closed_depths[::-1], key=lambda depth: len(path[depth]))]
                is_open = False
        else:
            if is_open:  # n consecutive headings replace the n innermost levels
                run_length = next(
                    offset for offset in range(1, len(frame)) if row + offset not in heading_indices
                )
                path = path[:-run_length]
            path, is_open = [*path, labels[row]], row + 1 not in heading_indices
        sections.iloc[row] = " / ".join(path)
    name, is_kept = make_unique_name(SECTION_COLUMN, table.column_names), np.ones(len(frame), bool)
    is_kept[[*heading_indices, *total_indices]] = False
    sections = sections.ffill()[is_kept]
    totals_text = (
        f", and left out {format_count(len(total_indices), 'total row')}" if total_indices else ""
    )
    notes.append(
        Note(
            f"Read the headings {format_quoted_list([*sections.unique()], 3)} as "
            f"'{name}'{totals_text}."
        )
    )
    return table.select_rows(is_kept).assign_columns({name: sections})
