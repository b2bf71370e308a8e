"""Every law on a few seeds. `bench/invariants.py` sweeps any range of them."""

import pytest

from invariants.experiment import Experiment
from invariants.generator import generate_case
from invariants.laws import LAWS

SEEDS = 2, 3, 28  # weekly; hourly with a zone; monthly counts with a price and a total


@pytest.fixture(scope="module", params=SEEDS)
def experiment(request):
    return Experiment(generate_case(request.param))


@pytest.mark.parametrize("law", LAWS)
def test_law_holds(experiment, law):
    LAWS[law](experiment)
