"""Recorded model calls as a subject. No code of the agent's runs."""
