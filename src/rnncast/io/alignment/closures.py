"""Detection of absent rows that follow the calendar: holidays, or a discontinued weekday."""

from dataclasses import dataclass, replace

import numpy as np

from rnncast.data.calendar import DAY, SECOND, Calendar
from rnncast.data.messages import Message, Option
from rnncast.data.notes import Note
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Mask
from rnncast.data.split import Split
from rnncast.io.alignment.holidays import WEEKDAY_NAMES, load_public_holidays
from rnncast.io.read_config import GapPolicy, ReadConfig

MIN_ABSENT_WEEKS, MIN_ABSENT_HOLIDAYS = 6, 3
MIN_CLOSED_FRACTION = 0.9  # of all absent rows, for them to be read as zero
MIN_RELATIVE_CHANGE = 0.02  # between rows; a smoother series is a price or a stock, never zero


@dataclass(frozen=True, eq=False)
class UndecidedGaps:
    """A backtest's absent rows. Every fold infers their gap policy from its own history.

    The policy of the whole table applies only to the actual values that forecasts are scored on.
    """

    alternative: Panel  # the backtest's panel under `alternative_policy`
    alternative_policy: GapPolicy  # the opposite of the whole table's
    config: ReadConfig

    def resolve_split(self, split: Split) -> tuple[Split, list[Note]]:
        """Return `split` under the gap policy inferred from its training rows, and any note."""
        if self._infer_policy(split) != self.alternative_policy:
            return split, []
        panel = self._replace_targets(split.panel)
        text = f"Took absent rows as {self.alternative_policy}, judging by those before a cut-off."
        return replace(split, panel=panel), [Note(text)]

    def _replace_targets(self, panel: Panel) -> Panel:
        alternative = self.alternative
        # With several targets, each is also a past covariate of the others.
        past = {name: alternative.past[name] for name in self.config.target if name in panel.past}
        return replace(
            panel,
            values=alternative.values,
            ignored_values=alternative.ignored_values,
            past=panel.past.assign(**past),
            like=alternative.like,
        )

    def _infer_policy(self, split: Split) -> GapPolicy:
        ragged, actual = split.panel.ragged, split.panel.actual
        is_absent = np.isnan(actual) != np.isnan(self.alternative.actual)
        # A history ends at its last row: absent rows after it exist only because of later ones.
        is_training = ragged.step_indices < ragged.repeat_per_series(split.training_lengths)
        lengths = ragged.max(np.where(is_training & ~is_absent, ragged.step_indices + 1.0, 0))
        in_history = ragged.step_indices < ragged.repeat_per_series(lengths)
        series = np.flatnonzero(lengths)
        history = split.panel.take(series, lengths[series].astype(int), 0)
        targets = np.where(is_absent, np.nan, actual)[in_history, None]
        return infer_gap_policy(history, targets, is_absent[in_history], self.config.holidays, [])


def supports_closures(calendar: Calendar) -> bool:
    """Return whether the steps of `calendar` last a day or less."""
    return 0 < (calendar.step_seconds or 0) * SECOND <= DAY


def infer_gap_policy(
    skeleton: Panel, targets: Floats, is_absent: Mask, country: str | None, notes: list[Note]
) -> GapPolicy:
    """Return "zero" if the absent rows are closed days of count data; warn if they only may be.

    `targets` has shape (points, target columns), and `is_absent` has shape (points,).
    """
    if not supports_closures(skeleton.calendar) or not is_absent.any():
        return "missing"
    ragged = skeleton.ragged
    positions = ragged.repeat_per_series(skeleton.starts) + ragged.step_indices
    days = skeleton.calendar.get_day_ranges(positions)[0]
    series = ragged.repeat_per_series(np.arange(len(skeleton)))
    weekdays, last_days = (days + 3) % 7, np.full((len(skeleton), 7), days.min() - 1)
    np.maximum.at(last_days, (series[~is_absent], weekdays[~is_absent]), days[~is_absent])
    is_dropped = last_days.max(axis=1, keepdims=True) - last_days >= 7 * MIN_ABSENT_WEEKS
    is_closed = is_absent & is_dropped[series, weekdays] & (days > last_days[series, weekdays])
    names = [f"{WEEKDAY_NAMES[weekday]}s" for weekday in np.unique(weekdays[is_closed])]
    if country:
        first, last = (np.datetime64(int(day), "D").item().year for day in (days.min(), days.max()))
        for event in load_public_holidays(country, range(first, last + 1), True).events:
            if event.kind != "worked" and is_absent[mask := np.isin(days, event.days)].all():
                is_closed |= mask
                names += ["holidays"] * bool(mask.any())
    if (
        len(np.unique(days[is_closed])) < MIN_ABSENT_HOLIDAYS
        or 2 * is_closed.sum() < is_absent.sum()
    ):
        return "missing"
    values, subject = targets[~np.isnan(targets).any(axis=1)], " and ".join(dict.fromkeys(names))
    is_count = len(values) > 1 and (values >= 0).all() and (values == np.round(values)).all()
    is_flow = is_count and np.median(
        np.abs(np.diff(values, axis=0))
    ) >= MIN_RELATIVE_CHANGE * np.median(values)
    if is_flow and is_closed.sum() >= MIN_CLOSED_FRACTION * is_absent.sum():
        text = (
            f"Rows are absent on {subject}, so those days count as closed. If they are not, give "
        )
        notes.append(Note(Message(text, Option("gaps", "missing"), ".")))
        return "zero"
    text = f"Rows are absent on {subject}, which are forecast as open. If they are closed, give "
    notes.append(Note(Message(text, Option("gaps", "zero"), "."), warn=True))
    return "missing"
