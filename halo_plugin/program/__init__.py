"""The trial of a case with `kind: command`: play a script to a program in any language."""
