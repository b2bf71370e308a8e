"""Migrations of a forecaster's fields from earlier formats. tests/released has the fixtures."""

from rnncast.serialization.migrations.calendar_covariates import migrate_calendar_covariates
from rnncast.serialization.migrations.calendar_effects import migrate_holiday_names
from rnncast.serialization.migrations.calendar_fields import migrate_calendar_fields
from rnncast.serialization.migrations.cold_start_intervals import migrate_cold_start_intervals
from rnncast.serialization.migrations.covariate_domains import migrate_covariate_domains
from rnncast.serialization.migrations.covariate_fields import migrate_covariate_fields
from rnncast.serialization.migrations.document import Arrays, Document
from rnncast.serialization.migrations.field_names import rename_fields
from rnncast.serialization.migrations.interval_fields import migrate_interval_fields
from rnncast.serialization.migrations.linear_effect import migrate_linear_effects
from rnncast.serialization.migrations.network_inputs import migrate_network_inputs
from rnncast.serialization.migrations.outlier_threshold import migrate_outlier_threshold
from rnncast.serialization.migrations.read_schema import migrate_read_schema
from rnncast.serialization.migrations.wrapper_stack import migrate_wrapper_stack

# (last format version that needs the migration, migration), in order of application.
MIGRATIONS = [
    (1, migrate_wrapper_stack),
    (2, migrate_covariate_domains),
    (2, migrate_network_inputs),
    (2, migrate_holiday_names),
    (2, migrate_linear_effects),
    (2, migrate_interval_fields),
    (3, migrate_calendar_fields),
    (3, rename_fields),  # the steps above read and write the old names
    (3, migrate_read_schema),
    (3, migrate_covariate_fields),
    (3, migrate_calendar_covariates),
    (3, migrate_outlier_threshold),
    (3, migrate_cold_start_intervals),
]


def apply_migrations(fields: Document, arrays: Arrays, version: int) -> Document:
    """Return `fields`, saved in format `version`, in the current format. May add to `arrays`."""
    for last_version, migrate in MIGRATIONS:
        if version <= last_version:
            fields = migrate(fields, arrays)
    return fields
