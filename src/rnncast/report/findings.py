"""The summary cards at the top of a page, written for non-specialists."""

from collections.abc import Mapping

import pandas as pd

from rnncast.data.backtest_forecasts import METRIC_LABELS
from rnncast.data.notes import format_count, format_list
from rnncast.evaluation.significance import SIGNIFICANCE_LEVEL
from rnncast.io.dataset import Dataset
from rnncast.models.benchmark_comparison import SEASONAL_NAIVE_LABEL, BenchmarkComparison
from rnncast.models.forecaster import Forecaster
from rnncast.models.holdout_metrics import HoldoutMetrics
from rnncast.report.charts import format_p_value
from rnncast.report.page import Finding, Tone

BASELINE_QUESTION = "Does it beat the baseline?"
COVERAGE_QUESTION = "Did the intervals cover?"


def format_page_title(dataset: Dataset, horizon: int) -> str:
    subject, count = (
        format_list(dataset.long_form_config.target, 3),
        f"{len(dataset.panel):,} series",
    )
    if subject == "y":  # uninformative, and for a wide table it is the reader's placeholder
        subject = count
    elif len(dataset.panel) > 1:
        subject = f"{count} of {subject}"
    return f"{subject}, {format_count(horizon, 'step')} ahead"


def summarize_dataset(dataset: Dataset) -> Finding:
    facts, new_count = dataset.describe(), dataset.panel.is_new.sum()
    frequency = facts["frequency"].rpartition(" (")[0]
    repairs = [
        f"{name.title()}: {facts[name]}."
        for name in ("gaps", "duplicates")
        if facts[name] != "none"
    ]
    return Finding(
        "What was read?",
        f"{len(dataset.panel):,} series" + (f", {new_count:,} new" if new_count else ""),
        [
            f"{frequency[:1].upper()}{frequency[1:]}.",
            f"From {facts['span']}.",
            " ".join(repairs) or "No gaps or duplicates to repair.",
        ],
    )


def summarize_model(forecaster: Forecaster, warned_count: int) -> Finding:
    description = forecaster.predictor.describe()
    lines = [f"{description[:1].upper()}{description[1:]}."]
    if forecaster.predictor.covariate_names:
        lines.append(f"Covariates: {format_list(sorted(forecaster.predictor.covariate_names))}.")
    if warned_count:
        lines.append(f"The notes warn of {warned_count:,} series.")
    return Finding("What was fitted?", forecaster.recipe.name, lines)


def summarize_holdout(metrics: HoldoutMetrics | None, is_same_table: bool) -> list[Finding]:
    if metrics is None:
        reason = "Nothing was held out: the series were too short, or no intervals were asked for."
        return [
            Finding(
                BASELINE_QUESTION, "Not measured", [reason, "A backtest can measure it."], "warning"
            ),
            Finding(
                COVERAGE_QUESTION,
                "Not measured",
                ["Any intervals here are not calibrated."],
                "warning",
            ),
        ]
    forecasts = format_count(metrics.forecasts, "held-out forecast")
    source_text = (
        f"From {forecasts}."
        if is_same_table
        else f"From {forecasts} at fitting, not from this table."
    )
    comparison = metrics.benchmark_comparison or BenchmarkComparison(
        measure="smape",
        error=metrics.smape,
        benchmark=SEASONAL_NAIVE_LABEL,
        benchmark_error=metrics.naive_smape,
    )
    mase = metrics.mase, metrics.naive_mase
    coverage = {float(level): percentage for level, percentage in metrics.coverage.items()}
    return [
        summarize_benchmark(comparison, mase, source_text),
        summarize_coverage(coverage, source_text),
    ]


def summarize_benchmark(
    comparison: BenchmarkComparison, mase: tuple[float | None, float | None], source_text: str
) -> Finding:
    """Return the card that compares the model with the benchmark.

    `mase` holds the model's MASE and seasonal naive's. It cross-checks a comparison by sMAPE with
    seasonal naive.
    """
    model_error, benchmark_error = comparison.error, comparison.benchmark_error
    line, metrics_disagree = f"{comparison.score_text}.", False
    is_naive_smape = (comparison.measure, comparison.benchmark) == ("smape", SEASONAL_NAIVE_LABEL)
    if (
        is_naive_smape
        and mase[0] is not None
        and mase[1] is not None
        and pd.notna(mase[0] + mase[1])
    ):
        line += f" MASE {mase[0]:.2f} against {mase[1]:.2f}."
        metrics_disagree = (mase[0] < mase[1]) != (model_error < benchmark_error)
    tone: Tone = "warning"
    if comparison.is_tie:
        answer, tone = "About level", "plain"
    elif metrics_disagree:
        answer = "By one measure only"
    elif model_error < benchmark_error:
        answer, tone = f"Yes, {1 - model_error / benchmark_error:.0%} less error", "good"
    else:
        answer = (
            f"No, {model_error / benchmark_error - 1:.0%} more error" if benchmark_error else "No"
        )
    return Finding(
        BASELINE_QUESTION, answer, [*filter(None, (line, source_text, comparison.advice))], tone
    )


def summarize_coverage(coverage: Mapping[float, float], source_text: str) -> Finding:
    """Return the card for `coverage`, the empirical percentage by nominal level."""
    if not coverage:
        return Finding(COVERAGE_QUESTION, "None were made", ["Give a level to have them checked."])
    clauses = (
        f"the {level:g}% intervals held {percentage:.0f}%" for level, percentage in coverage.items()
    )
    lines = [f"Of the actual values, {' and '.join(clauses)}.", source_text]
    # In units of the tolerance: 5 percentage points at 80%, and 3 at 95%.
    deviations = [
        (round(percentage) - level) / min(5, 0.6 * (100 - level))
        for level, percentage in coverage.items()
    ]
    if min(deviations) < -1:
        return Finding(COVERAGE_QUESTION, "Too narrow", lines, "warning")
    if max(deviations) > 1:
        return Finding(COVERAGE_QUESTION, "Yes, but they are wide", lines)
    return Finding(COVERAGE_QUESTION, "Yes, about as stated", lines, "good")


def summarize_best_model(
    leaderboard: pd.DataFrame, metric: str, cutoff_count: int, refit: bool
) -> Finding:
    """Return the card for `leaderboard`, which is indexed by model and sorted by `metric`."""
    refitted = "refitted at each" if refit else "fitted once, before the first"
    cutoff_text = f"{cutoff_count:,} cut-offs, {refitted}" if cutoff_count > 1 else "1 cut-off"
    models = format_count(len(leaderboard), "model")
    lines = [f"It has the lowest mean {METRIC_LABELS[metric]} of {models} over {cutoff_text}."]
    p_values, is_significant = leaderboard["p_value"].dropna(), len(leaderboard) == 1
    if len(p_values):
        best_ranked = leaderboard.index.difference(p_values.index)[0]
        tied = p_values.index[p_values >= SIGNIFICANCE_LEVEL]
        subject = "It also" if best_ranked == leaderboard.index[0] else f"But {best_ranked}"
        significance_text = (
            f"though not significantly better than {format_list(list(tied))}"
            if len(tied)
            else f"significantly ahead of the rest ({format_p_value(p_values.max())})"
        )
        lines.append(f"{subject} has the best mean rank, {significance_text}.")
        is_significant = best_ranked == leaderboard.index[0] and not len(tied)
    elif not is_significant:
        lines.append("There are too few series to test its lead.")
    answer = leaderboard.index[0] if is_significant else f"{leaderboard.index[0]}, but not clearly"
    return Finding("Which model did best?", answer, lines)


def summarize_tuning(finalists: pd.DataFrame | None) -> Finding:
    """Return the card from the re-evaluated `finalists`: the best trial's error is biased low."""
    question = "Did tuning help?"
    if finalists is None or not finalists["trial"][finalists["chosen"]].any():
        return Finding(question, "No", ["No trial was clearly better than the recipe as given."])
    errors = finalists["error"]
    initial_error, tuned_error = (
        errors[finalists["trial"] == 0].mean(),
        errors[finalists["chosen"]].mean(),
    )
    group_text = ", as a mean over groups" if "group" in finalists else ""
    lines = [
        f"Scored again with new seeds, the error went from {initial_error:.4g} "
        f"to {tuned_error:.4g}{group_text}.",
        "The winner was picked on that same data, so confirm the gain with a backtest.",
    ]
    answer = (
        f"{1 - tuned_error / initial_error:.0%} less error"
        if initial_error < float("inf")
        else "Yes"
    )
    return Finding(question, answer, lines, "good")
