"""Types that every layer shares: panels, splits, forecasts, metrics, notes and errors."""
