"""Fixtures that read a source as a `Dataset` and summarize it."""

import numpy as np
import pytest

from rnncast.io.dataset import read_dataset
from rnncast.io.read_config import ReadConfig


@pytest.fixture
def load_dataset(tmp_path):
    """Return a function that reads a frame, a path, or text or bytes written to a file."""

    def load_dataset(source, horizon=0, future=None, name="data.csv", **options):
        if isinstance(source, str | bytes):
            content = source.encode() if isinstance(source, str) else source
            source = tmp_path / name
            source.write_bytes(content)
        return read_dataset(source, ReadConfig(**options), horizon=horizon, future=future)

    return load_dataset


@pytest.fixture
def build_naive_table():
    """Return a function that builds a dataset's result table with a naive forecast."""

    def build_naive_table(dataset, horizon=1):
        panel = dataset.panel
        series, step = np.divmod(np.arange(len(panel) * horizon), horizon)
        last_values = panel.values[np.cumsum(panel.lengths) - 1]
        times = {"time": panel.ends[series] + step}
        return dataset.build_result_table(
            panel.ids, series, {"forecast": last_values[series]}, times
        )

    return build_naive_table


@pytest.fixture
def extract_series():
    """Return a function that maps a dataset to {label: (first time, values)}; NaN is None."""

    def extract_series(dataset):
        panel = dataset.panel
        starts = panel.calendar.to_times(panel.starts, dataset.shifts)
        return {
            label: (
                str(start).removesuffix(" 00:00:00"),
                [value if value == value else None for value in values],
            )
            for label, start, values in zip(
                panel.format_labels(),
                starts,
                map(np.ndarray.tolist, panel.ragged.split(panel.values)),
            )
        }

    return extract_series
