"""Preprocessing for networks: invertibility, causality and the individual transforms."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from panels import build_panel, make_seasonal_series

from rnncast.data.ragged import Ragged
from rnncast.networks.preprocessing.covariate_encoding import encode_columns, fit_column_encodings
from rnncast.networks.preprocessing.impute import impute_missing
from rnncast.networks.preprocessing.prepared import PreparedPanel
from rnncast.networks.preprocessing.seasonal import SeasonalProfile
from rnncast.networks.preprocessing.spec import fit_input_spec
from rnncast.networks.preprocessing.stl import decompose_stl
from rnncast.networks.settings import Preparation, resolve_window_length

H = 6
preparations = st.builds(
    lambda pair, **rest: Preparation(deseasonalise=pair[0], level=pair[1], **rest),
    st.sampled_from([("stl", "trend")])
    | st.tuples(
        st.sampled_from(["stl", "causal", "none"]), st.sampled_from(["causal", "last", "none"])
    ),
    impute=st.sampled_from(["median", "zero", "mask"]),
    stabilise=st.sampled_from(["log", "scaled-log", "scaled", "minmax"]),
    local_scale=st.booleans(),
    moving_window=st.booleans(),
)
quick_settings = settings(derandomize=True, deadline=None, max_examples=60)


def make_edge_case_panel(has_covariates):
    series = make_seasonal_series(4)
    series[1] -= series[1].mean()
    series[2][::5] = 0
    series[3][20:23] = np.nan
    panel = build_panel(series, 12)
    columns = pd.DataFrame({"x": np.random.default_rng(0).normal(size=len(panel.values))})
    return (
        replace(panel, known=columns, past=columns.rename(columns={"x": "p"}))
        if has_covariates
        else panel
    )


def build_windows_at(prepared, history_length):
    series = np.arange(len(prepared.offsets))
    steps = np.tile(np.arange(history_length - 3, history_length + 1)[:, None], len(series))
    return prepared.build_windows(series, steps, np.full((1, len(series)), 3))


@quick_settings
@given(preparations, st.booleans())
def test_every_preparation_round_trips(preparation, has_covariates):
    panel, series = make_edge_case_panel(has_covariates), np.arange(4)
    prepared = PreparedPanel(fit_input_spec(preparation, panel, H), panel)
    windows = build_windows_at(prepared, 40)
    target = (
        prepared.get_targets(series, np.full((1, 4), 40), panel.lengths) - windows.offset
    ) / windows.scale
    restored = prepared.inverse_transform(
        (windows.offset + windows.scale * target)[0].astype(float), series
    )
    np.testing.assert_allclose(
        restored, panel.extract_windows(series, np.full(4, 40), H), rtol=1e-4, atol=1e-3
    )
    assert np.isfinite(windows.inputs).all()


@quick_settings
@given(preparations, st.booleans(), st.sampled_from([30, 45]))
def test_windows_depend_on_neither_future_values_nor_other_series(
    preparation, has_covariates, history_length
):
    panel, fit_lengths = make_edge_case_panel(has_covariates), np.full(4, 30)
    spec = fit_input_spec(preparation, panel.take(np.arange(4), fit_lengths), H)
    is_future = panel.ragged.step_indices >= history_length
    perturbed = replace(panel, values=np.where(is_future, 777, panel.values))
    if has_covariates:
        perturbed = replace(perturbed, past=panel.past.mask(is_future[:, None], 9.0))
    expected = build_windows_at(PreparedPanel(spec, panel, fit_lengths), history_length)
    for actual_array, expected_array in zip(
        build_windows_at(PreparedPanel(spec, perturbed, fit_lengths), history_length), expected
    ):
        np.testing.assert_array_equal(actual_array, expected_array)
    for single, batched in zip(
        build_windows_at(
            PreparedPanel(spec, panel.take(np.array([2])), fit_lengths[:1]), history_length
        ),
        expected,
    ):
        np.testing.assert_allclose(single[:, 0], batched[:, 2], atol=1e-4)


def test_default_window_is_log_minus_seasonal_and_trend():
    panel = build_panel(make_seasonal_series(1), 12)
    logs = np.log(panel.values)
    season, trend = decompose_stl(logs, panel.ragged, panel.lengths, 12)
    windows = build_windows_at(PreparedPanel(fit_input_spec(Preparation(), panel, H), panel), 40)
    np.testing.assert_allclose(windows.inputs[-1, 0], (logs - season)[25:40] - trend[39], atol=1e-5)


def test_scaled_log_divides_by_mean_and_shifts_if_data_has_zero():
    values = np.r_[0, make_seasonal_series(1)[0]]
    panel = build_panel([values], 12)
    preparation = Preparation(stabilise="scaled-log", deseasonalise="none", level="none")
    windows = build_windows_at(PreparedPanel(fit_input_spec(preparation, panel, H), panel), 40)
    np.testing.assert_allclose(
        windows.inputs[-1, 0], np.log(values / values.mean() + 1)[25:40], atol=1e-6
    )


@pytest.mark.parametrize(
    ("rule", "horizon", "season", "length"),
    [("horizon", 56, 7, 70), ("horizon", 59, 7, 74), ("season", 56, 7, 9), ("larger", 6, 12, 15)],
)
def test_window_rule_resolves_to_expected_length(rule, horizon, season, length):
    assert resolve_window_length(rule, horizon, season, 500) == length


def test_imputation_uses_seasonal_median_or_zero():
    values, ragged = np.array([1, 10, 5, np.nan, np.nan, 30, 2, 50]), Ragged(np.array([8]))
    assert impute_missing("median", values, ragged, ragged.lengths, 2)[3:5].tolist() == [30, 2]
    assert impute_missing("zero", values, ragged, ragged.lengths, 2)[3:5].tolist() == [0, 0]


def test_causal_profile_recovers_seasonality_under_trend():
    cycle = np.array([3.0, -1, 0, -2])
    values = np.tile(cycle, 6) + 0.7 * np.arange(24)
    profile = SeasonalProfile.estimate_causal(values, Ragged(np.array([24])), 4, 0.9)
    np.testing.assert_allclose(
        profile.get_future_values(np.array([17]), 6)[0], np.tile(cycle, 2)[2:], atol=1e-4
    )
    np.testing.assert_allclose(
        profile.get_past_values(np.array([17]), 6)[0], np.tile(cycle, 2)[:6], atol=1e-4
    )


def test_promotion_affects_its_step_and_not_the_level():
    rng = np.random.default_rng(0)
    promotion = (rng.random(400 + H) < 0.2).astype(float)
    promotion[-H - 2 :] = [1, 1, 0, 0, 1, 0, 0, 0]
    panel = build_panel(
        [100 * 3 ** promotion[:400]], known=pd.DataFrame({"deal": promotion}), future_length=H
    )
    prepared = PreparedPanel(
        fit_input_spec(Preparation(deseasonalise="none", level="last"), panel, H), panel
    )
    baseline = prepared.inverse_transform(build_windows_at(prepared, 400).offset[0], np.array([0]))
    np.testing.assert_allclose(baseline[0], [100, 100, 300, 100, 100, 100], rtol=0.02)


def test_unseen_category_is_encoded_as_zeros():
    columns = fit_column_encodings(pd.DataFrame({"kind": pd.Categorical(list("aabbb"))}))
    new_frame = pd.DataFrame({"kind": pd.Categorical(list("azb"))})
    assert encode_columns(columns, new_frame, Ragged(np.ones(3, int)), None).tolist() == [
        [0, 1],
        [0, 0],
        [1, 0],
    ]
