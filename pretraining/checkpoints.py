"""The trainer's state and the finished weights on disk."""

from pathlib import Path

import jax
import numpy as np
import safetensors.numpy

from pretraining.optimization import TrainingState


def save_checkpoint(directory: Path, state: TrainingState, step: int) -> None:
    """Write `state` for resuming, and its parameters in 16 bits as the package ships them."""
    arrays = {str(index): np.asarray(leaf) for index, leaf in enumerate(jax.tree.leaves(state))}
    weights = {name: np.asarray(value, np.float16) for name, value in state.parameters.items()}
    for name, content in ("checkpoint", arrays | {"step": np.array(step)}), ("weights", weights):
        temporary_path = directory / f"{name}.tmp"
        temporary_path.write_bytes(safetensors.numpy.save(content))
        temporary_path.replace(directory / f"{name}.safetensors")


def load_checkpoint(directory: Path, initial: TrainingState) -> tuple[TrainingState, int]:
    """Return the saved state and its step, or `initial` and 0 if `directory` has none."""
    if not (path := directory / "checkpoint.safetensors").exists():
        return initial, 0
    arrays = safetensors.numpy.load_file(path)
    step = int(arrays.pop("step").item())
    leaves = [arrays[str(index)] for index in range(len(arrays))]
    return jax.tree.unflatten(jax.tree.structure(initial), leaves), step
