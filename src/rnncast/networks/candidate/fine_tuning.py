"""Trains the pretrained network further, on origins of a user's table."""

from dataclasses import dataclass
from functools import partial
from operator import itemgetter

import jax
import numpy as np

from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.networks.candidate.forecasting import POINTS_A_BLOCK, InferenceRunner
from rnncast.networks.candidate.history import History, windows
from rnncast.networks.candidate.input_transforms import suits_logs
from rnncast.networks.candidate.inputs import Candidates, Inputs, concatenated
from rnncast.networks.candidate.panel_features import PanelFeatures
from rnncast.networks.candidate.time_scales import TimeScales
from rnncast.networks.settings import Training
from rnncast.networks.training.loop import TrainingResult, TrainingState, train_networks
from rnncast.runtime import parallel

STEPS = 10  # of an example's horizon that the loss looks at
USES = 2  # of each origin, with other steps: making one costs as much as learning from it


def fine_tune(
    runner: InferenceRunner, panel: Panel, horizon: int, training: Training, seed: tuple[int, ...]
) -> TrainingResult:
    count = max(training.steps * training.batch // USES, training.batch)
    blocks = count * TimeScales.from_panel(panel).context_length // POINTS_A_BLOCK + 1
    task = partial(_examples, panel, runner.panel_features, horizon, -(-count // blocks))
    with parallel.enter_stage(0):
        store = concatenated(parallel.run_tasks(task, [(*seed, each) for each in range(blocks)]))
    return train_networks(
        [TrainingState(runner.network_spec, runner.weights, Batches(training, store), seed)]
    )[0]


def _examples(
    panel: Panel, table: PanelFeatures, horizon: int, count: int, seed: tuple[int, ...]
) -> Inputs:
    """From random origins, the later ones more often."""
    rng, scales = np.random.default_rng(seed), TimeScales.from_panel(panel)
    odds = np.sqrt(panel.lengths - 1)
    series = rng.choice(len(panel), count, p=odds / odds.sum())
    left = 1 + (0.85 * (panel.lengths[series] - 1) * rng.random(count) ** 1.5).astype(int)
    origins = Origins(series, panel.lengths[series] - left)
    values, gaps = windows(panel, origins, scales.context_length)
    steps = (np.minimum(horizon, left) * rng.random((USES * STEPS, count))).astype(int)
    actual = panel.values[origins.get_last_point_indices(panel) + 1 + steps]

    history = History(values, scales, suits_logs(values, scales, panel.is_signed), panel.is_signed)
    candidates, target = Candidates(history), history.to_outputs(actual, steps + gaps).T
    past, ahead = candidates.past, candidates.ahead(steps + gaps)
    return Inputs(past, ahead, table.beside(past.facts), target)


@dataclass(eq=False)
class Batches:
    """Goes through the store in order, and then again with each origin's next steps."""

    training: Training
    store: Inputs
    drawn: int = 0

    def sample_batch(self, rng: np.random.Generator) -> Inputs:
        past, ahead, table, target = self.store
        turn, first = divmod(self.drawn, len(target))
        self.drawn += self.training.batch
        rows = np.arange(first, first + self.training.batch) % len(target)
        steps = slice(turn % USES * STEPS, (turn % USES + 1) * STEPS)
        past, table = jax.tree.map(itemgetter(rows), (past, table))
        ahead, target = jax.tree.map(itemgetter((rows, steps)), (ahead, target))
        return Inputs(past, ahead, table, target)
