"""The distribution of the winner."""
