"""Read options and their validation. Unspecified options are inferred from the table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypedDict, get_args
from zoneinfo import ZoneInfo

from rnncast.data.errors import InputError
from rnncast.data.messages import Option
from rnncast.io.schema import Schema

GapPolicy = Literal["zero", "missing"]
DuplicatePolicy = Literal["sum", "mean", "max", "min", "last", "count"]
DateOrder = Literal["day-first", "month-first"]
DecimalMark = Literal["point", "comma"]
Layout = Literal["long", "columns", "rows", "single"]
# The fields that name columns.
COLUMN_ROLES = "id", "time", "target", "known", "past", "static", "like"
StringOrSequence = str | Sequence[str]


class ReadOptions(TypedDict, total=False):
    """How to read a table; see docs/data.md."""

    id: StringOrSequence
    time: StringOrSequence
    target: StringOrSequence
    season: float | Sequence[float]
    freq: str | int
    gaps: GapPolicy
    duplicates: DuplicatePolicy
    known: StringOrSequence
    past: StringOrSequence
    static: StringOrSequence
    like: str
    holidays: str
    events: Any
    ignore: StringOrSequence
    sheet: str
    header: int
    dates: DateOrder
    decimal: DecimalMark
    encoding: str
    time_format: StringOrSequence
    timezone: str
    missing: str | float | Sequence[str | float]
    layout: Layout


class EventRow(NamedTuple):
    name: str
    first_day: int  # days since 1970
    last_day: int
    ids: tuple[tuple[str, str], ...]  # columns and labels; none for all series
    start_second: int = 0  # on the local clock, of the first day
    end_second: int = 86_399  # of the last day, inclusive


@dataclass(frozen=True)
class ReadConfig:
    """Validated `ReadOptions`, under the same names, and the `Schema` inferred so far.

    The reader returns a copy in which it has filled in the options that were not specified.
    """

    id: tuple[str, ...] = ()
    time: tuple[str, ...] = ()
    target: tuple[str, ...] = ()
    season: tuple[float, ...] = ()
    freq: str | None = None
    gaps: GapPolicy | None = None  # meaning of an absent row
    duplicates: DuplicatePolicy | None = None  # how to merge rows of one series and time
    known: tuple[str, ...] = ()
    past: tuple[str, ...] = ()
    static: tuple[str, ...] = ()
    like: tuple[str, ...] = ()  # one column at most
    sheet: str | None = None
    header: int | None = None  # the row with the column names, from 1; 0 when there is none
    holidays: str | None = None  # COUNTRY or COUNTRY-SUBDIVISION
    events: tuple[EventRow, ...] = ()  # parsed
    new_events: Any = field(default=None, compare=False, repr=False)  # unparsed table
    ignore: tuple[str, ...] = ()  # START..END or COL=VALUE
    dates: DateOrder | None = None  # disambiguates 01/02/2024
    decimal: DecimalMark | None = None  # disambiguates 1.234
    encoding: str | None = None  # of a text file
    time_format: tuple[str, ...] = ()
    timezone: str | None = None
    missing: tuple[str, ...] = ()  # cells that mean no value
    layout: Layout | None = None
    keeps_new_series: bool = False  # set by callers whose model forecasts series with no value
    schema: Schema = field(default_factory=Schema)

    def __post_init__(self) -> None:
        # JSON yields lists, and users may pass a single value without a list.
        for name in (*COLUMN_ROLES, "season", "time_format", "missing", "ignore"):
            value = getattr(self, name)
            value = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
            convert: Any = _validate_season if name == "season" else str
            items = [convert(item) for item in value if item is not None]
            object.__setattr__(self, name, tuple(dict.fromkeys(items)))
        if isinstance(self.schema, dict):
            object.__setattr__(self, "schema", Schema(**self.schema))
        events = (EventRow(*row[:3], tuple(map(tuple, row[3])), *row[4:]) for row in self.events)  # type: ignore[arg-type]
        object.__setattr__(self, "events", tuple(events))
        if self.freq is not None:  # also a number of steps, or a pandas offset
            object.__setattr__(self, "freq", str(getattr(self.freq, "freqstr", self.freq)))
        choices = {
            "gaps": GapPolicy,
            "duplicates": DuplicatePolicy,
            "dates": DateOrder,
            "decimal": DecimalMark,
        }
        for name, literal in (choices | {"layout": Layout}).items():
            if (value := getattr(self, name)) not in (None, *get_args(literal)):
                raise InputError(
                    Option(name), f" must be {' or '.join(get_args(literal))}, not {value!r}."
                )
        if self.like[1:]:
            raise InputError(Option("like"), f" takes one column, not {len(self.like)}.")
        if self.header is not None and self.header < 0:
            raise InputError(Option("header"), f" must be a row number from 1, not {self.header}.")
        try:
            ZoneInfo(self.timezone or "UTC")
        except (KeyError, ValueError, OSError, TypeError):
            raise InputError(
                Option("timezone"), f" must be a name such as Europe/Berlin, not {self.timezone!r}."
            ) from None

    def replace_schema(self, **changes: Any) -> "ReadConfig":
        """Return a copy with `changes` applied to the fields of `schema`."""
        return replace(self, schema=replace(self.schema, **changes))

    @property
    def ignored_ranges(self) -> tuple[str, ...]:
        return tuple(entry for entry in self.ignore if "=" not in entry)

    @property
    def ignore_conditions(self) -> list[tuple[str, str]]:
        """The (column, value) of every COL=VALUE in `ignore`."""
        pairs = (entry.partition("=") for entry in self.ignore if "=" in entry)
        return [(column.strip(), value.strip()) for column, _, value in pairs]

    @property
    def columns_by_role(self) -> dict[str, tuple[str, ...]]:
        """The column names per role in `COLUMN_ROLES`."""
        return {role: getattr(self, role) for role in COLUMN_ROLES}


def _validate_season(season: float) -> float:
    if isinstance(season, str) or not 1 <= season <= 1e7:
        raise InputError(
            Option("season"), f" must be a number of steps from 1 to 10,000,000, not {season!r}."
        )
    return int(season) if season == int(season) else float(season)
