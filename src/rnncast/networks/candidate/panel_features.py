"""What the other series of a table tell the pretrained network about one of them.

Sixty months of noise can look like a season. They seldom do in forty series at once.
"""

from typing import NamedTuple

import numpy as np

from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats
from rnncast.networks.candidate.history import History, windows
from rnncast.networks.candidate.input_transforms import suits_logs
from rnncast.networks.candidate.inputs import Candidates
from rnncast.networks.candidate.time_scales import TimeScales

MAX_FEATURE_SERIES = 48  # that are looked at, as in the largest generated tables


class PanelFeatures(NamedTuple):
    """The mean and the deviation of each fact, over so many `series` of one table."""

    series: int = 1
    mean: tuple[float, ...] = (0,)
    deviation: tuple[float, ...] = (0,)

    @staticmethod
    def from_series_features(facts: Floats) -> "PanelFeatures":
        """From [series, fact]."""
        mean, deviation = facts.mean(axis=0).tolist(), facts.std(axis=0).tolist()
        return PanelFeatures(len(facts), tuple(mean), tuple(deviation))

    def beside(self, facts: Floats) -> Floats:
        """The input for origins with these facts [origin, fact]. It is zero for a lone series."""
        weight = (self.series - 1) / (self.series + 3)
        deviation, ones = np.broadcast_to(self.deviation, facts.shape), np.ones((len(facts), 1))
        return weight * np.hstack([self.mean - facts, deviation, ones], dtype=np.float32)


def compute_panel_features(panel: Panel) -> PanelFeatures:
    """At the ends of a sample of the series that vary."""
    varied = np.flatnonzero(panel.ragged.min(panel.values) < panel.ragged.max(panel.values))
    if len(varied) < 2:
        return PanelFeatures()
    series = np.sort(np.random.default_rng(0).permutation(varied)[:MAX_FEATURE_SERIES])
    panel, origins = Origins.at_end(panel)[series].drop_unused_series(panel)
    scales = TimeScales.from_panel(panel)
    values, _ = windows(panel, origins, scales.context_length)
    history = History(values, scales, suits_logs(values, scales, panel.is_signed), panel.is_signed)
    return PanelFeatures.from_series_features(Candidates(history).past.facts)
