"""Choices under normal noise, independent or correlated, and a prior for its covariance."""
