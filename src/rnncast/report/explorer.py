"""The series explorer: selects the series that fit on a page and serializes their values."""

import base64
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rnncast.data.panel import Panel, format_labels
from rnncast.data.ragged import Floats, Ints, Ragged
from rnncast.io.dataset import Dataset
from rnncast.postprocessing.hierarchy import format_total_labels
from rnncast.report import series_ranking, traces
from rnncast.report.page import Explorer
from rnncast.report.period_names import describe_aggregation, format_period_names
from rnncast.report.series_ranking import FlagReason
from rnncast.report.series_tables import SeriesTable

# These limits bound the time to write and open a page, for any table size.
MAX_SERIES = 50_000  # excluding totals
MAX_FORECAST_VALUES = 20_000_000  # point forecasts and interval bounds
MAX_DETAILED_SERIES = 3000  # series with a long history
MAX_DETAILED_POINTS = 600_000  # over all long histories
MAX_HISTORY_LENGTH = 5000  # steps per series
MAX_SHORT_HISTORY_POINTS = 1_200_000  # over all other histories
MAX_FLOAT64_VALUES = 20_000  # a longer column is stored as float32 where that is safe


@dataclass(frozen=True, eq=False)
class SeriesListing:
    """The series that a page can show: the bottom level, followed by any totals."""

    dataset: Dataset
    panel: Panel
    has_totals: bool

    @cached_property
    def bottom_series_count(self) -> int:
        return int(self.panel.ids.iloc[:, -1].isna().sum()) if self.has_totals else len(self.panel)

    @cached_property
    def labels(self) -> list[str]:
        ids = self.panel.ids
        columns = [name for name in self.dataset.panel.ids if name in ids]
        bottom_labels = (
            format_labels(ids[columns][: self.bottom_series_count])
            if columns
            else [self.dataset.long_form_config.target[0]]
        )
        return bottom_labels + (
            format_total_labels(ids.iloc[self.bottom_series_count :]) if self.has_totals else []
        )

    @cached_property
    def shifts(self) -> Ints:
        return np.zeros(len(self.panel), int) if self.has_totals else self.dataset.shifts

    @cached_property
    def scale(self) -> Floats:
        return self.panel.ragged.mean(np.abs(self.panel.values))

    @cached_property
    def total_indices(self) -> Ints:
        """The panel indices of the totals, coarsest grouping first, then by decreasing scale."""
        if not self.has_totals:
            return np.arange(0)
        grouping = pd.factorize(self.panel.ids.iloc[self.bottom_series_count :, -1])[0]
        keys = -self.scale[self.bottom_series_count :], grouping, np.bincount(grouping)[grouping]
        return self.bottom_series_count + np.lexsort(keys)


@dataclass(frozen=True, eq=False)
class ExplorerBuilder:
    """Builds an `Explorer` from per-series tables, scores and flags."""

    listing: SeriesListing
    horizon: int
    tables: list[SeriesTable]
    scores: list[tuple[str, Floats]]  # (heading, value per series); the first is the sort key
    score_legend: str
    reasons: list[FlagReason]  # for bottom-level series only
    caption: str = ""
    has_history: bool = True  # False for temporal aggregates, whose unit differs
    # Returns the decomposition of a subset of the series indices passed to it.
    compute_components: Callable[[Ints], SeriesTable | None] | None = None
    donor_weights: dict[str, dict[str, float]] = field(default_factory=dict)  # as `Result.borrowed`
    scale: Floats | None = None  # per series, if the rows are temporal aggregates

    def build_explorer(self) -> Explorer:
        listing, series_count = self.listing, len(self.listing.panel)
        selected, flagged_count, caption = self._select_series()
        detailed = self._select_detailed_series(selected, flagged_count)
        tables = [
            *self.tables,
            *filter(None, [self.compute_components and self.compute_components(detailed)]),
        ]
        counts = [table.count_rows_per_series(series_count)[selected] for table in tables]
        tables = [table.select_series(selected, series_count) for table in tables]
        first_steps, history = self._select_history_ranges(selected, detailed)
        panel, series = listing.panel, history.repeat_per_series(selected)
        steps = history.repeat_per_series(first_steps) + history.step_indices

        encoder = _TimeEncoder(listing)
        history_slot = encoder.add_times(series, panel.starts[series] + steps)
        table_slots = [
            (
                encoder.add_times(table.series, table.times),
                encoder.add_times(table.series, table.cutoffs),
            )
            for table in tables
        ]
        timestamps, codes = encoder.encode_times()
        columns = [("Size", listing.scale if self.scale is None else self.scale), *self.scores]
        payload = {
            "labels": [listing.labels[index] for index in selected.tolist()],
            "scores": [_pack_array(values[selected]) for _, values in columns],
            "lengths": _pack_array(np.where(np.isnan(listing.scale), 0, panel.lengths)[selected]),
            "donors": self._serialize_donors(selected),
            "horizon": self.horizon,
            "times": timestamps,
            "axis": traces.build_time_axis(panel.calendar),
            "history": {
                "counts": _pack_array(history.lengths),
                "start": _pack_array(np.append(codes[history_slot], 0)[history.offsets]),
                "values": _pack_array(panel.values[panel.ragged.offsets[series] + steps]),
            },
            "tables": [
                {
                    "kind": table.kind,
                    "title": table.title,
                    "caption": table.caption,
                    "counts": _pack_array(count),
                    "lines": table.lines,
                    "times": _pack_array(codes[time_slot]),
                    "cutoffs": None if table.cutoffs is None else _pack_array(codes[cutoff_slot]),
                    "periods": self._serialize_periods(table, codes[time_slot]),
                    "columns": [
                        {"name": name, "values": _pack_array(values)}
                        for name, values in table.columns
                    ],
                }
                for table, count, (time_slot, cutoff_slot) in zip(tables, counts, table_slots)
            ],
        } | self._serialize_reasons(selected)
        headings = [name for name, _ in columns]
        return Explorer(caption, headings, self.score_legend, payload, len(selected), flagged_count)

    def _select_series(self) -> tuple[Ints, int, str]:
        """Return the page's series indices in order, the number flagged, and the caption."""
        listing, series_count = self.listing, len(self.listing.panel)
        error = self.scores[0][1] if self.scores else np.zeros(series_count)
        bottom_level = slice(listing.bottom_series_count)
        order, flagged_count = series_ranking.rank_series(
            self.reasons, error[bottom_level], listing.scale[bottom_level]
        )
        has_rows = np.zeros(series_count, bool)
        for table in self.tables:
            has_rows[table.series] = True
        flagged_count = int(has_rows[order[:flagged_count]].sum())
        order = order[has_rows[order]]
        totals = listing.total_indices[has_rows[listing.total_indices]]
        bottom_count, total_count = len(order), len(totals)
        sentences = ["Totals come first."] if total_count else []
        if flagged_count and bottom_count > 1:
            position_text = "follow" if total_count else "come first"
            sentences.append(
                f"{flagged_count:,} of {bottom_count:,} series may need a look, "
                f"and {position_text}."
            )
        elif bottom_count > 1:
            sentences.append("No series stands out as needing a look.")
        sentences.append(self.caption)

        value_count = sum(len(table.series) * len(table.columns) for table in self.tables)
        capacity = max(int(MAX_FORECAST_VALUES * (bottom_count + total_count) / value_count), 2)
        totals = totals[: max(capacity - bottom_count, capacity // 2)]
        if (capacity := min(capacity - len(totals), MAX_SERIES)) < bottom_count:
            unflagged_capacity = max(capacity - flagged_count, 0)
            unflagged = self._sort_by_scale(order[flagged_count:])[:unflagged_capacity]
            order = order[np.isin(order, np.r_[order[: min(flagged_count, capacity)], unflagged])]
            omitted_flagged = (
                f"{flagged_count - capacity:,} that may need a look, and all that do not"
            )
            omitted_unflagged = f"the {bottom_count - capacity:,} smallest of the others"
            sentences.append(
                f"This page has room for {capacity:,} series. It leaves out "
                f"{omitted_flagged if flagged_count > capacity else omitted_unflagged}."
            )
        if len(totals) < total_count:
            sentences.append(f"It leaves out {total_count - len(totals):,} of the finest totals.")
        return (
            np.r_[totals, order],
            min(flagged_count, len(order)),
            " ".join(filter(None, sentences)),
        )

    def _sort_by_scale(self, series: Ints) -> Ints:
        return series[np.argsort(-self.listing.scale[series], kind="stable")]

    @property
    def _history_length(self) -> int:
        panel = self.listing.panel
        length = max(MAX_DETAILED_POINTS // len(panel), 400, 3 * round(max(panel.seasons)))
        return max(min(length, MAX_HISTORY_LENGTH), 3 * self.horizon)

    def _select_detailed_series(self, selected: Ints, flagged_count: int) -> Ints:
        """Return the series with a long history: up to half from the top, then the largest."""
        points_per_series = (
            np.minimum(self.listing.panel.lengths, self._history_length).mean() + self.horizon
        )
        capacity = int(np.clip(MAX_DETAILED_POINTS // points_per_series, 8, MAX_DETAILED_SERIES))
        top_count = min(
            np.count_nonzero(selected >= self.listing.bottom_series_count) + flagged_count,
            capacity // 2,
        )
        return np.r_[selected[:top_count], self._sort_by_scale(selected[top_count:])][:capacity]

    def _select_history_ranges(self, selected: Ints, detailed: Ints) -> tuple[Ints, Ragged]:
        """Return the first embedded step of each `selected` series, and the lengths."""
        panel = self.listing.panel
        if not self.has_history:
            return np.zeros(len(selected), int), Ragged(np.zeros(len(selected), int))
        # The range precedes the series' forecasts and spans any backtest forecasts.
        start, stop = panel.ends.copy(), panel.starts.copy()
        for table in self.tables:
            if table.kind != "sums":
                np.minimum.at(start, table.series, table.times)
                np.maximum.at(stop, table.series, np.asarray(table.times) + 1)
        short_length = min(
            MAX_SHORT_HISTORY_POINTS // max(len(selected) - len(detailed), 1), self._history_length
        )
        lookback = np.where(np.isin(selected, detailed), self._history_length, short_length)
        first_steps = np.maximum((start - panel.starts)[selected] - lookback, 0)
        stop_steps = (np.minimum(stop, panel.ends) - panel.starts)[selected]
        return first_steps, Ragged(stop_steps - first_steps)

    def _serialize_periods(self, table: SeriesTable, codes: Ints) -> dict[str, Any] | None:
        """Return the aggregation's description and period names by time code, or None."""
        if not (request := table.aggregation_request):
            return None
        distinct, rows = np.unique(codes, return_index=True)
        names = format_period_names(table.times[rows], request, self.listing.panel.calendar)
        return {
            "description": describe_aggregation(request),
            "names": dict(zip(distinct.tolist(), names)),
        }

    def _serialize_donors(self, selected: Ints) -> dict[int, list[tuple[str, float]]]:
        """Return (donor label, weight) pairs by index into `selected`."""
        labels = self.listing.dataset.panel.format_labels() if self.donor_weights else []
        return {
            list_index: [
                (name, round(weight, 2))
                for name, weight in self.donor_weights[labels[series]].items()
            ]
            for list_index, series in enumerate(selected.tolist())
            if series < len(labels) and labels[series] in self.donor_weights
        }

    def _serialize_reasons(self, selected: Ints) -> dict[str, Any]:
        """Return the distinct messages, and their codes by index into `selected`."""
        message_codes: dict[str, int] = {}
        codes_by_index: dict[int, list[int]] = {}
        list_indices = np.flatnonzero(selected < self.listing.bottom_series_count)
        for reason in self.reasons:
            for list_index in list_indices[reason.severity[selected[list_indices]] > 0].tolist():
                code = message_codes.setdefault(
                    reason.format_message(selected[list_index]), len(message_codes)
                )
                codes_by_index.setdefault(list_index, []).append(code)
        return {"messages": list(message_codes), "reasons": codes_by_index}


class _TimeEncoder:
    """Dictionary-encodes a page's times, so that consecutive steps have consecutive codes."""

    def __init__(self, listing: SeriesListing) -> None:
        self.calendar = listing.panel.calendar
        self.shift_codes, self.shifts = pd.factorize(listing.shifts)
        self.time_arrays: list[Ints | pd.Index] = []
        self.shift_code_arrays: list[Ints] = []

    def add_times(self, series: Ints, times: Ints | pd.Index | None) -> int:
        """Register `times`, and return their slot in the codes of `encode_times`."""
        self.time_arrays.append(np.arange(0) if times is None else times)
        self.shift_code_arrays.append(self.shift_codes[series][: len(self.time_arrays[-1])])
        return len(self.time_arrays) - 1

    def encode_times(self) -> tuple[list[Any], list[Ints]]:
        """Return the distinct timestamps, and per slot the indices into them."""
        timestamps: list[Any] = []
        codes = [np.zeros(len(times), int) for times in self.time_arrays]
        step_slots = [
            slot for slot, times in enumerate(self.time_arrays) if not isinstance(times, pd.Index)
        ]
        for shift_code, shift in enumerate(self.shifts):
            rows = {slot: self.shift_code_arrays[slot] == shift_code for slot in step_slots}
            distinct = np.unique(
                np.concatenate(
                    [pd.unique(self.time_arrays[slot][rows[slot]]) for slot in step_slots]
                )
            )
            for slot in step_slots:
                codes[slot][rows[slot]] = len(timestamps) + np.searchsorted(
                    distinct, self.time_arrays[slot][rows[slot]]
                )
            timestamps += traces.format_timestamps(self.calendar.to_times(distinct, shift))
        for slot, times in enumerate(self.time_arrays):
            if isinstance(times, pd.Index):
                period_codes, periods = times.factorize(sort=True)
                codes[slot] = len(timestamps) + period_codes
                timestamps += traces.format_timestamps(periods)
        return timestamps, codes


def _pack_array(values: Floats | Ints) -> dict[str, str]:
    """Return `values` as a base64 typed array, which is smaller and faster than JSON numbers."""
    if values.dtype.kind == "i":
        dtype = "u2" if values.max(initial=0) < 2**16 else "u4"
    else:
        # float32 suffices for display, unless it would lose integer precision or underflow.
        magnitudes = np.abs(values[np.isfinite(values) & (values != 0)])
        fits_float32 = magnitudes.max(initial=0) < 2**24 and magnitudes.min(initial=1) > 1e-30
        dtype = "f4" if fits_float32 and len(values) > MAX_FLOAT64_VALUES else "f8"
    return {"kind": dtype, "bytes": base64.b64encode(values.astype(f"<{dtype}").data).decode()}
