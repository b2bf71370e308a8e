"""Report pages in headless Chromium."""

import io
import os
import shutil
from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import rnncast
from rnncast.data.effect import Effect

MARKUP = '</script><img src="x" onerror="console.error(1)"><b>&amp; {{ 7 * 7 }} %{y}'


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        fail_or_skip = pytest.fail if os.environ.get("CI") else pytest.skip
        fail_or_skip("The report's browser tests need chromium on PATH.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture(scope="module")
def browser_tabs(browser):
    """One cached tab each for mobile and desktop: a new tab takes seconds to compile Plotly."""
    problems, requests = [], set()

    @cache
    def get_tab(phone):
        page = browser.new_context(has_touch=phone, is_mobile=phone).new_page()
        page.set_default_timeout(120_000)
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("request", lambda request: requests.add(request.url.partition("#")[0]))
        return page

    return get_tab, problems, requests


@pytest.fixture
def open_report(browser_tabs, tmp_path_factory):
    """A function that opens a result's report. Teardown asserts no console output or request."""
    (get_tab, problems, requests), path = (
        browser_tabs,
        tmp_path_factory.getbasetemp() / "report.html",
    )

    def open_page(result, phone=False):
        page = get_tab(phone)
        page.goto("about:blank")
        page.set_viewport_size({"width": 390 if phone else 1280, "height": 800})
        page.emulate_media(media="screen")
        page.mouse.move(0, 0)
        problems.clear()
        requests.clear()
        result.report(path)
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-drawn]")
        return page

    yield open_page
    assert problems == []
    assert requests == {path.as_uri()}


def make_monthly_table(values):
    """Return a long monthly table from `values`, a mapping of id to observations."""
    wide = pd.DataFrame(values)
    wide.index = pd.date_range("2020-01-01", periods=len(wide), freq="MS", name="ds")
    return wide.reset_index().melt("ds", var_name="unique_id", value_name="y")


def read_open_table(page):
    rows = page.locator("#tables details[open] tr").all_inner_texts()
    return pd.read_csv(io.StringIO("\n".join(rows)), sep="\t", thousands=",")


def get_chart_coordinates(page, time):
    """Return the screen (x, y) of `time` at half the history chart's height."""
    page.locator("#history").scroll_into_view_if_needed()
    box = page.locator("#history .nsewdrag").first.bounding_box()
    start, end = map(pd.Timestamp, page.evaluate("getElement('history').layout.xaxis.range"))
    fraction = (pd.Timestamp(time) - start) / (end - start)
    return box["x"] + fraction * box["width"], box["y"] + box["height"] / 2


def list_series_labels(page):
    return page.locator("#rows td span").all_text_contents()


def get_trace_values(page, name):
    return page.evaluate(
        "name => document.getElementById('history').data.find(trace => trace.name === name).y", name
    )


def test_series_can_be_searched_sorted_and_selected(open_report, forecast, sales):
    data = sales.assign(item=sales["item"].replace("coffee", MARKUP))
    result = forecast(data, 6)
    page = open_report(result)
    first_order = list_series_labels(page)
    scales = data.groupby(data["store"] + " / " + data["item"])["sales"].mean()
    assert sorted(first_order) == list(scales.index)
    assert page.text_content("#label") == first_order[0]

    by_scale = list(scales.sort_values().index)
    for expected in by_scale[::-1], by_scale, first_order:
        page.get_by_role("button", name="Size").click()
        assert list_series_labels(page) == expected

    page.locator("#rows tr").nth(3).click()
    assert page.text_content("#label") == first_order[3]
    page.keyboard.press("ArrowDown")
    assert page.text_content("#label") == first_order[4]

    page.fill("#search", "ONERROR east")
    assert list_series_labels(page) == [f"east / {MARKUP}"]
    assert page.text_content("#label") == f"east / {MARKUP}"
    assert page.locator("main img, main b").count() == 0
    rows = "store == 'east' and item == @MARKUP"
    assert get_trace_values(page, "Actual") == data.query(rows)["sales"].tolist()
    expected = result.table.query(rows)["forecast"].tolist()
    assert get_trace_values(page, "Forecast")[:6] == pytest.approx(expected, abs=0.1)


def test_every_series_is_searchable_and_linkable(open_report, forecast):
    others = ["Crème brûlée", "Đà Nẵng", "t17", "50% a+b & c#d"]
    labels = [f"T{n}" for n in range(2700)] + others
    # Series sort by decreasing scale, so T17 is the last label that contains "T17".
    values = {label: 10.0 * n + np.arange(14) for n, label in enumerate(labels, 1)}
    page = open_report(forecast(make_monthly_table(values), 2, "snaive"))
    assert page.text_content("#range") == "1 to 50 of 2,704"
    searches = {
        "T17": "T17",
        "t17": "t17",
        "T1": "T1",
        "creme BRULEE": others[0],
        "da nang": others[1],
    }
    for query, label in searches.items():
        page.fill("#search", query)
        assert page.text_content("#label") == label
        assert read_open_table(page)["Forecast"].tolist() == values[label][2:4].tolist()

    page.fill("#search", "no such series")
    assert list_series_labels(page) == []
    assert page.is_visible("#no-match")
    assert page.is_hidden("#history")
    assert page.is_hidden("#tables")

    page.fill("#search", "")
    page.locator("#rows tr").last.click()
    page.keyboard.press("ArrowDown")
    assert page.text_content("#range") == "51 to 100 of 2,704"
    assert page.text_content("#label") == list_series_labels(page)[0]

    page.fill("#search", "a+b")
    page.reload()
    assert page.text_content("#label") == page.text_content("[aria-current] span") == others[3]
    page.evaluate("location.hash = '#series=T99999'")
    assert "T99999" in page.wait_for_selector("#no-match").text_content()


def test_values_can_be_copied_and_downloaded_by_keyboard(open_report, forecast, sales):
    result = forecast(sales.assign(store=sales["store"].replace("east", '=1,"é')), 6)
    page, label = open_report(result), '=1,"é / tea'
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    rows = result.table[result.table["store"] + " / " + result.table["item"] == label]
    expected = rows.filter(like="forecast")
    page.fill("#search", label)
    assert list(pd.to_datetime(read_open_table(page)["Date"])) == list(rows["month"])
    np.testing.assert_allclose(read_open_table(page).iloc[:, 1:], expected, atol=0.06)

    def tab_to(name):
        for _ in range(20):
            page.keyboard.press("Tab")
            if (
                page.evaluate(
                    "document.activeElement.ariaLabel ?? document.activeElement.innerText"
                )
                == name
            ):
                return
        pytest.fail(f"Tab never reached {name}.")

    tab_to("Copy")
    page.keyboard.press("Enter")
    page.get_by_text("Copied").wait_for()
    copied = pd.read_csv(io.StringIO(page.evaluate("navigator.clipboard.readText()")), sep="\t")
    tab_to("Download CSV")
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    for exported in copied, pd.read_csv(download.value.path()):
        assert set(exported["Series"]) == {f"'{label}"}
        np.testing.assert_allclose(exported.iloc[:, 2:], expected)
    tab_to(f"Forecast of {label}")


def test_mobile_tooltip_matches_date_and_charts_allow_scrolling(open_report, forecast):
    values = 100 + np.random.default_rng(0).integers(50, size=48)
    result = forecast(make_monthly_table({"a": values}), 12)
    page = open_report(result, phone=True)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    for time, month in ("2023-12-01", "Dec 2023"), ("2024-01-01", "Jan 2024"):
        page.touchscreen.tap(*get_chart_coordinates(page, time))
        page.locator("#history .hoverlayer", has_text=month).wait_for()
        tooltip_text = page.text_content("#history .hoverlayer")
        assert (f"Actual: {values[-1]}" in tooltip_text) == (month == "Dec 2023")
        assert ("Forecast" in tooltip_text) == (month == "Jan 2024")
    assert f"Forecast: {result.table['forecast'][0]:.1f}" in tooltip_text

    touch = page.context.new_cdp_session(page)
    for chart in "#history", ".chart":
        page.locator(chart).first.evaluate("chart => chart.scrollIntoView({block: 'center'})")
        before = page.evaluate("scrollY")
        for kind, y in ("touchStart", 400), ("touchMove", 450), ("touchMove", 520):
            points = [{"x": 200, "y": y}]
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        page.wait_for_function("before => scrollY < before - 50", arg=before)
        touch.send("Input.dispatchTouchEvent", {"type": "touchCancel", "touchPoints": []})


def test_old_outlier_is_marked_and_excluded_from_y_range(open_report, forecast):
    values = 100.0 + np.random.default_rng(0).integers(20, size=48)
    page = open_report(
        forecast(make_monthly_table({"a": np.r_[values[:5], 5000, values[6:]]}), 1, "snaive")
    )
    low, high = page.evaluate("getElement('history').layout.yaxis.range")
    assert 50 < low < 100
    assert 119 < high < 200
    assert len(get_trace_values(page, "Off the scale")) == 1
    page.mouse.move(*get_chart_coordinates(page, "2020-06-01"))
    page.locator("#history .hoverlayer", has_text="Actual: 5,000").wait_for()
    page.check("#full-history")
    assert page.evaluate("getElement('history').layout.yaxis.range")[1] > 5000


def test_total_links_to_decomposition_and_page_fits_print_width(open_report, holiday_model):
    model, data = holiday_model
    page = open_report(model.predict(data, total="all", per=1, quantile=[5, 25, 50, 75, 90, 99]))
    assert page.locator("section > h2").all_text_contents()[:3] == [
        "Totals",
        "Series",
        "Events and covariates",
    ]
    page.fill("#search", "b")
    page.locator("#section-1 a").click()
    page.locator("#label", has_text="total of all").wait_for()
    legend = page.locator("#parts .legendtext").all_text_contents()
    assert {"Base", "Season", "24 December"} <= set(legend)

    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    paper = page.locator("body").bounding_box()
    assert paper["width"] <= 718  # A4, less margins of 1 cm
    boxes = page.locator("table:visible, .svg-container > svg:first-child").evaluate_all(
        "boxes => boxes.map(box => box.getBoundingClientRect().toJSON())"
    )
    assert len(boxes) >= 6
    assert max(box["right"] for box in boxes) <= paper["x"] + paper["width"] + 1
    assert all(upper["bottom"] <= lower["top"] for upper, lower in pairwise(boxes))
    cut = "boxes => boxes.filter(box => box.scrollHeight > box.clientHeight + 1).length"
    assert page.locator(".scroll:visible, .rows").evaluate_all(cut) == 0

    page.emulate_media(media="screen")
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    page.wait_for_function("() => getElement('history').querySelector('svg').clientWidth > 700")


def test_backtest_flags_series_where_best_model_lost(open_report, sales):
    backtest = rnncast.backtest(sales, 6, models=["smooth", "pooled"])
    scores = backtest.series_scores
    errors = scores.set_index([scores["store"] + " / " + scores["item"], "model"])[
        "smape"
    ].unstack()
    lost = errors.index[errors.idxmin(axis=1) != backtest.scores["model"][0]]
    page = open_report(backtest)
    assert page.locator("[data-sort]").all_text_contents()[2:] == list(backtest.scores["model"])
    assert f"on {len(lost)} series" in page.text_content("#series > .caption")
    page.check("#flagged")
    assert 0 < len(lost) < 12
    assert sorted(list_series_labels(page)) == list(lost)
    cells = page.locator("#rows tr").first.locator("td").all_text_contents()[2:]
    expected = errors.loc[list_series_labels(page)[0], backtest.scores["model"]]
    assert list(map(float, cells)) == pytest.approx(expected.tolist(), rel=0.01)


def test_aggregated_score_links_miss_to_series(open_report, sales):
    stored = rnncast.forecast(sales[sales["month"] < "2026-07"], 6, model="smooth", per="QS")
    actuals = sales.copy()
    actuals.loc[actuals.query("store == 'west' and item == 'tea'").index[-1], "sales"] *= 9
    page = open_report(rnncast.score(stored, actuals, per="QS"))
    page.fill("#search", "east")
    page.get_by_role("link", name="west / tea").click()
    page.locator("#label", has_text="west / tea").wait_for()
    sums = (
        actuals.query("store == 'west' and item == 'tea'")["sales"][-6:]
        .to_numpy()
        .reshape(2, 3)
        .sum(1)
    )
    assert (
        get_trace_values(page, "Actual")
        == read_open_table(page)["Actual"].tolist()
        == sums.tolist()
    )


def test_backtest_escapes_model_names_and_fits_mobile_width(open_report, sales):
    name = "<b>mine</b> &amp; $x$"
    page = open_report(rnncast.backtest(sales, 6, models=rnncast.named_recipe("smooth", name=name)))
    assert page.locator("#history .legendtext").all_text_contents() == ["Actual", name, "snaive"]
    assert name in page.locator(".chart .ytick").all_text_contents()
    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 390")


def test_study_draws_every_chart(open_report, study):
    page = open_report(study)
    assert page.text_content("h1") == "Study <i>Baselines</i>"
    assert page.locator(".chart.js-plotly-plot").count() == page.locator(".chart").count() >= 4
    assert "Its lead is" in page.text_content(".findings")
    assert "Mean rank" in page.locator("#terms dt").all_text_contents()
    assert page.locator("main a, main b").count() == 0


def test_totals_over_numeric_ids_have_unique_labels(open_report, forecast, sales):
    numbers = {name: pd.factorize(sales[name])[0] for name in ("store", "item")}
    result = forecast(sales.assign(**numbers), 3, total=["store", "item"])
    page = open_report(result)
    assert len(set(list_series_labels(page))) == len(list_series_labels(page))
    page.get_by_role("link", name="total of item 2").click()
    page.wait_for_function("() => getElement('label').textContent === 'total of item 2'")
    rows = result.table[result.table["store"].isna() & (result.table["item"] == 2)]
    assert read_open_table(page)["Forecast"].tolist() == pytest.approx(
        rows["forecast"].tolist(), abs=0.5
    )


def test_running_sums_and_periods_are_labelled(open_report, forecast, sales):
    result = forecast(sales, 6, total="all", per="QS", cumulative=True)
    page = open_report(result)
    totals = page.locator("#section-1")
    assert totals.locator("h3").text_content() == "Running sums by quarter"
    assert totals.locator("th").all_text_contents()[1:3] == ["Q1 2027, running", "Q2 2027, running"]
    assert read_open_table(page)["Period"].tolist() == ["Q1 2027", "Q2 2027"]


def test_monthly_score_shows_scale_and_errors_in_same_unit(open_report):
    days = pd.date_range("2024-01-01", "2024-06-30")
    data = pd.concat(pd.DataFrame({"id": n, "ds": days, "y": y}) for n, y in [("a", 1), ("b", 100)])
    data["y"] *= np.where(data["ds"] < "2024-06", 1, np.where(data["id"] == "a", 2, 1.1))
    stored = rnncast.forecast(data[data["ds"] < "2024-06"], 30, model="snaive", per="MS")
    page = open_report(rnncast.score(stored, data))
    page.fill("#search", "a")
    assert page.locator("#rows tr").first.locator("td").all_text_contents()[1:3] == ["60", "30"]
    assert page.locator("#history .xtick").all_text_contents() == ["Jun 2024"]
    # 330 of 3,360 in all, but 50% and 9% in the two series.
    top = page.locator(".findings").text_content()
    assert "By 9.8%" in top
    assert "WAPE, 29.55, is a mean" in top


def test_exact_match_bypasses_filter_and_persists_in_url(open_report, forecast):
    values = {f"T{n}": 50.0 + n + np.arange(14) % 2 for n in (*range(12, 22), 1712)}
    values["T1712"][-2:] = np.nan
    page = open_report(forecast(make_monthly_table(values), 2, "snaive"))
    page.check("#flagged")
    assert list_series_labels(page) == ["T1712"]
    page.fill("#search", "T17")
    assert (page.text_content("#label"), list_series_labels(page)) == ("T17", ["T17", "T1712"])

    page.get_by_role("link", name="The data").click()
    page.wait_for_function("() => location.hash === '#series=T17&section=data'")
    assert page.input_value("#search") == "T17"
    page.reload()
    assert page.text_content("#label") == "T17"
    assert page.locator("#data").bounding_box()["y"] < 800


@pytest.mark.parametrize("phone", [False, True])
def test_overflowing_table_shows_scroll_hint(open_report, sales, phone):
    result = rnncast.backtest(sales, 3, models=["smooth", "pooled", "pretrained"])
    boxes = open_report(result, phone).evaluate(
        """[...document.querySelectorAll(".scroll, .rows")].map((box) => ({
             list: box.matches(".rows"),
             overflows: box.scrollWidth > box.clientWidth + 1,
             has_hint: box.previousElementSibling.matches(".scroll-hint:not([hidden])"),
           }))"""
    )
    assert all(box["overflows"] == box["has_hint"] for box in boxes)
    assert [box["overflows"] for box in boxes if box["list"]] == [phone]


def test_intermittent_forecast_is_described_as_mean(open_report, forecast):
    rng = np.random.default_rng(0)
    values = {"slow": rng.poisson(0.05, 200), "quick": rng.poisson(100, 200)}
    page = open_report(forecast(make_monthly_table(values), 3, "pretrained", level=80))
    for name in values:
        page.fill("#search", name)
        assert ("is a mean" in page.text_content("#about")) == (name == "slow")


def test_event_has_consistent_name_and_color(open_report):
    days, rng = pd.date_range("2020-06-01", "2024-12-20"), np.random.default_rng(0)
    dates = days.strftime("%m%d")
    # Series a has only the later event, so its legend lacks the earlier one.
    event_dates = {"a": ["1224"], "b": ["1222", "1224"]}
    data = pd.concat(
        pd.DataFrame({"id": n, "ds": days, "y": rng.poisson(np.where(dates.isin(e), 900, 300))})
        for n, e in event_dates.items()
    )
    model = rnncast.fit(data, 8, model="pretrained")
    page, colors = open_report(model.predict(data)), []
    for name in event_dates:
        page.fill("#search", name)
        bars = "getElement('parts').data.filter((e) => e.type).map((e) => [e.name, e.marker.color])"
        colors.append(dict(page.evaluate(bars)))
    assert colors[0]["24 December"] == colors[1]["24 December"] != colors[1]["22 December"]
    listed = page.get_by_role("region", name="Effects").locator("td:first-child")
    assert listed.all_text_contents() == model.effects["name"].tolist()


def test_new_series_is_plotted_and_links_to_donors(open_report, forecast):
    rng = np.random.default_rng(0)
    values = {name: rng.normal(100, 3, 48) for name in ("a", "b", MARKUP)}
    result = forecast(make_monthly_table(values | {"new": np.full(48, np.nan)}), 3, "pretrained")
    page = open_report(result)
    page.fill("#search", "new")
    assert "No history yet" in page.text_content("#about")
    assert "missing" not in page.text_content("#reasons")
    assert get_trace_values(page, "Forecast")[:3] == pytest.approx([100] * 3, rel=0.1)
    assert page.locator("#donors a").all_text_contents() == list(result.borrowed["new"])
    page.locator("#donors").get_by_role("link", name="a", exact=True).click()
    page.wait_for_function("() => getElement('label').textContent === 'a'")
    assert page.text_content("#donors") == ""


@pytest.fixture(scope="module")
def stockout_sales():
    """Three daily series, of which wine ends in eight zeros."""
    values = np.random.default_rng(0).poisson(50, (3, 90)).astype(float)
    values[2, -8:] = 0
    frame = pd.DataFrame(values.T, pd.date_range("2024-01-01", periods=90), ["tea", "jam", "wine"])
    table = frame.melt(var_name="item", value_name="y", ignore_index=False).reset_index(names="ds")
    return table.assign(stock=np.where(table["y"] == 0, "out", "in"))


def test_series_named_by_a_reader_warning_is_flagged(open_report, forecast, stockout_sales):
    page = open_report(forecast(stockout_sales.drop(columns="stock"), 14))
    assert page.inner_text("#label") == "wine"
    assert "8 zeros from 2024-03-23" in page.inner_text("#reasons")


def test_recent_sum_of_a_total_is_the_recorded_sum(open_report, forecast, stockout_sales):
    result = forecast(stockout_sales, 14, id="item", ignore="stock=out", total="all")
    expected = stockout_sales.groupby("item").tail(14)["y"].sum()
    assert result.figures()["recent_sum"] == pytest.approx(expected)
    assert open_report(result).inner_text("#section-1 td:nth-child(3)") == f"{expected:,.0f}"


def test_backtest_page_shows_how_often_a_quantile_was_met(open_report, sales):
    page = open_report(rnncast.backtest(sales, 6, models="smooth", quantile=95))
    assert page.locator("th", has_text="Under 95%").count() == 1


def test_enter_opens_the_first_match_and_links_keep_the_focus(
    open_report, forecast, stockout_sales
):
    page = open_report(forecast(stockout_sales.drop(columns="stock"), 14, total="all"))
    page.fill("#search", "jam")
    page.press("#search", "Enter")
    assert page.inner_text("tr:focus span") == page.inner_text("#label") == "jam"
    page.press("#section-1 a", "Enter")
    page.wait_for_selector("#label:text('total of all')")
    page.keyboard.press("Tab")
    assert page.locator("#series :focus").count() == 1


@pytest.mark.parametrize("phone", [False, True])
def test_effects_table_fits_its_card(open_report, holiday_model, monkeypatch, phone):
    model, data = holiday_model
    name, change = "price_of_the_competing_brand", "10% lower, in the step before"
    effect = Effect(name=name, change=change, size=-1234, low=-1500, high=-1100)
    assert effect.format_effect().endswith("-1,234% (-1,500 to -1,100)")
    monkeypatch.setattr(type(model.forecaster.predictor), "get_effects", lambda self: [effect] * 2)
    table = open_report(model.predict(data), phone).get_by_role(
        "region", name="Effects", exact=True
    )
    assert table.evaluate("box => box.scrollWidth <= box.clientWidth")
