"""Receive spans: over OTLP, from files, over MCP and from an observed command."""
