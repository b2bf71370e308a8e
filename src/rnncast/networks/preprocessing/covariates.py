"""A network's exogenous inputs: covariates and calendar features."""

import numpy as np

from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints, Ragged
from rnncast.networks.preprocessing.calendar import build_calendar_features
from rnncast.networks.preprocessing.covariate_encoding import encode_columns
from rnncast.networks.preprocessing.linear_effect import fit_series_coefficients
from rnncast.networks.preprocessing.spec import InputSpec
from rnncast.networks.preprocessing.window import SlidingWindowView


class CovariateInputs:
    """The encoded covariates and calendar features of one panel, indexable at any origin."""

    def __init__(self, spec: InputSpec, panel: Panel, values: Floats, fit_lengths: Ints) -> None:
        self.spec, ragged = spec, panel.ragged
        self.static = np.nan_to_num(
            encode_columns(spec.static, panel.static, Ragged(np.ones(len(panel), int)), None)
        )
        self.effect: Floats | float = 0.0
        if spec.past:
            past = _forward_fill_columns(
                encode_columns(spec.past, panel.past, ragged, fit_lengths), ragged
            )
            self.past = SlidingWindowView(past, spec.past_window)
        if spec.cycles:
            self.calendar = build_calendar_features(panel, spec.cycles, spec.horizon)
        if spec.known:
            extended = Ragged(panel.lengths + spec.horizon)
            frame = panel.take(np.arange(len(panel)), future_length=spec.horizon).known
            known = encode_columns(spec.known, frame, extended, fit_lengths)
            is_history = extended.step_indices < extended.repeat_per_series(panel.lengths)
            self.coefficients = coefficients = fit_series_coefficients(
                values,
                known[is_history],
                ragged,
                fit_lengths,
                spec.effect_lag,
                np.array(spec.effect),
            )
            self.known = _forward_fill_columns(known, extended)
            effect = np.sum(self.known * extended.repeat_per_series(coefficients), axis=1)
            self.effect = effect[is_history]
            self.future_effect = SlidingWindowView(effect, spec.horizon)
            # Level and seasonality already reflect recent covariates, so their means are inputs.
            width = max(spec.seasons[0], 4)
            recent_means = [extended.rolling_mean(column, width) for column in self.known.T]
            self.recent_means = np.stack(recent_means, axis=1)
            step_features = [self.known, self.calendar] if spec.cycles else [self.known]
            self.future_features = SlidingWindowView(
                np.concatenate(step_features, axis=1), spec.horizon
            )

    def _to_extended_indices(self, series: Ints, points: Ints) -> Ints:
        """Map flat indices `points` to arrays that extend every series by the horizon."""
        return points + series * self.spec.horizon

    def build_input_blocks(self, series: Ints, points: Ints, history_lengths: Ints) -> list[Floats]:
        """Return blocks of recurrent inputs at `points`, the past covariates' windows first."""
        blocks, rows = [], self._to_extended_indices(series, points)
        if self.spec.past:
            windows = self.past.get_past_windows(points)
            windows = np.where(
                np.arange(self.past.width)[::-1] < history_lengths[..., None, None], windows, 0
            )
            blocks.append(windows.reshape(*points.shape, -1))
        if self.spec.known:
            blocks += [self.known[rows], self.recent_means[rows]]
        if self.spec.cycles:
            blocks.append(self.calendar.take(rows, axis=0))
        return [*blocks, self.static[series]]

    def get_future_effect(self, series: Ints, points: Ints) -> Floats:
        return self.future_effect.get_future_windows(self._to_extended_indices(series, points))

    def compute_effects_by_column(self, series: Ints, points: Ints) -> dict[str, Floats]:
        """Return the term [origin, step] of every known column in `get_future_effect`."""
        rows = self._to_extended_indices(series, points)[:, None] + np.arange(
            1, self.spec.horizon + 1
        )
        edges = np.cumsum([0, *(column.width for column in self.spec.known)])
        return {
            column.name: np.einsum(
                "osk,ok->os", self.known[rows, start:stop], self.coefficients[series, start:stop]
            )
            for column, start, stop in zip(self.spec.known, edges, edges[1:])
        }

    def build_future_features(self, series: Ints, points: Ints, history_lengths: Ints) -> Floats:
        """Return [..., horizon, feature]: future inputs, seasonal and first differences."""
        rows, known_width = self._to_extended_indices(series, points), self.known.shape[1]
        season, steps = self.spec.seasons[0], np.arange(1, self.spec.horizon + 1)
        seasonal_offsets = steps - season * np.ceil(steps / season).astype(int)
        first_rows = rows - history_lengths + 1
        last_season = self.known[
            np.maximum(rows[..., None] + seasonal_offsets, first_rows[..., None])
        ]
        future = self.future_features.get_future_windows(rows).swapaxes(-1, -2)
        current = future[..., :known_width]
        previous = self.future_features.get_future_windows(rows - 1).swapaxes(-1, -2)[
            ..., :known_width
        ]
        return np.concatenate([future, current - last_season, current - previous], axis=-1)


def _forward_fill_columns(matrix: Floats, ragged: Ragged) -> Floats:
    """Return `matrix` forward-filled per series; leading NaN becomes 0, the encoded mean."""
    return np.nan_to_num(np.stack([ragged.forward_fill(column) for column in matrix.T], axis=1))
