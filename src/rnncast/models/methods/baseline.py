"""Methods for point predictors: they add outlier masking, constraints and intervals."""

from abc import abstractmethod

from rnncast.base.predictor import AnyPredictor, Predictor
from rnncast.calibration.intervals.wrapper import IntervalCalibrator
from rnncast.data.panel import Panel
from rnncast.models.method import Method
from rnncast.models.methods.pretrained import BundledModel
from rnncast.models.pipeline import Pipeline, make_constant_fitter
from rnncast.transforms.constraints import ForecastConstraints
from rnncast.transforms.outliers import OutlierMasker
from rnncast.transforms.rounding import PointRounder


class PointMethod(Method):
    """A method whose prediction intervals are calibrated from holdout errors alone."""

    @abstractmethod
    def fit(self, history: Panel, horizon: int, seed: int) -> Predictor:
        """Return the base predictor fitted to `history`, without wrappers."""

    def build_pipeline(self, panel: Panel, horizon: int, seed: int) -> Pipeline:
        rounding = [PointRounder()] if self.round else []
        calibration_wrappers = [
            IntervalCalibrator(horizon=horizon),
            *rounding,
            ForecastConstraints(fallback=BundledModel()),
        ]
        return Pipeline(
            preprocessing=[make_constant_fitter(OutlierMasker())],
            effects=[],
            network=lambda history, validation_model: self.fit(history(), horizon, seed),
            calibration=[make_constant_fitter(wrapper) for wrapper in calibration_wrappers],
        )


class UntrainedMethod(PointMethod):
    """The method of a point predictor that needs no training."""

    predictor: AnyPredictor

    def fit(self, history: Panel, horizon: int, seed: int) -> Predictor:
        return self.predictor

    def check_dependencies(self) -> None:
        self.predictor.check_dependencies()
