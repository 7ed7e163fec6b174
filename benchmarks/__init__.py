"""Measurements, each one command from the root: `python -m benchmarks.NAME`."""
