"""`inspect`: the inferred schema and summary statistics of a table, without loading a model."""

from dataclasses import dataclass, replace
from typing import Any, Unpack

from rnncast.api_wrapper import wrap_public_api
from rnncast.data.notes import Note
from rnncast.diagnostics.stockout_detection import add_stockout_warning
from rnncast.io.dataset import read_dataset
from rnncast.io.read_config import ReadOptions
from rnncast.options import build_read_config, validate_options


@dataclass(frozen=True, repr=False)
class Inspection:
    """The result of `inspect`.

    Attributes:
        facts: The inferred schema and summary statistics, as text by name.
        notes: What the reader inferred, repaired or ignored.
    """

    facts: dict[str, str]
    notes: list[Note]

    def summary(self) -> list[str]:
        """Return one line of text per entry of `facts`."""
        return [f"{name:<12}{value}" for name, value in self.facts.items()]

    def figures(self) -> dict[str, str]:
        """Return `facts`, as `--json` prints them."""
        return self.facts

    def __repr__(self) -> str:
        return "\n".join([*self.summary(), *map(str, self.notes)])


@wrap_public_api
def inspect(data: Any, **options: Unpack[ReadOptions]) -> Inspection:
    """Read a table and describe it, without fitting a model.

    Args:
        data: A pandas or Polars frame, or the path of a table.
        options: Read options, such as `id`, `time` and `target`; see docs/data.md.

    Returns:
        An `Inspection` of the column roles, frequency, seasonal periods, series, lengths, gaps,
        zeros and duplicates.

    Example:
        >>> rnncast.inspect("examples/sales.csv").facts["seasons"]
        '12'
    """
    read_config = build_read_config(validate_options(options, ReadOptions, inspect))
    dataset = add_stockout_warning(read_dataset(data, replace(read_config, keeps_new_series=True)))
    return Inspection(dataset.describe(), list(dataset.notes))
