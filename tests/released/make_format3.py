"""Store models with every output column, as the rnncast on the path makes them.

    python tests/released/make_format3.py tests/released/VERSION

A small random network replaces the shipped one, as in `make_pretrained.py`, to reduce file size.
"""

import os
import sys
from unittest import mock

import numpy as np
import pandas as pd
from make_shipped import SMALL, daily, hourly, monthly
from rnncast.neural.nets.weights import named

import rnncast
from rnncast.models.methods.auto import training


def make_launches(rng):
    """Return 12 long series with one seasonal pattern, and two with 3 and 8 observations."""
    months = pd.date_range(end="2024-12-01", periods=60, freq="MS")
    values = (
        100 * np.exp(rng.normal(0, 0.4, 12))[months.month - 1] * rng.lognormal(0, 0.04, (14, 60))
    )
    values[12, :-3] = values[13, :-8] = np.nan
    table = pd.DataFrame(values.T.round()).add_prefix("s").assign(ds=months)
    return table.melt("ds", var_name="unique_id", value_name="y").dropna()


def make_small_network(rng):
    shipped = training.shipped()
    design = type(shipped.design)(type(shipped.design.encoder)(cell="plain-lstm", size=4), 8, 1)
    arrays = {
        name: (array + rng.normal(0, 0.05, array.shape)).astype(np.float16)
        for name, array in named(design.build()).items()
    }
    return type(shipped)(design=design, arrays=arrays)


def main(output_directory):
    os.mkdir(output_directory)
    os.chdir(output_directory)
    rng = np.random.default_rng(0)
    for make_table in monthly, daily, hourly, make_launches:
        name = make_table.__name__.removeprefix("make_")
        make_table(rng).to_parquet(f"{name}.parquet", index=False, compression="zstd")
    covariates = {"known": ["price", "offer"], "past": "visits", "static": "region"}
    models = {
        "pretrained": ("hourly", 24, {"model": "pretrained"}),
        "young": ("launches", 6, {"preset": "fast"}),
        "covariates": ("daily", 14, covariates | {"preset": "fast"}),
        "holidays": (
            "daily",
            14,
            {"known": ["price", "offer"], "holidays": "DE", "preset": "fast"},
        ),
        "network": ("monthly", 6, {"model": rnncast.named_recipe("stacked-lstm-cocob", **SMALL)}),
        "auto": ("monthly", 6, {}),
    }
    network = make_small_network(rng)
    for name, (data, horizon, options) in models.items():
        with mock.patch.object(training, "shipped", return_value=network):
            rnncast.fit(f"{data}.parquet", horizon, **options).save(f"{name}.rnncast")
        result = rnncast.load(f"{name}.rnncast").predict(
            f"{data}.parquet", level=[80, 97.3], quantile=50, mean=True, explain=True
        )
        result.table.to_csv(f"{name}.{data}.csv", index=False, float_format="%.7g")


if __name__ == "__main__":
    main(sys.argv[1])
