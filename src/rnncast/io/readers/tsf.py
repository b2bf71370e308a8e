"""Reader for the Monash archive's .tsf format: declarations, then one line per series."""

from collections.abc import Callable
from datetime import datetime

import numpy as np
import pandas as pd

from rnncast.data.errors import InputError
from rnncast.data.ragged import Floats, Ragged
from rnncast.io.alignment.frequency import Frequency, parse_frequency
from rnncast.io.alignment.inference import TimeAxis, align_to_frequency
from rnncast.io.alignment.seasons import list_conventional_seasons
from rnncast.io.table import RawTable, validate_column_names


def read_tsf(text: str) -> RawTable:
    """Return the series in `text` in long form, with the columns `ds`, `y` and the attributes."""
    lines = ((line_number, line.strip()) for line_number, line in enumerate(text.split("\n"), 1))
    lines = (
        (line_number, line) for line_number, line in lines if line and not line.startswith("#")
    )
    attributes: list[tuple[str, str]] = []
    frequency = None
    for line_number, line in lines:
        match line.split():
            case ["@data"]:
                break
            case ["@attribute", name, "string" | "numeric" | "date" as attribute_type]:
                attributes.append((name, attribute_type))
            case ["@frequency", name]:
                frequency = parse_frequency(name.replace("_", " "))
            case [keyword, *_] if keyword == "@attribute" or not keyword.startswith("@"):
                raise InputError(f"Line {line_number} is not a .tsf declaration: '{line[:60]}'.")
    series_lines = [
        (line_number, *_parse_series_line(line_number, line, attributes))
        for line_number, line in lines
    ]
    if not series_lines:
        raise InputError("The .tsf file has no series after a line '@data'.")

    line_numbers, fields, values = zip(*series_lines)
    ragged = Ragged(np.array([len(series_values) for series_values in values]))
    names = validate_column_names([name for name, _ in attributes] + ["ds", "y"])
    attribute_frame = pd.DataFrame(fields, columns=names[:-2], index=line_numbers)
    date_attributes = [name for name, attribute_type in attributes if attribute_type == "date"]
    if not any(attribute_type == "string" for _, attribute_type in attributes):
        attribute_frame["unique_id"] = np.arange(1, len(attribute_frame) + 1)
    frame = attribute_frame.drop(columns=date_attributes).iloc[
        ragged.repeat_per_series(np.arange(len(attribute_frame)))
    ]
    frame = frame.assign(ds=ragged.step_indices + 1, y=np.concatenate(values))
    if frequency is None or frequency.unit == "steps":
        return RawTable(frame)
    if not date_attributes:
        return RawTable(frame, season=list_conventional_seasons(frequency)[0])
    start_times = np.array([row[names.index(date_attributes[0])] for row in fields], "M8[us]")
    return RawTable(
        frame.assign(ds=_expand_timestamps(start_times, frequency, ragged)), freq=frequency.name
    )


def _parse_series_line(
    line_number: int, line: str, attributes: list[tuple[str, str]]
) -> tuple[list, Floats]:
    """Return the attribute values and the observations of `line`; "?" becomes NaN."""
    *fields, values = line.split(":")
    if len(fields) != len(attributes):
        raise InputError(
            f"Line {line_number} has {len(fields)} fields before its values, "
            f"but the .tsf file declares {len(attributes)} attributes."
        )
    parsers: dict[str, Callable] = {"string": str, "numeric": float, "date": _parse_date}
    try:
        parsed = [
            parsers[attribute_type](field) for field, (_, attribute_type) in zip(fields, attributes)
        ]
        return parsed, np.array(values.replace("?", "nan").split(","), float)
    except ValueError as error:
        raise InputError(f"Line {line_number} of the .tsf file: {str(error)[:100]}.") from error


def _parse_date(text: str) -> datetime:
    return datetime.strptime(text, "%Y-%m-%d %H-%M-%S")


def _expand_timestamps(start_times: np.ndarray, frequency: Frequency, ragged: Ragged) -> pd.Index:
    """Return the timestamp of every row of `ragged`, from one start time per series."""
    distinct_starts, codes = np.unique(start_times, return_inverse=True)
    alignment = align_to_frequency(
        TimeAxis(pd.DatetimeIndex(distinct_starts), codes, Ragged(np.ones_like(codes))), frequency
    )
    if alignment is None:
        raise InputError(f"The start dates of the .tsf file are not {frequency.description}.")
    positions = ragged.repeat_per_series(alignment.positions) + ragged.step_indices
    return alignment.calendar.to_times(positions, ragged.repeat_per_series(alignment.shifts))
