"""Threads, processes, clusters and files."""
