"""Format 2's linear effect of known covariates becomes a regression with fixed priors."""

from functools import partial
from typing import Any

import numpy as np

from rnncast.serialization.migrations.document import Arrays, Document, rewrite_predictors

LOCAL_PRECISION, DECAY, MAX_ABSOLUTE_EFFECT = 30.0, 0.9, 10.0


def migrate_linear_effects(old: Document, arrays: Arrays) -> Document:
    new = rewrite_predictors(old, "driven", partial(_migrate_driven, arrays))
    new = rewrite_predictors(new, "dated", partial(_migrate_dated, arrays))
    return rewrite_predictors(new, "networks", _drop_bends_field)


def _migrate_dated(arrays: Arrays, dated: Document) -> Document:
    """Convert a `dated` predictor's `spec` to a covariate adjustment.

    Its covariates applied inside it, where the networks also read them, so the nesting order is
    preserved.
    """
    spec = dated.pop("spec")
    adjustment = spec and _migrate_driven(arrays, {"spec": spec, "inner": {"kind": "snaive"}})
    return dated | {"searched_without": adjustment}


def _drop_bends_field(networks: Document) -> Document:
    """Remove `bends` from the columns of `networks`: only the linear effect ever set it."""
    spec = networks["spec"]
    columns = {
        role: [{key: column[key] for key in column if key != "bends"} for column in spec[role]]
        for role in ("known", "past", "static")
    }
    return networks | {"spec": spec | columns}


def _migrate_driven(arrays: Arrays, driven: Document) -> Document:
    """Return the format 3 `drivers` predictor equivalent to `driven`, adding to `arrays`."""

    def store_array(array: Any) -> str:
        arrays[key := f"linear effect {len(arrays)}"] = np.array(array, np.float32)
        return key

    covariates: list[Document] = []
    spec, terms, global_coefficients = driven["spec"], [], []
    coefficients = iter(spec["effect"])
    for column in spec["known"]:
        term = {"sources": [{"driver": len(covariates)}], "own": True}
        if (categories := column["categories"]) is None:
            relation = "log-ratio" if column["relative"] else "difference"
            moments = {name: column[name] for name in ("centre", "deviation")}
            knots = [-MAX_ABSOLUTE_EFFECT / 2, 0, MAX_ABSOLUTE_EFFECT / 2]
            covariates.append(
                {"name": column["name"], "relation": relation, "knots": knots} | moments
            )
            basis = {"shape": "hinges", "bends": column["bends"], "width": len(column["bends"])}
            global_coefficients += [next(coefficients) for _ in range(1 + basis["width"])]
        elif categories:
            # The indicator of the most frequent category is 1 minus the sum of the other
            # indicators.
            covariates.append({"name": column["name"], "categories": categories})
            basis = {"shape": "levels", "width": len(categories) - 1}
            mode_coefficient, *others = (next(coefficients) for _ in categories)
            global_coefficients += [-mode_coefficient, *others]
        else:
            continue
        terms += [term, term | basis] if basis["width"] else [term]

    width, lag = len(global_coefficients), spec["effect_lag"]
    regression = {
        "scale": "log",
        "baselines": [{"keep": DECAY, "every": lag}],
        "terms": terms,
        "noise": None,
        "limits": (-MAX_ABSOLUTE_EFFECT, MAX_ABSOLUTE_EFFECT),
        "centres": store_array(np.zeros(width)),
        "shared": store_array(global_coefficients),
        "covariance": store_array(np.zeros((width, width))),
        "own": store_array(np.zeros((0, width))),
        "own_prior": store_array(np.full(width, 1 / LOCAL_PRECISION)),
        "own_covariance": store_array(np.zeros((width, width))),
    }
    series_statistics = {name: store_array([]) for name in ("hashes", "counts", "sizes", "bounds")}
    encoding = {
        "drivers": covariates,
        "roster": series_statistics,
        "usual": store_array(np.zeros((0, len(covariates)))),
    }
    variants = [{"weight": 1, "regression": regression}]
    return {"kind": "drivers", "inner": driven["inner"], "encoding": encoding, "variants": variants}
