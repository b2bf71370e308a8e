"""The package version, in the lowest layer so that any module can import it."""

__version__ = "0.3.0"
