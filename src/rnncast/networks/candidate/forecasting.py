"""Runs the pretrained network on a panel, in blocks."""

from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter

import jax
import numpy as np

from rnncast.data.forecast import QUANTILE_GRID
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints, Mask
from rnncast.networks.candidate.days import NEAR_WEEKS, daily_means, following_days
from rnncast.networks.candidate.history import History, never_negative, windows
from rnncast.networks.candidate.input_transforms import blended, suits_logs
from rnncast.networks.candidate.inputs import Candidates, Inputs
from rnncast.networks.candidate.network import PretrainedNetworkSpec
from rnncast.networks.candidate.outputs import MEDIAN_COLUMN, QUANTILE_COLUMNS
from rnncast.networks.candidate.panel_features import PanelFeatures
from rnncast.networks.candidate.time_scales import TimeScales
from rnncast.networks.training import programs
from rnncast.runtime import parallel

POINTS_A_BLOCK = 200_000  # of windows or forecasts: few enough to stay in the processor's cache
STEPS_A_CALL = 8, 12, 20, 32, 64, 256  # few shapes, so that few programs are compiled
OUTPUTS_A_CALL = 2048


@dataclass(frozen=True, eq=False)
class InferenceRunner:
    network_spec: PretrainedNetworkSpec
    weights: Floats
    panel_features: PanelFeatures
    averages_input_transforms: bool

    def forecast(self, panel: Panel, origins: Origins, horizon: int) -> Floats:
        """[origin, step, column]."""
        scales = TimeScales.from_panel(panel)
        points = (
            len(origins)
            * (1 + self.averages_input_transforms)
            * max(scales.context_length, 8 * horizon)
        )
        count = min(points // POINTS_A_BLOCK + 1, len(origins) // 16 + 1)
        blocks = [origins[rows] for rows in np.array_split(np.arange(len(origins)), count)]
        task = partial(self._block, panel, scales, horizon)
        return np.concatenate(parallel.run_tasks(task, blocks))

    def _block(self, panel: Panel, scales: TimeScales, horizon: int, origins: Origins) -> Floats:
        panel, origins = origins.drop_unused_series(panel)
        values, gaps = windows(panel, origins, scales.context_length)
        if not scales.days:
            return self._read(values, scales, np.arange(horizon)[:, None] + gaps, panel.is_signed)

        day = round(scales.short_period)
        steps = np.arange(-(-horizon // day) * day)[:, None] + gaps
        near = self._read(
            values, scales, steps[: NEAR_WEEKS * round(scales.long_period)], panel.is_signed
        )
        means = daily_means(windows(panel, origins, day * scales.by_days.context_length)[0], day)
        ahead = np.arange(steps.max() // day + 1)[:, None].repeat(len(origins), axis=1)
        # The table's facts are of its steps, and say nothing of its days.
        days = replace(self, panel_features=PanelFeatures())._read(
            means, scales.by_days, ahead, panel.is_signed
        )
        positive = never_negative(values, panel.is_signed)
        return following_days(near, days, steps, scales, positive)[:, :horizon]

    def _read(self, values: Floats, scales: TimeScales, steps: Ints, signed: bool) -> Floats:
        """From windows [time, origin], for steps [step, origin]."""
        count, positive = values.shape[1], never_negative(values, signed)
        if self.averages_input_transforms:
            twice = np.flatnonzero(positive)
            columns = np.r_[np.arange(count), twice]
            logged = np.arange(len(columns)) >= count
            both = self._values(values[:, columns], scales, logged, steps[:, columns], signed)
            found = both[:count]
            found[twice] = blended(found[twice], both[count:], values[:, twice])
        else:
            found = self._values(values, scales, suits_logs(values, scales, signed), steps, signed)
        return np.maximum(found, np.where(positive, 0, -np.inf)[:, None, None], out=found)

    def _values(
        self, values: Floats, scales: TimeScales, logged: Mask, steps: Ints, signed: bool
    ) -> Floats:
        history = History(values, scales, logged, signed)
        outputs = self._outputs(history, steps)
        quantiles, mean = outputs[..., QUANTILE_COLUMNS], outputs[..., len(QUANTILE_GRID)]
        unseasonal = quantiles[..., MEDIAN_COLUMN] - history.season(steps).T
        found = history.to_values(np.dstack([quantiles, unseasonal]), steps)
        return np.dstack([found, history.from_linear(mean.T).T])

    def _outputs(self, history: History, steps: Ints) -> Floats:
        horizon, count = steps.shape
        width = min(each for each in STEPS_A_CALL if each >= min(horizon, STEPS_A_CALL[-1]))
        size = OUTPUTS_A_CALL // width
        candidates = Candidates(history)
        table = self.panel_features.beside(candidates.past.facts)
        outputs = np.empty((count, horizon, len(QUANTILE_GRID) + 1), np.float32)
        for first in range(0, horizon, width):
            # Calls are filled up with repeats, so that one program serves all.
            ahead = np.minimum(np.arange(first, first + width), horizon - 1)
            inputs = Inputs(candidates.past, candidates.ahead(steps[ahead]), table)
            for start in range(0, count, size):
                rows = np.minimum(np.arange(start, start + size), count - 1)
                batch = jax.tree.map(itemgetter(rows), inputs)
                found = np.asarray(programs.compute_outputs(self.network_spec, self.weights, batch))
                place = outputs[start : start + size, first : first + width]
                place[...] = found[: place.shape[0], : place.shape[1]]
                parallel.report_progress(0)
        return outputs
