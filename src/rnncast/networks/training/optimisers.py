"""Optimisers at a learning rate of 1 (COCOB has none), and the learning-rate schedule."""

from typing import Any

from rnncast.networks.settings import Training

WARMUP_FRACTION = 0.1


def build_optimiser(name: str) -> Any:
    import optax  # slow to import, and needed only to compile a training step

    clipped = optax.clip_by_global_norm(1.0)
    return {
        "cocob": optax.contrib.cocob(),
        "adam": optax.adam(1.0),
        "adagrad": optax.adagrad(1.0, initial_accumulator_value=0.1),
        "clipped-adam": optax.chain(clipped, optax.adam(1.0, b2=0.99)),
        "muon": optax.chain(clipped, optax.contrib.muon(1.0, consistent_rms=0.2, adam_b2=0.99)),
    }[name]


def compute_learning_rate(training: Training, progress: float) -> float:
    """Return the multiplier of the optimiser's update at `progress` in [0, 1]."""
    if training.optimiser == "cocob":
        return 1.0
    if not training.anneal:
        return training.learning_rate
    return training.learning_rate * min(
        (progress + 0.005) / WARMUP_FRACTION, (1 - progress) / (1 - WARMUP_FRACTION)
    )
