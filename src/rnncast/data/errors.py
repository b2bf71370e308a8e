"""The exceptions and the warning that are addressed to users."""

from collections.abc import Iterator
from contextlib import contextmanager

from rnncast.data.messages import Message, Option


class InputError(ValueError):
    """The data, an option or a file cannot be used. The message says why, and what would work."""

    def __init__(self, *parts: str | Option) -> None:
        super().__init__(Message(*parts))

    @property
    def message(self) -> str:
        """The `Message` with its `Option` parts, which `str(error)` would flatten."""
        return self.args[0]


class ColumnError(InputError):
    """`column` cannot have its assigned role. `reason` completes a sentence about it."""

    def __init__(self, message: str, column: str = "", reason: str = "") -> None:
        super().__init__(message)
        self.column, self.reason = column, reason


class ForecastWarning(UserWarning):
    """A series, covariate, network or setting was omitted, or a fallback method was used."""


@contextmanager
def require_extra(extra: str, feature: Option) -> Iterator[None]:
    """Convert a failed import in the block to an InputError: `feature` needs `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            feature,
            f" needs the optional package {error.name}. "
            f'In a checkout of rnncast, run: pip install ".[{extra}]"',
        ) from None
