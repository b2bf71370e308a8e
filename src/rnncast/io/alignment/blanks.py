"""Decides whether a blank cell of a covariate means zero or a missing measurement."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from rnncast.data.errors import InputError
from rnncast.data.notes import Note, format_count
from rnncast.data.panel import Panel, PeerCovariates
from rnncast.data.ragged import Floats, Ints, Mask, Ragged
from rnncast.data.split import Split
from rnncast.io.alignment.rows import TypedRows
from rnncast.io.read_config import ReadConfig

BLANK_CATEGORY = "(blank)"
MAX_MISSING_FRACTION = 0.5  # of blank cells; above it, a column marks events by default
MIN_AMBIGUOUS_FRACTION = 0.2  # of blank cells; below it, they are missing values
MIN_MEASUREMENT_CORRELATION = 0.5  # between the values on either side of a gap
MAX_LEVEL_COUNT = 10  # distinct values of a column that is set, not measured
MIN_REGULAR_FRACTION = 0.9  # of gaps with the modal length, in a column sampled at a coarser step

BlankMeaning = Literal["zero", "missing", "ambiguous"]


@dataclass(frozen=True, eq=False)
class UndecidedBlanks:
    """A backtest's covariates with blanks. Each fold classifies them from its own history."""

    names: tuple[str, ...]
    filled: Panel  # the backtest's panel, with every blank in `names` taken as zero

    def resolve_split(self, split: Split) -> tuple[Split, list[Note]]:
        """Fill the columns whose blanks mean zero according to the rows before `split.cuts`."""
        panel, notes, series = split.panel, [], np.flatnonzero(split.training_lengths)
        history, filled = (
            p.take(series, split.training_lengths[series], 0) for p in (panel, self.filled)
        )
        row_series = history.ragged.repeat_per_series(series)
        for name in self.names:
            role = "known" if name in panel.known else "past"
            has_row = getattr(filled, role)[name].notna().to_numpy()
            column, targets = getattr(history, role)[name][has_row], history.actual[has_row, None]
            if _decide_zero(name, _infer_blank_meaning(column, targets, row_series[has_row])):
                frame = getattr(panel, role).assign(**{name: getattr(self.filled, role)[name]})
                panel = replace(panel, **{role: frame})
                notes.append(Note(f"Took the blanks in '{name}' as {_describe_fill(column)}."))
        if notes and panel.peers:
            peers = PeerCovariates(replace(panel.peers.panel, known=panel.known))
            panel = replace(panel, peers=peers)
        return replace(split, panel=panel), notes


def find_blank_columns(rows: TypedRows, config: ReadConfig) -> tuple[str, ...]:
    """Return the names of the covariates that are blank in a row with a target value."""
    names, is_history = (*config.known, *config.past), rows.has_target(config)
    return tuple(name for name in names if rows.columns[name][is_history].hasnans)


def fill_blank_covariates(
    rows: TypedRows, future: TypedRows | None, config: ReadConfig, notes: list[Note]
) -> tuple[TypedRows, TypedRows | None]:
    """Fill the blanks that mean zero in both tables.

    In a text column such blanks become `BLANK_CATEGORY`.
    """
    names = tuple(
        name for name in (*config.known, *config.past) if _is_blank_zero(rows, name, config)
    )
    for name in names:
        column = rows.columns[name]
        if blank_count := int(column.isna().sum()):
            meaning = _describe_fill(column)
            notes.append(
                Note(f"Took {format_count(blank_count, 'blank')} in '{name}' as {meaning}.")
            )
        rows = fill_column(rows, name)
        if future is not None and name in future.columns:
            future = fill_column(future, name)
    return rows, future


def _is_text(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def _describe_fill(column: pd.Series) -> str:
    return f"the value '{BLANK_CATEGORY}'" if _is_text(column) else "zero"


def fill_column(rows: TypedRows, name: str) -> TypedRows:
    """Replace every blank in column `name` with zero or `BLANK_CATEGORY`."""
    column = rows.columns[name]
    if _is_text(column):
        categories = column.cat.categories.union([BLANK_CATEGORY])
        column = column.cat.set_categories(categories).copy().fillna(BLANK_CATEGORY)
    else:
        column = column.fillna(0.0)
    return replace(rows, columns=rows.columns.assign(**{name: column}))


def _is_blank_zero(rows: TypedRows, name: str, config: ReadConfig) -> bool:
    """Return whether the blanks of covariate `name` mean zero.

    For a fitted model they can only if zero is a bound of the covariate's training range.
    """
    column = rows.columns[name]
    domain = next(
        (domain for domain in config.schema.covariate_domains if domain.column == name), None
    )
    if domain and domain.categories:
        return BLANK_CATEGORY in domain.categories
    if not column.hasnans or (domain and 0 not in (domain.low, domain.high)):
        return False
    ordered = replace(
        rows, columns=rows.columns[list({*config.target, name})]
    ).sort_by_series_and_time()
    targets = ordered.columns[list(config.target)].to_numpy(float)
    meaning = _infer_blank_meaning(ordered.columns[name], targets, ordered.series)
    if domain:
        # A short history has too few values to classify, and perhaps none.
        is_history = rows.has_target(config)
        is_sparse = column[is_history].count() < min(MAX_LEVEL_COUNT, is_history.sum() / 2)
        return meaning != "missing" or bool(is_sparse and not (column == 0).any())
    return _decide_zero(name, meaning)


def _decide_zero(name: str, meaning: BlankMeaning) -> bool:
    if meaning == "ambiguous":
        raise InputError(
            f"Column '{name}' has many blank cells and no zero, so a blank may mean zero or an "
            "unknown value. Write 0 in the cells that mean zero, or else fill in the values."
        )
    return meaning == "zero"


def _infer_blank_meaning(column: pd.Series, targets: Floats, series: Ints) -> BlankMeaning:
    """Classify the blanks of `column` from the rows that have a value in `targets`.

    The rows are sorted by `series` and then by time.
    """
    is_history = ~np.isnan(targets).all(axis=1)
    is_blank = column.isna().to_numpy()
    is_set = is_history & ~is_blank
    if not is_set.any():
        return "missing"
    # Blanks before a series' first value may predate the recording of the column.
    ragged = Ragged(np.unique(series, return_counts=True)[1])
    is_recorded = is_history & (
        ragged.step_indices >= ragged.repeat_per_series(ragged.find_mask_bounds(is_set)[0])
    )
    blank_fraction, levels = is_blank[is_recorded].mean(), column[is_set].unique()
    if len(levels) == 1 and (_is_text(column) or levels[0] == 1):
        return "zero" if is_blank[is_history].any() else "missing"
    # A price that is derived from sales is blank exactly where nothing was sold.
    is_nonzero = (np.abs(targets) > 0).any(axis=1)
    if blank_fraction < MIN_AMBIGUOUS_FRACTION or not (is_blank & is_recorded & is_nonzero).any():
        return "missing"
    if _is_text(column):
        return "zero" if blank_fraction > MAX_MISSING_FRACTION else "missing"
    if levels.min() <= 0 <= levels.max():
        return "missing"

    values = np.where(is_set, np.abs(column.to_numpy()), np.nan)
    has_few_levels = len(levels) <= MAX_LEVEL_COUNT
    if blank_fraction <= MAX_MISSING_FRACTION:
        is_near_zero = np.nanmedian(ragged.min(values) / ragged.max(values)) <= 0.5
        return "ambiguous" if has_few_levels and is_near_zero else "missing"
    correlation, is_regular = _describe_gaps(values, is_set, ragged)
    if correlation < MIN_MEASUREMENT_CORRELATION:
        return "zero"
    return "missing" if is_regular and not has_few_levels else "ambiguous"


def _describe_gaps(values: Floats, is_set: Mask, ragged: Ragged) -> tuple[float, bool]:
    """Return the correlation of `values` across gaps, and whether the gaps have one length."""
    indices = np.flatnonzero(is_set)
    series = ragged.repeat_per_series(np.arange(len(ragged.lengths)))[indices]
    distances = np.diff(indices)
    is_gap = (distances > 1) & (np.diff(series) == 0)
    if is_gap.sum() < MAX_LEVEL_COUNT:
        return 0, False
    centered = (values - ragged.repeat_per_series(ragged.mean(values)))[indices]
    previous_values, next_values = centered[:-1][is_gap], centered[1:][is_gap]
    norm = (
        np.linalg.norm(previous_values) * np.linalg.norm(next_values)
        + 1e-9 * np.nanmax(values) ** 2
    )
    modal_fraction = np.bincount(distances[is_gap]).max() / is_gap.sum()
    return float(previous_values @ next_values / norm), bool(modal_fraction >= MIN_REGULAR_FRACTION)
