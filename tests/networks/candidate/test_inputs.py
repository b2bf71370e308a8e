"""What the pretrained network reads, against oracles and known answers."""

import warnings

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from rnncast.data.column_statistics import compute_nanmedian, compute_nanquantiles
from rnncast.networks.candidate import cycles
from rnncast.networks.candidate.autoregression import autoregression
from rnncast.networks.candidate.history import History
from rnncast.networks.candidate.input_transforms import suits_logs
from rnncast.networks.candidate.inputs import Candidates, Inputs
from rnncast.networks.candidate.mean import linear
from rnncast.networks.candidate.panel_features import PanelFeatures
from rnncast.networks.candidate.periods import CalendarWaves, HiddenPeriod
from rnncast.networks.candidate.profiles import estimate_season
from rnncast.networks.candidate.time_scales import YEAR_SECONDS, TimeScales
from rnncast.networks.candidate.value_statistics import amounts

SEEDS = st.integers(0, 10_000)


@given(SEEDS, st.integers(1, 40), st.floats(0, 1))
def test_medians_and_extremes_are_numpys(seed, length, missing):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((length, 3, 4)) < missing, np.nan, rng.normal(size=(length, 3, 4)))
    with warnings.catch_warnings(action="ignore"):
        np.testing.assert_allclose(compute_nanmedian(values), np.nanmedian(values, axis=0))
        ends = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
    np.testing.assert_allclose(compute_nanquantiles(values, 0, 1), ends)


def test_the_autoregression_follows_the_process_that_made_the_values():
    shocks = np.random.default_rng(0).normal(size=(600, 200))
    values = lfilter([1], [1, -1.5, 0.8], shocks, axis=0)
    shocks[-6:] = 0
    expected = lfilter([1], [1, -1.5, 0.8], shocks, axis=0)[-6:]
    path, _ = autoregression(values[:-6].astype(np.float32))
    assert np.abs(path[:6] - expected).mean() < 0.25 * np.abs(expected).mean()


def test_the_autoregression_finds_nothing_in_noise():
    path, _ = autoregression(np.random.default_rng(0).normal(size=(256, 200)).astype(np.float32))
    assert np.abs(path).mean() < 0.1


@settings(max_examples=25)
@given(SEEDS, st.sampled_from([4, 7, 12, 24]), st.integers(2, 9))
def test_a_season_on_a_line_is_found_exactly(seed, period, cycles):
    rng = np.random.default_rng(seed)
    pattern = rng.normal(size=(period, 1))
    pattern -= pattern.mean()
    values = np.tile(pattern, (cycles, 1)) + rng.normal(0, 0.1) * np.c_[: period * cycles]
    window = np.r_[np.full((20 * period - len(values), 1), np.nan), values].astype(np.float32)
    np.testing.assert_allclose(estimate_season(window, period).blend, pattern, atol=0.02)


@settings(max_examples=25)
@given(SEEDS, st.booleans())
def test_values_come_back_from_the_networks_unit(seed, logged):
    rng, scales = np.random.default_rng(seed), TimeScales(12)
    values = rng.lognormal(rng.normal(0, 5), 0.5, (scales.context_length + 6, 3))
    history, steps = History(values[:-6], scales, np.full(3, logged)), np.tile(np.c_[:6], 3)
    outputs = history.to_outputs(values[-6:], steps).T[..., None]
    np.testing.assert_allclose(history.to_values(outputs, steps)[..., 0].T, values[-6:], rtol=1e-4)


@settings(max_examples=10)
@given(SEEDS, st.booleans())
def test_the_means_unit_is_linear_in_the_users(seed, logged):
    rng, scales = np.random.default_rng(seed), TimeScales(12)
    values = rng.lognormal(rng.normal(0, 5), 0.5, (scales.context_length + 6, 3))
    history = History(values[:-6], scales, np.full(3, logged))
    candidates, steps = Candidates(history), np.tile(np.c_[:6], 3)
    batch = Inputs(candidates.past, candidates.ahead(steps), table=None)
    outputs = history.to_outputs(values[-6:], steps).T[..., None]
    found = np.asarray(jax.vmap(linear)(batch, outputs))[..., 0]
    np.testing.assert_allclose(history.from_linear(found.T), values[-6:], rtol=1e-3)


def plain_history(values, scales):
    """From [time, origin], with gaps before it as far as the window goes."""
    window = np.full((scales.context_length, values.shape[1]), np.nan)
    window[-len(values) :] = values
    return History(window, scales, np.zeros(values.shape[1], bool))


def test_what_followed_each_cycle_and_how_much_lower_it_ended():
    values = np.random.default_rng(0).normal(size=(100, 1))
    history = plain_history(values, TimeScales(12))
    followed = cycles.followed(history, np.c_[[0, 13]])[..., 0] * history.unit + values[-1]
    np.testing.assert_allclose(followed[-2], values[[100 - 24, 100 - 24 + 13], 0], atol=1e-5)
    assert np.isnan([followed[-1, 1], *followed[0]]).all()
    offset = cycles.compared(history)[0, -2] * history.noise * history.unit
    np.testing.assert_allclose(offset, values[-1] - values[-25], atol=1e-5)


def test_a_hidden_period_is_found_and_noise_has_none():
    noise = np.random.default_rng(0).normal(size=(128, 50))
    found, none = (
        HiddenPeriod(plain_history(noise + size * (np.c_[:128] % 11 == 0), TimeScales()))
        for size in (20, 0)
    )
    assert (found.period % 11 == 0).all()
    assert np.quantile(none.facts[0], 0.95) < found.facts[0].min()


@pytest.mark.parametrize("size", [0, 3])
def test_calendar_waves_follow_the_weekdays_of_each_month_and_leave_noise_alone(size):
    months = np.arange("2000-01", "2021-02", dtype="M8[M]").astype("M8[D]")
    weekdays = np.busday_count(months[:-1], months[1:]).reshape(-1, 12)
    effect = size * (weekdays - weekdays.mean(axis=0)).reshape(-1, 1)
    values = effect[:240] + np.random.default_rng(0).normal(size=(240, 30))
    history = plain_history(values, TimeScales(12, 1, YEAR_SECONDS / 12))
    path, _ = CalendarWaves(history).ahead(np.tile(np.c_[:12], 30))
    missed = path * history.noise * history.unit - effect[240:]
    assert np.abs(missed).mean() < 0.15 + 0.5 * np.abs(effect).mean()


@pytest.mark.parametrize(("times", "counted"), [(1, False), (2, False), (3, True)])
def test_a_large_value_counts_in_the_plain_means_once_it_recurs(times, counted):
    values = np.random.default_rng(0).poisson(10, (120, 1)).astype(float)
    values[[7, 50, 90][:times]] = 400
    history = plain_history(values, TimeScales())
    rate = history.from_linear(amounts(history).rates[-1])
    assert rate == pytest.approx(
        values.mean() if counted else values[values < 400].mean(), rel=0.06
    )


def test_logs_suit_all_but_falls_to_zero_signs_and_growth_by_adding():
    rng, time = np.random.default_rng(0), np.c_[:240]
    noise, visits = rng.lognormal(0, 0.003, (240, 1)), rng.geometric(0.2, (240, 1)) - 1
    suited = [1.03**time * noise, 100 * noise, noise * np.where(time > 200, 10, 1), visits]
    window = np.hstack([*suited, 1.0 + time, noise * (time % 7 > 0), noise - 1])
    assert suits_logs(window, TimeScales(12), False).tolist() == [True] * 4 + [False] * 3
    assert not suits_logs(window, TimeScales(12), signed=True).any()


def test_a_table_counts_for_more_with_more_series_and_a_lone_one_for_nothing():
    facts = np.array([[1, 4], [3, 4], [2, 4], [2, 4], [2, 4]], np.float32)
    expected = np.array([1, 0, np.sqrt(0.4), 0, 1]) / 2
    np.testing.assert_allclose(
        PanelFeatures.from_series_features(facts).beside(facts)[0], expected, rtol=1e-6
    )
    assert not PanelFeatures.from_series_features(facts[:1]).beside(facts).any()
    assert not PanelFeatures().beside(facts).any()
