"""An autoregression of each window, for momentum and for cycles that are no declared season."""

import numpy as np

from rnncast.data.column_statistics import EPSILON, fill_nan
from rnncast.data.ragged import Floats

POINTS, ORDER, STEPS = 256, 25, 48


def autoregression(values: Floats) -> tuple[Floats, Floats]:
    """The next STEPS values and then the mean, [STEPS + 1, origin], and four facts of the fit.

    Burg's method, with each reflection shrunk by the share of it that chance would explain.
    """
    values = values[-POINTS:]
    count = (~np.isnan(values)).sum(axis=0).astype(np.float32)
    mean = fill_nan(values).sum(axis=0) / count
    centred = fill_nan(values - mean)
    forward, backward = centred, centred
    coefficients, reflections = np.zeros((ORDER, len(mean)), np.float32), []
    for order in range(ORDER):
        forward, backward = forward[1:], backward[:-1]
        found = (
            2
            * _dot(forward, backward)
            / (_dot(forward, forward) + _dot(backward, backward) + EPSILON)
        )
        evidence = (found**2 * count / (1 - found**2 + 1e-4)) ** 2
        reflections.append(reflection := found * evidence / (evidence + 6 + 2 * order))
        forward, backward = forward - reflection * backward, backward - reflection * forward
        coefficients[:order] -= reflection * coefficients[:order][::-1]
        coefficients[order] = reflection

    path = np.concatenate([centred[-ORDER:], np.zeros((STEPS + 1, len(mean)), np.float32)])
    for step in range(STEPS):
        path[ORDER + step] = _dot(path[step : step + ORDER], coefficients[::-1])
    gains = np.log(1.001 - np.square(reflections))
    facts = [*reflections[:2], gains[0] / 2, 2 * gains[2:].sum(axis=0).clip(min=-2)]
    return path[ORDER:] + mean, np.array(facts)


def _dot(first: Floats, second: Floats) -> Floats:
    return np.einsum("to,to->o", first, second)
