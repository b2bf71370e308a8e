"""Flags series that need review, and ranks them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rnncast.data import metrics
from rnncast.data.backtest_forecasts import METRIC_LABELS
from rnncast.data.notes import Note, format_count
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints, divide_or_nan
from rnncast.models.methods.naive import SeasonalNaive

MAX_NAIVE_ERROR_RATIO = 1.5  # series error / seasonal naive's error
MAX_MEDIAN_ERROR_RATIO = 3  # series error / median error over series
MIN_FLAGGED_ERROR = {"smape": 5, "rmsse": 1}  # a lower error is never flagged by those ratios
MAX_RELATIVE_LEVEL_SHIFT = 0.5  # |forecast mean - recent mean| / recent mean absolute value


@dataclass(frozen=True, eq=False)
class FlagReason:
    severity: Floats  # per series; positive where the reason applies
    format_message: Callable[[int], str]


def flag_warned_series(labels: Sequence[str], notes: Sequence[Note]) -> Iterator[FlagReason]:
    """Yield a reason for each warning in `notes` that names series."""
    for note in notes:
        if note.warn and note.series:
            yield _build_warning_reason(labels, note)


def _build_warning_reason(labels: Sequence[str], note: Note) -> FlagReason:
    """Use the first sentence of `note`, with its detail for each series."""
    sentence, details = note.text.split(". ")[0].rstrip("."), dict(zip(note.series, note.details))
    return FlagReason(
        pd.Index(labels).isin(note.series).astype(float),
        lambda series: ": ".join(filter(None, [sentence, details.get(labels[series])])),
    )


def reindex_scores(scores: pd.Series, series_count: int) -> Floats:
    """Return `scores` for the indices below `series_count`, with NaN where one is missing."""
    return scores.reindex(range(series_count)).to_numpy()


def _format_error(metric: str, error: float) -> str:
    return f"{error:.1f}" if metric == "smape" else f"{error:.2f}"


def flag_holdout_errors(
    scores: pd.DataFrame, naive_scores: pd.DataFrame, metric: str, series_count: int
) -> Iterator[FlagReason]:
    """Flag high errors and, since one holdout period is noisy, only large losses to snaive."""
    error, naive_error = (
        reindex_scores(frame[metric], series_count) for frame in (scores, naive_scores)
    )
    yield FlagReason(
        np.where(
            error > np.maximum(MAX_NAIVE_ERROR_RATIO * naive_error, MIN_FLAGGED_ERROR[metric]),
            error - naive_error,
            0,
        ),
        lambda series: _format_benchmark_loss(
            "seasonal naive", metric, error[series], naive_error[series]
        ),
    )
    yield from flag_high_errors(scores, metric, series_count)


def _format_benchmark_loss(
    benchmark: str, metric: str, model_error: float, other_error: float
) -> str:
    errors = f"{_format_error(metric, model_error)} against {_format_error(metric, other_error)}"
    return f"Lost to {benchmark}: {METRIC_LABELS[metric]} {errors}"


def compute_error_reduction(model_error: Floats, other_error: Floats) -> Floats:
    """Return `other_error - model_error`, or 0 where they differ only by rounding."""
    return np.where(np.isclose(model_error, other_error), 0, other_error - model_error)


def flag_outperformed_series(errors: pd.DataFrame, metric: str) -> Iterator[FlagReason]:
    """Flag the series on which any other column of `errors` is lower than the first."""
    model_error, other_errors = (
        errors.to_numpy()[:, 0],
        errors.iloc[:, 1:].fillna(np.inf).to_numpy(),
    )
    if other_errors.size:
        best_index, min_error = other_errors.argmin(axis=1), other_errors.min(axis=1)
        names = list(errors.columns[1:])
        yield FlagReason(
            -compute_error_reduction(model_error, min_error),
            lambda series: _format_benchmark_loss(
                names[best_index[series]], metric, model_error[series], min_error[series]
            ),
        )


def flag_high_errors(scores: pd.DataFrame, metric: str, series_count: int) -> Iterator[FlagReason]:
    error = reindex_scores(scores[metric], series_count)
    median_error = pd.Series(error).median()
    yield FlagReason(
        error - max(MAX_MEDIAN_ERROR_RATIO * median_error, MIN_FLAGGED_ERROR[metric]),
        lambda series: (
            f"Hard to forecast: {METRIC_LABELS[metric]} {_format_error(metric, error[series])}, "
            f"where the median is {_format_error(metric, median_error)}"
        ),
    )


def flag_low_coverage(scores: pd.DataFrame, series_count: int) -> Iterator[FlagReason]:
    levels = [float(name.partition("_")[2]) for name in scores.filter(like="coverage_")]
    if level := max(levels, default=0):
        coverage = reindex_scores(scores[f"coverage_{level:g}"], series_count)
        yield FlagReason(
            level / 2 - coverage,
            lambda series: (
                f"The {level:g}% interval held only {coverage[series]:.0f}% of the values"
            ),
        )


def flag_interval_misses(counts: Ints) -> FlagReason:
    return FlagReason(
        counts.astype(float),
        lambda series: f"{format_count(counts[series], 'value')} fell far outside",
    )


def flag_unusual_forecasts(panel: Panel, point: Floats) -> Iterator[FlagReason]:
    """Flag level shifts in `point` (series x steps), trailing missing values and early ends."""
    horizon, origins = point.shape[1], Origins.at_end(panel)
    width = min(max(horizon, panel.season), int(panel.lengths.max()))
    recent = panel.extract_windows(origins.series, origins.history_lengths - width, width)
    naive = SeasonalNaive().predict(panel, origins, horizon).point
    # A seasonal peak is expected, so the forecast must also deviate from seasonal naive.
    shift, seasonal_shift = (
        divide_or_nan(
            point.mean(axis=1) - metrics.nanmean(reference), metrics.nanmean(np.abs(recent))
        )
        for reference in (recent, naive)
    )
    deviation = np.minimum(np.abs(shift), np.abs(seasonal_shift))
    # An intermittent series' recent mean is noisy: flag only a rise well above its overall scale.
    scale = panel.ragged.mean(np.abs(panel.values))
    is_intermittent = np.mean(recent == 0, axis=1) >= 0.5
    deviation = np.where(
        is_intermittent,
        np.minimum(deviation, divide_or_nan(point.mean(axis=1), scale) - 2) * (shift > 0),
        deviation,
    )
    yield FlagReason(
        deviation - MAX_RELATIVE_LEVEL_SHIFT,
        lambda series: (
            f"Forecast is {abs(shift[series]):.0%} "
            f"{'above' if shift[series] > 0 else 'below'} recent values"
        ),
    )

    ragged = panel.ragged
    is_missing = np.isnan(panel.actual)  # values masked by `ignore` do not count
    trailing_missing = panel.lengths - ragged.max(
        np.where(is_missing, 0.0, ragged.step_indices + 1.0)
    )
    trailing_missing[trailing_missing == panel.lengths] = 0  # a new series
    yield FlagReason(
        trailing_missing,
        lambda series: f"Ends with {format_count(int(trailing_missing[series]), 'missing value')}",
    )
    end_gap = panel.ends.max() - panel.ends
    if np.mean(end_gap == 0) > 0.8:  # otherwise ragged ends are normal for this table
        yield FlagReason(
            end_gap.astype(float),
            lambda series: f"Ends {format_count(int(end_gap[series]), 'step')} before the rest",
        )


def rank_series(reasons: Sequence[FlagReason], error: Floats, scale: Floats) -> tuple[Ints, int]:
    """Return all series indices in review order, and the number of flagged series.

    Series sort by their number of reasons, then by their best severity rank within any reason, so
    that a frequent reason does not bury the others. Ties and unflagged series sort by decreasing
    `error`, then by decreasing `scale`.
    """
    severity = pd.DataFrame(
        dict(enumerate(reason.severity for reason in reasons)), range(len(scale))
    )
    severity = severity.where(severity > 0)
    reason_counts = severity.count(axis=1).to_numpy()
    best_rank = severity.rank(ascending=False, method="first").min(axis=1).fillna(0).to_numpy()
    return np.lexsort((-scale, -error, best_rank, -reason_counts)), int(
        np.count_nonzero(reason_counts)
    )
