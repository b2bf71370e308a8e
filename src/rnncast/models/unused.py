"""Warnings about inputs and fitted components that the model does not use."""

import numpy as np

from rnncast.base.predictor import Predictor
from rnncast.data.messages import Message, Option
from rnncast.data.notes import Note, format_quoted_list
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.models.recipe import Recipe

UNUSED_LIKE_MESSAGE = Message(
    "Only auto and pretrained use the donor series that ",
    Option("like"),
    " names, so it is unused for",
)
UNUSED_COVARIATES_MESSAGE = "These covariates play no part in this model and are not used"


def check_unused_inputs(predictor: Predictor, panel: Panel, recipe: Recipe) -> list[Note]:
    """Return warnings about excluded components, unused covariates and unused `like` links."""
    notes = _list_exclusion_notes(predictor, panel, recipe.group)
    if (
        not recipe.supports_cold_start
        and panel.like
        and (has_reference := panel.like.reference_indices >= 0).any()
    ):
        notes.append(
            Note(
                UNUSED_LIKE_MESSAGE,
                tuple(panel.format_labels(np.flatnonzero(has_reference))),
                warn=True,
            )
        )
    return notes


def _list_exclusion_notes(predictor: Predictor, panel: Panel, group: str) -> list[Note]:
    """Return a warning per exclusion reason in `predictor`, then one for unused covariates."""
    # With several targets, the reader derives covariates from them. Those are not user input, so
    # they get no warning.
    targets = {"variable", *panel.static["variable"].unique()} if "variable" in panel.static else ()
    reasons = [
        (f"{path}: {reason}" if path else reason, [name for name in names if name not in targets])
        for path, component in predictor.iter_predictors()
        for reason, names in component.excluded_by_reason.items()
    ]
    handled_columns = {group, *targets, *predictor.covariate_names}
    handled_columns.update(
        event.column for event in panel.events if predictor.estimates_event_effects
    )
    handled_columns.update(*(names for _, names in reasons))
    if panel.static.size and predictor.get_donor_weights(panel, Origins.at_end(panel)):
        handled_columns.update(panel.static)  # cold-start donors were matched on them
    columns = *panel.known, *panel.past, *panel.static
    reasons.append(
        (UNUSED_COVARIATES_MESSAGE, [name for name in columns if name not in handled_columns])
    )
    return [
        Note(f"{reason}: {format_quoted_list(names)}.", warn=True)
        for reason, names in reasons
        if names
    ]
