"""The rows of each training step. They depend only on the seed and the step, so a run resumes."""

import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from itertools import count

import numpy as np

from pretraining.shards import ROWS_PER_SHARD, Row, generate_shard

WINDOW_SHARDS = 96  # the latest shards, from which a step samples its rows
MIN_WINDOW_SHARDS = 2


def stream_rows(
    seed: int, first_step: int, rows_per_step: int, reuse: float
) -> Iterator[list[Row]]:
    """Yield the rows of every step from `first_step`. A row is used about `reuse` times."""
    worker_count = max((os.cpu_count() or 1) - 2, 1)
    shards: dict[int, Future[list[Row]]] = {}
    pool = ProcessPoolExecutor(worker_count, multiprocessing.get_context("spawn"))
    try:
        for step in count(first_step):
            stop = MIN_WINDOW_SHARDS + int(step * rows_per_step / ROWS_PER_SHARD / reuse)
            start = max(stop - WINDOW_SHARDS, stop // 2 - 1)
            shards = {
                index: shards.get(index) or pool.submit(generate_shard, (seed, index))
                for index in range(start, stop + 2 * worker_count)
            }
            rng = np.random.default_rng((seed, step, 1))
            size = (stop - start) * ROWS_PER_SHARD
            indices, rows = np.divmod(
                rng.choice(size, rows_per_step, replace=False), ROWS_PER_SHARD
            )
            yield [shards[start + index].result()[row] for index, row in zip(indices, rows)]
    finally:
        pool.shutdown(cancel_futures=True)
