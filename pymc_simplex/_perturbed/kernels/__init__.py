"""The compiled code of noisy scores."""
