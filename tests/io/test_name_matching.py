"""Mismatched names and values are matched, reported or refused, and never silently dropped."""

import warnings

import numpy as np
import pandas as pd
import pytest

import rnncast
from rnncast import ForecastWarning, InputError
from rnncast.io.dataset import read_dataset
from rnncast.options import build_read_config

pytestmark = pytest.mark.filterwarnings("ignore:These covariates play no part")
DAYS = pd.date_range("2024-01-01", periods=204)


@pytest.fixture
def history():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"shop": np.repeat(["North", "South"], 200), "day": [*DAYS[:200]] * 2})
    table["ad"] = np.where(rng.random(400) < 0.2, "TV", "none")
    table["price"] = rng.choice([1.99, 2.49, 2.99], 400) * np.repeat([1, 100], 200)
    return table.assign(y=np.where(table.ad == "TV", 300, 100) + rng.normal(0, 2, 400))


def build_future(**columns):
    return pd.concat(
        pd.DataFrame({"shop": shop, "day": DAYS[200:], **columns}) for shop in ("north", "SOUTH")
    )


def save_and_load(model, tmp_path):
    model.save(tmp_path / "model.rnncast")
    return rnncast.load(tmp_path / "model.rnncast")


def get_warnings(result):
    return [note for note in result.notes if note.warn]


def test_categories_and_ids_match_case_insensitively(history, tmp_path):
    model = save_and_load(rnncast.fit(history, 4, model="pretrained", known="ad"), tmp_path)
    future = build_future(ad=["None", "tv", "TV ", "none"])
    mixed_case = history.assign(ad=history.ad.mask(history.index % 7 == 0, history.ad.str.title()))
    for table in history, mixed_case, history.assign(ad=history.ad.str.swapcase()):
        result = model.predict(table, future=future)
        np.testing.assert_allclose(result.table.forecast, [100, 300, 300, 100] * 2, rtol=0.1)
        assert list(result.table.shop.unique()) == ["North", "South"]


def test_ids_match_across_unicode_normal_forms(history, load_dataset):
    table = history.replace({"North": "K\u00f6ln"})
    future = build_future(ad="TV").replace({"north": "Ko\u0308ln"})
    assert load_dataset(table, 4, future, known="ad").panel.format_labels() == [
        "K\u00f6ln",
        "South",
    ]


def test_unseen_category_warns_and_maps_to_baseline(history):
    model = rnncast.fit(history, 4, model="pretrained", known="ad")
    with pytest.warns(ForecastWarning, match=r"nothing of 'radio' in 'ad'.*baseline 'none'"):
        actual = model.predict(history, future=build_future(ad="radio")).table
    pd.testing.assert_frame_equal(
        actual, model.predict(history, future=build_future(ad="none")).table
    )


def test_model_keeps_categories_absent_from_short_history(history, tmp_path):
    model = save_and_load(rnncast.fit(history, 4, model="snaive", known="ad"), tmp_path)
    short_history = history[history.day >= DAYS[190]].assign(ad="none")
    result = model.predict(short_history, future=build_future(ad="tv"))
    assert ["longer history" in note.text for note in get_warnings(result)] == [True]
    assert set(result.data.panel.known.ad) == {"none", "TV"}


def test_group_labels_match_case_insensitively(history):
    table = history.assign(kind=history.shop.map({"North": "Big", "South": "Small"}))
    model = rnncast.fit(table, 4, model="pooled", group="kind", id="shop")
    actual = model.predict(table.assign(kind=table.kind.str.lower())).table
    pd.testing.assert_frame_equal(actual, model.predict(table).table)


def test_covariate_names_match_case_insensitively(history):
    table = history.assign(kind=history.shop.str[0])
    model = rnncast.fit(table, 4, model="pretrained", id="shop", known="ad", static="kind")
    expected = model.predict(table, future=build_future(ad="TV")).table
    upper_case_table = table.rename(columns=str.upper)
    actual = model.predict(upper_case_table, future=build_future(ad="TV"), known="AD").table
    np.testing.assert_equal(actual.forecast.to_numpy(), expected.forecast.to_numpy())


def test_case_variant_ids_merge_unless_times_overlap(history, load_dataset):
    mixed_case = history.assign(shop=history.shop.mask(history.index > 390, "SOUTH"))
    assert (
        load_dataset(mixed_case).panel.compute_digest()
        == load_dataset(history).panel.compute_digest()
    )
    overlapping = load_dataset(history.replace({"South": "NORTH"}))
    assert overlapping.panel.format_labels() == ["NORTH", "North"]
    assert "Kept apart" in get_warnings(overlapping)[0].text


@pytest.mark.parametrize(
    ("factors", "expected"),
    [
        ([1, 100], None),
        ([0.7, 110], None),
        ([100, 100], "'price' reaches 249, far outside the 1.99 to 2.99"),
        ([1, 10_000], "'price' reaches 24900, far outside the 1.99 to 299"),
    ],
)
def test_out_of_range_covariate_warns(history, tmp_path, factors, expected):
    model = save_and_load(rnncast.fit(history, 4, model="snaive", known="price"), tmp_path)
    future = build_future().assign(price=2.49 * np.repeat(factors, 4))
    with warnings.catch_warnings(action="ignore"):
        notes = get_warnings(model.predict(history, future=future))
    assert [note.text[: len(expected or "")] for note in notes] == ([expected] if expected else [])


def test_saved_model_uses_training_range(tmp_path):
    degrees = 12 + 14 * np.sin(np.arange(204) / 30)
    table = pd.DataFrame({"day": DAYS, "heat": degrees, "y": np.r_[degrees[:200], [np.nan] * 4]})
    model = save_and_load(rnncast.fit(table, 4, model="snaive", known="heat"), tmp_path)
    short_history = table[-12:].assign(heat=[10.0] * 8 + [25.0] * 4)
    notes = get_warnings(model.predict(short_history))
    assert ["longer history" in note.text for note in notes] == [True]
    with pytest.warns(ForecastWarning, match=r"'heat' reaches 6.*far outside the -2 to 26"):
        model.predict(table.assign(heat=degrees * 1.8 + 32))


def list_event_days(table, events, **options):
    panel = read_dataset(table, build_read_config({"events": events, **options})).panel
    flags = panel.ragged.split(panel.known["fair"].to_numpy())
    return [
        [f"{day:%d %m}" for day in DAYS[np.flatnonzero(series_flags)]] for series_flags in flags
    ]


@pytest.mark.parametrize(
    ("date_format", "options", "expected"),
    [
        ("%d/%m/%Y", {}, ["02 03", "03 03"]),
        ("%d.%m.%Y", {"time_format": "%d.%m.%Y"}, ["02 03", "03 03"]),
        ("%Y-%m-%d", {"dates": "day-first"}, ["02 03", "03 03"]),
        ("%m/%d/%Y", {}, ["03 02", "03 03"]),
    ],
)
def test_event_dates_follow_data_date_order(history, date_format, options, expected):
    table = history.assign(day=history.day.dt.strftime(date_format))
    events = pd.DataFrame({"name": ["fair", "Fair"], "date": ["02/03/2024", "03/03/2024"]})
    assert list_event_days(table, events, **options) == [expected] * 2


def test_ambiguous_event_dates_raise_error(history):
    events = pd.DataFrame({"name": "fair", "date": ["01/02/2024", "01/03/2024", "01/04/2024"]})
    with pytest.raises(InputError, match=r"events.*--dates day-first"):
        list_event_days(history, events)
    unambiguous_events = events[:1].assign(end="13/02/2024")
    assert list_event_days(history, unambiguous_events)[0][::12] == ["01 02", "13 02"]


@pytest.mark.parametrize("is_wide", [False, True])
def test_event_id_matches_case_insensitively_or_is_refused(history, is_wide):
    table = history.pivot(index="day", columns="shop", values="y") if is_wide else history
    events = pd.DataFrame({"name": "fair", "date": "2024-03-02", "Shop": ["north"]})
    assert list_event_days(table, events) == [["02 03"], []]
    with pytest.raises(InputError, match=r"is for 'Nroth'.*no such series"):
        list_event_days(table, pd.concat([events, events.assign(Shop="Nroth")]))


def test_event_may_refer_to_series_of_another_shard_or_training_table(history, tmp_path):
    events = pd.DataFrame({"name": "fair", "date": "2024-03-02", "shop": ["north"]})
    model = rnncast.fit(history, 2, model="snaive", events=events)
    history.to_parquet(tmp_path / "in", partition_cols="shop", index=False)
    with warnings.catch_warnings(action="ignore"):
        assert len(model.predict(history[200:]).table) == 2
        model.predict_folder(tmp_path / "in", tmp_path / "out", events=events)
    with pytest.raises(InputError, match="is for 'West'"):
        model.predict_folder(tmp_path / "in", tmp_path / "out", events=events.assign(shop="West"))


@pytest.fixture
def weather():
    hours = pd.date_range("2024", periods=100, freq="h")
    return pd.DataFrame({"at": hours, "heat": np.arange(100) / 2, "y": 1.5})


@pytest.mark.parametrize(
    ("hours", "horizon", "expected"),
    [
        ([*range(5), *range(8, 12)], 12, range(12)),
        (range(0, 24, 3), 11, range(11)),
        (range(2, 12, 3), 12, range(12)),
        (range(0, 12, 3), 12, [*range(10), 9, 9]),
    ],
)
def test_short_gaps_in_numeric_future_covariate_are_interpolated(
    load_dataset, weather, hours, horizon, expected
):
    dataset = load_dataset(weather[:60], horizon, weather[60:].iloc[list(hours)], known="heat")
    assert dataset.panel.known.heat[60:].tolist() == [30 + hour / 2 for hour in expected]
    assert any(note.text.startswith("Interpolated") for note in dataset.notes)


@pytest.mark.parametrize(
    ("hours", "is_flag"), [([0, 8, 9, 10, 11], False), (range(11), False), (range(0, 14, 2), True)]
)
def test_long_gaps_short_futures_and_flags_are_not_interpolated(
    load_dataset, weather, hours, is_flag
):
    weather = weather.assign(heat=weather.heat % 4 < 1) if is_flag else weather
    with pytest.raises(InputError, match="Future values of 'heat' are missing"):
        load_dataset(weather[:60], 12, weather[60:].iloc[list(hours)], known="heat")
