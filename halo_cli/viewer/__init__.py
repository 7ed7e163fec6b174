"""The local web server of `halo view`."""
