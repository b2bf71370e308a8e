"""Write offers.csv: synthetic weekly sales with price and leaflet covariates.

The last four weeks of each shop have future covariate values and no sales.
"""

from pathlib import Path

import numpy as np
import pandas as pd

rng = np.random.default_rng(3)
weeks = pd.date_range("2025-06-02", periods=84, freq="W-MON")
tables = []
for shop in ["harbour", "market", "park", "station"]:
    price = rng.choice([2.49, 2.49, 2.29, 1.99], len(weeks))
    leaflet = rng.random(len(weeks)) < 0.15
    units = rng.uniform(300, 900) * price**-1.5 * 1.6**leaflet * rng.lognormal(0, 0.06, len(weeks))
    table = {"shop": shop, "week": weeks, "price": price, "leaflet": leaflet.astype(int)}
    tables.append(pd.DataFrame(table | {"units": pd.array([*units[:-4].astype(int), *[None] * 4])}))
pd.concat(tables).to_csv(Path(__file__).with_name("offers.csv"), index=False)
