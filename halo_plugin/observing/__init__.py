"""Observing daily use: starting in the agent's process, and getting its spans out."""
