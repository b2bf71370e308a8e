"""Validation of covariate values against their training domain."""

from dataclasses import replace

import numpy as np
import pandas as pd

from rnncast.data.coarsening import compute_coarse_range
from rnncast.data.notes import Note, format_quoted_list
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Mask, Ragged
from rnncast.io.alignment.rows import TypedRows, make_series_note
from rnncast.io.case_folding import fold_case, match_spellings
from rnncast.io.read_config import ReadConfig
from rnncast.io.schema import CovariateDomain

MAX_STATIC_CATEGORIES = 1000  # per static covariate, stored in a model file


def normalize_covariates(
    rows: TypedRows, future: TypedRows | None, config: ReadConfig, notes: list[Note]
) -> tuple[TypedRows, TypedRows | None]:
    """Unify the letter case of categories: to the fitted spelling, else the most frequent."""
    fitted_categories = {
        domain.column: domain.categories for domain in config.schema.covariate_domains
    }
    for name in (*config.known, *config.past, *config.static):
        if not isinstance(rows.columns[name].dtype, pd.CategoricalDtype):
            continue
        column = rows.columns[name]
        future_column = None if future is None else _get_future_column(future, name)
        categories = [
            *_sort_categories_by_count(column),
            *(() if future_column is None else _sort_categories_by_count(future_column)),
        ]
        canonical = list(fitted_categories.get(name, ()))
        fitted_keys = {*map(fold_case, canonical)}
        canonical += {
            fold_case(category): category
            for category in reversed(categories)
            if fold_case(category) not in fitted_keys
        }.values()
        if not (replacements := match_spellings(categories, canonical)):
            continue
        old_names, new_names = zip(*sorted(replacements.items()))
        notes.append(
            Note(
                f"In '{name}', read {format_quoted_list(old_names, 5)} as "
                f"{format_quoted_list(new_names, 5)}."
            )
        )
        rows = replace(
            rows, columns=rows.columns.assign(**{name: _rename_categories(column, replacements)})
        )
        if future is not None and future_column is not None:
            field_name = "columns" if name in future.columns else "series_attributes"
            frame = getattr(future, field_name).assign(
                **{name: _rename_categories(future_column, replacements)}
            )
            future = replace(future, **{field_name: frame})
    return rows, future


def _get_future_column(future: TypedRows, name: str) -> pd.Series | None:
    return future.columns.get(name, future.series_attributes.get(name))


def _sort_categories_by_count(column: pd.Series) -> list[str]:
    """Return the categories that occur, in descending order of frequency."""
    counts = column.value_counts(sort=False).sort_index()
    return counts[counts > 0].sort_values(ascending=False, kind="stable").index.tolist()


def _rename_categories(column: pd.Series, replacements: dict[str, str]) -> pd.Categorical:
    names = pd.Categorical([replacements.get(name, name) for name in column.cat.categories])
    return names.take(column.cat.codes.to_numpy(), allow_fill=True)


def collect_covariate_domains(panel: Panel, config: ReadConfig) -> tuple[CovariateDomain, ...]:
    """Return the domains of `config.schema`, plus those of the other covariates in `panel`."""
    domains = list(config.schema.covariate_domains)
    fitted_names = {domain.column for domain in config.schema.covariate_domains}
    for name in (
        column_name
        for column_name in (*config.known, *config.past, *config.static)
        if column_name not in fitted_names
    ):
        column, ragged = _get_covariate_history(panel, name, config)
        if column.isna().all():
            continue
        if not isinstance(column.dtype, pd.CategoricalDtype):
            lows, highs = ragged.min(column.to_numpy()), ragged.max(column.to_numpy())
            low, high = compute_coarse_range(column.to_numpy())
            max_range_fraction = min(
                np.nanmax(highs - lows) / (np.nanmax(highs) - np.nanmin(lows) or 1), 1
            )
            domains.append(
                CovariateDomain(name, (), low, high, float(max_range_fraction * (high - low)))
            )
        elif len(categories := _sort_categories_by_count(column)) <= MAX_STATIC_CATEGORIES or (
            name not in config.static
        ):
            domains.append(CovariateDomain(name, tuple(categories)))
    return tuple(domains)


def _get_covariate_history(panel: Panel, name: str, config: ReadConfig) -> tuple[pd.Series, Ragged]:
    if name in config.static:
        return panel.static[name], Ragged(np.ones(len(panel), int))
    if name in config.past:
        return panel.past[name], panel.ragged
    return panel.known[name][~_is_future_row(panel)], panel.ragged


def _is_future_row(panel: Panel) -> Mask:
    steps = Ragged(panel.lengths + panel.future_length)
    return steps.step_indices >= steps.repeat_per_series(panel.lengths)


def validate_covariate_values(panel: Panel, config: ReadConfig, notes: list[Note]) -> Panel:
    """Warn of values outside the domains of `config.schema`; map unseen categories to the mode."""
    for domain in config.schema.covariate_domains:
        name = domain.column
        role = next(
            (
                candidate
                for candidate in ("known", "past", "static")
                if name in config.columns_by_role[candidate]
            ),
            None,
        )
        if role is None or name in config.id:
            continue
        frame = getattr(panel, role)
        lengths = panel.lengths + panel.future_length * (role == "known")
        rows = Ragged(np.ones(len(panel), int) if role == "static" else lengths)
        if not domain.categories:
            notes += _build_out_of_range_notes(panel, frame[name].to_numpy(), rows, domain, role)
        elif (
            is_unseen := (frame[name].notna() & ~frame[name].isin(domain.categories)).to_numpy()
        ).any():
            values = sorted(frame[name][is_unseen].unique())
            text = f"The model has learnt nothing of {format_quoted_list(values, 5)} in '{name}'"
            if role != "static":  # a static covariate may group series, so it must not change
                text += f", and takes the baseline '{domain.categories[0]}' for that"
                column = _rename_categories(
                    frame[name], dict.fromkeys(values, domain.categories[0])
                )
                panel = replace(panel, **{role: frame.assign(**{name: column})})
            notes.append(make_series_note(text, panel.ids, rows.count(is_unseen) > 0, warn=True))
    return panel


def _build_out_of_range_notes(
    panel: Panel, values: Floats, rows: Ragged, domain: CovariateDomain, role: str
) -> list[Note]:
    """Warn of extrapolation in a known covariate's future values, or another's last value."""
    count = panel.future_length if role == "known" else 1
    latest = values[(rows.offsets + rows.lengths)[:, None] - 1 - np.arange(count)]
    bounds = [
        (
            np.full(len(panel), domain.low),
            np.full(len(panel), domain.high),
            (domain.high - domain.low) / 2,
        )
    ]
    if role == "known":  # a value may be within the global range but far outside its series'
        history = rows.mask_after(values, panel.lengths)
        bounds.append((rows.min(history), rows.max(history), domain.max_series_range))
    for low, high, margin in bounds:
        excess = np.nan_to_num(np.maximum(low[:, None] - latest, latest - high[:, None]))
        if (is_extreme := excess > margin * (1 + 1e-9) + 1e-6 * abs(domain.high)).any():
            series, step = np.unravel_index(excess.argmax(), excess.shape)
            text = (
                f"'{domain.column}' reaches {latest[series, step]:g}, far outside the "
                f"{low[series]:g} to {high[series]:g} seen before, so its effect is a guess. "
                "Check the values and their unit"
            )
            return [make_series_note(text, panel.ids, is_extreme.any(axis=1), warn=True)]
    return []
