import numpy as np
import pandas as pd
import pytest
from panels import build_panel, load_m3_sample, make_seasonal_series

import rnncast
from rnncast.data import metrics
from rnncast.data.origins import Origins
from rnncast.models import fitting
from rnncast.models.methods.auto.members import (
    TrainingBudget,
    compute_member_weights,
    configure_small_network,
    list_member_names,
)
from rnncast.models.methods.naive import SeasonalNaive
from rnncast.models.names import named_recipe
from rnncast.networks.training import programs
from rnncast.runtime import parallel

AUTO = named_recipe("auto")


def find_ensemble(forecaster):
    return next(
        predictor
        for _, predictor in forecaster.predictor.iter_predictors()
        if predictor.kind == "ensemble"
    )


def test_auto_beats_seasonal_naive_on_m3_with_calibrated_intervals():
    panel, actual = load_m3_sample(200)
    origins = Origins.at_end(panel)
    forecaster = fitting.fit_forecaster(AUTO, panel, 18, 0)[0]
    forecast = forecaster.forecast(panel, origins, 18, (0.1, 0.9))
    naive = metrics.compute_smape(SeasonalNaive().predict(panel, origins, 18).point, actual).mean()
    assert metrics.compute_smape(forecast.point, actual).mean() < 0.85 * naive
    for member in find_ensemble(forecaster).members.values():
        assert (
            metrics.compute_smape(member.predict(panel, origins, 18).point, actual).mean()
            < 0.9 * naive
        )
    assert metrics.compute_coverage(*forecast.intervals[80], actual).mean() == pytest.approx(
        80, abs=5
    )


def test_small_networks_get_weight_only_on_large_tables():
    def get_weight(count, length):
        return compute_member_weights(
            ["pretrained", "raw"], build_panel([np.ones(length)] * count, 12)
        )["raw"]

    assert get_weight(3, 80) < 0.05
    assert get_weight(1000, 80) > 0.3


def test_fast_is_the_pretrained_network(shops):
    fast, pretrained = (
        rnncast.forecast(shops, 6, preset="fast"),
        rnncast.forecast(shops, 6, model="pretrained"),
    )
    pd.testing.assert_frame_equal(fast, pretrained)


def test_training_budget_grows_with_the_panel():
    few, many = (
        configure_small_network(
            "raw", TrainingBudget(), build_panel(make_seasonal_series(n), 12)
        ).training
        for n in (9, 900)
    )
    assert few.steps < many.steps
    assert few.l2 > many.l2


@pytest.mark.parametrize(
    ("preset", "series", "members", "trained"),
    [
        ("fast", 900, 0, (0, 0)),
        ("default", 900, 0, (1, 1)),
        ("default", 45, 0, (1, 0)),
        ("fast", 1, 2, (0, 2)),
        ("default", 900, 3, (1, 3)),
        ("best", 900, 0, (4, 6)),
        ("best", 1, 0, (0, 0)),
    ],
)
def test_member_counts_of_each_preset(preset, series, members, trained):
    panel = build_panel(make_seasonal_series(series), 12)
    names = list_member_names(TrainingBudget.from_preset(preset, members), panel)
    copies = sum(name.startswith("fine-tuned") for name in names)
    assert (copies, len(names) - copies) == trained


def test_timeout_falls_back_to_the_pretrained_network():
    panel = build_panel(make_seasonal_series(60), 12)
    with parallel.limit_resources(time_limit=1e-6):
        forecaster, _, notes = fitting.fit_forecaster(AUTO, panel, 6, 0)
    assert forecaster.predictor.describe() == "the pretrained network"
    assert "no time to train and are not used: 'fine-tuned'" in notes[0].text


def test_as_on_a_gpu_members_are_batched_and_forecast_the_same(shops, monkeypatch):
    apart = rnncast.forecast(shops, 6, preset="fast", members=3)
    sizes, update = set(), programs.update_weights
    monkeypatch.setattr("rnncast.networks.training.device.has_accelerator", lambda: True)
    monkeypatch.setattr(programs, "update_weights", lambda *a: sizes.add(len(a[-1])) or update(*a))
    together = rnncast.forecast(shops, 6, preset="fast", members=3)
    assert sizes == {1, 2}  # two of one configuration, and one whose sequences are longer
    np.testing.assert_allclose(together["forecast"], apart["forecast"], rtol=0.01)
