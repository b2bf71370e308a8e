"""JAX initialization and compilation that leave the host program's JAX settings unchanged."""

import logging
import os
import threading
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial, wraps
from typing import Any, TypeVar

import jax
from jax.extend.backend import get_default_device

from rnncast.data.errors import InputError
from rnncast.networks.training.cache import load_or_compile
from rnncast.runtime import parallel

Member = TypeVar("Member")
Result = TypeVar("Result")
MAX_PROGRAMS_IN_MEMORY = 64  # input signatures per function
FULL_PRECISION = "float32"  # a GPU would otherwise multiply matrices in TF32, with three digits


def jit_cached(
    static_argument_count: int = 0, **compiler_options: Any
) -> Callable[[Any], Callable[..., Any]]:
    """Return a replacement for `jax.jit` that computes in 32 bits and uses the disk cache.

    The first `static_argument_count` arguments are static: a `Trainable`, then settings. The
    function is compiled once per input signature, and cannot be called from traced code.
    """

    def decorate(function: Any) -> Callable[..., Any]:
        jitted = jax.jit(function, static_argnums=range(static_argument_count))
        lock = threading.Lock()

        @lru_cache(MAX_PROGRAMS_IN_MEMORY)
        def get_cache_entry(signature: object) -> tuple[threading.Lock, list[Any]]:
            return threading.Lock(), []

        def lower(arguments: tuple[Any, ...]) -> Any:
            with (
                jax.numpy_rank_promotion("allow"),
                jax.numpy_dtype_promotion("standard"),
                jax.default_matmul_precision(FULL_PRECISION),
            ):
                return jitted.lower(*arguments)

        @wraps(function)
        def call_compiled(*arguments: Any) -> Any:
            device = get_current_device()
            with jax.enable_x64(False):
                leaves, tree = jax.tree.flatten(arguments[static_argument_count:])
                signature = arguments[:static_argument_count], tree, tuple(map(jax.typeof, leaves))
                with lock:
                    compile_lock, compiled = get_cache_entry((signature, device))
                with compile_lock:  # so that members on threads compile it once
                    if not compiled:
                        # Tracing is slow, so only third-party code is keyed by its lowered text.
                        is_built_in = not static_argument_count or arguments[0].is_built_in
                        lowered_text = "" if is_built_in else lower(arguments).as_text()
                        key = function.__name__, lowered_text, signature
                        lowering = partial(lower, arguments)
                        compiled.append(load_or_compile(lowering, key, device, compiler_options))
                return compiled[0](*arguments[static_argument_count:])

        return call_compiled

    return decorate


def get_current_device() -> Any:
    """Initialize JAX if necessary, and return the calling thread's default device."""
    if _initialize_backend() != os.getpid():
        raise InputError(
            "This process was forked from one that had run a network, so JAX would hang. Start it "
            'with spawn instead: multiprocessing.get_context("spawn").'
        )
    return get_default_device()


_INITIALIZATION_LOCK = threading.Lock()


@cache
def _initialize_backend() -> int:
    """Initialize JAX's backend and return the id of the process that did."""

    def should_log(record: logging.LogRecord) -> bool:
        # JAX warns of a GPU that it was not installed for, but the CPU is our default.
        return "jaxlib is not installed" not in record.getMessage()

    # Without this, JAX takes three quarters of a GPU's memory for networks that need megabytes.
    variable, logger = "XLA_PYTHON_CLIENT_PREALLOCATE", logging.getLogger("jax._src.xla_bridge")
    with _INITIALIZATION_LOCK:
        was_unset = variable not in os.environ
        os.environ.setdefault(variable, "false")
        logger.addFilter(should_log)
        try:
            jax.default_backend()
            return os.getpid()
        finally:
            logger.removeFilter(should_log)
            if was_unset:
                del os.environ[variable]


def has_accelerator() -> bool:
    return get_current_device().platform != "cpu"


def run_member_batches(
    task: Callable[[Sequence[Member]], list[Result]], members: Sequence[Member]
) -> list[Result]:
    """Return a result per member, from a `task` that trains a batch of `members`.

    One small network leaves a GPU mostly idle, so there all members form one batch. On a CPU,
    batching is slower than running them separately, so every member is a task.
    """
    is_batched = members and not parallel.is_on_cluster() and has_accelerator()
    batches = [members] if is_batched else [[member] for member in members]
    return [result for results in parallel.run_tasks(task, batches) for result in results]
