"""Builders of monthly product tables with known expected values, for the cold-start tests."""

import numpy as np
import pandas as pd

import rnncast

MONTHS = pd.date_range("2020-01-01", periods=72, freq="MS")
HISTORY_LENGTH = 56  # so the first forecast is for September
FUTURE = slice(HISTORY_LENGTH, HISTORY_LENGTH + 6)
# Seasonal profiles, with a value per element of MONTHS.
FLAT = np.ones(72)
CHRISTMAS = np.where(MONTHS.month == 12, 3.0, 1.0)
SUMMER = np.exp(0.5 * np.cos(2 * np.pi * (MONTHS.month.to_numpy() - 7) / 12))


def build_item(name, expected, age=HISTORY_LENGTH, end=HISTORY_LENGTH, noise=0.04, **columns):
    """Return the `age` months before index `end`, or for `age=0` one blank row at `end`."""
    rng = np.random.default_rng(list(name.encode()))
    values = expected * np.exp(rng.normal(0, noise, len(MONTHS)))
    rows = pd.DataFrame({"item": name, "month": MONTHS, "y": values, **columns})
    return rows[end - age : end] if age else rows[end : end + 1].assign(y=np.nan)


def build_donors(profile, count=10, prefix="old", scale=100, **options):
    """Return `count` items that follow `profile`, at scales that increase from `scale`."""
    return [
        build_item(prefix + letter, scale * (1 + index / 10) * profile, **options)
        for index, letter in enumerate("abcdefghijklmnopqrst"[:count])
    ]


def concat_items(*items):
    return pd.concat(items, ignore_index=True)


def fit_model(table, horizon=6, **options):
    return rnncast.fit(table, horizon, **{"model": "pretrained", "id": "item"} | options)


def fit_predict(table, horizon=6, **options):
    return fit_model(table, horizon, **options).predict(table)


def get_forecast(result, name, column="forecast"):
    return result.frame.loc[result.frame["item"] == name, column].to_numpy()


def get_noted_series(result, substring):
    """Return the labels of the series in the notes whose text contains `substring`."""
    return {name for note in result.notes if substring in note.text for name in note.series}
