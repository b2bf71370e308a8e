"""Laws that every forecast obeys. Each takes an `Experiment` and raises `AssertionError`."""

import base64
import io
import json
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import rnncast
from invariants.experiment import (
    NO_AGGREGATION,
    Experiment,
    assert_close,
    assert_same_forecasts,
    index_forecasts,
)
from invariants.generator import NONSTATIONARY_PARTS, create_rng, draw_model, generate_case

MAX_MEAN_ERROR = 1.0  # mean absolute error of a series' mean, in true standard deviations
BOUND_DISTANCE_RANGE = 0.4, 2.5  # (95% upper bound - true mean) / (true bound - true mean)
MAX_SHIFT = 0.25  # mean absolute change of a series' forecast / mean width of its 80% interval


def check_causality(experiment):
    """Changing values after a cut-off changes no forecast made at it."""
    case, table = experiment.case, experiment.table

    def run_first_fold(data):
        options = dict(experiment.options)
        model = options.pop("model", "auto")
        forecasts = rnncast.backtest(
            data, case.horizon, models=[model], folds=2, **options
        ).forecasts
        cutoff = forecasts["cutoff"].min()
        return cutoff, index_forecasts(forecasts[forecasts["cutoff"] == cutoff], model)

    cutoff, expected = run_first_fold(table)
    rng, changed = create_rng(case.seed, "causality"), table.copy()
    is_later = table["time"] > cutoff
    for column in "sales", *case.fit_options.get("past", []):
        factors = rng.choice([0, -1.5, 0.37, 40], len(case.mean)).repeat(len(case.times))
        changed[column] *= np.where(is_later, factors * rng.uniform(0.5, 1.5, len(table)), 1)
    assert_close(run_first_fold(changed)[1], expected, "values after the cut-off")


def check_partition(experiment):
    """Row order, id spelling, `jobs` and shards change nothing."""
    case, table = experiment.case, experiment.table
    names = [f"sku{index}" for index in range(len(case.items))]
    # Training samples windows by series index, so for it another sort order is another seed.
    is_trained = case.fit_options.get("model") == "auto"
    renaming = dict(zip(names if is_trained else names[::-1], case.items))
    shuffled = table.sample(frac=1, random_state=case.seed)
    shuffled["item"] = shuffled["item"].map({item: name for name, item in renaming.items()})
    actual = experiment.forecast(shuffled, jobs=case.predict_options.get("jobs", 1) % 3 + 1)
    actual["item"] = actual["item"].map(renaming)
    assert_same_forecasts(actual, experiment.reference, "row order, ids and jobs")

    with TemporaryDirectory() as directory:
        input_directory, output_directory = Path(directory, "in"), Path(directory, "out")
        input_directory.mkdir()
        for index, shard in table.groupby(table["item"].isin(case.items[1::3])):
            shard.to_parquet(input_directory / f"{index}.parquet", index=False)
        options = {name: value for name, value in case.predict_options.items() if name != "total"}
        experiment.model.predict_folder(input_directory, output_directory, quiet=True, **options)
        actual = pd.concat(map(pd.read_parquet, output_directory.glob("*.parquet")))
    assert_same_forecasts(actual, experiment.predict(table, total=None).table, "shards")


def check_prefix(experiment):
    """A model's shorter horizon gives the first steps of its longer one."""
    case = experiment.case
    horizon = int(create_rng(case.seed, "prefix").integers(1, case.horizon))
    short, long = (
        experiment.predict(experiment.table, horizon=steps, per=None).table
        for steps in (horizon, case.horizon)
    )
    expected = long[long["time"] <= case.times[case.history_length + horizon - 1]]
    assert_same_forecasts(short, expected, f"horizon={horizon}")


def check_round_trip(experiment):
    """Fitting, saving, loading and predicting equals `forecast`."""
    file = io.BytesIO()
    experiment.model.save(file)
    file.seek(0)
    result = rnncast.load(file).predict(experiment.table, **experiment.case.predict_options)
    assert_same_forecasts(result.table, experiment.reference, "loaded model")


def check_equivariance(experiment):
    """The target's unit scales the result, and a covariate's unit changes nothing."""
    table = experiment.table.copy()
    factor = create_rng(experiment.case.seed, "unit").choice([1e-3, 12, 1e3])
    table["sales"] *= factor
    table[list(table.filter(["price", "visits"]))] *= 100
    actual = index_forecasts(experiment.forecast(table)) / factor
    assert_close(actual, index_forecasts(experiment.reference), f"target times {factor:g}")


def check_coherence(experiment):
    """Series sum to totals, steps to periods and parts to forecasts; the report agrees."""
    result = experiment.predict(experiment.table, explain=True, mean=True)
    forecasts, table = index_forecasts(result.table), result.table
    levels = sorted(experiment.case.predict_options.get("level", [80, 95]))
    bounds = [f"forecast-lo-{level}" for level in levels[::-1]]
    bounds += [f"forecast-hi-{level}" for level in levels]
    assert (forecasts >= 0).all(axis=None), "a forecast of nonnegative data is negative or missing"
    assert (np.diff(forecasts[bounds]) >= 0).all(), "quantiles are not ordered"
    parts = index_forecasts(table, "part-").sum(axis=1).to_frame("forecast")
    assert_close(parts, forecasts[["forecast"]], "sum of parts")

    for grouping in experiment.case.predict_options.get("total", []):
        keys = ["time"] if grouping == "all" else [grouping, "time"]
        series, totals = (
            table[table["item"].isin(experiment.case.items)],
            table["total"] == grouping,
        )
        sums = series.groupby(keys)["forecast-mean"].sum()
        actual = table[totals].set_index(keys)["forecast-mean"].sort_index()
        np.testing.assert_allclose(actual, sums, atol=1e-3 * sums.mean(), err_msg=grouping)
    if "aggregate" in table:
        _assert_steps_sum_to_periods(experiment, forecasts["forecast-mean"])
    reported = _read_report_forecasts(result, "sums" if "aggregate" in table else "forecast")
    for item in experiment.case.items:
        expected = forecasts.loc[item, "forecast"]
        np.testing.assert_allclose(reported[item], expected, rtol=1e-6, err_msg=f"report, {item}")


def _assert_steps_sum_to_periods(experiment, actual):
    case, per = experiment.case, experiment.case.predict_options.get("per")
    steps = experiment.predict(experiment.table, per=None, cumulative=None, mean=True).table
    for item in case.items:
        means = index_forecasts(steps).loc[item, "forecast-mean"]
        if per is None:
            expected = means.cumsum()
        elif isinstance(per, int):
            expected = means.rolling(per).sum().iloc[per - 1 :: per]
        else:
            if case.frequency == "W-SUN":  # a week is prorated by days
                days = pd.date_range(end=means.index[-1], periods=7 * len(means))
                means = means.reindex(days, method="bfill") / 7
            # The first period also holds actual values, and the last one may be incomplete.
            expected = means.resample(per).sum().reindex(actual[item].index[1:])
        np.testing.assert_allclose(
            actual[item].iloc[1 if isinstance(per, str) else 0 :],
            expected,
            atol=1e-3 * expected.mean(),
            err_msg=f"sum of the steps of {item}",
        )


def _read_report_forecasts(result, kind):
    """Return the forecast column of the report's table of that `kind`, by series label."""

    def decode_array(value):
        if "bytes" not in value:
            return value
        return np.frombuffer(base64.b64decode(value["bytes"]), "<" + value["kind"])

    with TemporaryDirectory() as directory:
        result.report(path := Path(directory, "report.html"))
        script = re.search(r'id="series-data">(.*?)</script>', path.read_text(encoding="utf-8"))
    data = json.loads(script[1], object_hook=decode_array)
    table = next(table for table in data["tables"] if table["kind"] == kind)
    offsets = np.cumsum(table["counts"], dtype=int)[:-1]
    return dict(zip(data["labels"], np.split(table["columns"][0]["values"], offsets)))


def check_plausibility(experiment):
    """On a stationary table, the mean and the upper 95% bound are near the true ones."""
    case = generate_case(experiment.case.seed, excluded=(*NONSTATIONARY_PARTS, draw_model))
    stationary = Experiment(case)
    table = stationary.forecast(stationary.table, level=95, **NO_AGGREGATION)
    mean, bound = (
        index_forecasts(table)[column].to_numpy().reshape(len(case.mean), -1)
        for column in ("forecast", "forecast-hi-95")
    )
    true_mean, true_std, true_bound = (
        values[:, case.history_length :]
        for values in (case.mean, case.distribution.std(), case.distribution.ppf(0.975))
    )
    errors = np.abs(mean - true_mean).sum(axis=1) / true_std.sum(axis=1)
    assert np.median(errors) <= MAX_MEAN_ERROR, f"means are off by {errors.round(2)} deviations"
    assert errors.max() <= 2 * MAX_MEAN_ERROR, f"a mean is off by {errors.max():.2f} deviations"
    ratios = (bound - true_mean).sum(axis=1) / (true_bound - true_mean).sum(axis=1)
    low, high = BOUND_DISTANCE_RANGE
    assert low <= np.median(ratios) <= high, f"bounds are {ratios.round(2)} times as far as is true"


def check_equivalent_input(experiment):
    """Other ways to write the same table give the same forecasts."""
    for description, table, options in _generate_equivalent_inputs(experiment):
        actual = experiment.forecast(table, **options)
        assert_same_forecasts(actual, experiment.reference, description)
    if "total" in experiment.options and not experiment.case.is_count:
        exact = experiment.table.groupby("time", as_index=False)["sales"].sum(min_count=1)
        first_series = experiment.table.iloc[: len(exact)]
        total_rows = first_series.assign(item="Total", region="all regions", sales=exact["sales"])
        tables = (
            experiment.forecast(pd.concat([experiment.table, rows]), total="all")
            for rows in (total_rows.round({"sales": 0}), total_rows)
        )
        totals = (index_forecasts(table.query("total == 'all'"))[["forecast"]] for table in tables)
        assert_close(*totals, "rounded total row", tolerance=0.02)  # rounding changes the input


def _generate_equivalent_inputs(experiment):
    case, table = experiment.case, experiment.table
    is_future = table["time"] >= case.times[case.history_length]
    is_prelaunch = case.flatten(case.is_prelaunch)
    if known := case.fit_options.get("known"):
        future = table.loc[is_future, ["item", "time", *known]]
        yield "plan in future=", table[~is_future], {"future": future}
    else:
        yield "no blank future rows", table[~is_future], {}
    if "launch" in case.parts:
        yield "no rows before a launch", table[~is_prelaunch], {}
        if experiment.is_pretrained:  # the other models take zeros as published methods do
            yield (
                "zeros before a launch",
                table.assign(sales=table["sales"].mask(is_prelaunch, 0)),
                {},
            )
    if "zone" in case.parts:
        local_times = table["time"].dt.tz_localize(None)
        yield "local times", table.assign(time=local_times), {"timezone": str(case.times.tz)}
    if "discount" in case.parts:
        yield "blank discounts", table.assign(discount=table["discount"].replace(0, np.nan)), {}
    if "stockouts" in case.parts:
        is_changed = case.flatten(case.is_stockout) & table["sales"].notna()
        if isinstance(case.predict_options.get("per"), str):
            # The period in progress sums its actual values, ignored or not.
            periods = case.times.tz_localize(None).to_period(case.config.period[0])
            is_changed &= case.flatten(periods < periods[case.history_length - 1])
        sales = table["sales"].mask(is_changed, 1)
        yield "other values in ignored rows", table.assign(sales=sales), {}


def check_no_effect(experiment):
    """An unrelated series or a column of noise moves the forecasts little."""
    case, table = experiment.case, experiment.table
    rng, options = create_rng(case.seed, "no effect"), NO_AGGREGATION | {"level": 80}
    unrelated = table[table["item"] == case.items[case.is_prelaunch.sum(axis=1).argmin()]]
    noise = rng.gamma(25, 200, len(unrelated)).round()
    unrelated = unrelated.assign(
        item="other", sales=np.where(unrelated["sales"].isna(), np.nan, noise)
    )
    if "open" in table:
        unrelated["sales"] *= unrelated["open"]
    known = [*case.fit_options.get("known", []), "noise"]
    expected = index_forecasts(experiment.forecast(table, **options))
    width = (expected["forecast-hi-80"] - expected["forecast-lo-80"]).groupby("series").mean()
    for description, data, more_options in (
        ("an unrelated series", pd.concat([table, unrelated]), {}),
        ("a column of noise", table.assign(noise=rng.normal(size=len(table))), {"known": known}),
    ):
        actual = index_forecasts(experiment.forecast(data, **options | more_options))
        change = (actual["forecast"].reindex(expected.index) - expected["forecast"]).abs()
        shift = change.fillna(np.inf).groupby("series").mean() / width
        assert shift.max() <= MAX_SHIFT, (
            f"{description} moves {shift.idxmax()} by {shift.max():.2f} interval widths"
        )


LAWS = {
    "causality": check_causality,
    "partition": check_partition,
    "prefix": check_prefix,
    "round_trip": check_round_trip,
    "equivariance": check_equivariance,
    "coherence": check_coherence,
    "plausibility": check_plausibility,
    "equivalent_input": check_equivalent_input,
    "no_effect": check_no_effect,
}
