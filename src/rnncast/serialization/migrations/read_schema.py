"""Format 4 separated the inferred schema of a table from its read options."""

from rnncast.serialization.migrations.document import Arrays, Document

SCHEMA_FIELDS = "is_resolved", "label_columns", "period_counts", "covariate_domains"


def migrate_read_schema(old: Document, arrays: Arrays) -> Document:
    """Return `old` with the `SCHEMA_FIELDS` of its "read_config" nested under "schema"."""
    options = dict(old["read_config"])
    schema = {name: options.pop(name) for name in SCHEMA_FIELDS if name in options}
    return old | {"read_config": options | {"schema": schema}}
