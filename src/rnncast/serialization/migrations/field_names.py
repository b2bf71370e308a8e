"""Format 4 renamed fields and predictor kinds."""

from typing import Any

from rnncast.serialization.migrations.document import Arrays, Document

KINDS = {
    "borrowing": "cold_start",
    "drivers": "covariates",
    "cleaned": "outlier_masker",
    "guarded": "constraints",
    "widened": "quantile_scaler",
    "shipped": "bundled",
}
# Format 3's path of a field, to its new name. `*` is every element of a list or value of a dict.
# Nested fields precede their parents.
FORECASTER_FIELDS = {
    "reading.resolved": "is_resolved",
    "reading.keeps_new": "keeps_new_series",
    "reading.labels": "label_columns",
    "reading.periods": "period_counts",
    "reading.seen": "covariate_domains",
    "evidence": "holdout_metrics",
    "reading": "read_config",
}
# By format 3's kind.
PREDICTOR_FIELDS = {
    "smooth": {
        "spec.known.*.relative": "is_log_ratio",
        "spec.known.*.deviation": "std",
        "spec.past.*.relative": "is_log_ratio",
        "spec.past.*.deviation": "std",
        "spec.static.*.relative": "is_log_ratio",
        "spec.static.*.deviation": "std",
    },
    "pretrained": {
        "design": "network_spec",
        "table": "panel_features",
        "both_readings": "averages_input_transforms",
        "curve": "loss_curve",
    },
    "networks": {
        "spec.known.*.relative": "is_log_ratio",
        "spec.known.*.deviation": "std",
        "spec.past.*.relative": "is_log_ratio",
        "spec.past.*.deviation": "std",
        "spec.static.*.relative": "is_log_ratio",
        "spec.static.*.deviation": "std",
        "sizes": "dimensions",
        "curve": "loss_curve",
    },
    "autoregression": {"pooled": "pooled_coefficients"},
    "cleaned": {"widths": "threshold"},
    "guarded": {"stand_in": "fallback"},
    "drivers": {
        "variants.*.regression.terms.*.sources.*.driver": "covariate_index",
        "variants.*.regression.terms.*.sources.*.delay": "lag",
        "variants.*.spread.terms.*.sources.*.driver": "covariate_index",
        "variants.*.spread.terms.*.sources.*.delay": "lag",
        "variants.*.regression.baselines.*.keep": "decay",
        "variants.*.regression.baselines.*.every": "period",
        "variants.*.regression.baselines.*.doubt": "prior_count",
        "variants.*.regression.terms.*.bends": "knots",
        "variants.*.regression.terms.*.clock": "input_cycles",
        "variants.*.regression.terms.*.mixes": "random_projections",
        "variants.*.regression.terms.*.width": "feature_count",
        "variants.*.regression.terms.*.own": "is_local",
        "variants.*.spread.baselines.*.keep": "decay",
        "variants.*.spread.baselines.*.every": "period",
        "variants.*.spread.baselines.*.doubt": "prior_count",
        "variants.*.spread.terms.*.bends": "knots",
        "variants.*.spread.terms.*.clock": "input_cycles",
        "variants.*.spread.terms.*.mixes": "random_projections",
        "variants.*.spread.terms.*.width": "feature_count",
        "variants.*.spread.terms.*.own": "is_local",
        "encoding.drivers.*.among": "peer_group",
        "encoding.drivers.*.scores": "category_scores",
        "encoding.drivers.*.relation": "normalization",
        "encoding.drivers.*.deviation": "std",
        "encoding.drivers.*.persistence": "autocorrelation",
        "encoding.drivers.*.surprise": "innovation_std",
        "variants.*.regression.scale": "transform_name",
        "variants.*.regression.baselines": "filters",
        "variants.*.regression.noise": "mean_absolute_residual",
        "variants.*.regression.limits": "effect_bounds",
        "variants.*.regression.centres": "feature_means",
        "variants.*.regression.shared": "global_coefficients",
        "variants.*.regression.grouped": "group_effects",
        "variants.*.regression.own": "local_effects",
        "variants.*.regression.own_prior": "local_prior_variances",
        "variants.*.regression.own_covariance": "local_covariance",
        "variants.*.spread.scale": "transform_name",
        "variants.*.spread.baselines": "filters",
        "variants.*.spread.noise": "mean_absolute_residual",
        "variants.*.spread.limits": "effect_bounds",
        "variants.*.spread.centres": "feature_means",
        "variants.*.spread.shared": "global_coefficients",
        "variants.*.spread.grouped": "group_effects",
        "variants.*.spread.own": "local_effects",
        "variants.*.spread.own_prior": "local_prior_variances",
        "variants.*.spread.own_covariance": "local_covariance",
        "encoding.roster.sizes": "scales",
        "encoding.roster.bounds": "scale_bounds",
        "variants.*.spread": "dispersion_regression",
        "encoding.drivers": "covariates",
        "encoding.roster": "series_statistics",
        "encoding.usual": "baselines",
        "closings": "zero_rules",
        "events": "event_columns",
        "trust": "shrinkage_factor",
        "expected_trust": "prior_shrinkage_factor",
        "found": "fitted_effects",
        "rises": "importance_by_column",
    },
    "borrowing": {
        "forerunners.*.elders.traits": "static_features",
        "forerunners.*.elders.drivers": "covariates",
        "forerunners.*.elders.cycle": "cycle_length",
        "forerunners.*.elders": "donor_pool",
        "forerunners.*.places": "indices_by_link",
        "elders.traits": "static_features",
        "elders.drivers": "covariates",
        "elders.cycle": "cycle_length",
        "elders": "donor_pool",
        "forerunners": "references",
        "rounds": "rounds_point",
    },
}


def rename_fields(old: Document, arrays: Arrays) -> Document:
    """Return the forecaster's document `old` with the field names and kinds of format 4."""
    return _rename_paths(_rename_predictors(old), FORECASTER_FIELDS)


def _rename_predictors(node: Any) -> Any:
    if isinstance(node, list):
        return [_rename_predictors(element) for element in node]
    if not isinstance(node, dict):
        return node
    node = {name: _rename_predictors(value) for name, value in node.items()}
    if not isinstance(kind := node.get("kind"), str):
        return node
    return _rename_paths(node, PREDICTOR_FIELDS.get(kind, {})) | {"kind": KINDS.get(kind, kind)}


def _rename_paths(document: Document, new_names: dict[str, str]) -> Document:
    for path, new_name in new_names.items():
        document = _rename_path(document, path.split("."), new_name)
    return document


def _rename_path(node: Any, path: list[str], new_name: str) -> Any:
    key, *subpath = path
    if isinstance(node, list) and key == "*":
        return [_rename_path(element, subpath, new_name) for element in node]
    if not isinstance(node, dict):
        return node
    if not subpath:
        return {new_name if name == key else name: value for name, value in node.items()}
    return {
        name: _rename_path(value, subpath, new_name) if key in ("*", name) else value
        for name, value in node.items()
    }
