"""Random training batches of a fixed shape."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from rnncast.data.ragged import Floats, Ints
from rnncast.networks.layers.example import SequenceExample
from rnncast.networks.preprocessing.prepared import PreparedPanel
from rnncast.networks.settings import Training


def build_sequence_lengths(
    ends: Ints, min_length: Ints | int, step_count: int, stride: int
) -> tuple[Ints, Ints]:
    """Return history lengths [step, sequence] that rise by `stride` to `ends`, and the last steps.

    The last step [sequence] is the one that reaches `ends`. A sequence that would start below
    `min_length` is shorter than `step_count`, and is padded at its end.
    """
    last_steps = np.clip((ends - min_length) // stride, 0, step_count - 1)
    return ends - stride * np.maximum(last_steps - np.arange(step_count)[:, None], 0), last_steps


def get_min_origin_length(prepared: PreparedPanel) -> int:
    """Return the history length of the first origin: a full window, or 4 with masked inputs."""
    spec = prepared.spec
    return min(spec.window, 4) if spec.settings.impute == "mask" else spec.window


@lru_cache(maxsize=8)
def _get_normal_pool(size: int) -> Floats:
    return np.random.default_rng(0).standard_normal(size + 2**16, np.float32)


def _sample_noise(rng: np.random.Generator, size: int) -> Floats:
    """Return `size` normal samples from a pool; fresh ones would cost a tenth of a step."""
    return _get_normal_pool(size)[rng.integers(2**16) :][:size]


@dataclass(eq=False)
class BatchSampler:
    """Samples sequences whose targets are within steps [`min_lengths`, `max_lengths`)."""

    prepared: PreparedPanel
    training: Training
    has_loss_at_every_step: bool  # otherwise only at a sequence's end
    max_lengths: Ints
    min_lengths: Ints | int = 0
    warmup_steps: int = 0  # leading steps of a chunk that fill the memory and have no loss

    @property
    def batches_per_epoch(self) -> float:
        """The number of batches that cover every target once."""
        first, last = self._origin_range
        origins = (last - first) // self.prepared.spec.settings.stride + 1
        if self.has_loss_at_every_step:
            return float(np.ceil(origins / self._scored_step_count).sum() / self.training.batch)
        return float(origins.sum() if self._uses_any_origin else len(origins)) / self.training.batch

    @property
    def _scored_step_count(self) -> int:
        return self.training.chunk - self.warmup_steps

    @property
    def _uses_any_origin(self) -> bool:
        return self.training.origins == "any"

    @cached_property
    def _origin_range(self) -> tuple[Ints, Ints]:
        """[series]: the history lengths of the first and the last origin."""
        spec = self.prepared.spec
        last_complete = np.maximum(self.max_lengths - spec.horizon, self.max_lengths // 2)
        # Where missing targets are masked anyway, origins may run up to the last point.
        allows_partial_targets = self.has_loss_at_every_step and spec.settings.impute == "mask"
        last = np.maximum(self.max_lengths - 1 if allows_partial_targets else last_complete, 1)
        first = np.maximum(get_min_origin_length(self.prepared), self.min_lengths)
        return np.minimum(first, last), last

    @cached_property
    def _cumulative_probabilities(self) -> Floats:
        """[series]: the sampling CDF, with weights of the square root of the chunk count."""
        first, last = self._origin_range
        span = self._scored_step_count * self.prepared.spec.settings.stride
        chunks = (
            np.maximum((last - first) / span, 1)
            if self.has_loss_at_every_step
            else np.ones(len(last))
        )
        cumulative_weights = np.cumsum(
            np.where(self.max_lengths > np.maximum(self.min_lengths, 1), chunks**0.5, 0) + 1e-12
        )
        return cumulative_weights / cumulative_weights[-1]

    def sample_batch(self, rng: np.random.Generator) -> SequenceExample:
        training, stride = self.training, self.prepared.spec.settings.stride
        series = np.searchsorted(self._cumulative_probabilities, rng.random(training.batch))
        first, ends = (bounds[series] for bounds in self._origin_range)
        if self.has_loss_at_every_step:
            # Sampled over a wider range and clipped, so that both ends of a series are covered.
            span = (self._scored_step_count - 1) * stride
            age = rng.integers(ends - first + 1)
            lookback = np.clip(age - span // 2, 0, np.maximum(ends - first - span, 0))
            ends = np.maximum(ends - lookback - rng.integers(stride, size=training.batch), first)
        elif self._uses_any_origin:
            ends = rng.integers(first, ends + 1)
        history_lengths, last_steps = build_sequence_lengths(
            ends, get_min_origin_length(self.prepared), training.chunk, stride
        )
        forecast_steps = None if self.has_loss_at_every_step else last_steps[None]
        windows = self.prepared.build_windows(series, history_lengths, forecast_steps)

        origins = history_lengths if self.has_loss_at_every_step else ends[None]
        target = self.prepared.get_targets(series, origins, self.max_lengths[series])
        target -= windows.offset
        target /= windows.scale
        is_masked = np.isnan(target)
        if self.has_loss_at_every_step:
            remaining_steps = last_steps - np.arange(training.chunk)[:, None]
            is_masked[
                (remaining_steps < 0)
                | (remaining_steps >= self._scored_step_count)
                | (history_lengths < first)
            ] = True
        target[is_masked] = 0
        # A weight of `scale` would give the error on the stabilised scale. The exponent below 1
        # keeps low-volatility series from being ignored.
        weight = np.where(is_masked, 0, windows.scale**0.75)
        weight /= max(weight.sum(), 1e-30)
        inputs = windows.inputs
        if training.stretch:
            factor = np.exp(training.stretch * rng.standard_normal((training.batch, 1), np.float32))
            inputs[..., : self.prepared.spec.window] *= factor
            target *= factor
            windows.seasonal_candidates[...] *= factor[..., None]
        if training.noise:
            inputs += training.noise * _sample_noise(rng, inputs.size).reshape(inputs.shape)
        return SequenceExample(
            inputs, forecast_steps, windows.seasonal_candidates, windows.known, target, weight
        )
