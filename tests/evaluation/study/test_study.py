import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rnncast
from rnncast.evaluation import tune
from rnncast.evaluation.search_space import check_search_space
from rnncast.evaluation.study import run
from rnncast.evaluation.study.spec import read_study

DATA_SECTION = """
[[data]]
name = "shops"
path = "shops.csv"
read = {id = "shop", target = "y"}
"""


def format_model_entries(*names):
    return "".join(f'[[model]]\nname = "{name}"\n' for name in names)


@pytest.fixture
def run_study_text(regions, tmp_path, isolated_cache):
    table = regions.assign(ahead=np.where(regions["region"] == "north", 3, 6))
    table.to_csv(tmp_path / "shops.csv", index=False)

    def run_text(text, **options):
        (tmp_path / "study.toml").write_text(DATA_SECTION + text)
        return rnncast.run_study(tmp_path / "study.toml", tmp_path / "out", **options)

    return run_text


def compute_backtest_smape(table, horizon, model, **options):
    backtest = rnncast.backtest(table, horizon, models=model, align="series", level=None, **options)
    return backtest.backtest_forecasts.scores[getattr(model, "name", model)]["smape"].tolist()


def get_study_smape(tables, model, seed=0):
    return tables.series.query("model == @model and seed == @seed")["smape"].tolist()


def test_study_tables_equal_backtest_results(run_study_text, shops, tmp_path):
    pair = '[[test]]\nname = "pair"\nmodels = ["snaive", "pooled"]'
    tables = run_study_text(
        'horizon = "6"\n' + format_model_entries("snaive", "smooth", "pooled") + pair
    )
    board = rnncast.backtest(shops, 6, models=["smooth", "pooled"]).scores.set_index("model")
    columns = ["smape", "mase", "mae", "rmse", "smape_median", "smape_rank", "mase_rank"]
    accuracy = pd.read_csv(tmp_path / "out/accuracy.csv", index_col="model")
    np.testing.assert_allclose(accuracy.loc[board.index, columns], board[columns])

    tests = tables.tests.set_index(["test", "model"])["p_against_best"]
    np.testing.assert_allclose(tests["all models"][board.index], board["p_value"])
    pairwise_scores = rnncast.backtest(shops, 6, models="pooled").scores
    assert tests["pair"].max() == pairwise_scores["p_value"].max()
    assert list(tables.cost)[2:] == ["preparation", "tuning", "training", "forecasting", "total"]
    written = {path.name for path in (tmp_path / "out").iterdir()}
    assert written == {"runs", "report.html", "accuracy.csv", "cost.csv", "tests.csv", "series.csv"}


@pytest.mark.parametrize(
    "split",
    ['horizon = "ahead"', 'horizon = "ahead"\nrecipe = {group = "ahead"}'],
)
def test_horizon_column_sets_the_horizon_per_series(run_study_text, shops, split):
    expected = compute_backtest_smape(shops[:180], 3, "pooled") + compute_backtest_smape(
        shops[180:], 6, "pooled"
    )
    assert get_study_smape(
        run_study_text(f"{split}\n{format_model_entries('pooled')}"), "pooled"
    ) == pytest.approx(expected)


def test_group_applies_only_to_the_model_that_specifies_it(
    run_study_text, shops, regions, tiny, tmp_path
):
    (tmp_path / "tiny.toml").write_text(tiny.to_toml())
    network = format_model_entries("net") + 'base = "tiny.toml"\nseeds = 2'
    tables = run_study_text(
        "horizon = 6\n" + format_model_entries("pooled") + 'group = "region"\n' + network
    )
    assert get_study_smape(tables, "pooled") == pytest.approx(
        compute_backtest_smape(regions, 6, "pooled", group="region")
    )
    assert get_study_smape(tables, "net", seed=1) == pytest.approx(
        compute_backtest_smape(shops, 6, tiny, seed=1)
    )
    expected_std = np.std(
        [np.mean(get_study_smape(tables, "net", seed)) for seed in (0, 1)], ddof=1
    )
    assert 0 < tables.accuracy["smape_sd"][1] == pytest.approx(expected_std)


def test_rolling_ids_and_sample_select_origins_and_series(run_study_text, shops):
    settings = 'horizon = 2\nrolling = 0.2\nids = ["s1", "s2", "s4"]\n'
    tables = run_study_text(settings + format_model_entries("pooled", "smooth") + "sample = 2")
    chosen = shops[shops["shop"].isin(["s1", "s2", "s4"])]
    expected = compute_backtest_smape(chosen, 2, "pooled", refit=False, step=1)
    assert get_study_smape(tables, "pooled") == pytest.approx(expected)
    assert tables.series.query("model == 'smooth'")["series"].tolist() == ["s1", "s4"]


def test_near_zero_selects_the_metric_and_missing_optional_data_is_skipped(run_study_text, shops):
    missing_data = '[[data]]\nname = "m4"\npath = "m4.csv"\nhorizon = 6\noptional = true\n'
    tables = run_study_text(
        "horizon = 6\nnear_zero = true\n" + missing_data + format_model_entries("snaive")
    )
    board = rnncast.backtest(shops, 6, models="snaive").scores
    assert tables.accuracy["smape"].tolist() == pytest.approx(board["smape_near_zero"].tolist())
    assert "m4" in str(tables.notes[0])


@pytest.mark.parametrize("group", ["", "region"])
def test_tuned_as_overrides_the_recipe_tuned_by_another_entry(run_study_text, monkeypatch, group):
    monkeypatch.setattr(
        tune, "score_trial", lambda task: tune.TrialScore([task[0].training.l2], 0.0, 0.0)
    )
    tuned = 'base = "stacked-lstm-cocob"\ntrials = 3\nmembers = 2\ntraining = {steps = 20}\n'
    tuned += "search.training.l2 = {low = 1e-6, high = 1e-5}\n"
    tables = run_study_text(
        f'horizon = 6\nrecipe = {{group = "{group}"}}\n'
        + (format_model_entries("tuned") + tuned)
        + (format_model_entries("single") + 'tuned_as = "tuned"\nmembers = 1')
    )
    first, second = (
        rnncast.Recipe(**fit["recipe"]).get_group_recipe("south") for fit in tables.fits
    )
    assert first.training.l2 == second.training.l2 <= 1e-5
    assert (first.members, second.members) == (2, 1)
    assert len(tables.searches) == 1


def test_partitions_have_separate_recipe_overrides(run_study_text, shops):
    settings = 'horizon = 6\nby = "region"\nrecipe.regression.lags = 4\n'
    tables = run_study_text(
        settings + "part.south.recipe.regression.lags = 13\n" + format_model_entries("pooled")
    )
    north, south = (rnncast.named_recipe("pooled", regression={"lags": n}) for n in (4, 13))
    expected = compute_backtest_smape(shops[:180], 6, north) + compute_backtest_smape(
        shops[180:], 6, south
    )
    assert get_study_smape(tables, "pooled") == pytest.approx(expected)


def test_brace_expansion_pairs_models_in_tests(run_study_text):
    text = "horizon = 6\n"
    for lags in 2, 5, 13:
        text += format_model_entries(f"{{pooled,unpooled}}, {lags}") + f"regression.lags = {lags}\n"
    text += '[[test]]\nname = "pool"\nmodels = ["pooled, {2,5,13}", "unpooled, {2,5,13}"]'
    tables = run_study_text(text)
    means = tables.accuracy["smape"].to_numpy().reshape(3, 2)
    test_rows = tables.tests.query("test == 'pool'").sort_values("model")
    assert test_rows["p_overall"].tolist() == pytest.approx([stats.wilcoxon(*means.T).pvalue] * 2)
    assert test_rows["rank"].tolist() == pytest.approx(stats.rankdata(means, axis=1).mean(axis=0))


def test_disabling_safeguards_disables_the_fallback(tmp_path):
    y = np.r_[np.linspace(1, 2, 30), 50, 5, 2, 2, 2]
    pd.DataFrame({"ds": range(35), "y": y}).to_csv(tmp_path / "y.csv", index=False)
    text = '[[data]]\nname = "y"\npath = "y.csv"\nhorizon = 4\n' + format_model_entries("pooled")
    text += "regression = {lags = 1, ridge = 0}"
    slope = y[1:31] @ y[:30] / (y[:30] @ y[:30])
    for safeguards in "true", "false":
        (tmp_path / "study.toml").write_text(f"safeguards = {safeguards}\n{text}")
        (fit,) = rnncast.run_study(tmp_path / "study.toml", tmp_path / "out").fits
        is_unconstrained = fit["example"]["forecast"] == pytest.approx(
            50 * slope ** np.arange(1, 5)
        )
        assert (is_unconstrained, fit["replaced"]) == (
            (False, 1) if safeguards == "true" else (True, 0)
        )


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[3].glob("studies/*.toml")), ids=lambda path: path.stem
)
def test_bundled_studies_have_valid_recipes_and_search_spaces(path):
    spec = read_study(path)
    for data, entry in spec.list_dataset_model_pairs():
        for partition in "", *data.part:
            recipe = spec.build_recipe(data, partition, entry, path.parent)
            assert recipe.name == entry.name
            check_search_space(spec.build_search_space(data, partition, entry), recipe)


NETWORK_STUDY = "horizon = 6\n" + format_model_entries("lstm") + "trials = 2\n"
KILLED_STUDY_SCRIPT = """
import os, signal, rnncast
from rnncast.evaluation.study import run

def fit_or_kill(task, run_fit_task=run._run_fit_task):
    if task[1].name == "pooled":
        os.kill(os.getpid(), signal.SIGKILL)
    return run_fit_task(task)

run._run_fit_task = fit_or_kill
rnncast.run_study("study.toml", "out", jobs=1)
"""


def test_killed_study_resumes_from_checkpoints(run_study_text, python, tmp_path, monkeypatch):
    text = "horizon = 6\n" + format_model_entries("snaive", "smooth", "pooled", "unpooled")
    (tmp_path / "study.toml").write_text(DATA_SECTION + text)
    assert python(KILLED_STUDY_SCRIPT).returncode == -signal.SIGKILL
    uninterrupted = rnncast.run_study(tmp_path / "study.toml", tmp_path / "whole")

    fitted_names, run_fit_task = [], run._run_fit_task
    monkeypatch.setattr(
        run, "_run_fit_task", lambda task: fitted_names.append(task[1].name) or run_fit_task(task)
    )
    pd.testing.assert_frame_equal(run_study_text(text, jobs=1).accuracy, uninterrupted.accuracy)
    assert fitted_names == ["pooled", "unpooled"]
    run_study_text(text + "regression = {lags = 3}")
    assert fitted_names[2:] == ["unpooled"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("horizon = 0\n" + format_model_entries("snaive"), "horizon="),
        ('horizon = "region"\n' + format_model_entries("snaive"), "horizon="),
        ("horizon = 6\nhorizn = 3\n" + format_model_entries("snaive"), "horizn"),
        ('horizon = 6\nids = ["s9"]\n' + format_model_entries("snaive"), "no series 's9'"),
        ("horizon = 6\n" + format_model_entries("snaive", "snaive"), "listed twice"),
        ("horizon = 6\n" + format_model_entries("snaive", "prophet"), "no model 'prophet'"),
        ("horizon = 6\n" + format_model_entries("snaive") + "membrs = 3", "membrs"),
        ("horizon = 6\n" + format_model_entries("snaive") + 'only = ["m3"]', "'m3' is not one of"),
        (
            "horizon = 6\n" + format_model_entries("snaive", "pooled") + "trials = 3",
            "nothing to tune",
        ),
        (
            "horizon = 6\n" + format_model_entries("snaive", "b") + 'tuned_as = "a"',
            "'a' is not one of",
        ),
        (
            "horizon = 6\npart.7.recipe.round = true\n" + format_model_entries("snaive"),
            "no part '7', only 6",
        ),
        (NETWORK_STUDY + "search.size = [2, 3]", "not 'size'"),
        (NETWORK_STUDY + "search.network.sise = [2, 3]", "sise"),
        (NETWORK_STUDY + "search.network.size = 3", "list of choices"),
        (NETWORK_STUDY + "search.network.size = {low = 9, high = 3}", "low must be below"),
        (NETWORK_STUDY + "search.epochs = [0]", "above zero"),
        (NETWORK_STUDY + '[[test]]\nname = "t"\nmodels = ["lstm", "{a,b}"]', "equally many"),
    ],
)
def test_invalid_study_raises_before_any_output(run_study_text, tmp_path, text, message):
    with pytest.raises(rnncast.InputError, match=message):
        run_study_text(text)
    assert not (tmp_path / "out").exists()


def test_study_infers_seasons_from_the_training_history_only(tmp_path):
    y = np.random.default_rng(0).normal(100, 1, 240)
    y[60:] += 30 * np.sin(np.arange(180) * np.pi / 4)
    pd.DataFrame({"ds": range(240), "y": y}).to_csv(tmp_path / "y.csv", index=False)
    assert rnncast.inspect(tmp_path / "y.csv").facts["seasons"] == "8"
    data = '[[data]]\nname = "y"\npath = "y.csv"\nhorizon = 180\n'
    (tmp_path / "study.toml").write_text(data + format_model_entries("snaive") + "members = 3")
    tables = rnncast.run_study(tmp_path / "study.toml", tmp_path / "out")
    assert tables.fits[0]["example"]["forecast"] == pytest.approx([y[59]] * 180)
    assert "ignores them: 'members'" in tables.notes[0].text
