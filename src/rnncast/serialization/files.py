"""Model files: a versioned zip of JSON and safetensors. Loading executes no code from the file."""

import hashlib
import io
import json
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import ValidationError

from rnncast.base.predictor import Predictor
from rnncast.data.errors import InputError
from rnncast.models.forecaster import Forecaster
from rnncast.models.registry import PREDICTOR_CLASSES
from rnncast.runtime.files import PathLike, write_atomically
from rnncast.serialization.migrations import apply_migrations
from rnncast.serialization.migrations.calendar_covariates import (
    CovariateAdjustedCalendarEffects,
    ExactCalendarEffects,
)
from rnncast.serialization.migrations.cold_start_intervals import WholeHorizonColdStartWrapper
from rnncast.serialization.migrations.linear_effect_predictor import LinearEffects
from rnncast.serialization.migrations.outlier_threshold import ThresholdOutlierMasker

PathOrFile = PathLike | BinaryIO

FORMAT_VERSION = 4
JSON_ENTRY, ARRAYS_ENTRY = "model.json", "weights.safetensors"
MAX_ENTRY_BYTES = {JSON_ENTRY: 2**26, ARRAYS_ENTRY: 2**30}
# Exceptions that zipfile, json, safetensors and pydantic raise on a corrupt file.
CORRUPT_FILE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    safetensors.SafetensorError,
    OSError,
    AttributeError,
    EOFError,
    OverflowError,
    KeyError,
    TypeError,
    ValueError,
    RuntimeError,
)


def _compute_checksum(document: dict[str, Any], arrays: bytes) -> str:
    return hashlib.sha256(json.dumps(document).encode() + arrays).hexdigest()


def _serialize_forecaster(forecaster: Forecaster) -> tuple[dict[str, Any], bytes]:
    """Return the JSON document of `forecaster` and its arrays in safetensors format."""
    arrays: dict[str, np.ndarray] = {}
    fields = forecaster.model_dump(mode="json", context={"arrays": arrays})
    document = {"forecaster": fields, "read_config": fields.pop("read_config")}
    return document, safetensors.numpy.save(arrays)


def compute_model_digest(forecaster: Forecaster) -> str:
    """Return the SHA-256 checksum that a model file of `forecaster` would contain."""
    return _compute_checksum(*_serialize_forecaster(forecaster))


def save_model(forecaster: Forecaster, path_or_file: PathOrFile) -> None:
    """Write `forecaster` to a binary file object, or atomically to a path."""
    if isinstance(path_or_file, str | os.PathLike):
        if Path(path_or_file).suffix.lower() == ".onnx":
            raise InputError(
                f"Cannot save {path_or_file}: rnncast does not export ONNX. "
                "Use the suffix .rnncast."
            )
        with write_atomically(path_or_file) as temporary_path:
            temporary_path.write_bytes(_build_archive(forecaster, path_or_file))
    else:
        _require_binary_file(path_or_file, "write").write(
            _build_archive(forecaster, _get_display_name(path_or_file))
        )


def _build_archive(forecaster: Forecaster, path: PathLike) -> bytes:
    """Return the bytes of the model file. `path` is used only in error messages."""
    document, arrays = _serialize_forecaster(forecaster)
    document = {"rnncast": FORMAT_VERSION, "sha256": _compute_checksum(document, arrays)} | document
    entries = {JSON_ENTRY: json.dumps(document, indent=1).encode(), ARRAYS_ENTRY: arrays}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in entries.items():
            _check_size(path, name, len(content))
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _get_display_name(path_or_file: PathOrFile) -> PathLike:
    name = (
        path_or_file
        if isinstance(path_or_file, str | os.PathLike)
        else getattr(path_or_file, "name", None)
    )
    return name if isinstance(name, str | os.PathLike) else "the file object"


def _require_binary_file(file: BinaryIO, method_name: str) -> BinaryIO:
    if isinstance(file, io.TextIOBase) or not hasattr(file, method_name):
        raise InputError(
            f"To {method_name} a model, give a path or a file that is open in binary mode, such as "
            f"io.BytesIO, not {type(file).__name__}."
        )
    return file


def _get_seekable_source(path_or_file: PathOrFile) -> PathLike | io.BytesIO:
    if isinstance(path_or_file, str | os.PathLike):
        if not Path(path_or_file).is_file():
            raise InputError(f"There is no model file {path_or_file}.")
        return path_or_file
    # A zip's directory is at its end, so a stream is buffered to make it seekable.
    if not (content := _require_binary_file(path_or_file, "read").read()):
        raise InputError("Nothing is left to read in the model file. After `save`, seek to 0.")
    return io.BytesIO(content)


def load_model(path_or_file: PathOrFile) -> Forecaster:
    """Return the forecaster in a model file, migrated to `FORMAT_VERSION`.

    Raises `InputError` if the file is missing, corrupt, too large or of a newer format.
    """
    source, path = _get_seekable_source(path_or_file), _get_display_name(path_or_file)
    is_intact = False
    try:
        with zipfile.ZipFile(source) as archive:
            document: Any = json.loads(_read_entry(path, archive, JSON_ENTRY))
            if (version := document.pop("rnncast")) > FORMAT_VERSION:
                raise InputError(
                    f"{path} was written by a newer rnncast (format {version}; this one reads up "
                    f"to {FORMAT_VERSION}). Upgrade rnncast to open it."
                )
            arrays = _read_entry(path, archive, ARRAYS_ENTRY)
        # The fields have many mutual invariants. One checksum covers them all, and is verified
        # before any stored size is used.
        if version not in range(1, FORMAT_VERSION + 1):
            raise ValueError(f"format version is {version!r}, expected 1 to {FORMAT_VERSION}")
        if document.pop("sha256") != _compute_checksum(document, arrays):
            raise ValueError("sha256 does not match the checksum of the content")
        is_intact = True
        fields = document.pop("forecaster") | document
        classes: list[type[Predictor]] = [
            *PREDICTOR_CLASSES,
            LinearEffects,
            ExactCalendarEffects,
            ThresholdOutlierMasker,
            WholeHorizonColdStartWrapper,
            CovariateAdjustedCalendarEffects,
        ]
        kinds = {cls.model_fields["kind"].default: cls for cls in classes}
        arrays_by_key = safetensors.numpy.load(arrays)
        return Forecaster.model_validate(
            apply_migrations(fields, arrays_by_key, version),
            context={"arrays": arrays_by_key, "kinds": kinds},
        )
    except InputError:
        raise
    except CORRUPT_FILE_ERRORS as error:
        # Pydantic wraps an `InputError` from a validator, such as that for an unregistered cell.
        details = error.errors() if isinstance(error, ValidationError) else []
        for cause in (detail.get("ctx", {}).get("error") for detail in details):
            if isinstance(cause, InputError):
                raise InputError(f"{path}: {cause}") from None
        if is_intact and version < FORMAT_VERSION:
            raise InputError(
                f"{path} has a valid checksum, but could not be migrated from format {version} to "
                f"{FORMAT_VERSION} ({type(error).__name__}). This is probably a bug in rnncast: "
                "keep the file, and open it with the release that saved it."
            ) from error
        raise InputError(f"{path} is damaged, or is not an rnncast model file.") from error


def _read_entry(path: PathLike, archive: zipfile.ZipFile, name: str) -> bytes:
    entry = archive.getinfo(name)
    _check_size(path, name, entry.file_size)
    # zipfile does not bound the decompressed size for other compression methods.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} has unsupported compress_type {entry.compress_type}")
    with archive.open(entry) as file:
        return file.read(entry.file_size)


def _check_size(path: PathLike, name: str, byte_count: int) -> None:
    if byte_count > MAX_ENTRY_BYTES[name]:
        raise InputError(
            f"In {path}, {name} unpacks to more than {MAX_ENTRY_BYTES[name] >> 20:,} MiB, "
            "the limit for a model file."
        )
