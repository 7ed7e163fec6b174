"""The trace store: keep, compact and query spans."""
