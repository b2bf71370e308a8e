"""Accuracy of `auto` on real tables: with covariates, without, and with ten noise columns added.

    python bench/covariates.py DIRECTORY [--preset P] [--data NAME]... [--run with|without|noise]...

DIRECTORY, the cut-offs and the metrics are those of everyday.py. The catalog also names each
table's `known`, `past` and `static` columns. Forecasts receive the known covariates' future values.
"""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from everyday import DECILE_COLUMNS, DECILES, EvaluationTable

import rnncast

COVARIATE_ROLES = "known", "past", "static"


class CovariateTable(EvaluationTable):
    def __init__(self, path, entry):
        super().__init__(path, entry["horizon"], entry["season"])
        self.covariates = {role: entry.get(role) or [] for role in COVARIATE_ROLES}
        self.full_table = pd.read_parquet(path).sort_values(["unique_id", "ds"], ignore_index=True)
        # Without a last value, a case's origin would depend on the future covariates.
        self.cases = [case for case in self.cases if pd.notna(case[1]["y"].iloc[-1])]

    def prepare_covariates(self, variant):
        """Return covariate names by role for `variant`. "noise" adds its columns to the table."""
        if variant != "noise":
            return self.covariates if variant == "with" else {}
        # Half are white noise and half autocorrelated, like prices and weather.
        noise = pd.DataFrame(np.random.default_rng(0).normal(size=(len(self.full_table), 10)))
        noise.iloc[:, 5:] = noise.iloc[:, 5:].ewm(halflife=10).mean()
        self.full_table[names := [f"noise{index}" for index in noise]] = noise
        known, past = self.covariates["known"], self.covariates["past"]
        return self.covariates | {"known": known + names[1:-1], "past": [*past, *names[::9]]}

    def forecast_variant(self, variant, preset):
        """Return deciles [case, step, decile] from `preset` with the covariates of `variant`."""
        covariates, forecasts = self.prepare_covariates(variant), []
        rows = self.full_table[
            ["unique_id", "ds", "y", *(name for names in covariates.values() for name in names)]
        ]
        cutoffs = sorted({cutoff for cutoff, _, _ in self.cases}, reverse=True)
        for fit_cutoffs in np.array_split(cutoffs, min(len(cutoffs), 2)):
            for cutoff in fit_cutoffs:
                ids = [
                    history["unique_id"].iloc[0]
                    for case_cutoff, history, _ in self.cases
                    if case_cutoff == cutoff
                ]
                is_scored = rows["unique_id"].isin(ids)
                history = rows[is_scored & (self.steps_from_end >= cutoff)]
                future_rows = rows[
                    is_scored & self.steps_from_end.between(cutoff - self.horizon, cutoff - 1)
                ]
                known = covariates.get("known")
                future = future_rows[["unique_id", "ds", *known]] if known else None
                if cutoff == fit_cutoffs[0]:
                    settings = {"gaps": "missing", "preset": preset, "quiet": True}
                    model = rnncast.fit(history, self.horizon, **covariates, **settings)
                result = model.predict(
                    history, future=future, level=[20, 40, 60, 80], point="median", quiet=True
                )
                forecasts.append(result.table.sort_values(["unique_id", "ds"])[DECILE_COLUMNS])
        return pd.concat(forecasts).to_numpy().reshape(-1, self.horizon, len(DECILES))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("directory", type=Path)
    parser.add_argument("--preset", default="default")
    parser.add_argument("--data", action="append", help="all in the catalog by default")
    parser.add_argument("--run", action="append", choices=["with", "without", "noise"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    catalog, rows = json.loads((arguments.directory / "catalog.json").read_text()), []
    for name in arguments.data or catalog:
        table = CovariateTable(arguments.directory / f"{name}.parquet", catalog[name])
        naive_scores = table.compute_scores(table.forecast_naive())
        for variant in arguments.run or ["with", "without", "noise"]:
            mase, loss, coverage = table.compute_scores(
                table.forecast_variant(variant, arguments.preset)
            )
            rows.append(
                (variant, mase / naive_scores[0], loss / naive_scores[1], abs(coverage - 80))
            )
            line = "{:20}{:8} MASE {:.3f}  SQL {:.3f}".format(name, *rows[-1])
            print(f"{line}  80% covers {coverage:.0f}", flush=True)
    for variant, variant_rows in pd.DataFrame(rows).groupby(0, sort=False):
        mase, loss = np.exp(np.log(variant_rows[[1, 2]]).mean())
        coverage_error = variant_rows[3].mean()
        print(f"{variant:28} MASE {mase:.3f}  SQL {loss:.3f}  coverage off by {coverage_error:.1f}")


if __name__ == "__main__":
    main()
