"""Checkpoints that let an interrupted study, tuning run or sharded forecast resume."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rnncast.data import version
from rnncast.data.fingerprint import compute_fingerprint
from rnncast.runtime import parallel
from rnncast.runtime.files import write_atomically


@dataclass(frozen=True)
class Checkpoint:
    """A JSON file with one result, valid only if it is complete and its cache key matches."""

    path: Path
    input_fingerprint: str = ""  # of the result's inputs; empty if `path` already contains it

    def load_key_and_result(self) -> tuple[str, Any]:
        """Return (cache key, result). Raises OSError or ValueError if missing or truncated."""
        return json.loads(self.path.read_bytes())

    def write_result(self, result: Any) -> None:
        with write_atomically(self.path) as temporary_path:
            temporary_path.write_text(json.dumps([self.cache_key, result]))

    @property
    def cache_key(self) -> str:
        return compute_fingerprint(version.__version__, self.input_fingerprint)

    def read_result(self) -> Any:
        """Return the stored result, or None if it is missing, corrupt or stale."""
        try:
            stored_key, result = self.load_key_and_result()
        except (OSError, ValueError, TypeError):
            return None
        return result if stored_key == self.cache_key else None


def run_with_checkpoints(
    task: Callable[[parallel.Item], Any],
    work: Mapping[Checkpoint, parallel.Item],
    on_result: Callable[[Any], object] = lambda result: None,
) -> int:
    """Run `task` on the items of `work` that lack a valid checkpoint, and save their results.

    Calls `on_result` with every new result. Returns the number of checkpoints reused.
    """
    pending = [checkpoint for checkpoint in work if checkpoint.read_result() is None]
    pending_fraction = len(pending) / max(len(work), 1)
    parallel.report_progress(1 - pending_fraction)
    with parallel.enter_stage(pending_fraction):
        for index, result in parallel.iter_task_results(
            task, [work[checkpoint] for checkpoint in pending]
        ):
            pending[index].write_result(result)
            on_result(result)
    return len(work) - len(pending)
