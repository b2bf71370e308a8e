"""Messages that name options: `--gaps zero` on the command line, `gaps="zero"` in Python."""

from collections.abc import Iterable
from typing import NamedTuple, Self


class Option(NamedTuple):
    """An option in a message: its keyword `name` and an optional `value`."""

    name: str
    value: str | int | None = None
    quote: bool = False  # the value is free text, which a shell needs in quotes too

    def format_for_command(self) -> str:
        flag = "-o" if self.name == "output" else "--" + self.name.replace("_", "-")
        if self.value is None:
            return flag
        return f"{flag} {self._quote_value() if self.quote else self.value}"

    def format_for_python(self) -> str:
        if self.value is None:
            return f"{self.name}="
        if self.quote:
            return f"{self.name}={self._quote_value()}"
        is_number = str(self.value).isdecimal()
        return f"{self.name}={self.value}" if is_number else f'{self.name}="{self.value}"'

    def _quote_value(self) -> str:
        return f'"{self.value}"' if "'" in str(self.value) else f"'{self.value}'"


class Message(str):
    """A string built from text and options: `Message("Specify ", Option("freq"), ".")`.

    Its value is the command-line spelling, so HTML and JSON can use it directly. An f-string or `+`
    discards `parts`: to extend a message, pass it as a part of a new one.
    """

    parts: tuple[str | Option, ...]

    def __new__(cls, *parts: str | Option) -> Self:
        flat_parts: list[str | Option] = []
        for part in parts:
            flat_parts += part.parts if isinstance(part, Message) else [part]
        texts = (
            part.format_for_command() if isinstance(part, Option) else part for part in flat_parts
        )
        message = super().__new__(cls, "".join(texts))
        message.parts = tuple(flat_parts)
        return message


def format_for_python(text: str) -> str:
    """Return `text` with any options spelled as keyword arguments."""
    parts = Message(text).parts
    return "".join(part.format_for_python() if isinstance(part, Option) else part for part in parts)


def join_messages(separator: str, items: Iterable[str | Option]) -> Message:
    """Return `separator.join(items)` as a `Message`, preserving options."""
    parts = [part for item in items for part in (separator, item)]
    return Message(*parts[1:])
