"""From components to clusters: one tree in each draw, and one rule for where to cut it."""
