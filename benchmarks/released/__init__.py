"""Take released agents from one `halo case init` line to a run."""
