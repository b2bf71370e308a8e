"""The pretrained network that weighs candidate forecasts, as packaged or fine-tuned."""

from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from importlib import resources
from typing import Literal, Self

import numpy as np
import safetensors.numpy
from pydantic import model_validator

from rnncast.base.predictor import Predictor, StoredArray
from rnncast.data.forecast import QUANTILE_GRID, Forecast, Probabilities
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, divide_or_nan
from rnncast.networks.candidate.fine_tuning import fine_tune
from rnncast.networks.candidate.forecasting import InferenceRunner
from rnncast.networks.candidate.network import PretrainedNetworkSpec
from rnncast.networks.candidate.outputs import (
    DESEASONALISED_MEDIAN_COLUMN,
    MEAN_COLUMN,
    MEDIAN_COLUMN,
    QUANTILE_COLUMNS,
)
from rnncast.networks.candidate.panel_features import PanelFeatures
from rnncast.networks.candidate.time_scales import TimeScales
from rnncast.networks.layers.weights import flatten_weights, get_named_weights, unflatten_weights
from rnncast.networks.settings import Training


@cache
def load_bundled_network() -> "CandidateNetwork":
    content = resources.files("rnncast.networks.candidate").joinpath("weights.safetensors")
    return CandidateNetwork(
        network_spec=PretrainedNetworkSpec(),
        arrays=dict(sorted(safetensors.numpy.load(content.read_bytes()).items())),
    )


class CandidateNetwork(Predictor):
    """It holds its own weights, so that a saved model outlives those that a release ships."""

    kind: str = "pretrained"
    inputs: Literal[2] = 2  # the version of what the weights read; see serialization/migrations
    network_spec: PretrainedNetworkSpec
    arrays: dict[str, StoredArray]
    panel_features: PanelFeatures = PanelFeatures()
    averages_input_transforms: bool = False  # linear and log: slightly better, in twice the time
    loss_curve: tuple[float, ...] = ()  # of fine-tuning

    @model_validator(mode="after")
    def _check_weight_shapes(self) -> Self:
        check_array_shapes(self.arrays, _get_weight_shapes(self.network_spec))
        return self

    @cached_property
    def weights(self) -> Floats:
        return flatten_weights(
            [self.arrays[name] for name in _get_weight_shapes(self.network_spec)]
        )

    @property
    def has_finite_weights(self) -> bool:
        return bool(np.isfinite(self.weights).all())

    def describe(self) -> str:
        return "the fine-tuned network" if self.loss_curve else "the pretrained network"

    def describe_for_report(self) -> str:
        if self.loss_curve:
            return "The pretrained network, trained a little further on this table."
        return "The network that ships with rnncast. It learnt from generated series."

    def fine_tune(
        self, history: Panel, horizon: int, training: Training, seed: tuple[int, ...]
    ) -> "CandidateNetwork":
        weights, losses = fine_tune(self._runner, history, horizon, training, seed)
        arrays = get_named_weights(unflatten_weights(weights, self.network_spec.build()))
        return self.replace_fields(arrays=arrays, loss_curve=tuple(filter(np.isfinite, losses)))

    @staticmethod
    def average_weights(
        networks: Sequence["CandidateNetwork"], weights: Sequence[float]
    ) -> "CandidateNetwork":
        """Return the last of `networks` with their weighted mean parameters.

        For copies that have moved little, this does as well as the mean of their forecasts.
        """
        arrays = {
            name: np.average([network.arrays[name] for network in networks], 0, weights).astype(
                np.float32
            )
            for name in networks[0].arrays
        }
        return networks[-1].replace_fields(arrays=arrays)

    @property
    def _runner(self) -> InferenceRunner:
        return InferenceRunner(
            self.network_spec, self.weights, self.panel_features, self.averages_input_transforms
        )

    def predict(
        self,
        panel: Panel,
        origins: Origins,
        horizon: int,
        probabilities: Probabilities = QUANTILE_GRID,
    ) -> Forecast:
        outputs = self._runner.forecast(panel, origins, horizon)
        median, mean = outputs[..., MEDIAN_COLUMN].copy(), outputs[..., MEAN_COLUMN].copy()
        return Forecast(median, outputs[..., QUANTILE_COLUMNS], mean=mean)

    def explain(self, panel: Panel, origins: Origins, horizon: int) -> dict[str, Floats]:
        """Return the seasonal profile, scaled by the forecast's regression coefficient on it."""
        steps = max(horizon, 2 * round(TimeScales.from_panel(panel).short_period), 3)
        outputs = self._runner.forecast(panel, origins, steps)
        season = outputs[..., MEDIAN_COLUMN] - outputs[..., DESEASONALISED_MEDIAN_COLUMN]
        basis = np.linalg.qr(np.vander(np.arange(steps), 2))[0]  # of linear trends
        profile, mean = (
            rows - rows @ basis @ basis.T for rows in (season, outputs[..., MEAN_COLUMN])
        )
        slope = np.nan_to_num(
            divide_or_nan(np.sum(profile * mean, axis=1), np.sum(profile**2, axis=1))
        )
        return {"season": season[:, :horizon] * slope.clip(0, 1.5)[:, None]}


class BundledModel(Predictor):
    """The installed package's network. As a fallback, it adds no weights to a model file."""

    kind: str = "bundled"

    def describe(self) -> str:
        return load_bundled_network().describe()

    def predict(
        self,
        panel: Panel,
        origins: Origins,
        horizon: int,
        probabilities: Probabilities = QUANTILE_GRID,
    ) -> Forecast:
        return load_bundled_network().predict(panel, origins, horizon, probabilities)


@cache
def _get_weight_shapes(network_spec: PretrainedNetworkSpec) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in get_named_weights(network_spec.build()).items()}


def check_array_shapes(arrays: Mapping[str, Floats], shapes: Mapping[str, tuple[int, ...]]) -> None:
    """Raise ValueError unless `arrays` has exactly the names and the shapes of `shapes`."""
    for name in sorted(arrays.keys() | shapes.keys()):
        actual = arrays[name].shape if name in arrays else None
        if actual != shapes.get(name):
            raise ValueError(f"arrays[{name!r}] has shape {actual}, expected {shapes.get(name)}")
