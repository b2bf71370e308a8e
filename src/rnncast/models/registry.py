"""Registry of methods by recipe name, and of the predictor classes that model files contain."""

from rnncast.base.predictor import Predictor
from rnncast.calibration.intervals.wrapper import IntervalCalibrator
from rnncast.calibration.quantile_scaling import QuantileScaler
from rnncast.models.method import Method
from rnncast.models.methods.auto.method import AutoMethod, PretrainedMethod
from rnncast.models.methods.baseline import UntrainedMethod
from rnncast.models.methods.classical import StatsForecastPredictor
from rnncast.models.methods.ensemble import Ensemble
from rnncast.models.methods.grouped import GroupedPredictor
from rnncast.models.methods.naive import SeasonalNaive
from rnncast.models.methods.network import NetworkEnsemble, NetworkMethod
from rnncast.models.methods.pretrained import BundledModel, CandidateNetwork
from rnncast.models.methods.regression import Autoregression, RegressionMethod
from rnncast.models.methods.smooth import ExponentialSmoothing
from rnncast.transforms.calendar.wrapper import CalendarEffects
from rnncast.transforms.cold_start.wrapper import ColdStartWrapper
from rnncast.transforms.constraints import ForecastConstraints
from rnncast.transforms.covariates.wrapper import CovariateEffects
from rnncast.transforms.local_clock import LocalClock
from rnncast.transforms.outliers import OutlierMasker
from rnncast.transforms.rounding import PointRounder
from rnncast.transforms.working_days import WorkingDayEffect

METHODS: dict[str, Method] = {
    "network": NetworkMethod(),
    "auto": AutoMethod(),
    "pretrained": PretrainedMethod(),
    "snaive": UntrainedMethod(predictor=SeasonalNaive()),
    "smooth": UntrainedMethod(predictor=ExponentialSmoothing()),
    "ets": UntrainedMethod(predictor=StatsForecastPredictor(name="ets")),
    "arima": UntrainedMethod(predictor=StatsForecastPredictor(name="arima")),
    "pooled": RegressionMethod(is_pooled=True),
    "unpooled": RegressionMethod(is_pooled=False),
}
PREDICTOR_CLASSES: list[type[Predictor]] = [
    *(type(method.predictor) for method in METHODS.values() if isinstance(method, UntrainedMethod)),
    CandidateNetwork,
    BundledModel,
    NetworkEnsemble,
    Autoregression,
    Ensemble,
    GroupedPredictor,
    LocalClock,
    OutlierMasker,
    ForecastConstraints,
    PointRounder,
    IntervalCalibrator,
    QuantileScaler,
    CalendarEffects,
    WorkingDayEffect,
    CovariateEffects,
    ColdStartWrapper,
]
