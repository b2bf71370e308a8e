"""Every `python` and `sh` block of the docs runs, in the order of its page.

A `toml` block that starts with a comment such as `# study.toml` is saved under that name.
"""

import doctest
import inspect
import io
import json
import logging
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from click.testing import CliRunner

import rnncast
from rnncast.cli.commands import rnncast as command

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|sh|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
SET_UP = re.compile(r"^(\./run|pip) (.*\\\n)*.*", re.MULTILINE)


def blocks(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


PAGES = [page for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]) if blocks(page)]


RECIPES, TUTORIAL = ROOT / "docs" / "production.md", ROOT / "docs" / "tutorial.md"


@pytest.fixture
def in_a_clone(tmp_path, monkeypatch, isolated_cache):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


def run_shell(code):
    """A block of only rnncast's commands runs in this process, which saves seconds for each."""
    code = SET_UP.sub("", code)
    lines = [shlex.split(line) for line in code.replace("\\\n", "").splitlines() if line]
    if all(words[0] == "rnncast" for words in lines):
        for words in lines:
            done = CliRunner().invoke(command, words[1:], catch_exceptions=False)
            assert done.exit_code == 0, f"{code}\n{done.output}"
    else:
        script = ["bash", "-euo", "pipefail", "-c", code]
        done = subprocess.run(script, capture_output=True, text=True)
        assert done.returncode == 0, f"{code}\n{done.stderr}"


def run(page):
    namespace = {"__name__": "__main__"}
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        elif language == "sh":
            run_shell(code)
        elif name := re.match(r"# (\S+\.toml)\n", code):
            Path(name[1]).write_text(code, encoding="utf-8")
    return namespace


LONG_TRAINING = {"complex-fuzzy-lstm.md": pytest.mark.slow}
OTHERS = [
    pytest.param(page, id=page.name, marks=LONG_TRAINING.get(page.name, ()))
    for page in PAGES
    if page not in (RECIPES, TUTORIAL)
]


@pytest.mark.parametrize("page", OTHERS)
def test_the_examples_run(page, in_a_clone):
    run(page)


def test_the_tutorial_runs_and_its_files_show_what_it_says(in_a_clone):
    run(TUTORIAL)
    items, december = (
        pd.read_csv(name).pivot(index="date", columns="item", values="forecast")
        for name in ("items.csv", "december.csv")
    )
    assert (items.loc["2026-12-25"] < 0.1 * items.mean()).all()
    assert items["wine"][:7].mean() > 15  # though it has just run out
    assert (items["cider"][:"2026-11-08"] == 0).all()
    assert items["cider"]["2026-11-09":].sum() == pytest.approx(items["wine"][8:].sum(), rel=0.25)
    assert items["kettle"].median() < 1
    assert items["cake"]["2026-12-16"] > 1.5 * items["cake"]["2026-12-09"]  # a planned offer

    sums = pd.read_csv("months.csv").groupby("total", dropna=False)["forecast"].sum()
    assert sums.tolist() == pytest.approx([items.to_numpy().sum()] * 3)

    stock = pd.read_csv("stock.csv", index_col="item")
    safety = stock["forecast-q-95"] / stock["forecast"] - 1
    assert 0 < safety["bread"] < 0.2 < 0.5 < safety["kettle"]

    assert (december.index[0], len(december)) == ("2026-12-01", 61)
    assert december["cider"]["2026-12-23"] > 1.5 * december["cider"]["2026-12-16"]


def test_every_link_leads_to_a_file_and_a_heading():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        text = page.read_text(encoding="utf-8")
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
                anchors = [
                    re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
                ]
                assert anchor in anchors, f"{page.name}: {file}#{anchor}"


@pytest.mark.slow
def test_the_recipes_for_production_all_give_the_models_own_forecast(in_a_clone, monkeypatch):
    import duckdb

    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    logger = logging.getLogger("rnncast")
    monkeypatch.setattr(logger, "handlers", list(logger.handlers))
    names = run(RECIPES)
    logger.setLevel(logging.NOTSET)
    expected = names["model"].predict(names["sales"]).table
    status, answer = names["answered"]
    with duckdb.connect("shop.duckdb") as database:
        tables = [database.sql("FROM forecasts").df(), pd.read_csv(io.StringIO(answer))]
    tables += [names["from_mlflow"], names["from_database"].predict(names["sales"]).table]
    for table in tables:
        assert table["forecast"].tolist() == pytest.approx(expected["forecast"].tolist())
    assert (status, names["refused"][0]) == (200, 400)
    assert "'sales'" in names["refused"][1]
    assert names["mlflow"].get_run(names["run"].info.run_id).data.params["series"] == "12"
    logged_path = Path(names["mlflow"].artifacts.download_artifacts(names["logged"].model_uri))
    requirements = (logged_path / "requirements.txt").read_text()
    assert "jax" in requirements
    assert "rnncast" not in requirements
    assert (logged_path / "code" / "rnncast" / "__init__.py").is_file()
    assert "monthly" in Path("rnncast.log").read_text()
    (score,) = Path().glob("score-*.json")
    assert json.loads(score.read_text())["scores"][0]["series"] == 12
    assert pd.read_csv("forecast.csv")["month"].min() == "2027-01-01"


def test_the_service_recipe_preserves_ids_that_resemble_numbers_or_nulls(in_a_clone):
    sales = pd.read_csv("examples/sales.csv").query("store == 'east'").assign(store="007")
    sales = sales.replace({"item": {"coffee": "NA"}})
    model = rnncast.fit(sales, 3, model="snaive")
    names = {"io": io, "pd": pd, "rnncast": rnncast, "sales": sales, "model": model}
    exec(next(code for _, code in blocks(RECIPES) if "HTTPServer" in code), names)
    assert names["answered"] == (200, model.predict(sales).table.to_csv(index=False))
    assert "007,NA," in names["answered"][1]


@pytest.mark.parametrize("time_type", [pa.date32(), pa.timestamp("us")], ids=str)
def test_the_spark_recipe_returns_the_time_type_of_its_input(time_type, in_a_clone):
    sales = pd.read_csv("examples/sales.csv", parse_dates=["month"])
    rnncast.fit("examples/sales.csv", 3, model="snaive").save("sales.rnncast")
    names = {"pd": pd}
    exec(next(code for _, code in blocks(ROOT / "docs/scale.md") if "def forecast_" in code), names)
    # Spark converts each partition from Arrow, and the result back to the declared schema.
    fields = [("store", pa.string()), ("item", pa.string()), ("month", time_type)]
    partition = pa.Table.from_pandas(sales).cast(pa.schema([*fields, ("sales", pa.int64())]))
    forecasts = names["forecast_partition"](partition.to_pandas())
    result = pa.Table.from_pandas(forecasts, pa.schema([*fields, ("forecast", pa.float64())]))
    assert str(result["month"][0]).startswith("2027-01-01")


FUNCTIONS = [getattr(rnncast, name) for name in rnncast.__all__ if name.islower()]


@pytest.mark.parametrize(
    "function",
    [*FUNCTIONS, rnncast.Model.predict, rnncast.Model.predict_folder],
    ids=lambda function: function.__name__,
)
def test_a_public_function_names_its_parameters_and_its_example_runs(
    function, tmp_path, monkeypatch, isolated_cache
):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    words = set(re.findall(r"\w+", function.__doc__.partition("Args:")[2].partition("Example:")[0]))
    assert set(inspect.signature(function).parameters) - {"self"} <= words
    parser, names = doctest.DocTestParser(), {"rnncast": rnncast}
    example = parser.get_doctest(function.__doc__, names, function.__name__, None, 0)
    assert example.examples
    assert not doctest.DocTestRunner().run(example).failed
