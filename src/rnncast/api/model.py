"""`Model`: a fitted model and its predictions; `load`."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Unpack, cast

import pandas as pd

from rnncast.api.autocorrelation import pool_autocorrelation
from rnncast.api.donors import collect_donors
from rnncast.api.inputs import read_with_hierarchy
from rnncast.api_wrapper import wrap_public_api
from rnncast.data.choices import PointStatistic
from rnncast.data.effect import Effect
from rnncast.data.errors import InputError
from rnncast.data.fingerprint import compute_fingerprint
from rnncast.data.messages import Option
from rnncast.data.notes import Note
from rnncast.data.panel import Panel
from rnncast.data.split import MAX_FORECAST_VALUES
from rnncast.diagnostics.anomalies import detect_anomalies
from rnncast.frames import DataSource, Frame
from rnncast.io import shards
from rnncast.io.alignment.future_covariate_gaps import MAX_LEAD_STEPS
from rnncast.io.dataset import Dataset
from rnncast.io.outputs import OutputPaths
from rnncast.io.readers.parquet import ParquetDirectory
from rnncast.models.forecaster import Forecaster
from rnncast.models.methods.grouped import GroupedPredictor
from rnncast.models.recipe import Recipe
from rnncast.options import (
    DEFAULT_LEVELS,
    RESOURCE_OPTIONS,
    DirectoryOptions,
    Levels,
    PredictOptions,
    build_predict_read_config,
    open_run_context,
    validate_horizon,
    validate_options,
)
from rnncast.postprocessing.dependence import PooledAutocorrelation
from rnncast.postprocessing.hierarchy import Hierarchy
from rnncast.postprocessing.request import ForecastRequest
from rnncast.postprocessing.requested import RequestedForecasts
from rnncast.postprocessing.temporal_aggregation import Periods
from rnncast.results.forecasts import Result
from rnncast.runtime import parallel
from rnncast.runtime.files import PathLike
from rnncast.serialization import files
from rnncast.transforms.cold_start.donors import DonorSelection


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """An immutable fitted model. It forecasts any series with the schema that it was fitted on.

    Attributes:
        notes: The notes from reading and fitting. They are not saved.
    """

    forecaster: Forecaster
    notes: list[Note] = field(default_factory=list)
    # Set by `predict_folder`: estimated over all shards, for the prediction of every one.
    _pooled_autocorrelation: PooledAutocorrelation | None = None

    @property
    def recipe(self) -> Recipe:
        """The recipe that the model was fitted with."""
        return self.forecaster.recipe

    @property
    def horizon(self) -> int:
        """The horizon that the model was fitted for, in steps."""
        return self.forecaster.horizon

    @property
    def version(self) -> str | None:
        """The rnncast version that fitted the model; None before 0.3.0."""
        return self.forecaster.provenance.version if self.forecaster.provenance else None

    @property
    def fitted_on(self) -> tuple[pd.Timestamp | int, ...] | None:
        """The first and last time of the training data; None for a model from before 0.3.0."""
        return self.forecaster.provenance.time_range if self.forecaster.provenance else None

    @property
    def importance(self) -> dict[str, float]:
        """Permutation importance by covariate: the increase in holdout error, in percent."""
        metrics = self.forecaster.holdout_metrics
        return dict(metrics.importance) if metrics else {}

    @property
    def effects(self) -> pd.DataFrame:
        """The effect of each covariate and event on a typical series, with a 95% interval.

        The columns are `name`, `change`, `size`, `low`, `high` and `unit`, after `group` if the
        model was fitted with that option.
        """
        root = self.forecaster.predictor
        groups = next(
            (
                component.members
                for _, component in root.iter_predictors()
                if isinstance(component, GroupedPredictor)
            ),
            {},
        )
        rows = [
            {"group": group, **effect.model_dump()}
            for group, predictor in (groups or {"": root}).items()
            for _, component in predictor.iter_predictors()
            for effect in component.get_effects()
        ]
        return pd.DataFrame(rows, columns=["group"] * bool(groups) + list(Effect.model_fields))

    @wrap_public_api
    def predict(
        self,
        data: DataSource[Frame],
        *,
        horizon: int | None = None,
        future: Any = None,
        level: Levels = DEFAULT_LEVELS,
        point: PointStatistic | None = None,
        mean: bool = False,
        output: PathLike | None = None,
        report: PathLike | None = None,
        **options: Unpack[PredictOptions],
    ) -> Result[Frame]:
        """Forecast each series of `data` from the end of its history.

        Args:
            data: A pandas or Polars frame, or the path of a table.
            horizon: The number of steps to forecast; by default `self.horizon`. Every model accepts
                a shorter one. A longer one is accepted unless the model holds a network whose
                output length was fixed by the fit, such as "stacked-lstm-cocob". "auto",
                "pretrained" and the baselines have no such limit.
            future: A table with the future values of the `known` covariates.
            level: The coverages of the prediction intervals in percent, or None for no intervals.
            point: The statistic in the `forecast` column, "mean" or "median"; by default the mean
                for "auto" and "pretrained".
            mean: Add the expected value as a separate column.
            output: Also write the table to this .csv, .parquet or .xlsx file.
            report: Also write a report to this .html file.
            options: As for `forecast`, without those that configure fitting.

        Returns:
            A `Result`, whose `table` has the frame type of `data`.

        Example:
            >>> model = rnncast.fit("examples/sales.csv", horizon=6, model="pooled")
            >>> len(model.predict("examples/sales.csv", horizon=2).table)
            24
        """
        outputs = OutputPaths.from_arguments(output, report, data, future, options.get("events"))
        validated = validate_options(options, PredictOptions, self.predict)
        horizon = self._resolve_horizon(horizon)
        request = ForecastRequest.from_options(validated | {"point": point}, level, mean)
        read_config = build_predict_read_config(self.forecaster.read_config, validated)
        with open_run_context("Forecasting", validated):
            dataset, hierarchy = read_with_hierarchy(
                data,
                read_config,
                request,
                horizon,
                future,
                future_row_count=horizon + MAX_LEAD_STEPS,
            )
            check_output_size(outputs, dataset, hierarchy, horizon, request)
            forecaster = self.forecaster
            if forecaster.needs_donors:
                forecaster = forecaster.attach_donors(DonorSelection.from_panel(dataset.panel))
            notes = forecaster.check_history(dataset.panel)
            result = compute_result(
                forecaster, dataset, hierarchy, horizon, request, self._pooled_autocorrelation
            )
        if validated.keys() & {"holidays", "events"}:
            notes += forecaster.check_unused_events(dataset.panel)
        return outputs.write_result(replace(result, fit_notes=notes))

    @wrap_public_api
    def predict_folder(
        self,
        folder: PathLike,
        output: PathLike,
        *,
        horizon: int | None = None,
        level: Levels = DEFAULT_LEVELS,
        point: PointStatistic | None = None,
        mean: bool = False,
        **options: Unpack[DirectoryOptions],
    ) -> list[Note]:
        """Forecast a directory of Parquet shards, one at a time. Call it again to resume.

        Args:
            folder: A directory of Parquet files, each of which holds whole series.
            output: The directory that receives one forecast file per shard.
            horizon, level, point, mean, options: As for `predict`, except `total`.

        Returns:
            The notes of all shards.

        Example:
            >>> notes = model.predict_folder("shards", "forecasts")  # doctest: +SKIP
        """
        if cast(dict[str, Any], options).get("total"):
            raise InputError(
                Option("total"), " needs all series at once. Write to a file, not to a directory."
            )
        validated = validate_options(options, DirectoryOptions, self.predict_folder)
        request = ForecastRequest.from_options(validated | {"point": point}, level, mean)
        shard_options = {name: validated[name] for name in validated.keys() - RESOURCE_OPTIONS}
        shard_options["quiet"] = True  # one progress bar in all, not one per shard
        horizon = self._resolve_horizon(horizon)
        read_config = build_predict_read_config(self.forecaster.read_config, validated)

        def read_panel(shard: ParquetDirectory) -> Panel:
            future_row_count = horizon + MAX_LEAD_STEPS
            return read_with_hierarchy(
                shard, read_config, request, horizon, None, future_row_count
            )[0].panel

        def prepare_forecast(
            all_shards: list[ParquetDirectory],
        ) -> tuple[Callable[[ParquetDirectory], Any], str]:
            forecaster = self.forecaster
            if forecaster.needs_donors:
                forecaster = forecaster.attach_donors(
                    collect_donors(all_shards, read_config, horizon)
                )
            autocorrelation = None
            if request.needs_autocorrelation:
                autocorrelation = pool_autocorrelation(forecaster, all_shards, read_panel, horizon)
            predict_shard = partial(
                Model(forecaster, [], autocorrelation).predict,
                horizon=horizon,
                level=level,
                point=point,
                mean=mean,
                **shard_options,
            )
            return predict_shard, compute_fingerprint(
                files.compute_model_digest(forecaster), horizon, request, autocorrelation
            )

        with open_run_context("Forecasting", validated):
            return shards.predict_shards(prepare_forecast, read_config, folder, output)

    def _resolve_horizon(self, requested_horizon: int | None) -> int:
        horizon = self.horizon if requested_horizon is None else validate_horizon(requested_horizon)
        self.forecaster.check_horizon(horizon)
        return horizon

    def save(self, path: files.PathOrFile) -> None:
        """Write a model file for `load` to `path`: a path, or a file opened in binary mode."""
        files.save_model(self.forecaster, path)

    def summary(self) -> list[str]:
        """Return lines of text that describe the model and its holdout accuracy."""
        provenance = self.forecaster.provenance
        return self.forecaster.format_summary() + (
            [provenance.format_summary()] if provenance else []
        )

    def figures(self) -> dict[str, Any]:
        """Return the numbers behind `summary`, as `--json` prints them."""
        return self.forecaster.build_figures() | self.forecaster.model_dump(include={"provenance"})

    def __repr__(self) -> str:
        return "\n".join([f"rnncast model for {self.horizon} steps ahead.", *self.summary()])


def check_output_size(
    outputs: OutputPaths,
    dataset: Dataset,
    hierarchy: Hierarchy | None,
    horizon: int,
    request: ForecastRequest,
) -> None:
    """Raise `InputError` before any fitting if the result would exceed a size limit."""
    row_count = len(hierarchy.ids if hierarchy else dataset.panel) * horizon
    if row_count * request.path_count > MAX_FORECAST_VALUES:
        raise InputError(
            f"The paths would take {row_count * request.path_count:,} values, past the limit of "
            f"{MAX_FORECAST_VALUES:,}. Lower ",
            Option("paths"),
            " or ",
            Option("horizon"),
            ".",
        )
    if row_count <= MAX_FORECAST_VALUES and request.per is not None:
        periods = Periods.from_panel(dataset.panel, dataset.shifts, horizon, request.per, False)[0]
        row_count = row_count * len(periods) // (len(dataset.panel) * horizon)
    outputs.check_row_count(row_count)


def compute_result(
    forecaster: Forecaster,
    dataset: Dataset,
    hierarchy: Hierarchy | None,
    horizon: int,
    request: ForecastRequest,
    pooled_autocorrelation: PooledAutocorrelation | None = None,
) -> Result[Any]:
    """Return the forecasts of `dataset` for `request`, with notes on recent anomalies."""
    autocorrelation = None
    if pooled_autocorrelation:
        autocorrelation = pooled_autocorrelation.assign_to_series(
            forecaster.mask_padding(dataset.panel)
        )
    requested = RequestedForecasts.from_forecaster(
        forecaster, dataset.panel, dataset.shifts, horizon, request, hierarchy, autocorrelation
    )
    with parallel.enter_stage(0):
        return Result(
            dataset, forecaster, requested, detect_anomalies(forecaster, dataset.panel, horizon)
        )


@wrap_public_api
def load(path: files.PathOrFile) -> Model:
    """Load a model file of this or any earlier release.

    Args:
        path: A file written by `Model.save` or `rnncast fit`: its path, or the file opened in
            binary mode.

    Returns:
        The `Model`, with empty `notes`.

    Example:
        >>> rnncast.fit("examples/sales.csv", horizon=6, model="pooled").save("sales.rnncast")
        >>> rnncast.load("sales.rnncast").horizon
        6
    """
    return Model(files.load_model(path))
