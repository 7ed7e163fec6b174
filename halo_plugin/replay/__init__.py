"""Run a recorded turn again inside a trial, apart from the user's real state."""
