"""Grouped models: one model per value of a static column."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from operator import call
from typing import Literal

import numpy as np
import pandas as pd

from rnncast.base.predictor import AnyPredictor, Predictor
from rnncast.data.forecast import QUANTILE_GRID, Forecast, Probabilities
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints
from rnncast.data.split import Split
from rnncast.models.method import Method
from rnncast.models.pipeline import LazyHistory, Pipeline
from rnncast.runtime import parallel


class GroupedPredictor(Predictor):
    """Dispatches series to `members` by their value in `column`. Unseen values forecast NaN."""

    kind: str = "grouped"
    column: str
    members: dict[str, AnyPredictor]

    @property
    def children(self) -> dict[str, Predictor]:
        return self.members

    def describe(self) -> str:
        return f"one model for each of {len(self.members)} values of {self.column!r}"

    def predict(
        self,
        panel: Panel,
        origins: Origins,
        horizon: int,
        probabilities: Probabilities = QUANTILE_GRID,
    ) -> Forecast:
        forecasts, output_indices, row_count = [], np.full(len(origins), -1), 0
        for member, rows in self._assign_origins(panel, origins):
            forecasts.append(
                member.predict(*origins[rows].drop_unused_series(panel), horizon, probabilities)
            )
            output_indices[rows], row_count = (
                row_count + np.arange(len(rows)),
                row_count + len(rows),
            )
        is_unseen = output_indices[:, None, None] < 0
        forecast = Forecast.concatenate(
            forecasts or [Forecast(np.zeros((1, horizon)))], output_indices
        )
        return forecast.map_arrays(lambda values: np.where(is_unseen, np.nan, values))

    def explain(self, panel: Panel, origins: Origins, horizon: int) -> dict[str, Floats]:
        components: dict[str, Floats] = {}
        for member, rows in self._assign_origins(panel, origins):
            for name, component in member.explain(
                *origins[rows].drop_unused_series(panel), horizon
            ).items():
                components.setdefault(name, np.zeros((len(origins), horizon)))[rows] = component
        return components

    def _assign_origins(self, panel: Panel, origins: Origins) -> Iterator[tuple[Predictor, Ints]]:
        """Yield each member with the indices of the `origins` in its group, if there are any."""
        for name, series_indices in group_series_indices(panel, self.column).items():
            rows = np.flatnonzero(np.isin(origins.series, series_indices))
            if name in self.members and len(rows):
                yield self.members[name], rows


class GroupedMethod(Method):
    column: str
    default_method: Method
    group_methods: Mapping[str, Method]  # overrides by group name

    def build_pipeline(self, panel: Panel, horizon: int, seed: int) -> Pipeline:
        """Return a pipeline with per-group effects and networks, and global outer stages."""
        fit_groups = partial(self._fit_groups, horizon, seed)
        return replace(
            self.default_method.build_pipeline(panel, horizon, seed), effects=[], network=fit_groups
        )

    def _fit_groups(
        self,
        horizon: int,
        seed: int,
        history: LazyHistory,
        validation_model: GroupedPredictor | None,
    ) -> GroupedPredictor:
        panels = split_panel_by_group(history(), self.column)
        validation_members = validation_model.members if validation_model else {}
        tasks = [
            partial(
                _fit_group,
                self.group_methods.get(name, self.default_method),
                panel,
                horizon,
                seed,
                validation_members.get(name),
            )
            for name, panel in panels.items()
        ]
        return GroupedPredictor(
            column=self.column, members=dict(zip(panels, parallel.run_tasks(call, tasks)))
        )

    @property
    def supports_cold_start(self) -> bool:
        return self.default_method.supports_cold_start

    @property
    def default_point(self) -> Literal["mean"] | None:
        return self.default_method.default_point

    def needs_holdout(self, panel: Panel, needs_intervals: bool) -> bool:
        return any(
            method.needs_holdout(panel, needs_intervals)
            for method in (self.default_method, *self.group_methods.values())
        )

    def subsample_holdout(self, split: Split) -> Split:
        return self.default_method.subsample_holdout(split)

    def get_validation_method(self) -> tuple[Method, float] | None:
        if not (default := self.default_method.get_validation_method()):
            return None
        group_methods = {
            name: (method.get_validation_method() or [method])[0]
            for name, method in self.group_methods.items()
        }
        return self.replace_fields(default_method=default[0], group_methods=group_methods), default[
            1
        ]


def _fit_group(
    method: Method, history: Panel, horizon: int, seed: int, validation_model: Predictor | None
) -> Predictor:
    return method.build_pipeline(history, horizon, seed).fit_effects_and_network(
        history, validation_model
    )


def group_series_indices(panel: Panel, column: str) -> dict[str, Ints]:
    """Return the series indices per value of the static `column`, sorted by its string form."""
    values = panel.static[column]
    names = (
        values.astype(str)
        if isinstance(values.dtype, pd.CategoricalDtype)
        else values.map("{:.15g}".format)
    )
    return dict(sorted(names.groupby(names.fillna("nan")).indices.items()))


def split_panel_by_group(panel: Panel, column: str) -> dict[str, Panel]:
    ungrouped = drop_static_columns(panel, {column})
    return {
        name: ungrouped.take(indices)
        for name, indices in group_series_indices(panel, column).items()
    }


def drop_static_columns(panel: Panel, columns: set[str]) -> Panel:
    """Return `panel` without the grouping `columns`, which a network would use as covariates."""
    return replace(panel, static=panel.static.drop(columns=list(columns)))
