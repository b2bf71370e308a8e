"""The kinds of covariate effect, through the public API."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rnncast


def build_table(expected, horizon, freq="W", noise=0.03, **columns):
    """Return a long table of `expected` times lognormal noise, blank in the last `horizon` steps.

    `expected` and `columns` are [series, step] or [step].
    """
    expected = np.atleast_2d(expected)
    y = expected * np.random.default_rng(1).lognormal(0, noise, expected.shape)
    y[:, -horizon:] = np.nan
    times = pd.date_range("2021-01-03", periods=expected.shape[1], freq=freq)
    columns |= {"unique_id": np.arange(len(expected))[:, None], "ds": times, "y": y}
    return pd.DataFrame(
        {name: np.broadcast_to(column, expected.shape).ravel() for name, column in columns.items()}
    )


def fit_and_predict(table, horizon, **options):
    model = rnncast.fit(table, horizon, preset="fast", **options)
    return model, model.predict(table, level=80).table


def compute_interval_widths(forecast):
    return (forecast["forecast-hi-80"] - forecast["forecast-lo-80"]).to_numpy()


def get_effect(model, name, change_pattern):
    effects = model.effects
    is_match = (effects["name"] == name) & effects["change"].str.fullmatch(change_pattern)
    (effect,) = effects[is_match].itertuples()
    return effect


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_lagged_effect_is_forecast_and_reported_with_its_lag(rng):
    spend = rng.choice([0, 0, 0, 500, 1000], 168)
    spend[-10:] = [0, 900, 0, 1000, 0, 0, 0, 0, 0, 0]
    expected = 500 + 0.4 * np.roll(spend, 2) + 0.2 * np.roll(spend, 3)
    model, forecast = fit_and_predict(build_table(expected, 8, spend=spend), 8, known="spend")
    np.testing.assert_allclose(forecast["forecast"], expected[-8:], rtol=0.05)
    assert get_effect(model, "spend", ".*, 2 weeks later").size > 30
    assert "2 weeks later" in "".join(model.summary())


def test_pre_and_post_promotion_dips_are_forecast(rng):
    promo = (rng.random((4, 128)) < 0.1) * 1
    promo[:, -10:] = np.arange(10) == 5
    expected = 100 * 2.0**promo * 0.8 ** np.roll(promo, -1, 1) * 0.7 ** np.roll(promo, 1, 1)
    _, forecast = fit_and_predict(build_table(expected, 8, promo=promo), 8, known="promo")
    np.testing.assert_allclose(forecast["forecast"], expected[:, -8:].ravel(), rtol=0.05)


@pytest.fixture(scope="module")
def price_table():
    price = np.random.default_rng(0).choice([1.99, 2.49, 2.79, 2.99], (3, 164))
    return build_table(1000 / price**2, 4, price=price)


@pytest.fixture(scope="module")
def price_model(price_table):
    return rnncast.fit(price_table, 4, preset="fast", known="price")


def test_elasticity_is_reported_as_the_effect_of_a_10_percent_cut(price_model):
    effect = get_effect(price_model, "price", "10% lower")
    assert effect.low < 100 * (0.9**-2 - 1) + 1
    assert effect.high > 100 * (0.9**-2 - 1) - 1
    assert 0 < effect.high - effect.low < 5


@pytest.mark.parametrize("extreme_price", [249, -1])
def test_extrapolated_effect_is_bounded_and_widens_the_interval(
    price_table, price_model, extreme_price
):
    def predict_at_price(price):
        prices = price_table["price"].where(price_table["y"].notna(), price)
        return price_model.predict(price_table.assign(price=prices), level=80).table

    baseline, extreme = predict_at_price(2.49), predict_at_price(extreme_price)
    assert (extreme["forecast"] / baseline["forecast"]).between(0.1, 10).all()
    baseline_widths, extreme_widths = (
        compute_interval_widths(forecast) / forecast["forecast"] for forecast in (baseline, extreme)
    )
    assert (extreme_widths > 5 * baseline_widths).all()


def test_rare_price_changes_have_a_permanent_effect():
    price = np.repeat([4, 4.4, 4.8, 5.5], [50, 55, 53, 6])
    expected = 640 * (price / 4) ** -1.7
    _, forecast = fit_and_predict(build_table(expected, 8, price=price), 8, known="price")
    np.testing.assert_allclose(forecast["forecast"], expected[-8:], rtol=0.06)


@pytest.mark.parametrize("states", [(0, 1), ("shut", "open")])
def test_structural_zero_is_exact_and_attributed_to_its_covariate(rng, states):
    is_open = rng.random(414) > 0.1
    is_open[-3] = False
    table = build_table(500.0 * is_open, 14, "D", state=np.array(states)[is_open * 1])
    forecast = rnncast.forecast(table, 14, known="state", preset="fast", level=95, explain=True)
    closed_rows = forecast[~is_open[-14:]]
    assert not closed_rows.filter(like="forecast").to_numpy().any()
    np.testing.assert_allclose(closed_rows["part-state"], -500, rtol=0.05)
    np.testing.assert_allclose(forecast["forecast"][is_open[-14:]], 500, rtol=0.03)


def test_intermittent_mean_follows_a_promotion_without_structural_zeros(rng):
    promo = (rng.random((40, 207)) < 0.15) * 1
    table = build_table(rng.poisson(0.2 * 3.0**promo), 7, "D", 0, promo=promo)
    _, forecast = fit_and_predict(table, 7, known="promo")
    means = forecast.groupby(promo[:, -7:].ravel())["forecast"].mean()
    np.testing.assert_allclose(means, [0.2, 0.6], rtol=0.2)


def test_cannibalisation_by_peers_is_forecast_at_any_block_size(rng, monkeypatch):
    promo = (rng.random((6, 2, 108)) < 0.15) * 1
    expected = (300 * 2.0**promo * 0.6 ** promo[:, ::-1]).reshape(12, -1)
    store = np.repeat(list("abcdef"), 2)[:, None]
    table = build_table(expected, 8, promo=promo.reshape(12, -1), store=store)
    model, forecast = fit_and_predict(table, 8, known="promo", static="store")
    np.testing.assert_allclose(forecast["forecast"], expected[:, -8:].ravel(), rtol=0.06)
    effect = get_effect(model, "promo", "of the others with the same store.*")
    assert effect.size == pytest.approx(-40, abs=3)
    monkeypatch.setattr("rnncast.models.forecaster.POINTS_PER_BLOCK", 250)
    pd.testing.assert_frame_equal(model.predict(table, level=80).table, forecast, rtol=1e-5)


def test_unseen_series_gets_the_effect_of_its_group(rng, tmp_path):
    promo, group = (rng.random((22, 84)) < 0.2) * 1, np.arange(22)[:, None] % 2
    promo[-2:] = np.arange(84) == 82
    expected = 100 * np.where(group, 3.0, 1.2) ** promo
    table = build_table(expected, 4, promo=promo, kind=np.where(group, "soap", "salt"))
    is_training = table["unique_id"] < 20
    model, _ = fit_and_predict(table[is_training], 4, known="promo", static="kind")
    model.save(tmp_path / "model")
    forecast = rnncast.load(tmp_path / "model").predict(table[~is_training]).table
    np.testing.assert_allclose(forecast["forecast"], expected[-2:, -4:].ravel(), rtol=0.08)


def test_long_history_of_an_unseen_series_overrides_the_global_effect(price_model):
    price = np.random.default_rng(2).choice([1.99, 2.49, 2.99], 164)
    table = build_table(np.full(164, 100.0), 4, price=price).assign(unique_id=9)
    np.testing.assert_allclose(price_model.predict(table).table["forecast"], 100, rtol=0.04)


def test_past_covariate_narrows_intervals_only_within_its_lead_time(rng):
    lead = rng.normal(0, 20, 308)
    expected = 200 + np.roll(lead, 4)
    table = build_table(expected, 8, noise=0.005, lead=lead)[:-8]
    _, forecast = fit_and_predict(table, 8, past="lead")
    np.testing.assert_allclose(forecast["forecast"][:4], expected[-8:-4], atol=1.5)
    widths = compute_interval_widths(forecast)
    assert (widths[:4] < 4).all()
    np.testing.assert_allclose(widths[4:], 2 * 1.28 * 20, rtol=0.25)


def test_rare_past_flag_predicts_a_spike_one_step_later(rng):
    flag = (rng.random(308) < 0.03) * 1
    flag[-12:] = np.arange(12) == 3
    expected = 100.0 * (1 + np.roll(flag, 1))
    _, forecast = fit_and_predict(build_table(expected, 8, flag=flag)[:-8], 8, past="flag")
    np.testing.assert_allclose(forecast["forecast"], expected[-8:], rtol=0.05)


def test_intervals_follow_a_covariate_that_changes_only_the_variance(rng):
    storm = (rng.random((8, 310)) < 0.3) * 1
    values = 100 + rng.normal(0, np.where(storm, 12, 3))
    _, forecast = fit_and_predict(build_table(values, 10, "D", 0, storm=storm), 10, known="storm")
    widths = pd.Series(compute_interval_widths(forecast)).groupby(storm[:, -10:].ravel()).mean()
    assert widths[1] > 2.5 * widths[0]
    assert widths[1] == pytest.approx(2 * 1.28 * 12, rel=0.2)


def test_saved_model_forecasts_a_heat_wave_from_two_weeks_of_history(rng, tmp_path):
    hours = np.arange(24 * 200)
    anomalies = np.interp(hours, hours[::24], rng.normal(0, 4, 200))
    temperature = 18 + 9 * np.cos(hours / 600) - 4 * np.cos(hours * np.pi / 12) + anomalies
    temperature[-24:] += 31 - temperature[-24:].mean()
    # The cooling load peaks by day; the heating load does not depend on the hour.
    cooling = 120 * np.maximum(temperature - 22, 0) * (1 - np.cos(hours * np.pi / 12))
    expected = 5000 + cooling + 80 * np.maximum(15 - temperature, 0)
    table = build_table(expected, 24, "h", 0.01, temperature=temperature)
    model, forecast = fit_and_predict(table, 24, known="temperature")
    model.save(tmp_path / "model")
    short_forecast = rnncast.load(tmp_path / "model").predict(table[-15 * 24 :]).table
    np.testing.assert_allclose(forecast["forecast"], expected[-24:], rtol=0.06)
    np.testing.assert_allclose(short_forecast["forecast"], forecast["forecast"], rtol=0.02)


@pytest.mark.parametrize(
    ("old_values", "new_value"), [([0, 0, 0, 0], 1), (["none", "none", "none", "TV"], "radio")]
)
def test_large_table_is_refitted_for_a_value_seen_only_in_the_holdout(rng, old_values, new_value):
    offer, price = rng.choice(old_values, (60, 257)).astype(object), rng.choice([2, 3], (60, 257))
    offer[:, [-12, -10, -3]] = new_value
    expected = 600 / price * np.where(offer == new_value, 2, 1)
    table = build_table(expected, 7, "D", offer=offer, price=price).infer_objects()
    _, forecast = fit_and_predict(table, 7, known=["offer", "price"])
    np.testing.assert_allclose(forecast["forecast"], expected[:, -7:].ravel(), rtol=0.1)


def test_noise_covariates_do_not_change_the_forecast(rng):
    values = 100 + np.cumsum(rng.normal(0, 1, (5, 158)), axis=1)
    columns = {f"white{index}": rng.normal(size=(5, 158)) for index in range(4)}
    columns |= {f"walk{index}": np.cumsum(rng.normal(size=158)) for index in range(3)}
    columns |= {"text": rng.choice(list("abcde"), (5, 158)), "past": rng.normal(size=(5, 158))}
    table = build_table(values, 8, **columns)
    model, forecast = fit_and_predict(table, 8, known=list(columns)[:-1], past="past")
    univariate = rnncast.forecast(table[["unique_id", "ds", "y"]].dropna(), 8, preset="fast")
    assert np.abs(forecast["forecast"] / univariate["forecast"] - 1).mean() < 0.004
    assert (model.effects["size"].abs() < 3).all()


def test_adstock_of_noise_has_no_spurious_effect_on_a_random_walk(rng):
    values = 300 * np.exp(np.cumsum(rng.normal(0, 0.02, 628)))
    columns = {f"noise{index}": rng.normal(size=628) for index in range(10)}
    model, _ = fit_and_predict(build_table(values, 28, "D", **columns), 28, known=list(columns))
    assert (model.effects["size"].abs() < 3).all()


def test_signed_series_has_effects_in_target_units(rng):
    wind = rng.random(307) < 0.3
    values = 10 - 30.0 * wind + rng.normal(size=307)
    model, forecast = fit_and_predict(
        build_table(values, 7, "D", 0, wind=wind * 1), 7, known="wind"
    )
    np.testing.assert_allclose(forecast["forecast"], 10 - 30 * wind[-7:], atol=1)
    effect = get_effect(model, "wind", "at 1 instead of 0")
    assert (effect.unit, round(effect.size)) == ("units", -30)


@pytest.mark.parametrize(("series_count", "length"), [(1, 3), (1, 9), (4, 2), (3, 30)])
@pytest.mark.parametrize("value", [0.0, 7.0, -2.0])
def test_short_and_constant_series_with_degenerate_covariates_get_finite_forecasts(
    rng, series_count, length, value
):
    shape = series_count, length + 2
    values = np.full(shape, value)
    values[1:] += rng.poisson(1, shape)[1:]
    incomplete = np.where(rng.random(shape) < 0.5, np.nan, rng.normal(size=shape))
    columns = {
        "constant": 1.0,
        "text": rng.choice(list("abc"), shape),
        "tiny": 1e-12 * rng.random(shape),
    }
    table = build_table(values, 2, noise=0, incomplete=incomplete, **columns)
    forecast = rnncast.forecast(
        table, 2, known=list(columns), past="incomplete", preset="fast", explain=True
    )
    assert np.isfinite(forecast.filter(regex="forecast|part")).all(axis=None)
    np.testing.assert_allclose(forecast["forecast"][:2], value, atol=0.5)


def test_covariate_preserves_intermittent_rates_and_closed_days():
    path = Path(__file__).parents[3] / "examples" / "shop.csv"
    options = {"known": "offer", "holidays": "GB", "ignore": "stock=out", "like": "like"}
    forecast = rnncast.forecast(path, 61, **options)
    assert forecast.query("item == 'kettle'")["forecast"].max() < 1  # its rate is 0.3 per day
    assert forecast["forecast"][forecast["date"] == "2026-12-25"].max() < 1
