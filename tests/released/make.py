"""Store what users keep, with its forecasts, as the rnncast on the path makes them.

    python tests/released/make.py tests/released/VERSION

Run it once for each release that changes a format. Never run it over an existing directory.
"""

import os
import sys
import tempfile

import numpy as np
import pandas as pd

import rnncast

MONTHLY = {"id": "shop", "target": "units"}
DRIVERS = MONTHLY | {"known": ["price", "offer"], "past": "visits", "static": "region"}
SMALL = {"members": 2, "network": {"size": 4}, "training": {"steps": 50}}
STUDY = """title = "Stored"

[[data]]
name = "monthly"
path = "monthly.csv"
horizon = 4
ids = ["s0", "s1", "s2", "s3"]
read = { id = "shop", target = "units" }
recipe = { round = true }

[[model]]
name = "snaive"

[[model]]
name = "grouped"
base = "pooled"
group = "region"
regression = { lags = 6, ridge = "auto" }

[[model]]
name = "ridge"
base = "recipe.toml"

[[test]]
name = "pair"
models = ["snaive", "grouped"]
"""


def monthly(rng):
    """Ordinary series, and one for each safeguard."""
    step = np.arange(48)
    series = {
        f"s{n}": 50 * (n + 1) * np.exp(0.3 * np.sin(step * np.pi / 6 + n) + rng.normal(0, 0.05, 48))
        for n in range(4)
    }
    series |= {
        "wild": np.where(step == 40, 1e6, series["s0"]),
        "gap": np.where(abs(step - 30) < 3, np.nan, series["s1"]),
        "negative": series["s2"] - 160,
        "sparse": 3.0 * (rng.random(48) < 0.3),
        "constant": np.full(48, 7.0),
        "short": series["s3"][:5],
    }
    months = pd.date_range("2020-01", periods=48, freq="MS")
    return pd.concat(
        pd.DataFrame({"shop": name, "month": months[-len(y) :], "units": y, "region": "ns"[n % 2]})
        for n, (name, y) in enumerate(series.items())
    )


def weekly(rng):
    """The last four weeks have a plan but no sales."""
    parts, weeks = [], pd.date_range("2023-01-02", periods=74, freq="W-MON")
    for n in range(4):
        offer, price, visits = rng.random(74) < 0.2, rng.uniform(2, 3, 74), rng.normal(size=74)
        noise = 0.2 * np.roll(visits, 2) + rng.normal(0, 0.03, 74)
        units = 100 * (n + 1) * 1.5**offer / price * np.exp(noise)
        units[-4:] = visits[-4:] = np.nan
        columns = {"week": weeks, "units": units, "price": price, "visits": visits}
        named = {"offer": np.where(offer, "leaflet", "none"), "region": "ns"[n % 2]}
        parts.append(pd.DataFrame({"shop": f"s{n}"} | columns | named))
    return pd.concat(parts)


def main(directory):
    os.mkdir(directory)
    os.chdir(directory)
    rng = np.random.default_rng(0)
    for table in monthly, weekly:
        table(rng).round(2).to_csv(f"{table.__name__}.csv", index=False)
    models = {
        "auto": ("auto", MONTHLY),
        "auto-drivers": ("auto", DRIVERS | {"preset": "fast"}),
        "network": (rnncast.named_recipe("stacked-lstm-cocob", **SMALL), MONTHLY),
        "s2s": (rnncast.named_recipe("nstl-s2s-gru-adam", **SMALL), MONTHLY),
        "cflstm": (rnncast.named_recipe("cflstm", **SMALL), MONTHLY),
        "grouped": ("pooled", MONTHLY | {"group": "region", "round": True}),
    } | {name: (name, MONTHLY) for name in ("snaive", "smooth", "unpooled")}
    forecasts = {}
    for name, (model, options) in models.items():
        data = "weekly.csv" if "known" in options else "monthly.csv"
        rnncast.fit(data, 4, model=model, **options).save(f"{name}.rnncast")
        table = rnncast.load(f"{name}.rnncast").predict(data, level=[80, 97.3], mean=True).table
        forecasts[name] = table.filter(like="forecast")
    stacked = pd.concat(forecasts, names=["model", "row"])
    stacked.to_csv("forecasts.csv", float_format="%.7g")

    with open("recipe.toml", "w") as file:
        file.write(rnncast.named_recipe("pooled", regression={"lags": 8, "ridge": 0.01}).to_toml())
    tuning = rnncast.tune(
        "monthly.csv", 4, model=models["network"][0], trials=1, group="region", **MONTHLY
    )
    tuning.save("tuned.toml")
    with open("study.toml", "w") as file:
        file.write(STUDY)
    with tempfile.TemporaryDirectory() as output:
        rnncast.run_study("study.toml", output).accuracy.to_csv("accuracy.csv", index=False)


if __name__ == "__main__":
    main(sys.argv[1])
