"""Follow values through an agent's library calls, to label and link their spans."""
