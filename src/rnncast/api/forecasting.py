"""`fit` and `forecast`."""

from dataclasses import replace
from typing import Any, Unpack

from rnncast.api.inputs import read_with_hierarchy
from rnncast.api.model import Model, check_output_size, compute_result
from rnncast.api.recipes import resolve_recipe
from rnncast.api_wrapper import wrap_public_api
from rnncast.base.predictor import Predictor
from rnncast.data.errors import InputError
from rnncast.data.messages import Option
from rnncast.data.notes import Note
from rnncast.diagnostics.stockout_detection import add_stockout_warning
from rnncast.frames import DataSource, Frame
from rnncast.io import shards
from rnncast.io.alignment.future_covariate_gaps import MAX_LEAD_STEPS
from rnncast.io.dataset import read_dataset
from rnncast.io.outputs import OutputPaths
from rnncast.io.read_config import ReadConfig
from rnncast.models import fitting
from rnncast.models.names import ModelSpec
from rnncast.models.provenance import Provenance
from rnncast.models.recipe import Recipe
from rnncast.models.training_series import TrainingSeries
from rnncast.options import (
    DEFAULT_LEVELS,
    FitOptions,
    ForecastOptions,
    Levels,
    build_read_config,
    open_run_context,
    validate_horizon,
    validate_integer,
    validate_options,
)
from rnncast.postprocessing.request import ForecastRequest
from rnncast.results.forecasts import Result
from rnncast.runtime import parallel
from rnncast.runtime.files import PathLike
from rnncast.transforms.cold_start.wrapper import ColdStartWrapper


@wrap_public_api
def fit(
    data: Any,
    horizon: int,
    *,
    model: ModelSpec = "auto",
    sample: int | None = None,
    store_donors: bool = False,
    **options: Unpack[FitOptions],
) -> Model:
    """Fit a model, to save or to predict with.

    Args:
        data: A pandas or Polars frame, or the path of a table.
        horizon: The number of steps to forecast.
        model: A model name, the path of a recipe file or a `Recipe`.
        sample: Read only this many files of a Parquet directory.
        store_donors: Store the ids and observations of some long series in the model, as donors for
            a cold-start series that is passed to `predict` alone. By default donors come from the
            table passed to `predict`.
        options: The read, fit and run options of `forecast`.

    Returns:
        The fitted `Model`.

    Example:
        >>> rnncast.fit("examples/sales.csv", horizon=6, model="pooled").recipe.name
        'pooled'
    """
    validated = validate_options(options, FitOptions, fit)
    horizon = validate_horizon(horizon)
    recipe = resolve_recipe(model, validated)
    if not isinstance(store_donors, bool):
        raise InputError(Option("store_donors"), f" must be True or False, not {store_donors!r}.")
    if store_donors and not recipe.supports_cold_start:
        raise InputError(
            "Only auto and pretrained use donor series, so ",
            Option("store_donors"),
            f" does not apply to {recipe.name}.",
        )
    with open_run_context("Fitting", validated):
        source = (
            data
            if sample is None
            else shards.sample_shards(data, validate_integer("sample", sample))
        )
        dataset = add_stockout_warning(
            read_dataset(source, _build_fit_read_config(recipe, validated))
        )
        forecaster, _, notes = fitting.fit_forecaster(
            recipe, dataset.panel, horizon, validated.get("seed", 0)
        )
    provenance = Provenance.from_panel(dataset.panel, dataset.shifts)
    predictor = forecaster.predictor
    if store_donors:
        notes.append(_describe_stored_donors(predictor))
    elif isinstance(predictor, ColdStartWrapper):
        predictor = predictor.drop_donors()
    forecaster = forecaster.replace_fields(
        predictor=predictor,
        read_config=dataset.read_config,
        provenance=provenance,
        training_series=TrainingSeries.from_panel(dataset.panel),
    )
    return Model(forecaster, [*dataset.notes, *recipe.check_ignored_settings(), *notes])


def _describe_stored_donors(predictor: Predictor) -> Note:
    if not isinstance(predictor, ColdStartWrapper):
        return Note("The table has no id column, so no donor series are stored.", warn=True)
    return Note(predictor.describe_stored_donors())


def forecast(
    data: DataSource[Frame],
    horizon: int,
    *,
    model: ModelSpec = "auto",
    future: Any = None,
    level: Levels = DEFAULT_LEVELS,
    mean: bool = False,
    output: PathLike | None = None,
    report: PathLike | None = None,
    **options: Unpack[ForecastOptions],
) -> Frame:
    """Fit a model to `data` and forecast every series.

    A `ForecastWarning` reports any input that was left out and any fallback to a simpler method.

    Args:
        data: A pandas or Polars frame, or the path of a table.
        horizon: The number of steps to forecast.
        model: A model name, the path of a recipe file or a `Recipe`.
        future: A table with the future values of the `known` covariates (exogenous variables).
        level: The coverages of the prediction intervals in percent, or None for no intervals.
        mean: Add the expected value as a separate column.
        output: Also write the table to this .csv, .parquet or .xlsx file.
        report: Also write a report to this .html file.
        options: Read options (`id`, `time`, `target`, the covariates `known`, `past` and `static`,
            ...: see docs/data.md), fit options (`preset`, `members`, `group`, `round`, `seed`),
            output options (`point`, `quantile`, `total`, `per`, `cumulative`, `combine`, `paths`,
            `floor`, `cap`, `explain`: see docs/planning.md) and run options (`jobs`, `cluster`,
            `time_limit`, `quiet`).

    Returns:
        A table with a row per series and step: ids, time, `forecast`, and `forecast-lo-L` and
            `forecast-hi-L` for each level L. It has the frame type of `data`; pandas for a path.

    Example:
        >>> table = rnncast.forecast("examples/sales.csv", horizon=6, model="smooth", level=90)
        >>> list(table)[-3:]
        ['forecast', 'forecast-lo-90', 'forecast-hi-90']
    """
    needs_summary = output is not None  # a workbook includes the summary
    return fit_and_predict(
        data, horizon, model, future, level, mean, options, output, report, needs_summary
    ).table


@wrap_public_api
def fit_and_predict(
    data: DataSource[Frame],
    horizon: int,
    model: ModelSpec,
    future: Any,
    level: Levels,
    mean: bool,
    options: Any,
    output: PathLike | None = None,
    report: PathLike | None = None,
    needs_summary: bool = True,
) -> Result[Frame]:
    """Return the full `Result` of `forecast`. Without `needs_summary`, it may lack scores."""
    validated = validate_options(options, ForecastOptions, forecast)
    horizon = validate_horizon(horizon)
    request = ForecastRequest.from_options(validated, level, mean)
    recipe = resolve_recipe(model, validated)
    outputs = OutputPaths.from_arguments(output, report, data, future, model, options.get("events"))
    with open_run_context("Fitting", validated):
        read_config = _build_fit_read_config(recipe, validated)
        dataset, hierarchy = read_with_hierarchy(
            data, read_config, request, horizon, future, future_row_count=horizon + MAX_LEAD_STEPS
        )
        check_output_size(outputs, dataset, hierarchy, horizon, request)
        required_outputs = _select_fit_outputs(request, needs_summary, bool(report))
        forecaster, holdout_forecasts, notes = fitting.fit_forecaster(
            recipe, dataset.panel, horizon, request.seed, required_outputs
        )
        with parallel.enter_stage(0):
            result = compute_result(forecaster, dataset, hierarchy, horizon, request)
    return outputs.write_result(
        replace(
            result, held_out=holdout_forecasts, fit_notes=[*recipe.check_ignored_settings(), *notes]
        )
    )


def _select_fit_outputs(
    request: ForecastRequest, needs_summary: bool, needs_report: bool
) -> fitting.RequiredOutputs:
    if needs_report:
        return "report"
    if not request.needs_calibration:
        return "points"
    return "summary" if needs_summary else "intervals"


def _build_fit_read_config(recipe: Recipe, options: dict[str, Any]) -> ReadConfig:
    return replace(
        build_read_config(options, recipe.group), keeps_new_series=recipe.supports_cold_start
    )
