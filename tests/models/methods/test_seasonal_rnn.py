"""The seasonal RNN with the packaged weights."""

import numpy as np
import pytest
from panels import build_panel, load_m3_sample

from rnncast.data import metrics
from rnncast.data.origins import Origins
from rnncast.models.methods.naive import SeasonalNaive
from rnncast.models.methods.seasonal_rnn import load_seasonal_rnn
from rnncast.networks.settings import Training


def test_forecasts_of_m3_beat_seasonal_naive_with_calibrated_intervals():
    panel, actual = load_m3_sample(200)
    origins = Origins.at_end(panel)
    forecast = load_seasonal_rnn().predict(panel, origins, 18)
    naive_error = metrics.compute_smape(
        SeasonalNaive().predict(panel, origins, 18).point, actual
    ).mean()
    assert metrics.compute_smape(forecast.point, actual).mean() < 0.85 * naive_error
    assert metrics.compute_coverage(*forecast.intervals[80], actual).mean() == pytest.approx(
        80, abs=6
    )
    assert (np.diff(forecast.quantiles) >= 0).all()


def test_fine_tuning_learns_a_drift_that_is_too_weak_to_see_in_one_series():
    walks = 100 + np.random.default_rng(0).normal(-0.4, 1, (400, 20)).cumsum(axis=1)
    panel, network = build_panel(list(walks)), load_seasonal_rnn()
    training = Training(
        optimiser="clipped-adam", learning_rate=1.2e-3, anneal=True, steps=40, batch=256, l2=0
    )
    before, after = (
        np.abs(
            model.predict(panel, Origins.at_end(panel), 5).point[:, -1] - walks[:, -1] + 2
        ).mean()
        for model in (network, network.fine_tune(panel, 5, training, (0,)))
    )
    assert after < 0.7 * before


def test_seasonal_part_is_the_season_without_the_trend():
    time = np.arange(132)
    season = 20 * np.sin(time * np.pi / 6)
    panel = build_panel(
        [(100 + time + season + np.random.default_rng(0).normal(size=132))[:120]], 12
    )
    parts = load_seasonal_rnn().explain(panel, Origins.at_end(panel), 12)
    np.testing.assert_allclose(parts["season"][0], season[120:], atol=3)
