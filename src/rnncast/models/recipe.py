"""`Recipe`: the immutable, user-facing settings that determine how a model is fitted."""

from collections.abc import Collection
from typing import Any

import tomli_w
from pydantic import Field, field_validator

from rnncast.data.choices import Preset
from rnncast.data.errors import InputError
from rnncast.data.frozen_model import FrozenModel
from rnncast.data.messages import Option
from rnncast.data.notes import Note, format_quoted_list
from rnncast.models.method import Method
from rnncast.models.methods.grouped import GroupedMethod
from rnncast.models.methods.regression import Regression
from rnncast.models.registry import METHODS
from rnncast.networks.settings import Network, Preparation, Training

COMMON_FIELDS = {"name", "method", "group", "groups"}


class Recipe(FrozenModel):
    """The method and hyperparameters of a model. docs/research.md lists the settings.

    Example:
        >>> rnncast.Recipe(method="pooled").but(regression={"lags": 10}).regression.lags
        10
    """

    name: str = "custom"
    method: str = "network"
    preset: Preset = "default"
    members: int = Field(0, ge=0, le=1000)  # ensemble size; 0: ten, or the preset's
    group: str = ""  # static column: one model is fitted per value
    round: bool = False
    preparation: Preparation = Preparation()
    network: Network = Network()
    training: Training = Training()
    regression: Regression = Regression()
    groups: dict[str, "Recipe"] = {}  # noqa: RUF012 (overrides by group name)

    @field_validator("method")
    @classmethod
    def _check_method_name(cls, method: str) -> str:
        if method not in METHODS:
            raise ValueError(f"it must be one of {', '.join(METHODS)}")
        return method

    @property
    def _used_fields(self) -> set[str]:
        return Recipe.model_fields.keys() & type(METHODS[self.method]).model_fields.keys()

    @property
    def supports_cold_start(self) -> bool:
        """Whether cold-start series are forecast from donor series."""
        return METHODS[self.method].supports_cold_start

    def get_ignored_settings(self) -> set[str]:
        """Return the names of non-default settings that the method does not use."""
        unused = Recipe.model_fields.keys() - self._used_fields - COMMON_FIELDS
        return {name for name in unused if getattr(self, name) != Recipe.model_fields[name].default}

    def check_ignored_settings(self, exempt_names: Collection[str] = ()) -> list[Note]:
        """Return a warning about ignored settings, except `exempt_names` (used by other models)."""
        names = sorted(self.get_ignored_settings().difference(exempt_names))
        text = f"{self.name} has no use for these settings, and ignores them"
        return [Note(f"{text}: {format_quoted_list(names)}.", warn=True)] if names else []

    def as_method(self) -> Method:
        """Return the configured `Method`. Raise `InputError` if it cannot run as configured."""
        method = METHODS[self.method].replace_fields(
            **{name: getattr(self, name) for name in self._used_fields}
        )
        method.check_dependencies()
        if not self.group:
            return method
        if method.is_indivisible:
            raise InputError(
                f"{self.method} fits one model to all series. Give the column as ",
                Option("static"),
                ".",
            )
        group_methods = {name: self.get_group_recipe(name).as_method() for name in self.groups}
        return GroupedMethod(column=self.group, default_method=method, group_methods=group_methods)

    def get_group_recipe(self, name: str) -> "Recipe":
        return self.groups.get(name, self).replace_fields(group="", groups={})

    def but(self, **changes: Any) -> "Recipe":
        """Return a copy with `changes` applied. A dict overrides single settings of a section."""
        return self.replace_fields(**changes)

    def replace_fields_in_groups(self, **changes: Any) -> "Recipe":
        """Return a copy with `changes` applied to this recipe and to all recipes in `groups`."""
        groups = {name: recipe.replace_fields(**changes) for name, recipe in self.groups.items()}
        return self.replace_fields(**changes, groups=groups)

    def to_toml(self) -> str:
        """Return the settings that this recipe's method uses, as TOML."""
        unused = Recipe.model_fields.keys() - self._used_fields - COMMON_FIELDS
        exclude: Any = dict.fromkeys(unused, True)
        exclude["groups"] = {"__all__": {*unused, "groups"}} if self.groups else True
        return tomli_w.dumps(self.model_dump(exclude=exclude))

    def __repr__(self) -> str:
        return self.to_toml()

    __str__ = __repr__
