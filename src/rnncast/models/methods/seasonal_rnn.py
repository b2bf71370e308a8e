"""The seasonal RNN as a predictor: with the package's weights, or fine-tuned on a table."""

from functools import cache, cached_property
from importlib import resources
from typing import Self

import numpy as np
import safetensors.numpy
from pydantic import model_validator

from rnncast.base.predictor import Predictor, StoredArray
from rnncast.data.forecast import QUANTILE_GRID, Forecast, Probabilities
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats
from rnncast.models.methods.pretrained import check_array_shapes
from rnncast.networks.seasonal_rnn.fine_tuning import fine_tune_decoder
from rnncast.networks.seasonal_rnn.forecasting import forecast_panel, get_histories
from rnncast.networks.seasonal_rnn.layers import Dimensions, count_blocks, get_parameter_shapes
from rnncast.networks.settings import Training


@cache
def load_seasonal_rnn() -> "SeasonalRnn":
    """Return the network with the weights that the package ships."""
    path = resources.files("rnncast.networks.seasonal_rnn").joinpath("weights.safetensors")
    return SeasonalRnn.from_weights(path.read_bytes())


class SeasonalRnn(Predictor):
    """It holds its own weights, so that a saved model outlives those that a release ships."""

    kind: str = "seasonal_rnn"
    dimensions: Dimensions
    arrays: dict[str, StoredArray]
    fine_tuning_losses: tuple[float, ...] = ()

    @staticmethod
    def from_weights(content: bytes) -> "SeasonalRnn":
        """Return the network whose parameters are in the safetensors file `content`."""
        arrays = dict(sorted(safetensors.numpy.load(content).items()))
        dimensions = Dimensions(
            len(arrays["smoother_gates.weight"]),
            count_blocks(arrays, "encoder"),
            len(arrays["encoder.readout.bias"]) // 2,
            len(arrays["head.weight"]),
            count_blocks(arrays, "decoder"),
        )
        return SeasonalRnn(dimensions=dimensions, arrays=arrays)

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        check_array_shapes(self.arrays, get_parameter_shapes(self.dimensions))
        return self

    @cached_property
    def parameters(self) -> dict[str, Floats]:
        return {name: array.astype(np.float32) for name, array in self.arrays.items()}

    @property
    def has_finite_weights(self) -> bool:
        return all(np.isfinite(array).all() for array in self.arrays.values())

    def describe(self) -> str:
        return f"the {'fine-tuned' if self.fine_tuning_losses else 'pretrained'} seasonal RNN"

    def describe_for_report(self) -> str:
        tuning = ", then trained a little on this table" if self.fine_tuning_losses else ""
        return f"A recurrent network that learnt from generated series{tuning}."

    def fine_tune(
        self, history: Panel, horizon: int, training: Training, seed: tuple[int, ...]
    ) -> "SeasonalRnn":
        tuned, losses = fine_tune_decoder(self.parameters, history, horizon, training, seed)
        finite_losses = tuple(filter(np.isfinite, losses))
        return self.replace_fields(arrays=self.arrays | tuned, fine_tuning_losses=finite_losses)

    def predict(
        self,
        panel: Panel,
        origins: Origins,
        horizon: int,
        probabilities: Probabilities = QUANTILE_GRID,
    ) -> Forecast:
        outputs = forecast_panel(self.parameters, panel, origins, horizon)
        median, mean = outputs[..., QUANTILE_GRID.index(0.5)].copy(), outputs[..., -1].copy()
        return Forecast(median, outputs[..., :-1], mean=mean)

    def explain(self, panel: Panel, origins: Origins, horizon: int) -> dict[str, Floats]:
        """Return the season: the mean forecast minus its centered moving average over one period.

        The average is extended to the first and last half period along its own mean slope.
        """
        if (period := get_histories(panel).long_period) == 1:
            return {"season": np.zeros((len(origins), horizon))}
        step_count = max(horizon, 2 * period)
        means = forecast_panel(self.parameters, panel, origins, step_count)[..., -1]
        sums = np.pad(np.cumsum(means, axis=1), [(0, 0), (1, 0)])
        averages = (sums[:, period:] - sums[:, :-period]) / period
        slopes = (averages[:, -1:] - averages[:, :1]) / (step_count - period)
        windows = np.arange(horizon) - (period - 1) / 2
        nearest = windows.clip(0, step_count - period).astype(int)
        trend = averages[:, nearest] + slopes * (windows - nearest)
        return {"season": means[:, :horizon] - trend}
