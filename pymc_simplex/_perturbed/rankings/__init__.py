"""The distribution of the order."""
