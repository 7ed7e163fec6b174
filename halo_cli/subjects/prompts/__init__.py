"""`prompt:` sites: find a part of each model request, record it, and cut it."""
