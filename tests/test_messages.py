"""Messages store options as data, and format them for the command line or for Python."""

import ast
import json
import pickle
import re
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rnncast
from rnncast.cli.commands import rnncast as command
from rnncast.data.errors import ColumnError
from rnncast.data.messages import Message, Option, format_for_python, join_messages
from rnncast.data.notes import Note, merge_notes

SOURCE_DIRECTORY = Path(rnncast.__file__).parent
EXCLUDED_DIRECTORIES = (SOURCE_DIRECTORY / "cli",)  # they declare options


def iter_source_expressions():
    """Yield ("path:line", expression) for the package's source, excluding docstrings."""
    for path in SOURCE_DIRECTORY.rglob("*.py"):
        if path != SOURCE_DIRECTORY / "data/messages.py" and not any(
            map(path.is_relative_to, EXCLUDED_DIRECTORIES)
        ):
            all_nodes = list(ast.walk(ast.parse(path.read_bytes())))
            docstrings = {node.value for node in all_nodes if isinstance(node, ast.Expr)}
            for node in all_nodes:
                if isinstance(node, ast.expr) and node not in docstrings:
                    yield f"{path.relative_to(SOURCE_DIRECTORY)}:{node.lineno}", node


def test_source_references_only_existing_options_and_never_as_literals():
    flags = {
        flag
        for subcommand in command.commands.values()
        for parameter in subcommand.params
        for flag in parameter.opts
    }
    literal_locations, referenced_flags = [], set()
    for location, node in iter_source_expressions():
        match node:
            case ast.Constant(str(text)) if re.search(r"(?<![^\s(])(--[a-z]|-o\b)", text):
                literal_locations.append(location)
            case ast.JoinedStr() if "--{" in ast.unparse(node):
                literal_locations.append(location)
            case ast.Call(ast.Name("Option"), [ast.Constant(name), *_]):
                referenced_flags.add(Option(name).format_for_command())
    assert not literal_locations
    assert {"--gaps", "-o", "--time-limit"} <= referenced_flags <= flags


@pytest.mark.parametrize(
    ("option", "flag", "keyword"),
    [
        (Option("gaps", "zero"), "--gaps zero", 'gaps="zero"'),
        (Option("time_limit"), "--time-limit", "time_limit="),
        (Option("freq", "1"), "--freq 1", "freq=1"),
        (Option("freq", "W-MON"), "--freq W-MON", 'freq="W-MON"'),
        (Option("missing", "9", quote=True), "--missing '9'", "missing='9'"),
        (Option("missing", "it's", quote=True), '--missing "it\'s"', 'missing="it\'s"'),
        (Option("output"), "-o", "output="),
    ],
)
def test_option_formats_as_flag_and_keyword(option, flag, keyword):
    message = Message("Say ", join_messages(" or ", [option, option]), ".")
    assert message == f"Say {flag} or {flag}."
    assert format_for_python(message) == f"Say {keyword} or {keyword}."


@given(st.lists(st.sampled_from(["--id", "--gaps zero", "-o", "{}", "(", "it's", "é"])))
def test_user_text_is_not_reformatted(words):
    text = " ".join(words)
    assert format_for_python(Message(text, "; see ", Option("id"))) == f"{text}; see id="


def test_options_are_preserved_by_pickle_merge_and_json():
    text = Message("See ", Option("gaps", "zero"))
    error, *notes = pickle.loads(
        pickle.dumps([ColumnError(text, "x", text), Note(text, ("a",)), Note(text, ("b",))])
    )
    (note,) = merge_notes(notes)
    assert {*map(format_for_python, [error.message, error.reason, note.text])} == {
        'See gaps="zero"'
    }
    assert json.loads(json.dumps(asdict(note)))["text"] == str(error) == "See --gaps zero"


def test_option_like_series_id_is_preserved_in_predict_folder_error(tmp_path):
    months = pd.date_range("2020-01-01", periods=30, freq="MS")
    table = pd.DataFrame({"item": "--id", "month": months, "sold": np.arange(30) + 5.0})
    model = rnncast.fit(table, 2, model="snaive", id="item")
    with_duplicate = pd.concat([table, table[3:4].assign(sold=1.5)])
    (tmp_path / "shards").mkdir()
    with_duplicate.to_parquet(tmp_path / "shards/a.parquet")
    with pytest.raises(rnncast.InputError, match=r'--id.*duplicates="sum".*with id=\.'):
        model.predict_folder(tmp_path / "shards", tmp_path / "out")
