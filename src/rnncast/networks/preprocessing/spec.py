"""The fitted preprocessing parameters that are saved with a network."""

import numpy as np

from rnncast.data.frozen_model import FrozenModel
from rnncast.data.panel import Panel
from rnncast.networks.preprocessing.calendar import select_calendar_cycles
from rnncast.networks.preprocessing.covariate_encoding import (
    ColumnEncoding,
    encode_columns,
    fit_column_encodings,
)
from rnncast.networks.preprocessing.linear_effect import (
    fit_pooled_coefficients,
    select_difference_lag,
)
from rnncast.networks.preprocessing.stabilise import fit_stabiliser
from rnncast.networks.settings import Preparation, resolve_window_length


class InputSpec(FrozenModel):
    """`Preparation` with all rules resolved on the training data. It holds no per-series data."""

    settings: Preparation
    horizon: int
    window: int
    shift: float
    seasons: tuple[int, ...]
    cycles: tuple[str, ...] = ()
    known: tuple[ColumnEncoding, ...] = ()
    past: tuple[ColumnEncoding, ...] = ()
    static: tuple[ColumnEncoding, ...] = ()
    effect_lag: int = 1
    effect: tuple[float, ...] = ()

    @property
    def input_signature(self) -> tuple[object, ...]:
        """Equal for two specs with the same `settings` if one network's weights fit both."""
        groups = self.known, self.past, self.static
        columns = [
            [(column.name, column.categories, column.is_log_ratio) for column in group]
            for group in groups
        ]
        return self.window, self.seasons, self.cycles, columns

    @property
    def past_window(self) -> int:
        """The number of lags of a past covariate, enough for a lead of up to one horizon."""
        return min(self.window, self.horizon + self.settings.stride)


def fit_input_spec(settings: Preparation, panel: Panel, horizon: int) -> InputSpec:
    median_length = int(np.median(panel.lengths))
    has_zero = (panel.values == 0).any() or (
        settings.impute == "zero" and np.isnan(panel.values).any()
    )
    history = panel.take(np.arange(len(panel)), future_length=0) if panel.future_length else panel
    spec = InputSpec(
        settings=settings,
        horizon=horizon,
        window=resolve_window_length(settings.window, horizon, panel.season, median_length)
        if settings.moving_window
        else 1,
        shift=float(has_zero) if settings.shift == "auto" else settings.shift,
        seasons=tuple(round(season) for season in panel.seasons),
        cycles=select_calendar_cycles(panel) if settings.calendar else (),
        known=fit_column_encodings(history.known, panel.ragged),
        past=fit_column_encodings(panel.past, panel.ragged),
        static=fit_column_encodings(panel.static),
        effect_lag=select_difference_lag(panel.ragged, panel.season),
    )
    return fit_pooled_effect(spec, panel)


def fit_pooled_effect(spec: InputSpec, panel: Panel) -> InputSpec:
    """Return `spec` with the pooled coefficients of its known covariates on `panel`."""
    if not any(column.width for column in spec.known):
        return spec.replace_fields(known=())
    known = panel.take(np.arange(len(panel)), future_length=0).known
    covariates = encode_columns(spec.known, known, panel.ragged, panel.lengths)
    stabiliser = fit_stabiliser(spec.settings.stabilise, spec.shift, panel.values, panel.ragged)
    values = stabiliser.repeat_per_series(panel.ragged).transform(panel.values)
    effect = fit_pooled_coefficients(values, covariates, panel.ragged, spec.effect_lag)
    return spec.replace_fields(effect=tuple(effect.tolist()))
