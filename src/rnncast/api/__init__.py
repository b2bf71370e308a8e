"""The public functions. Their keywords mirror the CLI's options."""
