"""The report page of a study: an overview, then one section per data set."""

from typing import Any

import pandas as pd

from rnncast.data.notes import Note, format_count, format_list
from rnncast.evaluation.significance import SIGNIFICANCE_LEVEL
from rnncast.report import charts, traces
from rnncast.report.page import Block, Finding, Page, Section, format_cell

ERROR_HEADINGS = {"smape": "sMAPE", "smape_median": "Median sMAPE", "smape_rank": "Mean rank"}
ERROR_HEADINGS |= {"mase": "MASE", "mase_median": "Median MASE", "mae": "MAE", "rmse": "RMSE"}
COUNT_HEADINGS = {
    "series": "Series",
    "replaced": "Fallbacks",
    "seeds": "Seeds",
    "smape_sd": "sMAPE s.d.",
}
SUBSAMPLE_CAPTION = " Errors in brackets are on a sample of the series, and cannot be compared."
MAX_VISIBLE_EXAMPLE_MODELS = 4  # visible initially; the legend toggles the others
MAX_EXAMPLE_STEPS = 300


def build_study_page(
    title: str,
    accuracy: pd.DataFrame,
    cost: pd.DataFrame,
    tests: pd.DataFrame,
    fits: list[dict[str, Any]],
    searches: list[dict[str, Any]],
    notes: list[Note],
) -> Page:
    sections = _build_sections(accuracy, cost, tests, fits, searches)
    return Page("Study", title, _build_findings(accuracy, cost, tests), sections, notes)


def _build_findings(
    accuracy: pd.DataFrame, cost: pd.DataFrame, tests: pd.DataFrame
) -> list[Finding]:
    seconds = cost["total"]
    dataset_names, model_count = list(accuracy["data"].unique()), accuracy["model"].nunique()
    seconds_by_model = cost.groupby("model")["total"].sum()
    return [
        Finding(
            "What was compared?",
            f"{format_count(model_count, 'model')}, {format_count(len(dataset_names), 'data set')}",
            _describe_scope(accuracy),
        ),
        _summarize_best_model(accuracy, tests),
        Finding(
            "What did it cost?",
            _format_duration(seconds.sum()),
            [
                f"For one seed each. {seconds_by_model.idxmax()} took longest: "
                f"{_format_duration(seconds_by_model.max())}."
            ],
        ),
    ]


def _describe_scope(accuracy: pd.DataFrame) -> list[str]:
    dataset_names, subsampled = list(accuracy["data"].unique()), accuracy[_is_subsampled(accuracy)]
    lines = [
        f"The models forecast the held-out end of the series in {format_list(dataset_names, 8)}."
    ]
    if len(subsampled):
        descriptions = [
            f"{row.model} on {row.series:,} in {row.data}" for row in subsampled.itertuples()
        ]
        lines.append(f"Some ran on only a sample of the series: {format_list(descriptions, 4)}.")
    if len(accuracy) < len(dataset_names) * accuracy["model"].nunique():
        lines.append("Not every model ran on every data set.")
    return lines


def _is_subsampled(accuracy: pd.DataFrame) -> pd.Series:
    """Return a mask of the rows scored on a subsample, which are not comparable with the rest."""
    return accuracy["series"] < accuracy.groupby("data")["series"].transform("max")


def _bracket_subsampled_errors(accuracy: pd.DataFrame) -> pd.DataFrame:
    """Return `accuracy` with subsampled errors as bracketed text, which is never highlighted."""
    is_subsampled, errors = _is_subsampled(accuracy), accuracy.filter(list(ERROR_HEADINGS))
    bracketed = errors.map(lambda error: f"({format_cell(error)})")
    return accuracy.assign(
        **errors.astype(object).mask(errors.notna().mul(is_subsampled, axis=0), bracketed)
    )


def _summarize_best_model(accuracy: pd.DataFrame, tests: pd.DataFrame) -> Finding:
    comparable = accuracy[~_is_subsampled(accuracy)]
    best = comparable.sort_values("smape", kind="stable").groupby("data").head(1)
    wins = best.groupby("model")["data"].agg(list).sort_values(key=lambda names: -names.map(len))
    significant_wins = {
        dataset_name
        for dataset_name, model in best[["data", "model"]].values
        if _is_significantly_best(tests, dataset_name, model)
    }
    lines = []
    for model, won_datasets in wins.head(4).items():
        insignificant_wins = [
            dataset_name for dataset_name in won_datasets if dataset_name not in significant_wins
        ]
        significance_text = "Its lead is significant."
        if insignificant_wins:
            source_text = (
                f" on {format_list(insignificant_wins)}"
                if len(insignificant_wins) < len(won_datasets)
                else ""
            )
            significance_text = f"Its lead is not significant{source_text}."
        lines.append(
            f"{model} has the lowest mean sMAPE on {format_list(won_datasets)}. {significance_text}"
        )
    if len(comparable) < len(accuracy):
        lines.append("Scores on a sample do not count here.")
    answer = wins.index[0]
    if not significant_wins:
        answer = "No clear winner"
    elif (wins.map(len) == len(wins.iloc[0])).sum() > 1 or significant_wins.isdisjoint(
        wins.iloc[0]
    ):
        answer = "It depends on the data"
    if accuracy["model"].nunique() == 1:
        answer, lines = wins.index[0], ["It was the only one."]
    return Finding("Which model did best?", answer, lines)


def _is_significantly_best(tests: pd.DataFrame, dataset_name: str, model: str) -> bool:
    """Return whether every other model is significantly worse than `model`."""
    rows = tests[(tests["data"] == dataset_name) & (tests["test"] == "all models")]
    others = rows.loc[rows["model"] != model, "p_against_best"]
    return len(others) > 0 and bool((others < SIGNIFICANCE_LEVEL).all())


def _format_duration(seconds: float) -> str:
    if seconds < 0.1:
        return "under 0.1 s"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:,.0f} min"


def _build_sections(
    accuracy: pd.DataFrame, cost: pd.DataFrame, tests: pd.DataFrame, *details: Any
) -> list[Section]:
    """Return the overview and data set sections; `details` go to `_build_dataset_blocks`."""
    dataset_names, models = list(accuracy["data"].unique()), list(accuracy["model"].unique())
    grid = _bracket_subsampled_errors(accuracy).pivot(index="model", columns="data", values="smape")
    grid = grid.loc[models, dataset_names]
    grid.insert(0, " ", grid.index, allow_duplicates=True)
    caption = "Lower is better. A dash means that the model did not run there."
    caption += SUBSAMPLE_CAPTION * bool(_is_subsampled(accuracy).any())
    overview = Block("Mean sMAPE", caption, table=grid, highlight_min_columns=tuple(dataset_names))
    return [
        Section(
            "Overview",
            [overview, *_plot_rank_diagrams(tests[~tests["data"].isin(dataset_names)])]
            if len(dataset_names) > 1
            else [],
        ),
        *(
            Section(name, _build_dataset_blocks(name, accuracy, cost, tests, *details))
            for name in dataset_names
        ),
    ]


def _plot_rank_diagrams(tests: pd.DataFrame) -> list[Block]:
    return [
        charts.plot_rank_diagram(f"Ranks: {test}", rows["rank"], rows["p_against_best"], "sMAPE")
        for test, rows in tests.set_index("model").groupby("test", sort=False)
    ]


def _build_dataset_blocks(
    name: str,
    accuracy: pd.DataFrame,
    cost: pd.DataFrame,
    tests: pd.DataFrame,
    all_fits: list[dict[str, Any]],
    all_searches: list[dict[str, Any]],
) -> list[Block]:
    def select_dataset_rows(frame: pd.DataFrame) -> pd.DataFrame:
        return frame[frame["data"] == name].drop(columns="data")

    ranked = accuracy.assign(sampled=_is_subsampled(accuracy)).sort_values(["sampled", "smape"])
    leaderboard = select_dataset_rows(_bracket_subsampled_errors(ranked))
    order, line_styles = (
        list(leaderboard["model"]),
        traces.assign_line_styles(list(leaderboard["model"])),
    )
    headings = {"model": "Model"} | ERROR_HEADINGS | COUNT_HEADINGS
    table = leaderboard.filter(list(headings)).dropna(axis=1, how="all").rename(columns=headings)
    caption = "Means over series. Fallbacks are series where a simpler method took over."
    caption += SUBSAMPLE_CAPTION * bool(leaderboard["sampled"].any())
    if "sMAPE s.d." in table:
        caption += " s.d. is the standard deviation over seeds."
    blocks = [
        Block(
            "Leaderboard",
            caption,
            table=table,
            highlight_min_columns=tuple(ERROR_HEADINGS.values()),
        )
    ]

    blocks += _plot_rank_diagrams(select_dataset_rows(tests))
    seconds = select_dataset_rows(cost).set_index("model").loc[order].drop(columns="total")
    if seconds.to_numpy().any():
        blocks.append(charts.plot_stage_durations(seconds))

    # A data set may have several horizons, and a model several seeds. The first of each is drawn.
    fits = [fit for fit in all_fits if fit["data"] == name]
    first_fits = {fit["model"]: fit for fit in fits[::-1] if fit["horizon"] == fits[0]["horizon"]}
    first_fits = {model: first_fits[model] for model in order if model in first_fits}
    blocks.append(_plot_example_forecasts(first_fits, line_styles))
    if curves := {model: fit["curve"] for model, fit in first_fits.items() if fit["curve"]}:
        blocks.append(charts.plot_training_curves(curves, line_styles))
    if searches := [search for search in all_searches if search["data"] == name]:
        blocks.append(_plot_search_histories(searches, line_styles))
    return blocks


def _plot_example_forecasts(
    fits: dict[str, dict[str, Any]], line_styles: charts.LineStyles
) -> Block:
    best = next(iter(fits.values()))
    actual = best["example"]["actual"][:MAX_EXAMPLE_STEPS]
    steps = range(1, len(actual) + 1)
    chart_traces = [traces.build_history_trace("Actual", steps, actual)] + [
        traces.build_line_trace(
            model, steps, fit["example"]["forecast"][:MAX_EXAMPLE_STEPS], **line_styles[model]
        )
        | {"visible": index < MAX_VISIBLE_EXAMPLE_MODELS or "legendonly"}
        for index, (model, fit) in enumerate(fits.items())
    ]
    return Block(
        "Example forecasts",
        f"The data set's first series, {best['scores']['series'][0]}."
        + f" Only the first {MAX_EXAMPLE_STEPS} steps are drawn."
        * (len(best["example"]["actual"]) > MAX_EXAMPLE_STEPS)
        + " Click a name to show or hide a model.",
        charts.build_figure(
            chart_traces, charts.build_integer_axis("Held-out step", len(steps)), {}
        ),
    )


def _plot_search_histories(searches: list[dict[str, Any]], line_styles: charts.LineStyles) -> Block:
    chart_traces = []
    for search in searches:
        trials = pd.DataFrame(search["trials"]).astype({"error": float})
        groups = trials.get("group", pd.Series("", trials.index))
        running_minimum = trials["error"].fillna(float("inf")).groupby(groups).cummin()
        best = running_minimum.groupby(trials["trial"]).mean()
        has_several_horizons = sum(other["model"] == search["model"] for other in searches) > 1
        name = search["model"] + f", horizon {search['horizon']}" * has_several_horizons
        chart_traces.append(
            traces.build_line_trace(
                name, best.index.tolist(), best, shape="hv", **line_styles[search["model"]]
            )
        )
    x = charts.build_integer_axis("Trial", max(len(trace["x"]) for trace in chart_traces))
    return Block(
        "Searches",
        "The lowest validation error so far. Trial 0 is the recipe as it was given.",
        charts.build_figure(
            chart_traces, x, charts.build_axis("Validation error"), showlegend=True
        ),
    )
