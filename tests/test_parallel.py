"""Task execution on threads and processes, and the count of available cores."""

import math
import os
import signal
import threading
import time
from concurrent.futures import CancelledError

import pytest

from rnncast.runtime import parallel
from rnncast.runtime.cores import count_available_cores
from rnncast.runtime.processes import run_in_processes


def test_nested_tasks_divide_jobs_and_preserve_order():
    def run_subtasks(item):
        return parallel.get_job_count(), parallel.run_tasks(abs, [-item, item + 1])

    with parallel.limit_resources(jobs=4):
        assert parallel.run_tasks(run_subtasks, [1, 3]) == [(2, [1, 2]), (2, [3, 4])]


def test_tasks_run_concurrently():
    barrier = threading.Barrier(3, timeout=60)
    with parallel.limit_resources(jobs=3):
        assert sorted(parallel.run_tasks(lambda _: barrier.wait(), range(3))) == [0, 1, 2]


def test_unconsumed_results_are_bounded_by_job_count():
    started = []
    with parallel.limit_resources(jobs=2):
        for consumed_count, _ in enumerate(parallel.iter_task_results(started.append, range(20))):
            time.sleep(0.005)
            assert len(started) <= consumed_count + 2


def test_progress_sums_to_one():
    increments = []
    with parallel.limit_resources(jobs=2, on_progress=increments.append):
        with parallel.enter_stage(0.25):
            parallel.report_progress(1)
        with parallel.enter_stage(0.75):
            parallel.run_tasks(
                lambda _: parallel.run_tasks(parallel.report_progress, [1, 1]), range(3)
            )
    assert sum(increments) == pytest.approx(1)


def test_sequential_tasks_divide_remaining_time(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 0.0)
    with parallel.limit_resources(jobs=1, time_limit=60):
        assert parallel.run_tasks(lambda _: parallel.get_remaining_seconds(), range(3)) == [
            20,
            30,
            60,
        ]
    assert parallel.get_remaining_seconds() == math.inf


@pytest.mark.parametrize("exception_type", [ZeroDivisionError, KeyboardInterrupt])
def test_exception_or_sigint_cancels_other_tasks(exception_type):
    running, cancelled, started = threading.Event(), threading.Event(), []

    def task(item):
        started.append(item)
        if item == 0:
            running.wait(60)
            if exception_type is ZeroDivisionError:
                raise exception_type
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        running.set()
        try:
            for _ in range(6000):
                parallel.report_progress(0)
                time.sleep(0.01)
        except CancelledError:
            cancelled.set()

    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with parallel.limit_resources(jobs=2), pytest.raises(exception_type):
        parallel.run_tasks(task, range(5))
    signal.signal(signal.SIGINT, previous_handler)
    assert cancelled.wait(60)
    assert sorted(started) == [0, 1]


def test_many_items_run_in_subprocesses():
    with parallel.limit_resources(jobs=2):
        assert run_in_processes(abs, range(0, -35, -1)) == list(range(35))
        process_ids = run_in_processes(eval, ["__import__('os').getpid()"] * 35)
        assert len(set(process_ids) - {os.getpid()}) == 2
        with pytest.raises(ChildProcessError, match="code 3"):
            run_in_processes(os._exit, [3] * 16)


CGROUP_V1_FILES = {"cpu/a/cpu.cfs_quota_us": "50000", "cpu/a/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/a/b", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "max 100000"}, 2),
        ("0::/a/b", {"cpu.max": "800000 100000", "a/b/cpu.max": "400000 100000"}, 4),
        ("0::/b", {"a/cpu.max": "200000 100000"}, 64),
        ("0::/hidden/from/a/container", {"cpu.max": "200000 100000"}, 2),
        ("4:memory:/b\n3:cpu,cpuacct:/a", CGROUP_V1_FILES, 1),
        ("3:cpu:/a", CGROUP_V1_FILES | {"cpu/a/cpu.cfs_quota_us": "-1"}, 64),
    ],
)
def test_core_count_respects_cgroup_quota(tmp_path, monkeypatch, groups, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert count_available_cores(tmp_path) == 64
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert count_available_cores(tmp_path) == expected
