"""Subtotals are detected, reported, and excluded from totals that contain their parts."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from panels import build_panel

import rnncast
from rnncast.postprocessing.subtotals import find_subtotals

MONTHS = pd.date_range("2021-01-01", periods=36, freq="MS")


def make_branch_values(count, seed=0):
    rng = np.random.default_rng(seed)
    season = 1 + 0.3 * np.sin(np.arange(36) * np.pi / 6)
    return rng.uniform(50, 300, (count, 1)) * season * rng.lognormal(0, 0.1, (count, 36))


def make_table(rows):
    return pd.DataFrame(rows, MONTHS).melt(ignore_index=False).reset_index(names="ds")


def forecast_total(table, **options):
    """Return the seasonal naive total at step 1 (last year's value), and the subtotals' labels."""
    model = rnncast.fit(table, 1, model="snaive", **options)
    result = model.predict(table, total="all")
    assert result.figures()["forecast_sum"] == pytest.approx(result.table["forecast"].iloc[-1])
    subtotals = [note.series for note in result.notes if "subtotals" in note.text]
    return result.table["forecast"].iloc[-1], set(*subtotals)


def test_independently_rounded_nested_and_single_part_subtotals_are_detected():
    values = make_branch_values(6)
    rows = dict(zip("abcdef", values))
    sums = {"North": values[:2], "South": values[2:5], "West only": values[5:], "All": values}
    rows |= {name: parts.sum(axis=0) for name, parts in sums.items()}
    total, subtotals = forecast_total(make_table(rows).round({"value": 0}))
    assert (total, subtotals) == (values[:, -12].round().sum(), set(sums))


def test_margins_of_a_large_table_are_detected_through_ids():
    values = make_branch_values(120).reshape(3, 40, 36)
    table = np.concatenate([values, values.sum(axis=0, keepdims=True)])
    table = np.concatenate([table, table.sum(axis=1, keepdims=True)], axis=1)
    index = pd.MultiIndex.from_product([range(4), range(41), MONTHS], names=["shop", "item", "ds"])
    table = pd.DataFrame({"y": table.ravel()}, index).reset_index()
    total, subtotals = forecast_total(table, id=["shop", "item"])
    assert (total, len(subtotals)) == (pytest.approx(values[..., -12].sum()), 44)


@pytest.mark.parametrize("margin", [0.6, np.linspace(0.5, 0.7, 36)])
def test_two_breakdowns_of_one_sum_are_counted_once(margin):
    rows = dict(zip(["goods", "services"], make_branch_values(2)))
    revenue = rows["goods"] + rows["services"]
    rows |= {"revenue": revenue, "profit": margin * revenue, "costs": (1 - margin) * revenue}
    total, subtotals = forecast_total(make_table(rows))
    assert total == pytest.approx(revenue[-12])
    assert "revenue" in subtotals


def test_subtotal_counts_in_totals_without_its_parts_and_is_scored_without_history(tmp_path):
    values = make_branch_values(3)
    table = make_table(
        {"a": values[0], "b": values[1], "c": values[2], "a and b": values[0] + values[1]}
    )
    table["kind"] = np.where(table["variable"] == "a and b", "sum", "shop")
    options = {"id": "variable", "total": ["kind", "all"], "model": "snaive"}
    with pytest.warns(rnncast.ForecastWarning, match="do not add them again: a and b"):
        forecast = rnncast.forecast(table[table["ds"] < MONTHS[-1]], 1, **options)
    assert forecast["not_added_to"].dropna().tolist() == ["all"]
    forecast.to_csv(tmp_path / "stored.csv", index=False)
    new_rows = table[table["ds"] >= MONTHS[-3]]
    rows = rnncast.score(tmp_path / "stored.csv", new_rows, id="variable").forecasts
    last = values[:, -1]
    np.testing.assert_allclose(rows["actual"][-3:], [last.sum(), last[:2].sum(), last.sum()])


@pytest.mark.filterwarnings("ignore::rnncast.ForecastWarning")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("later_factor", [1, 3])
def test_backtest_detects_subtotals_before_its_cutoff(seed, later_factor):
    parts = make_branch_values(3, seed)
    subtotal = parts.sum(axis=0) * np.repeat([1, later_factor], [28, 8])
    table = make_table(dict(zip("abcd", [*parts, subtotal])))
    rows = rnncast.backtest(table, 8, models="snaive", id="variable", total="all").forecasts
    np.testing.assert_allclose(rows["snaive"][-8:], subtotal[16:24])


@settings(max_examples=20)
@given(st.integers(0, 1000), st.integers(3, 25))
def test_random_subset_sum_is_the_only_detected_subtotal(seed, count):
    values, rng = make_branch_values(count, seed), np.random.default_rng(seed)
    parts = np.sort(rng.choice(count, rng.integers(2, min(count, 6)), replace=False))
    assert not find_subtotals(build_panel(values))
    components = find_subtotals(build_panel([*values, values[parts].sum(axis=0)]))
    assert {subtotal: array.tolist() for subtotal, array in components.items()} == {
        count: parts.tolist()
    }


def test_intermittent_constant_and_proportional_series_are_not_subtotals():
    rng = np.random.default_rng(0)
    intermittent = rng.poisson(rng.lognormal(-2, 1.5, (400, 1)), (400, 20))
    constants, proportional = (
        np.outer([10, 10, 20], np.ones(36)),
        make_branch_values(1) * [[0.5], [0.3], [0.2]],
    )
    assert not any(
        find_subtotals(build_panel(array)) for array in (intermittent, constants, proportional)
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("level", "std", "distort"),
    [
        (100, 10, lambda total, rng: total),
        (100, 1, lambda total, rng: total),
        (6, 2, lambda total, rng: total),
        (100, 10, lambda total, rng: total.round(-1)),
        (100, 10, lambda total, rng: total * 1.02),
        (100, 10, lambda total, rng: total * rng.normal(1, 0.01, 36)),
    ],
    ids=["rounded", "steady", "small", "rounded-to-tens", "offset", "noisy"],
)
def test_approximate_total_row_is_a_subtotal(seed, level, std, distort):
    rng = np.random.default_rng(seed)
    parts = rng.normal(level, std, (3, 36))
    rows = dict(zip("abc", parts)) | {"Total": distort(parts.sum(axis=0), rng)}
    total, subtotals = forecast_total(make_table(rows).round({"value": 0}))
    assert (total, subtotals) == (parts[:, -12].round().sum(), {"Total"})


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("noise", [0.02, 0.1])
@pytest.mark.parametrize("amplitudes", [(0, 0, 0), (0.3, 0.3, 0.3), (0.3, -0.3, 0)])
def test_independent_series_at_the_level_of_a_sum_is_no_subtotal(seed, noise, amplitudes):
    season = 1 + np.outer(amplitudes, np.sin(np.arange(36) * np.pi / 6))
    values = season * np.random.default_rng(seed).normal(1, noise, (3, 36)) * [[100], [100], [200]]
    assert not find_subtotals(build_panel(values.round()))
