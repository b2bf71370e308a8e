"""Calendar effects: what recurs on a date, a weekday of a month or around a holiday."""
