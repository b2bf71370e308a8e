"""`Schema`: the properties of a table that the reader infers and that no option sets."""

from dataclasses import dataclass
from typing import NamedTuple


class CovariateDomain(NamedTuple):
    """The values of a covariate in the training data: categories, or a numeric range."""

    column: str
    categories: tuple[str, ...]  # in descending order of frequency
    low: float = 0
    high: float = 0
    max_series_range: float = 0  # largest range within one series


@dataclass(frozen=True)
class Schema:
    """Saved with a model, so that a newer table is read like the training table."""

    # Whether an earlier read filled in the options, which then need not all match this table.
    is_resolved: bool = False
    label_columns: tuple[str, ...] = ()  # id columns that are output, but distinguish no series
    period_counts: tuple[int, ...] = ()  # numbered periods per year, then the years with one more
    covariate_domains: tuple[CovariateDomain, ...] = ()
    # Absent rows are closed days. Unlike `gaps="zero"`, this extends no series that has ended.
    has_closures: bool = False

    def __post_init__(self) -> None:
        # JSON yields lists.
        domains = (
            CovariateDomain(row[0], tuple(row[1]), *row[2:]) for row in self.covariate_domains
        )
        object.__setattr__(self, "covariate_domains", tuple(domains))
        object.__setattr__(self, "label_columns", tuple(dict.fromkeys(self.label_columns)))
        object.__setattr__(self, "period_counts", tuple(map(int, self.period_counts)))
