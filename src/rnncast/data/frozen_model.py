"""The immutable base class of settings and fitted models."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from rnncast.data.errors import InputError


class FrozenModel(BaseModel):
    """An immutable, validated record that rejects unknown fields."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True, validate_default=True
    )

    def replace_fields(self, **changes: Any) -> Self:
        """Return a validated copy with `changes`. A dict updates a nested model's fields."""
        fields = {name: getattr(self, name) for name in type(self).model_fields}
        for name, change in changes.items():
            current = fields.get(name)
            is_nested = isinstance(current, FrozenModel) and isinstance(change, dict)
            fields[name] = fields[name].replace_fields(**change) if is_nested else change
        try:
            return type(self)(**fields)
        except ValidationError as error:
            raise InputError(format_validation_error(error)) from None


def format_validation_error(error: ValidationError) -> str:
    """Return a one-line message for the first failure in `error`."""
    failure = error.errors()[0]
    field_path = ".".join(str(part) for part in failure["loc"] if "[" not in str(part))
    problem = "no such setting" if failure["type"] == "extra_forbidden" else failure["msg"]
    return f"{error.title} setting {field_path!r}: {problem}." if field_path else f"{problem}."
