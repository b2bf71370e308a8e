"""Size limits above which a table is rejected before allocation; documented in docs/api.md."""

MAX_SERIES_LENGTH = 20_000_000
MAX_ABSENT_POINTS = 100_000_000  # over all series
MAX_UNPACKED_TEXT_BYTES = 4 * 2**30
MAX_UNPACKED_WORKBOOK_BYTES = 2**30
MAX_SHEET_CELLS = 50_000_000
