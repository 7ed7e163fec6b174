"""Make spans, and write them to the trace store."""
