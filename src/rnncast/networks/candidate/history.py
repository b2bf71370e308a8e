"""The latest points before each origin, in the unit in which the pretrained network reads them."""

import numpy as np

from rnncast.data.column_statistics import (
    compute_ewm_weights,
    compute_nanmedian,
    compute_observed_mask,
    compute_weighted_means,
    fill_nan,
    take_per_origin,
)
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints, Mask
from rnncast.networks.candidate.profiles import estimate_season
from rnncast.networks.candidate.time_scales import TimeScales

FEWEST_CHANGES = 5  # large ones, which take three spikes


def windows(panel: Panel, origins: Origins, length: int) -> tuple[Floats, Ints]:
    """[time, origin] up to the last value before each origin, and how many steps before it is.

    A series with no value yet reads as a zero.
    """
    places = np.where(np.isnan(panel.values), np.nan, panel.ragged.step_indices)
    ends = (
        np.nan_to_num(
            panel.ragged.forward_fill(places)[origins.get_last_point_indices(panel)]
        ).astype(int)
        + 1
    )
    found = np.ascontiguousarray(panel.extract_windows(origins.series, ends - length, length).T)
    found[-1] = fill_nan(found[-1])
    return found, origins.history_lengths - ends


def never_negative(window: Floats, signed: bool) -> Mask:
    """Which of the windows [time, origin] are taken to stay at or above zero."""
    return (np.fmin.reduce(window) >= 0) & (not signed)


class History:
    """Windows [time, origin] that each end with a value, read as they are or in logs.

    `values` are measured from the last one. `adjusted` are without their seasons and level, and
    like all that the network reads and says, in units of `noise`.
    """

    def __init__(
        self, window: Floats, scales: TimeScales, logged: Mask, signed: bool = False
    ) -> None:
        self.window, self.scales, self.logged = window, scales, logged
        self.never_negative = never_negative(window, signed)
        self.unit = np.fmax.reduce(np.abs(window))
        self.unit[self.unit == 0] = 1
        self.shift = _shift_for_logs(window, self.unit)
        self.last = np.zeros(len(logged))
        self.last = self._stabilised(window[-1:])[0]
        self.values = values = self._stabilised(window).astype(np.float32)
        self.present = present = compute_observed_mask(values)
        self.zeros = (window == 0).astype(np.float32)

        self.short = estimate_season(values, scales.short_period, steady=scales.days > 0)
        self.long = estimate_season(values - self.short.past, scales.long_period, scales.days)
        adjusted = values - self.short.past - self.long.past
        self.centre = compute_weighted_means(
            compute_ewm_weights(len(values), (4,)), fill_nan(adjusted), present
        )[0]
        adjusted -= self.centre

        moves = np.abs(np.diff(adjusted[-256:], axis=0))
        self.typical_move = fill_nan(compute_nanmedian(moves[-63:]))
        mean_move = compute_weighted_means(
            compute_ewm_weights(len(moves), (80,)), fill_nan(moves), compute_observed_mask(moves)
        )[0]
        self.swing = compute_weighted_means(
            compute_ewm_weights(len(values), (200,)), np.abs(fill_nan(values)), present
        )[0]
        self.noise = self.typical_move / 2 + mean_move / 3 + self.swing / 200 + np.float32(1e-7)
        # A lone value says nothing of its noise, so a share of its size stands in.
        self.noise += np.where(self.swing > 0, 0, 0.05 / present.sum(axis=0)).astype(np.float32)
        self.adjusted = adjusted / self.noise

    def _stabilised(self, values: Floats) -> Floats:
        scaled = values / self.unit
        shifted = np.maximum(scaled[:, self.logged] + self.shift[self.logged], 1e-7)
        scaled[:, self.logged] = np.log(shifted)
        return scaled - self.last

    def baseline(self, steps: Ints) -> Floats:
        """The level plus the seasons, for steps [step, origin] counted from 0."""
        seasons = (
            take_per_origin(each.blend, each.phases(steps)) for each in (self.short, self.long)
        )
        return self.centre + sum(seasons)

    def season(self, steps: Ints) -> Floats:
        """The seasons' part of the baseline, in the unit of outputs."""
        return (self.baseline(steps) - self.centre) / self.noise

    def to_outputs(self, values: Floats, steps: Ints) -> Floats:
        """What the network would have to say, to forecast these values [step, origin]."""
        outputs = (self._stabilised(values) - self.baseline(steps)) / self.noise
        return outputs.clip(-1e12, 1e12).astype(np.float32)

    def to_values(self, outputs: Floats, steps: Ints) -> Floats:
        """Outputs [origin, step, quantile], back in the user's unit."""
        start = (self.baseline(steps) + self.last).T[..., None]
        values = start + outputs * self.noise[:, None, None]
        shift = self.shift[self.logged, None, None]
        values[self.logged] = np.exp(np.minimum(values[self.logged], 30)) - shift
        return values * self.unit[:, None, None]

    # A mean cannot be taken in logs. Its unit is one of noise at the last value, which is its zero.

    def to_linear(self, values: Floats) -> Floats:
        """From the user's unit, as [any, origin]."""
        return ((values - self.window[-1]) / self._linear_unit).astype(np.float32)

    def from_linear(self, linear: Floats) -> Floats:
        return self.window[-1] + linear * self._linear_unit

    @property
    def _linear_unit(self) -> Floats:
        return self.unit * self.noise * np.exp(np.where(self.logged, self.last, 0))


def _shift_for_logs(window: Floats, unit: Floats) -> Floats:
    """Just enough that a value near zero is no cliff in the logs, as a share of `unit`."""
    lowest, changes = np.fmin.reduce(window), np.abs(np.diff(window, axis=0))
    usual = np.nansum(changes, axis=0) / np.maximum((changes >= 0).sum(axis=0), 1)
    # The median, or a large step up would flatten the season that came before it.
    middle = 2 * compute_nanmedian(changes[:: len(changes) // 256 + 1])
    # But where spikes recur over next to nothing, the median is next to nothing too.
    spiky = middle < usual / 3
    recurring = np.sort(fill_nan(changes[:, spiky]), axis=0)[-FEWEST_CHANGES]
    middle[spiky] = np.fmax(middle[spiky], np.minimum(usual[spiky] / 3, recurring))
    usual = np.where(lowest > 0, np.fmin(usual, middle), usual)
    return np.maximum((0.4 * usual - lowest) / unit + 1e-6, 0)
