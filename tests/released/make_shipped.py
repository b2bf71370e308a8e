"""Store models as users fit them, with the network that the rnncast on the path ships.

    python tests/released/make_shipped.py tests/released/VERSION/shipped

Run it once for each release that changes a format. Never run it over an existing directory.
"""

import os
import sys

import numpy as np
import pandas as pd

import rnncast

DRIVERS = {"known": ["price", "offer"], "past": "visits", "static": "region", "holidays": "DE"}
SMALL = {"members": 2, "network": {"size": 4}, "training": {"steps": 50}}


def monthly(rng):
    step, months = np.arange(96), pd.date_range(end="2024-12-01", periods=96, freq="MS")
    series = {
        f"s{n}": 80 * np.exp(0.3 * np.sin(step * np.pi / 6 + n) + rng.normal(step * n / 900, 0.05))
        for n in range(6)
    }
    series |= {
        "negative": series["s2"] - 100,
        "sparse": rng.poisson(0.6, 96),
        "short": np.where(step < 91, np.nan, series["s3"]),
    }
    table = pd.DataFrame(series).round(1).assign(ds=months)
    return table.melt("ds", var_name="unique_id", value_name="y").dropna()


def daily(rng):
    """The last two weeks, which hold Christmas, have a plan but no sales."""
    parts, days = [], pd.date_range(end="2024-12-31", periods=1100, freq="D")
    feast = np.where(days.strftime("%m-%d").isin(["12-25", "12-26"]), 0.3, 1)
    for n in range(3):
        offer, visits = rng.random(1100) < 0.15, rng.normal(size=1100).round(2)
        price = rng.uniform(2, 3, 1100).round(2)
        y = 200 * (n + 1) * feast * np.where(days.day_of_week > 4, 1.3, 1) * 1.5**offer / price
        y = (y * np.exp(0.1 * np.roll(visits, 14) + rng.normal(0, 0.04, 1100))).round()
        y[-14:] = visits[-14:] = np.nan
        columns = {"unique_id": f"s{n}", "ds": days, "y": y, "price": price, "visits": visits}
        named = {"offer": np.where(offer, "leaflet", "none"), "region": "ns"[n % 2]}
        parts.append(pd.DataFrame(columns | named))
    return pd.concat(parts)


def hourly(rng):
    hours = pd.date_range(end="2024-06-30 23:00", periods=1500, freq="h")
    load = (3 - np.cos(hours.hour * np.pi / 12)) * np.where(hours.day_of_week > 4, 80, 100)
    return pd.DataFrame({"unique_id": "load", "ds": hours, "y": rng.normal(load, 9).round()})


def main(directory):
    os.mkdir(directory)
    os.chdir(directory)
    rng = np.random.default_rng(0)
    for table in monthly, daily, hourly:
        table(rng).to_parquet(f"{table.__name__}.parquet", index=False)
    models = {
        "auto": ("monthly", 12, {}),
        "auto-drivers": ("daily", 14, DRIVERS),
        "pretrained": ("hourly", 48, {"model": "pretrained"}),
        "snaive": ("monthly", 12, {"model": "snaive"}),
        "network": ("monthly", 12, {"model": rnncast.named_recipe("stacked-lstm-cocob", **SMALL)}),
    }
    forecasts = {}
    for name, (data, horizon, options) in models.items():
        rnncast.fit(f"{data}.parquet", horizon, **options).save(f"{name}.rnncast")
        model = rnncast.load(f"{name}.rnncast")
        table = model.predict(f"{data}.parquet", level=80, quantile=50, mean=True).table
        forecasts[name, data] = table.filter(like="forecast")
    stacked = pd.concat(forecasts, names=["model", "data", "row"])
    stacked.to_csv("forecasts.csv", float_format="%.6g")


if __name__ == "__main__":
    main(sys.argv[1])
