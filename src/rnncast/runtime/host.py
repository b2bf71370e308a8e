"""Process-wide settings that a run changes and, where possible, restores."""

import gc
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache

from threadpoolctl import threadpool_limits

MIN_GC_THRESHOLD = 50_000


class RefCountedContext:
    """A context that stays entered from the first `__enter__` to the last `__exit__`.

    Calls on different threads overlap, and would otherwise restore one another's settings.
    """

    def __init__(self, context_factory: Callable[[], AbstractContextManager[object]]) -> None:
        self.context_factory = context_factory
        self.lock = threading.Lock()
        self.exit_stack = ExitStack()
        self.reference_count = 0

    def __enter__(self) -> None:
        with self.lock:
            if not self.reference_count:
                self.exit_stack.enter_context(self.context_factory())
            self.reference_count += 1

    def __exit__(self, *exception_info: object) -> None:
        with self.lock:
            self.reference_count -= 1
            if not self.reference_count:
                self.exit_stack.close()


@contextmanager
def _raise_gc_threshold() -> Iterator[None]:
    """Collect garbage less often: scanning libraries' objects takes a fifth of a short run."""
    previous = gc.get_threshold()
    gc.set_threshold(previous[0] and max(previous[0], MIN_GC_THRESHOLD))  # 0 disables it
    try:
        yield
    finally:
        gc.set_threshold(*previous)


@cache
def _raise_mmap_threshold() -> None:
    """Raise glibc's dynamic mmap threshold, so that freed arrays are reused instead of unmapped.

    glibc raises it to the size of a freed block of up to 32 MiB. This block's pages are never
    touched.
    """
    bytes(31 * 2**20)


@contextmanager
def _apply_run_settings() -> Iterator[None]:
    _raise_mmap_threshold()
    # Tasks already use all cores, so BLAS threads would only busy-wait.
    # Warning filters are restored because libraries add filters on import.
    with RAISED_GC_THRESHOLD, threadpool_limits(1, "blas"), warnings.catch_warnings():
        yield


RAISED_GC_THRESHOLD = RefCountedContext(_raise_gc_threshold)
RUN_SETTINGS = RefCountedContext(_apply_run_settings)
