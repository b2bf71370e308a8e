"""Prints a command's table, notes and summary."""

import json
from dataclasses import asdict
from typing import Any

import click


def print_table(frame: Any) -> None:
    from rnncast.io.write import write_table

    write_table(frame, None)


def print_summary(result: Any, quiet: bool, as_json: bool, is_stdout_used: bool = False) -> None:
    """Print the notes and summary of `result`, which may be a list of notes, to standard error.

    `quiet` suppresses the text. With `as_json` they are printed as JSON instead, to standard output
    unless `is_stdout_used`.
    """
    notes, summary = (result, []) if isinstance(result, list) else (result.notes, result.summary())
    if as_json:
        document = {"summary": summary, "notes": [asdict(note) for note in notes]}
        document |= result.figures() if hasattr(result, "figures") else {}
        click.echo(json.dumps(document, indent=1), err=is_stdout_used)
    elif not quiet:
        for line in [*map(str, notes), *summary]:
            click.echo(line, err=True)
