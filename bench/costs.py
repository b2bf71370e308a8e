"""Scaling of the time and memory of `forecast` with the problem size, on synthetic tables.

    python bench/costs.py [--preset P] [SIZE...]

Each SIZE (horizon, covariates, targets or length) is run at a small value and at ten times that.
`year` forecasts a year of hours, and `totals` 30,000 series with and without 12 groupings.
The first run of a size includes compilation, so run this twice.
"""

import argparse
import contextlib
import sys
import tempfile

import numpy as np
import pandas as pd
from generated import generate_table
from measure import measure_process

LEVELS = "state", "store", "category", "department", "item"
GROUPINGS = (
    *("all", *LEVELS, "state,category", "state,department", "store,category"),
    *("store,department", "state,item", "category,department"),
)


def build_horizon_job(step_count):
    return generate_table(5, 26_000, "h", 24), ["--horizon", step_count]


def build_covariate_job(covariate_count):
    """Return a table and options with `covariate_count` known covariates, half with an effect."""
    rows = generate_table(20, 1000, "D", 7)
    names = [f"x{index}" for index in range(covariate_count)]
    columns = np.random.default_rng(1).normal(size=(len(rows), covariate_count))
    rows["y"] *= np.exp(0.3 * columns[:, ::2].sum(axis=1) / covariate_count**0.5)
    rows["y"] = rows["y"].mask(rows.groupby("unique_id").cumcount(ascending=False) < 14)
    options = [argument for name in names for argument in ("--known", name)]
    return rows.join(pd.DataFrame(columns, columns=names)), ["--horizon", 14, *options]


def build_multi_target_job(target_count):
    rows = generate_table(target_count, 1000, "D", 7).pivot(
        index="ds", columns="unique_id", values="y"
    )
    rows = rows.add_prefix("y").rename_axis(columns=None)
    options = [argument for name in rows for argument in ("--target", name)]
    return rows.reset_index(), ["--horizon", 14, *options]


def build_history_job(point_count):
    return generate_table(5, point_count, "h", 24), ["--horizon", 48]


def build_hierarchy_job(grouping_count):
    rows = generate_table(30_000, 100, "MS", 12)
    store, item = np.divmod(rows.pop("unique_id"), 3000)
    ids = dict(zip(LEVELS, (store // 4, store, item // 1000, item // 430, item)))
    options = [argument for name in LEVELS for argument in ("--id", name)]
    options += [
        argument for grouping in GROUPINGS[:grouping_count] for argument in ("--total", grouping)
    ]
    return rows.assign(**ids), ["--horizon", 12, *options]


# Name -> (function of a size that returns the table and the options, *sizes).
JOBS = {
    "horizon": (build_horizon_job, 240, 2400),
    "year": (build_horizon_job, 8760),
    "covariates": (build_covariate_job, 10, 100),
    "targets": (build_multi_target_job, 10, 100),
    "length": (build_history_job, 10_000, 100_000),
    "totals": (build_hierarchy_job, 0, len(GROUPINGS)),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*")
    parser.add_argument("--preset", default="default")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as working_directory, contextlib.chdir(working_directory):
        for name in arguments.sizes or JOBS:
            build_job, *sizes = JOBS[name]
            for size in sizes:
                rows, options = build_job(size)
                rows.to_parquet("in.parquet")
                command = [sys.executable, "-m", "rnncast", "forecast", "in.parquet", *options]
                seconds, megabytes = measure_process(
                    [*command, "--preset", arguments.preset, "-o", "o.parquet"]
                )
                print(f"{name:<8}{size:>8,}{seconds:8.1f} s{megabytes:8.0f} MB", flush=True)
