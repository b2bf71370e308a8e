"""Removes calendar effects from a panel's history, and applies them to its forecast."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from rnncast.data.column_statistics import compute_nanmedian, fill_nan
from rnncast.data.forecast import Forecast
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints, Mask, divide_or_nan
from rnncast.transforms.calendar.day_table import DayTable
from rnncast.transforms.calendar.estimates import EffectEstimates
from rnncast.transforms.calendar.replacements import LEVEL, Replacements
from rnncast.transforms.effects import (
    Adjustment,
    PredictFunction,
    add_effect_uncertainty,
    divide_by_factors,
)

MAX_DAY_TYPE_FACTOR = 3  # above this, the difference between two day types is added
LEVEL_SAMPLE_COUNT = 12  # most recent occurrences that give a level


class CalendarAdjustment(Adjustment):
    """value = base * factor + shift. Public arrays are [origin, step]."""

    def __init__(
        self,
        panel: Panel,
        table: DayTable,
        estimates: EffectEstimates,
        replacements: Replacements,
        is_shock: Mask,
        origins: Origins,
        horizon: int,
    ) -> None:
        self.panel = panel
        self.table, self.estimates, self.replacements = table, estimates, replacements
        pairs, series_count = estimates.pairs, len(table.panel)
        positions = (table.panel.starts[origins.series] + origins.history_lengths)[
            :, None
        ] + np.arange(horizon)
        rows, series = np.broadcast_arrays(table.find_rows(positions), origins.series[:, None])
        self._series = series
        # Few cells have an effect, so only those are stored, followed by one without any.
        keys, self._cells = np.unique(
            pairs.rows * series_count + pairs.cells[1], return_inverse=True
        )
        lookup = np.full((table.row_count + 1, series_count), len(keys))
        lookup.flat[keys] = np.arange(len(keys))
        self._past, self._future = (
            lookup[table.point_rows, table.point_series],
            lookup[rows, series],
        )
        self._cell_count, scaler = len(keys) + 1, table.scaler.take(np.r_[keys % series_count, 0])
        self._effects = estimates.effects[pairs.owners] * estimates.weights
        totals = self._sum_by_cell(self._effects)
        self._cell_factors, self._cell_shifts = scaler.to_factors(totals), scaler.to_shifts(totals)
        self.factors, self.shifts = (
            self._cell_factors[self._future],
            self._cell_shifts[self._future],
        )
        others = estimates.weights * scaler.take(self._cells).to_factors(
            totals[self._cells] - self._effects
        )
        self.factor_stds, self.shift_stds = (
            np.sqrt(self._sum_by_cell((others * stds[pairs.owners]) ** 2))[self._future]
            for stds in (estimates.factor_stds, estimates.shift_stds)
        )

        # Where replacements overlap, the first one applies.
        lookup[:] = len(replacements.pairs)
        np.minimum.at(lookup, replacements.pairs.cells, replacements.pairs.owners)
        is_masked = lookup < len(replacements.pairs)
        is_masked[:-1] |= is_shock
        self._is_past_masked = is_masked[table.point_rows, table.point_series]
        self._owners = lookup[rows, series]
        self.is_replaced = self._owners < len(replacements.pairs)
        if (mask := self.is_replaced).any():
            slots = positions[mask] - table.first_positions[rows[mask]]
            terms = self._compute_replacements(self._owners[mask], rows[mask], slots)
            for array, term in zip(
                (self.factors, self.shifts, self.factor_stds, self.shift_stds), terms
            ):
                array[mask] = term

    @cached_property
    def adjusted_panel(self) -> Panel:
        values = divide_by_factors(
            self.panel.values - self._cell_shifts[self._past], self._cell_factors[self._past]
        )
        return replace(self.panel, values=np.where(self._is_past_masked, np.nan, values))

    def adjust_actuals(self, actual: Floats) -> Floats:
        base = divide_by_factors(actual - self.shifts, self.factors)
        return np.where(self.is_replaced, np.nan, base)

    def restore_effects(self, base: Forecast) -> Forecast:
        forecast = base.map_arrays(
            lambda values: values * self.factors[..., None] + self.shifts[..., None]
        )
        if (quantiles := forecast.quantiles) is not None:
            stds = np.hypot(self.factor_stds * base.mean_or_point, self.shift_stds)
            mask = stds > 0
            points = forecast.point[mask][:, None]
            quantiles[mask] = points + add_effect_uncertainty(
                quantiles[mask] - points, stds[mask], forecast.probabilities
            )
        return forecast

    def compute_contributions(
        self, predict: PredictFunction, base_contributions: dict[str, Floats]
    ) -> dict[str, Floats]:
        """The effects at one step divide its change in proportion to `compute_weights`."""
        base, weights = predict(self.adjusted_panel).mean_or_point, self.compute_weights()
        change = base * self.factors + self.shifts - base
        change_per_weight = np.nan_to_num(divide_or_nan(change, np.asarray(sum(weights.values()))))
        return base_contributions | {
            label: base_contributions.get(label, 0) + change_per_weight * weight
            for label, weight in weights.items()
        }

    def compute_weights(self) -> dict[str, Floats]:
        """Return, by label, each effect's size on the transformed scale; 1 for a replacement."""
        pairs, features, weights = self.estimates.pairs, self.table.indicators.features, {}
        is_future = np.zeros(self._cell_count, bool)
        is_future[self._future[~self.is_replaced]] = True
        owners = pairs.features[pairs.owners]
        for feature in np.unique(owners[is_future[self._cells] & (np.abs(self._effects) > 1e-4)]):
            sums = self._sum_by_cell(self._effects * (owners == feature))
            weights[features[feature].label] = sums[self._future] * ~self.is_replaced
        owners = np.r_[self.replacements.pairs.features, -1][self._owners]
        for feature in np.unique(owners[self.is_replaced]):
            label = features[feature].label
            weights[label] = weights.get(label, 0.0) + (owners == feature)
        return weights

    def find_series(self, mask: Mask) -> Ints:
        return np.unique(self._series[mask])

    def _sum_by_cell(self, values: Floats) -> Floats:
        return np.bincount(self._cells, values, self._cell_count).astype(float)

    def _compute_replacements(self, owners: Ints, rows: Ints, slots: Ints) -> list[Floats]:
        """Return the factor, the shift and their standard deviations for each replaced step."""
        table, (pairs, day_types, offsets, stds, is_replaced) = self.table, self.replacements
        series, is_level = pairs.series[owners], day_types[owners] == LEVEL
        is_observed = np.isfinite(table.values[pairs.cells])
        counts, ranks = pairs.count(is_observed), np.arange(LEVEL_SAMPLE_COUNT)[:, None]
        recent_rows = np.r_[pairs.rows[is_observed], -1].take(
            np.cumsum(counts)[owners] - 1 - ranks, mode="clip"
        )
        samples = table.gather_steps(
            np.where(ranks < counts[owners], recent_rows, -1), slots, series
        )
        levels = compute_nanmedian(samples)
        level_stds = (
            1.5
            * fill_nan(compute_nanmedian(np.abs(samples - levels)))
            * np.sqrt(1 + 1 / counts[owners].clip(1))
        )
        terms = [np.zeros(len(owners)), fill_nan(levels), np.zeros(len(owners)), level_stds]
        if table.indicators.is_daily:
            scaler, offsets, stds = table.scaler.take(series), offsets[owners], stds[owners]
            source, target = (
                table.compute_profile(weekdays, rows, slots, series, is_replaced)
                for weekdays in (table.weekdays[rows], day_types[owners])
            )
            target = target * scaler.to_factors(offsets) + scaler.to_shifts(offsets)
            is_factor = scaler.is_log & (source > 0) & (target <= MAX_DAY_TYPE_FACTOR * source)
            factors = np.where(is_factor, divide_or_nan(target, source), 1)
            shifts = np.where(is_factor, 0, fill_nan(target - source))
            day_type_terms = factors, shifts, is_factor * factors * stds, np.abs(shifts) * stds
            terms = [np.where(is_level, *choices) for choices in zip(terms, day_type_terms)]
        terms[0][is_level & np.isnan(levels)] = 1
        return terms
