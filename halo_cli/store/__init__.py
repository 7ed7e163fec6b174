"""The trace store: receive, compact and query spans."""
