"""The `Predictor` and `Wrapper` base classes, forecast blending and permutation importance."""
