"""Compiled code that several features share."""
