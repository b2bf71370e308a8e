"""The disk cache of compiled programs, and its keys."""

import shutil
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import pytest

import rnncast
from rnncast.networks.training import cache
from rnncast.networks.training.device import jit_cached


class StubSpec(NamedTuple):
    is_built_in: bool


def make_doubling_function():
    """Return a new function on every call, so that only the disk cache can hold its program."""
    return jit_cached(static_argument_count=1)(lambda _, values: 2 * values)


@pytest.fixture
def count_cached_programs(tmp_path, monkeypatch):
    monkeypatch.setenv("RNNCAST_CACHE", str(tmp_path))
    return lambda: len(list(tmp_path.glob("programs/*")))


def test_cache_key_depends_on_cpu_features(count_cached_programs, monkeypatch):
    for _ in range(2):
        assert make_doubling_function()(StubSpec(True), np.ones(1)) == 2
    assert count_cached_programs() == 1
    monkeypatch.setattr(cache, "_describe_cpu", cache._describe_cpu.__wrapped__)
    monkeypatch.setattr(np, "show_config", lambda _: {"SIMD Extensions": {"found": ["OTHER"]}})
    assert make_doubling_function()(StubSpec(True), np.ones(1)) == 2
    assert count_cached_programs() == 2


def test_program_with_callback_runs_and_is_not_cached(count_cached_programs):
    callback_values = []

    @jit_cached(static_argument_count=1)
    def double_with_callback(_, values):
        jax.debug.callback(lambda total: callback_values.append(float(total)), values.sum())
        return 2 * values

    assert double_with_callback(StubSpec(False), np.ones(1)) == 2
    jax.effects_barrier()
    assert (callback_values, count_cached_programs()) == ([1], 0)


DEVICES_SCRIPT = """
import collections, jax, numpy
from rnncast.networks.training.device import jit_cached
spec = collections.namedtuple("StubSpec", "is_built_in")(True)
for _ in "compiled", "from the disk":
    double = jit_cached(static_argument_count=1)(lambda _, values: 2 * values)
    for device in jax.devices():
        with jax.default_device(device):
            result = double(spec, numpy.ones(1))
        print(result.device.id, int(result[0]))
"""


def test_program_runs_on_default_device(python, count_cached_programs):
    process = python(DEVICES_SCRIPT, XLA_FLAGS="--xla_force_host_platform_device_count=2")
    assert process.stdout.splitlines() == ["0 2", "1 2"] * 2, process.stderr
    assert count_cached_programs() == 2


def test_source_fingerprint_is_equal_for_zipped_install_and_depends_on_version(python, tmp_path):
    source = Path(rnncast.__file__).parent
    archive = shutil.make_archive(tmp_path / "zipped", "zip", source.parent, source.name)
    code = """
from rnncast.networks.training import cache
print(".zip" in cache.__file__, cache._compute_source_fingerprint())
cache.__version__ = "99"
print(cache._compute_source_fingerprint.__wrapped__())
"""
    is_zipped, fingerprint, next_version_fingerprint = python(
        code, PYTHONPATH=archive
    ).stdout.split()
    assert (is_zipped, fingerprint) == ("True", cache._compute_source_fingerprint())
    assert next_version_fingerprint != fingerprint
