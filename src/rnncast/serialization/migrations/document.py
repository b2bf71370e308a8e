"""Types and traversal of a model file's content before validation, as migrations receive it."""

from collections.abc import Callable
from typing import Any

import numpy as np

Document = dict[str, Any]
Arrays = dict[str, np.ndarray]  # by the key that a document refers to; a migration may add entries


def rewrite_predictors(node: Any, kind: str, rewrite: Callable[[Document], Document]) -> Any:
    """Return `node` with `rewrite` applied to all nested predictors of `kind`, innermost first."""
    if not isinstance(node, dict):
        return node
    node = {name: rewrite_predictors(value, kind, rewrite) for name, value in node.items()}
    return rewrite(node) if node.get("kind") == kind else node
