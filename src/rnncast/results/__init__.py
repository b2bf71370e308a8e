"""The result types of the public functions, with their tables, notes, summaries and reports."""
