"""The keyword options that the public functions share, and their validation."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from numbers import Integral, Real
from typing import Any, TypedDict

import numpy as np

from rnncast.data.choices import Aggregation, PointStatistic, Preset
from rnncast.data.errors import InputError
from rnncast.data.messages import Option
from rnncast.data.notes import format_quoted_list
from rnncast.data.option_suggestions import suggest_option
from rnncast.io.read_config import ReadConfig, ReadOptions
from rnncast.io.table import normalize_name
from rnncast.runtime import parallel
from rnncast.runtime.progress import show_progress_bar

MAX_HORIZON = 10_000
DEFAULT_LEVELS = (80, 95)
RESOURCE_OPTIONS = "jobs", "cluster", "time_limit"

Levels = float | Sequence[float] | None


class RunOptions(TypedDict, total=False):
    """Compute resources and progress output."""

    jobs: int
    cluster: str
    quiet: bool


class TrainingRunOptions(RunOptions, total=False):
    time_limit: float


class FitOptions(ReadOptions, TrainingRunOptions, total=False):
    """Recipe overrides and the random seed."""

    preset: Preset
    members: int
    group: str
    round: bool
    seed: int


class AggregationOptions(TypedDict, total=False):
    """Temporal aggregation; see docs/planning.md."""

    per: str | int
    cumulative: bool
    combine: Aggregation


class ValueOptions(AggregationOptions, total=False):
    """Additional quantiles, and bounds on the forecast values."""

    quantile: float | Sequence[float]
    floor: float
    cap: float


class ScoreOptions(ReadOptions, AggregationOptions, total=False):
    pass


class DirectoryOptions(ReadOptions, RunOptions, ValueOptions, total=False):
    paths: int
    explain: bool
    seed: int


class PredictOptions(DirectoryOptions, total=False):
    total: str | Sequence[str]


class BacktestOptions(FitOptions, ValueOptions, total=False):
    point: PointStatistic
    total: str | Sequence[str]


class ForecastOptions(BacktestOptions, total=False):
    paths: int
    explain: bool


def validate_options(
    options: Any, schema: Any, function: Callable[..., Any] | None = None
) -> dict[str, Any]:
    """Return the entries of `options` that are not None, with numeric ones validated.

    Args:
        options: The keyword arguments of a call.
        schema: The `TypedDict` that lists the accepted options.
        function: The function that was called. Its named parameters can be suggested too.
    """
    if unknown := [name for name in options if name not in schema.__annotations__]:
        accepted_names = [*_list_parameters(function), *schema.__annotations__]
        if suggestion := suggest_option(unknown[0], accepted_names):
            advice = f"Did you mean {suggestion!r}?"
        else:
            advice = f"Choose from {', '.join(accepted_names)}."
        raise InputError(f"There is no option {unknown[0]!r} here. {advice}")
    validated = {name: value for name, value in options.items() if value is not None}
    for name, minimum in ("seed", 0), ("members", 1), ("jobs", 1), ("header", 0):
        if name in validated:
            validated[name] = validate_integer(name, validated[name], minimum)
    time_limit = validated.get("time_limit", 1)
    if not isinstance(time_limit, Real) or not float(time_limit) > 0:
        raise InputError(
            Option("time_limit"), f" must be a positive number of seconds, not {time_limit!r}."
        )
    return validated


def _list_parameters(function: Callable[..., Any] | None) -> list[str]:
    parameters = inspect.signature(function).parameters if function else {}
    return [name for name in parameters if name not in ("self", "options")]


def reject_unused_options(options: dict[str, Any], names: Iterable[str], context: str) -> None:
    """Raise `InputError` if `options` has any of `names`; `context` follows "has no effect"."""
    for name in names:
        if name in options:
            raise InputError(Option(name), f" has no effect {context}. Leave it out.")


def get_option_list(options: dict[str, Any], name: str) -> list[Any]:
    """Return the repeatable option `name` as a list, which is empty if it is unset."""
    value = options.get(name, [])
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def validate_integer(name: str, value: Any, minimum: int = 1, maximum: int = 2**31 - 1) -> int:
    """Return `value` as an int in [`minimum`, `maximum`], or raise an error for option `name`."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not minimum <= int(value) <= maximum
    ):
        raise InputError(
            Option(name), f" must be a whole number from {minimum} to {maximum:,}, not {value!r}."
        )
    return int(value)


def validate_horizon(value: Any) -> int:
    return validate_integer("horizon", value, 1, MAX_HORIZON)


def validate_levels(level: Any) -> list[float]:
    """Return `level` (None, a number or a sequence) as a list of coverages in percent."""
    levels = [] if level is None else list(level) if np.ndim(level) else [level]
    for percentage in levels:
        if not isinstance(percentage, Real) or not 1 <= float(percentage) <= 99.9:
            raise InputError(
                Option("level"),
                f" must be a percentage from 1 to 99.9, such as 80, not {percentage!r}.",
            )
    return [float(percentage) for percentage in levels]


def build_read_config(
    options: dict[str, Any], *group_columns: str, base: ReadConfig | None = None
) -> ReadConfig:
    """Return `base` overridden by `options`, with `group_columns` added as static columns."""
    overrides = {
        field.name: options[field.name] for field in fields(ReadConfig) if field.name in options
    }
    overrides["new_events"] = overrides.pop("events", None)  # added to the model's stored events
    read_config = replace(base or ReadConfig(), **overrides)
    return replace(read_config, static=(*read_config.static, *filter(None, group_columns)))


def build_predict_read_config(fit_config: ReadConfig, options: dict[str, Any]) -> ReadConfig:
    """Return `fit_config` overridden by `options`, which must add no covariate."""
    read_config = build_read_config(options, base=fit_config)
    for role in "known", "past", "static":
        fitted_names = {*map(normalize_name, fit_config.columns_by_role[role])}
        if new_names := [
            name
            for name in read_config.columns_by_role[role]
            if normalize_name(name) not in fitted_names
        ]:
            raise InputError(
                f"The model was not fitted with {format_quoted_list(new_names)} as ",
                Option(role),
                ", and cannot use it. Fit it again.",
            )
    read_config = replace(
        read_config, known=fit_config.known, past=fit_config.past, static=fit_config.static
    )
    # The `ignore` entries of the fit still apply, unless `ignore=[]` clears them.
    return (
        replace(read_config, ignore=fit_config.ignore + read_config.ignore)
        if read_config.ignore
        else read_config
    )


@contextmanager
def open_run_context(label: str, options: dict[str, Any]) -> Iterator[None]:
    """Apply the resource limits in `options`, and show a progress bar titled `label`."""
    limits = {name: options.get(name) for name in RESOURCE_OPTIONS}
    with (
        show_progress_bar(label, options.get("quiet", False)) as bar,
        parallel.limit_resources(**limits, on_progress=bar),
    ):
        yield
