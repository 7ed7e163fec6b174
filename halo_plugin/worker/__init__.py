"""The worker process, which imports the agent once and starts each trial."""
