"""Series without observations: those with only blank rows, or listed only in the future table."""

from dataclasses import replace

import numpy as np
import pandas as pd

from rnncast.data.errors import InputError
from rnncast.data.messages import Message, Option
from rnncast.data.notes import Note
from rnncast.data.panel import Panel, format_labels
from rnncast.data.ragged import Ints, Mask, Ragged
from rnncast.io.alignment.rows import TypedRows
from rnncast.io.ids import build_id_keys, rank_ids, to_labels
from rnncast.io.read_config import ReadConfig


def append_future_only_series(
    rows: TypedRows, future: TypedRows, config: ReadConfig, notes: list[Note]
) -> TypedRows:
    """Return `rows` plus a blank row per series that only `future` has, at its first time."""
    id_columns = list(future.ids)
    rows, new_indices = _fill_likes_from_future(rows, future, config), np.arange(0)
    if id_columns and {*rows.ids} <= {*id_columns, *config.schema.label_columns}:
        new_indices = np.flatnonzero(
            ~build_id_keys(future.ids).isin(build_id_keys(rows.ids[id_columns]))
        )
    if not len(new_indices):
        if not config.known:
            raise InputError(
                Option("future"),
                " gives the values of ",
                Option("known"),
                " columns, but there are none, and it lists no new series.",
            )
        return rows
    # If new series outnumber the existing ones, `future` more likely belongs to a larger table.
    if not config.keeps_new_series or len(new_indices) > len(rows.ids):
        text = Message("Left out series that only the ", Option("future"), " table has")
        if config.keeps_new_series:
            text = Message(text, ". If they are new, give each a blank row in the data")
        notes.append(Note(text, tuple(format_labels(future.ids.iloc[new_indices])), warn=True))
        return rows

    codes = pd.Series(future.time_codes).groupby(future.series).min().to_numpy()[new_indices]
    times = future.times[codes]
    if getattr(times, "tz", None) != (zone := getattr(rows.times, "tz", None)):
        times = times.tz_convert(zone) if times.tz and zone else times.tz_localize(zone)
    attributes = pd.concat(
        [future.ids, future.series_attributes.drop(columns=id_columns, errors="ignore")], axis=1
    )
    attributes = attributes.iloc[new_indices].reindex(columns=list({*rows.ids, *rows.columns}))
    ids = pd.DataFrame(
        {name: _extend_column(cells, attributes[name]) for name, cells in rows.ids.items()}
    )
    columns = {
        name: _extend_column(cells, attributes[name]) for name, cells in rows.columns.items()
    }
    row_numbers = np.r_[rows.columns.index, np.zeros(len(new_indices), int)]
    ranks = rank_ids(ids)
    extended = replace(
        rows,
        ids=ids.iloc[np.argsort(ranks)].reset_index(drop=True),
        series=ranks[np.r_[rows.series, len(rows.ids) + np.arange(len(new_indices))]],
        columns=pd.DataFrame(columns).set_axis(row_numbers),
    )
    codes = np.r_[rows.time_codes, len(rows.times) + np.arange(len(new_indices))]
    return extended.with_times(rows.times.append(times), codes)


def _fill_likes_from_future(rows: TypedRows, future: TypedRows, config: ReadConfig) -> TypedRows:
    """Fill the `like` column from `future` for the series that have no value in it."""
    if not (
        config.like
        and (name := config.like[0]) in future.series_attributes
        and len(future.ids.columns)
    ):
        return rows
    future_indices = build_id_keys(future.ids).get_indexer(
        build_id_keys(rows.ids[list(future.ids)])
    )
    future_values = (
        future.series_attributes[name]
        .astype(object)
        .reindex(future_indices)
        .to_numpy()[rows.series]
    )
    values = rows.columns[name].astype(object)
    has_value = values.notna().groupby(rows.series).transform("any")
    return replace(
        rows,
        columns=rows.columns.assign(
            **{name: pd.Categorical(values.where(has_value, future_values))}
        ),
    )


def _extend_column(cells: pd.Series, new_cells: pd.Series) -> pd.Series:
    """Return `cells` followed by `new_cells`, in the dtype of `cells` if they convert to it."""
    if cells.dtype.kind in "iuf":
        numbers = pd.to_numeric(new_cells.astype(object), errors="coerce")
        if numbers.count() == new_cells.count():
            return pd.concat([cells, numbers], ignore_index=True)
    text = pd.concat([to_labels(cells), to_labels(new_cells)], ignore_index=True)
    return text.astype("category") if isinstance(cells.dtype, pd.CategoricalDtype) else text


def find_upcoming_series(
    rows: TypedRows, config: ReadConfig, future: TypedRows | None, reaches_present: Mask
) -> Mask:
    """Return a mask of the series that count as new if they have no observation."""
    if not (config.keeps_new_series and len(rows.ids.columns)):
        return np.zeros(len(rows.ids), bool)
    if rows.is_wide:  # an empty row or column is more often a heading
        has_attributes = rows.columns[[*config.static, *config.like]].notna().any(axis=1).to_numpy()
        reaches_present = reaches_present & (rows.axis.ragged.count(has_attributes) > 0)
    if future is not None and len(future.ids.columns):
        return reaches_present | build_id_keys(rows.ids[list(future.ids)]).isin(
            build_id_keys(future.ids)
        )
    return reaches_present


def attach_launches(panel: Panel, first_positions: Ints) -> Panel:
    """Set `launch_positions`: a new series' first row or, if later, first future covariate."""
    if not (is_new := panel.is_new).any():
        return panel
    launches, known = np.maximum(first_positions, panel.ends), panel.known
    if len(known.columns):
        ragged = Ragged(panel.lengths + panel.future_length)
        has_future = known.notna().any(axis=1).to_numpy() & (ragged.step_indices > 0)
        first_steps = np.minimum.reduceat(
            np.where(has_future, ragged.step_indices, len(known)), ragged.offsets
        )
        has_future = is_new & (first_steps < len(known))
        launches = np.where(has_future, panel.starts + first_steps, launches)
        # Steps before the launch also need covariates, so backward-fill them.
        rows = ragged.repeat_per_series(ragged.offsets) + np.maximum(
            ragged.step_indices, ragged.repeat_per_series(first_steps * has_future)
        )
        known = known.iloc[rows].reset_index(drop=True)
    return replace(panel, known=known, launch_positions=np.where(is_new, launches, panel.starts))
