"""Neural networks: preprocessing, layers and training."""
