"""Hyperparameter search: rounds of trials, then re-scoring of the best and the initial recipe."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from rnncast.data.errors import InputError
from rnncast.data.fingerprint import compute_fingerprint
from rnncast.data.messages import Message, Option
from rnncast.data.notes import Note
from rnncast.data.panel import Panel
from rnncast.data.split import Split
from rnncast.evaluation.search_space import (
    SearchSpace,
    apply_parameters,
    build_search_space,
    check_search_space,
)
from rnncast.evaluation.trial import (
    VALIDATION_ORIGIN_COUNT,
    TrialScore,
    build_validation_splits,
    compute_mean_error,
    is_significantly_better,
    score_trial,
)
from rnncast.evaluation.trial_cache import TrialCache
from rnncast.evaluation.tuners import TUNERS
from rnncast.models.methods.grouped import split_panel_by_group
from rnncast.models.methods.network import DEFAULT_MEMBER_COUNT
from rnncast.models.recipe import Recipe
from rnncast.runtime import parallel

# The number of trials per round must not depend on the core count, or the result would.
MIN_TRIALS_PER_ROUND, MAX_ROUNDS = 4, 13
# Finalists, and ensemble members per finalist, grow with the trial count up to these bounds.
MAX_FINALISTS, TRIALS_PER_FINALIST = 3, 4
MAX_MEMBERS, TRIALS_PER_MEMBER = 3, 16

SplitResolver = Callable[[Split], tuple[Split, list[Note]]]  # see `Dataset.resolve_split`


class SearchResult(NamedTuple):
    """The selected recipe and two tables, whose first column is `group` for a grouped recipe."""

    recipe: Recipe
    trials: pd.DataFrame  # trial, error, seconds, resumed, and the settings
    finalists: pd.DataFrame  # trial, error, seconds, chosen

    def build_notes(self) -> list[Note]:
        """Return notes on the selected recipe, which may not be the trial with the lowest error."""
        table = self.finalists
        groups = table.groupby("group", sort=False) if "group" in table else [("", table)]
        return [
            Note((f"{name}: " if name else "") + _describe_selection(rows)) for name, rows in groups
        ]


def _describe_selection(finalists: pd.DataFrame) -> str:
    if len(finalists) == 1:
        return "The recipe stays as it was given: no other trial was scored again."
    errors, chosen = finalists["error"], finalists[finalists["chosen"]].iloc[0]
    rescoring_text = f"Scored again with new seeds at {VALIDATION_ORIGIN_COUNT} origins,"
    if chosen["trial"]:
        return (
            f"Trial {chosen['trial']} is chosen. {rescoring_text} it has an error of "
            f"{chosen['error']:.4g}, against {errors.iloc[0]:.4g} for the recipe as it was given."
        )
    return (
        f"The recipe stays as it was given. {rescoring_text} it has an error of "
        f"{errors.iloc[0]:.4g}, and no trial is clearly better: "
        f"the best has {errors.iloc[1:].min():.4g}."
    )


def tune_recipe(
    recipe: Recipe,
    panel: Panel,
    horizon: int,
    trial_count: int,
    tuner: str,
    seed: int,
    resolve_split: SplitResolver,
    space: SearchSpace | None = None,
) -> SearchResult:
    """Run `trial_count` trials per group and return the selected recipe.

    Trial 0 is `recipe` itself, which is kept unless another trial is significantly better.
    """
    check_search(recipe, panel, horizon, tuner, space)
    group_panels = split_panel_by_group(panel, recipe.group) if recipe.group else {"": panel}
    identity = (
        recipe.to_toml(),
        panel.compute_digest(),
        horizon,
        tuner,
        seed,
        parallel.has_deadline(),
    )
    trial_cache = TrialCache(compute_fingerprint(identity))
    searches = {}
    for index, (name, group_panel) in enumerate(group_panels.items()):
        initial_recipe = recipe.get_group_recipe(name)
        splits = [
            resolve_split(split)[0] for split in build_validation_splits(group_panel, horizon)
        ]
        scorer = TrialScorer(trial_cache, name, seed, splits)
        with parallel.enter_stage(1 / len(group_panels), 1 / (len(group_panels) - index)):
            group_space = space or build_search_space(initial_recipe, group_panel, horizon)
            searches[name] = _run_search(initial_recipe, group_space, trial_count, tuner, scorer)
    trial_cache.delete_checkpoint()
    if not recipe.group:
        return searches[""]
    recipes, *tables = (dict(zip(searches, field)) for field in zip(*searches.values()))
    joined = (pd.concat(table, names=["group"]).reset_index(level=0) for table in tables)
    return SearchResult(
        recipe.replace_fields(groups=recipes), *(table.reset_index(drop=True) for table in joined)
    )


def check_search(
    recipe: Recipe, panel: Panel, horizon: int, tuner: str, space: SearchSpace | None = None
) -> None:
    """Raise InputError, before any training, for an untunable recipe, `tuner` or `space`."""
    if tuner not in TUNERS:
        raise InputError(Option("tuner"), f" must be {' or '.join(TUNERS)}, not {tuner!r}.")
    if recipe.method != "network":
        advice = (
            Message("Use ", Option("preset", "best"), ".")
            if recipe.method == "auto"
            else "Choose a network."
        )
        raise InputError(f"{recipe.name} has nothing to tune. ", advice)
    space = space or build_search_space(recipe, panel, horizon)
    check_search_space(space, recipe)
    with TUNERS[tuner](space, MIN_TRIALS_PER_ROUND, 0):
        pass


# A recipe and a repetition index: 0 in the search, then 1 + the split index for finalists.
TrialTask = tuple[Recipe, int]


@dataclass(eq=False)
class TrialScorer:
    """Scores recipes on one group's series, through `trial_cache`."""

    trial_cache: TrialCache
    group: str
    seed: int
    splits: Sequence[Split]  # the first has all series of the group

    def compute_cache_key(self, task: TrialTask) -> str:
        return compute_fingerprint(self.group, task[0].to_toml(), task[1])

    def score_trials(self, tasks: Sequence[TrialTask]) -> list[TrialScore]:
        entries = self.trial_cache.entries
        pending = list(
            {
                self.compute_cache_key(task): task
                for task in tasks
                if self.compute_cache_key(task) not in entries
            }.values()
        )
        # Schedule the largest networks first, to balance the workers' load.
        pending.sort(key=lambda task: -task[0].network.layers * task[0].network.size)
        arguments = [
            (recipe, self.splits[max(repetition - 1, 0)], self.seed + repetition)
            for recipe, repetition in pending
        ]
        parallel.report_progress(1 - len(pending) / len(tasks))
        with parallel.enter_stage(len(pending) / len(tasks)):
            for index, result in parallel.iter_task_results(score_trial, arguments):
                self.trial_cache.add_score(self.compute_cache_key(pending[index]), result)
        return [TrialScore(*entries[self.compute_cache_key(task)]) for task in tasks]


def _run_search(
    initial_recipe: Recipe, space: SearchSpace, trial_count: int, tuner: str, scorer: TrialScorer
) -> SearchResult:
    finalist_count = min(max(trial_count // TRIALS_PER_FINALIST, 1), MAX_FINALISTS)
    member_count = min(
        max(trial_count // TRIALS_PER_MEMBER, 1),
        MAX_MEMBERS,
        initial_recipe.members or DEFAULT_MEMBER_COUNT,
    )
    search_fraction = (
        trial_count / (trial_count + (finalist_count + 1) * VALIDATION_ORIGIN_COUNT * member_count)
        if trial_count > 1
        else 1
    )
    with parallel.enter_stage(search_fraction, search_fraction):
        recipes, trial_table = _run_trials(initial_recipe, space, trial_count, tuner, scorer)
    # Duplicates of an earlier trial or of the initial recipe cannot be finalists.
    is_distinct = ~pd.Series([recipe.to_toml() for recipe in recipes]).duplicated()
    candidates = trial_table[is_distinct & (trial_table["error"] < math.inf)].drop(
        0, errors="ignore"
    )
    finalist_indices = [0, *candidates.nsmallest(finalist_count, "error").index]
    with parallel.enter_stage(1 - search_fraction):
        if len(finalist_indices) == 1 or parallel.get_remaining_seconds() <= 0:
            parallel.report_progress(1)
            initial_row = trial_table.loc[[0], ["trial", "error"]].assign(seconds=0.0, chosen=True)
            return SearchResult(initial_recipe, trial_table, initial_row)
        finalists = _rescore_finalists(
            {
                index: recipes[index].replace_fields(members=member_count)
                for index in finalist_indices
            },
            scorer,
        )
    return SearchResult(
        recipes[finalists.loc[finalists["chosen"], "trial"].item()], trial_table, finalists
    )


def _run_trials(
    initial_recipe: Recipe, space: SearchSpace, trial_count: int, tuner: str, scorer: TrialScorer
) -> tuple[list[Recipe], pd.DataFrame]:
    """Return the recipes and the table of trials; a trial fits one network at the last origin."""
    rows: list[dict[str, object]] = []
    recipes: list[Recipe] = []
    scores: list[TrialScore] = []
    with TUNERS[tuner](space, trial_count, scorer.seed) as ask:
        while len(rows) < trial_count and (not rows or parallel.get_remaining_seconds() > 0):
            round_size = min(
                max(MIN_TRIALS_PER_ROUND, math.ceil(trial_count / MAX_ROUNDS)),
                trial_count - len(rows),
            )
            suggestions = [ask() if rows or index else ({}, float) for index in range(round_size)]
            recipes += [
                apply_parameters(parameters, initial_recipe, len(scorer.splits[0].panel))
                for parameters, _ in suggestions
            ]
            tasks = [(recipe.replace_fields(members=1), 0) for recipe in recipes[-round_size:]]
            with parallel.enter_stage(round_size / trial_count):
                scores += scorer.score_trials(tasks)
            errors = [score.compute_error(scores[0]) for score in scores]
            max_finite_error = max(filter(math.isfinite, errors), default=1e6)
            for trial, ((parameters, tell), task) in enumerate(zip(suggestions, tasks), len(rows)):
                tell(min(errors[trial], max_finite_error))
                row = {"trial": trial, "error": errors[trial], "seconds": scores[trial].seconds}
                rows.append(
                    row
                    | {"resumed": scorer.compute_cache_key(task) in scorer.trial_cache.resumed_keys}
                    | parameters
                )
    return recipes, pd.DataFrame(rows)


def _rescore_finalists(recipes: dict[int, Recipe], scorer: TrialScorer) -> pd.DataFrame:
    """Score `recipes` with new seeds and more origins, to remove the search's selection bias."""
    repetitions = range(1, VALIDATION_ORIGIN_COUNT + 1)
    results = iter(
        scorer.score_trials(
            [(recipe, repetition) for recipe in recipes.values() for repetition in repetitions]
        )
    )
    scores = {trial: [next(results) for _ in repetitions] for trial in recipes}
    errors = {
        trial: compute_mean_error(trial_scores, scores[0]) for trial, trial_scores in scores.items()
    }
    better = [
        trial
        for trial, trial_scores in scores.items()
        if is_significantly_better(trial_scores, scores[0])
    ]
    chosen = min(better, key=errors.__getitem__, default=0)
    rows = [
        (trial, errors[trial], sum(score.seconds for score in trial_scores), trial == chosen)
        for trial, trial_scores in scores.items()
    ]
    return pd.DataFrame(rows, columns=["trial", "error", "seconds", "chosen"])
