"""Optuna's TPE and SMAC3, behind one ask-and-tell interface."""

import logging
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from rnncast.data.errors import require_extra
from rnncast.data.messages import Option
from rnncast.evaluation.search_space import ParameterRange, SearchSpace, TrialParameters

TellFunction = Callable[[float], object]
# Returns the parameters to try, and a callback that reports their error.
AskFunction = Callable[[], tuple[TrialParameters, TellFunction]]


_LOGGING_LOCK = threading.Lock()


@contextmanager
def _silence_logger(library: str) -> Iterator[None]:
    """Suppress the log of `library` within the block, holding a lock against other threads."""
    logger = logging.getLogger(library)
    with _LOGGING_LOCK:
        level = logger.level
        logger.setLevel(logging.ERROR)
        try:
            yield
        finally:
            logger.setLevel(level)


def _count_startup_trials(trial_count: int) -> int:
    """Return the number of random trials before the tuner's surrogate model is used."""
    return min(max(trial_count // 4, 3), 10)


@contextmanager
def open_tpe_tuner(space: SearchSpace, trial_count: int, seed: int) -> Iterator[AskFunction]:
    import optuna
    from optuna import distributions

    def build_distribution(values: Any) -> Any:
        if not isinstance(values, ParameterRange):
            return distributions.CategoricalDistribution(values)
        distribution_type: Any = (
            distributions.IntDistribution if values.is_integer else distributions.FloatDistribution
        )
        return distribution_type(values.low, values.high, log=values.log)

    def propose_trial() -> tuple[TrialParameters, TellFunction]:
        trial = study.ask({name: build_distribution(values) for name, values in space.items()})
        return trial.params, lambda error: study.tell(trial, error)

    sampler = optuna.samplers.TPESampler(
        seed=seed, n_startup_trials=_count_startup_trials(trial_count)
    )
    with _silence_logger("optuna"):
        study = optuna.create_study(sampler=sampler)
    yield propose_trial


@contextmanager
def open_smac_tuner(space: SearchSpace, trial_count: int, seed: int) -> Iterator[AskFunction]:
    # `catch_warnings` is not thread-safe, so the API wrapper restores the filters instead.
    warnings.filterwarnings("ignore", module=r"(smac|ConfigSpace|sklearn)(\.|$)")
    with require_extra("smac", Option("tuner", "smac")):
        import ConfigSpace
        from smac import HyperparameterOptimizationFacade as Facade
        from smac import Scenario
        from smac.runhistory import TrialValue

    def build_hyperparameter(name: str, values: Any) -> Any:
        if not isinstance(values, ParameterRange):
            return ConfigSpace.Categorical(name, values)
        parameter_type: Any = ConfigSpace.Integer if values.is_integer else ConfigSpace.Float
        return parameter_type(name, (values.low, values.high), log=values.log)

    @_silence_logger("smac")
    def propose_trial() -> tuple[TrialParameters, TellFunction]:
        info = facade.ask()
        parameters = {
            name: getattr(value, "item", lambda v=value: v)() for name, value in info.config.items()
        }
        return parameters, _silence_logger("smac")(
            lambda error: facade.tell(info, TrialValue(cost=error), save=False)
        )

    config_space = ConfigSpace.ConfigurationSpace(seed=seed)
    config_space.add([build_hyperparameter(name, values) for name, values in space.items()])
    # SMAC requires an output directory, but writes to it only during initialization.
    with tempfile.TemporaryDirectory() as directory, _silence_logger("smac"):
        scenario = Scenario(
            config_space,
            output_directory=Path(directory),
            deterministic=True,
            n_trials=trial_count,
            seed=seed,
        )
        maximizer = Facade.get_acquisition_maximizer(scenario)
        # SMAC takes its initial points from a set, whose order varies by process despite the seed.
        local_search: Any = maximizer._local_search
        get_initial_points = local_search._get_initial_points
        local_search._get_initial_points = lambda *args: sorted(get_initial_points(*args), key=repr)
        facade = Facade(
            scenario,
            acquisition_maximizer=maximizer,
            initial_design=Facade.get_initial_design(
                scenario, n_configs=_count_startup_trials(trial_count), max_ratio=1
            ),
            logging_level=False,
            overwrite=True,
        )
    yield propose_trial


TUNERS: dict[str, Callable[[SearchSpace, int, int], AbstractContextManager[AskFunction]]] = {
    "tpe": open_tpe_tuner,
    "smac": open_smac_tuner,
}
