"""Each law fails when a fault of its kind is injected into the public API."""

import pytest

import rnncast
from invariants.experiment import Experiment
from invariants.generator import OPTIONS, PARTS, add_season, generate_case
from invariants.laws import LAWS


def scale_target(compute_factor):
    """Return a mutation that multiplies the input's target by `compute_factor(table)`."""

    def mutate(function):
        def call(table, *arguments, **options):
            sales = table["sales"] * compute_factor(table)
            return function(table.assign(sales=sales), *arguments, **options)

        return call

    return mutate


def scale_by_horizon(predict):
    def call(model, table, horizon, **options):
        table = table.assign(sales=table["sales"] * (1 + 0.01 * horizon))
        return predict(model, table, horizon=horizon, **options)

    return call


def swap_bounds(predict):
    def call(model, table, **options):
        result = predict(model, table, **options)
        columns = ["forecast-hi-80", "forecast-hi-95"]
        result.table[columns] = result.table[columns[::-1]].to_numpy()
        return result

    return call


# For each law: the object and attribute to replace, the mutation, and the expected message.
MUTATIONS = {
    "causality": (
        (rnncast, "backtest"),
        scale_target(lambda table: 1 / table["sales"].std()),
        "after the cut-off",
    ),
    "partition": (
        (rnncast, "forecast"),
        scale_target(lambda table: 1 + 0.01 * (table["item"] == table["item"].min())),
        "row order",
    ),
    "prefix": ((rnncast.Model, "predict"), scale_by_horizon, "horizon="),
    "round_trip": ((rnncast, "fit"), scale_target(lambda table: table.index), "loaded model"),
    "equivariance": (
        (rnncast, "forecast"),
        scale_target(lambda table: 1 + 10 / table["sales"]),
        "target times",
    ),
    "coherence": ((rnncast.Model, "predict"), swap_bounds, "not ordered"),
    "plausibility": ((rnncast, "forecast"), scale_target(lambda table: 1.2), "means are off"),
    "equivalent_input": (
        (rnncast, "forecast"),
        scale_target(lambda table: table["sales"].notna().mean()),
        "blank future rows",
    ),
    "no_effect": (
        (rnncast, "forecast"),
        scale_target(lambda table: table["item"].nunique() / 5),
        "unrelated series",
    ),
}


@pytest.mark.parametrize("law", LAWS)
def test_law_fails_under_its_mutation(law, monkeypatch):
    case = generate_case(10, excluded=(PARTS | OPTIONS).keys() - {add_season})
    case.fit_options = {"model": "pooled"}
    LAWS[law](Experiment(case))
    target, mutate, message = MUTATIONS[law]
    monkeypatch.setattr(*target, mutate(getattr(*target)))
    with pytest.raises(AssertionError, match=message):
        LAWS[law](Experiment(case))
