"""Output validation, atomic writes, checkpoints and the `run` script."""

import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import rnncast
from rnncast.runtime.files import check_output, write_atomically
from rnncast.runtime.resume import Checkpoint, run_with_checkpoints


def test_write_protected_output_is_rejected(shops, tmp_path):
    (path := tmp_path / "out.csv").write_text("mine")
    path.chmod(0o444)
    with pytest.raises(rnncast.InputError, match="write-protected"):
        rnncast.forecast(shops, 3, model="snaive", output=path)
    assert path.read_text() == "mine"


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_atomic_write_preserves_mode_on_temporary_and_final_file(tmp_path, mode):
    (path := tmp_path / "out.csv").touch()
    path.chmod(mode)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
        assert stat.S_IMODE(temporary_path.stat().st_mode) == mode
    assert (stat.S_IMODE(path.stat().st_mode), path.read_text()) == (mode, "new")


def test_output_equal_to_input_is_rejected_via_tilde_and_stdin(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (path := tmp_path / "data.csv").write_text("ds,y\n1,1\n2,2\n")
    with pytest.raises(rnncast.InputError, match="also an input"):
        check_output(path, "~/data.csv")
    command = [sys.executable, "-m", "rnncast", "forecast", "-", "--horizon", "1", "-o", path]
    with path.open() as file:
        process = subprocess.run(command, stdin=file, capture_output=True, text=True)
    assert "also an input" in process.stderr


def test_only_complete_checkpoints_of_current_version_are_reused(tmp_path, monkeypatch):
    work = {Checkpoint(tmp_path / name): name for name in "abcd"}
    assert [run_with_checkpoints(str.upper, work), run_with_checkpoints(str.upper, work)] == [0, 4]
    (tmp_path / "a").write_text("")
    (tmp_path / "b").write_text((tmp_path / "b").read_text()[:-2])
    (tmp_path / "c").write_text("{}")
    assert run_with_checkpoints(str.upper, work) == 1
    assert [checkpoint.read_result() for checkpoint in work] == list("ABCD")
    monkeypatch.setattr("rnncast.data.version.__version__", "99")
    assert run_with_checkpoints(str.upper, work) == 0


def test_study_does_not_overwrite_input_and_reruns_corrupt_checkpoints(shops, tmp_path):
    shops.to_csv(data := tmp_path / "series.csv", index=False)
    (study := tmp_path / "study.toml").write_text(
        'data = [{name = "shops", path = "series.csv", horizon = 6}]\nmodel = [{name = "snaive"}]'
    )
    with pytest.raises(rnncast.InputError, match=r"series\.csv is also an input"):
        rnncast.run_study(study, tmp_path)
    assert set(tmp_path.iterdir()) == {data, study}
    expected = rnncast.run_study(study, tmp_path / "out")
    next((tmp_path / "out/runs").iterdir()).write_text("")
    assert rnncast.run_study(study, tmp_path / "out").series.equals(expected.series)


def test_run_script_reports_required_python_and_rebuilds_venv(tmp_path):
    for name in ("run", "pyproject.toml"):
        shutil.copy(Path(__file__).parents[1] / name, tmp_path)
    old, new = tmp_path / ".venv/bin/python", tmp_path / "new"
    old.parent.mkdir(parents=True)
    old.write_text('#!/bin/sh\n[ "$1" = --version ] && echo Python 3.9.2\n')
    new.write_text(f'#!/bin/sh\n[ "$2" = pip ] && exec "$4" -V\nexec {sys.executable} "$@"\n')
    processes = []
    for python in (old, new):
        python.chmod(0o755)
        environment = os.environ | {"PYTHON": str(python)}
        processes.append(
            subprocess.run(tmp_path / "run", env=environment, capture_output=True, text=True)
        )
    assert "needs Python 3.11 or later, but found: Python 3.9.2" in processes[0].stderr
    assert f"Python {sys.version.split()[0]}" in processes[1].stderr  # pip was given a new venv
