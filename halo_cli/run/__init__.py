"""Plan trials, run them, audit their spans and keep the run folder."""
