"""Up to format 2, categories of text covariates were stored only in the predictors."""

from collections.abc import Iterator
from typing import Any

from rnncast.serialization.migrations.document import Arrays, Document


def migrate_covariate_domains(old: Document, arrays: Arrays) -> Document:
    categories: dict[str, dict[str, None]] = {}
    for column, values in _iter_categories(old["predictor"]):
        categories.setdefault(column, {}).update(dict.fromkeys(values))
    domains = [[column, list(values)] for column, values in categories.items()]
    return old | {"reading": old["reading"] | {"seen": domains}}


def _iter_categories(node: Any) -> Iterator[tuple[str, list[str]]]:
    if isinstance(node, dict):
        if isinstance(node.get("categories"), list) and node["categories"]:
            yield node["name"], node["categories"]
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        yield from _iter_categories(child)
