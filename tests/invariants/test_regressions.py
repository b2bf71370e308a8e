"""The smallest combination of parts and options behind each fault that the sweep has found."""

import numpy as np
import pandas as pd
import pytest

import rnncast
from invariants import generator, laws
from invariants.experiment import ROUNDING_TOLERANCE, Experiment, assert_same_forecasts

SEEDS = 0, 10, 13  # monthly tables, which are the quickest


def build_experiment(seed, *parts, **predict_options):
    """Return the experiment of `seed` with exactly these parts and options."""
    case = generator.generate_case(seed, excluded=generator.PARTS | generator.OPTIONS)
    for add_part in parts:
        add_part(case, generator.create_rng(seed, add_part.__name__))
    case.predict_options |= predict_options
    return Experiment(case)


@pytest.mark.parametrize("seed", SEEDS)
def test_totals_and_sums_of_a_shorter_horizon_are_a_prefix(seed):
    laws.check_prefix(build_experiment(seed, generator.add_trend, total=["all"], cumulative=True))


@pytest.mark.parametrize("seed", SEEDS)
def test_zeros_before_a_launch_change_no_total_or_sum(seed):
    experiment = build_experiment(seed, generator.add_launch, total=["all"], cumulative=True)
    case, table = experiment.case, experiment.table
    padded = table.assign(sales=table["sales"].mask(case.flatten(case.is_prelaunch), 0))
    assert_same_forecasts(experiment.forecast(padded), experiment.reference, "zeros")


def test_covariate_interval_widths_of_a_shorter_horizon_are_a_prefix():
    laws.check_prefix(Experiment(generator.generate_case(5)))


@pytest.mark.parametrize("seed", SEEDS)
def test_intervals_of_sums_do_not_depend_on_shards(seed):
    laws.check_partition(build_experiment(seed, generator.add_trend, cumulative=True))


def test_covariate_lead_uses_the_plan_past_a_shorter_horizon():
    rng, weeks = np.random.default_rng(0), pd.date_range("2022-01-02", periods=124, freq="W")
    promotion = (rng.random(len(weeks)) < 0.2).astype(int)
    promotion[-4:] = 0, 1, 0, 0
    sales = rng.normal(100, 3, len(weeks)) + 60 * promotion - 30 * np.roll(promotion, -1)
    sales[-4:] = np.nan
    table = pd.DataFrame({"week": weeks, "y": sales, "promotion": promotion})
    model = rnncast.fit(table, 4, known="promotion", preset="fast")
    short, long = (model.predict(table, horizon=steps).table["forecast"][0] for steps in (1, 4))
    assert short == pytest.approx(long, rel=ROUNDING_TOLERANCE)


@pytest.mark.parametrize("seed", [19, 20, 23])
def test_zeros_before_a_launch_with_a_known_covariate_equal_no_rows(seed):
    case = generator.generate_case(seed, excluded=[generator.draw_model])
    experiment = Experiment(case)
    table = experiment.table
    padded = table.assign(sales=table["sales"].mask(case.flatten(case.is_prelaunch), 0))
    assert_same_forecasts(experiment.forecast(padded), experiment.reference, "zeros")


@pytest.mark.parametrize("seed", [9, 23])
def test_cold_start_intervals_of_a_shorter_horizon_are_a_prefix(seed):
    laws.check_prefix(Experiment(generator.generate_case(seed, excluded=[generator.draw_model])))


def test_unrelated_series_barely_moves_a_cold_start_forecast():
    laws.check_no_effect(Experiment(generator.generate_case(20)))


def test_zeros_before_a_launch_with_a_past_covariate_equal_no_rows():
    laws.check_equivalent_input(Experiment(generator.generate_case(29)))


def test_interval_calibration_ignores_closures_in_the_plan():
    laws.check_round_trip(Experiment(generator.generate_case(33)))
