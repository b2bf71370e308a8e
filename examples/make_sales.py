"""Write sales.csv: synthetic monthly sales of 4 products in 3 stores."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

rng = np.random.default_rng(7)
months = pd.date_range("2020-01-01", "2026-12-01", freq="MS")
# Item -> (peak month, seasonal amplitude on the log scale).
seasonality = {"coffee": (12, 0.15), "ice cream": (7, 0.6), "soup": (1, 0.4), "tea": (11, 0.25)}
tables = []
for store, (item, (peak_month, amplitude)) in product(
    ["east", "north", "west"], seasonality.items()
):
    season = amplitude * np.cos(2 * np.pi * (months.month - peak_month) / 12)
    level = np.cumsum(rng.normal(rng.uniform(-0.001, 0.006), 0.015, len(months)))
    sales = rng.uniform(200, 900) * np.exp(level + season + rng.normal(0, 0.05, len(months)))
    tables.append(
        pd.DataFrame({"store": store, "item": item, "month": months, "sales": sales.astype(int)})
    )
pd.concat(tables).to_csv(Path(__file__).with_name("sales.csv"), index=False)
