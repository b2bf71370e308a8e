"""Train/test splits in time: the holdout split and rolling-origin splits."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from rnncast.data.errors import InputError
from rnncast.data.messages import Option
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints, Mask, Ragged
from rnncast.data.sampling import sample_evenly

CutoffAlignment = Literal["calendar", "series"]  # one cut-off date, or relative to a series' end
MAX_FORECAST_VALUES = 200_000_000
ROLLING_TEST_FRACTION = 0.2  # of the series length, as in the complex fuzzy LSTM paper
# Holdout scores and calibration barely change with more series or forecasts than these.
MAX_HOLDOUT_SERIES, TARGET_HOLDOUT_FORECASTS = 2000, 300


@dataclass(frozen=True, eq=False)
class Split:
    """The training range of one fit, and the forecast origins on which it is evaluated."""

    panel: Panel  # untruncated and untransformed
    training_lengths: Ints  # [series]: points before the cut-off
    origins: Origins
    horizon: int
    cutoff_count: int = 1  # the number of cut-offs that a backtest reports for `origins`

    def get_training_panel(self) -> Panel:
        """Return the series with an observation before their cut-off, truncated there."""
        series = np.flatnonzero(self.training_lengths > _find_first_observed_steps(self.panel))
        return self.panel.take(series, self.training_lengths[series], future_length=self.horizon)

    def get_forecast_inputs(self) -> tuple[Panel, Origins]:
        """Return the series with origins, truncated at their last, and the reindexed origins."""
        series, rows = np.unique(self.origins.series, return_inverse=True)
        origins = Origins(rows, self.origins.history_lengths)
        lengths = origins.history_lengths[np.bincount(rows).cumsum() - 1]
        return self.panel.take(series, lengths, self.horizon), origins

    @cached_property
    def actual(self) -> Floats:
        """[origin, step]: the values to be forecast; NaN where missing."""
        return self.panel.extract_windows(
            self.origins.series, self.origins.history_lengths, self.horizon
        )

    @cached_property
    def mase_scale(self) -> Floats:
        """[origin]: MASE's denominator, the mean absolute seasonal difference before it."""
        return self._compute_mean_change(1)

    @cached_property
    def rmsse_scale(self) -> Floats:
        """[origin]: RMSSE's denominator, the root mean squared seasonal difference before it."""
        return np.sqrt(self._compute_mean_change(2))

    def _compute_mean_change(self, power: int) -> Floats:
        panel, origins = self.origins.drop_unused_series(self.panel)
        changes = np.abs(panel.values - panel.ragged.lag(panel.values, panel.season)) ** power
        return panel.ragged.ewm_mean(changes, 1.0)[origins.get_last_point_indices(panel)]

    def subsample_origins(self, max_series: int, target_forecast_count: int) -> "Split":
        """Return this split with origins of at most `max_series` series.

        They are thinned to about `target_forecast_count`, but every selected series keeps one.
        """
        series, counts = np.unique(self.origins.series, return_counts=True)
        selected = series[sample_evenly(len(series), max_series)]
        # Consecutive forecasts of a series overlap, so the skipped ones add little information.
        stride = max(round(len(self.origins) / target_forecast_count), 1)
        is_kept = np.isin(self.origins.series, selected) & (
            Ragged(counts).step_indices % stride == 0
        )
        return replace(self, origins=self.origins[is_kept])

    def embed_in_panel(self, full_panel: Panel, series: Ints) -> "Split":
        """Return this split on `full_panel`, in which its series have the indices `series`."""
        training_lengths = np.zeros(len(full_panel), int)
        training_lengths[series] = self.training_lengths
        origins = Origins(series[self.origins.series], self.origins.history_lengths)
        return replace(self, panel=full_panel, training_lengths=training_lengths, origins=origins)

    @staticmethod
    def concatenate(splits: Sequence["Split"]) -> tuple["Split", Ints]:
        """Return a split with all origins of `splits` and the first one's training range.

        The second result is the permutation that sorts the concatenated origins.
        """
        series = np.concatenate([split.origins.series for split in splits])
        history_lengths = np.concatenate([split.origins.history_lengths for split in splits])
        order = np.lexsort((history_lengths, series))
        cutoff_count = sum(split.cutoff_count for split in splits)
        origins = Origins(series, history_lengths)[order]
        return replace(splits[0], origins=origins, cutoff_count=cutoff_count), order


def make_rolling_splits(
    panel: Panel,
    horizon: int,
    count: int | None,
    step: int | None,
    align: CutoffAlignment,
    refit: bool,
) -> list[Split]:
    """Return rolling-origin splits for `count` cut-offs, `step` steps apart.

    With `refit` there is one split per cut-off, otherwise one for all. `step` defaults to
    `horizon`; `count` to 1 with `refit`, otherwise to enough to cover ROLLING_TEST_FRACTION.
    """
    if align not in ("calendar", "series"):
        raise InputError(Option("align"), f" must be calendar or series, not {align!r}.")
    step = step or horizon
    default_count = (round(ROLLING_TEST_FRACTION * np.median(panel.lengths)) - horizon) // step + 1
    count = count or (1 if refit else max(default_count, 1))
    ends = panel.lengths if align == "series" else panel.ends.max() - panel.starts
    test_length = horizon + (count - 1) * step
    if ends.max() <= test_length or len(panel) * count * horizon > MAX_FORECAST_VALUES:
        raise InputError(
            f"This backtest holds out {test_length:,} steps of {len(panel):,} series, the longest "
            f"with {ends.max():,}. It needs history before that, and at most "
            f"{MAX_FORECAST_VALUES:,} forecast values. Lower ",
            Option("horizon"),
            ", ",
            Option("folds"),
            " or ",
            Option("step"),
            ".",
        )
    history_lengths = ends[:, None] - horizon - step * np.arange(count)[::-1]
    first_steps = _find_first_observed_steps(panel)[:, None]
    is_scored = (history_lengths > first_steps) & (history_lengths < panel.lengths[:, None])
    if not is_scored.any(axis=0).all():
        raise InputError(
            "At one of the cut-offs no series has values both before and after. Lower ",
            Option("folds"),
            " or ",
            Option("step"),
            ", or use ",
            Option("align", "series"),
            ".",
        )

    def make_split(folds: slice) -> Split:
        lengths, mask = history_lengths[:, folds], is_scored[:, folds]
        origins = Origins(np.nonzero(mask)[0], lengths[mask])
        training_lengths = np.clip(lengths[:, 0], 0, panel.lengths)
        return Split(panel, training_lengths, origins, horizon, lengths.shape[1])

    if refit:
        return [make_split(slice(fold, fold + 1)) for fold in range(count)]
    return [make_split(slice(None))]


def make_holdout_split(
    panel: Panel,
    horizon: int,
    target_forecast_count: int = TARGET_HOLDOUT_FORECASTS,
    align: CutoffAlignment = "calendar",
) -> Split | None:
    """Return a split that holds out the last `horizon` steps; None if all series are too short.

    With fewer series than `target_forecast_count`, earlier origins are added to approach it.
    """
    ragged, is_observed = panel.ragged, ~np.isnan(panel.values)
    lengths = ragged.max(np.where(is_observed, ragged.step_indices + 1.0, 1)).astype(int)
    # An odd spacing lets the origins visit every phase of an even season.
    origins_per_series = math.ceil(target_forecast_count / len(panel))
    spacing = max(horizon // 4, 1) | 1
    max_test_lengths = np.maximum(lengths // 4, np.minimum(horizon, 2 * lengths // 5))
    test_lengths = np.minimum(horizon + (origins_per_series - 1) * spacing, max_test_lengths)
    test_lengths[ragged.count(is_observed & ragged.get_prefix_mask(lengths - test_lengths)) < 4] = 0
    if not test_lengths.any():
        return None
    training_lengths = lengths - test_lengths
    # Integer steps that start at the same number in all series are ages, not dates.
    if align == "calendar" and (panel.calendar.scale != "steps" or np.ptp(panel.starts)):
        training_lengths = np.clip(
            _select_common_cutoff(panel.starts, lengths, test_lengths) - panel.starts, 0, lengths
        )
        test_lengths = np.minimum(test_lengths, lengths - training_lengths)
    scored = np.flatnonzero(test_lengths)
    scored = scored[sample_evenly(len(scored), MAX_HOLDOUT_SERIES)]

    # With very few series, origins extend into the last horizon and are scored on fewer steps.
    origin_layout = Ragged(
        np.minimum(origins_per_series, (test_lengths[scored] - 1) // spacing + 1)
    )
    history_lengths = (
        origin_layout.repeat_per_series((lengths - test_lengths)[scored])
        + origin_layout.step_indices * spacing
    )
    origins = Origins(origin_layout.repeat_per_series(scored), history_lengths)
    return Split(panel, training_lengths, origins, horizon)


def _select_common_cutoff(starts: Ints, lengths: Ints, test_lengths: Ints) -> int:
    """Return one cut-off position for all series, so that none leaks another's future.

    If series end at different dates, an early cut-off leaves few training points and a late one few
    test points. The result maximizes the product of the two.
    """
    ends, spans = (starts + lengths)[test_lengths > 0], test_lengths[test_lengths > 0]
    candidates = np.unique(np.quantile(ends - spans, np.linspace(0, 1, 51), method="lower"))

    def score_cutoff(cutoff: int) -> float:
        test_fraction = np.clip((ends - cutoff) / spans, 0, 1).mean()
        return float(test_fraction * np.clip(cutoff - starts, 0, lengths).sum())

    return int(max(candidates, key=score_cutoff))


def _find_first_observed_steps(panel: Panel) -> Floats:
    return panel.ragged.min(np.where(np.isnan(panel.values), np.inf, panel.ragged.step_indices))


def estimate_effective_sample_size(origins: Origins, actual: Floats) -> float:
    """Return the number of scored forecasts, discounted for their overlap within a series."""
    series = origins.series[~np.isnan(actual).all(axis=1)]
    return 0.7 * len(np.unique(series)) + 0.3 * len(series)


def split_two_folds(origins: Origins, actual: Floats) -> Iterator[tuple[Mask, Floats]]:
    """Yield, for two-fold cross-fitting, a fold's row mask and `actual` with that fold masked.

    Folds alternate by series or, for a single series, are the two halves of its origins.
    """
    is_single_series = origins.series[0] == origins.series[-1]
    first_fold = (
        np.arange(len(origins)) < len(origins) / 2 if is_single_series else origins.series % 2 == 0
    )
    steps = origins.history_lengths[:, None] + np.arange(actual.shape[1])
    for rows in first_fold, ~first_fold:
        # Forecasts of one series overlap, so rows of the other fold share values with these.
        is_masked = np.isin(steps, steps[rows]) if is_single_series else rows[:, None]
        yield rows, np.where(is_masked, np.nan, actual)
