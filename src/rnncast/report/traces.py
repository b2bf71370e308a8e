"""Plotly traces as plain dicts, which are much faster to build than Plotly's classes."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rnncast.data.calendar import DAY, SECOND, Calendar
from rnncast.data.ragged import Floats

Trace = dict[str, Any]

TEXT_COLOR, GREY, GRID_COLOR = "#26303d", "#8b94a1", "#eceef2"
BLUE, ORANGE = "#2160c4", "#d9730d"
PALETTE = [BLUE, ORANGE, "#12917a", "#b04a9e", "#c23b3b", "#5aa9dc", "#8a6d1f", "#6a55c9"]
DASH_STYLES = ["solid", "dash", "dot", "dashdot"]
FONT_FAMILY = 'system-ui, -apple-system, "Segoe UI", Roboto, "Liberation Sans", sans-serif'


@dataclass(frozen=True, eq=False)
class ForecastSegment:
    """The forecast of one series from one origin; `bounds` maps a level to (lower, upper)."""

    times: list[Any]
    point: Floats
    bounds: dict[float, tuple[Floats, Floats]]


def escape_label(label: object) -> str:
    """Return `label` escaped: Plotly parses tags, and in a notebook TeX between dollar signs."""
    return html.escape(str(label), quote=False).replace("$", "&#36;")


def to_json_numbers(values: ArrayLike) -> list[float | None]:
    """Return `values` rounded to five digits of their range, with None where not finite."""
    array = np.asarray(values, float)
    finite = np.isfinite(array)
    if finite.any():
        value_range = np.ptp(array[finite]) or abs(array[finite][0]) or 1
        array = array.round(int(np.clip(4 - np.floor(np.log10(value_range)), 0, 300)))
    return np.where(finite, array.astype(object), np.array(None)).tolist()


def format_timestamps(times: pd.Index) -> list[Any]:
    """Return `times` as integers or local ISO strings, since Plotly has no time zones."""
    if not isinstance(times, pd.DatetimeIndex):
        return times.tolist()
    return np.datetime_as_string(times.tz_localize(None).to_numpy(), unit="auto").tolist()


def build_time_axis(calendar: Calendar) -> dict[str, Any]:
    if calendar.step_seconds is None:
        return {"hoverformat": "d", "tickformat": "~f"}
    step_days = calendar.step_seconds * SECOND / DAY
    formats = [(365, "%Y"), (28, "%b %Y"), (1, "%a %-d %b %Y"), (0, "%a %-d %b %Y, %X")]
    return {
        "type": "date",
        "hoverformat": next(
            time_format for min_days, time_format in formats if step_days >= min_days
        ),
    }


def assign_line_styles(names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Return a line style per model in `names`. Seasonal naive is always grey and dotted."""
    models = [name for name in names if name != "snaive"]
    return {"snaive": {"color": GREY, "dash": "dot"}} | {
        name: {
            "color": PALETTE[index % len(PALETTE)],
            "dash": DASH_STYLES[index // len(PALETTE) % len(DASH_STYLES)],
        }
        for index, name in enumerate(models)
    }


def build_line_trace(name: str, x: Sequence[Any], y: ArrayLike, **style: Any) -> Trace:
    values = to_json_numbers(y)
    # An isolated point has no line segment, so it needs a marker.
    present = np.r_[False, np.isfinite(np.asarray(y, float)), False]
    has_isolated_point = (present[1:-1] & ~present[:-2] & ~present[2:]).any()
    return {
        "name": escape_label(name),
        "x": list(x),
        "y": values,
        "mode": "lines+markers" if has_isolated_point else "lines",
        "line": {"width": 2} | style,
    } | ({"marker": {"size": 4 if len(values) > 50 else 7}} if has_isolated_point else {})


def build_history_trace(name: str, times: Sequence[Any], values: Floats) -> Trace:
    return build_line_trace(
        name, times, values, color=TEXT_COLOR, width=1.5 if len(values) < 500 else 1
    )


def build_forecast_traces(
    name: str, segments: Sequence[ForecastSegment], **style: Any
) -> list[Trace]:
    """Return the interval bands, widest first, then the line, with a gap after each segment."""

    def join_with_gaps(parts: list[Floats]) -> Floats:
        return np.concatenate([np.append(part, np.nan) for part in parts])

    times = [time for segment in segments for time in (*segment.times, None)]
    point = build_line_trace(
        name, times, join_with_gaps([segment.point for segment in segments]), **style
    )
    point["legendgroup"] = point["name"]
    levels = sorted(segments[0].bounds)
    if not levels:
        return [point]
    bounds = [
        join_with_gaps([segment.bounds[level][side] for segment in segments])
        for level in levels
        for side in (0, 1)
    ]
    point["customdata"] = list(zip(*map(to_json_numbers, bounds)))
    point["hovertemplate"] = "%{x}<br>%{y}" + "".join(
        f"<br>{level:g}%: %{{customdata[{2 * index}]:,.6~r}} "
        f"to %{{customdata[{2 * index + 1}]:,.6~r}}"
        for index, level in enumerate(levels)
    )
    return [
        *(_build_interval_trace(name, segments, level, style["color"]) for level in levels[::-1]),
        point,
    ]


def _build_interval_trace(
    name: str, segments: Sequence[ForecastSegment], level: float, color: str
) -> Trace:
    outlines = [
        np.r_[segment.bounds[level][0], segment.bounds[level][1][::-1], np.nan]
        for segment in segments
    ]
    return {
        "name": f"{level:g}% interval",
        "x": [
            time for segment in segments for time in (*segment.times, *segment.times[::-1], None)
        ],
        "y": to_json_numbers(np.concatenate(outlines)),
        "mode": "lines",
        "fill": "toself",
        "fillcolor": color,
        "opacity": 0.14,
        # A one-step band has no area, so it is drawn as a thick outline.
        "line": {"color": color, "width": 10 * (len(segments[0].times) == 1)},
        "legendgroup": escape_label(name),
        "showlegend": False,
        "hoverinfo": "skip",
    }


def build_theme() -> dict[str, Any]:
    """Return the Plotly template of all charts."""
    axis = {
        "gridcolor": GRID_COLOR,
        "zeroline": False,
        "automargin": True,
        "title": {"standoff": 10, "font": {"size": 12}},
    }
    return {
        "layout": {
            "font": {"family": FONT_FAMILY, "size": 12, "color": "#556070"},
            "margin": {"l": 8, "r": 12, "t": 8, "b": 8},
            "xaxis": axis | {"showgrid": False, "showline": True, "linecolor": "#cfd4dc"},
            "yaxis": axis | {"hoverformat": ",.6~r", "ticklabelstandoff": 6},
            "legend": {
                "orientation": "h",
                "traceorder": "normal",
                "x": 0,
                "y": 1.02,
                "yanchor": "bottom",
            },
            "hovermode": "x unified",
            "hoverlabel": {"bgcolor": "white", "bordercolor": "#cfd4dc", "namelength": -1},
        }
    }
