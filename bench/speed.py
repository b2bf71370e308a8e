"""Wall time of the presets and of the fastest pretrained peers, as whole processes in one run.

    python bench/speed.py DIRECTORY --peers PYTHON [--data NAME]... [--model M]... [--limit SECONDS]

DIRECTORY is that of bench/score.py, and a NAME is one of its catalog, one of the catalog in its
everyday/, or `generated`: monthly series of 100 points. An rnncast model runs with an empty cache
(cold), then with a warm one. A peer first forecasts one series, to load its files into memory.
Chronos-2 has a timeout, and is not run on the generated series.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from generated import generate_monthly_table
from peer import PEERS
from score import DataSet, run_forecast

DEFAULT_DATA_SETS = "m3_monthly", "wiki_997", "pjm_load", "generated"
PRESETS = {"default": "auto", "fast": "auto --preset fast", "best": "auto --preset best"}
REFERENCE_PEER, SLOW_PEER = "chronos-bolt-tiny", "chronos-2-bfloat16"
COUNT_DATA_SETS = {"wiki_997"}  # scored as published: rounded, and with the near-zero sMAPE
OFFLINE_ENVIRONMENT = {"HF_HUB_OFFLINE": "1"}  # keeps hub requests out of a peer's time
WARM_UP_SERIES_COUNT = 3000  # compiles the same programs as any larger table


def load_data_set(name):
    catalog = json.loads(Path(arguments.directory, "catalog.json").read_text())["datasets"]
    if name in catalog:
        return DataSet(arguments.directory, catalog[name], arguments.series)
    entry = json.loads(Path(arguments.directory, "everyday", "catalog.json").read_text())[name]
    entry |= {"file": f"everyday/{name}.parquet", "season_length": entry["season"]}
    return DataSet(arguments.directory, entry, arguments.series)


def time_model(model, history_path, horizon, season, cold=True):
    """Return (output path, cost of the fastest run). rnncast's cost includes the cold time."""
    settings = OFFLINE_ENVIRONMENT | ({"timeout": arguments.limit} if model == SLOW_PEER else {})
    cold_cost = {}
    common_arguments = horizon, season, arguments.peers
    with tempfile.TemporaryDirectory() as cache_directory:
        if model not in PEERS:
            model, settings = PRESETS.get(model, model), {"RNNCAST_CACHE": cache_directory}
            source = history_path if cold else history_path.with_name("warm_up.parquet")
            seconds = run_forecast(model, source, *common_arguments, **settings)[1]["seconds"]
            cold_cost = {"cold": seconds} if cold else {}
        runs = [
            run_forecast(model, history_path, *common_arguments, **settings)
            for _ in range(arguments.repeats)
        ]
    output_path, cost = min(runs, key=lambda result: result[1]["seconds"])
    return output_path, cost | cold_cost


def iter_results(name, working_directory):
    """Yield (model, cost and scores) for the data set `name`."""
    history_path = Path(working_directory, "history.parquet")
    if name == "generated":
        generate_monthly_table(series_count := arguments.series or 100_000).to_parquet(history_path)
        generate_monthly_table(min(series_count, WARM_UP_SERIES_COUNT)).to_parquet(
            history_path.with_name("warm_up.parquet")
        )
        for model in (model_name for model_name in models if model_name != SLOW_PEER):
            yield model, time_model(model, history_path, 12, 12, arguments.cold_generated)[1]
        return
    data = load_data_set(name)
    data.history.to_parquet(history_path)
    for model in models:
        output_path, cost = time_model(model, history_path, data.horizon, data.season)
        if np.isfinite(cost["seconds"]):
            scores = data.compute_scores(
                pd.read_parquet(output_path), name in COUNT_DATA_SETS, name in COUNT_DATA_SETS
            )
            cost |= {"smape": scores["smape"], "mase": scores["mase"]}
        yield model, cost


def compute_speedups(results):
    """Return `REFERENCE_PEER`'s time over rnncast's, per data set and as a geometric mean."""
    times = results.filter(["seconds", "cold"]).rename(columns={"seconds": "warm"})
    rnncast_times = times[~times.index.isin(PEERS, "model")].stack().dropna().unstack("data")
    speedups = results["seconds"].xs(REFERENCE_PEER, level="model") / rnncast_times
    return speedups.assign(geometric_mean=np.exp(np.log(speedups).mean(axis=1)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("directory")
    parser.add_argument("--peers", default=sys.executable, help="the Python that has the peers")
    parser.add_argument(
        "--data", action="append", help=f"by default {', '.join(DEFAULT_DATA_SETS)}"
    )
    parser.add_argument("--model", action="append", help="a preset, or a model of score.py")
    parser.add_argument("--series", type=int, help="maximum number of series per data set")
    parser.add_argument("--repeats", type=int, default=1, help="warm runs; the fastest is reported")
    parser.add_argument("--limit", type=float, default=60, help="Chronos-2's timeout in seconds")
    parser.add_argument("--cold-generated", action="store_true", help="also time `generated` cold")
    arguments = parser.parse_args()
    models, rows = arguments.model or ["default", "fast", REFERENCE_PEER, SLOW_PEER], []
    with tempfile.TemporaryDirectory() as working_directory:
        generate_monthly_table(1).to_parquet(
            single_series_path := Path(working_directory, "one.parquet")
        )
        for model in (name for name in models if name in PEERS):
            run_forecast(
                model,
                single_series_path,
                12,
                12,
                arguments.peers,
                timeout=arguments.limit,
                **OFFLINE_ENVIRONMENT,
            )
        for name in arguments.data or DEFAULT_DATA_SETS:
            for model, row in iter_results(name, working_directory):
                rows.append({"data": name, "model": model} | row)
                print(name, model, f"{row['seconds']:.2f} s", file=sys.stderr)
    results = pd.DataFrame(rows).set_index(["data", "model"])
    print(results.round(3).to_string(na_rep=""))
    if REFERENCE_PEER in models and set(models) - set(PEERS):
        print(f"\nTimes as fast as {REFERENCE_PEER}:")
        print(compute_speedups(results).round(2).to_string(na_rep=""))
