"""The pretrained network of format 2 had fewer inputs and no mean head."""

from functools import partial

import numpy as np
from pydantic import TypeAdapter

from rnncast.io.alignment.frequency import parse_frequency
from rnncast.models.methods.pretrained import load_bundled_network
from rnncast.networks.candidate.network import PretrainedNetworkSpec
from rnncast.networks.candidate.time_scales import DAY_SECONDS
from rnncast.networks.layers.weights import get_named_weights
from rnncast.serialization.migrations.document import Arrays, Document, rewrite_predictors

# Per array: the axis that grew, and {offset from the end of the axis: number of zeros to insert}.
ZERO_INSERTIONS = {
    "context.0.weights": (0, {71: 23, 0: 259}),  # series features, spreads, cycles, panel features
    "from_step.weights": (0, {75: 28, 0: 5}),  # seasonal candidates, step features
    "gates.weights": (1, {57: 28}),
    "gates.bias": (0, {57: 28}),
}
SHIFT_OUTPUT_INDEX = 1  # the output of `gaps` that shifts all quantiles, relative to their width


def migrate_network_inputs(old: Document, arrays: Arrays) -> Document:
    """Give the new inputs zero weight, which preserves the quantiles; use the bundled mean head."""
    old = rewrite_predictors(
        old, "widened", lambda widened: {k: v for k, v in widened.items() if k != "lift"}
    )
    return rewrite_predictors(
        old,
        "pretrained",
        partial(_pad_weights, arrays, _compute_growth_bias(old["reading"]["freq"])),
    )


def _compute_growth_bias(freq: str) -> float:
    """Return the quantile shift that replaces format 2's correction of its growth bias at `freq`.

    For monthly to yearly data, format 2 offset the bias with an input transform that no longer
    exists. The shifts are the closest fit to its forecasts of the M3 series.
    """
    frequency = parse_frequency(freq)
    days = frequency.step_seconds / DAY_SECONDS if frequency.unit != "steps" else 0
    return float(np.interp(days, [20, 30, 91, 365], [0, 0.45, 1.4, 4]))


def _pad_weights(arrays: Arrays, growth_bias: float, network: Document) -> Document:
    network_spec = TypeAdapter(PretrainedNetworkSpec).validate_python(network["design"])
    weights = {
        name: np.zeros(array.shape, np.float16)
        for name, array in get_named_weights(network_spec.build()).items()
    }
    weights["spreads.bias"] -= 60  # these gates are exponentials
    weights |= {
        name: array
        for name, array in load_bundled_network().arrays.items()
        if name.startswith("mean.")
    }
    weights |= {name: arrays[key] for name, key in network["arrays"].items()}
    for name, (axis, zero_counts) in ZERO_INSERTIONS.items():
        indices = weights[name].shape[axis] - np.repeat([*zero_counts], [*zero_counts.values()])
        weights[name] = np.insert(weights[name], indices, 0, axis)
    weights["gaps.bias"] = weights["gaps.bias"].astype(np.float32)
    weights["gaps.bias"][SHIFT_OUTPUT_INDEX] -= growth_bias
    keys = {name: f"{len(arrays)}.{name}" for name in weights}
    arrays |= {keys[name]: array for name, array in weights.items()}
    return network | {"inputs": 2, "both_readings": True, "arrays": keys}
