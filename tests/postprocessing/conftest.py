import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def make_long_table():
    """Return a factory of long tables from [series, step] values and per-series columns."""

    def build_table(values, start=None, freq="D", **columns):
        series_count, length = np.shape(values)
        times = pd.date_range(start, periods=length, freq=freq) if start else np.arange(length)
        table = {
            "unique_id": np.repeat(range(series_count), length),
            "ds": np.tile(times, series_count),
        }
        table |= {name: np.repeat(cells, length) for name, cells in columns.items()}
        return pd.DataFrame(table | {"y": np.ravel(values)})

    return build_table


@pytest.fixture
def stores(make_long_table):
    """Daily counts of two items in three stores, up to 10 March."""
    rates = np.outer([0.3, 4, 20, 9, 1, 50], 1 + 0.4 * np.sin(np.arange(130) * 2 * np.pi / 7))
    table = make_long_table(
        np.random.default_rng(0).poisson(rates).astype(float),
        "2023-11-02",
        store=[1, 1, 2, 2, 3, 3],
        item=["tea", "jam"] * 3,
        region=["north"] * 4 + ["south"] * 2,
    )
    return table.drop(columns="unique_id")
