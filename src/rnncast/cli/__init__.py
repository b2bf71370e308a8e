"""The CLI's entry point. Heavy modules are imported only when a command runs."""

import atexit
import gc
import os
import signal
from types import FrameType
from typing import NoReturn

import click

from rnncast.cli.commands import rnncast
from rnncast.data.errors import InputError
from rnncast.data.option_suggestions import suggest_option
from rnncast.runtime.files import TEMPORARY_PATHS
from rnncast.runtime.host import RUN_SETTINGS


def main() -> None:
    """Run the command in `sys.argv`, and turn expected errors into one line and an exit code."""
    signal.signal(signal.SIGINT, _handle_interrupt)
    signal.signal(signal.SIGTERM, _handle_interrupt)
    # The CLI has the process to itself, so it can skip starting the BLAS thread pool and the
    # garbage collection at exit.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    atexit.register(gc.freeze)
    try:
        with RUN_SETTINGS:
            rnncast(standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.NoSuchOption as error:
        flag = error.ctx and _suggest_flag(error.option_name, error.ctx)
        suggestion = f" Did you mean '{flag}'?" if flag else ""
        _exit_with_error(f"{error.message}{suggestion} See --help.", 2)
    except click.UsageError as error:
        _exit_with_error(f"{error.format_message()} See --help.", 2)
    except InputError as error:
        _exit_with_error(str(error), 2)
    except MemoryError:
        _exit_with_error("out of memory. Try fewer series, --jobs 1 or a shorter horizon.", 1)
    except OSError as error:  # such as standard output on a full disk
        _exit_with_error(f"{error}.", 1)


def _suggest_flag(unknown_flag: str, context: click.Context) -> str | None:
    """Return the flag of the current command that `unknown_flag` most likely means, if any."""
    flags = {
        flag.removeprefix("--").replace("-", "_"): flag
        for parameter in context.command.get_params(context)
        for flag in (*parameter.opts, *parameter.secondary_opts)
        if flag.startswith("--")
    }
    keyword = suggest_option(unknown_flag, flags)
    return flags[keyword] if keyword else None


def _exit_with_error(message: str, exit_code: int) -> NoReturn:
    click.echo(f"Error: {' '.join(message.splitlines())}", err=True)
    # `sys.exit` would join abandoned tasks and flush a failed standard output again.
    os._exit(exit_code)


def _handle_interrupt(signal_number: int, frame: FrameType | None) -> None:
    """Delete temporary files and exit immediately: a compiling thread cannot be cancelled."""
    for temporary_path in list(TEMPORARY_PATHS):
        temporary_path.unlink(missing_ok=True)
    show_cursor = b"\x1b[?25h\n" if os.isatty(2) else b""
    os.write(2, show_cursor + b"Interrupted.\n")
    os._exit(128 + signal_number)
