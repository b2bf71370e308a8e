"""Execution on a real two-node Ray cluster that is confined to 127.0.0.1."""

import os
import socket
import tempfile
import time

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import rnncast
from rnncast.evaluation import tune
from rnncast.evaluation.search_space import ParameterRange
from rnncast.runtime import parallel

ray = pytest.importorskip("ray")
# Ray forks only to start its own programs, but JAX warns of any fork.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:os.fork")]

NODE_OPTIONS = {
    "num_cpus": 1,
    "num_gpus": 0,
    "resources": {"TPU": 0},  # of a TPU, Ray asks the cloud's metadata server for details
    "node_ip_address": "127.0.0.1",
    "include_log_monitor": False,
}


@pytest.fixture(scope="module")
def cluster():
    from ray._private import node, ray_constants
    from ray.cluster_utils import Cluster

    with (
        pytest.MonkeyPatch.context() as patch,
        tempfile.TemporaryDirectory(dir="/tmp") as directory,
    ):
        patch.setenv("RAY_TMPDIR", directory)  # short, since it will hold sockets
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        # Otherwise each of Ray's processes finds its address by a socket to a public DNS server.
        patch.setenv(ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR, "0")
        patch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", False)
        # Even with the dashboard and usage reports off, this process probes cloud metadata.
        patch.setattr(node.Node, "start_api_server", lambda *_, **__: None)
        cluster = Cluster(enable_token_auth=False)
        try:
            cluster.add_node(**NODE_OPTIONS, include_dashboard=False, no_monitor=True)
            cluster.add_node(**NODE_OPTIONS)
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()


@pytest.fixture
def run_local_and_remote(cluster):
    """A function that returns the results of `function` locally and on the cluster."""

    def run_both(function):
        local = function()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(
                parallel, "ThreadExecutor", lambda count: pytest.fail("ThreadExecutor was used")
            )
            return local, function(cluster=cluster.address)

    return run_both


def test_nested_tasks_do_not_deadlock(cluster):
    def get_node_id(item):
        return item, ray.get_runtime_context().get_node_id()

    # The two outer tasks occupy both cores, and must release them to the inner tasks.
    with parallel.limit_resources(jobs=4, cluster=cluster.address):
        results = parallel.run_tasks(
            lambda items: parallel.run_tasks(get_node_id, items), ["ab", "cd"]
        )
    assert [[item for item, _ in group] for group in results] == [["a", "b"], ["c", "d"]]
    assert {node["NodeManagerAddress"] for node in ray.nodes()} == {"127.0.0.1"}
    assert {node_id for group in results for _, node_id in group} <= {
        node["NodeID"] for node in ray.nodes()
    }


def test_remote_input_error_keeps_its_type(cluster):
    on_cluster = parallel.limit_resources(cluster=cluster.address)
    with pytest.raises(rnncast.InputError, match=r"^There is no model"), on_cluster:
        parallel.run_tasks(rnncast.named_recipe, ["snaive", "prophet"])


def test_worker_crash_raises_os_error_with_message(cluster, monkeypatch):
    # The command prints an OSError as one line.
    monkeypatch.setattr(ray, "remote", ray.remote(max_retries=0))
    on_cluster = parallel.limit_resources(jobs=1, cluster=cluster.address)
    with pytest.raises(OSError, match=r"gave up on a task \(WorkerCrashedError\)"), on_cluster:
        parallel.run_tasks(os._exit, [1, 1])


def test_ensemble_forecast_equals_local(run_local_and_remote, shops, tiny):
    assert_frame_equal(
        *run_local_and_remote(lambda **options: rnncast.forecast(shops, 6, model=tiny, **options))
    )


def test_backtest_equals_local(run_local_and_remote, shops, tiny):
    local, remote = run_local_and_remote(
        lambda **options: rnncast.backtest(shops, 6, models=tiny, folds=2, **options)
    )
    assert_frame_equal(local.forecasts, remote.forecasts)


def test_tuning_equals_local(run_local_and_remote, shops, tiny, monkeypatch):
    monkeypatch.setattr(
        tune, "build_search_space", lambda *_: {"training.l2": ParameterRange(low=1e-6, high=0.1)}
    )
    local, remote = run_local_and_remote(
        lambda **options: rnncast.tune(shops, 6, model=tiny, trials=4, **options).trials
    )
    assert_frame_equal(local.drop(columns="seconds"), remote.drop(columns="seconds"))


def test_study_equals_local(run_local_and_remote, shops, tmp_path):
    shops.to_csv(tmp_path / "shops.csv", index=False)
    (study := tmp_path / "study.toml").write_text(
        'data = [{name = "shops", path = "shops.csv", horizon = 6}]\n'
        'model = [{name = "smooth"}, {name = "pooled"}]'
    )
    local, remote = run_local_and_remote(
        lambda **options: rnncast.run_study(study, tmp_path / str(len(options)), **options)
    )
    assert_frame_equal(local.series, remote.series)


def test_sharded_forecast_equals_local(run_local_and_remote, shops, tiny, tmp_path):
    shops.to_parquet(tmp_path / "series", partition_cols="shop")
    model = rnncast.fit(shops, 6, model=tiny)
    run_local_and_remote(
        lambda **options: model.predict_folder(
            tmp_path / "series", tmp_path / str(len(options)), **options
        )
    )
    assert_frame_equal(pd.read_parquet(tmp_path / "0"), pd.read_parquet(tmp_path / "1"))


def test_forecast_is_unchanged_by_node_failure(cluster, shops, tiny, tmp_path, monkeypatch):
    (worker,) = cluster.worker_nodes
    worker_id = worker.node_id
    marker_path = tmp_path / "mark"
    run_in_context = parallel._run_in_context
    recipe = tiny.replace_fields(members=4)
    local = rnncast.forecast(shops, 6, model=recipe)

    def run_and_block(*arguments):
        """Block on the node to be killed; on the other, wait until that one has a task."""
        result = run_in_context(*arguments)
        if ray.get_runtime_context().get_node_id() == worker_id:
            marker_path.touch()
            time.sleep(600)
        deadline = time.time() + 120
        while not marker_path.exists() and time.time() < deadline:
            time.sleep(0.05)
        return result

    def kill_worker(progress):
        if marker_path.exists() and cluster.worker_nodes:
            cluster.remove_node(worker, allow_graceful=False)

    monkeypatch.setattr(parallel, "_run_in_context", run_and_block)
    with parallel.limit_resources(on_progress=kill_worker):
        remote = rnncast.forecast(shops, 6, model=recipe, cluster=cluster.address)
    assert not cluster.worker_nodes
    assert_frame_equal(local, remote)


def test_loopback_address_disables_ray_address_discovery(monkeypatch):
    from ray._private import ray_constants

    joined = []
    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", True)
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.setattr(ray, "init", lambda **_: joined.append(ray_constants.ENABLE_RAY_CLUSTER))
    monkeypatch.setattr(ray, "cluster_resources", lambda: {"CPU": 7.0})
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        with parallel.limit_resources(cluster=address):
            assert (parallel.get_job_count(), joined) == (7, [False])
    with pytest.raises(rnncast.InputError, match="Could not join a Ray cluster"):
        rnncast.forecast("never read.csv", 6, cluster=address)
