"""`PowerTransform` against SciPy's Box-Cox transform."""

import numpy as np
import pytest
from scipy.special import boxcox

from rnncast.data.power_transform import PowerTransform
from rnncast.data.ragged import Ragged


@pytest.mark.parametrize(("function", "power", "constant"), [("log", 0, 0), ("root", 0.5, 2)])
def test_transform_equals_box_cox_and_is_invertible(function, power, constant):
    values = np.array([[0.0, 3, 40], [-8, 0, 6]])
    transform = PowerTransform(np.array([10.0, 2]), 0.5, 0.5, np.array([True, False]), function)
    expected = [boxcox(values[0] / 10 + 0.5, power) + constant, values[1] / 2 + 0.5]
    row_transform = transform.take(np.arange(2)[:, None])
    np.testing.assert_allclose(row_transform.transform(values), expected)
    restored = row_transform.inverse_transform(np.array(expected))
    np.testing.assert_allclose(restored, values, atol=1e-12)
    point_transform = transform.repeat_per_series(Ragged(np.array([3, 3])))
    np.testing.assert_allclose(point_transform.transform(values.ravel()), np.ravel(expected))
