"""Wall time and peak memory per option, for whole processes on 200 days of synthetic sales.

    python bench/options.py [JOB...] [--series N]... [--preset P]

A JOB is a key of JOBS. Each is run on a small and a large table, 28 days ahead, and is compared
with `plain`, which reads and writes Parquet. An unreported warm-up run compiles the programs.
"""

import argparse
import contextlib
import sys
import tempfile

import numpy as np
from generated import generate_table
from measure import measure_process

HISTORY_DAYS, HORIZON, STORE_COUNT = 200, 28, 10
COLUMNS = ["store", "item", "ds", "y"]
EFFECTS_SCRIPT = (
    "import rnncast; print(rnncast.fit('in.parquet', {horizon}, preset='{preset}', "
    "id=['store', 'item'], known=['price', 'promo']).effects)"
)


def generate_sales(series_count):
    """Return sales with the columns of all jobs, for the history and the horizon."""
    rows = generate_table(series_count, HISTORY_DAYS + HORIZON, "D", 7)
    rng = np.random.default_rng(1)
    rows["item"], rows["store"] = np.divmod(rows["unique_id"], STORE_COUNT)
    rows["price"], rows["promo"] = rng.uniform(2, 3, len(rows)), rng.random(len(rows)) < 0.1
    rows["visits"], rows["in_stock"] = rng.poisson(50, len(rows)), rng.random(len(rows)) > 0.02
    rows["y"] *= rows["price"] ** -1 * 1.4 ** rows["promo"] * (rows["visits"] / 50) ** 0.5
    rows["day"] = rows.groupby("unique_id").cumcount()
    return rows.astype({"promo": int, "in_stock": int})


def select_history(rows, *extra_columns):
    return rows.loc[rows["day"] < HISTORY_DAYS, [*COLUMNS, *extra_columns]]


def select_with_future_covariates(rows):
    return rows[[*COLUMNS, "price", "promo"]].assign(y=rows["y"].where(rows["day"] < HISTORY_DAYS))


def select_with_stockouts(rows):
    return select_history(rows.assign(y=rows["y"] * rows["in_stock"]), "in_stock")


def select_with_launches(rows):
    """Return the history with every tenth item cut to two weeks, `like` the preceding item."""
    is_cold_start = rows["item"] % 10 == 1
    rows = rows.assign(like=(rows["item"] - 1).astype(str).where(is_cold_start))
    return select_history(rows[~is_cold_start | (rows["day"] >= HISTORY_DAYS - 14)], "like")


# Name -> (function that builds the input table, command-line options).
JOBS = {
    "plain": (select_history, ""),
    "ignore": (select_with_stockouts, "--ignore in_stock=0"),
    "like": (select_with_launches, "--like like"),
    "known": (select_with_future_covariates, "--known price --known promo"),
    "past": (lambda rows: select_history(rows, "visits"), "--past visits"),
    "effects": (select_with_future_covariates, ""),
    "totals": (select_history, "--total store --total item --total all"),
    "per": (select_history, "--per W"),
    "combine": (select_history, "--per W --combine max"),
    "cumulative": (select_history, "--cumulative"),
    "paths": (select_history, "--paths 100"),
    "workbook": (select_history, ""),
    "json": (select_history, ""),
}


def measure_job(job, rows):
    """Return the seconds and peak MB of `job` on the sales in `rows`."""
    build_input, options = JOBS[job]
    if job == "json":
        build_input(rows).to_json(source := "in.json", orient="records", date_format="iso")
    else:
        build_input(rows).to_parquet(source := "in.parquet")
    if job == "effects":
        code = EFFECTS_SCRIPT.format(horizon=HORIZON, preset=arguments.preset)
        return measure_process([sys.executable, "-c", code])
    target = "out.xlsx" if job == "workbook" else "out.parquet"
    line = f"forecast {source} --horizon {HORIZON} --id store --id item --preset {arguments.preset}"
    return measure_process(
        [sys.executable, "-m", "rnncast", *f"{line} -o {target} {options}".split()]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--series", type=int, action="append", help="20 and 2,000 by default")
    parser.add_argument("--preset", default="fast")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as working_directory, contextlib.chdir(working_directory):
        for series_count in arguments.series or (20, 2000):
            rows = generate_sales(series_count)
            measure_job("plain", rows)
            baseline = measure_job("plain", rows)
            for job in dict.fromkeys(["plain", *arguments.jobs]):
                seconds, megabytes = baseline if job == "plain" else measure_job(job, rows)
                figures = f"{seconds:8.2f} s{seconds / baseline[0]:6.1f}x{megabytes:8.0f} MB"
                print(f"{job:<12}{series_count:>8,}{figures}", flush=True)
