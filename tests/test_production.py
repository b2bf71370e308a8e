"""Use in a service: model provenance, file objects, logging and thread safety."""

import io
import logging
import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rnncast


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2020-01-31", periods=30, freq="ME"),
        pd.date_range("2024-03-30", periods=30, freq="h", tz="Europe/Paris"),
        pd.Index(range(5, 35)),
    ],
)
def test_model_file_records_version_and_training_range(times, tmp_path):
    values = np.r_[np.nan, np.arange(27.0), np.nan, np.nan]
    rnncast.fit(pd.DataFrame({"ds": times, "y": values}), 2, model="snaive").save(tmp_path / "m")
    model = rnncast.load(tmp_path / "m")
    assert (model.version, model.fitted_on) == (rnncast.__version__, (times[1], times[-3]))
    assert f"rnncast {rnncast.__version__} on 1 series" in model.summary()[-1]


def test_release_0_2_model_has_no_provenance():
    model = rnncast.load(Path(__file__).parent / "released/0.2.0/shipped/snaive.rnncast")
    assert (model.version, model.fitted_on) == (None, None)


def test_save_and_load_accept_unseekable_file_objects(shops, tmp_path):
    model = rnncast.fit(shops, 3, model="snaive")
    model.save(tmp_path / "m")
    model.save(file := io.BytesIO())
    assert file.getvalue() == (tmp_path / "m").read_bytes()
    with pytest.raises(rnncast.InputError, match="seek to 0"):
        rnncast.load(file)
    read_descriptor, write_descriptor = os.pipe()
    with open(write_descriptor, "wb") as pipe:
        model.save(pipe)
    with open(read_descriptor, "rb") as pipe:
        assert rnncast.load(pipe).predict(shops).table.equals(model.predict(shops).table)


@pytest.mark.parametrize(
    ("source", "message"),
    [(io.StringIO("x"), "binary mode"), (b"PK", "not bytes"), (io.BytesIO(b"PK"), "damaged")],
)
def test_load_rejects_invalid_sources(source, message):
    with pytest.raises(rnncast.InputError, match=message):
        rnncast.load(source)


def test_notes_are_logged_once_when_warnings_are_errors(shops, caplog):
    table = shops.assign(y=shops["y"].mask(shops["shop"] == "s1"))
    with (
        caplog.at_level(logging.INFO, "rnncast"),
        warnings.catch_warnings(action="error", category=rnncast.ForecastWarning),
        pytest.raises(rnncast.ForecastWarning),
    ):
        rnncast.forecast(table, 3, model="snaive")
    assert len(set(caplog.messages)) == len(caplog.messages)
    assert any(
        record.levelname == "INFO" and "monthly" in record.message for record in caplog.records
    )
    assert [record.series for record in caplog.records if record.levelname == "WARNING"] == [
        ("s1",)
    ]


def test_concurrent_predict_matches_sequential_predict():
    rng, days = np.random.default_rng(0), pd.date_range(end="2024-12-20", periods=400)
    offer = rng.random((4, 400)) < 0.2
    table = pd.DataFrame({"id": np.repeat(list("abcd"), 400), "ds": np.tile(days, 4)})
    table = table.assign(offer=offer.ravel() * 1, y=rng.poisson(50 + 50 * offer).ravel() * 1.0)
    table.loc[table["ds"] > days[-8], "y"] = np.nan
    model = rnncast.fit(table, 7, model="pretrained", known="offer", holidays="GB")

    def predict_subset(index):
        rows = table[(table["id"] != "abcd"[index % 4]) & (table["ds"] >= days[index])]
        result = model.predict(rows.astype({"ds": str}), total="all", paths=2, seed=index)
        return result.table, result.notes

    with ThreadPoolExecutor(6) as pool:
        concurrent_results = list(pool.map(predict_subset, range(6)))
    for (actual, notes), (expected, expected_notes) in zip(
        concurrent_results, map(predict_subset, range(6))
    ):
        pd.testing.assert_frame_equal(actual, expected)
        assert notes == expected_notes
