"""The seasons and the frequency of a table, as the pretrained network is told them."""

import math
from typing import NamedTuple

from rnncast.data.calendar import WEEK
from rnncast.data.panel import Panel

DAY_SECONDS = 86_400
YEAR_SECONDS = 365.25 * DAY_SECONDS
LONGEST_SEASON = 20_000  # a longer one is left out, since the window holds several cycles


class TimeScales(NamedTuple):
    """Seasons are in steps, may be fractions, and are 1 where there is none."""

    short_period: float = 1
    long_period: float = 1
    step_seconds: float | None = None

    @staticmethod
    def from_panel(panel: Panel) -> "TimeScales":
        """A day comes with its week, and a week with its year: the network judges if they show."""
        calendar, seconds = panel.calendar, panel.calendar.step_seconds
        seasons = sorted([each for each in panel.seasons if 2 <= each <= LONGEST_SEASON][:2]) or [1]
        short, long = seasons[0], seasons[1:]
        if seconds and seconds <= DAY_SECONDS and not long:
            a_week = len(calendar.slots) * WEEK / calendar.period
            if seconds == DAY_SECONDS and short == a_week:
                long = [a_week * YEAR_SECONDS / DAY_SECONDS / 7]
            elif a_week / short in (5, 6, 7) and a_week <= LONGEST_SEASON:
                long = [a_week]
        return TimeScales(short, long[0] if long else 1, seconds)

    @property
    def days(self) -> int:
        """How many short seasons the long one has, if it is like a week of days; otherwise 0."""
        count = self.long_period / self.short_period
        return (
            round(count) if self.short_period % 1 == 0 and count % 1 == 0 and 1 < count <= 14 else 0
        )

    @property
    def by_days(self) -> "TimeScales":
        """That of the means of its `days`."""
        if self.step_seconds and self.step_seconds < DAY_SECONDS and self.days in (5, 6, 7):
            return TimeScales(self.days, self.days * YEAR_SECONDS / DAY_SECONDS / 7, DAY_SECONDS)
        return TimeScales(self.days)

    @property
    def context_length(self) -> int:
        """How many of the latest points the network reads: enough cycles to learn a season from."""
        if self.long_period > 1:
            cycles = 8 if self.days and self.long_period < 1100 else 4
            return max(math.ceil(cycles * self.long_period), 128)
        return max(
            math.ceil(self.short_period * min(max(round(400 / self.short_period), 6), 20)), 128
        )
