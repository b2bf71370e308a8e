"""Hyperparameter search spaces over recipe settings."""

import math
from typing import Any, Self

import numpy as np
from pydantic import ValidationError, model_validator

from rnncast.data.errors import InputError
from rnncast.data.frozen_model import FrozenModel, format_validation_error
from rnncast.data.panel import Panel
from rnncast.models.recipe import Recipe
from rnncast.networks.settings import resolve_window_length


class ParameterRange(FrozenModel):
    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be below high, and above zero for a log scale")
        return self

    @property
    def is_integer(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)


# Keys are `section.setting`, or the global RNN paper's `epochs` and `epoch_size`. Tuples are
# categorical choices.
SearchSpace = dict[str, ParameterRange | tuple[Any, ...]]
TrialParameters = dict[str, Any]

RECIPE_SECTIONS = "preparation", "network", "training"
EPOCH_KEYS = "epochs", "epoch_size"
MIN_TRAINING_STEPS = 100  # with fewer, an untrained network can win by chance
LEARNING_RATE_RANGES = {"adam": (0.001, 0.03), "adagrad": (0.1, 0.9)}


def build_search_space(recipe: Recipe, panel: Panel, horizon: int) -> SearchSpace:
    """Return the default space. Settings that change array shapes use a coarse grid.

    Every distinct shape costs a compilation.
    """
    network, training, median_length = (
        recipe.network,
        recipe.training,
        int(np.median(panel.lengths)),
    )
    short_window, long_window = (
        resolve_window_length(rule, horizon, panel.season, median_length)
        for rule in ("season", "larger")
    )
    if training.patience:
        return _build_lagged_search_space(recipe, long_window)
    space: SearchSpace = {
        "network.layers": (1, 2),
        "training.l2": ParameterRange(low=1e-5, high=1e-3, log=True),
    }
    if network.parameters:
        space["network.parameters"] = (2000, 5000, 12_000, 25_000)
    else:
        space["network.size"] = (20, 32, 48)
    if recipe.preparation.moving_window:
        double_window = min(2 * short_window, max(median_length // 3, short_window))
        space["preparation.window"] = tuple(sorted({short_window, double_window, long_window}))
    if recipe.preparation.deseasonalise == "stl":
        space["preparation.level"] = ("trend", "causal")
    if training.optimiser != "cocob":
        low, high = LEARNING_RATE_RANGES.get(training.optimiser, (1e-3, 1e-2))
        space["training.learning_rate"] = ParameterRange(low=low, high=high, log=True)
    return space


def _build_lagged_search_space(recipe: Recipe, window: int) -> SearchSpace:
    """Return the space for the complex fuzzy LSTM and its benchmark networks."""
    network = recipe.network
    space: SearchSpace = {
        "preparation.window": tuple(sorted({4, 8, window})),
        "training.learning_rate": ParameterRange(low=3e-4, high=2e-2, log=True),
    }
    if recipe.preparation.level != "trend":
        space["preparation.deseasonalise"] = ("none", "stl")
    if network.architecture == "ancfis":
        return space | {"network.sets": (1, 2, 3, 5)}
    space["training.l2"] = ParameterRange(low=1e-7, high=3e-3, log=True)
    space["training.dropout"] = ParameterRange(low=0.01, high=0.3)
    if network.periods:
        space |= {"network.periods": (0, 1, 2, 3), "network.period_window": (1, 3)}
    if network.cell == "complex-lstm":
        space["network.membership"] = ("sinusoid", "g1", "g2", "g3", "g4")
    return space


def parse_search_space(table: dict[str, Any]) -> SearchSpace:
    """Parse a study's `search` table: lists are choices; tables have `low`, `high` and `log`."""
    space: SearchSpace = {}
    for key, values in table.items():
        if key in RECIPE_SECTIONS and isinstance(values, dict):
            space |= parse_search_space({f"{key}.{name}": value for name, value in values.items()})
        elif key not in EPOCH_KEYS and key.partition(".")[0] not in RECIPE_SECTIONS:
            raise InputError(
                f"search takes {', '.join(RECIPE_SECTIONS + EPOCH_KEYS)}, not {key!r}."
            )
        elif isinstance(values, list) and values:
            space[key] = tuple(values)
        elif not isinstance(values, dict):
            raise InputError(f"search.{key} must be a list of choices, or have low and high.")
        else:
            try:
                space[key] = ParameterRange.model_validate(values)
            except ValidationError as error:
                raise InputError(f"search.{key}: {format_validation_error(error)}") from None
    return space


def check_search_space(space: SearchSpace, recipe: Recipe) -> None:
    """Raise InputError if `space` contains a value that is invalid for `recipe`."""
    for key, values in space.items():
        for value in (values.low, values.high) if isinstance(values, ParameterRange) else values:
            if key in EPOCH_KEYS and not (isinstance(value, int) and value > 0):
                raise InputError(f"search.{key} takes whole numbers above zero, not {value!r}.")
            apply_parameters({key: value}, recipe, 1)
    if "epoch_size" in space and "epochs" not in space:
        raise InputError("search.epoch_size needs search.epochs.")


def apply_parameters(parameters: TrialParameters, recipe: Recipe, series_count: int) -> Recipe:
    """Return `recipe` with `parameters` set; `series_count` converts epochs to training steps."""
    changes: dict[str, dict[str, Any]] = {section: {} for section in RECIPE_SECTIONS}
    for key, value in parameters.items():
        if key not in EPOCH_KEYS:
            section, _, setting = key.partition(".")
            changes[section][setting] = value
    recipe = recipe.replace_fields(**changes)
    if "epochs" not in parameters:
        return recipe
    steps_per_epoch = math.ceil(
        parameters.get("epoch_size", 1) * series_count / recipe.training.batch
    )
    return recipe.replace_fields(
        training={"steps": max(parameters["epochs"] * steps_per_epoch, MIN_TRAINING_STEPS)}
    )
