"""Renders results as self-contained HTML reports."""
