"""Detection of anomalies, by comparison with a model's forecasts, and of stock-outs."""
