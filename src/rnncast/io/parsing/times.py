"""Conversion of a table's time columns to times: parse selection and skipping of caption rows."""

import re
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from rnncast.data.calendar import format_time
from rnncast.data.errors import InputError
from rnncast.data.messages import Message, Option, join_messages
from rnncast.data.notes import Note, format_count, format_list
from rnncast.data.ragged import Ints, Mask
from rnncast.io.alignment.frequency import UNIT_NAMES, parse_frequency
from rnncast.io.alignment.inference import (
    TimeAxis,
    align_to_frequency,
    count_absent_steps,
    infer_alignment,
)
from rnncast.io.ids import combine_codes, factorize_column, find_first_rows, to_labels
from rnncast.io.parsing.dates import ParsedTimes, parse_with_formats
from rnncast.io.parsing.numbers import make_missing_option
from rnncast.io.parsing.time_cells import parse_mixed_formats, parse_time_column
from rnncast.io.parsing.time_column import TimeColumn
from rnncast.io.parsing.time_parts import parse_time_parts
from rnncast.io.read_config import DateOrder, ReadConfig
from rnncast.io.table import RawTable, to_arrow_text

TOTAL_PATTERN = r"(?i)\b(?:total|sum|summe)\b"


def read_times(table: RawTable, config: ReadConfig, notes: list[Note]) -> tuple[ParsedTimes, Ints]:
    """Return the sorted distinct times, and per row its index into them; -1 for a skipped row."""
    names, first_column = config.time, table.frame[config.time[0]]
    codes: Ints
    if len(names) == 1 and len(first_column) > 100_000 and first_column.iloc[:100_000].is_unique:
        # Mostly unique, so not factorized.
        codes, cells = np.arange(len(first_column)), pd.Index(first_column)
    else:
        codes, cells = factorize_column(first_column)
    is_excluded = np.zeros(len(codes), bool)
    if len(names) > 1:
        codes = combine_codes(
            [codes, *(factorize_column(table.frame[name])[0] for name in names[1:])], len(codes)
        )
        candidates = parse_time_parts(table.frame[list(names)].iloc[find_first_rows(codes)], config)
    else:
        candidates = parse_time_column(cells, names[0], config)
        if (
            candidates
            and candidates[0].times.hasnans
            and (mixed := _split_mixed_frequencies(cells, names[0], config))
        ):
            candidates, is_excluded = [mixed[0]], mixed[1][codes]
    if not candidates:
        raise InputError(
            f"{table.describe_cell(names[0], 0)}, which is not a time such as 2024-01-31, 2024Q1 "
            "or 7. Give its strftime format with ",
            Option("time_format"),
            ", or choose other columns with ",
            Option("time"),
            ".",
        )
    parsed = _select_best_parse(candidates, config, table, codes)
    distinct_times = parsed.times
    if distinct_times.hasnans or not (
        distinct_times.is_monotonic_increasing and distinct_times.is_unique
    ):
        ranks, distinct_times = pd.factorize(distinct_times, sort=True)
        codes = ranks[codes]
    if not isinstance(distinct_times, pd.DatetimeIndex):
        distinct_times = pd.Index(distinct_times.to_numpy(np.int64))
    if parsed.note_text:
        notes.append(Note(parsed.note_text))
    if parsed.date_order:
        notes.append(Note(f"Read the dates in '{names[0]}' as {parsed.date_order}."))
    if (is_untimed := codes < 0).any():
        is_marked_missing = (
            table.frame[list(names)][is_untimed].astype(str).isin(config.missing).any(axis=1)
        )
        is_excluded[is_untimed] |= is_marked_missing.to_numpy()
        _check_untimed_rows(
            table, names, is_untimed, is_untimed & ~is_excluded, (codes >= 0).argmax()
        )
        row_numbers = table.frame.index[is_untimed].unique().tolist()
        notes.append(
            Note(
                f"Skipped {format_count(len(row_numbers), 'row')} with no time: row "
                f"{format_list(row_numbers)}."
            )
        )
    return replace(parsed, times=distinct_times), codes


def _split_mixed_frequencies(
    cells: pd.Index, name: str, config: ReadConfig
) -> tuple[ParsedTimes, Mask] | None:
    """Select the cells of `config.freq` from a mixture of years, quarters and months.

    Returns their parse and a mask of the cells of any of these frequencies, or None if the column
    has a single frequency.
    """
    text = pd.Series(to_arrow_text(cells).to_pylist(), dtype=object)
    years = parse_with_formats(text.where(text.str.fullmatch(r"\d{4}", na=False)), ("%Y",))
    candidates = [
        *(replace(candidate, freq="Y") for candidate in years),
        *parse_mixed_formats(text, config),
    ]
    parse_by_freq = {
        freq: candidate
        for freq in "YQM"
        for candidate in reversed(candidates)
        if candidate.freq == freq
    }
    if len(parse_by_freq) < 2 or text.str.fullmatch(r"[\d.]+", na=True).all():
        _check_single_format(text, candidates[len(years) :], config)
        return None
    requested_frequency = parse_frequency(config.freq or "1").description
    for freq, parsed in parse_by_freq.items():
        if parse_frequency(freq).description == requested_frequency:
            is_parsed = np.any(
                [candidate.times.notna() for candidate in parse_by_freq.values()], axis=0
            )
            return replace(parsed, columns=(TimeColumn(name),)), is_parsed
    raise InputError(
        f"Column '{name}' mixes {format_list([UNIT_NAMES[freq] + 's' for freq in parse_by_freq])}. "
        "Pick one kind with ",
        join_messages(" or ", (Option("freq", freq) for freq in reversed(parse_by_freq))),
        ".",
    )


def _check_single_format(text: pd.Series, parses: list[ParsedTimes], config: ReadConfig) -> None:
    """Raise InputError, suggesting `time_format` values, if `parses` has several formats."""
    formats = []
    for parsed in parses if len(parses) > 1 and not config.time_format else ():
        cells = text[parsed.times.notna()]
        # pandas warns if the guess contradicts `dayfirst`. The public API wrapper restores the
        # filters; `catch_warnings` here would not be thread-safe.
        warnings.filterwarnings("ignore", category=UserWarning, module=__name__)
        formats.append(guess_datetime_format(cells.iloc[0], parsed.date_order == "day-first"))
        if len(cells) < 4:  # a typo, or a date in a footnote
            return
    if formats and all(formats):
        options = join_messages(
            " ", (Option("time_format", time_format, quote=True) for time_format in formats)
        )
        raise InputError("The times have several formats. If these are right, say ", options, ".")


def _check_untimed_rows(
    table: RawTable,
    names: tuple[str, ...],
    is_untimed: Mask,
    needs_check: Mask,
    valid_row_index: np.integer,
) -> None:
    """Raise InputError for a row in the mask `needs_check` that is not a caption.

    Only units, totals and footnotes above or below a file's data may lack a time. The row at
    `valid_row_index` is the message's example of a valid time.
    """
    row_numbers, timed_row_numbers = table.frame.index, table.frame.index[~is_untimed]
    is_outside_data = (row_numbers < timed_row_numbers.min()) | (
        row_numbers > timed_row_numbers.max()
    )
    # A melted table repeats its row numbers.
    for row in np.flatnonzero(needs_check)[~row_numbers[needs_check].duplicated()]:
        cells = [str(cell).strip() for cell in table.frame.iloc[row].dropna()]
        time = table.frame[names[0]].iloc[row]
        valid_time = table.frame[list(names)].iloc[valid_row_index]
        if pd.isna(time):
            is_caption = len(cells) < 2 or not any(re.match(r"-?\d", cell) for cell in cells)
        else:  # not a mistyped date
            is_caption = not re.fullmatch(r"\d.*|\w{1,9}\W*\d[\d\W]*", str(time).strip())
        if (
            table.is_typed
            or not is_outside_data[row]
            or not (is_caption or re.search(TOTAL_PATTERN, " ".join(cells)))
        ):
            last_cell = table.frame[names[-1]].iloc[row]
            last_cell_text = f" (with '{last_cell}' in '{names[-1]}')" if names[1:] else ""
            remedy: str = Message("skip such rows with ", make_missing_option(last_cell))
            if pd.isna(time) or pd.isna(last_cell):
                remedy = "remove the row"
            elif table.frame[names[-1]][needs_check].nunique() > 3:
                remedy = Message(
                    "give each format that the times have with ", Option("time_format")
                )
            raise InputError(
                f"{table.describe_cell(names[0], row)}, which{last_cell_text} is not a time like "
                f"the others, such as {' '.join(map(format_time, valid_time))}. Correct it, or ",
                remedy,
                ".",
            )


def infer_date_order(table: RawTable, config: ReadConfig) -> DateOrder | None:
    """Return the day-month order of the `config.time` columns, which need no regular spacing."""
    cells = pd.concat([to_labels(table.frame[name]) for name in config.time], keys=config.time)
    cells = cells[cells.fillna("") != ""]
    candidates = parse_time_column(pd.Index(cells), "", config) if len(cells) else []
    times_by_order = {
        candidate.date_order: candidate.times for candidate in candidates if candidate.date_order
    }
    if len(times_by_order) == 2 and not config.dates:
        first_times, second_times = times_by_order.values()
        for index in np.flatnonzero((first_times != second_times) & first_times.notna())[:1]:
            raise _make_ambiguous_date_error(
                table.describe_cell(*cells.index[index]), first_times[index], second_times[index]
            )
    return next(iter(times_by_order)) if len(times_by_order) == 1 else config.dates


def _make_ambiguous_date_error(cell: str, first_time: object, second_time: object) -> InputError:
    return InputError(
        f"{cell}, which may be {format_time(first_time)} or {format_time(second_time)}, and the "
        "other dates do not settle it. Say ",
        Option("dates", "day-first"),
        " or ",
        Option("dates", "month-first"),
        ".",
    )


def _select_best_parse(
    candidates: list[ParsedTimes], config: ReadConfig, table: RawTable, codes: Ints
) -> ParsedTimes:
    """Return the candidate with the fewest missing steps; raise if the two date orders tie."""
    requested = [
        candidate
        for candidate in candidates
        if config.dates and candidate.date_order == config.dates
    ]
    candidates = requested or candidates
    if len(candidates) == 1:
        return candidates[0]
    scores = [_score_calendar_fit(candidate.times, config.freq) for candidate in candidates]
    best, *tied = (
        candidate for candidate, score in zip(candidates, scores) if score == min(scores)
    )
    for other in tied:
        is_different = (other.times != best.times) & best.times.notna()
        date_orders = {best.date_order, other.date_order}
        if date_orders == {"day-first", "month-first"} and is_different.any():
            row = is_different[codes].argmax()
            times = best.times[codes[row]], other.times[codes[row]]
            raise _make_ambiguous_date_error(table.describe_cell(config.time[0], row), *times)
    return best


def _score_calendar_fit(times: pd.Index, freq: str | None) -> tuple[bool, int]:
    """Return (`times` do not align to `freq`, number of missing steps); lower is better."""
    axis = TimeAxis.from_times(times.dropna().unique().sort_values())
    requested_alignment = align_to_frequency(axis, parse_frequency(freq)) if freq else None
    alignment = requested_alignment or infer_alignment(axis)
    return requested_alignment is None, count_absent_steps(axis, alignment) if alignment else 0
