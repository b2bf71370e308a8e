"""Checkpointing of trial scores, so that an interrupted search can resume."""

import contextlib
from pathlib import Path
from typing import Any

from rnncast.data.errors import InputError
from rnncast.runtime.files import get_cache_directory
from rnncast.runtime.resume import Checkpoint


class TrialCache:
    """The finished trials of one search, kept in the cache directory until it ends.

    A tuner with the same seed proposes the same parameters again, so an interrupted search resumes
    through cache hits.
    """

    def __init__(self, name: str) -> None:
        self.checkpoint = Checkpoint(Path(get_cache_directory(), "searches", f"{name}.json"))
        self.entries: dict[str, Any] = self.checkpoint.read_result() or {}
        self.resumed_keys = set(self.entries)

    def add_score(self, key: str, score: Any) -> None:
        self.entries[key] = score
        # Without a writable cache the search still runs; it only cannot resume.
        with contextlib.suppress(OSError, InputError):
            self.checkpoint.path.parent.mkdir(parents=True, exist_ok=True)
            self.checkpoint.write_result(self.entries)

    def delete_checkpoint(self) -> None:
        with contextlib.suppress(OSError):
            self.checkpoint.path.unlink()
