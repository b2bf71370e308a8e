"""Errors from `Model.save` and `load`."""

from pathlib import Path
from unittest import mock

import pytest

import rnncast

MODEL_PATH = Path(__file__).parent / "released" / "0.1.0" / "snaive.rnncast"


def test_an_exception_in_a_migration_is_kept_as_the_cause():
    cause = KeyError("missing_field")
    with (
        mock.patch("rnncast.serialization.files.apply_migrations", side_effect=cause),
        pytest.raises(rnncast.InputError, match="could not be migrated from format 1") as raised,
    ):
        rnncast.load(MODEL_PATH)
    assert raised.value.__cause__ is cause
    assert "damaged" not in str(raised.value)


def test_save_rejects_the_onnx_suffix(tmp_path):
    with pytest.raises(rnncast.InputError, match="does not export ONNX"):
        rnncast.load(MODEL_PATH).save(tmp_path / "model.onnx")
    assert not (tmp_path / "model.onnx").exists()
