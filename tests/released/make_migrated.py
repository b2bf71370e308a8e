"""Pin what the format-2 files forecast after migration.

    python tests/released/make_migrated.py tests/released/0.2.0/migrated.csv

0.3.0 replaced parts of the computation that these files were saved with, so their forecasts are
only close to those of 0.2.0. Run this again only for a change that is meant to alter them, and
give the reason in the commit.
"""

import sys
from pathlib import Path

import pandas as pd

import rnncast

FIXTURE_DIRECTORY = Path(__file__).with_name("0.2.0")


def main(output_path):
    forecasts = {}
    for name in "monthly", "daily", "hourly":
        model = rnncast.load(FIXTURE_DIRECTORY / f"{name}.rnncast")
        result = model.predict(FIXTURE_DIRECTORY / f"{name}.parquet", level=97.3, quantile=50)
        released = pd.read_csv(FIXTURE_DIRECTORY / "forecasts.csv", index_col=["model", "row"])
        forecasts[name] = result.table.loc[released.loc[name].index, list(released)]
    directory = FIXTURE_DIRECTORY / "shipped"
    released = pd.read_csv(directory / "forecasts.csv")
    for name, data in released[["model", "data"]].drop_duplicates().to_numpy():
        model = rnncast.load(directory / f"{name}.rnncast")
        result = model.predict(directory / f"{data}.parquet", level=80, quantile=50, mean=True)
        forecasts[name] = result.table.filter(like="forecast")
    pd.concat(forecasts, names=["model", "row"]).to_csv(output_path, float_format="%.6g")


if __name__ == "__main__":
    main(sys.argv[1])
