"""Aggregate per-series scores into a table of models, and format it as text."""

import pandas as pd

from rnncast.data.backtest_forecasts import METRIC_LABELS
from rnncast.data.notes import format_count
from rnncast.data.split import Split
from rnncast.evaluation.significance import (
    SIGNIFICANCE_LEVEL,
    compare_with_best,
    compute_mean_ranks,
)

METRIC_HEADINGS = {"smape": "sMAPE", "smape_median": "median", "smape_rank": "rank", "mase": "MASE"}
METRIC_HEADINGS |= {"mae": "MAE", "rmse": "RMSE", "rmsse": "RMSSE", "wape": "WAPE", "bias": "bias"}


def build_leaderboard(
    scores_by_model: dict[str, pd.DataFrame], metric: str = "smape"
) -> pd.DataFrame:
    """Return one row per model with means over series, sorted by `metric`."""
    board = pd.DataFrame({name: scores.mean() for name, scores in scores_by_model.items()}).T
    for metric_name in dict.fromkeys(("smape", "mase", metric)):
        table = pd.DataFrame(
            {name: scores[metric_name] for name, scores in scores_by_model.items()}
        )
        board[f"{metric_name}_median"] = table.dropna(how="all").median()
        board[f"{metric_name}_rank"] = compute_mean_ranks(table)
        if metric_name == metric:
            board["p_value"] = compare_with_best(table).adjusted_p_values
    board["series"] = [len(scores) for scores in scores_by_model.values()]
    board["mase_undefined"] = [
        int(scores["mase"].isna().sum()) for scores in scores_by_model.values()
    ]
    return board.sort_values(metric, kind="stable").rename_axis("model").reset_index()


def build_grouped_leaderboard(
    grouped: dict[str | None, dict[str, pd.DataFrame]], metric: str
) -> pd.DataFrame:
    """Return the bottom-level leaderboard, followed by one per grouping of totals."""
    boards = {name: build_leaderboard(scores, metric) for name, scores in grouped.items()}
    board = pd.concat(boards.values(), ignore_index=True)
    if len(boards) > 1:
        board.insert(
            1, "total", [name for name, group_board in boards.items() for _ in group_board.index]
        )
    return board


def format_leaderboard(board: pd.DataFrame) -> str:
    """Return the main columns of `board` as text for a terminal."""
    prefix_labels = {"coverage": "in", "met": "under"}
    name_parts = {name: name.partition("_") for name in board}
    coverage_headings = {
        name: f"{prefix_labels[prefix]} {percent}%"
        for name, (prefix, _, percent) in name_parts.items()
        if prefix in prefix_labels
    }
    names = board.filter(["total", "model"]).fillna("series")
    table = board.set_index([cells.rename(None) for _, cells in names.items()])
    table = table.filter([*METRIC_HEADINGS, *coverage_headings]).rename(
        columns=METRIC_HEADINGS | coverage_headings
    )
    return table.to_string(float_format="{:.4g}".format, na_rep="-")


def select_bottom_level(board: pd.DataFrame) -> pd.DataFrame:
    return board[board["total"].isna()] if "total" in board else board


def describe_leaderboard(full_board: pd.DataFrame, split: Split, metric: str) -> list[str]:
    board = select_bottom_level(full_board)
    lines = [
        f"Backtest of {board['series'].max():,} series, {split.horizon:,} steps ahead, from "
        f"{format_count(split.cutoff_count, 'cut-off')}. Means over series:",
        format_leaderboard(full_board),
    ]
    compared = board.dropna(subset="p_value")
    if len(compared):
        best = board.loc[board["p_value"].isna(), "model"].iloc[0]
        lines.append(f"{best} has the best mean rank by {METRIC_LABELS[metric]}.")
        for row in compared.itertuples():
            conclusion = (
                "is significantly worse"
                if row.p_value < SIGNIFICANCE_LEVEL
                else "is not significantly different"
            )
            lines.append(f"  {row.model} {conclusion} (p = {row.p_value:.2g}).")
    if undefined_count := board["mase_undefined"].max():
        lines.append(
            f"MASE is undefined for {undefined_count:,} series, which its mean leaves out."
        )
    return lines
