"""`Method`: the base class of fitting procedures, which build the `Pipeline` of a predictor."""

import math
from abc import abstractmethod
from typing import ClassVar, Literal

from rnncast.base.importance import compute_permutation_importance
from rnncast.base.predictor import Predictor
from rnncast.data.frozen_model import FrozenModel
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats
from rnncast.data.split import Split
from rnncast.models.pipeline import Pipeline


class Method(FrozenModel):
    """A fitting procedure. Fields that `Recipe` also declares are filled from the recipe."""

    round: bool = False

    is_indivisible: ClassVar[bool] = (
        False  # True: cannot be fitted per group or without its wrappers
    )
    max_training_points: ClassVar[float] = math.inf  # larger panels are subsampled by series

    @abstractmethod
    def build_pipeline(self, panel: Panel, horizon: int, seed: int) -> Pipeline:
        """Return the unfitted pipeline for `panel`. It may be fitted on a sample of the series."""

    @property
    def supports_cold_start(self) -> bool:
        """Whether cold-start series are forecast from donor series."""
        return False

    @property
    def default_point(self) -> Literal["mean"] | None:
        """The default statistic of the `forecast` column. None is the predictor's point output."""
        return None

    def get_validation_method(self) -> tuple["Method", float] | None:
        """Return the method to fit without the holdout, and its fraction of the total work.

        None disables the holdout.
        """
        return self, 0.5

    def needs_holdout(self, panel: Panel, needs_intervals: bool) -> bool:
        """Return whether calibration would change the points or, if needed, the intervals."""
        return needs_intervals

    def subsample_holdout(self, split: Split) -> Split:
        """Return the part of `split` to calibrate on, for methods too slow to forecast it all."""
        return split

    def compute_importance(self, validation_model: Predictor, split: Split) -> dict[str, float]:
        """Return permutation importance by covariate: the error increase on `split`, in percent."""
        panel, origins = split.get_forecast_inputs()

        def predict_point(input_panel: Panel) -> Floats:
            return validation_model.predict(input_panel, origins, split.horizon, ()).point

        return compute_permutation_importance(
            predict_point, validation_model.covariate_names, panel, origins, split.actual
        )

    def check_dependencies(self) -> None:
        """Raise `InputError` if an optional dependency is missing. Called before any training."""
