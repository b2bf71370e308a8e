import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet"]
# The dependencies and the build backend are those of the environment that runs the tests.
OFFLINE_FLAGS = ["--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir"]


def build_wheel(output_directory):
    subprocess.run(
        [*PIP, "wheel", *OFFLINE_FLAGS, "--wheel-dir", output_directory, ROOT], check=True
    )
    return next(output_directory.glob("*.whl"))


def get_git_url(output_directory):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.slow
@pytest.mark.parametrize("get_source", [build_wheel, get_git_url])
def test_installed_package_runs_outside_checkout(get_source, tmp_path, python):
    site = tmp_path / "site"
    subprocess.run(
        [*PIP, "install", *OFFLINE_FLAGS, "--target", site, get_source(tmp_path)], check=True
    )
    import_result = python("import rnncast; print(rnncast.__file__)", PYTHONPATH=str(site))
    assert Path(import_result.stdout.strip()).parent == site / "rnncast"
    assert (site / "rnncast" / "py.typed").exists()
    assert 0 < (site / "rnncast/networks/candidate/weights.safetensors").stat().st_size < 10e6

    shutil.copy(ROOT / "examples" / "sales.csv", tmp_path)
    (tmp_path / "tiny.toml").write_text('base = "stacked-lstm-cocob"\ntraining = {steps = 20}')
    command_line = "forecast sales.csv --horizon 6 --model tiny.toml -o out.csv --report out.html"
    environment = os.environ | {"PYTHONPATH": str(site)}
    subprocess.run(
        [site / "bin/rnncast", *command_line.split()], cwd=tmp_path, env=environment, check=True
    )
    assert pd.read_csv(tmp_path / "out.csv")["forecast"].count() == 72
    assert "ice cream" in (tmp_path / "out.html").read_text(encoding="utf-8")
