"""Public holidays of a country, under canonical names that are stable across years."""

import re
import warnings
from collections import Counter, defaultdict
from datetime import date
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from rnncast.data.errors import InputError
from rnncast.data.messages import Option
from rnncast.data.panel import Event
from rnncast.data.ragged import Ints

# Fraction of subdivisions that must observe a regional holiday for it to count nationally. At 0.5,
# Germany would get a holiday that a quarter of its population observes.
MIN_SUBDIVISION_FRACTION = 0.6
MAX_OBSERVED_OFFSET_DAYS = 14  # between a holiday and its observed day
SUBSTITUTED_DAY_NAME = "Day off (substituted)"  # in exchange for a weekend day that is worked
WEEKDAY_NAMES = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"


class HolidayCalendar(NamedTuple):
    events: tuple[Event, ...]
    regional_names: tuple[str, ...]  # observed by most subdivisions, but not nationally
    subdivisions: tuple[str, ...]
    supported_years: range  # the years for which the library has dates


@lru_cache(16)
def load_public_holidays(code: str, years: range, include_observed: bool) -> HolidayCalendar:
    """Return the holidays in `years` for `code`, which is COUNTRY or COUNTRY-SUBDIVISION.

    `include_observed` adds days off in lieu, and the weekend days that are worked in exchange.
    """
    holidays, regional_holidays = _load_country_holidays(code, years, include_observed)
    days: dict[tuple[str, bool], list[date]] = defaultdict(list)
    patterns = _compile_label_patterns(holidays)
    for day, name in sorted(_collect_dates_and_names(holidays) | regional_holidays):
        days[_canonicalize_name(name, patterns)].append(day)

    column, holiday_days, observed_days = f"holiday:{code}", dict[str, Ints](), dict[str, Ints]()
    for (name, is_observed), dates in sorted(days.items()):
        epoch_days = _to_epoch_days(dates)
        if is_observed:
            # Some countries move the holiday itself, and the library calls that "observed" too.
            distances = np.abs(epoch_days[:, None] - holiday_days.get(name, epoch_days[:0]))
            is_near = (distances <= MAX_OBSERVED_OFFSET_DAYS).any(axis=1)
            observed_days[name], epoch_days = epoch_days[is_near], epoch_days[~is_near]
        holiday_days[name] = np.union1d(holiday_days.get(name, epoch_days), epoch_days)

    events = [Event(name, dates, column, "holiday") for name, dates in holiday_days.items()]
    for name, epoch_days in observed_days.items():
        events.append(Event(f"{name} (observed)", epoch_days, column, "day off"))
    for weekday, name in enumerate(WEEKDAY_NAMES if include_observed else ()):
        workdays = [day for day in holidays.weekend_workdays if day.weekday() == weekday]
        workdays = [day for day in workdays if day.year in years]
        events.append(Event(f"worked {name}", _to_epoch_days(workdays), column, "worked"))
    return HolidayCalendar(
        tuple(event for event in events if len(event.days)),
        tuple(sorted({_canonicalize_name(name, patterns)[0] for _, name in regional_holidays})),
        tuple(holidays.subdivisions),
        range(holidays.start_year, holidays.end_year + 1),
    )


def _load_country_holidays(
    code: str, years: range, include_observed: bool
) -> tuple[Any, set[tuple[date, str]]]:
    """Return the library's calendar for `code`, and the (date, name) of regional holidays.

    The latter are those of `MIN_SUBDIVISION_FRACTION` of the subdivisions, if `code` names none.
    """
    from holidays import country_holidays

    country, _, region = re.sub(r"[_ ]", "-", code.strip()).partition("-")
    country = country.upper() if len(country) < 4 else country

    def load_subdivision(subdivision: str | None) -> Any:
        # Saved models store holiday names, which must not depend on the locale.
        language = "en_US" if "en_US" in national.supported_languages else national.default_language
        return country_holidays(
            country, subdivision, years, observed=include_observed, language=language
        )

    try:
        # Silence warnings about partly supported years. `api_wrapper` restores the filters;
        # `catch_warnings` here would suppress the warnings of other threads.
        warnings.filterwarnings("ignore", module=rf"holidays\.|{re.escape(__name__)}")
        national = country_holidays(country)
        regions = [*national.subdivisions, *national.subdivisions_aliases]
        region_codes = {re.sub(r"[_ ]", "-", entry).casefold(): entry for entry in regions}
        holidays = load_subdivision(region_codes.get(region.casefold(), region or None))
        subdivisions = (
            [] if region else [load_subdivision(entry) for entry in national.subdivisions]
        )
    except (NotImplementedError, TypeError, AttributeError) as error:
        raise InputError(
            f"There are no holidays for '{code}' (",
            Option("holidays"),
            "). Use an ISO country code, with a subdivision if you like: US, DE-BY, AU-VIC.",
        ) from error
    counts = Counter(
        entry
        for calendar in subdivisions
        for entry in _collect_dates_and_names(calendar)
        if entry[0] not in holidays
    )
    return holidays, {
        entry
        for entry, count in counts.items()
        if count >= MIN_SUBDIVISION_FRACTION * len(subdivisions)
    }


def _collect_dates_and_names(holidays: Any) -> set[tuple[date, str]]:
    return {(day, name) for day in holidays for name in holidays.get_list(day)}


def _compile_label_patterns(holidays: Any) -> dict[str, re.Pattern[str]]:
    """Return patterns for the country's name templates, such as "%s (estimated)"."""
    # The first match wins, so the combined label comes first.
    labels = "observed_estimated", "observed", "estimated", "substituted"
    templates = {label: holidays.tr(getattr(holidays, f"{label}_label", "%s")) for label in labels}
    return {
        label: re.compile("(.+)".join(map(re.escape, template.split("%s"))))
        for label, template in templates.items()
        if template != "%s"
    }


def _canonicalize_name(name: str, patterns: dict[str, re.Pattern[str]]) -> tuple[str, bool]:
    """Return `name` without its labels, and whether it denotes an observed day (in lieu)."""
    for label, pattern in patterns.items():
        if match := pattern.fullmatch(name):
            if label == "substituted":
                return SUBSTITUTED_DAY_NAME, False
            holiday, is_observed = _canonicalize_name(match[1], patterns)
            return holiday, is_observed or label != "estimated"
    return name, False


def _to_epoch_days(dates: list[date]) -> Ints:
    return np.unique(np.array(dates, "M8[D]").astype(np.int64))
