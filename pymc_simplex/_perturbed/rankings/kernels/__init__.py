"""Compiled code, which imports neither PyMC nor PyTensor."""
