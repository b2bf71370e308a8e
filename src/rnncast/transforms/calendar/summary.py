"""Calendar effects as rows of `Model.effects`."""

import numpy as np

from rnncast.data.column_statistics import fill_nan
from rnncast.data.effect import Effect
from rnncast.data.ragged import Floats, Mask
from rnncast.transforms.calendar.day_table import DayTable
from rnncast.transforms.calendar.estimates import EffectEstimates
from rnncast.transforms.calendar.replacements import LEVEL, Replacements

Z_95 = 1.96
Z_SCORES = np.array([[0], [-Z_95], [Z_95]])  # an estimate, and its lower and upper bound
KIND_NAMES = {
    LEVEL: "at a fixed level",
    2: "like a working day",
    5: "like a Saturday",
    6: "like a Sunday",
}


def summarize_effects(
    table: DayTable, estimates: EffectEstimates, replacements: Replacements, baseline: Floats
) -> tuple[Effect, ...]:
    """Return a row per feature and kind, the most important first. Ended effects are omitted."""
    pairs, scaler = estimates.pairs, table.scaler.take(estimates.pairs.series)
    effects = estimates.effects + Z_SCORES * estimates.standard_errors
    changes = scaler.to_factors(effects) - 1 + scaler.to_shifts(effects) / scaler.scale
    is_shown = pairs.count(~replacements.is_replaced[pairs.cells]) > 0
    is_shown &= estimates.weights[np.cumsum(table.indicators.counts[pairs.features]) - 1] > 0.5
    rows = _summarize_pairs(
        table, pairs.features, "", is_shown, changes, scaler.scale, ~scaler.is_log
    )

    pairs, scaler = replacements.pairs, table.scaler.take(replacements.pairs.cells[1])
    references = scaler.power_transform.inverse_transform(baseline[pairs.cells])
    differences = scaler.power_transform.inverse_transform(table.values[pairs.cells]) - references
    # A day type is compared with the part of the week that it differs from.
    day_types = replacements.day_types[pairs.owners]
    differences[(day_types != LEVEL) & ((day_types < 5) == (table.weekdays[pairs.rows] < 5))] = (
        np.nan
    )
    counts, means = pairs.count(np.isfinite(differences)), fill_nan(pairs.mean(differences))
    errors = np.sqrt(
        fill_nan(pairs.mean((differences - means[pairs.owners]) ** 2)) / counts.clip(1)
    )
    references, scaler = (
        fill_nan(pairs.mean(references + 0 * differences)),
        table.scaler.take(pairs.series),
    )
    in_units = ~scaler.is_log | (references < 0.2 * np.abs(means)) | (references <= 0)
    references = np.where(in_units, scaler.scale, references)
    changes = (means + Z_SCORES * errors) / references
    for day_type, kind in KIND_NAMES.items():
        is_shown = (replacements.day_types == day_type) & (counts > 0)
        rows += _summarize_pairs(
            table, pairs.features, kind, is_shown, changes, references, in_units
        )
    return tuple(effect for _, effect in sorted(rows, key=lambda row: -row[0]))


def _summarize_pairs(
    table: DayTable,
    features: np.ndarray,
    kind: str,
    is_shown: Mask,
    changes: Floats,
    scales: Floats,
    in_units: Mask,
) -> list[tuple[float, Effect]]:
    """Return (importance, effect) per feature. `changes` is [3, pair], relative to `scales`."""
    rows, series_count = [], len(table.panel)
    for feature in np.unique(features[is_shown]):
        mask = is_shown & (features == feature)
        importance = np.abs(np.log(np.maximum(1 + changes[0, mask], 0) + 0.05)).sum()
        coverage = f"in {mask.sum():,} of {series_count:,} series" * bool(mask.sum() < series_count)
        is_amount = 2 * in_units[mask].sum() > mask.sum()
        mask &= in_units == is_amount
        sizes, *bounds = changes[:, mask] * (scales[mask] if is_amount else 100)
        # The median over series is more certain than any one, as far as they agree.
        margins = np.maximum(np.median(np.abs(bounds - sizes), axis=1), Z_95 * np.std(sizes))
        size, (below, above) = np.median(sizes), margins / np.sqrt(len(sizes))
        effect = Effect(
            name=table.indicators.features[feature].label,
            change=f"{kind} {coverage}".strip(),
            size=size,
            low=size - below if is_amount else max(size - below, -100),
            high=size + above,
            unit="units" if is_amount else "%",
        )
        rows.append((importance, effect))
    return rows
