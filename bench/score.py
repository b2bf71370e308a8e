"""Score models on a directory of data sets, with wall time and peak memory.

    python bench/score.py DIRECTORY [--data NAME]... [--model M]... [--seeds N] [--peers PYTHON]

DIRECTORY holds long Parquet files (unique_id, ds, y) and a catalog.json that gives each one's
`file`, `horizon` and `season_length`. The last `horizon` points of each series are the test part.
Every run is a whole process that sees only the history. A model is an rnncast name with any options
("auto --preset fast") or, given the Python of the peers' environment, a name in peer.py.
"""

import argparse
import json
import shlex
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import measure_process
from peer import PEERS, QUANTILES

from rnncast.data import metrics
from rnncast.data.ragged import Ragged

SCORED_PROBABILITIES = 0.025, 0.1, 0.5, 0.9, 0.975


class DataSet:
    def __init__(self, data_directory, entry, series_count=None):
        self.horizon, self.season = entry["horizon"], entry["season_length"]
        table = pd.read_parquet(Path(data_directory, entry["file"])).sort_values(
            ["unique_id", "ds"]
        )
        table = table[table["unique_id"].isin(table["unique_id"].unique()[:series_count])]
        steps_from_end = table.groupby("unique_id", observed=True).cumcount(ascending=False)
        is_test = steps_from_end < table.get("horizon", self.horizon)
        self.history, self.test = table.loc[~is_test, ["unique_id", "ds", "y"]], table[is_test]
        self.ids = pd.Index(self.history["unique_id"].unique())
        self.actual = self.to_matrix(self.test, "y")
        ragged = Ragged(
            self.history.groupby("unique_id", observed=True).size()[self.ids].to_numpy()
        )
        self.scale = metrics.compute_mase_scale(
            self.history["y"].to_numpy(float), ragged, self.season
        )

    def to_matrix(self, table, column):
        """Return `column` of `table` as [series, horizon]; NaN if the column is absent."""
        matrix = np.full((len(self.ids), self.horizon), np.nan)
        steps = table.groupby("unique_id", observed=True).cumcount()
        matrix[self.ids.get_indexer(table["unique_id"]), steps] = table.get(column, np.nan)
        return matrix

    def compute_scores(self, table, near_zero, round_points):
        """Return mean metrics by name of the forecast `table`. `near_zero` selects that sMAPE."""
        floor = 0 if self.history["y"].min() >= 0 else -np.inf
        quantiles = {
            p: np.maximum(self.to_matrix(table, QUANTILES[p]), floor) for p in SCORED_PROBABILITIES
        }
        point, actual = quantiles[0.5].round() if round_points else quantiles[0.5], self.actual
        losses = [
            metrics.compute_pinball_loss(quantiles[p], actual, p) for p in quantiles if p != 0.5
        ]
        by_series = {
            "smape": (metrics.compute_smape_near_zero if near_zero else metrics.compute_smape)(
                point, actual
            ),
            "mase": metrics.compute_mase(point, actual, self.scale),
            "cover_80": metrics.compute_coverage(quantiles[0.1], quantiles[0.9], actual),
            "cover_95": metrics.compute_coverage(quantiles[0.025], quantiles[0.975], actual),
            "quantile_loss": np.mean(losses, axis=0) / np.where(self.scale > 0, self.scale, np.nan),
        }
        names = by_series if QUANTILES[0.025] in table else ["smape", "mase"]
        return {name: float(metrics.nanmean(by_series[name])) for name in names}


def run_forecast(model, history_path, horizon, season, peer_python, seed=0, **settings):
    """Forecast the Parquet file `history_path` in a subprocess; return (output path, cost).

    The output is written to the same directory. `settings` are passed to `measure_process`.
    """
    output_path = history_path.with_name("forecast.parquet")
    output_path.unlink(missing_ok=True)
    if model in PEERS:
        script = Path(__file__).resolve().with_name("peer.py")
        command = [peer_python, script, model, history_path, output_path, horizon, season]
    else:
        command = [sys.executable, "-m", "rnncast", "forecast", history_path, "--horizon", horizon]
        command += ["-o", output_path, "--seed", seed, "--point", "median"]
        command += ["--model", *shlex.split(model)]
    seconds, megabytes = measure_process(command, **settings)
    return output_path, {"seconds": seconds, "megabytes": megabytes}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("directory")
    parser.add_argument("--data", action="append", help="all in the catalog by default")
    parser.add_argument("--model", action="append", help="auto by default")
    parser.add_argument("--series", type=int, help="maximum number of series per data set")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--peers", default=sys.executable, help="the Python that has the peers")
    parser.add_argument(
        "--near-zero", action="append", default=[], help="score with the paper's near-zero sMAPE"
    )
    parser.add_argument("--whole", action="append", default=[], help="round the forecasts")
    parser.add_argument("--csv", help="write the results of all runs to this file")
    arguments = parser.parse_args()

    catalog = json.loads(Path(arguments.directory, "catalog.json").read_text())["datasets"]
    rows = []
    for name in arguments.data or catalog:
        data = DataSet(arguments.directory, catalog[name], arguments.series)
        for model in arguments.model or ["auto"]:
            for seed in range(1 if model in PEERS else arguments.seeds):
                with tempfile.TemporaryDirectory() as working_directory:
                    data.history.to_parquet(
                        history_path := Path(working_directory, "history.parquet")
                    )
                    output_path, cost = run_forecast(
                        model, history_path, data.horizon, data.season, arguments.peers, seed
                    )
                    table = pd.read_parquet(output_path)
                scores = data.compute_scores(
                    table, name in arguments.near_zero, name in arguments.whole
                )
                rows.append({"data": name, "model": model, "seed": seed} | scores | cost)
                print(name, model, f"{scores['smape']:.2f}", file=sys.stderr)
                if arguments.csv:
                    pd.DataFrame(rows).to_csv(arguments.csv, index=False)
    results = pd.DataFrame(rows).drop(columns="seed")
    print(results.groupby(["data", "model"], sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    main()
