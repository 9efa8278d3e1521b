"""Moves that change the number of components, and the choice among them."""
