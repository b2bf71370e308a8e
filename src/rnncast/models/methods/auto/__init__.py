"""The default model: its pipeline, its ensemble members, and their training."""
