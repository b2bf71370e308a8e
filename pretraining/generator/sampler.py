"""Random parameters and stochastic processes for synthetic series. Rows are series."""

from collections.abc import Callable, Sequence

import numpy as np
import scipy.fft

from rnncast.data.ragged import Floats, Ints, Mask


class RandomSampler:
    """Samples parameters [series, 1] and processes [series, time] for `count` series.

    As in `numpy.random.Generator`, methods are named after what they sample.
    """

    def __init__(self, rng: np.random.Generator, count: int, length: int) -> None:
        self.rng, self.count, self.length = rng, count, length
        self.time = np.arange(length, dtype=np.float32)

    def with_length(self, length: int) -> "RandomSampler":
        return RandomSampler(self.rng, self.count, length)

    def normal(self, mean: float = 0, std: float = 1) -> Floats:
        return mean + std * self.rng.standard_normal((self.count, 1), np.float32)

    def bernoulli(self, probability: Floats | float) -> Mask:
        return self.uniform(0, 1) < probability

    def uniform(self, low: Floats | float, high: Floats | float) -> Floats:
        return (low + (high - low) * self.rng.random((self.count, 1))).astype(np.float32)

    def choice(self, weights: Sequence[float]) -> Ints:
        """Return indices [series] into `weights`, drawn with proportional probabilities."""
        return np.searchsorted(np.cumsum(weights)[:-1], self.uniform(0, sum(weights))[:, 0])

    def generate_by_family(
        self, families: Ints, generate: Callable[[int, Mask, "RandomSampler"], Floats]
    ) -> Floats:
        """Return values [series, time], generated per distinct index in `families` [series].

        `generate` receives the family index, the mask of its rows and a sampler for those rows.
        """
        values = np.empty((self.count, self.length))
        for family in np.unique(families):
            rows = families == family
            family_sampler = RandomSampler(self.rng, int(rows.sum()), self.length)
            values[rows] = generate(family, rows, family_sampler)
        return values

    def log_uniform(self, low: float, high: float, probability: float = 1) -> Floats:
        """Return a log-uniform value in [`low`, `high`] with `probability`, otherwise zero."""
        return np.where(
            self.bernoulli(probability), np.exp(self.uniform(np.log(low), np.log(high))), 0
        )

    def random_sign(self, positive_probability: float = 0.5) -> Floats:
        return np.where(self.bernoulli(positive_probability), np.float32(1), np.float32(-1))

    def white_noise(self) -> Floats:
        return self.rng.standard_normal((self.count, self.length), np.float32)

    def heavy_tailed_noise(self) -> Floats:
        """Return noise of about unit variance, with random kurtosis and skew per series."""
        noise, tail_weight = self.white_noise(), self.log_uniform(0.02, 0.3, 0.6)
        skew = self.normal(0, 0.08) * self.log_uniform(0.3, 2, 0.6)
        squares = noise * noise
        return (noise * (1 + tail_weight * squares) + skew * (squares - 1)) / (
            1 + 2.5 * tail_weight
        )

    def random_events(self, rate: Floats) -> Floats:
        """Return a Bernoulli process: 1 with probability `rate` per step, otherwise 0."""
        return (self.rng.random((self.count, self.length), np.float32) < rate).astype(np.float32)

    def ar1_process(self, time_constant: Floats, shocks: Floats | None = None) -> Floats:
        """Return a unit-variance AR(1) process with coefficient exp(-1 / `time_constant`)."""
        decay = np.exp(-1 / time_constant)
        noise = self.white_noise() if shocks is None else shocks.copy()
        noise[:, 1:] *= np.sqrt(1 - decay**2)
        return apply_ar1_filter(noise, decay)

    def smoothed_ar1_process(self, time_constant: Floats, shocks: Floats | None = None) -> Floats:
        """Return `ar1_process` smoothed by an exponentially weighted mean."""
        return 1.4 * compute_ewm(
            self.ar1_process(time_constant, shocks), time_constant * self.log_uniform(0.15, 1)
        )

    def long_memory_noise(self) -> Floats:
        """Return power-law noise, sometimes with a spectral peak. Lag-3 differences have std 1."""
        spectral_sampler = self.with_length(scipy.fft.next_fast_len(2 * self.length, True) // 2)
        frequency = (spectral_sampler.time + 1) / (2 * spectral_sampler.length)
        power = (frequency + self.log_uniform(1e-4, 0.02)) ** -self.uniform(0.4, 2)
        power /= 1 + (frequency * self.log_uniform(2, 20, 0.3)) ** 2
        peak = np.log(frequency / self.log_uniform(0.01, 0.4)) / self.log_uniform(0.02, 0.4)
        power *= 1 + self.log_uniform(2, 40, 0.25) / (1 + peak**2)
        spectrum = np.sqrt(power) * (
            spectral_sampler.white_noise() + 1j * spectral_sampler.white_noise()
        )
        values = scipy.fft.irfft(np.pad(spectrum, [(0, 0), (1, 0)]))[:, : self.length]
        return values / (values[:, 3:] - values[:, :-3]).std(axis=1, keepdims=True)

    def choose_rows(self, options: list[Floats], weights: list[float]) -> Floats:
        """Return per series its row of one of `options`, drawn in proportion to `weights`."""
        return np.array(np.broadcast_arrays(*options))[self.choice(weights), np.arange(self.count)]

    def interpolated_ar1_process(self, time_constant: Floats, knot_spacing: float) -> Floats:
        """Return `ar1_process` sampled every `knot_spacing` steps and interpolated linearly."""
        if knot_spacing < 2:
            return self.ar1_process(time_constant)
        knot_indices, fraction = np.divmod(self.time / knot_spacing + self.rng.random(), 1)
        knots, knot_indices = (
            self.with_length(int(knot_indices[-1]) + 2).ar1_process(time_constant / knot_spacing),
            knot_indices.astype(int),
        )
        return knots[:, knot_indices] * (1 - fraction) + knots[:, knot_indices + 1] * fraction

    def random_intervals(self, duration: Floats, spacing: Floats) -> Floats:
        """Return indicators of intervals of about `duration` steps, about `spacing` steps apart."""
        starts = self.random_events(1 / spacing)
        ends = starts * (self.time + 1 + duration * np.exp(0.6 * self.white_noise()))
        return (np.maximum.accumulate(ends, axis=1) > self.time + 1).astype(np.float32)

    def sample_and_hold(self, values: Floats, rate: Floats) -> Floats:
        """Return `values` sampled at random steps, with probability `rate`, and held in between."""
        update_times = np.maximum.accumulate(self.random_events(rate) * self.time, axis=1)
        return np.take_along_axis(values, update_times.astype(int), axis=1)


def apply_ar1_filter(values: Floats, decay: Floats, lag: int = 1) -> Floats:
    """Compute x[t] = values[t] + decay * x[t - lag] in place by recursive doubling; return x."""
    while lag < values.shape[1] and np.abs(decay).max() > 1e-3:
        values[:, lag:] += decay * values[:, :-lag]
        decay, lag = np.where(np.abs(decay) > 1e-3, decay * decay, 0), 2 * lag
    return values


def compute_ewm(values: Floats, time_constant: Floats) -> Floats:
    """Return the exponentially weighted mean of `values`, with `time_constant` in steps."""
    decay = np.exp(-1 / time_constant)
    weighted = values * (1 - decay)
    weighted[:, 0] = values[:, 0]
    return apply_ar1_filter(weighted, decay)


def standardize_rows(rows: Floats) -> Floats:
    rows = rows - rows.mean(axis=1, keepdims=True)
    return (rows / (rows.std(axis=1, keepdims=True) + 1e-6)).astype(np.float32)
