"""Rolling-origin evaluation of models on small real tables.

    python bench/everyday.py DIRECTORY [--model M]... [--data NAME]... [--peers PYTHON]
                             [--holidays NAME=CODE]... [--without PART] [--seasonal-rnn WEIGHTS]

DIRECTORY holds NAME.parquet (unique_id, ds, y) and a catalog.json with each table's `horizon` and
`season`. A model is a preset of `auto` or a name in peer.py. Up to 60 series of a table are
forecast from 2 to 20 cut-offs in its last quarter. rnncast is fitted at the first and the middle
one. Scores are relative to seasonal naive, and aggregated over tables by the geometric mean.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
import warnings
from functools import cache
from pathlib import Path
from statistics import NormalDist
from unittest import mock

import numpy as np
import pandas as pd
from peer import DECILES, PEERS, QUANTILES

import rnncast
from rnncast.calibration import quantile_scaling
from rnncast.data import metrics
from rnncast.models.methods.auto import method, training
from rnncast.models.methods.pretrained import CandidateNetwork, load_bundled_network
from rnncast.models.methods.seasonal_rnn import SeasonalRnn
from rnncast.networks.candidate.panel_features import PanelFeatures

DECILE_COLUMNS = [QUANTILES[probability] for probability in DECILES]
TARGET_CASE_COUNT = 60


def make_ablated_loader(prefix):
    """Return a loader of the bundled network with zeros in arrays whose names have `prefix`."""
    arrays = {
        name: array * (not name.startswith(prefix))
        for name, array in load_bundled_network().arrays.items()
    }
    return cache(
        lambda: CandidateNetwork(network_spec=load_bundled_network().network_spec, arrays=arrays)
    )


# Name -> (module, attribute, replacement).
ABLATIONS = {
    "encoder": (training, "load_bundled_network", make_ablated_loader("layers.")),
    "recurrence": (
        training,
        "load_bundled_network",
        make_ablated_loader(("layers.", "precedents.cell.")),
    ),
    "calendar": (method, "has_dates", lambda panel: False),
    "panel-features": (training, "compute_panel_features", lambda panel: PanelFeatures()),
    "training": (training, "list_member_names", lambda budget, panel: []),
    "interval-calibration": (quantile_scaling, "MAX_HOLDOUT_WEIGHT", 0),
}


class EvaluationTable:
    """A table and its test cases: (cut-off in steps from the end, history, actual values)."""

    def __init__(self, path, horizon, season):
        rows = pd.read_parquet(path, columns=["unique_id", "ds", "y"])
        self.rows = rows.sort_values(["unique_id", "ds"], ignore_index=True)
        self.horizon, self.season, groups = horizon, season, self.rows.groupby("unique_id")
        self.steps_from_end, lengths = groups.cumcount(ascending=False), groups.size()
        scored_ids = lengths.index[:: math.ceil(len(lengths) / TARGET_CASE_COUNT)]
        cutoff_count = min(max(math.ceil(TARGET_CASE_COUNT / len(scored_ids)), 2), 20)
        max_span = (cutoff_count - 1) * (horizon + horizon // 8 + 1)
        span = max(min(int(lengths.median()) // 4 - horizon, max_span), 0)
        offsets = np.linspace(0, span, cutoff_count).round().astype(int)
        self.cutoffs = np.unique(horizon + offsets)[::-1]
        self.cases = [
            (cutoff, series.iloc[:-cutoff], series["y"].to_numpy(float)[-cutoff:][:horizon])
            for cutoff in self.cutoffs
            for series in map(groups.get_group, scored_ids)
            if series["y"].iloc[:-cutoff].count() >= max(season + 2, 8)
        ]

    def forecast_rnncast(self, **options):
        """Return deciles [case, step, decile] from `rnncast.fit` with `options`."""
        forecasts = []
        for cutoffs in np.array_split(self.cutoffs, min(len(self.cutoffs), 2)):
            history = self.rows[self.steps_from_end >= cutoffs[0]]
            model = rnncast.fit(history, self.horizon, gaps="missing", quiet=True, **options)
            for cutoff in cutoffs:
                input_table = pd.concat(
                    case_history
                    for case_cutoff, case_history, _ in self.cases
                    if case_cutoff == cutoff
                )
                # Missing values after the last observation extend the required horizon.
                observed_rows = input_table.dropna()
                steps = self.steps_from_end[observed_rows.index].groupby(observed_rows["unique_id"])
                blank_count = int(steps.min().max() - cutoff)
                predict_options = {"level": [20, 40, 60, 80], "point": "median", "quiet": True}
                forecast = model.predict(
                    input_table, horizon=self.horizon + blank_count, **predict_options
                ).table
                future_rows = self.rows[
                    self.steps_from_end.between(cutoff - self.horizon, cutoff - 1)
                ]
                forecasts.append(future_rows.merge(forecast)[DECILE_COLUMNS])
        return pd.concat(forecasts).to_numpy().reshape(-1, self.horizon, len(DECILES))

    def forecast_peer(self, python, name, holidays):
        """Return deciles [case, step, decile] from the peer `name`, run by interpreter `python`."""
        input_table = pd.concat(
            history.assign(unique_id=index) for index, (_, history, _) in enumerate(self.cases)
        )
        with tempfile.TemporaryDirectory() as working_directory:
            input_table.to_parquet(source := Path(working_directory, "in.parquet"))
            target = Path(working_directory, "out.parquet")
            script = Path(__file__).with_name("peer.py")
            command = python, script, name, source, target, self.horizon, self.season
            command += (holidays,) if name == "prophet" and holidays else ()
            subprocess.run(list(map(str, command)), check=True)
            forecasts = pd.read_parquet(target)[DECILE_COLUMNS]
        return forecasts.to_numpy().reshape(-1, self.horizon, len(DECILES))

    def forecast_naive(self):
        """Return seasonal naive deciles [case, step, decile], with seasonal random-walk errors."""
        forecasts = []
        normal_quantiles = np.array([NormalDist().inv_cdf(probability) for probability in DECILES])
        for _, history, _ in self.cases:
            values = history["y"].interpolate(limit_direction="both")
            steps = np.arange(self.horizon)
            std = np.sqrt((values.diff(self.season) ** 2).mean() * (steps // self.season + 1))
            point = values.to_numpy()[steps % self.season - self.season]
            forecasts.append(point[:, None] + std[:, None] * normal_quantiles)
        return np.array(forecasts)

    def compute_scores(self, deciles):
        """Return the mean MASE, scaled quantile loss and 80% interval coverage of `deciles`."""
        rows = []
        for (_, history, actual), quantiles in zip(self.cases, deciles, strict=True):
            quantiles = quantiles.T.clip(0 if history["y"].min() >= 0 else -np.inf)
            if (scale := history["y"].diff(self.season).abs().mean()) > 0:
                loss = np.mean(
                    [metrics.compute_pinball_loss(q, actual, p) for q, p in zip(quantiles, DECILES)]
                )
                coverage = metrics.compute_coverage(quantiles[0], quantiles[-1], actual)
                rows.append(
                    (metrics.compute_mae(quantiles[4], actual) / scale, loss / scale, coverage)
                )
        return np.nanmean(rows, axis=0)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("directory", type=Path)
    parser.add_argument("--model", action="append", help="default, unless given")
    parser.add_argument("--data", action="append", help="all in the catalog by default")
    parser.add_argument("--peers", default=sys.executable, help="the Python that has the peers")
    parser.add_argument("--holidays", action="append", default=[], help="for rnncast and Prophet")
    parser.add_argument("--without", choices=ABLATIONS, help="disable a component of auto")
    parser.add_argument("--seasonal-rnn", type=Path, help="weights to use as the only network")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.without:
        mock.patch.object(*ABLATIONS[arguments.without]).start()  # raises on an unknown attribute
    if arguments.seasonal_rnn:
        network = SeasonalRnn.from_weights(arguments.seasonal_rnn.read_bytes())
        mock.patch.object(method, "fit_network", return_value=network).start()

    catalog = json.loads((arguments.directory / "catalog.json").read_text())
    holidays, rows = dict(pair.split("=") for pair in arguments.holidays), []
    for name in arguments.data or catalog:
        entry = catalog[name]
        table = EvaluationTable(
            arguments.directory / f"{name}.parquet", entry["horizon"], entry["season"]
        )
        naive_scores = table.compute_scores(table.forecast_naive())
        for model in arguments.model or ["default"]:
            start, country_code = time.perf_counter(), holidays.get(name)
            if model in PEERS:
                deciles = table.forecast_peer(arguments.peers, model, country_code)
            else:
                deciles = table.forecast_rnncast(preset=model, holidays=country_code)
            mase, loss, coverage = table.compute_scores(deciles)
            rows.append((model, mase / naive_scores[0], loss / naive_scores[1], abs(coverage - 80)))
            line = "{:20}{:12} MASE {:.3f}  SQL {:.3f}".format(name, *rows[-1])
            print(
                f"{line}  80% covers {coverage:.0f}  {time.perf_counter() - start:.1f} s",
                flush=True,
            )
    for model, model_rows in pd.DataFrame(rows).groupby(0, sort=False):
        mase, loss = np.exp(np.log(model_rows[[1, 2]]).mean())
        coverage_error = model_rows[3].mean()
        print(f"{model:32} MASE {mase:.3f}  SQL {loss:.3f}  coverage off by {coverage_error:.1f}")


if __name__ == "__main__":
    main()
