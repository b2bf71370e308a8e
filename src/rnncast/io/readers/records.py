"""Reader for JSON records: an array of objects, or JSON Lines."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from rnncast.data.errors import InputError

JSON_START_PATTERN = rb'\s*(\[\s*[\[\]{]|\{\s*["}])'
# A line that starts a JSON record, unless the object is the first cell of a delimited row.
RECORD_START_PATTERN = rb'(?m)^[ \t]*(\[\s*)?\{\s*"[^"\n]*"\s*:(?!.*[\]}][\t;|])'
FENCE_PATTERN = rb"(?m)^[ \t]*(```|~~~).*"
COMMENT_PATTERN = rb"(?m)^[ \t]*(//.*|#.*|/\*(?s:.*?)(\*/|\Z))"
SAMPLE_BYTES = 20_000
RECORDS_EXAMPLE = '[{"item": "a", "date": "2024-01-31", "units": 3}, ...]'


def is_json(text: bytes) -> bool:
    """Return whether `text` is JSON, including JSON with comments or with text around it."""
    if re.match(JSON_START_PATTERN, text):
        return True
    head, tail = (
        re.sub(COMMENT_PATTERN, b"", sample)
        for sample in (text[:SAMPLE_BYTES], text[-SAMPLE_BYTES:])
    )
    # A CSV file may have a line of JSON metadata, but does not end like JSON.
    is_closed = tail.rstrip().endswith((b"]", b"}")) or re.search(FENCE_PATTERN, tail)
    return bool(is_closed and re.search(RECORD_START_PATTERN, head))


def read_records(text: bytes) -> pd.DataFrame:
    """Return one row per JSON object in `text`; nested objects become columns like `shop.name`."""
    try:
        rows = json.loads(text) if text.lstrip().startswith(b"[") else _parse_json_lines(text)
    except (ValueError, RecursionError) as error:
        _reject_non_json_lines(text)
        raise InputError(f"The file is not valid JSON: {error}.") from error
    if len(rows) == 1 or not all(isinstance(row, dict) for row in rows):
        raise InputError(
            "The file is JSON, but not a table of records. Save it as a list with an object for "
            f"each row, such as {RECORDS_EXAMPLE}, or with one on each line."
        )
    if dict in {type(cell) for row in rows for cell in row.values()}:
        rows = [dict(_flatten_record(row)) for row in rows]
    frame = pd.DataFrame(rows, dtype=object).rename(columns=_escape_surrogates)
    return pd.DataFrame({name: _convert_column(cells) for name, cells in frame.items()})


def _reject_non_json_lines(text: bytes) -> None:
    """Raise InputError for a Markdown fence, a comment or leading text in the JSON `text`."""
    for pattern, description, remedy in (
        (FENCE_PATTERN, "a Markdown code fence", "Keep only the lines between the fences"),
        (COMMENT_PATTERN, "a comment", "Remove all comments"),
        (rb"\A\s*[^\s\[{]", "text before the data", "Remove the lines before the first [ or {"),
    ):
        if match := re.search(pattern, text):
            first_byte = match.end() - len(match[0].lstrip())
            line_number = text.count(b"\n", 0, first_byte) + 1
            raise InputError(
                f"The file is JSON, but line {line_number} is {description}, which JSON does not "
                f"allow. {remedy}."
            )


def _flatten_record(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield (dotted key, value) pairs. `pd.json_normalize` would round integers beside a null."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten_record(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _convert_column(cells: pd.Series) -> pd.Series:
    """Return `cells` in one lossless dtype: Int64, or text for mixed types and larger integers."""
    non_null = cells.dropna()
    types = set(map(type, non_null))
    if types == {int} and max(map(abs, non_null)) < 2**63:
        return cells.astype("Int64" if cells.hasnans else "int64")
    if types == {int} or (str in types and list not in types):
        return cells.map(lambda cell: _escape_surrogates(str(cell)), "ignore")
    return cells.infer_objects()


def _escape_surrogates(text: str) -> str:
    """Escape lone surrogates, as in a truncated emoji, which JSON allows and UTF-8 does not."""
    return text.encode(errors="backslashreplace").decode()


def reject_nested_series(frame: pd.DataFrame) -> None:
    """Raise InputError if most values of `frame` are inside list cells."""
    for name, cells in frame.head(100).items():
        lists = [cell for cell in cells if isinstance(cell, list | np.ndarray)]
        if sum(map(len, lists)) > len(cells) * frame.shape[1]:
            raise InputError(
                f"Column '{name}' holds a list in each row. Series nested as lists of pairs, "
                "objects or values are not read. Save a record for each series and time, such as "
                f"{RECORDS_EXAMPLE}."
            )


def _parse_json_lines(text: bytes) -> list[Any]:
    """Parse JSON Lines as one array, keeping line breaks so that errors have the right line."""
    return json.loads(b"[" + re.sub(rb"\}(?=\s*[\r\n]\s*\{)", b"},", text) + b"]")
