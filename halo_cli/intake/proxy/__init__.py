"""`halo observe --proxy`: stand between a program in any language and its model."""
