"""`Forecaster`: the result of a fit and the content of a model file."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from rnncast.base.predictor import AnyPredictor
from rnncast.data.errors import InputError
from rnncast.data.forecast import Forecast, Probabilities
from rnncast.data.frozen_model import FrozenModel
from rnncast.data.messages import Option
from rnncast.data.notes import Note, format_count, format_quoted_list
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats
from rnncast.io.read_config import ReadConfig
from rnncast.io.table import normalize_name
from rnncast.models.holdout_metrics import HoldoutMetrics
from rnncast.models.provenance import Provenance
from rnncast.models.recipe import Recipe
from rnncast.models.training_series import TrainingSeries
from rnncast.runtime import parallel
from rnncast.transforms.bounds import apply_floors, compute_origin_floors
from rnncast.transforms.cold_start.donors import DonorSelection
from rnncast.transforms.cold_start.launches import drop_masked_padding, mask_padding
from rnncast.transforms.cold_start.predecessor_scaling import (
    rescale_at_origins,
    rescale_predecessors,
)
from rnncast.transforms.cold_start.wrapper import ColdStartWrapper

POINTS_PER_BLOCK = 200_000


class Forecaster(FrozenModel):
    """A fitted predictor with its recipe, read configuration and holdout metrics."""

    recipe: Recipe
    horizon: int  # in steps, as requested at fitting
    predictor: AnyPredictor
    holdout_metrics: HoldoutMetrics | None = None
    read_config: ReadConfig = ReadConfig()  # parsing settings of the training table
    point: Literal["mean"] | None = None  # default point forecast; None: the predictor's output
    provenance: Provenance | None = None  # None in formats 1 and 2
    training_series: TrainingSeries | None = None  # from format 4
    masks_padding: bool = False  # zeros before a launch are missing values; from format 4

    @property
    def needs_donors(self) -> bool:
        """Whether cold-start series need donors from the input table, because none are stored."""
        return isinstance(self.predictor, ColdStartWrapper) and self.predictor.donor_pool is None

    def attach_donors(self, donors: DonorSelection) -> "Forecaster":
        assert isinstance(self.predictor, ColdStartWrapper)
        return self.replace_fields(predictor=self.predictor.attach_donors(donors))

    def check_history(self, panel: Panel) -> list[Note]:
        """Return warnings about history that was present at fitting and that `panel` lacks."""
        notes = self.training_series.check_history(panel) if self.training_series else []
        if isinstance(self.predictor, ColdStartWrapper):
            truncated_labels = {label for note in notes for label in note.series}
            for note in self.predictor.check_donors(panel):
                if series := tuple(label for label in note.series if label not in truncated_labels):
                    notes.append(replace(note, series=series))
        return notes

    def check_horizon(self, horizon: int) -> None:
        """Raise `InputError` if `horizon` exceeds the predictor's `max_horizon`."""
        if horizon > (max_horizon := self.predictor.max_horizon):
            raise InputError(
                f"This model forecasts at most {format_count(int(max_horizon), 'step')} ahead, not "
                f"{horizon:,}. Lower ",
                Option("horizon"),
                ", or fit it again.",
            )

    def check_unused_events(self, panel: Panel) -> list[Note]:
        """Return a warning about holidays and events in `panel` that were absent at fitting."""
        used_columns = {*self.read_config.known, *self.predictor.covariate_names}
        used_columns |= {
            event.column for event in panel.events if self.predictor.estimates_event_effects
        }
        unused_columns = [
            name
            for name in panel.known
            if normalize_name(name) not in map(normalize_name, used_columns)
        ]
        names = format_quoted_list(unused_columns)
        text = f"These events play no part in this model and are not used: {names}."
        return [Note(text, warn=True)] if unused_columns else []

    def forecast(
        self,
        panel: Panel,
        origins: Origins,
        horizon: int,
        probabilities: Probabilities = (),
        include_mean: bool = False,
    ) -> Forecast:
        """Return point forecasts [origin, horizon], with quantiles at `probabilities`.

        The mean is kept only if `include_mean`. Series are processed in parallel blocks of about
        `POINTS_PER_BLOCK` observations, which bounds memory.
        """
        block_indices = (panel.ragged.offsets // POINTS_PER_BLOCK)[origins.series]
        blocks = [origins[block_indices == block_index] for block_index in np.unique(block_indices)]
        task = partial(self._forecast_block, horizon, probabilities, include_mean, panel)
        return Forecast.concatenate(parallel.run_tasks(task, blocks))

    def _forecast_block(
        self,
        horizon: int,
        probabilities: Probabilities,
        include_mean: bool,
        panel: Panel,
        origins: Origins,
    ) -> Forecast:
        panel, origins = rescale_at_origins(*origins.drop_unused_series(panel))
        panel, origins, notes = self._drop_padding(panel, origins)
        raw_forecast = self.predictor.predict(
            panel, origins, horizon, probabilities or ((0.5,) if include_mean else ())
        )
        forecast = raw_forecast.interpolate_quantiles(probabilities).with_notes(notes)
        if forecast.quantiles is not None and probabilities[0] < raw_forecast.probabilities[0]:
            # Quantiles extrapolated below the predictor's lowest one must respect the floor too.
            # A new series has no history, so its minimum comes from its point forecast.
            floors = compute_origin_floors(panel, origins, raw_forecast.point.min(axis=1))
            forecast = replace(forecast, quantiles=apply_floors(forecast.quantiles, floors))
        return forecast if include_mean else replace(forecast, mean=None)

    def mask_padding(self, panel: Panel) -> Panel:
        """Return `panel` without the zeros before each launch, if this model masks them."""
        return mask_padding(panel, panel.lengths)[0] if self.masks_padding else panel

    def _drop_padding(self, panel: Panel, origins: Origins) -> tuple[Panel, Origins, list[Note]]:
        if not self.masks_padding:
            return panel, origins, []
        panel, notes = mask_padding(panel, origins.get_min_history_lengths(panel))
        return *drop_masked_padding(panel, origins), notes

    def get_donor_weights(self, panel: Panel) -> dict[str, dict[str, float]]:
        """Return donor weights by cold-start series and donor label, in descending order."""
        return self.predictor.get_donor_weights(rescale_predecessors(panel), Origins.at_end(panel))

    def explain(self, panel: Panel, horizon: int) -> dict[str, Floats]:
        """Return the forecast's components by name, [series, horizon], from the series' ends."""
        panel, origins, _ = self._drop_padding(rescale_predecessors(panel), Origins.at_end(panel))
        return self.predictor.explain(panel, origins, horizon)

    def build_figures(self) -> dict[str, Any]:
        """Return the model name, horizon and holdout metrics as JSON-compatible values."""
        metrics = self.holdout_metrics.model_dump() if self.holdout_metrics else None
        return {"model": self.recipe.name, "horizon": self.horizon, "held_out": metrics}

    def format_summary(self) -> list[str]:
        lines = [f"Model {self.recipe.name}: {self.predictor.describe()}."]
        lines += [
            finding
            for _, predictor in self.predictor.iter_predictors()
            for finding in predictor.format_findings()
        ]
        return lines + (self.holdout_metrics.format_summary() if self.holdout_metrics else [])
