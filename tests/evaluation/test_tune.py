import signal
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from panels import build_panel, make_seasonal_series

import rnncast
from rnncast.evaluation import tune
from rnncast.evaluation.search_space import (
    MIN_TRAINING_STEPS,
    ParameterRange,
    apply_parameters,
    build_search_space,
)
from rnncast.evaluation.trial import (
    TrialScore,
    build_validation_splits,
    is_significantly_better,
    score_trial,
)
from rnncast.runtime import parallel

pytestmark = pytest.mark.usefixtures("isolated_cache")


@pytest.fixture
def fixed_shape_space(monkeypatch):
    """Train real networks, in a search space that needs only one compilation."""
    space = {
        "training.l2": ParameterRange(low=1e-6, high=1e-1, log=True),
        "training.noise": ParameterRange(low=1e-4, high=0.3),
    }
    monkeypatch.setattr(tune, "build_search_space", lambda *_: space)


def mock_trial_scores(monkeypatch, compute_error, fallback_fraction=lambda recipe: 0.0):
    """Replace training by `compute_error(recipe, seed)`; the search space is unchanged."""

    def score_trial_stub(task):
        recipe, _, seed = task
        return TrialScore([compute_error(recipe, seed)], fallback_fraction(recipe), 0.0)

    monkeypatch.setattr(tune, "score_trial", score_trial_stub)


@pytest.fixture
def l2_as_error(monkeypatch):
    mock_trial_scores(monkeypatch, lambda recipe, seed: recipe.training.l2)


@pytest.mark.parametrize("tuner", ["tpe", "smac"])
def test_significantly_better_trial_is_saved_as_a_recipe(shops, tiny, l2_as_error, tmp_path, tuner):
    baseline = tiny.replace_fields(training={"l2": 0.5})
    tuning = rnncast.tune(shops, 6, model=baseline, trials=4, tuner=tuner)
    assert tuning.recipe.training.l2 == tuning.trials["training.l2"].min()
    assert tuning.recipe.members == baseline.members
    assert f"Trial {tuning.trials['error'].idxmin()} is chosen" in tuning.notes[-1].text
    tuning.save(tmp_path / "best.toml")
    assert rnncast.named_recipe(tmp_path / "best.toml") == tuning.recipe


def test_trial_that_won_by_its_seed_is_not_selected(shops, tiny, monkeypatch):
    def compute_seed_dependent_error(recipe, seed):
        return 1.0 if recipe.training == tiny.training else 1.1 if seed else 0.5

    mock_trial_scores(monkeypatch, compute_seed_dependent_error)
    tuning = rnncast.tune(shops, 6, model=tiny, trials=8)
    assert tuning.trials["error"].min() == 0.5
    assert tuning.finalists["error"].tolist() == pytest.approx([1, 1.1, 1.1])
    assert tuning.recipe.replace_fields(name=tiny.name) == tiny
    assert "stays as it was given" in tuning.notes[-1].text


def test_trial_cannot_win_through_fallback_forecasts(shops, tiny, monkeypatch):
    def is_changed(recipe):
        return float(recipe.training != tiny.training)

    mock_trial_scores(monkeypatch, lambda recipe, seed: 2 - is_changed(recipe), is_changed)
    assert rnncast.tune(shops, 6, model=tiny, trials=4).recipe.training == tiny.training


@pytest.mark.parametrize(
    ("gains", "expected"),
    [
        ([[1, 1.1], [1, 0.9], [1, 1]], True),
        ([[3, 3], [3, 3], [-0.1, -0.1]], False),  # worse at one origin
        ([[5, -4], [5, -4], [5, -4]], False),  # due to one series
        ([[1, np.nan], [1, np.nan], [1, np.nan]], True),
    ],
)
def test_gain_must_exceed_its_standard_error(gains, expected):
    baseline = [TrialScore([10, 10], 0, 0)] * 3
    candidate = [TrialScore(list(10 - np.array(origin_gains)), 0, 0) for origin_gains in gains]
    assert is_significantly_better(candidate, baseline) == expected


def test_trial_score_equals_the_backtest_score(shops, tiny):
    recipe, table = tiny.replace_fields(round=True), shops.assign(y=shops["y"] / 30)
    backtest = rnncast.backtest(table, 6, models=recipe, level=None)
    actual = score_trial((recipe, backtest.backtest_forecasts.split, 0)).series_errors
    assert actual == pytest.approx(
        backtest.backtest_forecasts.scores[recipe.name]["smape"].tolist()
    )


@given(st.lists(st.integers(1, 90), min_size=1, max_size=4), st.integers(1, 20))
def test_validation_cutoffs_decrease(lengths, horizon):
    panel = build_panel([np.arange(1.0, length + 1) for length in [60, *lengths]])
    splits = build_validation_splits(panel, horizon)
    assert (
        splits[0].training_lengths[0]
        > splits[1].training_lengths[0]
        > splits[2].training_lengths[0]
    )
    for split in splits:
        assert (split.origins.history_lengths >= split.training_lengths[split.origins.series]).all()


def test_window_is_searched_and_epochs_convert_to_steps(tiny):
    space = build_search_space(tiny, build_panel(make_seasonal_series(2, 700, 7), 7), 56)
    assert space["preparation.window"] == (9, 18, 70)
    parameters = {"epochs": 20, "epoch_size": 5, "training.batch": 10}
    assert apply_parameters(parameters, tiny, 111).training.steps == 20 * 56
    assert (
        apply_parameters(parameters | {"epochs": 2}, tiny, 6).training.steps == MIN_TRAINING_STEPS
    )


def test_groups_are_tuned_separately(regions, tiny, fixed_shape_space, tmp_path):
    tuning = rnncast.tune(regions, 6, model=tiny, trials=3, group="region")
    assert tuning.trials["group"].tolist() == ["north"] * 3 + ["south"] * 3
    tuning.save(tmp_path / "best.toml")
    model = rnncast.fit(regions, 6, model=tmp_path / "best.toml")
    assert model.recipe == tuning.recipe
    assert list(model.recipe.groups) == list(model.forecaster.predictor.inner.inner.inner.members)


def test_result_depends_on_the_seed_but_not_on_jobs(shops, tiny, l2_as_error):
    def run_trials(**options):
        return rnncast.tune(shops, 6, model=tiny, trials=12, **options).trials

    pd.testing.assert_frame_equal(run_trials(jobs=1), run_trials(jobs=9))
    assert not run_trials().equals(run_trials(seed=1))


def test_search_tolerates_diverging_trials(shops, tiny, monkeypatch):
    space = {"training.weight_decay": ParameterRange(low=1e20, high=1e30, log=True)}
    monkeypatch.setattr(tune, "build_search_space", lambda *_: space)
    tuning = rnncast.tune(shops, 6, model=tiny, trials=6)
    assert np.isinf(tuning.trials["error"]).tolist() == [False] + [True] * 5
    assert tuning.recipe.training == tiny.training


def test_time_limit_ends_the_search_after_a_round(shops, tiny, fixed_shape_space):
    trials = rnncast.tune(shops, 6, model=tiny, trials=50, time_limit=1e-6).trials
    assert len(trials) == tune.MIN_TRIALS_PER_ROUND
    assert np.isfinite(trials["error"]).all()


def test_trials_under_a_deadline_are_not_resumed_without_one(shops, tiny, monkeypatch):
    monkeypatch.setattr(tune.TrialCache, "delete_checkpoint", lambda self: None)
    mock_trial_scores(monkeypatch, lambda *_: float(parallel.has_deadline()))
    assert rnncast.tune(shops, 6, model=tiny, trials=2, time_limit=99).trials["error"].all()
    assert not rnncast.tune(shops, 6, model=tiny, trials=2).trials["error"].any()


def test_corrupt_trial_cache_is_ignored(shops, tiny, l2_as_error, isolated_cache, monkeypatch):
    monkeypatch.setattr(tune.TrialCache, "delete_checkpoint", lambda self: None)
    first = rnncast.tune(shops, 6, model=tiny, trials=2).trials
    (checkpoint_path,) = isolated_cache.glob("searches/*")
    checkpoint_path.write_text("[1, 2]")
    pd.testing.assert_frame_equal(rnncast.tune(shops, 6, model=tiny, trials=2).trials, first)


KILLED_SEARCH_SCRIPT = """
import os, signal, sys, rnncast
from rnncast.evaluation import tune

def score_or_kill(task, done=[]):
    recipe = task[0]
    if len(done) == int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)
    done.append(print(recipe.training.l2, flush=True))
    return tune.TrialScore([recipe.training.l2], 0.0, 0.0)

tune.score_trial = score_or_kill
rnncast.tune("shops.csv", 6, model="stacked-lstm-cocob", trials=8, tuner=sys.argv[1], jobs=1)
"""


@pytest.mark.parametrize("tuner", ["tpe", "smac"])
def test_killed_search_resumes_from_the_trial_cache(
    shops, python, tmp_path, isolated_cache, l2_as_error, tuner
):
    shops.to_csv(tmp_path / "shops.csv", index=False)
    killed = python(KILLED_SEARCH_SCRIPT, tuner, 7, PYTHONHASHSEED="1")
    assert (killed.returncode, killed.stderr) == (-signal.SIGKILL, "")
    assert [path.name for path in tmp_path.iterdir()] == ["shops.csv"]

    options = {"model": "stacked-lstm-cocob", "trials": 8, "tuner": tuner}
    resumed = rnncast.tune(tmp_path / "shops.csv", 6, **options).trials
    resumed_errors = resumed.loc[resumed["resumed"], "error"]
    assert sorted(resumed_errors) == sorted(map(float, killed.stdout.split()))
    assert (len(resumed_errors), len(resumed)) == (7, 8)
    assert not list(isolated_cache.glob("searches/*"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "pooled"}, "nothing to tune"),
        ({"trials": 0}, "trials="),
        ({"tuner": "grid"}, "tpe or smac"),
        ({"tuner": "smac"}, r"\[smac\]"),
    ],
)
def test_invalid_options_raise_input_error(shops, tiny, monkeypatch, options, message):
    monkeypatch.setitem(sys.modules, "smac", None)
    with pytest.raises(rnncast.InputError, match=message):
        rnncast.tune(shops, 6, **{"model": tiny} | options)


@pytest.mark.parametrize("group", [None, "region"])
def test_blanks_and_closures_are_decided_from_the_rows_before_each_cutoff(monkeypatch, group):
    rng, days = np.random.default_rng(0), pd.date_range("2023-01-02", periods=420)
    is_open = (days.day_of_week != 5) | (days < days[100])
    discount = rng.choice([np.nan, 10, 20], len(days), p=[0.8, 0.1, 0.1])
    rows = pd.DataFrame({"ds": days, "y": rng.poisson(50, len(days)) * 1.0, "discount": discount})
    # In the whole table, these two values make absent rows and blanks missing values.
    rows.loc[len(days) - 1, ["y", "discount"]] = 50.5, 0
    table = pd.concat(rows[is_open].assign(shop=name, region=name) for name in "ab")
    histories = []

    def record_history(task):
        histories.append(task[1].get_training_panel())
        return TrialScore([1.0], 0.0, 0.0)

    monkeypatch.setattr(tune, "score_trial", record_history)
    options = {"id": "shop", "known": "discount", "group": group, "trials": 4, "jobs": 1}
    tuning = rnncast.tune(table, 14, model="stacked-gru-adam", **options)
    assert len({history.lengths[0] for history in histories}) == 3
    for history in histories:
        assert (history.values == 0).any()
        assert (history.known["discount"] == 0).mean() > 0.6
    assert any("Took the blanks in 'discount' as zero" in str(note) for note in tuning.notes)
