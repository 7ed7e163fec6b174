"""Cases whose items are recorded turns: `halo replay`, and `halo case init --from-...`."""
