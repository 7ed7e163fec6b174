"""Export spans to an OTLP collector, from a process of its own."""
