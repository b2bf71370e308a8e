"""Cold-start accuracy: series with a short history (`short`) or none (`new`) among long ones.

    python bench/cold_start.py DATA [--preset P] [short|new]

DATA has everyday/, driven/ and nn5_daily_imputed.parquet. Every fifth series is truncated to its
last few values, or withheld entirely. Errors are divided by each series' total, then averaged.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import rnncast

DECILES = np.arange(1, 10) / 10
LEVELS = [20, 40, 60, 80]
DECILE_COLUMNS = [*(f"forecast-lo-{level}" for level in LEVELS[::-1]), "forecast"]
DECILE_COLUMNS += [f"forecast-hi-{level}" for level in LEVELS]
BASE_COLUMNS = ["unique_id", "ds", "y"]

# Data set -> (horizon, truncated history length, steps dropped from the end per cut-off).
SHORT_HISTORY_CASES = {
    "everyday/aus_retail": (12, 6, (0, 7)),
    "everyday/walmart_stores": (13, 13, (39, 26)),
    "everyday/tra_state_trips": (4, 3, (0, 3)),
    "driven/rossmann": (28, 5, (0, 200)),
    "nn5_daily_imputed": (28, 5, (0, 15)),
}
# Data set -> (horizon, known columns, static columns). Five-fold cross-validation over series.
NO_HISTORY_CASES = {
    "driven/frat_promo": (
        8,
        ["price", "base_price", "feature", "display", "tpr_only"],
        ["store", "category", "manufacturer"],
    ),
    "driven/rossmann": (
        28,
        ["open", "promo", "state_holiday", "school_holiday"],
        ["store_type", "assortment"],
    ),
    "everyday/aus_retail": (12, [], ["State", "Industry"]),
}


def compute_scores(actual, deciles):
    """Return the median's scaled absolute error, the scaled quantile loss and 80% coverage."""
    errors = actual["y"].to_numpy()[:, None] - deciles
    losses = (
        np.abs(errors[:, 4]),
        2 * np.maximum(DECILES * errors, (DECILES - 1) * errors).mean(axis=1),
    )
    totals = (
        actual.assign(error=losses[0], loss=losses[1]).groupby("unique_id").sum(numeric_only=True)
    )
    coverage = np.mean((errors[:, 0] >= 0) & (errors[:, -1] <= 0))
    return (totals["error"] / totals["y"]).mean(), (totals["loss"] / totals["y"]).mean(), coverage


def forecast_and_score(table, actual, horizon, **options):
    forecast = rnncast.forecast(
        table, horizon, point="median", level=LEVELS, gaps="missing", quiet=True, **options
    )
    return compute_scores(
        actual, actual[BASE_COLUMNS].merge(forecast, how="left")[DECILE_COLUMNS].to_numpy()
    )


def evaluate_short_history(data_directory, **options):
    """Print the error with a truncated history against that with the full history."""
    results = []
    for name, (horizon, history_length, cutoffs) in SHORT_HISTORY_CASES.items():
        table, rows = pd.read_parquet(data_directory / f"{name}.parquet")[BASE_COLUMNS], []
        is_cold_start = table["unique_id"].isin(table["unique_id"].unique()[::5])
        for cutoff in cutoffs:
            steps_to_origin = (
                table.groupby("unique_id").cumcount(ascending=False) - cutoff - horizon
            )
            actual = table[is_cold_start & steps_to_origin.between(-horizon, -1)].dropna()
            histories = (
                table[
                    (steps_to_origin >= 0) & (~is_cold_start | (steps_to_origin < history_length))
                ],
                table[steps_to_origin >= 0],
            )
            rows.append(
                [forecast_and_score(history, actual, horizon, **options) for history in histories]
            )
        (truncated_error, _, coverage), (full_error, _, _) = np.mean(rows, axis=0)
        print(
            f"{name:25} short {truncated_error:.3f}  whole {full_error:.3f}  "
            f"80% covers {coverage:.0%}",
            flush=True,
        )
        results.append((np.log(truncated_error / full_error), coverage))
    ratio, coverage = np.mean(results, axis=0)
    print(f"short over whole {np.exp(ratio):.2f}, 80% covers {coverage:.0%}")


def compute_group_deciles(history, actual, column):
    """Return the benchmark [row, decile]: empirical deciles per value of the static `column`."""
    group_deciles = history.groupby(column, observed=True)["y"].quantile(DECILES).unstack()
    deciles = group_deciles.reindex(actual[column]).to_numpy()
    return np.where(np.isnan(deciles), history["y"].quantile(DECILES).to_numpy(), deciles)


def evaluate_no_history(data_directory, **options):
    """Print the quantile loss of series without history against that of the benchmark."""
    for name, (horizon, known, static) in NO_HISTORY_CASES.items():
        table = pd.read_parquet(data_directory / f"{name}.parquet")[
            [*BASE_COLUMNS, *known, *static]
        ]
        steps_to_origin = table.groupby("unique_id").cumcount(ascending=False) - horizon
        rows = []
        for fold in range(5):
            is_withheld = table["unique_id"].isin(table["unique_id"].unique()[fold::5])
            actual = table[is_withheld & (steps_to_origin < 0)].dropna(subset="y")
            input_table = table.assign(y=table["y"].mask(steps_to_origin < 0))[
                ~is_withheld | (steps_to_origin < 0)
            ]
            model_scores = forecast_and_score(
                input_table, actual, horizon, known=known, static=static, **options
            )
            # The benchmark gets the best static column and history length in hindsight.
            histories = [
                table[~is_withheld & steps_to_origin.between(0, span - 1)]
                for span in (horizon, 52, np.inf)
            ]
            benchmark_losses = [
                compute_scores(actual, compute_group_deciles(history, actual, column))[1]
                for history in histories
                for column in static
            ]
            rows.append([*model_scores[1:], *benchmark_losses])
        loss, coverage, *benchmark_losses = np.mean(rows, axis=0)
        print(
            f"{name:25} quantile loss {loss:.3f}  "
            f"by the best static column {min(benchmark_losses):.3f}  80% covers {coverage:.0%}",
            flush=True,
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", rnncast.ForecastWarning)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", nargs="?", choices=["short", "new"])
    parser.add_argument("--preset", default="default")
    arguments = parser.parse_args()
    for name, evaluate in {"short": evaluate_short_history, "new": evaluate_no_history}.items():
        if arguments.part in (None, name):
            evaluate(arguments.data, preset=arguments.preset)
