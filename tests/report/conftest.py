from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rnncast
from rnncast.api.forecasting import fit_and_predict

SALES = Path(__file__).parents[2] / "examples" / "sales.csv"


@pytest.fixture(scope="session")
def sales():
    return pd.read_csv(SALES, parse_dates=["month"])


@pytest.fixture(scope="session")
def forecast():
    """A function that returns the `Result` behind `rnncast.forecast`, with holdout forecasts."""

    def run_forecast(data, horizon, model="smooth", level=(80, 95), **options):
        return fit_and_predict(data, horizon, model, None, level, False, options)

    return run_forecast


@pytest.fixture(scope="session")
def holiday_model():
    """A model and its two daily series, which triple on 24 December and end on 20 December."""
    days, rng = pd.date_range("2021-06-01", "2024-12-20"), np.random.default_rng(0)
    multiplier = (1 + 0.3 * (days.day_of_week == 5)) * np.where(
        days.strftime("%m%d") == "1224", 3, 1
    )
    data = pd.concat(
        pd.DataFrame({"item": item, "day": days, "y": rng.poisson(scale * multiplier)})
        for item, scale in [("a", 200), ("b", 500)]
    )
    return rnncast.fit(data, 8, model="pretrained"), data


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    directory = tmp_path_factory.mktemp("study")
    (directory / "study.toml").write_text(
        """
        title = "<i>Baselines</i>"
        data = [
            {name = "<b>year</b>", path = "sales.csv", horizon = 12},
            {name = "quarter", path = "sales.csv", horizon = 3},
        ]
        model = [
            {name = "snaive"},
            {name = "<a href='x'>smooth</a>", base = "smooth"},
            {name = "pooled", only = ["quarter"], sample = 4},
        ]
        """
    )
    return rnncast.run_study(directory / "study.toml", directory / "out", data=SALES.parent)
