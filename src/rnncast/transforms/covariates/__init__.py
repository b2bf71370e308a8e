"""Covariate effects: a hierarchical regression, removed from histories and added to forecasts."""
