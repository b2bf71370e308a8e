"""Forecast a history with one peer of bench/planning.py. Runs in the peers' environment.

python bench/planning_peers.py PEER HISTORY.parquet OUT.parquet HORIZON SEASON [GROUPING...]
"""

import sys
import time

import numpy as np
import pandas as pd
from statsforecast import StatsForecast, models

LEVELS = [80, 95]


def forecast_ets(history, horizon, season):
    return StatsForecast([models.AutoETS(season)], freq=1).forecast(df=history, h=horizon)


def forecast_intermittent(history, horizon, season):
    methods = [models.CrostonClassic(alias="Croston"), models.IMAPA()]
    return StatsForecast(methods, freq=1).forecast(df=history, h=horizon)


def forecast_mint(history, horizon, season, *groupings):
    """Return AutoETS forecasts of all series and totals, reconciled by MinT with shrinkage."""
    from hierarchicalforecast.core import HierarchicalReconciliation
    from hierarchicalforecast.methods import MinTrace
    from hierarchicalforecast.utils import aggregate

    levels = [
        ["all"],
        *(["all", *grouping.split(",")] for grouping in groupings if grouping != "all"),
    ]
    columns = ["all", *history.columns.drop(["unique_id", "ds", "y"])]
    table = history.drop(columns="unique_id").assign(all="all")
    aggregates, summing_matrix, tags = aggregate(table, [*levels, columns])
    engine = StatsForecast([models.AutoETS(season)], freq=1)
    base = engine.forecast(df=aggregates, h=horizon, level=LEVELS, fitted=True)
    reconciled = HierarchicalReconciliation([MinTrace("mint_shrink")]).reconcile(
        Y_hat_df=base,
        Y_df=engine.forecast_fitted_values(),
        S_df=summing_matrix,
        tags=tags,
        level=LEVELS,
    )
    method_name = "AutoETS/MinTrace_method-mint_shrink"
    new_names = {
        name: name.replace(method_name, "MinT")
        for name in reconciled
        if name.startswith(method_name)
    }
    return reconciled[["unique_id", "ds", *new_names]].rename(columns=new_names)


if __name__ == "__main__":
    peer, source, target, horizon, season, *groupings = sys.argv[1:]
    history = pd.read_parquet(source)
    history["ds"] = history.groupby("unique_id").cumcount()
    by_series = history.groupby("unique_id")["y"]  # these peers reject missing values
    history["y"] = by_series.transform(lambda y: y.interpolate(limit_direction="both"))
    forecast_peer = {"ets": forecast_ets, "sparse": forecast_intermittent, "mint": forecast_mint}[
        peer
    ]
    start = time.process_time()
    with np.errstate(all="ignore"):
        forecasts = forecast_peer(history, int(horizon), int(season), *groupings)
    forecasts.assign(seconds=time.process_time() - start).to_parquet(target)
