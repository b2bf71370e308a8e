"""Formats 1 to 3 saved the outlier threshold, which was 25 in format 1 and is now a constant."""

from rnncast.data.notes import Note
from rnncast.data.origins import Origins
from rnncast.data.panel import Panel
from rnncast.serialization.migrations.document import Arrays, Document, rewrite_predictors
from rnncast.transforms.outliers import OUTLIER_THRESHOLD, OutlierMasker, mask_outliers


class ThresholdOutlierMasker(OutlierMasker):
    kind: str = "threshold_outlier_masker"
    threshold: float

    def transform(self, panel: Panel, origins: Origins) -> tuple[Panel, list[Note]]:
        return mask_outliers(panel, origins.get_min_history_lengths(panel), self.threshold)


def migrate_outlier_threshold(old: Document, arrays: Arrays) -> Document:
    return rewrite_predictors(old, "outlier_masker", _select_masker_kind)


def _select_masker_kind(masker: Document) -> Document:
    if masker.get("threshold", OUTLIER_THRESHOLD) != OUTLIER_THRESHOLD:
        return masker | {"kind": "threshold_outlier_masker"}
    return {name: value for name, value in masker.items() if name != "threshold"}
