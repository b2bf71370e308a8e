"""Forecast many time series at once with recurrent networks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rnncast.data.errors import ForecastWarning, InputError
from rnncast.data.version import __version__ as __version__
from rnncast.runtime.host import RAISED_GC_THRESHOLD

if TYPE_CHECKING:
    from rnncast.api.forecasting import fit, forecast
    from rnncast.api.model import Model, load
    from rnncast.api.research import run_study, tune
    from rnncast.api.scoring import backtest, score
    from rnncast.data.notes import Note
    from rnncast.inspection import Inspection, inspect
    from rnncast.models.names import named_recipe
    from rnncast.models.recipe import Recipe
    from rnncast.networks.layers.build import register_cell
    from rnncast.networks.layers.cells import Cell
    from rnncast.plotting import plot
    from rnncast.results.forecasts import Result
    from rnncast.results.scores import Backtest, Score
    from rnncast.results.study import Tables
    from rnncast.results.tuning import Tuning

__all__ = [
    "Backtest",
    "Cell",
    "ForecastWarning",
    "InputError",
    "Inspection",
    "Model",
    "Note",
    "Recipe",
    "Result",
    "Score",
    "Tables",
    "Tuning",
    "backtest",
    "fit",
    "forecast",
    "inspect",
    "load",
    "named_recipe",
    "plot",
    "register_cell",
    "run_study",
    "score",
    "tune",
]
_EXPORT_MODULES = {
    "Backtest": "results.scores",
    "Cell": "networks.layers.cells",
    "Inspection": "inspection",
    "Model": "api.model",
    "Note": "data.notes",
    "Recipe": "models.recipe",
    "Result": "results.forecasts",
    "Score": "results.scores",
    "Tables": "results.study",
    "Tuning": "results.tuning",
    "backtest": "api.scoring",
    "fit": "api.forecasting",
    "forecast": "api.forecasting",
    "inspect": "inspection",
    "load": "api.model",
    "named_recipe": "models.names",
    "plot": "plotting",
    "register_cell": "networks.layers.build",
    "run_study": "api.research",
    "score": "api.scoring",
    "tune": "api.research",
}


def __getattr__(name: str) -> Any:
    """Import the export `name` lazily, so that `rnncast --help` loads neither pandas nor JAX."""
    if name not in __all__:
        raise AttributeError(f"module 'rnncast' has no attribute {name!r}")
    with RAISED_GC_THRESHOLD:
        return getattr(import_module(f"rnncast.{_EXPORT_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
