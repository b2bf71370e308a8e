"""Suggestions for unknown options, shared by the CLI and the Python functions."""

from collections.abc import Collection

# Standard terms and other libraries' keywords, by the option that they correspond to.
OPTION_SUGGESTIONS = {
    "known": (
        *("exog", "exogenous", "covariate", "covariates", "regressor", "regressors", "xreg"),
        *("feature", "features", "driver", "drivers", "x"),
        *("future_covariates", "known_covariates", "futr_exog", "futr_exog_list"),
    ),
    "past": ("past_covariates", "hist_exog", "hist_exog_list"),
    "static": ("static_covariates", "static_features", "stat_exog", "stat_exog_list"),
    "future": ("x_df", "futr_df", "known"),  # `rnncast predict` has --future but no --known
    "horizon": ("h", "fh", "steps", "prediction_length", "lead_time"),
    "level": ("interval", "intervals", "prediction_interval", "coverage", "confidence"),
    "quantile": ("service_level",),  # the closest spelling, `level`, is two-sided
    "total": ("hierarchy", "reconcile", "reconciliation"),
    "season": ("seasonality", "seasonal_period", "season_length", "sp"),
    "id": ("id_col", "id_column"),
    "time": ("time_col", "time_column", "date_col", "timestamp"),
    "seed": ("random_state", "random_seed"),
    "time_limit": ("timeout",),
}
MIN_SIMILARITY = 0.7  # difflib's ratio; at its default of 0.6, unrelated short names match


def suggest_option(name: str, accepted_names: Collection[str]) -> str | None:
    """Return the keyword in `accepted_names` that the unknown option `name` most likely means.

    `name` is a keyword or a command-line flag. It is matched by spelling against `accepted_names`
    and all synonyms. Returns None if nothing is close, or if the match is not accepted here.
    """
    from difflib import get_close_matches

    targets = {synonym: key for key, synonyms in OPTION_SUGGESTIONS.items() for synonym in synonyms}
    targets |= {key: key for key in accepted_names}
    keyword = name.lstrip("-").replace("-", "_").lower()
    matches = get_close_matches(keyword, targets, n=1, cutoff=MIN_SIMILARITY)
    if not matches and len(keyword) > 2:  # a common prefix, as in `out` and `frequency`
        matches = [key for key in accepted_names if key.startswith(keyword[:4])]
    suggestion = matches[0] if matches else None
    while suggestion and suggestion not in accepted_names:
        suggestion = targets.get(suggestion)
    return suggestion
