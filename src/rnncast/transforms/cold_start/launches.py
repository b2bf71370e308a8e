"""Detects zeros that pad a series before its launch, and masks or drops them."""

from dataclasses import replace

import numpy as np

from rnncast.data.notes import Note
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Ints, Mask, Ragged, divide_or_nan
from rnncast.networks.candidate.time_scales import TimeScales

MIN_ZERO_COUNT, MIN_NONZERO_COUNT = 3, 3  # before and after a launch
MIN_NONZERO_FRACTION = 0.75  # of the observations after a launch
MAX_P_VALUE = 1e-3  # of the leading zeros, given a constant probability of zero
MIN_MEAN_COUNT = 5  # integer series with a lower mean have zeros by chance
MASKED_PADDING_MESSAGE = "Zeros before the launch of these series are not used as history"


def compute_cycle_length(panel: Panel) -> int:
    """Return the longest season in steps, as a multiple of the shortest: 364 for days."""
    scales = TimeScales.from_panel(panel)
    return round(max(round(scales.long_period / scales.short_period), 1) * scales.short_period)


def find_launch_indices(panel: Panel, history_lengths: Ints) -> Ints:
    """Return every series' first observed step after any padding, or else its history length."""
    ragged, values = panel.ragged, panel.values
    is_observed = ragged.get_prefix_mask(history_lengths) & ~np.isnan(values)
    first_observed, first_nonzero = (
        np.minimum(ragged.find_mask_bounds(mask)[0], history_lengths)
        for mask in (is_observed, is_observed & (values != 0))
    )
    has_run = (first_nonzero - first_observed >= MIN_ZERO_COUNT) & (first_nonzero < history_lengths)
    if len(series := np.flatnonzero(has_run)):
        history = panel.take(series, history_lengths[series], future_length=0)
        padded = series[_is_padded(history, first_nonzero[series])]
        first_observed[padded] = first_nonzero[padded]
    return first_observed


def _is_padded(history: Panel, first_nonzero: Ints) -> Mask:
    """Test whether leading zeros are explained by neither intermittency nor an off-season."""
    ragged, values = history.ragged, history.values
    is_leading = ragged.get_prefix_mask(first_nonzero)
    is_later = ~is_leading & ~np.isnan(values)
    is_nonzero = is_later & (values != 0)
    zero_count = ragged.count(is_leading & (values == 0))
    later_count, nonzero_count = ragged.count(is_later), ragged.count(is_nonzero)

    # Hypergeometric probability that a random order puts all nonzero values after the run.
    log_factorials = np.r_[0, np.log(np.arange(1, history.lengths.max() + 1)).cumsum()]
    total_count = zero_count + later_count
    log_p_value = (
        log_factorials[later_count]
        - log_factorials[later_count - nonzero_count]
        - log_factorials[total_count]
        + log_factorials[total_count - nonzero_count]
    )
    # A few values are enough if they lie over two standard deviations from zero.
    later_values = np.where(is_later, values, np.nan)
    mean = ragged.mean(later_values)
    variance = ragged.mean((later_values - ragged.repeat_per_series(mean)) ** 2)
    is_continuous = ragged.count(is_later & (values != values.round())) > 0
    is_far_from_zero = (mean**2 > 4 * variance) & (is_continuous | (mean >= MIN_MEAN_COUNT))

    is_padded = (log_p_value < np.log(MAX_P_VALUE)) | is_far_from_zero
    is_padded &= zero_count >= MIN_ZERO_COUNT
    is_padded &= nonzero_count >= np.maximum(MIN_NONZERO_FRACTION * later_count, MIN_NONZERO_COUNT)
    for lag in {history.season, compute_cycle_length(history)}:
        follows_run = is_later & ragged.get_prefix_mask(first_nonzero + lag)
        follows_run &= ragged.lag(values, lag) == 0
        recurrence = divide_or_nan(
            ragged.count(follows_run & ~is_nonzero), ragged.count(follows_run)
        )
        is_padded &= ~(recurrence > 0.5)
    return is_padded


def mask_padding(panel: Panel, history_lengths: Ints) -> tuple[Panel, list[Note]]:
    """Replace the zeros before every launch with missing values."""
    is_padding = panel.ragged.get_prefix_mask(find_launch_indices(panel, history_lengths))
    is_padding &= panel.values == 0
    if not is_padding.any():
        return panel, []
    series = np.flatnonzero(panel.ragged.count(is_padding))
    note = Note(MASKED_PADDING_MESSAGE, tuple(panel.format_labels(series)))
    return replace(panel, values=np.where(is_padding, np.nan, panel.values)), [note]


def drop_padding(panel: Panel) -> Panel:
    """Return `panel` with every padded series starting at its launch, as if it had no earlier rows.

    Masking is not enough for fitting, which also reads the covariates and the series' lengths.
    """
    launch_indices = find_launch_indices(panel, panel.lengths)
    is_padding = panel.ragged.get_prefix_mask(launch_indices) & (panel.values == 0)
    return _drop_first_steps(panel, np.where(panel.ragged.count(is_padding) > 0, launch_indices, 0))


def drop_masked_padding(panel: Panel, origins: Origins) -> tuple[Panel, Origins]:
    """Drop the leading steps that `mask_padding` left without a value, and shift `origins`.

    Their covariates would otherwise enter the lags and moving averages after the launch.
    """
    if not np.isnan(panel.values[panel.ragged.offsets]).any():
        return panel, origins
    counts = panel.ragged.find_mask_bounds(~np.isnan(panel.actual))[0]
    counts = np.where(counts < origins.get_min_history_lengths(panel), counts, 0)
    shifted = Origins(origins.series, origins.history_lengths - counts[origins.series])
    return _drop_first_steps(panel, counts), shifted


def _drop_first_steps(panel: Panel, counts: Ints) -> Panel:
    if not counts.any():
        return panel
    is_kept = ~panel.ragged.get_prefix_mask(counts)
    is_known_kept = ~Ragged(panel.lengths + panel.future_length).get_prefix_mask(counts)
    past, known = (
        frame[mask].reset_index(drop=True) if len(frame.columns) else frame
        for frame, mask in ((panel.past, is_kept), (panel.known, is_known_kept))
    )
    launches, ignored = panel.launch_positions, panel.ignored_values
    return replace(
        panel,
        values=panel.values[is_kept],
        ignored_values=None if ignored is None else ignored[is_kept],
        lengths=panel.lengths - counts,
        starts=panel.starts + counts,
        launch_positions=None if launches is None else launches + counts,
        past=past,
        known=known,
    )
