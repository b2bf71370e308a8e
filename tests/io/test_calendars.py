"""Frequency inference, date parsing, resampling and continuation of the time index."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rnncast.data.errors import InputError
from rnncast.io import limits

pytestmark = pytest.mark.filterwarnings("error")

SEASONS = {"MS": 12, "ME": 12, "BME": 12, "BMS": 12, "WOM-2TUE": 12, "2MS": 6, "SMS": 24, "SME": 24}
SEASONS |= {"QS-JAN": 4, "QS-FEB": 4, "QE-NOV": 4, "BQE-DEC": 4, "YS-JAN": 1, "YE-JUN": 1}
SEASONS |= {"W-SUN": 52.18, "W-WED": 52.18, "2W-MON": 26.09, "D": 7, "B": 5}
SEASONS |= {"h": 24, "6h": 4, "30min": 48, "min": 1440, "10s": 360, "ms": 1000}


def build_table(times, y=None):
    return pd.DataFrame({"ds": times, "y": np.arange(len(times)) + 0.5 if y is None else y})


@pytest.mark.parametrize("freq", SEASONS)
def test_future_times_continue_anchored_frequency(load_dataset, build_naive_table, freq):
    times = pd.date_range("2019-11-20", periods=45, freq=freq)
    dataset = load_dataset(build_table(times[:30]))
    assert build_naive_table(dataset, 15).ds.tolist() == times[30:].tolist()
    assert (dataset.panel.calendar.freq, dataset.panel.seasons) == (freq, (SEASONS[freq],))
    single_row_dataset = load_dataset(
        build_table(times[30:31]), **dataclasses.asdict(dataset.read_config)
    )
    assert build_naive_table(single_row_dataset, 14).ds.tolist() == times[31:].tolist()


@pytest.mark.parametrize(
    ("times", "season"),
    [
        ([pd.Timestamp("2020-01-15 09:30") + pd.DateOffset(months=n) for n in range(90)], 12),
        ([pd.Timestamp("2020-01-30") + pd.DateOffset(months=n) for n in range(90)], 12),
        (pd.bdate_range("2024-01-01", periods=90, freq="C", weekmask="Sun Mon Tue Wed Thu"), 5),
        (pd.date_range("2024-01-01", periods=90, freq="bh"), 8),
        (pd.period_range("2020Q1", periods=90, freq="Q-MAR"), 4),
        (pd.period_range("2020-01-01", periods=90, freq="W"), 52.18),
        (pd.date_range("2024-01-01", periods=90).date, 7),
        (np.arange("1500-01", "1507-07", dtype="M8[M]").astype("M8[s]"), 12),
        (np.arange("2262-01-25", "2262-04-25", dtype="M8[D]").astype("M8[s]"), 7),
        (pd.date_range("2024-01-01", periods=90).strftime("%Y%m%d").astype(int), 7),
        (np.arange(1900, 1990), 1),
        (np.arange(-20, 430, 5, dtype=np.int32), 1),
    ],
)
def test_future_times_continue_other_calendars_and_dtypes(
    load_dataset, build_naive_table, times, season
):
    table = build_table(times)
    dataset = load_dataset(table[:75])
    pd.testing.assert_series_equal(
        build_naive_table(dataset, 15).ds, table.ds[75:].reset_index(drop=True)
    )
    assert dataset.panel.seasons == (season,)
    reread_dataset = load_dataset(table[:75], **dataclasses.asdict(dataset.read_config))
    assert reread_dataset.panel.calendar == dataset.panel.calendar


@pytest.mark.parametrize(
    ("date_format", "freq"),
    [
        *(
            (date_format, "D")
            for date_format in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%Y/%m/%d", "%Y%m%d")
        ),
        *((date_format, "D") for date_format in ("%d-%b-%y", "%B %d, %Y", "%a %d %b %Y", "%d%b%Y")),
        *(
            (date_format, "MS")
            for date_format in ("%Y-%m", "%b %Y", "%B %Y", "%b-%y", "%m/%Y", "%YM%m", "%Y%m")
        ),
        *((date_format, "MS") for date_format in ("%d/%m/%Y", "%m/%d/%Y", "%Y %b")),
        *(
            (date_format, "h")
            for date_format in ("%Y-%m-%dT%H:%M:%S", "%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p")
        ),
        ("%G-W%V", "W-MON"),
    ],
)
def test_date_format_is_inferred(load_dataset, build_naive_table, date_format, freq):
    times = pd.date_range("2020-12-01", periods=41, freq=freq)
    dataset = load_dataset(
        build_table(times[:40].strftime(date_format)).rename(columns={"ds": "date"}).to_csv()
    )
    assert (build_naive_table(dataset).date[0], dataset.panel.lengths[0]) == (times[40], 40)


@pytest.mark.parametrize(
    ("cells", "next_time"),
    [
        (["2020Q3", "2020Q4"], "2021-01-01"),
        (["2020 Q3", "2021 Q1"], "2021-04-01"),
        (["Q3 2020", "Q4 2020"], "2021-01-01"),
        (["Nov-49", "Dec-49", "Jan-50"], "1950-02-01"),
        (["Nov-68", "Dec-68", "Jan-69"], "1969-02-01"),
        (["1st September 2020", "2nd September 2020"], "2020-09-03"),
        (["43831", "43862", "43891"], "2020-04-01"),
        (["2019", "2020"], "2021"),
        (["Week 1", "Week 2"], "3"),
        (["30/12/1600", "31/12/1600"], "1601-01-01"),
        (
            ["2024-03-30T00:00+01:00", "2024-03-31T00:00+01:00", "2024-04-01T00:00+02:00"],
            "2024-04-02 00:00:00+02:00",
        ),
        (
            ["2024-03-31T00:00+01:00", "2024-03-31T01:00+01:00", "2024-03-31T03:00+02:00"],
            "2024-03-31 04:00:00+02:00",
        ),
    ],
)
def test_period_and_offset_formats_are_parsed(load_dataset, build_naive_table, cells, next_time):
    assert (
        build_naive_table(load_dataset(build_table(cells).to_csv(index=False))).ds.astype(str)[0]
        == next_time
    )


def test_ambiguous_day_month_order_raises_error(load_dataset, build_naive_table):
    text = build_table([f"01/{n:02}/2024" for n in range(1, 7)]).to_csv(index=False)
    with pytest.raises(InputError, match=r"row 3, holds '01/02/2024'.*--dates day-first"):
        load_dataset(text)
    assert build_naive_table(load_dataset(text, dates="day-first")).ds[0] == pd.Timestamp(
        "2024-07-01"
    )
    assert build_naive_table(load_dataset(text, dates="month-first")).ds[0] == pd.Timestamp(
        "2024-01-07"
    )
    assert build_naive_table(load_dataset(text, freq="MS")).ds[0] == pd.Timestamp("2024-07-01")


@pytest.mark.parametrize(
    ("text", "next_time"),
    [
        ("Date,Hour,y\n31/12/2023,22,1\n31/12/2023,23,2\n", [pd.Timestamp("2024-01-01"), 0]),
        ("Date,Hour,y\n2023-12-31,24,1\n2024-01-01,12,2\n", [pd.Timestamp("2024-01-01"), 24]),
        (
            "Date,Time,y\n2024-01-01,09:00,1\n2024-01-01,09:30,2\n",
            [pd.Timestamp("2024-01-01"), "10:00"],
        ),
        ("Year,Month,y\n2023,11,1\n2023,12,2\n", [2024, 1]),
        ("Year,Month,y\n2023,Nov,1\n2023,Dec,2\n", [2024, "Jan"]),
        ("Year,Quarter,y\n2023,Q3,1\n2023,Q4,2\n", [2024, "Q1"]),
        ("year,week,y\n2020,51,1\n2020,52,2\n", [2020, 53]),
        ("year,month,day,y\n2024,2,27,1\n2024,2,28,2\n", [2024, 2, 29]),
    ],
)
def test_time_is_parsed_from_several_columns(load_dataset, build_naive_table, text, next_time):
    names = text.split(",y\n")[0].split(",")
    for options in ({}, {"time": names}):
        assert build_naive_table(load_dataset(text, **options)).to_dict("records") == [
            {**dict(zip(names, next_time)), "forecast": 2}
        ]


@pytest.mark.parametrize("freq", ["30min", "h", "D", "W"])
@pytest.mark.parametrize("start", ["2024-03-30", "2024-10-26"])
def test_dst_transitions_leave_no_gap(load_dataset, build_naive_table, freq, start):
    times = pd.date_range(start, periods=120, freq=freq, tz="Europe/Berlin")
    for history_length in (10, 100):
        dataset = load_dataset(build_table(times[:history_length]))
        assert dataset.panel.values.tolist() == build_table(times[:history_length]).y.tolist()
        table = build_naive_table(dataset, 120 - history_length)
        assert (table.ds.tolist(), table.ds.dtype) == (times[history_length:].tolist(), times.dtype)
    assert dataset.panel.calendar.to_local_times(dataset.panel.ends)[0] == times[100].tz_localize(
        None
    )


@pytest.mark.parametrize(
    ("data_freq", "requested_freq"),
    [
        ("MS", "ME"),
        ("MS", "D"),
        ("MS", "W"),
        ("D", "MS"),
        ("D", "B"),
        ("D", "h"),
        ("D", "1"),
        ("W-MON", "W-SUN"),
        ("QS-JAN", "QS-FEB"),
        ("QS-JAN", "M"),
    ],
)
def test_contradicting_freq_raises_error(load_dataset, data_freq, requested_freq):
    with pytest.raises(InputError, match=rf"contradict --freq {requested_freq}: .*\({data_freq}\)"):
        load_dataset(
            build_table(pd.date_range("2024-01-01", periods=12, freq=data_freq)),
            freq=requested_freq,
        )


@pytest.mark.parametrize(
    ("data_freq", "requested_freq"),
    [("MS", "M"), ("h", "H"), ("W-MON", "weekly"), ("15min", "15T")],
)
def test_frequency_aliases_are_normalized(load_dataset, data_freq, requested_freq):
    dataset = load_dataset(
        build_table(pd.date_range("2024-01-01", periods=5, freq=data_freq)), freq=requested_freq
    )
    assert dataset.read_config.freq == data_freq


def test_weekly_anchor_is_kept_per_series(load_dataset):
    days = ["2024-01-01", "2024-01-08", "2024-01-03", "2024-01-10", "2024-01-17"]
    dataset = load_dataset(build_table(pd.to_datetime(days)).assign(id=list("aabbb")))
    reordered = dataset.panel.take(np.array([1, 0]))
    table = dataset.build_result_table(reordered.ids, np.arange(2), {}, {"time": reordered.ends})
    assert table.astype(str).values.tolist() == [["b", "2024-01-24"], ["a", "2024-01-15"]]


def test_absent_rows_become_missing_values(load_dataset, extract_series):
    days = pd.date_range("2024-01-01", periods=6).delete([2, 3])
    dataset = load_dataset(build_table(days, [np.nan, 1.5, 2.5, np.nan]))
    assert extract_series(dataset) == {"the series": ("2024-01-02", [1.5, None, None, 2.5])}


def test_transaction_log_requires_gaps_option(load_dataset, extract_series):
    log = pd.DataFrame({"id": list("aaaabb"), "t": [1, 2, 6, 9, 3, 5], "y": [3, 1, 2, 1, 4, 4]})
    with pytest.raises(InputError, match=r"--gaps zero \(gives .*\) or --gaps missing \(gives"):
        load_dataset(log)
    assert extract_series(load_dataset(log, gaps="zero")) == {
        "a": ("1", [3, 1, 0, 0, 0, 2, 0, 0, 1]),
        "b": ("3", [4, 0, 4, 0, 0, 0, 0]),
    }
    assert extract_series(load_dataset(log, gaps="missing"))["b"] == ("3", [4, None, 4])


def test_duplicates_are_reported_or_aggregated(load_dataset):
    text = "id,ds,y\na,2024-01-01,1\na,2024-01-02,2\nb,2024-01-02,9\na,2024-01-02,4\n"
    with pytest.raises(InputError, match=r"'a'.*2024-01-02 \(row 3\).*\(row 5\).*--duplicates"):
        load_dataset(text)
    assert load_dataset(text, duplicates="sum").panel.values.tolist() == [1, 6, 9]
    assert load_dataset(text, duplicates="mean").panel.values.tolist() == [1, 3, 9]


@pytest.mark.parametrize("freq", ["h", "D", "B", "W", "W-WED", "MS", "ME", "QS", "QE", "YE"])
def test_transactions_are_resampled_like_pandas(load_dataset, freq):
    seconds = np.random.default_rng(0).integers(0, 400 * 86400, 300)
    sales = build_table(pd.Timestamp("2023-01-01") + pd.to_timedelta(seconds, "s"))
    with pytest.raises(InputError, match=r"not regular.*--freq W --duplicates sum"):
        load_dataset(sales)
    dataset = load_dataset(sales, freq=freq, duplicates="sum", gaps="zero")
    panel, expected = dataset.panel, sales.set_index("ds").y.resample(freq).sum()
    partial_periods = [
        note.text[20:].split(",")[0] for note in dataset.notes if "only in part" in note.text
    ]
    assert set(pd.to_datetime(partial_periods)) <= {expected.index[0], expected.index[-1]}
    actual = pd.Series(
        panel.values, panel.calendar.to_times(panel.starts + panel.ragged.step_indices)
    )
    assert actual.dropna().to_dict() == expected.drop(pd.to_datetime(partial_periods)).to_dict()


@pytest.mark.parametrize(
    ("freq", "outlying_date"),
    [
        ("D", "1900-01-01"),
        ("h", "2202-01-01"),
        ("s", "2202-01-01"),
        ("MS", "1900-01-01"),
        ("MS", "2024-03-15"),
        ("W", "2024-01-09"),
    ],
)
def test_outlying_date_is_reported(load_dataset, freq, outlying_date):
    times = [*pd.date_range("2024-01-01", periods=30, freq=freq), pd.Timestamp(outlying_date)]
    with pytest.raises(InputError, match=rf"{outlying_date} \(row 31\)"):
        load_dataset(build_table(times))


def test_series_of_different_frequencies_are_refused(load_dataset):
    times = [*pd.date_range("2024", periods=30), *pd.date_range("2024", periods=9, freq="MS")]
    with pytest.raises(InputError, match=r"differ in frequency.*series 'b'"):
        load_dataset(build_table(times).assign(id=["a"] * 30 + ["b"] * 9))


def test_series_above_max_length_raises_error(load_dataset, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SERIES_LENGTH", 9)
    with pytest.raises(InputError, match="too large"):
        load_dataset(build_table(range(10)))


def test_single_date_requires_freq(load_dataset):
    with pytest.raises(InputError, match="Give --freq"):
        load_dataset("ds,y\n2024-01-05,1\n")


@settings(
    max_examples=100, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(
    freq=st.sampled_from(list(SEASONS)),
    start=st.dates(pd.Timestamp("1975").date(), pd.Timestamp("2030").date()),
    zone=st.sampled_from([None, "UTC", "America/New_York", "Asia/Kolkata"]),
    ids=st.lists(st.text("abé0 ,", min_size=1), min_size=1, max_size=4, unique=True)
    | st.lists(st.integers(-(2**62), 2**62), min_size=1, max_size=4, unique=True),
    scale=st.sampled_from([1e-9, 1, 1e12]),
    seed=st.integers(0, 999),
)
def test_future_times_are_correct_for_random_calendars_gaps_ids_and_order(
    load_dataset, build_naive_table, freq, start, zone, ids, scale, seed
):
    rng = np.random.default_rng(seed)
    times = pd.date_range(start, periods=70, freq=freq, tz=zone)
    rows, expected = [], {}
    for name in ids:
        steps = np.arange(rng.integers(10), rng.integers(45, 65))
        steps = np.delete(steps, rng.integers(15, 34, 3))
        values = rng.normal(size=len(steps)) * scale
        rows.append(build_table(times[steps], values).assign(unique_id=name))
        expected[name] = (times[steps[-1] + 1 :][:3].tolist(), values[-1])
    table = pd.concat(rows)
    result = build_naive_table(load_dataset(table.sample(frac=1, random_state=seed)), 3)
    actual = {
        series_id: (group.ds.tolist(), group.forecast.iloc[0])
        for series_id, group in result.groupby("unique_id")
    }
    assert actual == expected
    pd.testing.assert_frame_equal(result, build_naive_table(load_dataset(table), 3))


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2018-10-30", periods=12).tz_localize(
            "America/Sao_Paulo", nonexistent="shift_forward"
        ),
        pd.date_range("2024-03-25", periods=12, tz="UTC").tz_convert("Europe/Berlin"),
    ],
    ids=["midnight is skipped", "days of UTC"],
)
def test_daily_frequency_is_kept_when_local_time_shifts(load_dataset, build_naive_table, times):
    assert (
        build_naive_table(load_dataset(build_table(times[:9])), 3).ds.tolist() == times[9:].tolist()
    )


@pytest.mark.parametrize(("freq", "steps_per_day"), [("6h", 4), ("h", 24)])
def test_single_gap_in_two_weeks_is_not_closing_time(
    load_dataset, build_naive_table, freq, steps_per_day
):
    """The absent step's time of week occurs only once within the history."""
    times = pd.date_range("2024-01-01", periods=21 * steps_per_day, freq=freq)
    history_length = 14 * steps_per_day - 1
    dataset = load_dataset(build_table(times[:history_length].delete(7 * steps_per_day - 1)))
    assert build_naive_table(dataset, 3).ds.tolist() == times[history_length:][:3].tolist()
