"""Reads a dataset together with its hierarchy."""

from dataclasses import replace
from typing import Any

from rnncast.data.errors import ColumnError, InputError
from rnncast.data.messages import Option
from rnncast.diagnostics.stockout_detection import add_stockout_warning
from rnncast.io.dataset import Dataset, read_dataset
from rnncast.io.read_config import ReadConfig
from rnncast.io.table import normalize_name
from rnncast.postprocessing.hierarchy import Hierarchy, list_grouping_columns
from rnncast.postprocessing.request import ForecastRequest


def read_with_hierarchy(
    source: Any,
    read_config: ReadConfig,
    request: ForecastRequest,
    horizon: int = 0,
    future: Any = None,
    future_row_count: int = 0,
    defers_decisions: bool = False,
) -> tuple[Dataset, Hierarchy | None]:
    """Return the dataset in `source`, and the hierarchy of `request.groupings` or None.

    Grouping columns are read as static columns and then dropped from the panel, so that no model
    uses them as covariates. The parameters from `horizon` on go to `read_dataset`.
    """
    groupings = request.groupings
    # The reader creates `unique_id` for a wide table and `variable` for several targets.
    declared_names = {
        *map(normalize_name, (*read_config.id, *read_config.static)),
        "unique_id",
        "variable",
    }
    grouping_columns = [
        name
        for name in list_grouping_columns(groupings)
        if normalize_name(name) not in declared_names
    ]
    try:
        extended_config = replace(read_config, static=(*read_config.static, *grouping_columns))
        dataset = read_dataset(
            source,
            extended_config,
            horizon=horizon,
            future=future,
            future_row_count=future_row_count,
            defers_decisions=defers_decisions,
        )
    except ColumnError as error:
        if normalize_name(error.column) not in map(normalize_name, grouping_columns):
            raise
        raise InputError(
            f"Column '{error.column}' (", Option("total"), ") ", error.reason, "."
        ) from None
    dataset = add_stockout_warning(dataset)
    dataset = replace(dataset, panel=replace(dataset.panel, is_signed=request.allows_negative))
    if not groupings:
        return dataset, None
    hierarchy, panel = Hierarchy.from_dataset(dataset, groupings), dataset.panel
    dropped_columns = [
        name
        for name in panel.static
        if normalize_name(name) in map(normalize_name, grouping_columns)
    ]
    return replace(
        dataset, panel=replace(panel, static=panel.static.drop(columns=dropped_columns))
    ), hierarchy
