"""Format 2's calendar effects: no uncertainty, and selected without the covariates' effects.

Its covariates act inside the calendar wrapper, where networks read them too, so reordering the two
wrappers would change its forecasts.
"""

from rnncast.base.predictor import AnyPredictor, Wrapper
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.serialization.migrations.document import Arrays, Document, rewrite_predictors
from rnncast.transforms.calendar.adjustment import CalendarAdjustment
from rnncast.transforms.calendar.wrapper import CalendarEffects


class ExactCalendarEffects(CalendarEffects):
    """Its intervals omit the uncertainty of the effects."""

    kind: str = "exact_calendar"

    def build_adjustments(
        self, panel: Panel, origins: Origins, horizon: int
    ) -> list[CalendarAdjustment]:
        (adjustment,) = super().build_adjustments(panel, origins, horizon)
        adjustment.factor_stds[:] = adjustment.shift_stds[:] = 0
        return [adjustment]


class CovariateAdjustedCalendarEffects(ExactCalendarEffects):
    kind: str = "covariate_adjusted_calendar"
    covariate_adjustment: AnyPredictor

    def get_estimation_panel(self, panel: Panel) -> Panel:
        assert isinstance(self.covariate_adjustment, Wrapper)
        return self.covariate_adjustment.transform_training_panel(panel)


def migrate_calendar_covariates(old: Document, arrays: Arrays) -> Document:
    return rewrite_predictors(old, "calendar", _select_calendar_kind)


def _select_calendar_kind(calendar: Document) -> Document:
    kind = "calendar" if calendar.pop("widening", 1) else "exact_calendar"
    if calendar.get("covariate_adjustment"):
        return calendar | {"kind": "covariate_adjusted_calendar"}
    calendar.pop("covariate_adjustment", None)
    return calendar | {"kind": kind}
