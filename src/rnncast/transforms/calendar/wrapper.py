"""The predictor that removes calendar effects from the history and restores them in forecasts."""

from dataclasses import replace
from typing import Self

import numpy as np

from rnncast.data.calendar import DAY, SECOND
from rnncast.data.notes import Note, format_list, format_quoted_list
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats
from rnncast.data.sampling import sample_evenly
from rnncast.transforms.calendar import pooling
from rnncast.transforms.calendar.adjustment import CalendarAdjustment
from rnncast.transforms.calendar.day_table import DayTable
from rnncast.transforms.calendar.decomposition import Decomposition
from rnncast.transforms.calendar.estimates import estimate_effects
from rnncast.transforms.calendar.holiday_names import restore_holiday_names
from rnncast.transforms.calendar.replacements import Replacements, select_replacements
from rnncast.transforms.calendar.selection import EffectSelector, SelectedEffects
from rnncast.transforms.calendar.shocks import find_shocks
from rnncast.transforms.calendar.summary import summarize_effects
from rnncast.transforms.effects import Adjustment, EffectWrapper

MAX_STEP_DAYS = 16  # in monthly data the season covers the dates
MAX_POOLED_SERIES = 400
MAX_LISTED_EFFECTS = 30


def has_dates(panel: Panel) -> bool:
    seconds = panel.calendar.step_seconds
    return seconds is not None and seconds * SECOND <= MAX_STEP_DAYS * DAY


class CalendarEffects(EffectWrapper):
    """Each series' effects come from its own history, with the global effects as priors."""

    kind: str = "calendar"
    global_effects: pooling.GlobalEffects = {}  # noqa: RUF012 (frozen)
    global_cycles: tuple[tuple[int, int], ...] = ()  # (period, phase) in days, of global effects
    holiday_days: dict[str, tuple[int, ...]] = {}  # noqa: RUF012 (of global effects, by name)
    threshold: float = 0  # log odds that a local effect must exceed

    @property
    def estimates_event_effects(self) -> bool:
        return True

    def fit(self, history: Panel) -> Self:
        sample = history.take(sample_evenly(len(history), MAX_POOLED_SERIES))
        table = DayTable(sample, sample.lengths, 0)
        indicators, effects = table.indicators, pooling.fit_global_effects(table, table.values)
        state, selected, threshold = _select_factors(table, table.values, effects, None)
        replacements, baseline = select_replacements(table, state, selected), state.baseline
        if len(replacements.pairs):
            # A date that only compensated for the wrong kind of another effect is dropped.
            replaced_counts = indicators.sum_rows(
                replacements.is_replaced * state.is_observed * 1.0
            )
            is_covered = 2 * replaced_counts.sum(axis=1) > indicators.sum_rows(
                state.is_observed * 1.0
            ).sum(axis=1)
            is_covered[replacements.pairs.features] = False
            effects = {
                label: effect
                for label, effect in effects.items()
                if not is_covered[index := indicators.indices[label]]
                or indicators.log_odds[index] > -1
            }
            state, selected, _ = _select_factors(
                table, _mask_replaced(table, replacements), effects, threshold
            )
        indices = [indicators.indices[label] for label in effects]
        names = {indicators.features[index].event_name for index in indices}
        estimates = estimate_effects(state, table.scaler, selected)
        return self.replace_fields(
            global_effects=effects,
            global_cycles=tuple(table.cycles[index] for index in indices if index in table.cycles),
            holiday_days={
                event.name: tuple(event.days.tolist())
                for event in history.events
                if event.kind != "user" and event.name in names
            },
            threshold=threshold,
            fitted_effects=summarize_effects(table, estimates, replacements, baseline),
        )

    def get_estimation_panel(self, panel: Panel) -> Panel:
        """Return the panel that effects are estimated from; a subclass may transform `panel`."""
        return panel

    def build_adjustments(
        self, panel: Panel, origins: Origins, horizon: int
    ) -> list[CalendarAdjustment]:
        events = restore_holiday_names(panel.events, self.holiday_days)[0]
        table = DayTable(
            replace(self.get_estimation_panel(panel), events=events),
            origins.get_min_history_lengths(panel),
            horizon,
            self.global_cycles,
        )
        priors = self.global_effects, self.threshold
        state, selected, _ = _select_factors(table, table.values, *priors)
        replacements = select_replacements(table, state, selected)
        if len(replacements.pairs):
            state, selected, _ = _select_factors(
                table, _mask_replaced(table, replacements), *priors
            )
        estimates = estimate_effects(state, table.scaler, selected)
        is_shock = find_shocks(table, state)
        return [
            CalendarAdjustment(panel, table, estimates, replacements, is_shock, origins, horizon)
        ]

    def select_inner_columns(self, panel: Panel) -> Panel:
        """Return `panel` without event columns, except those that `inner` was fitted on."""
        columns = list({event.column for event in panel.events} - self.inner.covariate_names)
        return replace(panel, known=panel.known.drop(columns=columns, errors="ignore"))

    def format_findings(self) -> list[str]:
        texts = [f"{e.name} {e.format_size()} {e.change}".strip() for e in self.fitted_effects]
        return [f"Calendar effects: {format_list(texts, MAX_LISTED_EFFECTS)}."] if texts else []

    def build_notes(self, panel: Panel, adjustment: Adjustment) -> list[Note]:
        assert isinstance(adjustment, CalendarAdjustment)
        labels, notes = {effect.name for effect in self.fitted_effects}, []
        for label, weights in adjustment.compute_weights().items():
            if label not in labels and len(
                series := adjustment.find_series(np.abs(weights) > 0.01)
            ):
                text = f"A calendar effect that is not in the model's summary, {label}, applies to"
                notes.append(Note(text, tuple(panel.format_labels(series))))
        if unmatched := restore_holiday_names(panel.events, self.holiday_days)[1]:
            text = (
                "The model was fitted with holidays that the holidays package no longer lists, so "
                f"their global effects are not used: {format_quoted_list(unmatched)}. Fit it again."
            )
            notes.append(Note(text, warn=True))
        return notes


def _select_factors(
    table: DayTable, values: Floats, global_effects: pooling.GlobalEffects, threshold: float | None
) -> tuple[Decomposition, SelectedEffects, float]:
    """Decompose `values`. A `threshold` of None is estimated from the series."""
    state = Decomposition(values, table.is_sparse, table.indicators)
    selector = EffectSelector(state, table.is_candidate, table.indicators.min_counts)
    pooling.apply_global_effects(state, table.scaler, global_effects)
    selected = selector.propose_effects()
    if threshold is None:
        selected = selector.confirm_effects(selected, 0)
        threshold = pooling.compute_local_threshold(selected, len(table.panel))
    return state, selector.confirm_effects(selected, threshold), threshold


def _mask_replaced(table: DayTable, replacements: Replacements) -> Floats:
    return np.where(replacements.is_replaced, np.nan, table.values)
