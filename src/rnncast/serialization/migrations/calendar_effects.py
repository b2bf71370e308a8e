"""Format 2 stored the holidays package's raw names, and no intervals for calendar effects."""

import re

from rnncast.serialization.migrations.document import Arrays, Document, rewrite_predictors

# (pattern, replacement). The last normalises the countries' names for a day off in lieu.
HOLIDAY_NAME_REWRITES = [
    (r", estimated\)$", ")"),
    (r" \(estimated\)$", ""),
    (r"\(substituted from .*\)$", "(substituted)"),
    (r"\((in lieu|substitute day)\)$", "(observed)"),
    (r"(?:Day off for|Alternative holiday for|Monday following) (.*)", r"\1 (observed)"),
]
OFFSET_PATTERN = r"^\d+ days? (before|after) "
# Labels that are neither a holiday nor a user's event.
CALENDAR_LABEL_PATTERN = (
    r"holidays|Easter|Black Friday|\d+ \w+|(first|second|third|fourth|last) .*|.* the month"
)


def migrate_holiday_names(old: Document, arrays: Arrays) -> Document:
    event_names = {row[0] for row in old["reading"].get("events", ())}

    def strip_offset(label: str) -> str:
        return re.sub(OFFSET_PATTERN, "", label)

    def rename_labels(by_label: Document) -> Document:
        new: Document = {}
        # Where two labels merge, keep the unsuffixed one: it was estimated from more days.
        for label, value in by_label.items():
            name = label
            rewrites = () if strip_offset(label) in event_names else HOLIDAY_NAME_REWRITES
            for pattern, replacement in rewrites:
                name = re.sub(pattern, replacement, name)
            if name == label or name not in by_label:
                new[name] = value
        return new

    def migrate_dated(dated: Document) -> Document:
        global_effects = rename_labels(dated["shared"])
        names = {strip_offset(label) for label in global_effects} - event_names
        holidays: Document = {
            name: [] for name in sorted(names) if not re.fullmatch(CALENDAR_LABEL_PATTERN, name)
        }
        effects = [_build_effect(*pair) for pair in rename_labels(dated["found"]).items()]
        effects.sort(key=lambda effect: -abs(effect["size"]))
        return dated | {
            "shared": global_effects,
            "holidays": holidays,
            "found": effects,
            "widening": 0,
        }

    return rewrite_predictors(old, "dated", migrate_dated)


def _build_effect(label: str, factor: float) -> Document:
    """Return the effect record of a multiplicative `factor`, in percent.

    Format 2 stored no interval. It is derived from that format's prior: effects vary by a quarter
    between series.
    """
    low, high = sorted(100 * (max(factor, 0) ** power - 1) for power in (0.5, 1.5))
    return {"name": label, "change": "", "size": 100 * (factor - 1), "low": low, "high": high}
