"""Adds calibrated quantiles and a mean to a point forecast."""

from dataclasses import replace

import numpy as np

from rnncast.base.predictor import Wrapper
from rnncast.calibration.intervals.calibration import IntervalCalibration
from rnncast.calibration.intervals.volatility import Volatility
from rnncast.data.forecast import QUANTILE_GRID, Forecast, Probabilities
from rnncast.data.notes import Note
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats
from rnncast.data.split import split_two_folds
from rnncast.transforms.bounds import HistoryBounds, apply_floors


class IntervalCalibrator(Wrapper):
    """Holds separate calibrations for regular and for intermittent series."""

    kind: str = "calibrated"
    horizon: int  # of the holdout forecasts
    regular: IntervalCalibration = IntervalCalibration()
    intermittent: IntervalCalibration = IntervalCalibration()

    def predict(
        self,
        panel: Panel,
        origins: Origins,
        horizon: int,
        probabilities: Probabilities = QUANTILE_GRID,
    ) -> Forecast:
        # `ForecastConstraints` tests all steps at once, so a shorter `horizon` is cut afterwards.
        forecast = self.inner.predict(panel, origins, max(horizon, self.horizon), ())
        if probabilities:
            volatility = Volatility.from_panel(panel, origins, self.horizon)
            bounds = HistoryBounds.from_panel(panel, origins)
            forecast = self._add_quantiles(forecast, volatility, bounds, probabilities)
            if horizon > self.horizon:
                text = f"Intervals past step {self.horizon:,} were not calibrated."
                forecast = forecast.with_notes([Note(text, warn=True)])
        return forecast.map_arrays(lambda values: values[:, :horizon])

    def calibrate_on_holdout(
        self, panel: Panel, origins: Origins, actual: Floats
    ) -> tuple["IntervalCalibrator", Forecast]:
        inner, forecast = self.inner.calibrate_on_holdout(panel, origins, actual)
        volatility = Volatility.from_panel(panel, origins, self.horizon)
        bounds = HistoryBounds.from_panel(panel, origins)

        def fit_calibrator(targets: Floats) -> "IntervalCalibrator":
            is_usable = ~bounds.is_confirmed_constant & ~np.isnan(targets).all(axis=1)
            regular, intermittent = (
                IntervalCalibration.fit(volatility, forecast.point, targets, is_usable & in_class)
                for in_class in (~volatility.is_intermittent, volatility.is_intermittent)
            )
            return self.replace_fields(inner=inner, regular=regular, intermittent=intermittent)

        (in_first_fold, first_targets), (_, second_targets) = split_two_folds(origins, actual)
        fold_forecasts = [
            fit_calibrator(targets)._add_quantiles(forecast, volatility, bounds, QUANTILE_GRID)
            for targets in (first_targets, second_targets)
        ]
        rows = np.arange(len(origins)) + np.where(in_first_fold, 0, len(origins))
        return fit_calibrator(actual), Forecast.concatenate(fold_forecasts, rows)

    def _add_quantiles(
        self,
        forecast: Forecast,
        volatility: Volatility,
        bounds: HistoryBounds,
        probabilities: Probabilities,
    ) -> Forecast:
        point, step_count = forecast.point, forecast.point.shape[1]
        calibrations = self.intermittent, self.regular
        is_intermittent = volatility.is_intermittent[:, None]
        scales_by_class, quantiles_by_class = [], []
        for calibration in calibrations:
            scales_by_class.append(
                calibration.predict_error_scales(volatility, self.horizon, step_count)
            )
            quantiles_by_class.append(
                calibration.get_standard_quantiles(probabilities, self.horizon, step_count)
            )
        error_scales = np.where(is_intermittent, *scales_by_class)

        def apply_bounds(values: Floats) -> Floats:
            floored = apply_floors(values, bounds.floor)
            return np.where(bounds.is_confirmed_constant[:, None], point, floored)

        quantiles = np.empty((*point.shape, len(probabilities)))
        for index, probability in enumerate(probabilities):
            offsets = np.where(is_intermittent, *(array[:, index] for array in quantiles_by_class))
            quantile = volatility.shift_forecast(point, offsets * error_scales)
            # No quantile may cross the point forecast, which is the median.
            low = point if probability >= 0.5 else None
            high = point if probability <= 0.5 else None
            quantiles[..., index] = apply_bounds(np.clip(quantile, low, high))
        offsets = np.where(is_intermittent, self.intermittent.mean_offset, self.regular.mean_offset)
        raw_scales = volatility.shift_forecast(point, error_scales) - point
        mean = apply_bounds(point + offsets * raw_scales)
        return replace(forecast, quantiles=quantiles, probabilities=probabilities, mean=mean)
