"""The half of HALO that runs outside the agent's process."""
