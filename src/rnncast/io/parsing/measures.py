"""Classification of columns as measures, which may be the target, or as row attributes."""

import re
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from rnncast.data.errors import InputError
from rnncast.data.messages import Option
from rnncast.data.ragged import Floats
from rnncast.io.ids import combine_codes, factorize_column
from rnncast.io.parsing.numbers import ColumnType, parse_numbers
from rnncast.io.parsing.time_column import match_time_part
from rnncast.io.parsing.times import read_times
from rnncast.io.read_config import ReadConfig
from rnncast.io.table import RawTable, make_unique_name, normalize_name

IDENTIFIER_NAME_PATTERN = r"(^|[\W_])(id|code|sku|ean|upc|barcode|zip|postcode|serial|phone)$"
# These names may also denote a count ("visitor number"), so the values are checked too.
AMBIGUOUS_NAME_PATTERN = (
    r"([\W_](no|nr|num|number)\.?|#|nummer)$|"
    r"^(account|customer|invoice|member|order|receipt|ref|reference|ticket|transaction|user)$"
)
MIN_SERIAL_COUNT = 20  # distinct values, below which an increasing column may be chance
MIN_CONSTANT_ROWS = 8
MIN_IDENTIFIER_VALUE = 100_000  # of a constant that is the only numeric column
MAX_LONG_TABLE_MEASURES = 5  # with more, a column named ID is more likely a series
SERIAL, IDENTIFIER, CONSTANT = "a serial number", "an identifier", "a constant"


def add_count_column(table: RawTable, config: ReadConfig) -> tuple[RawTable, ReadConfig]:
    """For duplicates="count", add a target column of ones, whose sum is the row count."""
    conflict = Option("layout", config.layout) if config.layout in ("columns", "rows") else None
    if conflict := Option("target") if config.target else conflict:
        raise InputError(
            Option("duplicates", "count"), " counts rows, so ", conflict, " has no effect."
        )
    name = make_unique_name("count", table.column_names)
    config = replace(config, target=(name,), gaps=config.gaps or "zero")
    return table.assign_columns({name: 1.0}), config


class ColumnClassifier:
    """Classifies the columns of a table whose time columns are known."""

    def __init__(self, table: RawTable, config: ReadConfig) -> None:
        self.table, self.config = table, config

    @cached_property
    def row_times(self) -> pd.Series:
        """The times of the rows that have one, indexed by 0-based row index."""
        parsed, codes = read_times(self.table, self.config, [])
        return pd.Series(parsed.times[codes[codes >= 0]], np.flatnonzero(codes >= 0))

    def is_time_part(self, name: str, column_type: ColumnType) -> bool:
        """Return whether column `name` is derived from the time, like a week number or weekday."""
        if column_type == "whole" and (part := match_time_part(name)):
            # The name is not enough: kW is a unit too, and Mon a weekday.
            if part not in ("week", "month") or self.row_times.dtype.kind != "M":
                return True
            times = self.row_times.dt
            expected, period = (
                (times.isocalendar().week, 52) if part == "week" else (times.month, 12)
            )
            offsets = (self._parse_values(name)[expected.index] - expected.astype(float)) % period
            return bool(offsets.value_counts(normalize=True).head(3).sum() > 0.9)
        # Without `duplicates`, a column is an id only if it separates the rows of one time.
        if column_type != "text" or not self.config.duplicates or self.row_times.dtype.kind != "M":
            return False
        times = self.row_times.dt
        codes = factorize_column(self.table.frame[name])[0][self.row_times.index]
        return np.ptp(codes) > 0 and any(
            pd.Series(codes).groupby(part.to_numpy()).nunique().max() == 1
            for part in (times.day_of_week, times.month, times.hour)
        )

    def is_event_log(self, ids: tuple[str, ...] = ()) -> bool:
        """Return whether rows are transactions, rather than one per `ids` and regular time."""
        times = self.row_times
        keys = [factorize_column(self.table.frame[name])[0][times.index] for name in ids]
        keys.append(pd.factorize(times)[0])
        intervals = times.drop_duplicates().sort_values().diff()
        is_regular = intervals.value_counts(normalize=True).max() >= 0.5
        return not is_regular or combine_codes(keys, len(times)).max() + 1 < 0.9 * len(times)

    def find_non_measures(self, column_types: dict[str, ColumnType]) -> dict[str, str]:
        """Map each numeric column that cannot be the target to SERIAL, IDENTIFIER or CONSTANT."""
        numeric_columns = [
            name for name, column_type in column_types.items() if column_type in ("whole", "number")
        ]
        reasons: dict[str, str] = {}
        constants: dict[str, float] = {}
        counters, varying_columns = [], set()
        is_long = len(numeric_columns) <= MAX_LONG_TABLE_MEASURES
        for name in numeric_columns:
            values = self._parse_values(name)
            values = values[np.isfinite(values)]
            differences = np.diff(values)
            varying_columns |= {name} if differences.any() else set()
            is_complete = len(values) >= max(MIN_CONSTANT_ROWS, 0.9 * len(self.table.frame))
            if is_complete and not differences.any() and values[0]:
                constants[name] = values[0]
            if column_types[name] != "whole":
                continue
            snake_case_name = normalize_name(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name))
            is_counter = (
                len(values) >= MIN_SERIAL_COUNT
                and abs(differences[0]) == 1
                and not np.ptp(differences)
            )
            counters += [name] if is_counter else []
            is_key_like = is_counter or name in constants or bool(self.config.duplicates)
            if self._is_serial(name):
                reasons[name] = SERIAL
            elif (
                re.search(IDENTIFIER_NAME_PATTERN, snake_case_name) and (is_long or is_key_like)
            ) or (re.search(AMBIGUOUS_NAME_PATTERN, snake_case_name) and is_key_like):
                reasons[name] = IDENTIFIER
        if self.config.layout == "columns":  # the columns are declared to be series
            return reasons
        if varying_columns - {*reasons, *counters}:
            return dict.fromkeys(constants, CONSTANT) | dict.fromkeys(counters, SERIAL) | reasons
        # With nothing else to forecast, a constant is a flat series, or a quantity of 1 per row.
        for name, value in constants.items():
            if column_types[name] != "whole":  # a fixed fee or rate; identifiers are integers
                continue
            is_summed = self.config.duplicates and value != 1 and self.is_event_log()
            if is_summed or value >= MIN_IDENTIFIER_VALUE:
                reasons.setdefault(name, CONSTANT)
        return reasons

    def _is_serial(self, name: str) -> bool:
        """Return whether column `name` increases with time in an event log.

        A meter reading does too, so this is False unless `duplicates` is sum, mean or count.
        """
        if self.config.duplicates not in ("sum", "mean", "count"):
            return False
        rows = pd.DataFrame({"time": self.row_times})
        rows = rows.assign(value=self._parse_values(name)[rows.index]).dropna()
        if rows["value"].nunique() < MIN_SERIAL_COUNT or rows["time"].nunique() < 2:
            return False
        ranks = rows.rank()
        return bool(ranks["time"].corr(ranks["value"]) > 0.98) and (
            (rows.sort_values(["time", "value"])["value"].diff() < 0).mean() < 0.05
            and self.is_event_log()
        )

    def _parse_values(self, name: str) -> Floats:
        return parse_numbers(self.table.frame[name], self.table, self.config.decimal).values
