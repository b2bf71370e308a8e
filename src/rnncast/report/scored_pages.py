"""The report pages of `backtest` and `score`."""

import numpy as np
import pandas as pd

from rnncast.data.backtest_forecasts import METRIC_LABELS, BacktestForecasts
from rnncast.data.notes import Note, format_count, format_list
from rnncast.data.ragged import Floats, Ints
from rnncast.evaluation.leaderboard import select_bottom_level
from rnncast.io.dataset import Dataset
from rnncast.models.benchmark_comparison import SEASONAL_NAIVE_LABEL, BenchmarkComparison
from rnncast.postprocessing.forecast_evaluation import ForecastEvaluation
from rnncast.report import charts, findings, series_ranking, series_tables
from rnncast.report.explorer import ExplorerBuilder, SeriesListing
from rnncast.report.page import Block, Explorer, Finding, Page, Section, format_cell
from rnncast.report.period_names import describe_aggregation, format_period_names

COLUMN_HEADINGS = {"model": "Model", "smape": "sMAPE", "smape_median": "Median sMAPE"}
COLUMN_HEADINGS |= {"smape_rank": "Mean rank", "mase": "MASE", "mae": "MAE", "rmse": "RMSE"}
COLUMN_HEADINGS |= {
    "rmsse": "RMSSE",
    "wape": "WAPE",
    "quantile_loss": "Quantile loss",
    "bias": "Bias",
}
MAX_LISTED_MISSES = 100


def build_backtest_page(
    dataset: Dataset,
    backtest: BacktestForecasts,
    evaluation: ForecastEvaluation,
    grouped_leaderboard: pd.DataFrame,
    comparison: BenchmarkComparison,
    refit: bool,
    notes: list[Note],
) -> Page:
    scores, metric = select_bottom_level(grouped_leaderboard), comparison.measure
    split, leaderboard = backtest.split, scores.set_index("model")
    names = sorted(leaderboard.index, key=lambda name: name == "snaive")
    backtest = BacktestForecasts(split, {name: backtest.models[name] for name in names})
    best_model, best_forecast = names[0], backtest.models[names[0]]

    listing = SeriesListing(dataset, evaluation.panel, bool(evaluation.request.groupings))
    errors = {
        name: series_ranking.reindex_scores(evaluation.scores[name][metric], len(evaluation.panel))
        for name in names
    }
    bottom_errors = pd.DataFrame(errors)[: listing.bottom_series_count]
    outperformed_reasons = list(series_ranking.flag_outperformed_series(bottom_errors, metric))
    reasons = [
        *series_ranking.flag_warned_series(
            dataset.panel.format_labels(), [*dataset.notes, *best_forecast.notes]
        ),
        *outperformed_reasons,
        *series_ranking.flag_high_errors(
            evaluation.scores[best_model], metric, listing.bottom_series_count
        ),
        *series_ranking.flag_low_coverage(
            evaluation.scores[best_model], listing.bottom_series_count
        ),
    ]
    loss_count = sum(np.count_nonzero(reason.severity > 0) for reason in outperformed_reasons)
    explorer_builder = ExplorerBuilder(
        listing,
        split.horizon,
        [
            series_tables.build_evaluation_table(
                evaluation, {name: name for name in names}, include_cutoffs=True
            )
        ],
        list(errors.items()),
        f"Under each model is its {METRIC_LABELS[metric]}. Lower is better.",
        reasons,
        f"Another model beat {best_model} on {loss_count:,} series." if loss_count else "",
        has_history=not evaluation.request.has_temporal_aggregation,
        scale=_compute_aggregate_scale(evaluation),
    )

    blocks = [_build_leaderboard_block(scores, metric, evaluation.request.levels)]
    if len(leaderboard) > 1:
        ranks = leaderboard[f"{metric}_rank"]
        blocks.append(_build_win_loss_block(bottom_errors, metric))
        blocks.append(
            charts.plot_rank_diagram("Ranks", ranks, leaderboard["p_value"], METRIC_LABELS[metric])
        )
    blocks.append(charts.plot_error_by_step(backtest.compute_smape_by_step()))
    if best_forecast.intervals:
        blocks.append(charts.plot_coverage_by_step(best_model, backtest.compute_coverage_by_step()))
    total_blocks = (
        [_build_grouping_scores_block(grouped_leaderboard, evaluation.request.levels)]
        if len(grouped_leaderboard) > len(scores)
        else []
    )

    source_text = f"For {best_model}, from {format_count(len(split.origins), 'forecast')}."
    if evaluation.request.has_temporal_aggregation:
        # The leaderboard scores periods, whereas `comparison` scored single steps.
        model_error, naive_error = leaderboard[metric][[best_model, "snaive"]]
        comparison = BenchmarkComparison(
            measure=metric,
            error=model_error,
            benchmark=SEASONAL_NAIVE_LABEL,
            benchmark_error=naive_error,
        )
        source_text = f"For {best_model}, from the {describe_aggregation(evaluation.request)}."
    mase = leaderboard["mase"][best_model], leaderboard["mase"]["snaive"]
    return Page(
        "Backtest",
        findings.format_page_title(dataset, split.horizon),
        [
            findings.summarize_dataset(dataset),
            findings.summarize_best_model(leaderboard, metric, split.cutoff_count, refit),
            findings.summarize_benchmark(comparison, mase, source_text),
            findings.summarize_coverage(
                {
                    level: leaderboard[f"coverage_{level:g}"][best_model]
                    for level in best_forecast.intervals
                },
                source_text,
            ),
        ],
        [
            Section("Totals", total_blocks),
            Section("Comparison", blocks),
            explorer_builder.build_explorer(),
        ],
        notes,
        dataset.describe(),
    )


def _compute_aggregate_scale(evaluation: ForecastEvaluation) -> Floats | None:
    """Return each series' mean absolute value per period, the unit of its errors, or None."""
    if not evaluation.request.has_temporal_aggregation:
        return None
    scale = pd.Series(np.abs(evaluation.actual)).groupby(evaluation.periods.series).mean()
    return series_ranking.reindex_scores(scale, len(evaluation.panel))


def _apply_headings(leaderboard: pd.DataFrame, levels: tuple[float, ...]) -> pd.DataFrame:
    coverage_headings = {f"coverage_{level:g}": f"In {level:g}%" for level in sorted(levels)}
    quantile_headings = {
        name: f"Under {name.removeprefix('met_')}%" for name in leaderboard.filter(regex="^met_")
    }
    headings = {"total": "Level"} | COLUMN_HEADINGS | coverage_headings | quantile_headings
    return leaderboard.filter(list(headings)).rename(columns=headings)


def _build_leaderboard_block(scores: pd.DataFrame, metric: str, levels: tuple[float, ...]) -> Block:
    table = _apply_headings(scores.assign(smape_rank=scores[f"{metric}_rank"]), levels)
    caption = (
        f"Means over {scores['series'].max():,} series, ordered and ranked by "
        f"{METRIC_LABELS[metric]}. The lowest error in each column is marked."
    )
    if undefined := scores["mase_undefined"].max():
        caption += f" MASE is undefined for {undefined:,} series, which its mean leaves out."
    table = table.drop(columns="Level", errors="ignore")
    return Block(
        "Leaderboard",
        caption,
        table=table,
        highlight_min_columns=tuple(COLUMN_HEADINGS.values())[1:-1],
    )


def _build_win_loss_block(errors: pd.DataFrame, metric: str) -> Block:
    """Count wins, ties and losses in `errors` (series x models) for the first column's model."""
    errors, best_model = errors.dropna(), errors.columns[0]
    rows = []
    for other_model in errors.columns[1:]:
        reduction = series_ranking.compute_error_reduction(
            errors[best_model].to_numpy(), errors[other_model].to_numpy()
        )
        rows.append(
            (
                other_model,
                *(int(mask.sum()) for mask in (reduction > 0, reduction == 0, reduction < 0)),
            )
        )
    caption = (
        f"On how many of {len(errors):,} series {best_model} had a lower {METRIC_LABELS[metric]} "
        "than each other model. The list of series names those that it lost."
    )
    table = pd.DataFrame(rows, columns=["Against", "Won", "Tied", "Lost"])
    return Block(f"Wins and losses of {best_model}", caption, table=table, is_half_width=True)


def _build_grouping_scores_block(leaderboard: pd.DataFrame, levels: tuple[float, ...]) -> Block:
    table, caption = leaderboard.drop(columns="smape_rank"), "Means over series."
    if "total" in leaderboard:
        table = table.fillna({"total": "series"}).sort_values("series", kind="stable")
        caption = "Means over the totals or series of each level, the coarsest first."
    if leaderboard["model"].nunique() == 1:
        table = table.drop(columns="model")
    return Block("Scores", caption, table=_apply_headings(table, levels).dropna(axis=1, how="all"))


def build_score_page(
    dataset: Dataset,
    evaluation: ForecastEvaluation,
    leaderboard: pd.DataFrame,
    miss_indices: Ints,
    exceedances: Floats,
    notes: list[Note],
) -> Page:
    """Return the page for stored forecasts.

    `miss_indices` are the rows far outside the widest interval, worst first, and `exceedances`
    their distances from it in interval widths.
    """
    levels, periods = evaluation.request.levels, evaluation.periods
    forecast_scores = leaderboard[leaderboard["model"] == "forecast"].iloc[0]
    listing = SeriesListing(dataset, evaluation.panel, "total" in leaderboard)
    scores, bottom_count = evaluation.scores["forecast"], listing.bottom_series_count
    table = series_tables.build_evaluation_table(
        evaluation,
        {name: name for name in evaluation.models} | {"forecast": "Forecast"},
        include_cutoffs=False,
    )
    miss_counts = np.bincount(periods.series[miss_indices], minlength=bottom_count)[:bottom_count]
    explorer_builder = ExplorerBuilder(
        listing,
        int(table.count_rows_per_series(len(evaluation.panel)).max()),
        [table],
        [
            (
                COLUMN_HEADINGS[name],
                series_ranking.reindex_scores(scores[name], len(evaluation.panel)),
            )
            for name in ("mae", "bias")
        ],
        "MAE is the mean size of the errors. Bias is above zero where forecasts were too high.",
        [
            series_ranking.flag_interval_misses(miss_counts),
            *series_ranking.flag_low_coverage(scores, bottom_count),
            *series_ranking.flag_warned_series(listing.labels[:bottom_count], notes),
        ],
        has_history=not evaluation.request.has_temporal_aggregation,
        scale=_compute_aggregate_scale(evaluation),
    )

    source_text = f"From {format_count(int((periods.series < bottom_count).sum()), 'forecast')}."
    page_findings = [
        findings.summarize_dataset(dataset),
        _build_error_finding(listing, evaluation, format_cell(float(forecast_scores["wape"]))),
        findings.summarize_coverage(
            {level: forecast_scores[f"coverage_{level:g}"] for level in levels}, source_text
        ),
    ]
    if levels:
        rule = f"By over a quarter of its width beyond the {levels[-1]:g}% interval."
        page_findings.append(
            Finding("What fell far outside?", format_count(len(miss_indices), "value"), [rule])
        )
    miss_blocks = (
        [_build_misses_block(listing, table[miss_indices[:MAX_LISTED_MISSES]], exceedances)]
        if len(miss_indices)
        else []
    )
    sections: list[Section | Explorer] = [
        Section("Results", [_build_grouping_scores_block(leaderboard, levels)]),
        explorer_builder.build_explorer(),
        Section("Misses", miss_blocks),
    ]
    title = f"Forecasts of {format_list(dataset.long_form_config.target, 3)} against what happened"
    return Page("Score", title, page_findings, sections, notes, dataset.describe())


def _build_error_finding(
    listing: SeriesListing, evaluation: ForecastEvaluation, wape: str
) -> Finding:
    question = "How far off were they?"
    rows = evaluation.periods.series < listing.bottom_series_count
    point, actual = evaluation.models["forecast"].output_point[rows, 0], evaluation.actual[rows]
    # Several targets have different units, and running sums would count a step many times.
    is_additive = (
        len(listing.dataset.long_form_config.target) == 1 and not evaluation.request.cumulative
    )
    if not is_additive or not actual.any():
        return Finding(question, f"WAPE {wape}", ["As a mean over series."])
    pooled_wape = np.abs(point - actual).sum() / np.abs(actual).sum()
    lines = [
        "That is all errors together, as a share of all actual values.",
    ]
    if listing.bottom_series_count > 1:
        lines.append(f"The table's WAPE, {wape}, is a mean in which small series count as much.")
    if evaluation.request.combine == "sum":
        sums = (format_cell(float(values.sum())) for values in (point, actual))
        lines.append("The forecasts add up to {}, against {}.".format(*sums))
    return Finding(
        question, f"By {pooled_wape:.0%}" if pooled_wape >= 0.1 else f"By {pooled_wape:.1%}", lines
    )


def _build_misses_block(
    listing: SeriesListing, misses: series_tables.SeriesTable, exceedances: Floats
) -> Block:
    names, times = [listing.labels[index] for index in misses.series], misses.times
    if misses.aggregation_request:
        times = pd.Index(
            format_period_names(times, misses.aggregation_request, listing.panel.calendar)
        )
    else:
        times = listing.panel.calendar.to_times(times, listing.shifts[misses.series])
    lower_column = misses.lines[0]["bands"][-1]["low"]
    columns = dict([*misses.columns[:2], *misses.columns[lower_column : lower_column + 2]])
    table = pd.DataFrame({"Series": names, "Time": times.astype(str)} | columns)
    caption = f"The worst {len(names):,} first. Outside is in widths of the interval."
    table = table.assign(Outside=exceedances[: len(names)])
    return Block("Far outside", caption, table=table, links=names)
