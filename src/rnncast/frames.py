"""Structural types with which type checkers infer a result's frame type from the input's.

They are protocols, since Polars and DuckDB may not be installed.
"""

from typing import Any, Protocol, TypeAlias

import pandas as pd
from typing_extensions import TypeVar

from rnncast.runtime.files import PathLike


class AnyFrame(Protocol):
    """A pandas or Polars data frame, or an Arrow table."""

    @property
    def columns(self) -> Any: ...
    def __iter__(self) -> Any: ...


Frame = TypeVar("Frame", bound=AnyFrame, default=pd.DataFrame, covariant=True)


class LazyFrame(Protocol[Frame]):
    def collect(self) -> Frame: ...


class Series(Protocol[Frame]):
    def to_frame(self) -> Frame: ...


class Query(Protocol[Frame]):
    """A DuckDB relation."""

    def to_arrow_table(self) -> Frame: ...


DataSource: TypeAlias = Frame | LazyFrame[Frame] | Series[Frame] | Query[Frame] | PathLike
