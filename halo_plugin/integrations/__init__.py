"""The built-in sites. Each library's are put in place once the agent imports it."""
