"""Forecasting methods. A module defines a `Method` and the `Predictor` that it fits."""
