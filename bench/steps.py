"""CPU time of one training step: complex fuzzy against real-valued LSTM, and by memory period.

python bench/steps.py
"""

import time

import numpy as np

from rnncast.models.names import named_recipe
from rnncast.networks.layers.build import NetworkSpec
from rnncast.networks.layers.example import NetworkDimensions, SequenceExample
from rnncast.networks.layers.weights import flatten_weights
from rnncast.networks.training import programs

WINDOW_LENGTH = named_recipe("cflstm").preparation.window


def time_update(name, step_count, batch_size, **network):
    """Return the minimum CPU time in milliseconds of 30 weight updates of the model `name`."""
    network_spec = NetworkSpec(
        named_recipe(name, network=network).network,
        NetworkDimensions(WINDOW_LENGTH, 1, WINDOW_LENGTH),
    )
    shapes = (WINDOW_LENGTH,), (0, 1), (1, 0), (1,), (1,)
    inputs, *other_arrays = (
        np.random.rand(step_count, batch_size, *shape).astype("float32") for shape in shapes
    )
    weights = flatten_weights(network_spec.build())
    state, timings = programs.init_optimiser_state(network_spec, "adam", weights), []
    for _ in range(30):
        start = time.process_time()
        example = SequenceExample(inputs, None, *other_arrays)
        update_inputs = programs.UpdateInputs(weights, state, example, 0.0, 0.0, 0.0)
        float(programs.update_weights(network_spec, "mse", "adam", [update_inputs])[0][2])
        timings.append(time.process_time() - start)
    return 1000 * min(timings)


if __name__ == "__main__":
    for periods in (0, 1):
        real_ms, fuzzy_ms = (
            time_update(name, 48, 8, periods=periods, period=24) for name in ("lstm", "cflstm")
        )
        ratio = fuzzy_ms / real_ms
        print(f"k={periods}: lstm {real_ms:.2f} ms, cflstm {fuzzy_ms:.2f} ms, ratio {ratio:.2f}")
    for period in (12, 365):
        milliseconds = time_update("lstm", 1460, 4, periods=3, period=period, size=32)
        print(f"period {period}: {milliseconds:.1f} ms for 1,460 steps")
