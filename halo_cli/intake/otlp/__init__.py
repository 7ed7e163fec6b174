"""Spans and logs from other exporters: OTLP over HTTP, over gRPC and in files."""
