"""`Pipeline`: fits preprocessing, calibration and effect wrappers around a base predictor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from rnncast.base.predictor import Predictor, Wrapper
from rnncast.data.panel import Panel
from rnncast.data.sampling import sample_evenly
from rnncast.transforms.local_clock import LocalClock, has_local_clock


@dataclass(frozen=True)
class LazyHistory:
    """The training panel after the preceding transforms, computed on demand per sample size."""

    series_count: int
    sample_series: Callable[[int], Panel]  # returns that many evenly spaced series

    @staticmethod
    def from_panel(history: Panel) -> "LazyHistory":
        def sample_series(series_count: int) -> Panel:
            return (
                history
                if series_count == len(history)
                else history.take(sample_evenly(len(history), series_count))
            )

        return LazyHistory(len(history), sample_series)

    def __call__(self, max_series: int | None = None) -> Panel:
        """Return the transformed panel, subsampled to at most `max_series` series."""
        return self.sample_series(min(max_series or self.series_count, self.series_count))

    def apply_transform(self, wrapper: Wrapper) -> "LazyHistory":
        return LazyHistory(
            self.series_count,
            cache(
                lambda series_count: wrapper.transform_training_panel(
                    self.sample_series(series_count)
                )
            ),
        )


# A fitter receives the history and its counterpart in the validation model: its earlier result on
# the history without the holdout, after `calibrate_on_holdout`. That is None in the first fit.
WrapperFitter = Callable[[LazyHistory, Any], Wrapper]
PredictorFitter = Callable[[LazyHistory, Any], Predictor]


@dataclass(frozen=True)
class Pipeline:
    """The fitters of a model's stages. Within a stage, the outermost wrapper comes first."""

    preprocessing: Sequence[WrapperFitter]
    effects: Sequence[WrapperFitter]
    network: PredictorFitter  # the base predictor, which need not be a network
    calibration: Sequence[WrapperFitter]

    def fit(self, history: Panel, validation_model: Predictor | None = None) -> Predictor:
        """Return the nested predictor fitted to `history`, reusing `validation_model`'s state."""
        # Calibration applies after the effects are restored, so its wrappers enclose theirs.
        wrappers = [*self.preprocessing, *self.calibration, *self.effects]
        if has_local_clock(history.calendar):
            wrappers.insert(0, make_constant_fitter(LocalClock()))
        return _fit_nested(
            wrappers, self.network, LazyHistory.from_panel(history), validation_model
        )

    def fit_effects_and_network(
        self, history: Panel, validation_model: Predictor | None = None
    ) -> Predictor:
        """Like `fit`, without the preprocessing and calibration stages."""
        return _fit_nested(
            self.effects, self.network, LazyHistory.from_panel(history), validation_model
        )


def make_constant_fitter(wrapper: Wrapper) -> WrapperFitter:
    """Return a fitter that ignores the history and yields `wrapper`, or its calibrated copy."""
    return lambda history, validation_model: validation_model or wrapper


def _fit_nested(
    wrappers: Sequence[WrapperFitter],
    network: PredictorFitter,
    history: LazyHistory,
    validation_model: Any,
) -> Predictor:
    """Fit `wrappers` from the outermost inwards, then `network` on the transformed `history`."""
    if not wrappers:
        return network(history, validation_model)
    outer = wrappers[0](history, validation_model)
    inner_validation_model = validation_model.inner if validation_model else None
    return outer.replace_fields(
        inner=_fit_nested(
            wrappers[1:], network, history.apply_transform(outer), inner_validation_model
        )
    )
