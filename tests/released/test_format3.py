"""Models saved by 0.3.0 reproduce all output columns. `make_format3.py` writes the fixtures."""

import io
from pathlib import Path

import pandas as pd
import pytest

import rnncast

FIXTURE_DIRECTORY = Path(__file__).with_name("0.3.0")


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("auto", "monthly"),
        ("covariates", "daily"),
        ("holidays", "daily"),
        ("network", "monthly"),
        ("pretrained", "hourly"),
        ("young", "launches"),
    ],
)
def test_format_3_file_reproduces_all_columns_and_round_trips(name, data, tmp_path):
    expected = pd.read_csv(FIXTURE_DIRECTORY / f"{name}.{data}.csv")
    loaded = rnncast.load(FIXTURE_DIRECTORY / f"{name}.rnncast")
    loaded.save(tmp_path / "resaved.rnncast")
    for model in loaded, rnncast.load(tmp_path / "resaved.rnncast"):
        table = model.predict(
            FIXTURE_DIRECTORY / f"{data}.parquet",
            level=[80, 97.3],
            quantile=50,
            mean=True,
            explain=True,
        ).table
        actual = pd.read_csv(io.StringIO(table.to_csv(index=False)))
        pd.testing.assert_frame_equal(actual, expected, check_dtype=False, rtol=1e-4, atol=1e-3)
