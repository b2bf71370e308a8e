"""Global recurrent networks: the median forecast of one recipe trained with several seeds."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import compress
from typing import Self

import numpy as np
from pydantic import model_validator

from rnncast.base.predictor import Predictor, StoredArray
from rnncast.data.errors import InputError
from rnncast.data.forecast import QUANTILE_GRID, Forecast, Probabilities
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints
from rnncast.models.method import Method
from rnncast.models.methods.baseline import PointMethod
from rnncast.networks.layers.build import NetworkSpec
from rnncast.networks.layers.example import NetworkDimensions, SequenceExample
from rnncast.networks.layers.weights import flatten_weights, get_named_weights, unflatten_weights
from rnncast.networks.preprocessing.covariate_encoding import set_future_to_baseline
from rnncast.networks.preprocessing.prepared import PreparedPanel
from rnncast.networks.preprocessing.spec import InputSpec, fit_input_spec
from rnncast.networks.settings import Network, Preparation, Training
from rnncast.networks.training import device, programs
from rnncast.networks.training.batches import (
    BatchSampler,
    build_sequence_lengths,
    get_min_origin_length,
)
from rnncast.networks.training.loop import TrainingResult, TrainingState, train_networks
from rnncast.runtime import parallel

STEPS_PER_CALL = 4096  # recurrent steps per call of the compiled forecasting program
DEFAULT_MEMBER_COUNT = 10  # as in the global RNN paper
DIVERGED_MESSAGE = "These networks diverged in training and are not used"


class NetworkEnsemble(Predictor):
    kind: str = "networks"
    spec: InputSpec
    network: Network
    dimensions: NetworkDimensions
    chunk: int
    members: tuple[dict[str, StoredArray], ...]
    loss_curve: tuple[float, ...] = ()

    @staticmethod
    def from_trained_members(
        state: TrainingState, members: Sequence[TrainingResult]
    ) -> "NetworkEnsemble":
        """Return the ensemble of the `members` whose weights are finite.

        `state` supplies the architecture and input spec. If all members diverged, the first is
        retained and forecasts NaN.
        """
        network_spec, template = state.network_spec, state.network_spec.build()
        is_finite = [bool(np.isfinite(member.weights).all()) for member in members]
        retained = list(compress(members, is_finite)) or members[:1]
        return NetworkEnsemble(
            spec=state.sampler.prepared.spec,
            network=network_spec.network,
            dimensions=network_spec.dimensions,
            chunk=state.training.chunk,
            members=tuple(
                get_named_weights(unflatten_weights(member.weights, template))
                for member in retained
            ),
            loss_curve=tuple(filter(np.isfinite, retained[0].loss_curve)),
            excluded_by_reason={
                DIVERGED_MESSAGE: tuple(
                    str(number) for number, finite in enumerate(is_finite, 1) if not finite
                )
            },
        )

    @property
    def has_finite_weights(self) -> bool:
        return bool(np.isfinite(self.weights).all())

    @property
    def max_horizon(self) -> int:
        return self.spec.horizon

    @property
    def network_spec(self) -> NetworkSpec:
        return NetworkSpec(self.network, self.dimensions)

    @property
    def min_history_length(self) -> int:
        window = self.spec.window
        return min(window, 8) if self.spec.settings.impute == "mask" else max(window, 3)

    @property
    def covariate_names(self) -> set[str]:
        return {column.name for column in self.spec.known + self.spec.past + self.spec.static}

    @cached_property
    def weights(self) -> list[Floats]:
        """Flat weight vectors, one per member."""
        weight_names = get_named_weights(self.network_spec.build())
        return [flatten_weights([member[name] for name in weight_names]) for member in self.members]

    @model_validator(mode="after")
    def _check_weight_shapes(self) -> Self:
        if not self.members:
            raise ValueError("members is empty, expected at least one set of weights")
        template = get_named_weights(self.network_spec.build())
        expected_shapes = {name: array.shape for name, array in template.items()}
        for index, member in enumerate(self.members):
            shapes = {name: array.shape for name, array in member.items()}
            if shapes != expected_shapes:
                raise ValueError(
                    f"members[{index}] has shapes {shapes}, expected {expected_shapes}"
                )
        return self

    def describe(self) -> str:
        member_count = len(self.members)
        networks = f"the median of {member_count} networks" if member_count > 1 else "one network"
        return f"{networks} with a window of {self.spec.window}"

    def describe_for_report(self) -> str:
        settings = self.spec.settings
        values = "logs of the values" if "log" in settings.stabilise else "the plain values"
        season = "left in" if settings.deseasonalise == "none" else "taken out"
        return f"A network trained on this table alone, on {values} with the season {season}."

    @property
    def training_curve(self) -> tuple[float, ...]:
        return self.loss_curve

    def predict(
        self,
        panel: Panel,
        origins: Origins,
        horizon: int,
        probabilities: Probabilities = QUANTILE_GRID,
    ) -> Forecast:
        prepared = PreparedPanel(self.spec, panel, origins.get_min_history_lengths(panel))
        stride = self.spec.settings.stride
        runs, run_length = self._group_consecutive_origins(origins)
        step_count = self.chunk + run_length - 1
        batch_size = max(STEPS_PER_CALL // step_count, 1)
        stabilised = np.empty((len(origins), self.spec.horizon))
        for start in range(0, len(runs), batch_size):
            # Pad the last batch with repeats, so that one compiled shape serves all batches.
            rows = runs[np.minimum(np.arange(start, start + batch_size), len(runs) - 1)].T
            end_lengths = origins.history_lengths[rows[-1]]
            steps_from_end = (end_lengths - origins.history_lengths[rows]) // stride
            # A sequence starts where it would for its first origin alone.
            start_lengths = np.maximum(
                get_min_origin_length(prepared),
                origins.history_lengths[rows[0]] - (self.chunk - 1) * stride,
            )
            history_lengths, last_steps = build_sequence_lengths(
                end_lengths,
                np.minimum(start_lengths, origins.history_lengths[rows[0]]),
                step_count,
                stride,
            )
            windows = prepared.build_windows(
                origins.series[rows[0]], history_lengths, last_steps - steps_from_end
            )
            batch = SequenceExample(
                windows.inputs,
                last_steps - steps_from_end,
                windows.seasonal_candidates,
                windows.known,
            )
            outputs = [
                programs.compute_outputs(self.network_spec, weights, batch)
                for weights in self.weights
            ]
            stabilised[rows] = windows.offset + windows.scale * np.median(outputs, axis=0)
            parallel.report_progress(0)
        return Forecast(prepared.inverse_transform(stabilised[:, :horizon], origins.series))

    def explain(self, panel: Panel, origins: Origins, horizon: int) -> dict[str, Floats]:
        """Return the effect [origin, horizon] per known covariate, by sequential ablation.

        An effect is the change in the forecast when the covariate's future values are set to its
        baseline, in addition to those of the preceding covariates.
        """
        components: dict[str, Floats] = {}
        previous_point = self.predict(panel, origins, horizon).point
        for column in self.spec.known:
            baseline = set_future_to_baseline(panel, origins, column.name)
            panel = replace(panel, known=panel.known.assign(**{column.name: baseline}))
            ablated_point = self.predict(panel, origins, horizon).point
            components[column.name], previous_point = previous_point - ablated_point, ablated_point
        return components

    def _group_consecutive_origins(self, origins: Origins) -> tuple[Ints, int]:
        """Return origin indices [run, run_length] that share one input sequence, and `run_length`.

        A network with a loss at every step forecasts from consecutive origins in one pass. Short
        runs are padded with their last index.
        """
        is_consecutive = (np.diff(origins.series) == 0) & (np.diff(origins.history_lengths) == 1)
        supports_runs = self.network_spec.has_loss_at_every_step and self.spec.settings.stride == 1
        if not supports_runs or not is_consecutive.any():
            return np.arange(len(origins))[:, None], 1
        run_starts = np.flatnonzero(np.r_[True, ~is_consecutive])
        runs = [
            np.minimum(start + np.arange(self.chunk), end - 1)
            for begin, end in zip(run_starts, [*run_starts[1:], len(origins)])
            for start in range(begin, end, self.chunk)
        ]
        return np.array(runs), self.chunk


class NetworkMethod(PointMethod):
    members: int = 0
    preparation: Preparation = Preparation()
    network: Network = Network()
    training: Training = Training()

    def get_validation_method(self) -> tuple[Method, float]:
        return self.replace_fields(members=1), 1 / ((self.members or DEFAULT_MEMBER_COUNT) + 1)

    def fit(self, history: Panel, horizon: int, seed: int) -> NetworkEnsemble:
        """Train from new initial weights as the papers do, without a warm start."""
        prepared = PreparedPanel(fit_input_spec(self.preparation, history, horizon), history)
        seeds = [(seed, member) for member in range(self.members or DEFAULT_MEMBER_COUNT)]
        trained = device.run_member_batches(partial(self.train_members, prepared), seeds)
        return NetworkEnsemble.from_trained_members(
            self.build_training_state(prepared, seeds[0]), trained
        )

    def train_members(
        self, prepared: PreparedPanel, seeds: Sequence[tuple[int, ...]]
    ) -> list[TrainingResult]:
        return train_networks([self.build_training_state(prepared, seed) for seed in seeds])

    def build_training_state(self, prepared: PreparedPanel, seed: tuple[int, ...]) -> TrainingState:
        """Return the initial state of one member, with dimensions derived from `prepared`."""
        spec, network, training = prepared.spec, self.network, self.training
        stride, chunk = spec.settings.stride, training.chunk
        if network.periods:
            period, remainder = divmod(network.period or spec.seasons[0], stride)
            if remainder:
                raise InputError(
                    f"With periodic memory, the stride ({stride}) must divide the period."
                )
            window = min(network.period_window, 2 * period - 1)
            network = network.replace_fields(period=period, period_window=window)
            if training.full_memory:
                chunk += network.periods * period + window // 2
            else:
                chunk = max(chunk, (network.periods + 1) * period + window)
        # Limit `chunk` to the longest series, in multiples of 8 so that compiled programs are
        # reused.
        max_step_count = (int(prepared.lengths.max()) - get_min_origin_length(prepared)) // stride
        chunk = min(chunk, max(-(-max_step_count // 8) * 8, 8))
        warmup_steps = max(chunk - training.chunk, 0) if training.full_memory else 0
        batch_size = min(
            max(training.batch * training.chunk // (chunk - warmup_steps), 4), training.batch
        )

        zero_index = np.zeros((1, 1), int)
        probe = prepared.build_windows(zero_index[0], zero_index + 1, None)
        dimensions = NetworkDimensions(
            input_width=probe.inputs.shape[-1],
            horizon=spec.horizon,
            window=spec.window,
            past_width=sum(column.width for column in spec.past),
            past_window=spec.past_window if spec.past else 0,
            candidate_count=probe.seasonal_candidates.shape[-2],
            known_width=probe.known.shape[-1],
        )
        network_spec = NetworkSpec(network, dimensions)
        if network_spec.has_loss_at_every_step and not spec.settings.moving_window:
            raise InputError(f"The {network.architecture} architecture needs moving_window = true.")
        if network.parameters:
            network_spec = network_spec.with_parameter_count(network.parameters)
        weights = flatten_weights(network_spec.build(seed, training.initial_spread))
        training = training.replace_fields(chunk=chunk, batch=batch_size)
        sampler = BatchSampler(
            prepared,
            training,
            network_spec.has_loss_at_every_step,
            prepared.fit_lengths,
            warmup_steps=warmup_steps,
        )
        return TrainingState(network_spec, weights, sampler, (*seed, 1))
