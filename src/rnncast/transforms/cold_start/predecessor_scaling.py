"""Rescales the history that a renamed series inherits to the level of the successor.

The reader joins the two by their dates alone. The level is estimated here, before the origin.
"""

from dataclasses import replace
from math import ceil

import numpy as np

from rnncast.data.metrics import nanmean
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints
from rnncast.transforms.cold_start.launches import compute_cycle_length

MIN_WINDOW_LENGTH, MAX_WINDOW_SEASON = 12, 48  # a window covers whole seasons up to this length
MIN_REFERENCE_COUNT, MAX_REFERENCE_COUNT = 8, 400  # earlier steps that give the standard error
MIN_Z_SCORE = 2.5
MIN_UNTESTED_RATIO = 1.5  # of the levels, where the predecessor is too short for a z-score


def rescale_predecessors(panel: Panel) -> Panel:
    """Return `panel` with every inherited history at the level that follows its transition."""
    if panel.like is None or (transitions := panel.like.transitions) is None:
        return panel
    values = panel.values.copy()
    season, cycle_length = panel.season, compute_cycle_length(panel)
    window_length = MIN_WINDOW_LENGTH
    if season <= MAX_WINDOW_SEASON:
        window_length = season * ceil(MIN_WINDOW_LENGTH / season)
    lags = sorted({0, season, cycle_length} - {1})
    for series, index in zip(*np.nonzero(transitions[..., 1] < panel.ends[:, None])):
        offset = panel.ragged.offsets[series]
        history = values[offset : offset + panel.lengths[series]]
        start, stop = (transitions[series, index] - panel.starts[series]).astype(int)
        is_signed = bool((history < 0).any())
        if change := _estimate_level_change(history, start, stop, window_length, lags, is_signed):
            history[:start] = (
                history[:start] + change if is_signed else history[:start] * np.exp(change)
            )
            history[start:stop] = np.nan  # a mixture of both levels
    return replace(panel, values=values, like=panel.like._replace(transitions=None))


def rescale_at_origins(panel: Panel, origins: Origins) -> tuple[Panel, Origins]:
    """Apply `rescale_predecessors` with only the observations before the origin.

    An origin that follows a transition gets a separate copy of the series.
    """
    if panel.like is None or (transitions := panel.like.transitions) is None:
        return panel, origins
    positions = panel.starts[origins.series] + origins.history_lengths
    needs_copy = (transitions[origins.series, :, 1] < positions[:, None]).any(axis=1)
    is_first = needs_copy | np.r_[True, np.diff(origins.series) != 0]
    is_last = np.r_[is_first[1:], True]
    copies = panel.take(origins.series[is_last], origins.history_lengths[is_last])
    return rescale_predecessors(copies), Origins(is_first.cumsum() - 1, origins.history_lengths)


def _estimate_level_change(
    history: Floats, start: int, stop: int, window_length: int, lags: list[int], is_signed: bool
) -> float:
    """Return the log ratio of the levels around `start:stop`, or 0 if it is not significant.

    If `is_signed`, it is their difference. The same statistic at earlier steps gives its standard
    error, and selects the seasonal lag to difference it by.
    """
    pre_offsets = np.arange(-window_length, 0)
    post_offsets = np.arange(stop, min(stop + window_length, len(history))) - start

    def compute_level(indices: Ints) -> Floats:
        level = nanmean(np.where(indices >= 0, history[indices.clip(0)], np.nan))
        return level if is_signed else np.log(np.where(level > 0, level, np.nan))

    def compute_changes(steps: Ints) -> Floats:
        return compute_level(steps[:, None] + post_offsets) - compute_level(
            steps[:, None] + pre_offsets
        )

    reference_steps = np.arange(window_length // 2, start - post_offsets[-1])[-MAX_REFERENCE_COUNT:]
    steps = np.r_[start, reference_steps]
    changes, estimates = compute_changes(steps), []
    for lag in lags:
        adjusted = changes - compute_changes(steps - lag) if lag else changes
        references = adjusted[1:][np.isfinite(adjusted[1:])]
        if np.isfinite(adjusted[0]) and len(references) >= MIN_REFERENCE_COUNT:
            estimates.append((references.std(), adjusted[0] - references.mean()))
    if estimates:
        standard_error, change = min(estimates)
        return float(change) if abs(change) > MIN_Z_SCORE * standard_error + 1e-9 else 0.0
    threshold = np.log(MIN_UNTESTED_RATIO)
    if is_signed:
        threshold = (MIN_UNTESTED_RATIO - 1) * nanmean(np.abs(history[:start]))
    return float(changes[0]) if abs(changes[0]) > threshold else 0.0
