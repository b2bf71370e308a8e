"""Panel assembly: merges duplicates, applies the gap policy and concatenates the series."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rnncast.data.calendar import DAY, SECOND, YEAR, format_time
from rnncast.data.errors import InputError
from rnncast.data.messages import Option
from rnncast.data.notes import Note, format_count
from rnncast.data.panel import Panel, format_labels
from rnncast.data.ragged import Ints, Mask, Ragged
from rnncast.io import limits
from rnncast.io.alignment import covariates, events, ignoring, new_series
from rnncast.io.alignment.closures import infer_gap_policy
from rnncast.io.alignment.duplicates import merge_duplicates
from rnncast.io.alignment.extents import find_extents
from rnncast.io.alignment.future_covariate_gaps import (
    compute_max_gap,
    interpolate_future_covariates,
)
from rnncast.io.alignment.inference import TimeAlignment
from rnncast.io.alignment.predecessor_merging import merge_predecessors
from rnncast.io.alignment.rows import TypedRows, make_series_note
from rnncast.io.alignment.time_alignment import align_rows
from rnncast.io.alignment.time_zones import localize_rows
from rnncast.io.read_config import GapPolicy, ReadConfig
from rnncast.io.table import make_unique_name

MAX_FUTURE_MEAN_STEPS = 366  # future steps averaged for a new series' baseline covariate levels


@dataclass(frozen=True, eq=False)
class AssembledPanel:
    panel: Panel
    shifts: Ints  # per series, ticks from the calendar's anchor to its own; nearly always 0
    absent_row_count: int  # steps that had no row
    duplicate_count: int  # rows merged into others
    gaps: GapPolicy  # specified or inferred


def localize_and_sort(
    rows: TypedRows, future: TypedRows | None, config: ReadConfig, notes: list[Note]
) -> tuple[TypedRows, TypedRows | None]:
    """Return `rows` and `future` in the form that `assemble_panel` requires.

    This is a separate call so that the caller can free the unsorted rows.
    """
    rows = localize_rows(rows, config)
    if future is not None:
        future = localize_rows(future, replace(config, target=config.known))
        rows = new_series.append_future_only_series(rows, future, config, notes)
    return rows.sort_by_series_and_time(), future


def assemble_panel(
    rows: TypedRows,
    config: ReadConfig,
    notes: list[Note],
    horizon: int,
    future: TypedRows | None,
    max_future_length: int,
    inferred_gaps: GapPolicy | None = None,
) -> AssembledPanel:
    """Build the panel of the sorted `rows`.

    Known covariates must extend `horizon` steps past each series' end, and are kept for up to
    `max_future_length` steps. `inferred_gaps` replaces the result of `infer_gap_policy`; unlike
    `config.gaps`, it does not change the extents of the series.
    """
    unmerged_rows, alignment = align_rows(rows, config, notes)
    rows, alignment = merge_duplicates(unmerged_rows, alignment, config, notes)
    extents = find_extents(rows, alignment, config, future, horizon or max_future_length, notes)
    starts, lengths = extents.starts, extents.lengths
    _check_calendar_size(rows, alignment, lengths, config)
    row_indices = _map_positions_to_rows(rows, alignment, starts, lengths)
    needs_future = bool(config.known and horizon)
    future_length = (
        horizon + compute_max_gap(alignment.calendar)
        if needs_future
        else max_future_length
        if config.known
        else 0
    )
    skeleton = Panel(
        np.empty(0), lengths, starts, alignment.calendar, rows.ids, future_length=future_length
    )
    skeleton = replace(skeleton, static=covariates.extract_static_covariates(unmerged_rows, config))
    if config.past:
        skeleton = replace(skeleton, past=_take_columns(rows, config.past, row_indices))
    if config.known:
        known = _take_columns(
            rows,
            config.known,
            _map_positions_to_rows(rows, alignment, starts, lengths + future_length),
        )
        skeleton = replace(skeleton, known=known)
    if needs_future and extents.is_new.any():
        future_means = _compute_future_means(
            rows, alignment, skeleton, extents.is_new, config, future
        )
        skeleton = replace(skeleton, future_covariate_means=future_means)
    is_absent = (row_indices < 0) & ~skeleton.ragged.repeat_per_series(extents.is_new)
    if extents.ends.max() > extents.history_end:  # steps before a later future table are not absent
        is_absent &= skeleton.ragged.step_indices < skeleton.ragged.repeat_per_series(
            extents.history_end - starts
        )
    targets = _take_columns(rows, config.target, row_indices)
    if inferred_gaps:
        config = replace(config, gaps=inferred_gaps)
    elif not config.gaps and config.schema.has_closures:
        config = replace(config, gaps="zero")
    elif not config.gaps:
        policy = infer_gap_policy(
            skeleton, targets.to_numpy(float), is_absent, config.holidays, notes
        )
        # An unset policy lets `_fill_absent_rows` reject sparse counts.
        config = replace(config, gaps="zero") if policy == "zero" else config
    targets = _fill_absent_rows(targets, is_absent, skeleton, config, notes)
    ignored_values = None
    if config.ignore:
        is_ignored = ignoring.compute_ignore_mask(rows, row_indices, skeleton, config, notes)
        ignored_values = targets.copy()
        ignored_values[~is_ignored], targets[is_ignored] = np.nan, np.nan
    panel, kept_indices = _attach_targets(skeleton, targets, ignored_values, extents.is_new, notes)
    shifts = alignment.shifts[kept_indices]
    if needs_future and future is not None:
        panel = covariates.merge_future_covariates(panel, shifts, future)
    if needs_future:
        panel = interpolate_future_covariates(panel, horizon, max_future_length, notes)
    panel = new_series.attach_launches(
        panel, alignment.positions[rows.axis.ragged.offsets][kept_indices]
    )
    if config.like:
        lacks_future = (
            covariates.lacks_future_covariates(panel)
            if needs_future
            else np.zeros(len(panel), bool)
        )
        panel, kept_indices = merge_predecessors(panel, lacks_future, config, notes)
        shifts = shifts[kept_indices]
    if needs_future:
        panel, shifts = covariates.require_future_covariates(panel, shifts, future, config, notes)
    if config.holidays or config.events:
        panel = events.attach_events(
            panel, config, max(horizon or max_future_length, panel.future_length), notes
        )
    duplicate_count = len(unmerged_rows.time_codes) - len(rows.time_codes)
    return AssembledPanel(
        panel, shifts, int(is_absent.sum()), duplicate_count, config.gaps or "missing"
    )


def _compute_future_means(
    rows: TypedRows,
    alignment: TimeAlignment,
    skeleton: Panel,
    is_new: Mask,
    config: ReadConfig,
    future: TypedRows | None,
) -> pd.DataFrame:
    """Return the mean future value of the numeric known covariates; NaN where not `is_new`.

    The mean covers `MAX_FUTURE_MEAN_STEPS` regardless of the horizon, and is geometric where all
    values are positive.
    """
    series = np.flatnonzero(is_new)
    row_counts = np.where(is_new, skeleton.lengths + MAX_FUTURE_MEAN_STEPS, 0)
    future_panel = Panel(
        np.empty(0),
        skeleton.lengths[series],
        skeleton.starts[series],
        skeleton.calendar,
        skeleton.ids.iloc[series],
        known=_take_columns(
            rows, config.known, _map_positions_to_rows(rows, alignment, skeleton.starts, row_counts)
        ),
        future_length=MAX_FUTURE_MEAN_STEPS,
    )
    if future is not None:
        future_panel = covariates.merge_future_covariates(
            future_panel, alignment.shifts[series], future
        )
    values = future_panel.known.select_dtypes("number")
    row_series = series.repeat(row_counts[series])
    log_means = values.where(values > 0).apply(np.log).groupby(row_series).mean()
    groups = values.groupby(row_series)
    return (
        groups.mean().mask(groups.min() > 0, log_means.apply(np.exp)).reindex(range(len(skeleton)))
    )


def _check_calendar_size(
    rows: TypedRows, alignment: TimeAlignment, lengths: Ints, config: ReadConfig
) -> None:
    """Raise `InputError`, before allocation, for an outlying time or an oversized calendar."""
    positions, ragged = alignment.positions, rows.axis.ragged
    absent_count = int(lengths.sum(dtype=float)) - len(positions)
    if absent_count > 9 and np.ptp(positions):
        unique_positions = np.sort(pd.unique(positions))
        gaps = np.diff(unique_positions)
        gap_index = gaps.argmax()
        max_gap = int(gaps.max())
        is_before_gap = positions <= unique_positions[gaps.argmax()]
        is_outlier = (
            is_before_gap if 2 * (gap_index + 1) < len(unique_positions) else ~is_before_gap
        )
        gap_duration = max_gap * (alignment.calendar.step_seconds or 0) * SECOND
        is_mistyped = (
            len(gaps) > 6 and max_gap > 5 * (gaps.sum() - max_gap)
        ) or gap_duration > 50 * YEAR
        is_mistyped = (
            is_mistyped
            and max_gap > 100
            and min(gap_index + 1, len(gaps) - gap_index) <= max(2, len(gaps) // 100)
        )
        if config.gaps == "zero" or (max_gap > 100 and not config.gaps):  # detects a mistyped year
            is_isolated = (
                len(gaps) > 6 and max_gap > 10 * np.sort(gaps)[-2] and is_outlier.sum() <= 2
            )
            is_mistyped = is_mistyped or (is_isolated and gap_duration > 300 * DAY)
        if is_mistyped and (
            config.gaps == "zero" or (ragged.count(is_before_gap) % ragged.lengths).any()
        ):
            raise InputError(
                f"The time {rows.format_time(is_outlier.argmax())} of "
                f"{rows.format_series(is_outlier.argmax())} lies {max_gap:,} steps from the rest, "
                "and looks mistyped. Correct it, or remove the row."
            )
    if lengths.max() > limits.MAX_SERIES_LENGTH or absent_count > limits.MAX_ABSENT_POINTS:
        first_row, last_row = np.flatnonzero(rows.series == lengths.argmax())[[0, -1]]
        raise InputError(
            f"The calendar is too large: at frequency {alignment.frequency.name}, "
            f"{rows.format_series(first_row)} has {lengths.max():,} steps from "
            f"{rows.format_time(first_row)} to {rows.format_time(last_row)}, and "
            f"{max(absent_count, 0):,} steps in the table have no row. The limits are "
            f"{limits.MAX_SERIES_LENGTH:,} and {limits.MAX_ABSENT_POINTS:,}. Look for a mistyped "
            "time, or choose a coarser ",
            Option("freq"),
            " with ",
            Option("duplicates", "sum"),
            " or mean.",
        )


def _map_positions_to_rows(
    rows: TypedRows, alignment: TimeAlignment, starts: Ints, lengths: Ints
) -> Ints:
    """Return the index in `rows` of every step, or -1 if it has no row; shape (lengths.sum(),)."""
    ragged, positions = rows.axis.ragged, alignment.positions
    spans = [
        positions[ragged.offsets],
        positions[ragged.offsets + ragged.lengths - 1],
        ragged.lengths,
    ]
    if np.array_equal(spans, [starts, starts + lengths - 1, lengths]):
        return np.arange(len(positions))  # fast path: no gaps
    steps = positions - starts[rows.series]
    rows_in_range = np.flatnonzero((steps >= 0) & (steps < lengths[rows.series]))
    row_indices = np.full(lengths.sum(), -1)
    row_indices[(steps + Ragged(lengths).offsets[rows.series])[rows_in_range]] = rows_in_range
    return row_indices


def _take_columns(rows: TypedRows, names: tuple[str, ...], row_indices: Ints) -> pd.DataFrame:
    """Return the columns `names` at `row_indices`, with NaN where the index is -1."""
    columns = {name: rows.columns[name].array.take(row_indices, allow_fill=True) for name in names}
    return pd.DataFrame(columns, copy=False)


def _fill_absent_rows(
    targets: pd.DataFrame, is_absent: Mask, skeleton: Panel, config: ReadConfig, notes: list[Note]
) -> pd.DataFrame:
    """Apply `config.gaps` to `targets` in place; raise if it is unset for sparse counts."""
    if not is_absent.any():
        return targets
    series = skeleton.ragged.repeat_per_series(np.arange(len(skeleton)))[is_absent]
    is_additive = config.duplicates in (None, "sum")  # a period without rows has no mean
    if is_additive and not config.gaps and len(series) >= max(5, 0.1 * len(is_absent)):
        values = targets.to_numpy()[targets.notna().to_numpy()]
        if values.all() and (values == np.round(values)).all():
            step = is_absent.argmax() - skeleton.ragged.offsets[series[:1]]
            time = skeleton.calendar.to_times(skeleton.starts[series[:1]] + step)[0]
            raise InputError(
                f"{is_absent.mean():.0%} of the steps have no row (the first is "
                f"{format_time(time)} in {skeleton.format_labels(series[:1])[0]}), and the values "
                "are whole numbers but never zero, as in a sales log that omits days with no "
                "sale. Say what an absent row means: ",
                Option("gaps", "zero"),
                " or ",
                Option("gaps", "missing"),
                ".",
            )
    text = f"Took {format_count(len(series), 'absent row')} as {config.gaps or 'missing'}"
    notes.append(
        make_series_note(text, skeleton.ids, np.bincount(series, minlength=len(skeleton)) > 0)
    )
    if config.gaps == "zero":
        targets[is_absent] = 0.0
    return targets


def _attach_targets(
    skeleton: Panel,
    targets: pd.DataFrame,
    ignored_values: pd.DataFrame | None,
    is_new: Mask,
    notes: list[Note],
) -> tuple[Panel, Ints]:
    """Return the panel, and the index in `skeleton` of each of its series.

    There is one series per id and target column that has an observation or `is_new`.
    """
    names, nonempty_series = np.array(sorted(targets), object), np.flatnonzero(skeleton.lengths)
    is_kept = np.zeros((len(skeleton), len(names)), bool)
    is_kept[nonempty_series] = Ragged(skeleton.lengths[nonempty_series]).count(
        targets.notna()[names].to_numpy()
    )
    is_kept[is_new] = True
    (series, target_indices) = np.nonzero(is_kept)
    (empty_series, empty_targets) = np.nonzero(~is_kept)
    dropped_ids = skeleton.ids.iloc[empty_series]
    panel = replace(skeleton, values=targets[names[0]].to_numpy(copy=True))
    if len(names) == 1:
        panel = panel.take(series) if len(empty_series) else panel
    else:
        panel = replace(panel, past=targets.join(skeleton.past)).take(series)
        values = panel.past[names].to_numpy()[
            range(len(panel.past)), panel.ragged.repeat_per_series(target_indices)
        ]
        name = make_unique_name("variable", [*skeleton.ids, *skeleton.static])
        dropped_ids = dropped_ids.assign(**{name: names[empty_targets]})
        ids = panel.ids.assign(**{name: names[target_indices]})
        static = panel.static.assign(**{name: pd.Categorical(names[target_indices])})
        panel = replace(panel, values=values, ids=ids, static=static)
    if ignored_values is not None:
        point_indices = (
            panel.ragged.repeat_per_series(skeleton.ragged.offsets[series])
            + panel.ragged.step_indices
        )
        ignored = ignored_values[names].to_numpy()[
            point_indices, panel.ragged.repeat_per_series(target_indices)
        ]
        panel = replace(panel, ignored_values=ignored)
    if len(empty_series):
        text = f"Left out {len(empty_series):,} series with no value"
        notes.append(Note(text, tuple(format_labels(dropped_ids)), warn=True))
    return panel, series
