"""In format 1 the safeguards were implicit. Later formats store them as nested wrappers."""

from rnncast.serialization.migrations.document import Arrays, Document


def migrate_wrapper_stack(old: Document, arrays: Arrays) -> Document:
    recipe, horizon = old["recipe"], old["model"]["horizon"]
    stack: Document = {
        "kind": "guarded",
        "inner": _migrate_predictor(old["model"]),
        "stand_in": {"kind": "smooth"},
    }
    if recipe["round"]:
        stack = {"kind": "rounded", "inner": stack}
    stack = {"kind": "calibrated", "inner": stack, "horizon": horizon} | old["calibration"]
    if recipe["method"] == "auto":
        stack = {"kind": "cleaned", "inner": stack, "widths": 25}
    unchanged_fields = {"evidence": old["evidence"], "reading": old["reading"]}
    return {"recipe": recipe, "horizon": horizon, "predictor": stack} | unchanged_fields


def _migrate_predictor(model: Document) -> Document:
    new = {name: value for name, value in model.items() if name != "horizon"}
    if model["kind"] in ("ensemble", "grouped"):
        new["members"] = {
            name: _migrate_predictor(member) for name, member in model["members"].items()
        }
    if spec := new.pop("plan", None):
        for column in (*spec["known"], *spec["past"], *spec["static"]):
            column["deviation"] = column.pop("spread")
        new["spec"] = spec
    return new
