"""Rolling-origin backtests, in which every fold is fitted and forecast from its cutoff."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from rnncast.data.forecast import Forecast
from rnncast.data.messages import Message, Option
from rnncast.data.notes import Note
from rnncast.data.origins import Origins
from rnncast.data.split import CutoffAlignment, Split
from rnncast.io.dataset import Dataset
from rnncast.models import fitting
from rnncast.models.forecaster import Forecaster
from rnncast.models.recipe import Recipe
from rnncast.models.rolling_origin import forecast_split
from rnncast.postprocessing.dependence import ErrorAutocorrelation
from rnncast.postprocessing.hierarchy import Hierarchy
from rnncast.postprocessing.request import ForecastRequest
from rnncast.postprocessing.requested import ForecastValues, RequestedForecasts
from rnncast.postprocessing.temporal_aggregation import Periods
from rnncast.runtime import parallel


class FoldForecasts(NamedTuple):
    """One model's forecasts from one or more cutoffs."""

    origins: Origins
    step_forecast: Forecast  # one row per origin
    periods: Periods
    period_values: ForecastValues  # one row per period

    @staticmethod
    def concatenate(parts: Sequence["FoldForecasts"]) -> "FoldForecasts":
        """Merge `parts`, sorted by series and then by cutoff."""
        series, history_lengths = np.hstack(
            [(part.origins.series, part.origins.history_lengths) for part in parts]
        )
        periods = Periods.concatenate([part.periods for part in parts])
        order, rows = (
            np.lexsort((history_lengths, series)),
            np.lexsort((periods.origin, periods.series)),
        )
        return FoldForecasts(
            Origins(series, history_lengths)[order],
            Forecast.concatenate([part.step_forecast for part in parts], order),
            periods[rows],
            ForecastValues.concatenate([part.period_values for part in parts], rows),
        )


@dataclass(frozen=True, eq=False)
class Backtester:
    """The data and options common to all models of a backtest."""

    data: Dataset
    request: ForecastRequest
    hierarchy: Hierarchy | None
    align: CutoffAlignment

    def run_folds(self, recipe: Recipe, splits: Sequence[Split]) -> FoldForecasts:
        return FoldForecasts.concatenate(
            parallel.run_tasks(partial(self._run_fold, recipe), splits)
        )

    def _run_fold(self, recipe: Recipe, split: Split) -> FoldForecasts:
        split, read_notes = self.data.resolve_split(split)
        history, request = self.data.reinfer_seasons(split.get_training_panel()), self.request
        forecaster, _, notes = fitting.fit_forecaster(
            recipe,
            history,
            split.horizon,
            request.seed,
            "intervals" if request.needs_calibration else "points",
        )
        if request.has_aggregation:
            folds = FoldForecasts.concatenate(
                list(self._iter_aggregated_folds(forecaster, split, history.seasons))
            )
        else:
            request, origins = request.resolve_for_model(forecaster), split.origins
            outputs = request.required_probabilities, request.needs_mean
            forecast = forecast_split(forecaster, split, history.seasons, *outputs)
            steps = ForecastValues.from_forecast(
                request.apply_bounds(forecast), request
            ).apply_rounding(request)
            ends = split.panel.starts[origins.series] + origins.history_lengths
            periods = Periods.from_steps(origins.series, ends, split.horizon)
            folds = FoldForecasts(origins, steps.forecast, periods, steps.to_rows())
        return folds._replace(step_forecast=folds.step_forecast.with_notes([*read_notes, *notes]))

    def _iter_aggregated_folds(
        self, forecaster: Forecaster, split: Split, seasons: tuple[float, ...]
    ) -> Iterator[FoldForecasts]:
        """Yield, per cutoff, the result of `predict` on the data up to that cutoff."""
        full_panel, series_count = replace(split.panel, seasons=seasons), len(split.panel)
        offsets = full_panel.starts if self.align == "calendar" else -full_panel.lengths
        cutoffs = offsets[split.origins.series] + split.origins.history_lengths
        # Like the model, autocorrelations are not refitted at later cutoffs.
        autocorrelations: dict[bytes, ErrorAutocorrelation | None] = {}
        for cutoff in np.unique(cutoffs):
            origins = split.origins[cutoffs == cutoff]
            series, id_rows, hierarchy = origins.series, origins.series, None
            history_lengths = np.clip(cutoff - offsets, 0, full_panel.lengths)
            if self.hierarchy:  # the totals' history includes series that have ended
                observed_counts = full_panel.ragged.count(
                    ~np.isnan(full_panel.ragged.mask_after(full_panel.values, history_lengths))
                )
                series = np.flatnonzero(observed_counts)
                hierarchy, id_rows = self.hierarchy.select_series(series)
            panel = full_panel.take(series, history_lengths[series], split.horizon)
            shifts = self.data.shifts[series]
            request_args = (
                split.horizon,
                self.request,
                hierarchy,
                autocorrelations.get(series.tobytes()),
            )
            requested = RequestedForecasts.from_forecaster(forecaster, panel, shifts, *request_args)
            autocorrelations[series.tobytes()] = requested.autocorrelation
            periods = replace(requested.periods, series=id_rows[requested.periods.series])
            rows = np.isin(periods.series, origins.series) | (periods.series >= series_count)
            steps = Forecast.concatenate(
                [requested.step_values.forecast], np.searchsorted(series, origins.series)
            )
            period_values = ForecastValues.concatenate(
                [requested.period_values], np.flatnonzero(rows)
            )
            yield FoldForecasts(
                origins, replace(steps, notes=requested.notes), periods[rows], period_values
            )


def build_unscored_notes(split: Split) -> list[Note]:
    series = np.setdiff1d(np.arange(len(split.panel)), split.origins.series)
    text = Message(
        "Not scored, having no values on both sides of a cut-off (see ", Option("align"), ")"
    )
    return [Note(text, tuple(split.panel.format_labels(series)), warn=True)] if len(series) else []
