"""Laws of forecasting, checked on generated tables."""
