"""Run a study, with one checkpoint file per completed search or fit."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rnncast.data.backtest_forecasts import score_split
from rnncast.data.errors import InputError
from rnncast.data.fingerprint import compute_fingerprint
from rnncast.data.messages import Option
from rnncast.data.notes import Note, merge_notes
from rnncast.data.panel import Panel
from rnncast.data.sampling import sample_evenly
from rnncast.data.split import Split, make_rolling_splits
from rnncast.evaluation.search_space import SearchSpace
from rnncast.evaluation.study.spec import DatasetSpec, ModelEntry, Study, read_study
from rnncast.evaluation.study.tables import tabulate_results
from rnncast.evaluation.tune import check_search, tune_recipe
from rnncast.io.dataset import Dataset, read_dataset
from rnncast.io.read_config import ReadOptions
from rnncast.models import fitting
from rnncast.models.forecaster import Forecaster
from rnncast.models.methods.grouped import drop_static_columns, group_series_indices
from rnncast.models.recipe import Recipe
from rnncast.models.rolling_origin import forecast_split
from rnncast.networks.preprocessing.prepared import PreparedPanel
from rnncast.networks.preprocessing.spec import fit_input_spec
from rnncast.options import build_read_config, validate_horizon, validate_options
from rnncast.runtime import parallel
from rnncast.runtime.files import PathLike, check_outputs, create_output_directory
from rnncast.runtime.resume import Checkpoint, run_with_checkpoints
from rnncast.transforms.bounds import apply_floors, compute_origin_floors
from rnncast.transforms.rounding import round_point

RunResult = dict[str, Any]


@dataclass(frozen=True, eq=False)
class StudyPartition:
    """One model on the series of one data set with the same horizon and value of `by`."""

    data: DatasetSpec
    name: str  # the value of `by`, or else the horizon
    entry: ModelEntry
    recipe: Recipe  # before any tuning
    space: SearchSpace
    safeguards: bool
    split: Split  # unresolved: supplies the actual values
    dataset: Dataset

    def resolve_split(self) -> Split:
        return self.dataset.resolve_split(self.split)[0]

    @cached_property
    def split_identity(self) -> tuple[object, ...]:
        panels = self.split.panel, self.resolve_split().panel
        digests = dict.fromkeys(panel.compute_digest() for panel in panels)
        return *digests, self.split.horizon, self.split.cutoff_count

    def make_key(self, model: str) -> tuple[object, ...]:
        return self.data.name, self.name, self.split.horizon, model


def execute_study(
    path: PathLike, output: PathLike, data_directory: PathLike | None, output_paths: list[Path]
) -> dict[str, Any]:
    """Run the study file `path` and return the fields of `Tables`.

    `output_paths` are the files that the caller will write; they are checked before any training.
    """
    study = read_study(path)
    data_root = Path(path).parent if data_directory is None else Path(data_directory)
    missing_names = [
        data.name for data in study.data if data.optional and not (data_root / data.path).exists()
    ]
    notes = [Note(f"Skipped {name}: its file is not there.", warn=True) for name in missing_names]
    partitions: list[StudyPartition] = []
    for data in (spec for spec in study.data if spec.name not in missing_names):
        data_partitions = _build_partitions(study, data, Path(path).parent, data_root)
        overridden_keys = {
            *data.recipe,
            *(name for overrides in data.part.values() for name in overrides.recipe),
        }
        notes += [
            note
            for partition in data_partitions
            for note in partition.recipe.check_ignored_settings(exempt_names=overridden_keys)
        ]
        partitions += data_partitions
    if not partitions:
        raise InputError(
            f"None of the study's data sets is in {data_root}. Give their directory as ",
            Option("data"),
            ".",
        )
    for partition in partitions:
        partition.recipe.as_method()
        if partition.entry.trials:
            split = partition.split
            check_search(
                partition.recipe, split.panel, split.horizon, partition.entry.tuner, partition.space
            )
    create_output_directory(output)
    check_outputs(output_paths, path, *(data_root / data.path for data in study.data))
    runs_directory = create_output_directory(Path(output, "runs"))

    tuned_partitions = [partition for partition in partitions if partition.entry.trials]
    tasks = [(partition, partition.recipe, study.seed) for partition in tuned_partitions]
    with parallel.enter_stage(0.5 if tasks else 0, 0.5):
        searches = dict(
            zip(tuned_partitions, _run_with_checkpoints(runs_directory, _run_search_task, tasks))
        )
    tuned_recipes = {
        partition.make_key(partition.entry.name): Recipe(**record["recipe"])
        for partition, record in searches.items()
    }

    def resolve_recipe(partition: StudyPartition) -> Recipe:
        source = partition.entry.tuned_as
        tuned = tuned_recipes.get(partition.make_key(source or partition.entry.name))
        if tuned is None:
            return partition.recipe
        return (
            partition.entry.apply_overrides(tuned)
            if source
            else tuned.replace_fields(name=partition.entry.name)
        )

    tasks = [
        (partition, resolve_recipe(partition), study.seed + offset)
        for partition in partitions
        for offset in range(partition.entry.seeds)
    ]
    with parallel.enter_stage(0.5 if tuned_partitions else 1):
        fits = _run_with_checkpoints(runs_directory, _run_fit_task, tasks)

    def label_record(
        partition: StudyPartition, record: RunResult, **extra_fields: Any
    ) -> RunResult:
        names = {
            "data": partition.data.name,
            "model": partition.entry.name,
            "horizon": partition.split.horizon,
        }
        return record | names | {"part": partition.name} | extra_fields

    return tabulate_results(
        study,
        [
            label_record(partition, record, seed=seed)
            for (partition, _, seed), record in zip(tasks, fits)
        ],
        [label_record(partition, record) for partition, record in searches.items()],
        merge_notes(notes),
    )


def _build_partitions(
    study: Study, data: DatasetSpec, study_directory: Path, data_root: Path
) -> list[StudyPartition]:
    entries = [entry for spec, entry in study.list_dataset_model_pairs() if spec == data]
    read_options = validate_options(data.read, ReadOptions)
    read_config = build_read_config(
        read_options
        | ({"events": data_root / read_options["events"]} if "events" in read_options else {})
    )
    recipes = [
        study.build_recipe(data, name, entry, study_directory)
        for entry in entries
        for name in ("", *data.part)
    ]
    partition_columns = list(
        dict.fromkeys(filter(None, [data.by, *(recipe.group for recipe in recipes)]))
    )
    partition_columns += [data.horizon] if isinstance(data.horizon, str) else []
    dataset = read_dataset(
        data_root / data.path,
        replace(read_config, static=(*read_config.static, *partition_columns)),
        defers_decisions=True,
    )
    panels = {
        (name, horizon): panel.take(series)
        for horizon, panel in _group_by_horizon(data, dataset.panel).items()
        for name, series in (
            group_series_indices(panel, data.by)
            if data.by
            else {str(horizon): np.arange(len(panel))}
        ).items()
    }
    names = sorted({name for name, _ in panels})
    if unknown := sorted(set(data.part) - set(names)):
        raise InputError(f"{data.name} has no part {unknown[0]!r}, only {', '.join(names)}.")
    partitions = []
    for (name, horizon), panel in panels.items():
        for entry in entries:
            recipe = study.build_recipe(data, name, entry, study_directory)
            space = study.build_search_space(data, name, entry)
            model_panel = drop_static_columns(
                panel, set(partition_columns) - {*read_config.static, recipe.group}
            )
            split = _build_split(data, entry, model_panel, horizon)
            partitions.append(
                StudyPartition(data, name, entry, recipe, space, study.safeguards, split, dataset)
            )
    return partitions


def _group_by_horizon(data: DatasetSpec, panel: Panel) -> dict[int, Panel]:
    if data.ids:
        if missing := set(data.ids) - set(panel.format_labels()):
            raise InputError(f"{data.path} has no series {sorted(missing)[0]!r}.")
        panel = panel.take(np.flatnonzero(np.isin(panel.format_labels(), data.ids)))
    if isinstance(data.horizon, int):
        return {validate_horizon(data.horizon): panel}
    return {
        validate_horizon(int(name) if name.isdigit() else name): panel.take(series)
        for name, series in group_series_indices(panel, data.horizon).items()
    }


def _build_split(data: DatasetSpec, entry: ModelEntry, panel: Panel, horizon: int) -> Split:
    if 0 < entry.sample < len(panel):
        panel = panel.take(sample_evenly(len(panel), entry.sample))
    cutoff_count = max(round(data.rolling * np.median(panel.lengths)) - horizon + 1, 1)
    return make_rolling_splits(panel, horizon, cutoff_count, 1, "series", refit=False)[0]


StudyTask = tuple[StudyPartition, Recipe, int]


def _run_with_checkpoints(
    directory: Path, run_task: Callable[[StudyTask], RunResult], tasks: list[StudyTask]
) -> list[RunResult]:
    """Return the result of every task, running only those without a checkpoint in `directory`."""
    checkpoints = []
    for partition, recipe, seed in tasks:
        search_settings = partition.entry.trials, partition.entry.tuner, repr(partition.space)
        task_settings = search_settings if run_task is _run_search_task else partition.safeguards
        recipe_text = recipe.replace_fields_in_groups(name="").to_toml()
        cache_key = compute_fingerprint(
            partition.split_identity, recipe_text, seed, task_settings, parallel.has_deadline()
        )
        checkpoints.append(Checkpoint(directory / f"{cache_key}.json"))
    run_with_checkpoints(run_task, dict(zip(checkpoints, tasks)))
    return [checkpoint.read_result() for checkpoint in checkpoints]


def _run_search_task(task: StudyTask) -> RunResult:
    partition, recipe, seed = task
    start = time.perf_counter()
    dataset = partition.dataset
    seasons = dataset.reinfer_seasons(partition.resolve_split().get_training_panel()).seasons
    # The history stays unresolved, since the search resolves each of its validation splits.
    history = replace(partition.split.get_training_panel(), seasons=seasons)
    best, trials, finalists = tune_recipe(
        recipe,
        history,
        partition.split.horizon,
        partition.entry.trials,
        partition.entry.tuner,
        seed,
        dataset.resolve_split,
        partition.space,
    )
    resumed_seconds = trials.loc[trials["resumed"], "seconds"].sum()
    return {
        "recipe": best.model_dump(),
        "trials": json.loads(trials.to_json(orient="records")),
        "finalists": json.loads(finalists.to_json(orient="records")),
        "tuning": time.perf_counter() - start + resumed_seconds,
    }


def _run_fit_task(task: StudyTask) -> RunResult:
    partition, recipe, seed = task
    split, timestamps = partition.resolve_split(), [time.perf_counter()]
    history = partition.dataset.reinfer_seasons(split.get_training_panel())
    if recipe.method == "network":  # run only for timing: the paper reports this stage separately
        PreparedPanel(fit_input_spec(recipe.preparation, history, split.horizon), history)
    timestamps.append(time.perf_counter())
    if partition.safeguards or recipe.as_method().is_indivisible:
        forecaster, _, _ = fitting.fit_forecaster(
            recipe, history, split.horizon, seed, required_outputs="points"
        )
    else:
        predictor = (
            recipe.as_method()
            .build_pipeline(history, split.horizon, seed)
            .fit_effects_and_network(history)
        )
        forecaster = Forecaster(recipe=recipe, horizon=split.horizon, predictor=predictor)
    timestamps.append(time.perf_counter())
    forecast = forecast_split(forecaster, split, history.seasons)
    if not partition.safeguards:
        floors = compute_origin_floors(split.panel, split.origins)
        forecast = replace(forecast, point=apply_floors(forecast.point, floors))
        forecast = round_point(forecast) if recipe.round else forecast
    seconds = np.diff([*timestamps, time.perf_counter()]).tolist()
    scores = score_split(partition.split, forecast)
    scores["series"] = np.array(split.panel.format_labels())[scores.index]
    is_first_series = split.origins.series == split.origins.series[0]
    example_cells = np.s_[is_first_series, 0] if is_first_series.sum() > 1 else np.s_[0]
    example = pd.DataFrame(
        {"actual": partition.split.actual[example_cells], "forecast": forecast.point[example_cells]}
    )
    return dict(zip(("preparation", "training", "forecasting"), seconds)) | {
        "curve": list(forecaster.predictor.collect_training_curves().get("", ())),
        "recipe": recipe.model_dump(),
        "scores": scores.to_dict("list"),
        "example": example.to_dict("list"),
        "replaced": sum(len(note.series) for note in forecast.notes),
    }
