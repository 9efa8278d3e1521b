"""Describing a noise for the kernels, by a formula or by a table."""
