"""Store models that hold the pretrained network, with their forecasts, as `make.py` does the rest.

    python tests/released/make_pretrained.py tests/released/VERSION

A file holds only the network's weights, so these pin all that it computes from a history. A small
random network does that as well as the shipped one, in a fiftieth of the bytes.
"""

import os
import sys
from unittest import mock

import numpy as np
import pandas as pd
from rnncast.models.pretrained import Pretrained
from rnncast.neural.nets.weights import named
from rnncast.neural.pretrained.network import Design
from rnncast.neural.settings import Network

import rnncast

# The frequency, the length, the season, the horizon and the options.
TABLES = {
    "monthly": ("MS", 150, 12, 4, {}),
    "daily": ("D", 760, 7, 30, {"known": "warmth", "holidays": "DE", "preset": "fast"}),
    "hourly": ("h", 500, 24, 340, {"model": "pretrained"}),
}


def table(rng, freq, length, season, horizon):
    step, times = np.arange(length), pd.date_range(end="2025-01-05", periods=length, freq=freq)
    warmth, feast = rng.normal(15, 8, length).round(), times.strftime("%m-%d") == "12-24"
    level = (3 + np.sin(2 * np.pi * step / season) + abs(warmth - 15) / 20) * (1 + feast)
    series = {
        "plain": 50 * level * rng.lognormal(step / length, 0.05),
        "sparse": rng.poisson(level / 9),
        "negative": np.where(step % 50 == 9, np.nan, 10 * level - 30),
        "new": np.where(step < length - horizon - 20, np.nan, rng.poisson(9 * level)),
    }
    rows = pd.DataFrame(series).round().assign(ds=times, warmth=warmth)
    rows.loc[length - horizon :, list(series)] = np.nan
    rows = rows.melt(["ds", "warmth"], var_name="unique_id", value_name="y")
    return rows if freq == "D" else rows.drop(columns="warmth").dropna()


def main(directory):
    os.mkdir(directory)
    os.chdir(directory)
    rng, design = np.random.default_rng(0), Design(Network(cell="plain-lstm", size=4), 8, 1)
    arrays = {
        name: (array + rng.normal(0, 0.05, array.shape)).astype(np.float16)
        for name, array in named(design.build()).items()
    }
    small, forecasts = Pretrained(design=design, arrays=arrays), {}
    for name, (*shape, horizon, options) in TABLES.items():
        table(rng, *shape, horizon).to_parquet(data := f"{name}.parquet", index=False)
        with mock.patch("rnncast.models.auto.method.shipped", return_value=small):
            rnncast.fit(data, horizon, **options).save(f"{name}.rnncast")
        made = rnncast.load(f"{name}.rnncast").predict(data, level=97.3, quantile=50).table
        forecasts[name] = made.filter(like="forecast")[:: horizon // 30 + 1]
    pd.concat(forecasts, names=["model", "row"]).to_csv("forecasts.csv", float_format="%.6g")


if __name__ == "__main__":
    main(sys.argv[1])
