"""Built-in sites and redirects. Each loads only once the agent imports its library."""
