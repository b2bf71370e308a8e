"""The implicit floor at zero, and the interaction of bounds and rounding with aggregation."""

import numpy as np
import pandas as pd
import pytest

import rnncast


def make_declining_table():
    """Return a declining monthly series whose trend crosses zero four months after its end."""
    noise = np.random.default_rng(0).normal(0, 500, 36)
    months = pd.date_range("2020-01-01", periods=36, freq="MS")
    return pd.DataFrame({"ds": months, "y": 1e6 - 25_000 * np.arange(36) + noise})


@pytest.mark.parametrize("model", ["pretrained", "smooth", "pooled"])
def test_negative_floor_disables_the_implicit_zero_floor(model):
    fitted = rnncast.fit(make_declining_table(), 12, model=model)
    result = fitted.predict(make_declining_table(), floor=-1e7, level=95)
    last = result.table.iloc[-1]
    assert last["forecast"] == pytest.approx(-175_000, rel=0.25)
    assert last["forecast-lo-95"] < last["forecast"] < last["forecast-hi-95"] < 0
    assert not any("held" in note.text for note in result.notes)
    assert fitted.predict(make_declining_table(), floor=-50_000).table["forecast"].min() >= -50_000


def test_zero_floor_warning_requires_a_positive_history_and_no_floor_option():
    model = rnncast.fit(make_declining_table(), 12, model="smooth")

    def has_floor_note(table, **options):
        return any("--floor" in note.text for note in model.predict(table, **options).notes)

    assert model.predict(make_declining_table()).table["forecast"].min() == 0
    assert has_floor_note(make_declining_table())
    assert not has_floor_note(make_declining_table(), floor=0)
    assert not has_floor_note(make_declining_table().assign(y=[3.0] * 6 + [0] * 30))


def test_capped_series_adds_no_variance_to_its_total(make_long_table):
    table = make_long_table(np.random.default_rng(0).poisson([[100], [20]], (2, 200)).astype(float))
    forecast = rnncast.forecast(
        table, 3, model="pretrained", season=1, total="all", cap=40, paths=500
    )
    small, total = (forecast[n : n + 3].filter(regex="forecast|path") for n in (3, 6))
    np.testing.assert_allclose(total.filter(like="80"), small.filter(like="80") + 40, atol=0.2)
    paths = total.filter(like="path")
    is_covered = paths.ge(total["forecast-lo-80"], axis=0) & paths.le(
        total["forecast-hi-80"], axis=0
    )
    assert is_covered.mean(axis=None) == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("model", ["pretrained", "smooth"])
@pytest.mark.parametrize("aggregation", [{"per": 28}, {"total": "all"}])
def test_rounding_is_applied_after_aggregation(make_long_table, model, aggregation):
    table = make_long_table(np.random.default_rng(0).poisson(0.3, (28, 200)).astype(float))
    rows = rnncast.forecast(table, 28, model=model, season=1, round=True, **aggregation)[-28:]
    assert rows["forecast"].mean() == pytest.approx(8.4, rel=0.2)
    assert rows["forecast"].between(rows["forecast-lo-80"], rows["forecast-hi-80"]).all()
    assert (rows["forecast"] % 1 == 0).all()


def test_rounding_respects_the_cap_and_a_narrow_interval(stores, make_long_table):
    stable_table = make_long_table(np.random.default_rng(0).normal(5.4, 0.01, (1, 60)))
    row = rnncast.forecast(stable_table, 1, model="pretrained", round=True).iloc[0]
    assert row["forecast-lo-80"] == row["forecast"] == 5
    table = rnncast.forecast(stores, 3, id=["store", "item"], model="smooth", round=True, cap=9.7)
    assert table.filter(like="forecast").max(axis=None) == 9


def test_ignored_values_count_in_yearly_sums_and_totals(make_long_table):
    values = np.random.default_rng(0).normal(600, 10, (2, 45))
    values[:, 38:42] = 0  # closed from March to June of the last year
    table, options = (
        make_long_table(values, "2021", "MS"),
        {"model": "smooth", "ignore": "2024-03..2024-06"},
    )
    years = rnncast.forecast(table, 3, per="YS", total="all", **options)["forecast"]
    np.testing.assert_allclose(years, [4800, 4800, 9600], rtol=0.02)
    options = {"models": "smooth", "ignore": options["ignore"], "per": "QS", "total": "all"}
    backtest_rows = rnncast.backtest(table, 2, **options | {"ignore": "2024-07..2024-07"}).forecasts
    np.testing.assert_allclose(backtest_rows["y"][:2], values[:, 42:].sum(axis=1))
    assert backtest_rows["y"][2] == pytest.approx(values[:, 42:].sum())
