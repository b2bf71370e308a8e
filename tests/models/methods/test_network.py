from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from panels import build_panel, load_m3_sample, make_seasonal_series

import rnncast
from rnncast.data import metrics
from rnncast.data.origins import Origins
from rnncast.models.methods.naive import SeasonalNaive
from rnncast.models.methods.regression import Regression, RegressionMethod
from rnncast.models.names import named_recipe
from rnncast.runtime import parallel

PANEL = build_panel(make_seasonal_series(), 12)
SMALL_RECIPE = named_recipe(
    "stacked-gru-adam", members=3, network={"size": 4}, training={"steps": 20}
)


def fit_networks(recipe, panel, horizon, seed):
    return recipe.as_method().fit(panel, horizon, seed)


def predict_points(model, panel, origins):
    return model.predict(panel, origins, model.spec.horizon).point


def predict_from_end(model, panel):
    return predict_points(model, panel, Origins.at_end(panel))


def test_forecast_depends_on_the_seed_but_not_on_the_job_count():
    expected = predict_from_end(fit_networks(SMALL_RECIPE, PANEL, 6, 1), PANEL)
    with parallel.limit_resources(jobs=1):
        np.testing.assert_array_equal(
            predict_from_end(fit_networks(SMALL_RECIPE, PANEL, 6, 1), PANEL), expected
        )
    assert (predict_from_end(fit_networks(SMALL_RECIPE, PANEL, 6, 2), PANEL) != expected).any()


def test_ensemble_is_the_member_median_and_series_are_independent():
    model = fit_networks(SMALL_RECIPE, PANEL, 6, 0)
    member_forecasts = [
        predict_from_end(model.replace_fields(members=(member,)), PANEL) for member in model.members
    ]
    np.testing.assert_allclose(
        predict_from_end(model, PANEL), np.median(member_forecasts, axis=0), rtol=1e-5
    )
    longer_panel = build_panel([make_seasonal_series(1, 400)[0], make_seasonal_series()[3]], 12)
    np.testing.assert_allclose(
        predict_from_end(model, longer_panel)[1], predict_from_end(model, PANEL)[3], rtol=1e-5
    )


def test_single_pass_over_consecutive_origins_equals_separate_forecasts():
    # `chunk` covers the whole series, so both computations use the same history.
    recipe = named_recipe(
        "cflstm", members=1, network={"size": 4}, training={"steps": 25, "chunk": 64}
    )
    model = fit_networks(recipe, PANEL, 2, 0)
    origins = Origins(np.repeat([0, 4], 20), np.tile(np.arange(35, 55), 2))
    rolling_points = predict_points(model, PANEL, origins)
    np.testing.assert_allclose(
        predict_points(model, PANEL, origins[::2]), rolling_points[::2], rtol=1e-4
    )
    modified_panel = replace(
        PANEL, values=np.where(PANEL.ragged.step_indices >= 45, 1.0, PANEL.values)
    )
    is_unchanged = (predict_points(model, modified_panel, origins) == rolling_points).all(axis=1)
    np.testing.assert_array_equal(is_unchanged, origins.history_lengths <= 45)


def test_input_sequence_covers_the_periodic_memory():
    panel = build_panel(make_seasonal_series(1, 1500, 365), 365)
    settings = {"network": {"size": 2, "periods": 3}, "preparation": {"window": 3}}
    model = fit_networks(
        named_recipe("lstm", members=1, training={"steps": 2}, **settings), panel, 1, 0
    )
    modified_values = panel.values.copy()
    modified_values[1500 - 1 - 3 * 365] = np.median(modified_values)
    assert model.chunk > 3 * 365
    assert predict_from_end(model, replace(panel, values=modified_values)) != predict_from_end(
        model, panel
    )


def test_one_rule_ancfis_is_linear_autoregression():
    panel = build_panel(make_seasonal_series(1, 300, noise=0.1), 12)
    training = {"steps": 1, "patience": 0, "chunk": 300}
    ancfis = fit_networks(
        named_recipe(
            "ancfis",
            members=1,
            preparation={"level": "none"},
            network={"sets": 1},
            training=training,
        ),
        panel,
        1,
        0,
    )
    linear = RegressionMethod(regression=Regression(lags=15, intercept=True), is_pooled=True).fit(
        panel, 1, 0
    )
    origins = Origins(np.zeros(30, int), np.arange(270, 300))
    np.testing.assert_allclose(
        predict_points(ancfis, panel, origins), linear.predict(panel, origins, 1).point, rtol=0.005
    )


@pytest.mark.parametrize("name", ["cflstm", "lstm", "periodic-lstm", "fuzzy-lstm", "ancfis"])
def test_fuzzy_paper_models_extrapolate_a_trend(name):
    trend = 100 + 2.0 * np.arange(126)
    panel = build_panel([trend[:120] + np.random.default_rng(0).normal(0, 0.5, 120)], 12)
    recipe = named_recipe(name, members=1, training={"steps": 200})
    np.testing.assert_allclose(
        predict_from_end(fit_networks(recipe, panel, 6, 0), panel)[0], trend[120:], atol=2.5
    )


def test_registered_custom_cell_trains_and_forecasts():
    class Leaky(rnncast.Cell):
        weights: np.ndarray

        def __init__(self, inputs, size, init):
            self.weights = init.glorot(inputs, size)

        def initial(self):
            return np.zeros(self.weights.shape[1], np.float32)

        def read(self, x):
            return x @ self.weights

        def step(self, state, read):
            return state / 2 + read, state / 2 + read

    rnncast.register_cell("leaky", Leaky)
    model = fit_networks(
        SMALL_RECIPE.replace_fields(members=1, network={"cell": "leaky"}), PANEL, 6, 0
    )
    assert set(model.members[0]) == {"layers.0.weights", "head.weights"}
    assert np.isfinite(predict_from_end(model, PANEL)).all()


def test_leading_past_covariate_predicts_the_target():
    lead = np.random.default_rng(0).normal(size=601)
    panel = build_panel([10 + lead[:-1]], past=pd.DataFrame({"lead": lead[1:]}))
    model = fit_networks(named_recipe("lstm", members=1, training={"steps": 300}), panel, 1, 0)
    origins = Origins(np.zeros(50, int), np.arange(550, 600))
    assert np.abs(predict_points(model, panel, origins)[:, 0] - panel.values[550:]).mean() < 0.3


@pytest.mark.slow
def test_36_paper_models_are_finite_and_most_beat_seasonal_naive():
    panel, actual = load_m3_sample(40)
    name_parts = (
        ["stacked", "s2s", "s2sd-mw", "s2sd-nmw"],
        ["lstm", "gru", "elman"],
        ["cocob", "adam", "adagrad"],
    )
    settings = {"members": 1, "training": {"steps": 400}}
    recipes = [named_recipe("-".join(parts), **settings) for parts in product(*name_parts)]
    forecasts = parallel.run_tasks(
        lambda recipe: predict_from_end(fit_networks(recipe, panel, 18, 0), panel), recipes
    )
    assert np.isfinite(forecasts).all()
    naive_points = SeasonalNaive().predict(panel, Origins.at_end(panel), 18).point
    naive_smape = metrics.compute_smape(naive_points, actual).mean()
    assert (
        sum(metrics.compute_smape(points, actual).mean() < naive_smape for points in forecasts) > 18
    )
