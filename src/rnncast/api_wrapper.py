"""The decorator of public functions: error spelling, logging, warnings and process settings."""

import inspect
import logging
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import ParamSpec, TypeVar

from rnncast.data.errors import ForecastWarning, InputError
from rnncast.data.messages import format_for_python
from rnncast.runtime import host, parallel

Arguments = ParamSpec("Arguments")
ReturnType = TypeVar("ReturnType")

LOGGER = logging.getLogger("rnncast")
LOGGER.addHandler(logging.NullHandler())  # else logging's last resort prints warnings twice


def wrap_public_api(function: Callable[Arguments, ReturnType]) -> Callable[Arguments, ReturnType]:
    """Return `function` wrapped for Python callers.

    The wrapper applies `host.RUN_SETTINGS` during the call, spells options in errors as keywords,
    logs the result's notes, and issues those with `warn` set as `ForecastWarning`. Inside an active
    run (the CLI or a nested call) it does nothing, and the outer caller handles the messages.
    """

    @wraps(function)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> ReturnType:
        if parallel.is_run_active():
            return function(*args, **kwargs)
        try:
            with host.RUN_SETTINGS:
                result = function(*args, **kwargs)
        except InputError as error:
            error.args = (format_for_python(error.message),)
            raise
        notes = result if isinstance(result, list) else getattr(result, "notes", ())
        notes = [replace(note, text=format_for_python(note.text)) for note in notes]
        for (
            note
        ) in notes:  # log all first: a warning filter may turn the first warning into an error
            level = logging.WARNING if note.warn else logging.INFO
            LOGGER.log(level, "%s", note, extra={"series": note.series})
        for note in notes:
            if note.warn:
                warnings.warn(ForecastWarning(str(note)), stacklevel=_find_caller_stack_level())
        return result

    return wrapper


def _find_caller_stack_level() -> int:
    """Return the `stacklevel` of the first frame outside this package."""
    frame, level = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").startswith("rnncast."):
        frame, level = frame.f_back, level + 1
    return level
