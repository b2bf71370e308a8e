"""One-line notes on what was inferred, repaired or ignored, and text formatting for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest


@dataclass(frozen=True)
class Note:
    text: str  # a `Message` if it names options
    series: tuple[str, ...] = ()  # labels of the affected series; empty for the whole table
    warn: bool = False  # something was omitted, substituted or ignored
    details: tuple[str, ...] = ()  # empty, or a date and a value per entry of `series`

    def __str__(self) -> str:
        return self.format_line()

    def format_line(self, max_series: int = 5) -> str:
        """Return the note as one line that lists up to `max_series` series."""
        pairs = zip_longest(self.series, self.details)
        labels = [f"{label} ({detail})" if detail else label for label, detail in pairs]
        line = (
            f"{self.text.rstrip('.')}: {format_list(labels, max_series)}." if labels else self.text
        )
        return " ".join(line.splitlines())


def format_number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def format_list(items: Sequence[object], max_items: int = 5) -> str:
    """Return the first `max_items` of `items`, comma-separated, and a count of the rest."""
    shown = ", ".join(map(str, items[:max_items]))
    return f"{shown} and {len(items) - max_items:,} more" if len(items) > max_items else shown


def format_quoted_list(names: Sequence[object], max_items: int = 12) -> str:
    return format_list([f"'{name}'" for name in names], max_items)


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def merge_notes(notes: Sequence[Note]) -> list[Note]:
    """Return one note per distinct (`text`, `warn`), with the union of their series."""
    details_by_key: dict[tuple[str, bool], dict[str, str]] = {}
    for note in notes:
        pairs = zip_longest(note.series, note.details, fillvalue="")
        details_by_key.setdefault((note.text, note.warn), {}).update(pairs)
    return [
        Note(text, tuple(details), warn, tuple(details.values()) if any(details.values()) else ())
        for (text, warn), details in details_by_key.items()
    ]
