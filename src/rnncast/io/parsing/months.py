"""Recognition of month names in English and the languages of `LANGUAGE_CODES`."""

import re
from functools import cache

WORD_PATTERN = re.compile(r"[^\W\d_年月日]{3,}")
# Not from `calendar`, whose names follow the host's locale.
ENGLISH_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
MONTH_MARKER = "§"  # prefix of a month number that replaced a name
LANGUAGE_CODES = "de fr es it pt nl sv da nb fi pl cs sk hu ro tr el ru uk id ca hr sl bg et lt lv"


def match_month_names(words: set[str], try_other_languages: bool = True) -> dict[str, int]:
    """Map the month names among lower-case `words` to 1-12, in the best-matching language."""
    english = _match_prefixes(
        words, {name: number for number, name in enumerate(ENGLISH_MONTH_NAMES.split(), 1)}
    )
    if len(english) == len(words) or not try_other_languages:
        return english
    candidates = [
        english,
        *(
            _match_prefixes(words, _load_month_names(language))
            for language in LANGUAGE_CODES.split()
        ),
    ]
    best, *tied = (
        candidate for candidate in candidates if len(candidate) == max(map(len, candidates))
    )
    # Listopad is November in Polish, and October in Croatian.
    return best if best is english or all(candidate == best for candidate in tied) else english


def _match_prefixes(words: set[str], names: dict[str, int]) -> dict[str, int]:
    """Map the `words` that are a prefix of exactly one month in `names` to its number."""
    months_by_word = {
        word: {names[name] for name in names if name.startswith(word)} for word in words
    }
    return {word: months.pop() for word, months in months_by_word.items() if len(months) == 1}


@cache
def _load_month_names(language: str) -> dict[str, int]:
    from babel.dates import get_month_names

    variants = (
        get_month_names(width, context, language)
        for width in ("wide", "abbreviated")
        for context in ("format", "stand-alone")
    )
    names = {name.lower(): number for variant in variants for number, name in variant.items()}
    return names | ({"mrz": 3} if language == "de" else {})  # as Excel writes it


def replace_month_names(cells: list[str], padding: str = "") -> list[str]:
    """Return lower-case `cells` with month names replaced by `MONTH_MARKER` and the number."""
    sample_text = " ".join(
        cell for cell in cells[:: len(cells) // 5000 + 1] if re.search(r"\d", cell)
    )
    words = set(WORD_PATTERN.findall(sample_text))
    # Loading locale data is slow, so it is skipped for cells such as "item 12".
    may_have_months = len(words) < 60 and (
        len(words) > 2 or re.search(r"\b(19|20)\d\d\b", sample_text)
    )
    months = match_month_names(words, bool(may_have_months)).items()
    replacements = {word: f"{padding}{MONTH_MARKER}{number:02}{padding}" for word, number in months}
    return [
        WORD_PATTERN.sub(lambda word: replacements.get(word[0], word[0]), cell) for cell in cells
    ]
