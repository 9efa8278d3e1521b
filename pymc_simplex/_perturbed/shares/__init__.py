"""The distribution of the sparsemax."""
