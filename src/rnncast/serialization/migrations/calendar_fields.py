"""Format 3 had other calendar field names, and identified a global cycle only by its label."""

import re

import numpy as np

from rnncast.serialization.migrations.document import Arrays, Document, rewrite_predictors

FIELD_NAMES = {
    "shared": "global_effects",
    "holidays": "holiday_days",
    "found": "fitted_effects",
    "searched_without": "covariate_adjustment",
}
CYCLE_LABEL = re.compile(r"every (\d+) days from \w+ (\d{4}-\d\d-\d\d)")


def migrate_calendar_fields(old: Document, arrays: Arrays) -> Document:
    new = rewrite_predictors(old, "dated", _rename_fields)
    if re.fullmatch(r"\d*(h|min|s)", new.get("reading", {}).get("freq") or ""):
        new["predictor"] = {"kind": "local_clock", "inner": new["predictor"]}
    return new


def _rename_fields(old: Document) -> Document:
    new = {FIELD_NAMES.get(name, name): value for name, value in old.items() if name != "flags"}
    matches = filter(None, map(CYCLE_LABEL.fullmatch, old["shared"]))
    cycles = [
        (int(match[1]), int(np.datetime64(match[2]).astype(int)) % int(match[1]))
        for match in matches
    ]
    return new | {"kind": "calendar", "global_cycles": cycles}
