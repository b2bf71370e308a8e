"""Every option is either used or rejected, and an unknown one gets a suggestion."""

import numpy as np
import pandas as pd
import pytest

import rnncast


@pytest.fixture
def api_calls(shops, tmp_path):
    shops = shops.assign(price=1.0)
    model = rnncast.fit(shops, 3, model="snaive")
    return {
        "forecast": lambda **options: rnncast.forecast(shops, 3, model="snaive", **options),
        "predict": lambda **options: model.predict(shops, **options),
        "predict_folder": lambda **options: model.predict_folder(
            tmp_path, tmp_path / "out", **options
        ),
        "backtest": lambda **options: rnncast.backtest(shops, 3, models="snaive", **options),
        "score": lambda **options: rnncast.score(shops, shops, **options),
        "fit": lambda **options: rnncast.fit(shops, 3, **options),
        "tune": lambda **options: rnncast.tune(shops, 3, model="stacked-gru-adam", **options),
        "inspect": lambda **options: rnncast.inspect(shops, **options),
        "plot": lambda **options: rnncast.plot(shops, shops, **options),
        "study": lambda **options: rnncast.run_study("study.toml", tmp_path, **options),
    }


@pytest.mark.filterwarnings("error::rnncast.ForecastWarning")
def test_event_passed_to_predict_is_used_or_raises_warning():
    days = pd.date_range("2024", periods=200)
    fairs = pd.DataFrame(
        {"name": "fair", "date": [*days[[17, 60, 93, 151]], pd.Timestamp("2024-07-20")]}
    )
    baseline = np.random.default_rng(0).normal(100, 2, 200)
    table = pd.DataFrame({"day": days, "y": baseline * (1 + days.isin(fairs.date))})
    forecast = rnncast.fit(table, 2, model="pretrained").predict(table, events=fairs).table
    np.testing.assert_allclose(forecast.forecast, [100, 200], rtol=0.15)
    with pytest.warns(rnncast.ForecastWarning, match=r"play no part.*'fair'"):
        rnncast.fit(table, 2, model="snaive").predict(table, events=fairs)


@pytest.mark.parametrize(
    ("call", "options", "message"),
    [
        ("forecast", {"quantile": 0.95}, "percentage from 1 to 99.9, such as 95, not 0.95"),
        ("study", {"freq": "nonsense"}, "no option 'freq'"),
        ("predict", {"time_limit": 5}, "no option 'time_limit'"),
        ("predict", {"known": "price"}, "not fitted with 'price' as known"),
        ("predict_folder", {"static": "price"}, "not fitted with 'price' as static"),
        ("backtest", {"step": 2}, "only one. Give folds"),
        ("score", {"holidays": "US"}, "holidays= has no effect"),
    ],
)
def test_option_without_effect_is_rejected(api_calls, call, options, message):
    with pytest.raises(rnncast.InputError, match=message):
        api_calls[call](**options)


@pytest.mark.parametrize(
    ("call", "keyword", "expected"),
    [
        ("forecast", "exog", "known"),
        ("forecast", "covariates", "known"),
        ("forecast", "covarites", "known"),
        ("fit", "X", "known"),
        ("inspect", "regressors", "known"),
        ("backtest", "past_covariates", "past"),
        ("predict", "X_df", "future"),
        ("predict", "h", "horizon"),
        ("forecast", "service_level", "quantile"),
        ("forecast", "levels", "level"),
        ("forecast", "holiday", "holidays"),
        ("forecast", "frequency", "freq"),
        ("forecast", "out", "output"),
        ("forecast", "time_col", "time"),
        ("backtest", "fold", "folds"),
        ("tune", "n_trials", "trials"),
        ("predict_folder", "job", "jobs"),
        ("score", "reprot", "report"),
        ("plot", "serie", "series"),
        ("study", "timelimit", "time_limit"),
    ],
)
def test_unknown_keyword_suggests_nearest_option(api_calls, call, keyword, expected):
    with pytest.raises(
        rnncast.InputError, match=rf"'{keyword}' here. Did you mean '{expected}'\?$"
    ):
        api_calls[call](**{keyword: 1})


@pytest.mark.parametrize(("call", "keyword"), [("forecast", "banana"), ("study", "exog")])
def test_unknown_keyword_without_accepted_match_lists_options(api_calls, call, keyword):
    with pytest.raises(rnncast.InputError, match=r"here\. Choose from .*jobs"):
        api_calls[call](**{keyword: 1})
