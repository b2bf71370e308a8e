import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import rnncast

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    # Compiled programs are cached between test runs, but never in the user's cache directory.
    os.environ.setdefault("RNNCAST_CACHE", str(config.rootpath / ".pytest_cache" / "rnncast"))
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Otherwise every subprocess would byte-compile the package again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture
def isolated_cache(tmp_path_factory, monkeypatch):
    """A cache directory without tuning checkpoints, which links to the compiled programs."""
    programs = Path(os.environ["RNNCAST_CACHE"], "programs")
    programs.mkdir(parents=True, exist_ok=True)
    cache_directory = tmp_path_factory.mktemp("cache")
    (cache_directory / "programs").symlink_to(programs)
    monkeypatch.setenv("RNNCAST_CACHE", str(cache_directory))
    return cache_directory


@pytest.fixture
def shops():
    """Six monthly series of five years, in two regions."""
    rng, steps = np.random.default_rng(0), np.arange(60)
    parts = []
    for shop in range(6):
        shape = 0.3 * np.sin(2 * np.pi * steps / 12 + shop) + 0.003 * steps
        parts.append(
            {
                "shop": f"s{shop}",
                "month": pd.date_range("2018-01-01", periods=60, freq="MS"),
                "y": 50 * (shop + 1) * np.exp(shape + rng.normal(0, 0.04, 60)),
            }
        )
    return pd.concat(map(pd.DataFrame, parts), ignore_index=True)


@pytest.fixture
def regions(shops):
    return shops.assign(region=np.where(shops["shop"] < "s3", "north", "south"))


@pytest.fixture(scope="session")
def tiny():
    """A recipe that trains in 20 steps. With `shops` and a horizon of 6, it compiles only once."""
    return rnncast.named_recipe("stacked-lstm-cocob", members=2, training={"steps": 20})


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(
        "rnncast.models.fitting.fit_forecaster",
        lambda *_, **__: pytest.fail("fit_forecaster was called"),
    )


@pytest.fixture
def python(tmp_path):
    """A function that runs `code` in a new interpreter, in `tmp_path`."""

    def run_python(code, *arguments, **environment):
        command = [sys.executable, "-c", code, *map(str, arguments)]
        variables = os.environ | environment
        return subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)

    return run_python
