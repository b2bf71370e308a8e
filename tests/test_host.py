"""Warnings raised to a calling Python program, and isolation from its process-wide state."""

import warnings

import numpy as np
import pandas as pd
import pytest

import rnncast


def capture_warnings(function, *arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function(*arguments, **options)
    assert {(warning.category, warning.filename) for warning in caught} <= {
        (rnncast.ForecastWarning, __file__)
    }
    return [str(warning.message) for warning in caught]


def test_routine_notes_raise_no_warning(shops):
    assert rnncast.fit(shops, 6, model="pooled").notes
    assert capture_warnings(rnncast.forecast, shops, 6, model="pooled") == []


@pytest.mark.parametrize("function", [rnncast.forecast, rnncast.backtest])
def test_omitted_series_fallback_and_unused_covariate_raise_warnings(shops, function):
    table = shops.assign(y=shops["y"].mask(shops["shop"] == "s1"), rain=np.arange(360.0))
    model = {"model" if function is rnncast.forecast else "models": "pooled"}
    messages = " ".join(capture_warnings(function, table.drop(range(50)), 6, past="rain", **model))
    assert "series with no value: s1." in messages
    assert "the fallback is the pretrained network: s0." in messages
    assert "not used: 'rain'" in messages


def test_warning_lists_constant_covariates_but_not_uninformative_ones(shops):
    noise = np.random.default_rng(0).normal(size=50)
    table = shops[:50].assign(noise=noise, fixed=1.0, region="north")
    messages = capture_warnings(
        rnncast.fit, table, 6, target="y", known=["noise", "fixed"], static="region"
    )
    assert messages == [
        "These covariates play no part in this model and are not used: 'fixed', 'region'."
    ]


def test_warning_lists_ignored_settings(shops):
    auto = rnncast.named_recipe("auto", network={"layers": 2})
    assert "ignores them: 'network'" in capture_warnings(rnncast.fit, shops[:60], 6, model=auto)[0]
    assert (
        "'preset'" in capture_warnings(rnncast.forecast, shops, 6, model="pooled", preset="fast")[0]
    )
    assert (
        "'preset'"
        in capture_warnings(rnncast.backtest, shops, 6, models="pooled", preset="fast")[0]
    )
    assert not capture_warnings(
        rnncast.backtest, shops[:60], 6, models=["auto", "pooled"], preset="fast"
    )


def test_warning_lists_diverged_networks(shops, tiny, monkeypatch):
    divergent_settings = {"weight_decay": 1e30}
    messages = capture_warnings(
        rnncast.forecast, shops, 6, model=tiny.replace_fields(training=divergent_settings)
    )
    assert "diverged in training and are not used: '1', '2'." in messages[0]
    from rnncast.models.methods.auto import members

    monkeypatch.setattr(
        members, "BASE_METHOD", members.BASE_METHOD.replace_fields(training=divergent_settings)
    )
    messages = capture_warnings(rnncast.forecast, shops, 6, preset="fast", members=2)
    assert messages == ["These networks diverged in training and are not used: 'wide', 'raw'."]


def test_errors_use_keyword_spelling_and_preserve_option_like_column_names(shops):
    with pytest.raises(rnncast.InputError, match='duplicates="sum"'):
        rnncast.forecast(pd.concat([shops, shops[5:9].assign(y=1.5)]), 6, id="shop")
    with pytest.raises(rnncast.InputError, match="'--target'"):
        rnncast.inspect(shops.rename(columns={"y": "--target"}), target="sales")


FIT_SCRIPT = """
import rnncast
small = {"members": 1, "network": {"size": 2}, "training": {"steps": 2}}
recipe = rnncast.named_recipe("s2s-gru-adam", **small)
def fit():
    return rnncast.forecast("shops.csv", 2, model=recipe, level=None)["forecast"].sum()
"""
HOST_STATE_SCRIPT = """
import logging, os, pathlib, warnings, jax, optuna
from concurrent.futures import ThreadPoolExecutor
jax.config.update("jax_enable_x64", True)
programs = pathlib.Path(os.environ["RNNCAST_CACHE"], "programs")
def get_state():
    loggers = map(logging.getLogger, ["optuna", "smac", "jax._src.xla_bridge"])
    logs = [(logger.level, list(logger.filters)) for logger in loggers]
    settings = {name: os.environ.get(name) for name in ["XLA_PYTHON_CLIENT_PREALLOCATE"]}
    return dict(jax.config.values), list(warnings.filters), logs, settings
rnncast.forecast  # importing pandas adds filters of its own
before = get_state()
print(fit())
rnncast.tune("shops.csv", 2, model=recipe, trials=1)
with ThreadPoolExecutor(4) as pool:
    list(pool.map(lambda _: rnncast.fit("shops.csv", 2, model="smooth", holidays="US"), range(8)))
assert get_state() == before
cached = set(programs.iterdir())
assert jax.jit(lambda x: x + 1)(1.0).dtype == "float64"
assert cached and set(programs.iterdir()) == cached
"""


@pytest.fixture
def run_script(shops, python, tmp_path):
    shops.to_csv(tmp_path / "shops.csv", index=False)

    def run_code(code):
        process = python(FIT_SCRIPT + code, RNNCAST_CACHE=str(tmp_path / "cache"))
        assert process.returncode == 0, process.stderr
        return process.stdout

    return run_code


def test_host_state_is_preserved_and_x64_does_not_change_forecast(run_script):
    assert run_script(HOST_STATE_SCRIPT) == run_script("print(fit())")


def test_cache_replaces_truncated_program_and_respects_size_limit(run_script, tmp_path):
    programs = tmp_path / "cache" / "programs"
    expected = run_script("print(fit())")
    sizes = {path: path.stat().st_size for path in programs.iterdir()}
    for path in sizes:
        path.write_bytes(path.read_bytes()[:99])
    with (programs / "old").open("wb") as file:
        file.truncate(2**28)
    assert run_script("print(fit())") == expected
    assert {path: path.stat().st_size for path in programs.iterdir()} == pytest.approx(
        sizes, rel=0.1
    )


FORK_SCRIPT = """
import multiprocessing
fit()
with multiprocessing.get_context("fork").Pool(1) as pool:
    try:
        pool.apply_async(fit).get(60)
    except rnncast.InputError as error:
        print(error)
"""


def test_forked_child_raises_error_that_suggests_spawn(shops, python, tmp_path):
    shops.to_csv(tmp_path / "shops.csv", index=False)
    process = python(FIT_SCRIPT + FORK_SCRIPT)
    assert "spawn" in process.stdout, process.stderr
