import io
import json
import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import rnncast
from rnncast.cli.commands import rnncast as command

MAIN = "from rnncast.cli import main; main()"
FORECAST = "forecast shops.csv --horizon 6 --model pooled"


@pytest.fixture(autouse=True)
def working_directory(shops, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shops.to_csv("shops.csv", index=False)
    Path("tiny.toml").write_text(tiny.to_toml())


def list_new_files():
    return set(os.listdir()) - {"shops.csv", "tiny.toml"}


def run_command(command_line, **options):
    result = CliRunner().invoke(command, command_line, catch_exceptions=False, **options)
    assert result.exit_code == 0, result.output
    return result


def start_command(command_line, code=MAIN, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", code, *command_line.split()], **pipes | options)


def test_table_goes_to_stdout_and_summary_to_stderr(shops):
    result = run_command(f"{FORECAST} --level 90 --mean")
    expected = rnncast.forecast(shops, 6, model="pooled", level=90, mean=True)
    table = pd.read_csv(io.StringIO(result.stdout))
    assert (list(table), table["month"][0]) == (list(expected), "2023-01-01")
    np.testing.assert_allclose(table.iloc[:, 2:], expected.iloc[:, 2:])
    assert "Forecast 6 series 6 steps ahead." in result.stderr
    assert not list_new_files()


def test_fit_then_predict_from_stdin_equals_forecast():
    run_command("fit shops.csv --horizon 6 --model tiny.toml -o m.rnncast")
    predicted = run_command("predict m.rnncast -", input=Path("shops.csv").read_bytes())
    assert (
        predicted.stdout == run_command("forecast shops.csv --horizon 6 --model tiny.toml").stdout
    )


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.xlsx"])
def test_quiet_prints_nothing_and_extension_selects_format(name):
    assert run_command(f"{FORECAST} --quiet -o {name}").output == ""
    assert list_new_files() == {name}
    assert rnncast.inspect(name, target="forecast").facts["span"] == "2023-01-01 to 2023-06-01"


def test_backtest_prints_scores_and_writes_forecasts():
    result = run_command(
        "backtest shops.csv --horizon 6 --folds 2 --model pooled -o f.csv --report r.html"
    )
    assert list(pd.read_csv(io.StringIO(result.stdout))["model"]) == ["pooled", "snaive"]
    assert "pooled has the best mean rank" in result.stderr
    assert (len(pd.read_csv("f.csv")), list_new_files()) == (72, {"f.csv", "r.html"})


def test_tune_writes_recipe_accepted_by_model_option(isolated_cache):
    run_command("tune shops.csv --horizon 6 --model tiny.toml --trials 1 -o best.toml")
    assert "-tuned: " in run_command("forecast shops.csv --horizon 6 --model best.toml").stderr


def test_parquet_directory_and_study_commands(shops):
    shops.to_parquet("series", partition_cols="shop")
    run_command("fit series --horizon 6 --model pooled --sample 2 -o m.rnncast")
    run_command("predict m.rnncast series -o out")
    assert len(pd.read_parquet("out")) == 36
    Path("s.toml").write_text('data=[{name="a",path="series",horizon=6}]\nmodel=[{name="snaive"}]')
    assert (
        json.loads(run_command("study s.toml -o study --json").stdout)["accuracy"][0]["series"] == 6
    )


@pytest.mark.parametrize(
    ("command_line", "stream", "key"),
    [
        (FORECAST, "stderr", "held_out"),
        (f"{FORECAST} -o out.csv", "stdout", "series"),
        ("fit shops.csv --horizon 6 --model smooth -o m.rnncast", "stdout", "horizon"),
        ("backtest shops.csv --horizon 6 --model smooth", "stdout", "scores"),
        ("inspect shops.csv", "stdout", "frequency"),
    ],
)
def test_json_output_has_summary_notes_and_figures(command_line, stream, key):
    assert {"summary", "notes", key} <= set(
        json.loads(getattr(run_command(f"{command_line} --json"), stream))
    )


@pytest.mark.parametrize("name", command.commands)
def test_help_example_parses(name):
    example = run_command(f"{name} --help").stdout.partition("Example:\n")[2].splitlines()[0]
    _, command_name, *arguments = example.partition(">")[0].split()
    assert command.commands[command_name].make_context(command_name, arguments).info_name == name


def test_bash_completion_completes_options(python):
    assert "_RNNCAST_COMPLETE=bash_complete" in run_command("completion bash").stdout
    environment = {"COMP_WORDS": "rnncast forecast --hor", "COMP_CWORD": "2"}
    code = f"import sys; sys.argv[0] = 'rnncast'; {MAIN}"
    assert (
        python(code, _RNNCAST_COMPLETE="bash_complete", **environment).stdout == "plain,--horizon\n"
    )


@pytest.mark.parametrize(
    ("command_line", "blocked_module"), [("--help", "numpy"), ("inspect shops.csv", "jax")]
)
def test_light_commands_skip_heavy_imports(python, command_line, blocked_module):
    result = python(
        f"import sys; sys.modules[{blocked_module!r}] = None; {MAIN}", *command_line.split()
    )
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    "command_line",
    [
        f"{FORECAST} -o shops.csv",
        f"{FORECAST} --report ./shops.csv",
        "fit shops.csv --horizon 6 -o shops.csv",
        "predict tiny.toml shops.csv --report tiny.toml",
        "backtest shops.csv --horizon 6 -o shops.csv",
        "tune shops.csv --horizon 6 --model tiny.toml -o tiny.toml",
    ],
)
def test_output_path_equal_to_input_is_rejected(command_line, no_training):
    with pytest.raises(rnncast.InputError, match="also an input"):
        run_command(command_line)


def test_special_file_is_never_overwritten(no_training):
    os.mkfifo("m.rnncast")
    with pytest.raises(rnncast.InputError, match="not an ordinary file"):
        run_command("fit shops.csv --horizon 6 -o m.rnncast")


@pytest.mark.parametrize(
    ("command_line", "cause"),
    [("inspect absent.csv", "absent.csv"), ("forecast shops.csv", "--horizon")],
)
def test_invalid_input_prints_one_line_and_exits_2(python, command_line, cause):
    result = python(MAIN, *command_line.split())
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert result.stderr.startswith("Error: ")
    assert cause in result.stderr


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_full_disk_on_stdout_exits_1():
    with open("/dev/full", "wb") as full:
        process = start_command(FORECAST, stdout=full)
        assert process.communicate()[1] == b"Error: [Errno 28] No space left on device.\n"
    assert process.returncode == 1


def test_closed_pipe_prints_nothing():
    with start_command(FORECAST) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_terminal_shows_progress_bar_and_sigint_stops_training(tiny):
    Path("tiny.toml").write_text(tiny.replace_fields(training={"steps": 10**7}).to_toml())
    terminal, stderr_descriptor = pty.openpty()
    command_line = "fit shops.csv --horizon 6 --model tiny.toml -o m.rnncast"
    with start_command(
        command_line, stderr=stderr_descriptor, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(stderr_descriptor)
        output = b""
        while b"0:00:01" not in output:
            output += os.read(terminal, 4096)
        process.send_signal(signal.SIGINT)
        with suppress(OSError):
            while chunk := os.read(terminal, 4096):
                output += chunk
    os.close(terminal)
    assert b"Fitting" in output
    assert output.endswith(b"\x1b[?25h\r\nInterrupted.\r\n")
    assert (process.returncode, list_new_files()) == (130, set())


def test_sigint_during_write_preserves_existing_file(python):
    Path("out.csv").write_text("earlier")
    interrupt_patch = (
        "import signal, rnncast.io.write as w; w._to_csv_array = lambda _: signal.raise_signal(2)"
    )
    result = python(f"{interrupt_patch}; {MAIN}", *FORECAST.split(), "-o", "out.csv")
    assert (result.returncode, result.stderr) == (130, "Interrupted.\n")
    assert (Path("out.csv").read_text(), list_new_files()) == ("earlier", {"out.csv"})


def test_concurrent_runs_tolerate_corrupt_or_unwritable_cache(tmp_path_factory):
    run_command("fit shops.csv --horizon 6 --model tiny.toml -o m.rnncast")
    expected = run_command("predict m.rnncast shops.csv").stdout
    corrupt_cache = tmp_path_factory.mktemp("cache")
    (corrupt_cache / "programs").mkdir()
    for program in Path(os.environ["RNNCAST_CACHE"], "programs").iterdir():
        (corrupt_cache / "programs" / program.name).write_bytes(program.read_bytes()[:99])

    command_line = "predict m.rnncast shops.csv -o out.csv --quiet"
    caches = str(corrupt_cache), "shops.csv/cache"
    processes = [
        start_command(command_line, env=os.environ | {"RNNCAST_CACHE": cache}) for cache in caches
    ]
    assert [(*process.communicate(), process.returncode) for process in processes] == [
        (b"", b"", 0)
    ] * 2
    assert (Path("out.csv").read_text(), list_new_files()) == (expected, {"m.rnncast", "out.csv"})


def test_aggregates_are_forecast_predicted_and_scored(shops):
    shops[shops["month"] < "2022-07"].to_csv("past.csv", index=False)
    flags = "--total all --per QS --point mean --quantile 90 --paths 2 --cap 300 --explain --seed 3"
    run_command(f"forecast past.csv --horizon 6 --model pooled {flags} -o once.csv")
    run_command("fit past.csv --horizon 6 --model pooled --seed 3 -o m.rnncast")
    assert run_command(f"predict m.rnncast past.csv {flags}").stdout == Path("once.csv").read_text()
    scored = run_command("score once.csv shops.csv --per QS -o scored.csv --report score.html")
    assert pd.read_csv(io.StringIO(scored.stdout))["series"].tolist() == [6, 1]
    assert pd.read_csv("scored.csv")["actual"].iloc[-1] == pytest.approx(
        shops.loc[shops["month"] >= "2022-10", "y"].sum()
    )
    assert (
        "total" in run_command("backtest shops.csv --horizon 6 --model smooth --total all").stdout
    )


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("forecast --service-level 95", "--quantile"),
        ("forecast --service_level=95", "--quantile"),
        ("forecast --exog price", "--known"),
        ("backtest --covariate price", "--known"),
        ("predict --exog plan.csv", "--future"),
        ("fit --time_limit 5", "--time-limit"),
        ("backtest --norefit", "--no-refit"),
        ("study --exog price", None),
    ],
)
def test_unknown_flag_suggests_nearest_option(python, command_line, expected):
    result = python(MAIN, *command_line.split())
    assert result.returncode == 2
    suggestions = re.findall(r"Did you mean '?(--[\w-]+)'?\?", result.stderr)
    assert suggestions == ([expected] if expected else [])


def test_help_uses_standard_terms():
    help_text = " ".join(run_command("forecast --help").stdout.lower().split())
    terms = ["covariate", "exogenous", "prediction interval", "cold start", "reconciled"]
    assert [term for term in terms if term not in help_text] == []
