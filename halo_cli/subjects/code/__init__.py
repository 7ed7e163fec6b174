"""Run an agent's Python code in worker processes."""
