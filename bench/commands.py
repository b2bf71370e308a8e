"""Wall time and peak memory of the commands and the equivalent Python calls, on synthetic data.

    python bench/commands.py SERIES [COMMAND...] [--preset P] [--repeats N]

The input is a directory of Parquet files with monthly series of 100 points. A COMMAND is a key of
COMMANDS, or one of
  again     repeated predict calls in one process, for one series and for all
  example   the README's example, with an empty cache and then a warm one
  directory    fit on one file, then predict into a directory: a tenth of the files, and all of them
Command and Python runs alternate. The minimum time is reported, which excludes compilation.
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

from generated import generate_monthly_table
from measure import measure_process

SERIES_PER_FILE = 25_000
# Name -> (command-line arguments, attribute or call of the `rnncast` module).
COMMANDS = {
    "help": ("--help", "__version__"),
    "inspect": ("inspect data", "inspect('data')"),
    "forecast": (
        "forecast data --horizon 12 --preset {preset} -o out.parquet",
        "forecast('data', 12, preset='{preset}', output='out.parquet')",
    ),
    "fit": (
        "fit data --horizon 12 --preset {preset} -o new.rnncast",
        "fit('data', 12, preset='{preset}').save('new.rnncast')",
    ),
    "predict": (
        "predict m.rnncast data -o out.parquet",
        "load('m.rnncast').predict('data', output='out.parquet')",
    ),
    "report": (
        "predict m.rnncast data -o out.parquet --report out.html",
        "load('m.rnncast').predict('data', output='out.parquet', report='out.html')",
    ),
    "backtest": (
        "backtest data --horizon 12 --preset {preset}",
        "backtest('data', 12, preset='{preset}').scores",
    ),
}
COMMANDS_NEEDING_MODEL = {"predict", "report", "again", "directory"}
REPEATED_PREDICT_SCRIPT = """
import timeit, pandas, rnncast
model, table = rnncast.load("m.rnncast"), pandas.read_parquet("data")
for name, rows, count in ("one", table[:100], 20), ("all", table, 2):
    seconds = min(timeit.repeat(lambda: model.predict(rows).table, number=1, repeat=count))
    print(f"{'again, ' + name:<24}{seconds:8.3f} s")
"""


def write_input_files(output_directory, series_count):
    output_directory.mkdir()
    for first_id in range(0, series_count, SERIES_PER_FILE):
        rows = generate_monthly_table(min(SERIES_PER_FILE, series_count - first_id), first_id)
        rows.to_parquet(
            output_directory / f"{first_id:09}.parquet", use_dictionary=["unique_id", "ds"]
        )


def build_command(template):
    return [sys.executable, "-m", "rnncast", *template.format(preset=arguments.preset).split()]


def print_cost(label, cost, comment=""):
    print(f"{label:<24}{cost[0]:8.2f} s{cost[1]:8.0f} MB  {comment}", flush=True)


def benchmark_command_and_api(name):
    template, call = COMMANDS[name]
    python_command = [
        sys.executable,
        "-c",
        f"import rnncast; rnncast.{call.format(preset=arguments.preset)}",
    ]
    runs = [
        (measure_process(build_command(template)), measure_process(python_command))
        for _ in range(arguments.repeats)
    ]
    command_cost, python_cost = map(min, zip(*runs))
    print_cost(name, command_cost)
    print_cost(f"{name}, Python", python_cost, f"{python_cost[0] / command_cost[0] - 1:+.0%}")


def benchmark_repeated_predict():
    subprocess.run([sys.executable, "-Wignore", "-c", REPEATED_PREDICT_SCRIPT], check=True)


def benchmark_readme_example():
    example_command = build_command("forecast --horizon 12 -o forecast.csv --report report.html")
    for cache_state in "cold", "warm":
        print_cost(
            f"example, {cache_state}",
            measure_process([*example_command, SALES_PATH], RNNCAST_CACHE="cache"),
        )


def benchmark_directory_output():
    files = sorted(Path("data").iterdir())
    Path("tenth").mkdir()
    for path in files[: -(-len(files) // 10)]:
        Path("tenth", path.name).hardlink_to(path)
    for name, label in ("tenth", "a tenth of the files"), ("data", "all files"):
        print_cost(
            label,
            measure_process(build_command(f"predict m.rnncast {name} -o forecasts-of-{name}")),
        )


SCENARIOS = {
    "again": benchmark_repeated_predict,
    "example": benchmark_readme_example,
    "directory": benchmark_directory_output,
}
SALES_PATH = Path(__file__).resolve().parents[1] / "examples" / "sales.csv"

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("series", type=int)
    parser.add_argument("commands", nargs="*", default=[*COMMANDS, "again"])
    parser.add_argument("--preset", default="default")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as working_directory, contextlib.chdir(working_directory):
        write_input_files(Path("data"), arguments.series)
        if COMMANDS_NEEDING_MODEL & {*arguments.commands}:
            fit_template = "fit data --horizon 12 --preset {preset} --sample 1 -o m.rnncast"
            print_cost(
                "fit on one file",
                measure_process(build_command(fit_template)),
                "may include compiling",
            )
        for name in arguments.commands:
            SCENARIOS[name]() if name in SCENARIOS else benchmark_command_and_api(name)
