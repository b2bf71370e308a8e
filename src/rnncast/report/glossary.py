"""Definitions of the metrics and terms on a page, for readers without the manual."""

import re

# A page lists only the terms that occur in it.
TERM_DEFINITIONS = {
    "sMAPE": "The error as a percentage of the mean of forecast and actual value, from 0 to 200. "
    "It says little where many values are zero. Lower is better.",
    "MASE": "The mean error, divided by the history's usual change over one season. "
    "Below 1, the forecast was closer than repeating the last season used to be.",
    "RMSSE": "The error against the history's usual change over one season, both from squares, "
    "so that forecasting only zeros cannot win. Verdicts go by it where 5% or more of the values "
    "are zero. Lower is better.",
    "MAE": "The mean size of the errors, in the data's unit.",
    "RMSE": "The root of the mean squared error, in the data's unit. Large misses count for more.",
    "WAPE": "The sum of a series' errors, as a percentage of the sum of its actual values.",
    "Bias": "The mean of forecast less actual value. Above zero, forecasts were too high.",
    "Quantile loss": "The error of the intervals' ends, scaled as MASE. "
    "It is lowest for intervals that are narrow and still hold the values.",
    "Mean rank": "Models are ranked on each series, with 1 for the best, and the ranks averaged.",
    "Interval": "An 80% interval should hold eight values in ten. "
    "A column such as In 80% gives the percentage that it did hold.",
    "Under": "A column such as Under 95% gives the percentage of values at or below that quantile: "
    "how often such a stock would have been enough.",
    "Significant": "A difference that chance alone would give less than one time in twenty "
    "(p below 0.05).",
    "Seasonal naive": "The benchmark to beat, snaive for short. It repeats the last season, "
    "or the last value where there is no season.",
    "Held-out": "Kept from the model while it learnt, and then used to test it.",
    "Donor": "A series with a long history, which supplies the pattern for a short or new one.",
    "Cut-off": "The last time whose value a forecast could see.",
    "Covariate": "A column that helps to explain the values, such as a price or a promotion.",
}
TERM_PATTERNS = {
    "Seasonal naive": "seasonal naive|snaive",
    "Held-out": "held[- ]out",
    "Under": r"under [\d.]+%",
}


def find_glossary_terms(page_text: str) -> dict[str, str]:
    page_text = page_text.casefold()
    return {
        term: definition
        for term, definition in TERM_DEFINITIONS.items()
        if re.search(TERM_PATTERNS.get(term, re.escape(term.casefold())), page_text)
    }
