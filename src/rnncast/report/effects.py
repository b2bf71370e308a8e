"""The covariate and event effects of `Model.effects`, as a table and a bar chart."""

import pandas as pd

from rnncast.base.predictor import Predictor
from rnncast.data.effect import Effect
from rnncast.report import charts
from rnncast.report.page import Block, format_cell
from rnncast.report.traces import BLUE, ORANGE, TEXT_COLOR, to_json_numbers

MAX_PLOTTED_EFFECTS = 15
MAX_LABEL_LENGTH = 30  # characters; a longer label leaves no width for the bars on a phone


def build_effect_blocks(predictor: Predictor) -> list[Block]:
    effects = [
        effect.replace_fields(name=f"{path}: {effect.name}") if path else effect
        for path, component in predictor.iter_predictors()
        for effect in component.get_effects()
    ]
    if not effects:
        return []
    rows = [
        (
            effect.name,
            effect.change,
            effect.format_size(),
            " to ".join(_format_interval_bound(effect, end) for end in (effect.low, effect.high)),
        )
        for effect in effects
    ]
    table = pd.DataFrame(rows, columns=["Covariate or event", "Change", "Effect", "95% interval"])
    caption = (
        "What each does to a typical series, as found at fitting. Each series has its own "
        "effects, which show in the parts of its forecast."
    )
    table = table if table["Change"].any() else table.drop(columns="Change")
    relative_effects = [effect for effect in effects if effect.unit == "%"]
    table_block = Block("Effects", caption, table=table, is_half_width=True, wrap_text=True)
    return (
        [table_block, _plot_effects(relative_effects)]
        if len(relative_effects) > 1
        else [table_block]
    )


def _format_interval_bound(effect: Effect, bound: float) -> str:
    return (
        effect.replace_fields(size=bound).format_size()
        if effect.unit == "%"
        else format_cell(bound)
    )


def _plot_effects(effects: list[Effect]) -> Block:
    largest = sorted(effects, key=lambda effect: -abs(effect.size))[:MAX_PLOTTED_EFFECTS]
    largest.sort(key=lambda effect: -effect.size)
    bars = charts.build_bar_trace([effect.size for effect in largest], BLUE)
    bars["marker"] = {"color": [ORANGE if effect.size < 0 else BLUE for effect in largest]}
    bars["error_x"] = {
        "array": to_json_numbers([effect.high - effect.size for effect in largest]),
        "arrayminus": to_json_numbers([effect.size - effect.low for effect in largest]),
        "color": TEXT_COLOR,
        "thickness": 1,
    }
    names = [f"{effect.name} {effect.change}".strip() for effect in largest]
    names = [
        name if len(name) <= MAX_LABEL_LENGTH else f"{name[: MAX_LABEL_LENGTH - 1]}…"
        for name in names
    ]
    caption = "The lines are 95% intervals."
    if len(largest) < len(effects):
        caption += f" These are the largest {len(largest)} of {len(effects)}."
    axis = charts.build_axis("Effect", ticksuffix="%")
    return Block("The largest effects", caption, charts.build_row_figure([bars], names, axis))
