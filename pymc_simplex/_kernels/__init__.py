"""Compiled numerical code. These modules use NumPy and Numba, and never PyTensor."""
