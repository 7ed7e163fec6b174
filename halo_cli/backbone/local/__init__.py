"""Models that HALO runs on the user's own machine. Each module imports its runtime only when it is used."""
