"""rnncast as an sktime forecaster. It needs the extra `sktime`."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sktime.datatypes import update_data
from sktime.forecasting.base import BaseForecaster, ForecastingHorizon

import rnncast
from rnncast.data.choices import PointStatistic
from rnncast.models.names import ModelSpec


class RnncastForecaster(BaseForecaster):
    """One rnncast model for a series, or for all the series of a panel or hierarchy.

    Parameters
    ----------
    model : str or rnncast.Recipe, default="auto"
        A model name, a recipe or a recipe file.
    options : dict, optional
        Keyword arguments of `rnncast.fit`, such as `preset`, `season` or `seed`.

    Examples
    --------
    >>> from sktime.datasets import load_airline
    >>> from rnncast.sktime import RnncastForecaster
    >>> forecaster = RnncastForecaster("smooth").fit(load_airline(), fh=[1, 2, 3])
    >>> len(forecaster.predict())
    3
    """

    _tags: ClassVar[dict[str, Any]] = {
        "authors": "rnncast",
        "maintainers": "rnncast",
        "y_inner_mtype": ["pd.DataFrame", "pd-multiindex", "pd_multiindex_hier"],
        "capability:exogenous": False,
        "capability:insample": False,
        "capability:missing_values": True,
        "capability:pred_int": True,
        "capability:pred_int:insample": False,
        "capability:update": True,
        "requires-fh-in-fit": True,
    }

    def __init__(self, model: ModelSpec = "auto", options: dict[str, Any] | None = None) -> None:
        self.model = model
        self.options = options
        super().__init__()

    def _fit(self, y: pd.DataFrame, X: Any, fh: ForecastingHorizon) -> Self:
        self._cur_y = y
        table = self._build_history_table()
        options: dict[str, Any] = {"id": "series", "time": "time", "target": "y", "quiet": True}
        # In sktime an integer index counts steps, so 2020 must not be read as a year.
        options |= {"gaps": "missing", "freq": 1 if table["time"].dtype.kind in "iu" else None}
        horizon = int(max(self._get_relative_steps(fh)))
        self.model_ = rnncast.fit(
            table, horizon, model=self.model, **options | (self.options or {})
        )
        return self

    def _update(self, y: pd.DataFrame, X: Any = None, update_params: bool = True) -> Self:
        self._cur_y = update_data(self._cur_y, y)
        return self._fit(self._cur_y, X, self.fh) if update_params else self

    def _predict(self, fh: ForecastingHorizon, X: Any) -> pd.DataFrame:
        return self._compute_forecast(fh, [])[["forecast"]].set_axis(self._cur_y.columns, axis=1)

    def _predict_interval(
        self, fh: ForecastingHorizon, X: Any, coverage: list[float]
    ) -> pd.DataFrame:
        # sktime requests the median as an interval with coverage 0.
        levels = [round(100 * fraction, 6) for fraction in coverage]
        table = self._compute_forecast(fh, [level for level in levels if level], "median")
        names = [
            f"forecast-{side}-{level:g}" if level else "forecast"
            for level in levels
            for side in ("lo", "hi")
        ]
        return table[names].set_axis(
            self._get_columns("predict_interval", coverage=coverage), axis=1
        )

    def _build_history_table(self) -> pd.DataFrame:
        """Return the history in long format, with every series extended to `self.cutoff`."""
        y, series = self._cur_y, np.zeros(len(self._cur_y), int)
        if y.index.nlevels > 1:
            series = y.index.droplevel(-1).factorize(sort=True)[0]
        times = y.index.get_level_values(-1)
        table = pd.DataFrame({"series": series, "time": times, "y": y.to_numpy(float)[:, 0]})
        ends = pd.DataFrame({"series": np.unique(series), "time": self.cutoff[0]})
        table = pd.concat([table[times <= self.cutoff[0]], ends])
        return table.drop_duplicates(["series", "time"], ignore_index=True)

    def _compute_forecast(
        self, fh: ForecastingHorizon, levels: list[float], point: PointStatistic | None = None
    ) -> pd.DataFrame:
        requested_steps = self._get_relative_steps(fh)
        table = self.model_.predict(
            self._build_history_table(),
            horizon=int(max(requested_steps)),
            level=levels,
            point=point,
            quiet=True,
        ).table
        steps = table.groupby("series").cumcount() + 1
        return table[steps.isin(requested_steps)].set_axis(
            fh.get_expected_pred_idx(self._cur_y, self.cutoff)
        )

    def _get_relative_steps(self, fh: ForecastingHorizon) -> np.ndarray:
        """Return `fh` as steps after the last observation, which may precede `self.cutoff`."""
        steps = fh.to_relative(self.cutoff).to_numpy()
        times = self._build_history_table().dropna()["time"]
        if times.empty or times.max() == self.cutoff[0]:
            return steps
        last_observation = ForecastingHorizon(
            pd.Index([times.max()]), is_relative=False, freq=self.cutoff
        )
        return steps - last_observation.to_relative(self.cutoff)[0]

    @classmethod
    def get_test_params(cls, parameter_set: str = "default") -> list[dict[str, Any]]:
        """Return parameter sets that need no training: sktime's checks fit hundreds of times."""
        return [{"model": "snaive"}, {"model": "pooled", "options": {"season": 2}}]
