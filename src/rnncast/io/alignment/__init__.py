"""Alignment of typed rows to a regular calendar, which gives a `Panel`. No cell is parsed here."""
