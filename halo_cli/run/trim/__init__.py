"""`halo trim`: search for the parts that an agent needs, and hand back a smaller agent."""
