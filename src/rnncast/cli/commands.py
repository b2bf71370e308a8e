"""The subcommands. Each parses its arguments, calls the API and prints the result."""

import sys
from pathlib import Path
from typing import Any

import click
from click import argument, option

import rnncast as api
from rnncast import __version__
from rnncast.cli import options as common
from rnncast.cli.output import print_summary, print_table
from rnncast.runtime.files import check_outputs, check_report_path

data_argument = argument("data", type=click.Path(allow_dash=True))


def _drop_unset_options(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, ())}


def _format_examples(*lines: str) -> str:
    return "\b\nExample:\n" + "\n".join(f"  rnncast {line}" for line in lines)


@click.group(
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=_format_examples("forecast sales.csv --horizon 12 -o forecast.csv --report report.html"),
)
@click.version_option(__version__, message="rnncast %(version)s")
def rnncast() -> None:
    """Forecast many time series at once with recurrent networks.

    DATA is a CSV, Parquet, Excel or .tsf file, a directory of Parquet files, or - for standard
    input.
    """
    from rnncast.runtime import parallel

    # Inside an active run, the API spells options as flags and issues no Python warnings.
    click.get_current_context().with_resource(parallel.limit_resources())


@rnncast.command(epilog=_format_examples("forecast sales.csv --horizon 12 -o forecast.csv"))
@common.compose_decorators(
    data_argument,
    common.horizon_option,
    common.output_option,
    common.report_option,
    common.model_option,
    common.distribution_options,
)
@common.compose_decorators(common.aggregation_options, common.detail_options)
@common.compose_decorators(
    common.fit_options,
    common.covariate_options,
    common.future_option,
    common.read_options,
    common.execution_options,
)
def forecast(
    data: str,
    horizon: int,
    output: str | None,
    report: str | None,
    model: str,
    future: str | None,
    level: tuple[float, ...],
    mean: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Fit a model and forecast every series."""
    from rnncast.api.forecasting import fit_and_predict
    from rnncast.options import DEFAULT_LEVELS

    levels, set_options = level or DEFAULT_LEVELS, _drop_unset_options(options)
    result = fit_and_predict(
        data, horizon, model, future, levels, mean, set_options, output, report
    )
    if output is None:
        print_table(result.frame)
    print_summary(result, options["quiet"], as_json, is_stdout_used=output is None)


@rnncast.command(epilog=_format_examples("fit sales.csv --horizon 12 -o sales.rnncast"))
@common.compose_decorators(data_argument, common.horizon_option)
@option("-o", "--output", type=click.Path(), required=True, metavar="MODEL.rnncast")
@option("--sample", type=int, metavar="FILES", help="Read only this many files of a directory.")
@option(
    "--store-donors",
    is_flag=True,
    help="Store donor series in the file, for a cold-start series that is predicted alone.",
)
@common.compose_decorators(
    common.model_option,
    common.fit_options,
    common.covariate_options,
    common.read_options,
    common.execution_options,
)
def fit(data: str, output: str, as_json: bool, **options: Any) -> None:
    """Fit a model and save it."""
    check_outputs([output], data, options["model"], options["events"])
    model = api.fit(data, **_drop_unset_options(options))
    model.save(output)
    print_summary(model, options["quiet"], as_json)


@rnncast.command(
    epilog=_format_examples(
        "predict sales.rnncast newer.csv", "predict sales.rnncast shards/ -o forecasts/"
    )
)
@argument("model", type=click.Path())
@option("--horizon", type=int, metavar="H", help="Steps to forecast; by default, as fitted.")
@common.compose_decorators(
    data_argument,
    common.output_option,
    common.report_option,
    common.future_option,
    common.distribution_options,
)
@common.compose_decorators(
    common.aggregation_options, common.detail_options, common.seed_option, common.history_options
)
@common.compose_decorators(common.read_options, common.execution_options)
def predict(
    model: str, data: str, output: str | None, report: str | None, as_json: bool, **options: Any
) -> None:
    """Forecast with a saved model.

    From a directory of Parquet files into a directory, it goes shard by shard and can resume.
    """
    if output and Path(data).is_dir() and (Path(output).is_dir() or not Path(output).suffix):
        if report or options["future"]:
            raise api.InputError("Forecasting into a directory takes no --report and no --future.")
        notes = api.load(model).predict_folder(data, output, **_drop_unset_options(options))
        print_summary(notes, options["quiet"], as_json)
        return
    check_outputs([output, report], model)
    result = api.load(model).predict(
        data, output=output, report=report, **_drop_unset_options(options)
    )
    if output is None:
        print_table(result.frame)
    print_summary(result, options["quiet"], as_json, is_stdout_used=output is None)


@rnncast.command(
    epilog=_format_examples("backtest sales.csv --horizon 12 --folds 3 --model auto --model ets")
)
@common.compose_decorators(data_argument, common.horizon_option)
@option(
    "--folds",
    type=int,
    help="Cut-offs (forecast origins): 1, or with --no-refit enough for the last 20%.",
)
@option("--step", type=int, help="Steps between cut-offs; the horizon by default.")
@option("--refit/--no-refit", default=True, help="Fit at every cut-off, or only at the first.")
@option(
    "--align",
    type=click.Choice(["calendar", "series"]),
    help="Cut at dates, or at each series' end.",
)
@option(
    "--model", "models", multiple=True, metavar="M", help=f"{common.MODEL_HELP} Repeat to compare."
)
@option("-o", "--output", type=click.Path(), help="Write the forecasts and actual values here.")
@common.compose_decorators(
    common.report_option,
    common.distribution_options,
    common.aggregation_options,
    common.fit_options,
    common.covariate_options,
)
@common.compose_decorators(common.read_options, common.execution_options)
def backtest(data: str, as_json: bool, **options: Any) -> None:
    """Score models by rolling-origin cross-validation.

    The models forecast from past cut-offs. The scores go to standard output.
    """
    _print_scores(api.backtest(data, **_drop_unset_options(options)), options["quiet"], as_json)


def _print_scores(result: Any, quiet: bool, as_json: bool) -> None:
    # On a terminal, the summary already shows the scores as a formatted table.
    if not as_json and (quiet or not sys.stdout.isatty()):
        print_table(result.leaderboard)
    print_summary(result, quiet, as_json)


@rnncast.command(epilog=_format_examples("score forecast.csv sales.csv --report score.html"))
@argument("forecast", type=click.Path(allow_dash=True))
@argument("actuals", type=click.Path(allow_dash=True))
@option("-o", "--output", type=click.Path(), help="Write the forecasts and actual values here.")
@common.compose_decorators(
    common.report_option, common.temporal_aggregation_options, common.read_options
)
@option("--quiet", is_flag=True, help="No notes and no summary.")
@common.json_option
def score(forecast: str, actuals: str, quiet: bool, as_json: bool, **options: Any) -> None:
    """Score stored forecasts against actual values. The scores go to standard output.

    Further columns of numbers, such as adjusted forecasts, are scored too. Sums that 0.2.0 stored
    need the --per and --cumulative that they were made with.
    """
    _print_scores(api.score(forecast, actuals, **_drop_unset_options(options)), quiet, as_json)


@rnncast.command(
    epilog=_format_examples("tune sales.csv --horizon 12 --model stacked-lstm-cocob -o best.toml")
)
@common.compose_decorators(data_argument, common.horizon_option)
@option("--model", required=True, metavar="M", help="A network's name, or a recipe file.")
@option("--trials", type=int, help="Configurations to try; 50 by default.")
@option("--tuner", type=click.Choice(["tpe", "smac"]), help="tpe by default.")
@option("-o", "--output", type=click.Path(), required=True, metavar="RECIPE.toml")
@common.compose_decorators(
    common.report_option,
    common.fit_options,
    common.covariate_options,
    common.read_options,
    common.execution_options,
)
def tune(data: str, output: str, report: str | None, as_json: bool, **options: Any) -> None:
    """Search a network's hyperparameters and write the best recipe. Run it again to resume."""
    check_outputs([output, report], data, options["model"], options["events"])
    check_report_path(report)
    if not output.endswith(".toml"):
        raise api.InputError(f"A recipe file must end in .toml, which {output} does not.")
    tuning = api.tune(data, **_drop_unset_options(options))
    tuning.save(output)
    if report:
        tuning.report(report)
    print_summary(tuning, options["quiet"], as_json)


@rnncast.command(
    epilog=_format_examples("study studies/global-rnn.toml --data datasets -o results")
)
@argument("study", type=click.Path())
@option("-o", "--output", type=click.Path(), required=True, metavar="DIR")
@option("--data", type=click.Path(), metavar="DIR", help="The base of the study's data paths.")
@common.compose_decorators(common.time_limit_option, common.execution_options)
def study(study: str, as_json: bool, **options: Any) -> None:
    """Run many models on many data sets, into tables and a report. Run it again to resume."""
    print_summary(api.run_study(study, **_drop_unset_options(options)), options["quiet"], as_json)


@rnncast.command(epilog=_format_examples("inspect sales.xlsx"))
@common.compose_decorators(
    data_argument, common.read_options, common.covariate_options, common.json_option
)
def inspect(data: str, as_json: bool, **options: Any) -> None:
    """Show a table's inferred columns, frequency, seasonality and gaps."""
    inspection = api.inspect(data, **_drop_unset_options(options))
    if as_json:
        print_summary(inspection, False, as_json)
    else:
        click.echo(repr(inspection))


@rnncast.command(epilog=_format_examples("completion bash >> ~/.bashrc"))
@argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print a script that gives your shell tab completion."""
    from click.shell_completion import shell_complete

    shell_complete(rnncast, {}, "rnncast", "_RNNCAST_COMPLETE", f"{shell}_source")
