"""Resolves a call's `model` and options to a recipe."""

from typing import Any

from rnncast.models.names import ModelSpec, named_recipe
from rnncast.models.recipe import Recipe


def resolve_recipe(model: ModelSpec, options: dict[str, Any]) -> Recipe:
    """Return the recipe for `model`, with the overrides in `options` applied."""
    overrides = {name: options[name] for name in ("preset", "members", "round") if name in options}
    recipe = named_recipe(model).replace_fields_in_groups(**overrides)
    recipe = recipe.replace_fields(group=options.get("group", recipe.group))
    recipe.as_method()  # fail early on an invalid recipe or a missing dependency
    return recipe
