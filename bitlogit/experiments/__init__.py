"""Many synthetic runs: sweeps, and the planner."""
