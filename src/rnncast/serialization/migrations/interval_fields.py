"""Format 2 had a flag that froze quantile scaling, and named `mean_offset` `lift`."""

from rnncast.serialization.migrations.document import Arrays, Document, rewrite_predictors


def migrate_interval_fields(old: Document, arrays: Arrays) -> Document:
    return rewrite_predictors(
        rewrite_predictors(old, "widened", _migrate_widened), "calibrated", _migrate_calibrated
    )


def _migrate_widened(widened: Document) -> Document:
    return {name: widened[name] for name in ("kind", "inner", "factor")}


def _migrate_calibrated(calibrated: Document) -> Document:
    for demand_class in "regular", "intermittent":
        calibrated[demand_class]["mean_offset"] = calibrated[demand_class].pop("lift")
    return calibrated
