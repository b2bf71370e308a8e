"""The result of `run_study`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from rnncast.data.notes import Note
from rnncast.io.write import write_table
from rnncast.runtime.files import PathLike


@dataclass(frozen=True, eq=False, repr=False)
class Tables:
    """The result tables of a study.

    Attributes:
        accuracy: One row per data set and model.
        cost: Run times in seconds; with several seeds, those of one seed.
        tests: Significance tests, one row per comparison, data set and model.
        series: The scores of every series and seed.
        fits: The recipe, training curve and an example forecast of each fit.
        searches: The trials of each hyperparameter search.
    """

    title: str
    accuracy: pd.DataFrame
    cost: pd.DataFrame
    tests: pd.DataFrame
    series: pd.DataFrame
    fits: list[dict[str, Any]]
    searches: list[dict[str, Any]]
    notes: list[Note]

    @staticmethod
    def list_output_paths(output_directory: Path) -> list[Path]:
        table_paths = [
            output_directory / f"{name}.csv" for name in ("accuracy", "cost", "tests", "series")
        ]
        return [*table_paths, output_directory / "report.html"]

    def write(self, output_directory: Path) -> None:
        """Write the tables as CSV files, and the report, to `output_directory`."""
        *table_paths, report_path = self.list_output_paths(output_directory)
        for path in table_paths:
            write_table(getattr(self, path.stem), path)
        self.report(report_path)

    def report(self, path: PathLike) -> None:
        """Write a self-contained HTML report to `path`."""
        from rnncast.report.study_page import build_study_page

        tables = self.accuracy, self.cost, self.tests, self.fits, self.searches
        build_study_page(self.title, *tables, self.notes).write(path)

    def summary(self) -> list[str]:
        """Return a title and a text table of mean sMAPE by model and data set."""
        grid = self.accuracy.pivot_table("smape", "model", "data", sort=False)
        table = grid.rename_axis(index=None, columns=None).to_string(
            float_format="{:.2f}".format, na_rep=""
        )
        return [f"{self.title}. Mean sMAPE:", table]

    def figures(self) -> dict[str, Any]:
        """Return `accuracy`, as `--json` prints it."""
        return {"accuracy": json.loads(self.accuracy.to_json(orient="records"))}

    def __repr__(self) -> str:
        return "\n".join(self.summary())
