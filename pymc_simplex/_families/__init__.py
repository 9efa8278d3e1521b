"""Families of components that the compiled sampler serves."""
