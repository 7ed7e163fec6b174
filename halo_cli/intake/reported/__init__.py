"""Observation over MCP: a closed agent reports its own steps, and they become spans."""
