"""The base classes of fitted models: `Predictor`, and `Wrapper` for a transform around one."""

import hashlib
import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo

from rnncast.data.effect import Effect
from rnncast.data.fingerprint import compute_fingerprint
from rnncast.data.forecast import QUANTILE_GRID, Forecast, Probabilities
from rnncast.data.frozen_model import FrozenModel
from rnncast.data.notes import Note
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats


class Predictor(FrozenModel):
    """An immutable fitted model. Its fields are serialised to the model file."""

    kind: str  # the type tag in a model file
    # Covariates or members that fitting excluded, by reason. They become notes, and are not saved.
    excluded_by_reason: dict[str, tuple[str, ...]] = Field({}, exclude=True)

    @abstractmethod
    def predict(
        self,
        panel: Panel,
        origins: Origins,
        horizon: int,
        probabilities: Probabilities = QUANTILE_GRID,
    ) -> Forecast:
        """Return [origin, step] arrays from the points before `origins`; NaN where undefined.

        `probabilities` are the quantiles that the caller needs; `()` requests only the point.
        They only save work: a predictor may return another grid, or no quantiles.
        """

    def calibrate_on_holdout(
        self, panel: Panel, origins: Origins, actual: Floats
    ) -> tuple[Self, Forecast]:
        """Return a copy with its holdout parameters fitted, and a forecast of `actual`.

        `actual` is [origin, step]. The forecast is cross-fitted: no row depends on its targets.
        """
        return self, self.predict(panel, origins, actual.shape[1])

    def explain(self, panel: Panel, origins: Origins, horizon: int) -> dict[str, Floats]:
        """Return additive components [origin, step] of the mean, or else of the point, by name."""
        return {}

    def get_donor_weights(self, panel: Panel, origins: Origins) -> dict[str, dict[str, float]]:
        """Return the weights of every cold-start series' donors, by series and donor label."""
        return {}

    def format_findings(self) -> list[str]:
        """Return summary lines on the effects that fitting detected."""
        return []

    def get_effects(self) -> list[Effect]:
        """Return its rows of `Model.effects`, excluding those of `children`."""
        return []

    @abstractmethod
    def describe(self) -> str:
        """Return a noun phrase that names the model."""

    def describe_for_report(self) -> str:
        """Return a sentence that describes the model in the report."""
        description = self.describe()
        return f"{description[:1].upper()}{description[1:]}."

    @property
    def training_curve(self) -> tuple[float, ...]:
        """The loss over the course of training, excluding that of `children`."""
        return ()

    @property
    def child_weights(self) -> dict[str, float]:
        """The weights of `children`, if the forecast is a weighted mean of theirs."""
        return {}

    def check_dependencies(self) -> None:
        """Raise if a package that `predict` needs is unavailable."""

    @property
    def children(self) -> dict[str, "Predictor"]:
        """The directly nested predictors, by name. The properties below aggregate theirs."""
        return {}

    @property
    def min_history_length(self) -> int:
        return max((child.min_history_length for child in self.children.values()), default=1)

    @property
    def max_horizon(self) -> float:
        return min((child.max_horizon for child in self.children.values()), default=math.inf)

    @property
    def has_finite_weights(self) -> bool:
        """False if training diverged."""
        return all(child.has_finite_weights for child in self.children.values())

    @property
    def covariate_names(self) -> set[str]:
        """The covariate columns that `predict` uses."""
        return set().union(*(child.covariate_names for child in self.children.values()))

    @property
    def estimates_event_effects(self) -> bool:
        """Whether it estimates the effects of `Panel.events`, including any unseen at fitting."""
        return any(child.estimates_event_effects for child in self.children.values())

    @property
    def permutation_importance(self) -> dict[str, float]:
        """The importance of every covariate in percent, as set by `calibrate_on_holdout`."""
        return {
            name: importance
            for child in self.children.values()
            for name, importance in child.permutation_importance.items()
        }

    def collect_training_curves(self) -> dict[str, tuple[float, ...]]:
        """Return the training curves of all nested predictors, by `iter_predictors` path."""
        return {
            path: predictor.training_curve
            for path, predictor in self.iter_predictors()
            if predictor.training_curve
        }

    def iter_predictors(self, *path: str) -> Iterator[tuple[str, "Predictor"]]:
        """Yield itself and its descendants in pre-order, with paths such as "north / raw"."""
        yield " / ".join(filter(None, path)), self
        for name, child in self.children.items():
            yield from child.iter_predictors(*path, name)


# In model.json an array is a key into the safetensors file, and a predictor is its fields. The
# Pydantic context holds "arrays" and, for validation, "kinds": the classes by `Predictor.kind`.


def _read_array(value: Any, info: ValidationInfo[Any]) -> Floats:
    return value if isinstance(value, np.ndarray) else info.context["arrays"][value]


def _write_array(array: Floats, info: SerializationInfo[Any]) -> str:
    # Content-addressed, since an ensemble member and a fallback may be the same network.
    array = np.ascontiguousarray(array)
    key = compute_fingerprint(hashlib.sha256(array.data).digest(), array.shape, array.dtype.str)
    info.context["arrays"][key] = array
    return key


def _read_predictor(value: Any, info: ValidationInfo[Any]) -> Predictor:
    if isinstance(value, Predictor):
        return value
    return info.context["kinds"][value["kind"]].model_validate(value, context=info.context)


def _write_predictor(predictor: Predictor, info: SerializationInfo[Any]) -> dict[str, Any]:
    return predictor.model_dump(mode="json", context=info.context)


StoredArray = Annotated[np.ndarray, PlainValidator(_read_array), PlainSerializer(_write_array)]
AnyPredictor = Annotated[
    Predictor, PlainValidator(_read_predictor), PlainSerializer(_write_predictor)
]


class PlaceholderPredictor(Predictor):
    """The default of `Wrapper.inner`, since a wrapper is fitted before its inner predictor."""

    kind: str = "pending"

    def describe(self) -> str:
        return "a placeholder"

    def predict(
        self,
        panel: Panel,
        origins: Origins,
        horizon: int,
        probabilities: Probabilities = QUANTILE_GRID,
    ) -> Forecast:
        raise RuntimeError("Wrapper.inner has not been set")


class Wrapper(Predictor):
    """Applies `transform` to the input of `inner`, and `inverse_transform` to its forecast."""

    inner: AnyPredictor = Field(default_factory=PlaceholderPredictor)

    def transform_training_panel(self, history: Panel) -> Panel:
        """Return the panel that `inner` is fitted on."""
        return self.transform(history, Origins.at_end(history))[0]

    def transform(self, panel: Panel, origins: Origins) -> tuple[Panel, list[Note]]:
        return panel, []

    def inverse_transform(self, panel: Panel, origins: Origins, forecast: Forecast) -> Forecast:
        return forecast

    def predict(
        self,
        panel: Panel,
        origins: Origins,
        horizon: int,
        probabilities: Probabilities = QUANTILE_GRID,
    ) -> Forecast:
        input_panel, notes = self.transform(panel, origins)
        forecast = self.inner.predict(input_panel, origins, horizon, probabilities)
        return self.inverse_transform(panel, origins, forecast.with_notes(notes))

    def calibrate_on_holdout(
        self, panel: Panel, origins: Origins, actual: Floats
    ) -> tuple[Self, Forecast]:
        inner, forecast = self.inner.calibrate_on_holdout(
            self.transform(panel, origins)[0], origins, actual
        )
        return self.replace_fields(inner=inner), self.inverse_transform(panel, origins, forecast)

    def explain(self, panel: Panel, origins: Origins, horizon: int) -> dict[str, Floats]:
        return self.inner.explain(self.transform(panel, origins)[0], origins, horizon)

    def describe(self) -> str:
        return self.inner.describe()

    def describe_for_report(self) -> str:
        return self.inner.describe_for_report()

    @property
    def children(self) -> dict[str, Predictor]:
        return {"": self.inner}
