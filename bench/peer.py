"""Forecast a history with one peer library at its defaults. Runs in the peers' environment.

python bench/peer.py PEER HISTORY.parquet OUT.parquet HORIZON SEASON [COUNTRY]
"""

import logging
import os
import sys

import numpy as np
import pandas as pd

CORE_COUNT = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
LEVELS = 20, 40, 60, 80, 95
QUANTILES = {0.5: "forecast"}
QUANTILES |= {(100 - level) / 200: f"forecast-lo-{level}" for level in LEVELS}
QUANTILES |= {(100 + level) / 200: f"forecast-hi-{level}" for level in LEVELS}
DECILES = [n / 10 for n in range(1, 10)]
MAX_CONTEXT_LENGTH = 2048  # points of history passed to a pretrained peer


def split_series(history):
    return [rows for _, rows in history.groupby("unique_id", sort=True, observed=True)]


def build_quantile_table(history, quantiles, probabilities):
    """Return `quantiles` [series, step, probability] as a long table with rnncast's columns."""
    columns = [QUANTILES[probability] for probability in probabilities]
    ids = np.sort(history["unique_id"].unique()).repeat(len(quantiles[0]))
    return pd.DataFrame(np.concatenate(quantiles), columns=columns).assign(unique_id=ids)


def replace_dates_with_steps(history):
    steps = history.groupby("unique_id", observed=True).cumcount()
    return history[["unique_id", "y"]].assign(ds=steps)


def forecast_autoets(history, horizon, season):
    from statsforecast import StatsForecast
    from statsforecast.models import AutoETS

    engine = StatsForecast(
        [AutoETS(season_length=season, alias="forecast")], freq=1, n_jobs=CORE_COUNT
    )
    return engine.forecast(df=replace_dates_with_steps(history), h=horizon, level=list(LEVELS))


def forecast_neural(name, history, horizon):
    from neuralforecast import NeuralForecast, models

    network = getattr(models, name)(
        h=horizon, input_size=2 * horizon, alias="forecast", logger=False, enable_progress_bar=False
    )
    engine = NeuralForecast([network], freq=1)
    engine.fit(replace_dates_with_steps(history))
    return engine.predict()


def forecast_chronos_bolt_tiny(history, horizon, season):
    """Return the deciles, computed in batches of 256 series to bound memory."""
    import torch
    from chronos import BaseChronosPipeline

    pipeline = BaseChronosPipeline.from_pretrained("amazon/chronos-bolt-tiny")
    ordered = history.sort_values("unique_id", kind="stable")
    lengths = ordered.groupby("unique_id", observed=True).size().tolist()
    values = torch.tensor(ordered["y"].to_numpy(), dtype=torch.float32).split(lengths)
    batches = [
        pipeline.predict_quantiles(list(values[start : start + 256]), horizon, DECILES)[0].numpy()
        for start in range(0, len(values), 256)
    ]
    return build_quantile_table(history, np.concatenate(batches), DECILES)


def forecast_chronos2(history, horizon, season):
    import torch
    from chronos import Chronos2Pipeline

    quantiles, _ = Chronos2Pipeline.from_pretrained("amazon/chronos-2").predict_quantiles(
        [torch.tensor(rows["y"].to_numpy(), dtype=torch.float32) for rows in split_series(history)],
        prediction_length=horizon,
        quantile_levels=list(QUANTILES),
        context_length=MAX_CONTEXT_LENGTH,
    )
    return build_quantile_table(
        history, [tensor[0].float().numpy() for tensor in quantiles], QUANTILES
    )


def forecast_chronos2_bfloat16(history, horizon, season):
    """Run Chronos-2 in bfloat16: twice as fast with CPU support, many times slower without."""
    import torch

    with torch.autocast("cpu", torch.bfloat16):
        return forecast_chronos2(history, horizon, season)


def forecast_timesfm25(history, horizon, season):
    """Return the deciles, with the settings of the model card."""
    import timesfm

    values = [rows["y"].to_numpy(float) for rows in split_series(history)]
    model = timesfm.TimesFM_2p5_200M_torch.from_pretrained(
        "google/timesfm-2.5-200m-pytorch", torch_compile=False
    )
    settings = timesfm.ForecastConfig(
        max_context=min(max(map(len, values)), MAX_CONTEXT_LENGTH),
        max_horizon=horizon,
        per_core_batch_size=min(len(values), 32),
        normalize_inputs=True,
        use_continuous_quantile_head=True,
        fix_quantile_crossing=True,
    )
    model.compile(settings)
    quantiles = model.forecast(horizon, values)[1][..., 1:]
    return build_quantile_table(history, quantiles, DECILES)


def forecast_prophet(history, horizon, season, country=None):
    """Return quantiles of Prophet's predictive samples. `history` must have dates."""
    from prophet import Prophet

    logging.disable(logging.WARNING)
    quantiles = []
    for rows in split_series(history):
        model = Prophet().add_country_holidays(country) if country else Prophet()
        model.fit(rows[["ds", "y"]])
        future = model.make_future_dataframe(horizon, pd.infer_freq(rows["ds"]), False)
        samples = model.predictive_samples(future)["yhat"]
        quantiles.append(np.quantile(samples, list(QUANTILES), axis=1).T)
    return build_quantile_table(history, quantiles, QUANTILES)


PEERS = {
    "autoets": forecast_autoets,
    "chronos-2": forecast_chronos2,
    "chronos-2-bfloat16": forecast_chronos2_bfloat16,
    "chronos-bolt-tiny": forecast_chronos_bolt_tiny,
    "timesfm-2.5": forecast_timesfm25,
    "prophet": forecast_prophet,
    "nf-lstm": lambda history, horizon, _: forecast_neural("LSTM", history, horizon),
    "nf-nhits": lambda history, horizon, _: forecast_neural("NHITS", history, horizon),
}

if __name__ == "__main__":
    peer, source, target, horizon, season, *extra_arguments = sys.argv[1:]
    PEERS[peer](pd.read_parquet(source), int(horizon), int(season), *extra_arguments).to_parquet(
        target
    )
