"""Calendar effects: none is invented, a sure one is whole, and an unsure one widens."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import rnncast
from rnncast.data.forecast import QUANTILE_GRID, Forecast
from rnncast.data.origins import Origins
from rnncast.io.dataset import read_dataset
from rnncast.io.read_config import ReadConfig
from rnncast.models.methods.naive import SeasonalNaive
from rnncast.transforms.calendar.decomposition import DAY_LAGS, WEEK_LAGS, compute_baseline
from rnncast.transforms.calendar.features import CalendarFeature
from rnncast.transforms.calendar.indicators import IndicatorMatrix
from rnncast.transforms.calendar.likelihood import compute_exceedance_rates
from rnncast.transforms.calendar.wrapper import CalendarEffects


def table_of(times, values):
    values = np.atleast_2d(values).astype(float)
    names = np.repeat([f"s{n:02}" for n in range(len(values))], len(times))
    return pd.DataFrame({"shop": names, "ds": np.tile(times, len(values)), "y": values.ravel()})


def fitted(table, horizon, **options):
    return rnncast.fit(table, horizon, model="pretrained", **options)


NOTHING = {
    "noise": ("D", 760, lambda rng, n: rng.normal(100, 8, n)),
    "days without sales": ("D", 760, lambda rng, n: rng.poisson(100, n) * (rng.random(n) > 0.05)),
    "busy weeks": ("W", 156, lambda rng, n: rng.poisson(100, n) * (1 + (rng.random(n) < 0.2))),
    "slow movers": ("D", 760, lambda rng, n: rng.poisson(0.1, n)),
    "some Sundays shut": (
        "D",
        1100,
        lambda rng, n: rng.poisson(100, n) * ((rng.random(n) > 0.3) | (np.arange(n[1]) % 7 > 0)),
    ),
    "some Sundays open": (
        "D",
        1100,
        lambda rng, n: rng.poisson(100, n) * ((rng.random(n) < 0.1) | (np.arange(n[1]) % 7 > 0)),
    ),
}


@pytest.mark.parametrize("name", NOTHING)
def test_chance_makes_no_effect(name):
    freq, length, draw = NOTHING[name]
    times = pd.date_range(end="2025-09-30", periods=length, freq=freq)
    table = table_of(times, draw(np.random.default_rng(0), (40, length)))
    assert fitted(table, 7, holidays="US").effects.empty


def test_a_true_date_stands_among_days_without_sales_and_they_do_not_join_it():
    rng, times = np.random.default_rng(1), pd.date_range(end="2025-06-01", periods=800)
    rise = np.where(times.strftime("%m-%d") == "06-05", 1.5, 1)
    table = table_of(times, rng.poisson(100 * rise, (40, 800)) * (rng.random((40, 800)) > 0.05))
    model = fitted(table, 7)
    assert model.effects["name"].tolist() == ["5 June"]
    made = model.predict(table, point="median").table["forecast"].to_numpy().reshape(40, 7)
    assert np.median(made[:, 3]) == pytest.approx(150, rel=0.07)
    assert made[:, 3].min() > 110


@pytest.mark.parametrize(
    ("usual", "marked", "size"),
    [
        (10, lambda t: t.day == 1, 50_000),
        (0, lambda t: t.day == 1, 900),
        (0.3, lambda t: t.is_month_end, 5_000),
        (10, lambda t: (t - t[3]).days % 14 == 0, 1_000),
        (10, lambda t: (t - t[3]).days % 10 == 0, 1_000),
        (10, lambda t: t.is_quarter_start, 1e6),
        (200, lambda t: (t - t[3]).days % 14 == 0, 0),
    ],
)
def test_what_recurs_exactly_is_forecast_in_full(usual, marked, size):
    times = pd.date_range(end="2025-10-20", periods=790)
    values = np.where(marked(times), size, np.random.default_rng(0).poisson(usual, 790))
    table, days = table_of(times, values)[:-30], marked(times)[-30:]
    model = fitted(table, 30)
    made = model.predict(table, level=80).table
    assert days.any()
    assert len(model.effects) == 1
    for column in "forecast", "forecast-lo-80", "forecast-hi-80":
        np.testing.assert_allclose(made[column][days], size, rtol=0.02, atol=3)
    np.testing.assert_allclose(made["forecast"][~days], usual, rtol=0.15, atol=0.25)


def test_a_closed_day_is_zero_even_in_the_low_season():
    times = pd.date_range(end="2025-12-20", periods=1000)
    level = 200 * np.exp(0.5 * np.cos(2 * np.pi * (times.dayofyear - 180) / 365))
    values = np.random.default_rng(0).poisson(level * (times.strftime("%m-%d") != "12-25"))
    table = table_of(times, values)
    assert fitted(table, 7, holidays="GB").predict(table).table["forecast"][4] < 0.2


def test_features_on_the_same_days_do_not_all_make_each_other_needless():
    # The month's last days go by many names: by number, from the end, and by weekday.
    rng, times = np.random.default_rng(0), pd.date_range(end="2025-09-30", periods=760)
    late = times.days_in_month - times.day < 3
    truth = 100 * np.where(late, 1.15, 1) * rng.lognormal(0, 0.08, 760)
    table = table_of(times[:-14], rng.poisson(truth[:-14], (20, 746)))
    made = fitted(table, 14).predict(table).table["forecast"].to_numpy().reshape(20, 14)
    assert made[:, -3:].mean() / made[:, :-3].mean() == pytest.approx(1.15, abs=0.05)


def test_an_event_may_have_the_name_of_a_day_that_is_known_anyway():
    times = pd.date_range(end="2025-03-31", periods=800)
    days = pd.to_datetime(["2023-03-20", "2024-03-11", "2025-04-03"])
    values = np.random.default_rng(0).poisson(100 * (1 + times.isin(days)), (9, 800))
    table = table_of(times, values)
    table = table[(table["shop"] > "s00") | (table["ds"] > "2024-04")]  # has never seen it
    model = fitted(table, 21, events=pd.DataFrame({"name": "Easter", "date": days}))
    made = model.predict(table).table["forecast"][:21]
    np.testing.assert_allclose(made, np.where(np.arange(21) == 2, 200, 100), rtol=0.12)


@settings(max_examples=20)
@given(st.integers(0, 1000))
def test_baselines_and_medians_by_pair_agree_with_pandas(seed):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((60, 3)) < rng.random(), np.nan, rng.normal(size=(60, 3)))
    for lags in DAY_LAGS, WEEK_LAGS:
        around = pd.concat(pd.DataFrame(values).shift(lag) for lag in lags).groupby(level=0)
        expected = np.c_[around.median()[[0, 1]], around.mean()[2]]
        np.testing.assert_allclose(compute_baseline(values, lags, np.arange(3) == 2), expected)

    days = [np.unique(rng.integers(-20, 80, rng.integers(30))) for _ in range(9)]
    indicators = IndicatorMatrix(
        [CalendarFeature("", each, 0) for each in days], np.arange(61), True
    )
    frames = [pd.DataFrame(values[each[(each >= 0) & (each < 60)]]) for each in days]
    pairs = indicators.build_pairs(*np.divmod(np.arange(27), 3))
    medians = pairs.median(values[pairs.cells]).reshape(9, 3)
    np.testing.assert_allclose(medians, [each.quantile() for each in frames])
    totals = indicators.sum_rows(np.nan_to_num(values))
    np.testing.assert_allclose(totals, [each.sum() for each in frames], atol=1e-9)


def test_occurrences_that_disagree_widen_the_interval():
    times = pd.date_range(end="2025-06-25", periods=700)
    noise, paydays = np.random.default_rng(0).normal(100, 2, 700), times.day == 15
    widths = []
    for spread in 0, 0.25:
        rises = 2 * np.random.default_rng(1).lognormal(0, spread, 700)
        table = table_of(times, noise * np.where(paydays, rises, 1))[:-14]
        made = fitted(table, 14).predict(table, level=80).table
        widths.append(np.log(made["forecast-hi-80"] / made["forecast-lo-80"]).to_numpy())
    steady, varied = np.array(widths)[:, paydays[-14:]].ravel()
    assert steady < 1.5 * np.median(widths[0])
    assert varied == pytest.approx(2 * 1.28 * 0.25, rel=0.35)  # the true interval


def test_every_effect_has_one_name_in_the_summary_the_table_and_the_parts():
    rng, times = np.random.default_rng(0), pd.date_range(end="2025-04-15", periods=1400)
    eves = times.isin(pd.to_datetime(["2022-04-16", "2023-04-08", "2024-03-30"]))
    table = table_of(times, rng.poisson(100 * np.where(eves, [[3], [1], [1]], 1)))
    model = fitted(table, 7)
    (effect,) = model.effects.itertuples()
    assert (effect.name, effect.change) == ("1 day before Easter", "in 1 of 3 series")
    assert effect.low < 200 < effect.high
    assert f"{effect.name} +{effect.size:.0f}% in 1 of 3 series" in " ".join(model.summary())
    assert any(effect.name in name for name in model.predict(table, explain=True).table)

    # One that only a later table shows is named when it is applied.
    notes = fitted(table[table["shop"] > "s00"], 7).predict(table).notes
    assert any("1 day before Easter" in str(each) and "s00" in str(each) for each in notes)


@settings(max_examples=20)
@given(st.integers(0, 1000))
def test_rates_agree_with_counting(seed):
    rng = np.random.default_rng(seed)
    residuals = np.where(rng.random((200, 2)) < 0.1, np.nan, rng.standard_t(2, (200, 2)))
    sizes, rows, columns = np.array([3, -2]), rng.choice(200, 4, False), np.array([0, 0, 1, 1])
    for found, row, column in zip(
        compute_exceedance_rates(residuals, sizes, rows, columns, True), rows, columns
    ):
        seen = [day for day in range(200) if not np.isnan(residuals[day, column])]
        others = set(seen) - set(rows[columns == column])
        alike = {day for day in others if residuals[day, column] / sizes[column] >= 0.75}
        pools = [{d for d in seen if abs(d - row) <= 45}, {d for d in seen if d % 7 == row % 7}]
        shares = [(len(alike & pool) - 1) / len(pool) for pool in pools]
        assert found == pytest.approx(max((len(alike) + 0.2) / len(seen), *shares))


def test_hundreds_of_events_take_a_byte_a_step_and_get_no_effect_by_chance():
    rng, times = np.random.default_rng(0), pd.date_range(end="2025-06-30", periods=500)
    events = pd.DataFrame({"name": np.arange(200).repeat(2), "date": rng.choice(times, 400)})
    events["name"] = "event " + events["name"].astype(str)
    table = table_of(times, rng.poisson(50, (10, 500)))
    model = fitted(table, 7, events=events)
    assert len(model.effects) <= 2
    known = model.predict(table).data.panel.known
    assert known.memory_usage(index=False).sum() == 200 * 10 * 507


@settings(max_examples=15)
@given(
    st.sampled_from(["D", "B", "W", "2W", "SMS", "8h"]),
    st.sampled_from([2, 9, 40, 420]),
    st.sampled_from([1e-9, 1, 1e12]),
    st.sampled_from([0, 3, 1e6]),
    st.integers(0, 99),
)
@example("D", 420, 1, 1e6, 0)
def test_any_table_gives_finite_effects_and_ordered_quantiles(freq, length, unit, rise, seed):
    rng, times = np.random.default_rng(seed), pd.date_range("2022-11-01", periods=length, freq=freq)
    usual = [rng.poisson(20, length), rng.normal(0, 1, length), rng.poisson(0.2, length)]
    usual += [np.zeros(length), np.where(rng.random(length) < 0.5, np.nan, 5)]
    peaks = (times.day == 1) | (np.arange(length) % 10 == seed % 20)
    values = unit * np.where(peaks, rise * rng.lognormal(0, seed % 2, (5, length)), usual)
    panel = read_dataset(table_of(times, values), ReadConfig(holidays="CN")).panel
    dated = CalendarEffects(inner=SeasonalNaive()).fit(panel)
    assert all(each.low <= each.size <= each.high for each in dated.get_effects())
    ones = np.full((len(panel), 20), unit, float)
    base = Forecast(ones, ones[..., None] * np.linspace(0.5, 1.5, len(QUANTILE_GRID)))
    made = dated.build_adjustments(panel, Origins.at_end(panel), 20)[0].restore_effects(base)
    assert np.isfinite(made.quantiles).all()
    assert (np.diff(made.quantiles) >= 0).all()


@pytest.mark.parametrize("idle", [1e-4, 0.05])
def test_days_of_next_to_nothing_count_as_zeros(idle):
    rng, times = np.random.default_rng(0), pd.date_range(end="2025-12-20", periods=1000)
    eve = times.strftime("%m-%d") == "12-24"
    rare = np.maximum(rng.poisson(0.3, (3, 1000)), 2 * eve) + idle
    table = table_of(times, np.vstack([rare, rng.poisson(50 + 50 * eve, (4, 1000))]))
    made = fitted(table, 7).predict(table).table["forecast"].to_numpy().reshape(7, 7)
    assert made[:3].max() < 3
    assert made[3:, 3].mean() == pytest.approx(100, rel=0.2)
