"""Composes a table with a known future from independent parts, and draws options for it.

To cover a new feature, add a function to `PARTS` or to `OPTIONS`. Each function has its own random
stream, so an addition leaves the other draws of a seed unchanged.
"""

import zlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats


class FrequencyConfig(NamedTuple):
    season: float
    history_lengths: tuple[int, ...]
    horizon: int
    period: str  # a value of `per` that the horizon always completes


FREQUENCIES = {
    "MS": FrequencyConfig(12, (40, 72), 6, "QS"),
    "W-SUN": FrequencyConfig(52.18, (120, 170), 10, "MS"),
    "D": FrequencyConfig(7, (90, 200, 420), 14, "W"),
    "h": FrequencyConfig(24, (360, 530), 48, "D"),
}
CLOCK_CHANGES = {"Europe/Berlin": "2024-03-31", "America/New_York": "2024-11-03"}
NOISE_FRACTION = 0.08  # standard deviation / mean of continuous values


def create_rng(seed, name):
    return np.random.default_rng([seed, zlib.crc32(name.encode())])


@dataclass
class Case:
    """A table and options. Arrays have the shape [series, step], over history and horizon."""

    seed: int
    frequency: str
    times: pd.DatetimeIndex
    history_length: int
    mean: np.ndarray
    is_count: bool
    is_missing: np.ndarray  # the target was not recorded
    is_prelaunch: np.ndarray
    is_stockout: np.ndarray
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    parts: list[str] = field(default_factory=list)
    fit_options: dict[str, Any] = field(default_factory=lambda: {"preset": "fast"})
    predict_options: dict[str, Any] = field(default_factory=dict)

    @property
    def config(self):
        return FREQUENCIES[self.frequency]

    @property
    def horizon(self):
        return self.config.horizon

    @property
    def items(self):
        return [f"item{index}" for index in range(len(self.mean))]

    @property
    def distribution(self):
        """The true distribution of demand. A mean of zero is approximated, as scipy needs."""
        mean = np.maximum(self.mean, 1e-12)
        if self.is_count:
            return stats.poisson(mean)
        return stats.gamma(NOISE_FRACTION**-2, scale=mean * NOISE_FRACTION**2)

    def add_column(self, name, values, role=None):
        self.columns[name] = np.broadcast_to(values, self.mean.shape)
        if role:
            self.fit_options.setdefault(role, []).append(name)

    def flatten(self, values):
        """Return `values` with one element for each row of `build_table()`."""
        return np.broadcast_to(values, self.mean.shape).ravel()

    def build_table(self):
        """Return a long table whose last `horizon` rows of each series have no target."""
        sales = self.distribution.rvs(random_state=create_rng(self.seed, "noise")).astype(float)
        sales[self.is_stockout | (self.mean == 0)] = 0
        sales[self.is_missing | self.is_prelaunch] = np.nan
        sales[:, self.history_length :] = np.nan
        table = pd.DataFrame(
            {
                "item": np.repeat(self.items, len(self.times)),
                "time": self.times[self.flatten(np.arange(len(self.times)))],
                "sales": sales.ravel(),
            }
        )
        return table.assign(**{name: values.ravel() for name, values in self.columns.items()})

    def __str__(self):
        return (
            f"{len(self.mean)} x {self.history_length} {self.frequency}, "
            f"{'counts' if self.is_count else 'continuous'}, parts {self.parts}, "
            f"options {self.fit_options | self.predict_options}"
        )


def add_zone(case, rng):
    """Put a clock change into the last week of the history or into the horizon."""
    if case.frequency not in ("h", "D"):
        return False
    zone = str(rng.choice(list(CLOCK_CHANGES)))
    end = pd.Timestamp(CLOCK_CHANGES[zone]) + pd.Timedelta(days=int(rng.integers(1, 8)))
    case.times = pd.date_range(end=end, periods=len(case.times), freq=case.frequency, tz=zone)
    return True


def add_season(case, rng):
    steps = case.times.hour.to_numpy() if case.frequency == "h" else np.arange(len(case.times))
    phases = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.3, (len(case.mean), 1))
    case.mean *= 1 + rng.uniform(0.1, 0.5) * np.sin(2 * np.pi * steps / case.config.season + phases)
    return True


def add_trend(case, rng):
    slopes = rng.uniform(-0.4, 0.8, (len(case.mean), 1))
    case.mean *= 1 + slopes * np.linspace(0, 1, len(case.times))
    return True


def add_price(case, rng):
    relative_price = rng.choice([0.8, 0.9, 1, 1.1], case.mean.shape)
    case.mean *= relative_price ** -rng.uniform(1, 2)
    list_price = rng.uniform(2, 20, (len(case.mean), 1))
    case.add_column("price", (list_price * relative_price).round(2), "known")
    return True


def add_discount(case, rng):
    discount = rng.choice([0.0, 10, 20], case.mean.shape, p=[0.84, 0.08, 0.08])
    case.mean *= 1 + 0.03 * discount
    case.add_column("discount", discount, "known")
    return True


def add_past_covariate(case, rng):
    """Add a column that leads the target by one horizon."""
    visits = rng.normal(0, 1, case.mean.shape)
    case.mean *= np.exp(0.05 * np.roll(visits, case.horizon, axis=1))
    visits[:, case.history_length :] = np.nan
    case.add_column("visits", 100 + 10 * visits, "past")
    return True


def add_static_covariate(case, rng):
    case.add_column("format", rng.permutation(len(case.mean))[:, None] % 2 * 50 + 100, "static")
    return True


def add_closures(case, rng):
    """Close on Sundays, or at random steps that a known flag marks."""
    if case.frequency == "D" and rng.random() < 0.5:
        case.mean *= case.times.day_of_week.to_numpy() != 6
    else:
        is_open = rng.random(case.mean.shape) > 0.1
        case.mean *= is_open
        case.add_column("open", is_open.astype(int), "known")
    return True


def add_holidays(case, rng):
    if case.frequency == "D":
        case.mean *= np.where(case.times.strftime("%m-%d").isin(["01-01", "12-25"]), 0.3, 1)
    case.fit_options["holidays"] = str(rng.choice(["US", "DE"]))
    return True


def add_launch(case, rng):
    age = int(rng.integers(10, case.history_length // 2))
    case.is_prelaunch[rng.integers(len(case.mean)), : case.history_length - age] = True
    return True


def add_stockouts(case, rng):
    """Add two runs of marked zeros, the second of which may end the history."""
    last_start = case.history_length - 3
    for start in rng.integers(last_start), last_start - rng.choice([0, 5]):
        case.is_stockout[rng.integers(len(case.mean)), start : start + 3] = True
    case.add_column("stock", np.where(case.is_stockout, "out", "in"))
    case.fit_options["ignore"] = "stock=out"
    return True


def add_gaps(case, rng):
    case.is_missing |= rng.random(case.mean.shape) < 0.04
    case.is_missing[:, [0, case.history_length - 1]] = False
    return True


def add_hierarchy(case, rng):
    is_north = np.arange(len(case.mean))[:, None] < 2
    case.add_column("region", np.where(is_north, "north", "south"))
    case.predict_options["total"] = ["region", "all"] if rng.random() < 0.7 else ["all"]
    return True


# Each part with its probability. It returns whether it applies to the case.
PARTS = {
    add_zone: 0.5,
    add_season: 0.75,
    add_trend: 0.4,
    add_price: 0.25,
    add_discount: 0.25,
    add_past_covariate: 0.15,
    add_static_covariate: 0.2,
    add_closures: 0.25,
    add_holidays: 0.25,
    add_launch: 0.35,
    add_stockouts: 0.25,
    add_gaps: 0.3,
    add_hierarchy: 0.35,
}
NONSTATIONARY_PARTS = add_trend, add_launch


def draw_model(case, rng):
    """Replace the fast preset. The default preset trains from 2,000 values on."""
    del case.fit_options["preset"]
    case.fit_options["model"] = str(
        rng.choice(["auto", "pretrained", "smooth", "snaive", "pooled"])
    )


def draw_periods(case, rng):
    choices = [{"per": case.config.period}, {"per": 3}, {"cumulative": True}]
    case.predict_options |= choices[rng.integers(len(choices))]


def draw_levels(case, rng):
    case.predict_options["level"] = [int(rng.choice([50, 68, 90])), 95, 99]


def draw_jobs(case, rng):
    case.predict_options["jobs"] = int(rng.integers(1, 4))


OPTIONS = {draw_model: 0.4, draw_periods: 0.3, draw_levels: 0.3, draw_jobs: 0.5}


def generate_case(seed, excluded=()):
    """Return the case of `seed`, without the `excluded` functions of `PARTS` and `OPTIONS`."""
    rng = create_rng(seed, "shape")
    frequency = str(rng.choice(list(FREQUENCIES)))
    config = FREQUENCIES[frequency]
    history_length = int(rng.choice(config.history_lengths))
    shape = int(rng.integers(4, 7)), history_length + config.horizon
    end = pd.Timestamp("2024-01-01") + pd.Timedelta(days=int(rng.integers(366)))
    levels = np.exp(rng.uniform(np.log(10), np.log(1000), (shape[0], 1)))
    case = Case(
        seed=seed,
        frequency=frequency,
        times=pd.date_range(end=end, periods=shape[1], freq=frequency),
        history_length=history_length,
        mean=levels * np.ones(shape),
        is_count=bool(rng.random() < 0.5),
        is_missing=np.zeros(shape, bool),
        is_prelaunch=np.zeros(shape, bool),
        is_stockout=np.zeros(shape, bool),
    )
    for apply, probability in (PARTS | OPTIONS).items():
        rng = create_rng(seed, apply.__name__)
        if apply not in excluded and rng.random() < probability and apply(case, rng):
            case.parts.append(apply.__name__.removeprefix("add_"))
    return case
