"""The compiled code of Gaussian components."""
