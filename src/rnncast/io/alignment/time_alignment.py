"""Alignment of rows to the inferred or specified frequency, with diagnostics on a mismatch."""

from dataclasses import replace

import numpy as np

from rnncast.data.calendar import DAY
from rnncast.data.errors import InputError
from rnncast.data.messages import Message, Option
from rnncast.data.notes import Note, format_count
from rnncast.data.panel import format_labels
from rnncast.data.ragged import Floats, Ragged
from rnncast.io.alignment.frequency import parse_frequency
from rnncast.io.alignment.inference import (
    TimeAlignment,
    TimeAxis,
    align_to_frequency,
    count_absent_steps,
    infer_alignment,
)
from rnncast.io.alignment.resampling import resample_rows, suggest_resampling
from rnncast.io.alignment.rows import TypedRows
from rnncast.io.read_config import ReadConfig

MIN_OBSERVED_TIMES = 8  # to infer a frequency from the rows with a value alone


def align_rows(
    rows: TypedRows, config: ReadConfig, notes: list[Note]
) -> tuple[TypedRows, TimeAlignment]:
    """Return `rows`, resampled if necessary, and their calendar positions."""
    if config.gaps != "zero":
        rows = _drop_blank_subperiods(rows, config, notes)
    elif rows.is_wide and config.duplicates in (None, "sum"):
        rows = _fill_blank_cells(rows, config)
    if config.freq:
        rows, alignment = _align_to_specified_frequency(rows, config.freq, config, notes)
    else:
        alignment = _align_to_inferred_frequency(rows, config)
        if rows.axis.has_dates:
            notes.append(Note(f"The data is {alignment.frequency}."))
    if alignment.shifts.any():
        text = "These series keep their own weekday, day or time, unlike the others"
        notes.append(Note(text, tuple(format_labels(rows.ids[alignment.shifts != 0]))))
    return rows, alignment


def _drop_blank_subperiods(rows: TypedRows, config: ReadConfig, notes: list[Note]) -> TypedRows:
    """Drop blank rows between the steps of the values, as in hourly values on a 5-minute grid."""
    has_value = rows.has_target(config)
    if has_value.all() or not rows.axis.has_dates:
        return rows
    observed = rows.times[np.bincount(rows.time_codes[has_value], minlength=len(rows.times)) > 0]
    if not MIN_OBSERVED_TIMES <= len(observed) <= 0.6 * len(rows.times):
        return rows
    alignment = infer_alignment(axis := TimeAxis.from_times(observed))
    if alignment is None or count_absent_steps(axis, alignment) > 0.2 * len(observed):
        return rows
    if (
        config.schema.is_resolved
        and alignment.frequency.step_seconds != parse_frequency(str(config.freq)).step_seconds
    ):
        return rows
    first, last = (alignment.calendar.find_position(time, 0) for time in rows.times[[0, -1]])
    if last - first > 10 * len(rows.times):  # a mistyped time, which is reported later
        return rows
    is_on_grid = rows.times.isin(alignment.calendar.to_times(np.arange(first, last + 1)))
    is_kept = is_on_grid[rows.time_codes]
    if is_on_grid.mean() > 0.6 or not rows.axis.ragged.count(is_kept).all():
        return rows
    row_count = format_count((~is_kept).sum(), "blank row")
    notes.append(Note(f"The values are {alignment.frequency}; skipped {row_count} between them."))
    rows = rows.take(is_kept)
    return replace(
        rows, times=rows.times[is_on_grid], time_codes=is_on_grid.cumsum()[rows.time_codes] - 1
    )


def _fill_blank_cells(rows: TypedRows, config: ReadConfig) -> TypedRows:
    """Zero-fill a wide table's blank cells, its absent rows, up to the last observation."""
    is_history = rows.time_codes <= rows.time_codes[rows.has_target(config)].max(initial=-1)
    values = rows.columns[config.target[0]]
    filled = values.mask(values.isna().to_numpy() & is_history, 0.0)
    return replace(rows, columns=rows.columns.assign(**{config.target[0]: filled.array}))


def _align_to_inferred_frequency(rows: TypedRows, config: ReadConfig) -> TimeAlignment:
    axis = rows.axis
    if (
        rows.freq
        and axis.is_advancing.sum() < 2
        and (alignment := align_to_frequency(axis, parse_frequency(rows.freq)))
    ):
        return alignment
    if (alignment := infer_alignment(axis)) is None:
        raise InputError(
            f"There is only one time, {rows.format_time(0)}, which shows no frequency. Give ",
            Option("freq"),
            ".",
        )
    if not count_absent_steps(axis, alignment):
        return alignment
    steps = np.diff(alignment.positions)[axis.is_advancing]
    # A single off-grid time makes the GCD of the intervals tiny, and nearly every step a gap.
    median_step, is_unit_step_rare = np.median(steps), np.mean(steps == 1) < 0.02
    is_uniform = len(steps) > 4 and np.mean(np.abs(steps - median_step) <= 0.15 * median_step) > 0.7
    is_daily = alignment.frequency.step_size == DAY
    is_scattered = (
        is_unit_step_rare and not (is_daily and config.gaps) and alignment.frequency.unit == "time"
    )
    if not config.gaps:
        _check_single_frequency(rows, alignment, steps.astype(float))
    if median_step > 1 and (is_scattered or is_uniform):
        allow_merging = not (is_uniform and median_step * alignment.frequency.step_size > DAY)
        advice = suggest_resampling(axis, allow_merging, config.duplicates)
        advice = advice or Message("Correct that time, or give the step with ", Option("freq"), ".")
        raise InputError(
            f"The times are not regular: {_describe_irregular_interval(rows)}. ", advice
        )
    return alignment


def _describe_irregular_interval(rows: TypedRows) -> str:
    """Describe the interval that is furthest from a multiple of the median interval."""
    intervals = rows.axis.compute_intervals(rows.axis.elapsed_ticks)
    steps = intervals / np.median(intervals)
    return rows.format_interval(np.abs(steps - np.maximum(1, np.round(steps))).argmax())


def _check_single_frequency(rows: TypedRows, alignment: TimeAlignment, steps: Floats) -> None:
    """Raise `InputError` for mixed frequencies, such as a monthly series among daily ones."""
    counts = rows.axis.ragged.count(np.append(rows.axis.is_advancing, False))
    ragged = Ragged(counts[counts > 0])
    min_steps, max_steps = ragged.min(steps), ragged.max(steps)
    is_coarse = (ragged.lengths >= 7) & (min_steps > 1) & (max_steps <= 1.15 * min_steps)
    if is_coarse.any() and ((min_steps == 1) & (ragged.mean(steps) < 2)).any():
        raise InputError(
            f"The series differ in frequency: the table is {alignment.frequency}, but "
            f"{rows.format_interval(ragged.offsets[is_coarse.argmax()])} and so on. Split the "
            "table, or take the steps between as gaps with ",
            Option("gaps", "missing"),
            ".",
        )


def _fills_calendar(axis: TimeAxis, alignment: TimeAlignment | None) -> bool:
    """Return False if `alignment` is None, or if the times follow a coarser frequency."""
    if alignment is None:
        return False
    steps = np.diff(alignment.positions)[axis.is_advancing]
    return len(steps) < 2 or steps.min() < 2 or np.quantile(steps, 0.8) > 1.15 * steps.min()


def _align_to_specified_frequency(
    rows: TypedRows, freq: str, config: ReadConfig, notes: list[Note]
) -> tuple[TypedRows, TimeAlignment]:
    frequency, input_rows = parse_frequency(freq), rows
    alignment = align_to_frequency(rows.axis, frequency)
    # A shard may hold only an intermittent series, so the whole directory's times count too.
    source_axis = None if rows.source_span is None else TimeAxis.from_times(rows.source_span)
    is_off_grid = alignment is None or (
        source_axis is not None and not align_to_frequency(source_axis, frequency)
    )
    if is_off_grid and config.duplicates and rows.axis.has_dates == (frequency.unit != "steps"):
        rows = resample_rows(rows, frequency, config, notes)
        if alignment := align_to_frequency(rows.axis, frequency):
            return rows, alignment
    if alignment and (
        _fills_calendar(rows.axis, alignment)
        or (
            source_axis and _fills_calendar(source_axis, align_to_frequency(source_axis, frequency))
        )
    ):
        return rows, alignment
    inferred = infer_alignment(input_rows.axis)
    inferred_text = f"they are {inferred.frequency}" if inferred else "there is one"
    example = (
        _describe_irregular_interval(input_rows)
        if input_rows.axis.is_advancing.any()
        else input_rows.format_time(0)
    )
    requested_text = (
        f"the model's frequency, {freq}" if config.schema.is_resolved else Option("freq", freq)
    )
    advice = "" if config.schema.is_resolved else " Change it or leave it out."
    is_finer = (
        inferred
        and input_rows.axis.has_dates
        and inferred.frequency.step_seconds < frequency.step_seconds / 2
    )
    if inferred and is_finer and frequency.unit != "retail" and not config.duplicates:
        is_sparse = not config.gaps and count_absent_steps(input_rows.axis, inferred) > len(
            input_rows.time_codes
        )
        advice = Message(
            " Add ",
            Option("duplicates", "sum"),
            Message(" ", Option("gaps", "zero")) if is_sparse else "",
            " for each period's total. For its average, add ",
            Option("duplicates", "mean"),
            ".",
        )
    raise InputError(
        "The times contradict ", requested_text, f": {inferred_text}, and {example}.", advice
    )
