"""Permutation importance: the increase in holdout error when a covariate is shuffled."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from rnncast.data import metrics
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints, Ragged, divide_or_nan

# Every permutation costs a forecast, so further columns are permuted as one group.
MAX_SEPARATE_PERMUTATIONS = 10


def compute_permutation_importance(
    predict_points: Callable[[Panel], Floats],
    covariate_names: Collection[str],
    panel: Panel,
    origins: Origins,
    actual: Floats,
) -> dict[str, float]:
    """Return the increase in scaled MAE, in percent, per column of `panel`, in descending order.

    `predict_points` returns [origin, step], like `actual`. Columns outside `covariate_names` get 0.
    """
    roles = {name: role for role in ("known", "past", "static") for name in getattr(panel, role)}
    if not (names := [name for name in roles if name in covariate_names]):
        return {}
    rng, history_lengths = np.random.default_rng(0), origins.get_min_history_lengths(panel)
    scales = np.nan_to_num(panel.ragged.mean(np.abs(origins.mask_future_values(panel))))

    def compute_error(input_panel: Panel) -> float:
        errors = metrics.compute_mae(predict_points(input_panel), actual)
        return float(metrics.nanmean(divide_or_nan(errors, scales[origins.series])))

    def permute_column(input_panel: Panel, name: str) -> Panel:
        frame = getattr(input_panel, role := roles[name])
        if role == "static":
            rows: Ints = rng.permutation(len(panel))
        elif role == "known":
            known_rows = Ragged(panel.lengths + panel.future_length)
            rows = _resample_row_indices(known_rows, history_lengths, rng)
        else:
            # A past covariate acts through its latest values, so resampling starts a horizon early.
            rows = _resample_row_indices(panel.ragged, history_lengths - actual.shape[1], rng)
        return replace(input_panel, **{role: frame.assign(**{name: frame[name].array.take(rows)})})

    if not (baseline_error := compute_error(panel)) > 0:
        return {}
    groups = [[name] for name in names]
    if len(names) > MAX_SEPARATE_PERMUTATIONS:
        history = panel.take(np.arange(len(panel)), future_length=0)
        names.sort(key=lambda name: -_compute_sign_correlation(history, roles[name], name))
        groups = [[name] for name in names[:MAX_SEPARATE_PERMUTATIONS]]
        groups.append(names[MAX_SEPARATE_PERMUTATIONS:])
    importance = dict.fromkeys(roles, 0.0)
    for group in groups:
        increase = 100 * (compute_error(reduce(permute_column, group, panel)) / baseline_error - 1)
        importance |= dict.fromkeys(group, increase / len(group))
    return dict(sorted(importance.items(), key=lambda item: -item[1]))


def _resample_row_indices(ragged: Ragged, start_steps: Ints, rng: np.random.Generator) -> Ints:
    """Return flat indices: the identity before `start_steps`, then random rows of the series."""
    random_steps = rng.integers(ragged.repeat_per_series(ragged.lengths))
    is_unchanged = ragged.step_indices < ragged.repeat_per_series(start_steps)
    steps = np.where(is_unchanged, ragged.step_indices, random_steps)
    return ragged.repeat_per_series(ragged.offsets) + steps


def _compute_sign_correlation(history: Panel, role: str, name: str) -> float:
    """Return the absolute correlation of the signs of the differences of `name` and the target."""
    if role == "static":
        return 0.0
    ragged, column = history.ragged, getattr(history, role)[name]
    numbers = column.cat.codes if isinstance(column.dtype, pd.CategoricalDtype) else column
    x, y = (
        np.nan_to_num(np.sign(values - ragged.lag(values, 1)))
        for values in (numbers.to_numpy(float), history.values)
    )
    return float(abs(x @ y) / np.sqrt((x @ x + 1) * (y @ y + 1)))
