"""The gateway, its wire dialects, the reply cache and local models."""
