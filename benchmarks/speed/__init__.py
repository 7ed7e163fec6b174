"""The speed of each command, beside a peer or a floor from the same run."""
