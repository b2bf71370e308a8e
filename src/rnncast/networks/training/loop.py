"""The training loop, with early stopping, convergence checks and weight averaging."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rnncast.data.ragged import Floats
from rnncast.networks.layers.build import NetworkSpec
from rnncast.networks.training import programs
from rnncast.networks.training.consequents import solve_consequents
from rnncast.networks.training.optimisers import compute_learning_rate
from rnncast.runtime import parallel

CHECK_INTERVAL = 25
VALIDATION_FRACTION = 0.15
VALIDATION_BATCHES = 4
STEP_FRACTION_BEFORE_REFIT = 0.75  # of the steps, taken before the validation range is included
AVERAGING_INTERVAL = 5
# Training has converged once the last third of its steps cut the loss by less than this fraction.
# Adagrad is slow: it can improve by under 1% while still far above the others' final loss.
MIN_IMPROVEMENT, MIN_ADAGRAD_IMPROVEMENT = 0.01, 0.002
CONVERGENCE_CHECK_INTERVAL, CONVERGENCE_BATCHES = 100, 8
MIN_STEPS, MAX_STEPS = 400, 5000
MAX_EPOCHS = 500  # the global RNN paper's maximum; more would overfit a small table


class TrainingResult(NamedTuple):
    weights: Floats
    loss_curve: list[float]  # the mean training loss per check interval


class TrainingState:
    """The mutable state of one network during training.

    `network_spec` is `Trainable`; `sampler` has `training` and `sample_batch(rng)`. Early stopping,
    convergence checks and dropout need a `NetworkSpec` and a `BatchSampler`.
    """

    def __init__(
        self, network_spec: Any, weights: Any, sampler: Any, seed: tuple[int, ...]
    ) -> None:
        self.network_spec = network_spec
        self.sampler = sampler
        self.rng = np.random.default_rng(seed)
        self.training = training = sampler.training
        self.step_count = self.last_step = training.steps or int(
            np.clip(MAX_EPOCHS * sampler.batches_per_epoch, MIN_STEPS, MAX_STEPS)
        )
        self.full_sampler, self.validation_batches, self.convergence_batches = sampler, [], []
        if training.patience and sampler.max_lengths.max() * VALIDATION_FRACTION >= 2:
            validation_lengths = (VALIDATION_FRACTION * sampler.max_lengths).astype(int)
            training_lengths = sampler.max_lengths - validation_lengths
            self.validation_batches = self._sample_fixed_batches(
                replace(sampler, min_lengths=training_lengths), VALIDATION_BATCHES
            )
            self.sampler = replace(sampler, max_lengths=training_lengths)
        elif not training.steps:
            # The loss on fresh batches is too noisy to detect an improvement of 1%.
            self.convergence_batches = self._sample_fixed_batches(sampler, CONVERGENCE_BATCHES)
        self.weights = weights
        self.optimiser_state = programs.init_optimiser_state(
            network_spec, training.optimiser, weights
        )
        self.best_weights = weights
        self.best_loss = math.inf
        self.checks_since_best = 0
        self.is_done = False
        self.steps_taken, self.averaged_weights, self.average_count = 0, weights, 0
        self.best_checkpoint = weights, self.optimiser_state, self.average_count, self.steps_taken
        self.loss_curve: list[float] = []
        self.convergence_losses: list[float] = []
        self.pending_losses: list[Any] = []

    def _sample_fixed_batches(self, sampler: Any, count: int) -> list[Any]:
        noiseless_sampler = replace(sampler, training=self.training.replace_fields(noise=0))
        return [noiseless_sampler.sample_batch(self.rng) for _ in range(count)]

    def prepare_step(self, progress: float) -> programs.UpdateInputs:
        """Sample a batch and return the inputs of the update at `progress` in [0, 1]."""
        training = self.training
        follows_check = not self.pending_losses and not self.is_done
        network = self.network_spec.network if isinstance(self.network_spec, NetworkSpec) else None
        if follows_check and network and network.architecture == "ancfis":
            self.weights = solve_consequents(
                self.network_spec, self.weights, self.sampler, self.rng
            )
        batch = self.sampler.sample_batch(self.rng)
        if training.dropout:
            uniforms = self.rng.random((*batch.target.shape[:2], self.network_spec.output_width))
            batch = batch._replace(
                dropout_mask=(uniforms >= training.dropout) / np.float32(1 - training.dropout)
            )
        learning_rate = compute_learning_rate(training, progress)
        return programs.UpdateInputs(
            self.weights,
            self.optimiser_state,
            batch,
            learning_rate,
            training.l2,
            training.weight_decay,
        )

    def record_step(self, weights: Any, state: Any, loss: Any, progress: float) -> None:
        """Store an update's result, and check the stopping criteria every CHECK_INTERVAL steps."""
        if self.is_done:
            return
        self.weights, self.optimiser_state, self.steps_taken = weights, state, self.steps_taken + 1
        # This step's loss is not awaited, so that the next batch is sampled while it runs.
        self.is_done = not all(map(math.isfinite, self.pending_losses[-1:]))
        will_refit = self.training.refit and bool(self.validation_batches)
        self.is_done |= progress >= (STEP_FRACTION_BEFORE_REFIT if will_refit else 1)
        self.is_done |= self.steps_taken >= self.last_step
        self.pending_losses.append(loss)
        is_check_due = len(self.pending_losses) >= CHECK_INTERVAL or self.is_done
        if self.training.average and (is_check_due or self.steps_taken % AVERAGING_INTERVAL == 0):
            # Step t has weight ~t³ (polynomial-decay averaging): the last third has 80% in all.
            self.average_count += 1
            update = (np.asarray(weights) - self.averaged_weights) * (4 / (self.average_count + 3))
            self.averaged_weights = self.averaged_weights + update
        if not is_check_due:
            return
        self.loss_curve.append(float(np.mean(list(map(float, self.pending_losses)))))
        self.pending_losses.clear()
        candidate = self.averaged_weights if self.training.average else weights
        if self.validation_batches:
            self._check_early_stopping(candidate)
        elif not self.convergence_batches:
            self.best_weights = candidate
        elif self.is_done or self.steps_taken % CONVERGENCE_CHECK_INTERVAL == 0:
            self._check_convergence(candidate)
        if will_refit and self.is_done and progress < 1:
            self._start_refit()

    def _evaluate_loss(self, weights: Any, batches: list[Any]) -> float:
        loss = self.training.loss
        return sum(
            float(programs.evaluate_loss(self.network_spec, loss, weights, batch))
            for batch in batches
        )

    def _check_convergence(self, weights: Any) -> None:
        """Stop on a plateau. Keeps the best `weights`, as a late loss spike also ends gains."""
        loss = self._evaluate_loss(weights, self.convergence_batches)
        if loss < self.best_loss or not self.convergence_losses:
            self.best_weights, self.best_loss = weights, loss
        self.convergence_losses.append(self.best_loss)
        earlier_loss = self.convergence_losses[round(2 / 3 * len(self.convergence_losses)) - 1]
        min_improvement = (
            MIN_ADAGRAD_IMPROVEMENT if self.training.optimiser == "adagrad" else MIN_IMPROVEMENT
        )
        has_plateaued = self.best_loss >= (1 - min_improvement) * earlier_loss
        self.is_done |= has_plateaued and self.steps_taken >= MIN_STEPS

    def _check_early_stopping(self, weights: Any) -> None:
        loss = self._evaluate_loss(weights, self.validation_batches)
        self.checks_since_best += 1
        if loss < self.best_loss:
            self.best_weights, self.best_loss, self.checks_since_best = weights, loss, 0
            self.best_checkpoint = (
                self.weights,
                self.optimiser_state,
                self.average_count,
                self.steps_taken,
            )
        self.is_done |= self.checks_since_best >= self.training.patience

    def _start_refit(self) -> None:
        """Restore the best checkpoint and continue training on all data."""
        self.weights, self.optimiser_state, self.average_count, steps = self.best_checkpoint
        self.last_step = self.steps_taken + max(
            round(steps / STEP_FRACTION_BEFORE_REFIT) - steps, CHECK_INTERVAL
        )
        self.averaged_weights = self.best_weights
        self.sampler = self.full_sampler
        self.validation_batches = []
        self.is_done = False


def train_networks(
    member_batch: Sequence[TrainingState], pause_step: int | None = None
) -> list[TrainingResult]:
    """Train `member_batch` in lockstep until its steps end, all stop early, or time runs out.

    Returns a result per member. With `pause_step`, returns after that step; another call resumes.
    """
    groups: dict[Any, list[TrainingState]] = {}
    for member in member_batch:
        program = member.network_spec, member.training.loss, member.training.optimiser
        key = program, member.training.chunk, member.training.batch
        groups.setdefault(key, []).append(member)
    step_count, first_step = member_batch[0].step_count, member_batch[0].steps_taken + 1
    time_budget, progress = math.inf, (first_step - 1) / step_count
    for step in range(first_step, (pause_step or step_count) + 1):
        # A finished member stays in its batch, because a smaller batch would need recompilation.
        results = []
        for (program, *_), members in groups.items():
            inputs = [member.prepare_step(progress) for member in members]
            results.append((members, programs.update_weights(*program, inputs)))

        # Under a deadline the schedule follows the clock, which starts after compilation.
        remaining_seconds = parallel.get_remaining_seconds()
        time_budget = remaining_seconds if step == first_step else time_budget
        time_progress = 0.0
        if math.isfinite(remaining_seconds):
            time_progress = 1 - remaining_seconds / time_budget if remaining_seconds > 0 else 1.0
        previous_progress, progress = progress, max(step / step_count, time_progress)
        parallel.report_progress(progress - previous_progress)

        for members, updates in results:
            for member, (weights, state, loss) in zip(members, updates):
                member.record_step(weights, state, loss, progress)
        if all(member.is_done for member in member_batch):
            break
    parallel.report_progress(1 - progress)
    return [
        TrainingResult(np.asarray(member.best_weights), member.loss_curve)
        for member in member_batch
    ]
