"""Output path validation, atomic writes and the cache directory."""

import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from rnncast.data.errors import InputError
from rnncast.data.messages import Option

PathLike = str | os.PathLike[str]

# Temporary files being written, so that the SIGINT handler can remove them before it exits.
TEMPORARY_PATHS: set[Path] = set()


def get_cache_directory() -> str:
    """Return the directory of compiled programs and tuning checkpoints."""
    return os.environ.get("RNNCAST_CACHE") or platformdirs.user_cache_dir("rnncast")


def check_output(path: PathLike, *inputs: object) -> None:
    """Raise InputError if `path` is not writable or would overwrite one of `inputs`."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"The output {target} is a directory. Give a file name.")
    if target.exists() and not target.is_file():
        raise InputError(f"The output {target} is not an ordinary file. Choose another name.")
    if not target.parent.is_dir():
        raise InputError(f"The output directory {target.parent} does not exist. Create it first.")
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"The output directory {target.parent} is not writable.")
    # A rename ignores the file's permissions, and `os.access` always passes for root.
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise InputError(f"The output {target} is write-protected. Choose another name.")
    for name in (value for value in inputs if isinstance(value, str | os.PathLike)):
        source = Path("/dev/stdin" if name == "-" else name).expanduser()
        if source.exists() and target.exists() and source.samefile(target):
            raise InputError(f"The output {target} is also an input. Choose another name.")
        if source.is_dir() and source.resolve() in target.resolve().parents:
            raise InputError(f"The output {target} is inside the input directory {source}.")


def check_report_path(path: PathLike | None) -> None:
    """Raise InputError unless `path` is None or has an HTML suffix.

    This also keeps a report from overwriting the input data, whose path a result does not store.
    """
    if path is not None and Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report is a web page, so {path} must end in .html.")


def check_outputs(outputs: Sequence[PathLike | None], *inputs: object) -> None:
    """Apply `check_output` to the `outputs` that are not None, and require them to differ."""
    paths = [path for path in outputs if path is not None]
    for path in paths:
        check_output(path, *inputs)
    if len({Path(path).resolve() for path in paths}) < len(paths):
        raise InputError(Option("output"), " and ", Option("report"), " name the same file.")


@contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block succeeds."""
    check_output(path)
    target = Path(path).resolve()
    temporary_path = target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
    TEMPORARY_PATHS.add(temporary_path)
    try:
        if target.exists():  # copy permissions before writing, as the content may be private
            temporary_path.touch(0o600)
            shutil.copymode(target, temporary_path)
            with suppress(OSError, AttributeError):  # needs privileges, and is absent on Windows
                os.chown(temporary_path, -1, target.stat().st_gid)
                os.chown(temporary_path, target.stat().st_uid, -1)
        yield temporary_path
        temporary_path.replace(target)
    except OSError as error:
        raise InputError(f"Could not write {path}: {error.strerror or error}.") from error
    finally:
        temporary_path.unlink(missing_ok=True)
        TEMPORARY_PATHS.discard(temporary_path)


def create_output_directory(path: PathLike) -> Path:
    try:
        Path(path).mkdir(exist_ok=True)
    except OSError as error:
        raise InputError(f"Could not make the directory {path}: {error.strerror}.") from None
    return Path(path)
