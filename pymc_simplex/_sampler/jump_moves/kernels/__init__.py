"""The compiled jumps and trajectories, which serve every model through `calls.call`."""
