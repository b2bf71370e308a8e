"""Format 4 renamed the values of covariate fields, and gave format 2's regression its own kind."""

from rnncast.serialization.migrations.document import Arrays, Document, rewrite_predictors

TRANSFORM_NAMES = {"plain": "identity"}
BASIS_NAMES = {
    "line": "linear",
    "hinges": "hinge",
    "curve": "spline",
    "levels": "one_hot",
    "joint": "random_fourier",
}


def migrate_covariate_fields(old: Document, arrays: Arrays) -> Document:
    return rewrite_predictors(old, "covariates", _migrate_predictor)


def _migrate_predictor(old: Document) -> Document:
    new = {name: value for name, value in old.items() if name != "event_columns"}
    new["variants"] = [
        variant
        | {
            name: _migrate_regression(variant[name])
            for name in ("regression", "dispersion_regression")
            if variant.get(name)
        }
        for variant in old["variants"]
    ]
    # Only `migrate_linear_effects` wrote None. Release 0.3.0 may have saved that as format 3.
    if any(variant["regression"]["mean_absolute_residual"] is None for variant in new["variants"]):
        new["kind"] = "linear_effects"
        for variant in new["variants"]:
            del variant["regression"]["mean_absolute_residual"]
    return new


def _migrate_regression(old: Document) -> Document:
    terms = [dict(term) for term in old["terms"]]
    for term in terms:
        term["basis"] = BASIS_NAMES[term.pop("shape", "line")]
    name = old["transform_name"]
    return old | {"terms": terms, "transform_name": TRANSFORM_NAMES.get(name, name)}
