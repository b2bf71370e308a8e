"""Forecast rows paired with actual values, and their scores per grouping of totals."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from rnncast.data.backtest_forecasts import compute_series_scores
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats
from rnncast.data.split import Split
from rnncast.postprocessing.request import ForecastRequest
from rnncast.postprocessing.requested import ForecastValues
from rnncast.postprocessing.temporal_aggregation import Periods


@dataclass(frozen=True, eq=False)
class ForecastEvaluation:
    panel: Panel  # actual values of the bottom-level series, then of any totals
    periods: Periods
    models: dict[str, ForecastValues]  # one row per period
    request: ForecastRequest

    @cached_property
    def actual(self) -> Floats:
        return self.periods.aggregate_actuals(self.panel, self.request.combine)

    @cached_property
    def scores(self) -> dict[str, pd.DataFrame]:
        """Per model, a table with one row per scored series or total."""
        request = self.request
        score_inputs = (self.periods.series, self.actual[:, None], *self._compute_error_scales())
        return {
            name: compute_series_scores(
                *score_inputs, values.select_intervals(request), values.select_quantiles(request)
            )
            for name, values in self.models.items()
        }

    @cached_property
    def groupings(self) -> np.ndarray:
        """The grouping of every row of `panel.ids`; empty for bottom-level series."""
        cells = (
            self.panel.ids.iloc[:, -1]
            if self.request.groupings
            else pd.Series("", range(len(self.panel)))
        )
        return cells.fillna("").to_numpy()

    def split_scores_by_grouping(self) -> dict[str | None, dict[str, pd.DataFrame]]:
        """Return the scores by grouping and model; the bottom level comes first, under None."""
        groupings = self.groupings
        return {
            grouping or None: {
                name: scores[groupings[scores.index] == grouping]
                for name, scores in self.scores.items()
            }
            for grouping in pd.unique(groupings)
        }

    def _compute_error_scales(self) -> tuple[Floats, Floats]:
        """Return the MASE and RMSSE divisors per row; for sums, times the steps forecast."""
        panel, periods = self.panel, self.periods
        history_lengths = np.clip(
            periods.origin - panel.starts[periods.series], 1, panel.lengths[periods.series]
        )
        is_new_origin = np.r_[
            True, (np.diff(periods.series) != 0) | (np.diff(history_lengths) != 0)
        ]
        split = Split(
            panel,
            panel.lengths,
            Origins(periods.series[is_new_origin], history_lengths[is_new_origin]),
            1,
        )
        rows, steps = (
            is_new_origin.cumsum() - 1,
            periods.stop - np.maximum(periods.start, periods.origin),
        )
        steps = steps ** (self.request.combine == "sum")
        return split.mase_scale[rows] * steps, split.rmsse_scale[rows] * steps
