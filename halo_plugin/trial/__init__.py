"""What runs in a worker process: import the agent once, then run trials under the guard."""
