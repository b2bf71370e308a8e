"""The result of `Model.predict`."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic

import numpy as np
import pandas as pd

from rnncast.data.backtest_forecasts import BacktestForecasts
from rnncast.data.notes import Note, format_count, format_list, format_number
from rnncast.data.ragged import Floats, Mask
from rnncast.frames import Frame
from rnncast.io.dataset import Dataset
from rnncast.models.forecaster import Forecaster
from rnncast.postprocessing.hierarchy import NOT_ADDED_COLUMN, compute_recent_sums
from rnncast.postprocessing.requested import RequestedForecasts
from rnncast.postprocessing.stored import build_aggregate_column
from rnncast.runtime.files import PathLike

MAX_LISTED_COLD_STARTS = 3


@dataclass(frozen=True, eq=False, repr=False)
class Result(Generic[Frame]):
    """The forecasts of one table, with their notes and summary."""

    data: Dataset
    forecaster: Forecaster
    requested: RequestedForecasts
    anomaly_notes: list[Note]
    held_out: BacktestForecasts | None = None  # set only by a fit on the same table
    fit_notes: list[Note] = field(default_factory=list)

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The forecasts as a pandas frame."""
        requested, periods = self.requested, self.requested.periods
        columns = requested.period_values.to_columns("forecast", requested.request)
        columns |= build_aggregate_column(periods, requested.request)
        return self.data.build_result_table(
            requested.ids, periods.series, columns, {"time": periods.time}
        )

    @cached_property
    def table(self) -> Frame:
        """The forecasts, with the frame type of the input."""
        return self.data.to_native_frame(self.frame)

    @property
    def notes(self) -> list[Note]:
        """What was inferred or repaired, and any fallback to a simpler method."""
        return [*self.data.notes, *self.fit_notes, *self.requested.notes, *self.anomaly_notes]

    @cached_property
    def borrowed(self) -> dict[str, dict[str, float]]:
        """Donor weights, by cold-start series and then by donor series."""
        return self.forecaster.get_donor_weights(self.requested.panel)

    def _compute_summary_sums(self) -> dict[str, float]:
        """Return the sum of the forecasts and that of an equal number of recent steps.

        A missing recent value counts as the series' recent mean. Both sums cover the same series:
        those with a recent value that the hierarchy does not exclude as subtotals.
        """
        if len(self.data.long_form_config.target) > 1:  # targets have different units
            return {}
        point, has_recent = self.requested.step_values.output_point, ~np.isnan(self._recent_sums)
        return {
            "forecast_sum": float((point[has_recent] if has_recent.any() else point).sum()),
            "recent_sum": float(self._recent_sums[has_recent].sum()),
        }

    @cached_property
    def _recent_sums(self) -> Floats:
        recent = compute_recent_sums(
            self.data.panel, self.requested.step_values.output_point.shape[1]
        )
        return np.where(self._is_subtotal, np.nan, recent)

    @property
    def _is_subtotal(self) -> Mask:
        markers = self.requested.ids.filter([NOT_ADDED_COLUMN])[: len(self.data.panel)]
        return markers.notna().any(axis=1).to_numpy()

    def summary(self) -> list[str]:
        """Return lines of text on the forecasts, the model and its holdout accuracy."""
        series_count, horizon = self.requested.step_values.output_point.shape
        total_count = len(self.requested.ids) - series_count
        totals_text = f" and {format_count(total_count, 'total')}" if total_count else ""
        lines = [f"Forecast {series_count:,} series{totals_text} {horizon:,} steps ahead."]
        if sums := self._compute_summary_sums():
            forecast_sum, recent_sum = sums.values()
            change = (
                f" ({forecast_sum / recent_sum - 1:+.1%})"
                if min(forecast_sum, recent_sum) > 0
                else ""
            )
            compared_count = np.count_nonzero(~np.isnan(self._recent_sums))
            qualifier = "that are no subtotals" if self._is_subtotal.any() else "with recent values"
            subset_text = (
                f" of the {compared_count:,} series {qualifier}"
                if 0 < compared_count < series_count
                else ""
            )
            comparison = (
                f", against {format_number(recent_sum)} "
                f"over the last {format_count(horizon, 'step')}{change}"
            )
            sum_text = f"The forecasts{subset_text} add up to {format_number(forecast_sum)}"
            lines.append(f"{sum_text}{comparison}." if compared_count else f"{sum_text}.")
        if self.borrowed:
            donor_texts = [
                f"{name} from {format_list([*donors], 2)}" for name, donors in self.borrowed.items()
            ]
            overflow_text = (
                f"; and {len(donor_texts) - MAX_LISTED_COLD_STARTS:,} more"
                if donor_texts[MAX_LISTED_COLD_STARTS:]
                else ""
            )
            listed = "; ".join(donor_texts[:MAX_LISTED_COLD_STARTS])
            lines.append(f"Short or new series, forecast from donors: {listed}{overflow_text}.")
        return [*lines, *self.forecaster.format_summary()]

    def figures(self) -> dict[str, Any]:
        """Return the numbers behind `summary`, as `--json` prints them."""
        return (
            {"series": len(self.data.panel)}
            | self._compute_summary_sums()
            | self.forecaster.build_figures()
        )

    def report(self, path: PathLike) -> None:
        """Write a self-contained HTML report to `path`."""
        from rnncast.report.forecast_page import build_forecast_page

        build_forecast_page(
            self.data, self.forecaster, self.requested, self.held_out, self.notes
        ).write(path)

    def __repr__(self) -> str:
        return "\n".join([*self.summary(), *map(str, self.notes), str(self.frame)])
