"""The pipelines of `auto` and `pretrained`, around the pretrained network."""

from typing import ClassVar, Literal

from rnncast.base.predictor import Predictor
from rnncast.calibration.quantile_scaling import QuantileScaler
from rnncast.data.choices import Preset
from rnncast.data.panel import Panel
from rnncast.data.split import Split
from rnncast.models.method import Method
from rnncast.models.methods.auto.members import TrainingBudget
from rnncast.models.methods.auto.training import fit_network
from rnncast.models.methods.pretrained import BundledModel
from rnncast.models.pipeline import Pipeline, WrapperFitter, make_constant_fitter
from rnncast.transforms.calendar.wrapper import MAX_POOLED_SERIES, CalendarEffects, has_dates
from rnncast.transforms.cold_start.wrapper import ColdStartWrapper
from rnncast.transforms.constraints import ForecastConstraints
from rnncast.transforms.covariates.fitting import fit_covariate_effects
from rnncast.transforms.outliers import OutlierMasker
from rnncast.transforms.rounding import PointRounder
from rnncast.transforms.working_days import WorkingDayEffect, has_working_days

# A holdout forecast costs as much as a real one. Each pair is the maximum series count, and the
# approximate forecast count of a small panel: for calibration, or only for the summary's scores.
CALIBRATION_SAMPLE_SIZES, SCORING_SAMPLE_SIZES = (300, 100), (100, 33)


class PretrainedMethod(Method):
    """The transforms around the pretrained network, which is not trained further."""

    max_training_points: ClassVar[float] = 1_000_000  # training would visit no more

    def build_pipeline(self, panel: Panel, horizon: int, seed: int) -> Pipeline:
        return Pipeline(
            preprocessing=[
                *self._build_cold_start_step(panel),
                make_constant_fitter(OutlierMasker()),
            ],
            effects=[
                *_build_working_day_step(panel),
                *self._build_covariate_step(panel, horizon),
                *_build_calendar_step(panel),
            ],
            network=lambda history, validation_model: fit_network(
                self._training_budget, horizon, seed, history
            ),
            calibration=self._build_calibration_steps(),
        )

    def _build_cold_start_step(self, panel: Panel) -> list[WrapperFitter]:
        """Return a fitter that reads all of `panel`, not the training sample, for donors."""
        if panel.ids.columns.empty:
            return []
        return [lambda history, validation_model: ColdStartWrapper.from_panel(panel, self.round)]

    def _build_covariate_step(self, panel: Panel, horizon: int) -> list[WrapperFitter]:
        if not _get_covariate_columns(panel):
            return []
        event_columns = _get_event_columns(panel)
        transform_count = 2 if self._is_fully_calibrated else 1  # each costs a forward pass
        return [
            lambda history, validation_model: fit_covariate_effects(
                history(), horizon, event_columns, transform_count, validation_model
            )
        ]

    def _build_calibration_steps(self) -> list[WrapperFitter]:
        rounding = [PointRounder()] if self.round else []
        scaling = [QuantileScaler()] if self._is_fully_calibrated else []
        constraints = ForecastConstraints(fallback=BundledModel(), checks_range=False)
        return [make_constant_fitter(transform) for transform in (*rounding, constraints, *scaling)]

    @property
    def _training_budget(self) -> TrainingBudget:
        return TrainingBudget()

    @property
    def _is_fully_calibrated(self) -> bool:
        """Whether intervals are calibrated on a holdout. If not, only covariates need one."""
        return self._training_budget.has_training

    @property
    def supports_cold_start(self) -> bool:
        return True

    @property
    def default_point(self) -> Literal["mean"]:
        return "mean"

    def needs_holdout(self, panel: Panel, needs_intervals: bool) -> bool:
        return self._is_fully_calibrated or bool(_get_covariate_columns(panel))

    def subsample_holdout(self, split: Split) -> Split:
        return split.subsample_origins(
            *(
                CALIBRATION_SAMPLE_SIZES
                if self.needs_holdout(split.panel, True)
                else SCORING_SAMPLE_SIZES
            )
        )

    def compute_importance(self, validation_model: Predictor, split: Split) -> dict[str, float]:
        return validation_model.permutation_importance


class AutoMethod(PretrainedMethod):
    """The same pipeline, with the members that `preset` has_training on the panel."""

    preset: Preset = "default"
    members: int = 0

    is_indivisible: ClassVar[bool] = True

    @property
    def _training_budget(self) -> TrainingBudget:
        return TrainingBudget.from_preset(self.preset, self.members)

    def get_validation_method(self) -> tuple[Method, float] | None:
        return (
            (AutoValidationMethod(round=self.round), 0.15)
            if self._is_fully_calibrated
            else super().get_validation_method()
        )


class AutoValidationMethod(PretrainedMethod):
    """Trains no members, since weights from holdout errors do no better than fixed ones."""

    @property
    def _is_fully_calibrated(self) -> bool:
        return True


def _build_calendar_step(panel: Panel) -> list[WrapperFitter]:
    if not has_dates(panel):
        return []
    return [lambda history, validation_model: CalendarEffects().fit(history(MAX_POOLED_SERIES))]


def _build_working_day_step(panel: Panel) -> list[WrapperFitter]:
    if not has_working_days(panel):
        return []
    return [lambda history, validation_model: WorkingDayEffect().fit(history(MAX_POOLED_SERIES))]


def _get_event_columns(panel: Panel) -> tuple[str, ...]:
    """Return the known columns that calendar effects replace."""
    return tuple(dict.fromkeys(event.column for event in panel.events)) if has_dates(panel) else ()


def _get_covariate_columns(panel: Panel) -> set[str]:
    return {*panel.known, *panel.past} - set(_get_event_columns(panel))
