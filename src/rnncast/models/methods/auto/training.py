"""Fits the network of `auto`: the pretrained one, and the members that are trained beside it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rnncast.base.predictor import Predictor
from rnncast.data.panel import Panel
from rnncast.models.methods.auto.members import (
    FINE_TUNED_NAME,
    MAX_SMALL_HORIZON,
    PRETRAINED_NAME,
    TrainingBudget,
    compute_member_weights,
    configure_fine_tuning,
    configure_small_network,
    list_member_names,
)
from rnncast.models.methods.ensemble import Ensemble
from rnncast.models.methods.network import DIVERGED_MESSAGE, NetworkEnsemble
from rnncast.models.methods.pretrained import CandidateNetwork, load_bundled_network
from rnncast.models.pipeline import LazyHistory
from rnncast.networks.candidate.panel_features import MAX_FEATURE_SERIES, compute_panel_features
from rnncast.networks.preprocessing.prepared import PreparedPanel
from rnncast.networks.preprocessing.spec import fit_input_spec
from rnncast.networks.training.device import run_member_batches
from rnncast.networks.training.loop import TrainingState, train_networks
from rnncast.runtime import parallel
from rnncast.transforms.cold_start.donor_pool import find_mature_series

TIMEOUT_MESSAGE = "These networks had no time to train and are not used"


def fit_network(budget: TrainingBudget, horizon: int, seed: int, history: LazyHistory) -> Predictor:
    """Return the pretrained network, combined with the members that `budget` trains."""
    sample = history(2 * MAX_FEATURE_SERIES)  # more than are used, since some may be constant
    # The statistics of short series are noisy, and would widen the intervals of all the others.
    panel_features = compute_panel_features(sample.take(np.flatnonzero(find_mature_series(sample))))
    pretrained = load_bundled_network().replace_fields(
        panel_features=panel_features, averages_input_transforms=budget.averages_input_transforms
    )
    if not budget.has_training or not (names := list_member_names(budget, history())):
        return pretrained

    trainer = MemberTrainer(budget, pretrained, history(), horizon, seed)
    trained = dict(zip(names, run_member_batches(trainer.train_members, list(enumerate(names)))))
    usable = {PRETRAINED_NAME: pretrained} | {
        name: member for name, member in trained.items() if member and member.has_finite_weights
    }
    excluded = {
        TIMEOUT_MESSAGE: tuple(name for name, member in trained.items() if not member),
        DIVERGED_MESSAGE: tuple(
            name for name, member in trained.items() if member and not member.has_finite_weights
        ),
    }
    return _combine_members(usable, compute_member_weights(list(usable), history())).replace_fields(
        excluded_by_reason=excluded
    )


def _combine_members(members: Mapping[str, Predictor], weights: Mapping[str, float]) -> Predictor:
    """Return an ensemble in which the fine-tuned copies are merged, to need one forward pass."""
    copies = {
        name: member for name, member in members.items() if isinstance(member, CandidateNetwork)
    }
    copy_weights = [weights[name] for name in copies]
    merged = CandidateNetwork.average_weights(list(copies.values()), copy_weights)
    if not (others := [name for name in members if name not in copies]):
        return merged
    leader = FINE_TUNED_NAME if len(copies) > 1 else PRETRAINED_NAME
    return Ensemble(
        members={leader: merged} | {name: members[name] for name in others},
        weights={leader: sum(copy_weights)} | {name: weights[name] for name in others},
    )


@dataclass(frozen=True, eq=False)
class MemberTrainer:
    budget: TrainingBudget
    pretrained: CandidateNetwork
    history: Panel
    horizon: int
    seed: int

    def train_members(self, members: Sequence[tuple[int, str]]) -> list[Predictor | None]:
        """Return a predictor per (index, name), or None past the deadline. The index seeds it."""
        if parallel.get_remaining_seconds() <= 0:
            return [None] * len(members)
        predictors: dict[str, Predictor] = {}
        states: dict[str, TrainingState] = {}
        for index, name in members:
            if name.startswith(FINE_TUNED_NAME):
                with parallel.enter_stage(1 / len(members), 1 / len(members)):
                    predictors[name] = self._fine_tune_copy(index)
            else:
                states[name] = self._build_training_state(index, name)
        if states:
            with parallel.enter_stage(len(states) / len(members)):
                for (name, state), result in zip(
                    states.items(), train_networks([*states.values()])
                ):
                    predictors[name] = NetworkEnsemble.from_trained_members(state, [result])
        return [predictors[name] for _, name in members]

    def _fine_tune_copy(self, index: int) -> CandidateNetwork:
        training = configure_fine_tuning(self.budget, self.history)
        return self.pretrained.fine_tune(self.history, self.horizon, training, (self.seed, index))

    def _build_training_state(self, index: int, name: str) -> TrainingState:
        method = configure_small_network(name, self.budget, self.history)
        spec = fit_input_spec(
            method.preparation, self.history, min(self.horizon, MAX_SMALL_HORIZON)
        )
        return method.build_training_state(PreparedPanel(spec, self.history), (self.seed, index))
