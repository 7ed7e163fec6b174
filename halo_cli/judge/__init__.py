"""Blind pairs, judges and statistics."""
