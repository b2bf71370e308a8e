"""Captioned charts of a model or a model comparison."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rnncast.evaluation.significance import SIGNIFICANCE_LEVEL
from rnncast.report.page import Block, Figure
from rnncast.report.traces import (
    BLUE,
    GREY,
    GRID_COLOR,
    PALETTE,
    Trace,
    assign_line_styles,
    build_line_trace,
    escape_label,
    to_json_numbers,
)

MAX_CURVES = 16
LineStyles = dict[str, dict[str, Any]]


def build_figure(
    traces: list[Trace], x: dict[str, Any], y: dict[str, Any], **layout: Any
) -> Figure:
    # Small charts need no zoom, and disabling drag lets a touch scroll the page.
    fixed = {"fixedrange": True}
    height = 300 + 10 * max(len(traces) - 4, 0)
    return {
        "data": traces,
        "layout": {"height": height, "xaxis": x | fixed, "yaxis": y | fixed, "dragmode": False}
        | layout,
    }


def build_axis(title: str, **axis: Any) -> dict[str, Any]:
    return {"title": {"text": escape_label(title)}} | axis


def build_integer_axis(title: str, count: int) -> dict[str, Any]:
    """Return an axis for `count` integers, with unit ticks if they are few."""
    return build_axis(title, dtick=1) if count <= 12 else build_axis(title)


def build_row_figure(
    traces: list[Trace], names: Sequence[object], x: dict[str, Any], **layout: Any
) -> Figure:
    """Return a figure whose rows y = 0, 1, ... are labelled with `names`, from the top."""
    y = {"tickvals": list(range(len(names))), "ticktext": list(map(escape_label, names))}
    return build_figure(
        traces,
        x | {"showgrid": True},
        y | {"range": [len(names) - 0.4, -0.6], "showgrid": False},
        **{"height": max(100 + 28 * len(names), 200), "hovermode": "closest"} | layout,
    )


def build_bar_trace(values: ArrayLike, color: str, name: str = "") -> Trace:
    x = to_json_numbers(values)
    return {
        "type": "bar",
        "orientation": "h",
        "name": name,
        "x": x,
        "y": list(range(len(x))),
        "width": 0.6,
        "marker": {"color": color},
        "hovertemplate": "%{x:,.3~r}" + ("" if name else "<extra></extra>"),
    }


def build_step_figure(
    values: Mapping[str, ArrayLike], styles: LineStyles, y: dict[str, Any]
) -> Figure:
    steps = range(1, 1 + max(np.size(step_values) for step_values in values.values()))
    traces = [
        build_line_trace(name, steps, step_values, **styles[name])
        for name, step_values in values.items()
    ]
    return build_figure(traces, build_integer_axis("Steps ahead", len(steps)), y, showlegend=True)


def plot_error_by_step(errors: Mapping[str, ArrayLike]) -> Block:
    return Block(
        "Error by step",
        "The sMAPE of single steps, as forecasts reach further. snaive is seasonal naive.",
        build_step_figure(
            errors,
            assign_line_styles(list(errors)),
            build_axis("sMAPE", rangemode="tozero", hoverformat=".2f"),
        ),
    )


def plot_coverage_by_step(model: str, coverage: Mapping[float, ArrayLike]) -> Block:
    coverage_by_name = {
        f"{level:g}% interval": percentages for level, percentages in coverage.items()
    }
    styles = assign_line_styles(list(coverage_by_name))
    chart = build_step_figure(
        coverage_by_name, styles, build_axis("Values inside", ticksuffix="%", hoverformat=".0f")
    )
    chart["layout"]["shapes"] = [
        {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": level, "y1": level}
        | {"line": styles[name] | {"dash": "dot", "width": 1}}
        for level, name in zip(coverage, coverage_by_name)
    ]
    caption = f"How often the intervals of {model} held the actual value. Dotted lines are the aim."
    return Block("Coverage by step", caption, chart)


def plot_training_curves(
    curves: Mapping[str, Sequence[float]], styles: LineStyles | None = None
) -> Block:
    plotted = dict(list(curves.items())[:MAX_CURVES])
    styles = styles or assign_line_styles(list(plotted))
    traces = [
        build_line_trace(
            name, np.linspace(0, 100, len(curve) + 1)[1:].round(1).tolist(), curve, **styles[name]
        )
        for name, curve in plotted.items()
    ]
    return Block(
        "Training curves",
        "The error on training data as each network learnt. Networks"
        " scale their targets differently, so compare shapes "
        "rather than heights."
        + f" These are the first {len(plotted)} of {len(curves):,}."
        * (len(plotted) < len(curves)),
        build_figure(
            traces,
            build_axis("Share of training", ticksuffix="%"),
            build_axis("Loss"),
            showlegend=True,
        ),
    )


def plot_permutation_importance(importance: Mapping[str, float]) -> Block:
    bars, axis = (
        [build_bar_trace(list(importance.values()), BLUE)],
        build_axis("Rise", ticksuffix="%"),
    )
    return Block(
        "Covariate importance",
        "How much the held-out error rose when one covariate's values were shuffled. "
        "Near zero, the model made little use of it in that period.",
        build_row_figure(bars, list(importance), axis, height=100 + 28 * len(importance)),
    )


def plot_stage_durations(seconds: pd.DataFrame) -> Block:
    """Return a stacked bar chart of `seconds` (models x stages)."""
    traces = [
        build_bar_trace(durations, color, str(stage))
        for (stage, durations), color in zip(seconds.items(), PALETTE)
    ]
    chart = build_row_figure(traces, list(seconds.index), build_axis("Seconds"), barmode="stack")
    chart["layout"]["height"] += 50  # for the legend
    return Block("Cost", "Wall-clock time of each stage, for one seed.", chart)


def plot_rank_diagram(title: str, ranks: pd.Series, p_values: pd.Series, metric: str) -> Block:
    """Plot mean `ranks` with the `p_values` against the best; both are indexed by model."""
    ranks = ranks.sort_values(kind="stable")
    p_values = p_values[ranks.index]
    is_tested, is_worse = p_values.notna().any(), (p_values < SIGNIFICANCE_LEVEL).to_numpy()
    markers = {
        "x": to_json_numbers(ranks),
        "y": list(range(len(ranks))),
        "mode": "markers+text",
        "text": ["" if np.isnan(p) else f" {escape_label(format_p_value(p))}" for p in p_values],
        "textposition": "middle right",
        "cliponaxis": False,
        "hovertemplate": "Mean rank %{x:.2f}<extra></extra>",
    }
    markers["marker"] = {
        "size": 11,
        "color": np.where(is_worse, "white", BLUE).tolist(),
        "line": {"width": 2, "color": np.where(is_worse, GREY, BLUE).tolist()},
    }
    x = build_integer_axis(f"Mean rank by {metric} (1 is best)", len(ranks))
    chart = build_row_figure([markers], list(ranks.index), x | {"range": [0.9, 1.2 * len(ranks)]})
    chart["layout"]["yaxis"] |= {"showgrid": True, "gridcolor": GRID_COLOR}
    test = "Wilcoxon's test" if len(ranks) == 2 else "Friedman's test, then Hochberg's"
    caption = (
        f"Hollow dots are significantly worse than the best "
        f"at the {SIGNIFICANCE_LEVEL:.0%} level ({test})."
        if is_tested
        else "There are too few series to test the differences."
    )
    return Block(title, caption, chart)


def format_p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"


def build_trial_trace(x: Sequence[Any], errors: pd.Series) -> Trace:
    """Return a marker per trial, with the lowest of `errors` highlighted."""
    colors = np.where(errors == errors.min(), BLUE, GREY).tolist()
    marker = {"color": colors, "size": 8}
    return {
        "name": "Trial",
        "x": list(x),
        "y": to_json_numbers(errors),
        "mode": "markers",
        "marker": marker,
    }


def _build_error_axis(errors: pd.Series) -> dict[str, Any]:
    # On a linear axis, one outlier would compress all other trials.
    finite = errors[np.isfinite(errors)]
    return build_axis(
        "Validation error", type="log" if finite.max() > 10 * finite.min() > 0 else "linear"
    )


def plot_search_history(title: str, trials: pd.DataFrame) -> Block:
    errors, x = trials["error"].astype(float), trials["trial"].tolist()
    best = build_line_trace(
        "Best so far", x, errors.fillna(np.inf).cummin(), color=BLUE, shape="hv"
    )
    diverged = int((~np.isfinite(errors)).sum())
    return Block(
        title,
        "Trial 0 is the recipe as it was given."
        + (f" Not drawn: {diverged:,} that diverged." if diverged else ""),
        build_figure(
            [best, build_trial_trace(x, errors)],
            build_integer_axis("Trial", len(x)),
            _build_error_axis(errors),
        ),
    )


def plot_error_by_setting(name: str, trials: pd.DataFrame) -> Block:
    sampled_trials = trials.dropna(subset=name)
    values, errors = sampled_trials[name], sampled_trials["error"]
    if values.dtype.kind in "if":
        is_log_scale = values.max() > 20 * values.min() > 0
        x, axis = (
            values.tolist(),
            {"type": "log" if is_log_scale else "linear", "exponentformat": "e"},
        )
    else:
        x, axis = list(map(escape_label, values)), {"type": "category"}
    markers = [build_trial_trace(x, errors)]
    chart = build_figure(
        markers, axis | {"nticks": 4}, _build_error_axis(errors), height=170, hovermode="closest"
    )
    return Block(name, figure=chart, is_small=True)
