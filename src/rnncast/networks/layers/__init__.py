"""Cells, membership functions, heads and architectures: pure functions of one sequence."""
