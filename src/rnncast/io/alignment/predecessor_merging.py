"""The `like` option: resolves reference series, and merges predecessors into their successors."""

from dataclasses import replace

import numpy as np
import pandas as pd

from rnncast.data.calendar import SECOND, WEEK
from rnncast.data.errors import InputError
from rnncast.data.messages import Option
from rnncast.data.notes import Note, format_quoted_list
from rnncast.data.panel import Panel, ReferenceLinks
from rnncast.data.ragged import Floats, Ints, Mask, Ragged
from rnncast.io.alignment.extents import (
    ENDED_EARLY_MESSAGE,
    MAX_REPORTING_LAG,
    TRAILING_GAPS_MESSAGE,
)
from rnncast.io.case_folding import match_spellings
from rnncast.io.ids import to_labels
from rnncast.io.read_config import ReadConfig

MAX_TRANSITION_DURATION = 4 * WEEK  # of the gap or overlap between predecessor and successor


def merge_predecessors(
    panel: Panel, lacks_future: Mask, config: ReadConfig, notes: list[Note]
) -> tuple[Panel, Ints]:
    """Return `panel` without the replaced series, and the indices of the remaining ones.

    The `like` column is removed from `panel.static`. Series are merged by their dates alone:
    comparing their levels here would use values past a backtest's cut-off. `lacks_future` marks the
    series without future covariates.
    """
    cells = panel.static[config.like[0]]
    panel = replace(panel, static=panel.static.drop(columns=list(config.like)))
    names, all_series = to_labels(cells.astype(object)).fillna("").to_numpy(), np.arange(len(panel))
    ids = [label for _, column in panel.ids.items() for label in to_labels(column).dropna()]
    spellings = match_spellings(names, [*panel.format_labels(), *ids])
    names = np.array([spellings.get(name, name) for name in names], object)
    reference_indices = find_named_indices(panel, names, config)
    # A fitted model may store a reference series that a newer table lacks.
    if (
        is_unknown := (names != "") & (reference_indices < 0)
    ).any() and not config.schema.is_resolved:
        raise InputError(
            f"Column '{config.like[0]}' (",
            Option("like"),
            f") names {format_quoted_list(pd.unique(names[is_unknown]))}, but the table has no "
            "such series. Add its history, or correct or empty the cell.",
        )
    names = np.where(reference_indices == all_series, "", names)
    active_starts, active_ends, has_stopped = _find_active_ranges(panel)
    successors = np.flatnonzero(
        (reference_indices >= 0) & (active_starts > active_starts[reference_indices])
    )
    predecessors = reference_indices[successors]
    overlap = active_ends[predecessors] - active_starts[successors]
    seconds, present = panel.calendar.step_seconds, panel.ends.max()
    max_transition = max(
        MAX_TRANSITION_DURATION / SECOND / seconds if seconds else 0, MAX_REPORTING_LAG
    )
    # A few trailing zeros may be a stock-out, unless the successor launched as they began.
    has_direct_transition = (overlap <= 0) & (active_ends[successors] > active_starts[successors])
    observed_steps = np.where(np.isnan(panel.actual), -1, panel.ragged.step_indices)
    is_unreported = (
        present - panel.starts - 1 - panel.ragged.max(observed_steps) > MAX_REPORTING_LAG
    )
    is_inactive = (
        has_direct_transition
        | is_unreported[predecessors]
        | (present - active_ends[predecessors] > max_transition)
    )
    is_continued = ~lacks_future[successors] | np.isin(successors, predecessors)
    is_replaced = (
        lacks_future[predecessors] | (has_stopped[predecessors] & is_inactive)
    ) & is_continued
    successors = successors[is_replaced]
    predecessors = predecessors[is_replaced]
    overlap = overlap[is_replaced]

    is_adjacent = np.abs(overlap) <= max_transition
    is_merged = is_adjacent & (np.bincount(predecessors)[predecessors] == 1)
    successor_indices = all_series.copy()
    successor_indices[predecessors[is_merged]] = successors[is_merged]
    # Follow chains of renamings to the last successor.
    while (successor_indices != successor_indices[successor_indices]).any():
        successor_indices = successor_indices[successor_indices]
    _note_replaced_series(np.array(panel.format_labels(predecessors), object), is_merged, notes)

    reference_indices = np.where(
        (reference_indices >= 0) & (successor_indices[reference_indices] != all_series),
        successor_indices[reference_indices],
        -1,
    )
    merged_panel = _merge_histories(panel, successor_indices, active_starts, active_ends)
    reference_series = np.unique(reference_indices[reference_indices >= 0])
    rows = np.where(reference_indices < 0, -1, np.searchsorted(reference_series, reference_indices))
    transitions = _list_transitions(
        successor_indices,
        predecessors[is_merged],
        active_starts[successors[is_merged]],
        active_ends[predecessors[is_merged]],
    )
    unlinked = ReferenceLinks(
        np.full(len(panel), "", object),
        np.full(len(panel), -1),
        panel.take(all_series[:1]),
        transitions,
    )
    references = replace(merged_panel, like=unlinked).take(reference_series, future_length=0)
    like = ReferenceLinks(names, rows, references, transitions) if (names != "").any() else None
    kept_indices = np.setdiff1d(all_series, predecessors)
    return replace(merged_panel, like=like).take(kept_indices), kept_indices


def _note_replaced_series(labels: np.ndarray, is_merged: Mask, notes: list[Note]) -> None:
    """Note the replaced series `labels`, and remove them from the ended-early warnings."""
    replaced = set(labels)
    for note in [
        candidate
        for candidate in notes
        if candidate.text in (ENDED_EARLY_MESSAGE, TRAILING_GAPS_MESSAGE)
    ]:
        notes.remove(note)
        if remaining := {
            label: detail
            for label, detail in zip(note.series, note.details)
            if label not in replaced
        }:
            notes.append(replace(note, series=tuple(remaining), details=tuple(remaining.values())))
    for mask, text in [
        (is_merged, "These were replaced, so their history goes on in their successors"),
        (~is_merged, "These were replaced, and are not forecast"),
    ]:
        if mask.any():
            notes.append(Note(text, tuple(dict.fromkeys(labels[mask]))))


def find_named_indices(panel: Panel, names: np.ndarray, config: ReadConfig) -> Ints:
    """Return, per series, the index of the series that `names` refers to, or -1.

    A name is a full id, as in "north / apples", or the value of one id column. In the latter case a
    series that agrees on the other id columns is preferred: the predecessor in the same store.
    """
    ids = pd.DataFrame({name: to_labels(cells).fillna("") for name, cells in panel.ids.items()})

    def find_unique_rows(keys: pd.DataFrame, queries: pd.DataFrame) -> Ints:
        is_unique = ~keys.duplicated(keep=False).to_numpy()
        indices = pd.MultiIndex.from_frame(keys[is_unique]).get_indexer(
            pd.MultiIndex.from_frame(queries)
        )
        return np.append(np.flatnonzero(is_unique), -1)[indices]

    matches = [
        find_unique_rows(pd.DataFrame({"id": panel.format_labels()}), pd.DataFrame({"id": names}))
    ]
    by_column = []
    for column in ids:
        other_columns = [name for name in ids if name not in (column, *config.schema.label_columns)]
        queries = ids.assign(**{column: names})
        sibling_matches, global_matches = (
            find_unique_rows(ids[key_columns], queries[key_columns])
            for key_columns in ([column, *other_columns], [column])
        )
        by_column.append(np.where(sibling_matches >= 0, sibling_matches, global_matches))
    # Id columns may share values, so the column that matches the most names takes precedence.
    order = sorted(range(len(by_column)), key=lambda index: (np.sum(by_column[index] >= 0), index))
    matches += [by_column[index] for index in reversed(order)]
    first_match = (np.array(matches) >= 0).argmax(axis=0)
    return np.where(names == "", -1, np.array(matches)[first_match, np.arange(len(names))])


def _find_active_ranges(panel: Panel) -> tuple[Ints, Ints, Mask]:
    """Return the start and exclusive end of each series' nonzero values, and if it has stopped.

    A series has stopped if its trailing inactivity exceeds every earlier gap. Ignored values count
    as active.
    """
    ragged = panel.ragged
    is_active = np.where(np.isnan(panel.values), ~np.isnan(panel.actual), panel.values != 0)
    steps = np.where(is_active, ragged.step_indices, np.nan)
    starts, last_steps = ragged.min(steps), ragged.max(steps)
    max_gaps = np.nan_to_num(ragged.max(steps - ragged.lag(ragged.forward_fill(steps), 1)) - 1)
    starts = panel.starts + np.where(np.isnan(starts), panel.lengths, starts).astype(int)
    ends = np.where(np.isnan(last_steps), starts, panel.starts + last_steps + 1).astype(int)
    return starts, ends, panel.ends.max() - ends > max_gaps


def _list_transitions(
    successor_indices: Ints, predecessors: Ints, launches: Ints, stops: Ints
) -> Floats | None:
    """Return the (start, end) positions of the transitions; None without `predecessors`.

    The shape is (series, transitions, 2), padded with inf. A transition lies between a
    predecessor's entry in `stops` and its successor's in `launches`.
    """
    if not len(predecessors):
        return None
    bounds = np.sort(np.column_stack([launches, stops]))
    order = np.argsort(bounds[:, 0], kind="stable")
    series = pd.Series(successor_indices[predecessors[order]])
    indices = series.groupby(series).cumcount().to_numpy()
    transitions = np.full((len(successor_indices), indices.max() + 1, 2), np.inf)
    transitions[series.to_numpy(), indices] = bounds[order]
    return transitions


def _merge_histories(
    panel: Panel, successor_indices: Ints, active_starts: Ints, active_ends: Ints
) -> Panel:
    """Merge every series into its entry in `successor_indices`; overlapping values are summed."""
    all_series = np.arange(len(panel))
    if (successor_indices == all_series).all():
        return panel
    starts = panel.starts.copy()
    np.minimum.at(starts, successor_indices, panel.starts)
    lengths = panel.ends - starts

    def map_rows(future_length: int) -> tuple[Ints, Ints]:
        """Return source rows and their merged indices, with the latest successor's last."""
        source = Ragged(panel.lengths + future_length)
        series = source.repeat_per_series(all_series)
        positions = panel.starts[series] + source.step_indices
        destinations = successor_indices[series]
        is_launched = (positions >= active_starts[series]) | (
            starts[destinations] == panel.starts[series]
        )
        rows = np.flatnonzero(
            is_launched
            & (
                (destinations == series)
                | (positions < np.minimum(active_ends[series], panel.ends[destinations]))
            )
        )
        rows = rows[np.argsort(active_starts[series[rows]], kind="stable")]
        return rows, (
            Ragged(lengths + future_length).offsets[destinations] + positions - starts[destinations]
        )[rows]

    def sum_values(values: np.ndarray) -> np.ndarray:
        rows, indices = map_rows(0)
        sums = pd.Series(values[rows]).groupby(indices).sum(min_count=1)
        return sums.reindex(range(lengths.sum())).to_numpy(copy=True)

    def take_latest_rows(frame: pd.DataFrame, future_length: int) -> pd.DataFrame:
        if not len(frame.columns):
            return frame
        rows, indices = map_rows(future_length)
        source_rows = np.full((lengths + future_length).sum(), -1)
        source_rows[indices] = rows
        return frame.reindex(source_rows).reset_index(drop=True)

    launches = panel.launch_positions
    return replace(
        panel,
        launch_positions=None
        if launches is None
        else np.where(
            np.bincount(successor_indices, minlength=len(successor_indices)) > 1, starts, launches
        ),
        values=sum_values(panel.values),
        ignored_values=None if panel.ignored_values is None else sum_values(panel.ignored_values),
        starts=starts,
        lengths=lengths,
        known=take_latest_rows(panel.known, panel.future_length),
        past=take_latest_rows(panel.past, 0),
    )
