"""Parsing of a `RawTable` into typed rows: inference of layout, column roles and cell formats."""
