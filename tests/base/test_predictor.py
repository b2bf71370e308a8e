"""The `Predictor` contract, for the registered methods and for new ones."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from panels import build_panel
from scipy import stats

import rnncast
from rnncast.base.predictor import Predictor
from rnncast.data.forecast import QUANTILE_GRID, Forecast
from rnncast.data.origins import Origins
from rnncast.models import registry
from rnncast.models.method import Method
from rnncast.models.methods.ensemble import Ensemble
from rnncast.models.pipeline import Pipeline, make_constant_fitter
from rnncast.transforms.constraints import ForecastConstraints


class NormalPredictor(Predictor):
    """The naive forecast with normal quantiles."""

    kind: str = "normal"
    std: float = 1

    def describe(self):
        return "a normal step"

    def predict(self, panel, origins, horizon, probabilities=QUANTILE_GRID):
        point = np.repeat(
            panel.values[origins.get_last_point_indices(panel), None], horizon, axis=1
        )
        return Forecast(point, point[..., None] + self.std * stats.norm.ppf(QUANTILE_GRID))


class UntrainedMethod(Method):
    """Needs no training and no holdout."""

    def build_pipeline(self, panel, horizon, seed):
        members = {"narrow": NormalPredictor(), "wide": NormalPredictor(std=3)}
        ensemble = Ensemble(members=members, weights=dict.fromkeys(members, 0.5))
        constraints = make_constant_fitter(ForecastConstraints(fallback=NormalPredictor()))
        return Pipeline(
            [], [], lambda history, validation_model: validation_model or ensemble, [constraints]
        )

    def get_validation_method(self):
        return None


class ValidatedMethod(UntrainedMethod):
    def get_validation_method(self):
        return self, 0.5


@pytest.mark.parametrize("method", [UntrainedMethod(), ValidatedMethod()])
@pytest.mark.parametrize("group", [None, "region"])
def test_method_with_native_quantiles_needs_only_a_registry_entry(
    regions, monkeypatch, tmp_path, method, group
):
    monkeypatch.setitem(registry.METHODS, "new", method)
    monkeypatch.setattr(
        "rnncast.serialization.files.PREDICTOR_CLASSES",
        [*registry.PREDICTOR_CLASSES, NormalPredictor],
    )
    model = rnncast.fit(regions, 6, model=rnncast.Recipe(method="new"), group=group, id="shop")
    assert (model.figures()["held_out"] is None) == (method.get_validation_method() is None)
    assert not any(note.warn for note in model.notes)
    model.save(tmp_path / "new.rnncast")
    loaded = rnncast.load(tmp_path / "new.rnncast")
    table = loaded.predict(regions, horizon=9, level=[80, 70, 99]).table
    assert len(table) == 54
    for level, tolerance in (80, 1e-9), (99, 1e-9), (70, 0.01):
        half_width = table[f"forecast-hi-{level}"] - table["forecast"]
        np.testing.assert_allclose(
            half_width, 2 * stats.norm.ppf(0.5 + level / 200), rtol=tolerance
        )


@pytest.mark.parametrize("name", [name for name in registry.METHODS if name != "arima"])
def test_shorter_horizon_is_a_prefix_and_only_networks_limit_the_horizon(shops, tiny, name):
    recipe = {"network": tiny, "auto": rnncast.named_recipe(preset="fast", members=1)}.get(
        name, name
    )
    if name == "ets":
        shops = shops[:20]
    model = rnncast.fit(shops, 6, model=recipe)
    full_table = model.predict(shops).table

    def take_prefix(table, steps):
        return (
            table.groupby(table.index // (len(table) * 6 // len(full_table)))
            .head(steps)
            .reset_index(drop=True)
        )

    pd.testing.assert_frame_equal(model.predict(shops, horizon=2).table, take_prefix(full_table, 2))
    if name == "network":
        with pytest.raises(rnncast.InputError, match="at most 6 steps ahead, not 7"):
            model.predict(shops, horizon=7)
        return
    longer = model.predict(shops, horizon=18)
    has_native_quantiles = name in ("auto", "pretrained")
    assert has_native_quantiles != ("past step 6 were not calibrated" in str(longer.notes))
    pd.testing.assert_frame_equal(take_prefix(longer.table, 6), full_table)
    assert (longer.table["forecast-hi-80"] > longer.table["forecast"]).all()


def test_shorter_horizon_starts_at_the_first_future_row(shops):
    table = shops.assign(deal=np.arange(360.0) % 5, y=shops["y"].mask(shops["month"] > "2022-06"))
    model = rnncast.fit(table, 6, model="smooth", known="deal")
    assert model.predict(table, horizon=1).table["month"].unique() == [pd.Timestamp("2022-07")]


@given(st.lists(st.lists(st.floats(-9, 9) | st.just(np.nan), min_size=1), min_size=1), st.randoms())
def test_history_range_covers_only_points_before_the_origin(series, random):
    pairs = [
        (index, step + 1)
        for index, y in enumerate(series)
        for step in range(len(y))
        if random.random() < 0.5
    ]
    pairs = pairs or [(0, 1)]
    actual = Origins(*np.array(pairs).T).compute_history_range(build_panel(series))
    expected = [pd.Series(series[index][:length]).agg(["min", "max"]) for index, length in pairs]
    np.testing.assert_array_equal(np.transpose(actual), expected)
