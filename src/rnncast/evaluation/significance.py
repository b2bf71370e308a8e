"""Nonparametric tests of model differences, on [series, model] tables of errors."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rnncast.data.ragged import Floats

SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class RankTestResult:
    best_model: str  # the model with the lowest mean rank
    p_value: float  # null hypothesis: all models are equally accurate
    adjusted_p_values: pd.Series  # per model; null hypothesis: as accurate as `best_model`


def compute_mean_ranks(errors: pd.DataFrame) -> pd.Series:
    return errors.dropna().rank(axis=1).mean()


def compute_wilcoxon_p_value(first: Floats, second: Floats) -> float:
    """Return the two-sided p-value of the paired Wilcoxon signed-rank test."""
    from scipy import stats

    return float(stats.wilcoxon(first, second).pvalue) if (first != second).any() else 1.0


def adjust_p_values_hochberg(p_values: Floats) -> Floats:
    """Return `p_values` adjusted by Hochberg's step-up procedure."""
    order = np.argsort(-p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum.accumulate(p_values[order] * np.arange(1, len(order) + 1))
    return np.minimum(adjusted, 1)


def compare_with_best(errors: pd.DataFrame) -> RankTestResult:
    """Run Wilcoxon's test for two models; for more, Friedman's with Hochberg's post-hoc test."""
    errors = errors.dropna()
    series_count, model_count = errors.shape
    adjusted = pd.Series(np.nan, errors.columns)
    if not series_count:
        return RankTestResult(errors.columns[0], np.nan, adjusted)
    ranks = compute_mean_ranks(errors)
    best = ranks.idxmin()
    others = errors.columns.drop(best)
    if series_count < 2 or model_count < 2:
        return RankTestResult(best, np.nan, adjusted)
    if model_count == 2:
        adjusted[others] = overall_p_value = compute_wilcoxon_p_value(*errors.to_numpy().T)
        return RankTestResult(best, overall_p_value, adjusted)
    from scipy import stats

    all_tied = (errors.nunique(axis=1) == 1).all()
    overall_p_value = (
        1.0 if all_tied else float(stats.friedmanchisquare(*errors.to_numpy().T).pvalue)
    )
    z_scores = (ranks[others] - ranks[best]).to_numpy() / np.sqrt(
        model_count * (model_count + 1) / (6 * series_count)
    )
    # No pairwise difference is significant unless the omnibus test is.
    adjusted[others] = np.maximum(
        adjust_p_values_hochberg(2 * stats.norm.sf(z_scores)),
        overall_p_value * (overall_p_value >= SIGNIFICANCE_LEVEL),
    )
    return RankTestResult(best, overall_p_value, adjusted)
