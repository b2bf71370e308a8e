"""The result of `tune`."""

import json
from dataclasses import dataclass
from typing import Any

import pandas as pd

from rnncast.data.notes import Note
from rnncast.io.dataset import Dataset
from rnncast.models.recipe import Recipe
from rnncast.runtime.files import PathLike, write_atomically


@dataclass(frozen=True, eq=False, repr=False)
class Tuning:
    """The result of a hyperparameter search.

    Attributes:
        recipe: The best recipe.
        trials: One row per trial, with its hyperparameters and validation error.
        notes: The notes, including which trial was selected and why.
        finalists: The initial configuration and the best trials, re-evaluated.
    """

    data: Dataset
    recipe: Recipe
    trials: pd.DataFrame
    notes: list[Note]
    finalists: pd.DataFrame | None = None

    def save(self, path: PathLike) -> None:
        """Write the best recipe to `path` as TOML, for `model=` or `--model`."""
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(self.recipe.to_toml(), encoding="utf-8")

    def summary(self) -> list[str]:
        """Return one line per search with its first and lowest validation error."""
        lines = []
        groups = self.trials.groupby("group") if "group" in self.trials else [("", self.trials)]
        for name, trials in groups:
            errors, resumed_count = trials["error"], trials["resumed"].sum()
            prefix = f"{name}: " if name else ""
            resumed_text = f" ({resumed_count} from an interrupted search)" if resumed_count else ""
            lines.append(
                f"{prefix}Of {len(trials)} trials{resumed_text}, the first had a validation "
                f"error of {errors.iloc[0]:.4g}, and the lowest was {errors.min():.4g}."
            )
        return lines

    def figures(self) -> dict[str, Any]:
        """Return `trials`, as `--json` prints them."""
        return {"trials": json.loads(self.trials.to_json(orient="records"))}

    def report(self, path: PathLike) -> None:
        """Write a self-contained HTML report to `path`."""
        from rnncast.report.tuning_page import build_tuning_page

        build_tuning_page(self.data, self.recipe, self.trials, self.finalists, self.notes).write(
            path
        )

    def __repr__(self) -> str:
        return "\n".join([*self.summary(), self.recipe.to_toml()])
