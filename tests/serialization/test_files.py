import errno
import json
import struct
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import rnncast
from rnncast.serialization import files

shared_fixture_settings = settings(
    max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


@pytest.fixture
def model_path(shops, tiny, tmp_path):
    path = tmp_path / "model.rnncast"
    rnncast.fit(shops, 6, model=tiny).save(path)
    return path


def read_entries(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_archive(path, entries):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return path


def test_file_contains_json_and_arrays_but_no_training_data(model_path, shops):
    entries = read_entries(model_path)
    assert list(entries) == ["model.json", "weights.safetensors"]
    assert json.loads(entries["model.json"])["rnncast"] == 4
    data_patterns = [b'"s0"', b"2019-"]
    for value in shops["y"]:
        data_patterns += [
            struct.pack("d", value),
            struct.pack("f", value),
            str(value)[:10].encode(),
        ]
    content = b"".join(entries.values())
    assert not [pattern for pattern in data_patterns if pattern in content]


def test_benchmark_comparison_keeps_its_public_json_keys(model_path):
    document = json.loads(read_entries(model_path)["model.json"])
    saved_comparison = document["forecaster"]["holdout_metrics"]["verdict"]
    assert list(saved_comparison) == ["measure", "error", "rival", "rival_error", "lag"]
    assert rnncast.load(model_path).figures()["held_out"]["verdict"] == saved_comparison


def test_load_and_save_round_trip_is_byte_identical(model_path):
    rnncast.load(model_path).save(resaved_path := model_path.with_name("resaved.rnncast"))
    assert resaved_path.read_bytes() == model_path.read_bytes()


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"notes.txt": "hello"}, "not an rnncast model"),
        ({"model.json": "[1]"}, "not an rnncast model"),
        ({"model.json": '{"layers": 3}'}, "not an rnncast model"),
        ({"model.json": "[" * 100_000}, "not an rnncast model"),
        ({"model.json": '{"rnncast": 5}'}, r"newer rnncast \(format 5"),
        ({"model.json": " " * 200_001}, "the limit for a model file"),
    ],
    ids=["other zip", "list", "other json", "deep", "newer", "oversized"],
)
def test_invalid_archives_are_rejected(tmp_path, monkeypatch, entries, message):
    monkeypatch.setitem(files.MAX_ENTRY_BYTES, "model.json", 200_000)
    with pytest.raises(rnncast.InputError, match=message):
        rnncast.load(write_archive(tmp_path / "other.rnncast", entries))


def test_missing_file_and_csv_file_are_rejected(tmp_path):
    with pytest.raises(rnncast.InputError, match="no model file"):
        rnncast.load(tmp_path / "table.csv")
    (tmp_path / "table.csv").write_text("a,b\n1,2\n")
    with pytest.raises(rnncast.InputError, match="not an rnncast model"):
        rnncast.load(tmp_path / "table.csv")


@shared_fixture_settings
@given(data=st.data())
def test_corrupt_bytes_are_rejected_or_leave_the_model_unchanged(model_path, data):
    content = bytearray(model_path.read_bytes())
    # Zip headers are at the start and the end of the file.
    offset = data.draw(st.integers(-200, 80) | st.integers(0, len(content) - 1)) % len(content)
    content[offset : offset + data.draw(st.sampled_from([1, 1, 4, 10**6]))] = data.draw(
        st.binary(min_size=1, max_size=1) | st.binary(max_size=4)
    )
    (corrupt_path := model_path.with_name("damaged.rnncast")).write_bytes(content)
    try:
        model = rnncast.load(corrupt_path)
    except rnncast.InputError:
        return
    assert files.compute_model_digest(model.forecaster) == files.compute_model_digest(
        files.load_model(model_path)
    )


def iter_json_fields(node):
    """Yield (container, key) for all values nested in `node`."""
    children = node.items() if isinstance(node, dict) else enumerate(node)
    for key, child in children:
        yield node, key
        if isinstance(child, dict | list):
            yield from iter_json_fields(child)


@shared_fixture_settings
@given(data=st.data(), value=st.sampled_from([-1, 7, 10**12, 1e308, np.nan, "x", [0], {"a": 1}]))
def test_any_modified_field_is_rejected(model_path, data, value):
    entries = read_entries(model_path)
    document = json.loads(entries["model.json"])
    fields = [(node, key) for node, key in iter_json_fields(document) if node[key] != value]
    node, key = fields[data.draw(st.integers(0, len(fields) - 1))]
    node[key] = value
    modified_path = write_archive(
        model_path.with_name("changed.rnncast"), entries | {"model.json": json.dumps(document)}
    )
    with pytest.raises(rnncast.InputError):
        rnncast.load(modified_path)


def test_error_names_an_unregistered_cell(model_path, monkeypatch):
    from rnncast.networks.layers.build import CELLS

    monkeypatch.delitem(CELLS, "lstm")
    with pytest.raises(rnncast.InputError, match="no cell 'lstm'"):
        rnncast.load(model_path)


@pytest.mark.parametrize(
    ("cause", "expected_error"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt),
        (OSError(errno.ENOSPC, "No space left on device"), rnncast.InputError),
    ],
)
def test_failed_save_leaves_the_existing_file_intact(
    model_path, shops, monkeypatch, cause, expected_error
):
    expected, original_writestr = (
        rnncast.load(model_path).predict(shops).table,
        zipfile.ZipFile.writestr,
    )

    def write_entry_then_raise(*arguments):
        original_writestr(*arguments)
        raise cause

    monkeypatch.setattr(zipfile.ZipFile, "writestr", write_entry_then_raise)
    with pytest.raises(expected_error):
        rnncast.fit(shops, 6, model="snaive").save(model_path)
    assert list(model_path.parent.iterdir()) == [model_path]
    pd.testing.assert_frame_equal(rnncast.load(model_path).predict(shops).table, expected)
