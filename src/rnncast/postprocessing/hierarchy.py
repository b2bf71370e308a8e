"""Hierarchical and grouped series: the summing matrix and the aggregated history of totals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from rnncast.data import metrics
from rnncast.data.errors import InputError
from rnncast.data.messages import Option
from rnncast.data.notes import Note, format_quoted_list
from rnncast.data.panel import Panel, format_labels
from rnncast.data.ragged import Floats, Ints, Mask, Ragged, divide_or_nan
from rnncast.io.dataset import Dataset
from rnncast.io.ids import combine_codes, factorize_column, find_first_rows
from rnncast.io.table import make_unique_name, normalize_name
from rnncast.postprocessing.subtotals import find_subtotals

# A total is missing where a larger fraction of it, weighted by series scale, is missing.
MAX_IMPUTED_FRACTION = 0.25
# The column that lists the groupings that exclude a subtotal, and the list's separator.
NOT_ADDED_COLUMN = "not_added_to"
GROUPING_SEPARATOR = "; "


def list_grouping_columns(groupings: Sequence[str]) -> list[str]:
    return [
        name.strip() for grouping in groupings if grouping != "all" for name in grouping.split(",")
    ]


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """The membership of series in totals, which are numbered from 0, grouping by grouping."""

    total_indices: Ints  # [grouping, series]: index of the total that contains the series
    is_included: Mask  # [grouping, series]: false if other series of the total contain its values
    ids: pd.DataFrame  # one row per series, then per total; the last column names the grouping

    @staticmethod
    def from_dataset(data: Dataset, groupings: Sequence[str]) -> "Hierarchy":
        """Build the totals of `groupings`, whose columns are ids or static columns of `data`."""
        if data.shifts.any():
            raise InputError(
                "The series fall on different dates, so ", Option("total"), " cannot add them up."
            )
        panel = data.panel
        attributes = panel.ids.assign(
            **{
                name: _convert_static_to_id(column)
                for name, column in panel.static.items()
                if name not in panel.ids
            }
        )
        # Different targets measure different quantities and are never summed.
        target_columns = list(panel.ids)[-1:] if len(data.long_form_config.target) > 1 else []
        columns = {
            grouping: [
                *_resolve_column_names(list_grouping_columns([grouping]), attributes),
                *target_columns,
            ]
            for grouping in groupings
        }
        grouping_columns = [name for names in columns.values() for name in names]
        attributes = attributes[list(dict.fromkeys([*panel.ids, *grouping_columns]))]
        hierarchy = Hierarchy.from_attributes(
            attributes,
            columns,
            make_unique_name("total", [*attributes, *data.long_form_config.time]),
        )
        return hierarchy.exclude_subtotals(panel, groupings)

    @staticmethod
    def from_attributes(
        attributes: pd.DataFrame, groupings: dict[str, list[str]], column: str
    ) -> "Hierarchy":
        """Build totals from `attributes` (one row per series); `column` will name the grouping."""
        codes = {name: factorize_column(cells)[0] for name, cells in attributes.items()}
        groups = [
            combine_codes([codes[name] for name in names], len(attributes))
            for names in groupings.values()
        ]
        rows = [np.arange(len(attributes)), *map(find_first_rows, groups)]
        counts, ids = list(map(len, rows)), {}
        for name, cells in attributes.items():
            is_defined = np.repeat([True, *(name in names for names in groupings.values())], counts)
            cells = cells.convert_dtypes() if cells.dtype.kind in "iub" else cells
            ids[name] = cells.take(np.concatenate(rows)).reset_index(drop=True).where(is_defined)
        ids[column] = pd.Series(np.repeat(np.array([None, *groupings], object), counts))
        offsets = np.cumsum([0, *counts[1:-1]])
        total_indices = np.array(groups) + offsets[:, None]
        return Hierarchy(total_indices, np.ones(total_indices.shape, bool), pd.DataFrame(ids))

    def exclude_subtotals(
        self, panel: Panel, groupings: Sequence[str], end: int | None = None
    ) -> "Hierarchy":
        """Exclude subtotals from the totals that contain their components, and mark them in `ids`.

        Subtotals are detected from the values before position `end`, and replace any earlier ones.
        """
        is_included, exclusions = np.ones_like(self.is_included), np.full(len(self.ids), None)
        for series, components in find_subtotals(panel, end).items():
            is_included[:, series] = (
                self.total_indices[:, components] != self.total_indices[:, [series]]
            ).all(axis=1)
            exclusions[series] = (
                GROUPING_SEPARATOR.join(compress(groupings, ~is_included[:, series])) or None
            )
        ids = self.ids.drop(columns=[] if self.is_included.all() else self.ids.columns[-2])
        if not is_included.all():
            ids.insert(
                len(ids.columns) - 1, make_unique_name(NOT_ADDED_COLUMN, list(ids)), exclusions
            )
        return Hierarchy(self.total_indices, is_included, ids)

    def __len__(self) -> int:
        return len(self.ids) - self.total_indices.shape[1]

    def select_series(self, series: Ints) -> tuple["Hierarchy", Ints]:
        """Return the hierarchy restricted to `series`, and the indices of its rows in `ids`."""
        kept_totals, total_indices = np.unique(self.total_indices[:, series], return_inverse=True)
        rows = np.r_[series, self.total_indices.shape[1] + kept_totals]
        ids = self.ids.iloc[rows].reset_index(drop=True)
        return Hierarchy(
            total_indices.reshape(len(self.total_indices), -1), self.is_included[:, series], ids
        ), rows

    @cached_property
    def summing_matrix(self) -> Any:
        """The sparse [total, series] matrix with 1 where a total includes a series."""
        from scipy import sparse

        cells = self.total_indices[self.is_included], np.nonzero(self.is_included)[1]
        shape = len(self), self.total_indices.shape[1]
        return sparse.csr_array((np.ones(len(cells[0])), cells), shape=shape)

    def get_grouping_slice(self, grouping: int) -> slice:
        """Return the range of total indices that belong to `grouping`."""
        return slice(self.total_indices[grouping].min(), self.total_indices[grouping].max() + 1)

    @cached_property
    def groupings_finest_first(self) -> list[int]:
        """Grouping indices by descending number of totals, then by name, not by input order."""
        names = self.ids.iloc[self.total_indices.shape[1] :, -1].to_numpy()
        slices = [self.get_grouping_slice(grouping) for grouping in range(len(self.total_indices))]
        keys = [
            (total_slice.start - total_slice.stop, names[total_slice.start])
            for total_slice in slices
        ]
        return sorted(range(len(keys)), key=keys.__getitem__)

    def build_subtotal_notes(self, panel: Panel) -> list[Note]:
        series = np.flatnonzero(~self.is_included.all(axis=0))
        text = "These series are subtotals, or repeat others, so totals do not add them again"
        return [Note(text, tuple(panel.format_labels(series)), warn=True)] if len(series) else []

    def aggregate_history(self, panel: Panel) -> Panel:
        """Return the totals as a panel, with the static columns of their largest series.

        A series counts as zero before its start and after its end, and its gaps are imputed. Where
        more than MAX_IMPUTED_FRACTION of a total is ignored or missing, the total is masked and its
        sum is kept in `ignored_values`.
        """
        matrix, first, end = self.summing_matrix, panel.starts.min(), panel.ends.max()
        starts = np.full(len(self), end - 1)
        np.minimum.at(
            starts,
            self.total_indices,
            np.broadcast_to(panel.first_observed_positions, self.total_indices.shape),
        )
        steps = np.arange(first, end)
        is_in_range = (steps >= panel.starts[:, None]) & (steps < panel.ends[:, None])

        def sum_series(matrix: Any, values: Floats | Mask) -> Floats:
            grid = np.zeros(is_in_range.shape)
            grid[is_in_range] = values
            return (matrix @ grid)[steps >= starts[:, None]]

        scales = np.nan_to_num(panel.ragged.mean(np.abs(panel.values))) + 1e-300
        weighted = matrix.multiply(scales).tocsr()
        filled = impute_missing_values(panel)
        values, ignored = sum_series(matrix, np.nan_to_num(filled)), None
        if (gaps := np.isnan(panel.values)).any():
            missing, present = sum_series(weighted, gaps), sum_series(weighted, ~gaps)
            is_masked = missing > MAX_IMPUTED_FRACTION * (missing + present)
            ignored = np.where(
                is_masked & (sum_series(matrix, ~np.isnan(filled)) > 0), values, np.nan
            )
            values = np.where(is_masked, np.nan, values)
        largest = np.asarray(weighted.argmax(axis=1)).ravel()
        static = panel.static.iloc[largest] if panel.static.size else panel.static
        return Panel(
            values,
            end - starts,
            starts,
            panel.calendar,
            pd.DataFrame({"total": format_total_labels(self.ids.iloc[len(panel) :])}),
            panel.seasons,
            static.reset_index(drop=True),
            is_signed=panel.is_signed,
            ignored_values=ignored,
        )


def format_total_labels(ids: pd.DataFrame) -> list[str]:
    """Return labels such as "total of north / item 2" for the totals' rows of `Hierarchy.ids`."""
    ids, names = ids.iloc[:, :-1], np.empty(len(ids), object)
    for rows in ids.groupby(ids.notna().to_numpy() @ 2 ** np.arange(ids.shape[1])).indices.values():
        defined_ids = ids.iloc[rows].dropna(axis=1)
        names[rows] = format_labels(defined_ids) if defined_ids.size else "all"
    for row in np.flatnonzero(pd.Index(names).duplicated(keep=False)):
        names[row] = " / ".join(f"{name} {cell}" for name, cell in ids.iloc[row].dropna().items())
    return [f"total of {name}" for name in names]


def apply_summing_matrix(matrix: Any, values: Floats) -> Floats:
    """Return `matrix @ values` for `values` with any number of trailing axes."""
    return (matrix @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])


def allocate_discrepancies(matrix: Any, discrepancies: Floats, weights: Floats) -> Floats:
    """Distribute the totals' `discrepancies` to their series in proportion to `weights`."""
    return weights * apply_summing_matrix(
        matrix.T, np.nan_to_num(divide_or_nan(discrepancies, apply_summing_matrix(matrix, weights)))
    )


def _convert_static_to_id(column: pd.Series) -> pd.Series:
    """Undo the reader's conversion of integers to floats and of text to categories."""
    return column.convert_dtypes() if column.dtype.kind == "f" else column.astype(object)


def _resolve_column_names(names: list[str], attributes: pd.DataFrame) -> list[str]:
    spellings = {normalize_name(name): name for name in attributes} | {
        name: name for name in attributes
    }
    resolved = [spellings.get(name, spellings.get(normalize_name(name), "")) for name in names]
    if "" in resolved:
        raise InputError(
            f"There is no column '{names[resolved.index('')]}' (",
            Option("total"),
            f"). Choose from {format_quoted_list(['all', *attributes])}.",
        )
    return resolved


def impute_missing_values(panel: Panel) -> Floats:
    """Return the actual values, with gaps after a series' first value set to a trailing mean."""
    actual, ragged = panel.actual, panel.ragged
    if not (gaps := np.isnan(actual)).any():
        return actual
    recent = ragged.forward_fill(ragged.rolling_mean(panel.values, max(panel.season, 8)))
    return np.where(gaps, np.where(np.isnan(recent), ragged.forward_fill(actual), recent), actual)


def compute_recent_sums(panel: Panel, step_count: int) -> Floats:
    """Return each series' sum over its last `step_count` steps; NaN if it has no value there.

    Ignored values count as recorded, gaps as the mean of the other values, and steps before a
    launch as zero. Sums of a table shorter than `step_count` are scaled up to that length.
    """
    recorded = replace(panel, values=panel.actual)
    window = recorded.extract_windows(np.arange(len(panel)), panel.lengths - step_count, step_count)
    active_steps = np.clip(panel.ends - recorded.first_observed_positions, 1, step_count)
    return metrics.nanmean(window) * active_steps * step_count / active_steps.max()


def pad_to_common_end(panel: Panel, horizon: int) -> tuple[Panel, list[Note]]:
    """Pad series that end under `horizon` steps before the panel's end with missing values."""
    missing_steps = panel.ends.max() - panel.ends
    is_padded, is_ended = (missing_steps > 0) & (missing_steps < horizon), missing_steps >= horizon
    reasons = {
        "These series end early, and are forecast from the table's end "
        "to fit their totals": is_padded,
        "These series ended a horizon or more before the table, "
        "and add nothing to totals": is_ended,
    }
    notes = []
    for text, mask in reasons.items():
        notes += panel.build_warning(text, np.flatnonzero(mask), panel.ends[mask] - 1)
    if not is_padded.any():
        return panel, notes
    lengths = panel.lengths + np.where(is_padded, missing_steps, 0)

    def extend_frame(frame: pd.DataFrame, future_length: int, repeat_last: bool) -> pd.DataFrame:
        old_layout = Ragged(panel.lengths + future_length)
        new_layout = Ragged(lengths + future_length)
        last_steps = new_layout.repeat_per_series(old_layout.lengths - 1)
        rows = new_layout.repeat_per_series(old_layout.offsets) + np.minimum(
            new_layout.step_indices, last_steps
        )
        rows = rows if repeat_last else np.where(new_layout.step_indices > last_steps, -1, rows)
        return frame.reindex(rows).reset_index(drop=True) if len(frame.columns) else frame

    points = extend_frame(pd.DataFrame({"values": panel.values, "actual": panel.actual}), 0, False)
    values, actual = points.to_numpy().T
    past = extend_frame(panel.past, 0, False)
    known = extend_frame(panel.known, panel.future_length, True)
    panel = replace(panel, values=values, lengths=lengths, past=past, known=known)
    return replace(panel, ignored_values=_extract_ignored_values(values, actual)), notes


def stack_series_and_totals(panel: Panel, total_history: Panel, ids: pd.DataFrame) -> Panel:
    """Return one panel of the series followed by their totals, without covariates."""
    names = "values", "actual", "lengths", "starts"
    values, actual, lengths, starts = (
        np.r_[getattr(panel, n), getattr(total_history, n)] for n in names
    )
    ignored = _extract_ignored_values(values, actual)
    return Panel(
        values, lengths, starts, panel.calendar, ids, panel.seasons, ignored_values=ignored
    )


def _extract_ignored_values(values: Floats, actual: Floats) -> Floats:
    return np.where(np.isnan(values), actual, np.nan)
