"""The frequencies of synthetic series, with their sampling weights and typical parameters."""

from typing import NamedTuple

import numpy as np

DAY_SECONDS = 86_400
YEAR_SECONDS = 365.25 * DAY_SECONDS


class FrequencyConfig(NamedTuple):
    token_weight: float  # relative weight among generated values
    query_weight: float  # relative weight in the loss
    short_period: float
    long_period: float
    step_seconds: float | None
    horizon: int  # typical, in steps
    noise: float  # typical standard deviation on the log scale
    history: int  # typical length, in steps

    @property
    def is_intraday(self) -> bool:
        return (self.step_seconds or DAY_SECONDS) < DAY_SECONDS

    @property
    def is_coarse(self) -> bool:
        return (self.step_seconds or 0) > 20 * DAY_SECONDS


FREQUENCIES = [
    FrequencyConfig(1.2, 5, 1, 1, YEAR_SECONDS, 6, 0.06, 28),
    FrequencyConfig(2.4, 6, 4, 1, YEAR_SECONDS / 4, 8, 0.04, 60),
    FrequencyConfig(9, 17, 12, 1, YEAR_SECONDS / 12, 15, 0.05, 120),
    FrequencyConfig(7, 10, 52.18, 1, 7 * DAY_SECONDS, 13, 0.08, 190),
    FrequencyConfig(22, 19, 7, 365.25, DAY_SECONDS, 30, 0.13, 800),
    FrequencyConfig(2.5, 2.5, 5, 260.89, DAY_SECONDS, 24, 0.05, 800),
    FrequencyConfig(31, 24, 24, 168, 3600, 48, 0.1, 1500),
    FrequencyConfig(6, 3.5, 48, 336, 1800, 48, 0.07, 3000),
    FrequencyConfig(7, 4.5, 96, 672, 900, 64, 0.12, 3500),
    FrequencyConfig(4, 2.5, 144, 1008, 600, 72, 0.08, 2800),
    FrequencyConfig(2, 1, 288, 2016, 300, 96, 0.08, 4500),
    FrequencyConfig(1.3, 2, 1, 1, None, 12, 0.08, 80),
]
ARBITRARY_TOKEN_WEIGHT, ARBITRARY_QUERY_WEIGHT = 5.5, 4.5  # for randomly drawn periods


def sample_frequency(rng: np.random.Generator) -> FrequencyConfig:
    """Return one of `FREQUENCIES` by token weight, or a configuration with random periods."""
    weights = np.array([*(config.token_weight for config in FREQUENCIES), ARBITRARY_TOKEN_WEIGHT])
    index = rng.choice(len(weights), p=weights / weights.sum())
    if index < len(FREQUENCIES):
        return FREQUENCIES[index]
    short_period = round(np.exp(rng.uniform(np.log(2), np.log(130 if rng.random() < 0.9 else 400))))
    long_period = (
        short_period * int(rng.integers(3, 13)) if short_period <= 30 and rng.random() < 0.4 else 1
    )
    history = int(np.clip(9 * max(short_period, long_period), 100, 2400))
    arbitrary_weights = ARBITRARY_TOKEN_WEIGHT, ARBITRARY_QUERY_WEIGHT
    return FrequencyConfig(
        *arbitrary_weights, short_period, long_period, None, max(short_period, 8), 0.08, history
    )
