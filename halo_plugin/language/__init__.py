"""The names of sites, cuts and span attributes, and ways to read a value."""
