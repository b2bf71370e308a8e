"""The options that commands share. Each maps to the Python keyword of the same name."""

from collections.abc import Callable
from typing import Any

from click import Choice, Path, option

Decorator = Callable[[Any], Any]


def compose_decorators(*decorators: Decorator) -> Decorator:
    def apply_decorators(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply_decorators


def _make_column_option(name: str, help_text: str) -> Decorator:
    return option(name, multiple=True, metavar="COL", help=help_text)


horizon_option = option(
    "--horizon", type=int, required=True, metavar="H", help="Forecast horizon, in steps."
)
future_option = option(
    "--future", type=Path(), help="A table with the future values of the --known covariates."
)
report_option = option("--report", type=Path(), metavar="FILE.html", help="Also write a report.")
output_option = option(
    "-o", "--output", type=Path(), help="A .csv, .parquet or .xlsx file; else CSV on stdout."
)
MODEL_HELP = (
    "auto (the default), a name such as stacked-lstm-cocob, cflstm or ets, or a recipe file."
)
model_option = option("--model", default="auto", metavar="M", help=MODEL_HELP)

distribution_options = compose_decorators(
    option(
        "--level",
        type=float,
        multiple=True,
        help="A prediction interval's coverage, in percent; 80 and 95 by default.",
    ),
    option(
        "--quantile",
        type=float,
        multiple=True,
        metavar="Q",
        help="Add a quantile (a service level), in percent.",
    ),
    option(
        "--point",
        type=Choice(["mean", "median"]),
        help="The point forecast's statistic. By default the mean for auto and pretrained.",
    ),
    option("--mean", is_flag=True, help="Add the expected value as a separate column."),
    option("--floor", type=float, metavar="X", help="Lower bound on the values."),
    option("--cap", type=float, metavar="X", help="Upper bound on the values."),
)
temporal_aggregation_options = compose_decorators(
    option(
        "--per",
        metavar="F|N",
        help="Temporal aggregation: sums over periods such as W, MS or QS, or over N steps.",
    ),
    option(
        "--cumulative",
        is_flag=True,
        default=None,
        help="Running sums from the first step, such as lead-time demand.",
    ),
    option(
        "--combine",
        type=Choice(["sum", "mean", "max", "min", "last"]),
        help="How --per and --cumulative aggregate the steps; sum by default.",
    ),
)
aggregation_options = compose_decorators(
    option(
        "--total",
        multiple=True,
        metavar="COLS",
        help="Hierarchical forecasts: add reconciled totals by these columns (store, or "
        "state,purpose), or all. Repeat for more.",
    ),
    temporal_aggregation_options,
)
detail_options = compose_decorators(
    option("--paths", type=int, metavar="N", help="Add this many joint sample paths."),
    option(
        "--explain",
        is_flag=True,
        default=None,
        help="Add a decomposition: components that sum to the forecast.",
    ),
)
seed_option = option("--seed", type=int, help="Random seed; the same seed gives the same result.")
time_limit_option = option(
    "--time-limit", type=float, metavar="SECONDS", help="Shorten training to fit this."
)
fit_options = compose_decorators(
    option(
        "--preset", type=Choice(["fast", "default", "best"]), help="The training budget of auto."
    ),
    time_limit_option,
    option("--members", type=int, help="Ensemble size: how many networks to combine."),
    seed_option,
    option("--group", metavar="COL", help="Fit one model for each value of this column."),
    option("--round", is_flag=True, default=None, help="Round forecasts to whole numbers."),
)
history_options = compose_decorators(
    option(
        "--events", type=Path(), help="A table of custom calendar events: name, date, perhaps end."
    ),
    option(
        "--ignore",
        multiple=True,
        metavar="START..END|COL=VALUE",
        help="Mask a period, or rows such as stock-outs, so that they are not learnt from.",
    ),
)
covariate_options = compose_decorators(
    _make_column_option(
        "--known", "A covariate (exogenous variable) whose future is known. Repeat for more."
    ),
    _make_column_option("--past", "A past covariate, observed only up to the present."),
    _make_column_option("--static", "A static covariate: an attribute of each series."),
    option(
        "--like",
        metavar="COL",
        help="Cold start: names the series that each one resembles or replaces.",
    ),
    option("--holidays", metavar="COUNTRY", help="Add public holidays, such as DE or US-CA."),
    history_options,
)
read_options = compose_decorators(
    _make_column_option("--id", "A series identifier. Inferred, like all below, if left out."),
    _make_column_option("--time", "The time column; twice for a date and an hour."),
    _make_column_option("--target", "What to forecast. Repeat for several."),
    option(
        "--season",
        type=float,
        multiple=True,
        help="A seasonal period in steps, the main one first.",
    ),
    option("--freq", metavar="F", help="The frequency, as pandas names it."),
    option("--gaps", type=Choice(["zero", "missing"]), help="What an absent row means."),
    option(
        "--duplicates",
        type=Choice(["sum", "mean", "max", "min", "last", "count"]),
        help="Merge or count rows of one series and time.",
    ),
    option("--dates", type=Choice(["day-first", "month-first"]), help="How to read 01/02/2024."),
    option("--decimal", type=Choice(["point", "comma"]), help="How to read 1.234."),
    option("--time-format", multiple=True, metavar="F", help="The times' strftime format."),
    option("--timezone", metavar="ZONE", help="The local zone, such as Europe/Berlin."),
    option("--missing", multiple=True, metavar="TEXT", help="Text that marks a missing value."),
    option(
        "--layout",
        type=Choice(["long", "columns", "rows", "single"]),
        help="A row per value; a series in each column, or each row; or all rows one series.",
    ),
    option("--sheet", help="The sheet of a workbook."),
    option("--header", type=int, metavar="ROW", help="The row with the column names; 0 for none."),
    option("--encoding", help="The encoding of a text file."),
)
json_option = option("--json", "as_json", is_flag=True, help="Give the summary as JSON.")
execution_options = compose_decorators(
    option("--jobs", type=int, help="Parallel tasks; one per core by default."),
    option("--cluster", metavar="ADDRESS", help="Run the tasks on this Ray cluster."),
    option("--quiet", is_flag=True, help="No progress and no notes."),
    json_option,
)
