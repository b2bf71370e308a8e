"""Series with a time zone follow the local clock."""

import numpy as np
import pandas as pd
import pytest

import rnncast


def build_table(end, zone, freq="h"):
    times = pd.date_range(end=pd.Timestamp(end, tz=zone), periods=24 * 50, freq=freq)
    expected = np.where(np.isin(times.hour, (8, 17)), 160.0, 20)
    noise = np.random.default_rng(0).lognormal(0, 0.02, len(times))
    return pd.DataFrame({"ds": times, "y": expected * noise}), expected


@pytest.mark.parametrize("model", ["snaive", "pooled", "pretrained"])
@pytest.mark.parametrize(
    ("end", "zone", "freq"),
    [
        ("2025-04-01 20:00", "Europe/Paris", "h"),
        ("2025-10-28 20:00", "Europe/Paris", "h"),
        ("2025-11-08 20:00", "America/Chicago", "h"),  # the change is in the history
        ("2025-04-07 12:00", "Australia/Adelaide", "30min"),
    ],
)
def test_daily_profile_follows_local_time(model, end, zone, freq):
    table, expected = build_table(end, zone, freq)
    forecast = rnncast.forecast(table[:-96], 96, model=model, level=None)
    assert forecast["ds"].tolist() == table["ds"][-96:].tolist()
    np.testing.assert_allclose(forecast["forecast"], expected[-96:], rtol=0.2)


def test_saved_model_aligns_known_covariates_across_a_dst_change(tmp_path):
    table, expected = build_table("2025-04-01 20:00", "Europe/Paris")
    offer = (np.random.default_rng(1).random(len(table)) < 0.15).astype(int)
    table = table.assign(offer=offer, y=(table["y"] * (1 + offer))[:-96])
    rnncast.fit(table, 96, model="pretrained", known="offer").save(tmp_path / "m.rnncast")
    result = rnncast.load(tmp_path / "m.rnncast").predict(table, explain=True).table
    np.testing.assert_allclose(result["forecast"], (expected * (1 + offer))[-96:], rtol=0.2)
