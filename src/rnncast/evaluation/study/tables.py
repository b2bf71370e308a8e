"""Tabulate a study's fit and search records: accuracy, cost and significance tests."""

from typing import Any

import pandas as pd

from rnncast.data.notes import Note
from rnncast.evaluation.significance import compare_with_best, compute_mean_ranks
from rnncast.evaluation.study.spec import ComparisonSpec, Study

STUDY_METRICS = ["smape", "mase", "mae", "rmse"]
TIMED_STAGES = ["preparation", "tuning", "training", "forecasting"]
KEY_COLUMNS = ["data", "model"]
ALL_DATASETS_LABEL = "all data sets"


def tabulate_results(
    study: Study, fits: list[dict[str, Any]], searches: list[dict[str, Any]], notes: list[Note]
) -> dict[str, Any]:
    """Return the fields of the `Tables` that `run_study` returns."""
    series = pd.concat(
        [
            pd.DataFrame({key: fit[key] for key in (*KEY_COLUMNS, "seed")} | fit["scores"])
            for fit in fits
        ],
        ignore_index=True,
    )
    near_zero = series["data"].isin([spec.name for spec in study.data if spec.near_zero])
    series["smape"] = series["smape"].mask(near_zero, series["smape_near_zero"])
    series = series[[*KEY_COLUMNS, "seed", "series", *STUDY_METRICS]]
    by_series = series.groupby([*KEY_COLUMNS, "series"], sort=False)[STUDY_METRICS].mean()

    by_seed = (
        series.groupby([*KEY_COLUMNS, "seed"], sort=False)[STUDY_METRICS]
        .mean()
        .groupby(KEY_COLUMNS, sort=False)
    )
    accuracy = by_seed.mean().join(by_seed.std().add_suffix("_sd"))
    accuracy = accuracy.join(
        by_series.groupby(KEY_COLUMNS)[STUDY_METRICS[:2]].median().add_suffix("_median")
    )
    accuracy["series"], accuracy["seeds"] = by_series.groupby(KEY_COLUMNS).size(), by_seed.size()
    accuracy["replaced"] = (
        pd.DataFrame(fits)
        .groupby([*KEY_COLUMNS, "seed"])["replaced"]
        .sum()
        .groupby(KEY_COLUMNS)
        .max()
    )

    tests = []
    paired: dict[str, dict[str, pd.DataFrame]] = {}
    for data, scores in by_series.groupby("data", sort=False):
        wide = scores.droplevel("data").unstack("model")
        # A model that ran on a sample would restrict every comparison to that sample.
        complete_models = wide["smape"].columns[wide["smape"].notna().all()]
        for metric in STUDY_METRICS[:2]:
            for model, rank in compute_mean_ranks(wide[metric][complete_models]).items():
                accuracy.loc[(data, model), f"{metric}_rank"] = rank
        if len(complete_models) > 1:
            tests.append(_tabulate_rank_test("all models", data, wide["smape"][complete_models]))
        for test in study.select_tests(set(wide["smape"])):
            errors = _select_paired_errors(test, wide["smape"])
            tests.append(_tabulate_rank_test(test.name, data, errors))
            if test.is_paired_by_model:
                paired.setdefault(test.name, {})[data] = errors
    tests += [
        _tabulate_rank_test(name, ALL_DATASETS_LABEL, pd.concat(errors_by_data))
        for name, errors_by_data in paired.items()
        if len(errors_by_data) > 1
    ]

    times = (
        pd.DataFrame(fits)
        .groupby([*KEY_COLUMNS, "seed"], sort=False)[[TIMED_STAGES[0], *TIMED_STAGES[2:]]]
        .sum()
    )
    cost = times.groupby(KEY_COLUMNS, sort=False).mean()
    cost["tuning"] = (
        pd.DataFrame(searches, columns=[*KEY_COLUMNS, "tuning"])
        .groupby(KEY_COLUMNS)["tuning"]
        .sum()
    )
    cost = cost[TIMED_STAGES].astype(float).fillna(0)
    no_tests = _tabulate_rank_test("", "", pd.DataFrame({"": []})).head(0)
    return {
        "title": study.title,
        "accuracy": accuracy.reset_index(),
        "cost": cost.assign(total=cost.sum(axis=1)).round(2).reset_index(),
        "tests": pd.concat(tests or [no_tests], ignore_index=True),
        "series": series,
        "fits": fits,
        "searches": searches,
        "notes": notes,
    }


def _select_paired_errors(test: ComparisonSpec, by_series: pd.DataFrame) -> pd.DataFrame:
    """Return errors with one row per series or, as in the global RNN paper, per model variant."""
    if not test.is_paired_by_model:
        return by_series[list(test.models)]
    return pd.DataFrame(
        {key: by_series[names].mean().to_numpy() for key, names in test.expanded_models.items()}
    )


def _tabulate_rank_test(name: str, data: str, errors: pd.DataFrame) -> pd.DataFrame:
    result = compare_with_best(errors)
    table = pd.DataFrame(
        {
            "test": name,
            "data": data,
            "model": errors.columns,
            "smape": errors.dropna().mean(),
            "rank": compute_mean_ranks(errors),
            "p_overall": result.p_value,
            "p_against_best": result.adjusted_p_values,
        }
    )
    return table.sort_values("rank")
