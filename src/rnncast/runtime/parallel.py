"""Task execution on threads or a Ray cluster, with deadlines, progress and cancellation."""

import math
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from rnncast.runtime.cluster import ClusterExecutor, connect_to_cluster
from rnncast.runtime.cores import count_available_cores

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class ExecutionContext:
    """The resources and callbacks of the running task."""

    jobs: int = count_available_cores()
    is_on_cluster: bool = False
    deadline: float = math.inf  # seconds since the epoch
    cancel_events: tuple[threading.Event, ...] = ()  # any of these cancels the task
    on_progress: Callable[[float], None] | None = None
    work_fraction: float = 1.0  # this task's fraction of the whole run


_DEFAULT_CONTEXT = ExecutionContext()
_CURRENT_CONTEXT = ContextVar("execution_context", default=_DEFAULT_CONTEXT)


@contextmanager
def _use_context(context: ExecutionContext) -> Iterator[None]:
    token = _CURRENT_CONTEXT.set(context)
    try:
        yield
    finally:
        _CURRENT_CONTEXT.reset(token)


@contextmanager
def limit_resources(
    jobs: int | None = None,
    cluster: str | None = None,
    time_limit: float | None = None,
    on_progress: Callable[[float], None] | None = None,
) -> Iterator[None]:
    """Run the block with `jobs` workers, on `cluster`, within `time_limit` seconds.

    An argument that is None is inherited from the enclosing context.
    """
    parent = _CURRENT_CONTEXT.get()
    default_jobs = connect_to_cluster(cluster) if cluster else parent.jobs
    with _use_context(
        replace(
            parent,
            jobs=jobs or default_jobs,
            is_on_cluster=bool(cluster) or parent.is_on_cluster,
            deadline=min(parent.deadline, time.time() + (time_limit or math.inf)),
            on_progress=on_progress or parent.on_progress,
        )
    ):
        yield


@contextmanager
def enter_stage(work_fraction: float, time_fraction: float = 1.0) -> Iterator[None]:
    """Run the block as `work_fraction` of the task, in `time_fraction` of its remaining time."""
    parent = _CURRENT_CONTEXT.get()
    deadline = time.time() + time_fraction * get_remaining_seconds()
    with _use_context(
        replace(parent, work_fraction=parent.work_fraction * work_fraction, deadline=deadline)
    ):
        yield


def is_run_active() -> bool:
    """Return whether the caller is inside a run, on any thread or node."""
    return _CURRENT_CONTEXT.get() is not _DEFAULT_CONTEXT


def get_job_count() -> int:
    """Return the maximum number of concurrent tasks."""
    return _CURRENT_CONTEXT.get().jobs


def is_on_cluster() -> bool:
    return _CURRENT_CONTEXT.get().is_on_cluster


def get_remaining_seconds() -> float:
    return _CURRENT_CONTEXT.get().deadline - time.time()


def has_deadline() -> bool:
    """Return whether a time limit is set, in which case results may not be reproducible."""
    return math.isfinite(get_remaining_seconds())


def report_progress(fraction: float) -> None:
    """Report a further `fraction` of this task as done. Raises CancelledError if cancelled."""
    context = _CURRENT_CONTEXT.get()
    if any(event.is_set() for event in context.cancel_events):
        raise CancelledError
    if context.on_progress:
        context.on_progress(fraction * context.work_fraction)


def run_tasks(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return `[task(item) for item in items]`, computed in parallel. Calls may be nested."""
    results = dict(iter_task_results(task, items))
    return [results[index] for index in range(len(items))]


def iter_task_results(
    task: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[tuple[int, Result]]:
    """Yield (index, `task(items[index])`) in order of completion.

    A task is submitted only when an earlier result is consumed, which bounds memory use.
    """
    if len(items) <= 1:
        yield from enumerate(map(task, items))
        return
    parent, cancel_event = _CURRENT_CONTEXT.get(), threading.Event()
    worker_count = min(parent.jobs, len(items))
    executor: Any = ClusterExecutor() if parent.is_on_cluster else ThreadExecutor(worker_count)

    def submit_task(index: int) -> Any:
        # Tasks run in rounds of `worker_count`; the remaining rounds divide the time equally.
        remaining, now = len(items) - index // worker_count * worker_count, time.time()
        jobs = math.ceil(parent.jobs / min(worker_count, remaining))
        deadline = now + (parent.deadline - now) / math.ceil(remaining / worker_count)
        if parent.is_on_cluster:
            context = ExecutionContext(jobs, is_on_cluster=jobs > 1, deadline=deadline)
        else:
            events = (*parent.cancel_events, cancel_event)
            fraction = parent.work_fraction / len(items)
            context = replace(
                parent, jobs=jobs, deadline=deadline, cancel_events=events, work_fraction=fraction
            )
        return executor.submit(partial(_run_in_context, context, task, items[index]))

    pending = iter(range(len(items)))
    running: dict[Any, int] = {}
    try:
        while True:
            for index in islice(pending, worker_count - len(running)):
                running[submit_task(index)] = index
            if not running:
                return
            for future in executor.wait_for_completed(running):
                # Tasks on threads report progress themselves.
                report_progress(1 / len(items) if parent.is_on_cluster else 0)
                yield running.pop(future), executor.get_result(future)
    finally:
        cancel_event.set()
        executor.cancel_pending(running)


def _run_in_context(
    context: ExecutionContext, task: Callable[[Item], Result], item: Item
) -> Result:
    with _use_context(context):
        report_progress(0)
        return task(item)


class ThreadExecutor:
    """A thread pool with the interface of `ClusterExecutor`."""

    def __init__(self, worker_count: int) -> None:
        self.executor = ThreadPoolExecutor(worker_count)

    def submit(self, call: Callable[[], Any]) -> Future[Any]:
        return self.executor.submit(call)

    def wait_for_completed(self, futures: Collection[Future[Any]]) -> Collection[Future[Any]]:
        # A wait without a timeout can miss SIGINT.
        return wait(futures, timeout=0.2, return_when=FIRST_COMPLETED).done

    def get_result(self, future: Future[Any]) -> Any:
        return future.result()

    def cancel_pending(self, futures: Collection[Future[Any]]) -> None:
        self.executor.shutdown(wait=False)
