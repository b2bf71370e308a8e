"""The seasonal RNN's recurrences and statistics, against plain loops."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rnncast.networks.seasonal_rnn import scans
from rnncast.networks.seasonal_rnn.batch import StandardizedSeries, split_into_batches
from rnncast.networks.seasonal_rnn.encoder import MAX_GATE_OFFSETS, apply_min_gru
from rnncast.networks.seasonal_rnn.queries import _extrapolate_waves
from rnncast.networks.seasonal_rnn.tokens import build_timeline, build_tokens

MONTH_SECONDS = 365.25 * 86_400 / 12


def pack_series(series, periods, token_count):
    count = len(series)
    standardized = StandardizedSeries.from_values(
        np.concatenate(series),
        np.array([len(values) for values in series]),
        np.full(count, np.nan),
        np.array(periods),
        MONTH_SECONDS,
        np.zeros(count, bool),
    )
    return standardized, standardized.pack_batch(np.arange(count), token_count, count + 2)


@pytest.mark.parametrize("scan", [scans.scan_sequentially, scans.scan_in_chunks])
@pytest.mark.parametrize("semiring", [scans.LINEAR, scans.MAX_PLUS], ids=["linear", "max-plus"])
@pytest.mark.parametrize("reverse", [False, True])
def test_scan_equals_loop(scan, semiring, reverse):
    decay, inputs = np.random.default_rng(0).uniform(-1, 1, (2, 128, 3)).astype(np.float32)
    expected, state = np.empty_like(inputs), None
    for index in range(128)[:: -1 if reverse else 1]:
        if state is None:
            state = inputs[index]
        elif semiring is scans.LINEAR:
            state = decay[index] * state + inputs[index]
        else:
            state = np.maximum(decay[index] + state, inputs[index])
        expected[index] = state
    actual = jax.jit(scan, static_argnums=(0, 3))(semiring, decay, inputs, reverse)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_custom_gradient_equals_automatic_differentiation():
    decay, inputs, weights = np.random.default_rng(0).uniform(0, 1, (3, 32, 2)).astype(np.float32)

    def get_gradients(scan):
        return jax.jit(jax.grad(lambda *arrays: jnp.sum(weights * scan(*arrays)), (0, 1)))(
            decay, inputs
        )

    expected = get_gradients(lambda *arrays: scans.scan_sequentially(scans.LINEAR, *arrays, False))
    np.testing.assert_allclose(get_gradients(scans.scan_linear), expected, rtol=1e-4)


def test_seasonal_gru_equals_loop_over_each_series():
    rng, lengths, periods = np.random.default_rng(0), [23, 5, 30], [(3, 6), (7, 14), (4, 12)]
    _, batch = pack_series([rng.normal(size=length) for length in lengths], periods, 64)
    inputs = rng.normal(size=(64, 16)).astype(np.float32)
    actual = jax.jit(lambda batch: apply_min_gru(build_timeline(batch).lanes, inputs))(batch)

    for lane, lane_inputs in enumerate(np.split(inputs, [8, 12], 1)):
        candidates, gates = np.split(lane_inputs, 2, 1)
        gates = gates + np.linspace(-1, MAX_GATE_OFFSETS[lane], gates.shape[1])
        expected = np.zeros_like(candidates)
        for offset, length, series_periods in zip(batch.offsets, lengths, periods):
            lag = (1, *series_periods)[lane]
            for position in range(length):
                token, rank = offset + position, position // lag + 1
                decay = (1 - 1 / rank) / (1 + np.exp(-gates[token]))
                previous = expected[token - lag] if rank > 1 else 0
                expected[token] = decay * previous + (1 - decay) * candidates[token]
        np.testing.assert_allclose(actual[lane][:58], expected[:58], atol=1e-5)


def test_running_extremes_and_trading_day_wave_match_their_definitions():
    time = np.arange(250)
    wave = np.cos(2 * np.pi * 365.25 / 12 / 7 * time + 1)
    noise = np.random.default_rng(0).normal(size=16)
    series, batch = pack_series([wave[:238] + time[:238] / 9, noise], [(12, 12)] * 2, 256)

    @jax.jit
    def compute_statistics(batch):
        tokens = build_tokens(batch)
        waves, _ = _extrapolate_waves(tokens, jnp.full(12, 237), jnp.arange(1, 13))
        return tokens.extremes, waves

    extremes, waves = compute_statistics(batch)
    np.testing.assert_allclose(waves[:, 0] * series.scale[0], wave[238:], atol=0.06)
    ordered = np.sort(series.values[238:])
    np.testing.assert_allclose(np.array(extremes[253])[[0, 1, 3, 4]], ordered[[-1, 0, -2, 1]])


def test_batches_hold_every_series_once_within_both_limits():
    lengths = np.random.default_rng(0).integers(1, 65, 300)
    runs = split_into_batches(lengths, 64, 4)
    np.testing.assert_array_equal(np.concatenate(runs), np.arange(300))
    assert max(lengths[run].sum() for run in runs) == 64
    assert max(map(len, runs)) == 3
