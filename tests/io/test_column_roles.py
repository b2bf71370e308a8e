"""Column roles, frequency inference and validated advice, on generated exports."""

import io
import re

import numpy as np
import pandas as pd
import pytest

import rnncast
from rnncast import InputError

pytestmark = pytest.mark.filterwarnings("ignore::rnncast.ForecastWarning")
DAYS = pd.date_range("2024-01-01", periods=84)


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def parse_advice(table, **options):
    """Return (options, summary) per validated suggestion in the error that `table` raises."""
    with pytest.raises(InputError) as error:
        rnncast.inspect(table, **options)
    matches = re.findall(r"""((?:\w+=["'][^"']+["'] )+)\(gives ([^)]+)\)""", str(error.value))
    assert matches, str(error.value)
    return [
        (dict(re.findall(r"""(\w+)=["']([^"']+)""", text)), summary) for text, summary in matches
    ]


def generate_event_times(rng, count=1500):
    seconds = rng.integers(84, size=count) * 86400 + rng.integers(8 * 3600, 18 * 3600, count)
    return DAYS[0] + pd.to_timedelta(np.sort(seconds), "s")


@pytest.mark.parametrize("column", ["ReceiptNo", "Bon", "customer_id", "Store", None])
def test_rows_are_counted_when_no_column_is_a_measure(rng, load_dataset, column):
    table = pd.DataFrame({"Sold": generate_event_times(rng), "Item": rng.choice([*"abc"], 1500)})
    values = {"customer_id": rng.integers(10**6, size=1500), "Store": 12}
    if column:
        table[column] = values.get(column, 1001 + rng.integers(3, size=1500).cumsum())
    options, summary = parse_advice(table)[0]
    assert summary.startswith("3 series, daily, target 'count'")
    dataset = load_dataset(table, **options)
    expected = pd.crosstab(table["Item"], table["Sold"].dt.date)
    np.testing.assert_array_equal(dataset.panel.values, expected.to_numpy().ravel())


def test_averaging_is_not_advised_for_counts(rng):
    table = pd.DataFrame({"Sold": generate_event_times(rng), "ReceiptNo": np.arange(1500) + 1001})
    with pytest.raises(InputError, match="count") as error:
        rnncast.inspect(table)
    assert "average" not in str(error.value)


@pytest.mark.parametrize("options", [{}, {"layout": "single"}, {"id": "Item"}, {"freq": "W"}])
def test_advice_for_order_lines_fills_empty_periods_with_zero(rng, load_dataset, options):
    days = rng.choice(DAYS[np.arange(84) // 7 % 4 != 2], 120)
    table = pd.DataFrame({"Ordered": days, "Sales": rng.uniform(5, 90, 120).round(2)})
    table["Item"] = [f"item {n}" for n in rng.integers(3 if "id" in options else 60, size=120)]
    panel = load_dataset(table, **options, **parse_advice(table, **options)[0][0]).panel
    assert panel.values.min() == 0  # NaN if a period is missing
    # Only a partial first or last week may be left out.
    assert 0.7 < panel.values.sum() / table["Sales"].sum() < 1.0001


def test_fitted_model_counts_rows_of_new_table(rng):
    table = pd.DataFrame({"opened": generate_event_times(rng)})
    model = rnncast.fit(table[:1000], 1, model="snaive", season=1, freq="D", duplicates="count")
    assert model.predict(table).table["forecast"].item() == (table["opened"] > DAYS[-1]).sum()
    with pytest.raises(InputError, match="counts rows"):
        rnncast.inspect(table.assign(y=1), duplicates="count", target="y")


def test_orders_with_column_per_item_give_series_per_item(rng, load_dataset):
    times = generate_event_times(rng, 900)
    table = pd.DataFrame({"at": times, "dow": times.day_name(), "area": rng.choice([*"NS"], 900)})
    table["flan"], table["loaf"] = np.where(rng.random(900) < 0.01, 1, np.nan), rng.poisson(2, 900)
    panel = load_dataset(table, layout="columns", freq="W", duplicates="sum", gaps="zero").panel
    expected = table.resample("W", on="at")[["flan", "loaf"]].sum()
    np.testing.assert_array_equal(panel.values, expected.to_numpy().T.ravel())


@pytest.mark.parametrize(("grid", "stride"), [("5min", 12), ("D", 7), ("h", 24)])
def test_frequency_is_inferred_from_non_blank_values(rng, load_dataset, grid, stride):
    times, values = pd.date_range("2024", periods=30 * stride, freq=grid), rng.normal(9, 1, 30)
    table = pd.DataFrame({"ds": times, "y": np.nan})
    table.loc[::stride, "y"] = values
    np.testing.assert_array_equal(load_dataset(table).panel.values, values)
    table["y"] = np.where(rng.random(len(times)) < 0.4, 1.5, np.nan)  # blanks at random are gaps
    assert len(load_dataset(table).panel.values) > 0.9 * len(times)


def test_advice_for_mean_does_not_fill_gaps_with_zero(rng, load_dataset):
    times = DAYS[0] + pd.to_timedelta(rng.uniform(50, 70, 1400).cumsum().round(3), "s")
    table = pd.DataFrame({"changed": times, "state": rng.integers(54, 57, 1400)})
    table = table.drop(range(600, 760))
    options = next(advice for advice, _ in parse_advice(table) if advice["duplicates"] == "mean")
    assert np.nanmin(load_dataset(table, **options).panel.values) >= 54


@pytest.mark.parametrize(
    "columns",
    [
        {"Supply point": 40012345678, "Meter": 7654321},
        {"latitude": 52.37, "elevation": 12},
        {"RECORD": np.arange(84) + 5000},
    ],
)
def test_constants_and_serial_numbers_are_not_forecast(rng, load_dataset, columns):
    table = pd.DataFrame(columns | {"Reading": rng.random(84), "Ends": DAYS})
    np.testing.assert_array_equal(load_dataset(table).panel.values, table["Reading"])


@pytest.mark.parametrize("values", [5, np.arange(84), np.arange(84) ** 2])
@pytest.mark.parametrize("name", ["sales", "visitor number"])
def test_only_measure_may_be_constant_or_increasing(load_dataset, values, name):
    table = pd.DataFrame({"day": DAYS, "sales": values})
    assert (
        load_dataset(table, freq="W", duplicates="sum").panel.values.sum() == table["sales"].sum()
    )
    assert load_dataset(table.rename(columns={"sales": name}), target=name).panel.lengths == [84]


@pytest.mark.parametrize("name", ["Average visit length", "Moving", "Time on page"])
@pytest.mark.parametrize("pages", [["home"], ["home", "shop"]])
def test_duration_is_not_time_of_day(rng, load_dataset, name, pages):
    table = pd.DataFrame([(day, page) for page in pages for day in DAYS], columns=["Date", "Page"])
    table["Visits"] = rng.poisson(400, len(table))
    table[name] = [
        f"0:{seconds // 60:02}:{seconds % 60:02}" for seconds in rng.integers(100, 500, len(table))
    ]
    dataset = load_dataset(table.to_csv(index=False))
    assert dataset.long_form_config.time == ("Date",)
    np.testing.assert_array_equal(dataset.panel.values, table["Visits"])


def test_kw_is_a_week_number_only_if_it_matches_the_dates(rng, load_dataset):
    table = pd.DataFrame({"time": DAYS, "kW": rng.integers(20, 40, 84)})
    assert load_dataset(table).long_form_config.target == ("kW",)
    table = table.assign(kW=DAYS.isocalendar().week.to_numpy(int), load=rng.random(84))
    assert load_dataset(table).long_form_config.target == ("load",)


def test_advice_is_validated_for_standard_input(monkeypatch):
    text = b"t,y\n1,4\n2,shut\n3,closed\n4,6\n5,5\n"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text)))
    with pytest.raises(InputError, match=r"'shut' .*'closed' \(gives 1 series.*mean value 5"):
        rnncast.inspect("-")


def test_price_of_999_is_kept_and_stuck_sensor_is_masked(rng):
    price = np.repeat([99, 999], [60, 24])
    sensor = np.where(price == 999, 999, rng.normal(20, 1, 84))
    table = pd.DataFrame({"ds": DAYS, "price": price, "sensor": sensor})
    forecast = rnncast.forecast(table, 1, model="smooth")["forecast"]
    np.testing.assert_allclose(forecast, [999, 20], rtol=0.1)


@pytest.mark.parametrize("options", [{}, {"total": "all"}, {"group": "kind", "model": "pooled"}])
def test_missing_value_code_is_excluded_from_current_month_total(rng, options):
    table = pd.DataFrame({"unique_id": np.repeat(["a", "b"], 72), "ds": np.tile(DAYS[:72], 2)})
    table = table.assign(y=rng.normal(100, 3, 144), kind=table["unique_id"].str.upper())
    table.loc[65, "y"] = 99_999
    options = {"model": "smooth", "id": "unique_id", "per": "MS"} | options
    expected = [3100, 3100, 6200] if "total" in options else [3100, 3100]
    np.testing.assert_allclose(rnncast.forecast(table, 19, **options)["forecast"], expected, 0.05)


@pytest.mark.parametrize("has_dates", [True, False])
def test_values_after_cutoff_do_not_change_backtest_forecast(rng, has_dates):
    values = rng.poisson(50 + 20 * (np.arange(84) % 7 == 0), (4, 84)).astype(float)
    values[0], values[0, 68:70], values[1, 30] = 9, 999, 99_999
    times = DAYS if has_dates else np.arange(84)
    table = pd.DataFrame(values.T, pd.Index(times, name="ds")).add_prefix("s").reset_index()
    table = table.melt("ds", var_name="unique_id", value_name="y").drop([100, 200])
    options = {"models": ["smooth"], "ignore": "2024-01-05" if has_dates else "4", "folds": 1}
    expected = rnncast.backtest(table, 14, **options).forecasts["smooth"]
    is_later = table["ds"] >= times[70]
    for later_values in (999, 99_999, 0, -5.5, 1e4 * (table.index % 3)):
        changed = table.assign(y=table["y"].mask(is_later, pd.Series(later_values, table.index)))
        actual = rnncast.backtest(changed, 14, **options).forecasts["smooth"]
        np.testing.assert_array_equal(actual, expected)
