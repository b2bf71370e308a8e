"""Batch sampling, optimisers, compiled update steps and the training loop."""
