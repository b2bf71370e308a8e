"""The options' type annotations, and the process settings that a call changes temporarily."""

import gc
from typing import get_args

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import rnncast
from rnncast.cli.commands import rnncast as command
from rnncast.data.choices import Tuner
from rnncast.data.split import CutoffAlignment
from rnncast.options import ForecastOptions
from rnncast.runtime import host


def test_literal_types_match_cli_choices():
    types = ForecastOptions.__annotations__ | {"tuner": Tuner, "align": CutoffAlignment}
    choices = {
        option.name: tuple(option.type.choices)
        for name in ("forecast", "backtest", "tune")
        for option in command.commands[name].params
        if hasattr(option.type, "choices")
    }
    assert len(choices) >= 10
    assert choices == {name: get_args(types[name]) for name in choices}


def get_process_settings():
    threads = {
        library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"
    }
    return threads, gc.get_threshold()[0]


@pytest.fixture
def host_settings():
    original_threshold = gc.get_threshold()
    gc.set_threshold(900)
    with threadpool_limits(2, "blas"):
        yield get_process_settings()
    gc.set_threshold(*original_threshold)


def test_process_settings_are_restored_after_error(host_settings):
    settings_during_call = []

    class MissingPath:
        def __fspath__(self):
            settings_during_call.append(get_process_settings())
            return "absent.csv"

    with pytest.raises(rnncast.InputError):
        rnncast.inspect(MissingPath())
    assert settings_during_call[0] == ({1}, host.MIN_GC_THRESHOLD)
    assert get_process_settings() == host_settings == ({2}, 900)


def test_overlapping_calls_restore_settings_when_last_exits(host_settings):
    with host.RUN_SETTINGS:
        with host.RUN_SETTINGS:
            pass
        assert get_process_settings() == ({1}, host.MIN_GC_THRESHOLD)
    assert get_process_settings() == host_settings
