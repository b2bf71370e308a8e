"""`tune` and `run_study`: hyperparameter search and benchmark studies."""

from pathlib import Path
from typing import Any, Unpack

from rnncast.api.recipes import resolve_recipe
from rnncast.api_wrapper import wrap_public_api
from rnncast.data.choices import Tuner
from rnncast.diagnostics.stockout_detection import add_stockout_warning
from rnncast.evaluation import tune as search
from rnncast.evaluation.trial import build_validation_splits
from rnncast.io.dataset import read_dataset
from rnncast.models.names import ModelSpec
from rnncast.options import (
    FitOptions,
    TrainingRunOptions,
    build_read_config,
    open_run_context,
    validate_horizon,
    validate_integer,
    validate_options,
)
from rnncast.results.study import Tables
from rnncast.results.tuning import Tuning
from rnncast.runtime.files import PathLike


@wrap_public_api
def tune(
    data: Any,
    horizon: int,
    *,
    model: ModelSpec,
    trials: int = 50,
    tuner: Tuner = "tpe",
    **options: Unpack[FitOptions],
) -> Tuning:
    """Search a network's hyperparameters on a holdout period. Call it again to resume.

    Args:
        data: A pandas or Polars frame, or the path of a table.
        horizon: The number of steps to forecast.
        model: The network to start from: a model name, the path of a recipe file or a `Recipe`.
        trials: The number of configurations to evaluate.
        tuner: The search algorithm, "tpe" or "smac".
        options: The read, fit and run options of `forecast`.

    Returns:
        A `Tuning` with the best recipe and every trial.

    Example:
        >>> tuning = rnncast.tune("examples/sales.csv", 6, model="stacked-gru-adam", trials=1)
        >>> tuning.save("best.toml")
    """
    validated = validate_options(options, FitOptions, tune)
    horizon = validate_horizon(horizon)
    recipe, trials = (
        resolve_recipe(model, validated),
        validate_integer("trials", trials, 1, 100_000),
    )
    with open_run_context("Tuning", validated):
        dataset = add_stockout_warning(
            read_dataset(data, build_read_config(validated, recipe.group), defers_decisions=True)
        )
        search_result = search.tune_recipe(
            recipe,
            dataset.panel,
            horizon,
            trials,
            tuner,
            validated.get("seed", 0),
            dataset.resolve_split,
        )
    _, split_notes = dataset.resolve_split(build_validation_splits(dataset.panel, horizon)[0])
    best_recipe = search_result.recipe.replace_fields(
        name=f"{recipe.name.removesuffix('-tuned')}-tuned"
    )
    notes = [
        *dataset.notes,
        *split_notes,
        *recipe.check_ignored_settings(),
        *search_result.build_notes(),
    ]
    return Tuning(dataset, best_recipe, search_result.trials, notes, search_result.finalists)


@wrap_public_api
def run_study(
    study: PathLike,
    output: PathLike,
    *,
    data: PathLike | None = None,
    **options: Unpack[TrainingRunOptions],
) -> Tables:
    """Evaluate many models on many data sets. Call it again to resume.

    Args:
        study: The path of a study file; see docs/research.md.
        output: The directory that receives the result tables and the report.
        data: The base directory of the study's data paths; by default that of the study file.
        options: `jobs`, `cluster`, `time_limit` and `quiet`.

    Returns:
        The `Tables` of accuracy, cost and significance tests.

    Example:
        >>> rnncast.run_study("study.toml", "results").accuracy  # doctest: +SKIP
    """
    from rnncast.evaluation.study.run import execute_study

    validated = validate_options(options, TrainingRunOptions, run_study)
    with open_run_context("Running the study", validated):
        tables = Tables(
            **execute_study(study, output, data, Tables.list_output_paths(Path(output)))
        )
    tables.write(Path(output))
    return tables
