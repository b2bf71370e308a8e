"""Rolling-origin evaluation of means, totals, peaks and lead-time demand against peers.

    python bench/planning.py DIRECTORY CACHE [--peers PYTHON] [--preset P] [--part P]...
                             [--data D]...

DIRECTORY is that of bench/score.py, with everyday/m5_small.parquet. The peers' forecasts are cached
in CACHE. On large data sets they forecast an evenly spaced sample of the series. Times are CPU
seconds excluding imports; pin the run to one core to compare them.
"""

import argparse
import subprocess
import sys
import warnings
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import rnncast


class DataSet(NamedTuple):
    file: str
    horizon: int
    season: int
    sample_size: int = 0  # number of series on which the peers are compared
    known: tuple[str, ...] = ()
    is_intermittent: bool = False


DATA_SETS = {
    "orange_juice": DataSet("orange_juice", 8, 52, 150, ("price", "deal", "feat")),
    "m5_small": DataSet("everyday/m5_small", 28, 7, 8, is_intermittent=True),
    "nn5": DataSet("nn5_daily", 56, 7, 56),
    "car_parts": DataSet("car_parts", 12, 12, 300, is_intermittent=True),
    "m3_monthly": DataSet("m3_monthly", 18, 12, 150),
    "tourism": DataSet("tourism_monthly", 24, 12, 75),
}
CUTOFF_COUNT = 3  # half a horizon apart


class Hierarchy(NamedTuple):
    data_set: DataSet
    ids: list[str]  # "series" is the file's unique_id
    groupings: list[str]
    step: int  # between cut-offs


HIERARCHIES = {
    "aus_tourism_hier": Hierarchy(
        DataSet("aus_tourism_hier", 8, 4),
        ["state", "region", "purpose"],
        ["all", "state", "purpose", "state,purpose", "state,region"],
        5,
    ),
    "walmart_stores": Hierarchy(
        DataSet("everyday/walmart_stores", 13, 52), ["series"], ["all"], 10
    ),
    "orange_juice": Hierarchy(
        DataSet("driven/orange_juice", 8, 1, known=("price", "deal", "feat")),
        ["store", "brand"],
        ["all", "store", "brand"],
        10,
    ),
    "rossmann": Hierarchy(
        DataSet(
            "driven/rossmann", 28, 7, known=("open", "promo", "state_holiday", "school_holiday")
        ),
        ["store_type", "assortment", "series"],
        ["all", "store_type", "store_type,assortment"],
        73,
    ),
}
TOTAL_CUTOFF_COUNT = 8
# Name -> (data set, days between cut-offs).
LOADS = {
    "vic_elec": (DataSet("vic_elec", 48, 48), 3),
    "pjm_load": (DataSet("everyday/pjm_load", 48, 24), 2),
}
PEAK_CUTOFF_COUNT = 120
LEAD_TIME, LEAD_CUTOFF_COUNT, SERVICE_LEVEL = 4, 8, 0.95
INTERVAL_BOUNDS = {"lo-95": 0.025, "lo-80": 0.1, "hi-80": 0.9, "hi-95": 0.975}


def load_table(data_set, *columns):
    table = pd.read_parquet(Path(arguments.directory, f"{data_set.file}.parquet"))
    table = table[["unique_id", "ds", "y", *data_set.known, *columns]].astype({"unique_id": str})
    return table.sort_values(["unique_id", "ds"], ignore_index=True)


def iter_splits(table, horizon, cutoff_count, step):
    """Yield (cut-off, history, test rows). Cut-offs count steps from each series' end."""
    steps_from_end = table.groupby("unique_id").cumcount(ascending=False)
    for cutoff in horizon + step * np.arange(cutoff_count)[::-1]:
        history = table[steps_from_end >= cutoff]
        test = table[(steps_from_end < cutoff) & (steps_from_end >= cutoff - horizon)]
        yield cutoff, history, test


def get_peer_forecast(name, data_set, cutoff, history, *groupings):
    """Return the forecast of the peer `name` at `cutoff`, from the cache if it is there."""
    target = Path(arguments.cache, f"{Path(data_set.file).name}-{name}-{cutoff}.parquet")
    if not target.exists():
        target.parent.mkdir(exist_ok=True)
        history.drop(columns=list(data_set.known)).to_parquet(
            source := target.with_suffix(".history")
        )
        script = Path(__file__).with_name("planning_peers.py")
        command = [arguments.peers, script, name, source, target, data_set.horizon, data_set.season]
        subprocess.run([*map(str, command), *groupings], check=True)
    return pd.read_parquet(target)


def get_actual_values(data_set, history, test, horizon):
    """Return actual values [series, horizon], NaN for series that are not scored.

    With covariates, a series whose last value is missing has an earlier origin, so it is not
    scored.
    """
    is_unscored = history.groupby("unique_id").tail(1)["y"].isna().to_numpy() & bool(data_set.known)
    return np.where(is_unscored[:, None], np.nan, to_matrix(test, "y", horizon))


def build_future_covariates(data_set, history, test):
    """Return the future covariates, forward-filled over unrecorded weeks, which are not scored."""
    if not data_set.known:
        return None
    all_rows = pd.concat([history, test])
    return all_rows[["unique_id", "ds"]].join(
        all_rows.groupby("unique_id")[list(data_set.known)].ffill()
    )


def fit_model(data_set, history, horizon, **overrides):
    options = {
        "id": "unique_id",
        "known": data_set.known,
        "season": data_set.season,
        "gaps": "missing",
    }
    options |= {"model": arguments.model, "preset": arguments.preset, "quiet": True}
    return rnncast.fit(history, horizon, **options | overrides)


def to_matrix(table, column, horizon):
    """Return `column` of the long `table` as an array [series, horizon]."""
    return table.sort_values("unique_id", kind="stable")[column].to_numpy().reshape(-1, horizon)


def compute_error_scale(history, season, power):
    """Return per series the mean absolute (`power` 1) or RMS (2) seasonal difference."""
    differences = history.groupby("unique_id")["y"].diff(season).abs() ** power
    scale = differences.groupby(history["unique_id"]).mean().to_numpy() ** (1 / power)
    return np.where(scale > 0, scale, np.nan)


def compute_rmsse(forecast, actual, scale):
    return np.nanmean(np.sqrt(np.nanmean((forecast - actual) ** 2, axis=1)) / scale)


def compute_smape(forecast, actual):
    denominator = np.abs(forecast) + np.abs(actual)
    return np.nanmean(
        np.nanmean(200 * np.abs(forecast - actual) / np.where(denominator, denominator, 1), axis=1)
    )


def compute_pinball_loss(forecast, actual, probability):
    return 2 * np.maximum(
        probability * (actual - forecast), (probability - 1) * (actual - forecast)
    )


def evaluate_means(name):
    """Yield scores of point forecasts: bias over all series, the rest over the peers' sample."""
    data_set = DATA_SETS[name]
    table, horizon = load_table(data_set), data_set.horizon
    names = table["unique_id"].unique()
    sample_indices = np.unique(np.linspace(0, len(names) - 1, data_set.sample_size).astype(int))
    for cutoff, history, test in iter_splits(table, horizon, CUTOFF_COUNT, horizon // 2):
        sample_history, peer_points = history[history["unique_id"].isin(names[sample_indices])], {}
        for peer_name in ["ets", "sparse"] if data_set.is_intermittent else ["ets"]:
            peer_forecast = get_peer_forecast(peer_name, data_set, cutoff, sample_history)
            for model in peer_forecast.columns.drop(["unique_id", "ds", "seconds"]):
                peer_points[model] = np.maximum(to_matrix(peer_forecast, model, horizon), 0)
        if arguments.only_peers:
            continue
        future = build_future_covariates(data_set, history, test)
        forecast = (
            fit_model(data_set, history, horizon).predict(history, future=future, quantile=50).table
        )
        all_series_points = {"mean": to_matrix(forecast, "forecast", horizon)}
        all_series_points["median"] = to_matrix(forecast, "forecast-q-50", horizon)
        recent = history.groupby("unique_id").tail(12).groupby("unique_id")["y"].mean()
        all_series_points["last 12"] = np.repeat(recent.to_numpy()[:, None], horizon, axis=1)
        actual = get_actual_values(data_set, history, test, horizon)
        scale = compute_error_scale(history, data_set.season, 2)[sample_indices]
        for model, values in (
            {key: points[sample_indices] for key, points in all_series_points.items()} | peer_points
        ).items():
            row = {"rmsse": compute_rmsse(values, actual[sample_indices], scale)}
            row["smape"] = compute_smape(values, actual[sample_indices])
            if model in all_series_points:
                bias_percent = (
                    100 * np.nansum(all_series_points[model] - actual) / np.nansum(actual)
                )
                row |= {"sum off %": bias_percent, "absolute": abs(bias_percent)}
            yield {"data": name, "model": model} | row


def evaluate_sums(name):
    """Yield the signed error of the sum of all mean forecasts per cut-off, after one fit."""
    data_set, model = DATA_SETS[name], None
    table = load_table(data_set)
    step = min(data_set.horizon, int(table.groupby("unique_id").size().median()) // 20)
    for _, history, test in iter_splits(table, data_set.horizon, TOTAL_CUTOFF_COUNT, step):
        model = model or fit_model(data_set, history, data_set.horizon)
        forecast = model.predict(
            history, future=build_future_covariates(data_set, history, test), level=None
        ).table
        matched = test.dropna(subset="y").merge(forecast, on=["unique_id", "ds"])
        bias_percent = 100 * (matched["forecast"].sum() / matched["y"].sum() - 1)
        yield {
            "data": name,
            "model": "mean",
            "sum off %": bias_percent,
            "absolute": abs(bias_percent),
        }


def build_labels(table, grouping):
    """Return the series labels of `grouping`, as hierarchicalforecast builds them."""
    columns = [] if grouping == "all" else grouping.split(",")
    return reduce(lambda names, column: names + "/" + table[column], columns, "all")


def iter_hierarchy_splits(name):
    """Yield (history, test rows, MinT's forecast) per cut-off of the hierarchy `name`."""
    data_set, ids, groupings, step = HIERARCHIES[name]
    table = load_table(data_set, *(column for column in ids if column != "series"))
    table = table.assign(series=table["unique_id"])[["unique_id", *ids, "ds", "y", *data_set.known]]
    is_complete = table["y"].notna().groupby(table["unique_id"]).transform("mean") > 0.88
    table, dates = table[is_complete], np.sort(table["ds"].unique())  # the peer rejects long gaps
    for cutoff in data_set.horizon + step * np.arange(TOTAL_CUTOFF_COUNT)[::-1]:
        history = table[table["ds"] < dates[-cutoff]]
        test = table[table["ds"].isin(dates[-cutoff:][: data_set.horizon])]
        # The peer counts steps from each series' start, so all must start together.
        aligned_history = history[history["ds"] >= history.groupby("unique_id")["ds"].min().max()]
        yield (
            history,
            test,
            get_peer_forecast("mint", data_set, cutoff, aligned_history, *groupings),
        )


def score_totals(name, history, test, forecast, mint_forecast):
    """Yield scores per model and hierarchy level. A total with a missing member is not scored."""
    data_set, ids, groupings, _ = HIERARCHIES[name]
    bottom_level = ",".join(ids)
    mint_forecast = mint_forecast.rename(columns=lambda column: column.replace("MinT", "forecast"))
    for grouping in [*groupings, bottom_level]:
        past_totals, actual_totals = (
            part.assign(unique_id=build_labels(part, grouping), y=part["y"].fillna(np.inf))
            .groupby(["unique_id", "ds"], as_index=False)["y"]
            .sum()
            .replace(np.inf, np.nan)
            for part in (history, test)
        )
        rows = forecast[forecast["total"].fillna(bottom_level) == grouping]
        tables = {
            "rnncast": rows.assign(unique_id=build_labels(rows, grouping)),
            "MinT": mint_forecast[mint_forecast["unique_id"].isin(actual_totals["unique_id"])],
        }
        actual = to_matrix(actual_totals, "y", data_set.horizon)
        scale = compute_error_scale(past_totals, data_set.season, 1)[:, None]
        for model, table in tables.items():
            bounds = {
                p: to_matrix(table, f"forecast-{suffix}", data_set.horizon)
                for suffix, p in INTERVAL_BOUNDS.items()
            }
            bounds = {p: np.maximum(values, 0) for p, values in bounds.items()}
            point = np.maximum(to_matrix(table, "forecast", data_set.horizon), 0)
            is_covered = (bounds[0.1] <= actual) & (actual <= bounds[0.9])
            yield {
                "model": model,
                "level": "series" if grouping == bottom_level else grouping,
                "rmsse": compute_rmsse(
                    point, actual, compute_error_scale(past_totals, data_set.season, 2)
                ),
                "loss": np.nanmean(
                    [compute_pinball_loss(bounds[p], actual, p) / scale for p in bounds]
                ),
                # Closed days, forecast as exact zeros, would inflate the coverage.
                "in 80%": 100 * is_covered[actual > 0].mean(),
            }


def evaluate_totals(name):
    data_set, ids, groupings, _ = HIERARCHIES[name]
    for history, test, mint_forecast in iter_hierarchy_splits(name):
        if not arguments.only_peers:
            columns = [*ids, "ds", "y", *data_set.known]
            table = pd.concat([history, test.assign(y=np.nan)])[columns]
            options = {"id": ids, "known": data_set.known, "total": groupings, "gaps": "missing"}
            options |= {"model": arguments.model, "preset": arguments.preset, "quiet": True}
            forecast = rnncast.forecast(table, data_set.horizon, **options)
            yield from score_totals(name, history, test, forecast, mint_forecast)


def evaluate_lead_times(name):
    """Yield the service level and pinball loss of lead-time stock levels, after one fit."""
    data_set, model, rng = DATA_SETS[name], None, np.random.default_rng(0)
    percents = np.arange(0.5, 100)
    for _, history, test in iter_splits(
        load_table(data_set), LEAD_TIME, LEAD_CUTOFF_COUNT, LEAD_TIME
    ):
        model = model or fit_model(data_set, history, LEAD_TIME)
        options = {"future": build_future_covariates(data_set, history, test), "level": None}
        lead_time_totals = model.predict(history, per=LEAD_TIME, quantile=95, **options).table
        step_quantiles = model.predict(history, quantile=[95, *percents], **options).table
        draws = np.stack(
            [
                to_matrix(step_quantiles, f"forecast-q-{percent:g}", LEAD_TIME)
                for percent in percents
            ],
            -1,
        )
        independent_totals = rng.permuted(np.tile(draws, 10), axis=2).sum(axis=1)
        stock_levels = {
            "rnncast": to_matrix(lead_time_totals, "forecast-q-95", 1)[:, 0],
            "summed quantiles": to_matrix(step_quantiles, "forecast-q-95", LEAD_TIME).sum(axis=1),
            "independent steps": np.quantile(independent_totals, SERVICE_LEVEL, axis=1),
        }
        actual = get_actual_values(data_set, history, test, LEAD_TIME).sum(axis=1)
        scale, is_observed = compute_error_scale(history, data_set.season, 1), ~np.isnan(actual)
        for method, stock in stock_levels.items():
            loss = np.nanmean(compute_pinball_loss(stock, actual, SERVICE_LEVEL) / scale)
            service_percent = 100 * np.mean((actual <= stock)[is_observed])
            yield {"data": name, "model": method, "met %": service_percent, "loss": loss}


def evaluate_peaks(name):
    """Yield scores of daily peak forecasts from midnights a few days apart, after one fit."""
    data_set, step = LOADS[name]
    table = load_table(data_set)
    if table["ds"].dt.tz is not None:  # a fixed offset gives all days the same length
        table["ds"] = table["ds"].dt.tz_convert("Etc/GMT-10").dt.tz_localize(None)
    table = table[table["ds"] < table["ds"].max().normalize()]
    options = {"models": arguments.model, "preset": arguments.preset, "quiet": True, "level": 80}
    options |= {"folds": PEAK_CUTOFF_COUNT, "step": step * data_set.season, "refit": False}
    backtest = rnncast.backtest(table, data_set.horizon, per="D", combine="max", **options)
    for row in backtest.scores.itertuples():
        yield {"data": name, "model": row.model, "wape": row.wape, "in 80%": row.coverage_80}


PARTS = {
    "means": (evaluate_means, list(DATA_SETS)),
    "sums": (evaluate_sums, ["orange_juice", "m5_small", "car_parts"]),
    "totals": (evaluate_totals, list(HIERARCHIES)),
    "peaks": (evaluate_peaks, list(LOADS)),
    "lead-times": (evaluate_lead_times, ["orange_juice", "nn5", "m3_monthly"]),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("directory")
    parser.add_argument("cache")
    parser.add_argument("--peers", default=sys.executable, help="the Python that has the peers")
    parser.add_argument("--model", default="auto")
    parser.add_argument("--preset")
    parser.add_argument("--part", action="append", choices=PARTS)
    parser.add_argument("--data", action="append", choices=DATA_SETS | HIERARCHIES | LOADS)
    parser.add_argument("--only-peers", action="store_true", help="fill the cache, and stop")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in arguments.part or (["means", "totals"] if arguments.only_peers else PARTS):
        evaluate, names = PARTS[part]
        for name in [name for name in names if name in (arguments.data or names)]:
            if len(rows := pd.DataFrame(evaluate(name))):
                keys = list(rows.columns[:2])
                print(f"\n{part}: {name}")
                print(rows.groupby(keys, sort=False).mean().round(3).to_string(), flush=True)
                if part == "totals":
                    print(rows.drop(columns="level").groupby("model").mean().round(3))
