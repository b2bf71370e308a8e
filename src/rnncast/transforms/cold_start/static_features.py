"""Static features of a series: its static covariates, its ids and the tokens of its ids."""

import re

import numpy as np
import pandas as pd

from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats
from rnncast.io.ids import to_labels

# A phrase or a number, so "New York/B12" has the parts "New York", "B" and "12".
ID_PART_PATTERN = re.compile(r"[^\W\d_]+(?: [^\W\d_]+)*|\d+")
MAX_ID_PARTS = 4

StaticFeatures = dict[str, list[str]]  # a label per series; "" if it is missing


def extract_static_features(panel: Panel) -> StaticFeatures:
    """Return features with keys such as "id:item", "part 2:item", "static:kind", "number:area"."""
    features = {}
    for name, column in panel.ids.items():
        features[f"id:{name}"] = labels = _to_label_list(column)
        split_labels = [ID_PART_PATTERN.findall(label) for label in labels]
        for index in range(MAX_ID_PARTS):
            features[f"part {index + 1}:{name}"] = [
                parts[index] if len(parts) > max(index, 1) else "" for parts in split_labels
            ]
    for name, column in panel.static.items():
        features[f"static:{name}"] = _to_label_list(column)
        # A number may be a category or a quantity. Cross-validation weights both versions.
        if column.dtype.kind == "f":
            features[f"number:{name}"] = features[f"static:{name}"]
    return features


def _to_label_list(column: pd.Series) -> list[str]:
    return to_labels(column).fillna("").tolist()


def select_informative_features(features: StaticFeatures) -> StaticFeatures:
    """Drop constant features, and those that partition the series like an earlier one."""
    keys_by_partition: dict[tuple[object, ...], str] = {}
    for key, labels in features.items():
        codes, distinct_labels = pd.factorize(np.array(labels, object))
        is_number = key.startswith("number:")
        if len(distinct_labels) > (2 if is_number else 1):
            keys_by_partition.setdefault((is_number, *(labels if is_number else codes)), key)
    return {key: features[key] for key in keys_by_partition.values()}


def compute_static_similarity(
    target_features: StaticFeatures, donor_features: StaticFeatures, target_count: int
) -> dict[str, Floats]:
    """Return a kernel [target, donor] with values in [0, 1], per key of `donor_features`."""
    kernels = {}
    for key, donor_labels in donor_features.items():
        pair = target_features.get(key, [""] * target_count), donor_labels
        if key.startswith("number:"):
            a, b = (pd.to_numeric(labels, errors="coerce").astype(float) for labels in pair)
            knots = np.sort(b[~np.isnan(b)])
            # By rank, so that one outlier does not compress the distances between the others.
            a, b = (np.interp(x, knots, np.linspace(0, 1, len(knots))) for x in (a, b))
            kernels[key] = np.nan_to_num(np.exp(-3 * np.abs(a[:, None] - b)))
        else:
            all_labels = [label or None for labels in pair for label in labels]
            codes = pd.factorize(np.array(all_labels, object))[0]
            a, b = codes[:target_count, None], codes[target_count:]
            kernels[key] = ((a == b) & (a >= 0)).astype(float)
    return kernels
