"""Reads a table into a `Dataset`, and formats results in the input's ids, times and frame type."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from rnncast.data.calendar import format_time
from rnncast.data.errors import InputError
from rnncast.data.messages import Message, Option
from rnncast.data.notes import Note, format_count, format_number, format_quoted_list
from rnncast.data.panel import Panel, PeerCovariates
from rnncast.data.ragged import Ints
from rnncast.data.split import Split
from rnncast.io.advice import AdviceValidator
from rnncast.io.alignment.assemble import AssembledPanel, assemble_panel, localize_and_sort
from rnncast.io.alignment.blanks import (
    UndecidedBlanks,
    fill_blank_covariates,
    fill_column,
    find_blank_columns,
)
from rnncast.io.alignment.closures import UndecidedGaps, supports_closures
from rnncast.io.alignment.covariate_validation import (
    collect_covariate_domains,
    normalize_covariates,
    validate_covariate_values,
)
from rnncast.io.alignment.frequency import parse_frequency
from rnncast.io.alignment.rows import TypedRows
from rnncast.io.alignment.seasons import find_seasons
from rnncast.io.ids import build_id_keys
from rnncast.io.parsing.events import import_events
from rnncast.io.parsing.layout import describe_roles
from rnncast.io.parsing.numbers import infer_column_type
from rnncast.io.parsing.time_column import TimeColumn, format_time_columns
from rnncast.io.parsing.typed import import_future, import_rows
from rnncast.io.read_config import GapPolicy, ReadConfig
from rnncast.io.readers.parquet import ParquetDirectory
from rnncast.io.readers.source import FrameBackend, load_table
from rnncast.io.table import make_unique_name

DEFAULT_READ_CONFIG = ReadConfig()
RESULT_COLUMN_NAMES = ("forecast", "cutoff", "actual", "model")
FoldDecision = UndecidedGaps | UndecidedBlanks


@dataclass(frozen=True, eq=False)
class Dataset:
    """A `Panel` with the metadata needed to format results like the input table."""

    panel: Panel
    notes: tuple[Note, ...]
    read_config: ReadConfig  # resolved: reads a newer table of the same layout identically
    long_form_config: ReadConfig  # the same, with a wide table's long-format column names
    time_columns: tuple[TimeColumn, ...]
    shifts: Ints  # per series, ticks from the calendar's anchor to its own; nearly always 0
    has_fixed_seasons: bool
    absent_row_count: int  # steps that had no row
    duplicate_count: int  # rows merged into others
    frame_kind: FrameBackend | None
    fold_decisions: tuple[FoldDecision, ...] = ()  # only with `defers_decisions`

    def build_result_table(
        self,
        ids: pd.DataFrame,
        series: Ints,
        columns: dict[str, np.ndarray],
        times: dict[str, Ints | pd.Index],
    ) -> pd.DataFrame:
        """Return one row per entry of `series` (indices into `ids`): id, `times`, then `columns`.

        `times` holds calendar positions or times; its key "time" becomes the input's time columns.
        A result column whose name collides with an input column gets a trailing underscore.
        """
        result = dict(ids.iloc[series].reset_index(drop=True).items())
        reserved_names = [*ids, *(column.name for column in self.time_columns)]
        shifts = None
        if self.shifts.any():
            shifts = self.shifts[build_id_keys(self.panel.ids).get_indexer(build_id_keys(ids))][
                series
            ]
        for key, positions in times.items():
            if isinstance(positions, pd.Index):
                codes, timestamps = positions.factorize()
            elif shifts is None:  # convert only the unique positions
                codes, unique_positions = pd.factorize(np.asarray(positions))
                timestamps = self.panel.calendar.to_times(unique_positions)
            else:
                codes, timestamps = slice(None), self.panel.calendar.to_times(positions, shifts)
            time_columns = self.time_columns
            if key != "time":
                time_columns = (
                    replace(
                        self._get_single_time_column(), name=make_unique_name(key, reserved_names)
                    ),
                )
            result |= {
                name: cells[codes]
                for name, cells in format_time_columns(time_columns, timestamps).items()
            }
        result |= {
            make_unique_name(name, reserved_names): values for name, values in columns.items()
        }
        return pd.DataFrame(result, copy=False)

    def _get_single_time_column(self) -> TimeColumn:
        if len(self.time_columns) == 1:
            return self.time_columns[0]
        periods = self.long_form_config.schema.period_counts
        return TimeColumn("", "{year}-{number:02}" if periods else "time", period_numbering=periods)

    def to_native_frame(self, frame: pd.DataFrame) -> Any:
        """Convert `frame` to the input's data frame library."""
        if self.frame_kind is None:
            return frame
        return self.frame_kind.convert_frame(frame, list(self.panel.ids), self.time_columns[0].name)

    def resolve_split(self, split: Split) -> tuple[Split, list[Note]]:
        """Return `split` with absent rows and blanks read as its training rows imply, and notes.

        `split.panel` is `self.panel`, or an unresolved subset or truncation of it.
        """
        if not self.fold_decisions:
            return split, []
        panel, series = split.panel, np.arange(len(self.panel))
        if len(panel) < len(self.panel):
            series = build_id_keys(self.panel.ids).get_indexer(build_id_keys(panel.ids))
        resolved, notes = split.embed_in_panel(self.panel, series), list[Note]()
        for decision in self.fold_decisions:
            resolved, decision_notes = decision.resolve_split(resolved)
            notes += decision_notes
        subset = resolved.panel.take(series, panel.lengths, panel.future_length)
        subset = replace(subset, static=panel.static, seasons=panel.seasons)
        return replace(split, panel=subset), notes

    def reinfer_seasons(self, panel: Panel) -> Panel:
        """Return the truncated `panel` with seasons inferred from it alone, unless fixed."""
        return panel if self.has_fixed_seasons else replace(panel, seasons=find_seasons(panel))

    def describe(self) -> dict[str, str]:
        """Return the summary that `inspect` prints, by heading."""
        panel = self.panel
        lengths = self.panel.lengths
        periods = self.long_form_config.schema.period_counts
        shifts = self.shifts[[panel.starts.argmin(), panel.ends.argmax()]]
        span = panel.calendar.to_times(np.array([panel.starts.min(), panel.ends.max() - 1]), shifts)
        span = self._get_single_time_column().format_times(span) if periods else span
        frequency = f"{periods[0]} a year" if periods else parse_frequency(panel.calendar.freq)
        length_range = f"{lengths.min():,} to {lengths.max():,}, median {int(np.median(lengths)):,}"

        def format_fraction(count: int, noun: str) -> str:
            return (
                f"{format_count(count, noun)} ({count / len(panel.values):.1%})"
                if count
                else "none"
            )

        new_count = panel.is_new.sum()
        gaps = format_fraction(np.isnan(panel.values).sum() - new_count, "missing value")
        if self.absent_row_count:
            absent_text = (
                f"{format_count(self.absent_row_count, 'absent row')} taken as "
                f"{self.read_config.gaps or 'zero'}"  # unset only with `has_closures`
            )
            gaps = absent_text if gaps == "none" else f"{gaps}; {absent_text}"
        merged_text = (
            f"{format_count(self.duplicate_count, 'row')} merged by {self.read_config.duplicates}"
        )
        if not self.read_config.duplicates:  # only blank future rows can have been replaced
            merged_text = (
                f"actual values took the place of {format_count(self.duplicate_count, 'blank row')}"
            )
        return {
            "columns": describe_roles(self.long_form_config),
            "frequency": str(frequency),
            "seasons": "none" if panel.seasons == (1,) else ", ".join(map(str, panel.seasons)),
            "series": f"{len(panel):,}" + (f", of which {new_count:,} new" if new_count else ""),
            "lengths": length_range if np.ptp(lengths) else f"{lengths[0]:,}",
            "span": f"{format_time(span[0])} to {format_time(span[1])}",
            "gaps": gaps,
            "zeros": format_fraction((panel.values == 0).sum(), "value"),
            "duplicates": merged_text if self.duplicate_count else "none",
        }


def read_dataset(
    source: Any,
    config: ReadConfig = DEFAULT_READ_CONFIG,
    *,
    horizon: int = 0,
    future: Any = None,
    future_row_count: int = 0,
    defers_decisions: bool = False,
) -> Dataset:
    """Read `source`: a data frame, a path, or "-" for standard input.

    Known covariates must extend `horizon` steps ahead; their values come from `future`, or else
    from the rows after the present. They are kept for `future_row_count` steps wherever the table
    has them; past a nonzero `horizon`, only if all series do. With `defers_decisions`, the
    caller must pass every split to `Dataset.resolve_split`. Options advised in an `InputError` have
    been validated on the table.
    """
    with _spool_stream(source) as source, _spool_stream(future) as future:
        read_with = partial(
            _read_dataset, source, horizon, future, future_row_count, defers_decisions
        )
        try:
            return read_with(config)
        except InputError as error:
            validator = AdviceValidator(
                config,
                lambda trial_config: _summarize_dataset(read_with(trial_config)),
                partial(_describe_layout, source, config),
            )
            error.args = (validator.annotate_message(error.message),)
            raise


@contextmanager
def _spool_stream(source: Any) -> Iterator[Any]:
    """Copy standard input or a pipe to a temporary file, so that it can be read again."""
    if not isinstance(source, str | os.PathLike) or not (source == "-" or Path(source).is_fifo()):
        yield source
        return
    with TemporaryDirectory() as directory:
        path = Path(directory, "input")
        path.write_bytes(sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes())
        yield path


def _summarize_dataset(dataset: Dataset) -> str:
    """Return text such as "3 series, monthly, target 'Amount', mean value 120"."""
    values, periods = dataset.panel.values, dataset.long_form_config.schema.period_counts
    frequency = parse_frequency(dataset.panel.calendar.freq).description
    parts = [f"{len(dataset.panel):,} series", f"{periods[0]} a year" if periods else frequency]
    # A wide table has no target column.
    if dataset.read_config.target or dataset.read_config.duplicates == "count":
        parts.append(f"target {format_quoted_list(dataset.long_form_config.target)}")
    if not np.isnan(values).all():
        parts.append(f"mean value {format_number(float(np.nanmean(values)))}")
    return ", ".join(parts)


def _describe_layout(source: Any, config: ReadConfig) -> str:
    """Describe the shape and column types of `source` for an error; "" if it is unreadable."""
    try:
        table = load_table(source, config, [])
    except InputError:
        return ""
    type_names = {
        "whole": "integers",
        "number": "numbers",
        "text": "text or dates",
        "empty": "empty",
    }
    columns = [
        f"'{name}' ({type_names[infer_column_type(table, name)]})"
        for name in table.column_names[:8]
    ]
    return (
        f" The table has {format_count(len(table.frame), 'row')} and "
        f"{format_count(len(table.column_names), 'column')}: {', '.join(columns)}"
        f"{', ...' if table.column_names[8:] else ''}. A readable table has a row per series and "
        "time, a column per series, or a column per time."
    )


def _read_dataset(
    source: Any,
    horizon: int,
    future: Any,
    future_row_count: int,
    defers_decisions: bool,
    config: ReadConfig,
) -> Dataset:
    notes: list[Note] = []
    rows, long_config, source_config, time_columns = import_rows(source, config, notes)
    if collisions := [
        name for name in (*long_config.id, *long_config.time) if name in RESULT_COLUMN_NAMES
    ]:
        notes.append(
            Note(f"Result columns that would be named {format_quoted_list(collisions)} end in _.")
        )
    long_config = replace(
        long_config,
        like=long_config.like or config.like,
        keeps_new_series=config.keeps_new_series and bool(long_config.id),
    )
    future_rows = (
        import_future(future, long_config, rows) if horizon and future is not None else None
    )
    rows, long_config = _resolve_like_column(rows, long_config, future_rows, notes)
    rows, future_rows = normalize_covariates(rows, future_rows, long_config, notes)
    if not defers_decisions:
        rows, future_rows = fill_blank_covariates(rows, future_rows, long_config, notes)
    ids = rows.ids if future_rows is None else pd.concat([rows.ids, future_rows.ids]).astype(object)
    long_config = import_events(long_config, ids, not isinstance(source, ParquetDirectory), notes)
    rows, future_rows = localize_and_sort(rows, future_rows, long_config, notes)
    assembled = assemble_panel(rows, long_config, notes, horizon, future_rows, future_row_count)
    panel = replace(
        assembled.panel,
        seasons=long_config.season or _infer_and_report_seasons(assembled.panel, notes),
    )
    long_config = long_config.replace_schema(
        covariate_domains=collect_covariate_domains(panel, long_config)
    )
    if horizon:
        panel = validate_covariate_values(panel, long_config, notes)
    if len(panel) > 1 and len(panel.known.columns):
        panel = replace(panel, peers=PeerCovariates(panel))

    has_closures = not long_config.gaps and assembled.gaps == "zero"

    def resolve_config(unresolved: ReadConfig) -> ReadConfig:
        """Return `unresolved` with everything inferred from the table, except column names."""
        return replace(
            unresolved,
            dates=long_config.dates,
            decimal=long_config.decimal,
            events=long_config.events,
            new_events=long_config.new_events,
            keeps_new_series=long_config.keeps_new_series,
            freq=panel.calendar.freq,
            season=panel.seasons,
            gaps=None if has_closures else assembled.gaps,
            schema=replace(
                long_config.schema,
                is_resolved=True,
                label_columns=unresolved.schema.label_columns,
                has_closures=has_closures,
            ),
        )

    return Dataset(
        panel=panel,
        notes=tuple(notes),
        read_config=resolve_config(replace(source_config, encoding=None)),
        long_form_config=resolve_config(long_config),
        time_columns=time_columns,
        shifts=assembled.shifts,
        has_fixed_seasons=bool(long_config.season),
        absent_row_count=assembled.absent_row_count,
        duplicate_count=assembled.duplicate_count,
        frame_kind=FrameBackend.from_source(source),
        fold_decisions=_defer_decisions(rows, long_config, assembled, future_row_count)
        if defers_decisions
        else (),
    )


def _defer_decisions(
    rows: TypedRows, config: ReadConfig, assembled: AssembledPanel, future_row_count: int
) -> tuple[FoldDecision, ...]:
    """Return the decisions that depend on values, which a backtest must repeat in every fold."""

    def assemble_variant(rows: TypedRows, gaps: GapPolicy | None = None) -> Panel:
        return assemble_panel(rows, config, [], 0, None, future_row_count, gaps).panel

    decisions: list[FoldDecision] = []
    panel = assembled.panel
    if assembled.absent_row_count and not config.gaps and supports_closures(panel.calendar):
        policy: GapPolicy = "missing" if assembled.gaps == "zero" else "zero"
        alternative = assemble_variant(rows, policy)
        # Folds share one set of series, which `like` could merge differently under `policy`.
        if np.array_equal(alternative.lengths, panel.lengths):
            decisions.append(UndecidedGaps(alternative, policy, config))
    if blank_names := find_blank_columns(rows, config):
        filled = assemble_variant(reduce(fill_column, blank_names, rows))
        decisions.append(UndecidedBlanks(blank_names, filled))
    return tuple(decisions)


def _resolve_like_column(
    rows: TypedRows, long_config: ReadConfig, future: TypedRows | None, notes: list[Note]
) -> tuple[TypedRows, ReadConfig]:
    """Add a blank `like` column to `rows` if only `future` has it; raise if neither does."""
    if not long_config.like or (name := long_config.like[0]) in rows.columns:
        return rows, long_config
    if future is not None and name in future.series_attributes:
        blank = pd.Categorical.from_codes(np.full(len(rows.time_codes), -1), [])
        return replace(rows, columns=rows.columns.assign(**{name: blank})), long_config
    if not long_config.schema.is_resolved:
        raise InputError(f"There is no column '{name}' (", Option("like"), ").")
    notes.append(
        Note(
            Message(
                f"There is no column '{name}' (", Option("like"), "), so no series names another."
            ),
            warn=True,
        )
    )
    return rows, replace(long_config, like=())


def _infer_and_report_seasons(panel: Panel, notes: list[Note]) -> tuple[float, ...]:
    seasons = find_seasons(panel)
    lengths = " and ".join(map(str, seasons))
    if panel.calendar.scale == "steps":
        description = "no season" if seasons == (1,) else f"a season of {lengths} steps"
        notes.append(
            Note(Message(f"Found {description} in the values; ", Option("season"), " sets one."))
        )
    elif len(seasons) > 1:
        notes.append(
            Note(Message(f"The seasons are {lengths} steps; ", Option("season"), " sets others."))
        )
    return seasons
