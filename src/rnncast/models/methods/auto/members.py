"""The ensemble members that `auto` trains, their training budgets and their weights.

The constants were chosen on the tables of docs/benchmarks.md.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from rnncast.data.choices import Preset
from rnncast.data.panel import Panel
from rnncast.models.methods.network import NetworkMethod
from rnncast.networks.settings import Network, Preparation, Training

BASE_METHOD = NetworkMethod(
    preparation=Preparation(
        impute="mask", stabilise="scaled-log", level="causal", local_scale=True
    ),
    network=Network(cell="plain-lstm", size=16, head="residual"),
    training=Training(
        optimiser="clipped-adam",
        learning_rate=6e-3,
        anneal=True,
        batch=48,
        chunk=12,
        weight_decay=0.05,
        noise=0.1,
        stretch=0.2,
        initial_spread=0,
    ),
)


class PreprocessingConfig(NamedTuple):
    """What distinguishes one small network from the others, so that their errors partly cancel."""

    preparation: dict[str, Any]
    l2_factor: float
    has_calendar_features: bool = False


PREPROCESSING_CONFIGS = {
    "wide": PreprocessingConfig({"deseasonalise": "causal", "shift": 0.2, "stride": 7}, 0.2, True),
    "raw": PreprocessingConfig({"deseasonalise": "none", "shift": 0.02, "stride": 4}, 0.2, True),
    "adjusted": PreprocessingConfig({"deseasonalise": "causal", "shift": 0.02, "stride": 3}, 1),
    "linear": PreprocessingConfig(
        {"deseasonalise": "causal", "stabilise": "scaled", "level": "last", "stride": 2},
        1,
        True,
    ),
    "latest": PreprocessingConfig(
        {"deseasonalise": "none", "shift": 0.1, "level": "last", "stride": 2}, 3
    ),
    "stl": PreprocessingConfig({"deseasonalise": "stl", "shift": 0.1, "stride": 4}, 1),
}


MIN_VALUE_COUNT = 2000  # in a table; with fewer, training only adds noise


class TrainingBudget(NamedTuple):
    """What a preset trains. A small network is one that is trained from random weights."""

    fine_tuned_count: int = 0
    fine_tuning_steps: int = 0  # of each copy, on a large table
    small_count: int = 0
    small_steps: int = 325  # of each small network, on 100,000 values
    config_count: int = 2  # of PREPROCESSING_CONFIGS, which the small networks cycle through
    min_series_count: int = 1  # in a table, for small networks
    min_value_count: int = MIN_VALUE_COUNT  # likewise
    averages_input_transforms: bool = False

    @staticmethod
    def from_preset(preset: Preset, small_count: int) -> "TrainingBudget":
        """Return the preset's budget, with `small_count` small networks unless that is 0."""
        budget = PRESETS[preset]
        if not small_count:
            return budget
        return budget._replace(small_count=small_count, min_series_count=1, min_value_count=0)

    @property
    def has_training(self) -> bool:
        return bool(self.fine_tuned_count or self.small_count)


PRESETS = {
    "fast": TrainingBudget(),
    "default": TrainingBudget(
        fine_tuned_count=1,
        fine_tuning_steps=44,
        small_count=1,
        small_steps=260,
        min_series_count=50,
    ),
    "best": TrainingBudget(
        fine_tuned_count=4,
        fine_tuning_steps=50,
        small_count=6,
        small_steps=800,
        config_count=6,
        averages_input_transforms=True,
    ),
}
# Each further cycle through the configurations has another L2 penalty, so that members differ.
L2_FACTORS = 1, 0.3, 3
PRETRAINED_NAME, FINE_TUNED_NAME = "pretrained", "fine-tuned"
MIN_SERIES_LENGTH = 6  # of the longest series, for any training
# A small network's size grows with the square of its horizon, and far ahead it adds little.
MAX_SMALL_HORIZON = 96
MIN_MONTH_SECONDS = 28 * 86_400


def list_member_names(budget: TrainingBudget, panel: Panel) -> list[str]:
    """Return the members that are trained on `panel`. Repeats of a name are numbered from 2."""
    if panel.lengths.max() < MIN_SERIES_LENGTH:
        return []
    value_count, configs = _count_values(panel), list(PREPROCESSING_CONFIGS)[: budget.config_count]
    fine_tuned_count = budget.fine_tuned_count if value_count >= MIN_VALUE_COUNT else 0
    is_large = value_count >= budget.min_value_count and len(panel) >= budget.min_series_count
    small = [divmod(index, len(configs)) for index in range(budget.small_count if is_large else 0)]
    return [
        *(_format_member_name(FINE_TUNED_NAME, repeat) for repeat in range(fine_tuned_count)),
        *(_format_member_name(configs[index], repeat) for repeat, index in small),
    ]


def _format_member_name(name: str, repeat: int) -> str:
    return f"{name}-{repeat + 1}" if repeat else name


def configure_fine_tuning(budget: TrainingBudget, panel: Panel) -> Training:
    """Return a short schedule, since a network soon overfits a table's few years."""
    steps = budget.fine_tuning_steps * min(_count_values(panel) / 20_000, 1) ** 0.3
    return Training(
        optimiser="clipped-adam",
        learning_rate=1.2e-3,
        anneal=True,
        steps=round(steps),
        batch=48,
        l2=0,
    )


def configure_small_network(name: str, budget: TrainingBudget, panel: Panel) -> NetworkMethod:
    """Return the method of the member `name`: more steps and less L2 for a larger `panel`."""
    config_name, _, number = name.partition("-")
    config, relative_size = PREPROCESSING_CONFIGS[config_name], _count_values(panel) / 100_000
    steps = round(budget.small_steps * float(np.clip(relative_size**0.3, 0.25, 2)))
    l2 = 3e-4 * relative_size**-0.6 * config.l2_factor
    l2 *= L2_FACTORS[(int(number or 1) - 1) % len(L2_FACTORS)]
    # In monthly and coarser data, calendar features add nothing to the season.
    is_submonthly = (panel.calendar.step_seconds or math.inf) < MIN_MONTH_SECONDS
    return BASE_METHOD.replace_fields(
        preparation=config.preparation
        | {"calendar": config.has_calendar_features and is_submonthly},
        training={"steps": steps, "l2": l2},
    )


def compute_member_weights(names: list[str], panel: Panel) -> dict[str, float]:
    """Return weights that sum to 1. Trained members' grow with `panel` and with their number."""
    groups = [
        FINE_TUNED_NAME
        if name.startswith(FINE_TUNED_NAME)
        else name
        if name == PRETRAINED_NAME
        else "small"
        for name in names
    ]
    value_count, copy_count = _count_values(panel), groups.count(FINE_TUNED_NAME)
    fine_tuned = copy_count / (copy_count + 0.7) * value_count / (value_count + 3000)
    small = 0.35 * value_count / (value_count + 5000)
    group_weights = {
        PRETRAINED_NAME: (1 - small) * (1 - fine_tuned),
        FINE_TUNED_NAME: (1 - small) * fine_tuned,
        "small": small,
    }
    weights = np.array([group_weights[group] / groups.count(group) for group in groups])
    return dict(zip(names, (weights / weights.sum()).tolist()))


def _count_values(panel: Panel) -> int:
    return int(np.count_nonzero(~np.isnan(panel.values)))
