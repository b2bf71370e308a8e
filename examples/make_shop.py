"""Write shop.csv and shop-november.csv: synthetic daily sales of a shop.

shop.csv has sales to the end of October 2026, and the offers planned to the end of January. Wine
ran out in the last days of October, and cider is to be launched in November.
shop-november.csv has the same columns, with November's actual sales.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from dateutil.easter import easter

rng = np.random.default_rng(5)
days = pd.date_range("2024-03-01", "2027-01-31")
dates = days.strftime("%m-%d")
before_easter = days.isin([pd.Timestamp(easter(year)) - pd.Timedelta(days=1) for year in days.year])
is_holiday_peak = np.isin(dates, ["12-23", "12-24", "12-31"]) | before_easter
is_closed = np.isin(dates, ["12-25", "01-01"])
weekday_factors = np.array([0.8, 0.85, 0.9, 1, 1.25, 1.5, 0.7])[days.dayofweek]
summer = np.cos(2 * np.pi * (days.dayofyear - 200) / 365)

# (aisle, item) -> (baseline daily units, log summer amplitude, offer factor, holiday factor).
items = {
    ("bakery", "bread"): (120, 0, 1, 1.7),
    ("bakery", "cake"): (30, -0.1, 1.8, 2.5),
    ("drinks", "cola"): (60, 0.3, 2.2, 1.6),
    ("drinks", "wine"): (25, -0.1, 1.7, 3),
    ("home", "kettle"): (0.3, 0, 1, 1),
    ("home", "pan"): (0.5, 0, 1, 1),
    ("drinks", "cider"): (18, -0.1, 1.7, 3),
}
tables = []
for (aisle, item), (baseline, summer_amplitude, offer_factor, holiday_factor) in items.items():
    weeks = (np.arange(len(days)) + days[0].dayofweek) // 7
    offer = (rng.random(weeks.max() + 1) < 0.14)[weeks] & (offer_factor > 1)
    level = baseline * np.exp(
        summer_amplitude * summer + np.cumsum(rng.normal(0, 0.004, len(days)))
    )
    is_stockout = (item == "wine") & (days >= "2026-10-24") & (days <= "2026-10-31")
    expected = np.where(
        is_closed | is_stockout,
        0,
        level * weekday_factors * offer_factor**offer * holiday_factor**is_holiday_peak,
    )
    table = {"aisle": aisle, "item": item, "like": "wine" if item == "cider" else "", "date": days}
    table |= {"offer": offer.astype(int), "stock": np.where(is_stockout, "out", "")}
    table = pd.DataFrame(table | {"units": pd.array(rng.poisson(expected))})
    tables.append(table[days >= "2026-11-09"] if item == "cider" else table)

shop, output_directory = pd.concat(tables), Path(__file__).parent
is_future = shop["date"] >= "2026-11-01"
shop.assign(units=shop["units"].mask(is_future)).to_csv(output_directory / "shop.csv", index=False)
shop[is_future & (shop["date"] < "2026-12-01")].to_csv(
    output_directory / "shop-november.csv", index=False
)
