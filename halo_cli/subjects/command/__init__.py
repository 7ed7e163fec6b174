"""Any program as a subject: a case with `kind: command`, and writing one from a command line."""
