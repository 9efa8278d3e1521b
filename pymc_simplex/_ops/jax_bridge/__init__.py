"""Ops as differentiable JAX functions. This is imported only while a JAX graph is built."""

from pymc_simplex._ops.jax_bridge.differentiation import in_jax

__all__ = ["in_jax"]
