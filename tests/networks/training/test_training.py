"""Optimisers, batch sampling and the training loop."""

import numpy as np
import pytest
from panels import build_panel, make_seasonal_series

from rnncast.models.names import named_recipe
from rnncast.networks.layers.weights import flatten_weights
from rnncast.networks.preprocessing.prepared import PreparedPanel
from rnncast.networks.preprocessing.spec import fit_input_spec
from rnncast.networks.training import programs
from rnncast.networks.training.loop import MIN_STEPS, train_networks
from rnncast.networks.training.optimisers import build_optimiser
from rnncast.runtime import parallel

GRADIENTS = np.random.default_rng(0).normal(size=(30, 5)).astype(np.float32)


def run_cocob(w):
    max_gradient, total, abs_total, reward, bet = np.full(5, 1e-8), 0, 0, 0, 0
    for g in GRADIENTS:
        max_gradient = np.maximum(max_gradient, abs(g))
        total = total + g
        abs_total = abs_total + abs(g)
        reward = np.maximum(reward - g * bet, 0)
        bet = (
            -total
            * (max_gradient + reward)
            / (max_gradient * np.maximum(abs_total + max_gradient, 100 * max_gradient))
        )
    return w + bet


def run_adam(w):
    m = v = 0
    for t, g in enumerate(GRADIENTS, 1):
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        w = w - m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
    return w


def run_adagrad(w):
    return w - np.sum(GRADIENTS / np.sqrt(0.1 + np.cumsum(GRADIENTS**2, axis=0)), axis=0)


@pytest.mark.parametrize(
    ("name", "run_reference"), [("cocob", run_cocob), ("adam", run_adam), ("adagrad", run_adagrad)]
)
def test_optimiser_matches_reference(name, run_reference):
    optimiser, start = build_optimiser(name), np.linspace(-1, 1, 5, dtype=np.float32)
    weights, state = start, optimiser.init(start)
    for gradient in GRADIENTS:
        update, state = optimiser.update(gradient, state, weights)
        weights = weights + update
    np.testing.assert_allclose(weights, run_reference(start), atol=2e-4)


def make_method_and_panel(series, fit_lengths=None, **training):
    """Return a network method with `training` overrides, and `series` prepared for it."""
    method = named_recipe(
        "stacked-elman-adagrad",
        preparation={"impute": "mask"},
        network={"size": 4},
        training={"average": False, "steps": 400, "learning_rate": 0.3} | training,
    ).as_method()
    panel = build_panel(series, 12)
    return method, PreparedPanel(fit_input_spec(method.preparation, panel, 6), panel, fit_lengths)


def sample_first_batch(method, prepared):
    return method.build_training_state(prepared, (0,)).sampler.sample_batch(
        np.random.default_rng(0)
    )


def compute_loss_curve(**training):
    method, prepared = make_method_and_panel(make_seasonal_series(3), **training)
    return method.train_members(prepared, [(0,)])[0].loss_curve


def test_loss_is_masked_mean_and_l2_shrinks_all_weights():
    series = make_seasonal_series(3)
    series[0], series[1][30:35] = series[0][:30], np.nan
    method, prepared = make_method_and_panel(series)
    spec = method.build_training_state(prepared, (0,)).network_spec
    batch = sample_first_batch(method, prepared)
    weights = flatten_weights(spec.build(initial_std=0.3))
    errors = np.abs(programs.compute_outputs(spec, weights, batch) - batch.target)
    assert 0.3 < np.mean(batch.weight > 0) < 0.9
    state = programs.init_optimiser_state(spec, "adagrad", weights)

    def apply_update(batch, l2):
        return programs.update_weights(
            spec, "l1", "adagrad", [programs.UpdateInputs(weights, state, batch, 1.0, l2, 0.0)]
        )[0]

    assert apply_update(batch, 0.0)[2] == pytest.approx(errors[batch.weight > 0].mean(), rel=1e-4)
    only_l2 = apply_update(batch._replace(weight=0 * batch.weight), 0.01)[0]
    gradient = 0.01 * weights
    np.testing.assert_allclose(only_l2, weights - gradient / np.sqrt(0.1 + gradient**2), atol=1e-6)


def test_targets_stay_within_fit_lengths():
    batch = sample_first_batch(
        *make_method_and_panel([np.r_[np.ones(40), np.full(20, 1e6)]], np.array([40]))
    )
    assert batch.weight.sum() == pytest.approx(1)
    assert np.abs(batch.target).max() < 1e-3


def test_input_noise_has_configured_std():
    noiseless, noisy = (
        sample_first_batch(*make_method_and_panel(make_seasonal_series(3), noise=noise)).inputs
        for noise in (0, 0.5)
    )
    assert np.std(noisy - noiseless) == pytest.approx(0.5, rel=0.05)


def test_training_reduces_loss():
    errors = compute_loss_curve(steps=200)
    assert errors[-1] < 0.9 * errors[0]


def test_early_stopping_and_time_limit_stop_training():
    assert len(compute_loss_curve(steps=10**6, patience=2)) < 200
    with parallel.limit_resources(time_limit=1e-6):
        assert len(compute_loss_curve(steps=10**6)) == 1


def test_training_continues_until_loss_plateaus():
    def train_network(name, series, **changes):
        method = named_recipe(name, network={"size": 8}, **changes).as_method()
        panel = build_panel(series, 12)
        state = method.build_training_state(
            PreparedPanel(fit_input_spec(method.preparation, panel, 6), panel), (0,)
        )
        train_networks([state])
        return state

    # Without STL the network must learn the seasonality, which takes over MIN_STEPS.
    slow = train_network(
        "nstl-stacked-gru-adam", make_seasonal_series(200, 40), training={"learning_rate": 0.001}
    )
    assert 2 * MIN_STEPS < slow.steps_taken < slow.step_count
    assert (
        slow.convergence_losses[-1]
        > 0.99 * slow.convergence_losses[2 * len(slow.convergence_losses) // 3]
    )
    noise = np.exp(np.random.default_rng(0).normal(size=(200, 40)))
    assert train_network("nstl-stacked-gru-adam", noise).steps_taken < slow.steps_taken
    assert (
        train_network("nstl-stacked-gru-adam", make_seasonal_series(3, 40)).steps_taken == MIN_STEPS
    )


def test_weight_average_has_cubic_step_weights():
    method, prepared = make_method_and_panel(make_seasonal_series(3), steps=50, average=True)
    state, snapshots = method.build_training_state(prepared, (0,)), []
    for step in range(5, 51, 5):
        (result,) = train_networks([state], step)
        snapshots.append(np.asarray(state.weights))
    n = np.arange(1, 11)
    expected = np.average(snapshots, axis=0, weights=n * (n + 1) * (n + 2))
    np.testing.assert_allclose(result.weights, expected, atol=1e-5)


@pytest.mark.parametrize("refit", [False, True])
def test_only_refit_trains_on_validation_range(refit):
    def train_weights(perturbation):
        method, prepared = make_method_and_panel(
            make_seasonal_series(3), steps=33 if refit else 25, patience=9, refit=refit
        )
        prepared.future.padded[6 + 57 : 6 + 60] += (
            perturbation  # targets in the first series' last 15%
        )
        return method.train_members(prepared, [(0,)])[0].weights

    # Without a refit there is one check, so validation has no choice to make.
    assert (train_weights(0) != train_weights(5)).any() == refit


def test_origins_setting_selects_last_or_any_training_origin():
    def sample_origins(origins):
        method = named_recipe("s2sd-nmw-gru-adam", training={"origins": origins}).as_method()
        panel = build_panel(make_seasonal_series(1, 50), 12)
        return (
            sample_first_batch(
                method, PreparedPanel(fit_input_spec(method.preparation, panel, 6), panel)
            ).forecast_steps
            + 1
        )

    assert (sample_origins("last") == 44).all()
    assert len(np.unique(sample_origins("any"))) > 8
    assert sample_origins("any").max() <= 44


@pytest.mark.parametrize("periods", [1, 2, 3])
def test_periodic_warmup_has_no_loss_and_preserves_target_count(periods):
    method = named_recipe("cflstm", network={"periods": periods}).as_method()
    panel = build_panel(make_seasonal_series(1, 20_000, 24), 24)
    has_loss = (
        sample_first_batch(
            method, PreparedPanel(fit_input_spec(method.preparation, panel, 1), panel)
        ).weight
        > 0
    )
    assert has_loss.sum() == method.training.batch * method.training.chunk
    assert not has_loss[: 24 * periods].any()


def test_batched_members_match_separately_trained_members():
    method, prepared = make_method_and_panel(make_seasonal_series(3), steps=150, patience=1)
    seeds = [(0,), (1,), (2,)]
    separate_results = [method.train_members(prepared, [seed])[0] for seed in seeds]
    assert (
        len({len(result.loss_curve) for result in separate_results}) > 1
    )  # members stop at different steps
    for batched, single in zip(
        method.train_members(prepared, seeds), separate_results, strict=True
    ):
        np.testing.assert_allclose(batched.loss_curve, single.loss_curve, rtol=1e-3)
        np.testing.assert_allclose(batched.weights, single.weights, atol=1e-3)
