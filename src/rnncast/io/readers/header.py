"""Header detection and frame construction for worksheets and delimited text."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise, takewhile, zip_longest

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from rnncast.data.errors import InputError
from rnncast.data.messages import Option
from rnncast.data.notes import Note, format_count
from rnncast.io.table import TEXT_DTYPE, to_arrow_text, validate_column_names

Row = Sequence[str]
MAX_HEADER_SEARCH_ROWS = 100
MIN_NUMERIC_TABLE_ROWS = 3  # for rows with a time and a value, or with several values
MIN_LABELED_TABLE_ROWS = 10  # fewer rows of a label and one number are key-value metadata
NUMBER_PATTERN = r"\s*[-+]?\d[-\d.,/: ]*$"  # also matches numeric dates
AMOUNT_PATTERN = r"[-+($€£ ]*\d[-\d.,/: ]*[%€)]?$"  # also allows a currency or percent sign


def find_header(rows: Sequence[Row], header_row: int | None, notes: list[Note]) -> tuple[Row, int]:
    """Return the column names (empty if there are none) and the number of rows before the data.

    `header_row` is the header's 1-based row number, 0 for no header, or None to detect it.
    """
    filled_indices = [[index for index, cell in enumerate(row) if cell.strip()] for row in rows]
    if not any(filled_indices):
        raise InputError("The table is empty.")
    if header_row == 0:
        return [], 0
    if header_row is not None:
        if header_row > len(rows) or not filled_indices[header_row - 1]:
            raise InputError(f"Row {header_row} (", Option("header"), ") holds no column names.")
        return _read_column_names(rows, header_row - 1)

    # A title is narrower than the table. A header's first cell may be empty; a title's never is.
    cell_counts = [len(indices) for indices in filled_indices if indices]
    width = sorted(cell_counts)[len(cell_counts) * 3 // 4]
    first_column = min(indices[0] for indices in filled_indices if indices)
    is_full_width = [
        bool(indices)
        and len(indices) + (indices[0] > first_column) >= min(width, max(2, 0.75 * width))
        for indices in filled_indices
    ]
    header_index = is_full_width.index(True)
    # Metadata such as "Source:,ABS" is as wide as a narrow table, whose header follows it.
    for row in range(header_index + 1, len(rows) - 1):
        if not is_full_width[row] or re.search(r"\d", "".join(rows[row])):
            continue
        first_cells = [
            rows[index][filled_indices[index][0]]
            for index in range(header_index, row)
            if is_full_width[index]
        ]
        are_labels = all(re.match(r"\s*(#|[^\W\d][^\d]*$)", cell) for cell in first_cells)
        are_metadata = all(re.search(r"^\s*#|:\s*$", cell) for cell in first_cells)
        is_wider = len(filled_indices[row]) > len(filled_indices[header_index])
        is_wider = is_wider and not _find_duplicate_names(rows[row])
        is_separated = (
            not is_full_width[row - 1] and len(first_cells) < 10 and rows[row] != rows[header_index]
        )
        if is_full_width[row + 1] and are_labels and (are_metadata or is_wider or is_separated):
            header_index = row
    _check_preamble(rows[:header_index], notes)
    if _is_data_row(rows[header_index]):
        notes.append(Note("The table has no column names, so the columns are numbered."))
        return [], header_index
    return _read_column_names(rows, header_index)


def find_header_below_text(rows: Sequence[Row], notes: list[Note]) -> int | None:
    """Return the 1-based header row of a space-aligned table below free text, or None.

    Split at spaces, a title can be as wide as the table, so the header is the last full-width row
    without numbers in the table's upper half.
    """
    filled_cells = [[cell for cell in row if cell] for row in rows]
    width = Counter(len(cells) for cells in filled_cells if cells).most_common(1)[0][0]
    full_width_indices = [row for row, cells in enumerate(filled_cells) if len(cells) == width]
    text_mask = [
        not any(re.match(NUMBER_PATTERN, cell) for cell in filled_cells[row])
        for row in full_width_indices
    ]
    candidates = [
        row
        for row, is_text in zip(full_width_indices[: len(full_width_indices) // 2], text_mask)
        if is_text
    ]
    # Only names, and possibly units.
    if not candidates or candidates == list(range(len(candidates))):
        return None
    header_index = candidates[-1]
    _check_preamble(rows[:header_index], notes)
    return header_index + 1


def read_comment_header(rows: Sequence[Row], notes: list[Note]) -> tuple[Row, int] | None:
    """Return the result of `find_header` for space-aligned numbers below `#` comments, or None.

    The last comment is the header only if it has one word per column.
    """
    comments = list(takewhile(lambda row: "".join(row)[:1] in ("#", ""), rows))
    lines = [" ".join(row).strip() for row in comments if any(row)]
    first_row = [cell for row in rows[len(comments) :][:1] for cell in row if cell]
    if not lines or not any(re.match(NUMBER_PATTERN, cell) for cell in first_row):
        return None
    names = next((text for line in lines[::-1] if (text := re.sub(r"^[#\W]+", "", line))), "")
    if len(names.split()) == len(first_row):
        return names.split(), len(comments)
    notes.append(Note("No comment line names each column, so the columns are numbered."))
    return [], len(comments)


def _check_preamble(rows: Sequence[Row], notes: list[Note]) -> None:
    """Note that the `rows` above a detected header are skipped; raise if they hold a table."""
    header_row = len(rows) + 1
    filled_rows = [cells for row in rows if (cells := [*filter(None, map(str.strip, row))])]
    if _contains_table(filled_rows):
        raise InputError(
            make_multiple_tables_error(header_row).message,
            " To read only from that row on, say ",
            Option("header", header_row),
            ".",
        )
    if filled_rows:
        skipped = format_count(len(filled_rows), "row")
        notes.append(Note(f"Skipped {skipped} above the table, which starts in row {header_row}."))


def _contains_table(rows: Sequence[Row]) -> bool:
    """Return whether `rows`, without empty cells, have a run of data rows of equal width."""
    for (_, number_count), run in groupby(rows, lambda row: (len(row), _count_numbers(row))):
        min_rows = MIN_NUMERIC_TABLE_ROWS if number_count > 1 else MIN_LABELED_TABLE_ROWS
        if number_count and len(list(run)) >= min_rows:
            return True
    return False


def _count_numbers(row: Row) -> int:
    """Return the number of numeric or dated cells in `row`; 0 for a title, comment or `key:`."""
    if len(row) < 2 or re.search(r"^#|:$", row[0]):
        return 0
    return sum(bool(re.match(rf"{AMOUNT_PATTERN}|.{{0,12}}\b(19|20)\d\d", cell)) for cell in row)


def _read_column_names(rows: Sequence[Row], header_index: int) -> tuple[Row, int]:
    """Return the names in `rows[header_index]` and the index of the first data row.

    Duplicate names indicate a multi-level header, and are qualified with the row above or with the
    text rows below.
    """
    names, body_start = [cell.strip() for cell in rows[header_index]], header_index + 1
    if header_index and _find_duplicate_names(names):
        parent_names = pd.Series([cell or None for cell in rows[header_index - 1]], dtype="string")
        names = _disambiguate_names(
            names, [*parent_names.reindex(range(len(names))).ffill().fillna("")], "{1} / {0}"
        )
    while (
        _find_duplicate_names(names)
        and body_start < len(rows)
        and not any(re.match(NUMBER_PATTERN, cell) for cell in rows[body_start])
    ):
        names = _disambiguate_names(names, rows[body_start], "{0} / {1}")
        body_start = body_start + 1
    # pandas and pivot tables write the names of the index columns in a separate row.
    index_names = list(takewhile(str.strip, rows[body_start])) if body_start < len(rows) else []
    has_only_index_names = (
        index_names
        and index_names == [*filter(str.strip, rows[body_start])]
        and len(index_names) < len(names)
    )
    # If such a row recurs above more data, both are group headings.
    cell_counts = [sum(map(bool, map(str.strip, row))) for row in rows[body_start + 1 :]]
    has_group_headings = any(
        count == len(index_names) and next_count > count
        for count, next_count in pairwise(cell_counts)
    )
    if (
        has_only_index_names
        and not has_group_headings
        and any(row and row[0].strip() for row in rows[body_start + 1 : body_start + 2])
        and (body_start > header_index + 1 or not names[0])
        and not re.search(r"\d", "".join(index_names))
    ):
        return [*index_names, *names[len(index_names) :]], body_start + 1
    return names, body_start


def _find_duplicate_names(names: Row) -> set[str]:
    return {name for name, count in Counter(names).items() if name and count > 1}


def _disambiguate_names(names: Row, row: Row, template: str) -> list[str]:
    """Return `names` with duplicates qualified by `row`, if that makes more of them distinct."""
    duplicates = _find_duplicate_names(names)
    pairs = zip_longest(names, row[: len(names)], fillvalue="")
    qualified_names = [
        template.format(*pair) if pair[0] in duplicates and pair[1] else pair[0] for pair in pairs
    ]
    return qualified_names if len(set(qualified_names)) > len(set(names)) else list(names)


def _is_data_row(row: Row) -> bool:
    """Return whether `row` is one number, or a date with a number; a header has a single type."""
    cells = [cell.strip() for cell in row if cell.strip()]
    dates = [cell for cell in cells if re.match(r"\d{1,4}([-/.])\d\d?\1\d|\d{4}-\d\d$", cell)]
    if not re.fullmatch(r"-?[\d.,]+", cells[-1]) or cells[-1] in dates:
        return False
    return len(cells) == 1 or (len(dates) == 1 and cells[0] == row[0].strip() and len(cells) < 4)


def build_frame(names: Row, columns: list[pd.Series], body_start: int) -> pd.DataFrame:
    """Return `columns` under `names`, without empty rows, empty columns or repeated headers.

    The index is the 1-based row number in the file, in which `body_start` rows precede the data.
    """
    if not columns:
        raise InputError("The table has column names but no rows.")
    names = [" ".join(name.split()) for name in names] + [""] * (len(columns) - len(names))
    empty_column = pd.Series(None, columns[0].index, TEXT_DTYPE)
    columns = columns + [empty_column] * (len(names) - len(columns))
    kept_columns = [
        (name, cells)
        for name, cells in zip(names, columns)
        if name or not _is_blank_or_header(cells).all()
    ]
    named_columns = zip(
        validate_column_names([name for name, _ in kept_columns]),
        (cells for _, cells in kept_columns),
    )
    frame = pd.DataFrame(dict(named_columns), copy=False)
    frame.index, is_dropped = frame.index + body_start + 1, np.ones(len(frame), bool)
    for name, cells in kept_columns:
        if not (is_dropped := is_dropped & _is_blank_or_header(cells, name)).any():
            return frame
    return frame[~is_dropped]


def reject_multiple_tables(frame: pd.DataFrame) -> None:
    """Raise InputError if `frame` holds vertically stacked tables.

    A second table starts after an empty row, with a header or with a different format in the first
    column.
    """
    for row in np.flatnonzero(np.diff(frame.index) > 1)[:MAX_HEADER_SEARCH_ROWS] + 1:
        next_rows = [[*map(str, cells.dropna())] for _, cells in frame[row : row + 10].iterrows()]
        number_counts = [
            sum(bool(re.match(AMOUNT_PATTERN, cell)) for cell in cells) for cells in next_rows
        ]
        for offset, cells in enumerate(next_rows[:-1]):
            if number_counts[offset]:
                break
            # Below a title, a header equal to the first table's was dropped by `build_frame`.
            is_header = (
                len(cells) > 1 or frame.index[row + offset + 1] > frame.index[row + offset] + 1
            )
            if (
                is_header
                and number_counts[offset + 1] >= max(len(cells) - 1, 1)
                and ":" not in cells[0]
            ):
                raise make_multiple_tables_error(frame.index[row + offset])
        patterns = to_patterns(frame.iloc[max(row - 3, 0) : row + 3, 0]).tolist()
        has_new_format = (
            patterns == patterns[:1] * 3 + patterns[-1:] * 3 and patterns[0] != patterns[-1]
        )
        if has_new_format and all(number_counts[:3]) and "0" in patterns[0] + patterns[-1]:
            raise make_multiple_tables_error(frame.index[row])


def make_multiple_tables_error(row_number: int) -> InputError:
    return InputError(
        "The file holds several tables, one below another: one of them starts in row "
        f"{row_number}. Save the table to forecast, with a column of its dates, as a file or "
        "sheet of its own."
    )


def to_patterns(cells: pd.Series) -> pd.Series:
    """Return `cells` with digit runs as "0" and letter runs as "a": "Mar 12" becomes "a 0"."""
    text = pc.replace_substring_regex(to_arrow_text(cells).fill_null(""), r"\pL+", "a")
    return pd.Series(pc.replace_substring_regex(text, r"\d+", "0").to_numpy(), cells.index)


def _is_blank_or_header(cells: pd.Series, name: str = "") -> np.ndarray:
    text = to_arrow_text(cells)
    return pc.or_(pc.utf8_is_space(text), pc.equal(text, name)).fill_null(True).to_numpy()
