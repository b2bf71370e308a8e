"""Cell outputs and gradients against NumPy reference implementations."""

import jax
import numpy as np
import pytest

from rnncast.networks.layers.cells import GRU, LSTM, Elman, unroll_cell
from rnncast.networks.layers.complex import ACTIVATIONS, ComplexLSTM
from rnncast.networks.layers.periodic import PeriodicMemoryCell
from rnncast.networks.layers.weights import WeightInitializer, flatten_weights, unflatten_weights

D, N = 4, 3
X = np.random.default_rng(1).normal(size=(9, D))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def step_elman(w, state, x):
    h = np.tanh(x @ w.input + state[0] @ w.recurrent + w.bias)
    return [h], h


def step_gru(w, state, x):
    (h,) = state
    r = sigmoid(x @ w.input[:, :N] + h @ w.gates[:, :N] + w.bias[:N])
    u = sigmoid(x @ w.input[:, N : 2 * N] + h @ w.gates[:, N:] + w.bias[N : 2 * N])
    g = np.tanh(x @ w.input[:, 2 * N :] + (r * h) @ w.candidate + w.bias[2 * N :])
    h = u * h + (1 - u) * g
    return [h], h


def step_lstm(w, state, x):
    h, c = state
    a_i, a_f, a_c, a_o = (np.r_[x, h] @ np.vstack([w.input, w.recurrent]) + w.bias).reshape(4, -1)
    p_i, p_f, p_o = np.zeros((3, 1)) if w.peepholes is None else w.peepholes
    c = sigmoid(a_f + 1 + p_f * c) * c + sigmoid(a_i + p_i * c) * np.tanh(a_c)
    h = sigmoid(a_o + p_o * c) * np.tanh(c)
    return [h, c], h


def step_complex_lstm(w, state, x):
    h, c = state
    weights, recurrent, bias = (
        m[..., 0, :] + 1j * m[..., 1, :] for m in (w.input, w.recurrent, w.bias)
    )
    z = x[: D // 2] + 1j * x[D // 2 :]
    a = np.tensordot(z, weights, 1) + np.tensordot(h, recurrent, 1) + bias
    parts = []
    for part in np.real, np.imag:
        i, f, g, o = part(a).reshape(4, N)
        new = sigmoid(f + 1) * part(c) + sigmoid(i) * np.tanh(g)
        parts.append((sigmoid(o) * np.tanh(new), new))
    (h_re, c_re), (h_im, c_im) = parts
    return [h_re + 1j * h_im, c_re + 1j * c_im], np.r_[h_re, h_im]


def unroll_reference(step, w, xs, state_count, k=0, period=0, window=1):
    """Return the outputs of `step` on `xs`, with periodic aggregation as documented."""
    history, outputs = [], []
    for t, x in enumerate(xs):
        groups = [[t - lag for lag in range(1, window + 1)]]
        half = window // 2
        groups += [[t - i * period + d for d in range(-half, half + 1)] for i in range(1, k + 1)]
        groups = [[history[s] for s in group if s >= 0] for group in groups]
        means = [np.mean(group, axis=0) for group in groups if group]
        state, output = step(w, np.mean(means, axis=0) if means else np.zeros((state_count, N)), x)
        history.append(state)
        outputs.append(output)
    return np.array(outputs)


def randomise_weights(cell):
    weights = np.random.default_rng(2).normal(0, 0.5, len(flatten_weights(cell)))
    return unflatten_weights(weights, cell), weights


INIT = WeightInitializer(np.random.default_rng(0))
CELLS = {
    "elman": (Elman(D, N, INIT), step_elman, 1),
    "gru": (GRU(D, N, INIT), step_gru, 1),
    "lstm": (LSTM(D, N, INIT), step_lstm, 2),
    "plain-lstm": (LSTM(D, N, INIT, peepholes=False), step_lstm, 2),
    "complex-lstm": (ComplexLSTM(D, N, INIT), step_complex_lstm, 2),
}
MEMORY_CASES = [(name, ()) for name in CELLS] + [
    ("gru", (1, 3, 1)),
    ("lstm", (2, 3, 3)),
    ("complex-lstm", (3, 2, 1)),
    ("elman", (0, 4, 3)),
]


@pytest.mark.parametrize(("name", "memory"), MEMORY_CASES)
def test_outputs_and_gradient_match_reference(name, memory):
    template, step, state_count = CELLS[name]
    _, weights = randomise_weights(template)

    def compute_loss(vector):
        cell = unflatten_weights(vector, template)
        outputs = unroll_cell(PeriodicMemoryCell(cell, *memory) if memory else cell, X)
        return (outputs**2).sum(), outputs

    def compute_reference(vector):
        return unroll_reference(step, unflatten_weights(vector, template), X, state_count, *memory)

    gradient, outputs = jax.jit(jax.grad(compute_loss, has_aux=True))(weights)
    np.testing.assert_allclose(outputs, compute_reference(weights), atol=1e-5)
    perturbations = 1e-6 * np.eye(len(weights))
    finite_differences = [
        (compute_reference(weights + e) ** 2 - compute_reference(weights - e) ** 2).sum() / 2e-6
        for e in perturbations
    ]
    np.testing.assert_allclose(gradient, finite_differences, atol=1e-4)


def test_complex_cell_equals_double_width_real_cell_with_tied_weights():
    cell, _ = randomise_weights(CELLS["complex-lstm"][0])

    def tie_weights(matrix):
        gates = [(matrix[:, gate, 0], matrix[:, gate, 1]) for gate in range(4)]
        return np.hstack([np.block([[re, im], [-im, re]]) for re, im in gates])

    parts = [tie_weights(cell.input), tie_weights(cell.recurrent), cell.bias]
    real = unflatten_weights(flatten_weights(parts), LSTM(D, 2 * N, INIT, peepholes=False))
    np.testing.assert_allclose(
        *(jax.jit(unroll_cell)(argument, X) for argument in (cell, real)), atol=1e-6
    )
    assert len(flatten_weights(cell)) == 8 * N * (D // 2 + N + 1)


def test_periodic_memory_with_no_periods_and_window_one_equals_plain_cell():
    cell, _ = randomise_weights(CELLS["lstm"][0])
    wrapped = jax.jit(unroll_cell)(PeriodicMemoryCell(cell, 0, 4, 1), X)
    np.testing.assert_allclose(wrapped, jax.jit(unroll_cell)(cell, X), atol=1e-6)


def test_periodic_memory_is_causal():
    cell, perturbed = PeriodicMemoryCell(randomise_weights(CELLS["lstm"][0])[0], 2, 2, 3), X.copy()
    perturbed[6:] += 1
    expected, actual = (jax.jit(unroll_cell)(cell, argument) for argument in (X, perturbed))
    np.testing.assert_array_equal(expected[:6], actual[:6])
    assert (expected[6] != actual[6]).all()


@pytest.mark.parametrize(
    ("name", "formula"),
    {
        "split-tanh": lambda z: np.tanh(z.real) + 1j * np.tanh(z.imag),
        "split-sigmoid": lambda z: sigmoid(z.real) + 1j * sigmoid(z.imag),
        "split-relu": lambda z: np.maximum(z.real, 0) + 1j * np.maximum(z.imag, 0),
        "cardioid": lambda z: z * (1 + np.cos(np.angle(z))) / 2,
        "zrelu": lambda z: z * ((np.angle(z) >= 0) & (np.angle(z) <= np.pi / 2)),
        "tanh": np.tanh,
        "sigmoid": sigmoid,
        "exp": np.exp,
    }.items(),
)
def test_complex_activation_matches_formula(name, formula):
    parts = np.random.default_rng(3).uniform(-1, 1, (2, 20))
    real, imaginary = np.asarray(jax.jit(ACTIVATIONS[name])(parts))
    np.testing.assert_allclose(real + 1j * imaginary, formula(parts[0] + 1j * parts[1]), atol=1e-5)


def test_initial_weights_are_normal_truncated_at_two_std():
    weights = WeightInitializer(np.random.default_rng(0), 0.5).matrix(100, 100)
    assert 0.99 < np.abs(weights).max() <= 1
    assert weights.std() == pytest.approx(0.5 * 0.8796, rel=0.02)
