"""Runs a case through the public API, and compares tables of forecasts."""

from functools import cached_property

import numpy as np
import pandas as pd

import rnncast

# Networks run in float32, and their rounding depends on how series are batched: about 1e-4 of a
# series' scale. A tolerance relative to each value would fail near zero, so it is relative to the
# scale, with a margin of ten for quantiles, which amplify the rounding.
ROUNDING_TOLERANCE = 1e-3
KEY_COLUMNS = "total", "region", "item", "time"
NO_AGGREGATION = {"total": None, "per": None, "cumulative": None}


class Experiment:
    """A case with its model and reference forecast, which the laws share."""

    def __init__(self, case):
        self.case, self.table = case, case.build_table()
        self.fit_options = {"id": "item", "time": "time", "target": "sales", "quiet": True}
        self.fit_options |= case.fit_options
        self.options = self.fit_options | case.predict_options

    @property
    def is_pretrained(self):
        return self.options.get("model", "auto") in ("auto", "pretrained")

    @cached_property
    def model(self):
        return rnncast.fit(self.table, self.case.horizon, **self.fit_options)

    @cached_property
    def reference(self):
        return self.forecast(self.table)

    def forecast(self, table, **options):
        return rnncast.forecast(table, self.case.horizon, **self.options | options)

    def predict(self, table, **options):
        return self.model.predict(table, quiet=True, **self.case.predict_options | options)


def index_forecasts(table, prefix="forecast"):
    """Return the columns that start with `prefix`, indexed and sorted by series and time."""
    labels = table.filter(KEY_COLUMNS[:-1]).astype(object).fillna("").astype(str)
    series = labels["item"].where(labels["item"] != "", labels.agg("/".join, axis=1))
    index = pd.MultiIndex.from_arrays([series, table["time"]], names=["series", "time"])
    return table.filter(regex=f"^{prefix}").set_axis(index).sort_index().astype(float)


def assert_close(actual, expected, description, tolerance=ROUNDING_TOLERANCE):
    """Compare two results of `index_forecasts`, relative to each series' largest mean column."""
    assert len(expected), f"{description}: no rows to compare"
    assert list(actual.index) == list(expected.index), (
        f"{description}: rows differ: {list(actual.index.symmetric_difference(expected.index))[:3]}"
    )
    assert list(actual) == list(expected), f"{description}: columns {list(actual)}"
    scale = expected.abs().groupby("series").transform("mean").max(axis=1).clip(lower=1e-9)
    actual = actual.set_axis(expected.index)  # equal times may differ in unit or tzinfo class
    errors = (actual - expected).abs().div(scale, axis=0).fillna(np.inf)
    column = errors.max().idxmax()
    row = errors[column].idxmax()
    assert errors.at[row, column] <= tolerance, (
        f"{description}: {column} of {row[0]} at {row[1]} is {actual.at[row, column]:.6g}, "
        f"expected {expected.at[row, column]:.6g} ({errors.at[row, column]:.2%} of the scale)"
    )


def assert_same_forecasts(actual, expected, description, tolerance=ROUNDING_TOLERANCE):
    assert_close(index_forecasts(actual), index_forecasts(expected), description, tolerance)
