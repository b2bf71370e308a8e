"""Validated prediction options: those that change the output without requiring a new fit."""

import math
import re
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from rnncast.data.choices import PointStatistic
from rnncast.data.errors import InputError
from rnncast.data.forecast import QUANTILE_GRID, Forecast, Probabilities, levels_to_probabilities
from rnncast.data.messages import Option
from rnncast.models.forecaster import Forecaster
from rnncast.options import Levels, get_option_list, validate_integer, validate_levels
from rnncast.postprocessing.distribution import clip_distribution
from rnncast.postprocessing.temporal_aggregation import REDUCERS

MAX_PATHS = 10_000
TAIL_PROBABILITIES = 0.0005, 0.9995  # treated as the ends of a distribution's support


@dataclass(frozen=True)
class ForecastRequest:
    levels: tuple[float, ...] = ()
    quantiles: tuple[float, ...] = ()  # in percent
    point: PointStatistic | None = None  # None selects the model's point output
    includes_mean: bool = False  # as a separate column
    groupings: tuple[str, ...] = ()
    per: str | int | None = None
    cumulative: bool = False
    combine: str = "sum"  # key of REDUCERS, applied to the steps of a period
    path_count: int = 0
    floor: float = -math.inf
    # A negative `floor` was specified, which disables the models' implicit floor at zero.
    allows_negative: bool = False
    cap: float = math.inf
    explain: bool = False
    seed: int = 0
    is_scored_on_mean: bool = False
    is_rounded: bool = False  # output rows are rounded to integers

    @staticmethod
    def from_options(
        options: dict[str, Any], level: Levels = None, mean: bool = False
    ) -> "ForecastRequest":
        if (point := options.get("point")) not in (None, "mean", "median"):
            raise InputError(Option("point"), f" must be mean or median, not {point!r}.")
        floor = _validate_bound(options, "floor", -math.inf)
        cap = _validate_bound(options, "cap", math.inf)
        if floor >= cap:
            raise InputError(
                "The ",
                Option("floor"),
                f" of {floor:g} must be below the ",
                Option("cap"),
                f" of {cap:g}.",
            )
        request = ForecastRequest(
            levels=tuple(validate_levels(level)),
            quantiles=tuple(
                sorted(
                    {_validate_quantile(value) for value in get_option_list(options, "quantile")}
                )
            ),
            point=point,
            includes_mean=bool(mean),
            groupings=tuple(
                dict.fromkeys(map(_validate_grouping, get_option_list(options, "total")))
            ),
            per=_validate_per(options.get("per")),
            cumulative=bool(options.get("cumulative")),
            combine=_validate_combine(options),
            path_count=validate_integer("paths", options["paths"], 1, MAX_PATHS)
            if "paths" in options
            else 0,
            floor=floor,
            allows_negative="floor" in options and floor < 0,
            cap=cap,
            explain=bool(options.get("explain")),
            seed=options.get("seed", 0),
        )
        if request.explain and request.is_extremum:
            raise InputError(
                f"The parts of a {request.combine} do not add up. Give ",
                Option("explain"),
                " without ",
                Option("combine"),
                ".",
            )
        return request

    def resolve_for_model(self, forecaster: Forecaster) -> "ForecastRequest":
        """Return the request with the default point statistic and the rounding of `forecaster`.

        Squared errors of a model whose default is the mean are always scored on the mean.
        """
        default_point, is_rounded = forecaster.point, forecaster.recipe.round
        # The point output is already rounded, and rounded steps must not be summed.
        point = (
            self.point or default_point or ("mean" if is_rounded and self.has_aggregation else None)
        )
        floor, cap = (
            (np.ceil(self.floor), np.floor(self.cap)) if is_rounded else (self.floor, self.cap)
        )
        return replace(
            self,
            point=point,
            is_scored_on_mean=default_point == "mean",
            is_rounded=is_rounded,
            floor=floor,
            cap=cap,
        )

    def apply_bounds(self, forecast: Forecast) -> Forecast:
        return clip_distribution(forecast, self.floor, self.cap) if self.is_bounded else forecast

    @property
    def is_bounded(self) -> bool:
        return math.isfinite(self.floor) or math.isfinite(self.cap)

    @property
    def has_temporal_aggregation(self) -> bool:
        return self.per is not None or self.cumulative

    @property
    def is_extremum(self) -> bool:
        """Whether rows are maxima or minima, which per-step point forecasts do not determine."""
        return self.combine in ("max", "min")

    @property
    def is_additive(self) -> bool:
        """Whether rows are sums or means, so that a step can be prorated between two rows."""
        return self.combine in ("sum", "mean")

    @property
    def aggregate_label(self) -> str:
        """The row description, such as "max per D" or "running sum"; empty for single steps."""
        per = "" if self.per is None else f" per {self.per}"
        return (
            f"{'running ' * self.cumulative}{self.combine}{per}"
            if self.has_temporal_aggregation
            else ""
        )

    def with_aggregate(self, text: str) -> "ForecastRequest | None":
        """Parse `text` as an `aggregate_label` and return the updated request; None if invalid."""
        match = re.fullmatch(
            rf"(running )?({'|'.join(REDUCERS)})(?: per (.+))?", text.strip(), re.I
        )
        if not match or not (match[1] or match[3]):
            return None
        return replace(
            self, cumulative=bool(match[1]), combine=match[2].lower(), per=_validate_per(match[3])
        )

    @property
    def has_aggregation(self) -> bool:
        return self.has_temporal_aggregation or bool(self.groupings)

    @property
    def needs_autocorrelation(self) -> bool:
        """Whether the output depends on the joint distribution of a series' steps."""
        return self.has_temporal_aggregation or bool(self.path_count)

    @property
    def needs_mean(self) -> bool:
        is_output = self.includes_mean or self.point == "mean"
        aggregates_medians = self.point == "median" and (self.has_aggregation or self.explain)
        return is_output or self.is_scored_on_mean or aggregates_medians

    @property
    def needs_calibration(self) -> bool:
        """Whether quantiles or the mean are needed, which require interval calibration."""
        return bool(self.required_probabilities) or self.needs_mean

    @property
    def output_probabilities(self) -> Probabilities:
        """The probabilities of the quantiles that become output columns."""
        return tuple(
            sorted(
                {
                    *levels_to_probabilities(self.levels),
                    *map(percent_to_probability, self.quantiles),
                }
            )
        )

    @property
    def required_probabilities(self) -> Probabilities:
        """The probabilities to request from the model: for some options, the full grid."""
        needs_full_grid = (
            self.has_aggregation or self.path_count or (self.is_bounded and self.needs_mean)
        )
        return (
            tuple(sorted({*self.output_probabilities, *QUANTILE_GRID, *TAIL_PROBABILITIES}))
            if needs_full_grid
            else self.output_probabilities
        )


def percent_to_probability(percent: float) -> float:
    return round(percent / 100, 12)


def _validate_quantile(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 1 <= float(value) <= 99.9:
        raise InputError(
            Option("quantile"), f" must be a percentage from 1 to 99.9, such as 95, not {value!r}."
        )
    return float(value)


def _validate_bound(options: dict[str, Any], name: str, default: float) -> float:
    value = options.get(name, default)
    if isinstance(value, bool) or not isinstance(value, Real) or math.isnan(value):
        raise InputError(Option(name), f" must be a number, not {value!r}.")
    return float(value)


def _validate_grouping(value: Any) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else value
    if not isinstance(text, str) or not all(name.strip() for name in text.split(",")):
        raise InputError(
            Option("total"),
            f" must be all, or columns such as 'store' or 'state,purpose', not {value!r}.",
        )
    return text


def _validate_combine(options: dict[str, Any]) -> str:
    if (value := options.get("combine", "sum")) not in tuple(REDUCERS):
        raise InputError(
            Option("combine"), f" must be one of {', '.join(REDUCERS)}, not {value!r}."
        )
    if "combine" in options and options.get("per") is None and not options.get("cumulative"):
        raise InputError(
            Option("combine", value),
            " needs periods to take it of. Add, say, ",
            Option("per", "D"),
            ".",
        )
    return str(value)


def _validate_per(value: Any) -> str | int | None:
    if value is None or (isinstance(value, str) and not value.lstrip("-").isdecimal()):
        return value
    return validate_integer("per", int(value) if isinstance(value, str) else value)
