"""Boundary cases: a closed product, tested from outside under a test identity."""
