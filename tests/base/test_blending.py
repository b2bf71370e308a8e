"""Weighted averaging of forecasts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from rnncast.base.blending import blend_forecasts
from rnncast.data.forecast import Forecast


@pytest.mark.parametrize("shape", [(), (4,), (4, 5)])
def test_weights_apply_per_forecast_origin_or_step(shape):
    rng = np.random.default_rng(0)
    points, quantiles = rng.normal(size=(3, 4, 5)), rng.normal(size=(3, 4, 5, 15))
    weights = np.moveaxis(rng.dirichlet(np.ones(3), shape), -1, 0)
    actual = blend_forecasts(list(map(Forecast, points, quantiles)), weights)
    axes = "fos"[: weights.ndim]
    assert_allclose(actual.point, np.einsum(f"{axes},fos->os", weights, points))
    assert_allclose(actual.quantiles, np.einsum(f"{axes},fosq->osq", weights, quantiles))
    assert actual.mean is None
