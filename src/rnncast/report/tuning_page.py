"""The report page of a hyperparameter search."""

import pandas as pd

from rnncast.data.messages import Message, Option
from rnncast.data.notes import Note, format_count, format_list
from rnncast.io.dataset import Dataset
from rnncast.models.recipe import Recipe
from rnncast.report import charts, findings
from rnncast.report.page import Block, Finding, Page, Section

MAX_GROUPS = 12
MAX_LISTED_TRIALS = 10


def build_tuning_page(
    dataset: Dataset,
    recipe: Recipe,
    trials: pd.DataFrame,
    finalists: pd.DataFrame | None,
    notes: list[Note],
) -> Page:
    settings = list(
        trials.columns.drop(["group", "trial", "error", "seconds", "resumed"], errors="ignore")
    )
    seconds = trials["seconds"].sum()
    lines = [
        f"They varied {format_count(len(settings), 'setting')} and took {seconds:,.0f} s in all."
    ]
    if "group" in trials:
        groups = list(trials.groupby("group", sort=False))
        lines.append(f"Each of {format_count(len(groups), 'group')} had its own search.")
        if len(groups) > MAX_GROUPS:
            lines.append(f"The first {MAX_GROUPS} are shown.")
        sections = [
            Section(str(name), _build_search_blocks(group_trials, settings))
            for name, group_trials in groups[:MAX_GROUPS]
        ]
    else:
        setting_plots = [charts.plot_error_by_setting(name, trials) for name in settings]
        sections = [
            Section("The search", _build_search_blocks(trials, settings)),
            Section("Error by setting", setting_plots),
        ]
    recipe_block = Block(
        recipe.name,
        Message("Save this as a .toml file and give it as ", Option("model"), "."),
        code=recipe.to_toml(),
    )
    targets = format_list(dataset.long_form_config.target, 3)
    return Page(
        "Tuning",
        f"{recipe.name.removesuffix('-tuned')} on {targets}",
        [
            findings.summarize_dataset(dataset),
            Finding("What was tried?", format_count(len(trials), "trial"), lines),
            findings.summarize_tuning(finalists),
        ],
        [*sections, Section("The chosen recipe", [recipe_block])],
        notes,
        dataset.describe(),
    )


def _build_search_blocks(trials: pd.DataFrame, settings: list[str]) -> list[Block]:
    finite_trials = trials[trials["error"] < float("inf")]
    best_trials = finite_trials.nsmallest(MAX_LISTED_TRIALS, "error")[
        ["trial", "error", "seconds", *settings]
    ]
    best_trials = best_trials.convert_dtypes().astype(object).where(best_trials.notna(), None)
    caption = "A dash is the setting of the recipe as it was given."
    return [
        charts.plot_search_history("History", trials),
        Block("Best trials", caption, table=best_trials, highlight_min_columns=("error",)),
    ]
