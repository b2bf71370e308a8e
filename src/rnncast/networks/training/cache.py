"""A disk cache of compiled programs, since compilation takes longer than training.

JAX's persistent cache is a process-wide setting, which would also capture the host's programs.
"""

import contextlib
import os
import pickle
import platform
import re
import zlib
from collections.abc import Callable, Iterator
from functools import cache
from importlib import metadata, resources
from importlib.resources.abc import Traversable
from operator import attrgetter
from pathlib import Path
from typing import Any

import equinox
import jax
import numpy as np
from jax.experimental.serialize_executable import deserialize_and_load, serialize

from rnncast.data.errors import InputError
from rnncast.data.fingerprint import compute_fingerprint
from rnncast.data.forecast import QUANTILE_GRID
from rnncast.data.version import __version__
from rnncast.runtime.files import get_cache_directory, write_atomically

MAX_CACHE_BYTES = 256 * 2**20  # a few thousand programs
# What serializing raises for a program that calls back into Python, or closes over an array.
SERIALIZATION_ERRORS = AttributeError, pickle.PicklingError, NotImplementedError, ValueError


def load_or_compile(
    lower: Callable[[], Any], key: object, device: Any, options: dict[str, Any]
) -> Any:
    """Return the executable cached under `key` for `device`, or compile `lower()` and cache it."""
    if jax.config.values["jax_compilation_cache_dir"]:  # the host has enabled JAX's cache
        return lower().compile(options)
    machine = _describe_cpu(), device.device_kind, device.id
    compiler = device.client.platform, device.client.platform_version
    flags = options, os.environ.get("XLA_FLAGS"), sorted(jax.config.values.items())
    name = compute_fingerprint(key, _compute_source_fingerprint(), machine, compiler, flags)
    path = Path(get_cache_directory(), "programs", name)
    # A cache that is absent, damaged, full or read-only only costs time.
    with contextlib.suppress(OSError, zlib.error, jax.errors.JaxRuntimeError):
        content = zlib.decompress(path.read_bytes())  # also verifies the checksum
        with contextlib.suppress(OSError):
            os.utime(path)
        code, inputs, outputs = pickle.loads(content)
        return deserialize_and_load(code, inputs, outputs, device.client, [device])
    program = lower().compile(options)
    with contextlib.suppress(
        OSError, InputError, jax.errors.JaxRuntimeError, *SERIALIZATION_ERRORS
    ):
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(zlib.compress(pickle.dumps(serialize(program)), 1))
        _evict_least_recently_used(path.parent)
    return program


@cache
def _describe_cpu() -> str:
    """Identify the instruction set, since XLA compiles for every extension that the CPU has."""
    features = [platform.machine(), np.show_config("dicts").get("SIMD Extensions")]
    # NumPy reports only the extensions that it uses itself.
    if (cpuinfo := Path("/proc/cpuinfo")).exists():
        features += sorted({*re.findall(r"(?m)^(?:flags|Features)\s*:.*", cpuinfo.read_text())})
    else:
        features.append(platform.processor())
    return compute_fingerprint(features)


@cache
def _compute_source_fingerprint() -> str:
    """Return a hash of the source and library versions from which built-in programs are traced."""
    versions = [__version__, *(module.__version__ for module in (jax, jax.lib, equinox))]
    versions.append(metadata.version("optax"))  # avoids its slow import
    return compute_fingerprint(
        list(_iter_source_files(resources.files("rnncast.networks"))), QUANTILE_GRID, versions
    )


def _iter_source_files(directory: Traversable) -> Iterator[bytes]:
    """Yield the contents of the Python files under `directory`, which may be in a zip archive."""
    for entry in sorted(directory.iterdir(), key=attrgetter("name")):
        if entry.is_dir():
            yield from _iter_source_files(entry)
        elif entry.name.endswith(".py"):
            yield entry.read_bytes()


def _evict_least_recently_used(directory: Path) -> None:
    """Delete the least recently used files until `directory` is within MAX_CACHE_BYTES."""
    files, total_bytes = [(path.stat(), path) for path in directory.iterdir()], 0
    for status, path in sorted(files, key=lambda pair: -pair[0].st_mtime):
        total_bytes += status.st_size
        if total_bytes > MAX_CACHE_BYTES:
            path.unlink(missing_ok=True)
