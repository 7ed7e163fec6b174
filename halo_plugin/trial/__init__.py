"""One trial inside a worker process: import the agent, call its entry, and report to HALO."""
