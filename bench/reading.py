"""Time the reading of a large CSV file into a Panel, with pyarrow as the baseline.

python bench/reading.py [--rows 10000000] [--series 10000] [--shuffle]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv

from rnncast.io.dataset import read_dataset
from rnncast.io.write import write_table


def write_input_csv(path: Path, row_count: int, series_count: int, shuffle: bool) -> None:
    rng = np.random.default_rng(0)
    length = row_count // series_count
    order = rng.permutation(series_count * length) if shuffle else np.arange(series_count * length)
    times = pd.date_range("2000-01-01", periods=length, freq="D" if length < 10_000 else "min")
    table = {
        "unique_id": pd.Categorical.from_codes(
            order // length, [f"s{index}" for index in range(series_count)]
        ),
        "ds": times[order % length],
        "y": rng.gamma(2, 50, len(order)).round(2),
    }
    write_table(pd.DataFrame(table), path)


def time_call(label: str, function: Callable[[], object]) -> float:
    """Call `function`, print its wall and CPU time, and return the wall time in seconds."""
    wall_seconds, cpu_seconds = time.perf_counter(), time.process_time()
    function()
    wall_seconds, cpu_seconds = (
        time.perf_counter() - wall_seconds,
        time.process_time() - cpu_seconds,
    )
    print(f"{label:8} {wall_seconds:6.2f} s, {cpu_seconds:6.2f} s of CPU")
    return wall_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--series", type=int, default=10_000)
    parser.add_argument("--shuffle", action="store_true", help="write the rows in random order")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as working_directory:
        path = Path(working_directory) / "large.csv"
        time_call(
            "writing",
            lambda: write_input_csv(path, arguments.rows, arguments.series, arguments.shuffle),
        )
        pyarrow_seconds = time_call("pyarrow", lambda: pyarrow.csv.read_csv(path))
        time_call("rnncast", lambda: read_dataset(path))
    print(f"{'budget':8} {3 * pyarrow_seconds + 5:6.2f} s: three times pyarrow's, plus five")


if __name__ == "__main__":
    main()
