"""Worker processes, for many small tasks that hold the GIL and so gain nothing from threads."""

import os
import pickle
import sys
from collections.abc import Callable, Sequence
from functools import partial
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

from rnncast.runtime.parallel import Item, Result, get_job_count, report_progress, run_tasks

MIN_ITEMS_PER_PROCESS = 16  # to amortize the start of a process


def run_in_processes(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return `run_tasks(task, items)`, computed in subprocesses if there are enough items."""
    process_count = min(get_job_count(), len(items) // MIN_ITEMS_PER_PROCESS)
    if not process_count:
        return run_tasks(task, items)
    chunks = run_tasks(
        partial(_run_in_subprocess, task),
        [items[offset::process_count] for offset in range(process_count)],
    )
    return [chunks[index % process_count][index // process_count] for index in range(len(items))]


def _run_in_subprocess(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    # Not multiprocessing: forking beside JAX's threads can hang, and spawning reruns the user's
    # script. If this process dies, the child does too, at its next write to the pipe.
    script = "from rnncast.runtime.processes import _run_worker; _run_worker()"
    command = [sys.executable, "-Pc", script]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "OPENBLAS_NUM_THREADS": "1",
    }
    child: Any = Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment)
    results = []
    with child:
        try:
            pickle.dump((task, items), child.stdin)
            child.stdin.close()
            for _ in items:
                results.append(pickle.load(child.stdout))
                report_progress(1 / len(items))
        except (EOFError, BrokenPipeError):
            raise ChildProcessError(f"a worker process ended with code {child.wait()}") from None
        finally:
            child.kill()
    return results


def _run_worker() -> None:
    """Read a pickled (task, items) from stdin and write one pickled result per item to stdout."""
    task, items = pickle.load(sys.stdin.buffer)
    pipe, sys.stdout = sys.stdout.buffer, sys.stderr
    for item in items:
        pickle.dump(task(item), pipe)
        pipe.flush()
