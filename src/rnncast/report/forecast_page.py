"""The report page of a forecast: totals, series, covariate effects and the model."""

from functools import partial

import numpy as np
import pandas as pd

from rnncast.base.predictor import Predictor
from rnncast.data.backtest_forecasts import METRIC_LABELS, BacktestForecasts
from rnncast.data.notes import Note, format_count
from rnncast.data.ragged import Ints, divide_or_nan
from rnncast.io.dataset import Dataset
from rnncast.models.forecaster import Forecaster
from rnncast.postprocessing.hierarchy import compute_recent_sums, stack_series_and_totals
from rnncast.postprocessing.requested import RequestedForecasts
from rnncast.report import charts, effects, findings, series_ranking, series_tables
from rnncast.report.explorer import ExplorerBuilder, SeriesListing
from rnncast.report.page import Block, Page, Section
from rnncast.report.period_names import describe_aggregation, format_period_names
from rnncast.runtime import parallel

MAX_TOTALS, MAX_PERIODS = 20, 12  # rows and columns of the totals table
# The decomposition costs one or two forecasts, plus one per known covariate.
MAX_EXPLAINED_STEPS, MAX_COMPONENT_VALUES = 300_000, 3_000_000


def build_forecast_page(
    dataset: Dataset,
    forecaster: Forecaster,
    requested: RequestedForecasts,
    holdout: BacktestForecasts | None,
    notes: list[Note],
) -> Page:
    """Return the page for `requested`. `holdout` is None unless the fit used this table."""
    point, panel = requested.step_values.output_point, requested.panel
    if requested.totals:
        panel = stack_series_and_totals(panel, requested.totals.history, requested.ids)
    listing = SeriesListing(dataset, panel, requested.totals is not None)
    reasons = [*series_ranking.flag_warned_series(dataset.panel.format_labels(), notes)]
    tables = series_tables.build_forecast_tables(requested, panel.ends)
    scores, score_legend, caption = [], "", ""
    if holdout:
        metric, metric_label = holdout.primary_metric, METRIC_LABELS[holdout.primary_metric]
        model_scores, naive_scores = (
            holdout.scores[name] for name in (holdout.model_name, "snaive")
        )
        reasons += series_ranking.flag_holdout_errors(
            model_scores, naive_scores, metric, listing.bottom_series_count
        )
        tables.append(series_tables.build_holdout_table(holdout, requested.request))
        scores = [
            (heading, series_ranking.reindex_scores(frame[metric], len(panel)))
            for heading, frame in [(metric_label, model_scores), ("Naive", naive_scores)]
        ]
        score_legend = (
            f"{metric_label} is the error on held-out values, and Naive is seasonal naive's."
        )
        if len(model_scores) < listing.bottom_series_count:
            caption = (
                f"Errors were measured on {len(model_scores):,} series; a backtest scores all."
            )
    reasons += series_ranking.flag_unusual_forecasts(dataset.panel, point)
    compute_components = partial(_compute_component_table, forecaster, requested, panel.ends)
    explorer_builder = ExplorerBuilder(
        listing,
        point.shape[1],
        tables,
        scores,
        score_legend,
        reasons,
        caption,
        compute_components=compute_components,
        donor_weights=forecaster.get_donor_weights(requested.panel),
    )

    warned_labels = {label for note in notes if note.warn for label in note.series}
    return Page(
        "Forecast",
        findings.format_page_title(dataset, point.shape[1]),
        [
            findings.summarize_dataset(dataset),
            findings.summarize_model(forecaster, len(warned_labels)),
            *findings.summarize_holdout(
                forecaster.holdout_metrics, is_same_table=holdout is not None
            ),
        ],
        [
            Section("Totals", _build_total_blocks(listing, requested)),
            explorer_builder.build_explorer(),
            Section("Events and covariates", _build_covariate_blocks(forecaster)),
            Section("The model", _build_model_blocks(forecaster, holdout)),
        ],
        notes,
        dataset.describe(),
    )


def _compute_component_table(
    forecaster: Forecaster, requested: RequestedForecasts, ends: Ints, candidates: Ints
) -> series_tables.SeriesTable | None:
    """Return the decomposition of as many of the series `candidates` as the size limits allow.

    Totals are included if every series is decomposed, or if `explain` already computed the
    components. Returns None if there is no nonzero component.
    """
    series_count, horizon = requested.step_values.output_point.shape
    precomputed = requested.step_values.components
    max_series = MAX_EXPLAINED_STEPS // (horizon * (1 + len(forecaster.predictor.covariate_names)))
    max_series = max(
        MAX_COMPONENT_VALUES // (horizon * (len(precomputed) + 2)) if precomputed else max_series, 1
    )
    bottom_series = candidates[candidates < series_count]
    if precomputed:
        bottom_series = np.r_[bottom_series, np.setdiff1d(np.arange(series_count), bottom_series)]
    elif not len(bottom_series):
        return None
    series = np.sort(bottom_series[:max_series])
    # A report is written outside any run, so the caller's `jobs` is unknown.
    with parallel.limit_resources(jobs=1):
        components = requested.compute_components(forecaster, series)
    point = requested.step_values.output_point[series]
    if (totals := requested.totals) and (precomputed or len(series) == series_count):
        total_components = totals.step_values.components or {
            name: totals.summing_matrix @ values for name, values in components.items()
        }
        components = {
            name: np.r_[values, total_components[name]] for name, values in components.items()
        }
        series, point = (
            np.r_[series, series_count : len(ends)],
            np.r_[point, totals.step_values.output_point],
        )
    components = {name: values for name, values in components.items() if values.any()}
    return (
        series_tables.build_component_table(series, ends[series], point, components)
        if components
        else None
    )


def _build_total_blocks(listing: SeriesListing, requested: RequestedForecasts) -> list[Block]:
    if not requested.totals:
        return []
    series, panel, periods = listing.total_indices[:MAX_TOTALS], listing.panel, requested.periods
    request, names = requested.request, [listing.labels[index] for index in series]
    table, title = pd.DataFrame({"Total": names}), "Forecast and recent values"
    caption = "Choose a total for its chart and intervals."
    rows = [np.flatnonzero(periods.series == index) for index in series]
    have_same_periods = all(
        np.array_equal(periods.time[total_rows], periods.time[rows[0]]) for total_rows in rows
    )
    if request.per is not None and have_same_periods and len(rows[0]) <= MAX_PERIODS:
        headings = format_period_names(periods.time[rows[0]], request, panel.calendar)
        for heading, values in zip(
            headings, requested.period_values.output_point[np.array(rows), 0].T
        ):
            table[f"{heading}, running" if request.cumulative else heading] = values
        title = describe_aggregation(request).capitalize()
        caption += " Each period includes those before it." * request.cumulative
        if (periods.start < periods.origin).any():
            caption += " The first period includes its actual values so far."
    # A sum over steps is meaningless for a level, such as load or inventory.
    statistic = "sum" if request.combine == "sum" else "mean"
    total_point = requested.totals.step_values.output_point
    horizon, forecast_means = (
        total_point.shape[1],
        total_point[series - listing.bottom_series_count].mean(axis=1),
    )
    recent_sums = compute_recent_sums(listing.dataset.panel, horizon)
    summing_matrix = requested.totals.summing_matrix
    has_values = summing_matrix @ ~np.isnan(recent_sums) > 0
    recent_means = np.where(has_values, summing_matrix @ np.nan_to_num(recent_sums), np.nan)
    recent_means = recent_means[series - listing.bottom_series_count] / horizon
    change = divide_or_nan(forecast_means, np.where(recent_means > 0, recent_means, np.nan)) - 1
    for direction, values in ("next", forecast_means), ("last", recent_means):
        heading = f"{statistic.title()} of the {direction} {format_count(horizon, 'step')}"
        table[heading] = values * (horizon if statistic == "sum" else 1)
    table["Change"] = [None if np.isnan(fraction) else f"{fraction:+.1%}" for fraction in change]
    if len(series) < len(listing.total_indices):
        caption += (
            f" These are {len(series)} of {len(listing.total_indices):,}; the list below has more."
        )
    return [Block(title, caption, table=table, links=names)]


def _build_covariate_blocks(forecaster: Forecaster) -> list[Block]:
    metrics = forecaster.holdout_metrics
    importance_blocks = (
        [charts.plot_permutation_importance(metrics.importance)]
        if metrics and metrics.importance
        else []
    )
    return [*effects.build_effect_blocks(forecaster.predictor), *importance_blocks]


def _build_model_blocks(forecaster: Forecaster, holdout: BacktestForecasts | None) -> list[Block]:
    predictor = forecaster.predictor
    blocks = [
        _build_members_block(component)
        for _, component in predictor.iter_predictors()
        if component.child_weights
    ]
    if holdout:
        blocks.append(charts.plot_error_by_step(holdout.compute_smape_by_step()))
    training_curves = {
        path or forecaster.recipe.name: curve
        for path, curve in predictor.collect_training_curves().items()
    }
    if training_curves:
        blocks.append(charts.plot_training_curves(training_curves))
    if forecaster.holdout_metrics:
        blocks.append(Block("What the scores rest on", _describe_holdout(holdout)))
    return blocks


def _build_members_block(ensemble: Predictor) -> Block:
    rows = [
        (name, f"{weight:.0%}", ensemble.children[name].describe_for_report())
        for name, weight in sorted(ensemble.child_weights.items(), key=lambda pair: -pair[1])
    ]
    caption = (
        "The forecast is a weighted mean of several, which is usually closer than any one. "
        "The larger the table, the more weight goes to what was trained on it."
    )
    table = pd.DataFrame(rows, columns=["Member", "Weight", "What it is"])
    return Block("Members", caption, table=table, has_text_column=True)


def _describe_holdout(holdout: BacktestForecasts | None) -> str:
    if holdout is None:
        return (
            "The scores at the top were stored when the model was fitted. It does not keep its "
            "held-out forecasts, so this page has no errors by series or by step. "
            "A backtest on this table gives them."
        )
    scored_count, series_count = len(holdout.scores[holdout.model_name]), len(holdout.split.panel)
    sample_text = (
        f" {scored_count:,} of the {series_count:,} series were scored."
        if scored_count < series_count
        else ""
    )
    return (
        "The end of the history was held out, and forecast by a quicker version of the model "
        "that had not trained on it. Each half of those forecasts took any weights and intervals "
        f"from the other half. The final model then learnt from all the data.{sample_text}"
    )
