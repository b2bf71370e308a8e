import signal
import weakref

import pandas as pd
import pytest

import rnncast


@pytest.fixture
def input_directory(shops, tmp_path):
    (input_directory := tmp_path / "series").mkdir()
    for name, rows in shops.groupby("shop"):
        rows.to_parquet(input_directory / f"{name}.parquet", index=False)
    return input_directory


@pytest.fixture
def model(shops):
    return rnncast.fit(shops, 6, model="pooled")


def test_sample_selects_evenly_spaced_shards(shops, input_directory):
    sampled = rnncast.fit(input_directory, 6, model="pooled", sample=2)
    expected = rnncast.fit(shops[shops["shop"].isin(["s0", "s5"])], 6, model="pooled")
    pd.testing.assert_frame_equal(sampled.predict(shops).table, expected.predict(shops).table)


def test_sharded_prediction_equals_in_memory_prediction(shops, tiny, input_directory, tmp_path):
    shops[:0].to_parquet(input_directory / "empty.parquet")
    (input_directory / "_temporary").mkdir()
    shops.to_parquet(input_directory / "_temporary" / "half.parquet")
    model = rnncast.fit(shops, 6, model=tiny)
    model.predict_folder(input_directory, tmp_path / "out", level=90)
    expected = model.predict(shops, level=90).table
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out"), expected)


@pytest.mark.parametrize("prefix", ["s", "00"])
def test_hive_partitions_become_columns(shops, model, tmp_path, prefix):
    shops["shop"] = shops["shop"].str.replace("s", prefix)
    shops.to_parquet(tmp_path / "series", partition_cols="shop")
    model.predict_folder(tmp_path / "series", tmp_path / "out")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out"), model.predict(shops).table)


KILLED_RUN_SCRIPT = """
import os, signal, rnncast
from rnncast.io import shards

def forecast_or_kill(forecast, shard, forecast_shard=shards._forecast_shard):
    if str(shard) == "s4.parquet":
        os.kill(os.getpid(), signal.SIGKILL)
    return forecast_shard(forecast, shard)

shards._forecast_shard = forecast_or_kill
rnncast.load("m.rnncast").predict_folder("series", "out", jobs=1)
"""


def test_killed_run_resumes_from_checkpoints(shops, model, input_directory, tmp_path, python):
    model.save(tmp_path / "m.rnncast")
    assert python(KILLED_RUN_SCRIPT).returncode == -signal.SIGKILL
    modification_times = {path: path.stat().st_mtime_ns for path in (tmp_path / "out").iterdir()}
    notes = model.predict_folder(input_directory, tmp_path / "out")
    assert "Kept 4 files" in notes[0].text
    assert modification_times == {path: path.stat().st_mtime_ns for path in modification_times}
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out"), model.predict(shops).table)


def test_changed_shard_or_model_invalidates_checkpoints(shops, model, input_directory, tmp_path):
    model.predict_folder(input_directory, tmp_path / "out")
    shops[:-1].query("shop == 's5'").to_parquet(input_directory / "s5.parquet", index=False)
    for current_model in (model, rnncast.fit(shops, 6, model="snaive")):
        current_model.predict_folder(input_directory, tmp_path / "out")
        expected = current_model.predict(shops[:-1]).table
        pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out"), expected)


def test_series_split_across_shards_is_rejected_without_output(
    shops, model, input_directory, tmp_path
):
    shops[:30].to_parquet(input_directory / "s0.parquet")
    shops[30:60].to_parquet(input_directory / "s0b.parquet")
    with pytest.raises(rnncast.InputError, match=r"spread over several files, such as s0\.parquet"):
        model.predict_folder(input_directory, tmp_path / "out")
    assert "s0" not in set(pd.read_parquet(tmp_path / "out")["shop"])


def test_results_are_freed_after_writing(model, input_directory, tmp_path, monkeypatch):
    references, live_counts, predict = [], [], rnncast.Model.predict

    def track_predict(*arguments, **options):
        live_counts.append(sum(reference() is not None for reference in references))
        references.append(weakref.ref(result := predict(*arguments, **options)))
        return result

    monkeypatch.setattr(rnncast.Model, "predict", track_predict)
    model.predict_folder(input_directory, tmp_path / "out", jobs=1)
    assert live_counts == [0] * 6


def test_external_files_are_not_overwritten(shops, model, input_directory, tmp_path):
    with pytest.raises(rnncast.InputError, match="inside the input directory"):
        model.predict_folder(input_directory, input_directory)
    (tmp_path / "out").mkdir()
    shops.to_parquet(tmp_path / "out" / "s0.parquet")
    with pytest.raises(rnncast.InputError, match="holds other data"):
        model.predict_folder(input_directory, tmp_path / "out")


def test_error_names_the_invalid_shard(shops, model, input_directory, tmp_path):
    shops[:60].assign(y=float("inf")).to_parquet(input_directory / "s0.parquet")
    with pytest.raises(rnncast.InputError, match=r"^s0\.parquet: "):
        model.predict_folder(input_directory, tmp_path / "out")
    (input_directory / "s3.parquet").write_text("no table")
    with pytest.raises(rnncast.InputError, match=r"s3\.parquet as Parquet"):
        model.predict_folder(input_directory, tmp_path / "out")


def test_corrupt_or_outdated_output_is_recomputed(
    shops, model, input_directory, tmp_path, monkeypatch
):
    model.predict_folder(input_directory, output_directory := tmp_path / "out")
    (output_directory / "s1.parquet").write_bytes(b"")
    content = (output_directory / "s2.parquet").read_bytes()
    (output_directory / "s2.parquet").write_bytes(content[:200] + bytes(100) + content[300:])
    assert "Kept 4 files" in model.predict_folder(input_directory, output_directory)[0].text
    pd.testing.assert_frame_equal(pd.read_parquet(output_directory), model.predict(shops).table)
    monkeypatch.setattr("rnncast.data.version.__version__", "99")
    assert not [
        note
        for note in model.predict_folder(input_directory, output_directory)
        if "Kept" in note.text
    ]


@pytest.mark.parametrize("options", [{"freq": "D"}, {"freq": "MS", "duplicates": "sum"}])
def test_gaps_and_partial_periods_use_the_span_of_all_shards(tmp_path, options):
    days = pd.date_range("2023-01-01", "2023-08-10")
    sale_days = {
        "daily": days,
        "stopped": days[:100],
        "weekly": days[:-20:7],
        "rare": days[[0, 31]],
    }
    log = pd.concat(
        pd.DataFrame({"item": item, "ds": ds, "y": ds.day}) for item, ds in sale_days.items()
    )
    log.to_parquet(tmp_path / "log", partition_cols="item", index=False)
    model = rnncast.fit(log, 3, model="snaive", gaps="zero", **options)
    model.predict_folder(tmp_path / "log", tmp_path / "out")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out"), model.predict(log).table)


def test_shard_without_future_covariates_is_skipped(shops, tmp_path):
    shops = shops.assign(price=1.0, y=shops.y.where(shops.month < "2022-10"))
    shops = shops[(shops.shop != "s0") | shops.y.notna()]
    shops.to_parquet(tmp_path / "series", partition_cols="shop", index=False)
    model = rnncast.fit(shops, 3, model="snaive", known="price")
    with pytest.warns(rnncast.ForecastWarning, match="Left out shop=s0"):
        model.predict_folder(tmp_path / "series", tmp_path / "out")
    assert pd.read_parquet(tmp_path / "out").shop.nunique() == 5
