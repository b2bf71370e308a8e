"""The schema of a study file: data sets, models with tuning budgets, and comparisons."""

import re
from pathlib import Path
from typing import Any, Self

from pydantic import ConfigDict, Field, ValidationError, field_validator, model_validator

from rnncast.data.choices import Tuner
from rnncast.data.errors import InputError
from rnncast.data.frozen_model import FrozenModel, format_validation_error
from rnncast.evaluation.search_space import SearchSpace, parse_search_space
from rnncast.models.names import named_recipe, read_toml
from rnncast.models.recipe import Recipe
from rnncast.runtime.files import PathLike

BRACE_PATTERN = re.compile(r"\{([^{}]*,[^{}]*)\}")


def expand_braces(name: str) -> list[str]:
    """Return the shell-style brace expansion of `name`: "{a,b}-c" gives "a-c" and "b-c"."""
    if not (match := BRACE_PATTERN.search(name)):
        return [name]
    prefix, suffixes = name[: match.start()], expand_braces(name[match.end() :])
    return [prefix + choice + suffix for choice in match[1].split(",") for suffix in suffixes]


class PartitionOverrides(FrozenModel):
    """Settings for the series with one horizon, or with one value of `by`."""

    recipe: dict[str, Any] = Field({})
    search: dict[str, Any] = Field({})


class DatasetSpec(FrozenModel):
    name: str
    path: str
    horizon: int | str = Field(union_mode="left_to_right")  # or a column of horizons
    read: dict[str, Any] = Field({})  # read options, such as season or past
    recipe: dict[str, Any] = Field({})  # overrides for every recipe, such as round or group
    search: dict[str, Any] = Field({})
    by: str = ""  # a static column; every value gets a separate search and fit
    part: dict[str, PartitionOverrides] = Field({})  # keyed by that value, or else by horizon
    ids: tuple[str, ...] = ()  # only these series
    rolling: float = Field(0, ge=0, lt=1)  # final fraction with an origin per step; one fit
    near_zero: bool = False  # use the paper's sMAPE for data with zeros
    optional: bool = False  # skipped if the file does not exist


class ModelEntry(FrozenModel):
    """A model and its tuning budget. Extra keys override its recipe."""

    model_config = ConfigDict(extra="allow")

    name: str
    base: str = ""  # a model name or recipe file; by default, the name up to any comma
    only: tuple[str, ...] = ()  # data sets; by default all
    trials: int = Field(0, ge=0)
    tuner: Tuner = "tpe"
    search: dict[str, Any] = Field({})
    seeds: int = Field(1, ge=1)  # separate fits, for a mean and a standard deviation
    sample: int = Field(0, ge=0)  # upper bound on series, evenly spaced
    tuned_as: str = ""  # start from the recipe tuned by this other entry on the same data

    def apply_overrides(self, recipe: Recipe) -> Recipe:
        return recipe.replace_fields_in_groups(name=self.name, **self.model_extra or {})


class ComparisonSpec(FrozenModel):
    name: str
    models: tuple[str, ...] = Field(min_length=2)  # with braces, the test pairs models, not series

    @property
    def expanded_models(self) -> dict[str, list[str]]:
        return {pattern: expand_braces(pattern) for pattern in self.models}

    @property
    def model_names(self) -> list[str]:
        return [name for names in self.expanded_models.values() for name in names]

    @property
    def is_paired_by_model(self) -> bool:
        return len(self.model_names) > len(self.expanded_models)

    @model_validator(mode="after")
    def _validate_pairing(self) -> Self:
        if len({len(names) for names in self.expanded_models.values()}) > 1:
            raise ValueError(f"the models of the test {self.name!r} must expand to equally many")
        return self


class Study(FrozenModel):
    title: str = "Study"
    seed: int = Field(0, ge=0)
    safeguards: bool = True  # without, forecasts are only floored at zero, as in the papers
    search: dict[str, Any] = Field({})
    data: tuple[DatasetSpec, ...] = Field(min_length=1)
    model: tuple[ModelEntry, ...] = Field(min_length=1)
    test: tuple[ComparisonSpec, ...] = ()

    @field_validator("model")
    @classmethod
    def _expand_model_entries(cls, entries: tuple[ModelEntry, ...]) -> tuple[ModelEntry, ...]:
        names = ((entry, name) for entry in entries for name in expand_braces(entry.name))
        return tuple(entry.model_copy(update={"name": name}) for entry, name in names)

    @model_validator(mode="after")
    def _validate_names(self) -> Self:
        dataset_names, model_names = [d.name for d in self.data], {m.name for m in self.model}
        if len(set(dataset_names)) < len(dataset_names):
            raise ValueError("two data sets have the same name")
        pairs = [(data.name, entry.name) for data, entry in self.list_dataset_model_pairs()]
        if len(set(pairs)) < len(pairs):
            duplicate = next(pair for pair in pairs if pairs.count(pair) > 1)
            raise ValueError(f"{duplicate[1]!r} is listed twice for the data set {duplicate[0]!r}")
        references = [(name, dataset_names) for entry in self.model for name in entry.only]
        references += [
            (name, sorted(model_names)) for test in self.test for name in test.model_names
        ]
        for data, entry in self.list_dataset_model_pairs():
            source_names = [
                other.name
                for other_data, other in self.list_dataset_model_pairs()
                if other_data == data and not other.tuned_as
            ]
            if entry.tuned_as:
                references.append((entry.tuned_as, source_names))
            if entry.tuned_as and (entry.trials or entry.base):
                raise ValueError(f"{entry.name!r} has tuned_as, so it takes no trials and no base")
        for name, valid_names in references:
            if name not in valid_names:
                raise ValueError(f"{name!r} is not one of {', '.join(valid_names)}")
        return self

    def list_dataset_model_pairs(self) -> list[tuple[DatasetSpec, ModelEntry]]:
        return [
            (data, entry)
            for data in self.data
            for entry in self.model
            if not entry.only or data.name in entry.only
        ]

    def select_tests(self, models: set[str]) -> list[ComparisonSpec]:
        return [test for test in self.test if models.issuperset(test.model_names)]

    def build_recipe(
        self, data: DatasetSpec, partition: str, entry: ModelEntry, directory: Path
    ) -> Recipe:
        """Return the untuned recipe of `entry`. Recipe paths are relative to `directory`."""
        if entry.tuned_as:
            source = next(
                other
                for other_data, other in self.list_dataset_model_pairs()
                if other_data == data and other.name == entry.tuned_as
            )
            return entry.apply_overrides(self.build_recipe(data, partition, source, directory))
        base = entry.base or (
            entry.name if entry.name.endswith(".toml") else entry.name.partition(",")[0]
        )
        recipe = named_recipe(directory / base if base.endswith(".toml") else base)
        overrides = data.part.get(partition, PartitionOverrides())
        return entry.apply_overrides(
            recipe.replace_fields_in_groups(**data.recipe).replace_fields_in_groups(
                **overrides.recipe
            )
        )

    def build_search_space(
        self, data: DatasetSpec, partition: str, entry: ModelEntry
    ) -> SearchSpace:
        """Return the merged `search` tables; if empty, the tuner uses its default space."""
        tables = (
            self.search,
            data.search,
            data.part.get(partition, PartitionOverrides()).search,
            entry.search,
        )
        return {
            key: values for table in tables for key, values in parse_search_space(table).items()
        }


def read_study(path: PathLike) -> Study:
    try:
        return Study.model_validate(read_toml(path))
    except ValidationError as error:
        raise InputError(f"{path}: {format_validation_error(error)}") from None
