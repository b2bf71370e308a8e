"""Transforms from a panel to network inputs, and their inverses."""
